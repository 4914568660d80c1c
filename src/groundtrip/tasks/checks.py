"""Refuse a task that this robot cannot do, before any work is spent on it."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from groundtrip.arrays import Array, about_z, stream
from groundtrip.errors import GroundtripError
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.robot import Robot
from groundtrip.tasks.entities import Entity, Part
from groundtrip.tasks.goals import RESTING, Inside, To, position
from groundtrip.tasks.probe import ROBOT, SceneProbe
from groundtrip.tasks.staged import StagedTask, carry_out
from groundtrip.tasks.stages import Stage

LAYOUTS = 40
REACHED = 0.005
_BESIDE_AND_ABOVE = [*(about_z(eighth * np.pi / 4)[:, 0] for eighth in range(8)), np.array([0.0, 0.0, 1.0])]


def check_task(task: StagedTask) -> None:
    _check_starts(task)
    moving = [(number + 1, stage) for number, stage in enumerate(task.stages) if stage.entity]
    for number, stage in moving:
        _check_means(number, stage, task.robot)
    if task.robot.free_base is None:
        _check_reach(task, moving)
    _check_places(task, moving)
    if len(moving) == len(task.stages):  # A robot that only has to keep standing has its goal from the start.
        _check_unfinished(task)


def _check_starts(task: StagedTask) -> None:
    for first, second in combinations(task.entities, 2):
        if _share_ground(first, second):
            raise _overlap(frozenset([first.name, second.name]))
    rng = stream(0, "check layouts")
    probe = task.probe()
    collisions = Counter(task.collision_in(task.draw_layout(rng, 0.0)[0], probe) for _ in range(LAYOUTS))
    if collisions.pop(None, 0) < LAYOUTS / 2:
        [(pair, _)] = collisions.most_common(1)
        assert pair is not None
        raise _overlap(pair)


def _share_ground(first: Entity, second: Entity) -> bool:
    """Whether both stand on the table, in regions that meet."""
    if any(entity.fixed or entity.is_raised for entity in (first, second)):
        return False
    return first.region.meets(second.region)


def _overlap(pair: frozenset[str]) -> GroundtripError:
    if ROBOT in pair:
        [name] = pair - {ROBOT}
        return GroundtripError(f"The start of {name} overlaps the robot in its start pose. Move that start away.")
    return GroundtripError(
        f"The starts of {' and '.join(sorted(pair))} overlap. Move them apart by more than the entities' sizes, "
        "or give the upper one a height."
    )


def _check_means(number: int, stage: Stage, robot: Robot) -> None:
    widest = max(float(arm.gap(arm.open)) for arm in robot.need_arms())
    if stage.by == "grasp":
        widths = [np.ptp(solid.vertices @ solid.axes, axis=0) for solid in stage.part.solids]
        narrowest = min(width[: 3 if stage.joint else 2].min() for width in widths)
        if narrowest > widest:
            raise GroundtripError(
                f"Stage {number} of the task grasps {stage.part.name}, which is {narrowest:.3g} m wide, and the "
                f'gripper opens {widest:.3g} m. Make it smaller, or set by = "push".'
            )


def _middles(task: StagedTask) -> dict[str, Array]:
    """Each entity's pose in the middle of its start."""
    return {e.name: e.pose_at(e.start.mean(axis=0), float(np.mean(e.yaw)), task.table) for e in task.entities}


def _check_reach(task: StagedTask, stages: list[tuple[int, Stage]]) -> None:
    """From each corner of each start, with the other entities in the middles of theirs."""
    middles = _middles(task)
    for entity in task.entities:
        for corner in entity.region.corners:
            poses = {**middles, entity.name: entity.pose_at(corner, float(np.mean(entity.yaw)), task.table)}
            left_at: dict[str, Array] = {}
            for (number, stage), item in zip(stages, task.scenario_of(poses).items, strict=True):
                arm, start = task.robot.arms[item.arm], left_at.get(stage.part.name, item.position)
                left_at[stage.part.name] = item.goal
                for end, point in () if stage.together else (("start", start), ("goal", item.goal)):
                    miss = _miss(arm, task.robot.home, point)
                    if miss > REACHED:
                        raise GroundtripError(
                            f"In stage {number} of the task, the {end} of {stage.part.name} at "
                            f"{np.round(point, 3).tolist()} is {100 * miss:.1f} cm out of the robot's reach. "
                            "Move it within reach; positions are meters from the robot's base."
                        )


