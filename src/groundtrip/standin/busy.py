"""A stand-in whose camera also sees things that move by themselves, as beside a screen or a walkway."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter

from groundtrip.arrays import Array, stream
from groundtrip.standin.rig import FPS, StandIn

PASSERS = 5
SIDES = (0.25, 0.45)  # Of the picture's height.
SWINGS_A_SECOND = (0.08, 0.2)


class BusyStandIn(StandIn):
    """Patterned patches drift to and fro behind the arm, over about half of the picture."""

    @cached_property
    def _passers(self) -> list[tuple[Array, Array, Array]]:
        """Each one's picture, and the rates and phases of its two swings."""
        rng, height = stream(self._hidden.seed, "passers"), self.camera.ideal.camera.size[1]
        passers = []
        for _ in range(PASSERS):
            pattern = gaussian_filter(rng.normal(size=(height * rng.uniform(*SIDES, 2)).astype(int)), 5) > 0
            colors = rng.uniform(60, 200, (2, 1)) + rng.normal(0, 15, (2, 3))
            passers.append((colors[pattern.astype(int)], rng.uniform(*SWINGS_A_SECOND, 2), rng.random(2)))
        return passers

    def backdrops(self, trial: int, frames: Sequence[int]) -> Iterator[Array]:
        offset = stream(self._scenarios[trial].seed, "clock").uniform(0, 100)
        for frame, empty in zip(frames, super().backdrops(trial, frames), strict=True):
            scene = empty.copy()
            for picture, rates, phases in self._passers:
                room = np.subtract(scene.shape[:2], picture.shape[:2])
                swings = np.sin(2 * np.pi * (rates * (offset + frame / FPS) + phases))
                top, left = (room * (1 + swings) / 2).astype(int)
                scene[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
            yield scene
