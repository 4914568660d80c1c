"""What makes a robot a legged one: its trunk and its feet."""

from dataclasses import replace

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.robots.robot import Robot

LEAST_JOINTS = 3  # Of a leg that can carry a trunk in any direction.


def feet(robot: Robot) -> list[str]:
    """The sites at the ends of its legs."""
    return [end.site for end in robot.effectors if end.gripper is None and len(end.joints) >= LEAST_JOINTS]


def is_legged(robot: Robot) -> bool:
    """Whether it has no gripper, and two or more limbs that hang below one trunk."""
    roots = set(robot.model.body_rootid[robot.model.jnt_bodyid[robot.joint_ids]])
    limbed = robot.command == "position" and not robot.arms and len(feet(robot)) >= 2 and len(roots) == 1
    return limbed and bool((stance(robot)[:, 2] < 0).all())


def trunk(robot: Robot) -> str:
    model = robot.model
    return str(model.body(model.body_rootid[model.jnt_bodyid[robot.joint_ids[0]]]).name)


def stance(robot: Robot, angles: Array | None = None) -> Array:
    """(feet, 3) from the trunk to each foot, at those angles or in the home pose."""
    data = mujoco.MjData(robot.model)
    robot.set_pose(data.qpos, robot.home if angles is None else angles)
    mujoco.mj_kinematics(robot.model, data)
    return np.array([data.site(foot).xpos for foot in feet(robot)]) - data.body(trunk(robot)).xpos


def freed(robot: Robot) -> Robot:
    """The inverse of `Robot.pinned`."""
    spec = mujoco.MjSpec.from_string(robot.xml)
    body = spec.body(trunk(robot))
    for key in spec.keys:
        spec.delete(key)
    body.add_freejoint(name=f"{body.name}.free")
    qpos = robot.model.qpos0.copy()
    robot.set_pose(qpos, robot.home)
    spec.add_key(name="home", qpos=[*body.pos, *body.quat, *qpos])
    spec.compile()
    return replace(robot, xml=spec.to_xml())
