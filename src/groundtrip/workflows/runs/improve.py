"""One round of the deployment loop: diagnose, refit, generate where it failed, retrain, and compare."""

import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from groundtrip import storage
from groundtrip.behavior.aiming import FailureFocusedTask
from groundtrip.behavior.generate import Generation
from groundtrip.corrections.file import Corrections
from groundtrip.data.episode import Episode, Recording
from groundtrip.diagnose import checks
from groundtrip.diagnose.checks import Check
from groundtrip.diagnose.coverage import starts_are_known
from groundtrip.diagnose.reenact import starts_of
from groundtrip.diagnose.sightings import with_seen_starts
from groundtrip.diagnose.verdict import LEAST_ROLLOUTS
from groundtrip.errors import GroundtripError
from groundtrip.evaluate.trials import Evaluation
from groundtrip.policy.network import ChunkPolicy
from groundtrip.policy.settings import Training
from groundtrip.sim.task import Task
from groundtrip.sim.twin import OBJECT_PRIORS, Twin
from groundtrip.workflows.generation import generate_demos
from groundtrip.workflows.runs.diagnosis import SHORTEST_S, diagnose_run
from groundtrip.workflows.runs.finished import FinishedRun
from groundtrip.workflows.runs.run import RunSettings
from groundtrip.workflows.runs.run_folder import RunFolder, open_run
from groundtrip.workflows.runs.source import Source
from groundtrip.workflows.runs.stages import (
    POLICY,
    REAL_ONLY_POLICY,
    Grounding,
    Summary,
    finish,
    run_stages,
    training_summary,
)
from groundtrip.workflows.scenes import write_task_files
from groundtrip.workflows.training import co_train
from groundtrip.world.cameras.refitting import is_refitted, with_cameras_refitted
from groundtrip.world.fit import FitSettings, split
from groundtrip.world.refit import SCORING_SHARE, refit
from groundtrip.world.servos.lags import reaimed

REFITTED = {checks.LOOP_LATENCY, checks.SERVOS, checks.BELT, checks.TRACKER_LATENCY, checks.TRACKER_OFFSET}


@dataclass(frozen=True)
class Verdict:
    """The part of a diagnosis's summary that decides what a round changes."""

    causes: tuple[str, ...]
    checks: tuple[Check, ...]

    @property
    def fired(self) -> dict[str, Check]:
        return {check.name: check for check in self.checks if check.fires}


def improve(
    run: Path | str | FinishedRun,
    rollouts: Recording,
    out: Path | str,
    outcomes: Sequence[bool] | None = None,
    *,
    count: int | None = None,
    steps: int | None = None,
    trials: int = 200,
    seed: int = 0,
    executor: Executor | None = None,
) -> dict[str, Any]:
    """Write the next run. The earlier one is only read, and gives every setting that the diagnosis does not change."""
    before = run if isinstance(run, FinishedRun) else FinishedRun.open(Path(run))
    out = Path(out)
    storage.check_apart(out, before.path, *(Path(side.path) for side in (rollouts, before.real) if side.path))
    before.twin.check_leak(rollouts)
    rollouts = before.twin.converted(rollouts)
    deployment = Deployment.of(rollouts, outcomes, before)
    generation = replace(before.generation.settings, seed=seed)
    training = replace(before.training, seed=seed, choose_share=False)
    settings = RunSettings(
        fit=FitSettings(seed=seed),
        generation=generation if count is None else replace(generation, count=count),
        training=training if steps is None else replace(training, steps=steps),
        evaluation=Evaluation(trials, generation.spread, seed=seed),
    )
    with open_run(out) as folder:
        parent = storage.digest(before.path / POLICY)
        if folder.stages and folder.noted("improves") != parent:
            raise GroundtripError(f"{out} holds another run. Choose another --out: every round keeps its own.")
        source = Source(str(Path(before.real.path).resolve()), before.twin.measured.episode_digests)
        folder.note(improves=parent, rounds=deployment.rounds, source=source, corrections=before.corrections)
        inputs = [parent, rollouts.provenance()["sha256"], outcomes]
        folder.stage("inspect", inputs, [], lambda: before.stages["inspect"].summary)
        verdict = _diagnose(folder, before, rollouts, outcomes)
        products = run_stages(folder, Round(before, deployment, verdict, settings, executor), executor)
        return finish(folder, products, settings.evaluation)


