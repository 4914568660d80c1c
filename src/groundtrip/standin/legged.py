"""A legged stand-in: the generic quadruped with late commands, weak motors, a load on its back and slippery ground."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import mujoco
import numpy as np
from mujoco.batch import Batch
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array, ease, stream
from groundtrip.data.channel import BASE_IMU
from groundtrip.data.episode import STATE, Episode, Recording
from groundtrip.data.units import JointMap
from groundtrip.errors import GroundtripError
from groundtrip.rig.protocols import Observation
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.sim.robots.models import stock_robot
from groundtrip.sim.robots.robot import LINK, Robot, substeps
from groundtrip.sim.trace_log import TraceLog
from groundtrip.tasks.walk import Walk

FPS = 50.0
NAME = "quadruped"


@dataclass(frozen=True, eq=False)
class HiddenLegs:
    """Nothing that fits or trains may read these values. Arrays have one for each motor, unless they are a place."""

    latency: float
    strength: Array  # The share of the torque asked for that a motor gives.
    top_speed: float  # At which it gives none.
    current_lag: float
    rotor: Array
    drag: Array
    friction: Array
    payload: float
    payload_place: Array
    ground: float
    imu_tilt: Array


def draw_legs(seed: int) -> HiddenLegs:
    rng = stream(seed, "legs")

    def motors(low: float, high: float, scatter: float = 0.15) -> Array:
        return rng.uniform(low, high) * np.exp(rng.normal(0, scatter, 12))

    return HiddenLegs(
        latency=rng.uniform(0.015, 0.04),
        strength=motors(0.6, 0.85, 0.06),
        top_speed=rng.uniform(22, 30),
        current_lag=rng.uniform(0.002, 0.006),
        rotor=motors(0.012, 0.025),
        drag=motors(0.05, 0.25),
        friction=motors(0.15, 0.4),
        payload=rng.uniform(1.0, 4.0),
        payload_place=rng.uniform([-0.06, -0.02, 0.06], [0.06, 0.02, 0.1]),
        ground=rng.uniform(0.35, 0.6),
        imu_tilt=rng.normal(0, np.radians(0.7), 3),
    )


@cache
def quadruped() -> Robot:
    return stock_robot(NAME)


class _Drives:
    """Torque loops at the model's stated gains. They share no code with the twin's servo law."""

    def __init__(self, batch: Batch, robot: Robot, hidden: HiddenLegs, starts: Array) -> None:
        self._batch, self._robot, self._hidden = batch, robot, hidden
        batch.expand("actuator_gainprm")[..., 0] = 1
        batch.expand("actuator_biasprm")[:] = 0
        for field, values in (("armature", hidden.rotor), ("damping", hidden.drag), ("frictionloss", hidden.friction)):
            batch.expand(f"dof_{field}")[:, robot.dofs] = values
        batch.bind("qpos")[:, robot.qpos_index] = starts
        batch.set_const()
        batch.forward()
        late_steps = round(hidden.latency / batch.model.opt.timestep)
        self._bus = deque([starts] * late_steps)

    def angles(self) -> Array:
        return np.asarray(self._batch.bind("qpos")[:, self._robot.qpos_index])

    def run(self, commands: Array) -> None:
        hidden, stated, torque = self._hidden, self._robot.model, self._batch.bind("ctrl")
        share = 1 - np.exp(-self._batch.model.opt.timestep / hidden.current_lag)
        for _ in range(substeps(FPS)):
            self._bus.append(commands)
            speeds = self._batch.bind("qvel")[:, self._robot.dofs]
            asked = stated.actuator_gainprm[:, 0] * (self._bus.popleft() - self.angles())
            asked += stated.actuator_biasprm[:, 2] * speeds
            most = stated.actuator_forcerange[:, 1] * np.clip(1 - np.sign(asked) * speeds / hidden.top_speed, 0, 1)
            torque += share * (hidden.strength * np.clip(asked, -most, most) - torque)
            self._batch.step()


class LeggedStandIn:
    """It speaks in radians, and has an inertial unit."""

    evidence = "stand-in"
    fps = FPS
    grippers: Sequence[int] = ()

    def __init__(self, seed: int) -> None:
        self._hidden, self.robot = draw_legs(seed), quadruped()
        self.task = Walk(self.robot, ground=None, payload=0.0)
        names, zeros = tuple(f"{joint}.pos" for joint in self.robot.joints), np.zeros(12)
        self.joint_map = JointMap(names, "radians", np.ones(12), zeros, zeros, zeros, zeros)
        self.channels: Mapping[str, Sequence[str]] = {STATE: names, BASE_IMU.name: BASE_IMU.names}
        spec = self.robot.scene(FPS, 0.0)
        self.task.build(spec)
        for geom in (geom for geom in spec.geoms if geom.contype == LINK):
            geom.friction[0] = self._hidden.ground
        load = spec.body("trunk").add_body(name="payload", pos=self._hidden.payload_place)
        load.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.08, 0.05, 0.03], mass=self._hidden.payload, contype=0)
        self._model = spec.compile()

    def reset(self, scenarios: Sequence[Scenario]) -> Observation:
        self._batch = Batch(self._model, len(scenarios), nthread=1)
        self.watch = TraceLog(self._batch, self._model, self.robot, self.task, scenarios, FPS)
        self._commands = np.array([scenario.start for scenario in scenarios])
        self._drives = _Drives(self._batch, self.robot, self._hidden, self._commands)
        self._random = [stream(scenario.seed, "noise") for scenario in scenarios]
        return self._observe()

    def step(self, actions: Array, running: Array) -> Observation:
        self._commands = np.where(running[:, None], actions, self._commands)
        self._drives.run(self._commands)
        return self._observe()

    def pictures(self, cameras: Sequence[str], full: bool = False) -> Observation:
        raise GroundtripError("The legged stand-in has no camera. Try a gait on it.")

    def finish(self) -> list[Outcome]:
        return self.watch.settle(lambda: self._drives.run(self._commands))

    def _observe(self) -> Observation:
        signals, mount = self.watch.record().signals, Rotation.from_rotvec(self._hidden.imu_tilt)
        down = Rotation.from_quat(signals["base.orientation"], scalar_first=True).inv().apply([0, 0, -1])
        noise = np.array([rng.standard_normal(18) for rng in self._random])
        imu = np.hstack(
            [mount.apply(signals["base.spin"]) + 0.05 * noise[:, :3], mount.apply(down) + 0.005 * noise[:, 3:6]]
        )
        return {STATE: self._drives.angles() + 0.001 * noise[:, 6:], BASE_IMU.name: imu}

    def record(self, episodes: int = 4, seconds: float = 10.0, seed: int = 0) -> Recording:
        """Hang it from a stand, and swing its legs: slowly at first, and at the end three times a second."""
        hung, rng = self.robot.pinned(), stream(seed, "swings")
        time = np.arange(round(seconds * FPS))[:, None, None] / FPS
        cycles = (0.3 + 1.35 * time / seconds) * time * rng.uniform(0.7, 1.1, (episodes, 12))
        swings = rng.uniform(0.15, 0.4, (episodes, 12)) * np.sin(2 * np.pi * cycles + rng.uniform(0, 7, (episodes, 12)))
        commands = hung.home + ease(time) * swings
        drives = _Drives(Batch(hung.scene(FPS, None).compile(), episodes, nthread=1), hung, self._hidden, commands[0])
        states = np.empty_like(commands)
        for frame, command in enumerate(commands):
            states[frame] = drives.angles() + rng.normal(0, 0.001, command.shape)
            drives.run(command)
        takes = tuple(Episode(n, commands[:, n].copy(), states[:, n].copy()) for n in range(episodes))
        return Recording(takes, self.joint_map.names, FPS, robot_type=NAME, units="radians", origin="stand-in")
