"""Recorded frames under the twin's outline."""

from functools import lru_cache

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Clip, Episode
from groundtrip.data.formats.video import read_frames
from groundtrip.sim.render.scene_renderer import LABELS
from groundtrip.viewer.staging import WIDTH, Staged

OUTLINES = {"arm": (255, 40, 200), "item": (0, 230, 255), "container": (255, 225, 0)}
BLOCK, BLOCKS = 16, 12  # Frames that are decoded together, and how many such blocks are kept.
BLANK = 235


def shown_size(size: tuple[int, int]) -> tuple[int, int]:
    return size if size[0] <= WIDTH else (WIDTH, round(size[1] * WIDTH / size[0]))


def recorded_frame(episode: Episode, camera: str, size: tuple[int, int], frame: int) -> Array:
    start = frame - frame % BLOCK
    frames = range(start, min(start + BLOCK, len(episode)))
    return _block(episode.index, len(episode), camera, episode.videos[camera], size, frames)[frame - start]


@lru_cache(maxsize=BLOCKS)
def _block(index: int, length: int, camera: str, clip: Clip, size: tuple[int, int], frames: range) -> Array:
    rows = np.empty((length, 0))
    return read_frames(Episode(index, rows, rows, videos={camera: clip}), camera, size, frames)


def outlined(picture: Array, labels: Array, thickness: int = 1) -> Array:
    """`labels` may be of a smaller picture."""
    picture = picture.copy()
    for label, color in OUTLINES.items():
        mask = cv2.resize(255 * (labels == LABELS.index(label)).astype(np.uint8), picture.shape[1::-1]) > 127
        contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(picture, contours, -1, color, thickness)
    return picture


def side_by_side(staged: Staged, camera: str, size: tuple[int, int] | None, frame: int, outline: bool) -> Array:
    """The recorded picture, which has that `size` if there is one, and then the twin's."""
    view = staged.views.get(camera)
    drawn = staged.picture(view, frame) if view else None
    if size is None:
        assert drawn
        return np.hstack([_saying("Not recorded", drawn.color.shape), drawn.color])
    real = recorded_frame(staged.episode, camera, shown_size(size), frame)
    if drawn is None:
        return np.hstack([real, _saying("Not grounded", real.shape)])
    real = outlined(real, staged.renderer.labels[drawn.geoms]) if outline else real
    return np.hstack([real, cv2.resize(drawn.color, real.shape[1::-1])])


def _saying(text: str, shape: tuple[int, ...]) -> Array:
    picture = np.full(shape, BLANK, np.uint8)
    place = (shape[1] // 4, shape[0] // 2)
    cv2.putText(picture, text, place, cv2.FONT_HERSHEY_SIMPLEX, shape[1] / 450, (110, 110, 110), 1, cv2.LINE_AA)
    return picture
