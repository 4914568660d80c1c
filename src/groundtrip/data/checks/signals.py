"""Views of a recording's signals that several checks share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.units import TICK, grippers, infer_units

MOST_ROWS = 50_000
NOT_A_READING = 1e9  # No unit of a joint comes near it.
# In one unit. The others are about a degree.
DEGREES = {"radians": np.degrees(1.0), "ticks": np.degrees(TICK), "fraction": 100.0}


def arm_columns(recording: Recording) -> list[int]:
    jaws = grippers(recording.names)
    return [column for column in range(len(recording.names)) if column not in jaws]


def pooled(recording: Recording) -> tuple[Array, Array]:
    """Actions and states of evenly thinned frames, without those that hold no reading."""
    stride = 1 + recording.frames // MOST_ROWS
    actions = np.concatenate([episode.action[::stride] for episode in recording.episodes])
    states = np.concatenate([episode.state[::stride] for episode in recording.episodes])
    readable = (np.abs(np.hstack([actions, states])) < NOT_A_READING).all(axis=1)
    return (actions[readable], states[readable]) if readable.any() else (np.zeros_like(actions), np.zeros_like(states))


def correlation(first: Array, second: Array) -> Array:
    """Of each column with its fellow, and 0 where either is constant."""
    first = first - first.mean(axis=0)
    second = second - second.mean(axis=0)
    norms = np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0)
    return (first * second).sum(axis=0) / np.where(norms > 1e-12, norms, np.inf)


def joint_units(recording: Recording) -> list[str]:
    units = infer_units(sample_of(recording))
    stated = {name: convention.units for name, convention in recording.conventions.items()}
    return [stated.get(name) or units for name in recording.names]


def degrees_per_unit(recording: Recording) -> Array:
    """Roughly, for each joint: enough to tell a large motion from a small one."""
    return np.array([DEGREES.get(units, 1.0) for units in joint_units(recording)])


def sample_of(recording: Recording) -> Recording:
    """Evenly spread episodes that hold about `MOST_ROWS` frames."""
    return replace(recording, episodes=recording.episodes[:: 1 + recording.frames // MOST_ROWS])


def units_shown(recording: Recording, episodes: Sequence[Episode]) -> str:
    """The units that the states of these episodes show, whatever has been stated."""
    return infer_units(replace(recording, episodes=tuple(episodes), units=None))


def longest_run(mask: Array) -> slice:
    """The longest stretch of frames for which the mask holds."""
    edges = np.flatnonzero(np.diff(np.concatenate([[0], mask, [0]])))
    if not len(edges):
        return slice(0, 0)
    longest = 2 * int(np.argmax(edges[1::2] - edges[::2]))
    return slice(int(edges[longest]), int(edges[longest + 1]))
