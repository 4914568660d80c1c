"""A synthetic teleoperator. It watches the scene, late and inexactly, and corrects in overlapping strokes."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from groundtrip.arrays import Array, about_z, stream
from groundtrip.data.episode import STATE
from groundtrip.rig.protocols import Observation
from groundtrip.rig.scenario import Scenario
from groundtrip.standin.rig import StandIn

REACTION_S = 0.2
EYESIGHT = 0.001  # The deviation of a judged distance, in meters.
CLUMSINESS = 0.06  # A stroke misses by this share of its length.
TREMOR = np.radians(0.02)
PITCH = np.radians(72)  # The habit: a hand tilted a little away from the base, with the jaw opened wide.
WIDE = 0.046
UP = np.array([0.0, 0.0, 1.0])


class Operator:
    """A policy for the stand-in alone, since it sees the scene as a person beside it would."""

    def __init__(self, rig: StandIn) -> None:
        self.needs: Mapping[str, Sequence[str]] = {}
        self._rig = rig

    def reset(self, scenarios: Sequence[Scenario]) -> None:
        self._scenarios = scenarios
        self._hands: list[Hand] = []

    def act(self, observation: Observation) -> Array:
        if not self._hands:
            self._hands = list(map(self._hand_for, self._scenarios, observation[STATE]))
        commands = np.array([hand.move(*self._sight(n)) for n, hand in enumerate(self._hands)])
        return self._rig.joint_map.measured(commands)[:, None]

    def _hand_for(self, scenario: Scenario, start: Array) -> "Hand":
        return (_BeltHand if scenario.items[0].velocity.any() else Hand)(self._rig, scenario, start)

    def _sight(self, trial: int) -> tuple[Any, Array]:
        """Of the scene, and of the tool."""
        truth = self._rig.watch.latest
        return truth.positions[trial, 0], truth.tools[trial, 0]

    def lengths(self) -> Array:
        return np.array([hand.finished_at for hand in self._hands])


class Hand:
    """One demo. Its script is a generator that runs for a frame at a time."""

    def __init__(self, rig: StandIn, scenario: Scenario, start: Array) -> None:
        self._arm, self._fps, self._item = rig.robot.arms[0], rig.fps, scenario.items[0]
        self._rng, self._start, self._aim = stream(scenario.seed, "operator"), start, start.copy()
        self._grip = max(self._item.size[2] / 2 - rig.grip_depth, 0.0) * UP
        self._strokes: list[tuple[int, int, Array]] = []  # First frame, frames, change of angles.
        self._sights: deque[tuple[Any, Array]] = deque(maxlen=round(REACTION_S * rig.fps))
        self._frame, self._shake, self.finished_at = 0, np.zeros(len(start)), np.inf
        self._steps = self._script()

    def move(self, item: Array, tool: Array) -> Array:
        self._sights.append((item, tool))
        next(self._steps, None)
        self._frame += 1
        command = self._start.copy()
        for first, frames, change in self._strokes:
            done = min((self._frame - first) / frames, 1.0)
            command += change * done**3 * (20 - 45 * done + 36 * done**2 - 10 * done**3)  # A long tail.
        self._shake = 0.85 * self._shake + TREMOR * self._rng.standard_normal(len(command))
        return command + self._shake

    def _script(self) -> Iterator[None]:
        item, rng = self._item, self._rng
        beside = self._grip + about_z(item.yaw)[:, 1] * self._side() * -(item.size[1] / 2 + 0.005)
        yield from self._pause(0.2, 0.8)
        self._jaw(self._arm.angle(WIDE * rng.uniform(0.9, 1.15)), 0.9)
        yield from self._steer(lambda cube, tool: cube + beside + 0.045 * UP - tool, 0.006)
        yield from self._steer(lambda cube, tool: cube + beside - tool, 0.0035)
        yield from self._pause(0.05, 0.35)
        self._jaw(self._arm.closed + rng.uniform(0.0, 0.1), rng.uniform(0.4, 0.7))
        yield from self._pause(0.6, 0.9)
        yield from self._stroke(rng.uniform(0.04, 0.06) * UP, 0.5)
        yield from self._steer(lambda cube, _: item.goal + 0.03 * UP - cube, 0.012)
        yield from self._steer(lambda cube, _: item.goal + 0.001 * UP - cube, 0.005)
        self._jaw(self._arm.angle(WIDE * rng.uniform(0.85, 1.0)), 0.5)
        yield from self._pause(0.4, 0.7)
        yield from self._stroke(0.06 * UP, 0.6)
        self._begin(self._start + rng.normal(0, 0.03, len(self._start)), 1.4)
        yield from self._pause(1.4, 1.8)
        self.finished_at = self._frame

    def _side(self) -> float:
        """Which way along the cube's width the moving jaw ends up, given how the wrist is held at the start."""
        return float(np.sign(self._arm.poses(self._start)[1][:, 2] @ about_z(self._item.yaw)[:, 1]))

    def _steer(self, miss: Callable[[Array, Array], Array], tolerance: float) -> Iterator[None]:
        for attempt in range(6):
            seen = miss(*self._sights[0]) + self._rng.normal(0, EYESIGHT, 3)
            if attempt and np.linalg.norm(seen) < tolerance:
                return
            yield from self._stroke(seen * self._rng.uniform(0.85, 1.0), 1.0)

    def _stroke(self, shift: Array, patience: float) -> Iterator[None]:
        """Move the fingertips by about `shift`, and wait for a share of the time that it takes to see the result."""
        length = float(np.linalg.norm(shift))
        point = self._arm.poses(self._aim)[0] + shift + self._rng.normal(0, CLUMSINESS * length / 2, 3)
        seconds = (0.25 + 0.22 * np.log2(1 + length / 0.01)) * self._rng.uniform(0.85, 1.2)
        self._begin(self._arm.solve(self._aim, point, self._axes(point), np.zeros(3), self._arm.limits)[0], seconds)
        wait = patience * (0.8 * seconds + REACTION_S + 0.05)
        yield from self._pause(wait, 1.1 * wait)

    def _axes(self, point: Array) -> Array:
        """Of the tool, as it is held at that point."""
        turn = self._arm.azimuth(point)
        out = about_z(turn) @ [np.cos(PITCH), 0, -np.sin(PITCH)]
        across = about_z(self._heading(turn))[:, 1] * self._side()
        return np.column_stack([out, np.cross(across, out), across])

    def _heading(self, turn: float) -> float:
        """Of the hand, when the arm points toward `turn`."""
        return turn + self._item.yaw - self._arm.azimuth(self._item.position)

    def _jaw(self, angle: Array | float, seconds: float) -> None:
        aim = self._aim.copy()
        aim[self._arm.gripper] = angle
        self._begin(aim, seconds)

    def _begin(self, aim: Array, seconds: float) -> None:
        self._strokes.append((self._frame, round(seconds * self._fps), aim - self._aim))
        self._aim = aim

    def _pause(self, shortest: float, longest: float) -> Iterator[None]:
        yield from [None] * round(self._rng.uniform(shortest, longest) * self._fps)


