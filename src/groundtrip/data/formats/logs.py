"""Logs and arrays with a clock of their own, put on one even rate."""

import fnmatch
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from groundtrip.arrays import Array
from groundtrip.data.episode import Command, Episode, Finding, Recording
from groundtrip.data.formats.tables import SUFFIXES, Table
from groundtrip.data.limits import MOST_CHANNELS, SizeBudget
from groundtrip.errors import GroundtripError

CLOCKS = ("t", "time", "timestamp", "stamp", "seconds", "sec", "time_s", "t_s")
CLOCK_UNITS = {"_ms": 1e-3, "_us": 1e-6, "_ns": 1e-9}
EPISODES = ("episode", "episode_index", "run", "trial", "toss")
STATES = (
    "pos",
    "position",
    "pos_meas",
    "observation.state",
    "state",
    "q",
    "qpos",
    "dof_pos",
    "angle",
    "measured",
    "actual",
)
COMMANDS: dict[Command, tuple[str, ...]] = {
    "position": ("cmd", "command", "action", "target", "goal", "setpoint", "desired", "des", "ref",
                 "q_des", "pos_des", "pos_cmd", "des_dof_pos"),
    "torque": ("tau_con", "tau_cmd", "tau_des", "torque_cmd", "torque", "tau", "effort"),
}  # fmt: skip
LONGEST_GAP_S = 0.5  # A longer silence starts a new episode.


@dataclass(frozen=True)
class Columns:
    """Which columns of a log are which, where their names do not tell: names or patterns, joined by commas."""

    time: str | None = None
    commands: str | None = None
    states: str | None = None
    command: Command | None = None


@dataclass(frozen=True)
class _Pairing:
    """Columns by joint."""

    commands: dict[str, str]
    states: dict[str, str]
    command: Command

    def fits(self, other: "_Pairing") -> bool:
        return (set(self.states), self.command) == (set(other.states), other.command)


def natural(name: str) -> list[str | int]:
    """A key that sorts run2 before run10."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"([0-9]{1,18})", name))]


def holds_commands(table: Table) -> bool:
    try:
        return bool(_pairings(table, Columns()))
    except GroundtripError:
        return False


def in_natural_order(folder: Path) -> list[Path]:
    """What is not hidden in a folder; nothing, if it is a file."""
    entries = (entry for entry in (folder.iterdir() if folder.is_dir() else ()) if not entry.name.startswith("."))
    return sorted(entries, key=lambda entry: natural(entry.name))


def log_files(path: Path) -> list[Path]:
    return [file for file in (in_natural_order(path) if path.is_dir() else [path]) if file.suffix.lower() in SUFFIXES]


def read_log(path: Path, columns: Columns | None = None, fps: float | None = None) -> Recording:
    """A CSV or parquet file, or a folder of them. Each file, and each value of an `episode` column, is an episode."""
    columns, size_budget = columns or Columns(), SizeBudget()
    tables = [Table(file, size_budget) for file in log_files(path)]
    options = [_pairings(table, columns) for table in tables]
    shared = (
        [one for one in options[0] if all(any(one.fits(other) for other in more) for more in options)] if tables else []
    )
    if tables and not shared:
        raise GroundtripError(
            f"The logs in {path} differ in their joints or commands. Keep one robot's logs in a folder."
        )
    runs: list[tuple[Array, Array, Array]] = []
    for table, pairings in zip(tables, options, strict=True):
        own = next(pairing for pairing in pairings if pairing.fits(shared[0]))
        action, state = (
            np.column_stack([table.numbers(part[j]) for j in shared[0].states]) for part in (own.commands, own.states)
        )
        time = clock_of(table, columns.time, fps)
        runs += [(time[rows], action[rows], state[rows]) for rows in episode_rows(table)]
    if not runs:
        raise GroundtripError(f"{path} holds no rows of a log. Pass a LeRobot dataset, or CSV or parquet logs.")
    (times, actions, states), used = zip(*runs, strict=True), shared[0]
    recording = from_arrays(actions, states, times=times, names=list(used.states), command=used.command, units=None)
    message = (
        f"Read {', '.join(used.commands.values())} as {used.command} commands and {', '.join(used.states.values())} as "
        "positions. If that is wrong, pass --command, --commands or --states."
    )
    return replace(
        recording, path=str(path), format="log", findings=(Finding("columns", "info", message), *recording.findings)
    )


def episode_rows(table: Table) -> list[Array]:
    name = next((name for name in table.names if name.lower() in EPISODES), None)
    labels = table.labels(name) if name else np.zeros(table.rows)
    return np.split(np.arange(table.rows), np.flatnonzero(labels[1:] != labels[:-1]) + 1) if table.rows else []


def clock_of(table: Table, name: str | None, fps: float | None) -> Array:
    """Seconds for each row. A stated rate overrides the file's own clock."""
    if fps:
        return np.arange(table.rows) / fps
    known = [*CLOCKS, *(clock + suffix for clock in CLOCKS for suffix in CLOCK_UNITS)]
    name = name or next((name for name in table.names if name.lower() in known), None)
    if name is None or name not in table.names:
        raise GroundtripError(
            f"{table.path} has no clock among {table.names[:12]}. Name it with --time, or pass --fps."
        )
    return table.numbers(name) * CLOCK_UNITS.get(name[-3:].lower(), 1.0)


