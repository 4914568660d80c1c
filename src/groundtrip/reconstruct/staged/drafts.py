"""Write the task file that a group's steps imply. What the joints do not show gets a usual size."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from groundtrip.arrays import Array, wrap
from groundtrip.data.handle_paths import arc_through
from groundtrip.reconstruct.carries import DEPTH, MIN_WIDTH, UNSEEN_WIDTH
from groundtrip.reconstruct.scene import Demo
from groundtrip.reconstruct.staged.contacts import Contact
from groundtrip.reconstruct.staged.reading import TextGroup, level
from groundtrip.reconstruct.staged.views import BeforeAndAfter
from groundtrip.reconstruct.staged.wording import Wording
from groundtrip.rig.scenario import GRIP_DEPTH
from groundtrip.sim.robots.fingertip_heights import CLEARANCE
from groundtrip.sim.twin import Twin
from groundtrip.tasks.entities import yaw_of
from groundtrip.tasks.regions import Region
from groundtrip.tasks.task_file import TaskDescription, describe_task

Table = dict[str, Any]
PUCK = (0.045, 0.02)  # The diameter and the least height of something that is pushed.
CLOTH_ASPECT = 0.65
MOST_WITHIN = 0.05
HEADER = "Inferred from demos. Colors, and sizes that the fingers did not measure, are guesses: check them."


@dataclass(eq=False)
class Draft:
    """A task file's tables. Every start is the origin until `place` has been told the demos."""

    text: str
    seconds: float
    table: float | None = None
    entities: dict[str, Table] = field(default_factory=dict)
    stages: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=lambda: [HEADER])

    def add(self, noun: str, **table: Any) -> str:
        name = next(name for name in (noun, *(f"{noun}{n}" for n in range(2, 99))) if name not in self.entities)
        self.entities[name] = {**{key: value for key, value in table.items() if value is not None}, "start": [0, 0]}
        return name

    def place(self, demos: Sequence[Demo]) -> None:
        """Each entity starts where it did in these."""
        for entity in self.described().entities:
            poses = np.array([demo.values[f"{entity.name}.pose"] for demo in demos])
            yaws = yaw_of(poses)
            yaws = yaws[0] + wrap(yaws - yaws[0], 2 * np.pi / max(entity.symmetry, 1))
            points = poses[:, :2] - (complex(*entity.origin[:2]) * np.exp(1j * yaws))[:, None].view(float)
            corners = np.array(list(dict.fromkeys(map(tuple, Region(points).corners.round(3)))))
            corners = corners[np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1) > 0.002]
            start = points.mean(axis=0) if len(corners) < 2 else corners
            self.entities[entity.name] |= {"start": start, "yaw": [yaws.min(), yaws.max()] if np.ptp(yaws) else yaws[0]}

    def toml(self) -> str:
        top = {"version": 2, "text": self.text or None, "seconds": round(self.seconds), "table": self.table}
        lines = [f"{key} = {_typed(value)}" for key, value in top.items() if value is not None]
        lines += [f"entities.{name} = {_typed(table)}" for name, table in self.entities.items()]
        return "\n".join(
            [
                *(f"# {note}" for note in self.notes),
                *lines,
                "stages = [",
                *(f"    {_typed(one)}," for one in self.stages),
                "]",
                "",
            ]
        )

    def described(self) -> TaskDescription:
        return description_in(self.toml())


def description_in(toml: str) -> TaskDescription:
    return describe_task(Path("The inferred task"), tomllib.loads(toml))


def _typed(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {_typed(one)}" for key, one in value.items()) + " }"
    if isinstance(value, list | tuple | np.ndarray):
        return f"[{', '.join(map(_typed, value))}]"
    return tomlkit.item(value if isinstance(value, str | int) else round(float(value), 3) + 0.0).as_string()


def overrides_of(demos: Sequence[Demo]) -> str:
    """The file that restates plain pick and place."""
    items = [carry.item for demo in demos for carry in demo.carries]
    settings = {
        "object.size": np.clip(np.median([item.size for item in items], axis=0), 0.002, 0.5),
        "start.region": np.quantile([item.position[:2] for item in items], [0, 1], axis=0),
        "goal.region": np.quantile([item.goal[:2] for item in items], [0, 1], axis=0),
    }
    return "\n".join([f"# {HEADER}", *(f"{key} = {_typed(value)}" for key, value in settings.items()), ""])


