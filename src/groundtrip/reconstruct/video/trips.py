"""Pair each thing that left its place with where it went."""

from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array
from groundtrip.reconstruct.video.following import Trail, follow
from groundtrip.reconstruct.video.footage import Footage
from groundtrip.reconstruct.video.looks import ALIKE, alike, look_of
from groundtrip.reconstruct.video.masks import box_around, grown
from groundtrip.reconstruct.video.rests import Rest, find_rests

SURE, LIKELY, FAINT = 7.0, 4.0, 0.8  # Strengths of a rest. One that is only likely must be seen again elsewhere.
SMALL = 0.04  # Of the picture's longer side. A smaller patch that is only likely is a glint or a fold.
MOST_TRIED = 30
AWAY = 0.6  # Of its own side, by which a thing has clearly left a place.
LEAST_TRAVEL = 1.0  # Likewise. Less is a nudge.
DRAGGED = 1.6  # Likewise.
SEEN_ON_THE_WAY, HAND_BESIDE = 0.15, 0.15


@dataclass(frozen=True, eq=False)
class Trip:
    start: Rest
    end: Rest | None  # None where it ended out of sight, or beside something else that moved.
    trail: Trail
    lifted: int  # The last frame at its start,
    landed: int  # and the first at its end.


def find_trips(footage: Footage) -> list[Trip]:
    """In order. One thing is moved at a time, so of two trips that overlap, the clearer is kept."""
    rests = [rest for rest in find_rests(footage) if rest.strength >= FAINT]
    waiting = sorted((rest for rest in rests if rest.gone), key=lambda rest: -rest.strength)
    kept: list[Trip] = []
    for _ in range(MOST_TRIED):
        start = next((rest for rest in waiting if _is_credible(rest, kept, max(footage.shape))), None)
        if start is None:
            break
        waiting.remove(start)
        if any(_is_same_departure(start, trip) for trip in kept):
            continue
        trip = _trip_from(start, rests, [one.end for one in kept if one.end], footage)
        if trip and all(trip.landed <= other.lifted or trip.lifted >= other.landed for other in kept):
            kept.append(trip)
    return sorted(kept, key=lambda trip: trip.lifted)


def _is_credible(rest: Rest, trips: list[Trip], longest: int) -> bool:
    """A faint rest counts if it is like a thing that was moved. One that no trip led to may be a hand that paused."""
    if any(rest is trip.end for trip in trips) or rest.strength >= SURE * (1 + 0.7 * rest.came):
        return True
    is_of_a_kind = any(_are_alike(trip.start, rest, 0.7) for trip in trips)
    is_likely = rest.strength >= LIKELY and rest.side >= SMALL * longest
    return is_of_a_kind and is_likely if rest.came else is_of_a_kind or is_likely


def _is_same_departure(start: Rest, trip: Trip) -> bool:
    """Fingers nudge a thing, or hide part of it, and so it seems to have lain twice."""
    is_near = np.linalg.norm(start.centre - trip.start.centre) < AWAY * max(start.side, trip.start.side)
    return bool(is_near and start.first <= trip.landed and (start.gone or 0) >= trip.start.first)


def _trip_from(start: Rest, rests: list[Rest], taken: list[Rest], footage: Footage) -> Trip | None:
    assert start.gone
    arrivals = [rest for rest in rests if rest.came and rest.first > start.last and rest not in taken]
    arrivals = [rest for rest in arrivals if np.linalg.norm(start.centre - rest.centre) > LEAST_TRAVEL * start.side]
    likely = [rest for rest in arrivals if _are_alike(start, rest, 1.0) and rest.strength >= start.strength / 5]
    likely = [rest for rest in likely if rest.strength >= min(LIKELY, max(one.strength for one in likely) / 3)]
    end = min(likely, key=lambda rest: rest.first, default=None)
    if not end and start.strength < SURE:
        return None
    later = (
        rest.last for rest in rests if rest.gone and rest.first > start.gone and rest.strength > 0.7 * start.strength
    )
    stop = min(end.first + 2, end.last) if end else min(later, default=len(footage) - 1)
    trail = follow(footage, start, end, range(max(start.last - 1, 0), stop + 1), taken)
    end = end or next((rest for rest in arrivals if _is_under(rest, trail.pixels[-1], start.side)), None)
    from_start, from_end = (np.linalg.norm(trail.pixels - trail.pixels[k], axis=1) / start.side for k in (0, -1))
    if np.linalg.norm(trail.pixels[-1] - start.centre) < LEAST_TRAVEL * start.side or from_start[-1] < AWAY:
        return None
    lifted = max(_last_within(from_start), _last_hidden_pause(trail, from_start, start.side))
    landed = len(from_end) - 1 - _last_within(from_end[::-1])
    if landed <= lifted or not (
        end or start.strength >= 1.2 * SURE or trail.seen[lifted:landed].mean() >= SEEN_ON_THE_WAY
    ):
        return None
    trip = Trip(start, end, trail, int(trail.frames[lifted]), int(trail.frames[landed]))
    return trip if _has_a_hand(trip, footage) else None


def _has_a_hand(trip: Trip, footage: Footage) -> bool:
    """Whether something was beside the thing as it left that is not there otherwise."""
    start = trip.start
    beside = grown(start.mask, round(start.side)) & ~grown(start.mask, 2)
    box = box_around(beside, 0)
    is_new = ~alike(footage.look(trip.lifted, box), look_of(footage.usual[box]))
    is_new |= ~alike(footage.look(trip.lifted, box), footage.look(start.bare, box))
    return bool(is_new[beside[box]].mean() > HAND_BESIDE)


def _are_alike(a: Rest, b: Rest, tolerance: float) -> bool:
    """Whether they can be the same thing. Light and distance change it somewhat."""
    brightness, *hue = np.abs(a.look - b.look) / ALIKE / tolerance
    saturation = np.linalg.norm(a.look[1:]) / ALIKE
    return bool(brightness < 2 and np.linalg.norm(hue) < 1.2 + 0.25 * saturation and 0.55 < b.side / a.side < 1.9)


def _is_under(rest: Rest, pixel: Array, side: float) -> bool:
    return bool(np.linalg.norm(rest.centre - pixel) < AWAY * rest.side and 0.55 < rest.side / side < 1.9)


def _last_hidden_pause(trail: Trail, distances: Array, side: float) -> int:
    """An arriving hand drags the trail off the thing that it covers, which is lifted only after that hand stops."""
    is_still = np.linalg.norm(trail.pixels[3:] - trail.pixels[:-3], axis=1) < 0.15 * side
    is_near = np.maximum.accumulate(distances) < min(DRAGGED, 0.4 * distances[-1])
    return int(np.flatnonzero(np.pad(is_still, (3, 0)) & is_near & ~trail.seen).max(initial=0))


def _last_within(distances: Array) -> int:
    """Before the distance grows for good: from its last time under `AWAY`, back to where it began to grow."""
    frame = int(np.flatnonzero(distances < AWAY)[-1])
    while frame and distances[frame] - distances[max(frame - 2, 0)] > 0.12:
        frame -= 1
    return frame
