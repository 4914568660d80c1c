"""Restyle a clip, so that its look changes and its geometry does not."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import cv2
import numpy as np

from groundtrip.arrays import Array, thinned
from groundtrip.errors import GroundtripError
from groundtrip.sim.render.scene_renderer import LABELS

Restyle = Callable[[Array], Array]  # From a (T, H, W, 3) clip of bytes to another.
FARTHEST = 2.0  # Pixels by which a restyler may move the arm or an object.
SEARCH, RIM = 6, 3
LIKENESS, CONTRAST = 0.5, 0.4  # With less correlation, or a smaller share of its contrast, a thing has been erased.
FEWEST_PIXELS, MOST_FRAMES = 12, 24
FAINTEST = 6.0  # Levels. What varies less in the render has no place that could be measured.


@runtime_checkable
class GuidedRestyle(Protocol):
    """One that may also redraw objects. Where they end up is then measured."""

    def guided(self, clip: Array, labels: Array, depths: Array, stride: int = 1) -> Array: ...


def restyled(clip: Array, labels: Array, restyle: Restyle, depths: Array | None = None, stride: int = 1) -> Array:
    """If the arm was moved, the clip stays as it is. Items get their own pixels back, unless they are seen to stay."""
    guided = restyle if isinstance(restyle, GuidedRestyle) and depths is not None else None
    result = np.asarray(guided.guided(clip, labels, np.asarray(depths), stride) if guided else restyle(clip))
    if (result.shape, result.dtype) != (clip.shape, clip.dtype):
        raise GroundtripError(f"A restyler must return bytes of the shape that it is given, {clip.shape}.")
    if guided and drift(clip, result, labels, "arm") >= FARTHEST:
        return clip
    if guided and drift(clip, result, labels, "item") < FARTHEST:
        return result
    result = np.require(result, requirements=["C", "W"])
    for frame, own, near in zip(result, clip, labels, strict=True):
        items = np.equal(near, LABELS.index("item")).view(np.uint8)
        cv2.copyTo(own, cv2.dilate(items, np.ones((3, 3), np.uint8)), frame)
    return result


def drift(clip: Array, result: Array, labels: Array, label: str) -> float:
    """The pixels within which that stays in nine frames of ten. Erasing it counts as `SEARCH`."""
    masks = labels == LABELS.index(label)
    frames = thinned(np.flatnonzero(masks.sum(axis=(1, 2)) >= FEWEST_PIXELS).tolist(), MOST_FRAMES)
    shifts = [_shift(clip[frame], result[frame], masks[frame]) for frame in frames]
    return float(np.quantile([shift for shift in shifts if shift is not None] or [0.0], 0.9))


def _shift(before: Array, after: Array, mask: Array) -> float | None:
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))

    def patch(picture: Array, margin: int) -> Array:
        padded = cv2.copyMakeBorder(picture, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
        return padded[top : top + height + 2 * margin, left : left + width + 2 * margin]

    template = patch(before, RIM)
    if (contrast := np.linalg.norm(template.std(axis=(0, 1)))) < FAINTEST:
        return None
    likeness = cv2.matchTemplate(patch(after, RIM + SEARCH), template, cv2.TM_CCOEFF_NORMED)
    if likeness.max() < LIKENESS or np.linalg.norm(patch(after, RIM).std(axis=(0, 1))) < CONTRAST * contrast:
        return SEARCH
    weights = np.maximum(likeness - likeness.max() + 0.02, 0)
    return float(np.linalg.norm((np.indices(weights.shape) * weights).sum(axis=(1, 2)) / weights.sum() - SEARCH))
