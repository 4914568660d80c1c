"""How well a camera on the hand, moved by the joints, explains the tracks of points that stand still."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from groundtrip.arrays import Array, between_frames
from groundtrip.data.episode import Episode
from groundtrip.sim.render.camera import Camera, to_pixel
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.world.cameras.wrist.bursts import LENGTH, Burst
from groundtrip.world.cameras.wrist.motion.tracks import Tracks

NEAREST, FARTHEST = 0.03, 10.0  # Meters from the camera to a tracked point.
TRACKING_NOISE = 0.4  # Pixels.
DRIFT = 0.015  # The share of its travel by which a track slides off its point.


@dataclass(frozen=True, eq=False)
class Mount:
    """A camera on a hand, with the corrections of the joints under which it explains its video."""

    camera: Camera
    signs: Array  # (J,)
    zeros: Array  # (J,) added after the signs.
    play: Array | None = None  # (bursts, LENGTH, J) how far the joints were from their readings, in each picture.


@dataclass(frozen=True, eq=False)
class HandMotion:
    """The recorded joints around each picture of some bursts."""

    arm: Arm
    fps: float
    states: Array  # (T, J) of all their episodes, end to end.
    rows: Array  # (P, 3) for each picture: its row, and the first and last row of its episode.
    places: Array  # (P,) its burst times LENGTH, plus its place in the burst.

    @staticmethod
    def of(arm: Arm, fps: float, episodes: Mapping[int, Episode], bursts: Sequence[Burst]) -> "HandMotion":
        indices = sorted({burst.episode for burst in bursts})
        ends = np.cumsum([len(episodes[index]) for index in indices])
        spans = {index: (end - len(episodes[index]), end - 1) for index, end in zip(indices, ends, strict=True)}
        rows = [(spans[b.episode][0] + frame, *spans[b.episode]) for b in bursts for frame in b.frames]
        places = [LENGTH * number + np.arange(len(burst.frames)) for number, burst in enumerate(bursts)]
        states = np.concatenate([episodes[index].state for index in indices])
        return HandMotion(arm, fps, states, np.array(rows), np.concatenate(places))

    @property
    def burst_count(self) -> int:
        return int(self.places[-1]) // LENGTH + 1

    def angles(self, latency: float) -> Array:
        """(P, J) when each picture was taken."""
        own, first, last = self.rows.T
        return between_frames(self.states, np.clip(own - latency * self.fps, first, last))

    def camera_poses(self, mount: Mount) -> tuple[Array, Array]:
        """The camera's positions (P, 3) and rotations (P, 3, 3) in the base's frame."""
        angles = self.angles(mount.camera.latency) * mount.signs + mount.zeros
        if mount.play is not None:
            angles += mount.play.reshape(-1, angles.shape[1])[self.places]
        positions, rotations = self.arm.poses(angles)
        return positions + rotations @ mount.camera.position, rotations @ mount.camera.rotation


@dataclass(frozen=True, eq=False)
class Triangulation:
    """Each track as a point on the ray of its first sighting."""

    origins: Array  # (N, 3) in the base's frame.
    rays: Array  # (N, 3) of length one.
    distances: Array  # (N,)
    parallax: Array  # (N,) radians between its sightings, as the point sees them.
    misses: Array  # (N, L, 2) pixels from each sighting to where the point is drawn.

    @property
    def points(self) -> Array:
        return self.origins + self.distances[:, None] * self.rays


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _triangulate(
    pictures: Array, pixels: Array, local_rays: Array, positions: Array, rotations: Array, lens: Array
) -> tuple[Array, Array, Array, Array]:
    """Given the camera's poses, each point's inverse distance is a linear least-squares problem of its own."""
    count, length = pictures.shape
    first_rays, distances, parallax = np.empty((count, 3)), np.empty(count), np.empty(count)
    misses = np.zeros((count, length, 2))
    rays, baselines, seen = np.empty((length, 3)), np.empty((length, 3)), np.empty(3)
    for n in range(count):
        sightings, leverage, pull = 0, 1e-9, 0.0
        while sightings < length and (sightings == 0 or pictures[n, sightings] != pictures[n, 0]):
            k, picture = sightings, pictures[n, sightings]
            x, y = local_rays[n, k, 0], local_rays[n, k, 1]
            along = 0.0
            for i in range(3):
                rays[k, i] = rotations[picture, i, 0] * x + rotations[picture, i, 1] * y + rotations[picture, i, 2]
                rays[k, i] /= np.sqrt(x * x + y * y + 1)
                baselines[k, i] = positions[pictures[n, 0], i] - positions[picture, i]
                along += baselines[k, i] * rays[k, i]
            for i in range(3):
                across = baselines[k, i] - along * rays[k, i]
                leverage += across * across
                pull -= across * rays[0, i]
            sightings += 1
        nearness = min(max(pull / leverage, 1 / FARTHEST), 1 / NEAREST)
        for k in range(1, sightings):
            for j in range(3):
                seen[j] = 0.0
                for i in range(3):
                    seen[j] += rotations[pictures[n, k], i, j] * (rays[0, i] + nearness * baselines[k, i])
            column, row = to_pixel(seen[0], seen[1], seen[2], lens)
            misses[n, k, 0], misses[n, k, 1] = column - pixels[n, k, 0], row - pixels[n, k, 1]
        first_rays[n], distances[n] = rays[0], 1 / nearness
        parallax[n] = nearness * np.sqrt(leverage / (sightings - 1))
    return first_rays, distances, parallax, misses


class TrackErrors:
    """A term of the adjustment. `slack` is the share of a point's travel that play in the arm may leave unexplained."""

    def __init__(self, tracks: Tracks, motion: HandMotion, slack: float = 0.0) -> None:
        self.tracks = tracks
        self.motion = motion
        self.groups = tracks.bursts
        # The tracks of one burst share the errors of its poses, so with slack they count as a few together.
        self.weights = 3 / (np.bincount(tracks.bursts)[tracks.bursts] + 3.0) if slack else np.ones(len(tracks))
        self._noise = (TRACKING_NOISE + (DRIFT + slack) * tracks.travel) * np.sqrt(tracks.later.sum(axis=1))
        self._lens: Array = np.empty(0)
        self._rays: Array = np.empty(0)

    def triangulate(self, mount: Mount) -> Triangulation:
        pictures, pixels, lens = self.tracks.pictures, self.tracks.pixels, mount.camera.lens
        if not np.array_equal(lens, self._lens):
            self._lens, self._rays = lens, mount.camera.unproject(pixels)
        positions, rotations = self.motion.camera_poses(mount)
        found = _triangulate(pictures, pixels, self._rays, positions, rotations, lens)
        return Triangulation(positions[pictures[:, 0]], *found)

    def errors(self, mount: Mount) -> Array:
        return self.triangulate(mount).misses[:, 1:].reshape(len(self.tracks), -1) / self._noise[:, None]
