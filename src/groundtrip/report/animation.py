"""Animate one trial in the twin."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array
from groundtrip.report.overview import Overview
from groundtrip.rig.loop import rollout
from groundtrip.rig.protocols import Policy
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.sim.twin_rig import TwinRig

SIZE = (1120, 700)
MOST_PICTURES = 110


@dataclass(frozen=True, eq=False)
class Animation:
    pictures: Iterator[Array]
    fps: float
    outcome: Outcome


def animate(rig: TwinRig, policy: Policy, scenario: Scenario, frames: int) -> Animation:
    poses: list[Array] = []

    def note_pose() -> Array:
        poses.append(rig.simulator.batch.bind("qpos")[0].copy())
        return np.array([frames])

    [result] = rollout(rig, policy, [scenario], frames, note_pose)
    stride = max(round(rig.fps / 15), 1, -(-frames // MOST_PICTURES))
    pictures = map(Overview(rig, scenario, SIZE).picture, poses[::stride])
    return Animation(pictures, rig.fps / stride, result.outcome)
