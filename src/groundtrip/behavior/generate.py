"""Run a behavior in drawn worlds and scenarios, and keep what succeeds."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip import storage
from groundtrip.arrays import Array, stream
from groundtrip.behavior import SearchName, production
from groundtrip.behavior.attempts import Attempt, attempts
from groundtrip.behavior.limits import Limits
from groundtrip.behavior.plan import Behavior
from groundtrip.behavior.tally import Tally
from groundtrip.behavior.videos import Videos, filmed, spot_labels
from groundtrip.counts import check_count
from groundtrip.data.episode import STATE, UNAWARE, Recording
from groundtrip.data.formats.lerobot.writer import Version, Writer
from groundtrip.devices import Physics
from groundtrip.errors import GroundtripError
from groundtrip.reconstruct.scene import Scene
from groundtrip.rig.protocols import Costly, Policy
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.task import Task, check_spread, with_defaults
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.storage.parts import parts_of
from groundtrip.tasks.carry.mishaps import disturbed

BATCH = 48  # Attempts that are simulated together. It is fixed, so the number of workers changes nothing.
PREVIEW = "preview.html"
DEMONSTRATED = "demonstrated_task"  # In a dataset's manifest, where its real demos are of a task file.

Preview = Callable[[TwinRig, Sequence[Attempt], Mapping[str, Any]], str]  # From examples and the summary, to a page.


@dataclass(frozen=True)
class Generation:
    """How many demos to generate, and how widely they vary."""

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
    physics: Physics = "auto"
    search: SearchName = "auto"  # Where the behavior is named, and is MPC.
    zeros: float = 0.0  # Degrees by which each world's joint zeros are off, as a deviation.

    def __post_init__(self) -> None:
        check_spread(self.spread)
        check_count("--count", self.count)
        check_count("--budget", self.budget)
        checks = {
            "--recovery is a share, from 0 to 1": 0 <= self.recovery <= 1,
            "--width is a factor from 0 to 30": 0 <= self.width <= 30,
            "--zeros is in degrees, from 0 to 5": 0 <= self.zeros <= 5,
            "--speed must lie between 0.2 and 5": 0.2 <= self.speed <= 5,
        }
        if broken := [message for message, holds in checks.items() if not holds]:
            raise GroundtripError(f"{broken[0]}.")


@dataclass(frozen=True, eq=False)
class Generator:
    twin: Twin
    task: Task
    behavior: Behavior | Policy
    settings: Generation
    covered: Array | None = None  # (N, 2) where the real demos already start.

    def scenario(self, number: int) -> Scenario:
        """Of a few draws, one is picked with a chance that grows with its distance from every real demo."""
        rng = stream(self.settings.seed, "generate", number)
        draws = [self.task.draw(rng, self.settings.spread) for _ in range(1 if self.covered is None else 2)]
        weights = np.ones(len(draws))
        if self.covered is not None:
            starts = np.array([draw.items[0].position[:2] for draw in draws])
            weights = 0.01 + np.linalg.norm(self.covered - starts[:, None], axis=2).min(axis=1)
        chosen = draws[rng.choice(len(draws), p=weights / weights.sum())]
        scenario = replace(chosen, seed=int(rng.integers(2**31)))
        if rng.random() < self.settings.recovery:
            scenario = disturbed(scenario, rng, [arm.gripper for arm in self.twin.robot.arms])
        return scenario

    def attempt(self, numbers: Sequence[int]) -> list[Attempt]:
        """What fails at a higher speed is tried again, slower."""
        scenarios = [self.scenario(number) for number in numbers]
        signals = not isinstance(self.behavior, Behavior)
        rig = TwinRig(
            self.twin,
            self.task,
            world_of=partial(self.twin.miscalibrated, deviation=np.radians(self.settings.zeros)),
            labels=self.settings.labels,
            poses=True,
            signals=signals,
            physics=self.settings.physics,
        )
        speed, limits = self.settings.speed, self.settings.limits
        results = attempts(rig, self.behavior, scenarios, speed, limits)
        for slower in ((1 + speed) / 2, 1.0) if speed > 1 else ():
            failed = [k for k, attempt in enumerate(results) if attempt.failure]
            retries = attempts(rig, self.behavior, [scenarios[k] for k in failed], slower, limits)
            for k, retry in zip(failed, retries, strict=True):
                results[k] = replace(retry, frames=retry.frames + results[k].frames)
        return results


def generate(
    like: Recording | None,
    twin: Twin,
    task: Task,
    behavior: Behavior | Policy,
    out: Path | str,
    settings: Generation | None = None,
    *,
    scene: Scene | None = None,
    videos: Videos | None = None,
    executor: Executor | None = None,
    preview: Preview | None = None,
    resume: str | None = None,
) -> dict[str, Any]:
    """Write a LeRobot dataset of the attempts that succeed, and return the yield, explained.

    Args:
        like: The recording whose names, units, rate and wording the dataset takes. With None, the twin's.
            The twin's grounded cameras film each kept demo, unless this recording is without cameras.
        behavior: Plans that are followed, or a policy, which may read the task's signals.
        scene: With one, scenarios favor places that its demos do not cover.
        preview: Makes the dataset's `preview.html`.
        resume: A word that stands for all the other arguments. A call that is interrupted then keeps its finished
            episodes, and the next with the same word goes on from them.
    """
    settings = settings or Generation()
    videos = videos or Videos()
    origin: dict[str, Any] = {"ancestors": []}
    if like is None:
        like = Recording((), twin.joint_map.names, twin.fps, task=twin.measured.task or Recording.task)
    else:
        twin.check_leak(like)
        origin = {"saw": like.provenance(), "ancestors": sorted(like.only_channels(twin.joint_map.names).digests())}
        twin = twin if like.filmed else replace(twin, views=())
    if videos.roam and not any(view.scan and view.camera.arm is None for view in twin.views):
        raise GroundtripError(
            "--roam takes a fixed camera and a --scan of the bench, and this twin has none. Leave it out."
        )
    covered = np.array([c.item.position[:2] for demo in scene.demos for c in demo.carries]) if scene else None
    generator = Generator(twin.widened(settings.width), task, behavior, settings, covered)
    rig = TwinRig(generator.twin.narrowed(videos.width), task, labels=settings.labels)
    tally = Tally(settings.count)
    names = {key: list(columns) for key, columns in rig.channels.items() if key != STATE and key not in twin.cameras}
    names |= {UNAWARE: ["unaware"]} if settings.recovery else {}
    names |= spot_labels(rig)
    wording: dict[int | None, str] = {episode.index: episode.task for episode in like.episodes if episode.task}
    like = Recording(
        (), twin.joint_map.names, like.fps, robot_type=like.robot_type, task=like.task,
        filmed=rig.twin.cameras, units=twin.joint_map.units, origin="twin",
    )  # fmt: skip
    size = behavior.batch if isinstance(behavior, Costly) else BATCH
    budget = settings.budget or 5 * settings.count + size
    attempting = partial(_recorded, generator, wording, like.task)
    with storage.new_folder(Path(out), "dataset") as (staged, manifest):
        writer = Writer(staged, like, names, settings.version)
        with parts_of(Path(out), resume) as parts:
            demos = production.successes(attempting, generator.scenario, budget, size, tally, parts, executor)
            if twin.views:
                demos = production.with_videos(partial(filmed, rig, videos), demos, parts, executor)
            manifest |= writer.finish(production.written(writer, demos, parts, executor))
        if not tally.kept:
            raise _hopeless(tally, Path(out), rig, preview)
        twin.save(staged / "meta" / "twin")
        tally.takes.save(staged / "meta" / "takes", rig.model)
        manifest |= origin
        manifest["behavior"] = type(behavior).__name__.lower()
        manifest |= {DEMONSTRATED: scene.described} if scene and scene.described else {}
        manifest["videos"] = {key: value for key, value in vars(videos).items() if key not in ("restyle", "steady")}
        manifest["settings"] = settings
        manifest["generate"] = tally.summary()
        if preview:
            (staged / PREVIEW).write_text(preview(rig, tally.examples, tally.summary()), encoding="utf-8")
    return storage.plain(tally.summary())


def _recorded(
    generator: Generator, wording: Mapping[int | None, str], usual: str, numbers: Sequence[int]
) -> list[Attempt]:
    """Those attempts, with their episodes in the robot's units. `wording` is the task's text in each real episode."""
    text = with_defaults(generator.task).text
    results = generator.attempt(numbers)
    for k, attempt in enumerate(results):
        if attempt.episode:
            episode = generator.twin.joint_map.recorded(attempt.episode)
            task = text or attempt.scenario.text or wording.get(attempt.source, usual)
            results[k] = replace(attempt, episode=replace(episode, task=task))
    return results


def _hopeless(tally: Tally, out: Path, rig: TwinRig, preview: Preview | None) -> GroundtripError:
    """No dataset is written, so the preview goes beside where it would be, unless that name is a stranger's file."""
    failures = ", ".join(f"{failure}: {count}" for failure, count in tally.results.most_common())
    message = (
        f"None of {tally.results.total()} attempts succeeded ({failures}). "
        "Try a smaller --spread, looser limits or another --behavior, and check the task and its regions."
    )
    if preview:
        page = out.resolve().with_name(f"{out.resolve().name}-{PREVIEW}")
        with suppress(GroundtripError), storage.new_file(page, b"<title>Generated demos</title>") as staged:
            staged.write_text(preview(rig, tally.examples, tally.summary()), encoding="utf-8")
            message += f" {page} shows them."
    return GroundtripError(message)
