"""Whether each joint follows its command in each episode as it does in the others."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.checks.signals import arm_columns, correlation, degrees_per_unit, longest_run, pooled
from groundtrip.data.episode import Episode, EpisodeFinding, Finding, Recording, episodes_text
from groundtrip.data.units import grippers

LARGE_DEG = 15.0  # A motion that neither play nor friction can hide.
OTHER_SCALE = 1.25
OTHER_ZERO_DEG = 8.0
FROZEN_S = 1.0
JUMP_DEG = 20.0
JUMP_DEG_S = 600.0  # No joint reaches this speed and loses it again within a frame.


def without_odd_episodes(recording: Recording) -> Recording:
    """Leave out those in which a joint sticks that follows in others, and those on quite another scale."""
    arm = arm_columns(recording)
    commanded = np.array([np.ptp(episode.action, axis=0)[arm] for episode in recording.episodes])
    traveled = np.array([np.ptp(episode.state, axis=0)[arm] for episode in recording.episodes])
    asked = commanded > 0.3 * commanded.max(axis=0)
    follows_somewhere = (asked & (traveled > 0.5 * commanded)).any(axis=0)
    stuck = asked & (traveled < 0.02 * commanded) & follows_somewhere
    sizes = [np.abs(episode.state[:, arm]).max(axis=1, initial=0) for episode in recording.episodes]  # Of each frame.
    typical = np.sort([size.max() for size in sizes])[len(sizes) // 2]
    lost = {}
    for episode, stuck_joints, size in zip(recording.episodes, stuck, sizes, strict=True):
        smaller, larger = sorted((size.max(), typical))
        if stuck_joints.any():
            joint = recording.names[arm[int(stuck_joints.argmax())]]
            lost[episode.index] = f"{joint} does not follow its command; check that motor"
        elif 0 < smaller < 2 * np.pi < larger / 5 or 0 < 5 * smaller < larger > 400 > smaller:
            lost[episode.index] = f"it is in other units than the rest; --episodes {episode.index} reads it alone"
            if 0 < np.mean(size > 2 * typical) < 0.5:
                lost[episode.index] = "some of its readings lie far beyond all others"
    return recording.without_episodes(lost) if len(lost) < len(recording.episodes) else recording


def command_scales(actions: Array, states: Array, degrees: Array) -> Array:
    """The factor by which each joint moves for its command, where that is clearly not 1. Elsewhere, 1.

    A servo that lags moves less than it is told, by as much as the two lose in correlation. One that meets a stop
    or an obstacle falls behind only in some frames. Neither counts.
    """
    scales = np.ones(states.shape[1])
    ends = np.quantile(states, [0.0, 1.0], axis=0)
    margins = 0.05 * (ends[1] - ends[0])
    free = (states > ends[0] + margins) & (states < ends[1] - margins)
    for column in np.flatnonzero((free.sum(axis=0) > 20) & ((ends[1] - ends[0]) * degrees > LARGE_DEG)):
        action, state = actions[free[:, column], column], states[free[:, column], column]
        alike = float(correlation(action, state))
        if abs(alike) < 0.9:
            continue
        ratio = state.std() / action.std()
        is_other = ratio / alike < 1 / OTHER_SCALE or ratio * alike > OTHER_SCALE
        scale = ratio * np.sign(alike)
        if is_other and _deviation(state - scale * action) < 0.7 * _deviation(state - action):
            scales[column] = scale
    return scales


def _deviation(values: Array) -> float:
    return float(np.median(np.abs(values - np.median(values))))


def following_findings(recording: Recording) -> Iterator[Finding]:
    degrees = degrees_per_unit(recording)
    arm = arm_columns(recording)
    scales = command_scales(*pooled(recording), degrees)
    for column in range(len(scales)):
        if scales[column] != 1:
            message = (
                f"{recording.names[column]} moves by {scales[column]:.2f} times its command, so the two have another "
                f"scale or sign. Give it command_scale = {scales[column]:.3g} in a file for --mapping."
            )
            yield Finding("scale_differs", "error", message)

    leads = np.array([np.median(e.action - e.state, axis=0) for e in recording.episodes]) * degrees
    usual_leads = np.quantile(leads, 0.5, axis=0, method="nearest")
    follows = np.array([correlation(episode.action, episode.state) for episode in recording.episodes])
    follows_somewhere = follows.max(axis=0) > 0.95
    faults: dict[tuple[int, str], list[int]] = defaultdict(list)
    for episode, lead, alike in zip(recording.episodes, leads, follows, strict=True):
        odd = {
            "stops reading for a second or more while its command moves on": _frozen(episode, degrees, recording.fps),
            "moves at another scale or sign than its command": _odd_scales(episode, degrees) & (scales == 1),
            "does not follow its command": _adrift(episode, degrees, alike) & follows_somewhere,
            "moves though its command never changes": _uncommanded(episode, degrees) & follows_somewhere,
            "is commanded from another zero than in the rest": _shifted(episode, degrees, lead, usual_leads),
            "jumps further in one frame than a joint can move": _jumps(episode, degrees, recording.fps),
        }
        for column in arm:
            fault = next((fault for fault, joints in odd.items() if joints[column]), None)
            if fault:
                faults[column, fault].append(episode.index)
    for column in grippers(recording.names):
        for index, fault in _gripper_faults(recording.episodes, column, follows[:, column]):
            faults[column, fault].append(index)
    for (column, fault), indices in faults.items():
        remedy = f"{recording.flag_without(indices)} leaves them out."
        if len(indices) == len(recording.episodes):
            remedy = "Check that joint's motor and calibration."
        message = f"In {episodes_text(indices)}, {recording.names[column]} {fault}. {remedy}"
        yield EpisodeFinding("joint_differs", "warning", message, tuple(indices))


def _gripper_faults(episodes: Sequence[Episode], column: int, follows: Array) -> Iterator[tuple[int, str]]:
    """A grasp stalls a gripper, so only what no grasp explains counts. `follows` is each episode's correlation."""
    ends = np.array([np.quantile(episode.state[:, column], [0.0, 1.0]) for episode in episodes])
    travels = ends[:, 1] - ends[:, 0]
    stroke = travels.max()
    if follows.max() < 0.8:
        return
    low, high = np.quantile(ends[travels > 0.3 * stroke], 0.5, axis=0, method="nearest")
    for episode, (lowest, highest), alike in zip(episodes, ends, follows, strict=True):
        commanded = np.ptp(episode.action[:, column]) / stroke
        traveled = (highest - lowest) / stroke
        if commanded > 0.3 and traveled < 0.01:
            yield episode.index, "stays still while it is told to open and close"
        elif min(commanded, traveled) > 0.3 and alike < -0.5:
            yield episode.index, "moves against its command"
        elif traveled > 0.3 and (lowest > high or highest < low):
            yield episode.index, "moves in quite another range than in the rest, as if it were reversed"


