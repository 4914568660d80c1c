"""The task file of version 2: entities, and stages to be met in order."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from PIL import ImageColor

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.errors import GroundtripError
from groundtrip.tasks import entity_models, furniture, loose_models
from groundtrip.tasks.entities import Entity
from groundtrip.tasks.regions import corners_of
from groundtrip.tasks.rules import ENTITY_RULES, check_described

BASE = "base"  # What a stage calls a robot's free base.
SECONDS_A_STAGE = 12.0
DEFAULT_MASS = 0.02
_SHAPES = ("box", "cylinder", "sphere", "bin", "drawer", "door", "lid", "rope", "cloth", "cup", "model")
_FIXED = ("bin", "drawer", "door", "lid", "jointed")  # Shapes, and a kind of fitted object.
_MATTERS: Mapping[str, Any] = {"rope": "rope", "cloth": "cloth", "cup": "grains", "poured": "grains"}
_ONE_WAY_ROUND = {
    "drawer": furniture.drawer,
    "lid": furniture.lid,
    "rope": loose_models.rope,
    "cloth": loose_models.cloth,
}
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
    along: tuple[tuple[float, ...], ...] | None = None
    arm: str | None = None


@dataclass(frozen=True, eq=False)
class TaskDescription:
    """All that a task file says, with its models read in. It needs no other file, and suits any robot."""

    stages: tuple[StageEntry, ...]
    seconds: float
    entities: tuple[Entity, ...] = field(default_factory=tuple)
    text: str | None = None
    table: float | None = None  # Its height, where that is not the twin's.


def describe_task(path: Path, tables: Mapping[str, Any]) -> TaskDescription:
    """From the tables of the file at `path`."""
    check_described(path, tables)
    entities = [_entity(path, k, *entry) for k, entry in enumerate(tables.get("entities", {}).items())]
    stages = [_stage(path, f"stages[{k + 1}].", table) for k, table in enumerate(tables["stages"])]
    seconds = tables.get("seconds", SECONDS_A_STAGE * len(stages))
    return TaskDescription(tuple(stages), seconds, tuple(entities), tables.get("text"), tables.get("table"))


def _entity(path: Path, order: int, name: str, table: Any) -> Entity:
    if not re.fullmatch(r"[\w -]{1,40}", name) or name == BASE:
        raise GroundtripError(
            f"{path} names an entity {name!r:.60}. Use up to 40 letters, digits, _ and -, and not {BASE!r}, "
            "which is the robot's."
        )
    shapes = [key for key in _SHAPES if key in table]
    if len(shapes) != 1:
        raise GroundtripError(f"{path} gives entities.{name} {len(shapes)} shapes. Set one of {', '.join(_SHAPES)}.")
    if "scale" in table and Path(table.get("model", "")).suffix.lower() not in (".stl", ".obj"):
        raise GroundtripError(f"{path} sets entities.{name}.scale, which is only for an STL or OBJ model. Remove it.")

    if "hinge" in table and "door" not in table:
        raise GroundtripError(f"{path} sets entities.{name}.hinge, which is only for a door. Remove it.")

    [shape] = shapes
    fit = entity_models.fit_of(path.parent / table["model"]) if shape == "model" else None
    kind = (fit or {}).get("kind", shape)
    matter, fixed = _MATTERS.get(kind, "rigid"), table.get("fixed", kind in _FIXED)
    if matter != "rigid" and (unfit := table.keys() & {"fixed", *["mass"] * (matter != "grains")}):
        raise GroundtripError(f"{path} sets entities.{name}.{min(unfit)}, which a {kind} does not take. Remove it.")
    rgba = _rgba(path, name, table.get("color", COLORS[order % len(COLORS)]))
    try:
        source, symmetry = _source(path, shape, table)
        if matter == "rigid":
            xml, origin = _rigid(source, table, rgba, fixed)
        else:
            xml, origin = loose_models.loose_entity(
                source, matter, rgba, table.get("mass"), *table.get("cloth", [])[2:]
            )
    except ValueError as error:
        raise GroundtripError(f"{path} cannot use the model of entities.{name}: {error}. Correct it.") from error
    origin[2] += table.get("height", 0.0)
    any_heading = [-np.pi / 2, np.pi / 2] if shape == "box" and not fixed else 0.0
    yaws = np.atleast_1d(table.get("yaw", any_heading))
    start = corners_of(np.atleast_2d(np.array(table["start"], float)))
    entity = Entity(name, xml, start, origin, (float(yaws.min()), float(yaws.max())), fixed, symmetry, fit, matter)
    return _with_what_is_felt(path, entity, table)


def _with_what_is_felt(path: Path, entity: Entity, table: Mapping[str, Any]) -> Entity:
    if "unseen" in table and not entity.fixed:
        raise GroundtripError(
            f"{path} sets entities.{entity.name}.unseen, which is only for a fixed thing. "
            "Add fixed = true, or remove it."
        )
    is_plain = not entity.fixed and table.keys() & {"box", "cylinder"}
    if not is_plain and (unfit := table.keys() & {"soft", "narrower", "breaks"}):
        raise GroundtripError(
            f"{path} sets entities.{entity.name}.{min(unfit)}, which is only for a free box or cylinder. Remove it."
        )
    soft = (float(np.min(table["soft"])), float(np.max(table["soft"]))) if "soft" in table else None
    return replace(entity, soft=soft, **{key: table.get(key, 0.0) for key in ("unseen", "narrower", "breaks")})


def _rigid(source: mujoco.MjSpec, table: Mapping[str, Any], rgba: list[float], fixed: bool) -> tuple[str, Array]:
    is_bare = len(source.bodies) == 1 and ("model" not in table or bool(source.meshes))  # It states no mass or color.
    mass = table.get("mass", DEFAULT_MASS if is_bare else None)
    return entity_models.standalone(source, mass, rgba if is_bare or "color" in table else None, fixed)


def _source(path: Path, shape: str, table: Mapping[str, Any]) -> tuple[mujoco.MjSpec, int]:
    """The entity's model, and how many of its headings look alike."""
    size = table[shape]
    if shape == "model":
        return entity_models.from_file(path.parent / size, table.get("scale", 1.0)), 1
    if shape == "sphere":
        return entity_models.sphere(np.ravel(size)[0]), 0
    if shape == "cylinder":
        return entity_models.cylinder(size), 0
    if shape == "cup":
        return loose_models.cup(size), 0
    if shape == "door":
        return furniture.door(size, table.get("hinge", "left")), 1
    if shape in _ONE_WAY_ROUND:
        return _ONE_WAY_ROUND[shape](size), 1
    spec = entity_models.box(size) if shape == "box" else entity_models.open_box(size)
    return spec, 4 if size[0] == size[1] else 2


