"""Solids lofted through rounded rectangles: enough to model a printed part from a few measurements."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array

# Where a section lies along the axis, its two ends on each of the other axes, and the radius of its corners.
# A seventh value gives the two corners at the upper end of the last axis a radius of their own.
Section = Sequence[float]


@dataclass(frozen=True, eq=False)
class Solid:
    vertices: Array  # (V, 3)
    faces: Array  # (F, 3), counterclockwise from outside.

    def shifted(self, x: float = 0.0, y: float = 0.0, z: float = 0.0) -> "Solid":
        return Solid(self.vertices + np.array([x, y, z]), self.faces)

    def transformed(self, matrix: Array) -> "Solid":
        is_mirror = np.linalg.det(matrix) < 0
        return Solid(self.vertices @ matrix.T, self.faces[:, ::-1] if is_mirror else self.faces)

    def mirrored(self) -> "Solid":
        """With left and right, along y, exchanged."""
        return self.transformed(np.diag([1.0, -1.0, 1.0]))


def loft(axis: str, sections: Sequence[Section], corner_points: int = 2) -> Solid:
    """The solid through `sections`, which are in ascending order along the axis "x", "y" or "z"."""
    rings = np.array([_ring(section, corner_points) for section in sections])
    numbers = np.arange(rings.size // 3).reshape(rings.shape[:2])
    here, beside = numbers, np.roll(numbers, -1, axis=1)
    faces = [
        np.stack([here[:-1], beside[:-1], beside[1:]], axis=-1).reshape(-1, 3),
        np.stack([here[:-1], beside[1:], here[1:]], axis=-1).reshape(-1, 3),
        _fan(numbers[0, ::-1]),
        _fan(numbers[-1]),
    ]
    axes = {"x": [0, 1, 2], "y": [1, 0, 2], "z": [2, 0, 1]}[axis]
    return Solid(rings.reshape(-1, 3), np.concatenate(faces)).transformed(np.eye(3)[:, axes])


def _ring(section: Section, corner_points: int) -> Array:
    along, left, right, bottom, top, *radii = section
    largest = 0.48 * min(right - left, top - bottom)
    lower, upper = min(radii[0], largest), min(radii[-1], largest)
    corners = [
        (right - upper, top - upper, upper),
        (left + upper, top - upper, upper),
        (left + lower, bottom + lower, lower),
        (right - lower, bottom + lower, lower),
    ]
    return np.array(
        [
            (along, across + radius * np.cos(angle), up + radius * np.sin(angle))
            for quarter, (across, up, radius) in enumerate(corners)
            for angle in np.pi / 2 * np.linspace(quarter, quarter + 1, corner_points)
        ]
    )


def _fan(ring: Array) -> Array:
    return np.column_stack([np.full(len(ring) - 2, ring[0]), ring[1:-1], ring[2:]])
