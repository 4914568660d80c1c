"""Bundle adjustment: explain each track as a point that is fixed to some link."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import NEAR
from groundtrip.world.cameras.standing.by_hand import click_pull
from groundtrip.world.cameras.standing.links import FOCAL, LATENCY, SHIFT, Links
from groundtrip.world.cameras.standing.skeleton import COMPILED
from groundtrip.world.cameras.standing.solution import Freedom, Normal, Solution, stepped
from groundtrip.world.cameras.standing.tracks import SIGHTINGS, Tracks

NOISE, DRIFT = 0.4, 0.02  # A sighting is off by this many pixels, and by this share of its track's length.
TRACKS = 800  # Of each placement, for a fine adjustment.
FLIP_COST = 0.02  # A reversed joint must explain this share more.
INDEPENDENT = 200  # Tracks share their errors, so more than this many tell no more.
OUTLIER = 12.0  # The squared error, in units of the noise, at which a track counts as half explained.
VAGUE = 0.6  # So it does on a link whose radius is this many picture widths.


@dataclass(frozen=True, eq=False)
class Explanation:
    """Of each track, as a point on the link that suits it best."""

    links: Array  # (T,)
    points: Array  # (T, 3) with every joint at zero.
    shares: Array  # (T,) from 0 for a track that no link explains, to 1.
    normal: Normal


def explain(links: Links, solution: Solution, k: int, tracks: Tracks, slack: float = 1.0) -> Explanation:
    """`slack` widens the noise and the links, for a solution that is still rough."""
    camera = solution.cameras[k]
    rows, frames = np.unique(tracks.rows, return_inverse=True)
    poses = links.poses(solution.angles(k, rows))
    noise = slack * (NOISE + DRIFT * tracks.travel)
    firmness = np.linalg.inv(links.spreads * np.sqrt(slack))
    rays = camera.unproject(tracks.pixels) @ camera.rotation.T
    rays /= np.linalg.norm(rays, axis=2, keepdims=True)
    owners, points = _triangulate(rays, frames, poses, camera.pose, camera.focal / noise, links.centres, firmness)

    own = poses[frames, owners[:, None]]
    world = (own[..., :3] @ points[:, None, :, None])[..., 0] + own[..., 3]
    seen = camera.project(world)
    misses = (tracks.pixels - seen[..., :2]) / noise[:, None, None]
    to_centre = links.centres[owners] - points
    errors = (misses**2).sum(axis=(1, 2)) + np.einsum("ti,tij,tj->t", to_centre, firmness[owners], to_centre)
    # A link that fills the picture from close by could explain any track, so it earns less for doing so.
    widths = camera.focal * links.radii[owners] / np.maximum(seen[..., 2].min(axis=1), NEAR) / camera.size[0]
    shares = 1 / (1 + errors / OUTLIER + (widths / VAGUE) ** 2)

    speeds = solution.speeds(k, rows)
    slopes = links.pixel_slopes(camera, poses, speeds, frames.ravel(), owners.repeat(SIGHTINGS), world.reshape(-1, 3))
    slopes = slopes.reshape(len(tracks), SIGHTINGS, 2, -1) / noise[:, None, None, None]
    by_point = -slopes[..., SHIFT] @ own[..., :3]
    slopes, by_point, misses = (part.reshape(len(tracks), 2 * SIGHTINGS, -1) for part in (slopes, by_point, misses))
    normal = _without_points(slopes, by_point, misses, firmness[owners], to_centre, shares**2)
    return Explanation(owners, points, shares, normal * min(INDEPENDENT / len(tracks), 1))


def adjusted(links: Links, solution: Solution, freedom: Freedom, count: int, slacks: Sequence[float]) -> Solution:
    """Bundle adjustment on `count` tracks of each placement, a step for each slack."""
    for slack in slacks:
        normals = [
            explain(links, solution, k, placement.tracks[:count], slack).normal + click_pull(links, solution, k)
            for k, placement in enumerate(solution.placements)
        ]
        allowed = replace(freedom, lens=tuple({FOCAL, LATENCY} & {*freedom.lens})) if slack > 2 else freedom
        solution = stepped(solution, normals, allowed, gain=1.5)  # Robust weights shorten each step.
    return solution


def explained(links: Links, solution: Solution, count: int, slack: float) -> float:
    """The share of the tracks that the solution explains, less a little for each reversed joint."""
    tracks = [placement.tracks[:count] for placement in solution.placements]
    share = np.mean([explain(links, solution, k, own, slack).shares.mean() for k, own in enumerate(tracks)])
    return float(share * (1 - FLIP_COST * np.count_nonzero(solution.signs < 0)))


def _without_points(
    slopes: Array, by_point: Array, misses: Array, firmness: Array, to_centre: Array, weights: Array
) -> Normal:
    """The normal equations, with each track's own point eliminated by its Schur complement."""
    transposed = by_point.swapaxes(1, 2)
    coupling = transposed @ slopes
    point_pull = transposed @ misses + firmness @ to_centre[..., None]
    solved = np.linalg.inv(transposed @ by_point + firmness) @ coupling * weights[:, None, None]
    columns = slopes.shape[2]
    weighted = (slopes * weights[:, None, None]).reshape(-1, columns).T
    solved = solved.reshape(-1, columns).T
    return Normal(
        weighted @ slopes.reshape(-1, columns) - solved @ coupling.reshape(-1, columns),
        weighted @ misses.ravel() - solved @ point_pull.ravel(),
    )


