"""A state-based policy: an MLP from the latest observations to a chunk of joint commands."""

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
from groundtrip.rig.protocols import Observation
from groundtrip.rig.scenario import Scenario

SIMULATION_ONLY = "This policy reads object positions. On a rig with no object tracker it runs in simulation only."


@dataclass(frozen=True)
class Shape:
    inputs: int
    joints: int
    chunk: int  # Frames predicted.
    executed: int  # Frames run before predicting again.
    width: int
    depth: int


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
        self.first = nn.Linear(shape.inputs, shape.width)
        self.hidden = nn.ModuleList(nn.Linear(shape.width, shape.width) for _ in range(shape.depth - 1))
        self.last = nn.Linear(shape.width, shape.chunk * shape.joints)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        hidden = nn.functional.silu(self.first((inputs - self.mean) / self.deviation))
        for layer in self.hidden:
            hidden = hidden + nn.functional.silu(layer(hidden))
        return self.last(hidden).view(-1, *self.reach.shape) * self.reach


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
        self.network, self.joint_map, self.fps, self.limits, self.record = (
            network.eval(),
            joint_map,
            fps,
            limits,
            record,
        )
        self.needs: Mapping[str, Sequence[str]] = {STATE: joint_map.names, OBJECTS: objects}
        self._last: Array | None = None

    def reset(self, scenarios: Sequence[Scenario]) -> None:
        self._last = None

    def act(self, observation: Observation) -> Array:
        last = observation[STATE] if self._last is None else self._last
        torch.set_num_threads(1)  # Trials already run on every core.
        with torch.inference_mode():
            change = self.network(torch.from_numpy(features(observation[STATE], last, observation[OBJECTS]))).numpy()
        chunk = np.clip(last[:, None] + change[:, : self.network.shape.executed], *self.limits.T)
        self._last = chunk[:, -1]
        return chunk

    def save(self, folder: Path | str) -> None:
        with storage.new_folder(Path(folder), "policy") as (staged, manifest):
            save_file(self.network.state_dict(), staged / "weights.safetensors")
            manifest.update(shape=self.network.shape, joint_map=self.joint_map, fps=self.fps, limits=self.limits)
            manifest.update(objects=self.needs[OBJECTS], record=self.record)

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
