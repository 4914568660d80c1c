"""The order of the repairs and the checks. Each step adds a finding for whatever it changes or doubts."""

from groundtrip.data import names as naming
from groundtrip.data.checks.commands import in_one_order, in_one_unit, with_commands_recognized
from groundtrip.data.checks.copies import copy_findings
from groundtrip.data.checks.following import following_findings, leading_findings, without_odd_episodes
from groundtrip.data.checks.glitches import without_blanks, without_command_spikes, without_leaps
from groundtrip.data.checks.joint_units import with_joint_units
from groundtrip.data.checks.sessions import in_one_session_unit, with_sessions_named
from groundtrip.data.checks.wraps import unwrapped
from groundtrip.data.episode import Finding, Recording
from groundtrip.data.pairing import with_joints
from groundtrip.data.units import refusals

SIMULATED = ("twin", "mixed")  # Their episodes come from worlds that differ on purpose.


def repaired(recording: Recording) -> Recording:
    """Repairs take the whole recording, so that an episode has the same values whichever others are chosen."""
    recording = without_blanks(_joints_only(recording))
    if recording.origin not in SIMULATED:
        recording = with_joint_units(in_one_session_unit(recording))
    if recording.command == "position":
        recording = in_one_unit(in_one_order(recording))
    if recording.origin in SIMULATED or refusals(recording):
        return recording
    return without_leaps(unwrapped(recording))


def checked(recording: Recording) -> Recording:
    """Checks compare the chosen episodes with each other."""
    if recording.command != "position":
        return recording
    recording = without_odd_episodes(recording)
    if recording.origin in SIMULATED:
        return recording
    recording = with_commands_recognized(with_sessions_named(recording))
    if refusals(recording):
        return recording
    recording = without_command_spikes(recording)
    return recording.noting(*following_findings(recording), *leading_findings(recording), *copy_findings(recording))


def _joints_only(recording: Recording) -> Recording:
    """Velocities and tool poses that were recorded beside the joints become extras."""
    if recording.read_with.get("mapping"):
        return recording
    velocities = [name for name in recording.names if naming.is_velocity(name)]
    poses = [name for name in naming.tool_pose_channels(recording.names) if name not in velocities]
    joints = [name for name in recording.names if name not in (*velocities, *poses)]
    if len(joints) in (0, len(recording.names)):
        return recording
    recording = with_joints(recording, joints, [(column, column) for column in map(recording.names.index, joints)])
    if velocities:
        message = (
            f"{', '.join(velocities)} is a velocity, and is not taken for a joint. "
            "Groundtrip models position and torque commands."
        )
        recording = recording.noting(Finding("velocity_channel", "warning", message))
    if poses:
        message = f"{', '.join(poses)} give a tool pose, and are not taken for joints."
        recording = recording.noting(Finding("tool_poses", "info", message))
    return recording
