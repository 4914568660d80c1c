"""Corrections: on a camera policy's own rollouts in the twin, what an expert that sees the objects would have sent."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from groundtrip import progress
from groundtrip.arrays import Array, stream
from groundtrip.data.episode import STATE
from groundtrip.parallel import batches
from groundtrip.policy.network import ChunkPolicy
from groundtrip.rig.loop import rollout
from groundtrip.rig.protocols import Observation
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.task import Task
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig

EXPERT_SHARE = 0.5  # Of the chunks that run. The expert keeps a rollout where its own advice still holds.
BATCH = 50


@dataclass(frozen=True, eq=False)
class Practice:
    """Where a policy practices, and how often."""

    twin: Twin
    task: Task
    rollouts: int
    spread: float = 0.03


@dataclass(frozen=True, eq=False)
class Corrections:
    inputs: torch.Tensor  # The student's.
    changes: torch.Tensor  # The expert's.
    rollouts: int  # That they come from.

    def draw(self, count: int, generator: torch.Generator) -> list[torch.Tensor]:
        rows = torch.randint(len(self.inputs), (count,), generator=generator)
        return [self.inputs[rows], self.changes[rows]]


class _Coached:
    """A student and an expert that take turns at random, and a record of what each look gave both."""

    def __init__(self, student: ChunkPolicy, expert: ChunkPolicy, rng: np.random.Generator) -> None:
        self._student, self._expert = copy.copy(student), copy.copy(expert)
        self._rng = rng
        self.needs = {**student.needs, **expert.needs}
        self.looks: list[tuple[Array, Array]] = []
        self._last: Array | None = None

    def reset(self, scenarios: Sequence[Scenario]) -> None:
        self._student.reset(scenarios)
        self._expert.reset(scenarios)

    def act(self, observation: Observation) -> Array:
        last = observation[STATE] if self._last is None else self._last
        inputs = self._student.read(observation, last)
        own = self._student.changes(inputs, observation)
        advised = self._expert.changes(self._expert.read(observation, last), observation)
        self.looks.append((inputs, advised))
        experts_turn = self._rng.random((len(last), 1, 1)) < EXPERT_SHARE
        chunk = self._student.commands(last, np.where(experts_turn, advised, own))
        self._last = chunk[:, -1]
        return chunk


def corrections(student: ChunkPolicy, expert: ChunkPolicy, practice: Practice, seed: int) -> Corrections | None:
    """From the rollouts that succeed, if any do: the expert learned from demos, and knows no way out of a failure."""
    rig, rng = TwinRig(practice.twin, practice.task), stream(seed, "practice")
    drawn = (practice.task.draw(rng, practice.spread) for _ in range(practice.rollouts))
    scenarios = [replace(scenario, seed=int(rng.integers(2**31))) for scenario in drawn]
    inputs, changes = [], []
    for number, batch in enumerate(batches(scenarios, BATCH)):
        coached = _Coached(student, expert, rng)
        done = rollout(rig, coached, batch, round(practice.task.seconds * rig.fps))
        read, advised = (np.stack(column, axis=1) for column in zip(*coached.looks, strict=True))
        for n in (n for n, trial in enumerate(done) if trial.outcome.success):
            looks = len(done[n].episode) // student.network.shape.executed
            inputs.append(read[n, :looks])
            changes.append(advised[n, :looks])
        progress.advance("Practicing in the twin", number * BATCH + len(batch), len(scenarios))
    if not inputs:
        return None
    return Corrections(torch.from_numpy(np.concatenate(inputs)), torch.from_numpy(np.concatenate(changes)), len(inputs))
