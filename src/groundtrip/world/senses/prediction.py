"""Predict a recording's sensors from its commands and joint angles, with a 90% band."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.sim.senses.gauge import Gauge, Sense
from groundtrip.sim.twin import Twin
from groundtrip.world.senses.fitting import readings_of
from groundtrip.world.senses.truths import Felt, felt_in


@dataclass(frozen=True, eq=False)
class Sensed:
    """(frames, columns) each, over all the episodes. A prediction is NaN where the joints do not tell the quantity."""

    recorded: Array
    predicted: Array
    half_width: Array

    def summary(self) -> dict[str, Any]:
        misses = self.recorded - self.predicted
        known = np.isfinite(misses)
        if not known.any():
            return {"frames": 0, "rmse": None, "coverage": None, "half_width": None}
        return {
            "frames": int(known.any(axis=1).sum()),
            "rmse": float(np.sqrt(np.mean(misses[known] ** 2))),
            "coverage": float(np.mean(np.abs(misses[known]) <= self.half_width[known] + 1e-9)),
            "half_width": float(self.half_width[known].mean()),
        }


def recorded_senses(twin: Twin, episodes: Sequence[Episode]) -> list[Sense]:
    """The twin's senses that the episodes hold."""
    shapes = {(name, values.shape[1:]) for episode in episodes for name, values in episode.extras.items()}
    return [sense for sense in twin.senses if (sense.name, sense.channel.shape) in shapes]


def predict_senses(twin: Twin, episodes: Sequence[Episode]) -> dict[str, Sensed]:
    if not (senses := recorded_senses(twin, episodes)):
        return {}
    felt = felt_in(twin, episodes, [gauge.quantity for sense in senses for gauge in sense.gauges])
    sensed = {}
    for sense in senses:
        recorded = np.vstack([readings_of(episode, sense.name, len(sense.gauges)) for episode in episodes])
        columns = [np.hstack([_predicted(one, own, twin.fps) for own in felt[one.quantity]]) for one in sense.gauges]
        sensed[sense.name] = Sensed(recorded, *np.stack(columns, axis=2))
    return sensed


def _predicted(gauge: Gauge, felt: Felt, fps: float) -> Array:
    rows = [gauge.expected(felt.truth, fps), gauge.band.half_width(gauge.signal(felt.truth, fps))]
    return np.where(felt.known, rows, np.nan)
