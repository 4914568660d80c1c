"""Points of a robot that a person can find in a picture, from any side."""

from dataclasses import dataclass

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.robots.effectors import JAW_TIP, TOOL
from groundtrip.sim.robots.fingertip_heights import FINGERTIP
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.outlines import HULL_GROUP, geom_points
from groundtrip.sim.robots.robot import Robot

HUB = 0.05  # Of an arm's length: how far from a joint's axis its housing reaches.


@dataclass(frozen=True, eq=False)
class Landmark:
    link: int  # The channel that moves it last, plus one.
    point: Array  # With every joint at zero.


def landmarks_of(robot: Robot) -> dict[str, Landmark]:
    """The fingertips, and the middle of each joint under its own name."""
    model, data = robot.model, mujoco.MjData(robot.model)
    data.qpos[:] = 0
    mujoco.mj_kinematics(model, data)
    landmarks = {}
    for arm in robot.need_arms():
        tool, turn = arm.poses(np.zeros(len(robot.joints)))
        tip = tool if arm.centring else tool + turn @ FINGERTIP
        landmarks[f"{arm.prefix}{'fingertips' if arm.centring else 'fixed_fingertip'}"] = Landmark(
            arm.joints[-1] + 1, tip
        )
        if not arm.centring:
            landmarks[f"{arm.prefix}moving_fingertip"] = Landmark(
                arm.gripper + 1, data.site(arm.prefix + JAW_TIP).xpos.copy()
            )
        landmarks |= {robot.joints[j]: Landmark(j + 1, _middle(robot, data, arm, j)) for j in arm.joints[::-1]}
    return landmarks


def _middle(robot: Robot, data: mujoco.MjData, arm: Arm, joint: int) -> Array:
    """A model may anchor a joint anywhere on its axis. A person looks for it halfway across the link that it turns."""
    model, number = robot.model, robot.joint_ids[joint]
    anchor, axis = data.xanchor[number], data.xaxis[number]
    own = (model.body_weldid[model.geom_bodyid] == model.jnt_bodyid[number]) & (model.geom_group != HULL_GROUP)
    offsets = geom_points(model, data, np.flatnonzero(own).tolist()) - anchor
    stations = np.vstack([arm.chain.anchors, data.site(arm.prefix + TOOL).xpos])
    hub = HUB * np.linalg.norm(np.diff(stations, axis=0), axis=1).sum()
    along = offsets @ axis
    near = along[(np.linalg.norm(offsets - along[:, None] * axis, axis=1) < hub) & (np.abs(along) < 3 * hub)]
    return np.asarray(anchor + axis * ((near.min() + near.max()) / 2 if len(near) else 0.0))
