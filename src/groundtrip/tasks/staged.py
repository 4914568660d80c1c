"""The task that a task file describes: entities on a table, and stages to be met in order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array, about_z
from groundtrip.rig.scenario import COMMAND, Item, Outcome, Scenario
from groundtrip.sim.robots.jaws import jaws_of
from groundtrip.sim.robots.robot import Robot, add_table
from groundtrip.sim.task import SIGNAL, FullTask, ItemBody, Signals, Trace
from groundtrip.tasks.entities import ROOT, Entity, Part, yaw_of
from groundtrip.tasks.goals import GRIP_CONTACTS, Inside, On, Velocity, grip_on, heading, position, rotation
from groundtrip.tasks.probe import ROBOT, TABLE, SceneProbe, probe_model, set_entity_pose
from groundtrip.tasks.stages import Stage, StageReader
from groundtrip.tasks.task_file import TaskDescription
from groundtrip.tasks.unseen import allow_give, truly_at, vary

APART = 0.005  # Between entities as they start.
SUNK = 0.001  # How deep a start may lie in the base or in a fixed entity.
AT_REST = 0.01  # Meters a second.
STEADY_S = 1.0  # A velocity is judged by its mean over this long.
OFF_BALANCE = 0.2  # Of a pushed thing's half width.
_KIND, _OBJECT = mujoco.mjtSensor, mujoco.mjtObj


class Bench(Protocol):
    """A robot at its table, such as a twin."""

    @property
    def robot(self) -> Robot: ...

    @property
    def table(self) -> float | None: ...

    @property
    def fps(self) -> float: ...

    @property
    def start_pose(self) -> Array: ...


class StagedTask(FullTask):
    """Each stage that moves an entity has an item, which is what the object tracker reports of it."""

    def __init__(self, description: TaskDescription, twin: Bench) -> None:
        self.description = description
        self.entities = description.entities
        self.robot = twin.robot
        self.table = (twin.table or 0.0) if description.table is None else description.table
        self.start = twin.start_pose
        self._fps = twin.fps
        reader = StageReader({entity.name: entity for entity in self.entities}, self.robot, self.table)
        self.stages = tuple(reader.stage(k + 1, entry) for k, entry in enumerate(description.stages))
        self._item_stages = [stage for stage in self.stages if stage.entity]

    @property
    def slots(self) -> int:
        return len(self._item_stages)

    @property
    def seconds(self) -> float:
        return self.description.seconds

    @property
    def text(self) -> str | None:
        return self.description.text

    @property
    def item_bodies(self) -> Sequence[ItemBody]:
        return [ItemBody(stage.part.body, tuple(stage.part.centre), _off_balance(stage)) for stage in self._item_stages]

    @property
    def only_carries(self) -> bool:
        """Whether each stage picks something rigid up and puts it down."""
        return all(stage.is_carry and not self.is_handed_on(number) for number, stage in enumerate(self.stages))

    def is_handed_on(self, number: int) -> bool:
        """Whether that stage, counted from 0, leaves something in the air for another arm to take."""
        stage, *following = self.stages[number : number + 2]
        takers = [other.arm for other in following if other.entity is stage.entity and other.is_carry]
        return stage.has_height and stage.is_carry and any(arm not in (None, stage.arm) for arm in takers)

    def build(self, spec: mujoco.MjSpec) -> None:
        if spec.geom("table") is None:
            add_table(spec, self.table)
        spec.geom("table").pos[2] = self.table
        if any(entity.soft for entity in self.entities):
            allow_give(spec)
        links = [body.name for body in spec.worldbody.bodies]
        for entity in self.entities:
            entity.build(spec)
            for joint in entity.joints:
                _add_signal(
                    spec,
                    f"{entity.name}/{joint}.value",
                    _KIND.mjSENS_JOINTPOS,
                    _OBJECT.mjOBJ_JOINT,
                    entity.prefix + joint,
                )
            for number, body in enumerate(entity.loose_bodies):
                name = f"{entity.name}.points#{number}"
                _add_signal(spec, name, _KIND.mjSENS_FRAMEPOS, _OBJECT.mjOBJ_XBODY, entity.prefix + body)
            for number, link in enumerate(links):
                _add_touch(spec, f"{entity.name}.touch{number or ''}", entity.prefix + ROOT, link)
            if entity.breaks:
                _add_grip(spec, self.robot, entity)
        named = [part for stage in self.stages for part in (stage.part, *stage.others)]
        wholes = [entity.part() for entity in self.entities if not entity.is_limp]
        for part in {part.name: part for part in (*wholes, *named)}.values():
            _add_frame_signals(spec, part)

    @cached_property
    def _probe_model(self) -> mujoco.MjModel:
        spec = self.robot.scene(self._fps, self.table)
        self.build(spec)
        return probe_model(spec, self.robot)

    def probe(self) -> SceneProbe:
        """A new one, with the robot in its start pose."""
        probe = SceneProbe(self._probe_model, self.robot, self.entities)
        probe.set_robot(self.start)
        return probe

    def draw(self, rng: np.random.Generator, spread: float) -> Scenario:
        """Layouts in which things collide are drawn again."""
        probe = self.probe()
        for _ in range(50):
            poses, outside = self.draw_layout(rng, spread)
            if not self.collision_in(poses, probe):
                break
        return self.scenario_of(poses, "outside" if outside else "inside")

    def draw_layout(self, rng: np.random.Generator, spread: float) -> tuple[dict[str, Array], bool]:
        """Each entity's pose by name, and whether any lies outside its region."""
        poses = {}
        outside = False
        for entity in self.entities:
            point = entity.start.mean(axis=0)
            if len(entity.start) > 1 or (spread and not entity.fixed):
                point = entity.region.draw(rng, spread, point, np.inf)
            outside |= bool(entity.region.beyond(point) > 0)
            poses[entity.name] = entity.pose_at(point, rng.uniform(*entity.yaw), self.table)
        return poses, outside

    def collision_in(self, poses: dict[str, Array], probe: SceneProbe) -> frozenset[str] | None:
        """Two things that are too near each other in that layout, if any are. One may rest on another."""
        for entity in self.entities:
            probe.set_pose(entity, poses[entity.name])
        raised = {entity.name for entity in self.entities if entity.is_raised}
        for pair, distance in probe.gaps().items():
            least = -1e-4 if pair & raised and ROBOT not in pair else APART
            if len(pair) == 2 and TABLE not in pair and distance < least:
                return pair
        for entity in self.entities:
            for other, depth in probe.sunk_into(entity.name).items():
                if depth > SUNK:
                    return frozenset([entity.name, other])
        return None

    def scenario_of(self, poses: dict[str, Array], slice_: str = "inside") -> Scenario:
        probe = self.probe()
        for entity in self.entities:
            probe.set_pose(entity, poses[entity.name])
        first = probe.signals()
        items = tuple(self._item(stage, first, probe) for stage in self._item_stages)
        values = {f"{name}.pose": pose for name, pose in poses.items()}
        if len(self.stages) == 1 and not items and isinstance(goal := self.stages[0].goals[0], Velocity):
            values[COMMAND] = np.append(goal.velocity, 0.0)
        return Scenario(self.start, items, slice=slice_, values=values)

    def _item(self, stage: Stage, first: Signals, probe: SceneProbe) -> Item:
        """The stage's part where it is at `first`, bound for where the stage leaves it. `probe` is left so too."""
        carry_out(stage, probe)
        loose_goal = stage.lead or stage.pour
        [goal] = loose_goal.target(probe.signals()) if loose_goal else position(probe.signals(), stage.part)
        [start] = position(first, stage.part)
        [world_from_part] = rotation(first, stage.part)
        yaw = float(heading(world_from_part))
        size = np.ptp(stage.part.vertices @ world_from_part.T @ about_z(yaw), axis=0)
        if size[0] < size[1] - 1e-3:  # An item's y is what lies between the fingers.
            size = size[[1, 0, 2]]
            yaw += np.pi / 2
        bases = [arm.base for arm in self.robot.need_arms()]
        arm = int(np.argmin(np.linalg.norm(bases - (start + goal) / 2, axis=1))) if stage.arm is None else stage.arm
        return Item(start, goal, size, yaw, arm, slides=stage.joint is not None, loose=loose_goal is not None)

    def with_items(self, scenario: Scenario, items: Sequence[Item]) -> Scenario:
        poses = {entity.name: scenario.values[f"{entity.name}.pose"] for entity in self.entities}
        moved = dict(poses)
        for stage, old, new in zip(self._item_stages, scenario.items, items, strict=False):
            assert stage.entity is not None
            pose = poses[stage.entity.name]
            turn = 0.0 if stage.entity.fixed or stage.entity.is_limp else new.yaw - old.yaw
            yaw = yaw_of(pose) + turn
            centre = pose[:3] + np.append((new.position - old.position)[:2], 0.0)
            moved[stage.entity.name] = np.array([*centre, np.cos(yaw / 2), 0.0, 0.0, np.sin(yaw / 2)])
        rebuilt = self.scenario_of(moved)
        return replace(scenario, items=rebuilt.items, values=rebuilt.values)

    def place(self, batch: Batch, scenarios: Sequence[Scenario]) -> None:
        seeds = [scenario.seed for scenario in scenarios]
        for entity in self.entities:
            poses = np.array([scenario.values[f"{entity.name}.pose"] for scenario in scenarios])
            set_entity_pose(batch.model, batch, entity, truly_at(entity, poses, seeds))
            vary(batch, entity, seeds)

    def reward(self, scenarios: Sequence[Scenario], signals: Signals) -> Array:
        """From 0 to 1: the share of stages that are done, and the nearness of the next one.

        The stages up to some number are done when, for each entity that they move, the latest of them holds.
        """
        shortfalls = np.array([stage.shortfall(signals).max(axis=0) for stage in self.stages])
        reached = np.zeros(shortfalls.shape[1], int)
        latest: dict[Entity | None, int] = {}
        for number, stage in enumerate(self.stages):
            latest[stage.entity] = number
            reached[(shortfalls[list(latest.values())] <= 1).all(axis=0)] = number + 1
        following = np.take_along_axis(shortfalls, np.minimum(reached, len(self.stages) - 1)[None], axis=0)[0]
        nearness = np.where(reached < len(self.stages), 1 / np.maximum(following, 1), 0.0)
        return np.asarray((reached + nearness) / len(self.stages))

    def judge(self, scenario: Scenario, trace: Trace) -> Outcome:
        last = self.stages[-1]
        signals = _steadied(trace)
        moving = any(isinstance(goal, Velocity) for goal in last.goals)  # It cannot hold once commands have stopped.
        final = trace.end if moving else len(trace.positions) - 1
        error = float(last.goals[0].distance(signals)[final])
        for entity in self.entities:
            if entity.breaks and grip_on(signals, entity.part()).max() > entity.breaks:
                return Outcome(False, f"{entity.name} crushed", error)

        frame = 0
        for stage in self.stages:
            shortfall = stage.shortfall(signals)[:, frame : final + 1]
            met = shortfall.max(axis=0) <= 1
            if not met.any() or (stage is last and not met[-1]):
                return Outcome(False, stage.goals[int(shortfall[:, -1].argmax())].failure, error)
            frame += int(met.argmax())
        if (last.lead or isinstance(last.place, On | Inside)) and _touched(trace.signals, last):
            return Outcome(False, "not released", error)
        path = position(trace.signals, last.part)
        if not moving and np.linalg.norm(path[-1] - path[-2]) * trace.fps > AT_REST:
            return Outcome(False, "not settled", error)
        return Outcome(True, None, error)


