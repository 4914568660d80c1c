"""What each key of a task file may hold. This needs no simulator, so a bad file is refused before one is imported."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from groundtrip.errors import GroundtripError
from groundtrip.storage import read_toml
from groundtrip.storage.rules import BOOLEAN, TEXT, Rule, check_table, list_of, number, one_of, read_settings, whole

MOST_ENTITIES = 12
MOST_STAGES = 12


def _either(wanted: str, *rules: Rule) -> Rule:
    return lambda value: any(check(value) for check, _ in rules), wanted


def _lengths(count: int, wanted: str) -> Rule:
    return list_of(range(count, count + 1), _LENGTH, f"{wanted}, in meters from 0.002 to 1")


_LENGTH = number(0.002, 1, "meters")
_COORDINATE = number(-20, 20)
_POINT = list_of(range(2, 3), _COORDINATE)
_PLACE = list_of(range(2, 4), _COORDINATE)
_ANGLE = number(-6.3, 6.3)
_STIFFNESS = number(50, 50_000)
_TABLE: Rule = (lambda value: isinstance(value, dict), "a table in { }")
FILE_RULES = {
    "version": (lambda value: value == 2, "2, at the top of the file; or leave it out to override an inferred task"),
    "text": TEXT,
    "seconds": number(1, 300, "seconds"),
    "table": number(-2, 2, "meters"),
    "entities": (_TABLE[0], "one table for each entity, like entities.puck = { ... }"),
    "stages": list_of(range(1, MOST_STAGES + 1), _TABLE, f"a list of 1 to {MOST_STAGES} tables, like [{{ ... }}]"),
}
ENTITY_RULES = {
    "box": _lengths(3, "[x, y, z]"),
    "cylinder": _lengths(2, "[diameter, height]"),
    "sphere": _either("its diameter, in meters from 0.002 to 1", _LENGTH, _lengths(1, "")),
    "bin": _lengths(3, "[x, y, z] of its inside"),
    "drawer": _lengths(3, "[width, height, its knob's diameter]"),
    "door": _lengths(3, "[from its knob to its hinge, height, its knob's diameter]"),
    "lid": _lengths(3, "[depth, width, the height of its open edge]"),
    "rope": _lengths(2, "[length, diameter]"),
    "cloth": list_of(range(2, 4), _LENGTH, "[x, y], or with a pinch's thickness too, in meters from 0.002 to 1"),
    "cup": _lengths(3, "[diameter, height] of its inside, and then its contents' depth"),
    "model": (TEXT[0], "the path of a model, in quotes"),
    "scale": number(1e-6, 1000),
    "mass": number(0.0005, 100, "kilograms"),
    "color": _either('a name such as "red", or "#rrggbb", or three shares', TEXT, list_of(range(3, 4), number(0, 1))),
    "start": _either("[x, y] in meters, or a list of such corners", _POINT, list_of(range(1, 101), _POINT)),
    "yaw": _either("radians from -6.3 to 6.3, or [low, high]", _ANGLE, list_of(range(2, 3), _ANGLE)),
    "height": number(0, 2, "meters"),
    "fixed": BOOLEAN,
    "hinge": one_of("left", "right"),
    "unseen": number(0, 0.05, "meters"),
    "soft": _either("newtons a meter from 50 to 50000, or [low, high]", _STIFFNESS, list_of(range(2, 3), _STIFFNESS)),
    "narrower": number(0, 0.5, "as a share"),
    "breaks": number(0.1, 1000, "newtons"),
}
STAGE_RULES = {
    "by": one_of("grasp", "push"),
    "arm": one_of("left", "right", "both"),
    "move": TEXT,
    "to": _either("[x, y] or [x, y, z] in meters, or a joint's value", _PLACE, number(-1e3, 1e3)),
    "on": TEXT,
    "inside": TEXT,
    "along": list_of(range(2, 51), _POINT, "a line of 2 to 50 corners, like [[x, y], [x, y]]"),
    "joint": TEXT,
    "aligned": _either("an entity's name, or a heading in radians", TEXT, _ANGLE),
    "velocity": list_of(range(2, 3), number(-10, 10), "[ahead, left] in meters a second"),
    "within": number(0.0001, 1.5, "in meters or radians"),
}

# Of a file with no version, by dotted key.
_SIZE = list_of(range(3, 4), number(0.002, 0.5), "three lengths from 0.002 to 0.5 meters")
_REGION = list_of(range(1, 101), list_of(range(2, 3), number(-2, 2)), "a list of [x, y] points in meters, from -2 to 2")
OVERRIDE_RULES = {
    "seconds": number(1, 300, "seconds"),
    "distractors": whole(0, 8),
    "object.shape": one_of("box", "cylinder", "sphere"),
    "object.size": _SIZE,
    "object.size_spread": number(0, 0.5),
    "object.mesh": (TEXT[0], "the path of an STL or OBJ file, in quotes"),
    "object.mesh_scale": number(1e-6, 1000),
    "object.mass": number(0.0005, 5, "kilograms"),
    "object.upright": BOOLEAN,
    "object.velocity": list_of(range(2, 3), number(-0.5, 0.5), "[x, y] in meters a second"),
    "container.size": _SIZE,
    "start.region": _REGION,
    "goal.region": _REGION,
    "goal.tolerance": number(0.001, 0.2, "meters"),
}


def check_task_file(path: Path) -> None:
    """The keys and values of a TOML task. Whether they suit each other and the robot is checked as it is built."""
    tables = task_tables(path)
    if describes_task(tables):
        check_described(path, tables)
    else:
        read_settings(path, OVERRIDE_RULES)


def task_tables(path: Path) -> dict[str, Any]:
    tables = read_toml(path)
    if not tables:
        raise GroundtripError(
            f"{path} sets nothing. Describe a task with version = 2, entities and stages, or override the inferred "
            "one with keys such as object.size. docs/tasks.md lists them all."
        )
    return tables


def describes_task(tables: Mapping[str, Any]) -> bool:
    """Whether the file is of version 2, and not one of overrides."""
    return bool(tables.keys() & {"version", "entities", "stages"})


def check_described(path: Path, tables: Mapping[str, Any]) -> None:
    if "version" not in tables:
        raise GroundtripError(f"{path} has entities or stages, but no version. Add version = 2 as its first line.")
    check_table(path, "", tables, FILE_RULES, required=("stages",))
    entities = tables.get("entities", {})
    if len(entities) > MOST_ENTITIES:
        raise GroundtripError(f"{path} has more than {MOST_ENTITIES} entities. Leave some out.")
    for name, table in entities.items():
        if not isinstance(table, dict):
            raise GroundtripError(f"{path} sets entities.{name} to {table!r:.60}. Give {_TABLE[1]} with its shape.")
        check_table(path, f"entities.{name}.", table, ENTITY_RULES, required=("start",))
    for count, table in enumerate(tables["stages"], 1):
        check_table(path, f"stages[{count}].", table, STAGE_RULES, required=("move",))
