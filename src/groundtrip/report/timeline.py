"""Pictures of where a policy's steps lay, and what they moved like."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from groundtrip.arrays import Array
from groundtrip.diagnose.attribution import Steps
from groundtrip.report.figures import REAL, STOCK, TWIN, png

KINDS = {
    "inside, like real": "#1f4f96",
    "inside, like sim": "#f3b98f",
    "outside, like real": "#9fc0ea",
    "outside, like sim": "#c8480f",
}
MOST_ROWS = 60


def timeline(steps: Sequence[Steps], numbers: Sequence[int], outcomes: Sequence[bool] | None, fps: float) -> str:
    steps = steps[:MOST_ROWS]
    grid = np.full((len(steps), max(len(one.inside) for one in steps)), np.nan)
    for row, one in zip(grid, steps, strict=True):
        row[: len(one.inside)] = 2 * ~one.inside + one.like_sim
    figure = Figure((9, 1.3 + 0.14 * len(steps)), layout="constrained")
    axes, extent = figure.subplots(), (0, grid.shape[1] / fps, len(steps) - 0.5, -0.5)
    axes.imshow(
        grid, ListedColormap(list(KINDS.values())), vmin=0, vmax=3, aspect="auto", interpolation="none", extent=extent
    )
    axes.hlines(np.arange(len(steps)) + 0.5, *extent[:2], color="white", linewidth=1.5)
    labels = [f"{'failed  ' if outcomes and not outcomes[k] else ''}{numbers[k]}" for k in range(len(steps))]
    axes.set_yticks(range(len(steps)), labels, fontsize=7)
    axes.set(xlabel="seconds", ylabel="rollout")
    figure.legend(
        handles=[Patch(color=color, label=name) for name, color in KINDS.items()],
        loc="outside upper center",
        ncols=4,
        frameon=False,
    )
    return png(figure)


def embedding(demos: Mapping[str, Array], steps: Sequence[Steps]) -> str:
    figure = Figure((8, 5.5), layout="constrained")
    axes = figure.subplots()
    points, inside = (np.concatenate([getattr(one, name)[::3] for one in steps]) for name in ("points", "inside"))
    for name, own, color, size in (
        ("simulated demos", demos["sim"], "#d5d5d5", 6),
        ("real demos", demos["real"], REAL, 5),
        ("rollouts, inside", points[inside], STOCK, 5),
        ("rollouts, outside", points[~inside], TWIN, 5),
    ):
        axes.scatter(own[:, 0], own[:, 1], s=size, c=color, linewidths=0, label=name)
    axes.set(xticks=[], yticks=[])
    figure.legend(loc="outside upper center", ncols=4, frameon=False, markerscale=3)
    return png(figure)
