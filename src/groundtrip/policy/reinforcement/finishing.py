"""When a try is over: its last item has come to its goal, and the hand has left it. No policy says so by itself."""

from collections.abc import Sequence

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.rig.loop import Rollout
from groundtrip.rig.protocols import Observation
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.sensors.objects import FIELDS, RISE, XY

BESIDE, ABOVE = 0.025, 0.012  # How near its goal the item must be.
CLEAR = 0.02  # From the fingertip to the item's corners.


class Finishing:
    """Follows N trials. It reads only their channels, so it times an operator and a policy alike, on any rig."""

    def __init__(self, robot: Robot, scenarios: Sequence[Scenario]) -> None:
        self._arms = robot.arms
        self._slots = np.array([len(scenario.items) - 1 for scenario in scenarios])
        items = [scenario.items[-1] for scenario in scenarios]
        self._starts = np.array([item.position for item in items])
        self._goals = np.array([item.goal for item in items])
        self._clear = CLEAR + np.array([np.linalg.norm(item.size) / 2 for item in items])
        self._has_left = np.zeros(len(items), bool)

    def __call__(self, observation: Observation) -> Array:
        trials = len(self._slots)
        item = observation[OBJECTS].reshape(trials, -1, len(FIELDS))[np.arange(trials), self._slots]
        places = np.column_stack([item[:, XY], self._starts[:, 2] + item[:, RISE]])
        miss = places - self._goals
        is_there = (np.linalg.norm(miss[:, :2], axis=1) < BESIDE) & (miss[:, 2] < ABOVE)
        self._has_left |= ~is_there
        away = [np.linalg.norm(arm.poses(observation[STATE])[0] - places, axis=1) for arm in self._arms]
        return np.asarray(self._has_left & is_there & (np.min(away, axis=0) > self._clear))


def median_seconds(robot: Robot, rollouts: Sequence[Rollout], fps: float) -> float | None:
    """That the successful ones took to finish, if any did."""
    frames = []
    for result in (result for result in rollouts if result.outcome.success and result.scenario.items):
        finishing, episode = Finishing(robot, [result.scenario]), result.episode
        rows = zip(episode.state[:, None], episode.extras[OBJECTS][:, None], strict=True)
        done = (frame for frame, (state, objects) in enumerate(rows) if finishing({STATE: state, OBJECTS: objects})[0])
        frames.append(next(done, len(episode)))
    return float(np.median(frames)) / fps if frames else None
