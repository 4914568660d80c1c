"""Place a wrist camera so that the model's fingers lie on the edges that stay put in its pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.optimize import differential_evolution
from scipy.spatial import KDTree

from groundtrip.arrays import Array, wrap
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.robot import Robot
from groundtrip.world.cameras.wrist.motion.hand_eye import Mount
from groundtrip.world.cameras.wrist.outline.hand import Hand, hands_at
from groundtrip.world.cameras.wrist.outline.steady import SteadyEdges

LEAST_EDGE_PIXELS = 60
COARSE = 4  # The search draws the hand this many times smaller.
REACH = 0.04  # Picture widths, beyond which an edge is no match.
NEAREST, FARTHEST = 0.03, 0.3  # Meters from the camera to the fingertips.
OPENINGS = 32
CLEARLY_BETTER = 0.8
NEARLY_SQUARE = np.radians(12)
TURNED = 16.0  # The distance in pixels that is as bad a match as a right angle between the normals.
OUTLINE_NOISE = 2.0  # Pixels.


class FingerView:
    """One opening's edges, with the hands that they may show. A jaw stops short of its command on what it holds."""

    def __init__(self, edges: SteadyEdges, hands: Sequence[Hand], size: tuple[int, int]) -> None:
        self.edges = edges
        self.hands = hands
        self._small = (size[0] // COARSE, size[1] // COARSE)
        self._cells = tuple(np.minimum(edges.pixels // COARSE, np.subtract(self._small, 1)).astype(int).T[::-1])
        blank = np.ones(self._small[::-1], np.uint8)
        blank[self._cells] = 0
        self._to_edges = self._capped(blank)

    def _capped(self, blank: Array) -> Array:
        return np.minimum(cv2.distanceTransform(blank, cv2.DIST_L2, 3) / (REACH * self._small[0]), 1)

    def mismatch(self, camera: Camera, hand: Hand) -> float:
        """From 0 to 1: how far the hand's outline is from edges, and the edges from the hand."""
        inside = (hand.depth(camera.resized(self._small)) > 0).view(np.uint8)
        outline = cv2.erode(inside, np.ones((3, 3), np.uint8)) < inside
        if not outline.any():
            return 1.0
        return float(self._to_edges[outline].mean() + self._capped(1 - inside)[self._cells].mean()) / 2

    def least_mismatch(self, camera: Camera) -> float:
        return min(self.mismatch(camera, hand) for hand in self.hands)

    def best_hand(self, camera: Camera) -> Hand:
        return min(self.hands, key=lambda hand: self.mismatch(camera, hand))


def finger_views(robot: Robot, arm: Arm, edges: Sequence[SteadyEdges], size: tuple[int, int]) -> list[FingerView]:
    """The first is of the open hand. There are none if the fingers are not in view."""
    if not edges or len(edges[0].pixels) < LEAST_EDGE_PIXELS:
        return []
    views = [FingerView(edges[0], hands_at(robot, arm, np.array([edges[0].jaw])), size)]
    for narrower in edges[1:]:
        if len(narrower.pixels) >= LEAST_EDGE_PIXELS:
            jaws = np.linspace(narrower.jaw, (narrower.jaw + 2 * edges[0].jaw) / 3, OPENINGS)
            views.append(FingerView(narrower, hands_at(robot, arm, jaws), size))
    return views


def rolled(mount: Mount, arm: Arm, angle: float) -> Mount:
    """The last joint's zero shifted and the mount turned back, which leaves the camera's path as it was."""
    zeros = mount.zeros.copy()
    zeros[arm.joints[-1]] += angle
    in_base = mount.camera.carried(*arm.poses(mount.zeros))
    position, rotation = arm.poses(zeros)
    camera = replace(
        mount.camera, position=(in_base.position - position) @ rotation, rotation=rotation.T @ in_base.rotation
    )
    return replace(mount, camera=camera, zeros=zeros)


def search_fingers(mount: Mount, arm: Arm, views: Sequence[FingerView], any_roll: bool, seed: int) -> Mount:
    """Keep the way that the camera faces in the room. Try the fingertips' pixel and distance, and the hand's roll.

    A hand looks much the same upside down, so of two rolls that match alike the smaller one is taken.
    """
    low, high = np.quantile(views[0].edges.pixels, [0.01, 0.99], axis=0) + np.array([[-20], [20]])

    def trial(values: Array) -> Mount:
        column, row, log_distance, roll, _ = values
        turned = rolled(mount, arm, roll)
        ray = turned.camera.rotation @ turned.camera.unproject(np.array([column, row]))
        return replace(turned, camera=replace(turned.camera, position=-np.exp(log_distance) * ray))

    def cost(values: Array) -> float:
        camera = trial(values).camera
        return float(np.mean([view.mismatch(camera, view.hands[int(values[4] * len(view.hands))]) for view in views]))

    def best_around(roll: float, reach: float) -> tuple[float, Mount]:
        bounds = [*zip(low, high, strict=True), np.log([NEAREST, FARTHEST]), (roll - reach, roll + reach), (0, 0.999)]
        best = differential_evolution(cost, bounds, maxiter=45, popsize=12, polish=False, rng=seed)
        return best.fun, trial(best.x)

    if not any_roll:
        return best_around(0.0, 0.0)[1]
    square = _square_roll(mount, arm)

    def best_of_half_turn(middle: float) -> tuple[float, Mount]:
        squares = middle + (square + np.array([0, np.pi / 2]) + np.pi / 2) % np.pi - np.pi / 2
        tries = [best_around(middle, np.pi / 2), *(best_around(roll, NEARLY_SQUARE) for roll in squares)]
        return min(tries, key=lambda tried: tried[0])

    upright_cost, upright = best_of_half_turn(0.0)
    if arm.centring:  # Its two fingers are the same.
        return upright
    turned_cost, turned = best_of_half_turn(np.pi)
    zeros = mount.zeros + wrap(turned.zeros - mount.zeros)
    return replace(turned, zeros=zeros) if turned_cost < CLEARLY_BETTER * upright_cost else upright


def _square_roll(mount: Mount, arm: Arm) -> float:
    """A roll at which the fingers close along the picture's rows. Most brackets hold a camera so, or upright."""
    rolls = np.radians(np.arange(-90, 90, 3.0))
    return float(max(rolls, key=lambda roll: abs(rolled(mount, arm, roll).camera.rotation[2, 0])))


def mean_mismatch(camera: Camera, views: Sequence[FingerView]) -> float:
    return float(np.mean([view.least_mismatch(camera) for view in views]))


@dataclass(frozen=True, eq=False)
class OutlineErrors:
    """A term of the adjustment: points of the hand's outline against their nearest edges, along the normals."""

    points: Array  # (N, 3) in the tool's frame.
    targets: Array  # (N, 2)
    normals: Array  # (N, 2)
    weights: Array
    groups: Array

    def errors(self, mount: Mount) -> Array:
        misses = mount.camera.project(self.points)[:, :2] - self.targets
        return np.asarray((misses * self.normals).sum(axis=1, keepdims=True) / OUTLINE_NOISE)


def matched_outlines(camera: Camera, views: Sequence[FingerView]) -> OutlineErrors:
    parts = []
    for view in views:
        depth = view.best_hand(camera).depth(camera)
        inside = (depth > 0).astype(np.uint8)
        rows, columns = np.nonzero(cv2.erode(inside, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) < inside)
        rows, columns = rows[::2], columns[::2]
        soft = cv2.GaussianBlur(inside.astype(np.float32), (0, 0), 2)
        normals = -np.column_stack([cv2.Sobel(soft, -1, *order)[rows, columns] for order in ((1, 0), (0, 1))])
        normals = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9)
        pixels = np.column_stack([columns, rows]) + 0.5 + 0.4 * normals
        points = camera.position + depth[rows, columns, None] * camera.unproject(pixels) @ camera.rotation.T
        edges = KDTree(_features(view.edges.pixels, view.edges.normals))
        distances, nearest = edges.query(_features(pixels, normals))
        near = distances < 1.5 * REACH * camera.size[0]
        parts.append((points[near], view.edges.pixels[nearest[near]], normals[near]))
    points, targets, normals = map(np.concatenate, zip(*parts, strict=True))
    groups = np.unique(targets // 24, axis=0, return_inverse=True)[1].ravel()
    return OutlineErrors(points, targets, normals, np.full(len(points), 0.5), groups)


def _features(pixels: Array, normals: Array) -> Array:
    """Doubled angles make a normal and its opposite the same."""
    doubled = (normals[:, 0] + 1j * normals[:, 1]) ** 2
    return np.column_stack([pixels, TURNED / 2 * doubled.real, TURNED / 2 * doubled.imag])