def carry_out(stage: Stage, probe: SceneProbe) -> None:
    """Put the stage's joint at its value, or its part in its place. What is loose stays as it is."""
    assert stage.entity is not None
    now = probe.signals()
    if stage.joint:
        probe.set_joint(stage.joint.joint, stage.joint.value)
    elif stage.place and not stage.lead:
        pose = np.append(now[f"{stage.entity.name}.position"], now[f"{stage.entity.name}.orientation"])
        pose[:3] += (stage.place.target(now) - position(now, stage.part))[0]
        probe.set_pose(stage.entity, pose)


def _off_balance(stage: Stage) -> float:
    """It decides how a pushed thing veers, and only a fit can tell it."""
    is_unknown = stage.is_free_push and stage.entity and not stage.entity.fit
    return OFF_BALANCE * float(stage.part.half_size[:2].min()) if is_unknown else 0.0


def _steadied(trace: Trace) -> Signals:
    """The signals, with each velocity replaced by its mean over the time up to that frame."""
    frames = np.arange(len(trace.positions))
    earliest = np.maximum(frames + 1 - round(STEADY_S * trace.fps), 0)
    signals = dict(trace.signals)
    for name in (name for name in signals if name.endswith(".velocity")):
        totals = np.vstack([np.zeros(3), np.cumsum(signals[name], axis=0)])
        signals[name] = (totals[frames + 1] - totals[earliest]) / (frames + 1 - earliest)[:, None]
    return signals


