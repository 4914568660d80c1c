"""Joints whose whole motion is shifted or mirrored from some episode on, as after a new calibration.

Each episode is summed up by three marks: a joint's lowest reading, its first and its highest. A new zero moves all
three alike, and another task does not.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.checks.signals import arm_columns, degrees_per_unit
from groundtrip.data.episode import Recording

LOW, START, HIGH = range(3)
LEAST_EPISODES = 4
LEAST_SHIFT_DEG = 8.0  # Of a joint that always starts in one place.
LEAST_LOOSE_SHIFT_DEG = 15.0  # Of one that starts anywhere.


@dataclass(frozen=True, eq=False)
class _Split:
    """The (episodes, 3) marks of one joint, in degrees, before and after some episode."""

    before: Array
    after: Array

    @staticmethod
    def likeliest(marks: Array, values: Array) -> "_Split":
        """Where two constant pieces fit the values best."""
        counts = np.arange(1, len(values))
        sums = np.cumsum(values - values.mean())[:-1]
        first_after = 1 + int(np.argmax(sums**2 / (counts * (len(values) - counts))))
        return _Split(marks[:first_after], marks[first_after:])

    @property
    def shifts(self) -> Array:
        return np.median(self.after, axis=0) - np.median(self.before, axis=0)

    @property
    def is_lone(self) -> bool:
        return min(len(self.before), len(self.after)) == 1

    @property
    def caution(self) -> float:
        """By how much a shift must be larger to count. Two episodes can lie together by chance."""
        return 1.5 if min(len(self.before), len(self.after)) == 2 else 1.0

    def smaller_side(self, indices: list[int]) -> list[int]:
        return indices[len(self.before) :] if len(self.before) >= len(self.after) else indices[: len(self.before)]


def shifted_joints(recording: Recording) -> Iterator[tuple[int, list[int], str]]:
    """Each such joint's column, the episodes that differ from most, and the evidence in words."""
    if len(recording.episodes) < LEAST_EPISODES:
        return
    indices = [episode.index for episode in recording.episodes]
    all_marks = np.array([[e.state.min(axis=0), e.state[0], e.state.max(axis=0)] for e in recording.episodes])
    all_marks = all_marks * degrees_per_unit(recording)
    for column in arm_columns(recording):
        marks = all_marks[:, :, column]
        by_start = _Split.likeliest(marks, marks[:, START])
        by_level = _Split.likeliest(marks, marks.mean(axis=1))
        for split, evidence in ((by_start, _from_steady_start(by_start)), (by_level, _from_level(by_level))):
            if evidence:
                yield column, split.smaller_side(indices), evidence
                break


def _from_steady_start(split: _Split) -> str | None:
    """The start has clearly moved, and the ends of the motion have gone with it or changed sides."""
    scatter = np.maximum(_scatter(split.before), _scatter(split.after))
    shift = abs(split.shifts[START])
    if shift < split.caution * max(LEAST_SHIFT_DEG * (4 if split.is_lone else 1), 8 * scatter[START]):
        return None
    allowed = 0.15 * shift + 3 * scatter
    strictly_allowed = np.minimum(allowed, 0.5 * shift)
    departures = np.abs(split.shifts - split.shifts[START])
    # An arm that rests against a stop shows that end exactly, however much the other end varies.
    one_end_exact = not split.is_lone and departures[[LOW, HIGH]].min() < 0.15 * shift
    if (departures < (allowed if one_end_exact else strictly_allowed)).all():
        return _shifted_by(shift)
    from_mirrored = np.abs(np.median(split.after, axis=0) + np.median(split.before, axis=0)[::-1])
    return "has the opposite sign" if (from_mirrored < strictly_allowed).all() else None


def _from_level(split: _Split) -> str | None:
    """Each mark varies, but their mean has clearly moved, and all three with it."""
    scatter = max(_scatter(side.mean(axis=1)) for side in (split.before, split.after))
    shift = split.shifts.mean()
    is_clear = not split.is_lone and abs(shift) > split.caution * max(LEAST_LOOSE_SHIFT_DEG, 6 * scatter)
    return _shifted_by(shift) if is_clear and (np.abs(split.shifts - shift) < 0.5 * abs(shift)).all() else None


def _shifted_by(degrees: float) -> str:
    return f"starts and moves {abs(degrees):.0f}° from where it does in the others"


def _scatter(values: Array) -> Array:
    return np.abs(values - np.median(values, axis=0)).mean(axis=0)
