"""Put together the task and the behavior from demos, a user's file, or both."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from groundtrip.behavior import BehaviorName
from groundtrip.behavior.control.mpc import Mpc
from groundtrip.behavior.planning.task_planner import TaskPlanner
from groundtrip.corrections.file import Corrections
from groundtrip.data.episode import Recording
from groundtrip.errors import GroundtripError
from groundtrip.reconstruct.inference import reconstruct_as_carries, reconstruct_scene
from groundtrip.reconstruct.scene import Scene
from groundtrip.sim.task import Task
from groundtrip.sim.twin import Twin
from groundtrip.tasks.carry.conveyor import Conveyor
from groundtrip.tasks.carry.overrides import (
    describes_whole_task,
    overridden,
    read_overrides,
    task_without_demos,
)
from groundtrip.tasks.checks import check_task
from groundtrip.tasks.python_task import run_task_file
from groundtrip.tasks.rules import describes_task, task_tables
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.task_file import BASE, TaskDescription, describe_task


@dataclass(frozen=True)
class TaskFile:
    """What --task named: overrides in TOML, a Python file, or a whole task in TOML. None, if it was left out."""

    overrides: Mapping[str, Any] | None = None
    program: Path | None = None
    description: TaskDescription | None = None

    @staticmethod
    def read(path: Path | None) -> "TaskFile":
        if path is None:
            return TaskFile()
        if not path.is_file():
            raise GroundtripError(f"The task file {path} does not exist. Pass a .toml or a .py file.")
        if path.suffix == ".py":
            return TaskFile(program=path)
        tables = task_tables(path)
        if describes_task(tables):
            return TaskFile(description=describe_task(path, tables))
        return TaskFile(read_overrides(path))

    def with_regions(self, corrections: Corrections) -> "TaskFile":
        """Regions that were set by hand replace the file's."""
        things = {
            "objects": ("object.size", "object.shape", "object.mesh")
            * any(one.size or one.shape for one in corrections.objects.values()),
            "containers": ("container.size", "goal.tolerance") * bool(corrections.containers),
        }
        for kind, keys in things.items():
            if both := [key for key in keys if key in (self.overrides or {})]:
                raise GroundtripError(
                    f"The --task sets {both[0]}, which would undo the corrections' {kind}. Take one of them out."
                )
        regions = corrections.regions()
        if regions and (self.program or self.description):
            raise GroundtripError(
                "The corrections set a region, and the --task has its own. Change it there, and take it out of them."
            )
        return replace(self, overrides={**(self.overrides or {}), **regions}) if regions else self

    def usual_behavior(self, has_dataset: bool = True) -> BehaviorName:
        """A described task need not be the one that was demonstrated."""
        return "human" if has_dataset and not self.description else "planner"

    def needs_demos(self, behavior: BehaviorName) -> bool:
        return behavior == "human" or not (
            self.program or self.description or describes_whole_task(self.overrides or {})
        )

    def check(self, twin: Twin, behavior: BehaviorName) -> None:
        """Refuse a described task that this robot cannot do with that behavior."""
        if self.description is None:
            return
        task = StagedTask(self.description, twin)
        check_task(task)
        if behavior == "planner":
            TaskPlanner(twin, task)
        elif behavior == "mpc":
            Mpc(twin, task)
        elif not all(
            stage.entity and (stage.place or stage.joint or stage.lead or stage.pour) and not stage.together
            for stage in task.stages
        ):
            raise GroundtripError(
                "Recorded demos can only be carried over to stages in which one hand takes something somewhere, "
                "works a joint or pours. Use --behavior planner for this task."
            )

    @property
    def moves_base(self) -> bool:
        return bool(self.description and any(stage.move == BASE for stage in self.description.stages))

    @property
    def says_pick_and_place(self) -> bool:
        """Whether the demos are to be taken for that, whatever they seem to be. Regions alone do not say so."""
        return bool(self.program) or any(not key.endswith(".region") for key in self.overrides or {})

    def scene(self, recording: Recording, twin: Twin, executor: Executor | None) -> Scene:
        """The demos, as demos of this task."""
        if self.says_pick_and_place:
            return reconstruct_as_carries(recording, twin, executor)
        return reconstruct_scene(recording, twin, executor=executor, task=self.description)

    def task(self, twin: Twin, scene: Scene | None) -> Task:
        if self.program:
            return run_task_file(self.program, twin)
        if self.description:
            task = StagedTask(scene.grounding(self.description) if scene else self.description, twin)
            check_task(task)
            return task
        if scene:
            inferred = scene.task(twin)
            if not self.overrides:
                return inferred
            if isinstance(inferred, StagedTask):
                raise GroundtripError(
                    "The demos are not of pick and place, so they take no regions or other overrides of that. "
                    "Edit the task file in the scene's folder, and pass that as --task."
                )
            if isinstance(inferred, Conveyor):
                raise GroundtripError(
                    "The recording shows a conveyor, which no TOML task or region can change. Use a Python task."
                )
            return overridden(inferred, self.overrides)
        if not describes_whole_task(self.overrides or {}):
            raise GroundtripError(
                "There is no task here. Pass a run folder, or --task with the file that describes it."
            )
        return task_without_demos(self.overrides or {}, twin)


def load_task(path: Path | str, twin: Twin, scene: Scene | None = None) -> Task:
    """The task in a TOML or Python file, for that twin. A file of overrides changes the task of `scene`."""
    return TaskFile.read(Path(path)).task(twin, scene)
