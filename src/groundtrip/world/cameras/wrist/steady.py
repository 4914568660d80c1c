"""The edges that stay put in a wrist camera's pictures while the scene goes by. They are the hand's."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.world.cameras.wrist.bursts import evenly

LEAST_PICTURES, MOST_PICTURES = 12, 48
SAME_JAW = 0.03  # Of its range.
FAINT = 0.06  # The gradient of log brightness that counts half.
STEADY = 0.5  # How well a pixel's gradients must agree through the pictures, from 0 to 1.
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
    mean = np.zeros((2, *pictures.shape[1:]), np.float32)
    for picture in pictures:
        levels = cv2.GaussianBlur(np.log(picture.astype(np.float32) + 20), (0, 0), 0.8)
        gradient = np.array([cv2.Sobel(levels, -1, 1, 0), cv2.Sobel(levels, -1, 0, 1)])
        mean += gradient / (np.sqrt(np.einsum("ahwk,ahwk->hw", gradient, gradient)) + FAINT)[..., None] / len(pictures)
    agreement = np.sqrt((mean**2).sum(axis=(0, 3)))
    # Agreement is flat across a strong edge, so the median picture says where exactly the edge runs.
    median = cv2.GaussianBlur(np.median(pictures, axis=0).astype(np.float32), (0, 0), 0.8)
    across, down = (8 * cv2.Sobel(median, -1, *order) for order in ((1, 0), (0, 1)))
    ridges = cv2.Canny(across.astype(np.int16), down.astype(np.int16), 40, 40, L2gradient=True) > 0
    ridges[:BORDER] = ridges[-BORDER:] = ridges[:, :BORDER] = ridges[:, -BORDER:] = False
    rows, columns = np.nonzero(ridges & (agreement > STEADY))
    gradients = np.stack([across[rows, columns], down[rows, columns]], axis=2)
    normals = gradients[np.arange(len(rows)), np.linalg.norm(gradients, axis=2).argmax(axis=1)]
    return np.column_stack([columns, rows]) + 0.5, normals / np.linalg.norm(normals, axis=1, keepdims=True)
