"""Readings that cannot be true: blank cells, wild numbers and leaps there and back."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from groundtrip.arrays import Array
from groundtrip.data.checks.signals import NOT_A_READING, arm_columns, degrees_per_unit, longest_run, pooled
from groundtrip.data.checks.wraps import between_readings
from groundtrip.data.episode import OBJECTS, Episode, EpisodeFinding, Recording, UnusableRecording, episodes_text

LONGEST_FILL = 3  # Frames. Across more, the motion is not known.
MOST_FILLED = 0.05  # Of a channel's frames in one episode.
SPIKE_DEG = 45.0
RESPONSE_S = 0.3  # A joint that was sent a spike jolts within this time.
Masks = tuple[Array, Array]  # The bad cells of an episode's action, and of its state.


def without_blanks(recording: Recording) -> Recording:
    """Fill in cells that hold no number, or one that is far beyond every other."""

    def blanks(episode: Episode) -> Masks:
        return ~(np.abs(episode.action) < NOT_A_READING), ~(np.abs(episode.state) < NOT_A_READING)

    def wild(episode: Episode) -> Masks:
        wild_actions = _leaps(episode.action, 4 * action_size, LONGEST_FILL)
        return wild_actions, _leaps(episode.state, 4 * state_size, LONGEST_FILL)

    recording = _with_whole_tracker(_mended(recording, blanks, "hold no number"))
    action_size, state_size = (np.quantile(np.abs(rows).max(axis=1), 0.98) for rows in pooled(recording))
    if recording.command == "torque" or not action_size:  # A kick is a fair command.
        action_size = np.inf
    return _mended(recording, wild, "lie far beyond all others") if state_size else recording


def without_leaps(recording: Recording) -> Recording:
    """Fill in positions that leap a third of the arm's range and are back within two frames, as no joint can."""
    arm = arm_columns(recording)
    if not arm:
        return recording
    ranges = np.ptp(np.quantile(pooled(recording)[1], [0.01, 0.99], axis=0), axis=0)
    least = 1.5 * np.maximum(ranges, ranges[arm].max())  # A gripper may be recorded as only open or shut.
    least[arm] = ranges[arm].max() / 3

    def leaps(episode: Episode) -> Masks:
        leaping = _leaps(episode.state, least, 2)
        leaping[leaping.any(axis=1) & ~episode.state.any(axis=1)] = True  # A failed read gives 0 for every joint.
        return np.zeros(episode.action.shape, bool), leaping

    return _mended(recording, leaps, "leap away and back") if least.all() else recording


def without_command_spikes(recording: Recording) -> Recording:
    """Fill in position commands that leap away and back, unless the joint's jolt shows that they were really sent."""
    arm = arm_columns(recording)
    least = np.full(len(recording.names), np.inf)
    least[arm] = SPIKE_DEG / degrees_per_unit(recording)[arm]

    def spikes(episode: Episode) -> Array:
        return _leaps(episode.action, least, 2)

    def unsent(episode: Episode) -> Masks:
        cells = spikes(episode)
        for column in np.flatnonzero(cells.any(axis=0)):
            lone = cells[:, column].sum() <= LONGEST_FILL
            cells[:, column] &= lone and not _jolts(episode.state[:, column], cells[:, column], recording.fps)
        return cells, np.zeros(episode.state.shape, bool)

    recording = _mended(recording, unsent, "are commands that leap away and back")
    spiked = {episode.index: columns for episode in recording.episodes if (columns := spikes(episode).any(0)).any()}
    if not spiked:
        return recording
    joints = ", ".join(recording.names[column] for column in np.flatnonzero(np.any(list(spiked.values()), axis=0)))
    remedy = f"{recording.flag_without(spiked)} leaves them out"
    if len(spiked) == len(recording.episodes):
        remedy = "check what sent them"
    message = (
        f"Commands of {joints} in {episodes_text(spiked)} leap by more than {SPIKE_DEG:g}° and are back within two "
        f"frames. They seem to have reached the robot, so they are kept. If they were not meant, {remedy}."
    )
    frames = tuple(_first(spikes(episode)) for episode in recording.episodes if episode.index in spiked)
    return recording.noting(EpisodeFinding("command_spikes", "warning", message, tuple(spiked), frames))