def _diagnose(folder: RunFolder, before: FinishedRun, rollouts: Recording, outcomes: Sequence[bool] | None) -> Verdict:
    def work() -> Summary:
        diagnosis = diagnose_run(before, rollouts, outcomes)
        diagnosis.save(folder.path / "diagnosis.html")
        return diagnosis.summary

    summary = folder.stage("diagnose", None, ["diagnosis.html"], work)
    with storage.opened(folder.path, "run"):
        return storage.decode(summary, Verdict)


@dataclass(frozen=True, eq=False)
class Deployment:
    """The rollouts that are long enough to learn from, in the twin's angles."""

    episodes: Sequence[Episode]
    failures: Sequence[Episode]  # Those that failed, where a tracker or a camera shows how they started.
    recording: Recording  # Of `episodes`, in the robot's units.
    rounds: Sequence[Mapping[str, Any]]  # The provenance of every round's rollouts, these last.

    @staticmethod
    def of(rollouts: Recording, outcomes: Sequence[bool] | None, before: FinishedRun) -> "Deployment":
        if outcomes is not None and len(outcomes) != len(rollouts.episodes):
            raise GroundtripError("Give one outcome for each rollout.")
        episodes = []
        failures: list[Episode] = []
        for number, episode in enumerate(before.twin.episodes_of(rollouts)):
            if len(episode) < SHORTEST_S * before.twin.fps:
                continue
            episodes.append(episode)
            if outcomes is not None and not outcomes[number]:
                failures += filter(starts_are_known, with_seen_starts(before.policy, [episode]))
        if len(episodes) < LEAST_ROLLOUTS:
            raise GroundtripError(
                f"A round needs {LEAST_ROLLOUTS} rollouts of {SHORTEST_S:g} s or more. Record about 20."
            )
        recording = rollouts.only_episodes([episode.index for episode in episodes])
        return Deployment(episodes, failures, recording, [*before.rounds, rollouts.provenance()])


