"""Play demos of a task file in the twin's nominal world."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

from groundtrip import progress
from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.parallel import batches, ordered
from groundtrip.reconstruct.scene import Demo
from groundtrip.rig.playback import play_back
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.tasks.staged import StagedTask

AFTER_RELEASE_S = 1.5


def job(episode: Episode, demo: Demo, fps: float) -> tuple[Scenario, Array]:
    """From after any fumble at the first thing, until shortly after the last."""
    start, stop = demo.carries[0].start, max(carry.release for carry in demo.carries) + round(AFTER_RELEASE_S * fps)
    return replace(demo.scenario, start=episode.state[start]), episode.action[start:stop]


def nominal_rig(twin: Twin, task: StagedTask) -> TwinRig:
    return TwinRig(twin, task, world_of=lambda _: twin.nominal)


def replay_all(
    task: StagedTask, twin: Twin, jobs: Sequence[tuple[Scenario, Array]], executor: Executor | None
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for batch in ordered(_replay, [(twin, task, part) for part in batches(jobs, 5)], executor):
        outcomes += batch
        progress.advance("Replaying demos", len(outcomes), len(jobs))
    return outcomes


def _replay(work: tuple[Twin, StagedTask, Sequence[tuple[Scenario, Array]]]) -> list[Outcome]:
    twin, task, jobs = work
    scenarios, commands = zip(*jobs, strict=True)
    return [done.outcome for done in play_back(nominal_rig(twin, task), scenarios, commands)]
