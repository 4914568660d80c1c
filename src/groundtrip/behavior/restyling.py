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
SEARCH, RIM = 6, 2
LIKENESS, CONTRAST = 0.5, 0.4  # With less correlation, or a smaller share of its contrast, a thing has been erased.
FEWEST_PIXELS, MOST_PIXELS, MOST_FRAMES = 12, 300, 24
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
    """The pixels within which each such thing stays, in nine frames of ten. Erasing one counts as `SEARCH`."""
    masks = labels == LABELS.index(label)
    shifts = []
    for frame in thinned(np.flatnonzero(masks.any(axis=(1, 2))).tolist(), MOST_FRAMES):
        count, things, facts, _ = cv2.connectedComponentsWithStats(masks[frame].astype(np.uint8))
        large = (thing for thing in range(1, count) if facts[thing, cv2.CC_STAT_AREA] >= FEWEST_PIXELS)
        shifts.append(max((_shift(clip[frame], result[frame], things == thing) for thing in large), default=0.0))
    return float(np.quantile(shifts or [0.0], 0.9))


def _shift(before: Array, after: Array, mask: Array) -> float:
    """By the pixels on both sides of the thing's outline."""
    square, own = np.ones((2 * RIM + 1,) * 2, np.uint8), mask.astype(np.uint8)
    rim = np.argwhere(cv2.morphologyEx(own, cv2.MORPH_GRADIENT, square))
    if not len(rim):
        return 0.0
    rim = rim[:: len(rim) // MOST_PIXELS + 1]
    shifts = np.indices((2 * SEARCH + 1,) * 2).reshape(2, -1).T - SEARCH
    places = np.clip(rim + shifts[:, None], 0, np.subtract(mask.shape, 1))
    given, found = (
        values - values.mean(axis=-2, keepdims=True) for values in (before[*rim.T], after[*places.T].swapaxes(0, 1))
    )
    if (contrast := np.linalg.norm(given)) < FAINTEST * np.sqrt(len(rim)):
        return 0.0
    contrasts = np.linalg.norm(found, axis=(1, 2))
    likeness = (found * given).sum(axis=(1, 2)) / (contrast * contrasts + 1e-6)
    if likeness.max() < LIKENESS or contrasts[likeness.argmax()] < CONTRAST * contrast:
        return SEARCH
    return float(np.linalg.norm(np.average(shifts, axis=0, weights=np.maximum(likeness - likeness.max() + 0.02, 0))))
