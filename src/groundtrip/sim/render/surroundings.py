"""What a moving camera sees behind things: the table, and the room around it."""

from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from groundtrip.arrays import Array, about_z
from groundtrip.sim.render.camera import Camera

FLOOR_EXTENT = 0.8  # A flat floor's texture reaches this far from the base, each way.
_COMPILED = {"cache": True, "nogil": True, "fastmath": True, "error_model": "numpy"}


@dataclass(frozen=True, eq=False)
class Dome:
    """The table's plane, closed by half a sphere on which the room is painted.

    Its texture is a square panorama from `eye`, in Lambert's equal-area projection. The middle looks straight down
    and the rim straight up, so the table is sharpest where the work is done.
    """

    eye: Array  # (3,) over the middle of the work, in the base's frame.
    table: float  # The plane's height.
    radius: float
    turn: float = 0.0  # Radians about the vertical through `eye`.

    def varied(self, rng: np.random.Generator, width: float) -> "Dome":
        """At a `width` of 1 the table and the room move by about 5 mm and 1°."""
        shift = np.append(rng.normal(0, 0.005, 2), 0.0)
        return replace(self, eye=self.eye + width * shift, turn=self.turn + width * rng.normal(0, np.radians(1.0)))

    def fits(self, texture: Array | None) -> bool:
        """Whether it can be drawn with this texture."""
        if texture is None or not 2 <= texture.shape[0] == texture.shape[1] or self.eye.shape != (3,):
            return False
        return bool(np.isfinite([*self.eye, self.turn]).all() and 0 < self.eye[2] - self.table < self.radius < 100)

    def points(self, side: int) -> Array:
        """(side, side, 3) the place of each texel, in the base's frame."""
        flat = (np.indices((side, side)).transpose(1, 2, 0) + 0.5) * 2 / side - 1
        squared = np.minimum((flat**2).sum(axis=2, keepdims=True), 1.0)
        rays = np.concatenate([2 * flat * np.sqrt(1 - squared), 2 * squared - 1], axis=2) @ about_z(self.turn).T
        height, rise = self.eye[2] - self.table, rays[..., 2]
        to_sphere = np.sqrt((height * rise) ** 2 + self.radius**2 - height**2) - height * rise
        to_table = height / np.maximum(-rise, 1e-9)
        return np.asarray(self.eye + np.minimum(to_sphere, to_table)[..., None] * rays)


def paint_dome(camera: Camera, dome: Dome, texture: Array) -> Array:
    """(H, W, 3) the empty scene, from a camera in the base's frame."""
    dome_from_base = about_z(-dome.turn)
    position = dome_from_base @ (camera.position - [*dome.eye[:2], dome.table])
    color = np.empty((*camera.size[::-1], 3), np.uint8)
    rotation = dome_from_base @ camera.rotation
    _paint_dome(color, camera.rays(), position, rotation, float(dome.eye[2] - dome.table), float(dome.radius), texture)
    return color


def paint_floor(camera: Camera, height: float, texture: Array) -> Array:
    """The same for a flat texture seen from above. Its first pixel colors all that lies beyond it."""
    color = np.empty((*camera.size[::-1], 3), np.uint8)
    _paint_floor(color, camera.rays(), camera.pose, texture, height)
    return color


@njit(**_COMPILED)
def _paint_dome(
    color: Array, rays: Array, position: Array, rotation: Array, eye: float, radius: float, texture: Array
) -> None:
    """The origin is on the table, `eye` meters under the panorama's viewpoint."""
    real = np.float32  # Single precision lets the first loop over a row run in vector registers.
    px, py, pz, height = real(position[0]), real(position[1]), real(max(position[2], 1e-3)), real(eye)
    inside = real(max(radius**2 - (position**2).sum(), 1e-3))
    axes, half, last = rotation.astype(real), real(len(texture) / 2), real(len(texture) - 1.01)
    across, down = np.empty(color.shape[1], real), np.empty(color.shape[1], real)
    for row in range(color.shape[0]):
        for column in range(color.shape[1]):
            u, v = real(rays[row, column, 0]), real(rays[row, column, 1])
            dx = axes[0, 0] * u + axes[0, 1] * v + axes[0, 2]
            dy = axes[1, 0] * u + axes[1, 1] * v + axes[1, 2]
            dz = axes[2, 0] * u + axes[2, 1] * v + axes[2, 2]
            length, along = dx * dx + dy * dy + dz * dz, px * dx + py * dy + pz * dz
            reach = min((np.sqrt(along * along + length * inside) - along) / length, pz / max(-dz, real(1e-6)))
            x, y, z = px + reach * dx, py + reach * dy, pz + reach * dz - height
            distance = np.sqrt(x * x + y * y + z * z)
            scale = half / np.sqrt(max((distance + distance) * (distance - z), real(1e-9)))
            down[column] = min(max(half - real(0.5) + scale * x, real(0)), last)
            across[column] = min(max(half - real(0.5) + scale * y, real(0)), last)
        for column in range(color.shape[1]):
            _blend(color, row, column, texture, down[column], across[column])


@njit(**_COMPILED)
def _paint_floor(color: Array, rays: Array, view: Array, texture: Array, floor: float) -> None:
    cells = len(texture)
    for row in range(color.shape[0]):
        for column in range(color.shape[1]):
            u, v = rays[row, column, 0], rays[row, column, 1]
            fall, x, y = view[2, 0] * u + view[2, 1] * v + view[2, 2], 0.0, 0.0
            if fall < -1e-6:
                reach = (floor - view[3, 2]) / fall
                x = (view[3, 0] + reach * (view[0, 0] * u + view[0, 1] * v + view[0, 2])) / FLOOR_EXTENT
                y = (view[3, 1] + reach * (view[1, 0] * u + view[1, 1] * v + view[1, 2])) / FLOOR_EXTENT
                x, y = (x + 1) * cells / 2 - 0.5, (y + 1) * cells / 2 - 0.5
            if not (0 <= x < cells - 1 and 0 <= y < cells - 1):
                x = y = 0.0
            i, j = int(x), int(y)
            for k in range(3):
                near = texture[i, j, k] * (j + 1 - y) + texture[i, j + 1, k] * (y - j)
                far = texture[i + 1, j, k] * (j + 1 - y) + texture[i + 1, j + 1, k] * (y - j)
                color[row, column, k] = near + (x - i) * (far - near)


@njit(inline="always", **_COMPILED)
def _blend(color: Array, row: int, column: int, texture: Array, down: float, across: float) -> None:
    """Bilinear, in 256ths of a texel."""
    i, j = np.uint32(down), np.uint32(across)
    below, beside = i + np.uint32(1), j + np.uint32(1)
    lower, right = int(256 * down) & 255, int(256 * across) & 255
    for k in range(3):
        top = texture[i, j, k] * (256 - right) + texture[i, beside, k] * right
        bottom = texture[below, j, k] * (256 - right) + texture[below, beside, k] * right
        color[row, column, k] = (top * (256 - lower) + bottom * lower + 32768) >> 16
