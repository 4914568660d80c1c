"""Rows with a clock of their own, put on one even rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from groundtrip.arrays import Array
from groundtrip.data.checks.signals import NOT_A_READING
from groundtrip.data.checks.wraps import between_readings, held, seam_offsets
from groundtrip.data.episode import Command, Episode, Finding, Recording
from groundtrip.data.limits import SizeBudget, check_channels
from groundtrip.errors import GroundtripError

LONGEST_GAP_S = 0.5  # A longer silence starts a new episode.
SPLIT = Finding("split_at_gaps", "info", "Where rows are missing for half a second or more, a new episode begins.")
BRIDGED = Finding(
    "glitches_filled", "warning", "Some cells hold no number. They were filled in from the rows beside them."
)


@dataclass(frozen=True, eq=False)
class Take:
    """Rows as they were logged: (T,) seconds, (T, A) commands and (T, S) positions."""

    clock: Array
    action: Array
    state: Array


@dataclass(frozen=True, eq=False)
class Piece:
    """An episode's worth of a take, on the even clock."""

    take: int
    times: Array  # Of its frames, on the take's clock.
    action: Array
    state: Array


def on_even_clock(takes: Sequence[Take]) -> tuple[list[Piece], float, tuple[Finding, ...]]:
    """The pieces, their rate and what was done to get them."""
    rate = rate_of([take.clock for take in takes])
    seconds = sum(np.minimum(np.diff(take.clock), LONGEST_GAP_S).sum() for take in takes)
    SizeBudget().spend(Path("its even clock"), int(seconds * rate) * takes[0].state.shape[1])
    pieces, findings = [], []
    uneven = Finding(
        "uneven_clock", "info", f"The clock is uneven, so the log was resampled to {rate:.4g} frames a second."
    )
    for number, take in enumerate(takes):
        gaps = np.flatnonzero(np.diff(take.clock) > max(LONGEST_GAP_S, 3 / rate)) + 1
        for rows in np.split(np.arange(len(take.clock)), gaps):
            if len(rows) < 2:
                continue
            clock, action, state = take.clock[rows], take.action[rows], take.state[rows]
            if _is_even(clock, rate):
                pieces.append(Piece(number, clock, action, state))
                continue
            findings.append(uneven)
            if any(_few_blanks(values).any() for values in (action, state)):
                findings.append(BRIDGED)
            pieces.append(Piece(number, *_resampled(clock, _bridged(clock, action), _bridged(clock, state), rate)))
    if not pieces:
        raise GroundtripError("No two rows follow each other closely enough to be motion. Check the clock's units.")
    if len(pieces) > len(takes):
        findings.append(SPLIT)
    return pieces, rate, tuple(dict.fromkeys(findings))


def sampled(times: Array, clock: Array, values: Array) -> Array:
    """(T, K) values with that clock, at other times."""
    return np.column_stack([np.empty((len(times), 0)), *(np.interp(times, clock, column) for column in values.T)])


def rate_of(clocks: Sequence[Array]) -> float:
    for number, clock in enumerate(clocks):
        back = np.flatnonzero(np.diff(clock) <= 0)
        if back.size:
            raise GroundtripError(
                f"The clock of episode {number} does not advance after {clock[back[0]]:g}, at its row {back[0] + 2}. "
                "Sort the rows, pass the rate as --fps, or tell runs apart with an 'episode' column."
            )
    steps = np.concatenate([np.diff(clock) for clock in clocks])
    if not len(steps):
        raise GroundtripError("The log has a single row. Record more motion.")
    usual = float(steps[steps < 1.5 * np.median(steps)].mean())
    if not 1e-4 <= usual < 0.5:
        raise GroundtripError(
            f"The clock steps by {usual:g}, which is no rate in seconds. "
            "Convert it, end its name in _ms, _us or _ns, or pass --fps."
        )
    return round(1 / usual, 3)


