"""Do the failures start where no demo does, and what should be recorded next?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import fclusterdata

from groundtrip.arrays import Array
from groundtrip.data.episode import OBJECTS, Episode
from groundtrip.diagnose.checks import Check
from groundtrip.diagnose.sightings import SEEN_START
from groundtrip.sim.sensors import objects
from groundtrip.sim.twin import Twin
from groundtrip.tasks.regions import Region
from groundtrip.world.objects.tracking import belt_velocities

SLACK = np.array([0.003, 0.001, 0.003])  # Of place and width in meters, and of speed in meters a second.
SEEN_SLACK = 0.008  # Of a place that a camera showed.
AXES = ("place", "width", "speed")
LEAST_FAILURES = 5
ASSUMED_SUCCESSES = 3  # Among the trials inside, so that a few unlucky ones do not decide.
FEWEST_COVERED = 2
CLUSTER = 0.04


def starts_are_known(episode: Episode) -> bool:
    return OBJECTS in episode.extras or SEEN_START in episode.extras


def known_starts(twin: Twin, episodes: Sequence[Episode], won: Sequence[bool]) -> tuple[Array, Array]:
    """The `conditions` of the rollouts whose starts are known, and whether each of those failed."""
    known = [number for number, episode in enumerate(episodes) if starts_are_known(episode)]
    tried = conditions(twin, [episodes[number] for number in known]) if known else np.empty((0, 2))
    return tried, ~np.array(won, bool)[known]


def conditions(twin: Twin, episodes: Sequence[Episode]) -> Array:
    """(N, 4) the first item's x, y, width and speed at each episode's start. A camera gives only the first two."""
    if OBJECTS not in episodes[0].extras:
        return np.array([episode.extras[SEEN_START][0] for episode in episodes])
    firsts = np.array([episode.extras[OBJECTS][0] for episode in episodes])
    speeds = np.linalg.norm(belt_velocities(episodes, twin.fps), axis=1) if twin.belt else np.zeros(len(episodes))
    return np.column_stack([firsts[:, objects.XY], firsts[:, objects.WIDTH], speeds])


def beyond(tried: Array, shown: Array) -> Array:
    """(N, 3) whether each tried condition lies outside the shown ones, in each of `AXES` that it has."""
    if tried.shape[1] == 2:
        return Region(shown[:, :2]).beyond(tried)[:, None] > SEEN_SLACK
    others = np.abs(tried[:, 2:] - np.clip(tried[:, 2:], shown[:, 2:].min(axis=0), shown[:, 2:].max(axis=0)))
    return np.column_stack([Region(shown[:, :2]).beyond(tried[:, :2]), others]) > SLACK


def covered(twin: Twin, episodes: Sequence[Episode], shown: Array) -> Sequence[Episode]:
    """Without the rollouts that are known to start outside what was shown, if that leaves any to speak of."""

    def is_outside(episode: Episode) -> bool:
        return starts_are_known(episode) and bool(beyond(conditions(twin, [episode]), shown).any())

    inside = [episode for episode in episodes if not is_outside(episode)]
    return inside if len(inside) >= FEWEST_COVERED else episodes


def coverage_check(tried: Array, shown: Array, failed: Array) -> Check:
    """It fires when most failures lie outside, and trials there fail more often than those inside."""
    out = beyond(tried, shown)
    outside, count = out.any(axis=1), int((out.any(axis=1) & failed).sum())
    inside_rate = failed[~outside].sum() / ((~outside).sum() + ASSUMED_SUCCESSES)
    axes = [name for name, column in zip(AXES, out[failed].T, strict=False) if column.sum() > count / 3]
    text = f"{count} of {failed.sum()} failures start where no real or simulated demo does"
    text += f" (in {' and '.join(axes)})" if count else ""
    text += f"; {(failed & ~outside).sum()} of the {(~outside).sum()} trials inside fail."
    strength = min(
        count / LEAST_FAILURES,
        2 * count / max(failed.sum(), 1),
        count / max(outside.sum(), 1) / (2 * inside_rate + 0.1),
    )
    return Check(
        "coverage",
        "coverage",
        float(strength),
        text,
        {"outside": int(outside.sum()), "failed_outside": count, "axes": axes},
    )


def collection_plan(twin: Twin, tried: Array | None, failed: Array) -> dict[str, Any]:
    """Real demos to record: two for each failure, around where the failures began."""
    total = int(np.clip(2 * failed.sum(), 10, 50))
    if tried is None:
        groups: list[dict[str, Any]] = [
            {"name": "failures", "demos": total, "where": "the starts of the failed trials"}
        ]
    else:
        rows = tried[failed]
        labels = fclusterdata(rows[:, :2], CLUSTER, "distance", method="complete") if len(rows) > 1 else np.ones(1)
        if twin.sensor and rows.shape[1] > 2:
            rows = np.column_stack([twin.sensor.actual(rows[:, :2]), rows[:, 2:]])
        parts = sorted((rows[labels == label] for label in np.unique(labels)), key=len, reverse=True)[:5]
        groups = [_group(k + 1, own, max(3, round(total * len(own) / len(rows)))) for k, own in enumerate(parts)]
    groups.append({"name": "check", "demos": 5, "where": "the same starts, on another day"})
    return {
        "demos": sum(group["demos"] for group in groups),
        "groups": groups,
        "conditions": "Keep the cameras, light and calibration as deployed, and show how to recover.",
        "hold_out": "group=check",
    }


def _group(number: int, rows: Array, demos: int) -> dict[str, Any]:
    x, y, *tracked = np.array([rows.min(axis=0), rows.max(axis=0)]).T
    where = "{:.0f} to {:.0f} cm ahead, {:.0f} to {:.0f} cm to the left".format(*100 * x, *100 * y)
    group = {"name": f"group{number}", "demos": demos, "where": where, "x_m": x, "y_m": y}
    if not tracked:
        return group
    width, speed = tracked
    where += ", objects {:.0f} to {:.0f} mm wide".format(*1000 * width)
    where += ", belt at {:.1f} to {:.1f} cm/s".format(*100 * speed) if speed.any() else ""
    return group | {"where": where, "width_m": width, "speed_m_s": speed}
