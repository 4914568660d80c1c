"""A twin of a robot that has not been recorded."""

from pathlib import Path

import numpy as np

from groundtrip.data.units import JointMap
from groundtrip.errors import GroundtripError
from groundtrip.sim.robots.models import stock_robot
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.twin import Twin, stock_servos


def stock_twin(robot: Robot | str | Path = "so101", fps: float = 30.0) -> Twin:
    """The model as its file states it, on a table. `robot` is a name such as "so101", or the `Path` of a model.

    Its channels are the model's joints, in radians and meters.
    """
    if not 1 <= fps <= 1000:
        raise GroundtripError(f"--fps is {fps}. Give the commands a second, from 1 to 1000.")
    if not isinstance(robot, Robot):
        robot = stock_robot(model=robot) if isinstance(robot, Path) else stock_robot(robot)
    names = tuple(f"{joint}.pos" for joint in robot.joints)
    zeros = np.zeros(len(names))
    joint_map = JointMap(names, "radians", np.ones(len(names)), zeros, zeros, zeros, zeros)
    servos = stock_servos(robot)
    return Twin(robot, joint_map, fps, servos, servos[None], table=0.0).with_measured(home=robot.home)
