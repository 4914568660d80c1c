"""Which triangle each pixel sees, and how far off.

A pixel holds one integer: its inverse depth in the upper bits and its face in the lower, or 0 where it sees none.
The nearest face is then the largest value, and drawing a span needs no branch.
"""

import numpy as np
from numba import njit

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import NEAR, to_pixel
from groundtrip.sim.render.mesh import INLINED, KERNEL, Mesh

FACE_BITS = 24
FACE_MASK = 2**FACE_BITS - 1
STEPS = 2.0**24  # Of inverse depth, in each 1 / meter.
BEND = 0.2  # Pixels by which a drawn edge may stray from the curve that the lens makes of it.
_DEEPEST = 40  # Triangles that may wait to be split.


def camera_from_parts(mesh: Mesh, positions: Array, rotations: Array, view: Array) -> Array:
    """(P, 3, 4) each part's rotation and position in the camera's frame. `view` is `Camera.pose`."""
    poses = np.zeros((len(mesh.geoms), 3, 4))
    _compose(mesh.geoms, positions, rotations, view, poses)
    return poses


@njit(**KERNEL)
def _compose(geoms: Array, positions: Array, rotations: Array, view: Array, poses: Array) -> None:
    for part in range(len(geoms)):
        for row in range(3):
            for i in range(3):
                for column in range(3):
                    poses[part, row, column] += view[i, row] * rotations[geoms[part], 3 * i + column]
                poses[part, row, 3] += view[i, row] * (positions[geoms[part], i] - view[3, i])


def nearest_faces(mesh: Mesh, poses: Array, lens: Array, rays: Array) -> Array:
    """(H, W) for the parts at `poses` in the camera's frame."""
    hits = np.zeros(rays.shape[:2], np.int64)
    seen, cells = np.empty((2, len(mesh.vertices), 3)), np.empty((len(mesh.vertices), 2), np.int32)
    kept, stack = np.empty(len(mesh.faces) + 1, np.uint32), np.empty((_DEEPEST + 6, 3, 5))
    _draw_parts(mesh, poses, lens, rays, seen[0], seen[1], cells, kept, stack, hits)
    return hits


