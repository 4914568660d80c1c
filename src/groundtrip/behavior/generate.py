"""Run a behavior in drawn worlds and scenarios, and keep what succeeds."""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip import progress, storage
from groundtrip.arrays import Array, stream
from groundtrip.behavior.follower import Follower
from groundtrip.behavior.limits import Limits
from groundtrip.behavior.plan import Behavior, Plan
from groundtrip.behavior.videos import Videos, filmed
from groundtrip.counts import check_count
from groundtrip.data.episode import STATE, UNAWARE, Episode, Recording
from groundtrip.data.formats.lerobot.writer import Version, write_lerobot
from groundtrip.data.units import on_grid
from groundtrip.errors import GroundtripError
from groundtrip.parallel import batches, ordered
from groundtrip.reconstruct.scene import Scene
from groundtrip.rig.loop import rollout
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.task import Task, check_spread
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.tasks.carry.mishaps import EXTRA_SECONDS, disturbed, mishaps_of

BATCH = 48  # Attempts that are simulated together. It is fixed, so the number of workers changes nothing.
HOPELESS = 4 * BATCH  # With no success in this many attempts, the rest of the budget is not spent.


@dataclass(frozen=True)
class Generation:
    count: int = 500
    spread: float = 0.03  # Meters beyond the demonstrated region.
    recovery: float = 0.0  # The share of attempts with a mishap to recover from.
    speed: float = 1.0  # Try this many times faster than planned, and fall back where that fails.
    limits: Limits = field(default_factory=Limits)
    labels: bool = False
    budget: int | None = None  # The most attempts; five for each demo by default.
    seed: int = 0
    width: float = 1.0  # Of the randomization, in multiples of what the fit left uncertain.
    version: Version = "v3.0"  # Of LeRobot's format.

    def __post_init__(self) -> None:
        check_spread(self.spread)
        check_count("--count", self.count)
        check_count("--budget", self.budget)
        checks = {
            "--recovery is a share, from 0 to 1": 0 <= self.recovery <= 1,
            "--width is a factor from 0 to 30": 0 <= self.width <= 30,
            "--speed must lie between 0.2 and 5": 0.2 <= self.speed <= 5,
        }
        if broken := [message for message, holds in checks.items() if not holds]:
            raise GroundtripError(f"{broken[0]}.")


@dataclass(frozen=True, eq=False)
class Attempt:
    scenario: Scenario
    source: int | None = None
    failure: str | None = None
    episode: Episode | None = None
    speed: float = 1.0
    frames: int = 0  # Simulated, failed tries included.
    disturbed: bool = False


