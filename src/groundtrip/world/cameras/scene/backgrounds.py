"""What a fixed camera sees when the robot and the things that move are taken away."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.reconstruct.scene import Demo
from groundtrip.world.cameras.scene.colors import DIFFERENT, blurred, contrast, distance_to, grown, patches
from groundtrip.world.cameras.scene.shots import Shot

LARGEST_WIDTH = 1280
FAR = 0.2  # In picture widths. Shadows and cables seldom reach farther from the robot.
CLEAREST = 0.35  # The share of the shots, by their distance from the robot, that a pixel is taken from.
DOUBTFUL = 0.05  # Nearer than this, a pixel may show a part that the model lacks.
SAME = 14  # Levels of brightness within which pictures agree, and are averaged.
ITEM_MARGIN = 0.015  # Meters around an item that its shadow may cover.


@dataclass(frozen=True, eq=False)
class Background:
    picture: Array
    clearance: Array  # (H, W) how far each pixel was from the robot, up to `FAR`. At 0 it is unknown.

    @property
    def known(self) -> Array:
        return self.clearance > 0

    def resized(self, size: tuple[int, int]) -> "Background":
        picture = cv2.resize(self.picture, size, interpolation=cv2.INTER_AREA)
        return Background(picture, cv2.resize(self.clearance, size, interpolation=cv2.INTER_NEAREST))

    def without(self, mask: Array) -> "Background":
        """With the pixels of a mask, of any size, forgotten."""
        return Background(self.picture, np.where(_scaled(mask, self.picture), np.float32(0), self.clearance))


def episode_background(shots: Sequence[Shot], pictures: Array, demo: Demo | None) -> Background:
    """One episode's, at the size of its `pictures`. What stands still all through it stays in."""
    width = shots[0].camera.size[0]
    clearances = np.array([np.minimum(distance_to(shot.hidden) / width, np.float32(FAR)) for shot in shots])
    if demo:
        _hide_items(shots, clearances, demo)
    size = pictures.shape[2], pictures.shape[1]
    clearances = np.array([cv2.resize(one, size, interpolation=cv2.INTER_NEAREST) for one in clearances])
    return _clearest(_evenly_exposed(pictures, clearances > 0), clearances)


def _hide_items(shots: Sequence[Shot], clearances: Array, demo: Demo) -> None:
    """Forget each item's start before its grasp, and its goal after its release."""
    moments = np.array([shot.moment for shot in shots])
    pictures = np.array([shot.picture for shot in shots])
    for carry in demo.carries:
        before, after = moments <= carry.grasp, moments >= carry.release
        moved = np.zeros(pictures.shape[1:3], bool)
        if before.any() and after.any():
            first, last = (_clearest(pictures[during], clearances[during]) for during in (before, after))
            moved = (contrast(first.picture, last.picture) > DIFFERENT) & first.known & last.known
        changes = list(patches(moved, 6))
        ends = [(after, carry.item.goal)] + [(before, carry.item.position)] * (not carry.item.velocity.any())
        for during, centre in ends:
            scale = shots[0].pixels_per_meter(centre)
            spot = _disc(shots[0], centre, scale * float(np.linalg.norm(carry.item.size)) / 2)
            near = grown(spot, scale * ITEM_MARGIN)
            covered = np.any([spot, *(patch for patch in changes if (patch & near).any())], axis=0)
            clearances[during] *= ~grown(covered, scale * ITEM_MARGIN)


def _disc(shot: Shot, centre: Array, radius: float) -> Array:
    column, row, depth = shot.camera.project(centre)
    rows, columns = np.indices(shot.hidden.shape)
    return np.asarray((np.hypot(columns - column, rows - row) < radius) & (depth > 0))


