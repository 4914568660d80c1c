"""Joints that are recorded in other units than the rest of their arm."""

from dataclasses import replace

import numpy as np

from groundtrip.data.checks.signals import arm_columns, pooled
from groundtrip.data.episode import Convention, Finding, Recording
from groundtrip.data.units import TICK, grid_step

STEPS = {"degrees": np.degrees(TICK), "radians": TICK}


def with_joint_units(recording: Recording) -> Recording:
    """Where the encoders' steps show both degrees and radians, the fewer joints get their units as from a mapping."""
    if recording.read_with.get("mapping"):
        return recording
    states = pooled(recording)[1]
    steps = {recording.names[column]: grid_step(states[:, column]) for column in arm_columns(recording)}
    joints = {
        units: [name for name, step in steps.items() if np.isclose(step, tick, rtol=2e-3)]
        for units, tick in STEPS.items()
    }
    rare, usual = sorted(joints, key=lambda units: len(joints[units]))
    if not joints[rare] or recording.units not in (None, usual):
        return recording
    message = (
        f"The encoder steps show {', '.join(joints[rare])} in {rare}, and the other joints in {usual}. "
        "Each is read in its own units."
    )
    conventions = dict.fromkeys(joints[rare], Convention(units=rare))
    return replace(recording, conventions=conventions).noting(Finding("units_converted", "warning", message))
