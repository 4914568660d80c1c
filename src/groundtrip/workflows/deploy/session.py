"""Trials on a robot: blind, in random order, saved one by one, and resumed where they stopped."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip import storage
from groundtrip.adapters.foreign import Function, FunctionPolicy
from groundtrip.adapters.preflight import check_picture_shapes
from groundtrip.arrays import stream
from groundtrip.data.episode import STATE
from groundtrip.errors import GroundtripError
from groundtrip.evaluate.trials import Evaluation, as_policies, draw_scenarios, summarize_rows
from groundtrip.rig.inputs import PolicyInputs
from groundtrip.rig.protocols import Policy
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.rig.translation import for_rig
from groundtrip.stats.sequential import boundary
from groundtrip.workflows.deploy.journal import journal_of, stored_episodes, stored_rows
from groundtrip.workflows.deploy.robot_trial import TRIED_AGAIN, PlannedTrial, run_trial
from groundtrip.workflows.deploy.robots import RobotSetup
from groundtrip.workflows.deploy.rollouts import rollout_folders, save_rollouts
from groundtrip.workflows.deploy.session_sheet import Row, SessionSheet


def dry_run(policies: Mapping[str, Policy | Function], setup: RobotSetup, out: Path | None) -> dict[str, Any]:
    """Read the robot and ask each policy for its first commands. Nothing is sent."""
    ready = as_policies(policies, setup.rig, setup.prompt)
    journal = journal_of(out or Path("trials.csv"))
    with storage.locked(journal, "session"), setup.connected(journal) as preflight:
        first_commands = _probe(ready, setup)
    return {"evidence": setup.rig.evidence, "dry_run": True, "preflight": preflight, "first_commands": first_commands}


def _probe(policies: Mapping[str, Policy], setup: RobotSetup) -> dict[str, Any]:
    """Each policy's answer to the live cameras, as if the arm were at its start pose."""
    rig = setup.rig
    answers = {}
    for name, policy in policies.items():
        if isinstance(policy, FunctionPolicy):
            check_picture_shapes(rig, policy.picture_sizes)
        translated = for_rig(policy, rig)
        translated.reset([Scenario(setup.twin.home, ())])
        inputs = PolicyInputs(rig, translated)
        inputs.record({**rig.read(), STATE: setup.twin.home[None]})
        began = time.perf_counter()
        chunk = translated.act(inputs.latest())
        if not np.isfinite(chunk).all():
            raise GroundtripError(f"The policy {name} gives commands that are not numbers. Train it again.")
        answers[name] = {
            "command": rig.wiring.device_map.to_robot(chunk[0, 0]),
            "inference_ms": 1000 * (time.perf_counter() - began),
        }
    return answers


