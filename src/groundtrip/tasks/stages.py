"""Look up the names in a stage, and give it its goals."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches

import mujoco
import numpy as np

from groundtrip.arrays import Array, arc_length
from groundtrip.errors import GroundtripError
from groundtrip.sim.robots.legs import is_legged
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.task import Signals
from groundtrip.tasks.entities import Entity, Part
from groundtrip.tasks.goals import PLACES, Aligned, Goal, Inside, JointAt, On, To, Velocity
from groundtrip.tasks.loose_goals import Along, Folded, PouredInto, folded
from groundtrip.tasks.task_file import BASE, StageEntry

SLIDE_WITHIN, HINGE_WITHIN = 0.005, 0.09
FOLD_WITHIN = 1 / 6  # Of the distance between the two parts.
TIGHT = 0.002  # Of room on each side.
BOTH = "both"
CONTENTS = "contents"  # What a stage calls a cup's grains.


@dataclass(frozen=True, eq=False)
class Stage:
    by: str  # Advice to the behavior. It plays no part in success.
    part: Part  # What is moved.
    entity: Entity | None  # Whose part that is; None for the robot's base.
    goals: tuple[Goal, ...]
    others: tuple[Part, ...] = ()  # What else its goals read.
    arm: int | None = None  # Advice too.
    together: bool = False  # Whether both arms carry it.

    @property
    def place(self) -> To | On | Inside | None:
        return next((goal for goal in self.goals if isinstance(goal, PLACES)), None)

    @property
    def pour(self) -> PouredInto | None:
        return next((goal for goal in self.goals if isinstance(goal, PouredInto)), None)

    @property
    def lead(self) -> Along | Folded | To | On | Inside | None:
        """The goal to which a part of a rope or a cloth is led."""
        is_limp = self.entity and self.entity.is_limp
        return next((goal for goal in self.goals if is_limp and isinstance(goal, (Along, Folded, *PLACES))), None)

    @property
    def is_carry(self) -> bool:
        """Whether it only picks something rigid up, and takes it somewhere."""
        return bool(self.by == "grasp" and self.entity and self.entity.matter == "rigid" and self.place)

    @property
    def has_height(self) -> bool:
        """Whether its goal is a point at a given height, which may be in the air."""
        return isinstance(self.place, To) and len(self.place.point) == 3

    @property
    def is_tight(self) -> bool:
        """Whether it puts a thing into an opening that is made to fit it."""
        if not (self.is_carry and isinstance(self.place, Inside)):
            return False
        return bool(self.place.room < TIGHT)

    @property
    def is_free_push(self) -> bool:
        return self.by == "push" and not self.joint

    @property
    def joint(self) -> JointAt | None:
        return next((goal for goal in self.goals if isinstance(goal, JointAt)), None)

    @property
    def alignment(self) -> Aligned | None:
        return next((goal for goal in self.goals if isinstance(goal, Aligned)), None)

    def shortfall(self, signals: Signals) -> Array:
        """(goals, N) each goal's distance in multiples of its tolerance. The stage is met where none exceeds 1."""
        return np.array([goal.distance(signals) / goal.within for goal in self.goals])


