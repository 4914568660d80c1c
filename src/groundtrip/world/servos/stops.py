"""Where a joint goes no farther, though it is commanded to: at a hard stop, or where the driver clamps commands."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.physics import servo
from groundtrip.world.servos.search import Space, descend, noise_of
from groundtrip.world.servos.surrogate import JointTrack, errors

GIVE = np.radians(3.0)  # A printed stop bends, so a joint that hits it may get this far past where it then rests.
LEAST_PUSH = np.radians(2.0)
LEAST_SECONDS = 0.3
LEAST_FRAMES = 9
TRACKS_TRIED = 2  # For each end, to tell a stop from a clamp.

_CLAMPS = [servo.LOW, servo.HIGH]
_STOPS = [servo.STOP_LOW, servo.STOP_HIGH]
_NO_ENDS = np.array([[-servo.UNLIMITED], [servo.UNLIMITED]])


def ends_of_travel(tracks: Sequence[JointTrack], joints: Sequence[int]) -> Array:
    """(2, J) each joint's lower and upper end, and no limit where the recordings show none."""
    ends = np.tile(_NO_ENDS, tracks[0].state.shape[1])
    for j in joints:
        ends[:, j] = -_end(tracks, j, -1), _end(tracks, j, 1)
    return ends


def _end(tracks: Sequence[JointTrack], j: int, side: int) -> float:
    """An end shows as a joint that rests at its extreme, while its command lies farther beyond than friction and
    gravity ever leave it elsewhere.
    """
    fps = tracks[0].fps
    state = side * np.concatenate([track.state[:, j] for track in tracks])
    action = side * np.concatenate([track.action[:, j] for track in tracks])
    free = np.concatenate([track.free[:, j] for track in tracks])
    still = np.abs(np.gradient(state)) * fps < 0.05
    steady = np.abs(np.gradient(action)) * fps < 0.3
    lead = action - state
    for give in (GIVE / 3, GIVE):
        at_end = state > state.max() - give
        usual_lead = np.quantile(np.append(lead[still & steady & ~at_end], 0), 0.99)
        pushed = free & still & steady & at_end & (lead > max(LEAST_PUSH, 1.5 * usual_lead))
        if pushed.sum() > max(LEAST_SECONDS * fps, LEAST_FRAMES):
            return float(np.median(state[pushed]))
    return servo.UNLIMITED


def with_hard_stops(clamped: Space, tracks: Sequence[JointTrack]) -> Space:
    """The space with a joint's clamps turned into hard stops, where that fits the motion better.

    A joint slows down as it nears a clamp, and gravity can pull it past one. It runs into a stop at full speed.
    """
    ends = clamped.fixed[_CLAMPS]
    chosen: set[int] = set()
    for side, j in np.argwhere(np.abs(ends) < servo.UNLIMITED):
        past = [((track.action[:, j] - ends[side, j]) * (2 * side - 1) > LEAST_PUSH).sum() for track in tracks]
        chosen.update(np.argsort(past, kind="stable")[-TRACKS_TRIED:].tolist())
    if not chosen:
        return clamped
    tried = [tracks[number] for number in sorted(chosen)]

    def error(space: Space) -> Array:
        space = replace(space, per_motor=True)
        return noise_of(errors(tried, space.values(descend(space, space.centre(), tried, 15))))

    stopped = clamped.fixed.copy()
    stopped[_STOPS] = ends
    stopped[_CLAMPS] = _NO_ENDS
    is_stop = error(replace(clamped, fixed=stopped)) < error(clamped)
    return replace(clamped, fixed=np.where(is_stop, stopped, clamped.fixed))
