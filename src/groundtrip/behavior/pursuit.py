"""Keep pace with an item that moves."""

import numpy as np

from groundtrip.arrays import Array, ease
from groundtrip.sim.robots.kinematics import Arm


def pursuit(
    arm: Arm, at_grasp: Array, velocity: Array, seconds: Array, begins: float, lead: float, limits: Array
) -> Array:
    """(T, J) offsets for a path that meets a resting item, at `seconds` from the grasp.

    The hand moves with the item from `begins` until just after the grasp. Its commands run `lead` seconds ahead.
    """
    point, rotation = arm.poses(at_grasp)
    earlier, _ = arm.solve(at_grasp, point - 0.5 * velocity, rotation, np.zeros(3), limits)
    window = ease((seconds - begins) / 0.7 + 1) - ease((seconds - 0.3) / 0.5)
    return np.outer(window * (seconds + lead), (at_grasp - earlier) / 0.5)
