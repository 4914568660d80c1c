"""What a behavior gives: the commands for one scenario."""

from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from groundtrip.arrays import Array
from groundtrip.rig.scenario import Scenario


@dataclass(frozen=True, eq=False)
class Plan:
    """Commands (T, J) in radians, with the frames that mark its first carry."""

    commands: Array
    approach: int  # The hand is near the item and still clear of it. A retry starts again from here.
    grasp: int
    release: int
    source: int | None = None  # The real episode that it follows.
    pushing: Array | None = None  # (T,) the item that is being pushed, or -1. Those frames are steered.

    def retimed(self, durations: Array) -> "Plan":
        """The same path, with frame t lasting `durations[t]` frames."""
        clock = np.concatenate([[0.0], np.cumsum(durations[:-1])])
        frames = np.arange(np.ceil(clock[-1]) + 1)
        commands = np.column_stack([np.interp(frames, clock, column) for column in self.commands.T])
        approach, grasp, release = (round(clock[frame]) for frame in (self.approach, self.grasp, self.release))
        pushing = None if self.pushing is None else self.pushing[np.searchsorted(clock, frames, "right") - 1]
        return replace(self, commands=commands, approach=approach, grasp=grasp, release=release, pushing=pushing)


@runtime_checkable
class Behavior(Protocol):
    """A source of motion. Pass your own to `generate`."""

    def plan(self, scenario: Scenario, rng: np.random.Generator, like: Plan | None = None) -> Plan | str:
        """A plan, or a few words on why there is none. After a mishap, `like` is the plan to stay close to."""
        ...
