"""Paint the table and the room on a dome, from pictures whose poses are known."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import NEAR, Camera
from groundtrip.sim.render.surroundings import Dome

SIDE = 1024
COARSE = 256  # Colors are agreed on at this size, and detail is then taken from single pictures.
BLEND = 2.5  # Coarse texels, over which a picture's colors give way to the agreed ones.
DISAGREEMENT = 6.0  # Levels of 255 that make a picture as bad a source as half its resolution.


@dataclass(frozen=True, eq=False)
class Shot:
    camera: Camera  # In the base's frame.
    picture: Array
    empty: Array  # (H, W) where it shows nothing but the table and the room.

    def sample(self, points: Array) -> tuple[Array, Array]:
        """The colors of (R, C, 3) points, and whether the picture shows them."""
        seen = self.camera.project(points).astype(np.float32)
        columns, rows = seen[..., 0] - 0.5, seen[..., 1] - 0.5
        shown = cv2.remap(self.empty.view(np.uint8), columns, rows, cv2.INTER_NEAREST) > 0
        colors = cv2.remap(self.picture, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return colors, shown & (seen[..., 2] > NEAR)


def paint_panorama(dome: Dome, shots: Sequence[Shot], others: Sequence[Shot] = ()) -> Array:
    """The dome's texture. `others` are from other cameras, and fill in what the `shots` do not show.

    The median of the pictures leaves out whatever came and went, but blurs. So each region is copied from the one
    picture that agrees best with the median and saw it from nearest, with its colors brought to the median's.
    """
    points = dome.points(COARSE)
    colors, shown = map(np.array, zip(*(shot.sample(points) for shot in shots), strict=True))
    agreed, known = _median(colors, shown)
    if not known.any():
        return np.broadcast_to(np.median(shots[0].picture, axis=(0, 1)), (2, 2, 3)).astype(np.uint8)
    for color, own in zip(colors, shown, strict=True):
        color[:] = np.clip(color * _gains(color, agreed, own), 0, 255)
    agreed, known = _median(colors, shown)

    base = _filled(*_with_others(agreed, known, others, points))
    texture = cv2.resize(base, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    sources = _sources(shots, points, colors, shown, agreed)
    fine_points, fine_sources = dome.points(SIDE), np.kron(sources, np.ones((SIDE // COARSE,) * 2, np.int16))
    for number in np.unique(sources[sources >= 0]):
        raw = shots[number].sample(points)[0]
        correction = _blurred(base - raw, shown[number], BLEND)
        left, top, width, height = cv2.boundingRect((fine_sources == number).view(np.uint8))
        region = np.s_[top : top + height, left : left + width]
        fine, visible = shots[number].sample(fine_points[region])
        own = visible & (fine_sources[region] == number)
        texture[region][own] = fine[own] + cv2.resize(correction, (SIDE, SIDE))[region][own]
    return np.asarray(texture.round().clip(0, 255), np.uint8)


def _median(colors: Array, shown: Array) -> tuple[Array, Array]:
    counts = shown.sum(axis=0)
    ranked = np.sort(np.where(shown[..., None], colors, np.uint8(255)).transpose(1, 2, 3, 0), kind="stable")
    middle = np.take_along_axis(ranked, (np.maximum(counts - 1, 0) // 2)[..., None, None], axis=3)
    return middle[..., 0].astype(np.float32), counts > 0


def _gains(colors: Array, wanted: Array, where: Array) -> Array:
    """What undoes a picture's own exposure and white balance."""
    if where.sum() < 20:
        return np.ones(3)
    return np.asarray(np.median((wanted[where] + 5.0) / (colors[where] + 5.0), axis=0))


def _with_others(agreed: Array, known: Array, others: Sequence[Shot], points: Array) -> tuple[Array, Array]:
    for shot in others:
        colors, shown = shot.sample(points)
        matched = (colors * _gains(colors, agreed, shown & known)).astype(np.float32)
        matched += _blurred(agreed - matched, shown & known, 3 * BLEND, fading=0.02)
        agreed, known = np.where(known[..., None], agreed, matched), known | shown
    return agreed, known


def _sources(shots: Sequence[Shot], points: Array, colors: Array, shown: Array, agreed: Array) -> Array:
    """Which picture each coarse texel takes its detail from, or -1."""
    sources, least = np.full(points.shape[:2], -1, np.int16), np.full(points.shape[:2], np.inf)
    for number, shot in enumerate(shots):
        difference = np.abs(colors[number] - agreed).max(axis=2, keepdims=True)
        disagreement = np.sqrt(_blurred(difference**2, shown[number], 1.5 * BLEND)[..., 0])
        distance = np.linalg.norm(points - shot.camera.position, axis=2)
        near_the_rim = 1 - cv2.GaussianBlur(shown[number].astype(np.float32), (0, 0), BLEND)
        cost = disagreement / DISAGREEMENT + np.log2(distance) + 4 * near_the_rim
        better = shown[number] & (cost < least)
        sources[better], least[better] = number, cost[better]
    return sources


def _blurred(values: Array, known: Array, deviation: float, fading: float = 1e-6) -> Array:
    """The (R, C, K) mean of the known values around each place. It fades to zero where few are known."""
    weights = known.astype(np.float32)
    sums = cv2.GaussianBlur(values.astype(np.float32) * weights[..., None], (0, 0), deviation).reshape(values.shape)
    return np.asarray(sums / (cv2.GaussianBlur(weights, (0, 0), deviation)[..., None] + fading))


def _filled(colors: Array, known: Array) -> Array:
    """What is not known is spread in from around it, from ever coarser copies."""
    if known.all():
        return colors
    half = (len(colors) // 2,) * 2
    weights = cv2.resize(known.astype(np.float32), half, interpolation=cv2.INTER_AREA)
    sums = cv2.resize(colors * known[..., None], half, interpolation=cv2.INTER_AREA)
    coarser = _filled(sums / np.maximum(weights, 1e-6)[..., None], weights > 0)
    return np.where(known[..., None], colors, cv2.pyrUp(coarser))
