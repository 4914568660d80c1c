"""Pictures whose poses are known, and what they agree on."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import NEAR, Camera, to_pixel


@dataclass(frozen=True, eq=False)
class Shot:
    camera: Camera  # In the base's frame.
    picture: Array
    empty: Array  # (H, W) where it shows nothing but the table and the room.

    def sample(self, points: Array) -> tuple[Array, Array]:
        """The colors of (R, C, 3) points, and whether the picture shows them."""
        columns, rows = _pixels(np.ascontiguousarray(points), self.camera.pose, self.camera.lens)
        shown = cv2.remap(self.empty.view(np.uint8), columns, rows, cv2.INTER_NEAREST) > 0
        colors = cv2.remap(self.picture, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return colors, shown


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _pixels(points: Array, pose: Array, lens: Array) -> Array:
    """(2, R, C) maps for OpenCV, whose pixels have their centres at whole numbers. What is behind falls outside."""
    maps = np.full((2, points.shape[0], points.shape[1]), -9.0, np.float32)
    for r in range(points.shape[0]):
        for c in range(points.shape[1]):
            x, y, z = points[r, c, 0] - pose[3, 0], points[r, c, 1] - pose[3, 1], points[r, c, 2] - pose[3, 2]
            ahead = x * pose[0, 2] + y * pose[1, 2] + z * pose[2, 2]
            if ahead > NEAR:
                right = x * pose[0, 0] + y * pose[1, 0] + z * pose[2, 0]
                down = x * pose[0, 1] + y * pose[1, 1] + z * pose[2, 1]
                column, row = to_pixel(right, down, ahead, lens)
                maps[0, r, c], maps[1, r, c] = column - 0.5, row - 0.5
    return maps


@dataclass(frozen=True, eq=False)
class Consensus:
    """Some shots' colors at (R, C) points."""

    colors: Array  # (N, R, C, 3) each shot's, brought to a common exposure.
    shown: Array  # (N, R, C)
    median: Array  # (R, C, 3)

    @staticmethod
    def of(shots: Sequence[Shot], points: Array) -> "Consensus":
        colors, shown = map(np.array, zip(*(shot.sample(points) for shot in shots), strict=True))
        rough = _median(colors, shown)
        for color, own in zip(colors, shown, strict=True):
            color[own] = np.clip(color[own] * gains(color, rough, own), 0, 255)
        return Consensus(colors, shown, _median(colors, shown))

    @property
    def known(self) -> Array:
        """A median needs three pictures to outvote a passing thing, where there are enough to ask that."""
        return np.asarray(self.shown.sum(axis=0) >= min(3, 1 + len(self.shown) // 20))


def _median(colors: Array, shown: Array) -> Array:
    counts = shown.sum(axis=0)
    some = counts > 0
    ranked = np.sort(np.where(shown[:, some, None], colors[:, some], np.uint8(255)).transpose(1, 2, 0), kind="stable")
    median = np.zeros(colors.shape[1:], np.float32)
    median[some] = ranked[np.arange(len(ranked)), :, (counts[some] - 1) // 2]
    return median


def gains(colors: Array, wanted: Array, where: Array) -> Array:
    """What undoes a picture's own exposure and white balance."""
    if where.sum() < 20:
        return np.ones(3)
    return np.asarray(np.median((wanted[where][::3] + 5.0) / (colors[where][::3] + 5.0), axis=0))


def filled(colors: Array, known: Array) -> Array:
    """A square of a power of two, with what is not known spread in from ever coarser copies."""
    if known.all() or not known.any():
        return colors
    half = (len(colors) // 2,) * 2
    weights = cv2.resize(known.astype(np.float32), half, interpolation=cv2.INTER_AREA)
    sums = cv2.resize(colors * known[..., None], half, interpolation=cv2.INTER_AREA)
    coarser = filled(sums / np.maximum(weights, 1e-6)[..., None], weights > 0)
    return np.where(known[..., None], colors, cv2.pyrUp(coarser))
