"""How likely each pixel is to show the robot, once its outline is roughly known.

A pixel counts for the robot if it differs from what that place shows when the robot is elsewhere. Colors are learned
from the outline, and only add to that: a robot of the table's color still has its shading and its edges.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit
from scipy.ndimage import gaussian_filter

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import Camera
from groundtrip.world.cameras.standing.skeleton import COMPILED

SURE = 2.0  # The log odds are cut off here, since neighboring pixels err together.
NOISE = 6.0  # Levels of 255 by which the background varies.
SHADED = 0.3  # The chance that the background lies in a shadow, which takes up to half its light.
CHANGES = 0.1  # The chance that something else is there.
BINS = 24  # Along each channel.


@dataclass(frozen=True, eq=False)
class Sighting:
    """Pictures of the robot through one camera."""

    camera: Camera
    angles: Array  # (N, J)
    odds: Array  # (N, H, W)


def log_odds(pictures: Array, masks: Array, margin: int) -> Array:
    """(N, H, W) for pictures in which the robot lies within `margin` pixels of the `masks`."""
    near = _grown(masks, margin)
    inside = ~_grown(~masks, 1)
    around = _grown(masks, 3 * margin) & ~near
    background, known = _uncovered(pictures[::2], near[::2])
    levels = pictures.astype(np.int16) * BINS // 256
    bins = (levels[..., 0] * BINS + levels[..., 1]) * BINS + levels[..., 2]
    return _log_odds(pictures, bins, background, known, _density(bins[inside]), _density(bins[around]))


def _grown(masks: Array, pixels: int) -> Array:
    kernel = np.ones((2 * pixels + 1,) * 2, np.uint8)
    return np.array([cv2.dilate(mask.view(np.uint8), kernel) for mask in masks]).view(bool)


def _uncovered(pictures: Array, hidden: Array) -> tuple[Array, Array]:
    """Each pixel's median over the pictures in which it is not `hidden`, and whether there was any."""
    counts = (~hidden).sum(axis=0)
    ranked = np.sort(np.where(hidden[..., None], np.uint8(255), pictures), axis=0)
    return np.take_along_axis(ranked, (np.maximum(counts - 1, 0) // 2)[None, ..., None], axis=0)[0], counts > 0


def _density(bins: Array) -> Array:
    """Of these colors in each bin: smoothed, and never quite zero."""
    counts = gaussian_filter(np.bincount(bins, minlength=BINS**3).reshape((BINS,) * 3).astype(float), 0.6)
    return np.asarray((counts.ravel() / max(counts.sum(), 1) + 0.02 / BINS**3) * (BINS / 256) ** 3)


@njit(**COMPILED)
def _log_odds(pictures: Array, bins: Array, background: Array, known: Array, robot: Array, others: Array) -> Array:
    odds = np.empty(bins.shape, np.float32)
    peak = 1 / (np.sqrt(2 * np.pi) * NOISE)
    for n in range(len(bins)):
        for line in range(bins.shape[1]):
            for column in range(bins.shape[2]):
                elsewhere = others[bins[n, line, column]]
                if known[line, column]:
                    brightness = product = squared = 1e-6
                    for k in range(3):
                        empty, now = float(background[line, column, k]), float(pictures[n, line, column, k])
                        brightness, product, squared = brightness + empty**2, product + empty * now, squared + now**2
                    brightness = np.sqrt(brightness)
                    along = product / brightness
                    same_hue = peak**2 * np.exp(-(squared - along**2) / (2 * NOISE**2))
                    lit = peak / 1.5 * np.exp(-((along - brightness) ** 2) / (2 * (1.5 * NOISE) ** 2))
                    shaded = (brightness / 2 < along < brightness) / (brightness / 2 + NOISE)
                    elsewhere = CHANGES * elsewhere + (1 - CHANGES) * same_hue * ((1 - SHADED) * lit + SHADED * shaded)
                odds[n, line, column] = min(max(np.log(robot[bins[n, line, column]] / elsewhere), -SURE), SURE)
    return odds
