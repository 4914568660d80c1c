"""Draw triangles with no display, GPU or system package: color, depth and segmentation, with a ground shadow."""

from dataclasses import dataclass, field

import numpy as np
from numba import njit

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import NEAR, Camera, to_pixel
from groundtrip.sim.render.shapes import Triangles
from groundtrip.sim.render.surroundings import Dome, paint_dome, paint_floor

_COMPILED = {"cache": True, "nogil": True, "fastmath": True, "error_model": "numpy"}


@dataclass(frozen=True, eq=False)
class Lighting:
    """A face's color is its geom's, times `ambient` plus the part of `light` that lies along its normal."""

    light: Array = field(default_factory=lambda: np.array([0.1, -0.11, 0.28]))
    ambient: float = 0.68
    shadow: float = 0.18  # The share of the floor's light that a shadow takes.


@dataclass(frozen=True, eq=False)
class Surfaces:
    colors: Array  # (G, 3) from 0 to 255.
    backdrop: Array  # (H, W, 3) what a fixed camera sees of the empty scene, or a floor's texture seen from above.
    floor: float
    is_floor: bool = False  # Whether `backdrop` is such a texture. Its first pixel also colors the sky.
    grain: Array | None = None  # A square tile of brightness factors, 2 mm a cell, laid over every geom.
    dome: Dome | None = None  # With one, `backdrop` is its texture.


@dataclass(frozen=True, eq=False)
class Picture:
    color: Array  # (H, W, 3) bytes.
    depth: Array  # (H, W) meters along the camera's axis; 0 where no geom is.
    geoms: Array  # (H, W) which geom each pixel shows; -1 for none.


def background(camera: Camera, surfaces: Surfaces) -> Array:
    if surfaces.dome:
        return paint_dome(camera, surfaces.dome, surfaces.backdrop)
    if surfaces.is_floor:
        return paint_floor(camera, surfaces.floor, surfaces.backdrop)
    return surfaces.backdrop.copy()


def render(
    camera: Camera, shapes: Triangles, positions: Array, rotations: Array, surfaces: Surfaces, lighting: Lighting
) -> Picture:
    """`positions` (G, 3) and `rotations` (G, 9) place each geom in the world."""
    width, height = camera.size
    depth, geoms = np.zeros((height, width), np.float32), np.full((height, width), -1, np.int16)
    picture, view = Picture(background(camera, surfaces), depth, geoms), camera.pose
    world = _placed(shapes.vertices, shapes.owners, positions, rotations)
    sun = (lighting.light, lighting.ambient, lighting.shadow, surfaces.floor)
    _draw(
        world,
        shapes.faces,
        shapes.owners,
        surfaces.colors,
        view,
        camera.lens,
        sun,
        picture.color,
        picture.depth,
        picture.geoms,
    )
    if surfaces.grain is not None:
        _roughen(picture.color, picture.depth, picture.geoms, camera.rays(), view, positions, rotations, surfaces.grain)
    return picture


@njit(**_COMPILED)
def _placed(vertices: Array, owners: Array, positions: Array, rotations: Array) -> Array:
    world = np.empty_like(vertices)
    for v in range(len(vertices)):
        g = owners[v]
        for k in range(3):
            world[v, k] = positions[g, k]
            for i in range(3):
                world[v, k] += rotations[g, 3 * k + i] * vertices[v, i]
    return world


@njit(**_COMPILED)
def _seen(world: Array, view: Array, lens: Array) -> Array:
    """Each point in the camera's frame, then its column, row and inverse depth."""
    seen = np.empty((len(world), 6))
    for v in range(len(world)):
        for k in range(3):
            seen[v, k] = 0.0
            for i in range(3):
                seen[v, k] += (world[v, i] - view[3, i]) * view[i, k]
        seen[v, 3], seen[v, 4] = to_pixel(seen[v, 0], seen[v, 1], seen[v, 2], lens)
        seen[v, 5] = 1 / max(seen[v, 2], NEAR)
    return seen


@njit(**_COMPILED)
def _draw(
    world: Array, faces: Array, owners: Array, colors: Array, view: Array, lens: Array,
    sun: tuple[Array, float, float, float], color: Array, depth: Array, geoms: Array,
) -> None:  # fmt: skip
    light, ambient, shadow, floor = sun
    nearest, shaded = np.full(depth.shape, -1, np.int32), np.full(depth.shape, -1, np.int32)
    if shadow > 0:
        flat = world.copy()
        for v in range(len(flat)):
            reach = (flat[v, 2] - floor) / max(light[2], 0.5 * np.hypot(light[0], light[1]), 1e-6)
            flat[v, 0], flat[v, 1], flat[v, 2] = flat[v, 0] - reach * light[0], flat[v, 1] - reach * light[1], floor
        _rasterize(_seen(flat, view, lens), faces, lens, shaded, depth)
        depth[:] = 0
    _rasterize(_seen(world, view, lens), faces, lens, nearest, depth)
    brightness = np.full(len(faces), -1.0)
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            f = nearest[row, column]
            if f >= 0:
                if brightness[f] < 0:
                    brightness[f] = max(ambient + _facing(world, faces[f, 0], faces[f, 1], faces[f, 2], light), 0.05)
                geoms[row, column], depth[row, column] = owners[faces[f, 0]], 1 / depth[row, column]
                for k in range(3):
                    color[row, column, k] = min(colors[owners[faces[f, 0]], k] * brightness[f], 255)
            elif shaded[row, column] >= 0:
                for k in range(3):
                    color[row, column, k] *= 1 - shadow


