"""Make a `Robot` from a name, or from a user's MJCF or URDF."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from groundtrip.arrays import Array, about_z
from groundtrip.data.episode import Command, Finding, Recording
from groundtrip.data.units import SO_JOINTS, check_usable, grippers, joint_name
from groundtrip.errors import GroundtripError
from groundtrip.sim.robots import catalog
from groundtrip.sim.robots.loading.channels import driven_joints, gripper_joints, match_channels, movable_joints
from groundtrip.sim.robots.loading.declarations import Declared, read_declared
from groundtrip.sim.robots.loading.files import model_file, read_whole_model
from groundtrip.sim.robots.loading.files import read_model as read_model
from groundtrip.sim.robots.loading.standalone import standalone_xml, take_keyframe
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.robots.so_parts import add_parts

SIDES = ("left_", "right_")
FAR_APART = (0.0, -1.0, 0.0)  # Where the right arm stands unless the user says: out of the left one's reach.


@dataclass(frozen=True, eq=False)
class _Source:
    """A model as it was read."""

    path: Path
    spec: mujoco.MjSpec
    declared: Declared
    home: dict[str, Array]
    is_so_arm: bool


def load_robot(
    channels: Sequence[str] = SO_JOINTS,
    model: Path | None = None,
    *,
    command: Command = "position",
    gains: Sequence[float] | None = None,
    base_offset: Sequence[float] | None = None,
    robot_type: str | None = None,
    name: str | None = None,
) -> Robot:
    """The robot whose joints `channels` name: by name where the names agree, and otherwise in order.

    Its model is the file `model`, or the robot called `name`, or the one that a dataset's `robot_type` stands for,
    or else the SO-101. `gains` are the kp and kv of position control, for a model that states none. Channels of a
    left and a right arm give two copies, the right one at `base_offset`: x, y, z in meters and an optional yaw in
    degrees.
    """
    if model is None and name is None:
        name = catalog.name_of_type(robot_type)
        if name is None and re.search("omx", str(robot_type).lower()):  # It names its joints as an SO arm does.
            raise GroundtripError(
                f"The recording is of a {robot_type}, which is not built in. Pass --model with its MJCF or URDF."
            )
    source = _read_source(name, model)
    compiled = source.spec.compile()
    names = [joint_name(channel) for channel in channels]
    sides = [side for side in SIDES if any(channel.startswith(side) for channel in names)]
    if not set(names) <= set(movable_joints(compiled)):
        if len(sides) == 2 and len(names) > len(driven_joints(compiled)):
            source = _paired(source, base_offset or FAR_APART)
            compiled = source.spec.compile()
        elif len(sides) == 1 and len(gripper_joints(compiled, driven_joints(compiled))) < 2:
            names = [channel.removeprefix(sides[0]) for channel in names]
    joints = match_channels(names, compiled, source.declared.grippers, source.is_so_arm)
    return _build(source, joints, [joints[j] for j in grippers(tuple(names))], command, gains)


def stock_robot(
    name: str | None = None,
    model: Path | None = None,
    *,
    command: Command = "position",
    gains: Sequence[float] | None = None,
    base_offset: Sequence[float] | None = None,
) -> Robot:
    """The robot called `name`, or that of the file `model`, with a channel for each of its motors.

    It needs no recording. With neither a name nor a file, it is the SO-101. `base_offset` makes it a pair.
    """
    source = _read_source(name, model)
    source = _paired(source, base_offset) if base_offset else source
    joints = tuple(driven_joints(source.spec.compile()))
    if not joints:
        raise GroundtripError(f"The model {source.path} has no joint to drive. Pass --model with a robot's file.")
    return _build(source, joints, [], command, gains)


def robot_of(recording: Recording, model: Path | None = None, **options: Any) -> Robot:
    """The robot that made a recording. Joint logs show no motion of the base, so it is pinned."""
    check_usable(recording)  # Tool poses fit no robot, and are refused as what they are.
    robot = load_robot(recording.names, model, command=recording.command, robot_type=recording.robot_type, **options)
    return robot.pinned()


def model_findings(recording: Recording, robot: Robot) -> list[Finding]:
    """What the recording leaves open about the robot's model."""
    is_default = f'model="{catalog.DEFAULT}"' in robot.xml
    if not (is_default and str(recording.robot_type).endswith("so_follower")):
        return []
    message = (
        f"LeRobot's robot type {recording.robot_type} covers both SO arms, whose links differ. Unless told, "
        "Groundtrip takes it for the SO-101. For an SO-100, pass --robot so100."
    )
    return [Finding("robot_assumed", "info", message)]


def _read_source(name: str | None, model: Path | None) -> _Source:
    if name is not None and model is not None:
        raise GroundtripError("--robot and --model each choose the robot's model. Pass only one of them.")
    if model is None:
        name = catalog.checked_name(name or catalog.DEFAULT)
        path = catalog.path_of(name)
    else:
        path = model_file(Path(model))
    spec = read_whole_model(path)
    is_so_arm = name in catalog.SO_ARMS
    if is_so_arm:
        add_parts(spec)
    return _Source(path, spec, read_declared(path, spec), take_keyframe(spec), is_so_arm)


def _paired(arm: _Source, offset: Sequence[float]) -> _Source:
    if len(offset) not in (3, 4) or not np.isfinite(offset).all():
        raise GroundtripError("--base-offset takes x,y,z in meters and an optional yaw in degrees: 0,-0.3,0.")
    quat = np.empty(4)
    mujoco.mju_mat2Quat(quat, about_z(np.radians(offset[3] if len(offset) == 4 else 0.0)).ravel())
    both = mujoco.MjSpec()
    both.modelname = arm.spec.modelname
    both.compiler.degree = False
    both.attach(arm.spec.copy(), prefix=SIDES[0], frame=both.worldbody.add_frame())
    both.attach(arm.spec.copy(), prefix=SIDES[1], frame=both.worldbody.add_frame(pos=offset[:3], quat=quat))
    home = {side + joint: position for side in SIDES for joint, position in arm.home.items()}
    return replace(arm, spec=both, declared=arm.declared.prefixed(SIDES), home=home)


def _build(
    source: _Source, joints: tuple[str, ...], recorded_jaws: list[str], command: Command, gains: Sequence[float] | None
) -> Robot:
    try:
        jaws = {*recorded_jaws, *source.declared.grippers, *gripper_joints(source.spec.compile(), joints)}
        declared = replace(source.declared, grippers=tuple(joint for joint in joints if joint in jaws))
        xml = standalone_xml(source.spec, joints, declared, source.home, command, gains)
        return Robot(xml, joints, command, declared.sensors)
    except ValueError as error:
        raise GroundtripError(f"MuJoCo cannot build {source.path}: {error}. Correct the file.") from error
