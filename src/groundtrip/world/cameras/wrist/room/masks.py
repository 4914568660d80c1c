"""Which pixels of a wrist camera's pictures show things, and which only the table and the room."""

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.scene_renderer import LABELS
from groundtrip.sim.render.views import CONTAINER, ITEM

MARGIN = 0.05  # Picture widths around the twin's things, within which the real ones may lie.
LEAST_PIXELS = 100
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


def empty_pixels(picture: Array, labels: Array, colors: dict[str, Array]) -> Array:
    """(H, W) well away from the twin's things, from what adjoins them in their color, and from between the fingers."""
    covered = (labels != _BACKGROUND).view(np.uint8)
    if covered.all():
        return np.zeros(labels.shape, bool)
    behind = np.median(picture[::4, ::4].reshape(-1, 3), axis=0)
    for name, color in colors.items():
        covered |= _adjoining(picture, labels == LABELS.index(name), color, behind)
    if (hand := cv2.findNonZero((labels == _ARM).view(np.uint8))) is not None:
        cv2.fillConvexPoly(covered, cv2.convexHull(hand), (1,))
    return np.asarray(cv2.distanceTransform(1 - covered, cv2.DIST_L2, 3) > MARGIN * labels.shape[1])


def _adjoining(picture: Array, drawn: Array, color: Array, behind: Array) -> Array:
    """The patches of a thing's color that reach to where the twin draws it."""
    if not drawn.any():
        return drawn
    difference = picture - color.astype(np.float32)
    alike = np.einsum("hwk,hwk->hw", difference, difference) < ((color - behind) ** 2).sum() / 3
    patches = cv2.connectedComponents(alike.view(np.uint8))[1]
    side = round(2 * MARGIN * picture.shape[1]) + 1
    near = cv2.dilate(drawn.view(np.uint8), np.ones((side, side), np.uint8)) > 0
    return np.asarray(np.bincount(patches[near & alike], minlength=patches.max() + 1)[patches] > 0)
