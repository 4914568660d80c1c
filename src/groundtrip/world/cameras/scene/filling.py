"""Fill in what a background never showed."""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from groundtrip.arrays import Array
from groundtrip.world.cameras.scene.backgrounds import DOUBTFUL, SAME, Background
from groundtrip.world.cameras.scene.colors import DIFFERENT, blurred, contrast, grown

SHADED = 0.16  # In picture widths. What the robot never left by more may always have been in its shadow.


def filled(background: Background) -> Array:
    """Its picture, with the colors around each unknown area spread into it, and the grain of a plain area nearby."""
    unknown = ~background.known | _doubtful(background)
    slivers = unknown.shape[1] / 60
    unknown |= grown(grown(unknown, slivers), -slivers)
    if unknown.all() or not unknown.any():
        return background.picture
    smooth = _with_edges_continued(_spread(_out_of_shadow(background, ~unknown), ~unknown), unknown)
    grain = smooth - blurred(smooth, unknown.shape[1] / 100)
    smooth += _borrowed_grain(smooth, grain, unknown)
    return smooth.round().clip(0, 255).astype(np.uint8)


def _doubtful(background: Background) -> Array:
    """What the robot never left by far. It is filled in where the surroundings are plain, since a ghost shows there."""
    width = background.picture.shape[1]
    doubtful = background.clearance < DOUBTFUL
    sure = ~grown(doubtful, 2)
    edges = cv2.morphologyEx(background.picture, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2) > DIFFERENT
    radius = DOUBTFUL * width
    return np.asarray(doubtful & (blurred(edges & sure, radius) <= 0.05 * blurred(sure, radius) + 1e-6))


def _out_of_shadow(background: Background, known: Array) -> Array:
    """The picture, with the table beside the robot as bright as it is farther off. The twin casts its own shadow."""
    picture = background.picture
    near = background.clearance < SHADED
    if not (near & known).any():
        return picture
    table = known & (contrast(picture, np.median(picture[near & known], axis=0), (0.7, 1.5)) < SAME)
    if (table & ~near).sum() < 0.02 * table.size:
        return picture
    radius = picture.shape[1] / 100
    weight = blurred(table, radius)[..., None] + 1e-6
    as_it_is = blurred(picture * table[..., None], radius) / weight
    lit = _spread(as_it_is, table & ~near)
    gain = np.clip(lit / (as_it_is + 1), 1, 1.5)
    return np.asarray(picture * (1 + table[..., None] * (gain - 1)))


def _with_edges_continued(smooth: Array, unknown: Array) -> Array:
    """Where very different colors meet in an unknown area, each pixel takes the nearest one rather than their blend."""
    side = 2 * (unknown.shape[1] // 50) + 1
    avoided = grown(unknown, side / 2)  # The nearest pixels of all may be the robot's.
    if avoided.all():
        return smooth
    rows, columns = distance_transform_edt(avoided, return_distances=False, return_indices=True)
    nearest = cv2.medianBlur(np.ascontiguousarray(smooth[rows, columns].clip(0, 255).astype(np.uint8)), side)
    share = np.clip(np.abs(nearest - smooth).max(axis=2) / SAME - 1, 0, 1)
    return np.asarray(smooth + (blurred(share, 2) * blurred(unknown, 1) * unknown)[..., None] * (nearest - smooth))


def _spread(picture: Array, known: Array) -> Array:
    """Fill from coarse to fine, each level smoothing what the one above it left."""
    values, weights = picture.astype(np.float32), known.astype(np.float32)
    if known.all():
        return values
    height, width = known.shape
    half = ((width + 1) // 2, (height + 1) // 2)
    coarse_weights = cv2.resize(weights, half, interpolation=cv2.INTER_AREA)
    coarse = cv2.resize(values * weights[..., None], half, interpolation=cv2.INTER_AREA)
    coarse = _spread(coarse / np.maximum(coarse_weights, 1e-6)[..., None], coarse_weights > 0)
    guess = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_LINEAR)
    for _ in range(4):
        guess = cv2.blur(np.where(known[..., None], values, guess), (3, 3))
    return np.where(known[..., None], values, guess)


def _borrowed_grain(picture: Array, grain: Array, unknown: Array) -> Array:
    """For each tile with unknown pixels, the fine detail of a tile of its color that is nearby and has no edges."""
    side = max(unknown.shape[1] // 24, 4)
    corners = np.indices(np.array(unknown.shape) - side + 1)[:, :: side // 2, :: side // 2].reshape(2, -1).T
    tiles = [np.s_[row : row + side, column : column + side] for row, column in corners]
    plain = [k for k, tile in enumerate(tiles) if not unknown[tile].any() and np.abs(grain[tile]).max() < DIFFERENT]
    borrowed = np.zeros_like(grain)
    if not plain:
        return borrowed
    colors = np.array([picture[tiles[k]].mean(axis=(0, 1)) for k in plain])
    uses = np.zeros(len(plain))
    for row, column in np.indices(unknown.shape)[:, ::side, ::side].reshape(2, -1).T:
        tile = np.s_[row : row + side, column : column + side]
        if unknown[tile].any():
            unlike = np.abs(colors - picture[tile].mean(axis=(0, 1))).max(axis=1)
            best = int(np.argmin(unlike + np.linalg.norm(corners[plain] - [row, column], axis=1) / side + 3 * uses))
            height, width = unknown[tile].shape
            borrowed[tile] = grain[tiles[plain[best]]][:height, :width] * (unlike[best] < DIFFERENT)
            uses[best] += 1
    return np.asarray(borrowed * unknown[..., None])
