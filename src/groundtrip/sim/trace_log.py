"""Log the truth about a batch of simulations, and have the task judge it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.task import SETTLE_SECONDS, SIGNAL, Signals, Task, Trace, with_defaults

JOINTS = "joints"  # The signal that every trace has.


@dataclass(frozen=True, eq=False)
class Truth:
    """One frame of N trials. The fields are those of a `Trace`; distractors follow the items."""

    positions: Array
    rotations: Array
    tools: Array
    gaps: Array
    signals: Signals


def sensor_columns(model: mujoco.MjModel, name: str) -> slice:
    """Where a MuJoCo sensor's values lie in `sensordata`."""
    sensor = model.sensor(name)
    return slice(sensor.adr[0], sensor.adr[0] + sensor.dim[0])


def signal_columns(model: mujoco.MjModel) -> dict[str, slice]:
    """Sensors that follow each other as NAME#0, NAME#1 and so on make one signal."""
    columns: dict[str, slice] = {}
    for name in (model.sensor(number).name for number in range(model.nsensor)):
        if name.startswith(SIGNAL):
            signal, own = re.sub(r"#\d+$", "", name.removeprefix(SIGNAL)), sensor_columns(model, name)
            columns[signal] = slice(columns.get(signal, own).start, own.stop)
    return columns


class TraceLog:
    def __init__(
        self, batch: Batch, model: mujoco.MjModel, robot: Robot, task: Task, scenarios: Sequence[Scenario], fps: float
    ) -> None:
        self._model = model
        self._robot = robot
        self._task = with_defaults(task)
        self._scenarios = scenarios
        self._fps = fps

        items = self._task.item_bodies
        distractors = [body for body in range(model.nbody) if model.body(body).name.startswith("distractor")]
        self._bodies = [model.body(item.name).id for item in items] + distractors
        self._centres = np.reshape([item.centre for item in items] + [(0, 0, 0)] * len(distractors), (-1, 3, 1))
        self._columns = signal_columns(model)

        self._xpos = batch.bind("xpos")
        self._xmat = batch.bind("xmat")
        self._qpos = batch.bind("qpos")
        self._qvel = batch.bind("qvel")
        self._sensordata = batch.bind("sensordata")
        self._frames: list[Truth] = []

    @property
    def latest(self) -> Truth:
        return self._frames[-1]

    def signals(self) -> Signals:
        """(T, N, ...) in every frame so far."""
        return {name: np.stack([frame.signals[name] for frame in self._frames]) for name in self.latest.signals}

    def record(self) -> Truth:
        """Note this frame."""
        self._frames.append(self.truth())
        return self.latest

    def truth(self) -> Truth:
        trials = len(self._scenarios)
        rotations = self._xmat[:, self._bodies].reshape(trials, len(self._bodies), 3, 3)
        positions = self._xpos[:, self._bodies] + (rotations @ self._centres)[..., 0]
        angles = self._qpos[:, self._robot.qpos_index]
        tools = np.empty((trials, len(self._robot.arms), 3))
        gaps = np.empty((trials, len(self._robot.arms)))
        for number, arm in enumerate(self._robot.arms):
            tools[:, number] = arm.poses(angles)[0]
            gaps[:, number] = arm.gap(angles[:, arm.gripper])
        signals = {name: self._sensordata[:, columns].copy() for name, columns in self._columns.items()}
        return Truth(positions, rotations, tools, gaps, {JOINTS: angles, **signals})

    def over(self) -> Array:
        """(N,) whether each trial has ended, where the task can tell before its time limit."""
        return self._task.over(self._scenarios, self.latest.positions, self.latest.tools)

    def reward(self) -> Array:
        return self._task.reward(self._scenarios, self.latest.signals)

    def items(self) -> Array:
        """(N, slots, 3) in the latest frame."""
        return self.latest.positions

    def hands(self) -> Array:
        return np.dstack([self.latest.tools, self.latest.gaps])

    def nudge(self, trial: int, shift: Array) -> None:
        """Shift the first item, if it is free to be shifted."""
        joint = self._model.body_jntadr[self._bodies[0]]
        if joint >= 0 and self._model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
            self._qpos[trial, self._model.jnt_qposadr[joint] :][:3] += shift
            self._qvel[trial, self._model.jnt_dofadr[joint] :][:6] = 0

    def settle(self, step: Callable[[], None]) -> list[Outcome]:
        """Run `step`, which holds the last command for a frame, until the scene has settled; then judge."""
        end = len(self._frames) - 1
        for _ in range(max(2, round(SETTLE_SECONDS * self._fps))):
            step()
            self.record()
        positions = np.stack([frame.positions for frame in self._frames], axis=1)
        rotations = np.stack([frame.rotations for frame in self._frames], axis=1)
        tools = np.stack([frame.tools for frame in self._frames], axis=1)
        gaps = np.stack([frame.gaps for frame in self._frames], axis=1)
        signals = self.signals()
        outcomes = []
        for n, scenario in enumerate(self._scenarios):
            trial_signals = {name: values[:, n] for name, values in signals.items()}
            trace = Trace(positions[n], rotations[n], tools[n], gaps[n], end, self._fps, trial_signals)
            outcomes.append(self._task.judge(scenario, trace))
        return outcomes
