"""Carry one thing with both hands, each at its own end."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from groundtrip.arrays import Array, about_z
from groundtrip.behavior.planning.hand import CAREFUL, CLEARANCE, UP, Hand, Motion, NoPlanError, SurpriseError, unless
from groundtrip.behavior.planning.skills.carry import stays_in_the_air
from groundtrip.behavior.planning.skills.grasp import grasps, let_go, take
from groundtrip.behavior.planning.skills.hand_over import by_its_end
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.tasks.entities import Part, quaternion_of
from groundtrip.tasks.probe import OTHER_ARM, ROBOT
from groundtrip.tasks.stages import Stage

LIFTS = (0.025, 0.05, 0.1)  # Over the higher of its start and its goal.
MOST_GRASPS = 6
STEPS = 4  # Poses on each straight stretch.


def carry_together(hand: Hand, stage: Stage) -> Motion:
    arms = hand.twin.robot.arms
    with suppress(SurpriseError):
        for own, other in (arms, arms[::-1]):
            hand.arm = own
            found = islice(grasps(hand, _own_end(hand, stage, own, other)), MOST_GRASPS)
            grasp = min(found, key=lambda grasp: round(grasp.width, 2), default=None)  # Across a handle, not along it.
            if grasp is None:
                raise NoPlanError("no grasp within reach")
            yield from take(hand, stage.part, grasp)
        yield from unless(_has_slipped(hand, stage.part), _bring(hand, stage))
        if stays_in_the_air(hand, stage):
            return
    for arm in arms:
        hand.arm = arm
        yield from let_go(hand, stage.part)


def _own_end(hand: Hand, stage: Stage, own: Arm, other: Arm) -> Part:
    """The part with only the handles on that arm's side, or with only its end where it has none."""
    part, end = stage.part, by_its_end(hand, stage, own, other).part
    outward = end.solids[0].centre
    handles = tuple(solid for solid in part.solids if solid.centre @ outward > 0.6 * outward @ outward)
    return replace(part, solids=handles) if handles else end


def _bring(hand: Hand, stage: Stage) -> Motion:
    """Up, across and down. The way down is planned from where the load has sagged to."""
    start = hand.pose_of(stage.part)[0]
    target = stage.place.target(hand.signals)[0] if stage.place else start
    turn = float(stage.alignment.turn(hand.signals)[0]) if stage.alignment else 0.0
    acrosses = [np.append(target[:2], max(start[2], target[2]) + lift) - start for lift in LIFTS]
    across = next((shift for shift in acrosses if _is_clear(hand, stage, shift, turn)), acrosses[-1])
    yield from hand.move(_along(hand, start, [(across * UP, 0.0), (across, turn)]), CAREFUL)
    for arm in hand.twin.robot.arms:
        hand.arm = arm
        yield from hand.steady()
    now = hand.pose_of(stage.part)[0]
    turn = float(stage.alignment.turn(hand.signals)[0]) if stage.alignment else 0.0
    yield from hand.arrive(stage, _along(hand, now, [(target - now, turn)]))
    yield from hand.wait()


def _is_clear(hand: Hand, stage: Stage, across: Array, turn: float) -> bool:
    """Whether the thing meets nothing on its level way."""
    assert stage.entity is not None
    start, resting = hand.pose_of(stage.part)
    gaps = []
    hand.look()
    for share in np.linspace(0, 1, 2 * STEPS):
        pose = np.append(start + across * [share, share, 1], quaternion_of(about_z(share * turn) @ resting))
        hand.probe.set_part_pose(stage.entity, stage.part, pose)
        gaps.append(hand.probe.clearance([stage.entity.name], [ROBOT, OTHER_ARM]))
    hand.look()
    return min(gaps) > CLEARANCE


def _has_slipped(hand: Hand, part: Part) -> Callable[[], bool]:
    """From where it hangs between the hands now."""

    def hanging() -> Array:
        tools = [arm.poses(hand.measured)[0] for arm in hand.twin.robot.arms]
        return np.asarray(hand.pose_of(part)[0] - np.mean(tools, axis=0))

    first = hanging()
    return lambda: bool(np.linalg.norm(hanging() - first) > 0.02)


def _along(hand: Hand, centre: Array, corners: list[tuple[Array, float]]) -> Array:
    """(K, J) poses that move both hands as one body: by each shift, and by each turn about the thing's centre."""
    arms, limits = hand.twin.robot.arms, hand.twin.command_range([])
    tools = [arm.poses(hand.angles) for arm in arms]
    moves = np.array([[0, 0, 0, 0], *([*shift, turn] for shift, turn in corners)])
    angles, rows = hand.angles, []
    for place in np.arange(1, STEPS * len(corners) + 1) / STEPS:
        *shift, turn = (np.interp(place, np.arange(len(moves)), column) for column in moves.T)
        for arm, (point, world_from_tool) in zip(arms, tools, strict=True):
            moved = centre + shift + about_z(turn) @ (point - centre)
            angles, miss = arm.solve(angles, moved, about_z(turn) @ world_from_tool, np.zeros(3), limits[arm.joints])
            if miss > 0.004:
                raise NoPlanError("goal out of reach")
        rows.append(angles)
    return np.array(rows)
