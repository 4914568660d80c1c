"""The demos succeeded. So of the tables and ropes that a task file leaves open, take those in which they do."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

import mujoco
import numpy as np

from groundtrip.arrays import thinned
from groundtrip.reconstruct.staged.jobs import job, replay_all
from groundtrip.reconstruct.staged.layouts import Layouts
from groundtrip.reconstruct.staged.replay import Touched, laid_out
from groundtrip.rig.scenario import Outcome
from groundtrip.sim.twin import Twin
from groundtrip.tasks.entities import Entity
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.task_file import TaskDescription

SAME_TABLE = 0.002
MOST_TRIED = 6  # Demos.
STIFFER = (1, 4, 16, 64)


def adjusted(task: TaskDescription, twin: Twin, touched: Touched, executor: Executor | None) -> TaskDescription:
    def outcomes(candidate: TaskDescription) -> Sequence[Outcome]:
        staged, some = StagedTask(candidate, twin), thinned(touched, MOST_TRIED)
        demos = zip(some, laid_out(staged, twin, some), strict=True)
        return replay_all(staged, twin, [job(episode, demo, twin.fps) for (episode, _), demo in demos], executor)

    task, *others = _tables(task, twin, touched)
    if others:
        task = max([task, *others], key=lambda one: sum(outcome.success for outcome in outcomes(one)))
    if task.stages[-1].along:
        task = min(_ropes(task), key=lambda one: np.median([outcome.error for outcome in outcomes(one)]))
    return task


def _tables(task: TaskDescription, twin: Twin, touched: Touched) -> list[TaskDescription]:
    """A fit finds the table under grasps, and the contacts may imply another. The lower comes first."""
    if task.table is not None or "table" in twin.measured.set_by_hand:
        return [task]
    layouts = Layouts(StagedTask(task, twin), twin)
    implied = round(float(np.median([layouts.table_under(contacts) for _, contacts in touched])), 4)
    if twin.table is None or all(stage.by == "push" for stage in task.stages):
        return [replace(task, table=implied)]
    if abs(implied - twin.table) < SAME_TABLE:
        return [task]
    return [replace(task, table=implied), task][:: 1 if implied < twin.table else -1]


def _ropes(task: TaskDescription) -> list[TaskDescription]:
    if all(entity.fit for entity in task.entities if entity.matter == "rope"):
        return [task]
    return [replace(task, entities=tuple(_stiffer(entity, times) for entity in task.entities)) for times in STIFFER]


def _stiffer(entity: Entity, times: float) -> Entity:
    if entity.matter != "rope" or entity.fit:
        return entity
    spec = mujoco.MjSpec.from_string(entity.xml)
    spec.flexes[0].young *= times
    spec.flexes[0].shear *= times
    spec.compile()
    return replace(entity, xml=spec.to_xml())
