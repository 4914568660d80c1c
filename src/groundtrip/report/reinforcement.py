"""A page with the curves of reinforcement learning, and pictures of the trials that followed it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import uniform_filter1d

from groundtrip.arrays import Array
from groundtrip.report.figures import STOCK, TWIN, png
from groundtrip.report.pages import page
from groundtrip.report.preview import strip
from groundtrip.rig.loop import Rollout
from groundtrip.rig.scenario import COMMAND
from groundtrip.sim.sensors.builtin import QPOS
from groundtrip.sim.twin_rig import TwinRig

if TYPE_CHECKING:
    from groundtrip.policy.reinforcement.rounds import Round

TITLE = "Reinforced policy"
MOST_STRIPS = 6


def reinforcement_report(
    summary: Mapping[str, Any], rounds: Sequence["Round"], score_name: str, rig: TwinRig, trials: Sequence[Rollout]
) -> str:
    """It shows one trial of each outcome. They must have recorded their poses."""
    examples = {result.outcome.failure: result for result in sorted(trials, key=_commanded_speed)}
    shown = sorted(examples.items(), key=lambda pair: pair[0] or "")[:MOST_STRIPS]
    strips = [(_caption(result), strip(rig, result.scenario, _moments(rig, result))) for _, result in shown]
    return page("reinforcement.html", title=TITLE, summary=summary, curves=_curves(rounds, score_name), strips=strips)


def _commanded_speed(result: Rollout) -> float:
    return float(np.linalg.norm(result.scenario.values.get(COMMAND, np.zeros(3))[:2]))


def _caption(result: Rollout) -> str:
    caption = result.outcome.failure or "Success"
    if COMMAND in result.scenario.values:
        caption += ", when told {:.2f} m/s ahead, {:.2f} left and {:.2f} rad/s".format(*result.scenario.values[COMMAND])
        caption += f": {result.outcome.error:.2f} m/s off" if np.isfinite(result.outcome.error) else ""
    return caption


def _moments(rig: TwinRig, result: Rollout) -> Array:
    """Five, evenly spaced along the motion. A robot that walks off is kept in the middle."""
    poses = result.episode.extras[QPOS]
    moved = np.cumsum(np.linalg.norm(np.diff(poses, axis=0, prepend=poses[:1]), axis=1))
    moments = poses[[*np.searchsorted(moved, np.linspace(0, moved[-1], 5)[:-1]), -1]]
    if base := rig.twin.robot.free_base:
        moments[:, rig.model.joint(base).qposadr[0] + np.arange(2)] = 0
    return np.asarray(moments)


def _curves(rounds: Sequence["Round"], score_name: str) -> str:
    figure = Figure((9, 2.8), layout="constrained")
    series = {"reward in an episode": [one.reward for one in rounds], score_name: [one.score for one in rounds]}
    numbers = np.arange(1, len(rounds) + 1)
    for axes, (name, values) in zip(figure.subplots(1, 2), series.items(), strict=True):
        axes.plot(numbers, values, ".", color=STOCK, markersize=3)
        axes.plot(numbers, uniform_filter1d(values, 1 + len(rounds) // 20), color=TWIN)
        axes.set_xlabel("round")
        axes.locator_params(axis="x", integer=True)
        axes.set_title(name, fontsize=10)
    return png(figure)
