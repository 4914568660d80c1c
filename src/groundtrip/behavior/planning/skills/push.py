"""Push with the back of one finger of a closed hand, steering by where the part truly is."""

import numpy as np

from groundtrip.arrays import Array, about_z, wrap
from groundtrip.behavior.planning.hand import CAREFUL, TRAVELLING, UP, Hand, Motion, NoPlanError, has_moved, unless
from groundtrip.behavior.planning.skills.grasp import PITCHES, hand_axes, pointing
from groundtrip.tasks.entities import Part
from groundtrip.tasks.goals import To
from groundtrip.tasks.stages import Stage

GAP = 0.003  # That the waiting finger keeps from the table and from the part.
HIGHEST = 0.015  # Above the part's bottom. A push higher up would tip it.
SLOWEST, FASTEST = 0.02, 0.05  # Meters a second.
STEERING = 5.0  # The share of its offset from the line of the push that the finger makes up in a second.
AIM_BEYOND = 0.02  # Aiming at the goal itself would swing the push around as it arrives.


def push(hand: Hand, stage: Stage) -> Motion:
    """One stroke toward the goal."""
    goal = stage.place
    assert isinstance(goal, To)
    target = goal.point[:2]
    travel = np.append(target - hand.pose_of(stage.part)[0][:2], 0.0)
    yield from get_behind(hand, stage.part, travel)
    yield from _stroke(hand, stage.part, target)
    yield from hand.wait()
    yield from back_off(hand, travel)


def get_behind(hand: Hand, part: Part, travel: Array) -> Motion:
    """Bring a finger to just behind the part, in a pose from which the arm can go on by `travel`."""
    approach = _approach(hand, part, travel)
    moved = has_moved(hand, part, 0.008)
    yield from unless(moved, hand.move(hand.route_to(approach[0]), TRAVELLING))
    yield from unless(moved, hand.steady())
    yield from unless(moved, hand.move(approach[1:], CAREFUL))


def back_off(hand: Hand, travel: Array) -> Motion:
    away = hand.shifted(hand.angles, -0.008 * travel / np.linalg.norm(travel), steps=1)
    if away is not None:
        yield from hand.move(away, CAREFUL)
    yield from hand.withdraw()


def _approach(hand: Hand, part: Part, travel: Array) -> Array:
    hand.look()
    centre, world_from_part = hand.pose_of(part)
    direction = travel / np.linalg.norm(travel)
    corners = centre + part.vertices @ world_from_part.T
    rear = centre + direction * ((corners - centre) @ direction).min()
    if abs(direction[2]) < 0.7:
        rear[2] = min(centre[2], corners[:, 2].min() + HIGHEST)
    azimuth = hand.arm.azimuth(centre)
    level = direction * [1, 1, 0] if abs(direction[2]) < 0.7 else about_z(azimuth)[:, 1]
    level /= np.linalg.norm(level)
    closings = [-level, level]  # The fixed finger leads where it can, since the other may give way.
    if hand.arm.centring:
        closings.sort(key=lambda closing: -closing @ hand.arm.poses(hand.angles)[1][:, 2])
    for pitch in PITCHES:
        out = pointing(azimuth, pitch)
        for closing in closings:
            square = closing - out * (out @ closing)  # A finger that points along the push leads with its tip.
            world_from_tool = hand_axes(out, square / np.linalg.norm(square)) if square.any() else None
            approach = None if world_from_tool is None else _way_in(hand, rear, direction, world_from_tool)
            if approach is not None and hand.shifted(approach[-1], travel + 0.01 * direction, steps=4) is not None:
                return approach
    raise NoPlanError("no push within reach")


def _way_in(hand: Hand, rear: Array, direction: Array, world_from_tool: Array) -> Array | None:
    """(K, J) down to the lowest and nearest pose behind `rear` that touches nothing."""
    angles = hand.solve(hand.seed(hand.arm.closed), rear, world_from_tool, np.zeros(3))
    if angles is None or hand.arm.poses(angles)[1][:, 2] @ world_from_tool[:, 2] < np.cos(np.radians(25)):
        return None
    for raised in np.arange(0.0, 0.03, 0.0015):
        for behind in (0.012, 0.018, 0.026, 0.036, 0.05):
            waiting = hand.solve(angles, rear + raised * UP - behind * direction, world_from_tool, np.zeros(3))
            if waiting is None or hand.clearance(waiting) < GAP:
                continue
            way_out = hand.shifted(waiting, -0.03 * hand.arm.poses(waiting)[1][:, 0], slack=0.01)
            if way_out is not None and hand.clearance(way_out) >= GAP / 2:
                return np.vstack([way_out[::-1], waiting])
    return None


def _stroke(hand: Hand, part: Part, target: Array) -> Motion:
    """Keep the finger on the line from the part to the goal, until the part arrives or slips away."""
    frame_s = 1 / hand.twin.fps
    finger, first_rotation = hand.arm.poses(hand.angles)
    first_direction = _unit(target - hand.pose_of(part)[0][:2])
    aim = target + AIM_BEYOND * first_direction
    reach = float(np.linalg.norm(part.half_size[:2]))
    speed = 0.0
    while True:
        centre = hand.pose_of(part)[0][:2]
        remaining = (target - centre) @ first_direction
        direction = _unit(aim - centre)
        ahead = (centre - finger[:2]) @ direction
        aside = centre - finger[:2] - ahead * direction
        slipped = np.linalg.norm(aside) > 0.8 * reach or ahead < -0.01
        if remaining < speed * hand.lag + 0.001 or slipped:
            return
        wanted = hand.pace.tool_speed(float(np.clip(2 * remaining, SLOWEST, FASTEST)))
        speed = min(wanted, speed + 0.5 * frame_s)
        steer = min(STEERING * frame_s, 0.5) * aside
        steer *= min(1.0, speed * frame_s / (np.linalg.norm(steer) + 1e-9))
        finger[:2] += speed * frame_s * direction + steer
        turn = wrap(np.arctan2(*direction[::-1]) - np.arctan2(*first_direction[::-1]))
        angles = hand.solve(hand.angles, finger, about_z(float(turn)) @ first_rotation, np.zeros(3), slack=0.005)
        if angles is None:
            return
        yield angles


def _unit(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)
