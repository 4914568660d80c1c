"""Joints whose readings wrap around, from one end of a turn to the other."""

from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.checks.signals import arm_columns, joint_units
from groundtrip.data.episode import Finding, Recording
from groundtrip.data.units import infer_units

TURNS = {"degrees": 360.0, "radians": 2 * np.pi, "ticks": 4096.0, "normalized": 200.0}
NEAR_A_TURN = 0.15  # The share of a turn by which a wrap's jump may differ from one, as the joint moves meanwhile.


def unwrapped(recording: Recording) -> Recording:
    """No joint makes a whole turn in one frame, so such a jump is undone, in the commands too."""
    units = joint_units(recording)
    turns = {column: TURNS[units[column]] for column in arm_columns(recording) if units[column] in TURNS}
    turns = {column: turn for column, turn in turns.items() if _wraps(recording, column, turn)}
    if not turns:
        return recording
    actions = [episode.action.copy() for episode in recording.episodes]
    states = [episode.state.copy() for episode in recording.episodes]
    for column, turn in turns.items():
        middle = _middle(np.concatenate([state[:, column] for state in states]), turn)
        for action, state in zip(actions, states, strict=True):
            angles = np.unwrap(state[:, column], period=turn)
            state[:, column] += turn * np.round((angles - state[:, column]) / turn)
            state[:, column] += turn * np.round((middle - np.median(angles)) / turn)
            if recording.command == "position":
                action[:, column] += turn * np.round((state[:, column] - action[:, column]) / turn)
    episodes = tuple(
        replace(episode, action=action, state=state)
        for episode, action, state in zip(recording.episodes, actions, states, strict=True)
    )
    repaired = replace(recording, episodes=episodes)
    if infer_units(repaired) != infer_units(recording):  # Its values may now pass the range of their units.
        repaired = replace(repaired, units=infer_units(recording))
    message = (
        f"The readings of {', '.join(recording.names[column] for column in turns)} wrap around by a whole turn, and "
        "were unwrapped. Before running a policy, calibrate the arm with that joint in the middle of its travel."
    )
    return repaired.noting(Finding("joint_wraps", "warning", message))


def seam_offsets(readings: Array) -> Array:
    """What makes one channel's readings run on where they wrap, before its units are known. All 0 if they never do."""
    largest_jump = np.abs(np.diff(readings)).max(initial=0)
    for turn in TURNS.values():
        if abs(largest_jump / turn - 1) < NEAR_A_TURN and largest_jump > (1 - NEAR_A_TURN) * np.ptp(readings):
            return turn * np.round((np.unwrap(readings, period=turn) - readings) / turn)
    return np.zeros(len(readings))


def between_readings(times: Array, clock: Array, readings: Array) -> Array:
    """As `np.interp`, but the short way across a wrap, which stays a jump of a whole turn for `unwrapped` to find."""
    offsets = seam_offsets(readings)
    return np.interp(times, clock, readings + offsets) - held(times, clock, offsets)


def held(times: Array, clock: Array, values: Array) -> Array:
    """The latest row at each time, and the first row before the clock begins."""
    return values[np.maximum(np.searchsorted(clock, times, side="right") - 1, 0)]


def _wraps(recording: Recording, column: int, turn: float) -> bool:
    def jumps(angles: Array) -> Array:
        return np.abs(np.abs(np.diff(angles)) / turn - 1) < NEAR_A_TURN

    for episode in recording.episodes:
        state, action = episode.state[:, column], episode.action[:, column]
        if jumps(state).any():
            return True
        # A joint that is sent the long way round, and goes, has been recorded truly.
        if recording.command == "position" and jumps(action).any() and np.ptp(state) < 0.7 * turn:
            turns_apart = (action - state) / turn
            if np.abs(turns_apart - np.round(turns_apart)).max() < NEAR_A_TURN:
                return True
    return False


def _middle(angles: Array, turn: float) -> float:
    """Their mean on the circle, on the side of the seam where most of them were recorded."""
    mean = np.angle(np.exp(2j * np.pi * angles / turn).mean()) * turn / (2 * np.pi)
    return float(mean + turn * np.round(np.median(np.round((angles - mean) / turn))))
