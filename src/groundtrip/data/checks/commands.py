"""What the commands are, by their signals: their order, their units, and whether they are positions at all."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data import names as naming
from groundtrip.data.checks.signals import arm_columns, correlation, pooled, sample_of, units_shown
from groundtrip.data.episode import Episode, EpisodeFinding, Finding, Recording, episodes_text
from groundtrip.data.units import TICK, grid_step, grippers, infer_units

RADIANS = {"radians": (1.0, 0.0), "degrees": (np.pi / 180, 0.0), "ticks": (TICK, -2047.5 * TICK)}  # Scale and zero.
TOOL_POSES = (
    "The commands are tool poses, in Cartesian space ({evidence}), and Groundtrip models commands to joints. If other "
    "channels hold joint positions, name them with --states and --commands, or in a file for --mapping."
)
VELOCITIES = (
    "The commands are velocities or steps, not positions ({evidence}). To convert them to position targets, give "
    'each joint command_is = "velocity" or "step" in a file for --mapping; `groundtrip inspect` proposes one. '
    "A policy will then command positions."
)


@dataclass(frozen=True)
class Response:
    """How each joint's position goes with its command."""

    follows: Array  # The correlation of the position with the command.
    speeds_with: Array  # That of the joint's speed, at the delay where it is highest.
    step_per_command: Array  # How far the joint goes in a frame, for one unit of the command.

    @property
    def by_velocity(self) -> Array:
        return (np.abs(self.follows) < 0.4) & (self.speeds_with > 0.6)


def response_of(episodes: Sequence[Episode]) -> Response:
    actions = np.concatenate([episode.action - episode.action.mean(axis=0) for episode in episodes])
    states = np.concatenate([episode.state - episode.state.mean(axis=0) for episode in episodes])
    steps = np.concatenate([np.diff(episode.state, axis=0, append=episode.state[-1:]) for episode in episodes])
    speeds_with = np.max([correlation(actions, np.roll(steps, -delay, axis=0)) for delay in range(5)], axis=0)
    spread = np.maximum(actions.std(axis=0), 1e-12)
    return Response(correlation(actions, states), speeds_with, speeds_with * steps.std(axis=0) / spread)


def with_commands_recognized(recording: Recording) -> Recording:
    """An error finding where the signals are of velocities or of tool poses."""
    arm = arm_columns(recording)
    response = response_of(sample_of(recording).episodes)
    actions, states = pooled(recording)
    moving = [column for column in arm if np.ptp(actions[:, column])]
    by_velocity = [recording.names[column] for column in moving if response.by_velocity[column]]
    if len(by_velocity) > len(moving) / 2:
        message = VELOCITIES.format(evidence=f"the speed of {', '.join(by_velocity)} goes with them")
        return recording.noting(Finding("actions_not_positions", "error", message))
    if recording.read_with.get("mapping") or not moving:
        return recording
    followed = np.median(response.follows[moving]) > 0.8
    evidence = looks_like_poses(actions)
    if not evidence:
        return recording
    if _holds_quaternion(actions) or not followed:
        return recording.noting(Finding("tool_poses", "error", TOOL_POSES.format(evidence=evidence)))
    if not naming.are_numbered(recording.names) or any(map(grid_step, states[:, :3].T)):
        return recording
    message = (
        f"The channels may be tool poses, in Cartesian space, which no twin can be fitted to: {evidence}. "
        "If they are joints, name them with --mapping."
    )
    return recording.noting(Finding("tool_poses", "warning", message))


def looks_like_poses(values: Array) -> str | None:
    """The evidence that these columns are a position in meters and an orientation, if there is any."""
    if values.shape[1] >= 7 and _holds_quaternion(values):
        return "four of them form a unit quaternion"
    if not 6 <= values.shape[1] <= 8:
        return None
    distances = np.linalg.norm(values[:, :3], axis=1)
    travel = np.ptp(values[:, :3], axis=0)
    within_reach = 0.05 < distances.min() < distances.max() < 1.3 and 0.02 < travel.max() < 0.8
    turns = np.abs(values[:, 3:6]).max() > 1.5 or np.ptp(values[:, 3:6], axis=0).max() > 3 * travel.max()
    return "three stay within an arm's reach in meters, and the next three turn" if within_reach and turns else None


def _holds_quaternion(values: Array) -> bool:
    for first in range(values.shape[1] - 3):
        four = values[:, first : first + 4]
        if (four.std(axis=0) > 0.01).sum() >= 2 and np.abs(np.linalg.norm(four, axis=1) - 1).max() < 2e-3:
            return True
    return False


