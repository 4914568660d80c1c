"""Train a policy for each change of the senses or the pictures, and two for the setup as it is.

Real demos lack what is new, so all of them learn from simulated demos alone.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

from groundtrip.data.episode import Recording
from groundtrip.data.formats.lerobot.reader import read_lerobot
from groundtrip.diagnose.advice.change import Change
from groundtrip.diagnose.advice.setup import SECOND_CAMERA, Setup
from groundtrip.parallel import ordered_near
from groundtrip.policy.network import ChunkPolicy
from groundtrip.policy.settings import Training
from groundtrip.progress import counted
from groundtrip.sim.twin import Twin
from groundtrip.workflows.generation import generate_demos
from groundtrip.workflows.runs.finished import FinishedRun
from groundtrip.workflows.training import co_train


def retrained(
    run: FinishedRun, setup: Setup, changes: Sequence[Change], scratch: Path, executor: Executor | None
) -> tuple[list[ChunkPolicy], dict[Change, ChunkPolicy]]:
    """The changes that leave the pictures alone share one set of demos, which holds every sensor that they add."""
    if not changes:
        return [], {}
    twin = setup.with_sensors([name for change in changes for name in change.add]).twin
    holds_all = {sense.name for sense in twin.senses} <= run.sim.extra_names.keys()
    shared = run.sim if holds_all else _generated(run, twin, scratch / "shared", executor)
    usual = replace(run.training, channels=tuple(setup.channels), choose_share=False, fine_tune=0.0, practice=0)
    is_own_baseline = holds_all and not run.scene and not run.training.practice
    jobs = [(shared, twin, replace(usual, seed=usual.seed + k)) for k in range(is_own_baseline, 2)]
    for number, change in enumerate(changes):
        own = replace(setup, twin=twin).changed(change).twin
        sim = _generated(run, own, scratch / str(number), executor) if change.changes_pictures else shared
        channels = [name for name in (*usual.channels, *map(setup.channel_of, change.add)) if name not in change.remove]
        history = usual.history if change.history is None else change.history
        sim = replace(sim, filmed={name: size for name, size in sim.filmed.items() if name not in change.remove})
        jobs.append((sim, own, replace(usual, channels=tuple(dict.fromkeys(channels)), history=history)))
    trained = ordered_near(lambda job: job[0].episodes[0].video_files(), _trained, jobs, executor)
    policies = [*[run.policy] * is_own_baseline, *counted("Training changed policies", trained, len(jobs))]
    return policies[:2], dict(zip(changes, policies[2:], strict=True))


def _trained(job: tuple[Recording, Twin, Training]) -> ChunkPolicy:
    sim, twin, settings = job
    return co_train(None, [sim], settings, twin=twin)


def _generated(run: FinishedRun, twin: Twin, out: Path, executor: Executor | None) -> Recording:
    """As the run made its own, but not restyled: the trials are in the twin."""
    how, real = run.generation, run.real
    if SECOND_CAMERA in twin.cameras:
        real = replace(real, filmed=twin.cameras)
    generate_demos(real, twin, run.task, run.scene, out, how.name, how.settings, how.videos.settings(), False, executor)
    return twin.converted(read_lerobot(out))
