"""The zeros of a hand-calibrated arm's last two joints, from where its jaw is seen to open and close.

The roll's zero is wherever the owner held the wrist at calibration. A bracket or a cable can pass for a finger in an
outline, but does not come and go with the jaw.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

from groundtrip.arrays import Array
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.world.cameras.standing.foreground import Sighting

ROLLS = np.radians(np.arange(-180, 180, 12))
PITCHES = np.radians(np.arange(-42, 43, 6))
TILT_COST = 0.5  # Things on a table are pinched from the sides.
PITCH_COST = 0.3
TURN_COST = 0.1  # For each radian that a gripper is bolted on otherwise than in the model.
BLUR = 2.0


def wrist_shifts(arm: Arm, sightings: Sequence[Sighting], lowest: Array, by_hand: bool) -> Array:
    """(J,) what to add to the zeros. `lowest` holds the angles at each episode's lowest point."""
    jaws = np.concatenate([sighting.angles[:, arm.gripper] for sighting in sightings])
    closed, opened = np.quantile(jaws, [0.05, 0.95])
    hands = [arm.outline(sighting.angles[:, arm.gripper]) for sighting in sightings]
    opposites = [arm.outline(closed + opened - sighting.angles[:, arm.gripper]) for sighting in sightings]
    travel = np.linalg.norm(np.ptp(arm.outline(np.array([closed, opened])), axis=0), axis=1)
    is_open = jaws > (closed + opened) / 2
    balance = 0.5 / np.where(is_open, is_open.sum(), (~is_open).sum()).clip(len(jaws) / 10)
    on_jaw = travel / (travel.sum() + 1e-9)

    # The jaw is thin, and where it is drawn is still a few pixels off.
    sightings = [replace(one, odds=gaussian_filter(one.odds, (0, BLUR, BLUR))) for one in sightings]

    def merit(shift: Array) -> float:
        seen, contrast = [], []
        for sighting, hand, opposite in zip(sightings, hands, opposites, strict=True):
            poses = arm.poses(sighting.angles + shift)
            seen.append(_odds_at(sighting, hand, *poses))
            contrast.append((seen[-1] - _odds_at(sighting, opposite, *poses)) @ on_jaw)
        tilt = np.abs(arm.poses(lowest + shift)[1][:, 2, 2]).mean()
        pitch, roll = shift[arm.joints[-2:]]
        costs = TILT_COST * tilt + PITCH_COST * pitch**2 if by_hand else TURN_COST * abs(roll)
        return float(np.concatenate(seen).mean() + 2 * np.concatenate(contrast) @ balance - costs)

    options = list(itertools.product(PITCHES if by_hand else [0], ROLLS))
    shifts = np.zeros((len(options), lowest.shape[1]))
    shifts[:, arm.joints[-2:]] = options
    return max(shifts, key=merit)


def _odds_at(sighting: Sighting, points: Array, positions: Array, rotations: Array) -> Array:
    """(N, P) at points in the tool's frame. Outside the picture they are zero."""
    seen = sighting.camera.project(positions[:, None] + points @ rotations.swapaxes(1, 2))
    pixels = np.clip(seen[..., :2], 0, np.array(sighting.camera.size) - 0.01)
    inside = (pixels == seen[..., :2]).all(axis=2) & (seen[..., 2] > 0)
    columns, lines = np.moveaxis(pixels.astype(int), 2, 0)
    return sighting.odds[np.arange(len(points))[:, None], lines, columns] * inside
