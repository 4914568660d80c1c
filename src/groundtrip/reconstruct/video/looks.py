"""Compare colors in a way that a shadow does not upset."""

import cv2
import numpy as np
from numba import njit
from scipy.ndimage import gaussian_filter

from groundtrip.arrays import Array

DARK = 32  # Added to each level, since dark pixels are mostly noise.
BRIGHTNESS, HUE = 0.42, 0.09  # The differences of log ratios up to which two pixels are alike.
ALIKE = 16  # Those differences, in the units of a look.

_BINS = 32
_LOG = np.log(np.arange(256, dtype=np.float32) + DARK)
_LOOK_FROM_LOG = ALIKE * np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0, -1, 1]]) / [[BRIGHTNESS], [HUE], [HUE]]
_CENTRED = np.column_stack([_LOOK_FROM_LOG, [-100, 0, 0]])


def look_of(picture: Array) -> Array:
    """(H, W, 3) each pixel's brightness, and its red and its blue over its green, as small whole numbers."""
    return cv2.transform(cv2.LUT(cv2.GaussianBlur(picture, (3, 3), 0.6), _LOG), _CENTRED).round().astype(np.int16)


def unlikeness(a: Array, b: Array) -> Array:
    """Of (..., 3) looks. Up to 1 they are alike."""
    return np.asarray(np.sqrt(np.square(a.astype(np.float32) - b).sum(axis=-1)) / ALIKE)


@njit(cache=True, nogil=True)
def alike(a: Array, b: Array) -> Array:
    """(H, W) where two pictures' looks are alike."""
    flat_a, flat_b = a.reshape(-1), b.reshape(-1)
    result = np.empty(len(flat_a) // 3, np.bool_)
    for pixel in range(len(result)):
        total = 0
        for channel in range(3):
            total += (flat_a[3 * pixel + channel] - flat_b[3 * pixel + channel]) ** 2
        result[pixel] = total <= ALIKE**2
    return result.reshape(a.shape[:2])


def bins_of(looks: Array) -> Array:
    """Where each of (..., 3) looks is counted in a density."""
    coarse = np.clip(looks // np.array([ALIKE // 2, ALIKE, ALIKE], np.int16) + _BINS // 2, 0, _BINS - 1)
    return np.asarray((coarse[..., 0] * _BINS + coarse[..., 1]) * _BINS + coarse[..., 2])


def density_of(looks: Array) -> Array:
    """A smoothed histogram."""
    counts = np.bincount(bins_of(looks).ravel(), minlength=_BINS**3).reshape((_BINS,) * 3)
    return np.asarray(gaussian_filter(counts / max(counts.sum(), 1), (1.2, 0.4, 0.4))).ravel()
