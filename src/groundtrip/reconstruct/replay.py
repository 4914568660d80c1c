"""Reconstruct demos of pick and place, and check each by replaying its commands in the twin."""

from collections.abc import Callable, Container, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import TypeVar

import numpy as np

from groundtrip import progress
from groundtrip.arrays import Array, about_z, stream
from groundtrip.data.episode import OBJECTS, Episode, Recording
from groundtrip.errors import CorrectableError
from groundtrip.parallel import batches, ordered
from groundtrip.reconstruct.carries import find_demos
from groundtrip.reconstruct.scene import RELIABLE, Carry, Demo, Scene, pick_and_place, tally
from groundtrip.rig.playback import play_back
from groundtrip.rig.scenario import Item, Outcome, Scenario
from groundtrip.sim.sensors import objects
from groundtrip.sim.task import Task
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.tasks.carry.conveyor import Conveyor
from groundtrip.tasks.carry.pick_place import MAX_SLOTS

# Places tried for an item whose replay fails, nearest first: millimeters along its x, and away from the fixed jaw.
REFINEMENTS = sorted(
    ((x, y) for x in (0, -4, 4, -8, 8) for y in (0, 2.5, -2.5, 5, 9) if x or y), key=lambda shift: np.hypot(*shift)
)
# Two moving fingers centre an item by themselves, but their wide pads leave its place along its x less certain.
WIDE_REFINEMENTS = sorted(
    ((x, y) for x in (0, -7, 7, -14, 14, -21, 21) for y in (0, -10, 10) if x or y), key=lambda shift: np.hypot(*shift)
)
AFTER_RELEASE_S = 2.0
REHEARSALS = 6
STEADIER = ((0, -4), (4, 0), (-4, 0), (0, -7))
NUDGE = 0.002

Job = tuple[Scenario, Array]
Shift = tuple[float, float]
T = TypeVar("T", Carry, Demo)


def reconstruct_carries(
    recording: Recording, twin: Twin, *, executor: Executor | None = None, only: Container[int] | None = None
) -> Scene:
    """Find the items and goals of each episode, or of `only` those, and replay it in the twin's nominal world."""
    twin.check_leak(recording)
    episodes = {episode.index: episode for episode in twin.performed(recording) if not only or episode.index in only}
    demos, skipped = find_demos(twin, list(episodes.values()))
    skipped = dict(sorted({**recording.lost, **skipped}.items()))
    if twin.table is None:
        raise CorrectableError(
            "The twin was fitted without any grasp, so it has no table. "
            "Fit it to these demos, or set the table in --corrections."
        )
    if len({episodes[demo.episode].task for demo in demos}) > 1:
        demos = [replace(demo, text=episodes[demo.episode].task) for demo in demos]

    pairs = [(episodes[demo.episode], carry) for demo in demos for carry in demo.carries]
    inferred = replay_all(twin, [carry_job(twin, *pair) for pair in pairs], executor, "Replaying carries")
    stock = replay_all(
        twin.stock(), [carry_job(twin, *pair) for pair in pairs], executor, "Replaying with stock servos"
    )
    carries = [replace(c, inferred=o, outcome=o) for (_, c), o in zip(pairs, inferred, strict=True)]
    remaining = iter(_search(twin, carries, _shifted, lambda k, carry: carry_job(twin, pairs[k][0], carry), executor))
    demos = [replace(demo, carries=tuple(next(remaining) for _ in demo.carries)) for demo in demos]
    record = {**recording.provenance(), "stock": {"stock_unrefined": tally(list(stock))}}
    record |= {"corrections": twin.measured.scene_corrections} if twin.measured.scene_corrections else {}
    demos = _verified(twin, episodes, demos, executor)
    rehearsed = ordered(_rehearsed, [(twin, episodes[demo.episode], demo) for demo in demos], executor)
    return Scene(tuple(progress.counted("Rehearsing demos", rehearsed, len(demos))), skipped, twin.table, record)


def carry_job(twin: Twin, episode: Episode, carry: Carry) -> Job:
    """One carry on its own: the frames around it, and its item alone on the table."""
    stop = min(carry.stop, carry.release + round(AFTER_RELEASE_S * twin.fps))
    item = replace(carry.item, position=carry.item.position + carry.item.velocity * carry.start / twin.fps)
    return Scenario(episode.state[carry.start], (item,)), episode.action[carry.start : stop]


def demo_job(twin: Twin, episode: Episode, demo: Demo) -> Job:
    return demo.scenario, episode.action[: demo.carries[-1].release + round(AFTER_RELEASE_S * twin.fps)]


def replay_rig(twin: Twin, scenarios: Sequence[Scenario], nominal: bool = True) -> TwinRig:
    task: Task = pick_and_place(twin, tuple(scenarios), twin.table or 0.0, 0.0)
    if twin.belt:
        task = Conveyor(twin.belt, twin.table or 0.0, twin.home, 0.0)
    return TwinRig(twin, task, world_of=(lambda _: twin.nominal) if nominal else None)


