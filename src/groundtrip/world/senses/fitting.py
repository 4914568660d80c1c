"""Fit a gauge to every column of a recording's sensors, and leave out those that tell nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode, Finding, Recording
from groundtrip.sim.physics import servo
from groundtrip.sim.senses.gauge import CONTACTS, UNBOUNDED, Gauge, Quantity, Sense
from groundtrip.sim.senses.typical import typical_gauge
from groundtrip.sim.twin import Twin
from groundtrip.world.senses.errors import with_errors, with_range
from groundtrip.world.senses.recognition import recognized
from groundtrip.world.senses.response import CALIBRATED, assumed, response
from groundtrip.world.senses.truths import Felt, felt_in

THROUGHOUT = 0.97  # Of the frames.
PAD_SPREAD = 0.3  # Of a pad's scale. It rests on the jaw's stiffness, which free motion hardly shows.
NEARLY_SI = 0.3  # A strain gauge's scale within this share of 1 is a maker's calibration, which is trusted too.

Column = tuple[str, int]  # A feature, and a place in it.


def with_senses(twin: Twin, recording: Recording) -> Twin:
    episodes = twin.episodes_of(recording)
    found, findings = recognized(recording.only_channels(twin.joint_map.names), twin.robot)
    usable = {}
    for name, quantities in found.items():
        columns = recording.extra_names[name]
        readings = np.vstack([readings_of(episode, name, len(columns)) for episode in episodes])
        faults = [_fault(quantity, values) for quantity, values in zip(quantities, readings.T, strict=True)]
        findings += _about(name, columns, faults)
        if not all(faults):
            usable[name] = [Gauge(*pair) for pair in zip(columns, quantities, strict=True)]
    twin = twin.with_report(findings=[*twin.record.get("findings", ()), *findings]) if findings else twin
    return _fitted(twin, episodes, usable) if usable else twin


def _fitted(twin: Twin, episodes: Sequence[Episode], senses: Mapping[str, Sequence[Gauge]]) -> Twin:
    """Of the gauges, only the names and the quantities are read."""
    given = {(name, k): gauge for name, gauges in senses.items() for k, gauge in enumerate(gauges)}
    readings = {(name, k): [readings_of(e, name, len(senses[name]))[:, k] for e in episodes] for name, k in given}
    options = {column: _quantities(twin, gauge.quantity, readings[column]) for column, gauge in given.items()}
    felt = felt_in(twin, episodes, [quantity for own in options.values() for quantity in own])
    gauges = {}
    for column, gauge in given.items():
        quantity = max(options[column], key=lambda one: _likeness(felt[one], readings[column]))
        gauges[column] = _blank(replace(gauge, quantity=quantity), np.concatenate(readings[column]))
    measured = _responses(gauges, felt, readings, twin.fps)
    for column, gauge in gauges.items():
        own = felt[gauge.quantity]
        gauge = measured.get(column) or _assumed(gauge, list(measured.values()), own, readings[column])
        gauges[column] = with_errors(gauge, own, readings[column], twin.fps)
    fitted = [Sense(name, tuple(gauges[name, k] for k in range(len(own))), twin.fps) for name, own in senses.items()]
    rows = [_row(column[0], gauge, column in measured) for column, gauge in gauges.items()]
    return replace(twin, senses=tuple(fitted)).with_report(sensors=rows)


def refitted_senses(twin: Twin, episodes: Sequence[Episode], senses: Sequence[Sense]) -> Twin:
    """Rollouts may never grip, so only the errors are measured again. A column that has died stays as it was."""
    felt = felt_in(twin, episodes, [gauge.quantity for sense in senses for gauge in sense.gauges])
    again = {sense.name: sense for sense in twin.senses}
    for sense in senses:
        gauges = list(sense.gauges)
        for k, gauge in enumerate(gauges):
            readings = [readings_of(episode, sense.name, len(gauges))[:, k] for episode in episodes]
            if not _fault(gauge.quantity, np.concatenate(readings)):
                gauges[k] = with_errors(gauge, felt[gauge.quantity], readings, twin.fps)
        again[sense.name] = replace(sense, gauges=tuple(gauges))
    return replace(twin, senses=tuple(again.values()))


def readings_of(episode: Episode, name: str, width: int) -> Array:
    return episode.extras.get(name, np.full((len(episode), width), np.nan)).astype(float)


def _quantities(twin: Twin, quantity: Quantity, readings: Sequence[Array]) -> list[Quantity]:
    """A load that is never negative may be the supply's current, which falls as the motor speeds up."""
    if quantity.kind != "load" or (np.concatenate(readings) < 0).any():
        return [quantity]
    kp = twin.servos[servo.KP, twin.robot.joints.index(quantity.at)]
    return [replace(quantity, back_emf=float(kp * seconds)) for seconds in (0, *np.geomspace(0.03, 0.2, 14))]


def _likeness(felt: Sequence[Felt], readings: Sequence[Array]) -> float:
    """The better correlation, of the quantity's size or of its square."""
    size, reading = np.abs(np.concatenate([one.truth for one in felt])), np.nan_to_num(np.concatenate(readings))
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.nan_to_num(np.corrcoef([reading, size, size**2])[0, 1:]).max())


