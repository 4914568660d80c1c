"""Take a cup from the side, tip it over a container by rolling the wrist, and put it back."""

from dataclasses import replace
from itertools import islice, product

import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array, about_z
from groundtrip.behavior.planning.hand import CAREFUL, UP, Hand, Motion, NoPlanError
from groundtrip.behavior.planning.skills.grasp import grasps, let_go, take
from groundtrip.tasks.loose_goals import PouredInto
from groundtrip.tasks.stages import Stage

PITCHES = np.radians([15, 30, 0])
ROLLS = np.radians([0, 30, 60, 85, 110, 135])
EMPTYING_TILT, EMPTYING_S = np.radians(105), 0.8
ABOVE_RIM = 0.012
MOST_GRASPS = 6


def pour(hand: Hand, stage: Stage) -> Motion:
    goal, cup = stage.pour, stage.part
    assert goal is not None
    failure = "no grasp within reach"
    whole = replace(cup, solids=cup.solids[:1])
    for grasp, way in product(islice(grasps(hand, whole, PITCHES), MOST_GRASPS), (1, -1)):
        if (paths := _paths(hand, goal, grasp.closed, way)) is not None:
            break
        failure = "goal out of reach"
    else:
        raise NoPlanError(failure)
    there, tipping = paths
    yield from take(hand, cup, grasp)
    yield from hand.move(there, 2 * CAREFUL)
    yield from hand.move(tipping, CAREFUL / 2)
    yield from hand.blend(hand.angles, EMPTYING_S * hand.pace.factor)
    yield from hand.move(np.vstack([tipping[-2::-1], there[::-1], grasp.closed]), 2 * CAREFUL)
    yield from hand.wait()
    yield from let_go(hand, cup)


def _paths(hand: Hand, goal: PouredInto, closed: Array, way: int) -> tuple[Array, Array] | None:
    """(K, J) up and over to the container, and from there until the cup is tipped out."""
    cup, bowl = goal.part, hand.pose_of(goal.container)[0]
    centre, (tool, axes) = hand.pose_of(cup)[0], hand.arm.poses(closed)
    held, upright = axes.T @ (centre - tool), axes.T @ UP
    level = bowl[2] + goal.container.half_size[2] + np.linalg.norm(cup.half_size[1:]) + ABOVE_RIM
    if held[0] > cup.half_size[0] / 2:  # The fingertips would slip off it.
        return None
    lift = hand.shifted(closed, max(level - centre[2], 0.01) * UP)
    if lift is None:
        return None
    axes = about_z(hand.arm.azimuth(bowl) - hand.arm.azimuth(centre)) @ axes
    over = np.append(bowl[:2], level) - way * cup.half_size[2] * np.cross(axes[:, 0], UP)
    rows = [lift[-1]]
    for roll in way * ROLLS:
        angles = hand.solve(rows[-1], over, Rotation.from_rotvec(roll * axes[:, 0]).as_matrix() @ axes, held)
        if angles is None:
            return None
        rows.append(angles)
    tipped = (hand.arm.poses(rows[-1])[1] @ upright)[2] < np.cos(EMPTYING_TILT)
    if not tipped or hand.clearance(np.array(rows), [goal.entity]) <= 0:
        return None
    return np.vstack([lift, rows[1]]), np.array(rows[2:])
