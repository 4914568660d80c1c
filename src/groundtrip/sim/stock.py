"""A twin of a robot that has not been recorded."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.units import JointMap
from groundtrip.errors import GroundtripError
from groundtrip.sim.physics import servo
from groundtrip.sim.robots.loading.sensor_file import SensorEntry
from groundtrip.sim.robots.models import stock_robot
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.senses.typical import typical_sense
from groundtrip.sim.twin import Twin, stock_servos


def stock_twin(robot: Robot | str | Path = "so101", fps: float = 30.0) -> Twin:
    """The model as its file states it, on a table. `robot` is a name such as "so101", or the `Path` of a model.

    Its channels are the model's joints, in radians and meters. A very stiff arm's commands are smoothed over 40 ms.
    The sensors that the robot declares err as typical ones do.
    """
    if not 1 <= fps <= 1000:
        raise GroundtripError(f"--fps is {fps}. Give the commands a second, from 1 to 1000.")
    if not isinstance(robot, Robot):
        robot = stock_robot(model=robot) if isinstance(robot, Path) else stock_robot(robot)
    names = tuple(f"{joint}.pos" for joint in robot.joints)
    zeros = np.zeros(len(names))
    joint_map = JointMap(names, "radians", np.ones(len(names)), zeros, zeros, zeros, zeros)
    servos = _smoothed(stock_servos(robot), robot, fps)
    twin = Twin(robot, joint_map, fps, servos, servos[None], table=0.0).with_measured(home=robot.home)
    return with_declared(twin, robot.sensors)


def with_declared(twin: Twin, entries: Sequence[SensorEntry]) -> Twin:
    """With a typical sensor for each entry whose channel the twin lacks."""
    had = {sense.name for sense in twin.senses}
    new = (typical_sense(twin.robot, entry, twin.fps) for entry in entries if entry.name not in had)
    return replace(twin, senses=(*twin.senses, *new))


def _smoothed(servos: Array, robot: Robot, fps: float) -> Array:
    """Low-pass the commands of those joints of an arm that would make each step within a frame.

    Such a joint jerks and then waits, as no real servo does, so the hand would strike what it means to push.
    """
    smoothed = servos.copy()
    if robot.command == "position":
        joints = np.array([joint for arm in robot.arms for joint in arm.joints], int)
        response_s = (servos[servo.KV, joints] + servos[servo.DAMPING, joints]) / servos[servo.KP, joints]
        too_stiff = joints[response_s < 0.5 / fps]
        smoothed[servo.ROW["residual_fast"], too_stiff] = -1.0  # Leaves only the target's running mean over 40 ms.
    return smoothed
