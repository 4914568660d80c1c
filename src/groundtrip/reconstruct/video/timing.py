"""When a thing was taken and let go. A hand pauses as its fingers close, and again as they open."""

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.reconstruct.video.following import STEP, backward_flows
from groundtrip.reconstruct.video.footage import Footage
from groundtrip.reconstruct.video.trips import Trip

QUIET = 0.25  # Of the greatest change around a place.
AROUND = 1.3  # Of the thing's side.
HIGHEST_DROP = 2.0  # Likewise.
LONGEST_HOLD_S, LONGEST_PAUSE_S, LONGEST_FALL_S = 1.0, 0.5, 0.9
APPROACH_S = 0.7


def grasp_time(trip: Trip, footage: Footage) -> float:
    """A third of the way into the last pause before the lift."""
    lifted = float(footage.times[trip.lifted])
    pauses = _pauses(footage, trip.start.centre, trip.start.side, lifted)
    before = [
        start + (min(stop, lifted) - start) / 3 for start, stop in pauses if start < lifted and stop > lifted - 0.4
    ]
    return max(before[-1], lifted - LONGEST_HOLD_S) if before else lifted


def release_time(trip: Trip, footage: Footage) -> float:
    """In the pause after the thing is set down, or at the end of one just before it drops."""
    lifted, landed = footage.times[[trip.lifted, trip.landed]]
    pauses = _pauses(footage, trip.trail.pixels[-1], trip.start.side, landed)
    earliest = max(landed - LONGEST_FALL_S, (lifted + landed) / 2)
    drops = [stop for start, stop in pauses if earliest < stop <= landed and stop - start > 0.2]
    if drops and _sides_to_go(trip, footage, drops[-1] - 0.2) < HIGHEST_DROP:
        return drops[-1]
    after = [(max(start, landed) + stop) / 2 for start, stop in pauses if stop > landed and start < landed + 0.4]
    return float(min(after[0], landed + LONGEST_PAUSE_S) if after else landed)


def _sides_to_go(trip: Trip, footage: Footage, time: float) -> float:
    distances = np.linalg.norm(trip.trail.pixels - trip.trail.pixels[-1], axis=1) / trip.start.side
    return float(np.interp(time, footage.times[trip.trail.frames], distances))


def _pauses(footage: Footage, pixel: Array, side: float, around: float) -> list[tuple[float, float]]:
    """The beginnings and ends of the times near `around` in which little changes near the pixel."""
    frames = np.flatnonzero(np.abs(footage.times - around) < 1.6)
    size, centre = (round(2 * AROUND * side),) * 2, pixel.tolist()
    patches = np.array([cv2.getRectSubPix(footage.pictures[frame], size, centre) for frame in frames], np.float32)
    times = footage.times[frames]
    change = np.maximum(np.abs(np.diff(patches, axis=0)).max(axis=3) - 8, 0).mean(axis=(1, 2)) / np.diff(times)
    is_busy = change >= QUIET * change.max(initial=0)
    is_quiet = np.pad(~is_busy & np.logical_or.accumulate(is_busy), 1)  # Not the calm before the hand comes.
    return [(start, stop) for start, stop in times[np.flatnonzero(np.diff(is_quiet))].reshape(-1, 2).tolist()]


def approach_of(trip: Trip, footage: Footage, grasp: float) -> Array:
    """The pixel that the fingers came from, by running the picture's motion backward from the grasp."""
    frames = range(footage.frame_at(grasp - APPROACH_S) + 1, footage.frame_at(grasp) + 1)
    pixel, size = trip.start.centre, (max(round(1.5 * trip.start.side / STEP), 2),) * 2
    for flow in backward_flows(footage, frames)[::-1]:
        near = np.stack([cv2.getRectSubPix(part, size, (pixel / STEP).tolist()) for part in _planes(flow)], axis=-1)
        speeds = np.linalg.norm(near, axis=-1)
        pixel = pixel + STEP * np.median(near[speeds >= np.quantile(speeds, 0.6)], axis=0)
    return pixel


def _planes(flow: Array) -> Array:
    return np.ascontiguousarray(flow.transpose(2, 0, 1), np.float32)
