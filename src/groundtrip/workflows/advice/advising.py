"""Try each change beside the run as it is, and store the ranking with its page and its policies."""

import re
import tempfile
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.diagnose.advice.catalog import SENSES, usual_changes
from groundtrip.diagnose.advice.change import Change
from groundtrip.diagnose.advice.scoring import WORLDS, Tried, gain, pooled, tried
from groundtrip.diagnose.advice.setup import Setup, paced
from groundtrip.errors import GroundtripError
from groundtrip.evaluate.trials import Evaluation
from groundtrip.policy.network import ChunkPolicy
from groundtrip.report.advice import advice_report
from groundtrip.rig.protocols import FINE_WIDTH
from groundtrip.sim.physics import servo
from groundtrip.workflows.advice.retraining import retrained
from groundtrip.workflows.runs.finished import FinishedRun

KIND, REPORT = "advice", "report.html"
BEARABLE = 0.1  # The success that a worse sensor may lose, or that a needless one may bring.
ONE_SIDED = 1.73  # Deviations to a 95% bound.


@dataclass(frozen=True)
class Advising:
    """Settings of `advise`."""

    changes: tuple[Change, ...] = ()  # Beside the usual ones. One of the same name takes its place.
    only: tuple[str, ...] = ()  # Names or kinds of changes. `*` stands for any text.
    trials: int = 200
    spread: float | None = None  # By default the run's own.
    seed: int = 0


def advise(
    run: Path | str | FinishedRun,
    out: Path | str,
    settings: Advising | None = None,
    *,
    executor: Executor | None = None,
) -> dict[str, Any]:
    """Rank changes to the senses, the bench and the controller by the success that they gain in the run's twin."""
    out, settings = Path(out), settings or Advising()
    if settings.trials < WORLDS:
        raise GroundtripError(f"--trials must be at least {WORLDS}, to tell anything.")
    run = run if isinstance(run, FinishedRun) else FinishedRun.open(Path(run))
    storage.check_output(out, KIND, run.path)
    setup = Setup(run.twin.narrowed(FINE_WIDTH), run.task, run.policy)
    changes = _chosen(setup, settings)
    spread = run.generation.settings.spread if settings.spread is None else settings.spread
    trials = _Trials(Evaluation(settings.trials, spread, seed=2**33 + settings.seed), executor)

    with tempfile.TemporaryDirectory() as scratch:
        baselines, taught = retrained(
            run, setup, [one for one in changes if one.needs_training], Path(scratch), executor
        )
    setups = {change: replace(setup, policy=taught.get(change, setup.policy)).changed(change) for change in changes}
    as_it_is = trials.of("the run's policy", setup)
    repeats = [
        as_it_is if one is run.policy else trials.of("a retrained policy", replace(setup, policy=one))
        for one in baselines
    ]
    as_retrained, training_noise = pooled(repeats) if repeats else (as_it_is, 0.0)
    rows: list[dict[str, Any]] = []
    for number, (change, changed) in enumerate(setups.items()):
        after = trials.of(f"change {number + 1} of {len(changes)}", changed)
        before, noise = (as_retrained, training_noise) if change in taught else (as_it_is, 0.0)
        row = {
            **_about(change, number, setup, changed),
            **gain(after, before, len(changes), noise),
        }
        added = [setup.channel_of(name) for name in change.add] if row["verdict"] == "helps" else []
        rows.append(row | {"tolerates": trials.tolerances(changed, after, added)})
    summary = {
        "evidence": "twin",
        "trials": settings.trials,
        "worlds": len(as_it_is.by_world),
        "success": as_it_is.successes.mean(),
        "spread": as_it_is.spread,
        "costs": as_it_is.costs,
        "tolerates": {} if settings.only else trials.tolerances(setup, as_it_is, [*setup.channels, *setup.cameras]),
        "senses": _about_senses(rows),
        "changes": sorted(rows, key=lambda row: -row["gain"]),
    }
    page = advice_report(summary, setup, {change.name: changed for change, changed in setups.items()})
    policies = {row["policy"]: changed.policy for row, changed in zip(rows, setups.values(), strict=True)}
    policies |= {f"policies/retrained-{number}": policy for number, policy in enumerate(baselines)}
    _save(out, summary, page, {name: policy for name, policy in policies.items() if name})
    return storage.plain({**summary, "out": out, "report": out / REPORT})


