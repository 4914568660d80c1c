"""A robot's TOML file: the run that it belongs to, its safety limits, and LeRobot's own configuration."""

import importlib
import pkgutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from groundtrip.adapters.device import Device
from groundtrip.adapters.lerobot_policy import INSTALL
from groundtrip.errors import GroundtripError
from groundtrip.settings_file import TEXT, number, read_settings

RULES = {
    "run": TEXT,
    "seconds": number(1, 600, "seconds"),
    "max_speed_deg_s": number(5, 720, "degrees a second"),
    "stale_s": number(0.05, 10, "seconds"),
}


@dataclass(frozen=True)
class RobotFile:
    run: Path  # Gives the units, the rate, the range of commands and the scenarios.
    robot: Mapping[str, Any]
    seconds: float | None = None
    max_speed_deg_s: float = 240.0
    stale_s: float = 0.5

    @staticmethod
    def read(path: Path) -> "RobotFile":
        values = read_settings(path, RULES, open_tables=("robot",))
        if "run" not in values or not isinstance(values.get("robot", {}).get("type"), str):
            raise GroundtripError(
                f'{path} needs run = "FOLDER", and a [robot] table with type = "so101_follower" or the like.'
            )
        return RobotFile(**{**values, "run": path.parent / Path(values["run"]).expanduser()})


def lerobot_device(table: Mapping[str, Any]) -> Device:
    """Not yet connected. The table holds what LeRobot's `--robot.*` flags would."""
    try:
        import draccus
        from lerobot import cameras, robots
        from lerobot.utils.import_utils import register_third_party_plugins
    except ImportError as error:
        raise GroundtripError(f"Driving a robot takes lerobot, which is missing. {INSTALL}") from error
    for package in (robots, cameras):  # Each kind registers its name as it is imported.
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            with suppress(ImportError):
                importlib.import_module(module.name)
    register_third_party_plugins()
    try:
        return robots.make_robot_from_config(draccus.decode(robots.RobotConfig, dict(table)))
    except Exception as error:  # Each robot's own code fails in its own way.
        cause = " ".join(f"{error} {error.__cause__ or ''}".split())[:400]
        raise GroundtripError(f"lerobot cannot make this robot: {cause}. Correct the [robot] table.") from error
