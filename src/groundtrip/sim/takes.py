"""Simulated attempts and trials, stored pose by pose so that they can be watched again."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.rig.scenario import Scenario

KIND = "takes"
POSES = "poses.safetensors"
MOST_ALIKE = 25  # Of one maker, with one outcome.


@dataclass(frozen=True)
class Take:
    maker: str  # The policy, or nothing for a generator.
    number: int  # Of its episode, if it was kept as one. Otherwise of its attempt or trial.
    failure: str | None


class Takes:
    """Gathers the first few with each outcome."""

    def __init__(self, most_successes: int = MOST_ALIKE) -> None:
        self._most_successes = most_successes
        self._counts: Counter[tuple[str, str | None]] = Counter()
        self._rows: list[dict[str, Any]] = []
        self._poses: dict[str, Array] = {}

    def add(self, take: Take, scenario: Scenario, qpos: Array) -> None:
        self._counts[take.maker, take.failure] += 1
        if self._counts[take.maker, take.failure] <= (MOST_ALIKE if take.failure else self._most_successes):
            self._poses[str(len(self._rows))] = np.ascontiguousarray(qpos.clip(-1e4, 1e4), np.float16)
            self._rows.append({"take": take, "scenario": scenario})

    def save(self, folder: Path, model: mujoco.MjModel) -> None:
        with storage.new_folder(folder, KIND) as (staged, manifest):
            (staged / POSES).write_bytes(save(self._poses))
            manifest.update(takes=self._rows, joints=_addresses(model))


class StoredTakes:
    """Poses are read one take at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with storage.opened(folder, KIND) as manifest:
            self.takes: Sequence[Take] = [storage.decode(row["take"], Take) for row in manifest["takes"]]
            self._scenarios = [row["scenario"] for row in manifest["takes"]]
            self._joints = storage.decode(manifest["joints"], dict[str, tuple[int, int]])

    def scenario(self, place: int) -> Scenario:
        with storage.opened(self._folder, KIND):
            return storage.decode(self._scenarios[place], Scenario)

    def poses(self, place: int, model: mujoco.MjModel, resting: Array) -> Array:
        """(T, nq) for a model that may have other joints too, which keep their `resting` positions."""
        with storage.opened(self._folder, KIND), safe_open(self._folder / POSES, "numpy") as file:
            stored = file.get_tensor(str(place))
            qpos = np.tile(resting, (max(len(stored), 1), 1))
            for name, (start, stop) in _addresses(model).items():
                if name in self._joints and len(stored):
                    qpos[:, start:stop] = stored[:, slice(*self._joints[name])]
            return qpos


def _addresses(model: mujoco.MjModel) -> Mapping[str, tuple[int, int]]:
    """Where each joint lies in qpos."""
    starts = model.jnt_qposadr.tolist()
    spans = zip(starts, [*starts[1:], model.nq], strict=True)
    return {model.joint(number).name or f"#{number}": span for number, span in enumerate(spans)}
