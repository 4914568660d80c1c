"""What a flex's physics gets wrong in the same way each time, learned by ridge regression from its predicted shape."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array, about_z
from groundtrip.data.formats.tracks import Columns, Track, marker_names
from groundtrip.world.objects.flexes import Flexible, markers_of

LAGS_S = (0.08, 0.2, 0.4)
FADE_S = 0.15  # The first row is known, so the correction grows from nothing.
RIDGES = (1e-5, 1e-4, 1e-3, 1e-2)  # Square meters.
FOLDS, FEWEST_TRACKS, MOST_MARKERS = 5, 3, 50
LEAST_GAIN = 0.05


@dataclass(frozen=True, eq=False)
class Residual:
    weights: Array
    largest: float  # Meters. No correction goes beyond the misses that it was learned from.

    def corrected(self, flex: Flexible, track: Track, predicted: Columns) -> Columns:
        shape = _Shape.of(flex, track, predicted)
        shifts = (shape.features @ self.weights).reshape(len(track), -1, 3)
        shifts /= np.maximum(np.linalg.norm(shifts, axis=2, keepdims=True) / self.largest, 1)
        moved = (shape.loose + shifts @ shape.headings.swapaxes(1, 2)).reshape(len(track), -1)
        return {**predicted, **dict(zip(marker_names(flex.loose), moved.T, strict=True))}


@dataclass(frozen=True, eq=False)
class _Shape:
    """A prediction as the hands see it, so that where they are and how they face does not matter."""

    loose: Array  # (T, L, 3) in the world.
    headings: Array  # (T, 3, 3)
    features: Array

    @staticmethod
    def of(flex: Flexible, track: Track, predicted: Columns) -> "_Shape":
        markers = markers_of(Track(track.number, predicted))
        held = markers[:, flex.held]
        headings = np.array([about_z(np.arctan2(y, x)) for x, y, _ in held[:, -1] - held[:, 0]])
        earlier = [markers[np.searchsorted(track.times, track.times - lag)] - markers for lag in LAGS_S]
        seen = np.hstack([markers - held.mean(axis=1, keepdims=True), *earlier]) @ headings
        features = np.column_stack([seen.reshape(len(track), -1), np.ones(len(track))])
        return _Shape(markers[:, flex.loose], headings, -np.expm1(-track.times / FADE_S)[:, None] * features)


def learn_residual(flex: Flexible, tracks: Sequence[Track], predictions: Sequence[Columns]) -> Residual | None:
    """None unless it helps on tracks that are left out in turn."""
    if len(tracks) < FEWEST_TRACKS or len(flex.rest) > MOST_MARKERS:
        return None
    samples = [_sample(flex, *pair) for pair in zip(tracks, predictions, strict=True)]
    folds = [samples[fold::FOLDS] for fold in range(min(FOLDS, len(samples)))]
    features, misses = ([np.vstack([sample[part] for sample in fold]) for fold in folds] for part in (0, 1))
    if not all(map(len, misses)):
        return None
    squares, products = (np.array([x.T @ y for x, y in zip(features, ys, strict=True)]) for ys in (features, misses))
    rows = sum(map(len, misses))

    def weights(ridge: float, left_out: int | None = None) -> Array:
        kept = np.arange(len(folds)) != left_out
        return np.linalg.solve(squares[kept].sum(0) + ridge * rows * np.eye(len(squares[0])), products[kept].sum(0))

    def error(ridge: float) -> float:
        return float(_lengths([misses[k] - features[k] @ weights(ridge, k) for k in range(len(folds))]).mean())

    least, ridge = min((error(ridge), ridge) for ridge in RIDGES)
    if least > (1 - LEAST_GAIN) * _lengths(misses).mean():
        return None
    return Residual(weights(ridge), float(np.quantile(_lengths(misses), 0.95)))


def _sample(flex: Flexible, track: Track, predicted: Columns) -> tuple[Array, Array]:
    """The features and the misses of the rows in which every marker was seen."""
    shape = _Shape.of(flex, track, predicted)
    misses = ((markers_of(track)[:, flex.loose] - shape.loose) @ shape.headings).reshape(len(track), -1)
    whole = np.isfinite(misses).all(axis=1)
    return shape.features[whole], misses[whole]


def _lengths(misses: Sequence[Array]) -> Array:
    return np.asarray(np.linalg.norm(np.vstack(misses).reshape(-1, 3), axis=1))