class _BeltHand(Hand):
    """Under its strokes runs a smooth pursuit, at the speed that the item seems to have."""

    def __init__(self, rig: StandIn, scenario: Scenario, start: Array) -> None:
        super().__init__(rig, scenario, start)
        self._pace, self._drift, self._gain = np.zeros(3), np.zeros(len(start)), self._rng.normal(0.98, 0.04)
        self._pursuing = False
        self._twist: float | None = None  # Of the hand against the arm, once it holds the item.

    def move(self, item: Array, tool: Array) -> Array:
        if self._pursuing and len(self._sights) > 1:
            seeming = (self._sights[-1][0] - self._sights[0][0]) / (len(self._sights) - 1) * [1, 1, 0]
            if np.linalg.norm(seeming - self._pace) * self._fps < 0.02 or not self._pace.any():  # Else it was bumped.
                self._pace = self._pace + (0.1 if self._pace.any() else 1) * (seeming - self._pace)
            point, frame = self._arm.poses(self._aim)
            aim = self._arm.solve(self._aim, point + self._gain * self._pace, frame, np.zeros(3), self._arm.limits)[0]
            self._drift, self._aim = self._drift + aim - self._aim, aim
        return super().move(item, tool) + self._drift

    def _heading(self, turn: float) -> float:
        return self._item.yaw if self._twist is None else turn + self._twist

    def _script(self) -> Iterator[None]:
        item, rng = self._item, self._rng
        beside = self._grip + about_z(item.yaw)[:, 1] * self._side() * -(item.size[1] / 2 + 0.007)
        opening = item.size[1] + WIDE / 2
        yield from self._pause(0.25, 0.55)
        self._jaw(self._arm.angle(opening * rng.uniform(0.95, 1.15)), 0.9)
        self._pursuing = True
        yield from self._steer(lambda thing, tool: thing + beside + 0.035 * UP - tool, 0.008)
        yield from self._steer(lambda thing, tool: thing + beside - tool, 0.0055)
        yield from self._pause(0.0, 0.15)
        self._jaw(self._arm.closed + rng.uniform(0.0, 0.1), rng.uniform(0.4, 0.6))
        yield from self._pause(0.45, 0.6)
        self._pursuing, self._twist = False, item.yaw - self._arm.azimuth(self._sights[-1][0])
        yield from self._stroke(rng.uniform(0.045, 0.06) * UP, 0.5)
        yield from self._steer(lambda thing, _: item.goal + 0.04 * UP - thing, 0.018)
        yield from self._stroke(-rng.uniform(0.015, 0.03) * UP, 0.7)
        self._jaw(self._arm.angle(opening * rng.uniform(0.85, 1.0)), 0.4)
        yield from self._pause(0.35, 0.55)
        yield from self._stroke(0.04 * UP, 0.8)
        self.finished_at = self._frame