class Round:
    """The recipe that carries a finished run forward, changing what its deployment showed to be wrong."""

    def __init__(
        self,
        before: FinishedRun,
        deployment: Deployment,
        verdict: Verdict,
        settings: RunSettings,
        executor: Executor | None,
    ) -> None:
        self._before = before
        self._deployment = deployment
        self._verdict = verdict
        self._seed = settings.fit.seed
        self._executor = executor
        self._generation = _corrected(settings.generation, verdict, before.twin)
        # Once the world has changed, the real demos describe another one. They still show how to move.
        self._demos_stale = before.twin.measured.demos_stale or not REFITTED.isdisjoint(verdict.fired)
        self.real = before.real
        self.corrections = Corrections()  # The earlier twin has them all.
        self.task_file = before.task_file
        self.has_scene = before.scene is not None
        self._training = settings.training
        self.evaluation = settings.evaluation
        self.fit_inputs = self._seed
        self.scene_inputs = None
        self.generation_inputs = [self._generation, before.given_task and storage.digest(before.given_task)]

    def fit(self) -> Twin:
        earlier_twin = self._before.twin
        demos = [] if self._demos_stale else earlier_twin.episodes_of(self.real)
        belt_changed = checks.BELT in self._verdict.fired
        twin = refit(earlier_twin, self._deployment.episodes, demos, belt_changed, self._seed)
        if checks.WIDTH in self._verdict.fired:
            twin = replace(twin, ranges=dict(OBJECT_PRIORS))
        twin = self._with_cameras_refitted(twin.with_measured(demos_stale=self._demos_stale))
        return twin.with_report(rounds=self._deployment.rounds, scored_on=self._deployment.recording.origin)

    def _with_cameras_refitted(self, twin: Twin) -> Twin:
        fired, rollouts = self._verdict.fired, self._deployment.recording
        moved = [name for name in twin.cameras if checks.place_of(name) in fired]
        changed = [name for name in twin.cameras if name in moved or checks.light_of(name) in fired]
        fitted, unseen, _ = split(rollouts, SCORING_SHARE)
        twin, refits = with_cameras_refitted(twin, fitted, unseen, changed, moved, self._seed)
        return twin.with_report(camera_refits=refits)

    def reconstruct(self, real: Recording, twin: Twin, out: Path) -> Summary:
        """A refit leaves the geometry alone, so the earlier scene stands."""
        with storage.new_folder(out, "scene") as (staged, manifest):
            shutil.copy(self._before.path / "scene" / "preview.html", staged)
            manifest["scene"] = self._before.scene
            if self._before.scene:
                write_task_files(self._before.scene, staged)
        return self._before.stages["reconstruct"].summary

    def generate(self, grounding: Grounding, out: Path) -> Summary:
        before = self._before
        starts = starts_of(grounding.twin, grounding.task, self._deployment.failures)
        imitate = self.has_scene and ("behavior" in self._verdict.causes or before.generation.behavior == "human")
        summary = generate_demos(
            self._motion_sources(grounding),
            grounding.twin,
            cast(Task, FailureFocusedTask(grounding.task, starts)),
            grounding.scene,
            out,
            "mpc" if before.generation.name == "mpc" else "human" if imitate else "planner",
            self._generation,
            before.generation.videos.settings(),
            bool(before.stages["generate"].summary["restyling"]) or "restyler" in before.stages["generate"].summary,
            self._executor,
        )
        return {**summary, "aimed_at_failures": len(self._deployment.failures)}

    def _motion_sources(self, grounding: Grounding) -> Recording:
        """The real demos, with commands that bring about the recorded motion in the refitted twin."""
        twin = grounding.twin
        sources = replace(grounding.real, made_from=(self.real.provenance(), *self._deployment.rounds))
        servos_changed = self._demos_stale or not self._before.twin.measured.servos_fitted
        if not (twin.measured.servos_fitted and servos_changed):
            return sources
        episodes = (twin.joint_map.recorded(reaimed(twin, episode)) for episode in twin.episodes_of(sources))
        return replace(sources, episodes=tuple(episodes))

    def training_for(self, grounding: Grounding) -> Training:
        return self._training

    def train(self, grounding: Grounding, sim: Recording) -> tuple[Mapping[str, ChunkPolicy], Summary]:
        seen_otherwise = any(is_refitted(grounding.twin, name) for name in grounding.twin.cameras)
        real = grounding.real if self.has_scene and not (self._demos_stale or seen_otherwise) else None
        twin, task = grounding.twin, grounding.task
        policy = co_train(real, [sim], self._training, twin=twin, slots=task.slots, task=task, scene=grounding.scene)
        policies = {POLICY: policy}
        if self._before.control:
            policies[REAL_ONLY_POLICY] = self._before.control
        return policies, training_summary(policies[POLICY])

    def contenders(self, policies: Mapping[str, ChunkPolicy]) -> Mapping[str, ChunkPolicy]:
        return {"after": policies[POLICY], "before": self._before.policy}


def _corrected(settings: Generation, verdict: Verdict, twin: Twin) -> Generation:
    fired = verdict.fired
    if checks.BELT in fired and twin.belt:  # The hand must be quicker to meet the item within reach.
        faster = fired[checks.BELT].values["speed_m_s"] / np.linalg.norm(twin.belt.velocity)
        settings = replace(settings, speed=float(np.clip(settings.speed * np.sqrt(faster), 1, 2)))
    if checks.WIDTH in fired or checks.BRITTLENESS in fired:
        settings = replace(settings, width=1.0)
    return settings
