"""Fit any kind of object's parameters to its tracks, and say how well each is known."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from groundtrip import progress
from groundtrip.arrays import Array
from groundtrip.data.formats.tracks import Columns, Track
from groundtrip.parallel import ordered

WORTH = 4  # Independent readings in a track. Its rows share their errors.
FARTHEST = 4.0  # Deviations from a prior's centre.
NINETY = 1.645  # Deviations to each end of a 90% range.
LONGEST_STEP = 1.5
DAMPINGS = (0.0, 3.0, 30.0, 300.0)
SETTLED = 0.01  # The share of the cost that a step must remove.
MEASURED, WEAKLY_MEASURED = 0.3, 0.8  # Of a prior's deviation, that is left.

Values = Mapping[str, float]


@dataclass(frozen=True)
class Prior:
    centre: float
    deviation: float  # Of the value's logarithm, unless it is `linear`.
    unit: str = ""
    linear: bool = False

    def value(self, score: Any) -> Any:
        return self.centre + self.deviation * score if self.linear else self.centre * np.exp(self.deviation * score)


class Physics(Protocol):
    """One object of some kind, with all that is known of it before its parameters are."""

    @property
    def priors(self) -> Mapping[str, Prior]: ...

    def check(self, track: Track) -> None:
        """Refuse a track that it cannot predict."""
        ...

    def predict(self, values: Values, tracks: Sequence[Track]) -> list[Columns]:
        """From each track's first rows and its driven columns alone."""
        ...

    def errors(self, track: Track, predicted: Columns) -> dict[str, float]:
        """By names that end in their units. The first is the one to quote. None, if only the start is measured."""
        ...

    def mjcf(self, values: Values) -> str: ...


class Fittable(Physics, Protocol):
    @property
    def search(self) -> "Search": ...

    def misses(self, track: Track, predicted: Columns) -> Array:
        """What the fit makes small, in units of a good sensor's noise. NaN is left out."""
        ...

    def summary(self, tracks: Sequence[Track]) -> dict[str, Any]:
        """What else there is to report, such as `notes`."""
        ...


@dataclass(frozen=True)
class Search:
    rounds: int = 12
    nudge: float = 0.05  # Deviations, for a slope. Rough physics needs a long one.
    starts: int = 1
    scouts: int = 0  # Draws, of which the best is the start. They serve where the cost has flat stretches.
    tracks: int = 64  # Of more, an even choice is searched on.


@dataclass(frozen=True, eq=False)
class Estimate:
    """In deviations of the priors, from their centres."""

    priors: Mapping[str, Prior]
    scores: Array
    covariance: Array

    @staticmethod
    def unfitted(priors: Mapping[str, Prior]) -> "Estimate":
        return Estimate(priors, np.zeros(len(priors)), np.eye(len(priors)))

    @property
    def values(self) -> dict[str, float]:
        return values_at(self.priors, self.scores)

    @property
    def deviations(self) -> Array:
        return np.asarray(np.sqrt(np.diag(self.covariance)))

    def rows(self) -> list[dict[str, Any]]:
        """Each parameter with its 90% range, and whether the tracks pin it down."""
        rows = []
        for (name, prior), score, left in zip(self.priors.items(), self.scores, self.deviations, strict=True):
            value, low, high = prior.value(score + NINETY * left * np.array([0, -1, 1])).tolist()
            status = "measured" if left < MEASURED else "weakly measured" if left < WEAKLY_MEASURED else "assumed"
            note = "at the end of its range" if abs(score) > 0.99 * FARTHEST else ""
            rows.append(
                {
                    "name": name,
                    "unit": prior.unit,
                    "value": value,
                    "low": low,
                    "high": high,
                    "status": status,
                    "note": note,
                }
            )
        return rows


def values_at(priors: Mapping[str, Prior], scores: Array) -> dict[str, float]:
    return {name: float(prior.value(score)) for (name, prior), score in zip(priors.items(), scores, strict=True)}


def estimate(
    physics: Fittable,
    tracks: Sequence[Track],
    start: Estimate | None,
    rng: np.random.Generator,
    executor: Executor | None,
) -> Estimate:
    """Levenberg-Marquardt from `start`, or else from the priors' centres and from draws."""
    count = len(physics.priors)
    starts = [start.scores] if start else [np.zeros(count), *rng.normal(size=(physics.search.starts - 1, count))]
    if physics.search.scouts and not start:
        draws = [*starts, *1.5 * rng.normal(size=(physics.search.scouts, count))]
        costs = [misses @ misses for misses in ordered(partial(_misses, physics, tracks), draws, executor)]
        starts = [draws[int(np.argmin(costs))]]
    if len(starts) > 1:
        found = list(ordered(partial(_descended, physics, tracks, None), starts, executor))
    else:
        found = [_descended(physics, tracks, executor, starts[0])]
    progress.advance(_label(tracks), 1, 1)
    return min(found, key=lambda pair: pair[0])[1]


def _label(tracks: Sequence[Track]) -> str:
    return f"Fitting to {len(tracks)} tracks"


def _misses(physics: Fittable, tracks: Sequence[Track], scores: Array) -> Array:
    """Scaled so that each track weighs the same. Large ones count by their size, and not by its square."""
    predictions = physics.predict(values_at(physics.priors, scores), tracks)
    parts = []
    for track, predicted in zip(tracks, predictions, strict=True):
        misses = physics.misses(track, predicted).ravel()
        softened = np.nan_to_num(misses / (1 + (misses / 3) ** 2) ** 0.25)
        parts.append(softened * np.sqrt(WORTH / max(np.isfinite(misses).sum(), 1)))
    return np.concatenate(parts)


def _descended(
    physics: Fittable, tracks: Sequence[Track], executor: Executor | None, scores: Array
) -> tuple[float, Estimate]:
    """The noise is not known, so it is taken from what is left over."""
    search, readings, unit = physics.search, WORTH * len(tracks), np.eye(len(scores))
    misses_at = partial(_misses, physics, tracks)

    def variance(misses: Array) -> float:
        return float(misses @ misses / readings) + 0.01

    def cost(at: Array, misses: Array) -> float:
        return float(readings * np.log(variance(misses)) + at @ at)

    misses = misses_at(scores)
    for done in range(search.rounds):
        progress.advance(_label(tracks), done, search.rounds)
        nudged = ordered(misses_at, list(scores + search.nudge * unit), executor)
        slopes = np.column_stack([(other - misses) / search.nudge for other in nudged])
        precision = slopes.T @ slopes / variance(misses) + unit
        pull = -slopes.T @ misses / variance(misses) - scores
        steps = [np.linalg.solve(precision + damping * unit, pull) for damping in DAMPINGS]
        tries = [
            (scores + step / max(np.abs(step).max() / LONGEST_STEP, 1)).clip(-FARTHEST, FARTHEST) for step in steps
        ]
        best = min(zip(tries, ordered(misses_at, tries, executor), strict=True), key=lambda pair: cost(*pair))
        gain = cost(scores, misses) - cost(*best)
        if gain > 0:
            scores, misses = best
        if gain < SETTLED * readings:
            break
    return cost(scores, misses), Estimate(physics.priors, scores, np.linalg.inv(precision))
