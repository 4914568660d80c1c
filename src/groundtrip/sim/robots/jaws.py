"""Each gripper's jaws, as MuJoCo's contact sensors name them."""

import mujoco

from groundtrip.sim.robots.effectors import JAW_TIP, OTHER_TIP, TOOL
from groundtrip.sim.robots.robot import Robot

_BODY, _SUBTREE = mujoco.mjtObj.mjOBJ_BODY, mujoco.mjtObj.mjOBJ_XBODY


def jaws_of(robot: Robot) -> dict[str, tuple[mujoco.mjtObj, str]]:
    """A finger that moves counts with all its links. Where both do, the one called fixed is opposite `jaw_tip`."""
    model = robot.model
    jaws = {}
    for arm in robot.arms:
        hand = model.site(arm.prefix + TOOL).bodyid[0]
        jaws[arm.prefix + "fixed_jaw"] = (_BODY, model.body(hand).name)
        fingers = {"fixed_jaw": OTHER_TIP, "moving_jaw": JAW_TIP} if arm.centring else {"moving_jaw": JAW_TIP}
        for jaw, site in fingers.items():
            link = model.site(arm.prefix + site).bodyid[0]
            while model.body_weldid[model.body_parentid[link]] not in (0, model.body_weldid[hand]):
                link = model.body_parentid[link]
            jaws[arm.prefix + jaw] = (_SUBTREE, model.body(link).name)
    return jaws
