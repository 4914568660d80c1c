"""The sensors that a robot's TOML file declares."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.errors import GroundtripError
from groundtrip.storage.rules import TEXT, check_table, list_of, one_of, whole

KINDS = (
    "wrench",
    "force",
    "torque",
    "load",
    "touch",
    "switch",
    "pressure",
    "foot_force",
    "imu",
    "gyro",
    "accelerometer",
)
MOST_SENSORS = 32
_RULES = {
    "kind": one_of(*KINDS),
    "channel": (TEXT[0], "the recording's name for it, in quotes"),
    "arm": one_of("left", "right"),
    "finger": one_of("fixed", "moving"),
    "joint": TEXT,
    "site": TEXT,
    "grid": list_of(range(2, 3), whole(1, 16), "[cells along the finger, cells across], each from 1 to 16"),
}


@dataclass(frozen=True)
class SensorEntry:
    kind: str
    channel: str = ""  # By default `observation.KIND`.
    arm: str | None = None
    finger: str | None = None  # Without one, both.
    joint: str | None = None  # Of a load. Without one, all.
    site: str | None = None
    grid: tuple[int, int] = (4, 3)

    @property
    def name(self) -> str:
        return self.channel or f"observation.{self.kind}"


def read_sensor_file(path: Path) -> tuple[SensorEntry, ...]:
    if entries := sensor_entries(path, storage.read_toml(path)):
        return entries
    raise GroundtripError(f'{path} declares no sensor. Write it like sensors = [{{ kind = "wrench" }}].')


def sensor_entries(path: Path, tables: Mapping[str, Any]) -> tuple[SensorEntry, ...]:
    listed = tables.get("sensors", [])
    if not isinstance(listed, list) or len(listed) > MOST_SENSORS or not all(isinstance(one, dict) for one in listed):
        raise GroundtripError(
            f'{path} must list up to {MOST_SENSORS} sensors as tables, like sensors = [{{ kind = "wrench" }}].'
        )
    for number, table in enumerate(listed, 1):
        check_table(path, f"sensors[{number}].", table, _RULES, required=("kind",))
    entries = tuple(storage.decode(table, SensorEntry) for table in listed)
    if len({entry.name for entry in entries}) < len(entries):
        raise GroundtripError(f"{path} declares two sensors under one name. Give each its own channel.")
    return entries
