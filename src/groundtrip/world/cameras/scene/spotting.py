"""Spot what stands on the table, as patches that are not of its color, and tell which of them are the same thing.

The table's color is read around the places where items were grasped, which are certainly on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.world.cameras.scene.carried import colors_by_view, look_alike
from groundtrip.world.cameras.scene.colors import DIFFERENT, blurred, centre_of, contrast, grown, patches
from groundtrip.world.cameras.scene.shots import Shot
from groundtrip.world.cameras.scene.solids import Sighting
from groundtrip.world.cameras.scene.watching import Footage

AROUND_GRASPS = 0.06  # Meters.
WORKSPACE = 0.25  # Things are looked for this far from any start or goal.
BASE = 0.1  # Clamps and plugs lie this near a robot's first joint.
WIDTHS = (0.015, 0.4)
LEAST_PIXELS = 30
SOLIDITY = 0.85  # The share of its convex hull that the silhouette of one thing fills.
LEAST_WHOLE = 0.6  # The share of the directions in which its edge must be in view.
MOST_PATCHES = 30


@dataclass(frozen=True, eq=False)
class Workspace:
    table: float
    grasps: Array  # (N, 2)
    goals: Array  # (N, 2)
    bases: Array  # (arms, 2)

    def holds(self, spot: Array) -> bool:
        near_the_task = _nearest(spot, np.vstack([self.grasps, self.goals])) < WORKSPACE
        return bool(near_the_task and _nearest(spot, self.bases) > BASE)


@dataclass(frozen=True, eq=False)
class Spotted:
    """Something in one episode."""

    spot: Array  # Its x and y, roughly.
    width: float
    sightings: list[Sighting] = field(default_factory=list)

    @property
    def episode(self) -> int:
        return self.sightings[0].shot.episode


def spotted_things(footage: Sequence[Footage], workspace: Workspace) -> list[list[Spotted]]:
    """Each thing, with an entry for each episode in which it was spotted."""
    by_episode: dict[int, list[Spotted]] = {}
    for clip in footage:
        for shot in [clip.still] if clip.still else _overviews(clip, workspace):
            for found in _spotted_in(shot, workspace):
                _join(found, by_episode.setdefault(clip.episode, []))
    things: list[list[Spotted]] = []
    for episode in sorted(by_episode):
        _follow(by_episode[episode], things)
    return things


def _overviews(clip: Footage, workspace: Workspace) -> list[Shot]:
    """A wrist camera's shots from highest above the table, one in each quarter of the episode."""

    def height(shot: Shot) -> float:
        looks_down = shot.camera.rotation[2, 2] < -0.5
        return float(shot.camera.position[2] - workspace.table) * looks_down

    step = -(-len(clip.shots) // 4)
    return [max(clip.shots[start : start + step], key=height) for start in range(0, len(clip.shots), step)]


def _spotted_in(shot: Shot, workspace: Workspace) -> list[Spotted]:
    found = []
    for _, patch in zip(range(MOST_PATCHES), patches(_not_table(shot, workspace), LEAST_PIXELS), strict=False):
        sighting = Sighting.of(shot, patch)
        hull = cv2.convexHull(cv2.findNonZero(patch.astype(np.uint8)))
        if sighting.whole.mean() < LEAST_WHOLE or patch.sum() < SOLIDITY * cv2.contourArea(hull):
            continue
        middle = centre_of(patch).astype(int)
        spot, width = np.zeros(2), 0.0
        for _ in range(2):  # The middle of a squat thing lies above the table.
            height = workspace.table + min(width / 3, 0.025)
            spot = shot.spots_at(height, middle)
            width = sighting.width * float(
                (np.append(spot, height) - shot.camera.position) @ shot.camera.rotation[:, 2]
            )
        if WIDTHS[0] < width < WIDTHS[1] and workspace.holds(spot):
            found.append(Spotted(spot, width, [sighting]))
    return found


def _not_table(shot: Shot, workspace: Workspace) -> Array:
    spots = shot.spots_at(workspace.table)
    certain = np.zeros(shot.hidden.shape, bool)
    certain[::2, ::2] = _nearest(spots[::2, ::2], workspace.grasps) < AROUND_GRASPS
    certain &= ~shot.hidden
    if certain.sum() < 20:
        return np.zeros_like(certain)
    difference = contrast(shot.picture, np.median(shot.picture[certain], axis=0))
    threshold = max(DIFFERENT, 3 * float(np.median(difference[certain])))
    for _ in range(2):  # Light falls off across a table, so each pixel is compared with the table around it.
        is_table = (~grown(difference > threshold, 2) & ~shot.hidden)[..., None].astype(np.float32)
        radius = shot.camera.size[0] / 10
        local = blurred(shot.picture * is_table, radius) / (blurred(is_table, radius)[..., None] + 1e-6)
        difference = contrast(shot.picture, local)
    return np.asarray((difference > threshold) & ~shot.hidden)


def _nearest(spots: Array, points: Array) -> Array:
    return np.min([np.hypot(spots[..., 0] - x, spots[..., 1] - y) for x, y in points], axis=0)


def _are_alike(first: Spotted, second: Spotted) -> bool:
    same_size = abs(np.log(first.width / second.width)) < 0.45
    return bool(same_size and look_alike(colors_by_view(first.sightings), colors_by_view(second.sightings)))


def _join(found: Spotted, others: list[Spotted]) -> None:
    """Add it to what other shots of its episode showed in the same place."""
    for other in others:
        if np.linalg.norm(found.spot - other.spot) < 0.015 + other.width / 2 and _are_alike(found, other):
            other.sightings.extend(found.sightings)
            return
    others.append(found)


def _follow(episode: Sequence[Spotted], things: list[list[Spotted]]) -> None:
    """Add each find of one episode to the nearest thing that looks like it, or begin a new one."""
    pairs = [(found, thing) for found in episode for thing in things if _are_alike(found, thing[-1])]
    pairs.sort(key=lambda pair: float(np.linalg.norm(pair[0].spot - pair[1][-1].spot)))
    left = list(episode)
    for found, thing in pairs:
        if found in left and thing[-1].episode != found.episode:
            thing.append(found)
            left.remove(found)
    things.extend([found] for found in left)
