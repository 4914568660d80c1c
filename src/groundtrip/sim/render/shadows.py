"""Soft shadows on the table, and on what lies near it.

A shadow blurs with its caster's height. So the parts are sorted into layers by height. Each layer is a small map of
the table, on which the parts' outlines are drawn along the light and then blurred.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from groundtrip.arrays import Array
from groundtrip.sim.render.mesh import INLINED, KERNEL, Mesh

HEIGHTS = (0.02, 0.07, 0.245, 0.8575)  # Of the layers above the table, in meters.
RECEIVING_HEIGHT = 0.1  # No shadow falls on anything higher.
_RATIO = HEIGHTS[1] / HEIGHTS[0]
_CELLS = 112  # The most along a map's side, without its margin.
_MARGIN = 6
_FINEST = 0.003
_FARTHEST = 5.0  # Parts that are farther from the base have been put out of sight.


class Shadows(NamedTuple):
    """The maps lie one after another in `cover`, from 0 in the light to 1 in full shadow."""

    cover: Array
    grids: Array  # (layers, 6) the first cell's x and y, cells in a meter, rows, columns, and where the map begins.
    slant_x: float  # Meters toward the light for each meter of height.
    slant_y: float


def cast(mesh: Mesh, positions: Array, rotations: Array, floor: float, slant: Array, softness: float) -> Shadows:
    """`softness` is the deviation of the blur, in meters for each meter of height."""
    (parts, most), (slant_x, slant_y) = mesh.extremes.shape, map(float, slant)
    spots, counts, levels = np.empty((parts, 2 * most, 2)), np.zeros(parts, np.int64), np.zeros(parts)
    _find_outlines(mesh, positions, rotations, floor, slant_x, slant_y, np.empty((most, 2)), spots, counts, levels)
    grids = np.zeros((len(HEIGHTS), 6))
    size = _lay_out_grids(spots, counts, levels, softness, grids)
    cover, spare = np.zeros((2, size), np.float32)
    _draw_layers(spots, counts, levels, softness, grids, np.empty((_CELLS + 2 * _MARGIN + 3, 2)), spare, cover)
    return Shadows(cover, grids, slant_x, slant_y)


@njit(**KERNEL)
def _lay_out_grids(spots: Array, counts: Array, levels: Array, softness: float, grids: Array) -> int:
    """Fill in `grids`, and return the number of cells in all."""
    size = 0
    for layer in range(len(HEIGHTS)):
        low_x = low_y = 1e9
        high_x = high_y = -1e9
        for part in range(len(counts)):
            for k in range(counts[part] if abs(levels[part] - layer) < 1 else 0):
                low_x, high_x = min(low_x, spots[part, k, 0]), max(high_x, spots[part, k, 0])
                low_y, high_y = min(low_y, spots[part, k, 1]), max(high_y, spots[part, k, 1])
        if low_x < high_x:
            cell = max(softness * HEIGHTS[layer] / 2.5, _FINEST, max(high_x - low_x, high_y - low_y) / _CELLS)
            rows = int((high_x - low_x) / cell) + 2 * _MARGIN + 2
            columns = int((high_y - low_y) / cell) + 2 * _MARGIN + 2
            grids[layer, 0] = (np.floor(low_x / cell) - _MARGIN) * cell  # Whole cells, so that no edge crawls.
            grids[layer, 1] = (np.floor(low_y / cell) - _MARGIN) * cell
            grids[layer, 2], grids[layer, 3], grids[layer, 4], grids[layer, 5] = 1 / cell, rows, columns, size
            size += rows * columns
    return size


@njit(**KERNEL)
def _draw_layers(
    spots: Array, counts: Array, levels: Array, softness: float, grids: Array, ends: Array, spare: Array, cover: Array
) -> None:
    for layer in range(len(HEIGHTS)):
        rows, columns, start = int(grids[layer, 3]), int(grids[layer, 4]), int(grids[layer, 5])
        if rows:
            own = cover[start : start + rows * columns]
            for part in range(len(counts)):
                if counts[part] and abs(levels[part] - layer) < 1:
                    _draw_outline(spots[part], counts[part], grids[layer], 1 - abs(levels[part] - layer), ends, own)
            deviation = max(softness * HEIGHTS[layer] * grids[layer, 2], 0.6)
            _blur(own, np.int64(1), deviation, spare[: len(own)])
            _blur(spare[: len(own)], columns, deviation, own)


@njit(**KERNEL)
def _find_outlines(
    mesh: Mesh, positions: Array, rotations: Array, floor: float, slant_x: float, slant_y: float, points: Array,
    spots: Array, counts: Array, levels: Array,
) -> None:  # fmt: skip
    """Fill in the corners of each part's convex shadow, how many they are, and the part's place among the layers."""
    for part in range(len(counts)):
        position, rotation = positions[mesh.geoms[part]], rotations[mesh.geoms[part]]
        count, lowest, highest = np.int64(0), 1e9, -1e9
        while mesh.extremes[part, count] >= 0:
            vertex = mesh.vertices[mesh.extremes[part, count]]
            x, y, z = position[0], position[1], position[2]
            for i in range(3):
                x, y, z = x + rotation[i] * vertex[i], y + rotation[3 + i] * vertex[i], z + rotation[6 + i] * vertex[i]
            height = max(z - floor, 0.0)
            points[count, 0], points[count, 1] = x - height * slant_x, y - height * slant_y
            lowest, highest = min(lowest, height), max(highest, height)
            count += 1
        if 0.002 < highest < _FARTHEST:
            counts[part] = _convex_hull(points, count, spots[part])
            level = np.log(max((lowest + highest) / 2, HEIGHTS[0]) / HEIGHTS[0]) / np.log(_RATIO)
            levels[part] = min(level, len(HEIGHTS) - 1)


@njit(**INLINED)
def _convex_hull(points: Array, count: int, hull: Array) -> int:
    """Andrew's monotone chain. The first corner is repeated at the end."""
    for i in range(1, count):
        x, y, k = points[i, 0], points[i, 1], i
        while k and (points[k - 1, 0] > x or (points[k - 1, 0] == x and points[k - 1, 1] > y)):
            points[k, 0], points[k, 1] = points[k - 1, 0], points[k - 1, 1]
            k -= 1
        points[k, 0], points[k, 1] = x, y
    size, least = 0, 2
    for step in range(2 * count - 1):
        i = step if step < count else 2 * count - 2 - step
        least = size + 1 if step == count else least
        while size >= least:
            turn = (hull[size - 1, 0] - hull[size - 2, 0]) * (points[i, 1] - hull[size - 2, 1])
            turn -= (hull[size - 1, 1] - hull[size - 2, 1]) * (points[i, 0] - hull[size - 2, 0])
            if turn > 0:
                break
            size -= 1
        hull[size, 0], hull[size, 1] = points[i, 0], points[i, 1]
        size += 1
    return size


