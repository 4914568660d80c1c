"""Try many commands from one state, each in the same few worlds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.trace_log import TraceLog, Truth
from groundtrip.sim.twin import World
from groundtrip.sim.twin_rig import TwinRig


class Foresight:
    """Its rows run through the worlds for the first candidate, then for the second, and so on."""

    def __init__(self, rig: TwinRig, scenario: Scenario, worlds: Sequence[World], candidates: int) -> None:
        scenarios = [replace(scenario, seed=0)] * (candidates * len(worlds))  # Without what the trial hides.
        self.worlds = len(worlds)
        self.candidates = candidates
        self.simulator = rig.simulator_of(scenarios, list(worlds) * candidates)
        self.batch = self.simulator.batch
        self._log = TraceLog(self.batch, rig.model, rig.twin.robot, rig.task, scenarios, rig.fps)
        self.simulator.start(np.tile(scenario.start, (len(scenarios), 1)))

    def each_world(self, values: Array) -> Array:
        """A row for each simulation, from a row for each of the first candidates. The rest repeat the last."""
        return values[np.minimum(np.arange(self.batch.nsim) // self.worlds, len(values) - 1)]

    def run(self, commands: Array) -> Truth:
        """Go on by (S, frames, J) commands. Only the rows of those S candidates move."""
        rows = np.arange(len(commands) * self.worlds)
        for frame in self.each_world(commands).swapaxes(0, 1):
            self.simulator.step(frame, rows)
        return self._log.truth()

    def posed(self, qpos: Array) -> Truth:
        """What would be true at the model's positions, given for every row or for all alike."""
        self.batch.bind("qpos")[:] = qpos
        self.batch.forward()
        return self._log.truth()

    def cautious(self, costs: Array, candidates: int) -> Array:
        """Each candidate's cost: halfway between its mean over the worlds and its worst."""
        by_world = np.nan_to_num(costs.reshape(-1, self.worlds)[:candidates], nan=1e9)
        return np.asarray((by_world.mean(axis=1) + by_world.max(axis=1)) / 2)
