"""How high an arm's fingertips are, and motion that keeps them above a table."""

from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.sim.robots.kinematics import Arm

FINGERTIP = np.array([0.0052, 0.0, -0.003])  # The end of the fixed pad, in the tool frame.
CLEARANCE = 0.002  # Between the table and fingertips that are as low as they get.
YIELDING_STEPS, LARGEST_RISE = 12, 0.02
NUDGE = 1e-5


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
    """Servos are springs, so each gives way in proportion to the table's leverage on it."""
    raised = angles.copy()
    nudges = NUDGE * np.eye(angles.shape[1])[arm.joints]
    for _ in range(YIELDING_STEPS):
        heights = fingertip_heights(arm, raised)
        sunk = np.flatnonzero(heights < table + CLEARANCE)
        if not len(sunk):
            break
        levers = np.column_stack([fingertip_heights(arm, raised[sunk] + nudge) - heights[sunk] for nudge in nudges])
        levers /= NUDGE
        rises = np.minimum(table + CLEARANCE - heights[sunk], LARGEST_RISE)
        raised[sunk[:, None], arm.joints] += levers * (rises / ((levers**2).sum(axis=1) + 1e-6))[:, None]
    return raised
