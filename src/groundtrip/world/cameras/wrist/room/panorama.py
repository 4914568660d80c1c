"""Paint the table and the room on a dome, from pictures whose poses are known."""

from collections.abc import Sequence

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.surroundings import Dome
from groundtrip.world.cameras.wrist.room.shots import Consensus, Shot, filled, gains

COARSE = 256  # Colors are agreed on at this size, and detail is then taken from single pictures.
FINER = 4
SIDE = FINER * COARSE
BLEND = 2.5  # Coarse texels, over which a picture's colors give way to the agreed ones.
DISAGREEMENT = 6.0  # Levels of 255 that make a picture as bad a source as half its resolution.


def paint_panorama(dome: Dome, shots: Sequence[Shot], others: Sequence[Shot] = ()) -> Array:
    """The dome's texture. `others` are from other cameras, and fill in what the `shots` do not show.

    The median of the pictures leaves out whatever came and went, but blurs. So each region is copied from the one
    picture that agrees best with the median and saw it from nearest, with its colors brought to the median's.
    """
    points = dome.points(COARSE)
    consensus = Consensus.of(shots, points)
    agreed, known = _with_others(consensus.median, consensus.known, others, points)
    if not known.any():
        return np.full((2, 2, 3), np.median(shots[0].picture, axis=(0, 1)), np.uint8)
    base = filled(agreed, known)
    texture: Array = cv2.resize(base, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    weights = np.full((SIDE, SIDE, 1), 0.02, np.float32)  # The agreed colors show where no picture is chosen.
    texture *= weights
    fine_points, sources = dome.points(SIDE), _sources(shots, points, consensus)
    for number in np.unique(sources[sources >= 0]):
        share = cv2.blur((sources == number).astype(np.float32), (3, 3))  # Feathers the seams.
        left, top, width, height = cv2.boundingRect((share > 0.01).view(np.uint8))
        coarse = np.s_[top : top + height, left : left + width]
        fine = np.s_[FINER * top : FINER * (top + height), FINER * left : FINER * (left + width)]
        correction = _blurred(base - shots[number].sample(points)[0], consensus.shown[number], BLEND)
        colors, shown = shots[number].sample(fine_points[fine])
        weight = (shown * _enlarged(share[coarse]))[..., None]
        texture[fine] += weight * (colors + _enlarged(correction[coarse]))
        weights[fine] += weight
    return np.asarray((texture / weights).round().clip(0, 255), np.uint8)


def _enlarged(values: Array) -> Array:
    return cv2.resize(values, (FINER * values.shape[1], FINER * values.shape[0]))


def _with_others(agreed: Array, known: Array, others: Sequence[Shot], points: Array) -> tuple[Array, Array]:
    for shot in others:
        colors, shown = shot.sample(points)
        matched = (colors * gains(colors, agreed, shown & known)).astype(np.float32)
        matched += _blurred(agreed - matched, shown & known, 3 * BLEND, fading=0.02)
        agreed, known = np.where(known[..., None], agreed, matched), known | shown
    return agreed, known


def _sources(shots: Sequence[Shot], points: Array, consensus: Consensus) -> Array:
    """Which picture each coarse texel takes its detail from, or -1."""
    sources, least = np.full(points.shape[:2], -1, np.int16), np.full(points.shape[:2], np.inf)
    known = consensus.known
    for number, (shot, colors, shown) in enumerate(zip(shots, consensus.colors, consensus.shown, strict=True)):
        difference = np.abs(colors - consensus.median).max(axis=2, keepdims=True)
        disagreement = np.sqrt(_blurred(difference**2, shown, 1.5 * BLEND)[..., 0])
        distance = np.linalg.norm(points - shot.camera.position, axis=2)
        near_the_rim = 1 - cv2.GaussianBlur(shown.astype(np.float32), (0, 0), BLEND)
        cost = disagreement / DISAGREEMENT + np.log2(distance) + 4 * near_the_rim
        better = shown & known & (cost < least)
        sources[better], least[better] = number, cost[better]
    return sources


def _blurred(values: Array, known: Array, deviation: float, fading: float = 1e-6) -> Array:
    """The (R, C, K) mean of the known values around each place. It fades to zero where few are known."""
    weights = known.astype(np.float32)
    sums = cv2.GaussianBlur(values.astype(np.float32) * weights[..., None], (0, 0), deviation).reshape(values.shape)
    return np.asarray(sums / (cv2.GaussianBlur(weights, (0, 0), deviation)[..., None] + fading))
