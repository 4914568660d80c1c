"""The line or the circle that a handle moves on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.optimize import least_squares

from groundtrip.arrays import Array

NOISE = 0.002
LEAST_SWEEP = np.radians(15)  # A flatter arc cannot be told from a line that a tracker has bent.
CLEARLY = 2.0  # How many times nearer to the points an arc must lie than a line.


@dataclass(frozen=True, eq=False)
class HandlePath:
    """The joint's value is 0 where the handle's track begins, and grows the way that it mostly goes."""

    type: Literal["hinge", "slide"]
    axis: Array
    start: Array  # The handle at a value of 0.
    centre: Array  # On a hinge's axis, level with the handle.

    @property
    def radius(self) -> float | None:
        return float(np.linalg.norm(self.start - self.centre)) if self.type == "hinge" else None

    def values(self, points: Array) -> Array:
        """(T,) radians or meters, for points in the order of time."""
        if self.type == "slide":
            return np.asarray((points - self.start) @ self.axis)
        spoke = self.start - self.centre
        return np.unwrap(
            np.arctan2((points - self.centre) @ np.cross(self.axis, spoke), (points - self.centre) @ spoke)
        )

    def points(self, values: Array) -> Array:
        if self.type == "slide":
            return self.start + np.outer(values, self.axis)
        spoke = self.start - self.centre
        return self.centre + np.outer(np.cos(values), spoke) + np.outer(np.sin(values), np.cross(self.axis, spoke))

    def levers(self, values: Array) -> Array:
        """(T, 3) how the handle moves for each unit of the joint."""
        if self.type == "slide":
            return np.tile(self.axis, (len(values), 1))
        return np.cross(self.axis, self.points(values) - self.centre)

    def offsets(self, points: Array) -> Array:
        return points - self.points(self.values(points))

    def error(self, points: Array) -> float:
        return float(np.linalg.norm(self.offsets(points), axis=1).mean())


def path_of(points: Array) -> HandlePath:
    """A circle can always do as well as a line, so it has to be a real arc, and to do clearly better."""
    line, arc = line_through(points), arc_through(points)
    is_arc = np.ptp(arc.values(points)) > LEAST_SWEEP and CLEARLY * arc.error(points) < line.error(points)
    return arc if is_arc else line


def line_through(points: Array) -> HandlePath:
    middle = points.mean(axis=0)
    along, *across = np.linalg.svd(points - middle, full_matrices=False)[2]

    def line(change: Array) -> HandlePath:
        start = middle + change[:2] @ across
        return HandlePath("slide", _unit(along + change[2:] @ across), start, start)

    return from_the_start(line(_robustly(lambda change: line(change).offsets(points), np.zeros(4))), points)


def arc_through(points: Array, radius: float | None = None) -> HandlePath:
    """Of that radius, or else of the best."""
    middle = points.mean(axis=0)
    axes = np.linalg.svd(points - middle, full_matrices=False)[2]
    flat = (points - middle) @ axes[:2].T
    circle = np.linalg.lstsq(np.column_stack([2 * flat, np.ones(len(flat))]), (flat**2).sum(axis=1))[0]
    best = np.sqrt(max(circle[2] + circle[:2] @ circle[:2], 1e-8))
    centre = circle[:2] + ((radius or best) - best) * _unit(circle[:2])

    def arc(values: Array) -> HandlePath:
        hub, axis = middle + values[:3] @ axes, _unit(axes[2] + values[3:5] @ axes[:2])
        spoke = _unit(np.cross(np.cross(axis, points[0] - hub), axis))
        return HandlePath("hinge", axis, hub + (radius or abs(values[5])) * spoke, hub)

    return from_the_start(
        arc(_robustly(lambda values: arc(values).offsets(points), np.array([*centre, 0, 0, 0, best]))), points
    )


def _robustly(offsets: Callable[[Array], Array], start: Array) -> Array:
    found = least_squares(lambda values: offsets(values).ravel(), start, loss="soft_l1", f_scale=NOISE, max_nfev=60)
    return np.asarray(found.x)


def from_the_start(path: HandlePath, points: Array) -> HandlePath:
    """The same line or circle, with its joint counted as these points move."""
    values = path.values(points)
    way = 1 if values.max() - values[0] >= values[0] - values.min() else -1
    [start] = path.points(values[:1])
    return replace(path, axis=way * path.axis, start=start, centre=path.centre if path.type == "hinge" else start)


def _unit(vector: Array) -> Array:
    return np.asarray(vector / max(np.linalg.norm(vector), 1e-12))
