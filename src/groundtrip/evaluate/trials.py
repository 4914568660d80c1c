"""Run policies on the same fresh scenarios, and count."""

import csv
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from groundtrip import progress, storage
from groundtrip.arrays import stream
from groundtrip.errors import GroundtripError
from groundtrip.parallel import batches, ordered
from groundtrip.rig.disturbances import EXTRA_SECONDS, disturbed
from groundtrip.rig.loop import Rollout, check_channels, rollout
from groundtrip.rig.protocols import Policy, Rig
from groundtrip.rig.scenario import Scenario
from groundtrip.rig.translation import for_rig
from groundtrip.sim.task import Task, check_spread
from groundtrip.stats.intervals import paired_comparisons, rate

COLUMNS = ("policy", "scenario", "slice", "success", "failure", "placing_error_mm", "evidence")
MARKER = ",".join(COLUMNS).encode()


@dataclass(frozen=True)
class Evaluation:
    trials: int = 400  # For each policy: half inside the demonstrated region, half outside.
    spread: float = 0.03  # How far outside.
    disturb: bool = False  # A mishap in every trial.
    seed: int = 0

    def __post_init__(self) -> None:
        check_spread(self.spread)
        if self.trials < 1:
            raise GroundtripError("--trials must be at least 1.")


@dataclass(frozen=True, eq=False)
class Trials:
    rollouts: Mapping[str, Sequence[Rollout]]  # By policy, in the scenarios' order.
    evidence: str  # "twin" or "stand-in". Neither is a real robot.

    def summary(self) -> dict[str, Any]:
        def score(rollouts: Sequence[Rollout]) -> dict[str, Any]:
            slices = {
                name: rate([r.outcome.success for r in rollouts if r.scenario.slice == name])
                for name in sorted({r.scenario.slice for r in rollouts})
            }
            failures = Counter(r.outcome.failure or "failed" for r in rollouts if not r.outcome.success)
            return {**rate([r.outcome.success for r in rollouts]), "slices": slices, "failures": dict(failures)}

        return {
            "evidence": self.evidence,
            "policies": {name: score(rollouts) for name, rollouts in self.rollouts.items()},
            "pairs": paired_comparisons({name: [r.outcome.success for r in rs] for name, rs in self.rollouts.items()}),
            "agreement": {},
        }

    def save(self, path: Path) -> None:
        with storage.new_file(path, MARKER) as staged, staged.open("w", newline="", encoding="utf-8") as file:
            sheet = csv.writer(file)
            sheet.writerow(COLUMNS)
            for name, rollouts in self.rollouts.items():
                for number, done in enumerate(rollouts):
                    outcome, words = done.outcome, (name, done.scenario.slice, done.outcome.failure or "")
                    policy, part, failure = (f"'{w}" if w.startswith(tuple("=+-@\t\r")) else w for w in words)
                    sheet.writerow(
                        [
                            policy,
                            number,
                            part,
                            int(outcome.success),
                            failure,
                            f"{1000 * outcome.error:.1f}",
                            self.evidence,
                        ]
                    )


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
        scenario = replace(scenario, seed=int(rng.integers(2**31)))
        scenarios.append(disturbed(scenario, rng, grippers) if settings.disturb else scenario)
    return scenarios


def evaluate_policies(
    policies: Mapping[str, Policy],
    make_rig: Callable[[], Rig],
    task: Task,
    settings: Evaluation | None = None,
    *,
    executor: Executor | None = None,
) -> Trials:
    """Each batch of trials gets a rig and a shallow copy of the policy to itself."""
    settings, rig = settings or Evaluation(), make_rig()
    for policy in policies.values():
        check_channels(rig, for_rig(policy, rig))
    scenarios = draw_scenarios(task, settings, rig.grippers)
    frames = round((task.seconds + EXTRA_SECONDS * settings.disturb) * rig.fps)
    rollouts: dict[str, list[Rollout]] = {name: [] for name in policies}
    for name, policy in policies.items():
        for done in ordered(_run, [(make_rig, policy, part, frames) for part in batches(scenarios, 50)], executor):
            rollouts[name] += done
            progress.advance(f"Evaluating {name} on the {rig.evidence}", len(rollouts[name]), len(scenarios))
    return Trials(rollouts, rig.evidence)


def _run(work: tuple[Callable[[], Rig], Policy, Sequence[Scenario], int]) -> list[Rollout]:
    make_rig, policy, scenarios, frames = work
    rig = make_rig()
    return rollout(rig, for_rig(policy, rig), scenarios, frames)
