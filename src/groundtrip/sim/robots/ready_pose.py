"""A start pose for an arm whose model gives none."""

import numpy as np

from groundtrip.arrays import Array, about_z, stream
from groundtrip.sim.robots.kinematics import Arm

FORWARD, UP = 0.45, 0.25  # Where the tool waits, in shares of the arm's reach.
_POINTING_DOWN = np.array([[0.0, 0.0, 1.0], [0.0, 1.0, 0.0], [-1.0, 0.0, 0.0]])


def ready_pose(arm: Arm, angles: Array) -> Array:
    """`angles` with this arm's open hand pointing down in front of its base, and its joints near their middles."""
    middle = angles.copy()
    middle[arm.joints] = arm.limits.mean(axis=1)
    samples = np.tile(middle, (200, 1))
    low, high = arm.limits.T
    samples[:, arm.joints] = stream(0, "reach").uniform(low, high, (len(samples), len(arm.joints)))
    reach = np.linalg.norm((arm.poses(samples)[0] - arm.base)[:, :2], axis=1).max()
    facing = about_z(np.pi / 2 * round(arm.azimuth(arm.poses(middle)[0]) / (np.pi / 2)))
    target = np.append(arm.base[:2], 0.0) + facing @ [FORWARD * reach, 0.0, UP * reach]

    def cost(pose: Array) -> float:
        position, rotation = arm.poses(pose)
        off_centre = (pose - middle)[arm.joints] / np.ptp(arm.limits, axis=1)
        return float(20 * np.linalg.norm(position - target) / reach + 3 * rotation[2, 0] + off_centre @ off_centre)

    rotations = [about_z(quarter * np.pi / 2) @ _POINTING_DOWN for quarter in range(4)]
    pose = min((arm.solve(middle, target, rotation, np.zeros(3), arm.limits)[0] for rotation in rotations), key=cost)
    pose[arm.gripper] = arm.open if arm.centring else arm.angle(0.03)
    return pose
