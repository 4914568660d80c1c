"""Grasp events, read from the gripper's command and the place where its jaw stalls."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode

MIN_SWING = np.radians(4.0)  # A smaller dip in the command is a tremor of the hand.
MIN_STALL = np.radians(0.3)  # How far above its empty position a jaw must stop to be holding something.
MIN_SQUEEZE = np.radians(0.7)  # How far the command must lie past the jaw. Friction alone leaves less.
STALLED = np.radians(0.1)  # A jaw that moves farther in a frame is only lagging behind its command.
MIN_CARRY = np.radians(6.0)  # How far some joint must move for a hold to be a carry.


@dataclass(frozen=True)
class Closing:
    """The jaw closed at frame `grasp` and began to open at `release`."""

    grasp: int
    release: int
    stall: float  # The jaw's angle in between.
    kind: Literal["carry", "empty", "still", "unreleased"]


def copies_state(episodes: Sequence[Episode]) -> bool:
    """Whether actions merely repeat this frame's or the next frame's state."""
    for shift in (0, 1):
        gaps = np.concatenate([np.abs(e.action[: len(e) - shift] - e.state[shift:]) for e in episodes])
        if np.mean(gaps.max(axis=1) < 1e-5) > 0.98:
            return True
    return False


def empty_angle(episodes: Sequence[Episode], gripper: int, scale: float = 1.0) -> float:
    """The angle at which the empty jaws meet. `scale` is the gripper's units for each radian of a hinged jaw."""
    states = np.concatenate([episode.state[:, gripper] for episode in episodes])
    actions = np.concatenate([episode.action[:, gripper] for episode in episodes])
    lowest = float(np.quantile(states, 0.02))
    # A jaw that never closed empty stops at the object. Its command still reaches about the closed end.
    return min(lowest, float(np.quantile(actions, 0.02)) + scale * np.radians(2.0))


def closings(
    episode: Episode,
    gripper: int,
    arm: Sequence[int],
    empty: float,
    copied: bool,
    *,
    scale: float = 1.0,
    measured: bool = False,
) -> list[Closing]:
    """Every closing after an opening. `scale` is the gripper's units for each radian of a hinged jaw.

    Where actions are `copied`, no squeeze can show. A closing is then taken to hold something, unless the jaw is
    known to be `measured`: such a jaw must come to rest short of its closed end.
    """
    command = episode.action[:, gripper] / scale
    jaw = episode.state[:, gripper] / scale
    openings = _openings(command)
    events = []
    for start, stop in pairwise([*openings, len(episode)]):
        released = stop < len(episode)
        lowest = command[start:stop].min()
        swing = (min(command[start], command[stop]) if released else command[start]) - lowest
        shut = start + np.flatnonzero(command[start:stop] <= lowest + 0.25 * swing)
        if swing < MIN_SWING or len(shut) < 3:
            continue
        stall = float(np.median(jaw[shut[len(shut) // 3 :]]))
        near_stall = start + np.flatnonzero(jaw[start : stop + 1] <= stall + np.radians(1.5))
        grasp = int(near_stall[near_stall >= shut[0]][0])
        release = int(near_stall[-1])

        stalled = np.abs(jaw[shut] - jaw[shut - 1]) < STALLED
        if not copied:
            stalled &= jaw[shut] > command[shut] + MIN_SQUEEZE
        holds = stall > empty / scale + MIN_STALL and stalled.sum() >= max(5, len(shut) / 3)
        if not holds and (measured or not copied):
            if released:
                events.append(Closing(grasp, release, stall * scale, "empty"))
        elif not released:
            events.append(Closing(grasp, len(episode) - 1, stall * scale, "unreleased"))
        else:
            travel = np.abs(episode.state[release, arm] - episode.state[grasp, arm]).max()
            events.append(Closing(grasp, release, stall * scale, "carry" if travel > MIN_CARRY else "still"))
    return events


def _openings(command: Array) -> list[int]:
    """The frames at which the command peaks, with a real closing between any two."""
    floor = command.min() - MIN_SWING
    from scipy.signal import find_peaks  # It takes a second to import.

    peaks = find_peaks(np.concatenate([[floor], command, [floor]]), prominence=MIN_SWING)[0] - 1
    openings: list[int] = []
    for peak in peaks[command[peaks] > command.min() + MIN_SWING]:
        if not openings or command[openings[-1] : peak].min() < min(command[openings[-1]], command[peak]) - MIN_SWING:
            openings.append(int(peak))
    return openings


def blocked(episode: Episode, events: Sequence[Closing], margin: int) -> Array:
    """The frames in which an object, not the servo, decides where the jaw is."""
    mask = np.zeros(len(episode), bool)
    for event in events:
        if event.kind != "empty":
            mask[max(event.grasp - margin, 0) : event.release + margin] = True
    return mask


def why_no_carry(episode: Episode, events: Sequence[Closing]) -> str:
    kinds = {event.kind for event in events}
    if np.ptp(episode.state, axis=0).max() < MIN_CARRY:
        return "the arm is idle"
    if "still" in kinds:
        return "something is gripped but not carried anywhere"
    if "unreleased" in kinds:
        return "the episode ends before the object is released"
    return "the gripper closes on nothing" if kinds else "the gripper never closes on an object and opens again"
