"""What the search lowers: half the sum of the squares of some residuals, in multiples of their tolerances."""

import numpy as np

from groundtrip.arrays import Array
from groundtrip.behavior.limits import Limits, hand_points
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.task import Signals
from groundtrip.tasks.goals import RESTING, position, rotation
from groundtrip.tasks.stages import Stage

MARGIN = 0.006  # Kept around a keep-out box.


def cost_of(residuals: Array) -> Array:
    return np.asarray(np.square(residuals).sum(axis=-1) / 2)


def softened(*residuals: Array) -> Array:
    """Each (N, M) group, scaled so that far from the goal its cost grows with the distance and not with its square."""
    return np.hstack([group * (1 + np.square(group).sum(axis=1, keepdims=True)) ** -0.25 for group in residuals])


def stage_residuals(stage: Stage, signals: Signals) -> Array:
    """Of a stage that works a joint, or that takes something rigid to a place or a heading."""
    if stage.joint:
        return softened(stage.joint.error(signals)[:, None] / stage.joint.within)
    level, others = [], []
    if stage.place:
        miss = position(signals, stage.part) - stage.place.target(signals)
        level.append(miss[:, :2] / stage.place.within)
        others.append(miss[:, 2:] / RESTING)
    if stage.alignment:
        level.append(stage.alignment.turn(signals)[:, None] / stage.alignment.within)
        others.append(rotation(signals, stage.part)[:, 2, :2] / stage.alignment.within)
    return softened(np.hstack(level), *others)


def trespass(robot: Robot, angles: Array, limits: Limits) -> Array:
    """(N, boxes) how deep a hand is in the margin of each keep-out box, in half millimeters."""
    if not limits.keep_out:
        return np.empty((len(angles), 0))
    points, boxes = hand_points(robot, angles)[:, :, None], np.array(limits.keep_out)
    depths = np.minimum(points - boxes[:, :3], boxes[:, 3:] - points).min(axis=3).max(axis=1)
    return np.asarray(np.maximum(depths + MARGIN, 0) / 0.0005)
