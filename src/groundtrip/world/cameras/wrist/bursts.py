"""Short runs of a wrist camera's frames, from all over a recording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.data.formats.video import read_frames
from groundtrip.world.cameras.footage import fitting_size, held_out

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
    step = max(round(fps / RATE_HZ), 1)
    chosen = [episodes[place] for place in evenly(len(episodes), MOST_EPISODES)]
    runs = [(episode, frames) for episode in chosen for frames in _runs(episode, fps, step)]
    bursts = []
    for episode, group in groupby((runs[place] for place in evenly(len(runs), MOST_BURSTS)), key=lambda run: run[0]):
        frames = [run[1] for run in group]
        pictures = read_frames(episode, name, fitting_size(size), np.concatenate(frames).tolist())
        parts = np.split(pictures, np.cumsum([len(run) for run in frames])[:-1])
        bursts += [Burst(episode.index, run, part) for run, part in zip(frames, parts, strict=True)]
    return bursts


def _runs(episode: Episode, fps: float, step: int) -> Iterator[Array]:
    """Each begins where the one before it ends, and none holds a held-out frame."""
    usable = np.flatnonzero(~held_out(episode, fps))
    for stretch in np.split(usable, 1 + np.flatnonzero(np.diff(usable) > 1)):
        frames = stretch[::step]
        if len(frames) > 2 or not stretch[0]:
            yield from (frames[start : start + LENGTH] for start in range(0, max(len(frames) - 2, 1), LENGTH - 1))


def evenly(count: int, most: int) -> Array:
    """At most that many evenly spaced places among `count`."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))
