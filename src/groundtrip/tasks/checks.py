"""Refuse a task that this robot cannot do, before any work is spent on it."""

from collections import Counter
from itertools import combinations

import numpy as np

from groundtrip.arrays import Array, stream
from groundtrip.errors import GroundtripError
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.robot import Robot
from groundtrip.tasks.entities import Entity
from groundtrip.tasks.probe import ROBOT
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.stages import Stage

LAYOUTS = 40
REACHED = 0.005


def check_task(task: StagedTask) -> None:
    _check_starts(task)
    moving = [(number + 1, stage) for number, stage in enumerate(task.stages) if stage.entity]
    for number, stage in moving:
        _check_means(number, stage, task.robot)
    if task.robot.free_base is None:
        _check_reach(task, moving)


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


def _check_reach(task: StagedTask, stages: list[tuple[int, Stage]]) -> None:
    """From each corner of each start, with the other entities in the middles of theirs."""
    middles = {e.name: e.pose_at(e.start.mean(axis=0), float(np.mean(e.yaw)), task.table) for e in task.entities}
    for entity in task.entities:
        for corner in entity.region.corners:
            poses = {**middles, entity.name: entity.pose_at(corner, float(np.mean(entity.yaw)), task.table)}
            for (number, stage), item in zip(stages, task.scenario_of(poses).items, strict=True):
                arm = task.robot.arms[item.arm]
                for end, point in (("start", item.position), ("goal", item.goal)):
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
