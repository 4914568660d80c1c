"""New places for the distractors that the cameras showed, out of the task's way."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.rig.scenario import Item

WANDER = 0.06  # How far a distractor strays from where it was seen. Farther off, there may be no table.
HAND = 0.06  # The room that an open hand needs around its path.
GAP = 0.01
TRIES = 40

Disc = tuple[Array, float]  # A centre on the table, and a radius.


def scattered(
    distractors: Sequence[Item], items: Sequence[Item], taken: Sequence[Disc], pivots: Array, rng: np.random.Generator
) -> tuple[Item, ...]:
    """Each distractor near where one of them stood, turned at random. One that finds no room is left out."""
    taken = list(taken)
    paths = [(item.position[:2], end) for item in items for end in (item.goal[:2], pivots[item.arm])]
    placed = []
    for distractor in distractors:
        radius = radius_of(distractor)
        for _ in range(TRIES):
            spot = distractors[int(rng.integers(len(distractors)))].position[:2] + rng.uniform(-WANDER, WANDER, 2)
            off_the_path = all(_distance_to_segment(spot, *path) > radius + HAND for path in paths)
            if off_the_path and all(np.linalg.norm(spot - centre) > radius + other + GAP for centre, other in taken):
                position = np.append(spot, distractor.position[2])
                placed.append(replace(distractor, position=position, goal=position, yaw=rng.uniform(0, np.pi)))
                taken.append((spot, radius))
                break
    return tuple(placed)


def radius_of(item: Item) -> float:
    """Of the circle that holds it, seen from above."""
    return float(item.size[1] if item.shape in ("cylinder", "sphere") else np.linalg.norm(item.size[:2])) / 2


def _distance_to_segment(point: Array, start: Array, end: Array) -> float:
    along = end - start
    share = np.clip((point - start) @ along / max(along @ along, 1e-12), 0, 1)
    return float(np.linalg.norm(point - start - share * along))
