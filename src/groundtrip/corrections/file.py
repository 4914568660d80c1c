"""The corrections file, and what each of its keys may hold. This needs no simulator."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from groundtrip import storage
from groundtrip.corrections.editing import edited
from groundtrip.data.episode import Recording
from groundtrip.errors import GroundtripError
from groundtrip.storage.rules import TEXT, Rule, list_of, number, one_of, whole
from groundtrip.tasks.rules import OVERRIDE_RULES

VERSION = 1
HEADING = "Corrections for Groundtrip's --corrections. Lengths are meters in the robot's base frame."

_VERSION: Rule = (lambda value: type(value) is int and value == VERSION, f"{VERSION}, or upgrade Groundtrip")
_COUNT = whole(0, 9_999_999)
_SIGN: Rule = (lambda value: type(value) is int and abs(value) == 1, "1, or -1 for a joint that turns the other way")
_DEGREES = number(-360, 360, "degrees")
_SIZE, _REGION = OVERRIDE_RULES["object.size"], OVERRIDE_RULES["start.region"]
_COLOR = list_of(range(3, 4), whole(0, 255), "[red, green, blue], each a whole number from 0 to 255")
_PLACE = list_of(range(2, 3), number(-2, 2), "[x, y] in meters")
_PIXEL = list_of(range(2, 3), number(0, 2**14), "[across, down] in pixels, from the top left corner")
_TABLES = list_of(range(2001), (lambda value: isinstance(value, dict), ""), "up to 2,000 tables, each under [[ ]]")
_NAMED: Rule = (
    lambda value: isinstance(value, dict) and len(value) <= 100 and all(type(one) is dict for one in value.values()),
    "a table for each by its name, like [objects.object0]",
)

Numbers = tuple[float, ...]


@dataclass(frozen=True)
class JointSetting:
    """The model's angle is `sign` times the recorded one, plus the zero."""

    sign: Annotated[int, _SIGN]
    zero_deg: Annotated[float | None, _DEGREES] = None


@dataclass(frozen=True)
class Click:
    """Where a named point of the arm shows in one frame of a fixed camera."""

    camera: Annotated[str, TEXT]
    episode: Annotated[int, _COUNT]
    frame: Annotated[int, _COUNT]
    point: Annotated[str, TEXT]
    pixel: Annotated[Numbers, _PIXEL]


@dataclass(frozen=True)
class ObjectSetting:
    shape: Annotated[str | None, one_of("box", "cylinder", "sphere")] = None
    size: Annotated[Numbers | None, _SIZE] = None
    color: Annotated[tuple[int, ...] | None, _COLOR] = None


@dataclass(frozen=True)
class ContainerSetting:
    shape: Annotated[str | None, one_of("box", "round", "none")] = None
    size: Annotated[Numbers | None, _SIZE] = None
    place: Annotated[Numbers | None, _PLACE] = None
    yaw_deg: Annotated[float | None, _DEGREES] = None
    color: Annotated[tuple[int, ...] | None, _COLOR] = None


@dataclass(frozen=True)
class CarrySetting:
    """Those of an episode replace all that were found in it."""

    episode: Annotated[int, _COUNT]
    grasp: Annotated[int, _COUNT]
    release: Annotated[int, _COUNT]
    arm: Annotated[int, whole(0, 9)] = 0


@dataclass(frozen=True)
class Corrections:
    """What is left out stays as it was inferred."""

    version: Annotated[int, _VERSION] = VERSION
    leave_out: Annotated[tuple[int, ...], list_of(range(100_000), _COUNT, "a list of episode numbers")] = ()
    table: Annotated[float | None, number(-2, 2, "meters")] = None
    start_region: Annotated[tuple[Numbers, ...] | None, _REGION] = None
    goal_region: Annotated[tuple[Numbers, ...] | None, _REGION] = None
    joints: Annotated[Mapping[str, JointSetting], _NAMED] = field(default_factory=dict)
    objects: Annotated[Mapping[str, ObjectSetting], _NAMED] = field(default_factory=dict)
    containers: Annotated[Mapping[str, ContainerSetting], _NAMED] = field(default_factory=dict)
    carries: Annotated[tuple[CarrySetting, ...], _TABLES] = ()
    clicks: Annotated[tuple[Click, ...], _TABLES] = ()

    def __bool__(self) -> bool:
        return self != Corrections()

    @staticmethod
    def read(path: Path | str | None) -> "Corrections":
        """With no path, nothing is corrected."""
        if path is None:
            return Corrections()
        if not Path(path).is_file():
            raise GroundtripError(f"The corrections {path} do not exist. Pass the file that `groundtrip view` wrote.")
        return storage.from_tables(storage.read_toml(Path(path)), Corrections, str(path))

    def save(self, path: Path | str) -> None:
        """Whatever an existing file says already stays as it was typed, with its comments."""
        path = Path(path).resolve()
        if path.exists():
            before, text = Corrections.read(path).tables(), path.read_text(encoding="utf-8-sig")
        else:
            before, text = {}, f"# {HEADING}\nversion = {VERSION}\n"

        def read(tables: Mapping[str, Any]) -> dict[str, Any]:
            return storage.from_tables(tables, Corrections, str(path)).tables()

        storage.write_text(path, edited(text, before, self.checked().tables(), read))

    def checked(self) -> "Corrections":
        """Refuse what the file would be refused for."""
        return storage.from_tables({"version": self.version, **self.tables()}, Corrections, "That correction")

    def tables(self) -> dict[str, Any]:
        """In TOML's types, without what is at its default."""
        return storage.key_form(self)

    def for_the_fit(self) -> "Corrections":
        """In one order, whatever the file's."""
        return Corrections(joints=dict(sorted(self.joints.items())), clicks=tuple(sorted(self.clicks, key=astuple)))

    def for_the_scene(self) -> "Corrections":
        objects, carries = dict(sorted(self.objects.items())), tuple(sorted(self.carries, key=astuple))
        return Corrections(table=self.table, objects=objects, containers=self.containers, carries=carries)

    def scene_keys(self) -> tuple[str, ...]:
        """What is set in the scene, without its values."""
        tables = self.for_the_scene().tables()
        things = [
            (f"{kind}.{name}", one) for kind in ("objects", "containers") for name, one in tables.get(kind, {}).items()
        ]
        keys = [f"{name}.{key}" for name, one in things for key in one]
        keys += [f"the carries of episode {carry.episode}" for carry in self.carries]
        return tuple(dict.fromkeys(["table"] * ("table" in tables) + keys))

    def regions(self) -> dict[str, Any]:
        """As a task file's overrides."""
        given = {"start.region": self.start_region, "goal.region": self.goal_region}
        return {key: storage.plain(corners) for key, corners in given.items() if corners}

    def kept(self, recording: Recording) -> Recording:
        """Without the episodes that are left out."""
        last = max(recording.declared - 1, *(one.index for one in (*recording.episodes, *recording.held_out)))
        named = [*self.leave_out, *(carry.episode for carry in self.carries)]
        if max(named, default=0) > max(last, 0):
            raise GroundtripError(
                f"The corrections name episode {max(named)}, and the last of {recording.path or 'the recording'} is "
                f"{last}. Pass the corrections of this dataset."
            )
        kept = [episode.index for episode in recording.episodes if episode.index not in self.leave_out]
        if not kept:
            raise GroundtripError("The corrections leave out every episode. Take some off the list leave_out.")
        if not self.leave_out:
            return recording
        held_out = tuple(episode for episode in recording.held_out if episode.index not in self.leave_out)
        return replace(recording.only_episodes(kept), held_out=held_out, declared=last + 1)
