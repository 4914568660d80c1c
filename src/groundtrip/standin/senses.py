"""The stand-in's wrist sensor, finger pads and load readings. They share none of the twin's model of errors.

The wrist's axes leak into each other, its zero wanders, and it has spikes. The pads creep under load, saturate softly
and lose packets. The load is the duty of each motor, which sags with the supply.
"""

from collections import deque
from collections.abc import Mapping, Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array, stream
from groundtrip.sim.robots.loading.sensor_file import SensorEntry
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.senses.mounts import Meter, mount
from groundtrip.sim.senses.typical import columns_of

WRIST, PADS, LOAD = "observation.wrist_ft", "observation.tactile", "observation.load"
_SIZES = np.repeat([1.0, 0.03], 3)  # Newtons and newton meters that strain the wrist sensor alike.


class HiddenSenses:
    """Of the first arm."""

    def __init__(self, robot: Robot, seed: int) -> None:
        self._robot, rng = robot, stream(seed, "senses")
        entries = [SensorEntry(kind, arm="left") for kind in ("wrench", "touch", "load")]
        self._quantities = [quantity for entry in entries for quantity in columns_of(robot, entry).values()]
        self.channels: Mapping[str, Sequence[str]] = {
            WRIST: ("fx", "fy", "fz", "tx", "ty", "tz"),
            PADS: ("fixed", "moving"),
            LOAD: [f"{joint}.load" for joint in robot.joints],
        }
        self._mixing = (np.diag(rng.normal(1, 0.03, 6)) + rng.normal(0, 0.01, (6, 6))) * _SIZES[:, None] / _SIZES
        self._zero, self._noise = rng.normal(0, 0.4, 6) * _SIZES, rng.uniform(0.02, 0.05) * _SIZES
        self._full, self._knee = rng.uniform(700, 1000, 2), rng.uniform(6, 12, 2)  # Counts, and newtons.
        self._rest, self._creep = rng.uniform(10, 40, 2), rng.uniform(0.05, 0.15)
        self._late, self._duty = int(rng.integers(2)), rng.uniform(300, 380)

    def build(self, spec: mujoco.MjSpec) -> None:
        for quantity in self._quantities:
            mount(spec, self._robot, quantity)

    def reset(self, batch: Batch, seeds: Sequence[int]) -> None:
        self.meter = Meter(batch, self._quantities)
        self._random = [stream(seed, "senses' noise") for seed in seeds]
        self._wander = 0.05 * _SIZES * self._normal(6)
        self._crept, self._pads = np.zeros((len(seeds), 2)), np.tile(self._rest.round(), (len(seeds), 1))
        self._on_the_way: deque[Array] = deque(maxlen=self._late + 1)

    def read(self) -> dict[str, Array]:
        self._on_the_way.append(self.meter.read())
        wrench, pressed, torques = np.split(self._on_the_way[0], [6, 8], axis=1)
        white, steps, pad_noise, luck, ripple = np.split(self._normal(16 + torques.shape[1]), [6, 12, 14, 16], axis=1)
        self._wander += 0.003 * _SIZES * steps
        spikes = 1 + 9 * (luck[:, :1] > 2.8)
        wrist = wrench @ self._mixing.T + self._zero + self._wander + self._noise * white * spikes
        self._crept += 0.03 * (self._creep * pressed - self._crept)
        counts = self._rest + self._full * np.tanh((pressed + self._crept) / self._knee) + 3 * pad_noise
        self._pads = np.where(luck[:, 1:] > 1.9, self._pads, counts.round())
        supply = 1 - 0.02 * np.abs(torques).sum(axis=1, keepdims=True)
        load = np.clip(8 * np.round((self._duty * torques / supply + 4 * ripple) / 8), -1000, 1000)
        return {WRIST: wrist, PADS: self._pads, LOAD: load}

    def _normal(self, count: int) -> Array:
        return np.array([rng.standard_normal(count) for rng in self._random])
