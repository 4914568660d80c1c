"""Limits that every kept demo obeys."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from groundtrip.arrays import Array
from groundtrip.errors import GroundtripError
from groundtrip.sim.robots.apart import arms_touch
from groundtrip.sim.robots.robot import Robot

ARMS_COLLIDE = "the arms collide"


def hand_points(robot: Robot, angles: Array) -> Array:
    """(T, points, 3) over every hand, for (T, J) angles."""
    hands = []
    for arm in robot.arms:
        position, world_from_tool = arm.poses(angles)
        outline = arm.outline(angles[:, arm.gripper])
        hands.append(position[:, None] + outline @ world_from_tool.transpose(0, 2, 1))
    return np.concatenate(hands, axis=1)


def tool_speeds(robot: Robot, angles: Array, fps: float) -> Array:
    """(T,) the fastest tool's speed from each frame to the next."""
    paths = np.stack([arm.poses(angles)[0] for arm in robot.arms])
    return np.linalg.norm(np.diff(paths, axis=1, append=paths[:, -1:]), axis=2).max(axis=0) * fps


def tool_accelerations(robot: Robot, angles: Array, fps: float) -> Array:
    """(T,) the greatest of any tool, smoothed over 50 ms so that an encoder's steps do not count."""
    paths = gaussian_filter1d(
        np.stack([arm.poses(angles)[0] for arm in robot.arms]), 0.05 * fps, axis=1, mode="nearest"
    )
    changes = np.diff(paths, 2, axis=1, prepend=paths[:, :1], append=paths[:, -1:])
    return np.linalg.norm(changes, axis=2).max(axis=0) * fps**2


@dataclass(frozen=True)
class Limits:
    """Speeds and places that no generated demo may exceed or enter."""

    tool_speed: float | None = None  # Meters a second.
    keep_out: tuple[tuple[float, ...], ...] = ()  # Boxes (x0, y0, z0, x1, y1, z1) that no hand may enter.
    tool_acceleration: float | None = None  # Meters a second squared.

    def __post_init__(self) -> None:
        if self.tool_speed is not None and not 0.02 <= self.tool_speed < np.inf:
            raise GroundtripError(f"The tool speed limit is {self.tool_speed}. Give at least 0.02 meters a second.")
        if self.tool_acceleration is not None and not 0.2 <= self.tool_acceleration < np.inf:
            raise GroundtripError(
                f"The tool acceleration limit is {self.tool_acceleration}. Give at least 0.2 meters a second squared."
            )
        for box in self.keep_out:
            if len(box) != 6 or not all(low < high for low, high in zip(box[:3], box[3:], strict=True)):
                raise GroundtripError(f"The keep-out box {box} is not x0,y0,z0,x1,y1,z1 with the lower corner first.")

    def slowdown(self, robot: Robot, commands: Array, fps: float) -> Array:
        """How many frames each frame must last for the tool to stay under its limits."""
        needed = tool_speeds(robot, commands, fps) / (0.75 * (self.tool_speed or np.inf))
        needed = gaussian_filter1d(maximum_filter1d(needed, 7), 1.5)
        if self.tool_acceleration is None:
            return np.asarray(needed)
        harshness = np.sqrt(tool_accelerations(robot, commands, fps) / (0.5 * self.tool_acceleration))
        return np.maximum(needed, gaussian_filter1d(maximum_filter1d(harshness, 21), 4))

    @property
    def slow_down(self) -> bool:
        return bool(self.tool_speed or self.tool_acceleration)

    def broken(self, robot: Robot, angles: Array, fps: float) -> str | None:
        if self.tool_speed is not None and tool_speeds(robot, angles, fps).max() > self.tool_speed:
            return "too fast"
        if self.tool_acceleration and tool_accelerations(robot, angles, fps).max() > self.tool_acceleration:
            return "too jerky"
        if arms_touch(robot, angles[::2]):
            return ARMS_COLLIDE
        return "entered a keep-out box" if self.enters_keep_out(robot, angles) else None

    def enters_keep_out(self, robot: Robot, angles: Array) -> bool:
        """Whether a hand does, on its way through (T, J) poses."""
        if not self.keep_out:
            return False
        between = [angles[:-1] + share * np.diff(angles, axis=0) for share in (0.25, 0.5, 0.75)]
        points = hand_points(robot, np.concatenate([angles, *between]))
        return any(((points > box[:3]) & (points < box[3:])).all(axis=-1).any() for box in self.keep_out)
