"""Which readings of a two-fingered gripper mean closed and open.

Such grippers report a width, a share of their stroke or a byte, and makers disagree on which end is zero.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.units import JointMap, joint_name
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.robot import Robot

FULL_SCALES = (1.0, 100.0, 255.0)
SLACK = 0.1  # Readings may pass the ends of their scale by this share of it.
SQUEEZE = 0.03  # Of the scale. A steady command this far from a jaw at rest is squeezing something.


def with_gripper_ranges(robot: Robot, joint_map: JointMap, recording: Recording) -> JointMap:
    """The map with each two-fingered gripper's readings spread over the stroke of its joint in the model."""
    episodes = recording.only_channels(joint_map.names).episodes
    scale, zero = joint_map.scale.copy(), joint_map.zero.copy()
    for arm in robot.arms:
        if arm.centring:
            named_as_joint = joint_name(joint_map.names[arm.gripper]) == robot.joints[arm.gripper]
            closed, opened = _ends(arm, episodes, named_as_joint, bool(robot.slides[arm.gripper]))
            scale[arm.gripper] = (arm.open - arm.closed) / (opened - closed)
            zero[arm.gripper] = arm.closed - scale[arm.gripper] * closed
    return replace(joint_map, scale=scale, zero=zero)


def _ends(arm: Arm, episodes: Sequence[Episode], named_as_joint: bool, slides: bool) -> tuple[float, float]:
    """The readings of the closed and of the open gripper."""
    readings = np.concatenate([episode.state[:, arm.gripper] for episode in episodes])
    stroke = float(arm.gap(arm.open))
    if (named_as_joint or slides or readings.mean() < 0) and _spans(readings, arm.closed, arm.open):
        return arm.closed, arm.open
    if named_as_joint and _spans(readings, -arm.open, -arm.closed):  # The loader reversed the joint.
        return -arm.closed, -arm.open
    if readings.any() and _spans(readings, 0.0, stroke):
        return 0.0, stroke
    if abs(readings.max() / (1000 * stroke) - 1) < SLACK / 2:
        return 0.0, 1000 * stroke
    scales = ((0.0, full) for full in FULL_SCALES if _spans(readings, 0.0, full))
    low, high = next(scales, (float(readings.min()), float(max(readings.max(), readings.min() + 1e-6))))
    return (high, low) if _closes_upward(episodes, arm.gripper, low, high) else (low, high)


def _spans(readings: Array, low: float, high: float) -> bool:
    slack = SLACK * (high - low)
    return bool(low - slack <= readings.min() and readings.max() <= high + slack)


def _closes_upward(episodes: Sequence[Episode], gripper: int, low: float, high: float) -> bool:
    """A stalled jaw is commanded toward its closed end. Where none shows, episodes are taken to begin open."""
    leads = []
    for episode in episodes:
        command, reading = episode.action[:, gripper], episode.state[:, gripper]
        at_rest = np.maximum(np.abs(np.diff(command)), np.abs(np.diff(reading))) < 0.002 * (high - low)
        between_ends = np.abs(reading[1:] - (low + high) / 2) < 0.45 * (high - low)
        leads.append((command - reading)[1:][at_rest & between_ends])
    lead = np.concatenate(leads)
    squeezes = lead[np.abs(lead) > SQUEEZE * (high - low)]
    if len(squeezes) >= 5:
        return bool(squeezes.sum() > 0)
    start = np.median([episode.state[0, gripper] for episode in episodes])
    readings = np.concatenate([episode.state[:, gripper] for episode in episodes])
    middle = (readings.min() + readings.max()) / 2 if np.ptp(readings) > 0.1 * (high - low) else (low + high) / 2
    return bool(start < middle)
