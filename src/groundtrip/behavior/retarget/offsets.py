"""Choose a demo for a scenario, and spread the offsets that bend it over its frames."""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import PchipInterpolator

from groundtrip.arrays import Array, wrap
from groundtrip.reconstruct.scene import Demo
from groundtrip.rig.scenario import Scenario

MAX_MISS = 0.003
CHOICES = 3  # A scenario follows one of this many most similar demos.


def by_likeness(demos: Sequence[Demo], scenario: Scenario, rng: np.random.Generator) -> list[Demo]:
    """Those to try: the most similar in any order, and then a few more."""
    ranked = sorted(demos, key=lambda demo: _unlikeness(demo, scenario))
    return [*(ranked[k] for k in rng.permutation(min(CHOICES, len(ranked)))), *ranked[CHOICES:][:CHOICES]]


def between(anchors: dict[int, Array], travel: Array) -> Array:
    """Offsets for every frame, smooth in the distance that the commands have travelled."""
    frames = np.array(sorted(anchors))
    frames = frames[np.append(True, np.diff(travel[frames]) > 1e-3)]
    if len(frames) == 1:
        return np.tile(anchors[0], (len(travel), 1))
    return PchipInterpolator(travel[frames], [anchors[frame] for frame in frames])(travel)


def _unlikeness(demo: Demo, scenario: Scenario) -> float:
    """In meters, counting a radian as 3 cm."""
    total = 0.03 * np.abs(demo.start - scenario.start).max()
    for carry, item in zip(demo.carries, scenario.items, strict=True):
        old = carry.item
        total += np.linalg.norm(old.position - item.position) + np.linalg.norm(old.goal - item.goal)
        total += 0.03 * abs(wrap(old.yaw - item.yaw, np.pi))
    return float(total)