def _pairings(table: Table, columns: Columns) -> list[_Pairing]:
    """Every way to read the table, the likeliest first."""
    kinds = [(kind, stem) for kind, stems in COMMANDS.items() for stem in stems if columns.command in (None, kind)]
    commands = [(kind, _family(table, stem)) for kind, stem in kinds]
    states = [_family(table, stem) for stem in STATES]
    if columns.commands:
        named = _named(table, columns.commands)
        guess: Command = next(
            (kind for kind, family in commands if set(named.values()) <= set(family.values())), "position"
        )
        commands = [(columns.command or guess, named)]
    if columns.states:
        states = [_named(table, columns.states)]
    found = []
    for (kind, command), state in itertools.product(commands, states):
        if state and set(state) == set(command):
            found.append(_Pairing(command, state, kind))
        elif columns.commands and columns.states and len(state) == len(command):
            found.append(_Pairing(dict(zip(state, command.values(), strict=True)), state, kind))
    if not found:
        raise GroundtripError(
            f"Cannot pair commands with measured positions among the columns of {table.path}: {table.names[:16]}. "
            "Name them, one for each joint, like --commands 'cmd.*' --states 'pos.*'."
        )
    return found


def _family(table: Table, stem: str) -> dict[str, str]:
    """Columns like `cmd.elbow`, `cmd1`, `elbow_cmd` or plain `cmd`, by joint."""
    word = re.escape(stem)
    pattern = re.compile(rf"{word}(?:[._ /](.+)|(\d+))?|(.+)[._ /]{word}", re.IGNORECASE)
    longer = [other for other in itertools.chain(STATES, *COMMANDS.values()) if other.startswith(f"{stem}_")]
    found = [
        match
        for name in table.names
        if not name.lower().startswith(tuple(longer)) and (match := pattern.fullmatch(name))
    ]
    found = [match for match in found if not match[3]] or found  # In cmd.elbow.pos, the first word tells.
    return _in_order({match[1] or match[2] or match[3] or "1": match[0] for match in found})


def _in_order(columns: dict[str, str]) -> dict[str, str]:
    """Joints that are only numbered go in the order of their numbers, whatever the file's."""
    numbered = len({joint.rstrip("0123456789") for joint in columns}) == 1
    return {joint: columns[joint] for joint in sorted(columns, key=natural)} if numbered else columns


