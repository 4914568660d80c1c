"""Color the pixels that see a face: its geom's color or texture, under the light and in the shadows."""

import numpy as np
from numba import njit

from groundtrip.arrays import Array
from groundtrip.sim.render.mesh import INLINED, KERNEL, Mesh
from groundtrip.sim.render.shadows import RECEIVING_HEIGHT, Shadows, cover_at
from groundtrip.sim.render.textures import Atlas
from groundtrip.sim.render.visibility import FACE_BITS, FACE_MASK, STEPS

DARKEST = 0.05  # The brightness of a face that no light reaches.
LEAST_GAIN, MOST_GAIN = 0.5, 1.5  # However far along the light's gradient a point lies.
GRAIN_CELLS = 500  # In a meter.


@njit(**KERNEL)
def shade(
    hits: Array, mesh: Mesh, poses: Array, rays: Array, view: Array, colors: Array, atlas: Atlas, grain: Array,
    light: Array, ambient: float, gradient: Array, shadows: Shadows, shadow: float, floor: float, lights: Array,
    color: Array, depth: Array, geoms: Array,
) -> None:  # fmt: skip
    """Fill in `color`, `depth` and `geoms` wherever `hits` holds a face.

    `poses` are the parts' in the camera's frame. `lights` is (P, 6) zeros, for each part's own light and its tint.
    """
    for part in range(len(poses)):
        geom = mesh.geoms[part]
        for i in range(3):
            lights[part, 3 + i] = colors[geom, i] / (atlas.means[geom, i] if atlas.sizes[geom] else 1.0)
            along = view[0, i] * light[0] + view[1, i] * light[1] + view[2, i] * light[2]
            for k in range(3):
                lights[part, k] += poses[part, i, k] * along
    strength = np.sqrt(light[0] ** 2 + light[1] ** 2 + light[2] ** 2)
    dimmest, brightest = max(ambient - strength, DARKEST), max(ambient + strength, DARKEST)
    gain_x = gain_y = gain_z = 0.0  # The gradient, in the camera's frame.
    gain_at_camera = 1 + gradient[3]
    for i in range(3):
        gain_x += gradient[i] * view[i, 0]
        gain_y += gradient[i] * view[i, 1]
        gain_z += gradient[i] * view[i, 2]
        gain_at_camera += gradient[i] * view[3, i]
    normals, face_parts, sides, part_geoms = mesh.normals, mesh.face_parts, mesh.sides, mesh.geoms
    centres, half_sizes = mesh.centres, mesh.half_sizes
    texels, starts, sizes = atlas.texels, atlas.starts, atlas.sizes

    for row in range(hits.shape[0]):
        for column in range(hits.shape[1]):
            hit = hits[row, column]
            if hit <= FACE_MASK:
                continue
            face = np.uint64(hit & FACE_MASK)
            part = face_parts[face]
            owner = np.uint64(part_geoms[part])
            z = STEPS / (hit >> FACE_BITS)
            x, y = z * rays[row, column, 0], z * rays[row, column, 1]
            p, q, r = _in_part(poses, part, x, y, z)

            brightness = ambient
            for k in range(3):
                brightness += lights[part, k] * _normal(normals, face, k, p, q, r)
            brightness = min(max(brightness, dimmest), brightest)
            gain = gain_at_camera + gain_x * x + gain_y * y + gain_z * z
            brightness *= min(max(gain, LEAST_GAIN), MOST_GAIN)
            height = view[3, 2] + view[2, 0] * x + view[2, 1] * y + view[2, 2] * z - floor
            if shadow > 0 and height < RECEIVING_HEIGHT:
                world_x = view[3, 0] + view[0, 0] * x + view[0, 1] * y + view[0, 2] * z
                world_y = view[3, 1] + view[1, 0] * x + view[1, 1] * y + view[1, 2] * z
                brightness *= 1 - shadow * cover_at(shadows, world_x, world_y, max(height, 0.0))
            if len(grain):  # Two mixes of the coordinates, so that no face gets stripes alone.
                across, along = int(GRAIN_CELLS * (1 + p + 0.7 * r)), int(GRAIN_CELLS * (1 + q - 0.7 * r))
                brightness *= grain[across % len(grain), along % len(grain)]

            red = green = blue = 1.0
            if sizes[owner]:
                u, v = _on_side(centres, half_sizes, part, sides[face], p, q, r)
                size = sizes[owner]
                red, green, blue = _texel(texels, starts[owner] + sides[face] * size * size, size, u, v)
            color[row, column, 0] = np.int32(min(red * lights[part, 3] * brightness + 0.5, 255.0))
            color[row, column, 1] = np.int32(min(green * lights[part, 4] * brightness + 0.5, 255.0))
            color[row, column, 2] = np.int32(min(blue * lights[part, 5] * brightness + 0.5, 255.0))
            depth[row, column] = z
            geoms[row, column] = owner


