"""Infer items and goals from where the gripper closed and opened."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array, about_z, ease
from groundtrip.data.episode import OBJECTS, Episode
from groundtrip.data.grasps import Closing, copies_state, why_no_carry
from groundtrip.errors import CorrectableError
from groundtrip.reconstruct.scene import Carry, Demo, container_of
from groundtrip.reconstruct.seen_things import contained, object_carried, shaped
from groundtrip.rig.scenario import GRIP_DEPTH, Item
from groundtrip.sim.robots.events import events_of
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.sensors.objects import WIDTH, ObjectChannel
from groundtrip.sim.twin import Twin
from groundtrip.tasks.carry.conveyor import Fixtures
from groundtrip.tasks.carry.pick_place import MAX_TILT, SHELF

MIN_WIDTH = 0.008  # Fingers flex and their tips meet first, so a thin object reads thinner than it is.
UNSEEN_WIDTH = 0.025  # Assumed where the recorded jaw shows no stall.
PAD_GIVE = 0.003  # Pads give under a squeeze. Without that, commands that copy a measured gap would grip nothing.
DEPTH = 0.02  # Along the direction that the fingers do not measure.
HEIGHTS = (0.016, 0.035)
MAX_ASPECT = 1.75  # Height over width. What is gripped higher up than that stands on a raised surface.
MIN_TRAVEL = 0.03  # A shorter trip could end within the goal's tolerance without happening.
STAND_OFF = 0.3  # Of the spare opening, between the object and the fixed finger.
FINGERTIP = 0.005  # About how far a finger reaches past the tool's point.
SET_DOWN = 0.015  # An item released this near the level that it came from was set down there.


def find_demos(twin: Twin, episodes: Sequence[Episode]) -> tuple[list[Demo], dict[int, str]]:
    """The episodes that carry something, and for each of the others the reason why not."""
    twin.robot.need_arms()
    copied = copies_state(episodes)
    results = {episode.index: _find_demo(episode, twin, copied) for episode in episodes}
    skipped = {number: reason for number, reason in results.items() if isinstance(reason, str)}
    if len(skipped) == len(results):
        reasons = list(skipped.values())
        raise CorrectableError(
            f"No episode holds a grasp that carries an object: mostly {max(reasons, key=reasons.count)}. "
            "Record demos in which the gripper squeezes an object, carries it and lets go."
        )
    return [demo for demo in results.values() if isinstance(demo, Demo)], skipped


def _find_demo(episode: Episode, twin: Twin, copied: bool) -> Demo | str:
    """The episode's carries, or the reason why it has none."""
    given = _given_closings(twin, episode)
    events = given or events_of(twin.robot, episode, copied)
    reason = why_no_carry(episode, [event for _, event in events])
    carries = []
    for number, arm in enumerate(twin.robot.arms):
        tools = arm.poses(episode.state)[0]
        closings = closings_of(twin, episode, number, copied)
        for k, event in enumerate(closings):
            if event.kind != "carry":
                continue
            if not given and np.linalg.norm((tools[event.release] - tools[event.grasp])[:2]) < MIN_TRAVEL:
                reason = f"the object is moved less than {100 * MIN_TRAVEL:.0f} cm"
                continue
            start = widest(episode, arm, closings[k - 1].release, event.grasp) if k else 0
            is_last = k + 1 == len(closings)
            stop = len(episode) if is_last else widest(episode, arm, event.release, closings[k + 1].grasp) + 5
            first = k
            while first and closings[first - 1].kind != "carry" and _same_spot(tools, closings[first - 1], event):
                first -= 1
            item = _item(arm, number, episode, event, start, twin, copied)
            if twin.belt:
                item = _on_the_belt(item, episode, event, twin)
            else:
                item = _as_seen(item, episode, event, twin, copied)
            carries.append(Carry(item, start, event.grasp, event.release, stop, closings[first].grasp))
    carries.sort(key=lambda carry: carry.grasp)
    if twin.belt and len(carries) > 1:
        return "the object is picked up more than once"
    return Demo(episode.index, episode.state[0], len(episode), tuple(carries)) if carries else reason


def closings_of(twin: Twin, episode: Episode, number: int, copied: bool) -> list[Closing]:
    """Of one arm: those that were set by hand, if the episode has any."""
    given, arm = _given_closings(twin, episode), twin.robot.arms[number]
    closings = [event for owner, event in given or events_of(twin.robot, episode, copied) if owner == number]
    if copied and arm.centring and not given:
        return _with_misses(closings, arm.poses(episode.state)[0], float(arm.gap(arm.open)))
    return closings


def _given_closings(twin: Twin, episode: Episode) -> list[tuple[int, Closing]]:
    """The carries that were set by hand, each with its arm's number."""
    closings = []
    for carry in twin.measured.carries:
        if carry.episode == episode.index and carry.mark == mark_of(episode, twin.robot):
            jaw = episode.state[carry.grasp : carry.release + 1, twin.robot.arms[carry.arm].gripper]
            closings.append((carry.arm, Closing(carry.grasp, carry.release, float(np.median(jaw)), "carry")))
    return closings


