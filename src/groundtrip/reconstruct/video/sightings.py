"""Go through a video of any length a window at a time, and keep only its moves, in the first picture's pixels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from groundtrip import progress
from groundtrip.arrays import Array
from groundtrip.data.formats.phone import PhoneVideo
from groundtrip.reconstruct.video.footage import LONGEST_SIDE, MOST_FPS, MOST_FRAMES, Footage
from groundtrip.reconstruct.video.landmarks import Landmarks
from groundtrip.reconstruct.video.masks import core_of
from groundtrip.reconstruct.video.rests import Rest
from groundtrip.reconstruct.video.steadying import Steadier
from groundtrip.reconstruct.video.supports import support_under
from groundtrip.reconstruct.video.timing import approach_of, grasp_time, release_time
from groundtrip.reconstruct.video.trips import Trip, find_trips

OVERLAP_S = 10.0  # Of two windows. A move that is longer may be missed where they meet.
SETTLED_S = 2.0  # A move that ends this near to a window's end is left to the next.
SHORTEST_S = 1.0


@dataclass(frozen=True, eq=False)
class Outline:
    corners: Array  # (N, 2) of a thing's convex silhouette.
    color: Array

    @staticmethod
    def of(mask: Array, picture: Array) -> "Outline":
        pixels = cv2.findNonZero(mask.astype(np.uint8)).reshape(-1, 1, 2)
        corners = (pixels + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])).reshape(-1, 2)
        hull = cv2.convexHull(corners.astype(np.float32)).reshape(-1, 2)
        return Outline(hull.astype(float), np.quantile(picture[core_of(mask)], 0.65, axis=0))

    @property
    def centre(self) -> Array:
        moments = cv2.moments(self.corners.astype(np.float32))
        return np.array([moments["m10"], moments["m01"]]) / moments["m00"]

    @property
    def side(self) -> float:
        return float(np.sqrt(cv2.contourArea(self.corners.astype(np.float32))))


@dataclass(frozen=True, eq=False)
class Sighting:
    """One move. Times are seconds into the video, and a pixel's centre lies at a half."""

    grasp: float
    release: float
    times: Array  # From the lift to the landing.
    pixels: Array
    seen: Array  # False where the thing is hidden, and its place inferred.
    came_from: Array  # Where the fingers were shortly before the grasp.
    start: Outline
    end: Outline | None  # None where it is not seen at rest again.
    support: Outline | None  # What stood right under its end.
    gone: float  # When its end was next seen empty.

    def warped(self, homography: Array) -> "Sighting":
        """In another picture of the same table."""

        def moved(points: Array) -> Array:
            return cv2.perspectiveTransform(points.reshape(1, -1, 2), homography).reshape(points.shape)

        start, end, support = (one and replace(one, corners=moved(one.corners)) for one in self._outlines)
        assert start
        pixels, came_from = moved(self.pixels), moved(self.came_from)
        return replace(self, pixels=pixels, came_from=came_from, start=start, end=end, support=support)

    @property
    def _outlines(self) -> tuple[Outline | None, ...]:
        return self.start, self.end, self.support


@dataclass(frozen=True, eq=False)
class Take:
    """What one video shows."""

    video: PhoneVideo
    background: Array  # Without the hand.
    sightings: list[Sighting]
    shift: float  # The farthest that the view moved, over the picture's width.
    lost: float  # The share of frames in which the table could not be held still.
    has_stray_landmarks: bool = False


def sight(video: PhoneVideo, landmarks: Landmarks | None = None, seconds: float = np.inf) -> Take:
    """Of its first `seconds`."""
    reel = _Reel(video, seconds)
    sightings: list[Sighting] = []
    backgrounds: list[Array] = []
    for footage, is_last in reel.windows(sightings):
        backgrounds = backgrounds or [footage.usual]
        for trip in find_trips(footage) if np.ptp(footage.times) >= SHORTEST_S else ():
            lifted, landed = footage.times[[trip.lifted, trip.landed]]
            is_new = not sightings or lifted >= sightings[-1].times[-1]
            if is_new and (is_last or landed < footage.times[-1] - SETTLED_S):
                sightings.append(_sighting(trip, footage, sightings[-1].release if sightings else 0.0))
    unguided = sightings
    if landmarks:
        fingers = landmarks.steadied(np.array(reel.times), np.array(reel.motions), backgrounds[0].shape[1::-1])
        sightings = [_with_fingers(sighting, fingers) for sighting in sightings]
    strays = bool(landmarks and set(unguided) & set(sightings))
    return Take(video, backgrounds[0], sightings, reel.shift, reel.lost / len(reel.times), strays)


