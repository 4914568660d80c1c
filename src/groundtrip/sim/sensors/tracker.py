"""An object tracker as the twin models it: shifted, turned, late and noisy."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from groundtrip.arrays import Array, stream
from groundtrip.rig.scenario import Scenario

MAX_LATENCY = 0.5


@dataclass(frozen=True, eq=False)
class TrackerModel:
    """It reports a point p on the table as `offset` + `matrix` p."""

    offset: Array = field(default_factory=lambda: np.zeros(2))
    matrix: Array = field(default_factory=lambda: np.eye(2))
    latency: float = 0.0
    noise: float = 0.0
    tool_offset: Array = field(default_factory=lambda: np.zeros(2))  # Where the rig believes its tool, less the twin's.
    offset_spread: float = 0.0  # The deviations of `offset` and `latency` between worlds.
    latency_spread: float = 0.0

    def reported(self, points: Array) -> Array:
        return self.offset + points @ self.matrix.T

    def actual(self, reported: Array) -> Array:
        return (reported - self.offset) @ np.linalg.inv(self.matrix).T

    def draw(self, rng: np.random.Generator) -> "TrackerModel":
        latency = float(np.clip(rng.normal(self.latency, self.latency_spread), 0, MAX_LATENCY))
        return replace(self, offset=rng.normal(self.offset, self.offset_spread), latency=latency)


class TrackerBatch:
    """One sensor for each trial of a batch. Call it once a frame."""

    def __init__(self, sensors: Sequence[TrackerModel], scenarios: Sequence[Scenario], fps: float) -> None:
        self._offsets, self._matrices, self._tools, self._noise, latencies = (
            np.array([getattr(sensor, name) for sensor in sensors])
            for name in ("offset", "matrix", "tool_offset", "noise", "latency")
        )
        self._back, self._share = np.divmod(latencies * fps, 1)
        self._steps = np.array([s.items[0].velocity if s.items else np.zeros(3) for s in scenarios])[:, None] / fps
        self._random = [stream(scenario.seed, "tracker") for scenario in scenarios]
        self._past: deque[Array] = deque(maxlen=int(self._back.max()) + 2)

    def __call__(self, positions: Array, tools: Array) -> tuple[Array, Array]:
        """What it reports of (N, slots, 3) items and (N, arms, 3) tools."""
        if not self._past:
            self._past.extend(positions - k * self._steps for k in range(1, 1 + (self._past.maxlen or 0)))
        self._past.appendleft(positions)
        past, trials, back = np.array(self._past), np.arange(len(positions)), self._back.astype(int)
        seen = past[back, trials] + self._share[:, None, None] * (past[back + 1, trials] - past[back, trials])
        seen[..., :2] = self._offsets[:, None] + seen[..., :2] @ self._matrices.transpose(0, 2, 1)
        seen += self._noise[:, None, None] * np.array([rng.standard_normal(seen.shape[1:]) for rng in self._random])
        return seen, tools + np.pad(self._tools, ((0, 0), (0, 1)))[:, None]
