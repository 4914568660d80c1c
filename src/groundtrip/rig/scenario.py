"""How a trial starts and how it ended. Lengths are meters in the robot's base frame, z up."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from groundtrip.arrays import Array

GRIP_DEPTH = 0.01  # Fingertips close this far below an object's top.
COMMAND = "command.velocity"  # Among a scenario's values: ahead and to the left in meters a second, then the turn.


@dataclass(frozen=True, eq=False)
class ContainerPose:
    """One of the task's containers, and where it stands."""

    number: int
    pose: Array  # Its x, y and yaw.


@dataclass(frozen=True, eq=False)
class Item:
    """Something to grasp, and where it should end."""

    position: Array  # Its centre.
    goal: Array
    size: Array  # Along its own x, its own y (between the fingers) and the vertical.
    yaw: float = 0.0  # The heading of its own x.
    arm: int = 0
    upright: bool = False  # Whether it must end standing.
    slides: bool = False  # Whether it goes straight to its goal, like a drawer, and is never lifted.
    velocity: Array = field(default_factory=lambda: np.zeros(3))  # Until it is grasped.
    shape: str | None = None  # Where the task's items differ: "box", "cylinder", or a "capsule" that lies along x.
    color: int | None = None  # Where they are sorted, the number of its bin.
    look: str | None = None  # The name of the object, among those that the cameras showed, whose colors it has.
    container: ContainerPose | None = None  # What its goal lies in, if the cameras showed that.
    loose: bool = False  # Whether it is part of a rope or a cloth, or holds grains, so that it cannot be shifted whole.

    @property
    def grip_offset(self) -> Array:
        """From its centre to where the fingertips close."""
        return np.array([0.0, 0.0, max(self.size[2] / 2 - GRIP_DEPTH, 0.0)])


@dataclass(frozen=True, eq=False)
class Disturbance:
    """A mishap that the rollout loop brings about once.

    `push` drives the joints off their commands by `joints` at `seconds`; `move` shifts the first item by
    `shift` as the tool nears it, `miss` as the jaw closes on it, and `slip` once it is lifted, back to the table.
    """

    kind: Literal["push", "move", "miss", "slip"]
    shift: Array
    joints: Array
    seconds: float


@dataclass(frozen=True, eq=False)
class Scenario:
    """How one trial starts."""

    start: Array  # Joint angles.
    items: tuple[Item, ...]  # In the order of their carries.
    distractors: tuple[Item, ...] = ()
    slice: str = "inside"  # Whether it lies inside or outside the demonstrated region.
    seed: int = 0  # Picks the world and its noise.
    disturbance: Disturbance | None = None
    values: Mapping[str, Array] = field(default_factory=dict)  # By name, such as `red.pose` or `base.pose`.
    text: str | None = None  # What the robot is asked to do, where that differs between scenarios.


@dataclass(frozen=True)
class Outcome:
    """How a trial ended."""

    success: bool
    failure: str | None = None  # The first stage that failed.
    error: float = float("nan")  # The farthest that an item ended from its goal.
