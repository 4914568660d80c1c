"""The stand-in as a rig: an SO-101 with an object tracker, and a cube to move."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array, between_frames, stream
from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.data.units import SO_JOINTS, TICK, JointMap
from groundtrip.rig.inputs import resized
from groundtrip.rig.protocols import RGB, Observation
from groundtrip.rig.scenario import GRIP_DEPTH, Item, Outcome, Scenario
from groundtrip.sim.render.scene_renderer import SceneRenderer
from groundtrip.sim.robots.models import load_robot
from groundtrip.sim.robots.robot import Robot, substeps
from groundtrip.sim.sensors.objects import ObjectChannel, object_names
from groundtrip.sim.task import Task
from groundtrip.sim.trace_log import TraceLog
from groundtrip.standin.camera import NAME, HiddenCamera, draw_camera, empty_scene
from groundtrip.standin.hidden import Hidden
from groundtrip.standin.motors import Motors
from groundtrip.standin.senses import HiddenSenses
from groundtrip.tasks.carry.pick_place import PickAndPlace

FPS = 30.0
HOME = np.radians([0, -70, 60, 65, -80, -8])
JAW_TICKS = 1430
CUBE = 0.024
# Corners of the patch that cubes start in, each with a corner of the patch that they go to.
PATCHES = (
    ((0.19, 0.05), (0.2, -0.09)),
    ((0.24, 0.05), (0.22, -0.09)),
    ((0.24, 0.1), (0.22, -0.07)),
    ((0.19, 0.1), (0.2, -0.07)),
)


@cache
def so101() -> Robot:
    return load_robot()


def cube_task(hidden: Hidden) -> PickAndPlace:
    level, pivot = hidden.table + CUBE / 2, so101().arms[0].base[:2]
    examples = []
    for start, goal in PATCHES:
        facing = float(np.arctan2(*(start - pivot)[::-1]))
        cube = Item(np.array([*start, level]), np.array([*goal, level]), np.full(3, CUBE), facing, upright=True)
        examples.append(Scenario(HOME, (cube,)))
    starts, goals = np.array(PATCHES).transpose(1, 0, 2)
    return PickAndPlace(
        tuple(examples), hidden.table, 16.0, pivot[None], mass=hidden.mass, start_region=starts, goal_region=goals
    )


class StandIn:
    """Like LeRobot's SO-101, it speaks in degrees, and in percent for the gripper."""

    evidence = "stand-in"
    tracked = False  # Whether its recordings hold the object channel.
    grip_depth = GRIP_DEPTH  # Where its operator closes the fingers, below an item's top.
    camera_name = NAME
    wording = "Move the cube to the other side"

    def __init__(self, hidden: Hidden, task: Task | None = None, robot: Robot | None = None) -> None:
        self._hidden, self.robot, self.task, self.fps = hidden, robot or so101(), task or cube_task(hidden), FPS
        arms = self.robot.arms
        self.grippers: Sequence[int] = [arm.gripper for arm in arms]
        scale = np.tile(np.append(np.full(5, np.pi / 180), JAW_TICKS * TICK / 100), len(arms))
        zero = np.tile(np.append(np.zeros(5), arms[0].closed - 0.02), len(arms))
        names = tuple(f"{arm.prefix}{joint}.pos" for arm in arms for joint in SO_JOINTS)
        self.joint_map = JointMap(names, "degrees", scale, zero, TICK / scale, 0 * scale, TICK / scale)
        self.channels: Mapping[str, Sequence[str]] = {
            STATE: names,
            OBJECTS: object_names(self.task.slots),
            self.camera_name: RGB,
        }
        spec = self.robot.scene(FPS, hidden.table)
        self._build(spec)
        self.senses = HiddenSenses(self.robot, hidden.seed) if hidden.has_senses else None
        if self.senses:
            self.senses.build(spec)
            self.channels = {**self.channels, **self.senses.channels}
        self._model = spec.compile()

    def _build(self, spec: mujoco.MjSpec) -> None:
        self.task.build(spec)
        spec.geom("item0").friction[0] = self._hidden.grip

    def reset(self, scenarios: Sequence[Scenario]) -> Observation:
        batch = self.batch = Batch(self._model, len(scenarios), nthread=1)
        self.task.place(batch, scenarios)
        self.watch = TraceLog(batch, self._model, self.robot, self.task, scenarios, FPS)
        starts, seeds = np.array([s.start for s in scenarios]), [s.seed for s in scenarios]
        if self.senses:
            self.senses.reset(batch, seeds)
        self._motors = Motors(batch, self._hidden, starts, seeds, self._model.opt.timestep)
        self._commands, self._qpos, self._scenarios = self._motors.encoders(), batch.bind("qpos"), scenarios
        self._objects = ObjectChannel([scenario.items for scenario in scenarios], self.task.slots)
        self._past: list[Array] = []
        self._studios: dict[int, SceneRenderer] = {}
        return self._observe()

    def step(self, actions: Array, running: Array) -> Observation:
        self._commands = np.where(running[:, None], actions, self._commands)
        self._run(None if running.all() else np.flatnonzero(running))
        return self._observe()

    @property
    def model(self) -> mujoco.MjModel:
        return self._model

    @cached_property
    def camera(self) -> HiddenCamera:
        return draw_camera(self._hidden.seed)

    def footage(self, trial: int, frames: Sequence[int]) -> Iterator[Array]:
        """What the camera recorded of a trial in the latest batch."""
        scenario, table = self._scenarios[trial], self._hidden.table
        if trial not in self._studios:
            self._studios[trial] = SceneRenderer(self._model, self.robot, self.task, scenario, table)
        past, rng = np.array([qpos[trial] for qpos in self._past]), stream(scenario.seed, "footage", frames[0])
        poses = between_frames(past, np.array(frames) - self.camera.truth.latency * FPS)
        for backdrop, qpos in zip(self.backdrops(trial, frames), poses, strict=True):
            yield self.camera.picture(self._studios[trial], table, backdrop, qpos, self.lamp(scenario), rng)

    def backdrops(self, trial: int, frames: Sequence[int]) -> Iterator[Array]:
        """What lies behind the arm and the items in each frame."""
        return (empty_scene(self.camera, self._hidden.table) for _ in frames)

    def on_the_table(self, scenario: Scenario) -> Scenario:
        """A scenario that was drawn in a twin, as a person would set it up here: with this rig's own object."""
        own = self.task.draw(stream(scenario.seed, "object"), 0.0).items[0]
        items = (
            replace(
                own, yaw=item.yaw, color=item.color,
                position=np.append(item.position[:2], own.position[2]), goal=np.append(item.goal[:2], own.goal[2]),
            )
            for item in scenario.items[:1]
        )  # fmt: skip
        return replace(scenario, items=tuple(items), distractors=())

    def lamp(self, scenario: Scenario) -> Array:
        """The light's strength in each color."""
        return np.ones(3)

    def pictures(self, cameras: Sequence[str], full: bool = False) -> Observation:
        shots = (next(self.footage(n, [len(self._past) - 1])) for n in range(len(self._scenarios)))
        return {self.camera_name: np.array([shot if full else resized(shot) for shot in shots])}

    def hands(self) -> Array:
        return self.watch.hands()

    def over(self) -> Array:
        return self.watch.over()

    def nudge(self, trial: int, shift: Array) -> None:
        self.watch.nudge(trial, shift)

    def finish(self) -> list[Outcome]:
        return self.watch.settle(lambda: self._run(None))

    def _run(self, ids: Array | None) -> None:
        self._motors.send(self._commands)
        self._motors.run(substeps(FPS), ids, [self.senses.meter.note] if self.senses else [])

    def _observe(self) -> Observation:
        self._past.append(self._qpos.copy())
        state = self.joint_map.measured(self._motors.encoders())
        truth = self.watch.record()
        positions, tools = self._report(truth.positions[:, : self.task.slots], truth.tools)
        objects = self._objects(positions, truth.rotations[:, : self.task.slots], tools)
        return {STATE: state, OBJECTS: objects, **(self.senses.read() if self.senses else {})}

    def _report(self, positions: Array, tools: Array) -> tuple[Array, Array]:
        return positions, tools
