"""A learned correction to a policy's chunks: an offset for each joint, and a change of pace."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.policy.perceptron import Perceptron
from groundtrip.policy.shape import NetworkShape

WEIGHTS = "correction.safetensors"
HASTE = 0.4  # An output of 1 multiplies the pace by e to this power.
SLOWEST = 0.4
MOST = 4.0  # Outputs count up to this size.


@dataclass(frozen=True, eq=False)
class Correction:
    decide: Callable[[Array], Array]  # From `inputs_of` to an offset for each joint, and then the haste.
    reach: Array  # (J,) radians that an output of 1 adds over a chunk.
    top_step: Array  # (J,) the most that a command may change in a frame.

    def __call__(self, inputs: Array, changes: Array, executed: int) -> Array:
        """(N, executed, J) changes of command, from the policy's (N, chunk, J)."""
        outputs = np.clip(self.decide(inputs_of(inputs, changes, executed)), -MOST, MOST)
        pace = np.clip(np.exp(HASTE * outputs[:, -1:]), SLOWEST, changes.shape[1] / executed)
        frames = np.arange(1, executed + 1)
        wanted = (
            at_frames(changes, pace * frames) + (frames / executed)[:, None] * (self.reach * outputs[:, :-1])[:, None]
        )
        steps = np.diff(wanted, axis=1, prepend=0.0)
        too_fast = np.maximum(np.abs(steps) / self.top_step, 1).max(axis=2, keepdims=True)
        return np.cumsum(steps / too_fast, axis=1)

    def save(self, folder: Path) -> dict[str, Array]:
        """Write its weights into a policy's folder, and return what goes into the manifest."""
        assert isinstance(self.decide, Perceptron)
        (folder / WEIGHTS).write_bytes(self.decide.stored())
        return {"reach": self.reach, "top_step": self.top_step}

    @staticmethod
    def load(folder: Path, stored: Mapping[str, Any], shape: NetworkShape) -> "Correction":
        network = Perceptron.of(load_file(folder / WEIGHTS))
        reach, top_step = (storage.decode(stored[name], Array) for name in ("reach", "top_step"))
        fits = network.sizes == (shape.inputs + 2 * shape.joints, shape.joints + 1)
        possible = all(part.shape == (shape.joints,) and ((part > 0) & (part < 5)).all() for part in (reach, top_step))
        storage.require(fits and possible, "its correction is impossible")
        return Correction(network, reach, top_step)


def inputs_of(inputs: Array, changes: Array, executed: int) -> Array:
    """What the policy read, and where it means to go."""
    return np.hstack([inputs, changes[:, executed - 1], changes[:, -1]], dtype=np.float32)


def at_frames(changes: Array, frames: Array) -> Array:
    """Each chunk at its own (N, H) fractional frames. At frame 0 nothing has changed yet."""
    path = np.pad(changes, ((0, 0), (1, 0), (0, 0)))
    whole = np.minimum(frames.astype(int), changes.shape[1] - 1)
    trials = np.arange(len(path))[:, None]
    before, after = path[trials, whole], path[trials, whole + 1]
    return np.asarray(before + (frames - whole)[..., None] * (after - before))
