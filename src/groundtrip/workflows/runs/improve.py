"""One round of the deployment loop: diagnose, refit, generate where it failed, retrain, and compare."""

import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from groundtrip import storage
from groundtrip.behavior.aiming import FailureFocusedTask
from groundtrip.behavior.generate import Generation
from groundtrip.behavior.limits import Limits
from groundtrip.behavior.videos import Videos
from groundtrip.data.episode import OBJECTS, Recording
from groundtrip.data.formats.lerobot.reader import read_lerobot
from groundtrip.diagnose.reenact import starts_of
from groundtrip.diagnose.verdict import LEAST_ROLLOUTS
from groundtrip.errors import GroundtripError
from groundtrip.evaluate.trials import Evaluation, evaluate_policies
from groundtrip.policy.network import ChunkPolicy
from groundtrip.policy.settings import Training
from groundtrip.reconstruct.scene import Scene
from groundtrip.sim.task import Task
from groundtrip.sim.twin import OBJECT_PRIORS, Twin
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.workflows.generation import generate_demos
from groundtrip.workflows.rigs import twin_and_task
from groundtrip.workflows.runs.diagnosis import SHORTEST_S, diagnose_run
from groundtrip.workflows.runs.finished import FinishedRun
from groundtrip.workflows.runs.run import RunSettings, finish
from groundtrip.workflows.runs.run_folder import open_run
from groundtrip.workflows.tasks import BehaviorName, TaskFile
from groundtrip.workflows.training import train
from groundtrip.world.fit import fit_summary
from groundtrip.world.refit import refit
from groundtrip.world.servos.lags import reaimed

