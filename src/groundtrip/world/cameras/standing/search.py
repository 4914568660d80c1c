"""Find where a camera roughly stands, from how tracked points move against the motion that the joints predict.

A random rotation and lens, with one track taken for one link, give a whole camera. The guesses that explain most
other tracks are bundle-adjusted.
"""

import numpy as np
from numba import njit
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import NEAR, Camera
from groundtrip.world.cameras.standing.links import Links
from groundtrip.world.cameras.standing.placement import Placement
from groundtrip.world.cameras.standing.skeleton import COMPILED
from groundtrip.world.cameras.standing.solution import Solution

VOTERS = 96  # The tracks that judge a guess.
FOCALS = (0.35, 1.5)  # In picture widths.
UPRIGHT = 0.7  # The share of guesses whose pictures are about level.
DISTINCT = np.radians(20)


def guesses(
    links: Links, solution: Solution, placement: Placement, latency: float, tries: int, rng: np.random.Generator
) -> list[Camera]:
    """Cameras that differ from each other, the likeliest first."""
    travel = placement.tracks.travel
    tracks = placement.tracks[np.flatnonzero(travel >= np.quantile(travel, 0.4))[:VOTERS]]
    ends = tracks.rows[:, [0, -1]].ravel()
    poses = links.poses(placement.readings(ends, latency) * solution.signs + solution.zeros)[:, 1:]
    centres = (poses[..., :3] @ links.centres[1:, :, None])[..., 0] + poses[..., 3]
    centres = np.ascontiguousarray(centres.reshape(len(tracks), 2, -1, 3).swapaxes(1, 2))
    width = placement.size[0]
    pixels = (tracks.pixels[:, [0, -1]] - np.array(placement.size) / 2) / width

    rotations = _random_rotations(rng, tries)
    focals = FOCALS[0] * (FOCALS[1] / FOCALS[0]) ** rng.random(tries)
    pairs = rng.integers(centres.shape[:2], size=(tries, 2))
    positions, votes = _votes(rotations.as_matrix(), focals, pairs, centres, links.radii[1:], pixels, links.reach)
    best = np.argsort(-votes)[:300]
    chosen: list[int] = []
    while len(best) and votes[best[0]] > 0:
        chosen.append(best[0])
        best = best[(rotations[best] * rotations[best[0]].inv()).magnitude() > DISTINCT]
    return [
        Camera(positions[n], rotations[n].as_matrix(), focals[n] * width, placement.size, latency=latency)
        for n in chosen
    ]


def _random_rotations(rng: np.random.Generator, count: int) -> Rotation:
    azimuths = rng.uniform(-np.pi, np.pi, count)
    elevations = rng.uniform(-0.2, np.pi / 2, count)
    rolls = np.where(rng.random(count) < UPRIGHT, rng.normal(0, 0.12, count), rng.uniform(-np.pi, np.pi, count))
    return Rotation.from_euler("ZXZ", np.column_stack([azimuths, -np.pi / 2 - elevations, rolls]))


@njit(**COMPILED)
def _votes(
    rotations: Array, focals: Array, pairs: Array, centres: Array, radii: Array, pixels: Array, reach: float
) -> tuple[Array, Array]:
    """Each guess's position, and how many tracks move as some link's centre would.

    `centres` is (tracks, links, 2, 3) and `pixels` (tracks, 2, 2), at each track's first and last sighting.
    """
    positions, votes = np.zeros((len(focals), 3)), np.zeros(len(focals))
    seen, eye = np.empty((2, 3)), np.empty(3)
    for n in range(len(focals)):
        rotation, focal, track, link = rotations[n], focals[n], pairs[n, 0], pairs[n, 1]
        eye[:] = 0
        _in_camera(centres[track, link], rotation, eye, seen)
        first_x, first_y = pixels[track, 0, 0] / focal, pixels[track, 0, 1] / focal
        last_x, last_y = pixels[track, 1, 0] / focal, pixels[track, 1, 1] / focal
        # The link's motion across the last ray must be the track's motion times the depth.
        across_x = seen[1, 0] - seen[0, 0] - last_x * (seen[1, 2] - seen[0, 2])
        across_y = seen[1, 1] - seen[0, 1] - last_y * (seen[1, 2] - seen[0, 2])
        moved = np.hypot(last_x - first_x, last_y - first_y)
        along = (across_x * (last_x - first_x) + across_y * (last_y - first_y)) / moved
        depth = along / moved
        if along < 0.94 * np.hypot(across_x, across_y) or not 0.15 * reach < depth < 6 * reach:
            continue
        eye[0], eye[1], eye[2] = seen[0, 0] - depth * first_x, seen[0, 1] - depth * first_y, seen[0, 2] - depth
        for k in range(3):
            positions[n, k] = rotation[k, 0] * eye[0] + rotation[k, 1] * eye[1] + rotation[k, 2] * eye[2]
        for t in range(len(pixels)):
            if t == 16 and votes[n] < 1:  # Most guesses are hopeless.
                break
            least = 1e9
            for other in range(len(radii)):
                _in_camera(centres[t, other], rotation, eye, seen)
                if min(seen[0, 2], seen[1, 2]) > NEAR:
                    least = min(least, _mismatch(seen, pixels[t], focal, radii[other]))
            votes[n] += 1 / (1 + least) ** 2
    return positions, votes


@njit(inline="always", **COMPILED)
def _in_camera(points: Array, rotation: Array, eye: Array, seen: Array) -> None:
    for end in range(2):
        for k in range(3):
            seen[end, k] = -eye[k]
            for i in range(3):
                seen[end, k] += points[end, i] * rotation[i, k]


@njit(inline="always", **COMPILED)
def _mismatch(seen: Array, pixels: Array, focal: float, radius: float) -> float:
    """How far a track lies from a link, and how differently it moves, each against what a rough guess allows."""
    apart = differs = travel = 0.0
    for k in range(2):
        first, last = focal * seen[0, k] / seen[0, 2], focal * seen[1, k] / seen[1, 2]
        apart += (first - pixels[0, k]) ** 2
        differs += (last - first - pixels[1, k] + pixels[0, k]) ** 2
        travel += (pixels[1, k] - pixels[0, k]) ** 2
    return apart / (1.5 * focal * radius / seen[0, 2] + 0.06) ** 2 + differs / (0.25 * travel + 1e-5)
