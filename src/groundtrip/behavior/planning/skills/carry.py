"""Pick a free entity up, and set it down where a stage wants it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, product

import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array, about_z
from groundtrip.behavior.planning.hand import CAREFUL, TRAVELLING, UP, Hand, Motion, NoPlanError, unless
from groundtrip.behavior.planning.skills.feeling import feel_way_in
from groundtrip.behavior.planning.skills.grasp import ROOMS, Grasp, grasps, let_go, take
from groundtrip.tasks.entities import quaternion_of
from groundtrip.tasks.goals import Inside
from groundtrip.tasks.probe import OTHER_ARM, ROBOT
from groundtrip.tasks.stages import Stage

LIFT = 0.025
HOVER = 0.02
DROPS = (0.001, 0.008, 0.02, 0.04)  # How far above its place a thing is let go, where the hand has no room lower.
LEVEL = np.radians(10)
MOST_GRASPS = 24


@dataclass(frozen=True, eq=False)
class Hold:
    """Where a part sits in the hand."""

    centre: Array
    tool_from_part: Array
    width: float

    @staticmethod
    def of(hand: Hand, angles: Array, pose: tuple[Array, Array]) -> "Hold":
        tool, world_from_tool = hand.arm.poses(angles)
        width = float(hand.arm.gap(angles[hand.arm.gripper]))
        return Hold(world_from_tool.T @ (pose[0] - tool), world_from_tool.T @ pose[1], width)

    def pose(self, hand: Hand, angles: Array) -> tuple[Array, Array]:
        tool, world_from_tool = hand.arm.poses(angles)
        return tool + world_from_tool @ self.centre, world_from_tool @ self.tool_from_part


def carry(hand: Hand, stage: Stage) -> Motion:
    part = stage.part
    resting = hand.pose_of(part)  # It is set down as level as this.
    if not (hand.holding and hand.holding.name == part.name):
        yield from take(hand, part, grasp_for(hand, stage))
    dropped = has_slipped(hand, stage)
    lift = hand.shifted(hand.angles, LIFT * UP, slack=0.015)
    if lift is not None:
        yield from unless(dropped, hand.move(lift, 2 * CAREFUL))
    yield from unless(dropped, hand.wait())

    hand.look()
    hold = Hold.of(hand, hand.measured, hand.pose_of(part))
    way_down = way_down_to(hand, stage, hand.angles, hold, resting)
    if way_down is None:
        raise NoPlanError("goal out of reach")
    route = hand.route_to(way_down[0], lambda poses: loaded_clearance(hand, stage, hold, poses))
    yield from unless(dropped, hand.move(route, TRAVELLING))
    yield from unless(dropped, hand.steady())
    yield from feel_way_in(hand, stage) if _misled(hand, stage).any() else hand.arrive(stage, way_down[1:])
    yield from hand.wait()
    if not stays_in_the_air(hand, stage):
        yield from let_go(hand, part)


def grasp_for(hand: Hand, stage: Stage) -> Grasp:
    """The first grasp with which the arm can also set the part down."""
    pose = hand.pose_of(stage.part)
    failure = "no grasp within reach"
    for grasp in islice(grasps(hand, stage.part), MOST_GRASPS):
        held = hand.with_jaw(grasp.closed, float(hand.arm.angle(grasp.width)))
        if way_down_to(hand, stage, held, Hold.of(hand, held, pose), pose) is not None:
            return grasp
        failure = "goal out of reach"
    raise NoPlanError(failure)


def has_slipped(hand: Hand, stage: Stage) -> Callable[[], bool]:
    hold = Hold.of(hand, hand.measured, hand.pose_of(stage.part))
    return lambda: bool(np.linalg.norm(hold.pose(hand, hand.measured)[0] - hand.pose_of(stage.part)[0]) > 0.015)


def way_down_to(hand: Hand, stage: Stage, seed: Array, hold: Hold, resting: tuple[Array, Array]) -> Array | None:
    """(K, J) from above the goal down to it."""
    assert stage.entity is not None
    for target in _targets(hand, stage, resting[0]):
        for world_from_part in _final_rotations(hand, stage, target, resting):
            placed = hand.solve(seed, target, world_from_part @ hold.tool_from_part.T, hold.centre)
            if placed is None or not _is_as_wanted(stage, hold.pose(hand, placed)[1], world_from_part):
                continue
            way_up = hand.shifted(placed, _hover(stage) * UP, steps=2)
            if way_up is None:
                continue
            way = np.vstack([way_up[::-1], placed])
            opening = hand.with_jaw(way, float(hand.arm.angle(hold.width + ROOMS[-1])))
            loaded = way[:1] if _misled(hand, stage).any() else way[:-1]
            if hand.clearance(opening, [stage.entity.name]) > 0.001 and loaded_clearance(hand, stage, hold, loaded) > 0:
                return way
    return None


def _hover(stage: Stage) -> float:
    """Over its place. A thing that fits tightly must come from above the rim."""
    if not (stage.is_tight and isinstance(stage.place, Inside)):
        return HOVER
    container = stage.place.container
    return float(container.half_size[2] - container.seat[0, 2] + HOVER / 2)


def _misled(hand: Hand, stage: Stage) -> Array:
    """From where a tight opening is to where the rig is told that it is."""
    if not (stage.is_tight and isinstance(stage.place, Inside)):
        return np.zeros(3)
    name = stage.place.container.name.partition("/")[0]
    return hand.told[name] - hand.signals[f"{name}.position"][0] if name in hand.told else np.zeros(3)


def _targets(hand: Hand, stage: Stage, present: Array) -> Iterator[Array]:
    """Where the part's centre may be when it is let go, best first."""
    target = stage.place.target(hand.signals)[0] + _misled(hand, stage) if stage.place else present
    asides = [np.zeros(3)]
    if isinstance(stage.place, Inside):  # Some of a container may be covered.
        container = stage.place.container
        steps = hand.pose_of(container)[1] * np.ptp(container.seat, axis=0) / 5
        asides += [sign * steps[:, axis] for axis in (0, 1) for sign in (-1, 1)]
    for drop, aside in product(DROPS, asides):
        yield target + aside + drop * UP


