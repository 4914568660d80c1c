"""Mishaps during a trial. They change what is executed, and never what was intended."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol, get_args, get_type_hints, runtime_checkable

import numpy as np

from groundtrip.arrays import Array, ease
from groundtrip.data.episode import OBJECTS
from groundtrip.errors import GroundtripError
from groundtrip.rig.protocols import NO_MISHAPS, Observation, Rig
from groundtrip.rig.scenario import Disturbance, Item, Scenario
from groundtrip.sim.sensors import objects

KINDS = get_args(get_type_hints(Disturbance)["kind"])
EXTRA_SECONDS = 4.0  # Added to a trial's time limit, to get back in.


def disturbed(scenario: Scenario, rng: np.random.Generator, grippers: Sequence[int]) -> Scenario:
    """The scenario with one mishap of a random kind: shifts of 20 to 35 mm, pushes of about 6 degrees."""
    kind, heading = KINDS[rng.integers(len(KINDS))], rng.uniform(0, 2 * np.pi)
    if not any(not (item.slides or item.loose or item.velocity.any()) for item in scenario.items[:1]):
        kind = "push"
    if kind in ("miss", "slip"):  # The fingers are around it, so it can only leave sideways.
        heading = scenario.items[0].yaw + np.pi * rng.integers(2) + rng.uniform(-0.1, 0.1)
    shift = rng.uniform(0.02, 0.035) * np.array([np.cos(heading), np.sin(heading), 0.0])
    joints = rng.normal(0, np.radians(6), len(scenario.start))
    joints[list(grippers)] = 0
    return replace(scenario, disturbance=Disturbance(kind, shift, joints, rng.uniform(0.3, 3.0)))


@runtime_checkable
class Disturbable(Protocol):
    """A rig whose items can be interfered with."""

    fps: float

    def hands(self) -> Array:
        """(N, arms, 4) where each fixed fingertip truly is, and the gap to the other. Mishaps are timed by it."""
        ...

    def nudge(self, trial: int, shift: Array) -> None:
        """Move a trial's first item, as a hand would."""
        ...


class Mishaps:
    """Watches a batch of trials and sets off each one's disturbance when its moment comes."""

    def __init__(self, rig: Disturbable, scenarios: Sequence[Scenario]) -> None:
        self._rig, self._scenarios = rig, scenarios
        self.began: dict[int, int] = {}  # The frame, by trial.

    def apply(self, frame: int, observation: Observation, intended: Array) -> Array:
        """The commands to execute."""
        executed = intended.copy()
        hands = self._rig.hands()
        for n, scenario in enumerate(self._scenarios):
            mishap = scenario.disturbance
            if mishap is None:
                continue
            if mishap.kind == "push":
                executed[n] += self._push(n, mishap, frame)
            elif n not in self.began and _due(mishap, scenario.items[0], observation[OBJECTS][n], hands[n]):
                self.began[n] = frame
                self._rig.nudge(n, mishap.shift - [0, 0, observation[OBJECTS][n, objects.RISE]])
        return executed

    def _push(self, trial: int, mishap: Disturbance, frame: int) -> Array | float:
        """How far the joints are driven off their commands."""
        if frame < mishap.seconds * self._rig.fps:
            return 0.0
        since = (frame - self.began.setdefault(trial, frame)) / self._rig.fps
        return mishap.joints * (ease(since / 0.2) - ease((since - 0.3) / 0.6))


def _due(mishap: Disturbance, item: Item, tracked: Array, hands: Array) -> bool:
    """Whether the moment has come to shift the item."""
    if np.linalg.norm(tracked[objects.FROM_TOOL]) >= 0.035:
        return False
    rise = tracked[objects.RISE]
    above = hands[item.arm, 2] - (item.position + item.grip_offset)[2] - rise
    closing = hands[item.arm, 3] < item.size[1] + 0.006
    return {"move": above < 0.05, "miss": above < 0.012 and closing, "slip": rise > 0.004}[mishap.kind]


def mishaps_of(rig: Rig, scenarios: Sequence[Scenario]) -> Mishaps | None:
    if not any(scenario.disturbance for scenario in scenarios):
        return None
    if not isinstance(rig, Disturbable):
        raise GroundtripError(NO_MISHAPS)
    return Mishaps(rig, scenarios)
