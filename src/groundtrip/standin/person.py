"""A synthetic person at the stand-in's table. Their hand comes down over the cube, and hides it while it is held."""

from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array, about_z, ease
from groundtrip.rig.scenario import Item

UP = np.array([0.0, 0.0, 1.0])
SHOULDER = np.array([-0.22, -0.16, 0.22])
RESTING = np.array([0.04, -0.17, 0.02])  # Of the fingertips, between moves.
FINGER, THUMB, PALM, FOREARM = (0.009, 0.07), (0.0105, 0.06), (0.034, 0.05), (0.032, 0.3)  # Radius and length.
LIMBS = (THUMB, *[FINGER] * 4, PALM, FOREARM)


@dataclass(frozen=True, eq=False)
class Performance:
    """One row for each frame. Heights count from the table."""

    pinch: Array  # Between the thumb and the first finger.
    opening: Array
    heading: Array
    cube: Array  # Its centre.
    cube_yaw: Array
    carries: list[tuple[int, int]]  # The frames of each grasp and release.

    def limbs(self, frame: int) -> Array:
        """(limbs, 2, 3) the two ends of each of `LIMBS`."""
        pinch, opening = self.pinch[frame], self.opening[frame]
        ahead, left, _ = about_z(self.heading[frame]).T
        knuckles = pinch + 0.062 * UP - 0.025 * ahead
        thumb = [pinch + (opening / 2 + THUMB[0]) * left, knuckles + 0.025 * left - 0.02 * ahead]
        fingers = [
            [pinch - (opening / 2 + FINGER[0] + 0.004 * k) * left + along * ahead + 0.004 * k * UP,
             knuckles - (0.012 + 0.008 * k) * left + 0.6 * along * ahead]
            for k, along in enumerate((0.004, -0.014, -0.03, -0.045))
        ]  # fmt: skip
        to_shoulder = (SHOULDER - knuckles) / np.linalg.norm(SHOULDER - knuckles)
        palm = knuckles + 0.012 * UP
        wrist = palm + PALM[1] * to_shoulder
        return np.array([thumb, *fingers, [palm, wrist], [wrist, wrist + FOREARM[1] * to_shoulder]])


def perform(trips: list[Item], fps: float, rng: np.random.Generator) -> Performance:
    """Take the cube on each trip in turn, and rest the hand between them. Each trip starts where the last ended."""
    width, level = trips[0].size[1], trips[0].size[2] / 2
    rows: list[Array] = []
    carries = []
    hand = np.array([*RESTING, 0.05, 0.4])  # The pinch, the opening and the heading.
    cube = np.array([*trips[0].position[:2], level, trips[0].yaw])

    def reach(goal: list[float], seconds: float, arch: float = 0.0, holding: bool = False) -> None:
        nonlocal hand, cube
        progress = ease(np.linspace(0, 1, round(seconds * rng.uniform(0.8, 1.25) * fps) + 1)[1:])[:, None]
        bow = np.sin(np.pi * progress) ** 0.7 * [*rng.normal(0, arch / 6, 2), arch, 0, 0]
        hands = hand + progress * (np.array(goal) - hand) + np.nan_to_num(bow)
        cubes = cube + holding * (hands - hand)[:, [0, 1, 2, 4]]
        rows.append(np.hstack([hands, cubes]))
        hand, cube = hands[-1], cubes[-1]

    reach(list(hand), 0.7)
    for trip in trips:
        grip = level + rng.uniform(0.0, 0.006)
        reach([*cube[:2], grip, width + 0.025, cube[3]], 0.9, 0.06)
        reach([*hand[:3], width, hand[4]], 0.25)
        grasp = sum(map(len, rows))
        reach(list(hand), 0.1)
        reach([*trip.goal[:2], grip, width, hand[4] + rng.normal(0, 0.2)], 1.1, rng.uniform(0.03, 0.07), holding=True)
        reach(list(hand), 0.1)
        carries.append((grasp, sum(map(len, rows))))
        reach([*hand[:3], width + 0.025, hand[4]], 0.25)
        reach([*(RESTING + np.append(rng.normal(0, 0.015, 2), 0)), 0.05, 0.4], 0.9, 0.07)
        reach(list(hand), 0.7)
    table = np.vstack(rows)
    return Performance(table[:, :3], table[:, 3], table[:, 4], table[:, 5:8], table[:, 8], carries)
