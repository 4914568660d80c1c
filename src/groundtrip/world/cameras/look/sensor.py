"""A camera's blur, noise and wavering exposure, from its pictures beside the twin's clean ones."""

from dataclasses import replace

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.rasterizer import add_sensor_noise
from groundtrip.sim.render.views import View

BLURS = (0.0, 0.4, 0.6, 0.8)
MOST_EXPOSURE = 0.1


def with_sensor(view: View, pictures: Array, clean: Array, covered: Array) -> View:
    """`covered` marks where the twin draws something in each of the (N, H, W, 3) `clean` pictures."""
    masks = covered.astype(np.uint8)
    edges = np.array([cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((3, 3))) for mask in masks]) > 0
    away = np.array([cv2.dilate(mask, np.ones((7, 7))) for mask in masks]) == 0
    if edges.any():
        view = replace(view, blur=min(BLURS, key=lambda blur: _edge_error(blur, pictures, clean, edges)))
    if away[:, :, 1:-1].any():
        expected = clean if view.camera.arm is None else 0 * clean  # A moving camera's background is not that exact.
        view = replace(view, noise=_noise(pictures, expected, away), exposure=_exposure(pictures, clean, away))
    return view


def _edge_error(blur: float, pictures: Array, clean: Array, edges: Array) -> float:
    no_noise = np.zeros(clean[0].size, np.float32)
    blurred = np.array([add_sensor_noise(picture, np.ones(3), blur, no_noise) for picture in clean])
    return float(np.abs(blurred[edges] - pictures[edges].astype(np.float32)).mean())


def _noise(pictures: Array, expected: Array, away: Array) -> float:
    """From second differences along the rows, whose variance is six times the noise's. Edges are clipped."""
    squares = np.diff(pictures.astype(np.float32) - expected, 2, axis=2)[away[:, :, 1:-1]] ** 2
    return float(np.sqrt(np.minimum(squares, np.quantile(squares.ravel()[::7], 0.9)).mean() / 6))


def _exposure(pictures: Array, clean: Array, away: Array) -> float:
    ratios = pictures[:, ::3, ::3].sum(axis=3) / (clean[:, ::3, ::3].sum(axis=3) + 1.0)
    gains = [np.median(ratio[own]) for ratio, own in zip(ratios, away[:, ::3, ::3], strict=True) if own.any()]
    return float(min(np.std(gains or 0), MOST_EXPOSURE))
