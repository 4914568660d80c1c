"""Find the rig that a user names."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from groundtrip import storage
from groundtrip.errors import GroundtripError
from groundtrip.reconstruct.scene import Scene
from groundtrip.rig.protocols import Rig
from groundtrip.sim.robots.legs import is_legged
from groundtrip.sim.task import Task
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.standin.belt import BeltStandIn, draw_belt
from groundtrip.standin.hidden import draw_hidden
from groundtrip.standin.legged import LeggedStandIn
from groundtrip.standin.rig import StandIn
from groundtrip.standin.room import RoomStandIn
from groundtrip.standin.task_rig import TaskStandIn
from groundtrip.standin.workshop import Workshop, draw_scene
from groundtrip.tasks.walk import Walk
from groundtrip.workflows.tasks import TaskFile


def stand_in(seed: int = 0, task: Path | str | None = None, senses: bool = False) -> StandIn:
    """The stand-in arm whose hidden values `seed` draws: with its cube, or with the entities of a `task` file.

    With `senses`, it also reports its wrist's force and torque, its finger pads and its motors' load.
    """
    hidden = replace(draw_hidden(seed), has_senses=senses)
    if task is None:
        return StandIn(hidden)
    if not (description := TaskFile.read(Path(task)).description):
        raise GroundtripError(f"The stand-in takes a TOML task with entities and stages, and {task} is none.")
    return TaskStandIn(hidden, description)


def conveyor_stand_in(seed: int = 0) -> BeltStandIn:
    """The same arm beside a conveyor, whose belt and tracker `seed` also draws."""
    return BeltStandIn(draw_hidden(seed), draw_belt(seed))


def workshop_stand_in(seed: int = 0) -> Workshop:
    """That conveyor with bins, objects and colors of its own, which `seed` draws too."""
    return Workshop(draw_hidden(seed), draw_belt(seed), draw_scene(seed))


def room_stand_in(seed: int = 0) -> RoomStandIn:
    """The arm and its cube amid clutter, with only a wrist camera."""
    return RoomStandIn(draw_hidden(seed))


def legged_stand_in(seed: int = 0) -> LeggedStandIn:
    """The generic quadruped, whose delay, motors, load and ground `seed` draws."""
    return LeggedStandIn(seed)


STAND_INS: dict[str, Callable[[int], StandIn]] = {
    "standin": stand_in,
    "sensing": partial(stand_in, senses=True),
    "room": room_stand_in,
    "conveyor": conveyor_stand_in,
    "workshop": workshop_stand_in,
}


def rig_named(name: str, task_file: Path | None = None) -> tuple[Callable[[], Rig], Task]:
    """A stand-in's name, perhaps with `:SEED`, or a folder for `twin_and_task`."""
    stand_ins: dict[str, Callable[..., StandIn | LeggedStandIn]] = {**STAND_INS, "legged": legged_stand_in}
    if match := re.fullmatch(rf"({'|'.join(stand_ins)})(?::(\d{{1,9}}))?", name):
        if task_file and match[1] not in ("standin", "sensing"):
            raise GroundtripError(f"The {match[1]} has its own task. Leave out --task.")
        make_rig = partial(stand_ins[match[1]], int(match[2] or 0), *filter(None, [task_file]))
        return make_rig, make_rig().task
    if storage.kind_of(Path(name)) not in ("run", "twin"):
        raise GroundtripError(
            f"--on {name} names no rig. Pass a run folder, a twin with --task, standin[:SEED], conveyor[:SEED], "
            "sensing[:SEED], room[:SEED], workshop[:SEED], legged[:SEED] or a dataset."
        )
    twin, task = twin_and_task(Path(name), task_file)
    return partial(TwinRig, twin, task), task


def twin_and_task(folder: Path, task_file: Path | None = None) -> tuple[Twin, Task]:
    """Of a run folder, or of a twin's folder with a task file. A legged twin needs none: it walks."""
    twin, given, scene = Twin.load(folder), TaskFile.read(task_file), None
    if storage.kind_of(folder) == "run":
        with storage.opened(folder, "run") as manifest:
            stored = storage.decode(manifest["task"], TaskFile)
            if stored.program and not task_file:  # Opening a folder must never run code.
                raise GroundtripError(f"This run's task is Python code. Name it again: --task {stored.program}.")
            given = given if task_file else stored
            scene = Scene.load(folder / "scene") if "reconstruct" in manifest["stages"] else None
    if is_legged(twin.robot) and (task_file is None or given.moves_base):
        twin = twin.on_its_feet()
        return twin, given.task(twin, None) if task_file else Walk(twin.robot)
    return twin, given.task(twin, scene)
