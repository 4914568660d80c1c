"""A comparison of two success rates that may be checked after every trial.

It stops once the pooled z score passes one constant boundary. That boundary is the lowest whose exact chance of a
false verdict within the budget stays under the level, whatever the rate that the two policies share.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from groundtrip.arrays import Array
from groundtrip.errors import GroundtripError
from groundtrip.stats.intervals import ALPHA, log_choose

MOST_TRIALS = 400


def z_score(a: Array, b: Array, trials: Array | int) -> Array:
    """From each policy's successes in as many trials."""
    return (a - b) / np.sqrt(np.maximum((a + b) * (2 * trials - a - b) / (2 * trials), 1e-12))


def false_verdicts(limit: float, budget: int) -> float:
    """The worst chance of passing `limit`. With equal rates, all orders of the same counts are equally likely."""
    unstopped = np.ones((1, 1))
    for n in range(1, budget + 1):
        counts = np.arange(n + 1)
        for _ in range(2):  # Each count's last trial was a success or a failure.
            padded = np.pad(unstopped, ((1, 1), (0, 0)))
            unstopped = (padded[1:] + (counts / n)[:, None] * (padded[:-1] - padded[1:])).T
        unstopped *= np.abs(z_score(counts[:, None], counts, n)) < limit
    rates = np.sin(np.linspace(0.002, np.pi / 4, 200))[:, None] ** 2
    chances = np.exp(log_choose(budget, counts) + counts * np.log(rates) + (budget - counts) * np.log1p(-rates))
    return float(1 - ((chances @ unstopped) * chances).sum(axis=1).min())


@cache
def boundary(budget: int, level: float = ALPHA) -> float:
    if not 3 <= budget <= MOST_TRIALS:
        raise GroundtripError(f"A sequential test needs a budget of 3 to {MOST_TRIALS} trials for each policy.")
    low, high = 1.5, 5.5
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (middle, high) if false_verdicts(middle, budget) > level else (low, middle)
    return high


def sequential_test(a: Sequence[bool], b: Sequence[bool], budget: int, level: float = ALPHA) -> dict[str, Any]:
    """The verdict on two policies' outcomes, in the order in which they ran: "a", "b", "continue" or "cannot tell".

    The budget is the most trials of each, and must be fixed before the first.
    """
    limit = boundary(budget, level)
    used = min(len(a), len(b), budget)
    wins = np.cumsum(np.array([[0, *a[:used]], [0, *b[:used]]], int), axis=1)
    scores = z_score(wins[0, 1:], wins[1, 1:], np.arange(1, used + 1))
    passed = np.flatnonzero(np.abs(scores) >= limit)
    if len(passed):
        return {"verdict": "a" if scores[passed[0]] > 0 else "b", "trials": int(passed[0]) + 1, "budget": budget}
    more = np.arange(1, budget - used + 1)
    behind, ahead = np.sort(wins[:, -1])
    possible = (z_score(ahead + more, behind, used + more) >= limit).any()
    return {"verdict": "continue" if possible else "cannot tell", "trials": used, "budget": budget}
