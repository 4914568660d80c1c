"""Work a hinge or a slide by one of the parts that it moves, grasped or pushed."""

from itertools import islice

import numpy as np

from groundtrip.arrays import Array
from groundtrip.behavior.planning.hand import Hand, Motion, NoPlanError, SurpriseError
from groundtrip.behavior.planning.skills.grasp import grasps, let_go, take
from groundtrip.behavior.planning.skills.push import back_off, get_behind
from groundtrip.tasks.goals import JointAt, position, rotation
from groundtrip.tasks.stages import Stage

WAYPOINTS = 8
TWIST = np.radians(35)  # How far the part may have to turn between the fingers.
MOST_GRASPS = 24
CORRECTIONS = 3


def work_joint(hand: Hand, stage: Stage) -> Motion:
    goal = stage.joint
    assert goal is not None
    if stage.by == "push":
        travel = _first_travel(hand, stage, goal)
        yield from get_behind(hand, stage.part, travel)
        yield from _drive(hand, stage, goal)
        yield from back_off(hand, travel)
    else:
        yield from _take_handle(hand, stage, goal)
        yield from _drive(hand, stage, goal)
        yield from let_go(hand, stage.part)


def _take_handle(hand: Hand, stage: Stage, goal: JointAt) -> Motion:
    """With the first grasp that the arm can follow all the way."""
    value = _value(hand, goal)
    failure = "no grasp within reach"
    for grasp in islice(grasps(hand, stage.part), MOST_GRASPS):
        if _path(hand, stage, grasp.closed, value, goal.value) is not None:
            return take(hand, stage.part, grasp)
        failure = "goal out of reach"
    raise NoPlanError(failure)


def _drive(hand: Hand, stage: Stage, goal: JointAt) -> Motion:
    """Move as the part should. Whatever it then lacks, through slack or a gap, is made up."""
    hand_at = _value(hand, goal)
    for attempt in range(1 + CORRECTIONS):
        lacking = float(goal.error(hand.signals)[0])
        if abs(lacking) < goal.within / 3:
            return
        path = _path(hand, stage, hand.angles, hand_at, hand_at + lacking)
        if path is None:
            raise SurpriseError if attempt else NoPlanError("goal out of reach")
        yield from hand.arrive(stage, path)
        yield from hand.wait()
        hand_at += lacking
        if attempt and abs(goal.error(hand.signals)[0]) > 0.9 * abs(lacking) > 2 * goal.within:
            raise SurpriseError  # The hand has come off the part.


def _value(hand: Hand, goal: JointAt) -> float:
    return goal.value - float(goal.error(hand.signals)[0])


def _part_poses(hand: Hand, stage: Stage, values: Array) -> list[tuple[Array, Array]]:
    """The part's position and rotation at each of the joint's values."""
    assert stage.joint is not None
    hand.look()
    poses = []
    for value in values:
        hand.probe.set_joint(stage.joint.joint, value)
        signals = hand.probe.signals()
        poses.append((position(signals, stage.part)[0], rotation(signals, stage.part)[0]))
    hand.look()
    return poses


def _first_travel(hand: Hand, stage: Stage, goal: JointAt) -> Array:
    """The way that the part sets off, over a third of its path."""
    value = _value(hand, goal)
    (start, _), (soon, _) = _part_poses(hand, stage, value + np.array([0, 0.01]) * (goal.value - value))
    if np.linalg.norm(soon - start) < 1e-6:
        raise NoPlanError("the part only turns on the spot, so it cannot be pushed")
    return 33 * (soon - start)


def _path(hand: Hand, stage: Stage, angles: Array, first: float, last: float) -> Array | None:
    """(K, J) poses that keep the fingers where they are on the part, as the joint goes from `first` to `last`."""
    assert stage.entity is not None
    (centre, world_from_part), *poses = _part_poses(hand, stage, np.linspace(first, last, WAYPOINTS + 1))
    held = hand.arm.grip_point(0.01)
    tool, world_from_tool = hand.arm.poses(angles)
    point = world_from_part.T @ (tool + world_from_tool @ held - centre)
    part_from_tool = world_from_part.T @ world_from_tool
    rows = []
    for centre, world_from_part in poses:
        wanted = world_from_part @ part_from_tool
        solved = hand.solve(angles, centre + world_from_part @ point, wanted, held)
        if solved is None or (stage.by == "grasp" and hand.arm.poses(solved)[1][:, 2] @ wanted[:, 2] < np.cos(TWIST)):
            return None
        angles = solved
        rows.append(angles)
    moving = [stage.entity.name, *hand.probe.touching(stage.entity.name)]  # What lies in a drawer goes with it.
    return np.array(rows) if hand.clearance(np.array(rows), moving) > 0 else None
