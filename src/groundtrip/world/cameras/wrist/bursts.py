"""Short runs of a wrist camera's frames, from all over a recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.data.formats.video import read_frames

WIDTH = 320  # Wider videos are scaled down to this for the fit.
RATE_HZ = 10
LENGTH = 8  # Pictures in a burst.
MOST_BURSTS = 120
MOST_EPISODES = 12


@dataclass(frozen=True, eq=False)
class Burst:
    episode: int  # Its index in the dataset.
    frames: Array  # (N,)
    pictures: Array  # (N, H, W, 3)

    @property
    def size(self) -> tuple[int, int]:
        return self.pictures.shape[2], self.pictures.shape[1]


def read_bursts(episodes: Sequence[Episode], name: str, size: tuple[int, int], fps: float) -> list[Burst]:
    """Bursts that cover the episodes from end to end, or an even sample of those if there are many."""
    shrink = max(size[0] / WIDTH, 1)
    small = (round(size[0] / shrink), round(size[1] / shrink))
    step = max(round(fps / RATE_HZ), 1)
    chosen = [episodes[place] for place in evenly(len(episodes), MOST_EPISODES)]
    runs = [
        (episode, np.arange(start, min(start + LENGTH * step, len(episode)), step))
        for episode in chosen
        for start in range(0, max(len(episode) - 2 * step, 1), (LENGTH - 1) * step)
    ]
    bursts = []
    for episode, group in groupby((runs[place] for place in evenly(len(runs), MOST_BURSTS)), key=lambda run: run[0]):
        frames = [run[1] for run in group]
        pictures = read_frames(episode, name, small, np.concatenate(frames).tolist())
        parts = np.split(pictures, np.cumsum([len(run) for run in frames])[:-1])
        bursts += [Burst(episode.index, run, part) for run, part in zip(frames, parts, strict=True)]
    return bursts


def evenly(count: int, most: int) -> Array:
    """At most that many evenly spaced places among `count`."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))
