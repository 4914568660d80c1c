"""The task file of version 2: entities, and stages to be met in order."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from PIL import ImageColor

from groundtrip import storage
from groundtrip.errors import GroundtripError
from groundtrip.storage.rules import BOOLEAN, TEXT, Rule, check_table, list_of, number, one_of
from groundtrip.tasks import entity_models
from groundtrip.tasks.entities import Entity
from groundtrip.tasks.regions import corners_of

BASE = "base"  # What a stage calls a robot's free base.
MOST_ENTITIES = 12
MOST_STAGES = 12
SECONDS_A_STAGE = 12.0
DEFAULT_MASS = 0.02
COLORS = ("#d9402f", "#2f7fd9", "#e8b92e", "#3fa860", "#9650c8", "#b08968")  # For shapes that are given none.


@dataclass(frozen=True)
class StageEntry:
    """A stage as it is typed. Its names are not yet looked up."""

    move: str
    by: str = "grasp"
    to: tuple[float, ...] | None = None  # A point, or with `joint` that joint's value.
    on: str | None = None
    inside: str | None = None
    joint: str | None = None
    aligned: Any = None  # A part's name, or a heading.
    velocity: tuple[float, ...] | None = None
    within: float | None = None


@dataclass(frozen=True, eq=False)
class TaskDescription:
    """All that a task file says, with its models read in. It needs no other file, and suits any robot."""

    stages: tuple[StageEntry, ...]
    seconds: float
    entities: tuple[Entity, ...] = field(default_factory=tuple)
    text: str | None = None


def _either(wanted: str, *rules: Rule) -> Rule:
    return lambda value: any(check(value) for check, _ in rules), wanted


def _lengths(count: int, wanted: str) -> Rule:
    return list_of(range(count, count + 1), _LENGTH, f"{wanted}, in meters from 0.002 to 1")


_LENGTH = number(0.002, 1, "meters")
_COORDINATE = number(-20, 20)
_POINT = list_of(range(2, 3), _COORDINATE)
_PLACE = list_of(range(2, 4), _COORDINATE)
_ANGLE = number(-6.3, 6.3)
_TABLE: Rule = (lambda value: isinstance(value, dict), "a table in { }")
_SHAPES = ("box", "cylinder", "sphere", "bin", "model")
_FILE_RULES = {
    "version": (lambda value: value == 2, "2, at the top of the file; or leave it out to override an inferred task"),
    "text": TEXT,
    "seconds": number(1, 300, "seconds"),
    "entities": (_TABLE[0], "one table for each entity, like entities.puck = { ... }"),
    "stages": list_of(range(1, MOST_STAGES + 1), _TABLE, f"a list of 1 to {MOST_STAGES} tables, like [{{ ... }}]"),
}
_ENTITY_RULES = {
    "box": _lengths(3, "[x, y, z]"),
    "cylinder": _lengths(2, "[diameter, height]"),
    "sphere": _either("its diameter, in meters from 0.002 to 1", _LENGTH, _lengths(1, "")),
    "bin": _lengths(3, "[x, y, z] of its inside"),
    "model": (TEXT[0], "the path of a model, in quotes"),
    "scale": number(1e-6, 1000),
    "mass": number(0.0005, 100, "kilograms"),
    "color": _either('a name such as "red", or "#rrggbb", or three shares', TEXT, list_of(range(3, 4), number(0, 1))),
    "start": _either("[x, y] in meters, or a list of such corners", _POINT, list_of(range(1, 101), _POINT)),
    "yaw": _either("radians from -6.3 to 6.3, or [low, high]", _ANGLE, list_of(range(2, 3), _ANGLE)),
    "height": number(0, 2, "meters"),
    "fixed": BOOLEAN,
}
_STAGE_RULES = {
    "by": one_of("grasp", "push"),
    "move": TEXT,
    "to": _either("[x, y] or [x, y, z] in meters, or a joint's value", _PLACE, number(-1e3, 1e3)),
    "on": TEXT,
    "inside": TEXT,
    "joint": TEXT,
    "aligned": _either("an entity's name, or a heading in radians", TEXT, _ANGLE),
    "velocity": list_of(range(2, 3), number(-10, 10), "[ahead, left] in meters a second"),
    "within": number(0.0001, 1.5, "in meters or radians"),
}


def describe_task(path: Path, tables: Mapping[str, Any]) -> TaskDescription:
    """From the tables of the file at `path`."""
    check_table(path, "", tables, _FILE_RULES, required=("version", "stages"))
    if len(tables.get("entities", {})) > MOST_ENTITIES:
        raise GroundtripError(f"{path} has more than {MOST_ENTITIES} entities. Leave some out.")
    entities = [_entity(path, k, *entry) for k, entry in enumerate(tables.get("entities", {}).items())]
    stages = [_stage(path, f"stages[{k + 1}].", table) for k, table in enumerate(tables["stages"])]
    seconds = tables.get("seconds", SECONDS_A_STAGE * len(stages))
    return TaskDescription(tuple(stages), seconds, tuple(entities), tables.get("text"))


def _entity(path: Path, order: int, name: str, table: Any) -> Entity:
    if not re.fullmatch(r"[\w -]{1,40}", name) or name == BASE:
        raise GroundtripError(
            f"{path} names an entity {name!r:.60}. Use up to 40 letters, digits, _ and -, and not {BASE!r}, "
            "which is the robot's."
        )
    if not isinstance(table, dict):
        raise GroundtripError(f"{path} sets entities.{name} to {table!r:.60}. Give {_TABLE[1]} with its shape.")
    check_table(path, f"entities.{name}.", table, _ENTITY_RULES, required=("start",))
    shapes = [key for key in _SHAPES if key in table]
    if len(shapes) != 1:
        raise GroundtripError(f"{path} gives entities.{name} {len(shapes)} shapes. Set one of {', '.join(_SHAPES)}.")
    if "scale" in table and Path(table.get("model", "")).suffix.lower() not in (".stl", ".obj"):
        raise GroundtripError(f"{path} sets entities.{name}.scale, which is only for an STL or OBJ model. Remove it.")

    [shape] = shapes
    source, symmetry = _source(path, shape, table)
    is_bare = len(source.bodies) == 1 and (shape != "model" or bool(source.meshes))  # It states no mass or color.
    mass = table.get("mass", DEFAULT_MASS if is_bare else None)
    color = table.get("color", COLORS[order % len(COLORS)] if is_bare else None)
    fixed = table.get("fixed", shape == "bin")
    try:
        xml, origin = entity_models.standalone(source, mass, None if color is None else _rgba(path, name, color), fixed)
    except ValueError as error:
        raise GroundtripError(f"{path} cannot use the model of entities.{name}: {error}. Correct it.") from error
    origin[2] += table.get("height", 0.0)
    any_heading = [-np.pi / 2, np.pi / 2] if shape == "box" and not fixed else 0.0
    yaws = np.atleast_1d(table.get("yaw", any_heading))
    start = corners_of(np.atleast_2d(np.array(table["start"], float)))
    return Entity(name, xml, start, origin, (float(yaws.min()), float(yaws.max())), fixed, symmetry)


def _source(path: Path, shape: str, table: Mapping[str, Any]) -> tuple[mujoco.MjSpec, int]:
    """The entity's model, and how many of its headings look alike."""
    size = table[shape]
    if shape == "model":
        return entity_models.from_file(path.parent / size, table.get("scale", 1.0)), 1
    if shape == "sphere":
        return entity_models.sphere(np.ravel(size)[0]), 0
    if shape == "cylinder":
        return entity_models.cylinder(size), 0
    spec = entity_models.box(size) if shape == "box" else entity_models.open_box(size)
    return spec, 4 if size[0] == size[1] else 2


