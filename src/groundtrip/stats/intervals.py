"""Exact intervals and tests for success counts."""

import itertools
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


def paired_comparisons(outcomes: Mapping[str, Sequence[bool]]) -> list[dict[str, Any]]:
    """Exact McNemar tests between policies that ran the same scenarios, with Holm's correction."""
    raw = []
    for a, b in itertools.combinations(outcomes, 2):
        split = [first for first, second in zip(outcomes[a], outcomes[b], strict=True) if first != second]
        p_value = stats.binomtest(int(sum(split)), len(split)).pvalue if split else 1.0
        raw.append((float(p_value), a, b, a if 2 * sum(split) > len(split) else b))
    pairs, corrected = [], 0.0
    for rank, (p_value, a, b, ahead) in enumerate(sorted(raw)):
        corrected = min(1.0, max(corrected, (len(raw) - rank) * p_value))
        pairs.append({"a": a, "b": b, "p_value": corrected, "better": ahead if corrected < ALPHA else None})
    return pairs
