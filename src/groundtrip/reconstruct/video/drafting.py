"""Write the task file of what a person showed."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from groundtrip.arrays import Array, wrap
from groundtrip.errors import GroundtripError
from groundtrip.reconstruct.staged.drafts import MOST_WITHIN, Draft
from groundtrip.reconstruct.video.shown import Shown, Thing
from groundtrip.sim.twin import Twin
from groundtrip.tasks.checks import check_task
from groundtrip.tasks.regions import Region
from groundtrip.tasks.staged import StagedTask

HEADER = "Inferred from video. Sizes come from silhouettes, and masses are guesses: check them."
SECONDS_A_MOVE = 12.0
CARRYING, STACKING = "Move the object to its goal", "Stack the objects"


def kind_of(shown: Shown) -> str:
    return ", ".join("carry" if move.onto is None else "stack" for move in shown.moves)


def draft_of(alike: Sequence[Shown]) -> Draft:
    """Of repetitions with one plot."""
    first = alike[0]
    text = STACKING if "stack" in kind_of(first) else CARRYING
    draft = Draft(text, SECONDS_A_MOVE * len(first.moves), notes=[HEADER])
    moved = {move.thing for move in first.moves}
    names = [
        _add(draft, "object" if k in moved else "support", [one.things[k] for one in alike])
        for k in range(len(first.things))
    ]
    for number, move in enumerate(first.moves):
        if move.onto is None:
            goal = _goal(np.array([one.moves[number].path[-1, :2] for one in alike]))
        else:
            goal = {"on": names[move.onto], "within": 0.4 * first.things[move.onto].size[1]}
        draft.stages.append({"move": names[move.thing], **goal})
    return draft


def task_draft(alike: Sequence[Shown], twin: Twin) -> Draft:
    """Over all their places. Where such regions would overlap or be out of reach, with the most usual one's starts."""
    draft = draft_of(alike)
    with suppress(GroundtripError):
        check_task(StagedTask(draft.described(), twin))
        return draft
    ends = np.array([one.ends.ravel() for one in alike])
    draft.entities = draft_of([alike[np.linalg.norm(ends - np.median(ends, axis=0), axis=1).argmin()]]).entities
    draft.notes.append("The starts are only one repetition's: those of all would overlap or be out of reach.")
    return draft


def _add(draft: Draft, noun: str, things: Sequence[Thing]) -> str:
    shape, size = things[0].shape, np.clip(np.median([thing.size for thing in things], axis=0), 0.002, 1)
    color = "#" + np.median([thing.color for thing in things], axis=0).astype(np.uint8).tobytes().hex()
    name = draft.add(noun, **{shape: size if shape == "box" else size[1:]}, color=color)
    starts = np.array([thing.start for thing in things])
    corners = np.unique(Region(starts).corners.round(3), axis=0)
    yaws = np.array([thing.yaw for thing in things])
    yaws = wrap(yaws[0], np.pi) + wrap(yaws - yaws[0], np.pi / 2 if size[0] == size[1] else np.pi)
    draft.entities[name]["start"] = corners[:100] if np.ptp(starts, axis=0).max() > 0.005 else starts.mean(axis=0)
    draft.entities[name] |= {"yaw": [yaws.min(), yaws.max()] if np.ptp(yaws) else yaws[0]} if shape == "box" else {}
    return name


def _goal(ends: Array) -> dict[str, object]:
    """Wide enough for four in five."""
    middle = np.median(ends, axis=0)
    return {"to": middle, "within": min(0.015 + np.quantile(np.linalg.norm(ends - middle, axis=1), 0.8), MOST_WITHIN)}
