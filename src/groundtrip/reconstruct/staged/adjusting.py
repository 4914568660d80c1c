"""The demos succeeded. So of the tables and ropes that a task file leaves open, take those in which they do."""

from concurrent.futures import Executor
from dataclasses import replace

import mujoco
import numpy as np

from groundtrip.arrays import Array, thinned
from groundtrip.reconstruct.staged.jobs import job, nominal_rig, replay_all
from groundtrip.reconstruct.staged.layouts import Layouts
from groundtrip.reconstruct.staged.replay import Touched, laid_out
from groundtrip.rig.playback import play_back
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.twin import Twin
from groundtrip.tasks.entities import Entity
from groundtrip.tasks.loose_goals import Along
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.task_file import TaskDescription

SAME_TABLE = 0.002
MOST_TRIED = 6  # Demos.
STIFFER = (1, 4, 16)


def adjusted(task: TaskDescription, twin: Twin, touched: Touched, executor: Executor | None) -> TaskDescription:
    def jobs(staged: StagedTask) -> list[tuple[Scenario, Array]]:
        some = thinned(touched, MOST_TRIED)
        demos = zip(some, laid_out(staged, twin, some), strict=True)
        return [job(episode, demo, twin.fps) for (episode, _), demo in demos]

    def successes(candidate: TaskDescription) -> int:
        staged = StagedTask(candidate, twin)
        return sum(outcome.success for outcome in replay_all(staged, twin, jobs(staged), executor))

    def out_of_shape(candidate: TaskDescription) -> float:
        """Wherever it lies, since an error in the joints' zeros shifts it too."""
        staged = StagedTask(candidate, twin)
        rig, goal = nominal_rig(twin, staged), staged.stages[-1].lead
        assert isinstance(goal, Along)
        play_back(rig, *zip(*jobs(staged), strict=True))
        return float(np.median(np.linalg.norm(goal.offsets(rig.watch.latest.signals).std(axis=1), axis=1)))

    tables = _tables(task, twin, touched)
    task = max(tables, key=successes) if len(tables) > 1 else tables[0]
    return min(_ropes(task), key=out_of_shape) if task.stages[-1].along else task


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