def _touched(signals: Signals, stage: Stage) -> bool:
    """Whether the robot touches the stage's entity in the last frame."""
    touches = [name for name in signals if stage.entity and name.startswith(f"{stage.entity.name}.touch")]
    return any(signals[name][-1, 0] > 0 for name in touches)


def _add_signal(spec: mujoco.MjSpec, name: str, kind: mujoco.mjtSensor, on: mujoco.mjtObj, of: str) -> mujoco.MjsSensor:
    return spec.add_sensor(name=SIGNAL + name, type=kind, objtype=on, objname=of)


def _add_frame_signals(spec: mujoco.MjSpec, part: Part) -> None:
    site = spec.body(part.body).add_site(name=SIGNAL + part.name, pos=part.centre)
    kinds = {
        "position": _KIND.mjSENS_FRAMEPOS,
        "orientation": _KIND.mjSENS_FRAMEQUAT,
        "velocity": _KIND.mjSENS_FRAMELINVEL,
    }
    for name, kind in kinds.items():
        _add_signal(spec, f"{part.name}.{name}", kind, _OBJECT.mjOBJ_SITE, site.name)


def _add_grip(spec: mujoco.MjSpec, robot: Robot, entity: Entity) -> None:
    """The force in each contact between the entity and each moving jaw."""
    jaws = [body for name, body in jaws_of(robot).items() if name.endswith("moving_jaw")]
    for number, (kind, body) in enumerate(jaws):
        sensor = _add_signal(spec, f"{entity.name}.grip#{number}", _KIND.mjSENS_CONTACT, kind, body)
        sensor.reftype, sensor.refname = _OBJECT.mjOBJ_XBODY, entity.prefix + ROOT
        sensor.intprm[:3] = [2, 0, GRIP_CONTACTS]


def _add_touch(spec: mujoco.MjSpec, name: str, entity: str, link: str) -> None:
    """The number of contacts between the entity and the robot that hangs from `link`."""
    sensor = _add_signal(spec, name, _KIND.mjSENS_CONTACT, _OBJECT.mjOBJ_XBODY, link)
    sensor.reftype = _OBJECT.mjOBJ_XBODY
    sensor.refname = entity
    sensor.intprm[:3] = [1, 0, 1]
