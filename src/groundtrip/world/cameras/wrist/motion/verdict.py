"""Whether the joints explain a wrist camera's video."""

from dataclasses import dataclass, replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.world.cameras.wrist.motion.adjustment import Prior, adjust
from groundtrip.world.cameras.wrist.motion.hand_eye import HandMotion, Mount, TrackErrors
from groundtrip.world.cameras.wrist.motion.search import SLACK
from groundtrip.world.cameras.wrist.motion.tracks import Tracks

NEAR_ENOUGH = 0.25  # A track is explained if it is missed by less than this share of its travel.
LEAST_EXPLAINED = 0.12  # Shadows, cloth and an arm's shaking leave many tracks that nothing explains.
OVER_CHANCE = 2.5
# A mount can be bent until the wrong joints explain a small share, so a small one must be farther above chance.
SMALL_SHARE, SMALL_OVER_CHANCE = 0.3, 7.0
WRONG_BY_S = (-2.0, -1.2, 1.2, 2.0)  # The joints of these other moments give the share that chance explains.


@dataclass(frozen=True)
class Evidence:
    explained: float  # The share of the tracks, weighted by their travel, that the recorded joints predict.
    chance: float  # The same for the joints of a second or two earlier or later.
    miss: float  # The tracks' median error, in picture widths.

    @property
    def doubt(self) -> str | None:
        if_small = min(SMALL_OVER_CHANCE * self.chance, SMALL_SHARE)
        if self.explained >= max(LEAST_EXPLAINED, OVER_CHANCE * self.chance, if_small):
            return None
        return (
            f"the joints explain only {self.explained:.0%} of how its pictures move, "
            f"and those of other moments {self.chance:.0%}"
        )


def evidence_for(mount: Mount, tracks: Tracks, motion: HandMotion, prior: Prior | None) -> Evidence:
    """Each half of the bursts is predicted by a mount adjusted to the other half. With no `prior` it stays as it is."""
    halves = np.unique(tracks.bursts, return_inverse=True)[1] % 2
    misses = np.empty((1 + len(WRONG_BY_S), len(tracks)))
    for half in (0, 1):
        fitted = replace(mount, play=None)
        if prior:
            fitted = adjust(fitted, [TrackErrors(tracks[halves != half], motion, SLACK)], prior, 5).mount
        held_out = TrackErrors(tracks[halves == half], motion)
        misses[:, halves == half] = [_misses(held_out, fitted, delay) for delay in (0.0, *WRONG_BY_S)]
    weights = TrackErrors(tracks, motion, SLACK).weights * tracks.travel
    shares = np.average(misses < NEAR_ENOUGH * tracks.travel, axis=1, weights=weights)
    return Evidence(float(shares[0]), float(shares[1:].mean()), float(np.median(misses[0]) / mount.camera.size[0]))


def _misses(errors: TrackErrors, mount: Mount, delay: float) -> Array:
    delayed = replace(mount, camera=replace(mount.camera, latency=mount.camera.latency + delay))
    squares = (errors.triangulate(delayed).misses ** 2).sum(axis=(1, 2))
    return np.sqrt(squares / errors.tracks.later.sum(axis=1))
