"""A policy that sends commands fixed in advance."""

from collections.abc import Mapping, Sequence

import numpy as np

from groundtrip.arrays import Array, padded
from groundtrip.rig.loop import Rollout, rollout
from groundtrip.rig.protocols import Observation, Rig
from groundtrip.rig.scenario import Scenario


class Playback:
    def __init__(self, commands: Sequence[Array]) -> None:
        self.needs: Mapping[str, Sequence[str]] = {}
        self._commands = padded(list(commands))

    def reset(self, scenarios: Sequence[Scenario]) -> None:
        """There is nothing to forget."""

    def act(self, observation: Observation) -> Array:
        return self._commands


def play_back(rig: Rig, scenarios: Sequence[Scenario], commands: Sequence[Array]) -> list[Rollout]:
    """Send each scenario its own (T, J) commands, open loop."""
    lengths = np.array([len(rows) for rows in commands])
    return rollout(rig, Playback(commands), scenarios, lengths.max(), lambda: lengths)
