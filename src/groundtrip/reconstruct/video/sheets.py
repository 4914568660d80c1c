"""Find a sheet of paper or the printed board on the table. Either gives points with known places."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from groundtrip import storage
from groundtrip.arrays import Array

PAPERS = {"A4": (0.297, 0.21), "Letter": (0.2794, 0.2159)}
SQUARES, SQUARE = (6, 4), 0.04  # The board fits on either paper.
DOTS_AN_INCH = 254
WHITE = 0.22  # The most saturation.
_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


@dataclass(frozen=True, eq=False)
class Marks:
    name: str
    pixels: Array  # (N, 2)
    points: Array  # (N, 2) meters, with z up.


def _board() -> cv2.aruco.CharucoBoard:
    return cv2.aruco.CharucoBoard(
        SQUARES, SQUARE, 0.75 * SQUARE, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    )


def board_picture() -> Array:
    """With its margin, at `DOTS_AN_INCH`."""
    size = np.round(np.multiply(SQUARES, SQUARE / 0.0254 * DOTS_AN_INCH)).astype(int)
    return np.pad(_board().generateImage(size.tolist()), ((250, 250), (190, 190)), constant_values=255)


def save_board(path: Path | str) -> None:
    """A PDF file to print at 100%."""
    with storage.new_file(Path(path), "Groundtrip board".encode("utf-16-be")) as staged:
        Image.fromarray(board_picture() > 127).save(staged, "PDF", resolution=DOTS_AN_INCH, title="Groundtrip board")


def find_board(picture: Array, scale: float) -> list[Marks]:
    """Its inner corners, with their pixels multiplied by `scale`."""
    pixels, numbers, _, _ = cv2.aruco.CharucoDetector(_board()).detectBoard(picture)
    if numbers is None or len(numbers) < 6:
        return []
    points = np.array(_board().getChessboardCorners())[np.ravel(numbers), :2] * [1, -1]
    return [Marks("board", scale * (np.reshape(pixels, (-1, 2)) + 0.5), points)]


def find_sheet(picture: Array) -> list[Marks]:
    """The largest white quadrilateral that lies wholly in view, as each paper and either way round."""
    hsv = cv2.cvtColor(cv2.GaussianBlur(picture, (3, 3), 0), cv2.COLOR_RGB2HSV)
    whiteness = np.where(hsv[..., 1] < 255 * WHITE, picture.min(axis=2), 0)
    found = [corners for level in range(110, 250, 12) for corners in _quadrilaterals(whiteness > level, picture)]
    if not found:
        return []
    largest = max(cv2.contourArea(corners.astype(np.float32)) for corners in found)
    found = [corners for corners in found if cv2.contourArea(corners.astype(np.float32)) > 0.85 * largest]
    corners = found[len(found) // 2]
    return [Marks(name, np.roll(corners, k, 0), _CORNERS * size) for name, size in PAPERS.items() for k in (0, 1)]


def _quadrilaterals(white: Array, picture: Array) -> list[Array]:
    """Their corners, counterclockwise as seen from above."""
    found = []
    for contour in cv2.findContours(white.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        hull = cv2.convexHull(contour, clockwise=True)
        area = cv2.contourArea(hull)
        if not 0.01 < area / white.size < 0.7 or cv2.contourArea(contour) < 0.85 * area:
            continue
        corners = cv2.approxPolyDP(hull, 0.03 * cv2.arcLength(hull, True), True).reshape(-1, 2).astype(float)
        is_inside = (corners > 1).all() and (corners < np.subtract(white.shape[::-1], 2)).all()
        if len(corners) == 4 and is_inside and _stands_out(corners, picture):
            found.append(_sharpened(corners, contour.reshape(-1, 2).astype(float)))
    return [corners for corners in found if np.isfinite(corners).all()]


def _stands_out(corners: Array, picture: Array) -> bool:
    """Whether it is whiter just inside each edge than just outside, as a patch of light is not."""
    shares = np.linspace(0.1, 0.9, 15)[:, None, None]
    rim = corners + shares * (np.roll(corners, -1, axis=0) - corners)
    outward = 3 * (rim - corners.mean(axis=0)) / np.linalg.norm(rim - corners.mean(axis=0), axis=-1, keepdims=True)
    sides = np.clip([rim - outward, rim + outward], 0, np.subtract(picture.shape[1::-1], 1)).round().astype(int)
    inside, outside = picture[sides[..., 1], sides[..., 0]].min(axis=-1).astype(float)
    return bool((np.median(inside - outside, axis=0) > 12).all())


def _sharpened(corners: Array, contour: Array) -> Array:
    """Where lines fitted to the four edges meet."""
    lines = []
    for start, stop in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        along = (stop - start) / np.linalg.norm(stop - start)
        distances = np.abs((contour - start) @ [along[1], -along[0]])
        near = contour[distances <= max(2.5, np.sort(distances)[4])].astype(np.float32)
        dx, dy, x, y = cv2.fitLine(near, cv2.DIST_HUBER, 0, 0.01, 0.01).ravel()
        lines.append(np.cross([x, y, 1], [x + dx, y + dy, 1]))
    meetings = np.cross(np.roll(lines, 1, axis=0), lines)
    with np.errstate(all="ignore"):
        sharp = meetings[:, :2] / meetings[:, 2:] + 0.5
        outward = sharp - sharp.mean(axis=0)
        return np.asarray(sharp + 0.6 * outward / np.linalg.norm(outward, axis=1, keepdims=True))  # From rim to edge.
