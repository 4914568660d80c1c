"""A twin with a task, as a rig."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.errors import GroundtripError
from groundtrip.rig.objects import object_names
from groundtrip.rig.protocols import Observation
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.sim.labels import add_label_sensors, label_names, read_labels
from groundtrip.sim.simulator import Simulator
from groundtrip.sim.task import Task
from groundtrip.sim.twin import Twin, World
from groundtrip.sim.watch import Watch


class TwinRig:
    """Each scenario's seed draws its world, unless `world_of` says otherwise."""

    evidence = "twin"

    def __init__(
        self, twin: Twin, task: Task, *, world_of: Callable[[int], World] | None = None, labels: bool = False
    ) -> None:
        self.twin, self.task, self.fps, self.joint_map = twin, task, twin.fps, twin.joint_map
        self.grippers: Sequence[int] = [arm.gripper for arm in twin.robot.need_arms()]
        self._world_of, self._labels = world_of or twin.draw, labels
        spec = twin.robot.scene(twin.fps, twin.table)
        task.build(spec)
        if missing := [f"item{i}" for i in range(task.slots) if spec.body(f"item{i}") is None]:
            raise GroundtripError(f"The task's build() adds no body named {missing[0]!r}. Name its item so.")
        channels = {STATE: twin.joint_map.names, OBJECTS: object_names(task.slots)}
        if labels:
            add_label_sensors(spec, twin.robot, task.slots)
            channels |= label_names(twin.robot, task.slots)
        self.channels: Mapping[str, Sequence[str]] = channels
        self.model = spec.compile()

    def reset(self, scenarios: Sequence[Scenario]) -> Observation:
        worlds = [self._world_of(scenario.seed) for scenario in scenarios]
        self.simulator = Simulator(self.twin, self.model, worlds)
        batch = self.simulator.batch
        self.task.place(batch, scenarios)
        for slot in range(self.task.slots):
            body = self.model.body(f"item{slot}").id
            mass = batch.expand("body_mass")[:, body]
            factor = np.array([w.mass / m if w.mass else w.mass_factor for w, m in zip(worlds, mass, strict=True)])
            mass *= factor
            batch.expand("body_inertia")[:, body] *= factor[:, None]
            batch.expand("geom_friction")[:, self.model.geom_bodyid == body, 0] = [[w.friction] for w in worlds]
        self.watch = Watch(batch, self.model, self.twin.robot, self.task, scenarios, self.fps)
        self._commands = np.array([scenario.start for scenario in scenarios], float)
        if self._labels:  # A field must be bound before the call that fills it.
            read_labels(batch, self.twin.robot, self.task.slots)
        self.simulator.start(self._commands)
        return self._observe()

    def step(self, actions: Array, running: Array) -> Observation:
        self._commands = np.where(running[:, None], actions, self._commands)
        self.simulator.step(self._commands, None if running.all() else np.flatnonzero(running))
        return self._observe()

    def hands(self) -> Array:
        return self.watch.hands()

    def nudge(self, trial: int, shift: Array) -> None:
        self.watch.nudge(trial, shift)

    def finish(self) -> list[Outcome]:
        return self.watch.settle(lambda: self.simulator.step(self._commands))

    def _observe(self) -> Observation:
        seen = {STATE: self.simulator.read(), OBJECTS: self.watch.look()}
        if self._labels:
            seen |= read_labels(self.simulator.batch, self.twin.robot, self.task.slots)
        return seen
