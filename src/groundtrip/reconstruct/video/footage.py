"""A stretch of steadied video, short enough to keep in memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from groundtrip.arrays import Array, thinned
from groundtrip.reconstruct.video.looks import alike, density_of, look_of

LONGEST_SIDE = 480
MOST_FPS = 15.0
MOST_FRAMES = 400
MOVING_STEP = 2  # Pixels between the samples of what moves.


@dataclass(frozen=True, eq=False)
class Footage:
    times: Array
    pictures: list[Array]

    def __len__(self) -> int:
        return len(self.times)

    @property
    def shape(self) -> tuple[int, int]:
        return self.pictures[0].shape[:2]

    def frame_at(self, seconds: float) -> int:
        return int(np.abs(self.times - seconds).argmin())

    def look(self, frame: int, box: tuple[slice, slice] = np.s_[:, :]) -> Array:
        return look_of(self.pictures[frame][box])

    @cached_property
    def usual(self) -> Array:
        """Each pixel's median, which a passing hand is not in."""
        return np.median(thinned(self.pictures, 25), axis=0).astype(np.uint8)

    @cached_property
    def moving_looks(self) -> list[Array]:
        """For some frames, the (N, 3) looks of what is there only in passing."""
        usual, found = look_of(self.usual), []
        for frame in thinned(range(len(self)), 40):
            now, others = self.look(frame), (self.look(self.frame_at(self.times[frame] + lag)) for lag in (-0.7, 0.7))
            passing = ~(alike(now, usual) | np.logical_and(*(alike(now, other) for other in others)))
            found.append(now[::MOVING_STEP, ::MOVING_STEP][passing[::MOVING_STEP, ::MOVING_STEP]])
        return found

    @cached_property
    def hand_density(self) -> Array:
        return density_of(np.concatenate(self.moving_looks))

    @cached_property
    def is_hand(self) -> Array:
        """For each bin of looks, whether it is far more common in what moves than in the scene."""
        return self.hand_density > 3 * density_of(look_of(self.usual)) + 1e-3