REFITTED = {"loop latency", "servos", "belt", "tracker latency", "tracker offset"}  # The checks that a refit answers.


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
    before, out = run if isinstance(run, FinishedRun) else FinishedRun.open(Path(run)), Path(out)
    storage.check_apart(out, before.path, *(Path(one.path) for one in (rollouts, before.real) if one.path))
    before.twin.check_leak(rollouts)
    every, evaluation = (
        before.twin.episodes_of(rollouts),
        Evaluation(trials, before.generation["settings"]["spread"], seed=seed),
    )
    whole = [k for k, episode in enumerate(every) if len(episode) >= SHORTEST_S * before.twin.fps]
    if len(whole) < LEAST_ROLLOUTS:
        raise GroundtripError(f"A round needs {LEAST_ROLLOUTS} rollouts of {SHORTEST_S:g} s or more. Record about 20.")
    deployed, stages = [every[k] for k in whole], before.manifest["stages"]
    failed = [every[k] for k in whole if outcomes is not None and not outcomes[k] and OBJECTS in every[k].extras]
    training = Training(**{**before.policy.record["saw"]["settings"], "seed": seed, "choose_share": False})
    training = replace(training, steps=training.steps if steps is None else steps)
    _generation(before, {"checks": []}, count, seed)  # Refuse a bad count before any long work.

    with open_run(out) as folder:
        parent = storage.digest(before.path / "policy")
        if folder.has_stages and folder.noted("improves") != parent:
            raise GroundtripError(f"{out} holds another run. Choose another --out: every round keeps its own.")
        rounds = [*before.manifest.get("rounds", []), rollouts.provenance()]
        source = {"name": str(Path(before.real.path).resolve()), "episodes": before.twin.record["episode_digests"]}
        folder.note(
            improves=parent,
            rounds=rounds,
            source=source,
            task=TaskFile.read(before.task_file) if before.task_file else before.manifest["task"],
        )
        folder.stage("inspect", [parent, rounds[-1]["sha256"], outcomes], [], lambda: stages["inspect"]["summary"])

        def diagnose_stage() -> dict[str, Any]:
            (found := diagnose_run(before, rollouts, outcomes)).save(out / "diagnosis.html")
            return found.summary

        found = folder.stage("diagnose", None, ["diagnosis.html"], diagnose_stage)
        fired = {check["name"] for check in found["checks"] if check["fires"]}
        # Once the world has changed, the real demos describe another one. They still show how to move.
        stale = bool(before.twin.record.get("demos_stale") or fired & REFITTED)

        def fit_stage() -> dict[str, Any]:
            earlier = [] if stale else before.twin.episodes_of(before.real)
            twin = refit(before.twin, deployed, earlier, "belt" in fired, seed)
            ranges = dict(OBJECT_PRIORS) if "width" in fired else twin.ranges
            replace(
                twin,
                ranges=ranges,
                record={**twin.record, "demos_stale": stale, "rounds": rounds, "scored_on": rollouts.origin},
            ).save(out / "twin")
            return fit_summary(Twin.load(out / "twin"))

        folder.stage("fit", seed, ["twin"], fit_stage)
        if before.control:
            folder.stage(
                "reconstruct",
                None,
                ["scene"],
                lambda: _copy(before.path / "scene", out / "scene", stages["reconstruct"]["summary"]),
            )
        twin, task = twin_and_task(out, before.task_file)
        settings = _generation(before, found, count, seed)

        def generate_stage() -> dict[str, Any]:
            sources, scene = before.real, Scene.load(out / "scene") if before.control else None
            if twin.record["servos_fitted"] and (stale or not before.twin.record["servos_fitted"]):
                moved = (twin.joint_map.recorded(reaimed(twin, episode)) for episode in twin.episodes_of(sources))
                sources = replace(sources, episodes=tuple(moved))
            sources = replace(sources, made_from=(before.real.provenance(), *rounds))
            aimed = cast(Task, FailureFocusedTask(task, starts_of(twin, task, failed)))
            human = before.control and ("behavior" in found["causes"] or before.generation["behavior"] == "human")
            videos = Videos(**before.generation.get("videos", {}))
            restyle = bool(stages["generate"]["summary"]["restyling"])
            name: BehaviorName = "human" if human else "planner"
            summary = generate_demos(
                sources, twin, aimed, scene, out / "sim", name, settings, videos, restyle, executor
            )
            return {**summary, "aimed_at_failures": len(failed)}

        folder.stage(
            "generate", [settings, before.task_file and storage.digest(before.task_file)], ["sim"], generate_stage
        )

        def train_stage() -> dict[str, Any]:
            real = before.real if before.control and not stale else None
            (policy := train(real, [read_lerobot(out / "sim")], training, twin=twin, slots=task.slots)).save(
                out / "policy"
            )
            if before.control:
                before.control.save(out / "policy_real_only")
            return {key: value for key, value in policy.record.items() if key != "saw"}

        folder.stage("train", training, ["policy", *(["policy_real_only"] if before.control else [])], train_stage)

        def evaluate_stage() -> dict[str, Any]:
            policies = {"after": ChunkPolicy.load(out), "before": before.policy}
            done = evaluate_policies(policies, partial(TwinRig, twin, task), task, evaluation, executor=executor)
            done.save(out / "trials.csv")
            return {**done.summary(), "spread_m": evaluation.spread}

        folder.stage("evaluate", evaluation, ["trials.csv"], evaluate_stage)
        return finish(folder, before.real, task, RunSettings(evaluation=evaluation))


def _generation(before: FinishedRun, found: Mapping[str, Any], count: int | None, seed: int) -> Generation:
    stored, fired = before.generation["settings"], {c["name"]: c["values"] for c in found["checks"] if c["fires"]}
    limits = Limits(stored["limits"]["tool_speed"], tuple(map(tuple, stored["limits"]["keep_out"])))
    settings = Generation(
        **{**stored, "limits": limits, "count": stored["count"] if count is None else count, "seed": seed}
    )
    if "belt" in fired and before.twin.belt:  # The hand must be quicker to meet the item within reach.
        faster = fired["belt"]["speed_m_s"] / np.linalg.norm(before.twin.belt.velocity)
        settings = replace(settings, speed=float(np.clip(settings.speed * np.sqrt(faster), 1, 2)))
    return replace(settings, width=1.0) if {"width", "brittleness"} & set(fired) else settings


def _copy(source: Path, folder: Path, summary: Any) -> Any:
    with storage.new_folder(folder, "scene") as (staged, manifest):
        shutil.copy(source / "preview.html", staged)
        manifest["scene"] = Scene.load(source)
    return summary
