"""From each cell's trials to the study's figures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from groundtrip.arrays import Array
from groundtrip.standin.belt import NOMINAL
from groundtrip.standin.workshop import UNGENERATED
from groundtrip.stats.intervals import counted
from groundtrip.stats.replicates import mean_interval

Runs = Sequence[Sequence[Mapping[str, Any]]]  # One cell's results, by world and training seed.

# Successes in 24 nominal and 26 shifted trials of another robot and policy: Liu et al., arXiv 2610.00821.
PAPER = {"real_only": (16, 10), "ungrounded": (18, 11), "behavior": (20, 14), "world": (21, 17), "both": (23, 20)}
CONTRASTS: dict[str, dict[str, float]] = {
    "world": {"both": 0.5, "world": 0.5, "behavior": -0.5, "ungrounded": -0.5},
    "behavior": {"both": 0.5, "behavior": 0.5, "world": -0.5, "ungrounded": -0.5},
    "interaction": {"both": 1, "ungrounded": 1, "world": -1, "behavior": -1},
    "both_over_real_only": {"both": 1, "real_only": -1},
    "both_10_over_real_100": {"both_10": 1, "real_100": -1},
    "human_over_planner": {"human_25_75": 1, "planner_25_75": -1},
    "human_over_real_100": {"human_25_75": 1, "real_100": -1},
    "planner_over_real_100": {"planner_25_75": 1, "real_100": -1},
}


def score(runs: Runs) -> dict[str, Any]:
    wins, slices = _column(runs, "successes"), _slices(runs)

    def within(chosen: Array) -> dict[str, Any]:
        """Never narrower than the exact interval of one trial for each scenario, which matters near 0 and 1."""
        found, total = mean_interval(wins.astype(float), chosen), int(chosen.sum())
        exact = counted(round(found["mean"] * total), total)
        low, high = max(min(found["low"], exact["low"]), 0.0), min(max(found["high"], exact["high"]), 1.0)
        return {
            "successes": int(wins.sum(axis=1)[chosen].sum()),
            "trials": total * wins.shape[1],
            "low": low,
            "high": high,
        }

    return {
        **within(slices["all"]),
        "slices": {name: within(chosen) for name, chosen in slices.items() if name != "all"},
        "by_world_and_seed": wins.mean(axis=2),
        "real_share": [own[0]["real_share"] for own in runs],
        "failures": dict(Counter(failure for failure in _column(runs, "failures").ravel() if failure).most_common()),
        "style": next((own[0]["style"] for own in runs if "style" in own[0]), None),
    }


def effects(cells: Mapping[str, Runs]) -> dict[str, Any]:
    """Differences in the share of successes, on paired scenarios and training seeds."""
    found = {}
    for name, weights in CONTRASTS.items():
        if set(weights) <= set(cells):
            values = np.sum([weight * _column(cells[cell], "successes") for cell, weight in weights.items()], axis=0)
            slices = _slices(cells[next(iter(weights))])
            found[name] = {part: mean_interval(values, slices[part]) for part in ("all", NOMINAL, "shifted")}
    return found


def paper() -> dict[str, Any]:
    return {name: counted(sum(counts), 50) for name, counts in PAPER.items()}


def _column(runs: Runs, key: str) -> Array:
    return np.array([[one[key] for one in own] for own in runs])


def _slices(runs: Runs) -> dict[str, Array]:
    names = _column(runs, "slices")[:, 0]
    kinds = {str(name): names == name for name in np.unique(names)}
    beyond = {"beyond generation": np.isin(names, UNGENERATED)} if kinds.keys() & UNGENERATED else {}
    return {"all": names != "", NOMINAL: kinds.pop(NOMINAL), "shifted": names != NOMINAL, **beyond, **kinds}
