"""Measure what a reading adds to its quantity: bias, drift, noise, steps and saturation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy
from scipy.linalg import solve_toeplitz
from scipy.ndimage import find_objects, label

from groundtrip.arrays import Array
from groundtrip.data.units import grid_step
from groundtrip.sim.senses.gauge import CONTACTS, UNBOUNDED, Gauge
from groundtrip.stats.bands import Band
from groundtrip.world.senses.truths import GRIPPING, Felt

ECHOES = 16  # The most that a noise's spectrum is described by.
SAMPLES_AN_ECHO = 25
PILED = 0.003  # The least share of readings at an extreme that makes it a limit.
OUTLYING = 5.0  # Deviations.


def with_range(gauge: Gauge, readings: Array) -> Gauge:
    """Readings pile up at a limit. Only held ones show the steps, since a log's others may have been interpolated."""
    readings = readings[np.isfinite(readings)]
    held = readings[1:][np.diff(readings) == 0]
    levels, counts = np.unique(readings, return_counts=True)
    step = grid_step(readings) or (grid_step(held) if len(held) > 50 else 0.0)

    def is_limit(end: int, beside: int) -> bool:
        return len(levels) > 1 and counts[end] > max(PILED * len(readings), 4, 1.5 * counts[beside])

    is_floor = is_limit(0, 1) or (levels[0] == 0 and gauge.quantity.kind in ("load", *CONTACTS))
    low, high = levels[0] if is_floor else -UNBOUNDED, levels[-1] if is_limit(-1, -2) else UNBOUNDED
    return replace(gauge, step=float(step), origin=float(levels[counts.argmax()]), low=float(low), high=float(high))


def with_errors(gauge: Gauge, felt: Sequence[Felt], readings: Sequence[Array], fps: float) -> Gauge:
    pairs = list(zip(felt, readings, strict=True))
    lines = np.array([line for pair in pairs if (line := offset_line(gauge, *pair, fps))]).reshape(-1, 2)
    if len(lines):
        (bias, drift), (bias_spread, drift_spread) = np.median(lines, axis=0), _deviation(lines)
        drifts = len(lines) > 2 and abs(drift) > 2.5 * drift_spread / np.sqrt(len(lines))
        gauge = replace(gauge, bias=gauge.bias + bias, drift=gauge.drift + drift * drifts)
        gauge = replace(gauge, bias_spread=float(bias_spread), drift_spread=float(abs(drift) * drifts / 2))
    misses = [reading - gauge.expected(one.truth, fps) for one, reading in pairs]
    usable = [one.known & np.isfinite(miss) for one, miss in zip(felt, misses, strict=True)]
    known = np.concatenate(usable)
    if not known.any():
        return gauge
    sizes = np.concatenate([gauge.signal(one.truth, fps) for one in felt])
    rests = [_quiet(gauge, one) & mask for one, mask in zip(felt, usable, strict=True)]
    gauge = _with_noise(gauge, misses, rests if sum(map(np.sum, rests)) > 2 * SAMPLES_AN_ECHO else usable)
    band = Band.of(sizes[known], np.concatenate(misses)[known])
    return replace(gauge, band=band, bias_spread=max(gauge.bias_spread, gauge.noise_deviation / 4))


def offset_line(gauge: Gauge, felt: Felt, reading: Array, fps: float) -> tuple[float, float] | None:
    """What an episode's readings have beyond the gauge at its start, and how fast that grows."""
    misses = reading - gauge.expected(felt.truth, fps)
    frames = np.flatnonzero(felt.known & np.isfinite(misses) & _is_slight(gauge, felt))
    if len(frames) < 10:
        return None
    (early, first), (late, last) = ((np.median(half), np.median(misses[half])) for half in np.array_split(frames, 2))
    slope = (last - first) / (late - early) if late - early > 2 * fps else 0.0
    return float((first + last - slope * (early + late)) / 2), float(slope * fps)


def _is_slight(gauge: Gauge, felt: Felt) -> Array:
    """Where the quantity is small, an error in the scale does not pass for an offset."""
    if gauge.quantity.kind in ("touch", "pressure"):
        return np.asarray((felt.truth == 0) & (np.maximum.accumulate(felt.truth) < GRIPPING))  # Pads creep after one.
    size = np.abs(felt.truth)
    return np.asarray(size <= (np.median(size) if gauge.quantity.kind == "load" else np.inf))


def _quiet(gauge: Gauge, felt: Felt) -> Array:
    return np.asarray(felt.still & (_is_slight(gauge, felt) if gauge.quantity.kind in ("touch", "pressure") else True))


def _deviation(values: Array) -> Array:
    """Which outliers do not sway."""
    return np.asarray(1.48 * np.median(np.abs(values - np.median(values, axis=0)), axis=0))


def _with_noise(gauge: Gauge, misses: Sequence[Array], masks: Sequence[Array]) -> Gauge:
    """An autoregression on the stretches that the masks pick, each without its trend."""
    pairs = zip(misses, masks, strict=True)
    runs = [
        scipy.signal.detrend(miss[span])
        for miss, mask in pairs
        for span in find_objects(label(mask)[0])
        if len(miss[span]) > 4
    ]
    if not runs or not (size := np.quantile(np.abs(np.concatenate(runs)), 0.95) / 2) > 1e-9:
        return replace(gauge, noise=0.0, echoes=())
    runs = [np.clip(run, -OUTLYING * size, OUTLYING * size) for run in runs]
    count = sum(map(len, runs))
    order = min(ECHOES, count // SAMPLES_AN_ECHO, max(map(len, runs)) // 4)
    covariances = np.array([sum(run[lag:] @ run[: max(len(run) - lag, 0)] for run in runs) for lag in range(order + 1)])
    echoes = solve_toeplitz(covariances[:-1], covariances[1:]) if order else np.empty(0)
    unrounded = max(1 - gauge.step**2 / 12 / (covariances[0] / count), 0.25)
    kicks = unrounded * (covariances[0] - echoes @ covariances[1:]) / count
    return replace(gauge, noise=float(np.sqrt(max(kicks, 0))), echoes=tuple(echoes.tolist()))
