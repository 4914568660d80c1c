"""Planner behavior: synthesized grasps and time-optimal, collision-free paths from the true scene.

It needs no demos and shares no motion with them. It knows the twin's servos, and leans its commands against
their sag, friction and lag.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from groundtrip.arrays import Array, about_z, ease
from groundtrip.behavior.limits import Limits, hand_points
from groundtrip.behavior.plan import Plan
from groundtrip.behavior.planning.feedforward import lean, next_heading, servo_lag
from groundtrip.behavior.planning.timing import smooth_path, time_optimal
from groundtrip.behavior.pursuit import pursuit
from groundtrip.rig.scenario import Item, Scenario
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.twin import Twin

SPEED, ACCELERATION = 2.0, 10.0  # Radians a second, and a second squared.
PITCHES = np.radians([85, 70, 55, 40, 25, 10, 100])  # Below the horizontal, in order of preference.
HOVER = 0.04
FINGER_ROOM = 0.009  # Between each open finger and the item.
CLEARANCE = 0.02
SETTLE_S = 0.12
SQUEEZE = np.radians(7)
UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class _Grasp:
    """Waypoints of one carry, each (K, J)."""

    down: Array
    carry: Array
    away: Array


class Planner:
    """A behavior for pick and place that plans its own motion, and follows no demo."""

    def __init__(self, twin: Twin, limits: Limits | None = None) -> None:
        self._twin, self._arms, self._limits = twin, twin.robot.need_arms(), limits or Limits()
        self._range = twin.command_range([])
        self._lag = servo_lag(twin)

    def plan(self, scenario: Scenario, rng: np.random.Generator, like: Plan | None = None) -> Plan | str:
        if any(item.velocity.any() for item in scenario.items[1:]):
            return "the planner pursues only one moving item"
        plan = self._intercept(scenario) if scenario.items[0].velocity.any() else self._at_rest(scenario)
        if isinstance(plan, str):
            return plan
        return replace(plan, commands=np.clip(self._compensated(plan.commands), *self._range.T))

    def _intercept(self, scenario: Scenario) -> Plan | str:
        """Plan for where the item will be as the jaw closes, and move with it around that moment."""
        (item, *others), fps, meeting = scenario.items, self._twin.fps, 2.0
        for _ in range(2):
            resting = replace(item, position=item.position + meeting * item.velocity)
            if isinstance(plan := self._at_rest(replace(scenario, items=(resting, *others))), str):
                return plan
            planned, meeting = meeting, plan.grasp / fps - self._lag - SETTLE_S
        assert isinstance(plan, Plan)
        arm, seconds = self._arms[item.arm], np.arange(len(plan.commands)) / fps - meeting
        begins, lead = seconds[plan.approach], self._lag + meeting - planned
        offsets = pursuit(arm, plan.commands[plan.grasp], item.velocity, seconds, begins, lead, self._range[arm.joints])
        return replace(plan, commands=plan.commands + offsets * ease((seconds + meeting) / 0.3)[:, None])

    def _at_rest(self, scenario: Scenario) -> Plan | str:
        rows, marks = [scenario.start[None]], []

        def go(waypoints: Array, obstacles: Array, arm: Arm) -> bool:
            path = self._free_path(np.vstack([rows[-1][-1], waypoints]), obstacles, arm)
            if path is not None:
                rows.append(time_optimal(path, SPEED, ACCELERATION, self._twin.fps))
            return path is not None

        def jaw(arm: Arm, angle: float, seconds: float) -> None:
            """Wait for the arm to arrive, move the jaw, and wait for that."""
            wait = round((self._lag + SETTLE_S) * self._twin.fps)
            frames = np.arange(-wait, round(seconds * self._twin.fps) + wait)
            still = np.tile(rows[-1][-1], (len(frames), 1))
            still[:, arm.gripper] += (angle - still[0, arm.gripper]) * ease(frames / (seconds * self._twin.fps))
            rows.append(still)

        for slot, item in enumerate(scenario.items):
            arm = self._arms[item.arm]
            others = [*scenario.distractors, *scenario.items[slot + 1 :]]
            grasp = next(self._grasps(arm, item, rows[-1][-1]), None)
            if grasp is None:
                return "out of reach"
            if not go(grasp.down, self._boxes(others), arm):
                return "no collision-free path"
            hovering = np.linalg.norm(arm.poses(rows[-1])[0] - arm.poses(grasp.down[-1])[0], axis=1) > 0.8 * HOVER
            marks.append(sum(map(len, rows)) - int(np.argmax(hovering[::-1])) - 1)
            jaw(arm, grasp.carry[0, arm.gripper], 0.3)
            marks.append(sum(map(len, rows)))
            if not go(grasp.carry, self._boxes(others, below=item.size[2]), arm):
                return "no collision-free path"
            marks.append(sum(map(len, rows)))
            jaw(arm, grasp.away[0, arm.gripper], 0.25)
            if not go(grasp.away, self._boxes(others), arm):
                return "no collision-free path"
        rows.append(np.tile(rows[-1][-1], (round(0.3 * self._twin.fps), 1)))
        return Plan(np.concatenate(rows), marks[0], marks[1], marks[2])

    def _grasps(self, arm: Arm, item: Item, now: Array) -> Iterator[_Grasp]:
        """Pinches across the item's width that the arm can also bring to the goal: steep ones first."""
        across = about_z(item.yaw)[:, 1]
        sides = sorted((across, -across), key=lambda side: -side @ arm.poses(now)[1][:, 2])
        lift = 0.0 if item.slides else HOVER
        width = item.size[1]
        for pitch, side in itertools.product(PITCHES, sides):
            out = about_z(arm.azimuth(item.position)) @ [np.cos(pitch), 0, -np.sin(pitch)]
            out = out - side * (side @ out)
            out /= np.linalg.norm(out)
            frame = np.column_stack([out, np.cross(side, out), side])
            start, goal = item.position + item.grip_offset, item.goal + item.grip_offset
            seed = now.copy()
            seed[arm.joints] = 0 if len(arm.joints) < 6 else self._twin.robot.home[arm.joints]
            shut_hand = arm.grip_point(width)
            open_hand = shut_hand + np.array([0, 0, 0.0 if arm.centring else 0.6 * FINGER_ROOM])
            at = self._through(arm, seed, [start], frame, open_hand)
            if at is None or abs((frame := arm.poses(at[0])[1])[:, 2] @ side) < np.cos(np.radians(12)):
                continue
            turned = frame if item.slides else about_z(arm.azimuth(goal) - arm.azimuth(start)) @ frame
            rising = self._through(arm, at[0], [start + h * HOVER * UP for h in (0.35, 0.7, 1)], frame, open_hand, 0.01)
            top = max(start[2], goal[2]) + lift
            drop = 0.0 if item.slides else 0.002
            points = [np.append(goal[:2], top), goal + lift / 2 * UP, goal + drop * UP]
            if item.slides:
                points = list(np.linspace(start, goal, 6)[1:])
            lowering = self._through(arm, at[0], points, turned, open_hand if item.slides else shut_hand)
            if rising is None or lowering is None:
                continue
            if item.upright and (arm.poses(lowering[-1])[1] @ frame.T)[2, 2] < np.cos(np.radians(10)):
                continue
            leaving = self._through(
                arm, lowering[-1], [goal + h * HOVER * UP for h in (0.5, 1)], turned, open_hand, 0.02
            )
            if leaving is None:
                continue
            grasp = _Grasp(
                np.vstack([rising[::-1], at]), lowering if item.slides else np.vstack([rising, lowering]), leaving
            )
            grasp.down[:, arm.gripper] = grasp.away[:, arm.gripper] = arm.angle(width + 2 * FINGER_ROOM)
            grasp.carry[:, arm.gripper] = arm.angle(width) - SQUEEZE * arm.jaw_scale
            yield grasp

    def _through(
        self, arm: Arm, angles: Array, points: Sequence[Array], frame: Array, held: Array, slack: float = 0.002
    ) -> Array | None:
        rows = []
        for point in points:
            angles, miss = arm.solve(angles, point, frame, held, self._range[arm.joints])
            if miss > slack:
                return None
            rows.append(angles)
        return np.array(rows)

    def _boxes(self, items: Sequence[Item], below: float = 0.0) -> Array:
        """(N, 2, 3) corners of what a hand must stay out of, with an item hanging `below` it."""
        boxes = [np.reshape(box, (2, 3)) + np.array([[-0.01], [0.01]]) for box in self._limits.keep_out]
        for item in items:
            half = np.append([np.linalg.norm(item.size[:2]) / 2 + 0.012] * 2, item.size[2] / 2 + 0.005 + below)
            boxes.append(np.array([item.position - half, item.position + half]))
        return np.reshape(boxes, (-1, 2, 3))

    def _free_path(self, waypoints: Array, boxes: Array, arm: Arm) -> Array | None:
        """A curve through the waypoints, its longest leg arched as high as it takes to clear table and boxes."""
        tools = arm.poses(waypoints)[0]
        leg = int(np.argmax(np.linalg.norm(np.diff(tools, axis=0), axis=1)))
        floor = min(tools[:, 2].min() - 0.008, (self._twin.table or 0.0) + CLEARANCE)
        for height in (0.0, 0.03, 0.06, 0.1, 0.15, 0.2):
            vias = []
            for share in (0.15, 0.5, 0.85) if height else ():
                angles = waypoints[leg] + share * (waypoints[leg + 1] - waypoints[leg])
                point, frame = arm.poses(angles)
                point[2] = tools[leg : leg + 2, 2].max() + height
                vias.append(arm.solve(angles, point, frame, np.zeros(3), self._range[arm.joints])[0])
            path = smooth_path(np.vstack([waypoints[: leg + 1], *vias, waypoints[leg + 1 :]]))
            points = hand_points(self._twin.robot, path)[:, :, None]
            inside = ((points > boxes[:, 0]) & (points < boxes[:, 1])).all(axis=-1)
            if not inside.any() and arm.poses(path)[0][:, 2].min() > floor:
                return path
        return None

    def _compensated(self, path: Array) -> Array:
        """Commands that make the twin's servos stop on the path, despite gravity and friction."""
        load = self._twin.robot.holding_torques(path[::5])
        frames = np.arange(len(path))
        gravity = np.column_stack([np.interp(frames, frames[::5], column) for column in load.T])
        heading = np.zeros_like(path)
        for t, step in enumerate(np.diff(path, axis=0)):
            heading[t + 1] = next_heading(heading[t], step)
        return path + lean(self._twin, path, gravity, heading) * ease(frames / 10)[:, None]
