"""A twin with a task, as a rig."""

import copy
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array, stream
from groundtrip.data.channel import Channel
from groundtrip.devices import Physics
from groundtrip.errors import GroundtripError
from groundtrip.rig.protocols import Observation
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.sim.physics.simulator import Simulator
from groundtrip.sim.render.scene_renderer import SceneRenderer
from groundtrip.sim.robots.outlines import subtree
from groundtrip.sim.robots.robot import FITTED
from groundtrip.sim.senses.sensing import Sensing
from groundtrip.sim.sensors.builtin import Encoders, ModelPositions, ModelSensor, ObjectTracker
from groundtrip.sim.sensors.cameras import TwinCameras
from groundtrip.sim.sensors.imu import BaseImu
from groundtrip.sim.sensors.labels import item_labels, signal_labels
from groundtrip.sim.sensors.protocol import Sensor
from groundtrip.sim.task import ItemBody, Task, with_defaults
from groundtrip.sim.trace_log import TraceLog
from groundtrip.sim.twin import Twin, World


class TwinRig:
    """Offers the joints, the task's items, the robot's sensors and the grounded cameras as channels."""

    evidence = "twin"

    def __init__(
        self,
        twin: Twin,
        task: Task,
        *,
        world_of: Callable[[int], World] | None = None,
        labels: bool = False,
        poses: bool = False,
        finer: int = 1,
        signals: bool = False,
        sensors: Sequence[Sensor] = (),
        physics: Physics = "cpu",
    ) -> None:
        """
        Args:
            world_of: From a scenario's seed to its world. By default the twin draws one.
            labels: Also offer the task's signals, and the items' exact poses, contacts and forces.
            poses: Also record all of the model's positions, to take pictures of later.
            finer: Divides the time step.
            signals: Also offer the task's signals, for a policy that may read the truth.
            sensors: Further ones.
            physics: What steps the worlds.
        """
        self.twin = twin
        self.task = task
        self.fps = twin.fps
        self.joint_map = twin.joint_map
        self.grippers: Sequence[int] = [arm.gripper for arm in twin.robot.arms]
        self._physics = physics
        self._world_of = world_of or twin.draw
        self._items = with_defaults(task).item_bodies

        spec = twin.robot.scene(twin.fps, twin.table)
        spec.option.timestep /= finer
        task.build(spec)
        for item in self._items:
            if spec.body(item.name) is None:
                raise GroundtripError(f"The task's build() adds no body named {item.name!r}. Name its item so.")
        self._off_balance = {i.name: i.off_balance for i in self._items if isinstance(i, ItemBody) and i.off_balance}
        for name in self._off_balance:
            spec.body(name).simple = False
        self._sensors = [*self._own_sensors(), *map(copy.copy, sensors)]
        if labels:
            self._sensors += item_labels(twin.robot, self._items)
        for sensor in self._sensors:
            sensor.build(spec)
        self.model = spec.compile()
        if labels or signals:
            self._sensors += signal_labels(self.model)

        cameras = [Channel.camera(name, size) for name, size in twin.cameras.items()]
        offered = [*(sensor.channel for sensor in self._sensors), *cameras]
        self.offers: Mapping[str, Channel] = {channel.name: channel for channel in offered}
        self.channels: Mapping[str, Sequence[str]] = {channel.name: channel.names for channel in offered}
        if poses:
            self._sensors.append(ModelPositions())

    def _own_sensors(self) -> list[Sensor]:
        robot = self.twin.robot
        sensors: list[Sensor] = [Encoders(self.joint_map.names)]
        if self._items:
            robot.need_arms()  # The tracker also tells where each item is from its tool.
            sensors.append(ObjectTracker(len(self._items)))
        if robot.free_base:
            sensors.append(BaseImu())
        named = [number for number in range(robot.model.nsensor) if robot.model.sensor(number).name]
        sensors += [ModelSensor(robot.model, number) for number in named]
        sensors += [Sensing(robot, sense) for sense in self.twin.senses]
        return list({sensor.channel.name: sensor for sensor in sensors}.values())  # A fitted one replaces the model's.

    def copy(self) -> "TwinRig":
        """One for another batch. It shares the compiled model."""
        rig = copy.copy(self)
        rig._sensors = [copy.copy(sensor) for sensor in self._sensors]
        return rig

    def simulator_of(self, scenarios: Sequence[Scenario], worlds: Sequence[World]) -> Simulator:
        """Each scenario laid out in its world, and not yet started."""
        simulator = Simulator(self.twin, self.model, worlds, self._physics)
        self.task.place(simulator.batch, scenarios)
        for name in dict.fromkeys(item.name for item in self._items):
            self._vary_item(simulator.batch, name, worlds)
        for name, most in self._off_balance.items():  # The nominal world has no seed, and stays as it is.
            shifts = [stream(world.seed, "balance").uniform(-most, most, 2) * (world.seed != 0) for world in worlds]
            simulator.batch.expand("body_ipos")[:, self.model.body(name).id, :2] += shifts
        return simulator

    def reset(self, scenarios: Sequence[Scenario]) -> Observation:
        worlds = [self._world_of(scenario.seed) for scenario in scenarios]
        self.simulator = self.simulator_of(scenarios, worlds)
        self.watch = TraceLog(self.simulator.batch, self.model, self.twin.robot, self.task, scenarios, self.fps)
        self._cameras = TwinCameras(self.twin, scenarios, self.studio)
        for sensor in self._sensors:
            sensor.reset(self.simulator, scenarios, worlds)
        self._commands = np.array([scenario.start for scenario in scenarios], float)
        self.simulator.start(self._commands)
        return self._observe()

    def _vary_item(self, batch: Batch, name: str, worlds: Sequence[World]) -> None:
        """Give an item each world's mass, and its friction against the fingers."""
        bodies = subtree(self.model, self.model.body(name).id)
        masses = batch.expand("body_mass")[:, bodies].sum(axis=1)
        factors = np.array([w.mass / m if w.mass and m else w.mass_factor for w, m in zip(worlds, masses, strict=True)])
        batch.expand("body_mass")[:, bodies] *= factors[:, None]
        batch.expand("body_inertia")[:, bodies] *= factors[:, None, None]
        measured = [f"/{FITTED}" in self.model.geom(geom).name for geom in range(self.model.ngeom)]
        geoms = np.isin(self.model.geom_bodyid, bodies) & ~np.array(measured)
        batch.expand("geom_friction")[:, geoms, 0] = [[world.friction] for world in worlds]

    def step(self, actions: Array, running: Array) -> Observation:
        self._commands = np.where(running[:, None], actions, self._commands)
        self.simulator.step(self._commands, None if running.all() else np.flatnonzero(running))
        return self._observe()

    def studio(self, scenario: Scenario) -> SceneRenderer:
        """What draws that scenario."""
        return SceneRenderer(self.model, self.twin.robot, self.task, scenario, self.twin.table or 0.0)

    def pictures(self, cameras: Sequence[str], full: bool = False) -> Observation:
        return self._cameras.pictures(cameras, full, self.simulator.frame)

    def hands(self) -> Array:
        return self.watch.hands()

    def over(self) -> Array:
        return self.watch.over()

    def reward(self) -> Array:
        """(N,) the task's reward for the latest frame."""
        return self.watch.reward()

    def nudge(self, trial: int, shift: Array) -> None:
        self.watch.nudge(trial, shift)

    def finish(self) -> list[Outcome]:
        return self.watch.settle(lambda: self.simulator.step(self._commands))

    def _observe(self) -> Observation:
        truth = self.watch.record()
        self._cameras.record(self.simulator.batch.bind("qpos"))
        return {sensor.channel.name: sensor.read(self.simulator, truth) for sensor in self._sensors}
