"""Run policies on the same fresh scenarios, and count."""

import csv
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from groundtrip import progress, storage
from groundtrip.adapters.foreign import Function, FunctionPolicy
from groundtrip.arrays import stream
from groundtrip.counts import check_count
from groundtrip.data.formats.sheets import Tally
from groundtrip.data.formats.tables import as_cell
from groundtrip.errors import GroundtripError
from groundtrip.evaluate.comparison import summarize
from groundtrip.parallel import batches, ordered
from groundtrip.rig.loop import Rollout, check_channels, rollout
from groundtrip.rig.protocols import Costly, Policy, Rig, TakesText
from groundtrip.rig.scenario import Scenario
from groundtrip.rig.translation import for_rig
from groundtrip.sim.sensors.builtin import QPOS
from groundtrip.sim.takes import Take, Takes
from groundtrip.sim.task import Task, check_spread, with_defaults
from groundtrip.tasks.carry.mishaps import EXTRA_SECONDS, disturbed, mishaps_of

COLUMNS = ("policy", "scenario", "slice", "success", "failure", "placing_error_mm", "evidence")
MARKER = ",".join(COLUMNS).encode()


@dataclass(frozen=True)
class Evaluation:
    """How many trials to run, and how widely their starts vary."""

    trials: int = 400  # For each policy: half inside the demonstrated region, half outside.
    spread: float = 0.03  # How far outside.
    disturb: bool = False  # A mishap in every trial.
    seed: int = 0
    delay: float = 0.0  # Seconds that each inference takes. The arm waits meanwhile.

    def __post_init__(self) -> None:
        check_spread(self.spread)
        if not 0 <= self.delay <= 5:
            raise GroundtripError(f"--delay is in seconds, from 0 to 5, not {self.delay}.")
        check_count("--trials", self.trials)


@dataclass(frozen=True, eq=False)
class Trials:
    rollouts: Mapping[str, Sequence[Rollout]]  # By policy, in the scenarios' order.
    evidence: str  # "twin", "stand-in" or "real".

    def summary(self) -> dict[str, Any]:
        return summarize_rows(self._rows())

    def save(self, path: Path) -> None:
        write_rows(path, self._rows())

    def takes(self, *policies: str) -> Takes:
        """Of those policies, or of all. The rig must have recorded its poses."""
        takes = Takes()
        for name in policies or self.rollouts:
            for number, result in enumerate(self.rollouts[name]):
                failure = None if result.outcome.success else result.outcome.failure or "failed"
                takes.add(Take(name, number, failure), result.scenario, result.episode.extras[QPOS])
        return takes

    def _rows(self) -> list[dict[str, Any]]:
        return [
            row_of(name, number, result, self.evidence)
            for name, results in self.rollouts.items()
            for number, result in enumerate(results)
        ]


def row_of(policy: str, number: int, result: Rollout, evidence: str) -> dict[str, Any]:
    outcome = result.outcome
    failure = "" if outcome.success else outcome.failure or "failed"
    error = f"{1000 * outcome.error:.1f}".replace("nan", "")
    values = (policy, number, result.scenario.slice, int(outcome.success), failure, error, evidence)
    return dict(zip(COLUMNS, values, strict=True))


def summarize_rows(rows: Sequence[Mapping[str, Any]], budget: int | None = None) -> dict[str, Any]:
    tallies = [
        Tally(
            row["policy"],
            row["success"],
            slice=row["slice"],
            scenario=str(row["scenario"]),
            evidence=row["evidence"],
            score=row.get("score"),
            failure=row["failure"],
        )
        for row in rows
    ]
    return summarize(tallies, budget)


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    check_sheet_replaceable(path)
    with storage.new_file(path, MARKER) as staged, staged.open("w", newline="", encoding="utf-8") as file:
        sheet = csv.writer(file)
        sheet.writerow(rows[0])
        sheet.writerows(map(as_cell, row.values()) for row in rows)


def check_sheet_replaceable(path: Path) -> None:
    """Only simulated trials, with nothing added to them, can be made again."""
    storage.check_file(path, MARKER)
    if not path.exists() or not path.stat().st_size:
        return
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        header, *rows = filter(any, csv.reader(file))
    if "loop_hz" in header or any(row[-1] == "real" for row in rows):
        raise GroundtripError(f"{path} holds trials on a robot, which cannot be made again. Choose another --out.")
    if tuple(header) != COLUMNS or any(len(row) != len(COLUMNS) or not row[1].isdigit() for row in rows):
        raise GroundtripError(f"{path} has columns or rows that were added to it. Move it, or choose another --out.")


def draw_scenarios(task: Task, settings: Evaluation, grippers: Sequence[int]) -> list[Scenario]:
    """From a random stream of their own, so that no generated demo has seen them."""
    scenarios = []
    for number in range(settings.trials):
        rng = stream(settings.seed, "evaluate", number)
        spread = 0.0 if number % 2 else settings.spread
        for _ in range(100):
            scenario = task.draw(rng, spread)
            if not spread or scenario.slice != "inside":
                break
        text = None if with_defaults(task).text else scenario.text
        scenario = replace(scenario, seed=int(rng.integers(2**31)), text=text)
        scenarios.append(disturbed(scenario, rng, grippers) if settings.disturb else scenario)
    return scenarios


def evaluate_policies(
    policies: Mapping[str, Policy | Function],
    make_rig: Callable[[], Rig],
    task: Task,
    settings: Evaluation | None = None,
    *,
    executor: Executor | None = None,
) -> Trials:
    """Each batch of trials gets a rig and a shallow copy of the policy to itself.

    A plain function is a policy too: it gets one observation in the robot's own units, and returns commands in them.
    """
    settings = settings or Evaluation()
    rig = make_rig()
    ready = as_policies(policies, rig, with_defaults(task).text or "")
    scenarios = draw_scenarios(task, settings, rig.grippers)
    frames = round((task.seconds + EXTRA_SECONDS * settings.disturb) * rig.fps)
    delay = round(settings.delay * rig.fps)
    rollouts: dict[str, list[Rollout]] = {name: [] for name in policies}
    for name, policy in ready.items():
        alone = getattr(policy, "alone", False)
        size = 1 if alone else policy.batch if isinstance(policy, Costly) else 50
        jobs = [(make_rig, policy, part, frames, delay) for part in batches(scenarios, size)]
        label = f"Evaluating {name} on the {rig.evidence}"
        progress.advance(label, 0, len(scenarios))
        for batch in ordered(_run, jobs, None if alone else executor):
            rollouts[name] += batch
            progress.advance(label, len(rollouts[name]), len(scenarios))
    return Trials(rollouts, rig.evidence)


def as_policies(policies: Mapping[str, Policy | Function], rig: Rig, prompt: str = "") -> dict[str, Policy]:
    """Each as a policy that can run on this rig. `prompt` is the task's text for scenarios that have none."""
    ready = {
        name: cast(Policy, policy) if hasattr(policy, "act") else FunctionPolicy(policy, name, rig, prompt)
        for name, policy in policies.items()
    }
    ready |= {name: policy.told(prompt) for name, policy in ready.items() if prompt and isinstance(policy, TakesText)}
    for policy in ready.values():
        check_channels(rig, for_rig(policy, rig))
    return ready


def _run(work: tuple[Callable[[], Rig], Policy, Sequence[Scenario], int, int]) -> list[Rollout]:
    make_rig, policy, scenarios, frames, delay = work
    rig = make_rig()
    return rollout(rig, for_rig(policy, rig), scenarios, frames, delay=delay, mishaps=mishaps_of(rig, scenarios))
