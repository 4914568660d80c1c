"""Human behavior for a task file: each contact of a demo, moved with the thing that it touches.

A contact begins in the frame of its part, and ends in that of its goal. All arms stay on the demo's one clock.
"""

from dataclasses import dataclass, replace

import numpy as np

from groundtrip.arrays import Array, about_z, arc_length, ease, wrap
from groundtrip.behavior.limits import ARMS_COLLIDE
from groundtrip.behavior.plan import Plan
from groundtrip.behavior.retarget.offsets import MAX_MISS, between, by_likeness
from groundtrip.behavior.retarget.tidying import straightened, without_fumble
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.units import on_grid
from groundtrip.reconstruct.scene import Demo, Scene
from groundtrip.reconstruct.staged.paths import part_paths
from groundtrip.rig.scenario import Item, Scenario
from groundtrip.sim.robots.apart import arms_touch
from groundtrip.sim.twin import Twin
from groundtrip.tasks.entities import Part, rotations_of, yaw_of
from groundtrip.tasks.loose_goals import Along
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.stages import Stage

NEAR = 0.045  # Within this distance of a contact's ends, the hand's path moves rigidly with them.
ANCHOR_STEP = 0.012  # Of the hand's travel, between the frames that inverse kinematics fixes.
FINGER = 0.03  # The lever by which a turn of the hand counts as travel.
TIPPING = np.radians(25)
COUNTERSTEER = 0.6  # Of the distance from a rope's tail to its line.
OFF_CENTRE = 0.1  # Of a pushed thing's width.
ARMS_APART = 0.004


@dataclass(frozen=True, eq=False)
class _Shift:
    """Turns about the vertical through `before`, and takes that point to `after`."""

    before: Array
    after: Array
    turn: float

    def of(self, points: Array) -> Array:
        return np.asarray(self.after + (points - self.before) @ about_z(self.turn).T)


@dataclass(frozen=True, eq=False)
class _Segment:
    """One contact with its approach and its retreat, at the frames that are fixed."""

    frames: Array
    progress: Array  # Through the contact, from 0 to 1.
    shares: Array  # How far the goal's frame has taken over from the part's.
    touching: Array
    points: Array  # Between the fingers.
    axes: Array
    held: Array  # That point in the tool frame.
    ended: Array  # Where the part ended.


@dataclass(frozen=True, eq=False)
class _Source:
    demo: Demo
    episode: Episode
    segments: list[_Segment]


