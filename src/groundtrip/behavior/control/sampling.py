"""Searches that only try: predictive sampling keeps the best candidate, and MPPI blends the good ones."""

import numpy as np

from groundtrip.arrays import Array
from groundtrip.behavior.control.problem import Outlook, Problem

TEMPERATURE = 0.25  # Of the distance from the best cost to the median.


def predictive_sampling(problem: Problem, knots: Array, rng: np.random.Generator) -> Array:
    outlook = _sampled(problem, knots, rng)
    return np.asarray(outlook.knots[outlook.costs.argmin()])


def mppi(problem: Problem, knots: Array, rng: np.random.Generator) -> Array:
    outlook = _sampled(problem, knots, rng)
    excess = outlook.costs - outlook.costs.min()
    weights = np.exp(-excess / (TEMPERATURE * np.median(excess) + 1e-9))
    return np.tensordot(weights / weights.sum(), outlook.knots, 1)


def _sampled(problem: Problem, knots: Array, rng: np.random.Generator) -> Outlook:
    """The last plan, coming to rest, and pairs of opposite changes from fine to bold."""
    pairs = problem.foresight.candidates // 2 - 1
    lasting = rng.standard_normal((pairs, 1, knots.shape[1]))
    changes = np.linspace(0.3, 1.3, pairs)[:, None, None] * (lasting + 0.6 * rng.standard_normal((pairs, *knots.shape)))
    changes *= problem.noise
    return problem.tried(np.array([knots, 0 * knots, *(knots + changes), *(knots - changes)]))