def mark_of(episode: Episode, robot: Robot) -> tuple[int, ...]:
    """Its length, and in how many frames each jaw opens and closes. No later fit of the joints changes those."""
    steps = np.diff(episode.state[:, [arm.gripper for arm in robot.arms]], axis=0)
    return len(episode), *(steps > 0).sum(axis=0).tolist(), *(steps < 0).sum(axis=0).tolist()


def _with_misses(closings: list[Closing], tools: Array, stroke: float) -> list[Closing]:
    """Without commands, a jaw that was told to stop looks like one that holds something. What follows tells them apart.

    A closing missed if the jaw opens again at the top of the lift, and the hand goes back to grasp within a jaw's
    width of the same spot.
    """
    judged = []
    for k, event in enumerate(closings):
        heights = tools[event.grasp : event.release + 1, 2]
        in_midair = heights[-1] > max(heights[0] + SET_DOWN, heights.max() - SET_DOWN)
        later_grasps = tools[[later.grasp for later in closings[k + 1 :] if later.kind != "empty"]]
        returns = (np.linalg.norm(later_grasps - tools[event.grasp], axis=1) < stroke).any()
        judged.append(replace(event, kind="empty") if in_midair and returns else event)
    return judged


def _same_spot(tools: Array, first: Closing, second: Closing) -> bool:
    return bool(np.linalg.norm(tools[first.grasp] - tools[second.grasp]) < 0.04)


def widest(episode: Episode, arm: Arm, start: int, stop: int) -> int:
    """The first frame in which the jaw has about opened."""
    jaw = episode.state[start : max(stop, start + 1), arm.gripper]
    return start + int(np.argmax(jaw > jaw.max() - 0.2 * np.ptp(jaw) - 1e-9))


def _item(arm: Arm, number: int, episode: Episode, event: Closing, start: int, twin: Twin, copied: bool) -> Item:
    """A box that stands on the table between the closed fingers. Its goal is where they let go of it."""
    table = twin.table or 0.0
    width = _width(arm, event, twin, copied)
    positions, rotations = arm.poses(episode.state[event.grasp : event.release + 1])
    closing = rotations[0, :, 2]
    pinch = positions[0] + rotations[0] @ arm.grip_point(width)
    height, top = _height_and_top(arm, pinch[2], width, table)
    centre = np.append(pinch[:2], max(top - height / 2, table + height / 2))
    size = np.array([max(width, DEPTH), width, height])
    yaw = float(np.arctan2(-closing[0], closing[1]))

    turns = rotations @ rotations[0].T
    path = positions + turns @ (centre - positions[0])
    bottoms = path[:, 2] - np.abs((turns @ about_z(yaw))[:, 2]) @ size / 2
    over_goal = np.abs(path - path[-1])[:, :2].max(axis=1) < SHELF + np.linalg.norm(size) / 2
    floor = bottoms[over_goal].min() - 0.004
    surface = centre[2] - height / 2
    level = abs(floor - surface) < SET_DOWN
    goal = np.append(path[-1, :2], (surface if level else max(floor, table)) + height / 2)
    upright = bottoms[-1] < goal[2] - height / 2 + SET_DOWN and level and turns[-1, 2, 2] > np.cos(MAX_TILT)
    if container_of(twin) is not None:  # It was dropped into what the cameras show.
        goal[2] = table + height / 2
        upright = False

    if arm.centring:
        upright = upright and height <= MAX_ASPECT * width  # A sliver stands for cloth or a pen, which lie flat.
        centre = _between_fingers(arm, episode.state[start : event.grasp + 1][::-1], centre, size)
        goal = _between_fingers(arm, episode.state[event.release :], goal, size)
    else:  # On the way down it stood between the open fingers, which then pushed it against the fixed one.
        descent = episode.state[start : event.grasp + 1, arm.gripper]
        spare = max(float(arm.gap(descent.max())) - width, 0.0)
        centre = centre + about_z(yaw)[:, 1] * min(STAND_OFF * spare, 0.01)
    return Item(centre, goal, size, yaw, number, bool(upright))


def _as_seen(item: Item, episode: Episode, event: Closing, twin: Twin, copied: bool) -> Item:
    """The item with the shape and the container that the cameras showed, if they did."""
    arm, scene, table = twin.robot.arms[item.arm], twin.measured.scene, twin.table or 0.0
    gap = gripped_width(arm, event.stall, copied)
    if seen := object_carried(scene, episode.index, gap):
        item = shaped(item, seen, arm, episode.state[event.grasp], gap, table)
    return contained(item, scene, episode.index, table)


