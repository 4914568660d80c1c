"""Short open-loop predictions of a torque-commanded robot, which leaves any recorded path before long."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # It imports `signal`, which is slow, on first use.
from mujoco.batch import Batch

from groundtrip.arrays import Array, padded
from groundtrip.data.episode import Episode
from groundtrip.sim.physics.simulator import Simulator
from groundtrip.sim.twin import Twin, World

WINDOW_S = 0.5


@dataclass(frozen=True, eq=False)
class Windows:
    """N stretches of H frames. Each starts from a measured position, and the speed that the frames up to it show."""

    commands: Array  # (N, H, J)
    states: Array  # (N, H, J)
    speeds: Array  # (N, J)
    before: Array  # (N, J) the command in force at the start.
    whole: Array  # (N,) False for an episode's short last window, which is filled up with its last frame.

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, rows: Array) -> "Windows":
        return Windows(self.commands[rows], self.states[rows], self.speeds[rows], self.before[rows], self.whole[rows])

    def predict(self, twin: Twin, worlds: Sequence[World], adjust: Callable[[Batch], None] | None = None) -> Array:
        """(len(worlds), N, H, J) angles. `adjust` may change the batch, which holds N copies of each world in turn."""
        model = twin.robot.scene(twin.fps, None).compile()
        simulator = Simulator(twin, model, [world for world in worlds for _ in range(len(self))])
        if adjust:
            adjust(simulator.batch)
        simulator.start(*(np.tile(rows, (len(worlds), 1)) for rows in (self.states[:, 0], self.speeds, self.before)))
        commands, angles = np.tile(self.commands, (len(worlds), 1, 1)), []
        for frame in range(commands.shape[1]):
            angles.append(simulator.angles)
            simulator.step(commands[:, frame])
        return np.stack(angles, axis=1).reshape(len(worlds), *self.states.shape)


def windows_of(episodes: Sequence[Episode], fps: float) -> Windows:
    """Back-to-back windows that cover the episodes. The first has no past, so its own first frames give its speed."""
    frames, history = max(2, round(WINDOW_S * fps)), max(4, round(0.03 * fps))
    first, last = (
        scipy.signal.savgol_coeffs(history, 2, deriv=1, delta=1 / fps, pos=at, use="dot") for at in (0, history - 1)
    )
    rows = []
    for episode in episodes:
        for start in range(0, len(episode), frames):
            near = np.clip(np.arange(history) + (start - history + 1 if start else 0), 0, len(episode) - 1)
            speed = (last if start else first) @ episode.state[near]
            part = episode.cut(start, start + frames)
            commands, states = padded([part.action, part.state], frames)
            rows.append((commands, states, speed, episode.action[max(start - 1, 0)], len(part) == frames))
    return Windows(*(np.array(column) for column in zip(*rows, strict=True)))
