"""Intervals for results that vary with both the training seed and the scenario."""

import numpy as np
from scipy import stats

from groundtrip.arrays import Array
from groundtrip.stats.intervals import ALPHA


def mean_interval(values: Array, counted: Array) -> dict[str, float]:
    """The mean of (worlds, seeds, scenarios) values over the (worlds, scenarios) that count, with a 95% interval.

    The worlds are taken as given. The variances from seeds and from scenarios are added, with Satterthwaite's degrees
    of freedom. That counts their interaction twice, and so errs on the wide side.
    """
    parts = []  # Variances of the mean, each with its degrees of freedom.
    for world, chosen in zip(values, counted, strict=True):
        for means in (world[:, chosen].mean(axis=axis) for axis in (0, 1) if chosen.any()):
            if len(means) > 1:
                parts.append((means.var(ddof=1) / len(means) * (chosen.sum() / counted.sum()) ** 2, len(means) - 1))
    mean = float(values.mean(axis=1)[counted].mean())
    variance = sum(part for part, _ in parts)
    freedom = variance**2 / sum(part**2 / count for part, count in parts) if variance else np.inf
    # What never showed in n scenarios may still happen in a share of about 3.7 / n.
    half = float(max(stats.t.ppf(1 - ALPHA / 2, freedom) * np.sqrt(variance), -np.log(ALPHA / 2) / counted.sum()))
    return {"mean": mean, "low": mean - half, "high": mean + half}