@njit(**INLINED)
def _normal(normals: Array, face: int, k: int, p: float, q: float, r: float) -> float:
    return normals[face, k, 0] * p + normals[face, k, 1] * q + normals[face, k, 2] * r + normals[face, k, 3]


@njit(**INLINED)
def _in_part(poses: Array, part: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    x, y, z = x - poses[part, 0, 3], y - poses[part, 1, 3], z - poses[part, 2, 3]
    return (
        poses[part, 0, 0] * x + poses[part, 1, 0] * y + poses[part, 2, 0] * z,
        poses[part, 0, 1] * x + poses[part, 1, 1] * y + poses[part, 2, 1] * z,
        poses[part, 0, 2] * x + poses[part, 1, 2] * y + poses[part, 2, 2] * z,
    )


@njit(**INLINED)
def _on_side(
    centres: Array, half_sizes: Array, part: int, side: int, p: float, q: float, r: float
) -> tuple[float, float]:
    """Where a point lies on one side of its part's bounding box, from 0 to 1 each way."""
    p = (p - centres[part, 0]) / half_sizes[part, 0]
    q = (q - centres[part, 1]) / half_sizes[part, 1]
    r = (r - centres[part, 2]) / half_sizes[part, 2]
    u, v = (q, r) if side < 2 else (r, p) if side < 4 else (p, q)
    return min(max(0.5 * u + 0.5, 0.0), 0.9999), min(max(0.5 * v + 0.5, 0.0), 0.9999)


@njit(**INLINED)
def _texel(texels: Array, start: int, size: int, u: float, v: float) -> tuple[float, float, float]:
    """Bilinear. The outermost texels lie on the side's edges."""
    u, v = u * (size - 1), v * (size - 1)
    row, column = int(u), int(v)
    u, v = u - row, v - column
    first = start + row * size + column
    a, b, c, d = np.uint64(first), np.uint64(first + 1), np.uint64(first + size), np.uint64(first + size + 1)
    wa, wb, wc, wd = (1 - u) * (1 - v), (1 - u) * v, u * (1 - v), u * v
    return (
        wa * texels[a, 0] + wb * texels[b, 0] + wc * texels[c, 0] + wd * texels[d, 0],
        wa * texels[a, 1] + wb * texels[b, 1] + wc * texels[c, 1] + wd * texels[d, 1],
        wa * texels[a, 2] + wb * texels[b, 2] + wc * texels[c, 2] + wd * texels[d, 2],
    )


@njit(**KERNEL)
def describe(
    hits: Array, mesh: Mesh, poses: Array, rays: Array, rotations: Array,
    geoms: Array, normals: Array, sides: Array, places: Array, depth: Array,
) -> None:  # fmt: skip
    """Fill in what `shade` would use: the geom, the normal in the world, and the side and place in the texture."""
    for row in range(hits.shape[0]):
        for column in range(hits.shape[1]):
            if hits[row, column] <= FACE_MASK:
                continue
            face = np.uint64(hits[row, column] & FACE_MASK)
            part = mesh.face_parts[face]
            geom = mesh.geoms[part]
            z = STEPS / (hits[row, column] >> FACE_BITS)
            p, q, r = _in_part(poses, part, z * rays[row, column, 0], z * rays[row, column, 1], z)
            for k in range(3):
                normal = min(max(_normal(mesh.normals, face, k, p, q, r), -1.0), 1.0)
                for i in range(3):
                    normals[row, column, i] += rotations[geom, 3 * i + k] * normal
            geoms[row, column], sides[row, column], depth[row, column] = geom, mesh.sides[face], z
            place = _on_side(mesh.centres, mesh.half_sizes, part, mesh.sides[face], p, q, r)
            places[row, column, 0], places[row, column, 1] = place