def _named(table: Table, patterns: str) -> dict[str, str]:
    """The matching columns, by what tells them apart."""
    found: dict[str, str] = {}
    for pattern in (part.strip() for part in patterns.split(",")):
        if not (names := [pattern] if pattern in table.names else fnmatch.filter(table.names, pattern)):
            raise GroundtripError(f"No column of {table.path} matches {pattern!r}. It has {table.names[:16]}.")
        before, star, after = pattern.partition("*")
        found |= {(name.removeprefix(before).removesuffix(after) if star else "") or name: name for name in names}
    return _in_order(found) if "*" in patterns else found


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
    actions, angles = _episodes(commands, 2), _episodes(states, 2)
    if (times is None) == (fps is None):
        raise GroundtripError("Give either fps or times.")
    clocks = [np.arange(len(rows)) / (fps or 1) for rows in angles] if times is None else _episodes(times, 1)
    names = tuple(names or (str(j + 1) for j in range(angles[0].shape[1])))
    shapes = [(len(clock), len(names)) for clock in clocks]
    if any([rows.shape for rows in part] != shapes for part in (actions, angles)):
        raise GroundtripError("Commands, states, times and names must agree in their frames and joints.")
    if len(names) > MOST_CHANNELS:
        raise GroundtripError(f"There are {len(names)} joints, and the limit is {MOST_CHANNELS}. Name fewer columns.")
    rate = rate_of(clocks)
    SizeBudget().spend(
        Path("its even clock"),
        int(sum(np.minimum(np.diff(c), LONGEST_GAP_S).sum() for c in clocks) * rate) * len(names),
    )
    episodes: list[Episode] = []
    resampled = False
    for clock, action, state in zip(clocks, actions, angles, strict=True):
        for rows in np.split(np.arange(len(clock)), np.flatnonzero(np.diff(clock) > max(LONGEST_GAP_S, 3 / rate)) + 1):
            if len(rows) > 1:
                even = (
                    np.abs(np.diff(clock[rows]) * rate - 1).max() < 0.3
                    and abs(np.ptp(clock[rows]) * rate / (len(rows) - 1) - 1) < 0.01
                )
                pair = (action[rows], state[rows]) if even else _resampled(clock[rows], action[rows], state[rows], rate)
                episodes.append(Episode(len(episodes), *pair))
                resampled |= not even
    if not episodes:
        raise GroundtripError("No two rows follow each other closely enough to be motion. Check the clock's units.")
    note = Finding(
        "uneven_clock", "info", f"The clock is uneven, so the log was resampled to {rate:.4g} frames a second."
    )
    split = Finding("split_at_gaps", "info", "Where rows are missing for half a second or more, a new episode begins.")
    findings = (note,) * resampled + (split,) * (len(episodes) > len(clocks))
    return Recording(tuple(episodes), names, rate, command=command, units=units, findings=findings)


def _episodes(arrays: ArrayLike | Sequence[ArrayLike], dimensions: int) -> list[Array]:
    try:
        several = np.ndim(arrays[0]) == dimensions  # type: ignore[index]
        found = [np.array(rows, float) for rows in (arrays if several else [arrays])]  # type: ignore[union-attr]
    except (TypeError, ValueError, IndexError):
        found = []
    if not found or any(rows.ndim != dimensions or not np.isfinite(rows).all() for rows in found):
        raise GroundtripError("Give (frames, joints) arrays of finite numbers, or lists of them, and (frames,) times.")
    return found


def rate_of(clocks: Sequence[Array]) -> float:
    for number, clock in enumerate(clocks):
        if (back := np.flatnonzero(np.diff(clock) <= 0)).size:
            raise GroundtripError(
                f"The clock of episode {number} does not advance after {clock[back[0]]:g}, at its row {back[0] + 2}. "
                "Sort the rows, remove repeated ones, or tell runs apart with an 'episode' column."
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


def _resampled(clock: Array, action: Array, state: Array, rate: float) -> tuple[Array, Array]:
    """States are interpolated. Commands are held, so each frame gets their mean over its time."""
    clock = clock - clock[0]
    edges = np.arange(max(int(clock[-1] * rate), 1) + 2) / rate
    held = np.append(clock, edges[-1] + 1 / rate)
    sums = np.vstack([0 * action[:1], np.cumsum(action * np.diff(held)[:, None], axis=0)])
    commands = np.diff(np.column_stack([np.interp(edges, held, column) for column in sums.T]), axis=0) * rate
    return commands, np.column_stack([np.interp(edges[:-1], clock, column) for column in state.T])
