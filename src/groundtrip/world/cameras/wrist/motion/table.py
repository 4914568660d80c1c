"""The table's height, from the points that a wrist camera has triangulated."""

from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array
from groundtrip.world.cameras.wrist.motion.hand_eye import Mount, TrackErrors

LEAST_PARALLAX = 0.04  # Radians.
LEAST_POINTS = 30
SCATTER = 0.06  # Of a point's height, as a share of its distance below the camera.
LEAST_SCATTER = 0.004  # Meters.


@dataclass(frozen=True)
class Level:
    """The height at which most points lie."""

    height: float
    deviation: float  # Meters, from how much the bursts disagree.
    share: float  # Of the points.


def commonest_level(errors: TrackErrors, mount: Mount) -> Level | None:
    found = errors.triangulate(mount)
    exact = np.linalg.norm(errors.errors(mount), axis=1) < 2
    usable = exact & (found.parallax > LEAST_PARALLAX) & (found.rays[:, 2] < -0.3)
    if usable.sum() < LEAST_POINTS:
        return None
    heights, bursts = found.points[usable, 2], errors.tracks.bursts[usable]
    scatter = LEAST_SCATTER + SCATTER * np.median(found.origins[usable, 2] - heights)
    weights = 1 / (np.bincount(bursts)[bursts] + 5.0)

    def nearness(height: Array | float) -> Array:
        return np.asarray(weights * np.exp(-0.5 * ((heights - height) / scatter) ** 2))

    candidates = np.quantile(heights, np.linspace(0.02, 0.98, 49))
    height = float(candidates[np.argmax(nearness(candidates[:, None]).sum(axis=1))])
    for _ in range(20):  # Mean shift.
        height = float(np.average(heights, weights=nearness(height)))
    pulls = np.bincount(bursts, nearness(height) * (heights - height))
    curvature = (nearness(height) * (1 - ((heights - height) / scatter) ** 2)).sum()
    if (np.bincount(bursts, nearness(height)) > 0.2).sum() < 3:
        return None
    share = np.average(np.abs(heights - height) < 2 * scatter, weights=weights)
    return Level(height, float(np.linalg.norm(pulls) / max(curvature, 1e-9)), float(share))
