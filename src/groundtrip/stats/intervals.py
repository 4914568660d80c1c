"""Exact intervals and tests for success counts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from scipy import stats

ALPHA = 0.05


def rate(outcomes: Sequence[bool]) -> dict[str, Any]:
    return counted(int(sum(outcomes)), len(outcomes))


def counted(successes: int, trials: int) -> dict[str, Any]:
    """The count, with its 95% Clopper-Pearson interval."""
    low, high = stats.binomtest(successes, trials).proportion_ci(1 - ALPHA) if trials else (0.0, 1.0)
    return {"successes": successes, "trials": trials, "low": float(low), "high": float(high)}


def rate_text(score: Mapping[str, Any]) -> str:
    share = score["successes"] / max(score["trials"], 1)
    return f"{score['successes']}/{score['trials']} = {share:.0%} [{100 * score['low']:.0f}, {100 * score['high']:.0f}]"


def mcnemar(a: Sequence[bool], b: Sequence[bool]) -> float:
    """The exact two-sided p-value for outcomes in the same scenarios."""
    split = [first for first, second in zip(a, b, strict=True) if first != second]
    return float(stats.binomtest(int(sum(split)), len(split)).pvalue) if split else 1.0


def fisher(a: Mapping[str, Any], b: Mapping[str, Any]) -> float:
    return float(stats.fisher_exact([[one["successes"], one["trials"] - one["successes"]] for one in (a, b)]).pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    corrected, highest = list(p_values), 0.0
    for rank, k in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected[k] = highest = min(1.0, max(highest, (len(p_values) - rank) * p_values[k]))
    return corrected


def trials_needed(a: float, b: float, level: float) -> int | None:
    """Unpaired trials of each policy for an 80% chance to tell these two rates apart. None if they are equal."""
    if (gap := abs(a - b)) < 1e-9:
        return None
    pooled, apart = math.sqrt((a + b) * (2 - a - b) / 2), math.sqrt(a * (1 - a) + b * (1 - b))
    plain = ((stats.norm.isf(level / 2) * pooled + stats.norm.ppf(0.8) * apart) / gap) ** 2
    return math.ceil(plain / 4 * (1 + math.sqrt(1 + 4 / (plain * gap))) ** 2)  # Fleiss's continuity correction.


def pair_text(pair: Mapping[str, Any]) -> str:
    """The verdict on two policies."""
    if sequential := pair.get("sequential"):
        verdict = f"{pair['better']} is better" if pair["better"] else sequential["verdict"]
        return f"{verdict} (sequential test, after {sequential['trials']} of {sequential['budget']} trials each)"
    test = f"(p = {pair['p_value']:.2g}, {pair.get('test', 'McNemar')})"
    if pair["better"]:
        return f"{pair['better']} is better {test}"
    more = f"; a gap of this size needs about {pair['more_trials']} more trials each" if pair.get("more_trials") else ""
    return f"cannot tell {test}{more}"
