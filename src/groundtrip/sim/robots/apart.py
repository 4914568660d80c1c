"""Whether a robot's two arms touch each other. In a scene they do not, unless they are made to."""

from functools import lru_cache

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.robots.outlines import subtree
from groundtrip.sim.robots.robot import LINK, Robot

_CLASSES = (8, 16)  # Of collision, for the first arm and the second.


def bodies_of(robot: Robot, arm: int) -> set[str]:
    return {robot.model.body(body).name for body in subtree(robot.model, robot.arm_links[arm][0])}


def let_arms_meet(scene: mujoco.MjSpec, robot: Robot, margin: float = 0.0) -> None:
    """With a `margin`, their contacts begin that far apart. Arms that share a joint are left as they are."""
    if len(robot.arms) != 2 or bodies_of(robot, 0) & bodies_of(robot, 1):
        return
    for arm, (own, other) in enumerate((_CLASSES, _CLASSES[::-1])):
        bodies = bodies_of(robot, arm)
        for geom in scene.geoms:
            if geom.contype == LINK and geom.parent.name in bodies:
                geom.contype, geom.conaffinity, geom.margin = LINK | own, geom.conaffinity | other, arm * margin


@lru_cache(maxsize=4)
def _arms_alone(robot: Robot, margin: float) -> mujoco.MjModel:
    scene = robot.scene(30.0, None)
    let_arms_meet(scene, robot, margin)
    return scene.compile()


def arms_touch(robot: Robot, angles: Array, margin: float = 0.0) -> bool:
    """Whether they come within `margin` of each other in any of (T, J) poses."""
    if len(robot.arms) != 2:
        return False
    model = _arms_alone(robot, margin)
    data = mujoco.MjData(model)
    poses = np.tile(data.qpos, (len(angles), 1))
    robot.set_pose(poses, angles)
    for pose in poses:
        data.qpos = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        if data.ncon:
            return True
    return False
