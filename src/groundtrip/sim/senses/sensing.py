"""A twin's sense as a sensor of its rig."""

from collections.abc import Sequence

import mujoco
import numpy as np

from groundtrip.arrays import Array, stream
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.physics.simulator import Simulator
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.senses.gauge import Dials, Sense
from groundtrip.sim.senses.mounts import Meter, mount
from groundtrip.sim.sensors.protocol import Sensor
from groundtrip.sim.trace_log import Truth
from groundtrip.sim.twin import World

_BLOCK = 256  # Frames of noise that are made at once.


class Sensing(Sensor):
    """Each world draws its own gauges. The nominal one has the fitted values, and no noise."""

    def __init__(self, robot: Robot, sense: Sense) -> None:
        self.channel = sense.channel
        self._robot = robot
        self._sense = sense

    def build(self, spec: mujoco.MjSpec) -> None:
        for gauge in self._sense.gauges:
            mount(spec, self._robot, gauge.quantity)

    def reset(self, simulator: Simulator, scenarios: Sequence[Scenario], worlds: Sequence[World]) -> None:
        gauges = self._sense.gauges
        self._meter = Meter(simulator.batch, [gauge.quantity for gauge in gauges])
        simulator.listeners.append(self._meter.note)
        self._random = [stream(world.seed, self._sense.name) for world in worlds]
        self._is_drawn = np.array([[world.seed != 0] for world in worlds])
        pairs = zip(worlds, self._random, strict=True)
        drawn = [[gauge.draw(rng) for gauge in gauges] if world.seed else gauges for world, rng in pairs]
        self._dials = Dials(drawn, simulator.twin.fps)
        self._memories: list[Array | None] = [None] * len(gauges)

    def read(self, simulator: Simulator, truth: Truth) -> Array:
        fps = simulator.twin.fps
        if simulator.frame % _BLOCK == 0:
            self._noise = self._is_drawn * self._next_noise(fps)
        return self._dials.read(self._meter.read(), self._noise[simulator.frame % _BLOCK], simulator.frame / fps)

    def _next_noise(self, fps: float) -> Array:
        """(frames, N, C). It runs at the sensor's own rate, and each frame takes the latest sample."""
        samples = (np.arange(_BLOCK) * self._sense.rate / fps + 1e-6).astype(int)
        kicks = np.stack([rng.standard_normal((len(self._memories), samples[-1] + 1)) for rng in self._random], axis=1)
        columns = []
        for column, gauge in enumerate(self._sense.gauges):
            noise, self._memories[column] = gauge.noise_from(kicks[column], self._memories[column])
            columns.append(noise[:, samples].T)
        return np.stack(columns, axis=2)
