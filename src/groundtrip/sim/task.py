"""What a task must provide, and what it may."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, cast

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array
from groundtrip.errors import GroundtripError
from groundtrip.rig.scenario import Item, Outcome, Scenario

SETTLE_SECONDS = 0.7
SIGNAL = "signal."  # A MuJoCo sensor whose name begins so is a signal, under the rest of its name.

Signals = Mapping[str, Array]  # The truth by name, with a row for each frame or for each trial.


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
    signals: Signals = field(default_factory=dict)  # `joints`, and every signal that the task's build() adds.


@dataclass(frozen=True)
class ItemBody:
    """The body that carries an item, and the item's centre in that body's frame."""

    name: str
    centre: tuple[float, ...] = (0.0, 0.0, 0.0)
    off_balance: float = 0.0  # How far its weight may rest from where its model says. Each world has its own.


class Task(Protocol):
    """What is in the scene, how scenarios are drawn, and what success is. `FullTask` lists the optional members."""

    @property
    def slots(self) -> int:
        """The most items that a scenario holds. It may be 0."""
        ...

    @property
    def seconds(self) -> float:
        """A trial's time limit."""
        ...

    def build(self, spec: mujoco.MjSpec) -> None:
        """Add the scene to the robot and its table."""
        ...

    def draw(self, rng: np.random.Generator, spread: float) -> Scenario:
        """A scenario up to `spread` meters beyond the task's own region."""
        ...

    def place(self, batch: Batch, scenarios: Sequence[Scenario]) -> None:
        """Arrange simulation n of the batch as scenario n says."""
        ...

    def judge(self, scenario: Scenario, trace: Trace) -> Outcome: ...


class FullTask(Task, Protocol):
    """A task's optional members, with their defaults."""

    @property
    def text(self) -> str | None:
        """What generated demos are said to do. By default they keep the wording of the recorded ones."""
        return None

    @property
    def item_bodies(self) -> Sequence[ItemBody]:
        """One for each slot. By default item i is the body named `item<i>`."""
        return [ItemBody(f"item{slot}") for slot in range(self.slots)]

    def with_items(self, scenario: Scenario, items: Sequence[Item]) -> Scenario:
        """The scenario with its items where a tracker saw them."""
        return replace(scenario, items=tuple(items))

    def over(self, scenarios: Sequence[Scenario], positions: Array, tools: Array) -> Array:
        """(N,) whether each trial has ended, from its (slots, 3) items and (arms, 3) tools. By default none does."""
        return np.zeros(len(scenarios), bool)

    def reward(self, scenarios: Sequence[Scenario], signals: Signals) -> Array:
        """(N,) for this frame. By default only the outcome counts."""
        return np.zeros(len(scenarios))


class TaskWrapper:
    """Has every member of `FullTask`: the wrapped task's own, or else the default. Subclasses override some."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def __getattr__(self, name: str) -> object:
        if name == "task" or name.startswith("__"):  # While it is being copied or unpickled.
            raise AttributeError(name)
        if hasattr(self.task, name) or name not in vars(FullTask):
            return getattr(self.task, name)
        return vars(FullTask)[name].__get__(self)


def with_defaults(task: Task) -> FullTask:
    return cast(FullTask, TaskWrapper(task))


def unwrapped(task: Task) -> Task:
    return unwrapped(task.task) if isinstance(task, TaskWrapper) else task