class StagedHuman:
    """Retargets the demos of a scene that has a task file."""

    def __init__(self, recording: Recording, twin: Twin, scene: Scene, task: StagedTask) -> None:
        self._twin, self._task = twin, task
        episodes = {episode.index: episode for episode in twin.performed(recording)}
        self._step = np.abs(twin.joint_map.action_step * twin.joint_map.scale)
        self._range = twin.command_range(list(episodes.values()))
        demos = [demo for demo in scene.sources() if demo.episode in episodes]
        self._sources = {demo.episode: self._source(episodes[demo.episode], demo) for demo in demos}

    def _source(self, episode: Episode, demo: Demo) -> _Source:
        episode, demo = without_fumble(episode, demo, self._twin.fps)
        for number, stage in enumerate(self._task.stages):
            if stage.is_free_push:
                arm = self._twin.robot.arms[demo.carries[number].item.arm]
                episode, demo = straightened(episode, demo, number, arm, self._twin.fps)
        paths = part_paths(self._task, episode, demo)[0]
        return _Source(demo, episode, [self._segment(episode, demo, k, paths) for k in range(len(demo.carries))])

    def _segment(self, episode: Episode, demo: Demo, number: int, paths: Array) -> _Segment:
        stage, carry = self._task.stages[number], demo.carries[number]
        arm, first, last = self._twin.robot.arms[carry.item.arm], carry.grasp, carry.release
        held = arm.grip_point(0.0 if stage.by == "push" else float(arm.gap(episode.state[first, arm.gripper])))
        tools, axes = arm.poses(episode.state)
        points, every = tools + axes @ held, np.arange(len(episode))
        own = [other for other in demo.carries if other.item.arm == carry.item.arm]
        earliest = max(((other.release + first) // 2 for other in own if other.release < first), default=0) + 1
        latest = min(((other.grasp + last) // 2 for other in own if other.grasp > last), default=len(episode) - 1)
        away = [np.linalg.norm(points - points[end], axis=1) > NEAR for end in (first, last)]
        begins = every[away[0] & (every < first)].max(initial=min(earliest, first))
        ends = every[away[1] & (every > last)].min(initial=latest)
        span = every[max(begins, min(earliest, first)) : max(ends, last) + 1]
        motion = arc_length(np.hstack([points[span], FINGER * axes[span].reshape(-1, 9)]))
        steps = np.unique(motion // ANCHOR_STEP, return_index=True)
        frames = np.unique([*span[steps[1]], first, last, span[-1]])

        travel = arc_length(points)[np.clip(every, first, last)]
        progress = (travel - travel[first]) / max(travel[last] - travel[first], 1e-6)
        shares = ease(progress / 0.4 if isinstance(stage.lead, Along) else (progress - 0.1) / 0.75)
        if stage.pour:
            tipped = every[first:last][(axes[first:last] @ axes[first].T)[:, 2, 2] < np.cos(TIPPING)]
            marks = progress[tipped[[0, -1]]] if len(tipped) else np.array([0.5, 0.5])
            shares = ease(np.interp(progress, [0.05, 0.9 * marks[0], marks[1], 0.95], [0, 1, 1, 0]))
        if stage.is_free_push:
            shares = progress
        ended = paths[last, number] if carry.miss is None else carry.item.goal + carry.miss
        touching = (frames >= first) & (frames <= last)
        return _Segment(
            frames,
            progress[frames],
            shares[frames],
            touching,
            points[frames],
            axes[frames],
            held,
            ended,
        )

    def plan(self, scenario: Scenario, rng: np.random.Generator, like: Plan | None = None) -> Plan | str:
        demos = [source.demo for source in self._sources.values() if not like or source.demo.episode == like.source]
        demos = [demo for demo in demos if [c.item.arm for c in demo.carries] == [i.arm for i in scenario.items]]
        failure = "out of reach" if demos else "no demo uses these arms"
        stages = zip(self._task.stages, scenario.items, strict=True)
        scenario = replace(
            scenario, items=tuple(_misjudged(item, rng) if s.is_free_push else item for s, item in stages)
        )
        for demo in by_likeness(demos, scenario, rng):
            if plan := self._retarget(self._sources[demo.episode], scenario):
                if not arms_touch(self._twin.robot, plan.commands[::3], ARMS_APART):
                    return plan
                failure = ARMS_COLLIDE
        return failure

    def _retarget(self, source: _Source, scenario: Scenario) -> Plan | None:
        episode, stages = source.episode, self._task.stages
        ends = {0: scenario.start - episode.state[0], len(episode) - 1: np.zeros(len(scenario.start))}
        anchors = [dict(ends) for _ in self._twin.robot.arms]
        pushing = np.full(len(episode), -1)
        moved: dict[str, _Shift] = {}
        for number, (stage, carry) in enumerate(zip(stages, source.demo.carries, strict=True)):
            first = moved.get(stage.part.name) or self._at_start(source, scenario, number)
            moved[stage.part.name] = last = self._at_goal(source, scenario, number, first)
            if not (found := self._anchors(source, scenario, number, first, last)):
                return None
            anchors[carry.item.arm] |= found
            if stage.pour:
                moved[stage.part.name] = first
            if stage.is_free_push:
                pushing[carry.grasp : carry.release] = number
        offsets = np.zeros_like(episode.action)
        for arm, own in zip(self._twin.robot.arms, anchors, strict=True):
            columns = [*arm.joints, arm.gripper]
            offsets[:, columns] = between(own, arc_length(episode.action[:, arm.joints]))[:, columns]
        commands = np.clip(episode.action + on_grid(offsets, self._step), *self._range.T)
        carry, approach = source.demo.carries[0], int(source.segments[0].frames[0])
        return Plan(
            commands, approach, carry.grasp, carry.release, episode.index, pushing if pushing.max() >= 0 else None
        )

    def _at_start(self, source: _Source, scenario: Scenario, number: int) -> _Shift:
        stage, old, new = self._task.stages[number], source.demo.carries[number].item, scenario.items[number]
        arm = self._twin.robot.arms[old.arm]
        sweep = arm.azimuth(new.position) - arm.azimuth(old.position)
        if stage.joint or stage.lead:
            turn = _turn_of(stage.part, source.demo, scenario)
        elif stage.by == "push":
            ways = source.segments[number].ended - old.position, new.goal - new.position
            turn = float(np.angle(complex(*ways[1][:2]) / complex(*ways[0][:2])))
        else:
            alike = 2 * np.pi / max(stage.part.symmetry, 2)
            turn = sweep + (float(wrap(new.yaw - old.yaw - sweep, alike)) if stage.part.symmetry else 0.0)
        return _Shift(old.position, new.position, turn)

    def _at_goal(self, source: _Source, scenario: Scenario, number: int, first: _Shift) -> _Shift:
        stage, old, new = self._task.stages[number], source.demo.carries[number].item, scenario.items[number]
        if stage.joint:
            return first
        ended = old.goal if stage.pour else np.append(source.segments[number].ended[:2], old.goal[2])
        arm = self._twin.robot.arms[old.arm]
        turn = arm.azimuth(new.goal) - arm.azimuth(ended)
        if stage.by == "push" or (stage.lead and not isinstance(stage.lead, Along)):
            turn = first.turn
        elif stage.alignment or stage.lead:
            reference = stage.alignment and stage.alignment.reference
            turn = _turn_of(reference, source.demo, scenario) if isinstance(reference, Part) else 0.0
        return _Shift(ended, new.goal, turn)

    def _anchors(
        self, source: _Source, scenario: Scenario, number: int, first: _Shift, last: _Shift
    ) -> dict[int, Array] | None:
        """Joint offsets at a segment's frames."""
        segment, arm = source.segments[number], self._twin.robot.arms[source.demo.carries[number].item.arm]
        shares, limits = segment.shares, self._range[arm.joints]
        points = first.of(segment.points) * (1 - shares[:, None]) + last.of(segment.points) * shares[:, None]
        stage = self._task.stages[number]
        if isinstance(stage.lead, Along):
            points += _countersteer(stage, scenario, segment.progress)
        turns = first.turn + shares * wrap(last.turn - first.turn)
        anchors, offset = {}, np.zeros(len(self._range))
        for k, frame in enumerate(segment.frames.tolist()):
            state = source.episode.state[frame]
            angles, miss = arm.solve(
                state + offset, points[k], about_z(turns[k]) @ segment.axes[k], segment.held, limits
            )
            if miss > MAX_MISS and segment.touching[k]:
                return None
            anchors[frame] = offset = angles - state
        return anchors


def _misjudged(item: Item, rng: np.random.Generator) -> Item:
    """A push that begins a little off centre shows how to steer."""
    across = np.cross(item.goal - item.position, [0, 0, 1])
    return replace(
        item,
        position=item.position + rng.normal(0, OFF_CENTRE) * item.size[1] * across / (np.linalg.norm(across) + 1e-9),
    )


def _turn_of(part: Part, demo: Demo, scenario: Scenario) -> float:
    """How much its entity's heading differs from the demo's."""
    old, new = (values[f"{part.name.partition('/')[0]}.pose"] for values in (demo.values, scenario.values))
    return float(wrap(yaw_of(new) - yaw_of(old)))


def _countersteer(stage: Stage, scenario: Scenario, progress: Array) -> Array:
    """A rope's tail stays on the side of its line that it began on, unless its end is first led to the other side."""
    assert stage.entity is not None
    assert isinstance(stage.lead, Along)
    pose, (corner, following, *_) = scenario.values[f"{stage.entity.name}.pose"], stage.lead.line
    tail = pose[:3] + rotations_of(pose[3:]) @ stage.entity.loose_points[np.argmin(stage.lead.shares)]
    across = np.cross([*(following - corner), 0], [0, 0, 1]) / np.linalg.norm(following - corner)
    aside = across * (across[:2] @ (tail[:2] - corner))
    return -COUNTERSTEER * np.outer(ease(progress / 0.25) - ease((progress - 0.4) / 0.25), aside)
