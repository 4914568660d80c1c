"""The robots that can be asked for by name."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from groundtrip.errors import GroundtripError

DEFAULT = "so101"
SO_ARMS = ("so100", "so101")


@dataclass(frozen=True)
class Entry:
    robot_types: str  # A pattern for what datasets call the robot.
    file: str
    menagerie: str | None = None  # Its folder in MuJoCo Menagerie, unless it is built in.


ROBOTS = {
    "so100": Entry("so.?100", "so100.xml"),
    "so101": Entry("so.?101", "so101.xml"),
    "koch": Entry("koch", "low_cost_robot_arm.xml", "low_cost_robot_arm"),
    "piper": Entry("piper", "piper.xml", "agilex_piper"),
    "panda": Entry("panda|franka", "panda.xml", "franka_emika_panda"),
    "ur5e": Entry("ur5", "ur5e.xml", "universal_robots_ur5e"),
    "aloha": Entry("aloha", "aloha.xml", "aloha"),
    "quadruped": Entry("^quadruped$", "quadruped.xml"),
    "go2": Entry("go2", "go2.xml", "unitree_go2"),
}


def name_of_type(robot_type: str | None) -> str | None:
    """The robot that a dataset's `robot_type` stands for, if any."""
    names = (name for name, entry in ROBOTS.items() if re.search(entry.robot_types, str(robot_type).lower()))
    return next(names, None)


def checked_name(name: str) -> str:
    """A name as `ROBOTS` spells it."""
    plain = re.sub(r"[\W_]", "", name.lower())
    known = plain if plain in ROBOTS else name_of_type(name)
    if known is None:
        raise GroundtripError(
            f"--robot does not know {name!r}. Choose from {', '.join(ROBOTS)}, or pass --model with an MJCF or URDF."
        )
    return known


def path_of(name: str) -> Path:
    """A robot's model file. One from Menagerie is downloaded the first time."""
    entry = ROBOTS[name]
    if entry.menagerie is None:
        return Path(__file__).with_name(entry.file)
    import mujoco_menagerie

    try:
        path = Path(mujoco_menagerie.get(entry.menagerie).path()) / entry.file
        if not path.is_file():
            raise FileNotFoundError(f"{path} is missing")
    except (mujoco_menagerie.MenagerieError, OSError) as error:
        root = os.environ.get("MENAGERIE_ROOT") or "a folder of your choice, and set MENAGERIE_ROOT to that folder"
        raise GroundtripError(
            f"Cannot get the model of the {name} from MuJoCo Menagerie: {error}. Copy the folder {entry.menagerie} "
            f"from github.com/google-deepmind/mujoco_menagerie into {root}. Or pass --model with your own file."
        ) from error
    return path