@njit(**INLINED)
def _draw_outline(corners: Array, count: int, grid: Array, weight: float, ends: Array, cover: Array) -> None:
    top, bottom = len(ends), 0
    for k in range(count):
        row = int(np.ceil((corners[k, 0] - grid[0]) * grid[2]))
        top, bottom = min(top, row), max(bottom, row)
    for row in range(top, bottom):
        ends[row, 0], ends[row, 1] = 1e9, -1e9
    for k in range(count - 1):
        xa, ya = (corners[k, 0] - grid[0]) * grid[2], (corners[k, 1] - grid[1]) * grid[2]
        xb, yb = (corners[k + 1, 0] - grid[0]) * grid[2], (corners[k + 1, 1] - grid[1]) * grid[2]
        for row in range(int(np.ceil(min(xa, xb))), int(np.ceil(max(xa, xb)))):
            y = ya + (row - xa) * (yb - ya) / (xb - xa)
            ends[row, 0], ends[row, 1] = min(ends[row, 0], y), max(ends[row, 1], y)
    for row in range(top, bottom):
        for column in range(int(np.ceil(ends[row, 0])), int(np.ceil(ends[row, 1]))):
            cell = np.uint64(row * int(grid[4]) + column)
            cover[cell] = max(cover[cell], weight)


