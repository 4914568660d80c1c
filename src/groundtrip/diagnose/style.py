"""Measure how a set of demos moves, beside another."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.distance import cdist

from groundtrip.arrays import Array, about_z, arc_length, ease
from groundtrip.data.episode import Episode
from groundtrip.data.grasps import Closing, copies_state
from groundtrip.diagnose.two_sample import auc
from groundtrip.sim.robots.events import events_of
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.twin import Twin

MOST_EPISODES = 300
MOVING = 0.01  # Meters a second at the tool.
PAUSE_S = 0.2
MEASURES = (
    *("duration_s", "tool_speed_m_s", "peak_tool_speed_m_s", "smoothness_sparc", "pauses", "paused_share"),
    *("directness", "approach_deg", "hand_tilt_deg", "opening_mm", "grip_mm", "predictability", "legibility"),
)  # fmt: skip


def compare_styles(
    twin: Twin, a: Sequence[Episode], b: Sequence[Episode], reference: Sequence[Episode], seed: int
) -> dict[str, Any]:
    """Episodes are in the twin's angles. The halves of `reference` show what score one style gets against itself."""
    a, b = a[:MOST_EPISODES], b[:MOST_EPISODES]
    paths_a, paths_b = (np.array([_path(episode) for episode in side]) for side in (a, b))
    scale = np.degrees(1) / np.sqrt(paths_a.shape[1])
    within = cdist(paths_b, paths_b) + np.diag(np.full(len(b), np.inf))
    return {
        "auc": auc(a, b, seed),
        "reference_auc": auc(reference[0::2], reference[1::2], seed),
        "nearest_deg": {
            "a_to_b": float(scale * np.median(cdist(paths_a, paths_b).min(axis=1))),
            "b_to_b": float(scale * np.median(within.min(axis=1))),
        },
        "a": describe(twin, a),
        "b": describe(twin, b),
    }


def describe(twin: Twin, episodes: Sequence[Episode]) -> dict[str, Any]:
    """The median of each measure, and the area that the grasps cover."""
    values: dict[str, list[float]] = defaultdict(list)
    grasps: dict[int, list[Array]] = defaultdict(list)
    copied, arms = copies_state(episodes), twin.robot.need_arms()
    for episode in episodes:
        tools = [arm.poses(episode.state)[0] for arm in arms]
        found = list(_of_motion(max(tools, key=lambda path: arc_length(path)[-1]), twin.fps))
        for number, event in events_of(twin.robot, episode, copied):
            if event.kind == "carry" and arc_length(tools[number][event.grasp : event.release + 1])[-1] > 0.01:
                found += _of_carry(arms[number], episode, event, twin.fps)
                grasps[number].append(tools[number][event.grasp, :2])
        for name, value in found:
            values[name].append(value)
    medians = {name: float(np.median(values[name])) if values[name] else None for name in MEASURES}
    return {"episodes": len(episodes), **medians, "grasp_area_cm2": 1e4 * sum(map(_area, grasps.values()))}


def _of_motion(tool: Array, fps: float) -> Iterator[tuple[str, float]]:
    """Measured from the first movement to the last."""
    span = max(1, round(0.1 * fps))
    speed = np.linalg.norm(tool[span:] - tool[:-span], axis=1) * fps / span
    if not len(moving := np.flatnonzero(speed > MOVING)):
        return
    rests = np.diff(moving) - 1
    rests = rests[rests >= PAUSE_S * fps]
    yield "duration_s", (np.ptp(moving) + 1) / fps
    yield "tool_speed_m_s", speed[moving].mean()
    yield "peak_tool_speed_m_s", speed.max()
    yield "pauses", len(rests)
    yield "paused_share", rests.sum() / (np.ptp(moving) + 1)


def _of_carry(arm: Arm, episode: Episode, event: Closing, fps: float) -> Iterator[tuple[str, float]]:
    tool, axes = arm.poses(episode.state)
    path, before = tool[event.grasp : event.release + 1], tool[event.grasp :: -1]
    chord, length = path[-1] - path[0], arc_length(path)[-1]
    yield "directness", float(np.linalg.norm(chord) / length)
    yield "smoothness_sparc", _sparc(np.diff(arc_length(path)), fps)
    yield "hand_tilt_deg", np.degrees(np.arccos(np.clip(-axes[event.grasp, 2, 0], -1, 1)))
    yield "grip_mm", 1000 * float(arm.gap(event.stall))
    if len(far := np.flatnonzero(np.linalg.norm(before - before[0], axis=1) > 0.03)):
        came_from = before[far[0]] - before[0]
        yield "approach_deg", np.degrees(np.arccos(came_from[2] / np.linalg.norm(came_from)))
        yield (
            "opening_mm",
            1000 * float(arm.gap(episode.state[event.grasp - far[0] : event.grasp + 1, arm.gripper].max())),
        )
    expected = path[0] + np.outer(ease(np.linspace(0, 1, len(path))), chord)
    yield (
        "predictability",
        float(np.exp(-np.linalg.norm(path - expected, axis=1).mean() / max(np.linalg.norm(chord), 0.01))),
    )
    yield "legibility", _legibility(path)


def _legibility(path: Array) -> float:
    """The share of the carry that is left once its heading singles out its goal from rivals 20 degrees to each side."""
    made, chord = (path - path[0])[:, :2], path[-1] - path[0]
    goals = np.array([about_z(turn) @ chord for turn in np.radians([0, -20, 20])])[:, :2]
    told = (np.argmin(cdist(made, goals), axis=1) == 0) & (np.linalg.norm(made, axis=1) > 0.1 * np.linalg.norm(chord))
    return float(np.logical_and.accumulate(told[::-1]).mean())


def _sparc(speed: Array, fps: float) -> float:
    """The spectral arc length of a speed profile: about -1.4 for one smooth stroke, and lower for each added one."""
    spectrum = np.abs(np.fft.rfft(speed, size := 16 * len(speed)))
    spectrum = spectrum[np.fft.rfftfreq(size, 1 / fps) <= 10] / spectrum.max()
    spectrum = spectrum[: np.flatnonzero(spectrum >= 0.05)[-1] + 1]
    return -float(np.hypot(1 / max(len(spectrum) - 1, 1), np.diff(spectrum)).sum())


def _path(episode: Episode) -> Array:
    """The commands at 100 even steps along their way, so that timing does not count."""
    travel = arc_length(episode.action)
    return np.concatenate([np.interp(np.linspace(0, travel[-1], 100), travel, column) for column in episode.action.T])


def _area(points: list[Array]) -> float:
    try:
        return float(ConvexHull(points).volume)
    except QhullError:
        return 0.0