def _first(cells: Array) -> int:
    return int(cells.any(axis=1).argmax())


def _jolts(positions: Array, spikes: Array, fps: float) -> bool:
    """Whether a joint accelerates far harder just after the spikes than at other times. Both arrays are (T,)."""
    accelerations = np.abs(np.diff(positions, 2, prepend=positions[0], append=positions[-1]))
    just_after = np.convolve(spikes, np.ones(2 + round(RESPONSE_S * fps)))[: len(spikes)] > 0
    if just_after.all():
        return True
    return bool(accelerations[just_after].max() > 2 * np.quantile(accelerations[~just_after], 0.98))


def _leaps(values: Array, least: Array | float, frames: int) -> Array:
    """Runs of up to `frames` cells that lie `least` from those around, and far beyond their channel's usual step."""
    steps = np.abs(np.diff(values, axis=0))
    if len(values) < 10 or not (steps > least).any():
        return np.zeros(values.shape, bool)
    windows = sliding_window_view(np.pad(values, ((frames, frames), (0, 0)), mode="reflect"), 2 * frames + 1, axis=0)
    distances = np.abs(values - np.median(windows, axis=2))
    return (distances > least) & (distances > 8 * np.quantile(steps, 0.85, axis=0))


def _mended(recording: Recording, find: Callable[[Episode], Masks], fault: str) -> Recording:
    episodes = []
    lost: dict[int, str] = {}
    filled: dict[int, Array] = {}
    frames = []
    for episode in recording.episodes:
        bad_actions, bad_states = find(episode)
        bad = bad_actions | bad_states
        if not bad.any():
            episodes.append(episode)
        elif hopeless := _hopeless(bad, recording.names):
            lost[episode.index] = f"too many readings of {hopeless} {fault}"
        else:
            filled[episode.index] = bad.sum(axis=0)
            frames.append(_first(bad))
            action = _filled(episode.action, bad_actions)
            episodes.append(replace(episode, action=action, state=_filled(episode.state, bad_states)))
    if not episodes:
        message = f"No episode is usable: {next(iter(lost.values()))}. Leave that channel out with --mapping."
        raise UnusableRecording("no_episodes", message, recording)
    recording = replace(recording, episodes=tuple(episodes)).without_episodes(lost)
    if not filled:
        return recording
    counts = np.sum(list(filled.values()), axis=0)
    joints = ", ".join(name for name, count in zip(recording.names, counts, strict=True) if count)
    message = (
        f"Readings of {joints} in {episodes_text(filled)} {fault} ({counts.sum()} in all). "
        "They were filled in from the frames beside them."
    )
    return recording.noting(EpisodeFinding("glitches_filled", "warning", message, tuple(filled), tuple(frames)))


def _hopeless(bad: Array, names: Sequence[str]) -> str | None:
    """The first channel that has too many bad cells to fill."""
    for name, cells in zip(names, bad.T, strict=False):
        too_many = cells.all() or cells.sum() > max(LONGEST_FILL, MOST_FILLED * len(cells))
        if too_many or len(cells[longest_run(cells)]) > LONGEST_FILL:
            return name
    return None


def _filled(values: Array, bad: Array) -> Array:
    values = values.copy()
    frames = np.arange(len(values))
    for column in np.flatnonzero(bad.any(axis=0)):
        good = ~bad[:, column]
        values[~good, column] = between_readings(frames[~good], frames[good], values[good, column])
    return values


def _with_whole_tracker(recording: Recording) -> Recording:
    """Other extras may have blanks, but policies learn from this one."""
    tracked = [episode for episode in recording.episodes if OBJECTS in episode.extras]
    lost = {e.index: f"its {OBJECTS} holds blanks" for e in tracked if not np.isfinite(e.extras[OBJECTS]).all()}
    if len(lost) == len(recording.episodes):
        message = f"In every episode, {OBJECTS} holds values that are not numbers. Fill them in, or remove the feature."
        raise UnusableRecording("no_episodes", message, recording)
    return recording.without_episodes(lost)
