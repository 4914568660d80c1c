"""A twin with a task, as a rig."""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.errors import GroundtripError
from groundtrip.rig.protocols import PICTURE_SIZE, RGB, Observation
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.sim.physics.simulator import Simulator
from groundtrip.sim.render.scene_renderer import SceneRenderer, resized
from groundtrip.sim.render.views import View
from groundtrip.sim.sensors.labels import add_label_sensors, label_names, read_labels
from groundtrip.sim.sensors.objects import object_names
from groundtrip.sim.sensors.tracker import TrackerBatch, TrackerModel
from groundtrip.sim.task import Task
from groundtrip.sim.trace_log import TraceLog
from groundtrip.sim.twin import Twin, World

QPOS = "qpos"  # With `poses`, a channel of all the model's positions, to take pictures of later.


class TwinRig:
    """Each scenario's seed draws its world, unless `world_of` says otherwise. `finer` divides the time step."""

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
    ) -> None:
        self.twin, self.task, self.fps, self.joint_map = twin, task, twin.fps, twin.joint_map
        self.grippers: Sequence[int] = [arm.gripper for arm in twin.robot.need_arms()]
        self._world_of, self._labels, self._poses = world_of or twin.draw, labels, poses
        spec = twin.robot.scene(twin.fps, twin.table)
        spec.option.timestep /= finer
        task.build(spec)
        if missing := [f"item{i}" for i in range(task.slots) if spec.body(f"item{i}") is None]:
            raise GroundtripError(f"The task's build() adds no body named {missing[0]!r}. Name its item so.")
        channels = {STATE: twin.joint_map.names, OBJECTS: object_names(task.slots)}
        if labels:
            add_label_sensors(spec, twin.robot, task.slots)
            channels |= label_names(twin.robot, task.slots)
        channels |= dict.fromkeys(twin.cameras, RGB)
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
        self.watch = TraceLog(batch, self.model, self.twin.robot, self.task, scenarios, self.fps)
        sensors = [world.sensor or TrackerModel() for world in worlds]
        self._sensing = TrackerBatch(sensors, scenarios, self.fps) if any(world.sensor for world in worlds) else None
        self._commands = np.array([scenario.start for scenario in scenarios], float)
        if self._labels:  # A field must be bound before the call that fills it.
            read_labels(batch, self.twin.robot, self.task.slots)
        self.simulator.start(self._commands)
        self._scenarios = scenarios
        self._past: deque[Array] = deque(maxlen=round(0.6 * self.fps))
        self._sets: list[tuple[SceneRenderer, list[View]]] = []
        return self._observe()

    def step(self, actions: Array, running: Array) -> Observation:
        self._commands = np.where(running[:, None], actions, self._commands)
        self.simulator.step(self._commands, None if running.all() else np.flatnonzero(running))
        return self._observe()

    def studio(self, scenario: Scenario) -> SceneRenderer:
        return SceneRenderer(self.model, self.twin.robot, self.task, scenario, self.twin.table or 0.0)

    def pictures(self, cameras: Sequence[str], full: bool = False) -> Observation:
        if not self._sets:
            self._sets = [
                (self.studio(one), [view if full else _for_policy(view) for view in self.twin.views_for(one.seed)])
                for one in self._scenarios
            ]
        past, found = np.stack(self._past, axis=1), defaultdict(list)
        for n, (studio, views) in enumerate(self._sets):
            for view in (view for view in views if view.name in cameras):
                [shot] = studio.clip(
                    view, past[n], self.fps, self._scenarios[n].seed + self.simulator.frame, [len(past[n]) - 1]
                )
                found[view.name].append(shot.color if full else resized(shot.color))
        return {name: np.array(pictures) for name, pictures in found.items()}

    def hands(self) -> Array:
        return self.watch.hands()

    def over(self) -> Array:
        return self.watch.over()

    def nudge(self, trial: int, shift: Array) -> None:
        self.watch.nudge(trial, shift)

    def finish(self) -> list[Outcome]:
        return self.watch.settle(lambda: self.simulator.step(self._commands))

    def _observe(self) -> Observation:
        seen = {STATE: self.simulator.read(), OBJECTS: self.watch.look(self._sensing)}
        self._past.append(self.simulator.batch.bind("qpos").copy())
        if self._poses:
            seen[QPOS] = self._past[-1]
        if self._labels:
            seen |= read_labels(self.simulator.batch, self.twin.robot, self.task.slots)
        return seen


def _for_policy(view: View) -> View:
    """Twice as fine as a policy sees, which is enough to smooth the edges."""
    width, height = view.camera.size
    size = (2 * PICTURE_SIZE[0], round(2 * PICTURE_SIZE[0] * height / width))
    small = view.backdrop if view.backdrop is None or view.camera.arm is not None else resized(view.backdrop, size)
    return replace(view, camera=view.camera.resized(size), backdrop=small, blur=view.blur / 2, noise=view.noise / 2)
