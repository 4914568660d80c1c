"""Pinch a rope or a cloth at one place, and lead it: to a point, along a line, or over itself."""

import numpy as np

from groundtrip.arrays import Array, about_z, wrap
from groundtrip.behavior.planning.hand import CAREFUL, UP, Hand, Motion, NoPlanError
from groundtrip.behavior.planning.skills.grasp import PITCHES, Grasp, hand_axes, let_go, pinch, pointing, take
from groundtrip.tasks.entities import Solid
from groundtrip.tasks.loose_goals import Along, points_of
from groundtrip.tasks.stages import Stage

SKIMMING = 0.006  # How far above the table a rope's end is led.
ARCH = 0.42  # The height of a fold, over its length. At a half it would pull at the crease.


def lead(hand: Hand, stage: Stage) -> Motion:
    assert stage.lead is not None
    start, [end] = hand.pose_of(stage.part)[0], stage.lead.target(hand.signals)
    heading = _closing_heading(hand, stage, end - start)
    points, turns = _swung(stage.lead, end, heading) if isinstance(stage.lead, Along) else _arched(start, end)
    grasp, path = _grasp_and_path(hand, stage, heading, points, turns)
    yield from take(hand, stage.part, grasp)
    yield from hand.move(path, CAREFUL)
    yield from hand.wait()
    yield from let_go(hand, stage.part)


def _closing_heading(hand: Hand, stage: Stage, travel: Array) -> float:
    """Across a rope, and on a cloth the way that it goes."""
    assert stage.entity is not None
    if stage.entity.matter == "cloth":
        return float(np.arctan2(travel[1], travel[0]))
    [points], vertex = points_of(hand.signals, stage.entity.name), stage.entity.vertex_of(stage.part)
    x, y, _ = points[min(vertex + 1, len(points) - 1)] - points[max(vertex - 1, 0)]
    return float(np.arctan2(y, x) + np.pi / 2)


def _arched(start: Array, end: Array) -> tuple[Array, Array]:
    """Points for the part, and how far the hand has turned at each."""
    angles = np.linspace(0, np.pi, 9)[1:]
    heights = ARCH * np.linalg.norm(end - start) * np.sin(angles)
    return start + np.outer((1 - np.cos(angles)) / 2, end - start) + np.outer(heights, UP), 0 * angles


def _swung(goal: Along, end: Array, heading: float) -> tuple[Array, Array]:
    """A trailing rope cuts every corner. So it is drawn out straight, and then wrapped round one corner at a time."""
    steps = np.diff(goal.line, axis=0)
    lengths, bearings = np.linalg.norm(steps, axis=1), np.unwrap(np.arctan2(steps[:, 1], steps[:, 0]))
    ends = goal.line[:-1] + steps * (np.cumsum(lengths[::-1])[::-1] / lengths)[:, None]
    corners = np.vstack([goal.line[0] + np.outer([0.3, 0.65], ends[0] - goal.line[0]), ends])
    turns = np.append([0, 0], bearings - bearings[0]) + wrap(bearings[0] + np.pi / 2 - heading, np.pi)
    return np.column_stack([corners, np.full(len(corners), end[2] + SKIMMING)]), turns


def _grasp_and_path(hand: Hand, stage: Stage, heading: float, points: Array, turns: Array) -> tuple[Grasp, Array]:
    hand.look()
    centre, present = hand.pose_of(stage.part)[0], hand.arm.poses(hand.angles)[1][:, 2]
    closings = sorted(np.outer([1, -1], about_z(heading)[:, 0]), key=lambda closing: -closing @ present)
    failure = "no grasp within reach"
    for pitch in PITCHES[:3]:
        for closing in closings:
            axes = hand_axes(pointing(hand.arm.azimuth(centre), pitch), closing)
            grasp = None if axes is None else pinch(hand, Solid(centre, np.eye(3), stage.part.vertices), axes)
            if grasp is None:
                continue
            if (path := _path(hand, grasp.closed, centre, points, turns)) is not None:
                return grasp, path
            failure = "goal out of reach"
    raise NoPlanError(failure)


def _path(hand: Hand, closed: Array, centre: Array, points: Array, turns: Array) -> Array | None:
    tool, axes = hand.arm.poses(closed)
    rows, held = [closed], axes.T @ (centre - tool)
    for point, turn in zip(points, turns, strict=True):
        wanted = about_z(turn) @ axes
        angles = hand.solve(rows[-1], point, wanted, held)
        if angles is None or hand.arm.poses(angles)[1][:, 2] @ wanted[:, 2] < np.cos(np.radians(30)):
            return None
        rows.append(angles)
    return np.array(rows[1:]) if hand.clearance(np.array(rows[1:])) > 0 else None
