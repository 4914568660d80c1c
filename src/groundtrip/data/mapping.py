"""The mapping file: which channel is which joint, with its sign and units."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.data import names as naming
from groundtrip.data.episode import Convention, Finding, Recording, UnusableRecording
from groundtrip.data.limits import check_channels
from groundtrip.data.pairing import channel_names, with_joints
from groundtrip.data.units import grippers
from groundtrip.errors import GroundtripError
from groundtrip.storage.codec import decode

EXAMPLE = 'Under [joints], give each joint a line like shoulder_pan = { state = "motor_1", sign = -1 }.'
Units = Literal["degrees", "normalized", "radians", "ticks"]
JointUnits = Literal["degrees", "normalized", "radians", "ticks", "fraction"]  # A gripper's 0..1 is a fraction.


@dataclass(frozen=True)
class JointChannels:
    """Where one joint is recorded, and how."""

    state: str
    command: str | None = None  # By default, the one with the state's name or in its column.
    sign: int = 1  # -1 where the reading falls as the model's angle rises.
    units: JointUnits | None = None
    zero: float | None = None  # The reading at the model's zero.
    command_is: Literal["position", "velocity", "step", "absent"] = "position"
    command_scale: float = 1.0  # With the offset, it puts the command in the state's units; a second, for a velocity.
    command_offset: float = 0.0

    def targets(self, commands: Array, states: Array, fps: float) -> Array:
        """The position that the joint is sent to in each frame."""
        if self.command_is == "absent":
            return np.append(states[1:], states[-1])
        commands = self.command_scale * commands + self.command_offset
        if self.command_is == "position":
            return commands
        return states + (commands / fps if self.command_is == "velocity" else commands)


@dataclass(frozen=True)
class ChannelMapping:
    joints: dict[str, JointChannels]
    units: Units | None = None  # Of the joints that state none.
    order_guessed: bool = False  # A proposal sets it, and the user deletes it after checking the order.


def read_mapping(path: Path) -> ChannelMapping:
    tables = storage.read_toml(path)
    try:
        mapping = decode(tables, ChannelMapping, strict=True)
        _check(mapping)
    except ValueError as error:
        raise GroundtripError(f"Cannot use the mapping {path}: {error}. {EXAMPLE}") from error
    check_channels(len(mapping.joints))
    return mapping


def _check(mapping: ChannelMapping) -> None:
    if not mapping.joints:
        raise ValueError("it names no joint")
    states = [channels.state for channels in mapping.joints.values()]
    for joint, channels in mapping.joints.items():
        if states.count(channels.state) > 1:
            raise ValueError(f"{channels.state!r} is the state of two joints")
        if channels.sign not in (1, -1):
            raise ValueError(f"the sign of {joint} is {channels.sign}, not 1 or -1")
        if channels.units == "fraction" and not grippers((joint,)):
            raise ValueError(f'{joint} has units = "fraction", which is only for a joint named gripper or jaw')
        numbers = (channels.zero or 0, channels.command_scale, channels.command_offset)
        if not all(map(math.isfinite, numbers)) or not channels.command_scale:
            raise ValueError(f"{joint} needs finite numbers, and a command_scale other than 0")


def mapped(recording: Recording, mapping: ChannelMapping) -> Recording:
    """The recording with the mapping's joints. Readings keep their signs and units, which the `JointMap` takes up."""
    state_names, action_names = channel_names(recording)
    pairs = []
    for joint, channels in mapping.joints.items():
        state = _column(recording, joint, "state", channels.state, state_names)
        command = channels.command or _default_command(state, state_names, action_names)
        absent = channels.command_is == "absent"
        pairs.append((state, None if absent else _column(recording, joint, "command", command, action_names)))
    recording = with_joints(recording, list(mapping.joints), pairs)
    for episode in recording.episodes:  # `with_joints` has made new arrays.
        for column, channels in enumerate(mapping.joints.values()):
            episode.action[:, column] = channels.targets(
                episode.action[:, column], episode.state[:, column], recording.fps
            )
    conventions = {joint: Convention(c.sign, c.units, c.zero) for joint, c in mapping.joints.items()}
    recording = replace(
        recording,
        units=recording.units or mapping.units,
        conventions={joint: convention for joint, convention in conventions.items() if convention != Convention()},
        read_with={**recording.read_with, "mapping": storage.plain(mapping)},
    )
    if mapping.order_guessed:
        guesses = ", ".join(f"{channels.state} for {joint}" for joint, channels in mapping.joints.items())
        message = (
            f"The order of the joints in the mapping is a guess: it takes {guesses}. A wrong order gives a wrong twin. "
            "Check each joint against the robot, and then delete order_guessed from the mapping."
        )
        recording = recording.noting(Finding("order_guessed", "warning", message))
    converted = [joint for joint, channels in mapping.joints.items() if channels.command_is != "position"]
    message = (
        f"The position commands of {', '.join(converted)} were worked out from the measured positions, as the mapping "
        "asks. Generated demos and policies command positions, so the robot must take those."
    )
    return recording.noting(Finding("commands_converted", "warning", message)) if converted else recording


def _default_command(state: int, state_names: tuple[str, ...], action_names: tuple[str, ...]) -> str:
    name = state_names[state]
    namesakes = [command for command in action_names if naming.joint_key(command) == naming.joint_key(name)]
    if name not in action_names and len(namesakes) == 1:
        return namesakes[0]
    return action_names[state] if name not in action_names and len(state_names) == len(action_names) else name


def _column(recording: Recording, joint: str, role: str, name: str, names: tuple[str, ...]) -> int:
    if name not in names:
        message = f"The mapping takes {name!r} for the {role} of {joint}. Set its {role} to one of {list(names)[:32]}."
        raise UnusableRecording("mapping_unfit", message, recording)
    return names.index(name)
