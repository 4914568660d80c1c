"""Goals. Each is a distance, which gives success, the name of a failure and a reward alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from groundtrip.arrays import Array, wrap
from groundtrip.sim.task import Signals
from groundtrip.tasks.entities import Part, rotations_of

GRIP_CONTACTS = 8  # The most that are counted on one jaw.
RESTING = 0.003  # How far above or below a surface something may be, and still rest on it.


class Goal(Protocol):
    @property
    def within(self) -> float:
        """The distance up to which it is met."""
        ...

    @property
    def failure(self) -> str:
        """What it is called when it is not."""
        ...

    def distance(self, signals: Signals) -> Array:
        """(N,) for N rows of signals."""
        ...


def position(signals: Signals, part: Part) -> Array:
    return signals[f"{part.name}.position"]


def rotation(signals: Signals, part: Part) -> Array:
    return rotations_of(signals[f"{part.name}.orientation"])


def grip_on(signals: Signals, part: Part) -> Array:
    """(N,) how hard a moving jaw presses a thing that can break."""
    forces = signals[f"{part.name.partition('/')[0]}.grip"]
    return np.asarray(forces.reshape(len(forces), -1, GRIP_CONTACTS, 3)[..., 0].sum(axis=2).max(axis=1))


def heading(rotations: Array) -> Array:
    return np.arctan2(rotations[..., 1, 0], rotations[..., 0, 0])


def _centre_height(signals: Signals, part: Part) -> Array:
    """(N,) how far the part's centre lies above its lowest point."""
    return -(rotation(signals, part)[:, 2] @ part.vertices.T).min(axis=1)


@dataclass(frozen=True, eq=False)
class To:
    """The part's centre is at a point. With no height given, the part is also down on the table."""

    part: Part
    point: Array  # x and y, and perhaps the height above the table.
    table: float
    within: float = 0.02
    on_table: bool = True  # A robot's base is not.

    @property
    def failure(self) -> str:
        return f"{self.part.name} missed the goal"

    def target(self, signals: Signals) -> Array:
        """(N, 3) where the part's centre should be."""
        target = position(signals, self.part).copy()
        target[:, :2] = self.point[:2]
        if len(self.point) == 3:
            target[:, 2] = self.table + self.point[2]
        elif self.on_table:
            target[:, 2] = self.table + _centre_height(signals, self.part)
        return target

    def distance(self, signals: Signals) -> Array:
        return np.linalg.norm(position(signals, self.part) - self.target(signals), axis=1)


@dataclass(frozen=True, eq=False)
class On:
    """The part rests on the middle of another."""

    part: Part
    support: Part
    within: float = 0.01

    @property
    def failure(self) -> str:
        return f"{self.part.name} not on {self.support.name}"

    def target(self, signals: Signals) -> Array:
        return _seated(signals, self.part, self.support)

    def distance(self, signals: Signals) -> Array:
        offset = position(signals, self.part) - self.target(signals)
        beside = np.linalg.norm(offset[:, :2], axis=1)
        off_level = np.abs(offset[:, 2])
        return np.maximum(beside, np.where(off_level > RESTING, self.within + off_level - RESTING, 0.0))


@dataclass(frozen=True, eq=False)
class Inside:
    """The part's centre is between a container's walls, and the part reaches down past their rim."""

    part: Part
    container: Part
    within: float = 0.001

    @property
    def failure(self) -> str:
        return f"{self.part.name} not inside {self.container.name}"

    @cached_property
    def room(self) -> float:
        """Between the part and the nearest wall, when it stands in the middle."""
        floor, middle = self.container.seat[0, 2], self.container.seat.mean(axis=0)[:2]
        boxes = [solid.centre + np.quantile(solid.vertices, [0, 1], axis=0) for solid in self.container.solids]
        walls = [box for box in boxes if box[1, 2] > floor + RESTING]
        gaps = (np.linalg.norm(middle - np.clip(middle, *box[:, :2])) for box in walls)
        return float(min((gap for gap in gaps if gap > 0), default=np.inf) - self.part.half_size[:2].min())

    def target(self, signals: Signals) -> Array:
        return _seated(signals, self.part, self.container)

    def distance(self, signals: Signals) -> Array:
        offset = position(signals, self.part) - position(signals, self.container)
        local = np.einsum("nij,ni->nj", rotation(signals, self.container), offset)
        low, high = self.container.seat
        beside = np.linalg.norm(local[:, :2] - np.clip(local[:, :2], low[:2], high[:2]), axis=1)
        bottom = local[:, 2] - _centre_height(signals, self.part)
        rim = self.container.half_size[2]
        deep_enough = rim - min(RESTING + self.within, (rim - low[2]) / 2)
        return np.hypot(beside, bottom - np.clip(bottom, low[2] - RESTING, deep_enough))


def _seated(signals: Signals, part: Part, support: Part) -> Array:
    """(N, 3) the part's centre when it rests on the middle of `support`."""
    world_from_support = rotation(signals, support)
    upright = world_from_support[:, 2, 2] > np.cos(np.pi / 4)
    top = np.outer((world_from_support[:, 2] @ support.vertices.T).max(axis=1), [0, 0, 1])
    seat = np.where(upright[:, None], world_from_support @ support.seat.mean(axis=0), top)
    target = position(signals, support) + seat
    target[:, 2] += _centre_height(signals, part)
    return target


@dataclass(frozen=True, eq=False)
class JointAt:
    """A hinge is at an angle, or a slide at a length."""

    joint: str  # As the task file has it: `cabinet/slide`.
    value: float
    within: float

    @property
    def failure(self) -> str:
        return f"{self.joint} not at {self.value:g}"

    def error(self, signals: Signals) -> Array:
        """(N,) how far the joint has yet to go, with its sign."""
        return self.value - signals[f"{self.joint}.value"][:, 0]

    def distance(self, signals: Signals) -> Array:
        return np.abs(self.error(signals))


@dataclass(frozen=True, eq=False)
class Aligned:
    """The part stands upright, with the heading of another part or with a given one."""

    part: Part
    reference: Part | float
    within: float = 0.15

    @property
    def failure(self) -> str:
        return f"{self.part.name} not aligned"

    def turn(self, signals: Signals) -> Array:
        """(N,) the smallest turn about the vertical that aligns it."""
        wanted = heading(rotation(signals, self.reference)) if isinstance(self.reference, Part) else self.reference
        turn = wanted - heading(rotation(signals, self.part))
        return wrap(turn, 2 * np.pi / self.part.symmetry) if self.part.symmetry else np.zeros_like(turn)

    def distance(self, signals: Signals) -> Array:
        tilt = np.arccos(np.clip(rotation(signals, self.part)[:, 2, 2], -1, 1))
        return np.hypot(tilt, self.turn(signals))


@dataclass(frozen=True, eq=False)
class Velocity:
    """The part moves ahead and to its left at these speeds."""

    part: Part
    velocity: Array
    within: float = 0.1

    @property
    def failure(self) -> str:
        return f"{self.part.name} at the wrong speed"

    def distance(self, signals: Signals) -> Array:
        own = np.einsum("nij,ni->nj", rotation(signals, self.part), signals[f"{self.part.name}.velocity"])
        return np.linalg.norm(own[:, :2] - self.velocity, axis=1)


PLACES = (To, On, Inside)  # The goals that say where a part goes.