@dataclass(frozen=True, eq=False)
class Generator:
    twin: Twin
    task: Task
    behavior: Behavior
    settings: Generation
    covered: Array | None = None  # (N, 2) where the real demos already start.

    def scenario(self, number: int) -> Scenario:
        """Of a few draws, one is picked with a chance that grows with its distance from every real demo."""
        rng = stream(self.settings.seed, "generate", number)
        draws = [self.task.draw(rng, self.settings.spread) for _ in range(1 if self.covered is None else 2)]
        weights = np.ones(len(draws))
        if self.covered is not None:
            weights = 0.01 + np.array(
                [np.linalg.norm(self.covered - d.items[0].position[:2], axis=1).min() for d in draws]
            )
        scenario = replace(draws[rng.choice(len(draws), p=weights / weights.sum())], seed=int(rng.integers(2**31)))
        if rng.random() < self.settings.recovery:
            scenario = disturbed(scenario, rng, [arm.gripper for arm in self.twin.robot.arms])
        return scenario

    def attempt(self, numbers: Sequence[int]) -> list[Attempt]:
        scenarios, speed = [self.scenario(number) for number in numbers], self.settings.speed
        attempts = self._at_speed(scenarios, speed)
        for slower in ((1 + speed) / 2, 1.0) if speed > 1 else ():
            failed = [k for k, attempt in enumerate(attempts) if attempt.failure]
            for k, again in zip(failed, self._at_speed([scenarios[k] for k in failed], slower), strict=True):
                attempts[k] = replace(again, frames=again.frames + attempts[k].frames)
        return attempts

    def _at_speed(self, scenarios: list[Scenario], speed: float) -> list[Attempt]:
        twin, paced = self.twin, _Paced(self.twin, self.behavior, speed, self.settings.limits)
        plans = [paced.plan(scenario, stream(scenario.seed, "behavior")) for scenario in scenarios]
        attempts = {k: Attempt(scenarios[k], failure=plan) for k, plan in enumerate(plans) if isinstance(plan, str)}
        if planned := {k: plan for k, plan in enumerate(plans) if isinstance(plan, Plan)}:
            follower = Follower(twin, paced, list(planned.values()))
            frames = 2 * int(follower.lengths().max()) + round(EXTRA_SECONDS * twin.fps)
            rig = TwinRig(twin, self.task, labels=self.settings.labels, poses=bool(twin.views))
            chosen = [scenarios[k] for k in planned]
            rollouts = rollout(rig, follower, chosen, frames, follower.lengths, mishaps=mishaps_of(rig, chosen))
            for n, ((k, plan), done) in enumerate(zip(planned.items(), rollouts, strict=True)):
                failure = done.outcome.failure or (None if done.outcome.success else "failed")
                failure = failure or self.settings.limits.broken(twin.robot, done.episode.state, twin.fps)
                unaware = np.zeros((len(done.episode), 1))
                if done.mishap is not None and n in follower.reacted:
                    unaware[done.mishap : follower.reacted[n]] = 1
                episode = replace(done.episode, source=plan.source, extras={**done.episode.extras, UNAWARE: unaware})
                kept, struck = None if failure else episode, done.mishap is not None
                attempts[k] = Attempt(scenarios[k], plan.source, failure, kept, speed, len(episode), struck)
        return [attempts[k] for k in range(len(scenarios))]


@dataclass(frozen=True, eq=False)
class _Paced:
    """A behavior sped up, slowed again wherever the tool would pass its limit, and aimed for the scenario's world."""

    twin: Twin
    behavior: Behavior
    speed: float
    limits: Limits

    def plan(self, scenario: Scenario, rng: np.random.Generator, like: Plan | None = None) -> Plan | str:
        twin, step = self.twin, np.abs(self.twin.joint_map.action_step * self.twin.joint_map.scale)
        pace = 1 / self.speed
        # A moving item is met where it will be at the retimed grasp, which takes a few rounds to settle.
        for _ in range(3 if self.limits.tool_speed and any(item.velocity.any() for item in scenario.items) else 1):
            items = tuple(replace(item, velocity=item.velocity * pace) for item in scenario.items)
            plan = self.behavior.plan(replace(scenario, items=items), copy.deepcopy(rng), like)
            if isinstance(plan, str):
                return plan
            if self.speed != 1 or self.limits.tool_speed is not None:
                durations = np.maximum(1 / self.speed, self.limits.slowdown(twin.robot, plan.commands, twin.fps))
                pace, plan = durations[: plan.grasp + 1].mean(), plan.retimed(durations)
                plan = replace(plan, commands=plan.commands[0] + on_grid(plan.commands - plan.commands[0], step))
        assert isinstance(plan, Plan)
        aimed = plan.commands - on_grid(twin.bias(scenario.seed), step)
        low, high = twin.command_range([]).T
        return replace(
            plan, commands=np.clip(aimed, np.minimum(low, plan.commands.min(0)), np.maximum(high, plan.commands.max(0)))
        )


