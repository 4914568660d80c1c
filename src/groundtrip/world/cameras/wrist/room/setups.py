"""Group the episodes in which the table was laid alike."""

from collections.abc import Mapping, Sequence

import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.surroundings import Dome
from groundtrip.world.cameras.wrist.room.shots import Consensus, Shot, gains

SIDE = 64
MOST_SETUPS = 6
DIFFERENCE = 30  # Levels of 255.
MOST_CHANGED = 0.2  # The share of the table that may differ within one set-up: an object or two.


def setups(dome: Dome, shots: Mapping[int, Sequence[Shot]]) -> list[list[int]]:
    """`shots` are by episode. The most alike groups are joined, until those left differ and are few enough."""
    points = dome.points(SIDE)
    on_table = points[..., 2] < dome.table + 1e-6
    looks = [Consensus.of(own, points) for own in shots.values()]
    changes = np.array([[_changed(a, b, on_table) for b in looks] for a in looks])
    groups = [[place] for place in range(len(looks))]
    while len(groups) > 1:
        pairs = [(a, b) for k, a in enumerate(groups) for b in groups[k + 1 :]]
        a, b = min(pairs, key=lambda pair: changes[np.ix_(*pair)].mean())
        if changes[np.ix_(a, b)].mean() > MOST_CHANGED and len(groups) <= MOST_SETUPS:
            break
        a.extend(b)
        groups.remove(b)
    episodes = list(shots)
    return [sorted(episodes[place] for place in group) for group in groups]


def _changed(a: Consensus, b: Consensus, on_table: Array) -> float:
    """The share that differs of what both show, by how often they show it."""
    weights = np.minimum(a.shown.sum(axis=0), b.shown.sum(axis=0)) * on_table
    differs = np.abs(a.median * gains(a.median, b.median, weights > 0) - b.median).max(axis=2) > DIFFERENCE
    return float((weights * differs).sum() / max(weights.sum(), 1))
