"""Cables that hang from the arm. They are only drawn, as clutter that a camera policy must learn to ignore."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import mujoco
import numpy as np
from numba import njit

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import to_pixel
from groundtrip.sim.render.mesh import KERNEL

WORLD = "world"
NEAREST = 0.06  # Meters. Nobody leaves a cable hanging right before a lens.
_SHARES = np.arange(12) / 12  # Of the way from one tie to the next, where a cable bends.
_COLORS = np.array([(18, 18, 20), (18, 18, 20), (18, 18, 20), (70, 70, 74), (215, 215, 210), (150, 35, 30)], float)


@dataclass(frozen=True, eq=False)
class Cable:
    """It is tied to each of `bodies` in turn, and sags between them."""

    bodies: tuple[str, ...]
    ties: Array  # (len(bodies), 3) each in its body's frame.
    sag: float  # At the middle of a span, over that span's length.
    radius: float
    color: Array

    def varied(self, rng: np.random.Generator, width: float) -> "Cable":
        """At a `width` of 1 its ties slip by about 5 mm, and an end on the table by 4 cm."""
        slips = np.array([(0.04, 0.04, 0) if body == WORLD else (0.005,) * 3 for body in self.bodies])
        sag = abs(self.sag + width * rng.normal(0, 0.06))
        return replace(self, ties=self.ties + width * rng.normal(0, slips), sag=sag)

    def is_possible(self) -> bool:
        shaped = len(self.bodies) > 1 and self.ties.shape == (len(self.bodies), 3) and self.color.shape == (3,)
        return shaped and bool((np.abs(self.ties) < 10).all()) and 0 <= self.sag < 10 and 0 < self.radius < 0.1


def chain_length(model: mujoco.MjModel, links: Sequence[int]) -> float:
    return float(np.linalg.norm(model.body_pos[links[1:]], axis=1).sum())


def random_cables(model: mujoco.MjModel, links: Sequence[int], table: float, rng: np.random.Generator) -> list[Cable]:
    """Up to two cables along the bodies `links`, which run from an arm's base to its hand. Some trail to the table."""
    names = [model.body(link).name for link in links]
    reach = chain_length(model, links)
    rest = mujoco.MjData(model)
    mujoco.mj_kinematics(model, rest)
    cables = []
    for _ in range(rng.integers(3) if len(links) > 2 and all(names) else 0):
        start = int(rng.integers(max(len(links) - 3, 1), len(links)))
        tied = [start, *(link for link in range(start - 1, 0, -1) if rng.random() < 0.5)]
        side = rng.normal(size=3)
        directions = side / np.linalg.norm(side) + rng.normal(0, 0.3, (len(tied), 3))
        ties = model.body_ipos[np.array(links)[tied]] + 0.075 * reach * directions
        end = rest.xpos[links[0]] + reach * rng.uniform([-0.5, -0.4, 0], [0.0, 0.4, 0])
        cables.append(
            Cable(
                bodies=(*(names[link] for link in tied), WORLD),
                ties=np.vstack([ties, [end[0], end[1], table]]),
                sag=rng.uniform(0.05, 0.35),
                radius=rng.uniform(0.0012, 0.0028) * np.sqrt(max(reach / 0.4, 1)),
                color=_COLORS[rng.integers(len(_COLORS))] * rng.uniform(0.7, 1.15),
            )
        )
    return cables


def hanging(cable: Cable, positions: Array, rotations: Array, floor: float) -> Array:
    """(N, 3) points along a cable, given its bodies' poses. It sags as a parabola, and lies on the table."""
    knots = positions + np.einsum("nij,nj->ni", rotations.reshape(-1, 3, 3), cable.ties)
    spans = knots[1:] - knots[:-1]
    points = knots[:-1, None] + _SHARES[:, None] * spans[:, None]
    drops = cable.sag * np.sqrt((spans**2).sum(axis=1, keepdims=True)) * 4 * _SHARES * (1 - _SHARES)
    points[..., 2] = np.maximum(points[..., 2] - drops, np.minimum(points[..., 2], floor))
    return np.concatenate([points.reshape(-1, 3), knots[-1:]])


@njit(**KERNEL)
def draw_cable(
    seen: Array, radius: float, tint: Array, geom: int, lens: Array, color: Array, depth: Array, geoms: Array
) -> None:
    """Draw a tube through points in the camera's frame, behind whatever is nearer. Its pixels count as `geom`'s."""
    for n in range(len(seen)):
        seen[n, 0], seen[n, 1] = to_pixel(seen[n, 0], seen[n, 1], seen[n, 2], lens)
    height, width = depth.shape
    for n in range(len(seen) - 1):
        x0, y0, z0 = seen[n, 0] - 0.5, seen[n, 1] - 0.5, seen[n, 2]
        dx, dy, dz = seen[n + 1, 0] - seen[n, 0], seen[n + 1, 1] - seen[n, 1], seen[n + 1, 2] - z0
        if min(z0, z0 + dz) < NEAREST:
            continue
        half_width = radius * lens[0] / (z0 + dz / 2)
        reach = half_width + 0.5
        top, bottom = max(y0 + min(dy, 0.0) - reach, 0.0), min(y0 + max(dy, 0.0) + reach + 1, height)
        left, right = max(x0 + min(dx, 0.0) - reach, 0.0), min(x0 + max(dx, 0.0) + reach + 1, width)
        for row in range(int(top), int(bottom)):
            for column in range(int(left), int(right)):
                along = min(max(((column - x0) * dx + (row - y0) * dy) / (dx * dx + dy * dy + 1e-12), 0.0), 1.0)
                distance = np.sqrt((column - x0 - along * dx) ** 2 + (row - y0 - along * dy) ** 2)
                opacity = min(reach - distance, 2 * half_width, 1.0)
                z = z0 + along * dz - radius
                if opacity <= 0 or 0 < depth[row, column] < z - 2 * radius:
                    continue
                for k in range(3):
                    color[row, column, k] += opacity * (min(tint[k], 255.0) - color[row, column, k])
                if opacity > 0.5:
                    depth[row, column], geoms[row, column] = z, geom
