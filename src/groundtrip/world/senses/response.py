"""Fit how a reading follows its quantity: the scale, the bend, the delay and the filtering."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from groundtrip.arrays import Array
from groundtrip.sim.senses.gauge import CONTACTS, MEMORY_S, Gauge
from groundtrip.sim.senses.typical import as_switch
from groundtrip.world.senses.truths import Felt

FOLDS = 4
MOST_FRAMES = 40_000
EXPLAINED = 0.25  # The share of a reading's variance that its quantity must explain, to have measured the response.
LEAST_SPREAD, CALIBRATED = 0.02, 0.05  # Of a scale: at best, and where the sensor is taken to report SI units.
ASSUMED_SPREAD = 0.3


def response(gauge: Gauge, felt: Sequence[Felt], readings: Sequence[Array], fps: float) -> Gauge | None:
    """None if the recording does not show it. The spreads are those between fits to quarters of the recording."""
    truth, known = np.concatenate([one.truth for one in felt]), np.concatenate([one.known for one in felt])
    reading = np.concatenate(readings)
    known &= np.isfinite(reading)
    if known.sum() < 20 * FOLDS or not (np.ptp(truth[known]) > 1e-6 and np.ptp(reading[known])):
        return None
    if len(levels := np.unique(reading[known])) == 2 and gauge.quantity.kind in CONTACTS:
        return _switch(gauge, truth, reading, known, levels, fps)
    known &= np.arange(len(known)) % (1 + len(known) // MOST_FRAMES) == 0
    may_be_unsigned = gauge.quantity.kind == "load" and reading[known].min() >= 0
    starts = [replace(gauge, unsigned=unsigned) for unsigned in (False, True)[: 1 + may_be_unsigned]]
    fits = [_descended(_scaled(start, truth, reading, known, fps), truth, reading, known, fps) for start in starts]
    misses = [np.var((fit.expected(truth, fps) - reading)[known]) for fit in fits]
    if min(misses) > (1 - EXPLAINED) * np.var(reading[known]):
        return None
    best, quarter = fits[int(np.argmin(misses))], FOLDS * (np.cumsum(known) - 1) // known.sum()
    parts = [_descended(best, truth, reading, known & (quarter == k), fps) for k in range(FOLDS)]
    sizes = [np.abs(part.signal(truth, fps)[known]).mean() + 1e-12 for part in parts]
    scale_spread = float(np.clip(np.std(np.log(sizes)), LEAST_SPREAD, ASSUMED_SPREAD))
    return replace(best, scale_spread=scale_spread, delay_spread=float(np.std([part.delay for part in parts])))


def assumed(gauge: Gauge, siblings: Sequence[Gauge]) -> Gauge:
    """Like the measured gauges of its kind, or else in SI units."""
    alike = [one for one in siblings if one.quantity.kind == gauge.quantity.kind]
    if not alike:
        return replace(gauge, scale_spread=CALIBRATED if gauge.quantity.kind not in CONTACTS else ASSUMED_SPREAD)
    model = sorted(alike, key=lambda one: abs(one.scale))[len(alike) // 2]
    shared = {
        name: getattr(model, name) for name in ("unsigned", "power", "knee", "delay", "smoothing", "delay_spread")
    }
    return replace(gauge, scale=abs(model.scale), scale_spread=max(model.scale_spread, CALIBRATED), **shared)


def _scaled(gauge: Gauge, truth: Array, reading: Array, known: Array, fps: float) -> Gauge:
    if gauge.quantity.kind == "touch":
        gauge = replace(gauge, knee=float(truth[known].max() / 2))
    scale, bias = np.polyfit(gauge.signal(truth, fps)[known], reading[known], 1)
    return replace(gauge, scale=float(scale), bias=float(bias))


def _descended(start: Gauge, truth: Array, reading: Array, known: Array, fps: float) -> Gauge:
    """Strain gauges and inertial sensors are linear. Pads level off, and a motor's current grows faster."""
    size = float(np.std(reading[known])) or 1.0
    terms = {  # Each one's typical size, and its bounds.
        "scale": (abs(start.scale) or 1.0, -np.inf, np.inf),
        "bias": (size, -np.inf, np.inf),
        "delay": (1 / fps, 0, MEMORY_S / 2),
        "smoothing": (1 / fps, 0, MEMORY_S / 4),
        **({"power": (1.0, 0.3, 4)} if start.quantity.kind == "load" else {}),
        **({"knee": (start.knee, 0.5, 1e4)} if start.quantity.kind == "touch" else {}),
    }
    names, (units, *bounds) = list(terms), np.array(list(terms.values())).T
    low, high = bounds / units
    last = np.flatnonzero(known)[-1] + 1
    span = slice(max(int(known.argmax() - MEMORY_S * fps), 0), last)

    def at(values: Array) -> Gauge:
        return replace(start, **dict(zip(names, (values * units).tolist(), strict=True)))

    def misses(values: Array) -> Array:
        return np.asarray((at(values).expected(truth[span], fps) - reading[span])[known[span]] / size)

    first = np.clip([getattr(start, name) for name in names] / units, low + 0.01, high - 0.01)
    return at(least_squares(misses, first, bounds=(low, high), loss="soft_l1", f_scale=0.3, max_nfev=25, ftol=1e-4).x)


def _switch(gauge: Gauge, truth: Array, reading: Array, known: Array, levels: Array, fps: float) -> Gauge:
    """The threshold and the delay that it most often agrees with."""
    off, on = sorted(levels.tolist(), key=lambda level: truth[known & (reading == level)].mean())
    tries = [
        as_switch(replace(gauge, delay=frames / fps), threshold, off, on)
        for threshold in np.geomspace(0.2, max(truth.max(), 0.4), 16).tolist()
        for frames in range(1 + round(0.2 * fps))
    ]
    return min(tries, key=lambda one: (np.abs(one.expected(truth, fps) - reading)[known] > one.step / 2).sum())
