"""The stand-in for any task file: one SO-101, or two, with things that are not quite as the file says."""

from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any

import mujoco
import numpy as np

from groundtrip.arrays import Array, stream
from groundtrip.data.units import SO_JOINTS
from groundtrip.errors import GroundtripError
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.robots.apart import let_arms_meet
from groundtrip.sim.robots.models import SIDES, load_robot
from groundtrip.sim.robots.robot import Robot
from groundtrip.standin.hidden import Hidden, draw_hidden
from groundtrip.standin.rig import FPS, HOME, StandIn, so101
from groundtrip.standin.things import really
from groundtrip.tasks.checks import check_task
from groundtrip.tasks.entities import ROOT
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.task_file import TaskDescription

BASE_OFFSET = (0.0, -0.4, 0.0)  # Of the right arm, where there are two.
CATCH_REACH = 0.004  # How far from shut a catch still pulls.


@cache
def _pair() -> Robot:
    return load_robot([side + joint for side in SIDES for joint in SO_JOINTS], base_offset=BASE_OFFSET)


@dataclass(frozen=True, eq=False)
class _Bench:
    robot: Robot
    table: float
    fps: float
    start_pose: Array


class TaskStandIn(StandIn):
    """It has two arms if a stage names one. Trials are drawn and judged as the file says."""

    task: StagedTask

    def __init__(self, hidden: Hidden, description: TaskDescription) -> None:
        paired = any(stage.arm for stage in description.stages)
        robot = _pair() if paired else so101()
        self._bench = _Bench(robot, hidden.table, FPS, np.tile(HOME, len(robot.arms)))
        task = StagedTask(replace(description, table=None), self._bench)
        if task.slots < len(task.stages):
            raise GroundtripError("The stand-in is an arm on a table, and cannot move its base. Use a twin.")
        check_task(task)
        self.wording = description.text or "Do the task"
        super().__init__(_with_second_arm(hidden) if paired else hidden, task, robot)

    def _build(self, spec: mujoco.MjSpec) -> None:
        task, rng = self.task, stream(self._hidden.seed, "things")
        pushed = [stage.entity for stage in task.stages if stage.by == "push"]
        machined = [stage.entity for stage in task.stages if stage.is_tight]
        things = tuple(really(entity, rng, entity in pushed, entity in machined) for entity in task.entities)
        StagedTask(replace(task.description, entities=things), self._bench).build(spec)
        spec.geom("table").friction[0] = rng.uniform(0.25, 0.6)
        for entity in things:
            if entity.is_limp:
                spec.body(entity.prefix + ROOT).mocap = True
        for geom in spec.geoms:
            if geom.priority == 1:
                geom.friction[0] = self._hidden.grip
        let_arms_meet(spec, self.robot)
        self._joints = [entity.prefix + joint for entity in things for joint in entity.joints]
        self._catch, self._rough, self._bumps = rng.uniform([0.5, 0.1, 0.01], [2.0, 0.4, 0.025])

    def _run(self, ids: Array | None) -> None:
        """A catch holds each joint where it starts, and its runners have bumps."""
        for joint in map(self._model.joint, self._joints):
            lever = 0.1 if joint.type[0] == mujoco.mjtJoint.mjJNT_HINGE else 1.0
            travel = lever * (self._qpos[:, joint.qposadr[0]] - joint.qpos0[0])
            catch = self._catch * travel / CATCH_REACH * np.exp(-((travel / CATCH_REACH) ** 2))
            force = catch + self._rough * np.sin(2 * np.pi * travel / self._bumps)
            self.batch.bind("qfrc_applied")[:, joint.dofadr[0]] = -lever * force
        super()._run(ids)

    def on_the_table(self, scenario: Scenario) -> Scenario:
        poses = {}
        for entity in self.task.entities:
            pose = scenario.values[f"{entity.name}.pose"]
            poses[entity.name] = np.concatenate([pose[:2], [self.task.table + entity.origin[2]], pose[3:]])
        own = self.task.scenario_of(poses)
        return replace(scenario, items=own.items, values=own.values)


def _with_second_arm(hidden: Hidden) -> Hidden:
    other = draw_hidden(int(stream(hidden.seed, "second arm").integers(2**31)))
    names = [part.name for part in fields(hidden) if np.ndim(getattr(hidden, part.name))]
    both: dict[str, Any] = {name: np.append(getattr(hidden, name), getattr(other, name)) for name in names}
    return replace(hidden, **both)