@dataclass(frozen=True, eq=False)
class _Alike:
    """One step, as each episode did it."""

    contacts: Sequence[Contact]
    videos: Sequence[BeforeAndAfter]
    table: float
    grip_depth: float  # How far a held thing reaches above the fingertips.

    def usual(self, measure: Callable[[Contact], Any]) -> Any:
        return np.median([measure(contact) for contact in self.contacts], axis=0)

    def seen(self, measure: Callable[[BeforeAndAfter, Contact], Any]) -> list[Any]:
        return [value for value in map(measure, self.videos[:5], self.contacts) if value is not None]

    @property
    def width(self) -> float:
        return max(float(self.usual(lambda contact: contact.width or UNSEEN_WIDTH)), MIN_WIDTH)

    @property
    def height(self) -> float:
        """Of the first touch, above the table."""
        return max(float(self.usual(lambda contact: contact.points[0, 2])) - self.table, 0.004)

    @property
    def color(self) -> str | None:
        return next(iter(self.seen(lambda video, contact: video.color_of(contact.points[0]))), None)

    def goal(self, end: Callable[[Contact], Array], least: float) -> Table:
        """Wide enough for four demos in five."""
        ends = np.array([end(contact) for contact in self.contacts])
        spread = np.quantile(np.linalg.norm(ends - np.median(ends, axis=0), axis=1), 0.8)
        return {"to": np.median(ends, axis=0), "within": min(least + spread, MOST_WITHIN)}


def draft_of(group: TextGroup, twin: Twin) -> Draft:
    readings, arms = group.alike, twin.robot.arms
    kinds = [step.kind for step in readings[0].steps]
    lowest = np.array([min(step.contact.lowest for step in reading.steps) for reading in readings]) - CLEARANCE
    on_table = bool({"push", "fold"} & {*kinds}) and "table" not in twin.measured.set_by_hand
    table = float(np.median(lowest) if on_table else lowest.min() if twin.table is None else twin.table)
    longest = max(reading.steps[-1].contact.last for reading in readings) / twin.fps
    draft = Draft(group.text, min(1.5 * longest + 2, 300), None if table == twin.table else table)
    depth = GRIP_DEPTH * (2 if arms[0].centring else 1)
    videos = [reading.video for reading in readings]
    steps = [_Alike([r.steps[k].contact for r in readings], videos, table, depth) for k in range(len(kinds))]
    for number, (kind, step) in enumerate(zip(kinds, steps, strict=True)):
        if kind == "hand-over":
            stage = _hand_over(draft, step, steps[number + 1])
        elif number and kinds[number - 1] == "hand-over" and kind in ("carry", "stack"):
            stage = {
                **_STAGES[kind](draft, step, draft.stages[-1]["move"]),
                **_end_of_the_middle(step, steps[number - 1]),
            }
        else:
            stage = _STAGES[kind](draft, step, _worked_before(draft, steps, number) if kind in _KNOBS else None)
        side = {"arm": ("left", "right")[step.contacts[0].arm]} if "hand-over" in kinds else {}
        draft.stages.append({**side, **({} if step.contacts[0].held else {"by": "push"}), **stage})
    if len(colors := Wording.of(group.text).colors) == len(draft.entities):
        for entity, color in zip(draft.entities.values(), colors, strict=True):
            entity.setdefault("color", color)
    return draft


def _block(draft: Draft, step: _Alike, length: float = DEPTH) -> str:
    size = [max(step.width, length), step.width, step.height + step.grip_depth]
    return draft.add("object", box=size, color=step.color)


def _carry(draft: Draft, step: _Alike, name: str | None) -> Table:
    return {"move": name or _block(draft, step), **step.goal(lambda contact: contact.points[-1, :2], 0.015)}


def _stack(draft: Draft, step: _Alike, name: str | None) -> Table:
    def rise(contact: Contact) -> float:
        """What is underneath is no higher than the held thing came over it."""
        over_it = np.linalg.norm((contact.points - contact.points[-1])[:, :2], axis=1) < step.width
        return float(contact.points[over_it, 2].min() - contact.points[0, 2])

    top, side = name or _block(draft, step), 1.3 * step.width
    height = max(np.quantile(list(map(rise, step.contacts)), 0.2) - CLEARANCE, 0.004)
    return {"move": top, "on": draft.add("support", box=[side, side, height], yaw=0), "within": 0.4 * side}


def _hand_over(draft: Draft, giving: _Alike, taking: _Alike) -> Table:
    pairs = list(zip(giving.contacts, taking.contacts, strict=True))
    ends = np.array([(giver.points[taker.first - giver.first], taker.points[0]) for giver, taker in pairs])
    length = np.median(np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)) + 2 * DEPTH
    middle = np.median(ends.mean(axis=1), axis=0) - [0, 0, giving.table]
    return {"move": _block(draft, giving, length), "to": middle, "within": 0.03}


def _end_of_the_middle(taking: _Alike, giving: _Alike) -> Table:
    """The taker holds one end, so the goal lies beside its fingers."""
    givers = dict(zip(taking.contacts, giving.contacts, strict=True))

    def end(taker: Contact) -> Array:
        giver = givers[taker]
        return np.asarray(taker.carried((taker.points[0] + giver.points[taker.first - giver.first]) / 2)[-1, :2])

    return {} if taking.usual(lambda taker: taker.chord[2]) > 0 else taking.goal(end, 0.015)


