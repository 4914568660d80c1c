"""The baseline with no physics: delay, first-order lag, offset, gain and deadband for each joint."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.optimize import least_squares

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode


@dataclass(frozen=True, eq=False)
class LagFilter:
    values: Array  # (J, 5): delay and lag in frames, offset, gain - 1, deadband.

    def predict(self, episode: Episode) -> Array:
        pairs = zip(self.values, episode.action.T, episode.state[0], strict=True)
        return np.column_stack([_follow(values, command.copy(), first) for values, command, first in pairs])


def fit_filter(episodes: Sequence[Episode], fps: float) -> LagFilter:
    fitted = []
    for j in range(episodes[0].state.shape[1]):
        columns = [(episode.action[:, j].copy(), episode.state[:, j]) for episode in episodes]

        def misses(values: Array, columns: list[tuple[Array, Array]] = columns) -> Array:
            return np.concatenate([_follow(values, command, state[0]) - state for command, state in columns])

        bounds = ([0, 0.01, -1, -0.9, 0], [fps, fps, 1, 0.9, 0.2])
        starts = ([delay * fps, 0.05 * fps, 0, 0, 0.005] for delay in (0.02, 0.08))
        fits = [least_squares(misses, start, bounds=bounds, x_scale="jac", max_nfev=30) for start in starts]
        fitted.append(min(fits, key=lambda fit: fit.cost).x)
    return LagFilter(np.array(fitted))


@njit(cache=True, nogil=True)
def _follow(values: Array, command: Array, first: float) -> Array:
    delay, lag, offset, gain, deadband = values
    whole, part, share = int(delay), delay % 1, 1 - np.exp(-1 / lag)
    angles = np.empty(len(command))
    angle = first
    for t in range(len(command)):
        angles[t] = angle
        newer = offset + (1 + gain) * command[t - whole] if t >= whole else first
        older = offset + (1 + gain) * command[t - whole - 1] if t > whole else first
        error = (1 - part) * newer + part * older - angle
        angle += share * (error - min(max(error, -deadband), deadband))
    return angles
