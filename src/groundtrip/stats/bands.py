"""A band around a prediction that widens with the prediction's size, and holds nine in ten measurements."""

from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array

COVERED, MOST_COVERED = 0.9, 0.97


@dataclass(frozen=True)
class Band:
    floor: float = 0.0
    share: float = 0.0

    def half_width(self, sizes: Array) -> Array:
        return np.asarray(self.floor + self.share * np.abs(sizes))

    @staticmethod
    def of(sizes: Array, misses: Array, runs: float = np.inf) -> "Band":
        """Of the mixes of floor and share that cover enough of the misses, the one with the least quantile loss.

        Where the misses come from a few `runs` that each err their own way, it covers more, to hold for a new one.
        """
        covered = min(COVERED * (1 + 1 / runs), MOST_COVERED)
        sizes, misses = np.abs(sizes), np.abs(misses)
        usual = float(sizes.mean()) or 1.0
        bands = []
        for part in np.linspace(0.05, 1, 20):
            shape = Band(part, (1 - part) / usual)
            factor = float(np.quantile(misses / shape.half_width(sizes), covered))
            bands.append(Band(factor * shape.floor, factor * shape.share))

        def loss(band: Band) -> float:
            beyond = misses - band.half_width(sizes)
            return float(np.maximum(COVERED * beyond, (COVERED - 1) * beyond).mean())

        return min(bands, key=loss)
