"""Where a camera stood over the table. Its frame has x ahead of the camera, y to its left, and z up from the table."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.optimize import least_squares, minimize
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array, about_z, stream
from groundtrip.reconstruct.video.sheets import Marks
from groundtrip.sim.render.camera import Camera

# Its pitch down, its roll, and the log of its focal length over the picture's longer side: as people usually film.
USUAL, SPREAD = np.array([0.75, 0.0, np.log(0.8)]), np.array([0.3, 0.07, 0.22])
WORST_MISS = 1.5  # Pixels.
LINES_WORTH = 14  # Edges are not independent. All together count as this many.
FEWEST_MATCHES = 20
_LEVEL = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]], float)


def camera_at(angles: Array, height: float, size: tuple[int, int]) -> Camera:
    """`angles` are as `USUAL`."""
    rotation = _LEVEL @ Rotation.from_euler("XZ", [-angles[0], angles[1]]).as_matrix()
    return Camera(np.array([0, 0, height]), rotation, float(np.exp(angles[2]) * max(size)), size)


def on_level(camera: Camera, pixels: Array, height: Array | float) -> Array:
    """(..., 3) where the rays of (..., 2) pixels are that high. Those near the horizon are bent down."""
    rays = camera.unproject(pixels) @ camera.rotation.T
    run = rays[..., :2] / np.maximum(-rays[..., 2:], 0.05)
    heights = np.broadcast_to(height, run.shape[:-1])[..., None]
    return np.concatenate([camera.position[:2] + run * (camera.position[2] - heights), heights], axis=-1)


def camera_from_marks(options: Sequence[Marks], size: tuple[int, int]) -> tuple[Camera, Marks] | None:
    """By the option that fits best, if any fits."""
    fits = [(*_fitted(marks, size), marks) for marks in options]
    fits = [fit for fit in fits if fit[0] < WORST_MISS**2 * len(fit[2].pixels) + 6]
    return min(fits, key=lambda fit: fit[0])[1:] if fits else None


def _fitted(marks: Marks, size: tuple[int, int]) -> tuple[float, Camera]:
    def misses(values: Array) -> Array:
        points = np.pad(marks.points, ((0, 0), (0, 1))) @ about_z(values[6]).T + [*values[4:6], 0]
        seen = camera_at(values, np.exp(values[3]), size).project(points)[:, :2]
        return np.append((seen - marks.pixels).ravel(), (values[:3] - USUAL) / SPREAD * [0.3, 0.5, 1])

    rough = on_level(camera_at(USUAL, 1.0, size), marks.pixels, 0.0)[:, :2] @ [1, 1j]
    factor, shift = np.polyfit(marks.points @ [1, 1j], rough, 1)
    start = [*USUAL, -np.log(abs(factor)), shift.real / abs(factor), shift.imag / abs(factor), np.angle(factor)]
    result = least_squares(misses, start)
    return 2 * result.cost, camera_at(result.x, float(np.exp(result.x[3])), size)


def angles_from_lines(picture: Array) -> Array:
    """Those at which most straight edges are upright, or level and square to each other. With none, the usual."""
    size = picture.shape[1::-1]
    found = cv2.createLineSegmentDetector().detect(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY))[0]
    ends = (np.empty((0, 2, 2)) if found is None else found.reshape(-1, 2, 2)) - np.divide(size, 2)
    lengths = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
    longest = [k for k in np.argsort(-lengths)[:150] if lengths[k] > 0.03 * max(size)]
    ends, lengths = ends[longest], lengths[longest]
    middles, ways = ends.mean(axis=1), (ends[:, 1] - ends[:, 0]) / lengths[:, None]
    weights = LINES_WORTH * lengths / max(lengths.sum(), 2 * max(size))

    def cost(values: Array, blur: float = 1.0) -> float:
        camera = camera_at(values, 1.0, size)
        axes = about_z(values[3]).T @ camera.rotation
        toward = camera.focal * axes[:, None, :2] - middles * axes[:, None, 2:]  # Each axis's vanishing point.
        sines = (toward[..., 0] * ways[:, 1] - toward[..., 1] * ways[:, 0]) / (np.linalg.norm(toward, axis=-1) + 1e-9)
        agreement = np.exp(-((sines / (blur * (0.012 + 0.5 / lengths))) ** 2) / 2).max(axis=0, initial=0)
        return float((((values[:3] - USUAL) / SPREAD) ** 2).sum() / 2 - weights @ np.log(1 + 10 * agreement))

    rng = stream(0, "lines")
    tries = np.column_stack([rng.normal(USUAL, SPREAD, (1200, 3)), rng.uniform(0, np.pi / 2, 1200)])
    starts = sorted(tries, key=lambda values: cost(values, 3.0))[:6]
    best = min((minimize(cost, start, method="Nelder-Mead") for start in starts), key=lambda result: result.fun)
    return np.clip(best.x[:3], [0.2, -0.5, -1.2], [np.pi / 2, 0.5, 0.8])


def registered(picture: Array, reference: Array) -> Array | None:
    """The homography that takes one picture of a table to another, if they show the same."""
    sift = cv2.SIFT.create(1500, contrastThreshold=0.015)
    (own, own_codes), (other, other_codes) = (sift.detectAndCompute(one, None) for one in (picture, reference))
    if min(len(own), len(other)) < FEWEST_MATCHES:
        return None
    pairs = cv2.BFMatcher().knnMatch(own_codes, other_codes, 2)
    matches = [(own[a.queryIdx].pt, other[a.trainIdx].pt) for a, b in pairs if a.distance < 0.8 * b.distance]
    if len(matches) < FEWEST_MATCHES:
        return None
    source, target = np.array(matches).transpose(1, 0, 2) + 0.5
    homography, agrees = cv2.findHomography(source, target, cv2.RANSAC, 2.0)
    return homography if homography is not None and agrees.sum() >= FEWEST_MATCHES else None
