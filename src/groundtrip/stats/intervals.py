"""Exact intervals and tests for success counts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

ALPHA = 0.05


def rate(outcomes: Sequence[bool]) -> dict[str, Any]:
    return counted(int(sum(outcomes)), len(outcomes))


def counted(successes: int, trials: int) -> dict[str, Any]:
    """The count, with its 95% Clopper-Pearson interval."""
    failures = trials - successes
    low = special.betaincinv(successes, failures + 1, ALPHA / 2) if successes else 0.0
    high = special.betaincinv(successes + 1, failures, 1 - ALPHA / 2) if failures else 1.0
    return {"successes": successes, "trials": trials, "low": float(low), "high": float(high)}


def rate_text(score: Mapping[str, Any]) -> str:
    if not score["trials"]:
        return "no trials"
    share = score["successes"] / score["trials"]
    return f"{score['successes']}/{score['trials']} = {share:.0%} [{100 * score['low']:.0f}, {100 * score['high']:.0f}]"


def mcnemar(a: Sequence[bool], b: Sequence[bool]) -> float:
    """The exact two-sided p-value for outcomes in the same scenarios."""
    split = [first for first, second in zip(a, b, strict=True) if first != second]
    fewer = min(int(sum(split)), len(split) - int(sum(split)))
    return min(1.0, 2 * float(special.bdtr(fewer, len(split), 0.5))) if split else 1.0


def fisher(a: Mapping[str, Any], b: Mapping[str, Any]) -> float:
    """The exact two-sided p-value. Small tables are summed here, which is some thirty times faster than SciPy."""
    if min(a["trials"], b["trials"]) > 10_000:
        from scipy import stats  # It takes a second to import.

        table = [[count["successes"], count["trials"] - count["successes"]] for count in (a, b)]
        return float(stats.fisher_exact(table).pvalue)
    successes = a["successes"] + b["successes"]
    possible = np.arange(max(0, successes - b["trials"]), min(successes, a["trials"]) + 1)
    log_weights = log_choose(a["trials"], possible) + log_choose(b["trials"], successes - possible)
    weights = np.exp(log_weights - log_weights.max())
    observed = weights[a["successes"] - possible[0]]
    return float(weights[weights <= observed * (1 + 1e-7)].sum() / weights.sum())


def log_choose(n: int, k: np.ndarray) -> np.ndarray:
    return -np.log(n + 1) - special.betaln(k + 1, n - k + 1)


def holm(p_values: Sequence[float]) -> list[float]:
    corrected = list(p_values)
    highest = 0.0
    for rank, k in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected[k] = highest = min(1.0, max(highest, (len(p_values) - rank) * p_values[k]))
    return corrected


def trials_needed(a: float, b: float, level: float) -> int | None:
    """Unpaired trials of each policy for an 80% chance to tell these two rates apart. None if they are equal."""
    gap = abs(a - b)
    if gap < 1e-9:
        return None
    pooled = math.sqrt((a + b) * (2 - a - b) / 2)
    apart = math.sqrt(a * (1 - a) + b * (1 - b))
    plain = ((-special.ndtri(level / 2) * pooled + special.ndtri(0.8) * apart) / gap) ** 2
    return math.ceil(plain / 4 * (1 + math.sqrt(1 + 4 / (plain * gap))) ** 2)  # Fleiss's continuity correction.


def pair_text(pair: Mapping[str, Any]) -> str:
    """The verdict on two policies."""
    sequential = pair.get("sequential")
    if sequential:
        verdict = f"{pair['better']} is better" if pair["better"] else sequential["verdict"]
        return f"{verdict} (sequential test, after {sequential['trials']} of {sequential['budget']} trials each)"
    test = f"(p = {pair['p_value']:.2g}, {pair.get('test', 'McNemar')})"
    if pair["better"]:
        return f"{pair['better']} is better {test}"
    more = f"; a gap of this size needs about {pair['more_trials']} more trials each" if pair.get("more_trials") else ""
    return f"cannot tell {test}{more}"
