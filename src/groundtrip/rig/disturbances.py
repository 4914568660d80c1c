"""Mishaps during a trial. They change what is executed, and never what was intended."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args, get_type_hints

import numpy as np

from groundtrip.arrays import Array, ease
from groundtrip.data.episode import OBJECTS
from groundtrip.rig import objects
from groundtrip.rig.protocols import Observation, Rig
from groundtrip.rig.scenario import Disturbance, Scenario

KINDS = get_args(get_type_hints(Disturbance)["kind"])
EXTRA_SECONDS = 4.0  # Added to a trial's time limit, to get back in.


def disturbed(scenario: Scenario, rng: np.random.Generator, grippers: Sequence[int]) -> Scenario:
    """The scenario with one mishap of a random kind: shifts of 20 to 35 mm, pushes of about 6 degrees."""
    kind, heading = KINDS[rng.integers(len(KINDS))], rng.uniform(0, 2 * np.pi)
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
        self._began: dict[int, float] = {}
        self._widest = np.full(len(scenarios), -np.inf)

    def apply(self, frame: int, seen: Observation, intended: Array) -> Array:
        """The commands to execute."""
        executed, now = intended.copy(), frame / self._rig.fps
        for n, scenario in enumerate(self._scenarios):
            if (mishap := scenario.disturbance) is None:
                continue
            jaw = self._rig.grippers[scenario.items[0].arm]
            if n not in self._began and self._due(n, mishap, now, seen[OBJECTS][n], intended[n, jaw]):
                self._began[n] = now
                if mishap.kind != "push":
                    self._rig.nudge(n, mishap.shift - [0, 0, seen[OBJECTS][n, objects.RISE]])
            since = now - self._began.get(n, -np.inf)
            if mishap.kind == "push" and since < 0.9:
                executed[n] += mishap.joints * (ease(since / 0.2) - ease((since - 0.3) / 0.6))
        return executed

    def _due(self, n: int, mishap: Disturbance, now: float, item: Array, jaw: float) -> bool:
        near = bool(np.linalg.norm(item[objects.FROM_TOOL]) < 0.035)
        self._widest[n] = max(self._widest[n], jaw) if near else -np.inf
        return {
            "push": now >= mishap.seconds,
            "move": near,
            "miss": near and jaw < self._widest[n] - np.radians(3),
            "slip": near and item[objects.RISE] > 0.004,
        }[mishap.kind]