def _width(arm: Arm, event: Closing, twin: Twin, copied: bool) -> float:
    return gripped_width(arm, event.stall, copied) or twin.measured.seen.object_m or UNSEEN_WIDTH


def gripped_width(arm: Arm, stall: float, copied: bool) -> float | None:
    """The width of what a jaw holds at that angle. A recorded command that closes all the way does not tell."""
    gap = float(arm.gap(stall))
    if copied and arm.centring:
        return max(gap + PAD_GIVE, MIN_WIDTH)
    return None if copied and gap < MIN_WIDTH else max(gap, MIN_WIDTH)


def _height_and_top(arm: Arm, pinch: float, width: float, table: float) -> tuple[float, float]:
    """An item reaches from the table to a little above the height of the `pinch`, unless that makes it too slender."""
    if not arm.centring:
        top = pinch + GRIP_DEPTH
        return float(np.clip(min(top - table, MAX_ASPECT * width), *HEIGHTS)), top
    # Two-fingered grippers have long pads and take a deeper grip. Within that, the item is as near a cube as can be.
    raised = pinch + GRIP_DEPTH - table > MAX_ASPECT * width
    depth = 2 * GRIP_DEPTH if raised else float(np.clip(table + width - pinch, GRIP_DEPTH, 2 * GRIP_DEPTH))
    return max(min(pinch + depth - table, MAX_ASPECT * width), depth + GRIP_DEPTH), pinch + depth


def _between_fingers(arm: Arm, states: Array, centre: Array, size: Array) -> Array:
    """Where an item is once the hand has gone through `states` and is clear of it.

    A slow gripper is still opening as the arm moves on, and drags the item along. Run backward from a grasp, the
    same rule gives where the item stood.
    """
    centre = centre.copy()
    for position, rotation, gap in zip(*arm.poses(states), arm.gap(states[:, arm.gripper]), strict=True):
        _, sideways, across = (centre - position) @ rotation
        if position[2] - FINGERTIP > centre[2] + size[2] / 2 or abs(sideways) > size[0] / 2 + FINGERTIP:
            break
        room = max(gap - size[1], 0.0) / 2
        centre[:2] -= rotation[:2, 2] * (across - np.clip(across, -room, room))
    return centre


def _on_the_belt(item: Item, episode: Episode, event: Closing, twin: Twin) -> Item:
    """The item where the belt had it at the episode's start, bound for the bin nearest its release."""
    assert twin.belt is not None
    velocity, table = np.append(twin.belt.velocity, 0), twin.table or 0.0
    color = int(np.argmin(np.linalg.norm(twin.belt.bins - item.goal[:2], axis=1)))
    width = episode.extras[OBJECTS][0, WIDTH] if OBJECTS in episode.extras else item.size[1]
    height = max(item.position[2] + item.size[2] / 2 - table, HEIGHTS[0])
    position = np.append(item.position[:2], table + height / 2) - velocity * event.grasp / twin.fps
    goal, size = np.append(item.goal[:2], position[2] - Fixtures.thickness), np.array([width, width, height])
    return replace(item, position=position, goal=goal, size=size, upright=False, velocity=velocity, color=color)


def with_objects(twin: Twin, episode: Episode, demo: Demo, slots: int) -> Episode:
    """The episode with the object channel that a tracker would have given."""
    tools = np.stack([arm.poses(episode.state)[0] for arm in twin.robot.arms], axis=1)
    poses = item_poses(twin.robot, episode, demo, slots, twin.fps)
    objects = ObjectChannel([demo.scenario.items] * len(episode), slots)(*poses, tools)
    return replace(episode, extras={**episode.extras, OBJECTS: objects})


def item_poses(robot: Robot, episode: Episode, demo: Demo, slots: int, fps: float) -> tuple[Array, Array]:
    """(T, slots, 3) positions and their rotations: an item is pushed to the fixed finger, and rides with the hand."""
    poses = [arm.poses(episode.state) for arm in robot.arms]
    frames = np.arange(len(episode))
    positions, rotations = np.zeros((len(episode), slots, 3)), np.zeros((len(episode), slots, 3, 3))
    for slot, carry in enumerate(demo.carries):
        item, (tool, turn) = carry.item, poses[carry.item.arm]
        held = np.clip(frames, carry.grasp, carry.release)
        turns = turn[held] @ turn[carry.grasp].T
        offset, closing = carry.met(fps) - tool[carry.grasp], turn[carry.grasp, :, 2]
        pushed = ease((frames - carry.grasp) / 4 + 1)[:, None] * closing * max(offset @ closing - item.size[1] / 2, 0)
        positions[:, slot] = tool[held] + np.einsum("tij,tj->ti", turns, offset - pushed)
        positions[:, slot] += np.outer(np.minimum(frames - carry.grasp, 0) / fps, item.velocity)
        positions[frames > carry.release + 3, slot] = item.goal
        rotations[:, slot] = turns @ about_z(item.yaw)
    return positions, rotations
