"""What a task must provide."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array
from groundtrip.errors import GroundtripError
from groundtrip.rig.scenario import Outcome, Scenario

SETTLE_SECONDS = 0.7


def check_spread(spread: float) -> None:
    if not 0 <= spread <= 0.5:
        raise GroundtripError(f"--spread is in meters, from 0 to 0.5, not {spread}. Three centimeters are 0.03.")


@dataclass(frozen=True, eq=False)
class Trace:
    """One trial as it truly went, a row for each frame. It ends after the scene has settled."""

    positions: Array  # (T, slots, 3) centres of the items.
    rotations: Array  # (T, slots, 3, 3)
    tools: Array  # (T, arms, 3) the fixed fingertips.
    gaps: Array  # (T, arms) between the fingertips.
    end: int  # The row at which commands stopped and settling began.
    fps: float


class Task(Protocol):
    """What is in the scene, how scenarios are drawn, and what success is."""

    @property
    def slots(self) -> int:
        """The most items that a scenario holds."""
        ...

    @property
    def seconds(self) -> float:
        """A trial's time limit."""
        ...

    def build(self, spec: mujoco.MjSpec) -> None:
        """Add the scene to the robot and its table. Item i must be a body named `item<i>`."""
        ...

    def draw(self, rng: np.random.Generator, spread: float) -> Scenario:
        """A scenario up to `spread` meters beyond the task's own region."""
        ...

    def place(self, batch: Batch, scenarios: Sequence[Scenario]) -> None:
        """Arrange simulation n of the batch as scenario n says."""
        ...

    def judge(self, scenario: Scenario, trace: Trace) -> Outcome: ...
