"""Cut a thing out of a picture, given a picture of its place without it."""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from groundtrip.arrays import Array
from groundtrip.reconstruct.video.looks import unlikeness

Box = tuple[slice, slice]
SHADED = np.array([0.5, 1, 1], np.float32)  # Brightness counts less between the faces of one thing.


def grown(mask: Array, pixels: int) -> Array:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * pixels + 1,) * 2)
    return cv2.dilate(mask.astype(np.uint8), disc).astype(bool)


def core_of(mask: Array, pixels: int = 1) -> Array:
    """Without its rim, unless it is all rim."""
    core = ~grown(~mask, pixels)
    return core if core.any() else mask


def box_around(mask: Array, margin: int) -> Box:
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]


def outlined(looks: Array, mask: Array) -> Array:
    """For (T, H, W, 3) looks, the share of the mask's outline across which each changes."""
    rim = np.argwhere(mask & grown(~mask, 1))
    inner, outer = (_nearest(region, rim) for region in (core_of(mask, 2), ~grown(mask, 2)))
    return np.asarray((unlikeness(looks[:, *inner.T], looks[:, *outer.T]) > 0.7).mean(axis=1))


def _nearest(region: Array, points: Array) -> Array:
    return np.asarray(distance_transform_edt(~region, return_distances=False, return_indices=True)[:, *points.T].T)


def cut_out(shown: Array, bare: Array, seed: Array) -> Array:
    """From two looks, the convex patch near `seed` that is more like the thing than like what is behind it."""
    shown, bare = shown * SHADED, bare * SHADED
    near = grown(seed, max(round(0.35 * np.sqrt(seed.sum())), 2))
    table = np.median(bare[near], axis=0)
    to_bare = np.minimum(unlikeness(shown, bare), unlikeness(shown, table))
    core = core_of(seed, 2)
    core = shown[core & (to_bare >= min(0.8, to_bare[core].max()))]
    thirds = np.array_split(core[core[:, 0].argsort()], 3)  # Its dark, middle and bright faces.
    to_thing = np.min([unlikeness(shown, np.median(third, axis=0)) for third in thirds if len(third)], axis=0)
    is_thing = (to_thing < to_bare) & (to_thing < 0.8 + 0.25 * to_bare) & (seed | (to_bare > 0.4))
    return largest_patch(near & (is_thing | (core_of(seed, 4) & (to_bare > 1))), seed)


def largest_patch(pixels: Array, seed: Array) -> Array:
    """The hull of the patch that covers most of `seed`; or `seed`, if none does."""
    opened = cv2.morphologyEx(pixels.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    _, labels = cv2.connectedComponents(opened, connectivity=4)
    covering = labels[seed & (labels > 0)]
    if not len(covering):
        return seed
    hull = cv2.convexHull(cv2.findNonZero((labels == np.bincount(covering).argmax()).astype(np.uint8)))
    return cv2.fillConvexPoly(np.zeros(seed.shape, np.uint8), hull, (1,)).astype(bool)