def _chosen(setup: Setup, settings: Advising) -> list[Change]:
    offered = {change.name: change for change in (*usual_changes(setup), *settings.changes)}
    chosen = {} if settings.only else offered
    for pattern in settings.only:
        named = {
            name: one for name, one in offered.items() if pattern in (name, one.kind) or fnmatchcase(name, pattern)
        }
        if not named:
            raise GroundtripError(
                f"--only {pattern!r:.60} names no change. Choose sense, bench or controller, or from {list(offered)}."
            )
        chosen = chosen | named
    for change in chosen.values():
        setup.check(change)
    return list(chosen.values())


@dataclass(frozen=True)
class _Trials:
    settings: Evaluation
    executor: Executor | None

    def of(self, name: str, setup: Setup) -> Tried:
        return tried(name, setup, self.settings, self.executor)

    def tolerances(self, setup: Setup, usual: Tried, channels: Sequence[str]) -> dict[str, dict[str, str | None]]:
        """By channel and by fault, the worst that was tried and is borne, on half of the trials."""
        briefly = replace(self, settings=replace(self.settings, trials=self.settings.trials // 2))
        least = usual.successes[: briefly.settings.trials].mean() - BEARABLE
        known = {*setup.cameras, *(sense.name for sense in setup.twin.senses)}
        found: dict[str, dict[str, str | None]] = {channel: {} for channel in channels if channel in known}
        for channel, borne in found.items():
            for fault, ladder in setup.degraded(channel).items():
                borne[fault] = None
                for level, worse in ladder:
                    if briefly.of(f"more {fault}", worse).successes.mean() < least:
                        break
                    borne[fault] = level
        return found


def _about(change: Change, number: int, setup: Setup, changed: Setup) -> dict[str, Any]:
    has_policy = change.needs_training or change.rate != 1 or change.speed != 1
    folder = f"policies/{number + 1}-{'-'.join(re.findall('[a-z0-9]+', change.name.lower()))[:40]}"
    return {
        "name": change.name,
        "kind": change.kind,
        "change": change.settings,
        "retrained": change.needs_training,
        "policy": folder if has_policy else None,
        "settings": _settings(change, setup, changed),
    }


def _settings(change: Change, setup: Setup, changed: Setup) -> dict[str, Any]:
    """What to set on the robot, in the units that it is set in."""
    twin, shape, settings = changed.twin, paced(setup.policy, change).network.shape, dict[str, Any]()
    if change.gains != 1:
        gains = {twin.robot.joints[joint]: twin.servos[servo.KP, joint] for joint in twin.robot.scored}
        settings |= {"position_gain_factor": change.gains, "kp_nm_per_rad": gains}
    if change.rate != 1:
        settings |= {"frames_between_looks": shape.executed, "looks_per_s": twin.fps / shape.executed}
    if change.speed != 1:
        settings["speed_factor"] = change.speed
    if change.delay:
        settings["delay_ms"] = 1000 * twin.servos[servo.DELAY, twin.robot.scored].mean()
    return settings


def _about_senses(rows: Sequence[dict[str, Any]]) -> dict[str, str]:
    """Whether the task needs each sense that was added or removed."""
    by_name, found = {row["name"]: row for row in rows}, {}
    for sense, (verb, sign) in product((*SENSES, "history"), (("add", 1), ("remove", -1))):
        if row := by_name.get(f"{verb} {sense}"):
            at_most = min(sign * row["gain"] + ONE_SIDED * row["deviation"], max(sign * row["low"], sign * row["high"]))
            is_needed = row["verdict"] != "no difference" and sign * row["gain"] > 0
            found[sense] = "needed" if is_needed else "not needed" if at_most < BEARABLE else "undecided"
    return found


def _save(out: Path, summary: dict[str, Any], page: str, policies: dict[str, ChunkPolicy]) -> None:
    with storage.new_folder(out, KIND) as (staged, manifest):
        manifest |= summary
        (staged / REPORT).write_text(page, encoding="utf-8")
        for name, policy in policies.items():
            policy.save(staged / name)
