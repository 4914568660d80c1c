"""What PPO asks of the thing that it learns: to play episodes, and to say how each decision went."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from groundtrip.arrays import Array
from groundtrip.policy.gait import Gait
from groundtrip.policy.network import ChunkPolicy


@dataclass(frozen=True, eq=False)
class Episodes:
    """N episodes of up to T decisions."""

    truths: Array  # (T + 1, N, ...) what the critic sees before each decision, and after the last.
    rewards: Array  # (T, N)
    running: Array  # (T + 1, N) whether the episode still goes on there.
    scores: Array  # (N,) from 0 to 1, for the curve.
    frames: int  # Simulated, in all.


class Explorer:
    """Decides as a network does, with noise, and keeps what it saw and did."""

    def __init__(self, network: Callable[[Array], Array], deviation: Array, rng: np.random.Generator) -> None:
        self._network = network
        self._deviation = deviation
        self._rng = rng
        self.inputs: list[Array] = []
        self.outputs: list[Array] = []

    def __call__(self, inputs: Array) -> Array:
        noise = self._rng.standard_normal((len(inputs), len(self._deviation)), np.float32)
        self.inputs.append(inputs)
        self.outputs.append(self._network(inputs) + self._deviation * noise)
        return self.outputs[-1]


class Lesson(Protocol):
    rounds: int  # By default.
    outputs: int
    exploration: float  # The deviation of the noise on them at first.
    entropy: float  # The weight that keeps it up.
    discount: float
    score_name: str

    def policy(self, decide: Callable[[Array], Array]) -> ChunkPolicy | Gait:
        """What runs on a rig. It reads only the rig's channels."""
        ...

    def play(self, explorer: Explorer, seeds: Sequence[int]) -> Episodes:
        """Each seed draws a scenario and its world."""
        ...


def untaught(lesson: Lesson) -> Callable[[Array], Array]:
    """Decides as a network does before it has learned anything."""
    return lambda inputs: np.zeros((len(inputs), lesson.outputs), np.float32)
