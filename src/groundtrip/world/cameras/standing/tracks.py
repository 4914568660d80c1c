"""Points that move in a fixed camera's video, each followed for a moment."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from groundtrip.arrays import Array, arc_length

SIGHTINGS = 5  # Kept of each track.
SHORTEST, LONGEST = 4.0, 60.0  # Pixels. A point drifts off its place as its link turns, so long tracks are ended.
ROUND_TRIP = 0.7  # Pixels by which a point may miss its start when it is followed there and back.
SPACING = 5
MOST_AT_ONCE = 150
WINDOW = (9, 9)


@dataclass(frozen=True, eq=False)
class Tracks:
    rows: Array  # (T, SIGHTINGS) each sighting's row in the joint readings.
    pixels: Array  # (T, SIGHTINGS, 2)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array | slice) -> "Tracks":
        return Tracks(self.rows[chosen], self.pixels[chosen])

    @staticmethod
    def of(paths: Sequence[Array]) -> "Tracks":
        """From (SIGHTINGS, 3) rows, columns and lines."""
        table = np.reshape(paths, (-1, SIGHTINGS, 3))
        return Tracks(table[..., 0].astype(int), np.ascontiguousarray(table[..., 1:]))

    @property
    def travel(self) -> Array:
        """(T,) pixels."""
        return np.linalg.norm(np.diff(self.pixels, axis=1), axis=2).sum(axis=1)


def follow(frames: Iterable[tuple[int, Array]], within: Callable[[int], Array] | None = None) -> Iterator[Array]:
    """The paths of moving points through consecutive gray pictures, each given with its row.

    `within` gives the pixels of a row's picture at which they may begin.
    """
    live: list[list[tuple[float, ...]]] = []
    before: tuple[int, Array] | None = None
    for row, gray in frames:
        if before:
            corners = _new_corners(before[1], gray, _ends(live), within(before[0]) if within else True)
            live += [[(before[0], *corner)] for corner in corners]
            points, found = _step(before[1], gray, _ends(live))
            for path, point in zip(np.flatnonzero(found), points[found].tolist(), strict=True):
                live[path].append((row, *point))
            goes_on = [kept and _is_promising(path) for path, kept in zip(live, found, strict=True)]
            yield from _sightings(path for path, kept in zip(live, goes_on, strict=True) if not kept)
            live = [path for path, kept in zip(live, goes_on, strict=True) if kept]
        before = (row, gray)
    yield from _sightings(live)


def _ends(paths: Sequence[Sequence[tuple[float, ...]]]) -> Array:
    return np.array([path[-1][1:] for path in paths], np.float32).reshape(-1, 2)


def _new_corners(gray: Array, following: Array, taken: Array, allowed: Array | bool) -> list[list[float]]:
    """Corners where the picture is about to change, away from the points already followed."""
    changing = ((cv2.blur(cv2.absdiff(gray, following), (3, 3)) > 6) & allowed).astype(np.uint8)
    for column, line in taken.round().astype(int).tolist():
        cv2.circle(changing, (column, line), SPACING, (0,), -1)
    left, top, width, height = cv2.boundingRect(changing)
    if len(taken) >= MOST_AT_ONCE or min(width, height) < 8:
        return []
    box = np.s_[top : top + height, left : left + width]
    corners = cv2.goodFeaturesToTrack(gray[box], MOST_AT_ONCE - len(taken), 0.02, SPACING, mask=changing[box])
    return [] if corners is None else (corners.reshape(-1, 2) + np.array([left, top])).tolist()


def _step(gray: Array, following: Array, points: Array) -> tuple[Array, Array]:
    """Where the points are in the following picture, and which of them were found."""
    if not len(points):
        return points, np.zeros(0, bool)
    there, found, _ = cv2.calcOpticalFlowPyrLK(gray, following, points, points.copy(), winSize=WINDOW)
    back, returned, _ = cv2.calcOpticalFlowPyrLK(following, gray, there, there.copy(), winSize=WINDOW)
    inside = ((there > 2) & (there < np.array(gray.shape[::-1]) - 3)).all(axis=1)
    return there, np.logical_and(found, returned).ravel() & inside & (np.hypot(*(back - points).T) < ROUND_TRIP)


def _is_promising(path: Sequence[tuple[float, ...]]) -> bool:
    """It has not yet gone far, nor turned out to be part of the background."""
    distance = np.hypot(path[-1][1] - path[0][1], path[-1][2] - path[0][2])
    return bool(distance < LONGEST and (len(path) < 4 or distance > 0.7))


def _sightings(paths: Iterable[Sequence[tuple[float, ...]]]) -> Iterator[Array]:
    """Of each path that goes somewhere, sightings evenly spaced along it. A pixel's centre lies at a half."""
    for path in map(np.array, paths):
        if len(path) > 2 and np.ptp(path[:, 1:], axis=0).max() >= SHORTEST:
            along = arc_length(path[:, 1:])
            nearest = np.abs(along - np.linspace(0, along[-1], SIGHTINGS)[:, None]).argmin(axis=1)
            yield path[nearest] + [0, 0.5, 0.5]
