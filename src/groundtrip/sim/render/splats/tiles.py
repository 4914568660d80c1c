"""Blend projected Gaussians from near to far, a tile at a time, and carry a picture's gradient back to them.

Each loop over a tile's 64 pixels has no branch, so that it runs in vector registers.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from groundtrip.arrays import Array

TILE = 8
AREA = TILE * TILE
# A projected Gaussian's columns: its centre, its inverse covariance, its opacity, and then what is blended.
X, Y, XX, XY, YY, OPACITY, FEATURES = range(7)
CHANNELS = 5  # Red, green, blue, and two more.
DENSEST = np.float32(0.99)
OPAQUE = np.float32(0.004)  # A tile is done when no more light than this passes any pixel.
_COMPILED = {"cache": True, "nogil": True, "fastmath": True, "error_model": "numpy"}
# Places in one scratch array. Each block has a spare pixel before it, on which the loops begin: the compiler peels
# their first pass off, and the other 64 then fill whole vectors.
_BLOCK = AREA + 8
_COLUMNS, _ROWS, _LIGHT, _REST, _SUMS = (8 + _BLOCK * k for k in range(5))
_ONE, _HALF = np.float32(1), np.float32(0.5)


class Bins(NamedTuple):
    starts: Array  # (tiles + 1,) into `members`.
    members: Array  # Each tile's Gaussians, from near to far.
    across: int  # Tiles in a row.


def binned(screen: Array, depths: Array, size: tuple[int, int]) -> Bins:
    across, down = (-(-side // TILE) for side in size)
    starts, members = _bin(screen, np.argsort(depths), across, down)
    return Bins(starts, members, across)


def blank(size: tuple[int, int]) -> Array:
    """For `blend` to fill: the channels and then the light that passes, in whole tiles."""
    return np.empty((CHANNELS + 1, *(-(-side // TILE) * TILE for side in size[::-1])), np.float32)


@njit(**_COMPILED)
def _bin(screen: Array, order: Array, across: int, down: int) -> tuple[Array, Array]:
    boxes, starts = np.zeros((len(screen), 4), np.int16), np.zeros(across * down + 1, np.int64)
    for n in range(len(screen)):
        x, y, xx, xy, yy, opacity = screen[n, :FEATURES]
        if opacity > 1 / 255:
            reach = 2 * np.log(255 * opacity) / max(xx * yy - xy * xy, 1e-12)  # Where it fades below one level.
            wide, high = np.sqrt(reach * yy) - 0.5, np.sqrt(reach * xx) - 0.5
            boxes[n, 0], boxes[n, 1] = (
                min(max((x - wide) / TILE, 0), across),
                min(max((x + wide) / TILE + 1, 0), across),
            )
            boxes[n, 2], boxes[n, 3] = min(max((y - high) / TILE, 0), down), min(max((y + high) / TILE + 1, 0), down)
            for row in range(boxes[n, 2], boxes[n, 3]):
                for column in range(boxes[n, 0], boxes[n, 1]):
                    starts[row * across + column + 1] += 1
    starts = np.cumsum(starts)
    members, filled = np.empty(starts[-1], np.int32), starts.copy()
    for n in order:
        for row in range(boxes[n, 2], boxes[n, 3]):
            for column in range(boxes[n, 0], boxes[n, 1]):
                members[filled[row * across + column]] = n
                filled[row * across + column] += 1
    return starts, members


@njit(inline="always", **_COMPILED)
def _falloff(squared: np.float32) -> np.float32:
    """exp(-squared / 2), from multiplications alone."""
    h = min(squared, np.float32(32)) * np.float32(1 / 64)
    value = _ONE - h + _HALF * h * h
    for _ in range(5):
        value *= value
    return value


@njit(inline="always", **_COMPILED)
def _scratch() -> Array:
    scratch = np.zeros(_SUMS + CHANNELS * _BLOCK, np.float32)
    for p in range(AREA):
        scratch[_COLUMNS + p], scratch[_ROWS + p] = p % TILE + 0.5, p // TILE + 0.5
    return scratch


@njit(inline="always", **_COMPILED)
def _is_done(scratch: Array) -> bool:
    lit = 0
    for p in range(AREA):
        lit += scratch[_LIGHT + p] > OPAQUE
    return lit == 0


@njit(**_COMPILED)
def blend(screen: Array, bins: Bins, first: int, stride: int, image: Array) -> None:
    """Fill in every `stride`-th tile from the `first`."""
    s = _scratch()
    for tile in range(first, len(bins.starts) - 1, stride):
        left, top = TILE * (tile % bins.across), TILE * (tile // bins.across)
        s[_LIGHT : _LIGHT + AREA], s[_SUMS:] = 1, 0
        for k in range(bins.starts[tile], bins.starts[tile + 1]):
            if k % 16 == 0 and _is_done(s):
                break
            n = np.uint32(bins.members[k])
            x, y = screen[n, X] - np.float32(left), screen[n, Y] - np.float32(top)
            xx, xy, yy, opacity = screen[n, XX], screen[n, XY] + screen[n, XY], screen[n, YY], screen[n, OPACITY]
            f0, f1, f2, f3, f4 = screen[n, 6], screen[n, 7], screen[n, 8], screen[n, 9], screen[n, 10]
            for p in range(-1, AREA):
                dx, dy = s[_COLUMNS + p] - x, s[_ROWS + p] - y
                weight = s[_LIGHT + p] * min(opacity * _falloff(dx * (xx * dx + xy * dy) + yy * dy * dy), DENSEST)
                s[_LIGHT + p] = max(s[_LIGHT + p] - weight, np.float32(1e-6))
                s[_SUMS + p] += weight * f0
                s[_SUMS + _BLOCK + p] += weight * f1
                s[_SUMS + 2 * _BLOCK + p] += weight * f2
                s[_SUMS + 3 * _BLOCK + p] += weight * f3
                s[_SUMS + 4 * _BLOCK + p] += weight * f4
        for channel in range(CHANNELS + 1):
            start = _SUMS + channel * _BLOCK if channel < CHANNELS else _LIGHT
            for p in range(AREA):
                image[channel, top + p // TILE, left + p % TILE] = s[start + p]


@njit(**_COMPILED)
def unblend(screen: Array, bins: Bins, first: int, stride: int, image: Array, wanted: Array, into: Array) -> None:
    """Add to `into` the gradient of each Gaussian's first nine columns, from `wanted`, that of the picture's colors."""
    s = _scratch()
    for tile in range(first, len(bins.starts) - 1, stride):
        left, top = TILE * (tile % bins.across), TILE * (tile // bins.across)
        s[_LIGHT : _LIGHT + AREA], s[_REST : _REST + AREA] = 1, 0
        for channel in range(3):
            for p in range(AREA):
                s[_SUMS + channel * _BLOCK + p] = wanted[channel, top + p // TILE, left + p % TILE]
                s[_REST + p] += s[_SUMS + channel * _BLOCK + p] * image[channel, top + p // TILE, left + p % TILE]
        for k in range(bins.starts[tile], bins.starts[tile + 1]):
            if k % 16 == 0 and _is_done(s):
                break
            n = np.uint32(bins.members[k])
            x, y = screen[n, X] - np.float32(left), screen[n, Y] - np.float32(top)
            xx, xy, yy, opacity = screen[n, XX], screen[n, XY], screen[n, YY], screen[n, OPACITY]
            red, green, blue = screen[n, 6], screen[n, 7], screen[n, 8]
            m = mx = my = mxx = mxy = myy = reds = greens = blues = np.float32(0)
            for p in range(-1, AREA):
                dx, dy = s[_COLUMNS + p] - x, s[_ROWS + p] - y
                alpha = min(opacity * _falloff(dx * (xx * dx + (xy + xy) * dy) + yy * dy * dy), DENSEST)
                weight = s[_LIGHT + p] * alpha
                r, g, b = s[_SUMS + p], s[_SUMS + _BLOCK + p], s[_SUMS + 2 * _BLOCK + p]
                own = weight * (r * red + g * green + b * blue)
                s[_REST + p] -= own  # What lies behind it.
                s[_LIGHT + p] = max(s[_LIGHT + p] - weight, np.float32(1e-6))
                pull = own - alpha * s[_REST + p] / (_ONE - alpha)  # On the log of its alpha.
                m, mx, my = m + pull, mx + pull * dx, my + pull * dy
                mxx, mxy, myy = mxx + pull * dx * dx, mxy + pull * dx * dy, myy + pull * dy * dy
                reds, greens, blues = reds + weight * r, greens + weight * g, blues + weight * b
            for column, value in enumerate(
                (
                    xx * mx + xy * my,
                    xy * mx + yy * my,
                    -_HALF * mxx,
                    -mxy,
                    -_HALF * myy,
                    m / opacity,
                    reds,
                    greens,
                    blues,
                )
            ):
                into[n, column] += value
