"""Many worlds of one twin, stepped together a frame at a time."""

from collections.abc import Callable, Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array, padded, stream
from groundtrip.devices import Physics, uses_warp
from groundtrip.sim.physics import servo
from groundtrip.sim.twin import Twin, World

_NOISE_BLOCK = 64
_LONG_AGO = 100.0  # Seconds.


class Simulator:
    """Fitting, replay, generation and evaluation all step the twin through this class."""

    def __init__(self, twin: Twin, model: mujoco.MjModel, worlds: Sequence[World], physics: Physics = "cpu") -> None:
        self.twin = twin
        self.batch = batch = _batch(model, len(worlds), physics)
        self.listeners: list[Callable[[], None]] = []  # Each is called after every physics step.
        self._qpos_index, self._dofs = twin.robot.qpos_index, twin.robot.dofs
        self._dt = model.opt.timestep
        self._steps = round(1 / (twin.fps * self._dt))
        values = np.stack([world.servos for world in worlds], axis=1)
        values[servo.DELAY] = np.minimum(values[servo.DELAY], servo.MAX_DELAY)
        self._set_motors(values)
        self._stops = np.stack([values[servo.STOP_LOW], values[servo.STOP_HIGH]], axis=-1)
        self._values = values.reshape(len(values), -1)
        self._noise = values[servo.NOISE]
        self._zeros = np.array([np.zeros(len(self._dofs)) if w.zeros is None else w.zeros for w in worlds])
        self._friction = batch.expand("dof_frictionloss")
        self._ctrl = batch.bind("ctrl")
        self._qpos, self._qvel = batch.bind("qpos"), batch.bind("qvel")
        self._sensed = (self._qpos, self._qvel, batch.bind("qfrc_bias"))
        self._random = [stream(world.seed, "sensors") for world in worlds]

    def _set_motors(self, values: Array) -> None:
        """Give MuJoCo its share of the (P, N, J) servo values. A scene's own actuators come after the robot's."""
        batch, motors = self.batch, len(self._dofs)
        batch.expand("actuator_gainprm")[:, :motors, 0] = values[servo.KP]
        if self.twin.robot.command == "position":
            batch.expand("actuator_biasprm")[:, :motors, 1:3] = -np.stack([values[servo.KP], values[servo.KV]], -1)
        batch.expand("actuator_forcerange")[:, :motors] = values[servo.TORQUE][..., None] * [-1, 1]
        batch.expand("dof_damping")[:, self._dofs] = values[servo.DAMPING]
        batch.expand("dof_armature")[:, self._dofs] = values[servo.ARMATURE]

    def _set_stops(self, starts: Array) -> None:
        """Limit the joints that have hard stops. Real stops give a little, so a start just past one moves it."""
        for channel in np.flatnonzero((np.abs(self._stops) < servo.UNLIMITED).any(axis=(0, 2))):
            joint = self.twin.robot.joint_ids[channel]
            self.batch.expand("jnt_limited")[:, joint] = True
            limits = self.batch.expand("jnt_range")[:, joint]
            limits[:, 0] = np.minimum(self._stops[:, channel, 0], starts[:, channel])
            limits[:, 1] = np.maximum(self._stops[:, channel, 1], starts[:, channel])

    def start(self, angles: Array, speeds: Array | None = None, command: Array | None = None) -> None:
        """Put each robot at its (N, J) angles, holding them or an earlier `command`.

        Place objects and a free base first: they stay where they are.
        """
        self.twin.robot.set_pose(self._qpos, np.asarray(angles))
        self._qvel[:, self._dofs] = 0 if speeds is None else speeds
        self._set_stops(np.asarray(angles))
        held = np.array(angles if command is None else command, float).ravel()
        self._memory = servo.at_rest(held, 0.0)
        self._line = servo.delay_line(self._values, held, self._dt)
        self._ctrl[:, : len(self._dofs)] = held.reshape(len(self._ctrl), -1)  # For the first frame's sensors.
        self.frame = 0
        self.batch.set_const()
        self.batch.forward()

    def resume(self, qpos: Array, qvel: Array, sent: Array) -> None:
        """Put every world in a state that the (T, N or 1, J) commands `sent` led to, as its servos remember."""
        self._qpos[:], self._qvel[:] = qpos, qvel
        targets = (sent - self._zeros).reshape(len(sent), -1)
        self._memory = servo.at_rest(targets[0], _LONG_AGO)
        self._line = servo.delay_line(self._values, targets[0], self._dt)
        servo.remember(self._values, self._memory, self._line, targets, self._steps, self._dt)
        self.frame = len(sent)

    def step(self, commands: Array, ids: Array | None = None) -> None:
        """Send (N, J) commands and run one frame, in the worlds `ids` or in all."""
        servos = (self._values, self._memory, self._line, (commands - self._zeros).ravel())
        addresses = (self._qpos_index, self._dofs)
        for step in range(self._steps):
            clock = (self.frame * self._steps + step, self._dt)
            servo.control(*servos, clock, self._sensed, addresses, self._ctrl, self._friction)
            self.batch.step(ids)
            for listener in self.listeners:
                listener()
        self.frame += 1

    @property
    def angles(self) -> Array:
        return self._qpos[:, self._qpos_index]

    def read(self) -> Array:
        """The angles as the encoders report them. Call it once a frame."""
        if self.frame % _NOISE_BLOCK == 0:
            self._draws = np.stack([rng.standard_normal((_NOISE_BLOCK, len(self._dofs))) for rng in self._random])
        noise = self._noise * self._draws[:, self.frame % _NOISE_BLOCK]
        return self.twin.joint_map.measured(self.angles + self._zeros + noise)


def _batch(model: mujoco.MjModel, worlds: int, physics: Physics) -> Batch:
    if not uses_warp(physics):
        return Batch(model, worlds, nthread=1)
    from groundtrip.sim.physics.warp_batch import WarpBatch

    return WarpBatch(model, worlds, insists=physics == "warp")


def play(twin: Twin, worlds: Sequence[World], commands: Sequence[Array], starts: Sequence[Array]) -> list[Array]:
    """The readings of each world as it follows its (T, J) commands open loop, over an empty table."""
    simulator = Simulator(twin, twin.robot.scene(twin.fps, twin.table).compile(), worlds)
    simulator.start(np.array(starts))
    lengths, sent = np.array([len(rows) for rows in commands]), padded(list(commands))
    readings = np.empty_like(sent)
    for t in range(sent.shape[1]):
        readings[:, t] = simulator.read()
        simulator.step(sent[:, t], None if t < lengths.min() else np.flatnonzero(lengths > t))
    return [rows[:length] for rows, length in zip(readings, lengths, strict=True)]