def _push(draft: Draft, step: _Alike, _: str | None) -> Table:
    def end(contact: Contact) -> Array:
        return np.asarray(contact.points[-1, :2] + (PUCK[0] / 2 + 0.01) * contact.chord[:2] / contact.travel)

    puck = draft.add("object", cylinder=[PUCK[0], max(PUCK[1], 2 * step.height)], mass=0.04)
    return {"move": puck, **step.goal(end, 0.015)}


def _fold(draft: Draft, step: _Alike, _: str | None) -> Table:
    length = float(step.usual(lambda contact: contact.travel))
    breadth = np.clip(np.median(step.seen(BeforeAndAfter.breadth) or [CLOTH_ASPECT * length]), length / 3, 1)
    tuft = max(MIN_WIDTH, *(contact.width or 0.0 for contact in step.contacts))
    colors = step.seen(lambda video, hold: video.color_of(hold.points[0] + 0.2 * hold.chord * [1, 1, 0]))
    name = draft.add("cloth", cloth=[min(length, 1), breadth, tuft], color=next(iter(colors), None))
    return {"move": f"{name}/near", "on": f"{name}/far"}


def _pour(draft: Draft, step: _Alike, _: str | None) -> Table:
    inside, height = max(step.width - 0.004, 0.02), 1.5 * step.height
    cup = draft.add("cup", cup=[inside, height, height / 3], color=step.color)
    rim = step.usual(lambda hold: hold.points[np.argmax(hold.tilts), 2]) - step.table - height
    bowl = draft.add("bowl", bin=[3 * inside, 3 * inside, np.clip(rim, 0.015, 2 * inside)])
    return {"move": f"{cup}/contents", "inside": bowl}


def _knob(step: _Alike) -> tuple[float, Table]:
    """Its diameter, and what raises it to the fingers. One that is pushed has to be easy to hit."""
    knob = step.width if step.contacts[0].held else 0.04
    return knob, {"height": max(step.height - knob, 0.0)}


def _slide(draft: Draft, step: _Alike, name: str | None) -> Table:
    knob, raised = _knob(step)
    travel = step.usual(lambda contact: contact.travel) - (0 if step.contacts[0].held else 0.005)
    value = 0.0 if name else travel if step.contacts[0].held else -travel
    name = name or draft.add("drawer", drawer=[0.1, 2 * min(knob, step.height), knob], **raised)
    return _at(name, value, max(0.005, 0.15 * travel))


def _hinge(draft: Draft, step: _Alike, name: str | None) -> Table:
    def swing(contact: Contact) -> Array:
        """Its radius, its angle, and whether it turns to the left."""
        arc = arc_through(level(contact.points))
        return np.array([min(arc.radius or 1.0, 1.0), arc.values(contact.points)[-1], np.sign(arc.axis[2])])

    (radius, angle, leftward), (knob, raised) = step.usual(swing), _knob(step)
    way = 1 if step.contacts[0].held else -1
    value, size = 0.0 if name else way * angle, [max(radius, 0.02), 2 * min(knob, step.height), knob]
    name = name or draft.add("door", door=size, hinge="right" if way * leftward > 0 else "left", **raised)
    return _at(name, value, max(0.09, 0.2 * angle))


def _lid(draft: Draft, step: _Alike, _: str | None) -> Table:
    """The press is taken for an arc about a hinge on the level where it ends."""
    drop, onward = -step.usual(lambda press: press.chord[2]), step.usual(lambda press: press.travel)
    depth = float(np.clip((onward**2 + drop**2) / (2 * max(onward, drop / 3)), drop, 0.8))
    base = max(min(press.lowest for press in step.contacts) - step.table - 0.006, 0.0)
    return _at(draft.add("lid", lid=[1.1 * depth, 1.4 * depth, 0.9 * drop], height=base), 0.0, 0.15)


def _at(name: str, value: float, within: float) -> Table:
    return {"move": f"{name}/handle", "joint": f"{name}/joint", "to": value, "within": within}


def _worked_before(draft: Draft, steps: Sequence[_Alike], number: int) -> str | None:
    """The drawer or the door that an earlier step left where this one begins."""
    begins = steps[number].usual(lambda contact: contact.points[0])
    for stage, earlier in zip(draft.stages, steps, strict=False):
        if "joint" in stage and np.linalg.norm(earlier.usual(lambda contact: contact.points[-1]) - begins) < 0.05:
            return str(stage["move"].partition("/")[0])
    return None


_KNOBS = {"slide": _slide, "hinge": _hinge}
_STAGES = {"carry": _carry, "stack": _stack, "push": _push, "fold": _fold, "pour": _pour, "lid": _lid, **_KNOBS}
