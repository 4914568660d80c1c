"""Fingers pressed on a table show in the joints. Find the height that explains them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.sim.physics.simulator import play
from groundtrip.sim.robots.fingertip_heights import fingertip_heights
from groundtrip.sim.twin import Twin
from groundtrip.world.geometry import under_the_elbow
from groundtrip.world.servos.search import MIN_GAIN, noise_of

STEP = 0.003
MOST_RAISED = 0.012  # Above where grasps put the table. Links bend, so encoders see the fingers sink into it.
UNSEEN_GAIN = 0.05  # The share of the error that a table must remove, where no grasp shows one.
REACH = 0.025  # Only motion that brings the fingers this near their lowest is replayed.
CLIP_S = 5
BUDGET_S = 100


def table_by_contact(twin: Twin, episodes: Sequence[Episode]) -> float | None:
    """Raise the table for as long as that predicts the joints better."""
    if not twin.robot.arms:
        return None
    heights = [np.min([fingertip_heights(arm, e.state) for arm in twin.robot.arms], axis=0) for e in episodes]
    lowest = min(rows.min() for rows in heights) if twin.table is None else twin.table
    highest = min(lowest + (REACH if twin.table is None else MOST_RAISED), under_the_elbow(twin.robot, episodes))
    clips = _clips(episodes, [rows < lowest + REACH for rows in heights], twin.fps)
    if not clips or highest < lowest:
        return twin.table
    states = np.concatenate([clip.state for clip in clips])

    def error(table: float | None) -> float:
        commands, starts = [clip.action for clip in clips], [clip.state[0] for clip in clips]
        readings = play(replace(twin, table=table), [twin.nominal] * len(clips), commands, starts)
        return float(noise_of(np.concatenate(readings) - states)[twin.robot.scored].mean())

    table, least = lowest, error(lowest)
    while table + STEP <= highest + 1e-9:
        raised = error(table + STEP)
        if raised > (1 - MIN_GAIN) * least:
            break
        table, least = table + STEP, raised
    return float(table) if twin.table is not None or least < (1 - UNSEEN_GAIN) * error(None) else None


def _clips(episodes: Sequence[Episode], low: Sequence[Array], fps: float) -> list[Episode]:
    """Short pieces that hold low frames, evenly thinned to the budget."""
    clips = []
    for episode, mask in zip(episodes, low, strict=True):
        stop = 0
        for frame in np.flatnonzero(mask):
            if frame >= stop:
                start = max(int(frame) - round(fps), 0)
                stop = start + round(CLIP_S * fps)
                clips.append(episode.cut(start, stop))
    return clips[:: max(math.ceil(len(clips) * CLIP_S / BUDGET_S), 1)]
