"""A robot: a self-contained MJCF whose joints are the recording's channels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Command
from groundtrip.errors import GroundtripError
from groundtrip.sim.robots.effectors import EFFECTOR, JAW_TIP, TOOL, Effector
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.linkages import Linkage, linkage_of
from groundtrip.sim.robots.loading.sensor_file import SensorEntry, read_sensor_file
from groundtrip.sim.robots.outlines import geom_points, is_solid, joints_above
from groundtrip.sim.robots.ready_pose import ready_pose

MAX_TIMESTEP = 0.005
# Collision classes. Links do not collide with each other: the stock hulls touch in real poses.
LINK, TABLE, ITEM = 1, 2, 4
GRIP_FRICTION, SUPPORT_FRICTION = 1.0, 0.3
FITTED = "fitted."  # Begins the name of an object's geom whose friction was measured, and is left as it is.
SOLE = f"{FITTED}sole"  # Such a geom meets only the table, and in place of the object's others.
_NO_CREEP = [0.9999, 0.9999, 0.001, 0.5, 2]


def substeps(fps: float) -> int:
    """Physics steps in a frame."""
    return int(np.ceil(1 / (fps * MAX_TIMESTEP) - 1e-6))


@dataclass(frozen=True)
class Robot:
    """Actuator i of `xml` drives `joints[i]`, which is the recording's channel i."""

    xml: str
    joints: tuple[str, ...]
    command: Command = "position"
    sensors: tuple[SensorEntry, ...] = ()  # That its file declares.

    def __getstate__(self) -> dict[str, Any]:
        return {"xml": self.xml, "joints": self.joints, "command": self.command, "sensors": self.sensors}

    @cached_property
    def model(self) -> mujoco.MjModel:
        return mujoco.MjModel.from_xml_string(self.xml)

    @cached_property
    def joint_ids(self) -> list[int]:
        return [self.model.joint(name).id for name in self.joints]

    @cached_property
    def dofs(self) -> Array:
        """Where each channel's joint lies in qvel."""
        return self.model.jnt_dofadr[self.joint_ids]

    @cached_property
    def qpos_index(self) -> Array:
        """Where each channel's joint lies in qpos."""
        return self.model.jnt_qposadr[self.joint_ids]

    @cached_property
    def linkages(self) -> tuple[Linkage, ...]:
        """For each channel, the passive joints that follow it."""
        return tuple(linkage_of(self.model, joint, self.joint_ids) for joint in self.joint_ids)

    def set_pose(self, qpos: Array, angles: Array) -> None:
        """Write (..., J) angles into a scene's (..., nq) `qpos`, with the passive joints that follow them."""
        qpos[..., self.qpos_index] = angles
        for channel, linkage in enumerate(self.linkages):
            linkage.follow(qpos, angles[..., channel])

    @cached_property
    def arms(self) -> tuple[Arm, ...]:
        """The grippers that the model marks with a `tool` and a `jaw_tip` site, each with its arm."""
        prefixes = [name.removesuffix(JAW_TIP) for name in self._sites if name.endswith(JAW_TIP)]
        marked = [prefix for prefix in prefixes if prefix + TOOL in self._sites]
        return tuple(Arm(self.model, self.joints, prefix, self.linkages) for prefix in marked)

    @property
    def arm_links(self) -> list[list[int]]:
        """For each arm, the bodies that its joints turn, from the base to the hand."""
        return [self.model.dof_bodyid[self.dofs[arm.joints]].tolist() for arm in self.arms]

    @cached_property
    def effectors(self) -> tuple[Effector, ...]:
        """The arms' hands, in the order of `arms`, and then the feet and other ends that have no gripper."""
        effectors = [Effector(arm.prefix + TOOL, tuple(arm.joints), arm.gripper) for arm in self.arms]
        for site in self._sites:
            if site.endswith(EFFECTOR):
                chain = joints_above(self.model, int(self.model.site(site).bodyid[0]))
                channels = [self.joint_ids.index(joint) for joint in chain if joint in self.joint_ids]
                effectors.append(Effector(site, tuple(channels)))
        return tuple(effectors)

    @property
    def _sites(self) -> list[str]:
        return [self.model.site(site).name for site in range(self.model.nsite)]

    @cached_property
    def home(self) -> Array:
        """(J,) a pose to start from: the model's keyframe, or else each hand pointing down over the table."""
        if self.model.nkey:
            return self.model.key_qpos[0, self.qpos_index]
        angles = self.model.qpos0[self.qpos_index]
        limited = self.model.jnt_limited[self.joint_ids].astype(bool)
        angles[limited] = np.clip(angles, *self.model.jnt_range[self.joint_ids].T)[limited]
        for arm in self.arms:
            angles = ready_pose(arm, angles)
        return angles

    @property
    def free_base(self) -> str | None:
        """The name of the joint by which the base moves freely, if it does."""
        roots = self.model.body_rootid[self.model.jnt_bodyid[self.joint_ids]]
        for joint in np.flatnonzero(self.model.jnt_type == mujoco.mjtJoint.mjJNT_FREE):
            if self.model.jnt_bodyid[joint] in roots:
                return str(self.model.joint(joint).name)
        return None

    def with_sensors(self, path: Path | None) -> "Robot":
        """With those that a TOML file declares, in place of its model's."""
        return replace(self, sensors=read_sensor_file(path)) if path else self

    def pinned(self) -> "Robot":
        """The robot with its base fixed in the air, as on a test stand."""
        if self.free_base is None:
            return self
        spec = mujoco.MjSpec.from_string(self.xml)
        base = self.model.joint(self.free_base).qposadr[0]
        for key in spec.keys:
            spec.delete(key)
        spec.delete(spec.joint(self.free_base))
        if self.model.nkey:
            spec.add_key(name="home", qpos=np.delete(self.model.key_qpos[0], np.s_[base : base + 7]))
        spec.compile()
        return replace(self, xml=spec.to_xml())

    def holding_torques(self, angles: Array) -> Array:
        """(T, J) what the servos must supply to hold (T, J) poses, beyond any gravity compensation."""
        data = mujoco.MjData(self.model)
        torques = np.empty(angles.shape)
        for row, pose in enumerate(angles):
            self.set_pose(data.qpos, pose)
            mujoco.mj_fwdPosition(self.model, data)
            mujoco.mj_fwdVelocity(self.model, data)
            torques[row] = (data.qfrc_bias - data.qfrc_gravcomp)[self.dofs]
        return torques

    def lowest_point(self, angles: Array, geoms: Sequence[int]) -> float:
        """The least height that any of the model's `geoms` reaches in (T, J) poses."""
        data = mujoco.MjData(self.model)
        lowest = np.inf
        for pose in angles:
            self.set_pose(data.qpos, pose)
            mujoco.mj_kinematics(self.model, data)
            lowest = geom_points(self.model, data, geoms)[:, 2].min(initial=lowest)
        return float(lowest)

    @property
    def slides(self) -> Array:
        """Whether each channel is a length, in meters, rather than an angle."""
        return self.model.jnt_type[self.joint_ids] == mujoco.mjtJoint.mjJNT_SLIDE

    @property
    def scored(self) -> list[int]:
        """The channels that errors are averaged over: all but grippers, which objects block."""
        return [j for j in range(len(self.joints)) if j not in [arm.gripper for arm in self.arms]]

    def need_arms(self) -> tuple[Arm, ...]:
        if not self.arms:
            raise GroundtripError(
                "The robot has no gripper that Groundtrip can find. Pass a --model whose jaw joint is named "
                "'gripper' and whose fingers have shapes, or declare the gripper as docs/models.md describes."
            )
        return self.arms

    def scene(self, fps: float, table: float | None) -> mujoco.MjSpec:
        """The robot over a table, ready for a task to add its objects. A free base stands on it in the home pose."""
        spec = mujoco.MjSpec.from_string(self.xml)
        option = spec.option
        option.timestep = 1 / (fps * substeps(fps))
        option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        option.cone, option.impratio, option.tolerance = mujoco.mjtCone.mjCONE_ELLIPTIC, 10, 1e-6
        option.iterations, option.ls_iterations = 30, 20
        for key in spec.keys:
            spec.delete(key)
        self._set_up_joints(spec)
        self._set_up_contacts(spec)
        for actuator in spec.actuators:
            actuator.inheritrange = 0
            actuator.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
            actuator.forcelimited = mujoco.mjtLimited.mjLIMITED_TRUE
            if not actuator.forcerange.any():
                actuator.forcerange = [-1, 1]  # Each world sets its own.
        if table is not None:
            add_table(spec, table)
            if self.free_base:
                solids = [geom for geom in range(self.model.ngeom) if is_solid(self.model, geom)]
                feet = self.lowest_point(self.home[None], solids) if solids else 0.0
                spec.joint(self.free_base).parent.pos[2] += table - feet
        return spec

    def _set_up_joints(self, spec: mujoco.MjSpec) -> None:
        stiff = [2 * spec.option.timestep, 1]
        for name in self.joints:
            joint = spec.joint(name)
            joint.limited = mujoco.mjtLimited.mjLIMITED_FALSE  # Real poses lie past the stock limits.
            joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE  # Each world limits its actuators.
            joint.solref_limit = joint.solref_friction = stiff
            joint.solimp_limit = joint.solimp_friction = _NO_CREEP
        for arm in self.arms:
            jaw = spec.joint(self.joints[arm.gripper])
            jaw.limited = mujoco.mjtLimited.mjLIMITED_TRUE  # Its lower limit stands for the fingers meeting.
            if not arm.centring:
                jaw.range[1] += np.pi
        for linkage in self.linkages:
            for follower in linkage.followers:
                joint = spec.joint(self.model.joint(follower).name)
                joint.solref_limit = stiff
                joint.solimp_limit = _NO_CREEP
        for equality in spec.equalities:  # At MuJoCo's default softness, a grip pulls a light linkage apart.
            equality.solref = stiff
            equality.solimp = _NO_CREEP

    def _set_up_contacts(self, spec: mujoco.MjSpec) -> None:
        """The solid shapes of every moving link meet the scene, and not each other."""
        model = self.model
        free_standing = self.free_base is not None
        for number, geom in enumerate(spec.geoms):
            chain = joints_above(model, model.geom_bodyid[number])
            geom.contype = geom.conaffinity = 0
            if not chain or not is_solid(model, number):
                continue
            geom.contype = LINK
            geom.conaffinity = ITEM if self._is_turntable(chain) else TABLE | ITEM
            geom.priority = 3 if free_standing and "pad_" not in geom.name else 0  # Feet keep their own friction.

    def _is_turntable(self, chain: list[int]) -> bool:
        """Whether a link only turns on the base. It cannot reach the table, but may stand below a raised one."""
        return len(chain) == 1 and any(chain[0] == self.joint_ids[arm.joints[0]] for arm in self.arms)


