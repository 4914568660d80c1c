"""A gait: from the joints, the inertial unit and a velocity command to the joints' next targets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.data.channel import BASE_IMU
from groundtrip.data.episode import STATE
from groundtrip.data.units import JointMap
from groundtrip.policy.perceptron import Perceptron
from groundtrip.rig.protocols import Observation
from groundtrip.rig.scenario import COMMAND, Scenario
from groundtrip.sim.twin import check_stored_map

KIND = "gait"
HISTORY = (0, 1, 3)  # How many frames ago each look was taken.
BEAT = ("lift_first", "lift_second", *(f"{wave}_{way}" for wave in ("cos", "sin") for way in ("ahead", "left", "turn")))
PLAIN = len(BEAT) + len(BASE_IMU.names)  # How many of its first inputs the plain steps read.


@dataclass(frozen=True, eq=False)
class GaitShape:
    """All that a robot's controller must know beside the weights. Arrays have a value for each joint."""

    joint_map: JointMap
    fps: float
    home: Array  # The targets that it stands with.
    limits: Array  # (J, 2) of the targets.
    kp: Array  # With `kv`, the gains that the model states. The twin's servos stand for a robot that is set to them.
    kv: Array
    cycle_s: float  # Of the clock that it steps to.
    stepping: Array  # (PLAIN, J) radians for each of those inputs: plain steps, which the network corrects.
    reach: float = 0.25  # Radians for an output of 1.
    command: tuple[float, ...] = (0.0, 0.0, 0.0)  # Where a scenario gives none.

    @property
    def observation_order(self) -> list[str]:
        joints = [
            f"{what}.{name}"
            for what in ("from_home", "speed", "last_target_from_home")
            for name in self.joint_map.names
        ]
        looks = [f"{name}[t-{ago}]" for ago in HISTORY for name in (*BASE_IMU.names, *joints)]
        return [*BEAT, *looks, "command_ahead", "command_left", "command_turn", "clock_sin", "clock_cos"]


class Gait:
    """A learned policy for a legged robot."""

    def __init__(self, decide: Callable[[Array], Array], shape: GaitShape, record: Mapping[str, Any]) -> None:
        self.decide = decide
        self.shape = shape
        self.record = record
        self.joint_map = shape.joint_map
        self.fps = shape.fps
        self.limits = shape.limits
        self.needs: Mapping[str, Sequence[str]] = {STATE: shape.joint_map.names, BASE_IMU.name: BASE_IMU.names}
        self.reset([])

    def reset(self, scenarios: Sequence[Scenario]) -> None:
        usual = self.shape.command
        self.commands = np.array([scenario.values.get(COMMAND, usual) for scenario in scenarios] or [usual])
        self._looks: tuple[Array, ...] = ()  # The latest first.
        self._frame = 0

    @property
    def phase(self) -> float:
        """Of its clock, in radians."""
        return 2 * np.pi * self._frame / (self.fps * self.shape.cycle_s)

    def act(self, observation: Observation) -> Array:
        shape, inputs = self.shape, self.read(observation)
        targets = shape.home + inputs[:, :PLAIN] @ shape.stepping + shape.reach * self.decide(inputs)
        self._targets: Array = np.clip(targets, *self.limits.T)
        self._frame += 1
        return self._targets[:, None]

    def read(self, observation: Observation) -> Array:
        """Take a look, and give the network's inputs in `observation_order`."""
        angles, home = observation[STATE], self.shape.home
        if not self._looks:
            self._angles, self._targets = angles, angles
        speeds, self._angles = (angles - self._angles) * self.fps, angles
        look = np.hstack([observation[BASE_IMU.name], angles - home, speeds, self._targets - home])
        self._looks = (look, *self._looks[: max(HISTORY)])
        looks = [self._looks[min(ago, len(self._looks) - 1)] for ago in HISTORY]
        sine, cosine, commands = np.sin(self.phase), np.cos(self.phase), self.commands + np.zeros((len(angles), 1))
        lifts = np.outer(commands.any(axis=1), [max(sine, 0), max(-sine, 0)])
        clock = np.full((len(angles), 2), [sine, cosine])
        return np.hstack([lifts, cosine * commands, sine * commands, *looks, commands, clock], dtype=np.float32)

    def save(self, folder: Path | str, files: Mapping[str, bytes] | None = None) -> None:
        """`files` are stored beside it, by name."""
        assert isinstance(self.decide, Perceptron)
        with storage.new_folder(Path(folder), "policy") as (staged, manifest):
            for name, content in {"weights.safetensors": self.decide.stored(), **(files or {})}.items():
                (staged / name).write_bytes(content)
            manifest.update({KIND: self.shape}, observation_order=self.shape.observation_order, record=self.record)

    @staticmethod
    def load(folder: Path | str) -> "Gait":
        with storage.opened(Path(folder), "policy") as stored:
            shape = storage.decode(stored[KIND], GaitShape)
            joints = len(shape.home)
            check_stored_map(shape.joint_map, shape.fps, joints)
            possible = shape.limits.shape == (joints, 2) and 0 < shape.reach <= 1 and 0.05 < shape.cycle_s < 10
            possible = possible and shape.stepping.shape == (PLAIN, joints)
            storage.require(possible and len(shape.command) == 3, "its shape is impossible")
            network = Perceptron.of(load_file(Path(folder) / "weights.safetensors"))
            fits = network.sizes == (len(shape.observation_order), joints)
            storage.require(fits, "it reads other inputs than its weights take")
            return Gait(network, shape, storage.decode(stored["record"], dict))


def holds_gait(folder: Path) -> bool:
    return storage.kind_of(folder) == "policy" and KIND in storage.read_json(folder / storage.MANIFEST)
