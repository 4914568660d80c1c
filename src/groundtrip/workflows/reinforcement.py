"""Reinforce a policy in a twin, try it on fresh trials, and keep it only if its success is honest."""

import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip import storage
from groundtrip.behavior.generate import Generation, generate
from groundtrip.behavior.videos import Videos
from groundtrip.data.formats.lerobot.reader import read_lerobot
from groundtrip.devices import uses_warp
from groundtrip.errors import GroundtripError
from groundtrip.evaluate.trials import Evaluation, Trials, evaluate_policies
from groundtrip.policy.gait import Gait
from groundtrip.policy.network import SIMULATION_ONLY, ChunkPolicy
from groundtrip.policy.reinforcement.exploits import EXPLOITS, Strain, without_exploit
from groundtrip.policy.reinforcement.finishing import median_seconds
from groundtrip.policy.reinforcement.handling import Handling
from groundtrip.policy.reinforcement.lesson import Lesson, untaught
from groundtrip.policy.reinforcement.settings import Reinforcement
from groundtrip.policy.reinforcement.walking import Walking
from groundtrip.report.reinforcement import TITLE, reinforcement_report
from groundtrip.rig.protocols import FINE_WIDTH, Policy
from groundtrip.rig.scenario import COMMAND
from groundtrip.sim.robots.legs import is_legged
from groundtrip.sim.task import Task, check_spread, unwrapped
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.tasks.carry.pick_place import PickAndPlace
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.walk import SIDEWAYS, Walk
from groundtrip.workflows.training import train

REPORT = "report.html"
MOST_EXPLOITED = 0.1  # Of the trials that would count as successes.
TAUGHT_DEMOS = 250  # That a camera policy learns from.


def reinforce(
    twin: Twin,
    task: Task,
    out: Path | str,
    policy: ChunkPolicy | None = None,
    settings: Reinforcement | None = None,
    *,
    executor: Executor | None = None,
    task_file: Path | None = None,
) -> dict[str, Any]:
    """Learn a correction to `policy`, or without one a new policy, and store it in `out` with a report.

    A legged twin learns a gait. A checkpoint stands beside `out` until the policy does, and a second call resumes it,
    unless the inputs have changed, or the `task_file` that the task came from.
    """
    if not find_spec("rsl_rl"):
        raise GroundtripError("reinforce needs rsl-rl-lib. In Groundtrip's folder, run: pip install '.[rl]'")
    from groundtrip.policy.reinforcement.exporting import as_onnx
    from groundtrip.policy.reinforcement.rounds import KIND, Checkpoint, learned

    out, settings = Path(out), settings or Reinforcement()
    check_spread(settings.spread)
    clone = None if settings.from_scratch else policy
    twin = twin.narrowed(FINE_WIDTH)
    lesson = _lesson(twin.widened(settings.width), task, clone, settings)
    checkpoint = Checkpoint(_beside(out, KIND), _key(twin, task, task_file, clone, settings))
    storage.check_replaceable(out, "policy")
    storage.check_replaceable(checkpoint.folder, KIND)

    network, rounds = learned(lesson, settings, checkpoint, executor)
    taught = lesson.policy(network)
    tried = partial(_tried, twin, task, clone or lesson.policy(untaught(lesson)), settings, executor)
    trials = tried(taught)
    if isinstance(taught, ChunkPolicy) and not clone:
        taught.record = {"cameras": [], "simulation_only": True, "note": SIMULATION_ONLY}
        if twin.views and not _refusal(_scores(twin, trials)["after"], len(rounds)):
            taught = _through_cameras(twin, task, taught, settings, executor)
            trials = tried(taught)

    scores = _scores(twin, trials)
    summary = {
        **scores,
        "learned": "gait" if isinstance(taught, Gait) else "correction" if clone else "policy",
        "rounds": len(rounds),
        "simulated_s": sum(one.frames for one in rounds) / twin.fps,
        "reads": list(taught.needs),
        "physics": "warp" if uses_warp(settings.physics) else "cpu",
        "refused": _refusal(scores["after"], len(rounds)),
        "settings": settings,
    }
    page = reinforcement_report(summary, rounds, lesson.score_name, TwinRig(twin, task), trials.rollouts["after"])
    if summary["refused"]:
        with storage.new_file(_beside(out, REPORT), f"<title>{TITLE}</title>".encode()) as staged:
            staged.write_text(page, encoding="utf-8")
        raise GroundtripError(f"{summary['refused']} No policy is saved; {_beside(out, REPORT)} shows the trials.")

    taught.record = {**taught.record, "reinforced": summary, "curve": [(one.reward, one.score) for one in rounds]}
    exported = {"gait.onnx": as_onnx(network, taught.shape)} if isinstance(taught, Gait) else {}
    taught.save(out, {REPORT: page.encode(), **exported})
    storage.remove(checkpoint.folder)
    return storage.plain({**summary, "report": out / REPORT})


