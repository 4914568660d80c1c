"""Draw Gaussians through any of our cameras."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numba import njit

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import Camera, to_pixel
from groundtrip.sim.render.splats import tiles
from groundtrip.sim.render.splats.cloud import Splats

BLUR = 0.2  # Square pixels added to each, whose opacity is lowered to match.
NEAR = 0.01
MARGIN = 1.5  # Of the field of view. Farther out, a Gaussian's projection is no longer near linear.


@dataclass(frozen=True, eq=False)
class Layer:
    color: Array  # (H, W, 3) from 0 to 255, already weighted by its cover.
    cover: Array  # (H, W) from 0 to 1.
    solid: Array  # The cover of those that lie above the floor,
    depth: Array  # and their depth along the camera's axis.

    def over(self, behind: Array | float) -> Array:
        return np.asarray(self.color + (1 - self.cover[..., None]) * behind)


def draw(splats: Splats, camera: Camera, floor: float = -np.inf, threads: int = 1) -> Layer:
    """The camera is in the Gaussians' frame."""
    spread = MARGIN * np.abs(camera.rays()[[0, -1], [0, -1], :2]).max(axis=0)
    screen, depths = _project(splats.table, camera.pose.astype(np.float32), camera.lens, spread, max(floor, -1e9))
    image = blended(screen, tiles.binned(screen, depths, camera.size), camera.size, threads)
    red, green, blue, solid, depth, light = image[:, : camera.size[1], : camera.size[0]]
    return Layer(255 * np.dstack([red, green, blue]), 1 - light, solid, depth / np.maximum(solid, 1e-6))


def blended(screen: Array, bins: tiles.Bins, size: tuple[int, int], threads: int) -> Array:
    image = tiles.blank(size)
    with ThreadPoolExecutor(threads) as others:
        for first in range(1, threads):
            others.submit(tiles.blend, screen, bins, first, threads, image)
        tiles.blend(screen, bins, 0, threads, image)
    return image


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _project(table: Array, pose: Array, lens: Array, spread: Array, floor: float) -> tuple[Array, Array]:
    """The rows that `tiles` takes for those in view, and their depths."""
    screen, depths = np.empty((len(table), 6 + tiles.CHANNELS), np.float32), np.empty(len(table), np.float32)
    count = 0
    for n in range(len(table)):
        dx, dy, dz = table[n, 0] - pose[3, 0], table[n, 1] - pose[3, 1], table[n, 2] - pose[3, 2]
        x, y, z = _turned(pose, dx, dy, dz)
        if z < NEAR or abs(x) > spread[0] * z or abs(y) > spread[1] * z:
            continue
        column, row = to_pixel(x, y, z, lens)
        beside, below = to_pixel(x + 1e-3 * z, y, z, lens), to_pixel(x, y + 1e-3 * z, z, lens)
        u, v, per_depth = x / z, y / z, 1e3 / z
        xx, xy, yy = 0.0, 0.0, 0.0
        for axis in range(3):
            p, q, r = _turned(pose, table[n, 3 + axis], table[n, 6 + axis], table[n, 9 + axis])
            across, down = (p - u * r) * per_depth, (q - v * r) * per_depth
            wide = across * (beside[0] - column) + down * (below[0] - column)
            high = across * (beside[1] - row) + down * (below[1] - row)
            xx, xy, yy = xx + wide * wide, xy + wide * high, yy + high * high
        inverse = 1 / ((xx + BLUR) * (yy + BLUR) - xy * xy)
        opacity = table[n, 12] * np.sqrt(max((xx * yy - xy * xy) * inverse, 0.0))
        for k, value in enumerate((column, row, (yy + BLUR) * inverse, -xy * inverse, (xx + BLUR) * inverse, opacity)):
            screen[count, k] = value
        nearness = 1 / np.sqrt(dx * dx + dy * dy + dz * dz)
        for k in range(3):
            sheen = table[n, 16 + 3 * k] * dx + table[n, 17 + 3 * k] * dy + table[n, 18 + 3 * k] * dz
            screen[count, 6 + k] = max(table[n, 13 + k] + sheen * nearness, 0.0)
        screen[count, 9], screen[count, 10] = table[n, 2] > floor, z * (table[n, 2] > floor)
        depths[count] = z
        count += 1
    return screen[:count], depths[:count]


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _turned(pose: Array, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        x * pose[0, 0] + y * pose[1, 0] + z * pose[2, 0],
        x * pose[0, 1] + y * pose[1, 1] + z * pose[2, 1],
        x * pose[0, 2] + y * pose[1, 2] + z * pose[2, 2],
    )
