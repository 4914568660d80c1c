"""A robot's TOML file: the run that it belongs to, its safety limits, and LeRobot's own configuration."""

import importlib
import pkgutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from groundtrip import storage
from groundtrip.adapters.device import Device
from groundtrip.errors import GroundtripError
from groundtrip.installation import INSTALL_LEROBOT
from groundtrip.storage.rules import TEXT, Rule, number

_NAMES_A_TYPE: Rule = (
    lambda table: isinstance(table, dict) and isinstance(table.get("type"), str),
    'a [robot] table with type = "so101_follower" or the like',
)


@dataclass(frozen=True)
class RobotFile:
    run: Annotated[Path, TEXT]  # Gives the units, the rate, the range of commands and the scenarios.
    robot: Annotated[Mapping[str, Any], _NAMES_A_TYPE]
    seconds: Annotated[float | None, number(1, 600, "seconds")] = None
    max_speed_deg_s: Annotated[float, number(5, 720, "degrees a second")] = 240.0
    stale_s: Annotated[float, number(0.05, 10, "seconds")] = 0.5

    @staticmethod
    def read(path: Path) -> "RobotFile":
        if not {"run", "robot"} <= set(storage.read_toml(path)):
            raise GroundtripError(f'{path} needs run = "FOLDER", and {_NAMES_A_TYPE[1]}.')
        file = storage.read_typed(path, RobotFile)
        return replace(file, run=path.parent / file.run.expanduser())


def lerobot_device(table: Mapping[str, Any]) -> Device:
    """Not yet connected. The table holds what LeRobot's `--robot.*` flags would."""
    try:
        import draccus
        from lerobot import cameras, robots
        from lerobot.utils.import_utils import register_third_party_plugins
    except ImportError as error:
        raise GroundtripError(f"Driving a robot takes lerobot, which is missing. {INSTALL_LEROBOT}") from error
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