def in_one_order(recording: Recording) -> Recording:
    """Pair each joint with the column of the action that it follows, where that is clearly not its own."""
    actions, states = (rows - rows.mean(axis=0) for rows in pooled(recording))
    with np.errstate(all="ignore"):
        norms = np.outer(np.linalg.norm(states, axis=0), np.linalg.norm(actions, axis=0))
        match = np.nan_to_num(states.T @ actions / norms)
    if (match.diagonal() >= match.max(axis=1)).all():
        return recording
    from scipy.optimize import linear_sum_assignment  # It takes a second to import.

    joints, order = linear_sum_assignment(-match)
    moved = joints != order
    if not moved.any():
        return recording
    new, old = match[joints, order][moved], match.diagonal()[moved]
    each_better = (new > np.maximum(0.95, old + 0.04)).all()
    much_better = new.min() > 0.75 and (new - old).mean() > 0.3
    if not (each_better or much_better):
        return recording
    message = (
        f"{', '.join(np.array(recording.names)[moved])} follow other columns of the action than their own, and were "
        "paired with those. Correct the names or the order in the dataset."
    )
    episodes = tuple(replace(episode, action=episode.action[:, order]) for episode in recording.episodes)
    return replace(recording, episodes=episodes).noting(Finding("actions_reordered", "warning", message))


def in_one_unit(recording: Recording) -> Recording:
    """Convert the actions to the states' units. Episodes whose actions differ grossly in scale are taken apart."""
    arm = arm_columns(recording)
    groups: dict[int, list[Episode]] = defaultdict(list)
    for episode in recording.episodes:
        sizes = [np.abs(rows[:, arm]).max(initial=1e-9) for rows in (episode.action, episode.state)]
        groups[int(sizes[0] > 5 * sizes[1]) - int(sizes[1] > 5 * sizes[0])].append(episode)
    converted: dict[int, Episode] = {}
    for group in groups.values():
        part = _converted(replace(recording, episodes=tuple(group), findings=()))
        indices = tuple(episode.index for episode in group)
        converted |= dict(zip(indices, part.episodes, strict=True))
        for finding in part.findings:
            if len(groups) > 1:
                remedy = f" {recording.flag_without(indices)} leaves them out." if finding.severity == "error" else ""
                message = f"In {episodes_text(indices)}: {finding.message}{remedy}"
                finding = EpisodeFinding(finding.code, finding.severity, message, indices)
            recording = recording.noting(finding)
    return replace(recording, episodes=tuple(converted[episode.index] for episode in recording.episodes))


def _converted(recording: Recording) -> Recording:
    """A joint that follows its command closely in shape, but at another scale, is commanded in other units."""
    actions, states = pooled(recording)
    jaws = np.isin(range(states.shape[1]), grippers(recording.names))
    alike = correlation(actions, states)
    with np.errstate(all="ignore"):
        ratios = states.std(axis=0) / actions.std(axis=0)
        factor = np.abs(np.log(ratios))
    apart = ((alike > 0.9) & (factor > np.where(jaws, 1.2, 0.1))) | ((alike > 0.5) & (factor > 2.5))
    if not apart.any():
        return recording
    state_units = infer_units(recording)
    action_units = units_shown(recording, [replace(episode, state=episode.action) for episode in recording.episodes])
    if {state_units, action_units} <= set(RADIANS) and state_units != action_units:
        (state_scale, state_zero), (action_scale, action_zero) = RADIANS[state_units], RADIANS[action_units]
        scale = action_scale / state_scale
        zero = (action_zero - state_zero) / state_scale
        changed = ~jaws | apart
        if (np.abs(np.log(ratios[apart] / scale)) < 0.5).all():
            episodes = tuple(
                replace(episode, action=np.where(changed, episode.action * scale + zero, episode.action))
                for episode in recording.episodes
            )
            message = f"The actions are in {action_units} and the states in {state_units}. The actions were converted."
            return replace(recording, episodes=episodes).noting(Finding("units_converted", "warning", message))
    # A sluggish servo also moves less than it is told, so a small factor counts only between different encoder grids.
    other_grid = state_units != action_units and "unknown" not in (state_units, action_units)
    if (other_grid and not recording.read_with.get("mapping")) or factor[apart].max() > 1.2:
        factors = ", ".join(f"{recording.names[j]} {ratios[j]:.3g}" for j in np.flatnonzero(apart))
        message = (
            "Actions and states are in different units: joints move by these factors of their commands: "
            f"{factors}. Give each its command_scale in a file for --mapping."
        )
        return recording.noting(Finding("units_differ", "error", message))
    return recording
