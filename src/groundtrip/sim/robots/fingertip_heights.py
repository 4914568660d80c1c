"""How high an arm's fingertips are, and motion that keeps them above a table."""

from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.sim.robots.kinematics import Arm

FINGERTIP = np.array([0.0052, 0.0, -0.003])  # The end of the fixed pad, in the tool frame.
CLEARANCE = 0.002  # Between the table and fingertips that are as low as they get.


def fingertip_heights(arm: Arm, angles: Array) -> Array:
    """(T,) the height of the fixed fingertip or, where both fingers move, of the hand's lowest point."""
    positions, rotations = arm.poses(angles)
    if arm.centring:
        below = np.einsum("tpk,tk->tp", arm.outline(angles[:, arm.gripper]), rotations[:, 2])
        return positions[:, 2] + below.min(axis=1)
    return (positions + rotations @ FINGERTIP)[..., 2]


def stopped_by_table(episode: Episode, arm: Arm, table: float) -> Episode:
    """The episode with the hand raised wherever its fingertips would be in the table."""
    return replace(episode, state=_raised(arm, episode.state, table), action=_raised(arm, episode.action, table))


def _raised(arm: Arm, angles: Array, table: float) -> Array:
    depths = table + CLEARANCE - fingertip_heights(arm, angles)
    positions, rotations = arm.poses(angles)
    raised = angles.copy()
    for frame in np.flatnonzero(depths > 0):
        tip = positions[frame] + rotations[frame] @ FINGERTIP + [0, 0, depths[frame]]
        limits = angles[frame, arm.joints, None] + [-1.0, 1.0]
        raised[frame], _ = arm.solve(angles[frame], tip, rotations[frame], FINGERTIP, limits)
    return raised
