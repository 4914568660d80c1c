"""Fit a box or an upright cylinder to a silhouette."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from groundtrip.arrays import Array, about_z
from groundtrip.reconstruct.video.sightings import Outline
from groundtrip.reconstruct.video.viewpoints import on_level
from groundtrip.sim.render.camera import Camera

_TURNS = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_DIRECTIONS = np.array([np.cos(_TURNS), np.sin(_TURNS)])
_FOOTPRINTS = {"box": np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]), "cylinder": _DIRECTIONS.T}
_VERTICES = {name: np.vstack([np.insert(foot, 2, z, 1) for z in (0, 2)]) / 2 for name, foot in _FOOTPRINTS.items()}
UNLIKE_A_CUBE = np.array([0.12, 0.25])  # The spread of the logs of its length and its height over its width.
WORN, ROUNDING = 0.3, 2.0  # Pixels that blur takes off each side of a silhouette, and the radius of its corners.
MISS = 0.06  # Of a silhouette's side: how far its edge is typically off.


@dataclass(frozen=True, eq=False)
class Solid:
    shape: str
    size: Array  # Its length, its width and its height.
    foot: Array  # The middle of its bottom.
    yaw: float
    cost: float


def fit_solid(outline: Outline, camera: Camera, level: float, shape: str, size: Array | None = None) -> Solid:
    """The one that stands at that height. One silhouette leaves its proportions open, so they keep near a cube's."""
    reach = (outline.corners @ _DIRECTIONS).max(axis=0) + WORN
    near = on_level(camera, outline.centre, level)
    pixel = float(camera.project(near)[2]) / camera.focal
    width, rounding = 0.75 * outline.side * pixel, ROUNDING * pixel

    def size_of(values: Array) -> Array:
        logs = [values[4] * (shape == "box"), 0, values[5]]
        return width * np.exp(values[3] + np.array(logs)) if size is None else size

    def misses(values: Array) -> Array:
        core = _VERTICES[shape] * np.maximum(size_of(values) - 2 * rounding, 0.1 * width)
        points = core @ about_z(values[2]).T + near + [*(width * values[:2]), rounding]
        outer = (camera.project(points)[:, :2] @ _DIRECTIONS).max(axis=0) + ROUNDING
        return np.concatenate([(outer - reach) / (MISS * outline.side), values[4:] / UNLIKE_A_CUBE, 0.01 * values[2:4]])

    yaws = (0.0, 0.8, 1.6, 2.4) if shape == "box" else (0.0,)
    best = min((least_squares(misses, [0, 0, yaw, 0, 0, 0], max_nfev=15) for yaw in yaws), key=lambda one: one.cost)
    found, yaw = size_of(best.x), float(best.x[2])
    if found[0] < found[1]:
        found, yaw = found[[1, 0, 2]], yaw + np.pi / 2
    return Solid(shape, found, near + np.append(width * best.x[:2], 0), yaw, float(best.cost))


def shape_and_size(outlines: list[Outline], camera: Camera, level: float = 0.0) -> tuple[str, Array]:
    """What suits all these silhouettes of one thing."""
    fits = {shape: [fit_solid(outline, camera, level, shape) for outline in outlines] for shape in _VERTICES}
    costs = {shape: np.median([solid.cost for solid in solids]) for shape, solids in fits.items()}
    shape = "cylinder" if costs["cylinder"] < costs["box"] - 1 else "box"
    size = np.median([solid.size for solid in fits[shape]], axis=0)
    if size[0] < 1.25 * size[1]:
        size[:2] = size[:2].mean()
    return shape, size
