"""Draw a simulation with no display, GPU or system package: flat shading, a depth buffer and a ground shadow."""

import itertools
from dataclasses import dataclass

import mujoco
import numpy as np
from numba import njit
from scipy.spatial import ConvexHull

from groundtrip.arrays import Array

LIGHT = np.array([0.3, -0.35, 0.887])
FLOOR, SHADOW = np.array([0.93, 0.92, 0.89]), np.array([0.78, 0.77, 0.74])
_GEOM = mujoco.mjtGeom


@dataclass(frozen=True, eq=False)
class Camera:
    eye: Array
    target: Array
    width: int
    height: int
    fov: float = np.radians(32)  # Vertical.

    def project(self, points: Array) -> Array:
        """Column, row and inverse depth of (..., 3) points."""
        ahead = (self.target - self.eye) / np.linalg.norm(self.target - self.eye)
        right = np.cross(ahead, [0, 0, 1]) / np.linalg.norm(ahead[:2])
        x, y, depth = np.moveaxis((points - self.eye) @ np.column_stack([right, np.cross(ahead, right), ahead]), -1, 0)
        focal = self.height / 2 / np.tan(self.fov / 2)
        return np.stack([self.width / 2 + focal * x / depth, self.height / 2 + focal * y / depth, 1 / depth], -1)


def triangles(model: mujoco.MjModel, geom: int, size: Array) -> Array:
    """(N, 3, 3) corners of a geom's convex hull, in its own frame."""
    turn = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    ring = np.column_stack([np.cos(turn), np.sin(turn), 0 * turn])
    kind = model.geom_type[geom]
    if kind == _GEOM.mjGEOM_MESH:
        mesh = model.geom_dataid[geom]
        points = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].astype(float)
    elif kind in (_GEOM.mjGEOM_CYLINDER, _GEOM.mjGEOM_CAPSULE):
        points = np.vstack([ring * size[0] + [0, 0, end * size[1]] for end in (-1, 1)])
    elif kind == _GEOM.mjGEOM_SPHERE:
        points = size[0] * np.vstack([ring * np.cos(up) + [0, 0, np.sin(up)] for up in np.linspace(-1.4, 1.4, 7)])
    else:
        points = size * np.array(list(itertools.product((-1, 1), repeat=3)))
    return points[ConvexHull(points).simplices]


def render(camera: Camera, corners: Array, colors: Array, floor: float) -> Array:
    """An (H, W, 3) image of (N, 3, 3) triangles with (N, 3) colors, over a floor at the given height."""
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals *= np.sign(((camera.eye - corners[:, 0]) * normals).sum(axis=1))[:, None]
    brightness = 0.68 + 0.32 * normals @ LIGHT / (np.linalg.norm(normals, axis=1) + 1e-12)
    image = np.empty((camera.height, camera.width, 3), np.uint8)
    image[:] = 255 * FLOOR
    shadows = corners - (corners[..., 2:] - floor) * LIGHT / LIGHT[2]
    for shapes, tints in ((shadows, np.tile(SHADOW, (len(corners), 1))), (corners, colors * brightness[:, None])):
        _fill(camera.project(shapes), (255 * tints).astype(np.uint8), image, np.zeros(image.shape[:2]))
    return image


@njit(cache=True, nogil=True)
def _fill(corners: Array, colors: Array, image: Array, nearness: Array) -> None:
    height, width = nearness.shape
    for n in range(len(corners)):
        (x0, y0, w0), (x1, y1, w1), (x2, y2, w2) = corners[n, 0], corners[n, 1], corners[n, 2]
        area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
        if min(w0, w1, w2) <= 0 or abs(area) < 1e-9:
            continue
        for row in range(max(int(min(y0, y1, y2)), 0), min(int(max(y0, y1, y2)) + 1, height)):
            for column in range(max(int(min(x0, x1, x2)), 0), min(int(max(x0, x1, x2)) + 1, width)):
                x, y = column + 0.5 - x0, row + 0.5 - y0
                u, v = (x * (y2 - y0) - (x2 - x0) * y) / area, ((x1 - x0) * y - x * (y1 - y0)) / area
                near = w0 + u * (w1 - w0) + v * (w2 - w0)
                if u >= 0 and v >= 0 and u + v <= 1 and near > nearness[row, column]:
                    nearness[row, column] = near
                    for channel in range(3):
                        image[row, column, channel] = colors[n, channel]
