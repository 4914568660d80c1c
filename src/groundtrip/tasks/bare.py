"""The robot over an empty table."""

from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.sim.task import Trace


@dataclass(frozen=True, eq=False)
class BareTable:
    start: Array
    slots = 0
    seconds = 0.0

    def build(self, spec: mujoco.MjSpec) -> None:
        """There is nothing to add."""

    def draw(self, rng: np.random.Generator, spread: float) -> Scenario:
        return Scenario(self.start, ())

    def place(self, batch: Batch, scenarios: Sequence[Scenario]) -> None:
        """There is nothing to place."""

    def judge(self, scenario: Scenario, trace: Trace) -> Outcome:
        return Outcome(False, "there is nothing to grasp")
