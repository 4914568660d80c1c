"""What the fixed cameras' fit solves for, and one Gauss-Newton step on it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import Camera
from groundtrip.world.cameras.standing.links import DISTORTION, FOCAL, LATENCY, SHIFT, STRETCH, TURN, ZEROS, bend_of
from groundtrip.world.cameras.standing.placement import Placement

USUAL_FOCAL = 0.8  # In picture widths.
# The deviations of the log focal length, the distortion, the log stretch and the latency, before any picture is seen.
LENS_PRIOR = np.array([0.6, 0.1, 0.15, 0.3])
PINCUSHION = 0.2  # Webcams bend lines outward, so the other way gets this share of the deviation.
LARGEST_STEP = np.array([0.25] * 3 + [0.25] * 3 + [0.25, 0.1, 0.1, 0.06])
LARGEST_ZERO_STEP = 0.2


@dataclass(frozen=True, eq=False)
class Solution:
    """The model's angles are `signs` times the readings, plus `zeros`."""

    signs: Array
    zeros: Array
    placements: tuple[Placement, ...]
    cameras: tuple[Camera, ...]  # One for each placement, at the size of its pictures.
    usual_zeros: Array  # What the zeros are drawn toward.

    @staticmethod
    def unshifted(joints: int) -> "Solution":
        """With the joints as they were read, and no camera yet."""
        return Solution(np.ones(joints), np.zeros(joints), (), (), np.zeros(joints))

    def angles(self, k: int, rows: Array) -> Array:
        """At the moments that those rows of a placement show."""
        return self.placements[k].readings(rows, self.cameras[k].latency) * self.signs + self.zeros

    def speeds(self, k: int, rows: Array) -> Array:
        return self.placements[k].speeds(rows, self.cameras[k].latency) * self.signs

    def still_angles(self, k: int) -> Array:
        return self.angles(k, self.placements[k].still_rows)

    def places_of(self, name: str) -> list[int]:
        return [k for k, placement in enumerate(self.placements) if placement.name == name]

    def with_cameras(self, changed: Mapping[int, Camera]) -> "Solution":
        return replace(self, cameras=tuple(changed.get(k, camera) for k, camera in enumerate(self.cameras)))

    def with_camera(self, placement: Placement, camera: Camera) -> "Solution":
        return replace(self, placements=(*self.placements, placement), cameras=(*self.cameras, camera))

    def only(self, kept: Sequence[int]) -> "Solution":
        placements = tuple(self.placements[k] for k in kept)
        return replace(self, placements=placements, cameras=tuple(self.cameras[k] for k in kept))


@dataclass(frozen=True, eq=False)
class Normal:
    """The normal equations that one placement's evidence gives, over the columns of `pixel_slopes`."""

    matrix: Array
    pull: Array

    def __add__(self, other: "Normal") -> "Normal":
        return Normal(self.matrix + other.matrix, self.pull + other.pull)

    def __mul__(self, weight: float) -> "Normal":
        return Normal(weight * self.matrix, weight * self.pull)

    @staticmethod
    def none(joints: int) -> "Normal":
        return Normal(np.zeros((ZEROS + joints, ZEROS + joints)), np.zeros(ZEROS + joints))

    @staticmethod
    def of(slopes: Array, misses: Array) -> "Normal":
        """From (P, columns) slopes and (P,) misses, both in units of their noise."""
        return Normal(slopes.T @ slopes, slopes.T @ misses)


@dataclass(frozen=True, eq=False)
class Freedom:
    """Which values a step may change."""

    zero_priors: Array  # (J,) each zero's deviation. One of 0 is held.
    held: Collection[str] = ()  # The cameras that were given.
    untimed: Collection[str] = ()  # Those of them whose latency was not.
    lens: tuple[int, ...] = (FOCAL, DISTORTION, STRETCH, LATENCY)
    signed: Collection[int] = ()  # The joints whose signs are known.


def stepped(solution: Solution, normals: Sequence[Normal], freedom: Freedom, gain: float = 1.0) -> Solution:
    """A camera keeps one lens in all its places, and all cameras share the zeros."""
    columns = _columns(solution)
    count = columns.max() + 1
    matrix, pull = np.zeros((count, count)), np.zeros(count)
    free, largest = np.zeros(count, bool), np.ones(count)
    for k, own in enumerate(columns):
        prior = _prior(solution, k, freedom)
        matrix[np.ix_(own, own)] += normals[k].matrix + prior.matrix
        pull[own] += normals[k].pull + prior.pull
        largest[own] = np.append(LARGEST_STEP, np.full(len(solution.zeros), LARGEST_ZERO_STEP))
        free[own[ZEROS:]] = freedom.zero_priors > 0
        free[own[[*range(FOCAL), *freedom.lens]]] = solution.placements[k].name not in freedom.held
        free[own[LATENCY]] |= solution.placements[k].name in freedom.untimed

    change = np.zeros(count)
    damped = matrix + np.diag(1 / largest**2)
    change[free] = gain * np.linalg.solve(damped[np.ix_(free, free)], pull[free])
    change /= max(np.abs(change / largest).max(), 1)
    cameras = tuple(_moved(camera, change[own]) for camera, own in zip(solution.cameras, columns, strict=True))
    return replace(solution, cameras=cameras, zeros=solution.zeros + change[columns[0, ZEROS:]])


def _columns(solution: Solution) -> Array:
    """(placements, ZEROS + J) where each placement's values lie among all the unknowns."""
    names = [placement.name for placement in solution.placements]
    joints = len(solution.zeros)
    columns = joints + ZEROS * np.arange(len(names))[:, None] + np.arange(ZEROS)
    columns[:, FOCAL:] = columns[[names.index(name) for name in names], FOCAL:]
    return np.hstack([columns, np.tile(np.arange(joints), (len(names), 1))])


def _prior(solution: Solution, k: int, freedom: Freedom) -> Normal:
    camera = solution.cameras[k]
    focal = np.log(camera.focal / (USUAL_FOCAL * camera.size[0]))
    lens = [focal, bend_of(camera), np.log(camera.stretch), camera.latency]
    values = np.concatenate([np.zeros(FOCAL), lens, solution.zeros - solution.usual_zeros])
    deviations = LENS_PRIOR * [1, PINCUSHION if bend_of(camera) > 0 else 1, 1, 1]
    zero_weights = 1 / (np.maximum(freedom.zero_priors, 1e-6) ** 2 * len(solution.cameras))
    weights = np.concatenate([np.zeros(FOCAL), 1 / deviations**2, zero_weights])
    return Normal(np.diag(weights), -weights * values)


def _moved(camera: Camera, change: Array) -> Camera:
    camera = replace(camera, latency=float(np.clip(camera.latency + change[LATENCY], -0.5, 0.55)))
    if not change[:LATENCY].any():
        return camera
    bend = float(np.clip(bend_of(camera) + change[DISTORTION], -0.45, 0.2))
    return replace(
        camera,
        rotation=camera.rotation @ Rotation.from_rotvec(change[TURN]).as_matrix(),
        position=camera.position + change[SHIFT],
        focal=camera.focal * float(np.exp(change[FOCAL])),
        distortion=max(bend, 0.0),
        fisheye=max(-bend, 0.0),
        stretch=float(np.clip(camera.stretch * np.exp(change[STRETCH]), 0.55, 1.8)),
    )