def _rgba(path: Path, name: str, color: str | list[float]) -> list[float]:
    if not isinstance(color, str):
        return [*color, 1.0]
    try:
        return [*(np.array(ImageColor.getrgb(color)[:3]) / 255), 1.0]
    except ValueError as error:
        raise GroundtripError(
            f"{path} sets entities.{name}.color to {color!r:.40}. Give {ENTITY_RULES['color'][1]}."
        ) from error


def _stage(path: Path, where: str, table: Mapping[str, Any]) -> StageEntry:
    if ("joint" in table) != isinstance(table.get("to"), int | float):
        raise GroundtripError(
            f"{path} needs both {where}joint and a single number for {where}to, or neither. "
            'Write joint = "cabinet/slide", to = 0.05; or a point, to = [x, y].'
        )
    goals = [key for key in ("to", "on", "inside", "along", "velocity") if key in table]
    if len(goals) > 1 or not (goals or "aligned" in table):
        raise GroundtripError(
            f"{path} gives {where[:-1]} {' and '.join(goals) or 'no goal'}. "
            "Set one of to, on, inside, along, joint with to, and velocity; aligned may stand beside it or alone."
        )
    vectors: dict[str, Any] = {key: tuple(np.atleast_1d(table[key]).tolist()) for key in {"to", "velocity"} & {*table}}
    return storage.decode({**table, **vectors}, StageEntry, strict=True)
