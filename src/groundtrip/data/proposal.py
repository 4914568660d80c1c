"""Propose a mapping file from a recording's signals."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data import names as naming
from groundtrip.data.checks.commands import Response, response_of
from groundtrip.data.checks.following import command_scales
from groundtrip.data.checks.signals import DEGREES, correlation, pooled, sample_of
from groundtrip.data.episode import Recording
from groundtrip.data.pairing import channel_names, taken_in_order, with_joints
from groundtrip.data.units import infer_units, joint_name

LEAST_MATCH = 0.6
USUAL_FACTORS = (1.0, np.pi / 180, 180 / np.pi)
HOW_TO_USE = "# Save this as mapping.toml, check it, and pass --mapping mapping.toml."
KEEP_FLAGS = "# Keep --states and --commands as they are, since the channels below lie within those."
CHECK_SIGNS = "# Signals do not show which way an arm's joint turns: set sign = -1 where it opposes the model's."
CHECK_ORDER = (
    "# THE ORDER OF THE JOINTS IS A GUESS: the names do not say which channel is which joint.",
    "# Give each joint its own state and command, and then delete the next line.",
    "order_guessed = true",
)


def propose_mapping(recording: Recording, model_joints: Sequence[str], in_model_order: bool = False) -> str | None:
    """The text of a mapping file, or None where the signals show no joints.

    `in_model_order` says that the channels are known to come in the order of the robot's joints.
    """
    state_names, action_names = channel_names(recording)
    if not state_names or not recording.episodes:
        return None
    recording = sample_of(recording)
    pairs = _pairs(recording, state_names, action_names)
    if not pairs:
        return None
    recording = with_joints(recording, [state_names[state] for state, _ in pairs], pairs)
    actions, states = pooled(recording)
    jaw, jaw_sign = _gripper(recording.names, actions, states)
    joints = _joint_names(recording.names, jaw, model_joints)
    units = infer_units(replace(recording, names=tuple(joints), conventions={}))
    scales = command_scales(actions, states, np.full(len(pairs), DEGREES.get(units, 1.0)))
    finite = [replace(e, action=np.nan_to_num(e.action), state=np.nan_to_num(e.state)) for e in recording.episodes]
    response = response_of(finite)

    lines = {}
    for column, (state, command) in enumerate(pairs):
        channel = state_names[state]
        values: dict[str, object] = {"state": recording.state_sources[channel]}
        if command is None:
            values["command_is"] = "absent"
        elif recording.command_sources[channel] != values["state"]:
            values["command"] = recording.command_sources[channel]
        values["sign"] = jaw_sign if column == jaw else 1
        if command is not None and response.by_velocity[column]:
            values |= _velocity(response, column, recording.fps)
        elif command is not None and column != jaw:
            values |= _scale_and_offset(actions[:, column], states[:, column], scales[column], units)
        inline = ", ".join(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items())
        lines[joints[column]] = f"{_toml_key(joints[column])} = {{ {inline} }}"
    order = model_joints if set(joints) == set(model_joints) else joints
    stated_units = '# units = "degrees"' if units == "unknown" else f'units = "{units}"'
    heading = _heading(recording, joints, model_joints, in_model_order)
    return "\n".join([*heading, stated_units, "[joints]", *(lines[joint] for joint in order)]) + "\n"


def _heading(recording: Recording, joints: list[str], model_joints: Sequence[str], in_model_order: bool) -> list[str]:
    columns = recording.read_with.get("columns", {})
    needs_flags = recording.format != "log" and (columns.get("states") or columns.get("commands"))
    is_settled = in_model_order and joints == list(model_joints)
    is_guess = not is_settled and len(taken_in_order(recording.names, joints)) > 1
    return [HOW_TO_USE, *([KEEP_FLAGS] if needs_flags else []), CHECK_SIGNS, *(CHECK_ORDER if is_guess else [])]


def _pairs(
    recording: Recording, state_names: Sequence[str], action_names: Sequence[str]
) -> list[tuple[int, int | None]]:
    """Each command with the position that goes with it, or whose speed does. Without commands, every position."""
    from scipy.optimize import linear_sum_assignment

    positions = [k for k, name in enumerate(state_names) if not (naming.is_velocity(name) or naming.is_torque(name))]
    if recording.action_names is None:
        return [(column, column) for column in positions]
    actions, states = pooled(recording)
    if not action_names or naming.tool_pose_channels(action_names):
        poses = naming.tool_pose_channels(state_names)
        return [(column, None) for column in positions if state_names[column] not in poses]
    speeds = np.gradient(states, axis=0)
    match = np.zeros((len(positions), len(action_names)))
    for row, state in enumerate(positions):
        follows = np.abs(correlation(states[:, [state]], actions))
        same_name = [naming.joint_key(name) == naming.joint_key(state_names[state]) for name in action_names]
        match[row] = np.maximum(follows, 0.9 * correlation(speeds[:, [state]], actions))
        match[row] += np.array(same_name) * bool(recording.names and recording.action_names)
    rows, commands = linear_sum_assignment(-match)
    matched = zip(rows.tolist(), commands.tolist(), strict=True)
    return [(positions[row], command) for row, command in matched if match[row, command] > LEAST_MATCH]


def _gripper(names: Sequence[str], actions: Array, states: Array) -> tuple[int | None, int]:
    """Its column and its sign.

    A gripper rests for long, moves when the arm does not, and reads from 0 to 1 or 100. While it holds something,
    its command lies past it on the closing side.
    """
    span = np.maximum(np.ptp(states, axis=0), 1e-12)
    gaps = (states - actions)[1:] / span
    speeds = np.abs(np.diff(states, axis=0)) / span
    resting = speeds < 0.002
    pressed = resting & (np.abs(gaps) > 0.03) & (np.abs(gaps) < 1)
    together = np.array([correlation(speed[:, None], speeds) for speed in speeds.T])
    np.fill_diagonal(together, 0)
    in_range = (states.min(axis=0) > -0.02 * span) & (states.max(axis=0) < 101)
    scores = resting.mean(axis=0) - together.max(axis=1) + 0.5 * (in_range + pressed.mean(axis=0))
    named = [column for column, name in enumerate(names) if naming.is_gripper(name)]
    if len(named) > 1 or resting.all():
        return None, 1
    jaw = named[0] if named else int(np.where(resting.all(axis=0), -np.inf, scores).argmax())
    closes_upward = pressed[:, jaw].mean() > 0.02 and np.median(gaps[pressed[:, jaw], jaw]) < 0
    return jaw, -1 if closes_upward else 1


def _joint_names(channels: Sequence[str], jaw: int | None, model_joints: Sequence[str]) -> list[str]:
    """The model's, if it has as many: the gripper by its signal, namesakes by name, and the rest in order."""
    if len(channels) != len(model_joints):
        return list(channels)
    joints = {column: joint_name(name) for column, name in enumerate(channels) if joint_name(name) in model_joints}
    model_jaws = [joint for joint in model_joints if naming.is_gripper(joint) and joint not in joints.values()]
    if jaw is not None and jaw not in joints and model_jaws:
        joints[jaw] = model_jaws[0]
    unused = iter([joint for joint in model_joints if joint not in joints.values()])
    return [joints.get(column) or next(unused) for column in range(len(channels))]


def _velocity(response: Response, column: int, fps: float) -> dict[str, object]:
    step = float(response.step_per_command[column])
    # A servo reaches the speed that it is told, but covers only a part of a step within one frame.
    for command_is, scale, least in (("velocity", step * fps, 0.6), ("step", step, 0.12)):
        for factor in USUAL_FACTORS:
            if least < scale / factor < 1.3:
                return {"command_is": command_is} | ({} if factor == 1 else {"command_scale": round(factor, 7)})
    return {"command_is": "velocity", "command_scale": float(f"{step * fps:.3g}")}


def _scale_and_offset(actions: Array, states: Array, scale: float, units: str) -> dict[str, object]:
    scale = float(np.sign(scale)) if abs(abs(scale) - 1) < 0.1 else float(f"{scale:.3g}")
    offset = float(np.median(states - scale * actions))
    values: dict[str, object] = {} if scale == 1 else {"command_scale": scale}
    if abs(offset) * DEGREES.get(units, 1.0) > 5:
        values["command_offset"] = float(f"{offset:.4g}")
    return values


def _toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)
