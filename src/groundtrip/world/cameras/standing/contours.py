"""Pull the robot's drawn contour onto the one in the video.

From each point of the drawn contour a line runs inward and outward. The real contour crosses it where robot gives way
to background, and where the picture has an edge.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.rasterizer import Picture
from groundtrip.world.cameras.silhouettes import Silhouettes, surface_points
from groundtrip.world.cameras.standing.links import Links
from groundtrip.world.cameras.standing.solution import Normal, Solution

POINTS = 160  # Of each picture's contour.
STEPS = 8  # Along a line, to each side.
INDEPENDENT = 500  # Contour points share their errors, so more than this many tell no more.
MODEL_NOISE = 0.5  # Pixels by which a true contour is off the model's.
EDGE = 12.0  # Levels of 255 a pixel, at which an edge counts for half its most.


@dataclass(frozen=True, eq=False)
class _Contour:
    pixels: Array  # (P, 2) on the borders between the robot's pixels and the others.
    normals: Array  # (P, 2) outward.
    lines: Array  # (P,) with `columns`, the robot's pixel beside each.
    columns: Array


def contour_pull(
    links: Links, silhouettes: Silhouettes, solution: Solution, k: int, odds: Array, reach: float, stills: slice
) -> Normal:
    """What some of a placement's stills say, given their `odds`. The contours lie within `reach` pixels."""
    camera, placement = solution.cameras[k], solution.placements[k]
    rows = placement.still_rows[stills]
    angles = solution.angles(k, rows)
    found = []
    for frame, (pose, picture, own_odds) in enumerate(zip(angles, placement.stills[stills], odds[stills], strict=True)):
        drawn = silhouettes.draw(camera, pose)
        contour = _contour(drawn, silhouettes.bracket)
        if len(contour.pixels):
            world = surface_points(camera, drawn, contour.lines, contour.columns)
            owners = silhouettes.links[drawn.geoms[contour.lines, contour.columns]]
            measured = _shifts(contour, drawn.geoms >= 0, picture, own_odds, reach)
            found.append((np.full(len(world), frame), owners, world, contour.normals, *measured))
    if not found:
        return Normal.none(len(solution.zeros))

    frames, owners, world, normals, shifts, certainty = map(np.concatenate, zip(*found, strict=True))
    slopes = links.pixel_slopes(camera, links.poses(angles), solution.speeds(k, rows), frames, owners, world)
    weights = np.sqrt(certainty / (1 + (shifts / (0.3 * reach)) ** 2) * min(INDEPENDENT / len(shifts), 1))
    return Normal.of(np.einsum("pi,pij->pj", normals, slopes) * weights[:, None], shifts * weights)


def _contour(drawn: Picture, bracket: int) -> _Contour:
    """The `bracket` geom is known too roughly to align, so it only hides what is behind it."""
    mask = drawn.geoms >= 0
    inside, outside = [], []
    for step in (np.array([0, 1]), np.array([1, 0])):
        first, second = mask[: mask.shape[0] - step[0], : mask.shape[1] - step[1]], mask[step[0] :, step[1] :]
        places = np.column_stack(np.divmod(np.flatnonzero(first != second), first.shape[1]))
        first_is_inside = first[tuple(places.T)][:, None]
        inside.append(places + step * ~first_is_inside)
        outside.append(places + step * first_is_inside)
    stride = 1 + sum(map(len, inside)) // POINTS
    inner, outer = np.concatenate(inside)[::stride], np.concatenate(outside)[::stride]
    pixels = (inner + outer)[:, ::-1] / 2

    soft = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 1.3)
    around = _sampled(soft, pixels[:, None] + [[-1, 0], [0, -1], [1, 0], [0, 1]])
    normals = around[:, :2] - around[:, 2:]
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    clear = lengths[:, 0] > 0.25  # Slivers and small holes have no one direction.
    clear &= drawn.geoms[tuple(inner.T)] != bracket
    return _Contour(pixels[clear], normals[clear] / lengths[clear], *inner[clear].T)


def _sampled(picture: Array, pixels: Array) -> Array:
    """At (P, S, 2) columns and lines, which count from the first pixel's centre."""
    if not len(pixels):
        return np.zeros(pixels.shape[:2])
    columns, lines = np.moveaxis(pixels.astype(np.float32), 2, 0)
    return cv2.remap(picture, columns, lines, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _shifts(contour: _Contour, mask: Array, picture: Array, odds: Array, reach: float) -> tuple[Array, Array]:
    """How far outward the real contour lies at each point, and the inverse variance of that."""
    step = reach / STEPS
    crossings = step * np.arange(-STEPS, STEPS + 1)
    between = np.append(crossings - step / 2, reach + step / 2)
    pixels = contour.pixels[:, None] + between[:, None] * contour.normals[:, None]
    # Where a line leaves the robot again, or meets another part of it, that is some other point's contour.
    as_drawn = ((_sampled(mask.astype(np.float32), pixels) > 0.5) == (between < 0)) | (np.abs(between) < 1)
    regions = np.cumsum(_sampled(odds, pixels) * as_drawn, axis=1)[:, :-1] * min(step, 1) / 2
    changes = np.linalg.norm(np.diff(_sampled(picture.astype(np.float32), pixels), axis=1), axis=2) / step
    edges = 4 * changes / (changes + 2 * EDGE) * as_drawn[:, 1:] * as_drawn[:, :-1]

    prior = (0.6 * reach) ** 2
    scores = regions + edges - crossings**2 / (2 * prior)
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    shifts = chances @ crossings
    variances = chances @ crossings**2 - shifts**2
    return shifts, np.maximum(1 / (variances + MODEL_NOISE**2) - 1 / (0.7 * prior + MODEL_NOISE**2), 0)
