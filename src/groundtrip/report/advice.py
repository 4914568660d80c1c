"""A page that ranks changes by their gain, and shows those that can be seen."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from groundtrip.diagnose.advice.bench import openings
from groundtrip.diagnose.advice.setup import Setup
from groundtrip.evaluate.trials import Evaluation, draw_scenarios
from groundtrip.report.figures import REAL, STOCK, TWIN, png
from groundtrip.report.overview import Overview
from groundtrip.report.pages import page
from groundtrip.sim.twin_rig import TwinRig

Row = Mapping[str, Any]
COLORS = {"helps": "#3a9a5c", "hurts": "#c0392b", "no difference": "#8a8a93"}
DOTS = "Each dot is where the first item starts in a trial."
SIZE = (420, 320)


def advice_report(summary: Row, setup: Setup, changed: Mapping[str, Setup]) -> str:
    rows = summary["changes"]
    pictures = [(row, _before_and_after(row, setup, changed[row["name"]])) for row in rows]
    shown = [(row["name"], picture, DOTS * ("fixture" in row["change"])) for row, picture in pictures if picture]
    return page("advice.html", advice=summary, gains=_gains(rows), worlds=_worlds(rows[:3]), pictures=shown)


def _gains(rows: Sequence[Row]) -> str:
    figure = Figure((8, 0.9 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(0, color=REAL, linewidth=0.8)
    for place, row in enumerate(rows):
        axes.plot([100 * row["low"], 100 * row["high"]], [place, place], color=COLORS[row["verdict"]])
        axes.plot(100 * row["gain"], place, "o", color=COLORS[row["verdict"]])
    axes.set_yticks(range(len(rows)), [row["name"][:44] for row in rows], parse_math=False)
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="success gained in the twin, points")
    axes.grid(axis="x", color="#e6e6e6")
    return png(figure)


def _worlds(rows: Sequence[Row]) -> str:
    figure = Figure((9, 2.8), layout="constrained")
    for axes, row in zip(figure.subplots(1, len(rows), sharey=True, squeeze=False)[0], rows, strict=True):
        for key, label, color in (("by_world_before", "before", STOCK), ("by_world", "after", TWIN)):
            axes.plot(100 * np.sort(row[key]), "o-", color=color, markersize=3, label=label)
        axes.set_title(row["name"][:36], fontsize=10, parse_math=False)
        axes.set(ylim=(-4, 104), xticks=[], xlabel="worlds, worst first")
    figure.axes[0].set_ylabel("success, %")
    figure.axes[0].legend(frameon=False)
    return png(figure)


def _before_and_after(row: Row, before: Setup, after: Setup) -> str | None:
    sets = row["change"].keys()
    if sets & {"camera", "plain_background", "second_camera"}:
        draw = _draw_cameras
    elif sets & {"chamfer", "fixture"}:
        draw = _draw_opening if "chamfer" in sets else _draw_starts
    else:
        return None
    figure = Figure((8, 3.5), layout="constrained")
    for axes, setup, title in zip(figure.subplots(1, 2), (before, after), ("before", "after"), strict=True):
        draw(axes, setup)
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    return png(figure)


def _draw_cameras(axes: Any, setup: Setup) -> None:
    rig = TwinRig(setup.twin, setup.task)
    rig.reset(draw_scenarios(setup.task, Evaluation(1, 0.0), rig.grippers))
    pictures = rig.pictures(list(setup.twin.cameras))
    axes.imshow(np.hstack([batch[0] for batch in pictures.values()]))


def _draw_starts(axes: Any, setup: Setup) -> None:
    """The scene, with a dot where the first item starts in each of some trials."""
    scenarios = draw_scenarios(setup.task, Evaluation(40, 0.0), ())
    overview = Overview(TwinRig(setup.twin, setup.task), scenarios[0], SIZE)
    overview.close_in(np.mean([scenario.items[0].position for scenario in scenarios], axis=0), 0.12)
    axes.imshow(overview.picture(overview.start))
    pixels = overview.camera.project(np.array([scenario.items[0].position for scenario in scenarios]))
    axes.plot(*pixels[:, :2].T, ".", color=REAL, markersize=3)


def _draw_opening(axes: Any, setup: Setup) -> None:
    rig, [scenario] = TwinRig(setup.twin, setup.task), draw_scenarios(setup.task, Evaluation(1, 0.0), ())
    opening = openings(setup.task)[0]
    overview = Overview(rig, scenario, SIZE)
    overview.close_in(scenario.values[f"{opening.name}.pose"][:3], 3 * float(opening.half_size.max()))
    axes.imshow(overview.picture(overview.start))
