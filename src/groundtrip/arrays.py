"""The array type, and small numeric helpers that several packages share."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

Array = np.ndarray
T = TypeVar("T")


def stream(seed: int, purpose: str, number: int = 0) -> np.random.Generator:
    """Random numbers of their own for each seed, purpose and episode number."""
    return np.random.default_rng([seed, number, *purpose.encode()])


def ease(progress: ArrayLike) -> Array:
    """The minimum-jerk step from 0 to 1, flat outside that interval."""
    s = np.clip(progress, 0.0, 1.0)
    return s**3 * (10 - 15 * s + 6 * s**2)


def wrap(angle: ArrayLike, period: float = 2 * np.pi) -> Array:
    """The equivalent angle nearest to zero."""
    return (np.asarray(angle) + period / 2) % period - period / 2


def about_z(angle: float) -> Array:
    """The 3x3 rotation about the vertical."""
    c, s = np.cos(angle), np.sin(angle)
    return np.array([[c, -s, 0.0], [s, c, 0.0], [0.0, 0.0, 1.0]])


def arc_length(path: Array) -> Array:
    """The distance travelled up to each row of a (T, D) path."""
    return np.concatenate([[0.0], np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1))])


def padded(rows: list[Array], length: int = 0) -> Array:
    """Stack arrays of unequal length, each held at its last row."""
    frames = np.arange(max(length, *(len(row) for row in rows)))
    return np.stack([row[np.minimum(frames, len(row) - 1)] for row in rows])


def between_frames(rows: Array, frames: Array) -> Array:
    """(T, D) rows interpolated at fractional frames, and held beyond their ends."""
    frames = np.clip(frames, 0, len(rows) - 1)
    whole = frames.astype(int)
    return rows[whole] + (frames - whole)[:, None] * (rows[np.minimum(whole + 1, len(rows) - 1)] - rows[whole])


def thinned(values: Sequence[T], most: int) -> Sequence[T]:
    """At most that many, evenly spaced from the first."""
    return values[:: max(-(-len(values) // most), 1)]


def overlap(a: Array | Sequence[Array], b: Array | Sequence[Array]) -> float:
    """The intersection over the union of two masks."""
    return float(np.logical_and(a, b).sum() / max(np.logical_or(a, b).sum(), 1))


def downward(quaternions: Array) -> Array:
    """(N, 3) the way down, as bodies with these (N, 4) orientations see it."""
    w, x, y, z = quaternions.T
    return np.column_stack([2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1])
