"""What a twin asks of a sensor."""

from collections.abc import Sequence
from typing import Protocol

import mujoco

from groundtrip.arrays import Array
from groundtrip.data.channel import Channel
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.physics.simulator import Simulator
from groundtrip.sim.trace_log import Truth
from groundtrip.sim.twin import World


class Sensor(Protocol):
    """Fills one channel. Inherit from this class to leave out `build` or `reset`."""

    channel: Channel

    def build(self, spec: mujoco.MjSpec) -> None:
        """Add whatever it needs to the scene."""
        return

    def reset(self, simulator: Simulator, scenarios: Sequence[Scenario], worlds: Sequence[World]) -> None:
        """Begin a batch of trials. A field of `simulator.batch` must be bound here to be filled in the first frame."""
        return

    def read(self, simulator: Simulator, truth: Truth) -> Array:
        """(N, *channel.shape) for this frame. It is called once a frame."""
        ...
