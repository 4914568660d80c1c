"""Where recorded motion and a twin's prediction of it part: in time, or otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from groundtrip.arrays import Array, between_frames
from groundtrip.data.episode import Episode
from groundtrip.sim.physics import servo
from groundtrip.sim.robots.events import free_joints
from groundtrip.sim.twin import Twin
from groundtrip.world.servos.surrogate import JointTrack, make_track

LAGS = np.arange(-0.15, 0.4, 0.005)
MOST_EPISODES = 30
MOVING = np.radians(3)  # A second, on average. A slower joint shows no lag.


@dataclass(frozen=True, eq=False)
class Misfit:
    """Arrays have a value for each joint."""

    lag: float  # Seconds by which all joints together trail the prediction.
    lags: Array  # Not a number for joints that hardly move.
    error: Array  # Radians: the typical episode's mean error.
    remaining: Array  # The same, once `lag` is allowed for.


def tracks_in(twin: Twin, episodes: Sequence[Episode]) -> list[JointTrack]:
    return [make_track(twin.robot, e, free_joints(twin.robot, e), twin.fps) for e in episodes[:MOST_EPISODES]]


def misfit(twin: Twin, tracks: Sequence[JointTrack]) -> Misfit:
    """Medians over episodes, so that one that hits something does not decide."""
    predicted = [track.predict(twin.nominal.servos[None])[:, 0] for track in tracks]
    errors = np.array(
        [
            [
                np.abs(between_frames(rows, np.arange(len(rows)) - lag * twin.fps) - track.state).mean(axis=0)
                for lag in LAGS
            ]
            for rows, track in zip(predicted, tracks, strict=True)
        ]
    )
    curves = np.median(errors, axis=0)
    speeds = np.median([np.abs(np.diff(track.state, axis=0)).mean(axis=0) for track in tracks], axis=0) * twin.fps
    moving = (speeds > MOVING) & np.isin(range(len(speeds)), twin.robot.scored)
    lags = np.where(moving, LAGS[curves.argmin(axis=0)], np.nan)
    lag = float(np.nanmedian(lags)) if moving.any() else 0.0
    return Misfit(lag, lags, curves[np.argmin(np.abs(LAGS))], curves[np.argmin(np.abs(LAGS - lag))])


def reaimed(twin: Twin, episode: Episode) -> Episode:
    """The episode with commands that make this twin's arm move as the recorded one did."""
    frames, arm, [track] = np.arange(len(episode)), twin.robot.scored, tracks_in(twin, [episode])
    action = between_frames(episode.action, frames + misfit(twin, [track]).lag * twin.fps)
    if len(track) < len(episode):  # Its long rests were cut, so its frames are not the episode's.
        return replace(episode, action=action)
    values = twin.nominal.servos
    lead = twin.fps * float(np.mean(values[servo.DELAY] + values[servo.DAMPING] / values[servo.KP]))
    for _ in range(3):
        miss = track.state - replace(track, action=action).predict(values[None])[:, 0]
        action[:, arm] += 0.8 * between_frames(gaussian_filter1d(miss, 0.12 * twin.fps, axis=0), frames + lead)[:, arm]
    return replace(episode, action=action)
