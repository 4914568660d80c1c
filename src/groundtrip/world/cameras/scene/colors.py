"""Tell a thing's pixels from the rest: by how they differ from a background, or by colors learned from examples."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes, gaussian_filter

from groundtrip.arrays import Array

BINS = (32, 32, 12)  # Two of hue, and a coarse one of brightness.
DIFFERENT = 24.0  # Levels of 255, beyond what noise and compression do.
SHADE = (0.6, 1.12)  # What shadows and exposure may multiply a color by.
DEEP_SHADE = (0.25, 1.12)  # The same, where something touches the table.
ALIKE = 0.22  # Of `color_distance`, between two sightings of one thing.
_DARK = 45.0  # Added to a color's sum, so that noise gives dark ones no hue.


def contrast(picture: Array, background: Array, shades: tuple[float, float] = SHADE) -> Array:
    """(H, W) how far each pixel is from every shade of the background's color."""
    now = picture.astype(np.float32)
    empty = np.broadcast_to(background, now.shape).astype(np.float32)
    shade = np.clip(np.einsum("...k,...k", now, empty) / (np.einsum("...k,...k", empty, empty) + 1), *shades)
    difference = now - shade[..., None] * empty
    return np.asarray(np.sqrt(np.einsum("...k,...k", difference, difference)))


def _hue_and_brightness(colors: Array) -> tuple[Array, Array, Array]:
    """Each from -1 to 1."""
    red, green, blue = np.moveaxis(colors.astype(np.float32), -1, 0)
    total = red + green + blue + _DARK
    brightness = 2 * np.log(total / _DARK) / np.log(1 + 765 / _DARK) - 1
    return (red - green) / total, (blue - (red + green) / 2) / total, brightness


def color_distance(first: Array, second: Array) -> float:
    """Between two colors. Their brightness counts little, since light and exposure change it."""
    difference = np.array(_hue_and_brightness(first)) - np.array(_hue_and_brightness(second))
    return float(np.linalg.norm(difference * [1, 1, 0.3]))


def color_bins(picture: Array) -> Array:
    first, second, brightness = _hue_and_brightness(picture)
    # The root spreads out pale colors, of which most tables and walls are.
    spread = [np.sign(hue) * np.abs(hue) ** 0.7 for hue in (first, second)]
    cells = [
        ((axis + 1) * count / 2).astype(np.int16).clip(0, count - 1)
        for axis, count in zip([*spread, brightness], BINS, strict=True)
    ]
    return np.asarray((cells[0] * BINS[1] + cells[1]) * BINS[2] + cells[2])


def own_colors(own: Array, *others: Array) -> Array:
    """For each color bin, whether it is more common among the `own` bins than among any of the `others`."""
    return np.asarray(_density(own) > 1.5 * np.max([_density(bins) for bins in others], axis=0))


def _density(bins: Array) -> Array:
    """Its long tail gives a color that nothing showed to whatever showed the nearest one."""
    counts = np.bincount(bins, minlength=np.prod(BINS)).reshape(BINS) / max(len(bins), 1)
    return (gaussian_filter(counts, 0.6) + 0.1 * gaussian_filter(counts, 2.5)).ravel() + 1e-6


def grown(mask: Array, pixels: float) -> Array:
    """The mask with a margin. A negative one shrinks it."""
    if pixels < 0:
        return ~grown(~mask, -pixels)
    return distance_to(mask) <= max(pixels, 1.0)


def blurred(values: Array, pixels: float) -> Array:
    side = 2 * round(pixels) + 1
    return cv2.blur(cv2.blur(values.astype(np.float32), (side, side)), (side, side))


def distance_to(mask: Array) -> Array:
    """(H, W) in pixels."""
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3)


def patches(mask: Array, least: float) -> Iterator[Array]:
    """The mask's connected parts of at least that many pixels, largest first, without specks and holes."""
    clean = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(clean, connectivity=4)
    for label in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA]):
        left, top, width, height, area = stats[label]
        if area < least:
            return
        patch = np.zeros(mask.shape, bool)
        box = np.s_[top : top + height, left : left + width]
        patch[box] = binary_fill_holes(labels[box] == label)
        yield patch


def centre_of(mask: Array) -> Array:
    """Its column and row."""
    moments = cv2.moments(mask.astype(np.uint8), True)
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5


def typical_color(pictures: Sequence[Array], masks: Sequence[Array]) -> Array:
    """The median inside the masks, away from their edges."""
    cores = [core if (core := grown(mask, -1.5)).any() else mask for mask in masks]
    return np.asarray(np.median([np.median(p[core], axis=0) for p, core in zip(pictures, cores, strict=True)], axis=0))
