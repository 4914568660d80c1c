"""The edges that stay put in a wrist camera's pictures while the scene goes by. They are the hand's."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from groundtrip.arrays import Array
from groundtrip.world.cameras.wrist.bursts import evenly

LEAST_PICTURES, MOST_PICTURES = 12, 48
SAME_JAW = 0.03  # Of its range.
FAINT = 0.06  # The gradient of log brightness that counts half.
STEADY = 0.5  # How well a pixel's gradients must agree through the pictures, from 0 to 1.
GRAIN = 8  # Pixels.
BORDER = 4  # Pixels, in which encoders and lenses leave steady edges of their own.


@dataclass(frozen=True, eq=False)
class SteadyEdges:
    jaw: float  # As recorded.
    pixels: Array  # (N, 2) columns and rows.
    normals: Array  # (N, 2)


def steady_edges(pictures: Sequence[Array], jaws: Array, jaw_range: float, travelled: Array) -> list[SteadyEdges]:
    """At the widest opening at which the jaw rests, and at the commonest other one.

    `travelled` says how far the scene has gone by at each picture, so that a pause counts as one picture.
    """
    moved = np.flatnonzero(np.diff(np.floor(travelled), prepend=-1))
    alike = np.abs(jaws[moved, None] - jaws[moved]) < SAME_JAW * jaw_range
    counts = alike.sum(axis=1)
    if counts.max() < LEAST_PICTURES:
        return []
    common = counts >= max(LEAST_PICTURES, counts.max() / 4)
    widest = int(np.argmax(np.where(common, jaws[moved], -np.inf)))
    others = counts * (jaws[moved] < jaws[moved[widest]] - 0.2 * jaw_range)
    found = []
    for centre in [widest, *([int(np.argmax(others))] if others.max() >= LEAST_PICTURES else [])]:
        chosen = moved[alike[centre]]
        pixels, normals = _ridges(np.array([pictures[k] for k in chosen[evenly(len(chosen), MOST_PICTURES)]]))
        found.append(SteadyEdges(float(np.median(jaws[chosen])), pixels, normals))
    return found


def _ridges(pictures: Array) -> tuple[Array, Array]:
    """An edge keeps its direction. It need not keep its sign, since what is behind it may be darker or lighter."""
    directions = np.zeros(pictures.shape[1:3], np.complex64)  # As doubled angles.
    gradients = np.zeros((2, *pictures.shape[1:]), np.float32)
    strengths = []
    for picture in pictures:
        levels = cv2.GaussianBlur(np.log(picture.astype(np.float32) + 20), (0, 0), 0.8)
        gradient = np.array([cv2.Sobel(levels, -1, 1, 0), cv2.Sobel(levels, -1, 0, 1)])
        (xx, xy), (_, yy) = np.einsum("ahwk,bhwk->abhw", gradient, gradient)
        strengths.append(np.sqrt(xx + yy))
        directions += (xx - yy + 2j * xy) / (xx + yy + FAINT**2)
        gradients += gradient / (strengths[-1] + FAINT)[..., None]
    grain = gaussian_filter(directions, GRAIN)  # Wood keeps its direction too, but over a whole region.
    agreement = np.maximum(np.abs(directions - grain), np.sqrt((gradients**2).sum(axis=(0, 3)))) / len(pictures)
    # Agreement is flat across a strong edge, so the usual strength says where exactly the edge runs.
    usual = 1000 * np.median(strengths, axis=0) * np.exp(0.5j * np.angle(directions))
    ridges = cv2.Canny(usual.real.astype(np.int16), usual.imag.astype(np.int16), 1, 1, L2gradient=True) > 0
    rows, columns = np.nonzero((ridges & (agreement > STEADY))[BORDER:-BORDER, BORDER:-BORDER])
    normals = usual[rows + BORDER, columns + BORDER]
    normals /= np.abs(normals)
    return np.column_stack([columns, rows]) + BORDER + 0.5, np.column_stack([normals.real, normals.imag])
