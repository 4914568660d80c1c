"""Human behavior: a real demo's own commands, bent so that they meet a new scene.

The bend is an offset in joint space. Inverse kinematics fixes it at a few frames around each grasp and release,
and between them it changes only as the arm moves. So timing, pauses, grip and the command's lead over the arm
all stay the operator's, and an unchanged scene gives back the source.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from groundtrip.arrays import Array, about_z, arc_length, wrap
from groundtrip.behavior.plan import Behavior, Plan
from groundtrip.behavior.pursuit import pursuit
from groundtrip.behavior.retarget.offsets import MAX_MISS, between, by_likeness
from groundtrip.behavior.retarget.stages import StagedHuman
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.units import on_grid
from groundtrip.reconstruct.scene import Carry, Demo, Scene
from groundtrip.rig.scenario import Item, Scenario
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.twin import Twin
from groundtrip.tasks.staged import StagedTask

NEAR = 0.03  # Within this distance of an item or its goal, the hand's path moves rigidly with it.
LEAD_S = 0.1  # About how far an arm trails its commands.


@dataclass(frozen=True, eq=False)
class _Source:
    demo: Demo
    episode: Episode
    tools: list[tuple[Array, Array]]  # Each arm's positions and rotations.
    fps: float

    def leaves(self, carry: Carry, frame: int, until: int) -> int:
        """Going from `frame` toward `until`, the first frame that is no longer near the tool's place at `frame`."""
        positions = self.tools[carry.item.arm][0]
        positions = positions - np.outer(np.minimum(range(len(positions)), carry.grasp) / self.fps, carry.item.velocity)
        radius = min(NEAR, 0.3 * float(np.linalg.norm(carry.item.goal - carry.item.position)))
        frames = np.arange(frame, until, 1 if until > frame else -1)
        away = np.linalg.norm(positions[frames] - positions[frame], axis=1) > radius
        return int(frames[np.argmax(away)]) if away.any() else frame


class Human:
    """Retargets the demos that `scene` verified. Those of a task file follow `task`, if that has been changed since."""

    def __init__(self, recording: Recording, twin: Twin, scene: Scene, task: StagedTask | None = None) -> None:
        self._behavior: Behavior
        if scene.described:
            self._behavior = StagedHuman(recording, twin, scene, task or StagedTask(scene.described, twin))
        else:
            self._behavior = _Carrier(recording, twin, scene)

    def plan(self, scenario: Scenario, rng: np.random.Generator, like: Plan | None = None) -> Plan | str:
        return self._behavior.plan(scenario, rng, like)


