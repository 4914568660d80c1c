"""A camera's frames, sampled for fitting, and the episodes in which it stood in one place."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.data.formats.video import read_frames

WIDTH = 320  # Wider videos are scaled down to this for the fit.
SMALLEST_SIDE = 32  # Pixels that dense optical flow needs. With fewer, OpenCV may crash the process.
PER_EPISODE = 16
TILES = 6
BLOCK_S = 0.8
STANDING = 0.85  # The sameness above which a camera stands still.
UNMOVED = 0.8  # And above which it stands in two episodes in one place,
UNMOVED_AMID_BUSTLE = 0.5  # or where much else may have changed.


@dataclass(frozen=True, eq=False)
class EpisodeFrames:
    """Frames from all over one episode, its first and last among them."""

    episode: Episode
    frames: Array  # (N,)
    pictures: Array  # (N, H, W, 3)
    median: Array  # (H, W, 3)

    @property
    def size(self) -> tuple[int, int]:
        return self.median.shape[1], self.median.shape[0]


def fitting_size(size: tuple[int, int]) -> tuple[int, int]:
    shrink = max(size[0] / WIDTH, 1)
    return round(size[0] / shrink), round(size[1] / shrink)


def held_out(episode: Episode, fps: float) -> Array:
    """(T,) the frames that cameras are scored on and never fitted to: a quarter of all, but not the first or last."""
    blocks = (np.arange(len(episode)) / (BLOCK_S * fps)).astype(int)
    chosen = blocks % 4 == 1 + episode.index % 3
    chosen[-1] = False
    return chosen


def fitting_frames(episode: Episode, fps: float, count: int) -> Array:
    """Up to that many frames that are not held out, from the first to the last."""
    frames = np.flatnonzero(~held_out(episode, fps))
    return frames[np.unique(np.linspace(0, len(frames) - 1, count).astype(int))]


def take_of(
    episode: Episode, camera: str, size: tuple[int, int], fps: float, count: int = PER_EPISODE
) -> EpisodeFrames:
    frames = fitting_frames(episode, fps, count)
    pictures = read_frames(episode, camera, fitting_size(size), frames.tolist())
    return EpisodeFrames(episode, frames, pictures, np.sort(pictures, axis=0)[len(pictures) // 2])


def rides_on_the_arm(takes: Sequence[EpisodeFrames]) -> bool:
    """In most of a fixed camera's pictures, most edges are where they usually are."""
    return bool(np.median([sameness(picture, take.median) for take in takes for picture in take.pictures]) < STANDING)


def placements(takes: Sequence[EpisodeFrames], least: float = UNMOVED) -> list[list[EpisodeFrames]]:
    """The takes, grouped by where the camera stood. One that is moved back rejoins its earlier group."""
    groups: list[list[EpisodeFrames]] = []
    for take in takes:
        if group := next((g for g in reversed(groups) if sameness(g[-1].median, take.median) > least), None):
            group.append(take)
        else:
            groups.append([take])
    return groups


def sameness(a: Array, b: Array) -> float:
    """The correlation of fine detail in the tiles that agree best, among those that have detail."""
    height, width = (side // TILES for side in a.shape[:2])
    tiles = []
    for picture in (a, b):
        gray = picture.mean(axis=2)[: height * TILES, : width * TILES]
        detail = gaussian_filter(gray, 0.8) - gaussian_filter(gray, 2.5)
        tiles.append(detail.reshape(TILES, height, TILES, width).transpose(0, 2, 1, 3).reshape(TILES**2, -1))
    energy = (tiles[0] ** 2 + tiles[1] ** 2).sum(axis=1) / 2 + 1e-9
    match = (tiles[0] * tiles[1]).sum(axis=1) / energy
    return float(np.quantile(match[energy >= np.quantile(energy, 0.4)], 0.7))