class _Reel:
    def __init__(self, video: PhoneVideo, seconds: float) -> None:
        self._video, self._seconds = video, seconds
        self.times: list[float] = []
        self.motions: list[Array] = []  # From each picture to the first.
        self.shift, self.lost = 0.0, 0

    def windows(self, found: list[Sighting]) -> Iterator[tuple[Footage, bool]]:
        """Each, and whether it is the last. The next begins after the moves that have been `found` by then."""
        pictures: list[Array] = []
        for picture in self._steadied():
            if len(pictures) == MOST_FRAMES:
                times = np.array(self.times[-MOST_FRAMES - 1 : -1])
                yield Footage(times, pictures), False
                begin = max(times[-1] - OVERLAP_S, found[-1].release if found else 0.0)
                pictures = pictures[np.searchsorted(times, begin) :]
            pictures.append(picture)
        yield Footage(np.array(self.times[-len(pictures) :]), pictures), True

    def _steadied(self) -> Iterator[Array]:
        steadier = None
        for time, picture in self._video.pictures(LONGEST_SIDE, MOST_FPS):
            if time > self._seconds:
                return
            steadier = steadier or Steadier(picture)
            steady = steadier.steadied(picture)
            self.times.append(time)
            self.motions.append(steadier.first_from_latest)
            self.shift, self.lost = steadier.shift, self.lost + steadier.is_lost
            if (length := min(self._video.seconds, self._seconds)) > OVERLAP_S:
                progress.advance(f"Watching {self._video.path.name}", min(round(time), int(length)), int(length))
            yield steady


def _sighting(trip: Trip, footage: Footage, earliest: float) -> Sighting:
    def outline(rest: Rest) -> Outline:
        return Outline.of(rest.mask, footage.pictures[rest.shown])

    trail, end = trip.trail, trip.end
    carried = (trail.frames >= trip.lifted) & (trail.frames <= trip.landed)
    grasp = min(max(grasp_time(trip, footage), earliest), float(footage.times[trip.lifted]))
    under = support_under(end.mask, footage.look(end.bare)) if end else None
    return Sighting(
        grasp,
        release_time(trip, footage),
        footage.times[trail.frames[carried]],
        trail.pixels[carried] + 0.5,
        trail.seen[carried],
        approach_of(trip, footage, grasp) + 0.5,
        outline(trip.start),
        outline(end) if end else None,
        Outline.of(under, footage.pictures[end.bare]) if end and under is not None else None,
        float(footage.times[end.gone]) if end and end.gone else np.inf,
    )


def _with_fingers(sighting: Sighting, fingers: Landmarks) -> Sighting:
    """Fingers that were at the thing give its times, their approach, and its path where it is hidden."""
    held = fingers.between(sighting.times)
    misses = (sighting.pixels - held)[[0, -1]]
    if not (np.linalg.norm(misses, axis=1) < 2 * sighting.start.side).all():
        return sighting
    grasp, release = fingers.closed_around(sighting.times[0], sighting.times[-1])
    bridged = held + misses[0] + np.linspace(0, 1, len(held))[:, None] * (misses[1] - misses[0])
    pixels = np.where(sighting.seen[:, None] | np.isnan(bridged), sighting.pixels, bridged)
    [came_from] = fingers.between(np.array([grasp - 0.7]))
    came_from = np.where(np.isnan(came_from), sighting.came_from, came_from)
    return replace(sighting, grasp=grasp, release=release, pixels=pixels, came_from=came_from)
