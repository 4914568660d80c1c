"""A task whose scenarios gather around given ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from groundtrip.rig.scenario import Item, Scenario
from groundtrip.sim.task import Task, TaskWrapper, with_defaults

SHARE = 0.4
SCATTER = 0.01


class FailureFocusedTask(TaskWrapper):
    def __init__(self, task: Task, targets: Sequence[Scenario]) -> None:
        super().__init__(task)
        self.targets = targets

    def draw(self, rng: np.random.Generator, spread: float) -> Scenario:
        if not self.targets or rng.random() > SHARE:
            return self.task.draw(rng, spread)
        target = self.targets[int(rng.integers(len(self.targets)))]
        items = [_near(item, rng) for item in target.items]
        return replace(with_defaults(self.task).with_items(target, items), slice="outside")


def _near(item: Item, rng: np.random.Generator) -> Item:
    position = item.position + np.append(rng.normal(0, SCATTER, 2), 0)
    yaw = rng.normal(item.yaw, 0.1)
    return replace(item, position=position, yaw=yaw, velocity=item.velocity * rng.normal(1, 0.05))
