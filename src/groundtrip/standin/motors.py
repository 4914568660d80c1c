"""The stand-in's bus, firmware and encoders. They share no code with the twin's servo law."""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array, stream
from groundtrip.standin.hidden import Hidden

TORQUES = np.array([2.9, 2.9, 2.9, 2.9, 2.9, 1.4])
IN_FLIGHT = 16  # Commands that can be on their way at once.


class Motors:
    """Drives the arms' joints, which come first, of every simulation in a batch."""

    def __init__(self, batch: Batch, hidden: Hidden, starts: Array, seeds: Sequence[int], timestep: float) -> None:
        self._batch, self._hidden, self._timestep = batch, hidden, timestep
        motors = len(hidden.stiffness)
        batch.expand("actuator_gainprm")[..., 0] = hidden.stiffness
        batch.expand("actuator_biasprm")[..., 1] = -hidden.stiffness
        batch.expand("actuator_biasprm")[..., 2] = 0
        batch.expand("actuator_forcerange")[:] = np.outer(np.resize(TORQUES, motors), [-1, 1])
        batch.expand("dof_damping")[:, :motors] = hidden.damping
        batch.expand("dof_armature")[:, :motors] = hidden.rotor
        batch.expand("dof_frictionloss")[:, :motors] = hidden.friction
        self._angles, self._load = batch.bind("qpos")[:, :motors], batch.bind("qfrc_bias")[:, :motors]
        self._angles[:] = batch.bind("ctrl")[:] = starts
        batch.set_const()
        batch.forward()
        self._random = [stream(seed, "bus") for seed in seeds]
        self._goal, self._filtered = self.encoders(), self.encoders()
        self._bus: deque[tuple[Array, Array]] = deque(maxlen=IN_FLIGHT)
        self._now = 0.0

    def encoders(self) -> Array:
        hidden = self._hidden
        wobble = hidden.wobble * np.sin(2 * self._angles + hidden.wobble_phase)
        return self._angles + hidden.zeros + wobble + hidden.flex * self._load

    def send(self, commands: Array) -> None:
        hidden = self._hidden
        lateness, luck = np.array([(rng.standard_normal(), rng.random()) for rng in self._random]).T
        arrival = self._now + np.maximum(hidden.latency + hidden.jitter * lateness, 0)
        self._bus.append((np.where(luck < hidden.dropped, np.inf, arrival), commands.copy()))

    def run(self, steps: int, ids: Array | None, listeners: Sequence[Callable[[], None]] = ()) -> None:
        hidden, most = self._hidden, self._hidden.top_speed * self._timestep
        share, unseen = 1 - np.exp(-self._timestep / hidden.smoothing), self.encoders() - self._angles
        arrivals = np.array([arrival for arrival, _ in self._bus])
        due = np.floor((arrivals - self._now) / self._timestep + 1e-9)
        for step in range(steps):
            for packet, trial in np.argwhere(due == step):
                self._goal[trial] = self._bus[packet][1][trial]
            self._filtered += np.clip(share * (self._goal - self._filtered), -most, most)
            self._batch.bind("ctrl")[:] = self._filtered - unseen
            self._batch.step(ids)
            for listener in listeners:
                listener()
        self._now += steps * self._timestep