def _evenly_exposed(pictures: Array, known: Array) -> Array:
    """The pictures with the gains that bring each to their median, since cameras adjust as the arm moves."""
    step = max(pictures.shape[2] // 60, 1)
    samples = pictures[:, ::step, ::step].astype(np.float32) + 1
    usual = np.median(samples, axis=0)
    usable = known[:, ::step, ::step] & (usual.min(axis=2) > 30) & (usual.max(axis=2) < 245)
    even = np.empty_like(pictures)
    for number, (sample, chosen) in enumerate(zip(samples, usable, strict=True)):
        gains = np.median(usual[chosen] / sample[chosen], axis=0) if chosen.sum() > 50 else np.ones(3)
        even[number] = cv2.transform(pictures[number], np.diag(gains.clip(0.6, 1.6)))
    return even


def _clearest(pictures: Array, clearances: Array) -> Background:
    """Each pixel from the pictures in which the robot was farthest from it, unless others show it out of shadow."""
    brightness = np.array([cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in pictures], np.int16)
    enough = np.sort(clearances, axis=0)[int((1 - CLEAREST) * len(pictures))]
    farthest = (clearances >= enough) & (clearances > 0)
    usual = _near_quantile(brightness, farthest, 0.5)
    picture = _mean(pictures, usual & farthest)

    clear = clearances > DOUBTFUL / 2
    bright = _near_quantile(brightness, clear, 0.85) & clear
    lit = _mean(pictures, bright)
    is_brighter = (bright.sum(axis=0) > 1) & ~(bright & usual).any(axis=0)
    in_shadow = is_brighter & (contrast(picture, lit, (0.55, 1)) < SAME / 2)
    picture[in_shadow] = lit[in_shadow]

    unchanging = (usual & (clearances > 0)).mean(axis=0) > 0.8
    return Background(picture, np.maximum(clearances.max(axis=0), np.float32(DOUBTFUL) * unchanging))


def _near_quantile(brightness: Array, usable: Array, share: float) -> Array:
    """(N, H, W) whether each value is the same as that quantile of the `usable` ones. It rounds toward the brighter."""
    ranked = np.sort(np.where(usable, brightness, np.int16(-1)), axis=0)
    from_the_top = ((1 - share) * np.maximum(usable.sum(axis=0) - 1, 0)).astype(int)
    return np.asarray(np.abs(brightness - np.take_along_axis(ranked, -1 - from_the_top[None], axis=0)) < SAME / 2)


def _mean(pictures: Array, weights: Array) -> Array:
    total = np.zeros(pictures.shape[1:], np.float32)
    for picture, weight in zip(pictures, weights, strict=True):
        total += picture * weight[..., None].astype(np.float32)
    return (total / np.maximum(weights.sum(axis=0), 1e-6)[..., None]).round().astype(np.uint8)


def merged(backgrounds: Sequence[Background]) -> Background:
    """What most episodes agree on. Where they differ, a whole area comes from one of them, so nothing shows through."""
    clearances = np.array([one.clearance for one in backgrounds])
    known = clearances > 0
    pictures = _evenly_exposed(np.array([one.picture for one in backgrounds]), known)
    width = pictures.shape[2]
    brightness = np.array([cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in pictures], np.int16)
    usual = _mean(pictures, known & _near_quantile(brightness, known, 0.5))

    has_majority = known.sum(axis=0) > 2
    costs = []
    for picture, clearance in zip(pictures, clearances, strict=True):
        seen = (clearance > 0).astype(np.float32)
        oddness = contrast(picture, usual, (0.8, 1.25)) * has_majority
        edges = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2)
        shade = np.clip(usual.mean(axis=2) - picture.mean(axis=2), -SAME, SAME)
        # A tie goes to the plainer picture, which is the emptier, and to the one that is less in shadow.
        flaws = np.minimum(oddness, 40) + (edges + shade) / 2
        cost = blurred(flaws * seen, width / 40) / (blurred(seen, width / 40) + 1e-6)
        costs.append(np.where(seen, cost - 10 * clearance / FAR, np.inf))
    chosen = np.take_along_axis(pictures, np.argmin(costs, axis=0)[None, ..., None], axis=0)[0]
    agreeing = known & np.array([cv2.absdiff(picture, chosen).max(axis=2) < SAME for picture in pictures])
    weights = agreeing * (clearances / FAR) ** 2
    return Background(
        _mean(pictures, (weights / (weights.max(axis=0) + 1e-12)).astype(np.float32)), clearances.max(axis=0)
    )


def _scaled(mask: Array, picture: Array) -> Array:
    return cv2.resize(mask.astype(np.uint8), picture.shape[1::-1], interpolation=cv2.INTER_NEAREST) > 0
