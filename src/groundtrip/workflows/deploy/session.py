"""Trials on a robot: blind, in random order, saved one by one, and resumed where they stopped."""

import itertools
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from groundtrip import storage
from groundtrip.adapters.foreign import Function
from groundtrip.adapters.robot_rig import Stopped
from groundtrip.arrays import stream
from groundtrip.data.episode import ACTION, STATE, Episode
from groundtrip.data.formats.lerobot.writer import EpisodeWithVideo
from groundtrip.data.formats.sheets import SheetColumns, read_sheet
from groundtrip.data.formats.video import encode
from groundtrip.errors import GroundtripError
from groundtrip.evaluate.trials import (
    MARKER,
    Evaluation,
    as_policies,
    draw_scenarios,
    row_of,
    summarize_rows,
    write_rows,
)
from groundtrip.rig.loop import Rollout, rollout
from groundtrip.rig.protocols import Policy
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.rig.translation import for_rig
from groundtrip.stats.sequential import boundary
from groundtrip.storage import locked
from groundtrip.workflows.deploy.robots import RobotSetup
from groundtrip.workflows.deploy.rollouts import rollout_folders, save_rollouts


def dry_run(policies: Mapping[str, Policy | Function], setup: RobotSetup, out: Path | None) -> dict[str, Any]:
    """Read the robot and ask each policy for its first commands. Nothing is sent."""
    rig, ready = setup.rig, as_policies(policies, setup.rig, setup.twin.measured.task)
    with (
        locked(_journal(out or Path("trials.csv")), "session"),
        setup.connected(_journal(out or Path("trials.csv"))) as found,
    ):
        return {"evidence": rig.evidence, "dry_run": True, "preflight": found, "first_commands": _probe(ready, setup)}


def _probe(policies: Mapping[str, Policy], setup: RobotSetup) -> dict[str, Any]:
    """Each policy's answer to the live cameras, as if the arm were at its start pose."""
    rig, found = setup.rig, {}
    for name, policy in policies.items():
        own = for_rig(policy, rig)
        own.reset([Scenario(setup.twin.home, ())])
        seen = {**rig.read(), STATE: setup.twin.home[None]}
        seen |= rig.pictures(list(rig.cameras), getattr(own, "full_pictures", False))
        began, chunk = time.perf_counter(), own.act(seen)
        if not np.isfinite(chunk).all():
            raise GroundtripError(f"The policy {name} gives commands that are not numbers. Train it again.")
        found[name] = {
            "command": rig.joint_map.to_robot(chunk[0, 0]),
            "inference_ms": 1000 * (time.perf_counter() - began),
        }
    return found


def run_session(
    policies: Mapping[str, Policy | Function],
    identities: Mapping[str, Any],
    setup: RobotSetup,
    out: Path,
    settings: Evaluation,
    stop_early: bool = False,
) -> dict[str, Any]:
    """`identities` tell each policy from any other, so that a session cannot be resumed with different ones."""
    rig, folder, budget = setup.rig, _journal(out), settings.trials if stop_early else None
    if settings.disturb or settings.delay:
        raise GroundtripError("--disturb and --delay are simulated. Leave them out on a robot.")
    if budget and boundary(budget) and len(policies) < 2:
        raise GroundtripError("--stop-early compares policies. Name at least two.")
    ready, datasets = as_policies(policies, rig, setup.twin.measured.task), rollout_folders(out, policies)
    storage.check_file(out, MARKER)
    scenarios, names = draw_scenarios(setup.task, settings, rig.grippers), sorted(ready)
    order = [
        (n, names[k]) for n in range(len(scenarios)) for k in stream(settings.seed, "order", n).permutation(len(names))
    ]
    plan = storage.key_form(
        [dict(sorted(identities.items())), scenarios[0], settings.spread, budget, rig.evidence, setup.seconds]
    )
    with locked(folder, "session") as manifest:
        if (rows := _rows(folder, out)) and manifest.get("plan") != plan:
            raise GroundtripError(f"{folder} holds trials of other policies or settings. Choose another --out.")
        if not rows and out.exists() and out.stat().st_size:
            raise GroundtripError(f"{out} holds other trials. Choose another --out.")
        redone = manifest.get("redone", 0)
        storage.write_manifest(folder, "session", plan=plan, redone=redone)
        try:
            if _due(rows, order, len(names), budget):
                with setup.connected(folder):
                    _probe(ready, setup)
                    setup.warn()
                    while _due(rows, order, len(names), budget):
                        number, name = order[len(rows)]
                        setup.console.say(f"Trial {len(rows) + 1} of at most {len(order)}")
                        trial = folder / f"trial-{len(rows):06d}"
                        _trial(setup, for_rig(ready[name], rig), name, number, scenarios[number], trial)
                        write_rows(out, rows := _rows(folder, out))
        except Stopped:
            storage.write_manifest(folder, "session", plan=plan, redone=redone + rig.in_trial)
            raise
        finally:
            if rows := _rows(folder, out):
                write_rows(out, rows)
            for name, dataset in datasets.items():
                if own := [k for k, row in enumerate(rows) if row["policy"] == name]:
                    outcomes = [Outcome(bool(rows[k]["success"]), rows[k]["failure"] or None) for k in own]
                    episodes, task = _episodes(folder, own, rig.cameras), setup.twin.measured.task
                    save_rollouts(dataset, rig, episodes, outcomes, identities[name], task, _sizes(setup))
    timing = {
        "loop_hz": np.median([r["loop_hz"] for r in rows]),
        "slowest_frame_ms": max(r["slowest_frame_ms"] for r in rows),
    }
    return {
        **summarize_rows(rows, budget),
        "spread_m": settings.spread,
        "rollouts": datasets,
        "redone": redone,
        "timing": {**timing, "fps": rig.fps},
    }


