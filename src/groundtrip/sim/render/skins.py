"""Draw ropes and cloths with rigid shapes, which are posed from the vertices that they span."""

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.deformables import FLEX

SKIN = ".skin"  # Followed by its vertices' numbers: two for a capsule, or four for a flat box, row by row.


def skin_name(*vertices: int) -> str:
    return ".".join([SKIN, *map(str, vertices)])


class Skins:
    def __init__(self, model: mujoco.MjModel) -> None:
        spans = {}
        for geom in range(model.ngeom):
            prefix, is_skin, numbers = model.geom(geom).name.rpartition(f"{SKIN}.")
            if is_skin:
                spans[geom] = [model.body(f"{prefix}{FLEX}_{number}").id for number in numbers.split(".")]
        self._geoms = list(spans)
        self._is_strand = np.array([len(bodies) == 2 for bodies in spans.values()], bool)
        self._bodies = np.array([(2 * bodies)[:4] for bodies in spans.values()], int)

    def draped(self, bodies: Array, positions: Array, rotations: Array) -> tuple[Array, Array]:
        """The geoms' `positions` and `rotations`, with the skins' set from the positions of all `bodies`."""
        if not self._geoms:
            return positions.copy(), rotations
        positions, rotations = positions.copy(), rotations.copy()
        a, b, c, d = bodies[self._bodies].swapaxes(0, 1)
        along = _unit(b - a + d - c)
        beside = np.where(self._is_strand[:, None], [0.31, 0.17, 0.93], c - a + d - b)
        normal = _unit(np.cross(along, beside))
        axes = np.stack([along, np.cross(normal, along), normal], axis=2)
        axes[self._is_strand] = np.roll(axes[self._is_strand], -1, axis=2)  # A capsule lies along its z.
        positions[self._geoms], rotations[self._geoms] = (a + b + c + d) / 4, axes.reshape(-1, 9)
        return positions, rotations


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12))
