"""One look ahead: how the hands should drift from their guide over the next few blocks of frames.

What is chosen is a knot for each block: the drift's velocity at its end, along D directions. The velocity changes
evenly within a block, which keeps the motion smooth.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array
from groundtrip.behavior.control.costs import cost_of
from groundtrip.behavior.control.foresight import Foresight
from groundtrip.sim.trace_log import Truth

EFFORT, ROUGHNESS = 0.08, 0.12  # The residuals of a knot, and of a change of knot, as large as the search's noise.


@dataclass(frozen=True, eq=False)
class Outlook:
    """What S candidates come to."""

    costs: Array  # (S,)
    knots: Array  # (S, blocks, D) within the limits.
    qpos: Array  # (blocks + 1, S, nq) in the first world, with `qvel`.
    qvel: Array


@dataclass(frozen=True, eq=False)
class Problem:
    foresight: Foresight
    qpos: Array
    qvel: Array
    sent: Array  # (T, J) the latest commands.
    base: Array  # (blocks, frames, J) the commands with no further drift.
    basis: Array  # (D, J) radians for a meter of it.
    velocity: Array  # (D,) its own, now.
    residuals: Callable[[Truth, Array, int], Array]  # Of the truth and the (N, J) commands at the end of a block.
    noise: float  # Meters a second.
    top_speed: float
    top_change: float  # From knot to knot.
    fps: float

    def drift_weights(self) -> Array:
        """(frames, 2) the drift within a block, for each meter a second at its start and at its end."""
        shares = np.arange(1, self.base.shape[1] + 1) / self.base.shape[1]
        return np.cumsum(np.column_stack([1 - shares, shares]), axis=0) / self.fps

    def roll(self, count: int, control: Callable[[int, Array, Array, Array], Array]) -> Outlook:
        """`control` gives (count, D) knots from the block's number, the qpos, the qvel and the drift and its speed."""
        sight = self.foresight
        sight.simulator.resume(self.qpos, self.qvel, self.sent[:, None])
        first_world = slice(0, count * sight.worlds, sight.worlds)
        qpos, qvel = (sight.batch.bind(name)[first_world] for name in ("qpos", "qvel"))
        drift, velocity = np.zeros((count, len(self.basis))), np.tile(self.velocity, (count, 1))
        costs, knots, positions, speeds = np.zeros(sight.batch.nsim), [], [qpos.copy()], [qvel.copy()]
        for block, base in enumerate(self.base):
            wanted = control(block, positions[-1], speeds[-1], np.hstack([drift, velocity]))
            knot = _within(velocity + _within(wanted - velocity, self.top_change), self.top_speed)
            path = drift[:, None] + self.drift_weights() @ np.stack([velocity, knot], axis=1)
            commands = base + path @ self.basis
            costs += cost_of(self.residuals(sight.run(commands), sight.each_world(commands[:, -1]), block))
            costs += sight.each_world(cost_of(np.hstack([EFFORT * knot, ROUGHNESS * (knot - velocity)]) / self.noise))
            drift, velocity = path[:, -1], knot
            knots.append(knot)
            positions.append(qpos.copy())
            speeds.append(qvel.copy())
        return Outlook(sight.cautious(costs, count), np.stack(knots, axis=1), np.array(positions), np.array(speeds))

    def tried(self, knots: Array) -> Outlook:
        return self.roll(len(knots), lambda block, *_: knots[:, block])


def _within(vectors: Array, length: float) -> Array:
    return np.asarray(vectors * np.minimum(1, length / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)))