def _journal(out: Path) -> Path:
    return out.with_name(f"{out.stem}-session")


def _sizes(setup: RobotSetup) -> dict[str, tuple[int, int]]:
    shapes = setup.rig.device.observation_features
    return {name: (shapes[key][1], shapes[key][0]) for name, key in setup.rig.cameras.items()}


def _due(rows: list[dict[str, Any]], order: list[tuple[int, str]], policies: int, budget: int | None) -> bool:
    if budget and rows and not len(rows) % policies:
        return any(pair["sequential"]["verdict"] == "continue" for pair in summarize_rows(rows, budget)["pairs"])
    return len(rows) < len(order)


def _rows(folder: Path, out: Path) -> list[dict[str, Any]]:
    """Of the stored trials, with the outcomes that have been put right in the sheet."""
    rows = [storage.read_json(path / storage.MANIFEST)["row"] for path in sorted(folder.glob("trial-*"))]
    tallies = read_sheet(out, SheetColumns()).tallies if rows and out.exists() and out.stat().st_size else []
    edits = {(one.policy, one.scenario): one.successes for one in tallies}
    for row in rows:
        if (success := edits.get((row["policy"], str(row["scenario"])), row["success"])) != row["success"]:
            row.update(success=success, score=None, failure="" if success else "failed")
    return rows


def _trial(setup: RobotSetup, policy: Policy, name: str, number: int, scenario: Scenario, folder: Path) -> None:
    """A trial that the operator or the policy breaks off is a failure. One that the hardware does is tried again."""
    rig, started = setup.rig, datetime.now(UTC).isoformat(timespec="seconds")
    rig.forget()
    try:
        [done] = rollout(rig, policy, [scenario], round(setup.seconds * rig.fps))
    except (KeyboardInterrupt, GroundtripError) as stop:
        if isinstance(stop, Stopped) or not rig.in_trial:
            raise
        with suppress(Stopped):
            rig.hold()
        frames = np.minimum(range(max(len(rig.sent), 2)), len(rig.seen) - 1)
        channels = {key: np.concatenate([rig.seen[t][key] for t in frames]) for key in rig.seen[0]}
        states, rig.sent = channels.pop(STATE), [*rig.sent, rig.state, rig.state][: len(frames)]
        for camera, shot in rig.pictures(list(rig.cameras), full=True).items():
            rig.footage[camera] = [*rig.footage[camera], *shot, *shot][: len(frames)]
        outcome, setup.console.score_given = Outcome(False, "stopped"), None
        done = Rollout(scenario, Episode(0, np.array(rig.sent), states, channels), np.array(rig.sent), outcome)
        _store(setup, done, name, number, started, folder)
        raise
    _store(setup, done, name, number, started, folder)


def _store(setup: RobotSetup, done: Rollout, name: str, number: int, started: str, folder: Path) -> None:
    rig = setup.rig
    gaps = np.array([b - a for a, b in itertools.pairwise(rig.clock)] or [1 / rig.fps])
    episode = rig.joint_map.recorded(replace(done.episode, action=np.array(rig.sent)))
    row = row_of(name, number, done, rig.evidence) | {
        "score": setup.console.score_given,
        "started": started,
        "seconds": round(float(gaps.sum()), 2),
        "loop_hz": round(1 / float(gaps.mean()), 2),
        "slowest_frame_ms": round(1000 * float(gaps.max()), 1),
        "limited_frames": int((np.abs(np.array(rig.sent) - done.episode.action) > 1e-6).any(axis=1).sum()),
    }
    with storage.new_folder(folder, "session") as (staged, manifest):
        arrays = {
            ACTION: episode.action,
            STATE: episode.state,
            **episode.extras,
            "label.clock": np.cumsum([0, *gaps, *gaps])[: len(episode), None],
        }
        for k, frames in enumerate(rig.footage.values()):
            (staged / f"camera{k}.mp4").write_bytes(encode(frames, round(rig.fps), "h264"))
            arrays[f"sample{k}"] = np.array(frames[::10])[:, ::8, ::8]
        (staged / "rollout.safetensors").write_bytes(
            save({key: np.ascontiguousarray(values) for key, values in arrays.items()})
        )
        manifest["row"] = row


def _episodes(folder: Path, numbers: list[int], cameras: Mapping[str, str]) -> Iterator[Episode | EpisodeWithVideo]:
    for trial in (folder / f"trial-{number:06d}" for number in numbers):
        arrays = storage.read_arrays(trial / "rollout.safetensors", "session")
        samples = {name: arrays.pop(f"sample{k}") for k, name in enumerate(cameras)}
        episode = Episode(0, arrays.pop(ACTION), arrays.pop(STATE), arrays)
        videos = {name: (trial / f"camera{k}.mp4").read_bytes() for k, name in enumerate(cameras)}
        yield EpisodeWithVideo(episode, videos, samples) if cameras else episode
