"""How far a camera's picture has moved from an earlier one."""

from dataclasses import dataclass

import cv2
import numpy as np

from groundtrip.arrays import Array

FEWEST_MATCHES = 12
SLACK = 1.5  # Pixels by which a match may disagree with the others.
GRID = 5


@dataclass(frozen=True)
class Misalignment:
    """Where the scene now shows, from where it did."""

    right: float  # With `down`, pixels at the picture's centre.
    down: float
    clockwise_deg: float
    zoom: float
    pixels: float  # On average, over the whole picture.


def misalignment(now: Array, then: Array) -> Misalignment | None:
    """Of two pictures of one size. Things that have moved by themselves are outvoted. None if too little matches."""
    before, after = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (then, now))
    finder = cv2.SIFT.create(800, contrastThreshold=0.01)
    (old_points, old), (new_points, new) = (finder.detectAndCompute(gray, None) for gray in (before, after))
    if min(len(old_points), len(new_points)) < FEWEST_MATCHES:
        return None
    matches = [
        best for best, next_best in cv2.BFMatcher().knnMatch(old, new, 2) if best.distance < 0.8 * next_best.distance
    ]
    if len(matches) < FEWEST_MATCHES:
        return None
    pairs = np.array([(old_points[match.queryIdx].pt, new_points[match.trainIdx].pt) for match in matches])
    warp, agree = cv2.findHomography(pairs[:, 0], pairs[:, 1], cv2.RANSAC, SLACK)
    if warp is None or agree.sum() < FEWEST_MATCHES:
        return None

    size = np.array(before.shape[::-1])
    grid = (np.indices((GRID, GRID)).reshape(2, -1).T + 0.5) / GRID * size
    moved = cv2.perspectiveTransform(grid[None], warp)[0]
    was, is_now = ((points - points.mean(axis=0)) @ [1, 1j] for points in (grid, moved))
    turn = np.vdot(was, is_now) / np.vdot(was, was)
    right, down = (moved - grid)[len(grid) // 2]
    pixels = np.linalg.norm(moved - grid, axis=1).mean()
    return Misalignment(float(right), float(down), float(np.angle(turn, deg=True)), float(abs(turn)), float(pixels))