def _rgba(path: Path, name: str, color: str | list[float]) -> list[float]:
    if not isinstance(color, str):
        return [*color, 1.0]
    try:
        return [*(np.array(ImageColor.getrgb(color)[:3]) / 255), 1.0]
    except ValueError as error:
        raise GroundtripError(
            f"{path} sets entities.{name}.color to {color!r:.40}. Give {_ENTITY_RULES['color'][1]}."
        ) from error


def _stage(path: Path, where: str, table: Mapping[str, Any]) -> StageEntry:
    check_table(path, where, table, _STAGE_RULES, required=("move",))
    if ("joint" in table) != isinstance(table.get("to"), int | float):
        raise GroundtripError(
            f"{path} needs both {where}joint and a single number for {where}to, or neither. "
            'Write joint = "cabinet/slide", to = 0.05; or a point, to = [x, y].'
        )
    goals = [key for key in ("to", "on", "inside", "velocity") if key in table]
    if len(goals) > 1 or not (goals or "aligned" in table):
        raise GroundtripError(
            f"{path} gives {where[:-1]} {' and '.join(goals) or 'no goal'}. "
            "Set one of to, on, inside, joint with to, and velocity; aligned may stand beside it or alone."
        )
    vectors: dict[str, Any] = {key: tuple(np.atleast_1d(table[key]).tolist()) for key in {"to", "velocity"} & {*table}}
    return storage.decode({**table, **vectors}, StageEntry, strict=True)
