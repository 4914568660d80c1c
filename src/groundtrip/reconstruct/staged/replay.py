"""Check demos of a task file by replaying their commands in the twin."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from groundtrip import progress
from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.data.grasps import copies_state
from groundtrip.parallel import ordered
from groundtrip.reconstruct.scene import Demo
from groundtrip.reconstruct.staged.contacts import Contact
from groundtrip.reconstruct.staged.jobs import job, replay_all
from groundtrip.reconstruct.staged.layouts import Layouts
from groundtrip.reconstruct.staged.rehearsal import rehearsed
from groundtrip.sim.twin import Twin
from groundtrip.tasks.staged import StagedTask

# Places that are tried for the first thing touched until a replay succeeds, in widths of the jaw's opening.
SHIFTS = [[(0.0, 0.0)], [(0.04, 0), (-0.04, 0), (0, 0.04), (0, -0.04)], [(0.1, 0), (-0.1, 0), (0, 0.1), (0, -0.1)]]

Touched = Sequence[tuple[Episode, Sequence[Contact]]]


def touched_in(task: StagedTask, twin: Twin, episodes: Sequence[Episode]) -> tuple[Touched, dict[int, str]]:
    """The episodes that have a contact for each stage, and for each of the others the reason why not."""
    layouts, copied = Layouts(task, twin), copies_state(episodes)
    found = [(episode, layouts.contacts_in(episode, copied)) for episode in episodes]
    skipped = {episode.index: reason for episode, reason in found if isinstance(reason, str)}
    return [(episode, contacts) for episode, contacts in found if not isinstance(contacts, str)], skipped


def laid_out(task: StagedTask, twin: Twin, touched: Touched) -> list[Demo]:
    layouts = Layouts(task, twin)
    return [layouts.demo(episode, contacts, layouts.poses(episode, contacts)) for episode, contacts in touched]


def replayed(task: StagedTask, twin: Twin, touched: Touched, executor: Executor | None) -> list[Demo]:
    """Each demo with its outcome: in the first layout that succeeds, or else in the one that its contacts imply."""
    layouts, arm, first = Layouts(task, twin), twin.robot.arms[0], task.stages[0].entity
    assert first is not None
    implied = [layouts.poses(episode, contacts) for episode, contacts in touched]
    demos: dict[int, Demo] = {}
    for shifts in SHIFTS:
        tries = [
            (k, layouts.demo(*touched[k], _shifted(poses, first.name, np.multiply(shift, arm.gap(arm.open)))))
            for k, poses in enumerate(implied)
            if not (k in demos and demos[k].verified)
            for shift in shifts
        ]
        outcomes = replay_all(task, twin, [job(touched[k][0], demo, twin.fps) for k, demo in tries], executor)
        for (k, demo), outcome in zip(tries, outcomes, strict=True):
            if k not in demos or (outcome.success and not demos[k].verified):
                inferred = demos[k].carries[0].inferred if k in demos else outcome
                carries = tuple(replace(carry, inferred=inferred, outcome=outcome) for carry in demo.carries)
                demos[k] = replace(demo, carries=carries, outcome=outcome)
    work = [(twin, task, touched[k][0], demo) for k, demo in demos.items()]
    for k, demo in enumerate(ordered(rehearsed, work, executor)):
        demos[k] = demo
        progress.advance("Rehearsing demos", k + 1, len(demos))
    return list(demos.values())


def _shifted(poses: Mapping[str, Array], name: str, shift: Array) -> dict[str, Array]:
    return {**poses, name: poses[name] + np.pad(shift, (0, 5))}
