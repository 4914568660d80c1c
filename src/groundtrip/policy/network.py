"""A policy: an MLP from the latest joint angles, and object positions or pictures, to a chunk of joint commands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.data.units import JointMap
from groundtrip.rig.protocols import RGB, Observation
from groundtrip.rig.scenario import Scenario

FROM_PIXELS = "This policy reads joint angles and cameras, so a real rig can run it. None has."
SIMULATION_ONLY = "This policy reads object positions. On a rig with no object tracker it runs in simulation only."


@dataclass(frozen=True)
class Shape:
    inputs: int
    joints: int
    chunk: int  # Frames predicted.
    executed: int  # Frames run before predicting again.
    width: int
    depth: int
    cameras: tuple[str, ...] = ()  # With any, it reads pictures in place of object positions.


def device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def initialize(network: nn.Module, generator: torch.Generator) -> None:
    """From a generator of its own, because torch's global one is shared between threads."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            bound = (3.0 if isinstance(layer, nn.Conv2d) else 1.0) ** 0.5 * layer.weight[0].numel() ** -0.5
            for values in layer.parameters():
                nn.init.uniform_(values, -bound, bound, generator)


class Eye(nn.Module):
    """A small CNN that reduces a picture to where, and how strongly, each of its features shows."""

    POINTS = 16

    def __init__(self) -> None:
        super().__init__()
        layers = (
            nn.Conv2d(3, 16, 4, 2, 1),
            nn.ReLU(),
            nn.Conv2d(16, 24, 4, 2, 1),
            nn.ReLU(),
            nn.Conv2d(24, self.POINTS, 3, 1, 1),
        )
        self.layers = nn.Sequential(*layers)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        """From (N, H, W, 3) bytes."""
        maps = self.layers((pictures.permute(0, 3, 1, 2) - 110.0) / 50)
        rows, columns = (torch.linspace(-2, 2, side, device=maps.device) for side in maps.shape[2:])
        weights = (2 * maps).flatten(2).softmax(2)
        strength = (weights * maps.flatten(2)).sum(2).div(4).tanh()
        return torch.cat([(weights @ torch.cartesian_prod(rows, columns)).flatten(1), strength], 1)


class Network(nn.Module):
    """Predicts commands relative to the last one sent, so that chunks join without a jump."""

    mean: torch.Tensor
    deviation: torch.Tensor
    reach: torch.Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("mean", torch.zeros(shape.inputs))
        self.register_buffer("deviation", torch.ones(shape.inputs))
        self.register_buffer("reach", torch.ones(shape.chunk, shape.joints))
        self.eyes = nn.ModuleList(Eye() for _ in shape.cameras)
        self._read = 2 * shape.joints if shape.cameras else shape.inputs
        self.first = nn.Linear(self._read + 3 * Eye.POINTS * len(shape.cameras), shape.width)
        if shape.cameras:  # Only in training: guessing where the objects are teaches the eyes what to look for.
            self.guess = nn.Linear(shape.width, shape.inputs - self._read)
        self.hidden = nn.ModuleList(nn.Linear(shape.width, shape.width) for _ in range(shape.depth - 1))
        self.last = nn.Linear(shape.width, shape.chunk * shape.joints)

    def forward(
        self, inputs: torch.Tensor, pictures: Sequence[torch.Tensor] = ()
    ) -> tuple[torch.Tensor, torch.Tensor | float]:
        """The changes of command, and the error of its guess at the inputs that it did not read."""
        scaled = (inputs - self.mean[: inputs.shape[1]]) / self.deviation[: inputs.shape[1]]
        seen = [eye(batch) for eye, batch in zip(self.eyes, pictures, strict=True)]
        hidden = nn.functional.silu(self.first(torch.cat([scaled[:, : self._read], *seen], 1)))
        error: torch.Tensor | float = 0.0
        for number, layer in enumerate(self.hidden):
            hidden = hidden + nn.functional.silu(layer(hidden))
            if number == 0 and scaled.shape[1] > self._read:
                error = (self.guess(hidden) - scaled[:, self._read :]).abs().mean()
        return self.last(hidden).view(-1, *self.reach.shape) * self.reach, error


def features(state: Array, last_command: Array, objects: Array) -> Array:
    """The last command's lead over the arm tells where it is heading, and whether the jaw is squeezing."""
    return np.concatenate([state, last_command - state, objects], axis=-1).astype(np.float32)


class ChunkPolicy:
    def __init__(
        self,
        network: Network,
        joint_map: JointMap,
        fps: float,
        objects: Sequence[str],
        limits: Array,
        record: Mapping[str, Any],
    ) -> None:
        self.network, self.joint_map, self.fps = network.eval(), joint_map, fps
        self.limits, self.record, self._objects = limits, record, objects
        outside: Mapping[str, Sequence[str]] = dict.fromkeys(network.shape.cameras, RGB) or {OBJECTS: objects}
        self.needs: Mapping[str, Sequence[str]] = {STATE: joint_map.names, **outside}
        self._last: Array | None = None

    def reset(self, scenarios: Sequence[Scenario]) -> None:
        self._last = None

    def act(self, observation: Observation) -> Array:
        last = observation[STATE] if self._last is None else self._last
        torch.set_num_threads(1)  # Trials already run on every core.
        cameras = self.network.shape.cameras
        inputs = features(observation[STATE], last, last[:, :0] if cameras else observation[OBJECTS])
        with torch.inference_mode():
            change = self.network(torch.from_numpy(inputs), [torch.from_numpy(observation[c]) for c in cameras])[
                0
            ].numpy()
        chunk = np.clip(last[:, None] + change[:, : self.network.shape.executed], *self.limits.T)
        self._last = chunk[:, -1]
        return chunk

    def save(self, folder: Path | str) -> None:
        with storage.new_folder(Path(folder), "policy") as (staged, manifest):
            save_file(self.network.state_dict(), staged / "weights.safetensors")
            manifest.update(shape=self.network.shape, joint_map=self.joint_map, fps=self.fps, limits=self.limits)
            manifest.update(objects=self._objects, record=self.record)

    @staticmethod
    def load(folder: Path | str) -> "ChunkPolicy":
        """Open a policy's folder, or the co-trained policy of a run."""
        folder = Path(folder)
        folder = folder / "policy" if storage.kind_of(folder) == "run" else folder
        with storage.opened(folder, "policy") as stored:
            network = Network(Shape(**stored["shape"]))
            try:
                network.load_state_dict(load_file(folder / "weights.safetensors"))
            except (SafetensorError, RuntimeError) as error:
                raise ValueError(str(error)) from error
            joint_map, limits = JointMap.from_json(stored["joint_map"]), np.array(stored["limits"])
            return ChunkPolicy(network, joint_map, stored["fps"], stored["objects"], limits, stored["record"])
