"""Grasp events of a robot's episodes, for every arm."""

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.data.grasps import Closing, blocked, closings
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.robot import Robot


def events_of(robot: Robot, episode: Episode, copied: bool) -> list[tuple[int, Closing]]:
    """Each closing with its arm's number, in order of time. Angles must be the model's."""
    events = [(number, event) for number, arm in enumerate(robot.arms) for event in _closings(arm, episode, copied)]
    return sorted(events, key=lambda pair: pair[1].grasp)


def free_joints(robot: Robot, episode: Episode) -> Array:
    """(T, J), False where an object holds a jaw open."""
    free = np.ones(episode.state.shape, bool)
    for arm in robot.arms:
        free[:, arm.gripper] = ~blocked(episode, _closings(arm, episode, copied=False), margin=3)
    return free


def _closings(arm: Arm, episode: Episode, copied: bool) -> list[Closing]:
    """Two-fingered grippers report their true opening. A hinged jaw's log is often only its command."""
    return closings(episode, arm.gripper, arm.joints, arm.closed, copied, scale=arm.jaw_scale, measured=arm.centring)
