"""Pair each command with the joint that it moves."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data import names as naming
from groundtrip.data.checks.commands import TOOL_POSES, VELOCITIES, looks_like_poses
from groundtrip.data.checks.signals import pooled
from groundtrip.data.episode import ACTION, STATE, Finding, Recording, UnusableRecording
from groundtrip.data.units import joint_name

USE_A_MAPPING = "Say which channel is which joint in a file for --mapping; `groundtrip inspect` proposes one."
UNNAMED = Finding(
    "joints_unnamed",
    "warning",
    "The joints have no names, so they are taken in the model's order. If it differs, pass --mapping.",
)
Pairs = list[tuple[int, int]]  # Each joint's column in the state, and in the action.


def channel_names(recording: Recording) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Of the states and of the actions, numbered where the files name none."""
    if recording.action_names is None or not recording.episodes:
        return recording.names, recording.action_names or recording.names
    states = recording.episodes[0].state.shape[1]
    actions = recording.episodes[0].action.shape[1]
    if states == actions:
        fallback = recording.names or recording.action_names or naming.numbered(states)
        return recording.names or fallback, recording.action_names or fallback
    return recording.names or naming.numbered(states), recording.action_names or naming.numbered(actions)


def paired(recording: Recording) -> Recording:
    """By name; else in order, if there are as many commands as positions; else by their signals."""
    state_names, action_names = channel_names(recording)
    _refuse_by_name(recording, state_names, action_names)
    if recording.action_names is None:
        return recording
    declared = bool(recording.names and recording.action_names)
    pairs = pairs_by_name(state_names, action_names) if declared else []
    same_width = len(state_names) == len(action_names)
    findings = []
    if same_width and len(pairs) < len(state_names) and not any(map(naming.is_velocity, action_names)):
        pairs = []
    if same_width and not pairs:
        pairs = [(column, column) for column in range(len(state_names))]
        findings += [] if recording.names or recording.action_names else [UNNAMED]
    elif not pairs:
        pairs = _pairs_by_signal(recording)
        matches = ", ".join(f"{action_names[command]} to {state_names[state]}" for state, command in pairs)
        message = f"The names do not pair commands with positions, so their signals did: {matches}."
        findings.append(Finding("paired_by_signal", "warning", message))
    unpaired = [name for k, name in enumerate(state_names) if k not in dict(pairs)]
    unpaired += [name for k, name in enumerate(action_names) if k not in dict(pairs).values()]
    if unpaired:
        message = (
            f"{', '.join(unpaired)}: not both commanded and measured, so not taken for joints. "
            "If some are joints, say so with --mapping."
        )
        findings.append(Finding("channels_unpaired", "warning", message))
    return with_joints(recording, [state_names[state] for state, _ in pairs], pairs).noting(*findings)


def with_joints(recording: Recording, joints: Sequence[str], pairs: Sequence[tuple[int, int | None]]) -> Recording:
    """Only these columns stay commands and positions. The others become extras, such as `action.x.vel`.

    A joint that has no command gets a copy of its position.
    """
    state_names, action_names = channel_names(recording)
    states = [state for state, _ in pairs]
    commands = [command for _, command in pairs]
    sources = [len(action_names) + state if command is None else command for state, command in pairs]
    other_states = {f"{STATE}.{name}": k for k, name in enumerate(state_names) if k not in states}
    other_commands = {f"{ACTION}.{name}": k for k, name in enumerate(action_names) if k not in commands}
    episodes = []
    for episode in recording.episodes:
        extras = {key: episode.state[:, [k]] for key, k in other_states.items()}
        extras |= {key: episode.action[:, [k]] for key, k in other_commands.items()}
        extras |= episode.extras
        action = np.hstack([episode.action, episode.state])[:, sources]
        episodes.append(replace(episode, action=action, state=episode.state[:, states], extras=extras))
    extra_names: dict[str, Sequence[str]] = {key: [state_names[k]] for key, k in other_states.items()}
    extra_names |= {key: [action_names[k]] for key, k in other_commands.items()}
    extra_names |= recording.extra_names
    state_sources, command_sources = {}, {}
    for joint, (state, command) in zip(joints, pairs, strict=True):
        state_sources[joint] = recording.state_sources.get(state_names[state], state_names[state])
        if command is not None:
            command_sources[joint] = recording.command_sources.get(action_names[command], action_names[command])
    return replace(
        recording,
        episodes=tuple(episodes),
        names=tuple(joints),
        action_names=None,
        extra_names=extra_names,
        state_sources=state_sources,
        command_sources=command_sources,
    )


