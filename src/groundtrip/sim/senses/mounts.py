"""Put the MuJoCo sensor that measures a quantity into a scene."""

from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array
from groundtrip.sim.robots.effectors import JAW_TIP, OTHER_TIP, TOOL
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.senses.gauge import Quantity

PAD = np.array([0.036, 0.03, 0.02])  # What a fingertip feels: along the finger, across it, and through it.
PAST_THE_TIP = 0.008
SOLE = 0.05  # The radius within which a foot feels.
_SENSOR, _OBJECT = mujoco.mjtSensor, mujoco.mjtObj
_TRIADS = {
    "force": _SENSOR.mjSENS_FORCE,
    "torque": _SENSOR.mjSENS_TORQUE,
    "gyro": _SENSOR.mjSENS_GYRO,
    "accelerometer": _SENSOR.mjSENS_ACCELEROMETER,
}


def fingertips(arm: Arm) -> tuple[str, str]:
    """Their sites: of the fixed finger or the one that stands for it, then of the moving one."""
    return arm.prefix + (OTHER_TIP if arm.centring else TOOL), arm.prefix + JAW_TIP


def arm_of(robot: Robot, site: str) -> Arm | None:
    return next((arm for arm in robot.arms if site in (arm.prefix + TOOL, *fingertips(arm))), None)


def mount(spec: mujoco.MjSpec, robot: Robot, quantity: Quantity) -> None:
    name = _name(quantity)
    if spec.sensor(name):
        return
    if quantity.kind == "load":
        motor = spec.actuators[robot.joints.index(quantity.at)].name
        spec.add_sensor(name=name, type=_SENSOR.mjSENS_ACTUATORFRC, objtype=_OBJECT.mjOBJ_ACTUATOR, objname=motor)
        spec.add_sensor(
            name=f"{name}.speed", type=_SENSOR.mjSENS_JOINTVEL, objtype=_OBJECT.mjOBJ_JOINT, objname=quantity.at
        )
        return
    add_site = _add_frame if quantity.kind in _TRIADS else _add_sole if quantity.kind == "foot" else _add_cell
    add_site(spec, robot, quantity).name = name
    kind = _TRIADS.get(quantity.kind, _SENSOR.mjSENS_TOUCH)
    spec.add_sensor(name=name, type=kind, objtype=_OBJECT.mjOBJ_SITE, objname=name)


class Meter:
    """The mean of mounted quantities over each frame. Call `note` after every physics step."""

    def __init__(self, batch: Batch, quantities: Sequence[Quantity]) -> None:
        self._values = batch.bind("sensordata")
        self._columns = [batch.model.sensor(_name(q)).adr[0] + q.index * (q.kind in _TRIADS) for q in quantities]
        self._back_emf = np.array([q.back_emf for q in quantities])
        self._drawing = np.flatnonzero(self._back_emf)
        self._columns += [self._columns[k] + 1 for k in self._drawing]  # A motor's speed follows its torque.
        self._steps: list[Array] = []

    def note(self) -> None:
        self._steps.append(self._values[:, self._columns])

    def read(self) -> Array:
        steps, self._steps = self._steps or [self._values[:, self._columns]], []
        means, speeds = np.split(sum(steps) / len(steps), [len(self._back_emf)], axis=1)
        duty = means[:, self._drawing]
        means[:, self._drawing] = np.sqrt(np.abs(duty * (duty - self._back_emf[self._drawing] * speeds)))
        return np.asarray(means)


def _name(quantity: Quantity) -> str:
    cell = "" if quantity.kind in _TRIADS else f".{quantity.index}of{quantity.grid}"
    return f"sense.{quantity.kind}.{quantity.at}{cell}"


def _add_frame(spec: mujoco.MjSpec, robot: Robot, quantity: Quantity) -> mujoco.MjsSite:
    """A tool's site stands for its wrist: the arm's last link, in that link's own frame."""
    model = robot.model
    if not quantity.at:
        return spec.bodies[model.body_rootid[model.jnt_bodyid[robot.joint_ids[0]]]].add_site(group=5)
    if arm := arm_of(robot, quantity.at):
        return spec.bodies[robot.arm_links[robot.arms.index(arm)][-1]].add_site(group=5)
    site = model.site(quantity.at)
    return spec.bodies[site.bodyid[0]].add_site(pos=site.pos, quat=site.quat, group=5)


def _add_sole(spec: mujoco.MjSpec, robot: Robot, quantity: Quantity) -> mujoco.MjsSite:
    site = robot.model.site(quantity.at)
    return spec.bodies[site.bodyid[0]].add_site(pos=site.pos, size=[SOLE] * 3, group=5)


def _add_cell(spec: mujoco.MjSpec, robot: Robot, quantity: Quantity) -> mujoco.MjsSite:
    """A box of the pad, square to the tool when the fingers are shut. Cells are counted across, from the tip."""
    arm, site, data = arm_of(robot, quantity.at), robot.model.site(quantity.at), mujoco.MjData(robot.model)
    assert arm is not None
    angles = robot.home.copy()
    angles[arm.gripper] = arm.closed
    robot.set_pose(data.qpos, angles)
    mujoco.mj_kinematics(robot.model, data)
    finger_from_tool = data.xmat[site.bodyid[0]].reshape(3, 3).T @ data.site(arm.prefix + TOOL).xmat.reshape(3, 3)
    size = PAD / [*quantity.grid, 1]
    row, column = divmod(quantity.index, quantity.grid[1])
    centre = np.array([PAST_THE_TIP - (row + 0.5) * size[0], (column + 0.5) * size[1] - PAD[1] / 2, 0.0])
    cell = spec.bodies[site.bodyid[0]].add_site(type=mujoco.mjtGeom.mjGEOM_BOX, size=size / 2, group=5)
    cell.pos = site.pos + finger_from_tool @ centre
    mujoco.mju_mat2Quat(cell.quat, finger_from_tool.ravel())
    return cell
