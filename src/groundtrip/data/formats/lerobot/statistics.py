"""The statistics that LeRobot keeps of each feature, gathered an episode or a part at a time."""

from typing import Any

import numpy as np

from groundtrip.arrays import Array

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
MOST_SAMPLED = 40_000


class Statistics:
    """Exact moments and extremes of a feature; quantiles from an evenly thinned sample."""

    def __init__(self, rows_before: int = 0) -> None:
        """Those of a late part begin as thin as they would be made anyway."""
        self.count = 0
        self.stride = 2 ** (rows_before // MOST_SAMPLED).bit_length()
        self.sampled = 0
        self.total: Any = 0.0
        self.squares: Any = 0.0
        self.low: Any = np.inf
        self.high: Any = -np.inf
        self.sample: list[Array] = []

    def add(self, values: Array) -> dict[str, list[float]]:
        """Take in one episode, and return that episode's own statistics."""
        values = values.reshape(len(values), -1).astype(float)
        self._keep(values[-self.count % self.stride :: self.stride].copy())
        episode = {"min": values.min(0), "max": values.max(0), "mean": values.mean(0), "std": values.std(0)}
        episode |= _quantiles(values)
        self.count += len(values)
        self.total += len(values) * episode["mean"]
        self.squares += len(values) * (episode["mean"] ** 2 + episode["std"] ** 2)
        self.low = np.minimum(self.low, episode["min"])
        self.high = np.maximum(self.high, episode["max"])
        return {**{name: value.tolist() for name, value in episode.items()}, "count": [len(values)]}

    def merge(self, other: "Statistics") -> None:
        while self.stride < other.stride:
            self._thin()
        self._keep(np.concatenate(other.sample)[:: self.stride // other.stride])
        self.count += other.count
        self.total += other.total
        self.squares += other.squares
        self.low = np.minimum(self.low, other.low)
        self.high = np.maximum(self.high, other.high)

    def summary(self) -> dict[str, Any]:
        mean = self.total / self.count
        std = np.sqrt(np.maximum(self.squares / self.count - mean**2, 0))
        moments = {"min": self.low, "max": self.high, "mean": mean, "std": std, "count": [self.count]}
        return moments | _quantiles(np.concatenate(self.sample))

    def _keep(self, rows: Array) -> None:
        self.sample.append(rows)
        self.sampled += len(rows)
        if self.sampled > MOST_SAMPLED:
            self._thin()

    def _thin(self) -> None:
        self.sample = [np.concatenate(self.sample)[::2].copy()] if self.sample else []
        self.sampled = sum(map(len, self.sample))
        self.stride *= 2


def _quantiles(values: Array) -> dict[str, Array]:
    """As numpy's, which takes over three times as long on a short episode."""
    ranked = np.sort(values, axis=0)
    places = (len(values) - 1) * np.array(list(QUANTILES.values()))
    below, above = ranked[places.astype(int)], ranked[np.ceil(places).astype(int)]
    return dict(zip(QUANTILES, below + (places % 1)[:, None] * (above - below), strict=True))
