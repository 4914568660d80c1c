"""Give the items that the joints imply the shapes, containers and neighbors that the cameras showed."""

from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array, about_z
from groundtrip.data.episode import Episode
from groundtrip.rig.scenario import ContainerPose, Item
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.seen import SeenObject, SeenScene
from groundtrip.sim.twin import Twin
from groundtrip.tasks.carry.clutter import radius_of
from groundtrip.tasks.carry.containers import FLOOR, WALL

SAME_WIDTH = 0.006  # A jaw's gap this near an object's width can be a grip on it.
LEAST_GRIP = 0.005  # Fingertips close at least this far inside an item's top and ends.
MOVED_CONTAINER = 0.1  # A release this far outside a container's rim is into it, in an episode that no fit saw.


def object_carried(scene: SeenScene, episode: int, gap: float | None) -> SeenObject | None:
    """The object that the fit saw carried in that episode. In any other, the usual one of those that fit the `gap`."""
    fitting = [one for one in scene.objects if one.carried_in]
    if gap is not None:
        slack = max(SAME_WIDTH, 0.3 * gap)
        fitting = [one for one in fitting if one.by_hand or not one.sized or abs(one.size_m[1] - gap) < slack]
    return max(fitting, key=lambda one: (episode in one.carried_in, len(one.carried_in)), default=None)


def pinch_point(arm: Arm, angles: Array, width: float) -> Array:
    """The middle between the fingertips, when they hold something of that width."""
    position, rotation = arm.poses(angles)
    return np.asarray(position + rotation @ arm.grip_point(width))


def shaped(item: Item, seen: SeenObject, arm: Arm, angles: Array, gap: float | None, table: float) -> Item:
    """The item as that object, standing where the cameras usually saw it from the hand at its grasp `angles`."""
    if not seen.sized and seen.shape == "box":
        return replace(item, look=seen.name)
    size = (seen.size_m if seen.sized else item.size).astype(float)
    gap = gap if seen.sized else float(size[1])
    if gap is not None and not seen.by_hand:  # The jaw measures a width better, and replays must squeeze it.
        size[{"box": [1], "cylinder": [0, 1], "sphere": [0, 1, 2]}[seen.shape]] = gap
    pinch = pinch_point(arm, angles, size[1])
    room = np.maximum(size / 2 - LEAST_GRIP, 0)
    along, _, up = np.clip(seen.held_offset_m, -room, room)
    axes = about_z(item.yaw)
    across = (item.position - pinch) @ axes[:, 1]  # Where the open fingers could pass it.
    if seen.by_hand or not seen.sized:  # On the table if the fingers reach it there, and as far from the fixed one.
        across = (item.position - pinch_point(arm, angles, item.size[1])) @ axes[:, 1]
        up = np.clip(table + size[2] / 2 - pinch[2], -room[2], room[2])
    position = pinch + axes @ [along, across, up]
    if position[2] - size[2] / 2 < table + LEAST_GRIP:
        position[2] = table + size[2] / 2

    climb = item.goal[2] - item.position[2]
    goal = np.append(item.goal[:2], max(position[2] + climb, table + size[2] / 2))
    return replace(item, position=position, goal=goal, size=size, shape=seen.shape, look=seen.name)


def contained(item: Item, scene: SeenScene, episode: int, table: float) -> Item:
    """The item bound for the floor of the container that it was released over, if there is one."""
    if not scene.containers:
        return item
    reaches = [float(one.reach(one.pose_in(episode), item.goal[:2])) for one in scene.containers]
    number = int(np.argmin(reaches))
    container, reach = scene.containers[number], reaches[number]
    pose, half = container.pose_in(episode), container.size_m[:2].min() / 2
    was_seen = any(place.episode == episode for place in container.places)
    if (reach - 1) * half > (radius_of(item) if was_seen else MOVED_CONTAINER):
        return item

    inner = max(container.taper - (radius_of(item) + WALL) / half, 0.0)
    from_centre = (item.goal[:2] - pose[:2]) * min(inner / max(reach, 1e-9), 1.0)
    if reach > 1 and not was_seen:  # Someone has moved it.
        pose = np.append(item.goal[:2] - from_centre, pose[2])
    goal = np.append(pose[:2] + from_centre, table + FLOOR + item.size[2] / 2)
    stays_upright = item.upright and container.size_m[2] < item.size[2]
    return replace(item, goal=goal, upright=bool(stays_upright), container=ContainerPose(number, pose))


def distractors_of(twin: Twin, episode: int, items: tuple[Item, ...]) -> tuple[Item, ...]:
    """What stood by in that episode or, if the fit did not see it, in the nearest one and out of the items' way."""
    objects = twin.measured.scene.objects
    seen = {index for one in objects for index in (*one.carried_in, *(place.episode for place in one.places))}
    nearest = min(sorted(seen), key=lambda index: abs(index - episode), default=None)
    distractors = []
    for one in objects:
        for place in (place for place in one.places if place.episode == nearest):
            position = np.array([place.x, place.y, (twin.table or 0.0) + one.size_m[2] / 2])
            distractors.append(Item(position, position, one.size_m, place.yaw, shape=one.shape, look=one.name))
    return tuple(other for other in distractors if not any(_in_the_way(other, item) for item in items))


def _in_the_way(distractor: Item, item: Item) -> bool:
    nearest = np.linalg.norm(np.array([item.position, item.goal])[:, :2] - distractor.position[:2], axis=1).min()
    return bool(nearest < (distractor.size[:2].min() + item.size[:2].min()) / 2)


def seen_centres(twin: Twin, episode: Episode, item: Item, grasp: int) -> tuple[Array, Array] | None:
    """Where the cameras usually saw this item from the hand: its centre before the grasp, and at it."""
    seen = next((one for one in twin.measured.scene.objects if one.name == item.look), None)
    if seen is None or seen.by_hand or not seen.sized:
        return None
    pinch = pinch_point(twin.robot.arms[item.arm], episode.state[grasp], seen.size_m[1])
    axes = about_z(item.yaw)
    return pinch + axes @ seen.standing_offset_m, pinch + axes @ seen.held_offset_m