def _fault(quantity: Quantity, values: Array) -> str | None:
    values = values[np.isfinite(values)]
    if not len(values):
        return "holds no numbers"
    if not np.ptp(values):
        return f"is constant at {values[0]:.4g}: dead, unplugged or saturated throughout"
    ends = [end for end in (values.max(), *[values.min()] * (quantity.kind not in CONTACTS)) if end != 0]
    is_switch = quantity.kind in CONTACTS and len(np.unique(values)) == 2
    return "is saturated throughout" if np.isin(values, ends).mean() > THROUGHOUT and not is_switch else None


def _about(name: str, columns: Sequence[str], faults: Sequence[str | None]) -> list[Finding]:
    remedy = "Check its cable and its range, and record again."
    if all(faults):
        return [Finding("sensor_unusable", "warning", f"The sensor {name} is left out: it {faults[0]}. {remedy}")]
    bad = [f"{column} {fault}" for column, fault in zip(columns, faults, strict=True) if fault]
    message = f"In the sensor {name}, {'; '.join(bad[:3])}{f'; and {len(bad) - 3} more' * (len(bad) > 3)}. {remedy}"
    is_grid = len(columns) > 12 and all("constant" in fault for fault in faults if fault)  # Cells that nothing touched.
    return [Finding("sensor_unusable", "warning", message)] if bad and not is_grid else []


def _blank(gauge: Gauge, readings: Array) -> Gauge:
    """With typical timing, and the recorded range. A column that tells nothing stays at its value."""
    typical = typical_gauge(gauge.name, gauge.quantity)
    blank = Gauge(gauge.name, gauge.quantity, delay=typical.delay, delay_spread=typical.delay_spread)
    if _fault(gauge.quantity, readings) and gauge.quantity.kind != "pressure":
        value = float(np.nanmedian(readings)) if np.isfinite(readings).any() else 0.0
        return replace(blank, bias=value, low=value, high=value)
    return with_range(blank, np.nan_to_num(readings) if np.isnan(readings).all() else readings)


def _responses(
    gauges: Mapping[Column, Gauge],
    felt: Mapping[Quantity, list[Felt]],
    readings: Mapping[Column, list[Array]],
    fps: float,
) -> dict[Column, Gauge]:
    """Of the columns that show theirs. The joints do not tell which cell is pressed, so a pad's cells share one."""
    measured: dict[Column, Gauge] = {}
    for column, gauge in gauges.items():
        quantity = gauge.quantity
        if quantity.kind != "pressure":
            found = response(gauge, felt[quantity], readings[column], fps) if gauge.low < gauge.high else None
            measured |= {column: _trusting_the_maker(found)} if found else {}
        elif quantity.index == 0:
            pad = [key for key, cell in gauges.items() if replace(cell.quantity, index=0) == quantity]
            means = [np.mean(cells, axis=0) for cells in zip(*(readings[key] for key in pad), strict=True)]
            linear = Gauge(gauge.name, replace(quantity, kind="force"), delay=gauge.delay)
            if found := response(linear, felt[quantity], means, fps):
                shared = {name: getattr(found, name) for name in ("scale", "delay", "smoothing", "scale_spread")}
                measured |= {key: replace(gauges[key], **shared) for key in pad}
    pads = {column: gauge for column, gauge in measured.items() if gauge.quantity.kind in CONTACTS}
    return measured | {column: replace(gauge, scale_spread=PAD_SPREAD) for column, gauge in pads.items()}


def _trusting_the_maker(gauge: Gauge) -> Gauge:
    """A wrist's own weight, whose model is not exact, is a slight thing to calibrate it by."""
    if gauge.quantity.kind not in ("force", "torque") or abs(abs(gauge.scale) - 1) > NEARLY_SI:
        return gauge
    doubt = gauge.scale_spread**2 + 0.1**2
    size = 1 + (abs(gauge.scale) - 1) * CALIBRATED**2 / (CALIBRATED**2 + doubt)
    return replace(gauge, scale=float(np.copysign(size, gauge.scale)), scale_spread=CALIBRATED)


def _assumed(gauge: Gauge, measured: Sequence[Gauge], felt: Sequence[Felt], readings: Sequence[Array]) -> Gauge:
    """Feet are scaled by the weight that they bear at rest."""
    gauge = assumed(gauge, measured)
    resting = np.concatenate([reading[one.still] for one, reading in zip(felt, readings, strict=True)])
    if gauge.quantity.kind == "foot" and np.isfinite(resting).any():
        return replace(gauge, scale=float(np.nanquantile(resting, 0.75) / felt[0].truth[0]))
    return gauge


def _row(sensor: str, gauge: Gauge, is_measured: bool) -> dict[str, Any]:
    kept = ("scale", "scale_spread", "power", "unsigned", "bias", "bias_spread", "step")
    return {
        "sensor": sensor,
        "column": gauge.name,
        "kind": gauge.quantity.kind,
        "unit": gauge.quantity.unit,
        "status": "constant" if gauge.low == gauge.high else "measured" if is_measured else "scale assumed",
        **{name: getattr(gauge, name) for name in kept},
        "levels_off_at": gauge.knee if gauge.knee < UNBOUNDED else None,
        "drift_per_s": gauge.drift,
        "delay_s": gauge.delay,
        "filter_s": gauge.smoothing,
        "noise": gauge.noise_deviation,
        "saturation": [end if abs(end) < UNBOUNDED else None for end in (gauge.low, gauge.high)],
    }