def _miss(arm: Arm, home: Array, point: Array) -> float:
    """How near the tool can come, however it is turned."""
    rng = stream(0, "check reach")
    angles = home.copy()
    nearest = np.inf
    for _ in range(6):
        nearest = min(nearest, arm.solve(angles, point, arm.poses(angles)[1], np.zeros(3), arm.limits)[1])
        if nearest <= REACHED:
            break
        angles[arm.joints] = rng.uniform(*arm.limits.T)
    return nearest


def _check_places(task: StagedTask, stages: list[tuple[int, Stage]]) -> None:
    """Whether each goal has room for its part, once the stages before it are done."""
    probe = task.probe()
    middles = _middles(task)
    for entity in task.entities:
        probe.set_pose(entity, middles[entity.name])
    for number, stage in stages:
        [before] = position(probe.signals(), stage.part)
        carry_out(stage, probe)
        [after] = position(probe.signals(), stage.part)
        if stage.lead:
            continue
        if isinstance(stage.place, Inside):
            _check_fit(number, stage.place)
        elif isinstance(stage.place, To):
            _check_room(number, stage, stage.place, probe, task.entities)
            if stage.by == "push" and after[2] - before[2] > stage.place.within:
                raise GroundtripError(
                    f"Stage {number} of the task pushes {stage.part.name} to a point above it, and a push cannot lift. "
                    'Give to = [x, y], or set by = "grasp".'
                )


def _check_fit(number: int, goal: Inside) -> None:
    """A round part may sit in an opening that is narrower than it is, so only its foot is measured."""
    vertices = goal.part.vertices
    foot = vertices[vertices[:, 2] < vertices[:, 2].min() + RESTING]
    narrowest = min(*np.ptp(foot[:, :2], axis=0), np.ptp(vertices[:, 2]))
    if narrowest > np.ptp(goal.container.seat[:, :2], axis=0).min():
        raise GroundtripError(
            f"In stage {number} of the task, {goal.part.name} is {narrowest:.3g} m wide and does not fit inside "
            f"{goal.container.name}. Make {goal.container.name} wider, or use on."
        )


def _check_room(number: int, stage: Stage, goal: To, probe: SceneProbe, entities: Sequence[Entity]) -> None:
    """`probe` has the part at the goal's point."""
    assert stage.entity is not None
    where = f"In stage {number} of the task, the goal of {stage.part.name} at {goal.point.tolist()}"
    half_size = stage.part.half_size
    if len(goal.point) == 3 and goal.point[2] + goal.within < half_size.min():
        raise GroundtripError(
            f"{where} lies in the table. z is the height of its center, so give {half_size[2]:.3g} or more, "
            "or leave z out."
        )
    in_the_way = _obstacles_around(stage.entity, stage.part, goal.within, probe)
    in_the_way -= {entity.name for entity in entities if len(entity.start) > 1}  # These may start elsewhere.
    if in_the_way:
        remedy = "Move it away" if ROBOT in in_the_way else "Move it away, or use on or inside"
        raise GroundtripError(f"{where} lies in {' and '.join(sorted(in_the_way))}. {remedy}.")


def _obstacles_around(entity: Entity, part: Part, within: float, probe: SceneProbe) -> set[str]:
    """What the entity lies in, both where it is and `within` beside or above that."""
    signals = probe.signals()
    pose = np.append(signals[f"{entity.name}.position"], signals[f"{entity.name}.orientation"])
    freed_by_turning = np.linalg.norm(part.half_size[:2]) - part.half_size[:2].min()
    obstacles = set(probe.sunk_into(entity.name))
    for direction in _BESIDE_AND_ABOVE:
        probe.set_pose(entity, np.append(pose[:3] + within * direction, pose[3:]))
        obstacles &= {name for name, depth in probe.sunk_into(entity.name).items() if depth > freed_by_turning}
    probe.set_pose(entity, pose)
    return obstacles


def _check_unfinished(task: StagedTask) -> None:
    """A task that is done as it starts would yield demos of a robot that stands still."""
    rng = stream(0, "check goals")
    probe = task.probe()
    for _ in range(LAYOUTS):
        poses, _ = task.draw_layout(rng, 0.0)
        for entity in task.entities:
            probe.set_pose(entity, poses[entity.name])
        signals = probe.signals()
        if any(stage.shortfall(signals).max() > 1 for stage in task.stages):
            return
    remedy = "Move the goal away from the start, or lower within."
    if task.stages[-1].joint:
        remedy = "A joint starts as its model is drawn, so give another value, or first add a stage that moves it away."
    raise GroundtripError(f"Every goal of the task is already met at the start. {remedy}")
