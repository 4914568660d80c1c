"""A wrist camera's mount from nothing but its tracks."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import Camera
from groundtrip.world.cameras.wrist.motion.adjustment import Adjusted, Prior, adjust, robust_cost
from groundtrip.world.cameras.wrist.motion.hand_eye import HandMotion, Mount, TrackErrors
from groundtrip.world.cameras.wrist.motion.tracks import Tracks

BEHIND_THE_FINGERS = np.array([-0.08, 0.0, 0.0])  # In the tool's frame.
USUAL_FOCAL = 0.65  # Picture widths.
USUAL_LATENCY = 0.1
SAMPLE = 160  # Tracks that the search looks at.
STARTS = 5
SLACK = 0.12
LATENCIES = (0.02, 0.17)
REVERSAL = 1.0  # The cost of reversing a joint, which keeps the sign of one that hardly moves.


def usual_mount(size: tuple[int, int], arm: int, joints: int) -> Mount:
    camera = Camera(BEHIND_THE_FINGERS, np.eye(3), USUAL_FOCAL * size[0], size, latency=USUAL_LATENCY, arm=arm)
    return Mount(camera, np.ones(joints), np.zeros(joints))


def search_mount(tracks: Tracks, motion: HandMotion, usual: Mount, reversible: Sequence[int]) -> Adjusted:
    """Try rotations that face the way of the fingers, under all signs of the `reversible` joints. Adjust the best."""
    sample = [TrackErrors(_sample(tracks, SAMPLE), motion, SLACK)]
    rotations = [rotation for rotation in Rotation.create_group("I").as_matrix() if rotation[0, 2] > 0.2]
    starts = [
        Mount(replace(usual.camera, rotation=rotation, latency=latency), signs, usual.zeros)
        for signs in _sign_choices(len(usual.signs), reversible)
        for rotation in rotations
        for latency in LATENCIES
    ]
    starts.sort(key=lambda start: robust_cost(sample, start))
    prior = Prior(usual, position=0.03, focal=0.3, fisheye=0.0, stretch=0.0)
    found = [adjust(start, sample, prior, 8) for start in starts[: STARTS + 3 * len(reversible)]]
    reversals = [REVERSAL * (adjusted.mount.signs < 0).sum() for adjusted in found]
    found = [replace(one, cost=one.cost + extra) for one, extra in zip(found, reversals, strict=True)]
    return min(found, key=lambda adjusted: (not faces_ahead(adjusted.mount.camera), adjusted.cost))


def faces_ahead(camera: Camera) -> bool:
    """A camera that faces back along the arm can mimic the true one, with near and far exchanged."""
    return bool(camera.rotation[0, 2] > -0.1)


def _sample(tracks: Tracks, count: int) -> Tracks:
    """As many from every burst, among those that travel far enough to show a direction."""
    far = tracks[tracks.travel >= np.median(tracks.travel) / 2]
    shares = np.cumsum(1 / (np.bincount(far.bursts)[far.bursts] + 3.0))
    return far[np.unique(np.searchsorted(shares, np.linspace(0, shares[-1], count)))]


def _sign_choices(joints: int, reversible: Sequence[int]) -> Array:
    signs = np.ones((2 ** len(reversible), joints))
    signs[:, list(reversible)] = list(product((1, -1), repeat=len(reversible)))
    return signs
