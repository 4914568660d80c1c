"""What a camera's sensor makes of a clean picture."""

import numpy as np
from numba import njit

from groundtrip.arrays import Array
from groundtrip.sim.render.mesh import KERNEL

_EVERYWHERE = np.empty((0, 0), np.int16)


def add_sensor_noise(color: Array, gains: Array, blur: float, noise: Array, geoms: Array | None = None) -> Array:
    """Blur of a deviation up to 0.8 pixels, each channel's gain, and added noise.

    With `geoms`, only they and the pixels beside them are blurred: a recorded background has its blur already.
    """
    height, width = color.shape[:2]
    result, scratch = np.empty_like(color), np.empty((3, 3 * width + 6), np.float32)
    side = np.float32(min(blur * blur / 2, 1 / 3))
    rows, speckle = color.reshape(height, -1), noise.reshape(height, -1)
    _expose(rows, gains, side, speckle, _EVERYWHERE if geoms is None else geoms, scratch, result.reshape(height, -1))
    return result


@njit(**KERNEL)
def _expose(rows: Array, gains: Array, side: float, noise: Array, geoms: Array, scratch: Array, result: Array) -> None:
    height, length = rows.shape
    factors, tall, line = scratch[0], scratch[1], scratch[2]
    middle = np.float32(1 - 2 * side)
    for i in range(length):
        factors[i] = gains[i % 3]
    for row in range(height):
        up, down = max(row - 1, 0), min(row + 1, height - 1)
        above, here, below = rows[up], rows[row], rows[down]
        for i in range(length):
            tall[i + 3] = side * (np.float32(above[i]) + np.float32(below[i])) + middle * np.float32(here[i])
        for i in range(3):
            tall[i], tall[length + 3 + i] = tall[3 + i], tall[length + i]
        if len(geoms):
            for i in range(length):
                line[i] = here[i]
            done = 0
            for column in range(length // 3 if side > 0 else 0):
                if geoms[up, column] & geoms[row, column] & geoms[down, column] >= 0:
                    for i in range(max(3 * column - 3, done), min(3 * column + 6, length)):
                        line[i] = side * (tall[i] + tall[i + 6]) + middle * tall[i + 3]
                    done = 3 * column + 6
        else:
            for i in range(length):
                line[i] = side * (tall[i] + tall[i + 6]) + middle * tall[i + 3]
        for i in range(length):
            value = factors[i] * line[i] + noise[row, i] + np.float32(0.5)
            result[row, i] = np.int32(min(max(value, np.float32(0)), np.float32(255)))
