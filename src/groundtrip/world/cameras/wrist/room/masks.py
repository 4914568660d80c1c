"""Which pixels of a wrist camera's pictures show things, and which only the table and the room."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.scene_renderer import LABELS
from groundtrip.sim.render.views import CONTAINER, ITEM

MARGIN = 0.05  # Picture widths around the twin's things, within which the real ones may lie.
LEAST_PIXELS = 100
SAME_COLOR = 50.0  # Levels of 255.
_BACKGROUND, _ARM = LABELS.index("background"), LABELS.index("arm")


def colors_of_things(pictures: Array, labels: Array) -> dict[str, Array]:
    """The item's and the container's, by the twin's (N, H, W) labels. Each camera has its own white balance."""
    pictures, labels = pictures[:, ::4, ::4].astype(np.float32), labels[:, ::4, ::4]
    behind = np.median(pictures[labels == _BACKGROUND], axis=0) if (labels == _BACKGROUND).any() else np.zeros(3)
    colors = {}
    for name in (ITEM, CONTAINER):
        if len(own := pictures[labels == LABELS.index(name)]) >= LEAST_PIXELS:
            # Where the twin's outline is off the table shows through, so the pixels that look like it are dropped.
            contrast = np.linalg.norm(own - behind, axis=1)
            colors[name] = np.median(own[contrast >= np.quantile(contrast, 0.9) / 2], axis=0)
    return colors


def empty_pixels(picture: Array, labels: Array, colors: Mapping[str, Array], around_goals: Array) -> Array:
    """(H, W) well away from the twin's things, from the real ones, and from whatever is between the fingers.

    A real thing is a patch of its color near where the twin draws it, near a goal for a container, or clear of the
    picture's border for an item, which may have been dropped anywhere.
    """
    covered = (labels != _BACKGROUND).view(np.uint8)
    behind = np.median(picture[::4, ::4].reshape(-1, 3), axis=0)
    side = round(2 * MARGIN * picture.shape[1]) + 1
    for name, color in colors.items():
        patches = _patches(picture, color, behind)
        near = cv2.dilate((labels == LABELS.index(name)).view(np.uint8), np.ones((side, side), np.uint8)) > 0
        chosen = np.bincount(patches[near | (around_goals & (name == CONTAINER))], minlength=patches.max() + 1) > 0
        if name == ITEM:
            border = np.concatenate([patches[0], patches[-1], patches[:, 0], patches[:, -1]])
            chosen |= np.bincount(border, minlength=len(chosen)) == 0
        chosen[0] = False
        covered |= chosen[patches]
    if (hand := cv2.findNonZero((labels == _ARM).view(np.uint8))) is not None:
        cv2.fillConvexPoly(covered, cv2.convexHull(hand), (1,))
    return np.asarray(cv2.distanceTransform(1 - covered, cv2.DIST_L2, 3) > MARGIN * labels.shape[1])


def item_pixels(picture: Array, labels: Array, colors: Mapping[str, Array]) -> Array:
    """(H, W) where the twin draws an item, or the picture has an item's color."""
    covered = labels == LABELS.index(ITEM)
    if ITEM in colors:
        covered |= np.linalg.norm(picture - colors[ITEM], axis=2) < SAME_COLOR
    return cv2.dilate(covered.view(np.uint8), np.ones((5, 5), np.uint8)) > 0


def _patches(picture: Array, color: Array, behind: Array) -> Array:
    """Numbers for the connected patches that are more like a color than like what is behind it, and 0 elsewhere."""
    difference = picture - color.astype(np.float32)
    alike = np.einsum("hwk,hwk->hw", difference, difference) < ((color - behind) ** 2).sum() / 4
    return np.asarray(cv2.connectedComponents(alike.view(np.uint8))[1])


def pixels_around(camera: Camera, spots: Sequence[Array], reach: float) -> Array:
    """(H, W) where a camera in the base's frame looks within `reach` meters of any of the spots."""
    around = np.zeros(camera.size[::-1], bool)
    rays = camera.rays()
    for spot in spots:
        towards = (spot - camera.position) @ camera.rotation
        along = np.maximum(rays @ towards, 0)
        around |= towards @ towards - along**2 / np.einsum("hwk,hwk->hw", rays, rays) < reach**2
    return around
