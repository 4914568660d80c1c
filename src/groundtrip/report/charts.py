"""Charts of success rates, each as a data URI."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from groundtrip.report.figures import REAL, STOCK, TWIN, png

Scores = Mapping[str, Mapping[str, Any]]  # Counts with their intervals, by name.
COLORS = (TWIN, "#1f4f96", "#3a9a5c", REAL, STOCK, "#9a5cb4", "#b49a2c")


def intervals(series: Mapping[str, Scores]) -> str:
    """A row for each name, and in it a dot with its interval for each series."""
    names = list(dict.fromkeys(name for scores in series.values() for name in scores))
    figure = Figure((8, min(1.2 + len(names) * (0.25 + 0.11 * len(series)), 40)), layout="constrained")
    axes, handles = figure.subplots(), []
    for k, scores in enumerate(series.values()):
        rows = [names.index(name) + 0.7 * ((k + 0.5) / len(series) - 0.5) for name in scores]
        shares, errors = _points(scores)
        handles.append(axes.errorbar(shares, rows, xerr=errors, fmt="o", ms=5, color=COLORS[k % len(COLORS)])[0])
    axes.set_yticks(range(len(names)), [name[:40] for name in names], parse_math=False)
    axes.set(xlim=(-2, 102), ylim=(len(names) - 0.5, -0.5), xlabel="success, %")
    axes.grid(axis="x", color="#e6e6e6")
    if len(series) > 1:
        legend = figure.legend(
            handles, [name[:40] for name in series], loc="outside upper center", ncols=3, frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return png(figure)


def _points(scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    shares = np.array([score["successes"] / max(score["trials"], 1) for score in scores.values()])
    ends = np.array([[score["low"], score["high"]] for score in scores.values()])
    return 100 * shares, 100 * np.abs(ends.T - shares)
