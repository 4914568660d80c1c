"""Try a setup in the same worlds and scenarios as every other, and say what it gains and costs."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special
from scipy.spatial.distance import pdist

from groundtrip.arrays import Array
from groundtrip.data.episode import OBJECTS
from groundtrip.diagnose.advice.setup import Setup
from groundtrip.evaluate.trials import Evaluation, evaluate_policies
from groundtrip.rig.loop import Rollout
from groundtrip.sim.sensors.objects import FIELDS, RISE, XY
from groundtrip.sim.twin import Twin, World
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.stats.intervals import ALPHA

WORLDS = 20
AT_REST = 0.004  # Meters from where an item ends.
LEAST_TRAINING_NOISE = 0.02  # The deviation of success between seeds of training.


@dataclass(frozen=True, eq=False)
class Tried:
    successes: Array  # For each trial; a share, where several policies stand for one.
    worlds: Array  # The number of each trial's.
    costs: dict[str, float | None]  # Of the trials that succeed.

    @property
    def by_world(self) -> list[Array]:
        return [self.successes[self.worlds == world] for world in np.unique(self.worlds)]

    @property
    def spread(self) -> float:
        """The deviation of success between the worlds, less what their few trials alone would scatter."""
        groups = [group for group in self.by_world if len(group) > 1]
        if len(groups) < 2:
            return 0.0
        chance = np.mean([group.var(ddof=1) / len(group) for group in groups])
        return float(np.sqrt(max(np.var([group.mean() for group in groups], ddof=1) - chance, 0)))


def tried(name: str, setup: Setup, settings: Evaluation, executor: Executor | None) -> Tried:
    make_rig = partial(TwinRig, setup.twin, setup.task, world_of=partial(_world, setup.twin))
    results = evaluate_policies({name: setup.policy}, make_rig, setup.task, settings, executor=executor).rollouts[name]
    won = [one for one in results if one.outcome.success]
    starts = np.array([one.scenario.items[0].position[:2] for one in won if one.scenario.items])
    errors = [one.outcome.error for one in won if np.isfinite(one.outcome.error)]
    costs = {
        "reach_cm": 100 * float(np.quantile(pdist(starts[:400]), 0.95)) if len(starts) > 4 else None,
        "seconds": float(np.median([_frames_until_rest(one) for one in won])) / setup.twin.fps if won else None,
        "error_mm": 1000 * float(np.median(errors)) if errors else None,
    }
    successes, seeds = np.array([(one.outcome.success, one.scenario.seed) for one in results]).T
    return Tried(successes.astype(float), seeds % WORLDS, costs)


def _frames_until_rest(result: Rollout) -> int:
    """Until the items are where they end."""
    objects = result.episode.extras[OBJECTS].reshape(len(result.episode), -1, len(FIELDS))
    places = np.dstack([objects[..., XY], objects[..., RISE]])
    return int(np.flatnonzero((np.linalg.norm(places - places[-1], axis=2) > AT_REST).any(axis=1)).max(initial=0))


def _world(twin: Twin, seed: int) -> World:
    """One of a few. Its sensors' errors are the trial's own."""
    return replace(twin.miscalibrated(1 + seed % WORLDS), seed=seed)


def pooled(repeats: Sequence[Tried]) -> tuple[Tried, float]:
    """Policies that differ only in their seed as one, and the deviation that a seed alone brings."""
    first, second = repeats
    apart = first.successes - second.successes
    variance = (apart.mean() ** 2 - apart.var() / len(apart)) / 2
    noise = float(np.sqrt(max(variance, LEAST_TRAINING_NOISE**2)))
    return replace(first, successes=(first.successes + second.successes) / 2), noise


def gain(after: Tried, before: Tried, comparisons: int, training_noise: float = 0.0) -> dict[str, Any]:
    """The intervals of all the comparisons hold together. Trials in one world may err alike, so both are tried."""
    gains = after.successes - before.successes
    by_trial = np.var(np.append(gains, [-1, 1])) / (len(gains) + 2)  # The two added keep a tie from seeming certain.
    sums = np.bincount(after.worlds, gains - gains.mean())
    by_world = np.square(sums).sum() / len(gains) ** 2 * WORLDS / (WORLDS - 1)
    deviation = np.sqrt(max(by_trial, by_world) + 1.5 * training_noise**2)
    half = float(-special.stdtrit(WORLDS - 1, ALPHA / 2 / comparisons) * deviation)
    mean, usual = float(gains.mean()), float(before.successes.mean())
    pairs = {name: (value, before.costs[name]) for name, value in after.costs.items()}
    return {
        "verdict": "no difference" if abs(mean) <= half else "helps" if mean > 0 else "hurts",
        "gain": mean,
        "low": max(mean - half, -usual),
        "high": min(mean + half, 1 - usual),
        "deviation": float(deviation),
        "success": float(after.successes.mean()),
        "success_before": usual,
        "spread": after.spread,
        "spread_before": before.spread,
        "by_world": [float(group.mean()) for group in after.by_world],
        "by_world_before": [float(group.mean()) for group in before.by_world],
        "costs": {name: None if new is None or old is None else new - old for name, (new, old) in pairs.items()},
    }