@njit(**KERNEL)
def _draw_parts(
    mesh: Mesh, poses: Array, lens: Array, rays: Array, local: Array, pixels: Array, cells: Array, kept: Array,
    stack: Array, hits: Array,
) -> None:  # fmt: skip
    height, width = hits.shape
    # No pixel looks farther out than this, at a depth of one.
    wide = 1.03 * max(rays[0, -1, 0], rays[height // 2, -1, 0]) + 1 / lens[0]
    high = 1.03 * max(rays[-1, 0, 1], rays[-1, width // 2, 1]) + 1 / lens[0]
    curvature = (3 * abs(lens[3]) + 3 * lens[5]) / lens[0]
    longest = np.sqrt(4 * BEND / max(curvature, 1e-18))  # Pixels. A longer edge is split, so that it bends.

    faces = mesh.faces
    for part in range(len(poses)):
        if _is_out_of_view(poses[part], mesh.centres[part], mesh.half_sizes[part], wide, high):
            continue
        first, last = np.uint64(mesh.vertex_starts[part]), np.uint64(mesh.vertex_starts[part + 1])
        least_depth, span = _project(mesh.vertices, first, last, poses[part], lens, local, pixels, cells)
        is_plain = least_depth >= NEAR and span < longest
        count = 0
        for f in range(np.uint64(mesh.face_starts[part]), np.uint64(mesh.face_starts[part + 1])):
            a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
            if is_plain or _is_straight(local, pixels, a, b, c, longest):
                kept[count] = f
                count += _may_cover(pixels, cells, a, b, c)
            elif _faces_camera(local, a, b, c):
                _fill_bent(local, a, b, c, np.uint32(f), lens, longest, wide, high, stack, hits)
        for k in range(count):
            face = kept[k]
            _fill(pixels, faces[face, 0], faces[face, 1], faces[face, 2], face, hits)


@njit(**INLINED)
def _is_out_of_view(pose: Array, centre: Array, half_size: Array, wide: float, high: float) -> bool:
    """Whether a part's bounding box lies wholly beyond one side of the view."""
    for axis in range(2):
        for sign in (-1.0, 1.0):
            slope = high if axis else wide
            outside = sign * pose[axis, 3] - slope * pose[2, 3]
            for k in range(3):
                along = sign * pose[axis, k] - slope * pose[2, k]
                outside += along * centre[k] - abs(along) * half_size[k]
            if outside > 0:
                return True
    return False


@njit(**INLINED)
def _project(
    vertices: Array, first: int, last: int, pose: Array, lens: Array, local: Array, pixels: Array, cells: Array
) -> tuple[float, float]:
    """Fill in each vertex in the camera's frame, its column, row and inverse depth, and the next pixel centre.

    Returns the least depth, and how many pixels the vertices span.
    """
    xx, xy, xz, x0 = pose[0, 0], pose[0, 1], pose[0, 2], pose[0, 3]
    yx, yy, yz, y0 = pose[1, 0], pose[1, 1], pose[1, 2], pose[1, 3]
    zx, zy, zz, z0 = pose[2, 0], pose[2, 1], pose[2, 2], pose[2, 3]
    width, height = 2 * lens[1], 2 * lens[2]
    least_depth = left = top = 1e9
    right = bottom = -1e9
    for v in range(first, last):
        p, q, r = vertices[v, 0], vertices[v, 1], vertices[v, 2]
        x, y, z = xx * p + xy * q + xz * r + x0, yx * p + yy * q + yz * r + y0, zx * p + zy * q + zz * r + z0
        column, row = to_pixel(x, y, z, lens)
        local[v, 0], local[v, 1], local[v, 2] = x, y, z
        pixels[v, 0], pixels[v, 1], pixels[v, 2] = column, row, 1 / max(z, NEAR)
        cells[v, 0] = np.ceil(min(max(column - 0.5, 0.0), width))
        cells[v, 1] = np.ceil(min(max(row - 0.5, 0.0), height))
        least_depth = min(least_depth, z)
        left, right, top, bottom = min(left, column), max(right, column), min(top, row), max(bottom, row)
    return least_depth, max(right - left, bottom - top)


@njit(**INLINED)
def _may_cover(pixels: Array, cells: Array, a: int, b: int, c: int) -> bool:
    """Whether a face looks at the camera, and has a pixel's centre within its bounds."""
    area = (pixels[b, 0] - pixels[a, 0]) * (pixels[c, 1] - pixels[a, 1])
    area -= (pixels[c, 0] - pixels[a, 0]) * (pixels[b, 1] - pixels[a, 1])
    has_column = (cells[a, 0] != cells[b, 0]) | (cells[a, 0] != cells[c, 0])
    has_row = (cells[a, 1] != cells[b, 1]) | (cells[a, 1] != cells[c, 1])
    return (area < 0) & has_column & has_row  # Rows count downward, so a front face has a negative area.


@njit(**INLINED)
def _faces_camera(local: Array, a: int, b: int, c: int) -> bool:
    volume = local[a, 0] * (local[b, 1] * local[c, 2] - local[b, 2] * local[c, 1])
    volume += local[a, 1] * (local[b, 2] * local[c, 0] - local[b, 0] * local[c, 2])
    volume += local[a, 2] * (local[b, 0] * local[c, 1] - local[b, 1] * local[c, 0])
    return volume < 0


@njit(**INLINED)
def _edge_length(pixels: Array, a: int, b: int) -> float:
    return max(abs(pixels[a, 0] - pixels[b, 0]), abs(pixels[a, 1] - pixels[b, 1]))


@njit(**INLINED)
def _is_straight(local: Array, pixels: Array, a: int, b: int, c: int, longest: float) -> bool:
    """Whether a face lies before the camera, and is too short for the lens to bend it."""
    length = max(_edge_length(pixels, a, b), _edge_length(pixels, b, c), _edge_length(pixels, c, a))
    return (length < longest) & (min(local[a, 2], local[b, 2], local[c, 2]) >= NEAR)


@njit(**INLINED)
def _fill_bent(
    local: Array, a: int, b: int, c: int, face: int, lens: Array, longest: float, wide: float, high: float,
    stack: Array, hits: Array,
) -> None:  # fmt: skip
    """Draw a face that is long, or that reaches behind the camera.

    A corner is its column, row and inverse depth, and its x and y at a depth of one. Whether an edge is split
    depends on that edge alone, so the faces on its two sides agree and leave no crack.
    """
    count = 0  # What lies before the camera has up to four corners. The fourth begins a second triangle.
    for p, q in ((a, b), (b, c), (c, a)):
        if local[p, 2] >= NEAR:
            nearness = 1 / local[p, 2]
            _set_corner(stack[count // 3], count % 3, local[p, 0] * nearness, local[p, 1] * nearness, nearness, lens)
            count += 1
        if (local[p, 2] >= NEAR) != (local[q, 2] >= NEAR):
            share = (NEAR - local[p, 2]) / (local[q, 2] - local[p, 2])
            x, y = local[p, 0] + share * (local[q, 0] - local[p, 0]), local[p, 1] + share * (local[q, 1] - local[p, 1])
            _set_corner(stack[count // 3], count % 3, x / NEAR, y / NEAR, 1 / NEAR, lens)
            count += 1
    for i in range(5):
        stack[1, 1, i], stack[1, 2, i] = stack[0, 0, i], stack[0, 2, i]
    waiting = max(count - 2, 0)
    while waiting:
        waiting -= 1
        piece = stack[waiting]
        if min(piece[0, 3], piece[1, 3], piece[2, 3]) > wide or max(piece[0, 3], piece[1, 3], piece[2, 3]) < -wide:
            continue
        if min(piece[0, 4], piece[1, 4], piece[2, 4]) > high or max(piece[0, 4], piece[1, 4], piece[2, 4]) < -high:
            continue
        start, length = 0, 0.0
        for k in range(3):
            if _edge_length(piece, k, (k + 1) % 3) > length:
                start, length = k, _edge_length(piece, k, (k + 1) % 3)
        if length < longest or waiting >= _DEEPEST:
            _fill(piece, np.uint32(0), np.uint32(1), np.uint32(2), face, hits)
            continue
        end, other = (start + 1) % 3, stack[waiting + 1]
        for k in range(3):
            for i in range(5):
                other[k, i] = piece[k, i]
        x, y = (piece[start, 3] + piece[end, 3]) / 2, (piece[start, 4] + piece[end, 4]) / 2
        nearness = (piece[start, 2] + piece[end, 2]) / 2
        _set_corner(piece, end, x, y, nearness, lens)
        _set_corner(other, start, x, y, nearness, lens)
        waiting += 2


@njit(**INLINED)
def _set_corner(corners: Array, k: int, x: float, y: float, nearness: float, lens: Array) -> None:
    corners[k, 0], corners[k, 1] = to_pixel(x, y, 1.0, lens)
    corners[k, 2], corners[k, 3], corners[k, 4] = nearness, x, y


@njit(**INLINED)
def _fill(pixels: Array, a: int, b: int, c: int, face: int, hits: Array) -> None:
    """Draw a straight triangle row by row. Its corners are sorted from the top."""
    a, b = (b, a) if pixels[b, 1] < pixels[a, 1] else (a, b)
    b, c = (c, b) if pixels[c, 1] < pixels[b, 1] else (b, c)
    a, b = (b, a) if pixels[b, 1] < pixels[a, 1] else (a, b)
    x0, x1, x2 = pixels[a, 0] - 0.5, pixels[b, 0] - 0.5, pixels[c, 0] - 0.5
    y0, y1, y2 = pixels[a, 1] - 0.5, pixels[b, 1] - 0.5, pixels[c, 1] - 0.5
    area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
    if abs(area) < 1e-9:
        return
    w0, w1, w2 = STEPS * pixels[a, 2], STEPS * (pixels[b, 2] - pixels[a, 2]), STEPS * (pixels[c, 2] - pixels[a, 2])
    across, down = (w1 * (y2 - y0) - w2 * (y1 - y0)) / area, (w2 * (x1 - x0) - w1 * (x2 - x0)) / area
    whole, upper, lower = (x2 - x0) / (y2 - y0), (x1 - x0) / (y1 - y0 + 1e-12), (x2 - x1) / (y2 - y1 + 1e-12)
    height, width = float(hits.shape[0]), float(hits.shape[1])
    step = np.int64(min(max(across, -1e10), 1e10)) << FACE_BITS
    y, bottom = np.ceil(max(y0, 0.0)), min(y2, height)
    while y < bottom:
        one = x0 + (y - y0) * whole
        other = x0 + (y - y0) * upper if y < y1 else x1 + (y - y1) * lower
        left, right = np.ceil(max(min(one, other), 0.0)), np.ceil(min(max(one, other), width))
        hit = (np.int64(w0 + down * (y - y0) + across * (left - x0)) << FACE_BITS) | np.int64(face)
        row = np.uint64(np.int64(y))
        while left < right:
            column = np.uint64(np.int64(left))
            hits[row, column] = max(hits[row, column], hit)
            hit += step
            left += 1.0
        y += 1.0