class StageReader:
    def __init__(self, entities: Mapping[str, Entity], robot: Robot, table: float) -> None:
        self._entities = entities
        self._robot = robot
        self._table = table
        self._shapes = {name: entity.loose_points[:, :2] for name, entity in entities.items()}  # As folded so far.

    def stage(self, number: int, entry: StageEntry) -> Stage:
        self._where = f"Stage {number} of the task"
        self._others: list[Part] = []
        entity = None if entry.move == BASE else self._entity(entry.move)
        pours = entity is not None and entity.matter == "grains" and entry.move == f"{entity.name}/{CONTENTS}"
        part = self._base() if entity is None else entity.part() if pours else self._part(entry.move)
        tolerance = {} if entry.within is None else {"within": entry.within}
        goals: list[Goal] = []
        if entity and entity.is_limp:
            self._check_limp(entry, entity)
        if entity and pours:
            goals.append(PouredInto(entity.name, part, self._bowl(entry, entity), **tolerance))
        elif entry.along is not None:
            goals.append(self._along(entry, entity, part))
        elif entity and entity.is_limp and entry.on is not None and self._entity(entry.on) is entity:
            goals.append(self._fold(entry, entity, part, self._part(entry.on)))
        elif entry.joint is not None:
            goals.append(self._joint_goal(entry, entry.joint, entity))
        elif entry.to is not None:
            goals.append(To(part, np.array(entry.to, float), self._table, on_table=entity is not None, **tolerance))
        elif entry.on is not None:
            goals.append(On(part, self._other(entry.on, entity), **tolerance))
        elif entry.inside is not None:
            goals.append(Inside(part, self._container(entry.inside, entity), **tolerance))
        elif entry.velocity is not None:
            goals.append(Velocity(part, np.array(entry.velocity, float), **tolerance))
        if entry.aligned is not None:
            reference = self._other(entry.aligned, entity) if isinstance(entry.aligned, str) else float(entry.aligned)
            goals.append(Aligned(part, reference, **({} if goals else tolerance)))
        if entity and entity.fixed and entry.joint is None:
            raise GroundtripError(
                f"{self._where} moves {entry.move}, but {entity.name} is fixed. Set fixed = false, or name a joint."
            )
        stage = Stage(
            entry.by, part, entity, tuple(goals), tuple(self._others), self._arm(entry.arm), entry.arm == BOTH
        )
        if stage.together and not stage.is_carry:
            raise GroundtripError(f"{self._where} is for both arms, which only grasp something rigid and carry it.")
        return stage

    def _arm(self, side: str | None) -> int | None:
        if side is None:
            return None
        arms = self._robot.arms
        if len(arms) != 2:
            raise GroundtripError(
                f"{self._where} is for {'both arms' if side == BOTH else f'the {side} arm'}, but this robot does not "
                "have two arms. Take out arm, or use a recording of two; with --robot, --base-offset makes a pair."
            )
        if side == BOTH:
            return None
        return next((number for number, arm in enumerate(arms) if side in arm.prefix), int(side == "right"))

    def _check_limp(self, entry: StageEntry, entity: Entity) -> None:
        if entry.move == entity.name:
            parts = ", ".join(f"{entity.name}/{part}" for part in entity.part_names)
            raise GroundtripError(f"{self._where} moves all of the {entity.matter}. Name where it is held: {parts}.")
        if entry.by == "push" or entry.aligned is not None:
            raise GroundtripError(f"{self._where} pushes or aligns a {entity.matter}, which can only be held and led.")

    def _bowl(self, entry: StageEntry, cup: Entity) -> Part:
        if entry.inside is None or entry.aligned is not None or entry.by == "push" or (entry.within or 0) >= 1:
            raise GroundtripError(
                f"{self._where} pours {entry.move}. Give it only inside, with a bin's name, "
                "and within, with the share below 1 that may end elsewhere."
            )
        return self._container(entry.inside, cup)

    def _along(self, entry: StageEntry, rope: Entity | None, part: Part) -> Along:
        if not rope or rope.matter != "rope" or rope.vertex_of(part) not in (0, len(rope.loose_bodies) - 1):
            raise GroundtripError(f"{self._where} lays {entry.move} along a line. Move the start or the end of a rope.")
        line, travel = np.array(entry.along, float), arc_length(rope.loose_points)
        if not 0.85 <= arc_length(line)[-1] / travel[-1] <= 1.15:
            raise GroundtripError(
                f"{self._where} has a line of {arc_length(line)[-1]:.3g} m for {travel[-1]:.3g} m of rope. "
                "Make them about as long."
            )
        shares = travel / travel[-1] if rope.vertex_of(part) else 1 - travel / travel[-1]
        return Along(rope.name, part, line, shares, self._table, entry.within or Along.within)

    def _fold(self, entry: StageEntry, cloth: Entity, part: Part, onto: Part) -> Folded:
        shape = self._shapes[cloth.name]
        moved = cloth.vertex_of(part)
        other = moved if entry.on == cloth.name else cloth.vertex_of(onto)
        span = float(np.linalg.norm(shape[other] - shape[moved]))
        if span < 0.005:
            raise GroundtripError(f"{self._where} folds {entry.move} onto where it lies. Name another part of it.")
        self._others.append(onto)
        self._shapes[cloth.name] = folded(shape, moved, other)
        return Folded(cloth.name, part, onto, self._shapes[cloth.name], entry.within or FOLD_WITHIN * span)

    def _entity(self, name: str) -> Entity:
        entity = name.partition("/")[0]
        if entity not in self._entities:
            raise self._unknown(entity, "entity", list(self._entities))
        return self._entities[entity]

    def _part(self, name: str) -> Part:
        entity = self._entity(name)
        part = name.partition("/")[2]
        if part and part not in entity.part_names:
            names = [*entity.part_names, *[CONTENTS] * (entity.matter == "grains")]
            raise self._unknown(name, "body, geom or site", [f"{entity.name}/{own}" for own in names])
        return entity.part(part)

    def _other(self, name: str, moved: Entity | None) -> Part:
        if self._entity(name) is moved:
            raise GroundtripError(f"{self._where} measures {name} against itself. Name another entity.")
        if self._entity(name).is_limp and "/" not in name:
            raise GroundtripError(
                f"{self._where} measures against all of {name}, which has no pose. Name a part of it."
            )
        self._others.append(self._part(name))
        return self._others[-1]

    def _container(self, name: str, moved: Entity | None) -> Part:
        container = self._other(name, moved)
        if container.seat[0, 2] > container.half_size[2] - 0.002:
            raise GroundtripError(
                f"{self._where} puts something inside {name}, which is not hollow. "
                "Give it the shape bin, or a model with a floor and walls of separate geoms; or use on."
            )
        return container

    def _base(self) -> Part:
        if self._robot.free_base is None and is_legged(self._robot):
            raise GroundtripError(
                f"{self._where} moves the base of a legged robot. Learn that with groundtrip reinforce."
            )
        if self._robot.free_base is None:
            raise GroundtripError(f"{self._where} moves the base, but this robot's is fixed. Move an entity.")
        model = self._robot.model
        body = model.body(model.joint(self._robot.free_base).bodyid[0]).name
        return Part(BASE, body, np.zeros(3), np.zeros((1, 3)))

    def _joint_goal(self, entry: StageEntry, name: str, moved: Entity | None) -> JointAt:
        entity = self._entity(name)
        own_name = name.partition("/")[2]
        if own_name not in entity.joints:
            raise self._unknown(name, "hinge or slide", [f"{entity.name}/{joint}" for joint in entity.joints])
        if entity is not moved or not entity.moves_with(entry.move.partition("/")[2], own_name):
            parts = [f"{entity.name}/{part}" for part in entity.part_names if entity.moves_with(part, own_name)]
            raise GroundtripError(
                f"{self._where} works {name} by {entry.move}, which that joint does not move. "
                f"Set move to {' or '.join(parts[:8]) or 'a part that it does, named in the model'}."
            )
        assert entry.to is not None
        [value] = entry.to
        joint = entity.model.joint(own_name)
        slides = joint.type[0] == mujoco.mjtJoint.mjJNT_SLIDE
        low, high = joint.range if joint.limited[0] else (-2.0, 2.0) if slides else (-2 * np.pi, 2 * np.pi)
        within = entry.within or (SLIDE_WITHIN if slides else HINGE_WITHIN)
        if not low - within / 2 <= value <= high + within / 2:
            raise GroundtripError(
                f"{self._where} moves {name} to {value:g}, which is out of its range. "
                f"Give {'meters' if slides else 'radians'} from {low:.3g} to {high:.3g}."
            )
        return JointAt(name, value, within)

    def _unknown(self, name: str, kind: str, known: list[str]) -> GroundtripError:
        nearest = get_close_matches(name, known, 1)
        hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
        remedy = f"Choose from {', '.join(known[:20])}" if known else "Add one"
        return GroundtripError(f"{self._where} names {name!r:.60}, which is no {kind}. {hint}{remedy}.")
