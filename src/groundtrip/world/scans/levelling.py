"""Find the table in a scan. The levelled frame has z up from the table, and its origin under what was circled."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array, stream
from groundtrip.errors import GroundtripError
from groundtrip.sim.render.camera import Camera

TRIES, MOST_POINTS, FEWEST_ON_IT = 5000, 2000, 12
ON_IT, CELL = 0.01, 0.04  # Of the distance from which it was seen.
UNDER = 2  # Points on the plane that one under it outweighs.
HELD_LEVEL = np.radians(4)  # People hold a phone's edge about level.

Similarity = tuple[Array, Array, float]  # A rotation, a shift and a scale.


def levelled_by_cameras(points: Array, cameras: Sequence[Camera]) -> Similarity:
    """Its unit is the usual distance of a camera from where they all look."""
    eyes, axes = np.array([camera.position for camera in cameras]), np.array([camera.rotation for camera in cameras])
    across = np.eye(3) - axes[:, :, 2, None] * axes[:, None, :, 2]
    middle = np.median(points, axis=0)  # It decides where the lines of sight are parallel.
    centre = np.linalg.solve(
        across.mean(axis=0) + 0.02 * np.eye(3), (across @ eyes[..., None]).mean(axis=0)[:, 0] + 0.02 * middle
    )
    distance = float(np.median(np.linalg.norm(eyes - centre, axis=1)))
    up = np.linalg.eigh(axes[:, :, 0].T @ axes[:, :, 0])[1][:, 0]
    up *= np.sign(up @ (eyes.mean(axis=0) - centre))
    cells = _spread_out(points, centre, distance)
    normals, offsets = _planes(cells, up)
    tilts = np.arccos(np.clip(normals @ up, -1, 1)) / HELD_LEVEL
    is_below_all = (eyes @ normals.T > offsets).mean(axis=0) > 0.95
    merits = _merits(cells, normals, offsets, centre, distance) - np.minimum(tilts, 5) ** 2
    best = np.where(is_below_all, merits, -np.inf).argmax()
    return _frame(cells, normals[best], offsets[best], centre, distance)


def levelled_alone(points: Array) -> Similarity:
    """Of a scan with no cameras, by its opaque Gaussians. They are densest on what was circled."""
    centre = np.median(points, axis=0)
    distances = np.linalg.norm(points - centre, axis=1)
    reach = 4 * float(np.median(distances))
    if not reach > 0:
        raise GroundtripError("Most of the scan's Gaussians lie in one point. Export it again.")
    cells = _spread_out(points, centre, reach)
    normals, offsets = _planes(cells, np.array([0.0, 0.0, 1.0]))
    best = _merits(cells, normals, offsets, centre, reach).argmax()
    return _frame(cells, normals[best], offsets[best], centre, reach)


def zoomed_in(points: Array) -> Similarity:
    """On the thickest crowd of what stands on a levelled table, as if a camera had circled that."""
    crowd = points[points[:, 2] > 2 * ON_IT * np.median(np.linalg.norm(points, axis=1))]
    for _ in range(3 * (len(crowd) > 100)):
        distances = np.linalg.norm(crowd - np.median(crowd, axis=0), axis=1)
        crowd = crowd[distances <= np.quantile(distances, 0.8)]
    centre = np.median(crowd, axis=0) if len(crowd) else np.zeros(3)
    distance = 7 * float(np.median(np.linalg.norm(crowd - centre, axis=1))) if len(crowd) > 50 else 1.0
    return np.eye(3), -centre * [1, 1, 0] / distance, 1 / distance


def _spread_out(points: Array, centre: Array, distance: float) -> Array:
    """One for each cell near the centre, so that a patterned object cannot outvote a plain table."""
    points = stream(0, "cells").permutation(points[np.linalg.norm(points - centre, axis=1) < 2 * distance])
    firsts = np.unique((points // (CELL * distance)).astype(int), axis=0, return_index=True)[1]
    if len(firsts) < 20:
        raise GroundtripError("The scan shows no table under what it circles. Scan it standing on one.")
    return np.asarray(points[np.sort(firsts)[:MOST_POINTS]])


def _planes(cells: Array, up: Array) -> tuple[Array, Array]:
    """Normals and offsets: through random triples, each way up, and level through each point."""
    a, b, c = stream(0, "planes").choice(cells, (3, TRIES))
    normals = np.cross(b - a, c - a)
    lengths = np.linalg.norm(normals, axis=1)
    normals, a = normals[lengths > 0] / lengths[lengths > 0, None], a[lengths > 0]
    normals, through = np.vstack([normals, -normals, np.tile(up, (len(cells), 1))]), np.vstack([a, a, cells])
    return normals, (normals * through).sum(axis=1)


def _merits(cells: Array, normals: Array, offsets: Array, centre: Array, distance: float) -> Array:
    """A table bears many points, has none just under it, and lies a little under the centre."""
    heights = ((cells - centre) / distance).astype(np.float32) @ normals.T.astype(np.float32)
    drops = (normals @ centre - offsets) / distance
    heights += drops
    on, under = (np.abs(heights) < ON_IT).sum(axis=0), ((heights < -3 * ON_IT) & (heights > -0.2)).sum(axis=0)
    return np.where((drops > -0.15) & (drops < 0.5), on - UNDER * under + 0.01 * (heights > ON_IT).sum(axis=0), -1e9)


def _frame(cells: Array, normal: Array, offset: float, centre: Array, distance: float) -> Similarity:
    for tolerance in (1.5 * ON_IT, ON_IT, ON_IT / 2):
        on_it = cells[np.abs(cells @ normal - offset) < tolerance * distance]
        if len(on_it) >= FEWEST_ON_IT:
            fitted = np.linalg.eigh(np.cov(on_it.T))[1][:, 0]
            normal = fitted * np.sign(fitted @ normal)
            offset = float(on_it.mean(axis=0) @ normal)
    rotation = Rotation.align_vectors([[0, 0, 1]], [normal])[0].as_matrix()
    origin = centre - normal * (centre @ normal - offset)
    return rotation, -rotation @ origin / distance, 1 / distance