def _uncommanded(episode: Episode, degrees: Array) -> Array:
    return (np.ptp(episode.action, axis=0) == 0) & (np.ptp(episode.state, axis=0) * degrees > 2 * LARGE_DEG)


def _jumps(episode: Episode, degrees: Array, fps: float) -> Array:
    """A large step that the frames beside it do not lead up to, as when reads fail or a zero changes part way."""
    steps = np.abs(np.diff(episode.state, axis=0)) * degrees
    padded = np.pad(steps, ((1, 1), (0, 0)))
    beside = np.maximum(padded[:-2], padded[2:])
    return ((steps > max(JUMP_DEG, JUMP_DEG_S / fps)) & (steps > 5 * beside)).any(axis=0)


def leading_findings(recording: Recording) -> Iterator[Finding]:
    """No joint moves before it is told to."""
    arm = arm_columns(recording)
    degrees = degrees_per_unit(recording)[arm]
    lag = max(1, round(recording.fps / 30))
    moving = [
        episode
        for episode in recording.episodes
        if len(episode) > 10 * lag and (np.ptp(episode.state[:, arm], axis=0) * degrees > LARGE_DEG).any()
    ]
    leading = []
    for episode in moving:
        action, state = episode.action[:, arm] * degrees, episode.state[:, arm] * degrees
        error_if_following = (state[lag:] - action[:-lag]).std(axis=0).sum()
        error_if_leading = (state[:-lag] - action[lag:]).std(axis=0).sum()
        if error_if_leading < 0.9 * error_if_following:
            leading.append(episode.index)
    if not leading:
        return
    remedy = f"{recording.flag_without(leading)} leaves them out."
    if len(leading) > 0.9 * len(moving):
        remedy = "If they are exchanged, name them the right way round with --states and --commands."
    message = (
        f"In {episodes_text(leading)}, the joints move before they are told to, so commands and positions are "
        f"exchanged or shifted in time. {remedy}"
    )
    yield EpisodeFinding("commands_late", "warning", message, tuple(leading))


def _odd_scales(episode: Episode, degrees: Array) -> Array:
    """One episode shows less than all of them, so it is asked for twice the motion."""
    with np.errstate(all="ignore"):
        ratios = episode.state.std(axis=0) / episode.action.std(axis=0)
    suspect = (np.abs(np.log(np.nan_to_num(ratios) + 1e-12)) > 0.2) | (correlation(episode.action, episode.state) < 0)
    suspect &= np.ptp(episode.state, axis=0) * degrees > 2 * LARGE_DEG
    return suspect & (command_scales(episode.action, episode.state, degrees / 2) != 1) if suspect.any() else suspect


def _adrift(episode: Episode, degrees: Array, alike: Array) -> Array:
    moves = np.minimum(np.ptp(episode.state, axis=0), np.ptp(episode.action, axis=0)) * degrees > LARGE_DEG
    far = np.median(np.abs(episode.action - episode.state), axis=0) * degrees > LARGE_DEG
    return moves & far & (alike < 0.8) & (np.abs((episode.action - episode.state).mean(axis=0)) * degrees > LARGE_DEG)


def _shifted(episode: Episode, degrees: Array, lead: Array, usual_lead: Array) -> Array:
    """A steady difference, while the joint moves. A load or a stop gives one only in some poses."""
    shifted = np.abs(lead - usual_lead) > OTHER_ZERO_DEG
    if shifted.any():
        differences = ((episode.action - episode.state) * degrees - usual_lead) * np.sign(lead - usual_lead)
        shifted &= np.quantile(differences, 0.15, axis=0) > OTHER_ZERO_DEG / 4
    return shifted


def _frozen(episode: Episode, degrees: Array, fps: float) -> Array:
    """The very same reading while the command moves to either side of it, or far away until the episode ends."""
    frozen = np.zeros(len(degrees), bool)
    still = np.diff(episode.state, axis=0) == 0
    apart = (episode.action - episode.state)[1:] * degrees
    for column in np.flatnonzero((still & (np.abs(apart) > LARGE_DEG)).sum(axis=0) > FROZEN_S * fps / 2):
        run = longest_run(still[:, column])
        gaps = apart[run, column]
        if not FROZEN_S * fps <= len(gaps) < len(still):
            continue
        readings = episode.state[:, column]
        reading = readings[run.start]
        margin = 2 / degrees[column]
        at_a_stop = reading > readings.max() - margin if gaps.mean() > 0 else reading < readings.min() + margin
        frozen[column] = np.ptp(gaps) > LARGE_DEG and not (at_a_stop and run.stop < len(still))
    return frozen
