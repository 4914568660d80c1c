"""The synthetic teleoperator at a task file's stages: it carries, pushes, pulls, leads, pours and hands over."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array, about_z, wrap
from groundtrip.rig.scenario import Item, Scenario
from groundtrip.sim.task import Signals
from groundtrip.standin.operator import PITCH, UP, Hand, Operator
from groundtrip.standin.task_rig import TaskStandIn
from groundtrip.tasks.entities import Part, yaw_of
from groundtrip.tasks.goals import heading, position, rotation
from groundtrip.tasks.loose_goals import Along, points_of
from groundtrip.tasks.stages import Stage

STEEP, AT_HANDLES, AT_CUPS = np.radians([87, 55, 18])  # Pitches of the hand.
POURING = np.radians(130)
NUDGE, FINGER = 0.025, 0.012  # The length of a pushing stroke, and how far the closed fingers stand out from the tool.
LOOKING_AHEAD = 0.01  # A pushed thing is steered for a point this far past its goal.

Steps = Iterator[None]


class TaskOperator(Operator):
    _rig: TaskStandIn

    def _hand_for(self, scenario: Scenario, start: Array) -> Hand:
        return _TaskHands(self._rig, scenario, start)

    def _sight(self, trial: int) -> tuple[Any, Array]:
        truth = self._rig.watch.latest
        return {name: values[trial, None] for name, values in truth.signals.items()}, truth.tools[trial]


class _TaskHands(Hand):
    """One mind for all arms. It attends to one at a time, while the other finishes its strokes."""

    def __init__(self, rig: TaskStandIn, scenario: Scenario, start: Array) -> None:
        self._task, self._arms, self._scenario = rig.task, rig.robot.arms, scenario
        self._number, self._pitch, self._roll = 0, PITCH, 0.0
        self._closing: Callable[[float], float] = lambda turn: turn  # Its heading, from the arm's.
        super().__init__(rig, scenario, start)

    def _axes(self, point: Array) -> Array:
        turn = self._arm.azimuth(point)
        out = about_z(turn) @ [np.cos(self._pitch), 0, -np.sin(self._pitch)]
        across = about_z(self._closing(turn))[:, 0]
        return Rotation.from_rotvec(self._roll * out).as_matrix() @ np.column_stack(
            [out, np.cross(across, out), across]
        )

    @property
    def _seen(self) -> Signals:
        return self._sights[0][0]

    def _place(self, part: Part) -> Array:
        return position(self._seen, part)[0]

    def _attend(self, number: int) -> None:
        self._number, self._arm = number, self._arms[number]

    def _bring_tool(self, point: Callable[[], Array], tolerance: float) -> Steps:
        yield from self._steer(lambda _, tools: point() - tools[self._number], tolerance)

    def _bring(self, part: Part, point: Callable[[], Array], tolerance: float) -> Steps:
        yield from self._steer(lambda *_: point() - self._place(part), tolerance)

    def _script(self) -> Steps:
        yield from self._pause(0.2, 0.8)
        giver = None
        jobs = list(zip(self._task.stages, self._scenario.items, strict=True))
        for (stage, item), following in zip(jobs, [*jobs[1:], None], strict=True):
            self._attend(item.arm)
            if stage.by == "push":
                yield from self._push(stage, item)
            elif stage.joint:
                yield from self._pull(stage, item)
            elif stage.lead:
                yield from self._lead(stage)
            elif stage.pour:
                yield from self._pour(stage)
            else:
                taker = following[1].arm if following and following[0].entity is stage.entity else None
                yield from self._carry(stage, item, giver, taker)
                giver = item.arm if stage.has_height else None
        if giver is None:
            self._begin(self._start + self._rng.normal(0, 0.03, len(self._start)), 1.4)
        yield from self._pause(1.4, 1.8)
        self.finished_at = self._frame

    def _face(self, closing: float, pitch: float, period: float = np.pi, with_arm: bool = True, at: Array = UP) -> None:
        """Close along the nearest of the headings that are alike. The wrist then keeps its angle, or that heading."""
        present = self._arm.poses(self._aim)
        now = np.arctan2(*present[1][1::-1, 2]) + self._arm.azimuth(at) - self._arm.azimuth(present[0])
        chosen = float(now + wrap(closing - now, period))
        from_arm = chosen - self._arm.azimuth(at)
        self._pitch, self._closing = pitch, lambda turn: turn + from_arm if with_arm else chosen

    def _take(self, point: Callable[[], Array], width: float, room: float = 0.005) -> Steps:
        out, _, across = self._axes(point()).T
        beside = -across * (width / 2 + room)
        self._jaw(self._arm.angle(width + 4.4 * room * self._rng.uniform(0.9, 1.15)), 0.9)
        yield from self._bring_tool(lambda: point() + beside - 0.04 * out + 0.01 * UP, 0.005)
        yield from self._bring_tool(lambda: point() + beside, 0.003)
        yield from self._pause(0.05, 0.35)
        self._jaw(max(self._arm.angle(width) - self._rng.uniform(0.15, 0.25), self._arm.closed), 0.5)
        yield from self._pause(0.6, 0.9)
        self._width = width

    def _let_go(self) -> Steps:
        self._jaw(self._arm.angle(self._width + self._rng.uniform(0.016, 0.022)), 0.5)
        yield from self._pause(0.4, 0.7)
        yield from self._stroke(0.02 * UP - 0.04 * self._arm.poses(self._aim)[1][:, 0], 0.7)

    def _carry(self, stage: Stage, item: Item, giver: int | None, taker: int | None) -> Steps:
        part, shared = stage.part, [arm for arm in (giver, taker) if arm is not None and arm != item.arm]
        if giver != item.arm:
            own_yaw = item.yaw if giver is None else item.yaw + self._turned(part)
            period = 2 * np.pi / part.symmetry if part.symmetry > 2 else np.pi if part.symmetry else 1e-9
            self._face(own_yaw + np.pi / 2, STEEP if shared else PITCH, period, not shared, self._place(part))
            grip = item.grip_offset
            for other in shared:
                length = about_z(own_yaw)[:, 0]
                grip = grip + 0.36 * item.size[0] * length * np.sign(length @ (self._arm.base - self._arms[other].base))
            yield from self._take(lambda: self._place(part) + grip, item.size[1])
            if giver is not None:
                self._attend(giver)
                yield from self._withdraw()
                self._attend(item.arm)
            yield from self._stroke(self._rng.uniform(0.04, 0.055) * UP * (giver is None), 0.5)

        def target() -> Array:
            return stage.place.target(self._seen)[0] if stage.place else item.goal

        in_the_air = stage.has_height
        yield from self._bring(part, lambda: target() + 0.025 * UP * (not in_the_air), 0.008)
        if not in_the_air:
            yield from self._bring(part, lambda: target() + 0.001 * UP, 0.004)
            yield from self._let_go()

    def _turned(self, part: Part) -> float:
        """Since the start."""
        pose = self._scenario.values[f"{part.name.partition('/')[0]}.pose"]
        return float(heading(rotation(self._seen, part))[0] - yaw_of(pose))

    def _withdraw(self) -> Steps:
        """Open the hand, and begin to take this arm home."""
        self._jaw(self._arm.angle(self._width + 0.02), 0.5)
        yield from self._pause(0.5, 0.7)
        point, axes = self._arm.poses(self._aim)
        self._begin(self._arm.solve(self._aim, point + 0.035 * UP, axes, np.zeros(3), self._arm.limits)[0], 0.6)
        yield from self._pause(0.4, 0.5)
        aim = self._aim.copy()
        aim[self._arm.joints] = self._start[self._arm.joints]
        self._begin(aim, 1.4)
        yield from self._pause(0.3, 0.6)

    def _push(self, stage: Stage, item: Item) -> Steps:
        part = stage.part
        reach, level = part.half_size[:2].mean() + FINGER, min(0.001, 0.012 - item.size[2] / 2) * UP

        def way(aim: Array) -> Array:
            to_go = (aim - self._place(part)) * [1, 1, 0]
            return np.asarray(to_go / np.linalg.norm(to_go))

        direction = first_way = way(item.goal)
        self._face(np.arctan2(*first_way[1::-1]), np.radians(80), at=item.position)
        self._jaw(self._arm.closed, 0.6)
        yield from self._bring_tool(lambda: self._place(part) - (reach + 0.012) * direction + 0.035 * UP, 0.008)
        yield from self._bring_tool(lambda: self._place(part) - (reach + 0.008) * direction + level, 0.004)
        for _ in range(20):
            left = (item.goal - self._place(part)) @ first_way
            if left < 0.005:
                break
            direction = way(item.goal + LOOKING_AHEAD * first_way)
            self._face(np.arctan2(*direction[1::-1]), self._pitch, with_arm=False, at=self._arm.poses(self._aim)[0])
            shift = self._place(part) + level - self._sights[0][1][self._number]
            aside = shift - direction * (shift @ direction)
            if np.linalg.norm(aside[:2]) > 0.005:  # The finger would drag it sideways, so it comes off first.
                yield from self._stroke(aside - 0.004 * direction, 0.9)
            else:
                yield from self._stroke(aside + direction * min(NUDGE, left + 0.002), 1.0)
        yield from self._stroke(-0.01 * first_way, 0.4)
        yield from self._stroke(0.05 * UP, 0.7)

    def _pull(self, stage: Stage, item: Item) -> Steps:
        part, goal = stage.part, stage.joint
        assert goal is not None
        self._face(self._arm.azimuth(self._place(part)) + np.pi / 2, AT_HANDLES, at=self._place(part))
        yield from self._take(lambda: self._place(part), item.size[1])
        probe, first = self._task.probe(), goal.value - goal.error(self._seen)[0]
        probe.restore(self._seen)
        for share in (0.35, 0.7, 1.0):
            probe.set_joint(goal.joint, first + share * (goal.value - first))
            [waypoint] = position(probe.signals(), part)
            if share < 1:
                yield from self._stroke(waypoint - self._place(part), 0.8)
        yield from self._bring(part, lambda: waypoint, 0.003)
        yield from self._let_go()

    def _lead(self, stage: Stage) -> Steps:
        part, goal, entity = stage.part, stage.lead, stage.entity
        assert goal is not None
        assert entity is not None
        start, [end] = self._place(part), goal.target(self._seen)
        closing = np.arctan2(*(end - start)[1::-1])
        if entity.matter == "rope":
            [points], vertex = points_of(self._seen, entity.name), entity.vertex_of(part)
            closing = np.arctan2(*(points[vertex - 1 if vertex else 1] - start)[1::-1]) + np.pi / 2
        self._face(closing, STEEP, at=start)
        yield from self._take(
            lambda: self._place(part) + 0.55 * part.half_size[2] * UP, 2 * part.half_size[0], room=0.004
        )
        if isinstance(goal, Along):
            steps = np.diff(goal.line, axis=0)
            lengths = np.linalg.norm(steps, axis=1, keepdims=True)
            swings = goal.line[:-1] + steps / lengths * np.cumsum(lengths[::-1])[::-1, None]
            corners = np.vstack([(2 * goal.line[0] + swings[0]) / 3, swings])  # Drawn out straight, then swung round.
            waypoints = np.column_stack([corners, np.full(len(corners), end[2] + 0.005)])
            closings = np.arctan2(*np.vstack([steps[0], steps]).T[::-1]) + np.pi / 2
        else:
            turns = np.array([0.3, 0.55, 0.8]) * np.pi
            waypoints = start + np.outer(1 - np.cos(turns), end - start) / 2
            waypoints[:, 2] += 0.36 * np.linalg.norm(end - start) * np.sin(turns)
            closings = np.full(len(turns), closing)
        for waypoint, closing in zip(waypoints, closings, strict=True):
            self._face(closing, STEEP, with_arm=False, at=self._arm.poses(self._aim)[0])
            yield from self._stroke(waypoint - self._place(part), 0.9)
        yield from self._bring(part, lambda: end + 0.003 * UP, 0.005)
        yield from self._let_go()

    def _pour(self, stage: Stage) -> Steps:
        cup, goal = stage.part, stage.pour
        assert goal is not None
        start = self._place(cup)
        self._face(self._arm.azimuth(start) + np.pi / 2, AT_CUPS, at=start)
        yield from self._take(lambda: self._place(cup) + 0.008 * UP, 2 * cup.half_size[0])
        yield from self._stroke((2 * goal.container.half_size[2] + 0.02) * UP, 0.6)
        way = -np.sign(self._aim[self._arm.joints[-1]]) * np.sign(self._arm.chain.axes[-1] @ self._arm.chain.rest[:, 0])
        [over] = goal.target(self._seen)
        spout = way * np.cross(self._axes(over)[:, 0], UP)
        yield from self._bring(cup, lambda: over + 0.015 * UP - 0.03 * spout, 0.008)
        for share in (0.5, 0.75, 1.0, 0.0):
            self._roll, held = way * share * POURING, self._arm.grip_point(self._width)
            point, axes = self._arm.poses(self._aim)
            aim = self._arm.solve(self._aim, point + axes @ held, self._axes(point), held, self._arm.limits)[0]
            self._begin(aim, self._rng.uniform(0.9, 1.3))
            yield from self._pause(*(1.4, 1.8) if share in (0, 1) else (0.6, 0.9))
        yield from self._bring(cup, lambda: start + 0.04 * UP, 0.012)
        yield from self._bring(cup, lambda: start + 0.001 * UP, 0.005)
        yield from self._let_go()
