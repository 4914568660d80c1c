"""Give each channel one actuator on its own joint, as strong and as stiff as the model file states."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import mujoco
import numpy as np

from groundtrip.arrays import Array, stream
from groundtrip.data.episode import Command
from groundtrip.sim.robots.kinematics import JAW_LENGTH
from groundtrip.sim.robots.linkages import linkage_of
from groundtrip.sim.robots.loading.channels import joints_of_actuator
from groundtrip.sim.robots.loading.fingertips import Hand
from groundtrip.sim.robots.outlines import joints_above
from groundtrip.sim.robots.robot import MAX_TIMESTEP

BANDWIDTH = 30.0  # Radians a second, of a position loop that the model does not state.
HIGHEST_BANDWIDTH = 80.0
DAMPING_RATIO = 0.9
FULL_TORQUE_AT = 0.5  # Such a loop gives its motor's whole torque at an error of this many radians, or sooner.
GRIP_FORCE = 40.0  # Newtons on each finger, where the model states no limit.
LINKAGE_ARMATURE = 0.02  # Of the driven joint's inertia. A weightless bar of a linkage would shake.
COMPENSATED_CHAIN = 6  # Torque-driven arms with this many joints come with controllers that carry their weight.


@dataclass(frozen=True)
class Motor:
    """What drives one joint, in that joint's own units."""

    kp: float
    kv: float
    torque: float  # 0 where the model states no limit.
    command_range: tuple[float, float] = (0.0, 0.0)
    actuator: str | None = None  # Its name in the model file.
    takes_torque: bool = False
    gearing: float = 0.0  # Inertia to add to a joint that would be too light for a made-up loop.


def motor_of(model: mujoco.MjModel, joint: int, driven: list[int]) -> Motor:
    """The model's actuator for a joint, with a position loop made up where it has none."""
    inertia = float(_greatest_inertias(model)[model.jnt_dofadr[joint]])
    motor = Motor(0.0, 0.0, float(model.jnt_actfrcrange[joint, 1]))
    moved = {joint, *linkage_of(model, joint, driven).followers}
    actuators = [model.actuator(a) for a in range(model.nu) if moved & set(joints_of_actuator(model, a))]
    if actuators:
        stated = actuators[0]
        gear = abs(_gear(model, stated.id, joint, driven))
        if stated.biasprm[1] < 0:
            kp, kv = -stated.biasprm[1:3] * gear**2
            torque = abs(stated.forcerange[1] * gear) or motor.torque
            in_joint_units = stated.gainprm[0] == -stated.biasprm[1] and stated.trnid[0] == joint
            command_range = tuple(stated.ctrlrange) if in_joint_units else (0.0, 0.0)
            return Motor(kp, kv, torque, command_range, stated.name)
        torque = abs((stated.forcerange[1] or stated.ctrlrange[1] * stated.gainprm[0]) * gear) or motor.torque
        motor = replace(motor, torque=torque, actuator=stated.name, takes_torque=True)
    kp = max(BANDWIDTH**2 * inertia, motor.torque / FULL_TORQUE_AT)
    gearing = max(kp / HIGHEST_BANDWIDTH**2 - inertia, 0.0)
    return replace(motor, kp=kp, kv=2 * DAMPING_RATIO * np.sqrt(kp * (inertia + gearing)), gearing=gearing)


def gripping(motor: Motor, hand: Hand, slides: bool) -> Motor:
    """The motor of a two-fingered gripper. Real ones squeeze with their full force, where many models barely do."""
    gap_per_unit = hand.stroke / abs(hand.open - hand.closed)
    torque = motor.torque or GRIP_FORCE * gap_per_unit
    kp = torque / (FULL_TORQUE_AT * (JAW_LENGTH / gap_per_unit if slides else 1.0))
    if motor.kp >= kp:
        return replace(motor, torque=torque)
    return replace(motor, kp=kp, kv=max(motor.kv, kp / BANDWIDTH), torque=torque)


def add_actuator(spec: mujoco.MjSpec, joint: str, motor: Motor, command: Command) -> None:
    actuator = spec.add_actuator(name=joint, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    actuator.inheritrange = 0
    actuator.gear = [1, 0, 0, 0, 0, 0]
    actuator.biastype = mujoco.mjtBias.mjBIAS_AFFINE
    actuator.forcerange = [-motor.torque, motor.torque]
    if command == "position":
        spec.joint(joint).armature += motor.gearing
        actuator.ctrlrange = motor.command_range
        actuator.gainprm[0] = motor.kp
        actuator.biasprm[:3] = [0, -motor.kp, -motor.kv]
    else:
        actuator.ctrlrange = [0, 0]
        actuator.gainprm[0] = 1.0
        actuator.biasprm[:3] = 0


def steady_gripper(spec: mujoco.MjSpec, model: mujoco.MjModel, joint: int, motor: Motor, driven: list[int]) -> None:
    """Add the inertia of a gripper's gearing. Without it, a motor at its force limit chatters from step to step."""
    driver = spec.joint(model.joint(joint).name)
    driver.armature = max(driver.armature, motor.kv * MAX_TIMESTEP)
    for follower in linkage_of(model, joint, driven).followers:
        if model.jnt_type[follower] == model.jnt_type[joint]:
            bar = spec.joint(model.joint(follower).name)
            bar.armature = max(bar.armature, LINKAGE_ARMATURE * driver.armature)


def compensate_gravity(spec: mujoco.MjSpec, model: mujoco.MjModel, motors: dict[int, Motor]) -> None:
    """Take the weight off a bolted-down, torque-driven arm, as its controller does."""
    for joint in motors:
        chain = joints_above(model, model.jnt_bodyid[joint])
        if len(chain) < COMPENSATED_CHAIN or not all(link in motors and motors[link].takes_torque for link in chain):
            continue
        for body in spec.bodies[1:]:
            if chain[0] in joints_above(model, body.id):
                body.gravcomp = 1.0


def _gear(model: mujoco.MjModel, actuator: int, joint: int, driven: Sequence[int]) -> float:
    """How much an actuator's length changes with a joint, the joint's followers included."""
    linkage = linkage_of(model, joint, driven)
    data = mujoco.MjData(model)
    ends, lengths = linkage.driver_values[[0, -1]], []
    for value in ends:
        data.qpos[model.jnt_qposadr[joint]] = value
        linkage.follow(data.qpos, value)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_tendon(model, data)
        mujoco.mj_transmission(model, data)
        lengths.append(data.actuator_length[actuator])
    return round(float((lengths[1] - lengths[0]) / (ends[1] - ends[0])), 6)


def _greatest_inertias(model: mujoco.MjModel) -> Array:
    """(nv,) the inertia that each joint feels, in the worst of a few poses."""
    data = mujoco.MjData(model)
    rng = stream(0, "inertia")
    hinges = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE)
    limits = np.where(model.jnt_limited[hinges, None], model.jnt_range[hinges], [-np.pi, np.pi])
    greatest, masses = model.dof_M0.copy(), np.empty((model.nv, model.nv))
    for _ in range(20):
        data.qpos[model.jnt_qposadr[hinges]] = rng.uniform(*limits.T)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_makeM(model, data)
        mujoco.mj_fullM(model, data, masses)
        greatest = np.maximum(greatest, np.diag(masses))
    return np.asarray(greatest)
