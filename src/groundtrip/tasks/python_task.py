"""A task that a user's Python file defines."""

import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array
from groundtrip.errors import GroundtripError
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.sim.task import Signals, Task, TaskWrapper, Trace, with_defaults
from groundtrip.sim.twin import Twin

REQUIRED = ("slots", "seconds", "build", "draw", "place", "judge")


def run_task_file(path: Path, twin: Twin) -> Task:
    """Run a Python file, and call its `make_task(twin)`."""
    try:
        make_task = runpy.run_path(str(path)).get("make_task")
        task = make_task(twin) if callable(make_task) else None
    except Exception as error:  # The user's own code can fail in any way.
        raise GroundtripError(f"The task {path} failed with {error!r}. Correct the file.") from error
    if task is None or not all(hasattr(task, member) for member in REQUIRED):
        raise GroundtripError(
            f"{path} must define make_task(twin), which returns an object with {', '.join(REQUIRED)}."
        )
    return cast(Task, GuardedTask(task, path))


class GuardedTask(TaskWrapper):
    """A user's task, with its mistakes turned into messages."""

    def __init__(self, task: Task, path: Path) -> None:
        super().__init__(with_defaults(task))
        self._path = path

    def _call(self, method: str, returns: type, *arguments: Any) -> Any:
        try:
            result = getattr(self.task, method)(*arguments)
            if method == "build":
                arguments[0].compile()
        except Exception as error:  # The user's own code can fail in any way.
            raise GroundtripError(f"{method}() of {self._path} failed with {error!r}. Correct the file.") from error
        if not isinstance(result, returns):
            wanted = "an array" if returns is np.ndarray else f"a groundtrip.{returns.__name__}"
            raise GroundtripError(f"{method}() of {self._path} must return {wanted}.")
        return result

    def build(self, spec: mujoco.MjSpec) -> None:
        self._call("build", object, spec)

    def draw(self, rng: np.random.Generator, spread: float) -> Scenario:
        return self._call("draw", Scenario, rng, spread)

    def place(self, batch: Batch, scenarios: Sequence[Scenario]) -> None:
        self._call("place", object, batch, scenarios)

    def judge(self, scenario: Scenario, trace: Trace) -> Outcome:
        return self._call("judge", Outcome, scenario, trace)

    def over(self, scenarios: Sequence[Scenario], positions: Array, tools: Array) -> Array:
        return self._call("over", np.ndarray, scenarios, positions, tools)

    def reward(self, scenarios: Sequence[Scenario], signals: Signals) -> Array:
        return self._call("reward", np.ndarray, scenarios, signals)
