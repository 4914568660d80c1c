"""Put together the task and the behavior from demos, a user's file, or both."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from groundtrip.errors import GroundtripError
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
from groundtrip.tasks.python_task import run_task_file

BehaviorName = Literal["human", "planner"]


@dataclass(frozen=True)
class TaskFile:
    """What --task named: the overrides of a TOML file, or a Python file. Neither, if it was left out."""

    overrides: Mapping[str, Any] | None = None
    program: Path | None = None

    @staticmethod
    def read(path: Path | None) -> "TaskFile":
        if path is None:
            return TaskFile()
        if not path.is_file():
            raise GroundtripError(f"The task file {path} does not exist. Pass a .toml or a .py file.")
        return TaskFile(program=path) if path.suffix == ".py" else TaskFile(read_overrides(path))

    def needs_demos(self, behavior: BehaviorName) -> bool:
        return behavior == "human" or not (self.program or describes_whole_task(self.overrides or {}))

    def task(self, twin: Twin, scene: Scene | None) -> Task:
        if self.program:
            return run_task_file(self.program, twin)
        if scene:
            inferred = scene.task(twin)
            if not self.overrides:
                return inferred
            if isinstance(inferred, Conveyor):
                raise GroundtripError(
                    "The recording shows a conveyor, which a TOML task cannot change. Use a Python one."
                )
            return overridden(inferred, self.overrides)
        if not describes_whole_task(self.overrides or {}):
            raise GroundtripError(
                "There is no task here. Pass a run folder, or --task with the file that describes it."
            )
        return task_without_demos(self.overrides or {}, twin)
