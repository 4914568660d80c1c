"""A robot: a self-contained MJCF whose joints are the recording's channels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Command
from groundtrip.errors import GroundtripError
from groundtrip.sim.robots.kinematics import Arm

MAX_TIMESTEP = 0.005
# Collision classes. Links do not collide with each other: the stock hulls touch in real poses.
PAD, TABLE, ITEM = 1, 2, 4
GRIP_FRICTION, SUPPORT_FRICTION = 1.0, 0.3


def substeps(fps: float) -> int:
    """Physics steps in a frame."""
    return int(np.ceil(1 / (fps * MAX_TIMESTEP) - 1e-6))


@dataclass(frozen=True)
class Robot:
    """Actuator i of `xml` drives `joints[i]`, which is the recording's channel i."""

    xml: str
    joints: tuple[str, ...]
    command: Command = "position"

    def __getstate__(self) -> dict[str, Any]:
        return {"xml": self.xml, "joints": self.joints, "command": self.command}

    @cached_property
    def model(self) -> mujoco.MjModel:
        return mujoco.MjModel.from_xml_string(self.xml)

    @cached_property
    def dofs(self) -> Array:
        """Where each channel's joint lies in qpos and qvel."""
        return np.array([self.model.joint(name).dofadr[0] for name in self.joints])

    @cached_property
    def arms(self) -> tuple[Arm, ...]:
        """The grippers that the model marks with a `tool` and a `jaw_tip` site, each with its arm."""
        sites = [self.model.site(i).name for i in range(self.model.nsite)]
        prefixes = [name.removesuffix("jaw_tip") for name in sites if name.endswith("jaw_tip")]
        return tuple(Arm(self.model, self.joints, prefix) for prefix in prefixes if f"{prefix}tool" in sites)

    @property
    def slides(self) -> Array:
        """Whether each channel is a length, in meters, rather than an angle."""
        return self.model.jnt_type[self.model.dof_jntid[self.dofs]] == mujoco.mjtJoint.mjJNT_SLIDE

    @property
    def scored(self) -> list[int]:
        """The channels that errors are averaged over: all but grippers, which objects block."""
        return [j for j in range(len(self.joints)) if j not in [arm.gripper for arm in self.arms]]

    def need_arms(self) -> tuple[Arm, ...]:
        if not self.arms:
            raise GroundtripError(
                "The robot has no gripper that Groundtrip can find. Pass a --model whose jaw joint is named "
                "'gripper', with the jaw's shapes present or with sites named 'tool' and 'jaw_tip'."
            )
        return self.arms

    def scene(self, fps: float, table: float | None) -> mujoco.MjSpec:
        """The robot over a table, set up for grasping and ready for a task to add its objects."""
        spec = mujoco.MjSpec.from_string(self.xml)
        option = spec.option
        option.timestep = 1 / (fps * substeps(fps))
        option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        option.cone, option.impratio, option.tolerance = mujoco.mjtCone.mjCONE_ELLIPTIC, 10, 1e-6
        option.iterations, option.ls_iterations = 30, 20
        grippers = [self.joints[arm.gripper] for arm in self.arms]
        for joint in spec.joints:
            # Real poses lie past the stock limits. A jaw's lower limit stands for the fingers meeting.
            joint.limited = mujoco.mjtLimited(int(joint.name in grippers))
            joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE
            joint.range[1] += np.pi * (joint.name in grippers)
            joint.solref_limit = joint.solref_friction = [2 * option.timestep, 1]
            joint.solimp_limit = joint.solimp_friction = [0.9999, 0.9999, 0.001, 0.5, 2]  # No creep.
        for actuator in spec.actuators:
            actuator.inheritrange = 0
            actuator.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
            actuator.forcelimited = mujoco.mjtLimited.mjLIMITED_TRUE
            if not actuator.forcerange.any():
                actuator.forcerange = [-1, 1]  # Each world sets its own.
        for geom in spec.geoms:
            geom.contype = geom.conaffinity = 0
            if "pad_" in geom.name:
                geom.contype, geom.conaffinity, geom.priority = PAD, TABLE | ITEM, 0
        if table is not None:
            plane = spec.worldbody.add_geom(name="table", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[1, 1, 0.1])
            plane.pos = [0, 0, table]
            make_support(plane)
        return spec


def make_support(geom: mujoco.MjsGeom) -> None:
    """Give a geom the contacts of a table: it stops fingers and objects."""
    geom.contype, geom.conaffinity, geom.priority = TABLE, 0, 2
    _harden(geom, SUPPORT_FRICTION)


def make_graspable(geom: mujoco.MjsGeom) -> None:
    """Give a geom the contacts of an object. Each world sets its friction against the fingers."""
    geom.contype, geom.conaffinity, geom.priority, geom.condim = ITEM, TABLE | ITEM, 1, 4
    _harden(geom, GRIP_FRICTION)


def _harden(geom: mujoco.MjsGeom, friction: float) -> None:
    """At MuJoCo's default softness a gripper sinks millimeters into a light object."""
    geom.friction, geom.solref, geom.solimp = [friction, 0.005, 0.0001], [0.01, 1], [0.99, 0.999, 0.001, 0.5, 2]
