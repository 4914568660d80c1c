"""Tell the things in a video apart, and cut it where the task begins again."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array
from groundtrip.reconstruct.video.sightings import Sighting

SAME_PLACE = 0.7  # Of a thing's side.
BACK = 0.45  # Of the way that a thing has come. A move that ends within this of where it began puts it back.


@dataclass(frozen=True, eq=False)
class Step:
    sighting: Sighting
    thing: int  # Things are numbered as they are first moved.


def repetitions_of(sightings: Sequence[Sighting]) -> list[list[Step]]:
    """Without the moves that only put things back."""
    repetitions: list[list[Step]] = []
    is_over = True
    for sighting in sightings:
        steps = repetitions[-1] if repetitions else []
        thing = _thing_at(sighting, steps)
        if thing is not None and _puts_back(sighting, [step.sighting for step in steps if step.thing == thing]):
            is_over = True
        elif is_over or (thing is None and _was_cleared(sighting, steps)):
            repetitions.append([Step(sighting, 0)])
            is_over = False
        else:
            steps.append(Step(sighting, 1 + max(step.thing for step in steps) if thing is None else thing))
    return repetitions


def _end_of(sighting: Sighting) -> Array:
    return sighting.end.centre if sighting.end else sighting.pixels[-1]


def _thing_at(sighting: Sighting, steps: Sequence[Step]) -> int | None:
    """The one that was last left where this move starts."""
    latest = {step.thing: step.sighting for step in steps}
    distances = {thing: np.linalg.norm(_end_of(one) - sighting.start.centre) for thing, one in latest.items()}
    near = [thing for thing, distance in distances.items() if distance < SAME_PLACE * sighting.start.side]
    return min(near, key=lambda thing: float(distances[thing]), default=None)


def _puts_back(sighting: Sighting, earlier: Sequence[Sighting]) -> bool:
    home = earlier[0].start.centre
    return bool(np.linalg.norm(_end_of(sighting) - home) < BACK * np.linalg.norm(sighting.start.centre - home))


def _was_cleared(sighting: Sighting, steps: Sequence[Step]) -> bool:
    """Whether the table was set up again unseen, as after a cut: the first thing is back, and not where it was left."""
    first = [step.sighting for step in steps if step.thing == 0]
    way = np.linalg.norm(_end_of(first[-1]) - first[0].start.centre)
    is_back = np.linalg.norm(sighting.start.centre - first[0].start.centre) < BACK * way
    return bool(is_back and (first[-1].gone < sighting.grasp or not first[-1].end))
