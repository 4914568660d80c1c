"""Hold the table still, and its exposure even, under a camera that moves."""

import cv2
import numpy as np

from groundtrip.arrays import Array

CELLS, CORNERS_A_CELL = 12, 3
FAINTEST = 3e-5  # Below this, a corner is noise.
FEWEST_CORNERS = 8
AGREEMENT = 1.0  # Pixels by which a corner may miss the table's motion.
STILL = 0.45  # A camera whose picture shifts by fewer pixels stands still.
_FLOW = {"winSize": (15, 15), "maxLevel": 3}


class Steadier:
    """Warps each picture onto the first. Corners are matched with that one's, so errors do not add up."""

    def __init__(self, first: Array) -> None:
        self.size = (first.shape[1], first.shape[0])
        self.first_from_latest: Array = np.eye(3)
        self.shift = 0.0  # The farthest that the view has moved, over the picture's width.
        self.is_lost = False
        self._reference = cv2.cvtColor(first, cv2.COLOR_RGB2GRAY)
        self._previous = self._reference
        self._corners = _corners_of(self._reference)
        self._trust = np.ones(len(self._corners))  # How often of late each has moved with the table.
        self._colors = first[::6, ::6] + np.float32(8)
        self._canvas = first

    def steadied(self, picture: Array) -> Array:
        """What has left the view stays as it was last seen."""
        gray = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        if len(self._corners) >= FEWEST_CORNERS:
            self._follow(gray)
        self._previous = gray
        warped = self._warped(picture, self.first_from_latest, np.zeros_like(picture))
        in_view = self._warped(np.full_like(gray, 255), self.first_from_latest, np.zeros_like(gray)) == 255
        if in_view[::6, ::6].any():
            gains = np.median((self._colors / (warped[::6, ::6] + np.float32(8)))[in_view[::6, ::6]], axis=0)
            self._canvas = cv2.copyTo(
                cv2.transform(warped, np.diag(gains)), in_view.view(np.uint8), self._canvas.copy()
            )
        return self._canvas

    def _follow(self, gray: Array) -> None:
        """Try where the view last was, and then where the step from the previous picture puts it."""
        for guess in (lambda: self.first_from_latest, lambda: self.first_from_latest @ _step(gray, self._previous)):
            if self._settle(gray, guess()):
                self.is_lost = False
                return
        self.first_from_latest = self.first_from_latest @ _step(gray, self._previous)
        self.is_lost = True

    def _settle(self, gray: Array, guess: Array) -> bool:
        corners, warped = self._corners, self._warped(gray, guess, self._reference.copy())
        warped = cv2.convertScaleAbs(
            warped, alpha=float(np.median(self._reference[::4, ::4] / (warped[::4, ::4] + 0.5)))
        )
        found, tracked = _tracked(self._reference, warped, corners)
        seen_at = cv2.perspectiveTransform(found[None], np.linalg.inv(guess))[0]
        tracked &= ((seen_at > 4) & (seen_at < np.subtract(self.size, 5))).all(axis=1)
        used = tracked & (self._trust >= min(0.5, np.quantile(self._trust, 0.5)))
        if used.sum() < FEWEST_CORNERS:
            return False
        motion = _simplest_motion(seen_at[used], corners[used])
        agrees = tracked & (_misses(motion, seen_at, corners) < AGREEMENT)
        if agrees.sum() < max(FEWEST_CORNERS, 0.1 * len(corners)):
            return False
        self._trust += 0.1 * (agrees - self._trust) * tracked
        self.first_from_latest = motion
        self.shift = max(
            self.shift, float(np.median(np.linalg.norm(seen_at - corners, axis=1)[agrees])) / max(self.size)
        )
        return True

    def _warped(self, picture: Array, motion: Array, onto: Array) -> Array:
        return cv2.warpPerspective(picture, motion, self.size, onto, borderMode=cv2.BORDER_TRANSPARENT)


def _corners_of(gray: Array) -> Array:
    """The best few in each cell of a grid, so that a patterned shirt cannot outvote the table."""
    found = cv2.goodFeaturesToTrack(gray, 2000, 0.001, max(gray.shape) / 80, blockSize=5)
    corners = np.empty((0, 2), np.float32) if found is None else found[:, 0]
    columns, rows = corners.astype(int).T
    corners = corners[cv2.cornerMinEigenVal(gray, 5)[rows, columns] > FAINTEST]
    cells = corners * CELLS // max(gray.shape) @ [1, CELLS]
    return corners[np.tril(cells[:, None] == cells).sum(axis=1) <= CORNERS_A_CELL]


def _tracked(before: Array, after: Array, corners: Array) -> tuple[Array, Array]:
    """Where the corners went, and which of them are found again on the way back."""
    found, forward, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, None, **_FLOW)  # type: ignore[call-overload]
    back, backward, _ = cv2.calcOpticalFlowPyrLK(after, before, found, None, **_FLOW)  # type: ignore[call-overload]
    return found, (forward & backward).ravel().astype(bool) & (np.linalg.norm(back - corners, axis=1) < 1)


def _step(gray: Array, previous: Array) -> Array:
    """From a picture to the one before it, by any corners."""
    corners = _corners_of(gray)
    if len(corners) < FEWEST_CORNERS:
        return np.eye(3)
    found, tracked = _tracked(gray, previous, corners)
    return _simplest_motion(corners[tracked], found[tracked]) if tracked.sum() >= FEWEST_CORNERS else np.eye(3)


def _simplest_motion(source: Array, target: Array) -> Array:
    """None, a similarity or a homography. A freer one must agree with clearly more corners."""
    similarity, _ = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=AGREEMENT)
    homography, _ = cv2.findHomography(source, target, cv2.RANSAC, AGREEMENT)
    motions = [(np.eye(3), 1.8), (None if similarity is None else np.vstack([similarity, [0, 0, 1]]), 1.35)]
    scored = [
        (favor * np.exp(-((_misses(motion, source, target) / STILL) ** 2) / 2).sum(), motion)
        for motion, favor in (*motions, (homography, 1.0))
        if motion is not None and np.linalg.cond(motion) < 1e9
    ]
    return max(scored, key=lambda pair: pair[0])[1]


def _misses(motion: Array, source: Array, target: Array) -> Array:
    return np.asarray(np.linalg.norm(cv2.perspectiveTransform(source[None], motion)[0] - target, axis=1))
