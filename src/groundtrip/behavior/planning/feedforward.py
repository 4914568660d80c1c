"""Lean commands against a twin's sag and friction, so that its servos stop where they are meant to."""

import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.physics import servo
from groundtrip.sim.twin import Twin


def servo_lag(twin: Twin) -> float:
    """About how many seconds the joints trail their commands."""
    values = twin.servos
    return float(np.mean(values[servo.DELAY] + values[servo.DAMPING] / values[servo.KP]))


def next_heading(heading: Array, step: Array) -> Array:
    """From -1 to 1, the way that each joint last moved. Friction opposes the last few tenths of a degree of travel."""
    return np.clip(heading + step / 0.01, -1, 1)


def lean(twin: Twin, angles: Array, load: Array, heading: Array) -> Array:
    """What to add to (N, J) `angles`, under the torques of `load`. Grippers get nothing."""
    values = twin.servos
    friction = values[servo.FRICTION] + (values[servo.FRICTION_MOTOR] + values[servo.FRICTION_LOAD]) * np.abs(load)
    away = angles - values[servo.CENTRE]
    bias = values[servo.OFFSET] + values[servo.GAIN] * away + values[servo.ROW["residual_bow"]] * away**2
    offsets = (load + heading * friction) / values[servo.KP] - bias
    offsets[:, [arm.gripper for arm in twin.robot.arms]] = 0
    return np.asarray(offsets)