def replay_all(twin: Twin, jobs: Sequence[Job], executor: Executor | None, label: str) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for batch in ordered(_replay, [(twin, part) for part in batches(jobs, 16)], executor):
        outcomes += batch
        progress.advance(label, len(outcomes), len(jobs))
    return outcomes


def _replay(work: tuple[Twin, Sequence[Job]]) -> list[Outcome]:
    scenarios, commands = zip(*work[1], strict=True)
    return [rollout.outcome for rollout in play_back(replay_rig(work[0], scenarios), scenarios, commands)]


def _search(
    twin: Twin,
    subjects: list[T],
    shifted: Callable[[T, Shift], T],
    job: Callable[[int, T], Job],
    executor: Executor | None,
) -> list[T]:
    """For each subject that failed, the nearest shifted one that succeeds, if any does."""
    subjects = list(subjects)
    centring = any(arm.centring for arm in twin.robot.arms)
    for shifts in batches(WIDE_REFINEMENTS if centring else REFINEMENTS, 6):
        failed = [k for k, subject in enumerate(subjects) if not (subject.outcome and subject.outcome.success)]
        tries = [(k, shifted(subjects[k], shift)) for k in failed for shift in shifts]
        outcomes = replay_all(twin, [job(k, subject) for k, subject in tries], executor, "Refining placements")
        for (k, subject), outcome in reversed(list(zip(tries, outcomes, strict=True))):
            if outcome.success:
                subjects[k] = replace(subject, outcome=outcome)
    return subjects


def _shifted(carry: Carry, millimeters: Shift) -> Carry:
    """Fingers push an object before they hold it, so it stood a little away from where they closed."""
    position = carry.item.position + about_z(carry.item.yaw) @ np.append(millimeters, 0) / 1000
    return replace(carry, item=replace(carry.item, position=position))


def _verified(twin: Twin, episodes: Mapping[int, Episode], demos: list[Demo], executor: Executor | None) -> list[Demo]:
    """Replay whole episodes, where missed grasps and other items can get in a carry's way."""

    def job(_: int, demo: Demo) -> Job:
        return demo_job(twin, episodes[demo.episode], demo)

    def shifted(demo: Demo, shift: Shift) -> Demo:
        return replace(demo, carries=(_shifted(demo.carries[0], shift),))

    fitting = [demo for demo in demos if len(demo.carries) <= MAX_SLOTS]
    outcomes = replay_all(twin, [job(0, demo) for demo in fitting], executor, "Replaying whole demos")
    done = {demo.episode: replace(demo, outcome=outcome) for demo, outcome in zip(fitting, outcomes, strict=True)}
    single = [d for d in done.values() if len(d.carries) == 1 and d.carries[0].outcome and d.carries[0].outcome.success]
    done |= {demo.episode: demo for demo in _search(twin, single, shifted, job, executor)}
    crowded = Outcome(False, f"more than {MAX_SLOTS} carries")
    return [done.get(demo.episode) or replace(demo, outcome=crowded) for demo in demos]


def _rehearsed(work: tuple[Twin, Episode, Demo]) -> Demo:
    """A verified demo with its reliability. An unreliable one is tried again with its item a little elsewhere."""
    twin, episode, demo = work
    best = _rehearsal(twin, episode, demo) if demo.verified else demo
    for shift in STEADIER if demo.verified and len(demo.carries) == 1 else ():
        if best.reliability >= RELIABLE:
            break
        other = _rehearsal(twin, episode, replace(demo, carries=(_shifted(demo.carries[0], shift),)))
        best = other if other.reliability > best.reliability + 0.2 else best
    return best


def _rehearsal(twin: Twin, episode: Episode, demo: Demo) -> Demo:
    """The demo with its reliability, and with each goal moved to where its item typically comes to rest."""
    (scenario, commands), rng = demo_job(twin, episode, demo), stream(0, "rehearse", demo.episode)

    def nudged(item: Item) -> Item:
        return replace(
            item, position=item.position + np.append(rng.normal(0, NUDGE, 2), 0), yaw=item.yaw + rng.normal(0, 0.1)
        )

    scenarios = [
        replace(scenario, items=tuple(map(nudged, scenario.items)), seed=int(rng.integers(2**31)))
        for _ in range(REHEARSALS)
    ]
    aimed = [commands - twin.bias(one.seed) for one in scenarios]
    rollouts = play_back(replay_rig(twin, scenarios, nominal=False), scenarios, aimed)
    ends = [
        done.episode.extras[OBJECTS][-1].reshape(len(demo.carries), -1) for done in rollouts if done.outcome.success
    ]
    if not ends:
        return demo
    if twin.sensor:
        for rows in ends:
            rows[:, objects.XY] = twin.sensor.actual(rows[:, objects.XY])
    carries = (
        replace(carry, item=replace(carry.item, goal=np.append(rest, carry.item.goal[2])))
        for carry, rest in zip(demo.carries, np.median(ends, axis=0)[:, objects.XY], strict=True)
    )
    return replace(demo, carries=tuple(carries), reliability=len(ends) / REHEARSALS)
