"""Have the twin repeat what a person showed, and check each demo by physics."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from groundtrip import progress
from groundtrip.behavior.attempts import Attempt, attempts
from groundtrip.behavior.limits import Limits
from groundtrip.behavior.planning.enactor import Enactor
from groundtrip.errors import GroundtripError
from groundtrip.parallel import ordered
from groundtrip.reconstruct.video.drafting import draft_of, kind_of
from groundtrip.reconstruct.video.shown import Shown
from groundtrip.sim.sensors.labels import signal_channel
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.tasks.checks import check_task
from groundtrip.tasks.rules import MOST_STAGES
from groundtrip.tasks.staged import StagedTask


@dataclass(frozen=True, eq=False)
class Enactment:
    shown: Shown
    failure: str | None = None
    task: StagedTask | None = None  # With this demo's own places.
    attempt: Attempt | None = None
    path_error: float | None = None  # Meters from the person's path to the robot's, on average.
    slowdown: float | None = None  # The robot's time for the carries, over the person's.


def enact(shown: Sequence[Shown], twin: Twin, executor: Executor | None = None) -> list[Enactment]:
    """They are in the base's frame. The task is what most of them show."""
    [(plot, _)] = Counter(one.plot for one in shown).most_common(1)
    usual = kind_of(next(one for one in shown if one.plot == plot))
    twin = twin.with_servos(twin.servos)
    alike = ordered(_enacted, [(one, twin) for one in shown if one.plot == plot], executor)
    done = []
    for one in shown:
        other = Enactment(one, f"it shows other moves ({kind_of(one)}) than most do ({usual})")
        done.append(next(alike) if one.plot == plot else other)
        progress.advance("Repeating the demos in the twin", len(done), len(shown))
    return done


def _enacted(work: tuple[Shown, Twin]) -> Enactment:
    shown, twin = work
    if len(shown.moves) > MOST_STAGES:
        return Enactment(shown, f"it has {len(shown.moves)} moves, and a task has at most {MOST_STAGES}")
    try:
        task = StagedTask(replace(draft_of([shown]).described(), seconds=20.0 * len(shown.moves)), twin)
        check_task(task)
    except GroundtripError as error:
        return Enactment(shown, _without_remedy(str(error)))
    scenario = task.draw(np.random.default_rng(0), 0.0)
    rig = TwinRig(twin, task, world_of=lambda _: twin.nominal, poses=True, signals=True)
    stacks = any(move.onto is not None for move in shown.moves)  # A stack needs more care than haste.
    for careful in (stacks, not stacks):
        enactor = Enactor(twin, task, shown, careful)
        [attempt] = attempts(rig, enactor, [scenario], 1.0, Limits())
        if attempt.episode and not enactor.gave_up:
            return _measured(Enactment(shown, None, task, attempt), enactor.carried, twin.fps)
    return Enactment(shown, f"in the twin: {enactor.gave_up.get(0) or attempt.failure}")


def _without_remedy(message: str) -> str:
    """The remedies are for a task file, which nobody has typed here."""
    cause = message.partition(". ")[0]
    return cause[0].lower() + cause[1:]


def _measured(done: Enactment, carried: Sequence[slice], fps: float) -> Enactment:
    assert done.task and done.attempt and done.attempt.episode
    errors = []
    for stage, move, frames in zip(done.task.stages, done.shown.moves, carried, strict=True):
        path = done.attempt.episode.extras[signal_channel(f"{stage.part.name}.position")][frames]
        errors.append(cdist(move.path, path - [0, 0, done.task.table]).min(axis=1).mean())
    seconds = sum(frames.stop - frames.start for frames in carried) / fps
    shown_seconds = max(sum(float(np.ptp(move.times)) for move in done.shown.moves), 1 / fps)
    return replace(done, path_error=float(np.mean(errors)), slowdown=seconds / shown_seconds)
