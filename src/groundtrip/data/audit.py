"""Faults that show in the signals themselves."""

from collections.abc import Sequence

import numpy as np

from groundtrip.arrays import Array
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
    still, effort = np.ptp(states, axis=0) < np.radians(0.2), torques.std(axis=0)
    return np.flatnonzero(still & (effort > 0.5 * effort[~still].min(initial=np.inf))).tolist()


def audit(
    episodes: Sequence[Episode], names: Sequence[str], fps: float, faulty: Sequence[int], positions: bool
) -> list[Finding]:
    if copies_state(episodes):
        return [COPIED]
    if len(faulty) > max(len(names) / 2, 1):
        message = (
            "Most joints do not follow their actions. Record absolute positions, not steps or velocities; "
            "check the power."
        )
        return [Finding("actions_not_positions", "error", message)]
    findings = [
        Finding(
            "hardware_fault",
            "error",
            f"{names[j]} never follows its command. That is a hardware fault, not dynamics, so it is left out "
            "of the score. Check the motor, its cable and its direction, then record again.",
        )
        for j in faulty
    ]
    leads = np.degrees(np.median(np.concatenate([e.action - e.state for e in episodes]), axis=0))
    for j in (
        j
        for j in np.flatnonzero(np.abs(leads) > 15).tolist()
        if positions and j not in (*faulty, *grippers(tuple(names)))
    ):
        message = (
            f"{names[j]} is commanded {abs(leads[j]):.0f}° from where it is throughout. "
            "Calibrate leader and follower alike."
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