def add_table(spec: mujoco.MjSpec, height: float) -> None:
    plane = spec.worldbody.add_geom(name="table", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[1, 1, 0.1])
    plane.pos = [0, 0, height]
    make_support(plane)


def make_support(geom: mujoco.MjsGeom) -> None:
    """Give a geom the contacts of a table: it stops the robot and objects."""
    geom.contype, geom.conaffinity, geom.priority = TABLE, 0, 2
    _harden(geom, SUPPORT_FRICTION)


def make_graspable(geom: mujoco.MjsGeom) -> None:
    """Give a geom the contacts of an object. Each world sets its friction against the fingers."""
    geom.contype, geom.conaffinity, geom.priority, geom.condim = ITEM, TABLE | ITEM, 1, 4
    _harden(geom, GRIP_FRICTION)


def make_fitted(geom: mujoco.MjsGeom) -> None:
    """Give a geom of a fitted object the contacts of one, with the friction that it has."""
    is_sole = geom.name.startswith(SOLE)
    geom.contype, geom.conaffinity, geom.priority = (0, TABLE, 3) if is_sole else (ITEM, ITEM, 3)
    friction = geom.friction.copy()
    _harden(geom, 0)
    geom.friction = friction


def _harden(geom: mujoco.MjsGeom, friction: float) -> None:
    """At MuJoCo's default softness a gripper sinks millimeters into a light object."""
    geom.friction, geom.solref, geom.solimp = [friction, 0.005, 0.0001], [0.01, 1], [0.99, 0.999, 0.001, 0.5, 2]