class _Yield:
    def __init__(self) -> None:
        self.stages: Counter[str] = Counter()
        self.by_source: dict[int, Counter[str]] = defaultdict(Counter)
        self.speeds: Counter[float] = Counter()
        self.frames = self.disturbed = 0

    def add(self, attempt: Attempt) -> None:
        self.stages[attempt.failure or "kept"] += 1
        self.frames += attempt.frames
        if attempt.source is not None:
            self.by_source[attempt.source][attempt.failure or "kept"] += 1
        if attempt.episode:
            self.speeds[attempt.speed] += 1
            self.disturbed += attempt.disturbed

    def summary(self, wanted: int) -> dict[str, Any]:
        attempts, kept = self.stages.total(), self.stages["kept"]
        return {
            "attempts": attempts,
            "kept": kept,
            "wanted": wanted,
            "yield": kept / attempts,
            "failures": {stage: count for stage, count in self.stages.most_common() if stage != "kept"},
            "by_source": {source: dict(stages) for source, stages in sorted(self.by_source.items())},
            "kept_by_speed": dict(self.speeds),
            "kept_disturbed": self.disturbed,
            "simulated_frames": self.frames,
        }


def generate(
    like: Recording,
    twin: Twin,
    task: Task,
    behavior: Behavior,
    out: Path | str,
    settings: Generation | None = None,
    *,
    scene: Scene | None = None,
    videos: Videos | None = None,
    executor: Executor | None = None,
) -> dict[str, Any]:
    """Write a LeRobot dataset with the names, units and rate of `like`, and return the yield, explained.

    With a `scene`, scenarios favor places that its demos do not cover. The twin's grounded cameras film
    each kept demo, unless `like` is without cameras.
    """
    twin.check_leak(like)
    ancestors = sorted(like.only_channels(twin.joint_map.names).digests())
    twin = twin if like.filmed else replace(twin, views=())
    settings, tally = settings or Generation(), _Yield()
    covered = np.array([c.item.position[:2] for d in scene.demos for c in d.carries]) if scene else None
    generator = Generator(twin.widened(settings.width), task, behavior, settings, covered)

    wording: dict[int | None, str | None] = {episode.index: episode.task for episode in like.episodes}

    def kept() -> Iterator[tuple[Scenario, Episode]]:
        numbers = range(settings.budget or 5 * settings.count + BATCH)
        with closing(ordered(generator.attempt, batches(numbers, BATCH), executor)) as results:
            for attempt in (attempt for batch in results for attempt in batch):
                tally.add(attempt)
                if attempt.episode:
                    yield (
                        attempt.scenario,
                        replace(twin.joint_map.recorded(attempt.episode), task=wording.get(attempt.source)),
                    )
                done = tally.stages["kept"]
                progress.advance("Generating demos", done, settings.count)
                if done == settings.count or (not done and tally.stages.total() == HOPELESS):
                    break
        if not tally.stages["kept"]:
            stages = ", ".join(f"{stage}: {count}" for stage, count in tally.stages.most_common())
            raise GroundtripError(
                f"None of {tally.stages.total()} attempts succeeded ({stages}). "
                "Try a smaller --spread, looser limits or the other --behavior, and check the --task file."
            )

    rig = TwinRig(twin, task, labels=settings.labels)
    names = {key: list(value) for key, value in rig.channels.items() if key not in (STATE, *twin.cameras)}
    names |= {UNAWARE: ["unaware"]} if settings.recovery else {}
    saw = like.provenance()
    like = replace(like, names=twin.joint_map.names, units=twin.joint_map.units, origin="twin", filmed=twin.cameras)
    films = ordered(partial(filmed, rig, videos or Videos()), kept(), executor)
    episodes = films if twin.views else (episode for _, episode in kept())
    with storage.new_folder(Path(out), "dataset") as (staged, manifest):
        manifest |= write_lerobot(staged, episodes, like, names, settings.version)
        twin.save(staged / "meta" / "twin")
        manifest |= {"saw": saw, "ancestors": ancestors, "behavior": type(behavior).__name__.lower()}
        manifest["videos"] = {
            key: getattr(videos or Videos(), key) for key in ("codec", "variation", "masks", "opengl")
        }
        manifest |= {"settings": settings, "generate": tally.summary(settings.count)}
    return storage.plain(tally.summary(settings.count))
