"""Triangles laid out for the compiled loops, with their smooth normals and each geom's bounds."""

from typing import NamedTuple

import numpy as np
from numba import njit

from groundtrip.arrays import Array

COMPILED = {"cache": True, "nogil": True, "fastmath": True, "error_model": "numpy"}
# For loops that make no array. Without Numba's reference counts they run and compile several times as fast.
KERNEL = {**COMPILED, "_nrt": False}
INLINED = {**KERNEL, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "cache": False}
CREASE_COSINE = np.cos(np.radians(50))  # Faces that meet at a sharper angle are not smoothed into each other.
_DIRECTIONS = np.indices((3, 3, 3)).reshape(3, -1).T - 1.0


class Mesh(NamedTuple):
    """A part is one geom's run of vertices and faces. All coordinates are in the geom's own frame."""

    vertices: Array  # (V, 3)
    faces: Array  # (F, 3)
    face_parts: Array  # (F,)
    normals: Array  # (F, 3, 4) the smooth normal at a point p of a face is this matrix times (p, 1).
    sides: Array  # (F,) which way each face mostly looks: +x, -x, +y, -y, +z or -z, from 0 to 5.
    geoms: Array  # (P,)
    vertex_starts: Array  # (P + 1,)
    face_starts: Array  # (P + 1,)
    centres: Array  # (P, 3) of the bounding boxes.
    half_sizes: Array  # (P, 3)
    extremes: Array  # (P, 28) a few vertices that outline each part, followed by -1.


def mesh_from(vertices: Array, faces: Array, owners: Array) -> Mesh:
    """The vertices of one geom, which `owners` names for each, must follow each other."""
    vertices = np.ascontiguousarray(vertices, float)
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    face_parts = np.searchsorted(firsts, faces[:, 0], "right") - 1
    order = np.argsort(face_parts, kind="stable")
    faces, face_parts = faces[order].astype(np.uint32), face_parts[order].astype(np.uint32)
    vertex_starts = np.append(firsts, len(vertices))
    face_starts = np.searchsorted(face_parts, np.arange(len(firsts) + 1))
    low, high = np.minimum.reduceat(vertices, firsts), np.maximum.reduceat(vertices, firsts)
    half_sizes = np.maximum((high - low) / 2, 1e-6)
    corners = vertices[faces]
    flat = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    areas = np.linalg.norm(flat, axis=1) + 1e-18
    flat /= areas[:, None]
    normals = _normal_fields(corners, flat / areas[:, None], _corner_normals(faces, flat, areas))
    axes = np.argmax(np.abs(flat) * [1.02, 1.01, 1], axis=1)  # A tie must not hang on rounding.
    sides = (2 * axes + (flat[np.arange(len(flat)), axes] < 0)).astype(np.uint8)
    extremes = np.full((len(firsts), len(_DIRECTIONS) + 1), -1)
    _find_extremes(vertices, vertex_starts, half_sizes, _DIRECTIONS, extremes)
    geoms = owners[firsts].astype(np.int64)
    return Mesh(
        vertices, faces, face_parts, normals, sides, geoms, vertex_starts, face_starts, (low + high) / 2, half_sizes,
        extremes,
    )  # fmt: skip


def _corner_normals(faces: Array, flat: Array, areas: Array) -> Array:
    """(F, 3, 3) the mean of the faces' normals around each corner. It is by area, so that large faces stay flat."""
    sums = np.zeros((len(faces), 3, 3))
    links = (np.full(int(faces.max(initial=0)) + 1, -1), np.empty(faces.size, np.int64))
    _sum_smooth_neighbors(faces, flat, areas, *links, sums)
    return sums / (np.linalg.norm(sums, axis=2, keepdims=True) + 1e-30)


@njit(**KERNEL)
def _sum_smooth_neighbors(faces: Array, flat: Array, areas: Array, first: Array, following: Array, sums: Array) -> None:
    """`first` and `following` become a linked list of the corners at each vertex."""
    for face in range(len(faces)):
        for k in range(3):
            following[3 * face + k] = first[faces[face, k]]
            first[faces[face, k]] = 3 * face + k
    for face in range(len(faces)):
        for k in range(3):
            corner = first[faces[face, k]]
            while corner >= 0:
                other, cosine = corner // 3, 0.0
                for i in range(3):
                    cosine += flat[face, i] * flat[other, i]
                for i in range(3 if cosine > CREASE_COSINE else 0):
                    sums[face, k, i] += areas[other] * flat[other, i]
                corner = following[corner]


def _normal_fields(corners: Array, over_areas: Array, normals: Array) -> Array:
    """(F, 3, 4) the linear function on each face that gives `normals` at its corners."""
    toward_second = np.cross(corners[:, 2] - corners[:, 0], over_areas)  # The gradients of barycentric coordinates.
    toward_third = np.cross(over_areas, corners[:, 1] - corners[:, 0])
    slopes = (normals[:, 1] - normals[:, 0])[..., None] * toward_second[:, None]
    slopes += (normals[:, 2] - normals[:, 0])[..., None] * toward_third[:, None]
    offsets = normals[:, 0] - np.einsum("fik,fk->fi", slopes, corners[:, 0])
    return np.concatenate([slopes, offsets[..., None]], axis=2, dtype=np.float32)


@njit(**KERNEL)
def _find_extremes(vertices: Array, starts: Array, half_sizes: Array, directions: Array, extremes: Array) -> None:
    for part in range(len(half_sizes)):
        count = 0
        for d in range(len(directions)):
            x, y, z = (
                directions[d, 0] / half_sizes[part, 0],
                directions[d, 1] / half_sizes[part, 1],
                directions[d, 2] / half_sizes[part, 2],
            )
            best, farthest = 0, -1e30
            for v in range(starts[part], starts[part + 1]):
                reach = x * vertices[v, 0] + y * vertices[v, 1] + z * vertices[v, 2]
                if reach > farthest:
                    best, farthest = v, reach
            is_new = True
            for k in range(count):
                is_new &= extremes[part, k] != best
            if is_new:
                extremes[part, count] = best
                count += 1