def run_session(
    policies: Mapping[str, Policy | Function],
    identities: Mapping[str, Any],
    setup: RobotSetup,
    out: Path,
    settings: Evaluation,
    stop_early: bool = False,
    paths: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """`identities` tell each policy from any other, so that a session cannot be resumed with different ones.

    Sessions of the first release know some checkpoints only by their `paths`.
    """
    rig = setup.rig
    folder = journal_of(out)
    budget = settings.trials if stop_early else None
    if settings.disturb or settings.delay:
        raise GroundtripError("--disturb and --delay are simulated. Leave them out on a robot.")
    if budget and boundary(budget) and len(policies) < 2:
        raise GroundtripError("--stop-early compares policies. Name at least two.")
    ready = as_policies(policies, rig, setup.prompt)
    datasets = rollout_folders(out, policies)
    scenarios = draw_scenarios(setup.task, settings, rig.grippers)
    trials = _in_random_order(sorted(ready), scenarios, settings.seed)
    plan = storage.key_form(
        [dict(sorted(identities.items())), scenarios[0], settings.spread, budget, rig.evidence, setup.seconds]
    )
    with storage.locked(folder, "session") as manifest:
        if rows := stored_rows(folder):
            _check_same_plan(folder, manifest.get("plan"), plan, paths or {}, setup)
        _check_nothing_is_lost(rows, trials, out, datasets)
        redone = manifest.get("redone", 0)
        storage.write_manifest(folder, "session", plan=plan, redone=redone)
        rows = _update_sheet(out)
        try:
            if _due(rows, trials, len(ready), budget):
                with setup.connected(folder):
                    _probe(ready, setup)
                    setup.warn()
                    while _due(rows, trials, len(ready), budget):
                        trial = trials[len(rows)]
                        setup.console.say(f"Trial {trial.number + 1} of at most {len(trials)}")
                        run_trial(setup, for_rig(ready[trial.policy_name], rig), trial, folder)
                        rows = _update_sheet(out)
        except TRIED_AGAIN:
            storage.write_manifest(folder, "session", plan=plan, redone=redone + rig.in_trial)
            raise
        finally:
            rows = _update_sheet(out)
            for name, dataset in datasets.items():
                _save_dataset(dataset, folder, setup, rows, name, identities[name])
    timing = {
        "loop_hz": np.median([row["loop_hz"] for row in rows]),
        "slowest_frame_ms": max(row["slowest_frame_ms"] for row in rows),
        "fps": rig.fps,
    }
    return {
        **summarize_rows(rows, budget),
        "spread_m": settings.spread,
        "rollouts": datasets,
        "redone": redone,
        "timing": timing,
    }


def _check_same_plan(folder: Path, stored: Any, plan: list[Any], paths: Mapping[str, str], setup: RobotSetup) -> None:
    """A checkpoint that the session knows only by its path is taken on trust, once: its hash is stored next."""
    identities, *settings = plan
    known = stored[0] if isinstance(stored, list) and stored and isinstance(stored[0], dict) else {}
    unhashed = {name: path for name, path in paths.items() if known.get(name) == path != identities[name]}
    if stored != [identities | unhashed, *settings]:
        raise GroundtripError(f"{folder} holds trials of other policies or settings. Choose another --out.")
    for path in unhashed.values():
        setup.console.say(
            f"Warning: {folder} holds no hash of the weights in {path}. "
            "If they have changed since its first trial, stop and choose another --out."
        )


def _in_random_order(names: Sequence[str], scenarios: Sequence[Scenario], seed: int) -> list[PlannedTrial]:
    """Every policy runs one scenario before any runs the next."""
    trials: list[PlannedTrial] = []
    for number, scenario in enumerate(scenarios):
        for k in stream(seed, "order", number).permutation(len(names)):
            trials.append(PlannedTrial(len(trials), names[k], number, scenario))
    return trials


def _check_nothing_is_lost(
    rows: Sequence[Row], trials: Sequence[PlannedTrial], out: Path, datasets: Mapping[str, Path]
) -> None:
    """The rollouts are rebuilt from the session's folder, so neither they nor the sheet may hold more than it does."""
    if not rows and out.exists() and out.stat().st_size:
        raise GroundtripError(f"{out} holds other trials. Choose another --out.")
    sheet = SessionSheet(out)
    if any(sheet.has(trial.policy_name, trial.scenario_number) for trial in trials[len(rows) :]):
        raise GroundtripError(
            f"{out} holds trials that {journal_of(out)} lacks. Restore that folder, or choose another --out."
        )
    for name, dataset in datasets.items():
        if storage.kind_of(dataset) == "dataset":
            episodes = len(storage.read_json(dataset / storage.MANIFEST).get("outcomes", [None]))
            if episodes > sum(row["policy"] == name for row in rows):
                raise GroundtripError(f"{dataset} holds rollouts of other trials. Move it, or choose another --out.")


def _due(rows: Sequence[Row], trials: Sequence[PlannedTrial], policies: int, budget: int | None) -> bool:
    if budget and rows and not len(rows) % policies:
        return any(pair["sequential"]["verdict"] == "continue" for pair in summarize_rows(rows, budget)["pairs"])
    return len(rows) < len(trials)


def _update_sheet(out: Path) -> list[Row]:
    """Add the trials that the sheet lacks. Returns all trials, with the outcomes that have been put right in it."""
    rows = stored_rows(journal_of(out))
    sheet = SessionSheet(out)
    sheet.add(rows)
    return [sheet.corrected(row) for row in rows]


def _save_dataset(
    dataset: Path, journal: Path, setup: RobotSetup, rows: Sequence[Row], name: str, identity: str
) -> None:
    rig = setup.rig
    numbers = [number for number, row in enumerate(rows) if row["policy"] == name]
    if not numbers:
        return
    outcomes = [Outcome(bool(rows[number]["success"]), rows[number]["failure"] or None) for number in numbers]
    episodes = stored_episodes(journal, numbers, list(rig.cameras))
    shapes = rig.device.observation_features
    sizes = {camera: (shapes[key][1], shapes[key][0]) for camera, key in rig.cameras.items()}
    save_rollouts(dataset, rig, episodes, outcomes, identity, setup.prompt or None, sizes)
