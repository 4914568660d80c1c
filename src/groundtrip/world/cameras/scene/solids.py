"""Convex solids that stand upright, and their silhouettes."""

from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from groundtrip.arrays import Array, about_z
from groundtrip.sim.render.camera import NEAR
from groundtrip.world.cameras.scene.colors import (
    DEEP_SHADE,
    DIFFERENT,
    centre_of,
    contrast,
    distance_to,
    grown,
    patches,
)
from groundtrip.world.cameras.scene.shots import Shot

Shape = Literal["box", "cylinder", "sphere"]
SHAPES: tuple[Shape, ...] = ("box", "cylinder", "sphere")

_TURN = np.linspace(0, 2 * np.pi, 16, endpoint=False)
DIRECTIONS = np.column_stack([np.cos(_TURN), np.sin(_TURN)])  # In the picture, along which silhouettes are measured.
_SQUARE = np.array([[1.0, 1.0], [-1.0, 1.0], [-1.0, -1.0], [1.0, -1.0]])
_FINE_TURN = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_FINE_TURN), np.sin(_FINE_TURN)])
_BALL = np.vstack(
    [np.column_stack([DIRECTIONS * np.cos(up), np.full(16, np.sin(up))]) for up in np.linspace(-1.4, 1.4, 9)]
)
_TO_THE_EDGE = 0.4  # Pixels from the centre of a silhouette's outermost one.


@dataclass(frozen=True, eq=False)
class Solid:
    shape: Shape
    size: Array
    taper: float = 1.0  # The width of its base over that of its top.

    @property
    def points(self) -> Array:
        """(V, 3) whose hull it is, from the middle of its base."""
        if self.shape == "sphere":
            return (1.01 * _BALL + [0, 0, 1]) * self.size / 2
        top = (_SQUARE if self.shape == "box" else _CIRCLE) * self.size[:2] / 2
        return np.column_stack([np.vstack([self.taper * top, top]), np.repeat([0, self.size[2]], len(top))])

    def centre(self, pose: Array) -> Array:
        """A pose is the x, y and z of the middle of its base, and its yaw."""
        return np.append(pose[:2], pose[2] + self.size[2] / 2)

    def silhouette(self, shot: Shot, pose: Array) -> Array:
        """(H, W), and empty where it reaches behind the camera."""
        seen = shot.camera.project(self.points @ about_z(pose[3]).T + pose[:3])
        mask = np.zeros(shot.hidden.shape, np.uint8)
        if seen[:, 2].min() > NEAR:
            corners = (16 * (seen[:, :2] - 0.5)).clip(-1e5, 1e5).astype(np.int32)
            cv2.fillConvexPoly(mask, cv2.convexHull(corners), (1,), shift=4)
        return mask > 0


@dataclass(frozen=True, eq=False)
class Sighting:
    """A thing's pixels in one shot, and how far they reach along each of the `DIRECTIONS` at a depth of one."""

    shot: Shot
    mask: Array
    extents: Array  # (K,)
    whole: Array  # (K,) whether the thing ends there. Elsewhere the picture does, or something hides the rest.
    pixel: float  # The size of one, there. A wide lens's grow toward its edges.

    @staticmethod
    def of(shot: Shot, mask: Array, hidden: Array | None = None) -> "Sighting":
        contours = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
        columns, rows = np.concatenate(contours)[:, 0].T
        reach = shot.camera.rays()[rows, columns, :2] @ DIRECTIONS.T
        around = shot.camera.unproject(centre_of(mask) + np.array([[0, 0], [1, 0], [0, 1]]))[:, :2]
        pixel = float(np.linalg.norm(around[1:] - around[0], axis=1).mean())
        blind = np.pad(shot.hidden if hidden is None else shot.hidden | hidden, 1, constant_values=True)
        in_the_open = distance_to(blind)[rows + 1, columns + 1] > 2.5
        outermost = reach > reach.max(axis=0) - 0.5 * pixel
        whole = (outermost & in_the_open[:, None]).sum(axis=0) > 0.6 * outermost.sum(axis=0)
        return Sighting(shot, mask, reach.max(axis=0) + _TO_THE_EDGE * pixel, whole, pixel)

    @property
    def width(self) -> float:
        """At a depth of one."""
        return float(2 * self.extents.mean())


def sighting_near(
    shot: Shot, candidates: Array, expected: Array, slack: float, hidden: Array | None = None
) -> Sighting | None:
    """The patch among the `candidates` that is most like the `expected` silhouette, within `slack` pixels of it."""
    visible = expected & ~shot.hidden
    area = int(visible.sum())
    if area < 9:
        return None
    beyond = ~grown(expected, slack + 0.4 * np.sqrt(area))
    middle = centre_of(visible)

    def unlikeness(patch: Array) -> float:
        away = np.linalg.norm(centre_of(patch) - middle) / (slack + np.sqrt(area))
        return float(abs(np.log(patch.sum() / area)) / 2 + away)

    patch = min(patches(candidates & ~beyond, max(area / 8, 9)), key=unlikeness, default=None)
    if patch is None or unlikeness(patch) > 1.5:
        return None
    sighting = Sighting.of(shot, patch, beyond if hidden is None else beyond | hidden)
    return sighting if sighting.whole.sum() >= 3 else None


def without_shadow(rough: Sighting, empty: Array) -> Sighting:
    """With its edge halfway between its color and the background's. A thing of another hue also loses its shadow."""
    shot = rough.shot
    difference = contrast(shot.picture, empty, DEEP_SHADE)
    if np.quantile(difference[rough.mask], 0.4) < DIFFERENT:
        difference = contrast(shot.picture, empty)
    halfway = max(np.quantile(difference[rough.mask], 0.35) / 2, 0.7 * DIFFERENT)
    patch = next(patches((difference > halfway) & grown(rough.mask, 1), rough.mask.sum() / 3), None)
    if patch is None:
        return rough
    sharp = Sighting.of(shot, patch)
    return replace(sharp, whole=sharp.whole & rough.whole)
