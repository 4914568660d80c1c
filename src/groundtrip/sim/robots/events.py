"""Grasp events of a robot's episodes, for every arm."""

from collections.abc import Sequence

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.data.grasps import Closing, blocked, closings
from groundtrip.sim.robots.robot import Robot


def events_of(robot: Robot, episode: Episode, copied: bool) -> list[tuple[int, Closing]]:
    """Each closing with its arm's number, in order of time. Angles must be the model's."""
    found = [
        (number, event)
        for number, arm in enumerate(robot.arms)
        for event in closings(episode, arm.gripper, arm.joints, arm.closed, copied)
    ]
    return sorted(found, key=lambda pair: pair[1].grasp)


def free_joints(robot: Robot, episode: Episode) -> Array:
    """(T, J), False where an object holds a jaw open."""
    free = np.ones(episode.state.shape, bool)
    events = events_of(robot, episode, copied=False)
    for number, arm in enumerate(robot.arms):
        own: Sequence[Closing] = [event for owner, event in events if owner == number]
        free[:, arm.gripper] = ~blocked(episode, own, margin=3)
    return free