class _Carrier:
    def __init__(self, recording: Recording, twin: Twin, scene: Scene) -> None:
        self._twin, self._arms = twin, twin.robot.need_arms()
        episodes = {episode.index: episode for episode in twin.performed(recording)}
        self._step = np.abs(twin.joint_map.action_step * twin.joint_map.scale)
        self._sources = [
            _Source(demo, episode, [arm.poses(episode.state) for arm in self._arms], twin.fps)
            for demo in replace(scene, demos=tuple(d for d in scene.demos if d.episode in episodes)).sources()
            for episode in [episodes[demo.episode]]
        ]
        self._range = twin.command_range(list(episodes.values()))

    def plan(self, scenario: Scenario, rng: np.random.Generator, like: Plan | None = None) -> Plan | str:
        arms = [item.arm for item in scenario.items]
        sources = [s for s in self._sources if [carry.item.arm for carry in s.demo.carries] == arms]
        if like:
            sources = [source for source in sources if source.demo.episode == like.source]
        if not sources:
            return "no demo has these carries"
        by_episode = {source.demo.episode: source for source in sources}
        for demo in by_likeness([source.demo for source in sources], scenario, rng):
            if plan := self._retarget(by_episode[demo.episode], scenario):
                return plan
        return "out of reach"

    def _retarget(self, source: _Source, scenario: Scenario) -> Plan | None:
        episode = source.episode
        offsets = np.zeros_like(episode.action)
        for number, arm in enumerate(self._arms):
            columns = [*arm.joints, arm.gripper]
            pairs = [
                (c, item) for c, item in zip(source.demo.carries, scenario.items, strict=True) if item.arm == number
            ]
            anchors = {0: scenario.start - episode.state[0], len(episode) - 1: np.zeros(offsets.shape[1])}
            for k, (carry, item) in enumerate(pairs):
                earliest = pairs[k - 1][0].release if k else 0
                latest = pairs[k + 1][0].first_try if k + 1 < len(pairs) else len(episode)
                if not (found := self._anchors(source, arm, carry, item, earliest, latest)):
                    return None
                anchors |= found
                if item.velocity.any() and not carry.item.velocity.any():  # Its pauses must keep pace too.
                    seconds = (np.arange(len(episode)) - carry.grasp) / source.fps
                    begins, at_grasp = source.leaves(carry, carry.first_try, 0), episode.state[carry.grasp]
                    limits, at_grasp = self._range[arm.joints], at_grasp + found[carry.grasp]
                    offsets += pursuit(arm, at_grasp, item.velocity, seconds, seconds[begins], LEAD_S, limits)
            offsets[:, columns] += between(anchors, arc_length(episode.action[:, arm.joints]))[:, columns]
        commands = episode.action + on_grid(offsets, self._step)
        first = source.demo.carries[0]
        approach = source.leaves(first, first.first_try, 0)
        return Plan(np.clip(commands, *self._range.T), approach, first.grasp, first.release, episode.index)

    def _anchors(
        self, source: _Source, arm: Arm, carry: Carry, item: Item, earliest: int, latest: int
    ) -> dict[int, Array] | None:
        """Joint offsets at the frames around one carry's grasp and release."""
        old, states = carry.item, source.episode.state
        positions, rotations = source.tools[old.arm]
        middle = (carry.grasp + carry.release) // 2
        widening = arm.angle(item.size[1]) - arm.angle(old.size[1])
        regrip = arm.grip_point(item.size[1]) - arm.grip_point(old.size[1])
        anchors: dict[int, Array] = {}
        chased = bool(old.velocity.any())

        def follow(key: int, others: Sequence[int], before: Array, after: Array, turn: Array) -> Array | None:
            """Move the hand at frame `key` as the point `before` moves, and others with it. Returns the turn made."""
            for frame in (key, *others):
                early = (frame - key) / source.fps if key == carry.grasp and frame < key and chased else 0.0
                before_then, after_then = before + early * old.velocity, after + early * item.velocity
                held = rotations[frame].T @ (before_then - positions[frame]) + regrip
                start = states[frame] + anchors.get(key, 0)
                angles, miss = arm.solve(start, after_then, turn @ rotations[frame], held, self._range[arm.joints])
                if frame == key:
                    if miss > MAX_MISS:
                        return None
                    turn = arm.poses(angles)[1] @ rotations[key].T
                anchors[frame] = angles - states[frame]
                anchors[frame][arm.gripper] = widening
            return turn

        meeting = item.position + item.velocity * carry.grasp / self._twin.fps
        meeting, met = meeting + chased * LEAD_S * (item.velocity - old.velocity), carry.met(source.fps)
        sweep = arm.azimuth(meeting) - arm.azimuth(met)
        yaw = sweep + float(wrap(item.yaw - old.yaw - sweep, np.pi))
        near = [
            carry.first_try,
            source.leaves(carry, carry.first_try, earliest),
            source.leaves(carry, carry.grasp, middle),
        ]
        near += range(near[1], carry.grasp - 4, round(0.4 * source.fps)) if chased else []
        turn = follow(carry.grasp, near, met + old.grip_offset, meeting + item.grip_offset, about_z(yaw))
        if turn is None:
            return None
        # Where the wrist could not keep its tilt at the grasp, it must keep the new one to set the item down level.
        turn = about_z(arm.azimuth(item.goal) - arm.azimuth(old.goal) - yaw) @ turn
        near = [source.leaves(carry, carry.release, middle), source.leaves(carry, carry.release, latest)]
        reached = follow(carry.release, near, old.goal + old.grip_offset, item.goal + item.grip_offset, turn)
        return None if reached is None else anchors
