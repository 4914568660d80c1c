"""Many worlds of one twin, stepped together a frame at a time."""

from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array, padded, stream
from groundtrip.sim.physics import servo
from groundtrip.sim.twin import Twin, World

_NOISE_BLOCK = 64


class Simulator:
    """Fitting, replay, generation and evaluation all step the twin through this class."""

    def __init__(self, twin: Twin, model: mujoco.MjModel, worlds: Sequence[World]) -> None:
        self.twin, self.batch = twin, Batch(model, len(worlds), nthread=1)
        self._dofs, self._steps, self._dt = (
            twin.robot.dofs,
            round(1 / (twin.fps * model.opt.timestep)),
            model.opt.timestep,
        )
        values = np.stack([world.servos for world in worlds], axis=1)
        values[servo.DELAY] = np.minimum(values[servo.DELAY], servo.MAX_DELAY)
        batch = self.batch
        batch.expand("actuator_gainprm")[..., 0] = values[servo.KP]
        if twin.robot.command == "position":
            batch.expand("actuator_biasprm")[..., 1:3] = -np.stack([values[servo.KP], values[servo.KV]], -1)
        batch.expand("actuator_forcerange")[:] = values[servo.TORQUE][..., None] * [-1, 1]
        batch.expand("dof_damping")[:, self._dofs] = values[servo.DAMPING]
        batch.expand("dof_armature")[:, self._dofs] = values[servo.ARMATURE]
        self._values, self._noise = values.reshape(len(values), -1), values[servo.NOISE]
        self._zeros = np.array([np.zeros(len(self._dofs)) if w.zeros is None else w.zeros for w in worlds])
        self._friction, self._ctrl = batch.expand("dof_frictionloss"), batch.bind("ctrl")
        self._sensed = (batch.bind("qpos"), batch.bind("qvel"), batch.bind("qfrc_bias"))
        self._random = [stream(world.seed, "sensors") for world in worlds]

    def start(self, angles: Array, speeds: Array | None = None, command: Array | None = None) -> None:
        """Put each robot at its (N, J) angles, holding them or an earlier `command`. Place objects first."""
        self._sensed[0][:, self._dofs] = angles
        self._sensed[1][:, self._dofs] = 0 if speeds is None else speeds
        held = np.array(angles if command is None else command, float).ravel()
        self._memory = servo.at_rest(held, 0.0)
        self._line = servo.delay_line(self._values, held, self._dt)
        self.frame = 0
        self.batch.set_const()
        self.batch.forward()

    def step(self, commands: Array, ids: Array | None = None) -> None:
        """Send (N, J) commands and run one frame, in the worlds `ids` or in all."""
        servos = (self._values, self._memory, self._line, (commands - self._zeros).ravel())
        for step in range(self._steps):
            clock = (self.frame * self._steps + step, self._dt)
            servo.control(*servos, clock, self._sensed, self._dofs, self._ctrl, self._friction)
            self.batch.step(ids)
        self.frame += 1

    @property
    def angles(self) -> Array:
        return self._sensed[0][:, self._dofs]

    def read(self) -> Array:
        """The angles as the encoders report them. Call it once a frame."""
        if self.frame % _NOISE_BLOCK == 0:
            self._draws = np.stack([rng.standard_normal((_NOISE_BLOCK, len(self._dofs))) for rng in self._random])
        return self.twin.joint_map.measured(
            self.angles + self._zeros + self._noise * self._draws[:, self.frame % _NOISE_BLOCK]
        )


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
