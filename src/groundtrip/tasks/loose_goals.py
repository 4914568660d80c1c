"""Goals for what has no pose: the shape of a rope or a cloth, and where a cup's contents are."""

from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array, arc_length
from groundtrip.sim.task import Signals
from groundtrip.tasks.entities import Part
from groundtrip.tasks.goals import position, rotation


def points_of(signals: Signals, entity: str) -> Array:
    """(N, points, 3) its vertices, or its grains."""
    points = signals[f"{entity}.points"]
    return points.reshape(len(points), -1, 3)


def _root_mean_square(offsets: Array) -> Array:
    return np.asarray(np.sqrt((np.abs(offsets) ** 2).mean(axis=-1)))


def _flat(points: Array) -> Array:
    return np.asarray(points[..., 0] + 1j * points[..., 1])


@dataclass(frozen=True, eq=False)
class Along:
    """A rope lies evenly along a line, with the part that is moved at the line's last corner."""

    entity: str
    part: Part
    line: Array  # (K, 2)
    shares: Array  # How far along the line each vertex belongs.
    table: float
    within: float = 0.015

    @property
    def failure(self) -> str:
        return f"{self.entity} not in shape"

    def target(self, signals: Signals) -> Array:
        """(N, 3) where the part should be."""
        return np.tile([*self.line[-1], self.table + self.part.half_size[2]], (len(position(signals, self.part)), 1))

    def offsets(self, signals: Signals) -> Array:
        """(N, vertices, 3) from where each belongs."""
        travel = arc_length(self.line)
        x, y = (np.interp(self.shares * travel[-1], travel, column) for column in self.line.T)
        return points_of(signals, self.entity) - np.column_stack([x, y, 0 * x + self.table + self.part.half_size[2]])

    def distance(self, signals: Signals) -> Array:
        return _root_mean_square(np.linalg.norm(self.offsets(signals), axis=2))


@dataclass(frozen=True, eq=False)
class Folded:
    """A cloth or a rope has, from above, the shape that laying one part of it on another gives. It may lie anywhere."""

    entity: str
    part: Part
    onto: Part
    shape: Array  # (vertices, 2)
    within: float

    @property
    def failure(self) -> str:
        return f"{self.entity} not folded"

    def target(self, signals: Signals) -> Array:
        return position(signals, self.onto) + np.array([0, 0, 1.5 * self.onto.half_size[2]])

    def distance(self, signals: Signals) -> Array:
        points, shape = _flat(points_of(signals, self.entity)), _flat(self.shape)
        points, shape = points - points.mean(axis=1, keepdims=True), shape - shape.mean()
        turns = np.exp(1j * np.angle(points @ shape.conj()))
        return _root_mean_square(points - turns[:, None] * shape)


def folded(shape: Array, moved: int, onto: int) -> Array:
    """The (vertices, 2) shape, with all that is nearer to one vertex mirrored over toward the other."""
    way = (shape[onto] - shape[moved]) / np.linalg.norm(shape[onto] - shape[moved])
    short_of_crease = ((shape[onto] + shape[moved]) / 2 - shape) @ way
    return np.asarray(shape + 2 * np.outer(np.maximum(short_of_crease, 0), way))


@dataclass(frozen=True, eq=False)
class PouredInto:
    """All but a share of a cup's grains lie between a container's walls, below its rim, and have left the cup."""

    entity: str
    part: Part  # The cup.
    container: Part
    within: float = 0.2

    @property
    def failure(self) -> str:
        return f"{self.entity} not poured into {self.container.name}"

    def target(self, signals: Signals) -> Array:
        """(N, 3) about where the cup is held."""
        above = self.container.half_size[2] + self.part.half_size[2]
        return position(signals, self.container) + np.array([0, 0, above])

    def distance(self, signals: Signals) -> Array:
        """The share that is elsewhere."""
        return np.asarray(1 - (self._in(self.container, signals) & ~self._in(self.part, signals)).mean(axis=1))

    def _in(self, vessel: Part, signals: Signals) -> Array:
        local = (points_of(signals, self.entity) - position(signals, vessel)[:, None]) @ rotation(signals, vessel)
        return np.asarray((np.abs(local) < vessel.half_size).all(axis=2))