@njit(forceinline=True, **_COMPILED)
def _facing(world: Array, a: int, b: int, c: int, light: Array) -> float:
    ux, uy, uz = world[b, 0] - world[a, 0], world[b, 1] - world[a, 1], world[b, 2] - world[a, 2]
    vx, vy, vz = world[c, 0] - world[a, 0], world[c, 1] - world[a, 1], world[c, 2] - world[a, 2]
    x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
    return (x * light[0] + y * light[1] + z * light[2]) / (np.sqrt(x * x + y * y + z * z) + 1e-18)


@njit(**_COMPILED)
def _rasterize(seen: Array, faces: Array, lens: Array, nearest: Array, nearness: Array) -> None:
    cut = np.empty((4, 6))
    for f in range(len(faces)):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        if min(seen[a, 2], seen[b, 2], seen[c, 2]) >= NEAR:
            _fill(seen, a, b, c, f, nearest, nearness)
            continue
        count = 0  # Cut off what lies behind the camera, which leaves up to four corners.
        for k in range(3):
            p, q = faces[f, k], faces[f, (k + 1) % 3]
            if seen[p, 2] >= NEAR:
                cut[count] = seen[p]
                count += 1
            if (seen[p, 2] >= NEAR) != (seen[q, 2] >= NEAR):
                share = (NEAR - seen[p, 2]) / (seen[q, 2] - seen[p, 2])
                x, y = seen[p, 0] + share * (seen[q, 0] - seen[p, 0]), seen[p, 1] + share * (seen[q, 1] - seen[p, 1])
                cut[count, 3], cut[count, 4] = to_pixel(x, y, NEAR, lens)
                cut[count, 5] = 1 / NEAR
                count += 1
        for k in range(2, count):
            _fill(cut, 0, k - 1, k, f, nearest, nearness)


@njit(forceinline=True, **_COMPILED)
def _fill(seen: Array, a: int, b: int, c: int, face: int, nearest: Array, nearness: Array) -> None:
    x0, y0, x1, y1, x2, y2 = seen[a, 3], seen[a, 4], seen[b, 3], seen[b, 4], seen[c, 3], seen[c, 4]
    area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
    top, bottom = max(int(np.ceil(min(y0, y1, y2) - 0.5)), 0), min(int(np.ceil(max(y0, y1, y2) - 0.5)), len(nearest))
    if area < -1e-9 and top < bottom:  # Rows count downward, so a front face has a negative area.
        w0, w1, w2 = seen[a, 5], seen[b, 5] - seen[a, 5], seen[c, 5] - seen[a, 5]
        across, down = (w1 * (y2 - y0) - w2 * (y1 - y0)) / area, (w2 * (x1 - x0) - w1 * (x2 - x0)) / area
        for row in range(top, bottom):
            y, left, right = row + 0.5, 1e9, -1e9
            for xa, ya, xb, yb in ((x0, y0, x1, y1), (x1, y1, x2, y2), (x2, y2, x0, y0)):
                if (ya <= y) != (yb <= y):
                    x = xa + (y - ya) * (xb - xa) / (yb - ya)
                    left, right = min(left, x), max(right, x)
            start = w0 + down * (y - y0) + across * (0.5 - x0)
            for column in range(max(int(np.ceil(left - 0.5)), 0), min(int(np.ceil(right - 0.5)), nearest.shape[1])):
                near = start + across * column
                if near > nearness[row, column]:
                    nearness[row, column], nearest[row, column] = near, face


@njit(**_COMPILED)
def _roughen(
    color: Array, depth: Array, geoms: Array, rays: Array, view: Array, positions: Array, rotations: Array, grain: Array
) -> None:
    for row in range(color.shape[0]):
        for column in range(color.shape[1]):
            g = geoms[row, column]
            if g >= 0:
                u = v = 1.0  # Two mixes of the point's coordinates in its geom, so that no face gets stripes alone.
                for i in range(3):
                    along = view[i, 0] * rays[row, column, 0] + view[i, 1] * rays[row, column, 1] + view[i, 2]
                    offset = view[3, i] + depth[row, column] * along - positions[g, i]
                    u += offset * (rotations[g, 3 * i] + 0.7 * rotations[g, 3 * i + 2])
                    v += offset * (rotations[g, 3 * i + 1] - 0.7 * rotations[g, 3 * i + 2])
                for k in range(3):
                    color[row, column, k] = min(
                        color[row, column, k] * grain[int(500 * u) % len(grain), int(500 * v) % len(grain)], 255
                    )


@njit(**_COMPILED)
def add_sensor_noise(color: Array, gains: Array, blur: float, noise: Array) -> Array:
    """What a sensor makes of a picture: blur of a deviation up to 0.8 pixels, each channel's gain, and added noise."""
    side, height, width = min(blur * blur / 2, 1 / 3), color.shape[0], 3 * color.shape[1]
    rows, result, line = (
        color.reshape(height, width),
        np.empty((height, width), np.uint8),
        np.empty(width + 6, np.float32),
    )
    factors, speckle = np.empty(width, np.float32), noise.reshape(height, width)
    for i in range(width):
        factors[i] = gains[i % 3]
    outer, inner = np.float32(side), np.float32(1 - 2 * side)
    for row in range(height):
        above, here, below = rows[max(row - 1, 0)], rows[row], rows[min(row + 1, height - 1)]
        for i in range(width):
            line[i + 3] = outer * (np.float32(above[i]) + np.float32(below[i])) + inner * np.float32(here[i])
        line[:3], line[-3:] = line[3:6], line[-6:-3]
        for i in range(width):
            value = factors[i] * (outer * (line[i] + line[i + 6]) + inner * line[i + 3]) + speckle[row, i]
            result[row, i] = min(max(value + np.float32(0.5), np.float32(0)), np.float32(255))
    return result.reshape(color.shape)
