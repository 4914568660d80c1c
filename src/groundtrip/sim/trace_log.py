"""Follow the items and fingers of a batch of simulations, and have the task judge them."""

from collections.abc import Callable, Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.sensors.objects import ObjectChannel
from groundtrip.sim.task import SETTLE_SECONDS, Task, Trace


class TraceLog:
    def __init__(
        self, batch: Batch, model: mujoco.MjModel, robot: Robot, task: Task, scenarios: Sequence[Scenario], fps: float
    ) -> None:
        self._model, self._task, self._scenarios, self._fps = model, task, scenarios, fps
        self._arms, self._dofs = robot.arms, robot.dofs
        others = [body for body in range(model.nbody) if model.body(body).name.startswith("distractor")]
        self._bodies = [model.body(f"item{slot}").id for slot in range(task.slots)] + others
        self._tracker = ObjectChannel([scenario.items for scenario in scenarios], task.slots)
        self._fields = [batch.bind(name) for name in ("xpos", "xmat", "qpos")]
        self._speeds = batch.bind("qvel")
        self._rows: list[tuple[Array, Array, Array, Array]] = []

    def look(self, report: Callable[[Array, Array], tuple[Array, Array]] | None = None) -> Array:
        """Note this frame, and return the object channel. `report` turns true items and tools into tracked ones."""
        xpos, xmat, qpos = self._fields
        angles = qpos[:, self._dofs]
        positions, rotations = xpos[:, self._bodies], xmat[:, self._bodies].reshape(len(xmat), -1, 3, 3)
        tools = np.stack([arm.poses(angles)[0] for arm in self._arms], axis=1)
        gaps = np.stack([arm.gap(angles[:, arm.gripper]) for arm in self._arms], axis=1)
        self._rows.append((positions, rotations, tools, gaps))
        items, tools = (report or (lambda *true: true))(positions[:, : self._task.slots], tools)
        return self._tracker(items, rotations[:, : self._task.slots], tools)

    def over(self) -> Array:
        """(N,) whether each trial has ended, where the task can tell before its time limit."""
        positions, _, tools, _ = self._rows[-1]
        over = getattr(self._task, "over", None)
        return over(self._scenarios, positions, tools) if over else np.zeros(len(positions), bool)

    def items(self) -> Array:
        """(N, slots, 3) at the last look."""
        return self._rows[-1][0]

    def hands(self) -> Array:
        return np.dstack(self._rows[-1][2:])

    def nudge(self, trial: int, shift: Array) -> None:
        """Shift the first item, if it is free to be shifted."""
        joint = self._model.body_jntadr[self._bodies[0]]
        if joint >= 0 and self._model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
            self._fields[2][trial, self._model.jnt_qposadr[joint] :][:3] += shift
            self._speeds[trial, self._model.jnt_dofadr[joint] :][:6] = 0

    def settle(self, step: Callable[[], None]) -> list[Outcome]:
        """Run `step`, which holds the last command for a frame, until the scene has settled; then judge."""
        end = len(self._rows) - 1
        for _ in range(max(2, round(SETTLE_SECONDS * self._fps))):
            step()
            self.look()
        positions, rotations, tools, gaps = (np.stack(column, axis=1) for column in zip(*self._rows, strict=True))
        return [
            self._task.judge(scenario, Trace(positions[n], rotations[n], tools[n], gaps[n], end, self._fps))
            for n, scenario in enumerate(self._scenarios)
        ]
