"""Mishaps during a trial. They change what is executed, and never what was intended."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args, get_type_hints

import numpy as np

from groundtrip.arrays import Array, ease
from groundtrip.data.episode import OBJECTS
from groundtrip.rig.protocols import Observation, Rig
from groundtrip.rig.scenario import Disturbance, Scenario
from groundtrip.sim.sensors import objects

KINDS = get_args(get_type_hints(Disturbance)["kind"])
EXTRA_SECONDS = 4.0  # Added to a trial's time limit, to get back in.


def disturbed(scenario: Scenario, rng: np.random.Generator, grippers: Sequence[int]) -> Scenario:
    """The scenario with one mishap of a random kind: shifts of 20 to 35 mm, pushes of about 6 degrees."""
    kind, heading = KINDS[rng.integers(len(KINDS))], rng.uniform(0, 2 * np.pi)
    if scenario.items[0].slides or scenario.items[0].velocity.any():  # Only a free, resting item can be shifted.
        kind = "push"
    if kind in ("miss", "slip"):  # The fingers are around it, so it can only leave sideways.
        heading = scenario.items[0].yaw + np.pi * rng.integers(2) + rng.uniform(-0.1, 0.1)
    shift = rng.uniform(0.02, 0.035) * np.array([np.cos(heading), np.sin(heading), 0.0])
    joints = rng.normal(0, np.radians(6), len(scenario.start))
    joints[list(grippers)] = 0
    return replace(scenario, disturbance=Disturbance(kind, shift, joints, rng.uniform(0.3, 3.0)))


class Mishaps:
    """Watches a batch of trials and sets off each one's disturbance when its moment comes."""

    def __init__(self, rig: Rig, scenarios: Sequence[Scenario]) -> None:
        self._rig, self._scenarios = rig, scenarios
        self.began: dict[int, int] = {}  # The frame, by trial.

    def apply(self, frame: int, observation: Observation, intended: Array) -> Array:
        """The commands to execute."""
        executed, hands = intended.copy(), self._rig.hands()
        for n, scenario in enumerate(self._scenarios):
            if (mishap := scenario.disturbance) is None:
                continue
            item, rise = scenario.items[0], observation[OBJECTS][n, objects.RISE]
            above, gap = hands[n, item.arm, 2] - (item.position + item.grip_offset)[2] - rise, hands[n, item.arm, 3]
            near = np.linalg.norm(observation[OBJECTS][n, objects.FROM_TOOL]) < 0.035
            due = {
                "push": frame >= mishap.seconds * self._rig.fps,
                "move": near and above < 0.05,
                "miss": near and above < 0.012 and gap < item.size[1] + 0.006,
                "slip": near and rise > 0.004,
            }
            if n not in self.began and due[mishap.kind]:
                self.began[n] = frame
                if mishap.kind != "push":
                    self._rig.nudge(n, mishap.shift - [0, 0, rise])
            if mishap.kind == "push" and n in self.began:
                since = (frame - self.began[n]) / self._rig.fps
                executed[n] += mishap.joints * (ease(since / 0.2) - ease((since - 0.3) / 0.6))
        return executed


def mishaps_of(rig: Rig, scenarios: Sequence[Scenario]) -> Mishaps | None:
    return Mishaps(rig, scenarios) if any(scenario.disturbance for scenario in scenarios) else None
