"""Faults that show in the signals themselves."""

from collections.abc import Sequence

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.checks.commands import response_of
from groundtrip.data.episode import Episode, Finding
from groundtrip.data.grasps import copies_state
from groundtrip.data.units import SO_JOINTS, grippers

COPIED = Finding(
    "actions_copy_states",
    "warning",
    "The actions only copy the measured states, so no servo can be fitted. "
    "Record the leader arm's commands as actions to ground the twin.",
)


def stuck_joints(episodes: Sequence[Episode], slides: Array | bool = False) -> list[int]:
    """Joints that are commanded to move and never follow. Angles must be in radians."""
    actions, states = (
        np.concatenate([rows - rows.mean(axis=0) for rows in (getattr(e, name) for e in episodes)])
        for name in ("action", "state")
    )
    follows = (actions * states).sum(axis=0) / np.maximum((actions**2).sum(axis=0), 1e-12)
    return np.flatnonzero((np.ptp(actions, axis=0) > np.where(slides, 0.005, np.radians(5))) & (follows < 0.1)).tolist()


def seized_joints(episodes: Sequence[Episode]) -> list[int]:
    """Joints that never move, though their torque command varies as much as any moving joint's."""
    torques, states = (np.concatenate([getattr(e, name) for e in episodes]) for name in ("action", "state"))
    still = np.ptp(states, axis=0) < np.radians(0.2)
    effort = torques.std(axis=0)
    return np.flatnonzero(still & (effort > 0.5 * effort[~still].min(initial=np.inf))).tolist()


def audit(
    episodes: Sequence[Episode], names: Sequence[str], fps: float, faulty: Sequence[int], positions: bool
) -> list[Finding]:
    if copies_state(episodes):
        return [COPIED]
    if len(faulty) > max(len(names) / 2, 1):
        message = (
            "Most joints do not follow their actions. If those are steps, velocities or other channels' commands, "
            "say so with --mapping. Otherwise check the power."
        )
        return [Finding("actions_not_positions", "error", message)]
    findings = [_fault(episodes, names[joint], joint, positions) for joint in faulty]
    leads = np.degrees(np.median(np.concatenate([e.action - e.state for e in episodes]), axis=0))
    for joint in np.flatnonzero(np.abs(leads) > 15).tolist() if positions else ():
        if joint not in (*faulty, *grippers(tuple(names))):
            message = (
                f"{names[joint]} is commanded {abs(leads[joint]):.0f}° from where it is throughout. "
                "Calibrate leader and follower alike, or give it a command_offset in a file for --mapping."
            )
            findings.append(Finding("zeros_differ", "error", message))
    peak = np.degrees(np.median([np.abs(np.diff(e.state, axis=0)).max() for e in episodes])) * fps
    if peak > 320 and all(any(joint in name for name in names) for joint in SO_JOINTS):
        message = (
            f"Joints reach {peak:.0f} degrees a second at {fps:g} fps, more than an SO arm's servos can. "
            "The recording loop probably ran slower than declared; if you know its rate, pass --fps."
        )
        findings.append(Finding("rate_suspect", "warning", message))
    return findings


def _fault(episodes: Sequence[Episode], name: str, joint: int, positions: bool) -> Finding:
    """Why a joint does not follow its command. Only the last cause is the hardware's."""
    response = response_of(episodes)
    if positions and response.follows[joint] < -0.8:
        message = (
            f"{name} moves against its command, so it is left out of the score. "
            "Give it command_scale = -1 in a file for --mapping."
        )
        return Finding("command_reversed", "error", message)
    if positions and response.by_velocity[joint]:
        message = (
            f"{name} is commanded by velocity, so it is left out of the score. "
            'Give it command_is = "velocity" in a file for --mapping.'
        )
        return Finding("velocity_channel", "error", message)
    message = (
        f"{name} never follows its command. That is a hardware fault, not dynamics, so it is left out "
        "of the score. Check the motor and its cable."
    )
    return Finding("hardware_fault", "error", message)