def _lesson(twin: Twin, task: Task, clone: ChunkPolicy | None, settings: Reinforcement) -> Lesson:
    if not twin.robot.free_base and is_legged(twin.robot):
        raise GroundtripError("This twin's trunk is still on its stand. Use twin.on_its_feet(), and a task that walks.")
    if not twin.robot.free_base:
        if clone and clone.correction:
            raise GroundtripError("The policy is already reinforced. Start from the run's own, with more --rounds.")
        return Handling(twin, task, clone, settings)
    if clone:
        raise GroundtripError("A gait is learned from scratch, and corrects no policy. Leave out --policy.")
    inner, command = unwrapped(task), np.zeros(3)
    if isinstance(inner, StagedTask) and COMMAND in (values := inner.draw(np.random.default_rng(0), 0.0).values):
        command = values[COMMAND]
        inner = Walk(twin.robot, max(1.0, abs(command[0]) * (2 if command[0] < 0 else 1), abs(command[1]) / SIDEWAYS))
    if not isinstance(inner, Walk):
        raise GroundtripError(
            'A legged robot learns to follow a velocity. Leave out --task, or give one stage with move = "base" and a '
            "velocity."
        )
    practice = inner if settings.width else replace(inner, ground=None, payload=0.0)
    return Walking(twin, practice, command, settings.physics)


def _key(twin: Twin, task: Task, task_file: Path | None, clone: ChunkPolicy | None, settings: Reinforcement) -> str:
    """A task may be code, so what it builds, draws and asks for stands for it."""
    rig, inner = TwinRig(twin, task), unwrapped(task)
    scene = [rig.model.body_mass, rig.model.geom_size, task.seconds, task.draw(np.random.default_rng(0), 0.0)]
    goals = (
        inner.description
        if isinstance(inner, StagedTask)
        else inner
        if isinstance(inner, Walk | PickAndPlace)
        else None
    )
    world = [twin.robot.xml, twin.servos, twin.samples, twin.ranges, twin.table, twin.fps, twin.sensor, twin.cameras]
    weights = [float(values.double().sum()) for values in clone.network.state_dict().values()] if clone else None
    chosen = replace(settings, rounds=1, trials=1)  # More of either may be asked for later.
    return storage.key_of(world, scene, goals, task_file and storage.digest(task_file), weights, chosen)


def _through_cameras(
    twin: Twin, task: Task, teacher: ChunkPolicy, settings: Reinforcement, executor: Executor | None
) -> ChunkPolicy:
    """The teacher reads the objects' true places. Its demos train a policy that reads the twin's cameras."""
    demos = Generation(TAUGHT_DEMOS, settings.spread, seed=settings.seed, physics=settings.physics)
    with tempfile.TemporaryDirectory() as folder:
        generate(None, twin, task, teacher, Path(folder) / "demos", demos, videos=Videos(), executor=executor)
        return train(None, [read_lerobot(Path(folder) / "demos")], twin=twin, task=task)


def _tried(
    twin: Twin, task: Task, before: Policy, settings: Reinforcement, executor: Executor | None, after: Policy
) -> Trials:
    """On scenarios that no round has drawn, with exploits counted as failures."""
    make_rig = partial(TwinRig, twin, task, poses=True, sensors=[Strain()])
    fresh = Evaluation(settings.trials, settings.spread, seed=2**32 + settings.seed)
    trials = evaluate_policies({"before": before, "after": after}, make_rig, task, fresh, executor=executor)
    rollouts = {name: [without_exploit(twin, one) for one in results] for name, results in trials.rollouts.items()}
    return replace(trials, rollouts=rollouts)


def _scores(twin: Twin, trials: Trials) -> dict[str, Any]:
    counted = trials.summary()
    scores = {}
    for name, results in trials.rollouts.items():
        errors = [one.outcome.error for one in results if twin.robot.free_base and np.isfinite(one.outcome.error)]
        scores[name] = counted["policies"][name] | {
            "median_s": median_seconds(twin.robot, results, twin.fps),
            "velocity_error_m_s": np.mean(errors) if errors else None,
        }
    return {**scores, "pairs": counted["pairs"], "evidence": trials.evidence}


def _refusal(after: Mapping[str, Any], rounds: int) -> str | None:
    failures: Mapping[str, int] = after["failures"]
    exploited = sum(failures.get(name, 0) for name in EXPLOITS)
    if exploited > MOST_EXPLOITED * (after["successes"] + exploited):
        return (
            f"The policy exploits the simulator in {exploited} trials ({_listed(failures, EXPLOITS)}). "
            "Try a higher --style or --width, or another --seed."
        )
    if not after["successes"]:
        return (
            f"After {rounds} rounds, none of {after['trials']} trials succeeds ({_listed(failures, list(failures))}). "
            "Check the task, or go on from here with more --rounds."
        )
    return None


def _listed(failures: Mapping[str, int], names: Sequence[str]) -> str:
    return ", ".join(f"{name}: {failures[name]}" for name in names if name in failures)


def _beside(out: Path, name: str) -> Path:
    return out.resolve().with_name(f"{out.resolve().name}-{name}")
