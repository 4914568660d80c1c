"""Points followed through a wrist camera's bursts."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.world.cameras.wrist.bursts import Burst

MOST_POINTS = 70  # Followed at once.
SPACING = 14  # Pixels between them.
ROUND_TRIP = 0.7  # Pixels by which a point may miss its start when it is followed there and back.
LEAST_TRAVEL = 6.0  # Pixels. What moves less is the hand, is in the hand, or says nothing.
LEAST_SIGHTINGS = 3
_LUCAS_KANADE = {
    "winSize": (15, 15),
    "maxLevel": 1,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.03),
    "flags": cv2.OPTFLOW_USE_INITIAL_FLOW,
}


@dataclass(frozen=True, eq=False)
class Tracks:
    """Pictures are numbered through all the bursts. A short track repeats its first sighting at its end."""

    pictures: Array  # (N, L) in which picture each sighting is.
    pixels: Array  # (N, L, 2) column and row.
    bursts: Array  # (N,)

    def __len__(self) -> int:
        return len(self.pictures)

    def __getitem__(self, chosen: Array) -> "Tracks":
        return Tracks(self.pictures[chosen], self.pixels[chosen], self.bursts[chosen])

    @property
    def later(self) -> Array:
        """(N, L) which sightings come after the first."""
        return self.pictures > self.pictures[:, :1]

    @property
    def travel(self) -> Array:
        """(N,) the root mean square distance of the later sightings from the first, in pixels."""
        return np.sqrt(((self.pixels - self.pixels[:, :1]) ** 2).sum(axis=(1, 2)) / self.later.sum(axis=1))


def track_points(bursts: Sequence[Burst]) -> Tracks:
    """The tracks of the points that move in the picture."""
    length = max(len(burst.frames) for burst in bursts)
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    pictures, pixels, owners = [], [], []
    first_picture = 0
    for number, burst in enumerate(bursts):
        for path in _paths([_detail(picture) for picture in burst.pictures], flow):
            seen = np.flatnonzero(np.isfinite(path[:, 0]))
            if len(seen) >= LEAST_SIGHTINGS:
                seen = np.pad(seen, (0, length - len(seen)), constant_values=seen[0])
                pictures.append(first_picture + seen)
                pixels.append(path[seen] + 0.5)
                owners.append(number)
        first_picture += len(burst.frames)
    tracks = Tracks(
        np.array(pictures, int).reshape(-1, length), np.reshape(pixels, (-1, length, 2)), np.array(owners, int)
    )
    return tracks[tracks.travel > LEAST_TRAVEL]


def _detail(picture: Array) -> Array:
    """The gray picture at one contrast everywhere, so that faint grain counts and shadows and exposure do not."""
    gray = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY).astype(np.float32)
    detail = cv2.GaussianBlur(gray, (0, 0), 0.8) - cv2.blur(cv2.blur(gray, (11, 11)), (11, 11))
    contrast = cv2.blur(np.abs(detail), (15, 15))
    return np.clip(128 + 45 * detail / (contrast + 1.0), 0, 255).astype(np.uint8)


def _paths(details: Sequence[Array], flow: cv2.DISOpticalFlow) -> Array:
    """(P, N, 2) where each point is in each picture, or NaN. New points take the place of those that are lost."""
    paths = np.empty((0, len(details), 2), np.float32)
    for now in range(len(details) - 1):
        if now % 2 == 0 and now + LEAST_SIGHTINGS <= len(details):
            corners = _corners(details[now], paths[np.isfinite(paths[:, now, 0]), now])
            fresh = np.full((len(corners), len(details), 2), np.nan, np.float32)
            fresh[:, now] = corners
            paths = np.concatenate([paths, fresh])
        if (alive := np.isfinite(paths[:, now, 0])).any():
            paths[alive, now + 1] = _followed(details[now], details[now + 1], paths[alive, now], flow)
    return paths


def _corners(detail: Array, taken: Array) -> Array:
    if len(taken) >= MOST_POINTS:
        return np.empty((0, 2))
    free = np.pad(np.ones(np.subtract(detail.shape, 10), np.uint8), 5)
    for column, row in taken.astype(int).tolist():
        cv2.circle(free, (column, row), SPACING, (0,), -1)
    corners = cv2.goodFeaturesToTrack(detail, MOST_POINTS - len(taken), 0.05, SPACING, mask=free, blockSize=7)
    return np.empty((0, 2)) if corners is None else corners[:, 0]


def _followed(before: Array, after: Array, points: Array, flow: cv2.DISOpticalFlow) -> Array:
    """Dense flow bridges large jumps, and Lucas-Kanade then places each point. A lost point becomes NaN."""
    columns, rows = points.round().astype(int).T
    jumps = flow.calc(before, after, None)[rows, columns]  # type: ignore[call-overload]
    there, found, _ = cv2.calcOpticalFlowPyrLK(before, after, points, points + jumps, **_LUCAS_KANADE)  # type: ignore[call-overload]
    back, returned, _ = cv2.calcOpticalFlowPyrLK(after, before, there, there - jumps, **_LUCAS_KANADE)  # type: ignore[call-overload]
    inside = ((there > 3) & (there < np.array(before.shape[::-1]) - 4)).all(axis=1)
    kept = (found & returned).ravel().astype(bool) & inside & (np.linalg.norm(back - points, axis=1) < ROUND_TRIP)
    return np.where(kept[:, None], there, np.nan)