@njit(**INLINED)
def _blur(sharp: Array, stride: int, deviation: float, blurred: Array) -> None:
    """A Gaussian along one axis. The margins are empty, so the map can be treated as one long row."""
    reach = min(int(2.2 * deviation + 0.5), _MARGIN - 1)
    total = 0.0
    for shift in range(-reach, reach + 1):
        total += np.exp(-0.5 * (shift / deviation) ** 2)
    for cell in range(len(blurred)):
        blurred[cell] = 0
    for shift in range(-reach, reach + 1):
        weight = np.float32(np.exp(-0.5 * (shift / deviation) ** 2) / total)
        source, target = sharp[max(shift * stride, 0) :], blurred[max(-shift * stride, 0) :]
        for cell in range(min(len(source), len(target))):
            target[cell] += weight * source[cell]


@njit(**INLINED)
def cover_at(shadows: Shadows, x: float, y: float, height: float) -> float:
    """How much of the light is hidden from a point at some height above the table. Only higher layers hide it."""
    x, y = x - height * shadows.slant_x, y - height * shadows.slant_y
    grids, cover, total = shadows.grids, shadows.cover, 0.0
    for layer in range(len(HEIGHTS)):
        u, v = (x - grids[layer, 0]) * grids[layer, 2], (y - grids[layer, 1]) * grids[layer, 2]
        share = min(2 - 2 * height / min(0.7 * HEIGHTS[layer], RECEIVING_HEIGHT), 1.0)
        if share > 0 and 0 < u < grids[layer, 3] - 1 and 0 < v < grids[layer, 4] - 1:
            row, column, columns = int(u), int(v), int(grids[layer, 4])
            cell = int(grids[layer, 5]) + row * columns + column
            near = cover[cell] + (v - column) * (cover[cell + 1] - cover[cell])
            far = cover[cell + columns] + (v - column) * (cover[cell + columns + 1] - cover[cell + columns])
            total += share * (near + (u - row) * (far - near))
    return min(total, 1.0)


def table_cover(shadows: Shadows, rays: Array, view: Array, floor: float, step: int) -> Array:
    """The cover of the table where every `step`th pixel looks, with one more row and column than the picture needs."""
    cover = np.zeros([(side - 1) // step + 2 for side in rays.shape[:2]], np.float32)
    _sample_table(shadows, rays, view, floor, step, cover)
    return cover


@njit(**KERNEL)
def _sample_table(shadows: Shadows, rays: Array, view: Array, floor: float, step: int, cover: Array) -> None:
    height, width = rays.shape[0], rays.shape[1]
    for i in range(cover.shape[0]):
        for j in range(cover.shape[1]):
            row, column = min(i * step, height - 1), min(j * step, width - 1)
            u, v = rays[row, column, 0], rays[row, column, 1]
            reach = (floor - view[3, 2]) / min(view[2, 0] * u + view[2, 1] * v + view[2, 2], -1e-9)
            if reach > 0:
                x = view[3, 0] + reach * (view[0, 0] * u + view[0, 1] * v + view[0, 2])
                y = view[3, 1] + reach * (view[1, 0] * u + view[1, 1] * v + view[1, 2])
                cover[i, j] = cover_at(shadows, x, y, 0.0)


def darken_table(color: Array, shadows: Shadows, rays: Array, view: Array, floor: float, strength: float) -> None:
    """Shadows are soft, so they are found at eighty or so points of each row and interpolated between."""
    step = max(color.shape[1] // 80, 2)
    _darken(color, table_cover(shadows, rays, view, floor, step), step, strength)


@njit(**KERNEL)
def _darken(color: Array, cover: Array, step: int, strength: float) -> None:
    height, width = color.shape[0], color.shape[1]
    for i in range(cover.shape[0] - 1):
        for j in range(cover.shape[1] - 1):
            if strength * (cover[i, j] + cover[i, j + 1] + cover[i + 1, j] + cover[i + 1, j + 1]) < 0.01:
                continue
            for row in range(i * step, min((i + 1) * step, height)):
                share = row / step - i
                first = cover[i, j] + share * (cover[i + 1, j] - cover[i, j])
                last = cover[i, j + 1] + share * (cover[i + 1, j + 1] - cover[i, j + 1])
                left, change = 256.5 - 256 * strength * first, 256 * strength * (first - last) / step
                for column in range(np.uint64(j * step), np.uint64(min((j + 1) * step, width))):
                    for k in range(3):
                        color[np.uint64(row), column, k] = (color[np.uint64(row), column, k] * int(left) + 128) >> 8
                    left += change
