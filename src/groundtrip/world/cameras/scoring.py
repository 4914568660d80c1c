"""How alike a rendered clip is to the real one, with no labels."""

from collections.abc import Iterable

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.world.cameras.evidence import overlap

SIZE = (80, 48)
DIFFERENCE = 30  # Levels of 255.


def motion_marks(clip: Iterable[Array]) -> Array:
    """(T, 48, 80) the pixels of a shrunken clip in which a color differs from that pixel's median."""
    small = np.array([cv2.resize(picture, SIZE, interpolation=cv2.INTER_AREA) for picture in clip], np.int16)
    return (np.abs(small - np.median(small, axis=0)) > DIFFERENCE).any(axis=3)


def motion_overlap(rendered: Iterable[Array], real: Iterable[Array]) -> float:
    """The intersection over the union of what moves in two clips of (H, W, 3) pictures."""
    return overlap(motion_marks(rendered), motion_marks(real))
