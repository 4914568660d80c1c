"""Has a touch, force, load or inertial sensor died or drifted since the twin was fitted?"""

from collections.abc import Iterator, Sequence

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.diagnose.checks import Check, drift_of, life_of
from groundtrip.sim.senses.gauge import Gauge
from groundtrip.sim.twin import Twin
from groundtrip.world.senses.errors import offset_line
from groundtrip.world.senses.fitting import readings_of
from groundtrip.world.senses.prediction import recorded_senses
from groundtrip.world.senses.truths import Felt, felt_in

DEAD_SHARE = 0.25  # Of the rollouts.
LATEST = 0.5  # The share of the rollouts that drift is judged on, since it grows.


def sense_checks(twin: Twin, deployed: Sequence[Episode]) -> Iterator[Check]:
    if not (senses := recorded_senses(twin, deployed)):
        return
    felt = felt_in(twin, deployed, [gauge.quantity for sense in senses for gauge in sense.gauges])
    for sense in senses:
        readings = [readings_of(episode, sense.name, len(sense.gauges)) for episode in deployed]
        columns = [
            (gauge, felt[gauge.quantity], [rows[:, k] for rows in readings]) for k, gauge in enumerate(sense.gauges)
        ]
        frozen = np.array([_frozen(*column, twin.fps) for column in columns])
        is_pad = np.array([gauge.quantity.kind == "pressure" for gauge in sense.gauges])
        frozen[is_pad] = frozen[is_pad].all(axis=0)  # Most cells are never touched.
        worst = int(frozen.sum(axis=1).argmax())
        name, count = sense.gauges[worst].name, int(frozen[worst].sum())
        text = f"In {count} of {len(deployed)} rollouts, {name} of {sense.name} has died: it stays at one value."
        text = text if count else f"{sense.name} is alive in all {len(deployed)} rollouts."
        values = {"sensor": sense.name, "column": name}
        yield Check(life_of(sense.name), "perception", count / len(deployed) / DEAD_SHARE, text, values)
        if count < DEAD_SHARE * len(deployed):
            yield max((_drift(sense.name, *column, twin.fps) for column in columns), key=lambda check: check.strength)


def _frozen(gauge: Gauge, felt: Sequence[Felt], readings: Sequence[Array], fps: float) -> list[bool]:
    """By rollout: whether it kept one value where its noise or its quantity should have moved it."""
    is_noisy = gauge.noise_deviation > gauge.step / 2 and gauge.low < gauge.bias < gauge.high
    enough = min(6 * gauge.band.floor + 2 * gauge.step, 0.9 * (gauge.high - gauge.low))
    frozen = []
    for one, reading in zip(felt, readings, strict=True):
        expected = gauge.expected(one.truth, fps)[one.known]
        should_move = is_noisy or (len(expected) and np.ptp(expected) > enough)
        frozen.append(bool(should_move and len(np.unique(reading)) == 1))
    return frozen


def _drift(sensor: str, gauge: Gauge, felt: Sequence[Felt], readings: Sequence[Array], fps: float) -> Check:
    latest = list(zip(felt, readings, strict=True))[int((1 - LATEST) * len(felt)) :]
    offsets = [line[0] + line[1] * len(r) / fps / 2 for one, r in latest if (line := offset_line(gauge, one, r, fps))]
    shift = float(np.median(offsets)) if offsets else 0.0
    allowed = max(4 * gauge.bias_spread, 2 * gauge.band.floor, 2 * gauge.noise_deviation, 1.5 * gauge.step, 1e-6)
    text = (
        f"{gauge.name} of {sensor} has drifted by {shift:+.3g} in its own units, and up to {allowed:.3g} is usual. "
        if abs(shift) >= allowed
        else f"{sensor} keeps its zero."
    )
    values = {"sensor": sensor, "column": gauge.name, "shift": shift}
    return Check(drift_of(sensor), "perception", abs(shift) / allowed, text.strip(), values)
