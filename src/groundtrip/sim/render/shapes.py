"""Triangles for a model's geoms."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from groundtrip.arrays import Array
from groundtrip.sim.render.mesh import Mesh, mesh_from

_GEOM = mujoco.mjtGeom
CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


@dataclass(frozen=True, eq=False)
class Triangles:
    """Triangles that wind counterclockwise from outside, each in its geom's frame."""

    vertices: Array  # (V, 3)
    faces: Array  # (F, 3)
    owners: Array  # (V,) each vertex's geom.

    @cached_property
    def mesh(self) -> Mesh:
        return mesh_from(self.vertices, self.faces, self.owners)

    @staticmethod
    def of(
        model: mujoco.MjModel, geoms: Sequence[int], sizes: Array | None = None, kinds: Array | None = None
    ) -> "Triangles":
        """`sizes` and `kinds` of all geoms replace the model's."""
        sizes, kinds = model.geom_size if sizes is None else sizes, model.geom_type if kinds is None else kinds
        parts = [triangles(model, geom, sizes[geom], kinds[geom]) for geom in geoms]
        counts = [len(vertices) for vertices, _ in parts]
        faces = [faces + start for (_, faces), start in zip(parts, np.cumsum([0, *counts]), strict=False)]
        return Triangles(
            np.concatenate([vertices for vertices, _ in parts]), np.concatenate(faces), np.repeat(geoms, counts)
        )


def mesh_of(model: mujoco.MjModel, mesh: int) -> tuple[Array, Array]:
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    return vertices.astype(float), model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]].astype(int)


def triangles(model: mujoco.MjModel, geom: int, size: Array, kind: int | None = None) -> tuple[Array, Array]:
    kind = int(model.geom_type[geom] if kind is None else kind)
    if kind == int(_GEOM.mjGEOM_MESH):
        return mesh_of(model, model.geom_dataid[geom])
    if kind == int(_GEOM.mjGEOM_CYLINDER):
        return _CYLINDER[0] * size[[0, 0, 1]], _CYLINDER[1]
    ball, faces = _BALL
    if kind == int(_GEOM.mjGEOM_SPHERE):
        return ball * size[0], faces
    if kind == int(_GEOM.mjGEOM_CAPSULE):
        return ball * size[0] + np.sign(ball) * [0, 0, size[1]], faces
    if kind == int(_GEOM.mjGEOM_ELLIPSOID):
        return ball * size, faces
    return CORNERS * size, _BOX[1]


def hull(points: Array) -> tuple[Array, Array]:
    found = ConvexHull(points)
    a, b, c = points[found.simplices].transpose(1, 0, 2)
    outward = (np.cross(b - a, c - a) * found.equations[:, :3]).sum(axis=1) > 0
    return points, np.where(outward[:, None], found.simplices, found.simplices[:, ::-1]).astype(int)


def _rings(sides: int, radii: Array, heights: Array) -> Array:
    turn = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    ring = np.column_stack([np.cos(turn), np.sin(turn), 0 * turn])
    return np.vstack([ring * radius + [0, 0, height] for radius, height in zip(radii, heights, strict=True)])


_LATITUDES = np.linspace(-1.4, 1.4, 10)
_BALL = hull(_rings(20, np.cos(_LATITUDES), np.sin(_LATITUDES)))
_CYLINDER = hull(_rings(32, np.ones(2), np.array([-1, 1])))
_BOX = hull(CORNERS)