def taken_in_order(channels: Sequence[str], joints: Sequence[str]) -> dict[str, str]:
    """The joint of each channel that is not named after it. Grippers are left out."""

    def key(name: str) -> str:
        unsided = joint_name(name).removeprefix("left_").removeprefix("right_")
        return naming.joint_key(unsided).replace("_", "")

    arm = [(channel, joint) for channel, joint in zip(channels, joints, strict=False) if not naming.is_gripper(joint)]
    return {channel: joint for channel, joint in arm if key(channel) != key(joint) and not naming.is_gripper(channel)}


def pairs_by_name(state_names: Sequence[str], action_names: Sequence[str]) -> Pairs:
    """The names as they are spelled, or without words such as `target`, whichever pairs more."""

    def loosely(name: str) -> str:
        return name if naming.is_velocity(name) or naming.is_torque(name) else naming.joint_key(name)

    def pairs_under(key: Callable[[str], str]) -> Pairs:
        commands = {key(name): column for column, name in enumerate(action_names)}
        pairs = [(column, commands[key(name)]) for column, name in enumerate(state_names) if key(name) in commands]
        unique = len(commands) == len(action_names) and len(set(dict(pairs).values())) == len(pairs)
        return pairs if unique else []

    return max(pairs_under(joint_name), pairs_under(loosely), key=len)


def _refuse_by_name(recording: Recording, state_names: Sequence[str], action_names: Sequence[str]) -> None:
    """Channels that are named as something other than joint positions, or that are not there at all."""
    if not state_names:
        message = f"No joint positions were found among {list(recording.extra_names)[:24]}. Name them with --states."
        raise UnusableRecording("no_positions", message, recording)
    if not action_names:
        message = (
            f"No commands were found among {list(recording.extra_names)[:24]}. Name them with --commands; or, if none "
            'were recorded, give each joint command_is = "absent" in a file for --mapping.'
        )
        raise UnusableRecording("no_commands", message, recording)
    if recording.command != "position":
        return
    arm = [name for name in action_names if not naming.is_gripper(name)]
    poses = naming.tool_pose_channels(action_names)
    if poses and len(poses) > len(arm) - 3:
        raise UnusableRecording("tool_poses", TOOL_POSES.format(evidence=", ".join(poses)), recording)
    if arm and all(naming.is_velocity(name) or naming.is_step(name) for name in arm):
        raise UnusableRecording("actions_not_positions", VELOCITIES.format(evidence=", ".join(arm)), recording)
    if arm and all(map(naming.is_torque, arm)):
        message = f"The commands are torques ({', '.join(arm)}). Pass --command torque to fit a twin to them."
        raise UnusableRecording("actions_not_positions", message, recording)


def _pairs_by_signal(recording: Recording) -> Pairs:
    """Each command with the one position that stays near it."""
    actions, states = pooled(recording)
    pairs = []
    for command, targets in enumerate(actions.T):
        distances = _distances(targets, states)
        nearest, *others = np.argsort(distances)
        if distances[nearest] < 0.6 and all(distances[other] > 1.5 * distances[nearest] for other in others):
            pairs.append((int(nearest), command))
    if len(dict(pairs)) == len(pairs) == min(actions.shape[1], states.shape[1]):
        return sorted(pairs)
    if evidence := looks_like_poses(actions):
        raise UnusableRecording("tool_poses", TOOL_POSES.format(evidence=evidence), recording)
    message = (
        f"There are {actions.shape[1]} action channels and {states.shape[1]} state channels, and neither their names "
        f"nor their signals pair them. {USE_A_MAPPING}"
    )
    raise UnusableRecording("channels_unpaired", message, recording)


def _distances(targets: Array, states: Array) -> Array:
    """From a command to each position, in standard deviations of the command."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.abs(states - targets[:, None]).mean(axis=0) / targets.std(), nan=np.inf)
