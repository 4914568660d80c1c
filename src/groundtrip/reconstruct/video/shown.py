"""What a person showed, in meters: things on a table, and how they were moved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from groundtrip.arrays import Array, about_z
from groundtrip.reconstruct.video.paths import lifted_path
from groundtrip.reconstruct.video.repetitions import Step
from groundtrip.reconstruct.video.sightings import Outline, Sighting
from groundtrip.reconstruct.video.solids import fit_solid, shape_and_size
from groundtrip.reconstruct.video.viewpoints import on_level
from groundtrip.sim.render.camera import Camera

OVER = 0.6  # Of a support's width, within which a thing's middle is on it.
FINGERS_HEIGHT = 0.05  # As they approach.


@dataclass(frozen=True, eq=False)
class Thing:
    shape: str
    size: Array
    color: Array
    start: Array  # Its x and y.
    yaw: float


@dataclass(frozen=True, eq=False)
class Move:
    thing: int
    onto: int | None  # Another thing, or the table.
    grasp: float  # Seconds into the video.
    release: float
    times: Array
    path: Array  # (N, 3) of its centre.
    inferred: Array  # True where it was hidden.
    came_from: Array  # The fingers' place before the grasp, from the thing's.


@dataclass(frozen=True, eq=False)
class Shown:
    """One repetition of the task."""

    video: str
    place: int  # Those filmed of one table share a number, and a frame.
    things: tuple[Thing, ...]  # Those that are moved come first.
    moves: tuple[Move, ...]

    @property
    def plot(self) -> tuple[tuple[int, int | None], ...]:
        """What is put on what, in order."""
        return tuple((move.thing, move.onto) for move in self.moves)

    @property
    def ends(self) -> Array:
        """(2 * moves, 2) where each move begins and ends."""
        return np.concatenate([move.path[[0, -1], :2] for move in self.moves])

    def placed(self, turn: float, shift: Array, shrink: float = 1.0) -> "Shown":
        """Turned about the origin, with its distances along the table multiplied by `shrink`, and shifted."""
        matrix, offset = about_z(turn) * [shrink, shrink, 1], np.append(shift, 0)
        things = (replace(one, start=matrix[:2, :2] @ one.start + shift, yaw=one.yaw + turn) for one in self.things)
        moves = (
            replace(move, path=move.path @ matrix.T + offset, came_from=matrix @ move.came_from) for move in self.moves
        )
        return replace(self, things=tuple(things), moves=tuple(moves))


def shown_in(steps: Sequence[Step], camera: Camera, video: str, place: int, first: tuple[str, Array]) -> Shown:
    """`first` is the shape and the size of the first thing moved, which all repetitions have told."""
    starts = {step.thing: step.sighting.start for step in reversed(steps)}
    things = [_thing(starts[number], camera, first) for number in range(len(starts))]
    feet = [np.append(thing.start, 0) for thing in things]
    moves = []
    for step in steps:
        sighting, thing = step.sighting, things[step.thing]
        onto = _onto(step, things, feet, camera)
        if onto is None and sighting.support and _bears(_thing(sighting.support, camera, first), step, things, camera):
            onto = len(things)
            things.append(_thing(sighting.support, camera, first))
            feet.append(np.append(things[onto].start, 0))
        start = feet[step.thing] + [0, 0, thing.size[2] / 2]
        feet[step.thing] = _foot(sighting, thing, camera, 0.0) if onto is None else _top(things[onto], feet[onto])
        path = lifted_path(camera, sighting.pixels, start, feet[step.thing] + [0, 0, thing.size[2] / 2])
        came_from = on_level(camera, sighting.came_from, start[2] + FINGERS_HEIGHT) - start
        moves.append(
            Move(step.thing, onto, sighting.grasp, sighting.release, sighting.times, path, ~sighting.seen, came_from)
        )
    return Shown(video, place, tuple(things), tuple(moves))


def _thing(outline: Outline, camera: Camera, first: tuple[str, Array]) -> Thing:
    """One that looks about as large as the first is taken for its like, which was measured better."""
    shape, size = shape_and_size([outline], camera)
    if abs(np.log(size / first[1]).mean()) < 0.3:
        shape, size = first
    solid = fit_solid(outline, camera, 0.0, shape, size)
    return Thing(shape, size, outline.color, solid.foot[:2], solid.yaw)


def _top(thing: Thing, foot: Array) -> Array:
    return np.asarray(foot + np.array([0, 0, thing.size[2]]))


def _foot(sighting: Sighting, thing: Thing, camera: Camera, level: float) -> Array:
    """Where the thing ended, if it ended on that level."""
    pixel = sighting.end.centre if sighting.end else sighting.pixels[-1]
    return np.asarray(on_level(camera, pixel, level + thing.size[2] / 2) - [0, 0, thing.size[2] / 2])


def _off_the_top(support: Thing, foot: Array, step: Step, things: Sequence[Thing], camera: Camera) -> float:
    top = _top(support, foot)
    return float(np.linalg.norm(_foot(step.sighting, things[step.thing], camera, top[2]) - top) / support.size[1])


def _bears(support: Thing, step: Step, things: Sequence[Thing], camera: Camera) -> bool:
    return _off_the_top(support, np.append(support.start, 0), step, things, camera) < OVER


def _onto(step: Step, things: Sequence[Thing], feet: Sequence[Array], camera: Camera) -> int | None:
    """The highest of the known things that this one ends over."""
    over = [k for k, thing in enumerate(things) if _off_the_top(thing, feet[k], step, things, camera) < OVER]
    return max((k for k in over if k != step.thing), key=lambda k: feet[k][2], default=None)
