"""One camera in one place, with what the fit reads of its video."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import groupby

import cv2
import numpy as np

from groundtrip.arrays import Array, between_frames, stream, thinned
from groundtrip.data.episode import Episode
from groundtrip.data.formats.video import stream_frames
from groundtrip.world.cameras.footage import fitting_size, held_out
from groundtrip.world.cameras.standing.clicks import Clicks
from groundtrip.world.cameras.standing.tracks import Tracks, follow

TRACKING_FPS = 15
MOST_FRAMES = 1500  # That points are tracked through.
MOST_EPISODES = 12
MOST_TRACKS = 2500
STILLS = 64
LATENCIES = np.arange(-0.3, 0.501, 0.02)


class Placement:
    """Rows number the frames of its sampled episodes, one after another. Held-out frames are never read."""

    def __init__(
        self, name: str, episodes: Sequence[Episode], size: tuple[int, int], fps: float, clicks: Clicks | None = None
    ) -> None:
        self.name = name
        self.clicks = clicks
        self._within: Callable[[int], Array] | None = None
        self.size = fitting_size(size)
        self.fps = fps
        self.episodes = tuple(episode.index for episode in episodes)
        self.all_episodes = episodes
        self.sample = _within_budget(episodes, fps)
        lengths = [len(episode) for episode in self.sample]
        self._states = np.concatenate([episode.state for episode in self.sample])
        self.episode_of = np.repeat(np.arange(len(lengths)), lengths)  # By row, a place in `sample`.
        self._starts = np.cumsum([0, *lengths])

        rows = np.concatenate([self._rows_to_read(number) for number in range(len(lengths))])
        self.still_rows = rows[np.unique(np.linspace(0, len(rows) - 1, STILLS).astype(int))]

    def tracked_within(self, masks: Callable[[int], Array]) -> "Placement":
        """The same, with only the tracks that begin in each row's mask."""
        narrowed = Placement(self.name, self.all_episodes, self.size, self.fps, self.clicks)
        narrowed._within = masks
        return narrowed

    @property
    def stills(self) -> Array:
        return self._footage[0]

    @property
    def tracks(self) -> Tracks:
        return self._footage[1]

    @cached_property
    def _footage(self) -> tuple[Array, Tracks]:
        stills: list[Array] = []
        runs = groupby(self._read(stills), lambda frame: frame[0])
        paths = [path for _, run in runs for path in follow((frame[1:] for frame in run), self._within)]
        return np.array(stills), Tracks.of(paths)[stream(0, "tracks").permutation(len(paths))[:MOST_TRACKS]]

    def rows_of(self, number: int, frames: Array) -> Array:
        """Of frames of the episode at that place in `sample`."""
        return self._starts[number] + frames

    def _rows_to_read(self, number: int) -> Array:
        episode = self.sample[number]
        frames = np.arange(0, len(episode), _stride(self.fps))
        return self._starts[number] + frames[~held_out(episode, self.fps)[frames]]

    def _read(self, stills: list[Array]) -> Iterator[tuple[int, int, Array]]:
        """Each gray picture with its row, after the number of its unbroken run of frames. The stills are kept."""
        run = 0
        for number, episode in enumerate(self.sample):
            rows = self._rows_to_read(number)
            pictures = stream_frames(episode, self.name, self.size, (rows - self._starts[number]).tolist())
            for row, gap, picture in zip(rows, np.diff(rows, prepend=-np.inf), pictures, strict=True):
                run += gap > _stride(self.fps)
                if row in self.still_rows:
                    stills.append(picture)
                yield run, row, cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)

    def readings(self, rows: Array, latency: float) -> Array:
        """(N, J) the joints at the moments that those rows' pictures show."""
        episodes = self.episode_of[rows]
        moments = np.clip(rows - latency * self.fps, self._starts[episodes], self._starts[episodes + 1] - 1)
        return between_frames(self._states, moments)

    def speeds(self, rows: Array, latency: float) -> Array:
        step = 0.5 / self.fps
        return (self.readings(rows, latency - step) - self.readings(rows, latency + step)) / (2 * step)

    def likely_latency(self, joints: Sequence[int]) -> float:
        """The delay at which the points travel most nearly as far as the joints do."""
        rows = self.tracks.rows
        seen = np.sqrt(np.linalg.norm(np.diff(self.tracks.pixels, axis=1), axis=2)).ravel()

        def agreement(latency: float) -> float:
            angles = self.readings(rows.ravel(), latency).reshape(*rows.shape, -1)[..., joints]
            moved = np.sqrt(np.linalg.norm(np.diff(angles, axis=1), axis=2)).ravel()
            return float(seen @ moved / (np.linalg.norm(moved) + 1e-9))

        return float(max(LATENCIES, key=agreement))


def _stride(fps: float) -> int:
    return max(round(fps / TRACKING_FPS), 1)


def _within_budget(episodes: Sequence[Episode], fps: float) -> list[Episode]:
    """Evenly spaced episodes, and the beginning of any that is too long by itself."""
    most = MOST_FRAMES * _stride(fps)
    count = int(np.clip(most / np.mean([len(episode) for episode in episodes]), 1, MOST_EPISODES))
    return [episode.cut(0, most) for episode in thinned(episodes, count)]