@njit(**COMPILED)
def _triangulate(
    rays: Array, frames: Array, poses: Array, view: Array, sharpness: Array, centres: Array, firmness: Array
) -> tuple[Array, Array]:
    """For each track, the moving link on which its rays come nearest to meeting, and the point."""
    owners, points, errors = np.ones(len(rays), np.int64), np.empty((len(rays), 3)), np.full(len(rays), 1e9)
    matrix, pull, ray, eye, offset = np.empty((3, 3)), np.empty(3), np.empty(3), np.empty(3), np.empty(3)
    for t in range(len(rays)):
        points[t] = centres[1]
        for link in range(1, len(centres)):
            matrix[:], pull[:] = firmness[link], 0.0
            error = 0.0
            for s in range(rays.shape[1]):
                pose = poses[frames[t, s], link]
                along = distance = 0.0
                for k in range(3):  # The ray and the camera's place in the link's frame, from the link's centre.
                    ray[k], eye[k] = 0.0, -centres[link, k]
                    for i in range(3):
                        ray[k] += pose[i, k] * rays[t, s, i]
                        eye[k] += pose[i, k] * (view[3, i] - pose[i, 3])
                    along += ray[k] * eye[k]
                    distance += eye[k] ** 2
                weight = sharpness[t] ** 2 / distance
                error += weight * (distance - along**2) + 1e9 * (along > -NEAR)
                for k in range(3):
                    pull[k] += weight * (eye[k] - along * ray[k])
                    for i in range(3):
                        matrix[k, i] += weight * ((i == k) - ray[k] * ray[i])
            _solve(matrix, pull, offset)
            error -= offset[0] * pull[0] + offset[1] * pull[1] + offset[2] * pull[2]
            if error < errors[t]:
                owners[t], errors[t] = link, max(error, 0.0)
                for k in range(3):
                    points[t, k] = centres[link, k] + offset[k]
    return owners, points


@njit(inline="always", **COMPILED)
def _solve(matrix: Array, pull: Array, result: Array) -> None:
    """Cramer's rule for three unknowns, without the allocations of a library call."""
    determinant = 0.0
    for k in range(3):
        result[k] = 0.0
        for i in range(3):
            cofactor = matrix[(i + 1) % 3, (k + 1) % 3] * matrix[(i + 2) % 3, (k + 2) % 3]
            cofactor -= matrix[(i + 1) % 3, (k + 2) % 3] * matrix[(i + 2) % 3, (k + 1) % 3]
            result[k] += cofactor * pull[i]
            determinant += cofactor * matrix[i, k] * (k == 0)
    for k in range(3):
        result[k] /= determinant
