"""The positions that a trajectory controller commands between the points of `JointTrajectory` messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from groundtrip.arrays import Array

STREAMED_S = 0.15  # A lone point that is due sooner is a streamed goal, and the servo's fitted lag covers the ramp.


@dataclass(frozen=True, eq=False)
class Trajectory:
    joints: list[str]
    seconds: Array  # (P,) from its start.
    derivatives: Array  # (P, D, J): positions, and velocities and accelerations where every point has them.


def trajectory_of(message: Any) -> Trajectory:
    joints = list(message.joint_names)
    points = [point for point in message.points if len(point.positions) == len(joints)]
    points = [point for point in points if np.isfinite(point.positions).all()]
    parts = ["positions"]
    for part in ("velocities", "accelerations"):
        if not all(len(getattr(point, part)) == len(joints) for point in points):
            break
        parts.append(part)
    seconds = np.array([point.time_from_start.sec + 1e-9 * point.time_from_start.nanosec for point in points])
    derivatives = np.nan_to_num([[getattr(point, part) for part in parts] for point in points])
    if len(points) == 1 and seconds[0] < STREAMED_S:
        seconds[0] = 0.0
    return Trajectory(joints, seconds, derivatives)


def commanded(trajectories: Sequence[Trajectory], starts: Array, joint: str, times: Array, measured: Array) -> Array:
    """One joint's command at each time, and NaN before the first. Each trajectory replaces what is left of the last.

    `measured` is the joint's position at those times, from which the first trajectory sets out.
    """
    order = [k for k in np.argsort(starts, kind="stable") if joint in trajectories[k].joints]
    order = [k for k in order if len(trajectories[k].seconds)]
    commands = np.full(len(times), np.nan)
    current = np.array([np.interp(starts[order[0]], times, measured), 0.0, 0.0])
    for k, end in zip(order, [*starts[order[1:]], max(times[-1], starts[order[-1]]) + 1], strict=True):
        first, last = np.searchsorted(times, [starts[k], end])
        elapsed = np.append(times[first:last], end) - starts[k]
        trajectory = trajectories[k]
        points = trajectory.derivatives[:, :, trajectory.joints.index(joint)]
        positions, current = _followed(trajectory.seconds, points, current, elapsed)
        commands[first:last] = positions[:-1]
    return commands


def _followed(seconds: Array, points: Array, start: Array, elapsed: Array) -> tuple[Array, Array]:
    """Positions at the elapsed times, and the position, velocity and acceleration at the last of them.

    Segments are linear, cubic or quintic, as the points give positions alone, velocities too, or accelerations too.
    """
    if seconds[0] > 0:
        seconds = np.append(0.0, seconds)
        points = np.vstack([np.where(np.isfinite(start), start, points[0, 0])[: points.shape[1]], points])
    seconds, firsts = np.unique(seconds, return_index=True)
    points = points[firsts]
    if len(seconds) == 1 or points.shape[1] == 1:
        positions = np.interp(elapsed, seconds, points[:, 0])
        return positions, np.array([positions[-1], 0.0, 0.0])
    from scipy.interpolate import BPoly

    spline = BPoly.from_derivatives(seconds, points)
    positions = spline(np.minimum(elapsed, seconds[-1]))
    rates = [float(spline(elapsed[-1], order)) if elapsed[-1] < seconds[-1] else 0.0 for order in (1, 2)]
    return positions, np.array([positions[-1], *rates])
