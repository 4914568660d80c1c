"""A task whose scenarios gather around given ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from groundtrip.rig.scenario import Item, Scenario
from groundtrip.sim.task import Task

SHARE = 0.4
SCATTER = 0.01


@dataclass(frozen=True, eq=False)
class FailureFocusedTask:
    task: Task
    targets: Sequence[Scenario]

    def __getattr__(self, name: str) -> Any:
        if name == "task":  # While it is being unpickled.
            raise AttributeError(name)
        return getattr(self.task, name)

    def draw(self, rng: np.random.Generator, spread: float) -> Scenario:
        if not self.targets or rng.random() > SHARE:
            return self.task.draw(rng, spread)

        def near(item: Item) -> Item:
            position = item.position + np.append(rng.normal(0, SCATTER, 2), 0)
            return replace(
                item, position=position, yaw=rng.normal(item.yaw, 0.1), velocity=item.velocity * rng.normal(1, 0.05)
            )

        target = self.targets[int(rng.integers(len(self.targets)))]
        return replace(target, items=tuple(map(near, target.items)), slice="outside")
