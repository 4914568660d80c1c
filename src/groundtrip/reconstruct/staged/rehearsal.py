"""Replay a demo in drawn worlds, to see how surely it takes hold and where it typically leaves things."""

from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array, stream
from groundtrip.data.episode import Episode
from groundtrip.reconstruct.scene import Demo
from groundtrip.reconstruct.staged.jobs import job
from groundtrip.rig.playback import play_back
from groundtrip.sim.sensors.labels import signal_channel
from groundtrip.sim.task import Signals
from groundtrip.sim.trace_log import signal_columns
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.tasks.goals import position
from groundtrip.tasks.loose_goals import Along
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.stages import Stage

REHEARSALS = 4
NUDGE = 0.002
NEARLY = 2.5  # Tolerances, within which a miss is one of aim, and not a lost hold.
LETTING_GO_S = 0.7


def rehearsed(work: tuple[Twin, StagedTask, Episode, Demo]) -> Demo:
    """With its reliability and its misses. A push is steered when it is carried over, so any will do."""
    twin, task, episode, demo = work
    if all(stage.is_free_push for stage in task.stages):
        return replace(demo, reliability=1.0)
    (scenario, commands), rng = job(episode, demo, twin.fps), stream(0, "rehearse", demo.episode)
    scenarios = []
    for _ in range(REHEARSALS):
        nudge = np.pad(rng.normal(0, NUDGE, 2), (0, 5))
        values = {name: pose + nudge for name, pose in scenario.values.items()}
        scenarios.append(replace(scenario, values=values, seed=int(rng.integers(2**31))))
    rig = TwinRig(twin, task, signals=True)
    rollouts = play_back(rig, scenarios, [commands - twin.bias(one.seed) for one in scenarios])

    carries, nearly = [], np.ones(REHEARSALS, bool)
    for number, (stage, carry) in enumerate(zip(task.stages, demo.carries, strict=True)):
        if stage.is_free_push:
            carries.append(carry)
            continue
        done = demo.carries[number + 1].grasp if task.is_handed_on(number) else carry.release + LETTING_GO_S * twin.fps
        frame = min(round(done) - demo.carries[0].start, len(commands) - 1)
        signals = {
            name: np.array([one.episode.extras[signal_channel(name)][frame] for one in rollouts])
            for name in signal_columns(rig.model)
        }
        nearly &= stage.shortfall(signals).max(axis=0) <= NEARLY
        misses = _misses(stage, signals)
        carries.append(
            replace(carry, miss=np.median(misses[nearly], axis=0)) if len(misses) and nearly.any() else carry
        )
    return replace(demo, carries=tuple(carries), reliability=float(nearly.mean()))


def _misses(stage: Stage, signals: Signals) -> Array:
    """(N, 3), or none where the goal is no place."""
    if isinstance(stage.lead, Along):
        return np.asarray(stage.lead.offsets(signals).mean(axis=1))
    goal = stage.lead or stage.place
    return position(signals, stage.part) - goal.target(signals) if goal else np.empty((0, 3))
