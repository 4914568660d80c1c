"""Pictures whose poses are known, and what they agree on."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import NEAR, Camera


@dataclass(frozen=True, eq=False)
class Shot:
    camera: Camera  # In the base's frame.
    picture: Array
    empty: Array  # (H, W) where it shows nothing but the table and the room.

    def sample(self, points: Array) -> tuple[Array, Array]:
        """The colors of (R, C, 3) points, and whether the picture shows them."""
        seen = self.camera.project(points).astype(np.float32)
        columns, rows = seen[..., 0] - 0.5, seen[..., 1] - 0.5
        shown = cv2.remap(self.empty.view(np.uint8), columns, rows, cv2.INTER_NEAREST) > 0
        colors = cv2.remap(self.picture, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return colors, shown & (seen[..., 2] > NEAR)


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
