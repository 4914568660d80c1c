"""Tell things from their background, pixel by pixel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import (
    binary_fill_holes,
    binary_opening,
    distance_transform_edt,
    gaussian_filter,
    label,
    minimum_filter,
)

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import Camera

BINS = 24
CHANGED = 28  # Levels of 255.


def color_bins(pictures: Array) -> Array:
    levels = pictures.astype(np.int16) * BINS // 256
    return (levels[..., 0] * BINS + levels[..., 1]) * BINS + levels[..., 2]


def color_density(bins: Array) -> Array:
    """Each bin's share of these colors, smoothed, and never quite zero."""
    counts = gaussian_filter(np.bincount(bins, minlength=BINS**3).reshape((BINS,) * 3).astype(float), 0.6)
    return counts.ravel() / max(counts.sum(), 1) + 0.02 / BINS**3


def like(color: Array, usual: Array) -> Array:
    """For each bin, whether it is much nearer `color` than the `usual` one is. Shade counts little."""

    def hue(rgb: Array) -> Array:
        total = rgb.sum(axis=-1, keepdims=True) + 10.0
        return np.concatenate([3 * rgb / total, 0.2 * np.log(total)], axis=-1)

    centres = (np.indices((BINS,) * 3).reshape(3, -1).T + 0.5) * 256 / BINS
    return np.linalg.norm(hue(centres) - hue(color), axis=1) < 0.55 * np.linalg.norm(hue(color) - hue(usual))


def changed(pictures: Array, backgrounds: Array) -> Array:
    """Pixels that differ from the background by more than a shadow would make them."""
    now, empty = pictures.astype(np.float32), backgrounds.astype(np.float32)
    dimming = np.clip(np.einsum("...k,...k", now, empty) / (np.einsum("...k,...k", empty, empty) + 1), 0.65, 1.05)
    difference = now - dimming[..., None] * empty
    return np.einsum("...k,...k", difference, difference) > CHANGED**2


def uncovered(pictures: Array, hidden: Array) -> tuple[Array, Array]:
    """Each pixel's median over the pictures in which it is not `hidden`, and whether there was any."""
    counts = (~hidden).sum(axis=0)
    ranked = np.sort(np.where(hidden[..., None], np.uint8(255), pictures), axis=0)
    return np.take_along_axis(ranked, (np.maximum(counts - 1, 0) // 2)[None, ..., None], axis=0)[0], counts > 0


def filled(picture: Array, known: Array) -> Array:
    """The picture, with what is not `known` spread in smoothly from around it."""
    if not known.any():
        return picture
    result = picture[tuple(distance_transform_edt(~known, return_distances=False, return_indices=True))].astype(
        np.float32
    )
    for width in (6, 4, 2, 1):
        result = np.where(known[..., None], picture, gaussian_filter(result, (width, width, 0)))
    return result.round().astype(np.uint8)


def overlap(a: Array | Sequence[Array], b: Array | Sequence[Array]) -> float:
    """Intersection over union."""
    return float(np.logical_and(a, b).sum() / max(np.logical_or(a, b).sum(), 1))


@dataclass(frozen=True, eq=False)
class Detection:
    """Something found in one episode's pictures."""

    size: float  # Meters.
    color: Array
    mask: Array


def blob(
    camera: Camera, picture: Array, mask: Array, near: Array, reach: float, foreshortening: float
) -> list[Detection]:
    """The largest patch of `mask` that is centred within `reach` meters of a point, as a squat solid."""
    *pixel, depth = camera.project(near)
    scale, (patches, count) = camera.focal * camera.stretch**0.5 / depth, label(binary_opening(mask, np.ones((2, 2))))
    sizes = np.bincount(patches.ravel(), minlength=count + 1)
    for patch in 1 + np.argsort(-sizes[1:])[:8]:
        own = patches == patch
        if np.linalg.norm(np.argwhere(own).mean(axis=0)[::-1] - pixel) < reach * scale and sizes[patch] > 8:
            own = binary_fill_holes(own)
            core = inner if (inner := minimum_filter(own, 3)).any() else own
            return [
                Detection(float(np.sqrt(own.sum() / foreshortening) / scale), np.median(picture[core], axis=0), own)
            ]
    return []
