"""What simulated trials can say about real ones."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from groundtrip.arrays import Array, stream
from groundtrip.stats.intervals import ALPHA

_POINTS, _LATTICE = 4093, (1, 1210, 1542)  # Points that fill a cube evenly.
RESAMPLES = 2000


def assisted_interval(real: Sequence[bool], paired_sim: Sequence[bool], other_sim: Sequence[bool]) -> dict[str, float]:
    """A 95% interval for the real rate, from scenarios tried in both and from many more tried in simulation.

    The real rate is the mix of its values where the simulation succeeds and where it fails. The exact confidence
    distributions of those two, and of the mix, are melded. A wrong simulation only makes the two values alike.
    """
    outcomes = np.array(real, bool)
    guesses = np.array(paired_sim, bool)
    counts = [(int(group.sum()), int((~group).sum())) for group in (outcomes[guesses], outcomes[~guesses])]
    wins = int(guesses.sum() + np.sum(other_sim))
    losses = len(guesses) + len(other_sim) - wins
    mixes = np.array([_beta(wins, losses + 1, 0), _beta(wins + 1, losses, 0)])
    lows, highs = (
        mixes * _beta(counts[0][0] + up, counts[0][1] + 1 - up, 1)
        + (1 - mixes) * _beta(counts[1][0] + up, counts[1][1] + 1 - up, 2)
        for up in (0, 1)
    )
    share = wins / (wins + losses)
    rates = [won / (won + lost) if won + lost else outcomes.mean() for won, lost in counts]
    return {
        "estimate": float(share * rates[0] + (1 - share) * rates[1]),
        "low": float(np.quantile(lows.min(axis=0), ALPHA / 2)),
        "high": float(np.quantile(highs.max(axis=0), 1 - ALPHA / 2)),
    }


@lru_cache(maxsize=4096)
def _beta(a: int, b: int, axis: int) -> Array:
    if not a or not b:
        return np.full(_POINTS, float(not b))
    return special.betaincinv(a, b, (np.arange(_POINTS) * _LATTICE[axis] % _POINTS + 0.5) / _POINTS)


def mmrv(real: Array, sim: Array) -> Array:
    """SIMPLER's mean maximum rank violation of (..., policies) rates: how much real success the sim's order costs."""
    gaps = real[..., None] - real[..., None, :]
    return (np.abs(gaps) * ((sim[..., None] > sim[..., None, :]) != (gaps > 0))).max(axis=-1).mean(axis=-1)


def pearson(real: Array, sim: Array) -> Array:
    """Not a number where either side has one rate throughout."""
    a, b = (rates - rates.mean(axis=-1, keepdims=True) for rates in (real, sim))
    scale = np.sqrt((a * a).sum(axis=-1) * (b * b).sum(axis=-1))
    return (a * b).sum(axis=-1) / np.where(scale > 1e-12, scale, np.nan)


def agreement(real: Array, sim: Array, real_trials: Array, sim_trials: Array) -> dict[str, Any]:
    """With 95% intervals from redrawing each rate from its trials. They hold for these policies, not for others."""
    rng = stream(0, "agreement")
    drawn = [
        rng.beta(rates * trials + 0.5, (1 - rates) * trials + 0.5, (RESAMPLES, len(rates)))
        for rates, trials in ((real, real_trials), (sim, sim_trials))
    ]
    batches = list(zip(*(np.split(side, 20) for side in drawn), strict=True))  # MMRV's memory grows with policies².
    measures: dict[str, Any] = {"policies": len(real)}
    for name, measure in (("mmrv", mmrv), ("pearson", pearson)):
        resampled = np.concatenate([measure(*batch) for batch in batches])
        measures[name] = float(measure(real, sim))
        measures[f"{name}_interval"] = np.quantile(resampled, [ALPHA / 2, 1 - ALPHA / 2])
    return measures
