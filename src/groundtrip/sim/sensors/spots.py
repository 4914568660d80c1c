"""Where each tool, item and goal shows in a camera's pictures: the labels that a policy's eyes learn from."""

from collections.abc import Sequence

import numpy as np

from groundtrip.arrays import Array, between_frames
from groundtrip.sim.render.camera import NEAR, Camera
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.sensors.objects import FIELDS, GOAL, GOAL_RISE, HEADING, RISE, XY
from groundtrip.sim.sensors.tracker import TrackerModel

OUT_OF_SIGHT = 2.0  # A picture spans -1 to 1 both ways.
_POINTER = 0.01  # Meters along an item's heading, to find which way that runs in the picture.


def spots_key(camera: str) -> str:
    return f"label.spots.{camera.removeprefix('observation.images.')}"


def spot_names(arms: int, slots: int) -> list[str]:
    spots = [f"{kind}{k}" for kind, count in (("tool", arms), ("item", slots), ("goal", slots)) for k in range(count)]
    headings = [f"item{slot}.{part}" for slot in range(slots) for part in ("cos_2angle", "sin_2angle")]
    return [f"{spot}.{axis}" for spot in spots for axis in "uv"] + headings


def untracked(objects: Array, tracker: TrackerModel | None, fps: float) -> Array:
    """The object channel without the delay and the displacement that this tracker gave it."""
    if tracker is None:
        return objects
    rows = between_frames(objects, np.arange(len(objects)) + tracker.latency * fps).reshape(
        len(objects), -1, len(FIELDS)
    )
    rows[..., XY] = tracker.actual(rows[..., XY])
    return rows.reshape(objects.shape)


def spots_in(camera: Camera, robot: Robot, angles: Array, objects: Array, rests: Sequence[float], fps: float) -> Array:
    """(T, K) the values of `spot_names`, for the joint angles and the object channel of an episode.

    `rests` are the heights at which its items started.
    """
    moments = np.arange(len(angles)) - camera.latency * fps
    poses = [arm.poses(between_frames(angles, moments)) for arm in robot.arms]
    rows = between_frames(objects, moments).reshape(len(angles), -1, len(FIELDS))
    present = rows[..., 0] > 0.5
    heights = np.pad(np.array(rests, float), (0, rows.shape[1]))[: rows.shape[1]]

    tools = np.stack([positions for positions, _ in poses], axis=1)
    items = np.dstack([rows[..., XY], heights + rows[..., RISE]])
    goals = np.dstack([rows[..., GOAL], heights + rows[..., GOAL_RISE]])
    yaws = np.arctan2(rows[..., HEADING][..., 1], rows[..., HEADING][..., 0]) / 2
    ahead = items + _POINTER * np.dstack([np.cos(yaws), np.sin(yaws), np.zeros_like(yaws)])

    def projected(points: Array) -> Array:
        if camera.arm is not None:
            positions, rotations = poses[camera.arm]
            points = (points - positions[:, None]) @ rotations
        return camera.project(points)

    pixels = projected(np.hstack([tools, items, goals]))
    exists = np.hstack([np.ones(tools.shape[:2], bool), present, present])
    spots = np.clip(2 * pixels[..., :2] / camera.size - 1, -OUT_OF_SIGHT, OUT_OF_SIGHT)
    spots[~exists | (pixels[..., 2] <= NEAR)] = OUT_OF_SIGHT
    pointers = projected(ahead) - projected(items)
    doubled = 2 * np.arctan2(pointers[..., 1], pointers[..., 0])
    headings = np.dstack([np.cos(doubled), np.sin(doubled)]) * present[..., None]
    return np.hstack([spots.reshape(len(angles), -1), headings.reshape(len(angles), -1)])