def _is_even(clock: Array, rate: float) -> bool:
    jitter = np.abs(np.diff(clock) * rate - 1).max()
    drift = abs(np.ptp(clock) * rate / (len(clock) - 1) - 1)
    return bool(jitter < 0.3 and drift < 0.01)


def _few_blanks(values: Array) -> Array:
    """The blank cells of columns that have few. An episode with more is left out later."""
    blanks = ~(np.abs(values) < NOT_A_READING)
    return blanks & (blanks.mean(axis=0) < 0.05)


def _bridged(clock: Array, values: Array) -> Array:
    values = values.copy()
    for column, blank in zip(values.T, _few_blanks(values).T, strict=True):
        column[blank] = between_readings(clock[blank], clock[~blank], column[~blank])
    return values


def _resampled(clock: Array, action: Array, state: Array, rate: float) -> tuple[Array, Array, Array]:
    """Times, commands and states. States are interpolated. Commands are held, so each frame gets their mean."""
    elapsed = clock - clock[0]
    edges = np.arange(max(int(elapsed[-1] * rate), 1) + 2) / rate
    times = edges[:-1]
    state_offsets = _seam_offsets(state)
    states = sampled(times, elapsed, state + state_offsets) - held(times, elapsed, state_offsets)
    # A command may fairly jump that far, so it is taken to wrap only where a position does.
    action_offsets = _seam_offsets(action) if state_offsets.any() else np.zeros(action.shape)
    action = action + action_offsets
    changes = np.append(elapsed, edges[-1] + 1 / rate)
    integrals = np.vstack([0 * action[:1], np.cumsum(action * np.diff(changes)[:, None], axis=0)])
    commands = np.diff(sampled(edges, changes, integrals), axis=0) * rate - held(times, elapsed, action_offsets)
    return clock[0] + times, commands, states


def _seam_offsets(values: Array) -> Array:
    return np.column_stack([np.empty((len(values), 0)), *map(seam_offsets, values.T)])


def from_arrays(
    commands: ArrayLike | Sequence[ArrayLike],
    states: ArrayLike | Sequence[ArrayLike],
    *,
    fps: float | None = None,
    times: ArrayLike | Sequence[ArrayLike] | None = None,
    names: Sequence[str] | None = None,
    command: Command = "position",
    units: str | None = "radians",
) -> Recording:
    """A recording from (T, J) arrays, or from lists of them, one for each episode. Give `fps` or (T,) `times`."""
    actions = _episodes(commands, 2)
    angles = _episodes(states, 2)
    if (times is None) == (fps is None):
        raise GroundtripError("Give either fps or times.")
    clocks = [np.arange(len(rows)) / (fps or 1) for rows in angles] if times is None else _episodes(times, 1)
    names = tuple(names or (str(j + 1) for j in range(angles[0].shape[1])))
    shapes = [(len(clock), len(names)) for clock in clocks]
    if any([rows.shape for rows in part] != shapes for part in (actions, angles)):
        raise GroundtripError("Commands, states, times and names must agree in their frames and joints.")
    check_channels(len(names))
    pieces, rate, findings = on_even_clock(list(map(Take, clocks, actions, angles)))
    episodes = tuple(Episode(index, piece.action, piece.state) for index, piece in enumerate(pieces))
    return Recording(episodes, names, rate, command=command, units=units, findings=findings)


def _episodes(arrays: ArrayLike | Sequence[ArrayLike], dimensions: int) -> list[Array]:
    try:
        several = np.ndim(arrays[0]) == dimensions  # type: ignore[index]
        episodes = [np.array(rows, float) for rows in (arrays if several else [arrays])]  # type: ignore[union-attr]
    except (TypeError, ValueError, IndexError):
        episodes = []
    if not episodes or any(rows.ndim != dimensions or not np.isfinite(rows).all() for rows in episodes):
        raise GroundtripError("Give (frames, joints) arrays of finite numbers, or lists of them, and (frames,) times.")
    return episodes
