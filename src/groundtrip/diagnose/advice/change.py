"""A change to try, as the catalog proposes it or as a TOML file states it."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.errors import GroundtripError
from groundtrip.storage.rules import BOOLEAN, TEXT, check_table, list_of, number

MOST_CHANGES = 40
_NAMES = list_of(range(1, 65), TEXT, 'a list of names, like ["touch"]')
_FACTOR = number(0.25, 4, "times")
_RULES: dict[str, dict[str, Any]] = {
    "sense": {"add": _NAMES, "remove": _NAMES, "history": BOOLEAN, "second_camera": number(-180, 180, "degrees")},
    "bench": {
        "camera": TEXT,
        "turn": number(-180, 180, "degrees"),
        "lift": number(-1, 1, "meters"),
        "plain_background": BOOLEAN,
        "chamfer": number(0.0005, 0.02, "meters"),
        "fixture": BOOLEAN,
        "pad_friction": _FACTOR,
        "pad_stiffness": number(500, 1e6, "newtons a meter"),
    },
    "controller": {"gains": _FACTOR, "rate": _FACTOR, "speed": _FACTOR, "delay": number(-0.5, 0.3, "seconds")},
}


@dataclass(frozen=True)
class Change:
    """One change to the senses, the bench or the controller, for `advise` to try."""

    name: str
    add: tuple[str, ...] = ()  # Recorded sensors by their channels, or new ones by their kinds.
    remove: tuple[str, ...] = ()  # Channels and cameras that the policy reads.
    history: bool | None = None
    second_camera: float | None = None  # Degrees around the table from the first fixed one.
    camera: str | None = None  # Which to `turn` around the table, in degrees, and to `lift`.
    turn: float = 0.0
    lift: float = 0.0
    plain_background: bool = False
    chamfer: float = 0.0  # How much wider each opening is at its rim, on every side.
    fixture: bool = False  # Whether the first item always starts in one place.
    pad_friction: float = 1.0
    pad_stiffness: float | None = None
    gains: float = 1.0  # On the arm's position gains.
    rate: float = 1.0  # On how often the policy looks.
    speed: float = 1.0
    delay: float = 0.0  # Seconds added to the servos' own.

    @property
    def settings(self) -> dict[str, Any]:
        """What it sets."""
        return {one.name: getattr(self, one.name) for one in fields(self)[1:] if getattr(self, one.name) != one.default}

    @property
    def kind(self) -> str:
        return next((kind for kind, rules in _RULES.items() if rules.keys() & self.settings.keys()), "none")

    @property
    def changes_pictures(self) -> bool:
        return bool(self.camera or self.plain_background) or self.second_camera is not None

    @property
    def needs_training(self) -> bool:
        return self.kind == "sense" or self.changes_pictures


def read_changes(path: Path) -> list[Change]:
    example = 'Write it like changes = [{ name = "stiffer", gains = 2.0 }].'
    tables = storage.read_toml(path)
    listed = tables.get("changes")
    if len(tables) != 1 or not isinstance(listed, list) or not listed or not all(isinstance(t, dict) for t in listed):
        raise GroundtripError(f"{path} must hold a list of changes, and nothing else. {example}")
    if len(listed) > MOST_CHANGES:
        raise GroundtripError(f"{path} has more than {MOST_CHANGES} changes. Leave some out.")
    rules = {"name": TEXT, **{key: rule for group in _RULES.values() for key, rule in group.items()}}
    changes = []
    for count, table in enumerate(listed, 1):
        check_table(path, f"changes[{count}].", table, rules, required=("name",))
        changes.append(change := storage.decode(table, Change))
        if not change.settings:
            raise GroundtripError(f"In {path}, {change.name!r:.60} changes nothing. {example}")
        if bool(change.camera) != bool(change.turn or change.lift):
            raise GroundtripError(f"In {path}, {change.name!r:.60} needs both a camera, and its turn or its lift.")
    if len({change.name for change in changes}) < len(changes):
        raise GroundtripError(f"{path} gives two changes one name. Give each its own.")
    return changes
