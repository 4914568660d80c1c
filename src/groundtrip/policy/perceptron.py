"""The small network that reinforcement learning leaves. It runs without torch."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from safetensors.numpy import save

from groundtrip import storage
from groundtrip.arrays import Array


@dataclass(frozen=True, eq=False)
class Perceptron:
    """Standardized inputs pass through linear layers with ELU between them."""

    mean: Array
    deviation: Array
    layers: tuple[tuple[Array, Array], ...]  # Each one's (inputs, outputs) weights, and its bias.

    @property
    def sizes(self) -> tuple[int, int]:
        """How many inputs and outputs it has."""
        return len(self.mean), len(self.layers[-1][1])

    def __call__(self, inputs: Array) -> Array:
        values = (inputs.astype(np.float32) - self.mean) / self.deviation
        for weights, bias in self.layers[:-1]:
            values = values @ weights + bias
            values = np.maximum(values, np.expm1(np.minimum(values, 0)))
        weights, bias = self.layers[-1]
        return np.asarray(values @ weights + bias)

    def stored(self) -> bytes:
        arrays = {"mean": self.mean, "deviation": self.deviation}
        for number, (weights, bias) in enumerate(self.layers):
            arrays |= {f"weights{number}": np.ascontiguousarray(weights), f"bias{number}": bias}
        return save(arrays)

    @staticmethod
    def of(arrays: Mapping[str, Array]) -> "Perceptron":
        storage.require(all(np.isfinite(values).all() for values in arrays.values()), "its weights are not finite")
        layers = tuple((arrays[f"weights{n}"], arrays[f"bias{n}"]) for n in range(len(arrays) // 2 - 1))
        return Perceptron(arrays["mean"], arrays["deviation"], layers)