def _final_rotations(hand: Hand, stage: Stage, target: Array, resting: tuple[Array, Array]) -> list[Array]:
    """Where the heading is free, the part first turns with the arm, which leaves the wrist as it is."""
    sweep = hand.arm.azimuth(target) - hand.arm.azimuth(resting[0])
    if stage.alignment is None or not stage.part.symmetry:
        return [about_z(sweep + turn) @ resting[1] for turn in np.radians([0, 45, -45, 90, -90])]
    now = hand.pose_of(stage.part)[1]
    since = np.arctan2(now[1, 0], now[0, 0]) - np.arctan2(resting[1][1, 0], resting[1][0, 0])
    turns = since + stage.alignment.turn(hand.signals)[0] + 2 * np.pi * np.arange(-2, 3) / stage.part.symmetry
    return [about_z(turn) @ resting[1] for turn in sorted(turns, key=lambda turn: abs(turn - sweep))]


def _is_as_wanted(stage: Stage, reached: Array, wanted: Array) -> bool:
    error = Rotation.from_matrix(reached @ wanted.T).as_rotvec()
    if stage.alignment and stage.part.symmetry and abs(error[2]) > stage.alignment.within / 2:
        return False
    return bool(np.linalg.norm(error[:2]) < LEVEL)


def loaded_clearance(hand: Hand, stage: Stage, hold: Hold, poses: Array) -> float:
    """Of the robot together with what it holds."""
    assert stage.entity is not None
    least = np.inf
    for angles in poses:
        centre, world_from_part = hold.pose(hand, angles)
        hand.probe.set_part_pose(stage.entity, stage.part, np.append(centre, quaternion_of(world_from_part)))
        hand.probe.set_robot(hand.with_jaw(angles, float(hand.arm.angle(hold.width))), hand.arm)
        least = min(least, hand.probe.clearance((ROBOT, stage.entity.name)))
    hand.look()
    return least


def stays_in_the_air(hand: Hand, stage: Stage) -> bool:
    """Whether the goal is a point with nothing under it."""
    if not (stage.has_height and stage.place and stage.entity):
        return False
    hand.look()
    return hand.probe.clearance([stage.entity.name], ignored=[ROBOT, OTHER_ARM]) > stage.place.within / 2
