"""Try a behavior in a batch of scenarios: as plans that are followed, or as a policy that is rolled out."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from groundtrip.arrays import Array, stream
from groundtrip.behavior.follower import Follower
from groundtrip.behavior.limits import Limits
from groundtrip.behavior.pacing import PacedBehavior
from groundtrip.behavior.plan import Behavior, Plan
from groundtrip.data.episode import UNAWARE, Episode
from groundtrip.errors import GroundtripError
from groundtrip.rig.loop import Rollout, rollout
from groundtrip.rig.protocols import Policy
from groundtrip.rig.scenario import Scenario
from groundtrip.rig.translation import for_rig
from groundtrip.sim.sensors.builtin import QPOS
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.tasks.carry.mishaps import EXTRA_SECONDS, mishaps_of

KEY_FRAMES = 5


@dataclass(frozen=True, eq=False)
class Attempt:
    scenario: Scenario
    source: int | None = None
    failure: str | None = None
    episode: Episode | None = None  # Of one that is kept.
    speed: float = 1.0
    frames: int = 0  # Simulated, failed tries included.
    disturbed: bool = False
    poses: Array | None = None  # (T + 1, nq) from its start to its settled end, unless it had no plan.

    @property
    def key_frames(self) -> Array | None:
        return None if self.poses is None else self.poses[np.linspace(0, len(self.poses) - 1, KEY_FRAMES).astype(int)]


@runtime_checkable
class Expert(Policy, Protocol):
    """A policy that can be sped up, and that knows when it has finished or cannot go on."""

    def paced(self, twin: Twin, speed: float, limits: Limits) -> "Expert":
        """A copy for one batch."""
        ...

    def lengths(self) -> Array: ...

    @property
    def gave_up(self) -> dict[int, str]:
        """The reason, by trial."""
        ...

    @property
    def sources(self) -> dict[int, int | None]:
        """The real episode that each trial follows, if any do."""
        ...


def attempts(
    rig: TwinRig, behavior: Behavior | Policy, scenarios: Sequence[Scenario], speed: float, limits: Limits
) -> list[Attempt]:
    if not scenarios:
        return []
    if isinstance(behavior, Behavior):
        return _follow(rig, PacedBehavior(rig.twin, behavior, speed, limits), scenarios)
    return _roll_out(rig, behavior, scenarios, speed, limits)


def _follow(rig: TwinRig, behavior: PacedBehavior, scenarios: Sequence[Scenario]) -> list[Attempt]:
    plans = [behavior.plan(scenario, stream(scenario.seed, "behavior")) for scenario in scenarios]
    results = {k: Attempt(scenarios[k], failure=plan) for k, plan in enumerate(plans) if isinstance(plan, str)}
    planned = {k: plan for k, plan in enumerate(plans) if isinstance(plan, Plan)}
    if planned:
        chosen = [scenarios[k] for k in planned]
        follower = Follower(rig.twin, behavior, list(planned.values()))
        frames = 2 * int(follower.lengths().max()) + round(EXTRA_SECONDS * rig.fps)
        rollouts = rollout(rig, follower, chosen, frames, follower.lengths, mishaps=mishaps_of(rig, chosen))
        for n, (k, plan) in enumerate(planned.items()):
            results[k] = _judged(
                rig, n, rollouts[n], behavior.limits, behavior.speed, follower.reacted.get(n), plan.source
            )
    return [results[k] for k in range(len(scenarios))]


def _roll_out(
    rig: TwinRig, policy: Policy, scenarios: Sequence[Scenario], speed: float, limits: Limits
) -> list[Attempt]:
    mishaps = mishaps_of(rig, scenarios)
    extra_s = EXTRA_SECONDS if mishaps or isinstance(policy, Expert) else 0.0  # An expert stops when it is done.
    frames = round((rig.task.seconds + extra_s) * rig.fps)
    gave_up: dict[int, str] = {}
    sources: dict[int, int | None] = {}
    if isinstance(policy, Expert):
        expert = policy.paced(rig.twin, speed, limits)
        slowed = 1 / min(speed, 1) * (4 if limits.slow_down else 1)
        rollouts = rollout(rig, expert, scenarios, round(slowed * frames), expert.lengths, mishaps=mishaps)
        gave_up, sources = expert.gave_up, expert.sources
    elif speed == 1:
        rollouts = rollout(rig, for_rig(copy.copy(policy), rig), scenarios, frames, mishaps=mishaps)
    else:
        raise GroundtripError("A policy's demos cannot be sped up or slowed down. Leave out --speed.")
    judged = [_judged(rig, n, one, limits, speed, source=sources.get(n)) for n, one in enumerate(rollouts)]
    return [replace(one, failure=gave_up.get(n, one.failure)) if one.failure else one for n, one in enumerate(judged)]


def _judged(
    rig: TwinRig,
    trial: int,
    result: Rollout,
    limits: Limits,
    speed: float,
    reacted: int | None = None,
    source: int | None = None,
) -> Attempt:
    """`reacted` is the frame at which the behavior noticed the trial's mishap, if it took a while."""
    episode = result.episode
    failure = result.outcome.failure or (None if result.outcome.success else "failed")
    failure = failure or limits.broken(rig.twin.robot, episode.state, rig.fps)
    unaware = np.zeros((len(episode), 1))
    if result.mishap is not None and reacted is not None:
        unaware[result.mishap : reacted] = 1
    episode = replace(episode, source=source, extras={**episode.extras, UNAWARE: unaware})
    poses = np.vstack([episode.extras[QPOS], rig.simulator.batch.bind("qpos")[trial]], dtype=np.float32)
    kept = None if failure else episode
    return Attempt(result.scenario, source, failure, kept, speed, len(episode), result.mishap is not None, poses)
