"""The inertial unit of a robot whose base is free."""

from collections.abc import Sequence

import numpy as np

from groundtrip.arrays import Array, downward, stream
from groundtrip.data.channel import BASE_IMU
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.physics.simulator import Simulator
from groundtrip.sim.sensors.protocol import Sensor
from groundtrip.sim.trace_log import Truth
from groundtrip.sim.twin import World

# Assumed, since no fit measures them: radians a second for the spin, and radians for the way down.
_NOISE = np.repeat([0.08, 0.01], 3)
_BIAS = np.repeat([0.03, 0.015], 3)
_BLOCK = 256


class BaseImu(Sensor):
    channel = BASE_IMU

    def reset(self, simulator: Simulator, scenarios: Sequence[Scenario], worlds: Sequence[World]) -> None:
        base = simulator.batch.joint(simulator.twin.robot.free_base)
        self._orientation, self._spin = base.qpos[:, 3:], base.qvel[:, 3:]
        self._random = [stream(world.seed, "imu") for world in worlds]
        self._bias = _BIAS * np.array([rng.standard_normal(6) for rng in self._random])
        self._is_drawn = np.array([[world.seed != 0] for world in worlds])  # The nominal world reads the truth.

    def read(self, simulator: Simulator, truth: Truth) -> Array:
        if simulator.frame % _BLOCK == 0:
            self._noise = _NOISE * np.stack([rng.standard_normal((_BLOCK, 6)) for rng in self._random], axis=1)
        error = self._is_drawn * (self._bias + self._noise[simulator.frame % _BLOCK])
        return np.hstack([self._spin, downward(self._orientation)]) + error
