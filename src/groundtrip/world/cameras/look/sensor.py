"""A camera's blur, noise and wavering exposure, from its pictures beside the twin's clean ones."""

from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.sensor import add_sensor_noise
from groundtrip.sim.render.views import View

BLURS = (0.0, 0.3, 0.4, 0.5, 0.6, 0.8)
MOST_EXPOSURE = 0.1


def with_sensor(view: View, pictures: Array, clean: Array, covered: Array) -> View:
    """`covered` marks where the twin draws something in each of the (N, H, W, 3) `clean` pictures."""
    masks = covered.astype(np.uint8)
    edges = np.array([cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((5, 5))) for mask in masks]) > 0
    away = np.array([cv2.dilate(mask, np.ones((7, 7))) for mask in masks]) == 0
    if edges.any():
        # Sharpness is compared, and not pixels: blur would lessen their error wherever an outline is a little off.
        no_noise, wanted = np.zeros(clean[0].size, np.float32), _sharpness(pictures, edges)
        options = {blur: [add_sensor_noise(one, np.ones(3), blur, no_noise) for one in clean] for blur in BLURS}
        view = replace(view, blur=min(BLURS, key=lambda blur: abs(_sharpness(options[blur], edges) - wanted)))
    if away[:, :, 1:-1].any():
        expected = clean if view.camera.arm is None else 0 * clean  # A moving camera's background is not that exact.
        view = replace(view, noise=_noise(pictures, expected, away), exposure=_exposure(pictures, clean, away))
    return view


def _sharpness(pictures: Iterable[Array], edges: Array) -> float:
    """Second differences over first ones, which does not depend on the edges' contrast."""
    first = second = 0.0
    for picture, own in zip(pictures, edges, strict=True):
        gray = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        for axes in ((1, 0), (0, 1)):
            first += (cv2.Sobel(gray, cv2.CV_32F, *axes, ksize=1)[own] ** 2).sum()
            second += (cv2.Sobel(gray, cv2.CV_32F, 2 * axes[0], 2 * axes[1], ksize=1)[own] ** 2).sum()
    return float(np.sqrt(second / (first + 1e-6)))


def _noise(pictures: Array, expected: Array, away: Array) -> float:
    """From second differences along the rows, whose variance is six times the noise's. Edges are clipped."""
    squares = np.diff(pictures.astype(np.float32) - expected, 2, axis=2)[away[:, :, 1:-1]] ** 2
    return float(np.sqrt(np.minimum(squares, np.quantile(squares.ravel()[::7], 0.9)).mean() / 6))


def _exposure(pictures: Array, clean: Array, away: Array) -> float:
    ratios = pictures[:, ::3, ::3].sum(axis=3) / (clean[:, ::3, ::3].sum(axis=3) + 1.0)
    gains = [np.median(ratio[own]) for ratio, own in zip(ratios, away[:, ::3, ::3], strict=True) if own.any()]
    return float(min(np.std(gains or 0), MOST_EXPOSURE))
