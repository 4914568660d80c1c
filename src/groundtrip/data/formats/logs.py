"""CSV and parquet logs: which columns are the clock, the commands and the positions."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import ACTION, OBJECTS, STATE, Command, Episode, Finding, Recording, UnusableRecording
from groundtrip.data.formats.clocks import Take, on_even_clock, sampled
from groundtrip.data.formats.columns import Columns, matching
from groundtrip.data.formats.files import in_natural_order, natural
from groundtrip.data.formats.tables import SUFFIXES, Table
from groundtrip.data.limits import OverLimit, SizeBudget, check_channels
from groundtrip.data.mapping import ChannelMapping
from groundtrip.errors import GroundtripError

CLOCKS = ("t", "time", "timestamp", "stamp", "seconds", "sec", "time_s", "t_s")
CLOCK_UNITS = {"_ms": 1e-3, "_us": 1e-6, "_ns": 1e-9}
MOST_DISPLACED = 3  # Rows. Further than this, a clock that goes back has more likely been restarted.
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


@dataclass(frozen=True)
class _Pairing:
    """Columns by channel. Commands and states have the same channels, where their names pair them."""

    commands: dict[str, str]
    states: dict[str, str]
    command: Command

    def fits(self, other: "_Pairing") -> bool:
        same_channels = set(self.states) == set(other.states) and set(self.commands) == set(other.commands)
        return same_channels and self.command == other.command


def holds_commands(table: Table) -> bool:
    return any(set(pairing.commands) == set(pairing.states) for pairing in _pairings(table, Columns(), None))


def log_files(path: Path) -> list[Path]:
    return [file for file in (in_natural_order(path) if path.is_dir() else [path]) if file.suffix.lower() in SUFFIXES]


def read_log(path: Path, columns: Columns, fps: float | None, mapping: ChannelMapping | None) -> Recording:
    """A CSV or parquet file, or a folder of them. Each file, and each value of an `episode` column, is an episode."""
    tables, findings = _tables(path)
    options = [_pairings(table, columns, mapping) for table in tables]
    if not any(options):
        raise _unpaired(path, tables, fps)
    for table in (table for table, pairings in zip(tables, options, strict=True) if not pairings):
        message = f"{table.path} is left out: it has no commands and positions among {table.names[:16]}."
        findings.append(Finding("stray_file", "warning", message))
    logs = [(table, pairings) for table, pairings in zip(tables, options, strict=True) if pairings]
    shared = (first for first in logs[0][1] if all(any(map(first.fits, pairings)) for _, pairings in logs))
    layout = next(shared, None)
    if layout is None:
        raise GroundtripError(
            f"The logs in {path} differ in their joints or commands. Keep one robot's logs in a folder."
        )
    check_channels(max(len(layout.states), len(layout.commands)))
    action_names = list(layout.states if set(layout.states) == set(layout.commands) else layout.commands)
    extra_names = _extra_columns(logs[0][0], layout, columns.time)

    takes, extras = [], []
    stalled: list[Finding] = []
    for table, pairings in logs:
        pairing = next(filter(layout.fits, pairings))
        action = _matrix(table, [pairing.commands[name] for name in action_names])
        state = _matrix(table, [pairing.states[name] for name in layout.states])
        others = {name: _extra(table, name) for name in extra_names}
        clock = clock_of(table, columns.time, fps, blanks=True)
        untimed = ~np.isfinite(clock)
        if untimed.any():
            message = f"{untimed.sum()} rows of {table.path} have no time, and are left out."
            findings.append(Finding("rows_left_out", "warning", message))
        repeats = _repeated_rows(clock, action, state)
        if repeats.any():
            message = f"{repeats.sum()} rows of {table.path} repeat the one before, and were read once."
            findings.append(Finding("rows_left_out", "warning", message))
        is_used = ~(repeats | untimed)
        for rows in episode_rows(table):
            logged = rows[is_used[rows]]
            rows = _in_time_order(logged, clock)
            if fault := _stalled_clock(table, rows, clock):
                stalled.append(fault)
                continue
            if displaced := np.count_nonzero(rows != logged):
                message = f"{displaced} rows of {table.path} are out of order, and were sorted by their time."
                findings.append(Finding("rows_sorted", "warning", message))
            takes.append(Take(clock[rows], action[rows], state[rows]))
            extras.append({name: values[rows] for name, values in others.items()})
    if stalled and not takes:
        raise GroundtripError(stalled[0].message)
    if not takes:
        raise GroundtripError(f"{path} holds no rows of a log. Pass a LeRobot dataset, or CSV or parquet logs.")

    pieces, rate, about_clocks = on_even_clock(takes)
    episodes = []
    for index, piece in enumerate(pieces):
        clock = takes[piece.take].clock
        kept = {name: sampled(piece.times, clock, values) for name, values in extras[piece.take].items()}
        action = (
            piece.state.copy() if layout.commands == layout.states else piece.action
        )  # Commands are held, not blended.
        episodes.append(Episode(index, action, piece.state, kept))
    message = (
        f"Read {', '.join(layout.commands.values())} as {layout.command} commands and "
        f"{', '.join(layout.states.values())} as positions. If that is wrong, pass --command, --commands or --states."
    )
    return Recording(
        tuple(episodes),
        tuple(layout.states),
        rate,
        str(path),
        "log",
        action_names=tuple(action_names),
        extra_names={name: [name] for name in extra_names},
        findings=(Finding("columns", "info", message), *findings, *stalled, *about_clocks),
        command=layout.command,
        state_sources=layout.states,
        command_sources=layout.commands,
    )


def _tables(path: Path) -> tuple[list[Table], list[Finding]]:
    """One damaged file does not lose the others."""
    size_budget = SizeBudget()
    tables, findings = [], []
    for file in log_files(path):
        try:
            tables.append(Table(file, size_budget))
            findings += tables[-1].findings
        except OverLimit:
            raise
        except GroundtripError as error:
            findings.append(Finding("damaged_file", "error", str(error)))
    if not tables:
        raise GroundtripError(findings[0].message)
    if not any(table.rows for table in tables):
        return tables, findings
    for table in tables:
        if not table.rows:
            findings.append(Finding("stray_file", "warning", f"{table.path} is left out: it has a header and no rows."))
    return [table for table in tables if table.rows], findings


def _unpaired(path: Path, tables: Sequence[Table], fps: float | None) -> UnusableRecording:
    """What the tables hold, for `inspect`."""
    blanks = [np.empty((len(rows), 0)) for table in tables for rows in episode_rows(table)]
    episodes = tuple(Episode(index, blank, blank) for index, blank in enumerate(blanks))
    contents = {name: [name] for name in tables[0].names}
    message = (
        f"Cannot pair commands with measured positions among the columns of {tables[0].path}: {tables[0].names[:16]}. "
        "Name them, one for each joint, like --commands 'cmd.*' --states 'pos.*', or in a file for --mapping."
    )
    recording = Recording(episodes, (), fps or 0.0, str(path), "log", extra_names=contents)
    return UnusableRecording("channels_unpaired", message, recording)


def _matrix(table: Table, names: Sequence[str]) -> Array:
    return np.column_stack([np.empty((table.rows, 0)), *(table.numbers(name, blanks=True) for name in names)])


def _extra_columns(table: Table, layout: _Pairing, time: str | None) -> list[str]:
    used = {*layout.commands.values(), *layout.states.values(), _clock_name(table, time), ACTION, STATE, OBJECTS, ""}
    return [name for name in table.numeric if name not in used and name.lower() not in EPISODES]


def _extra(table: Table, name: str) -> Array:
    return _matrix(table, [name]) if name in table.numeric else np.full((table.rows, 1), np.nan)


def _repeated_rows(clock: Array, action: Array, state: Array) -> Array:
    rows = np.column_stack([clock, action, state])
    return np.append(False, (rows[1:] == rows[:-1]).all(axis=1))[: len(clock)]


def _in_time_order(rows: Array, clock: Array) -> Array:
    """Sorted by their time, if none then moves far. Otherwise as they are."""
    order = np.argsort(clock[rows], kind="stable")
    displacement = np.abs(order - np.arange(len(rows))).max(initial=0)
    return rows[order] if displacement <= MOST_DISPLACED else rows


def _stalled_clock(table: Table, rows: Array, clock: Array) -> Finding | None:
    stalls = np.flatnonzero(np.diff(clock[rows]) <= 0)
    if not stalls.size:
        return None
    before, after = rows[stalls[0] : stalls[0] + 2]
    message = (
        f"The clock of {table.path} does not advance after {clock[before]:g}, at its data row {after + 1}, so that "
        "episode cannot be read. Sort the rows, pass the rate as --fps, or tell runs apart with an 'episode' column."
    )
    return Finding("damaged_file", "error", message)


def episode_rows(table: Table) -> list[Array]:
    name = next((name for name in table.names if name.lower() in EPISODES), None)
    labels = table.labels(name) if name else np.zeros(table.rows)
    return np.split(np.arange(table.rows), np.flatnonzero(labels[1:] != labels[:-1]) + 1) if table.rows else []


def has_clock(table: Table) -> bool:
    return _clock_name(table, None) is not None


def _clock_name(table: Table, stated: str | None) -> str | None:
    known = [*CLOCKS, *(clock + suffix for clock in CLOCKS for suffix in CLOCK_UNITS)]
    return stated or next((name for name in table.names if name.lower() in known), None)


def clock_of(table: Table, name: str | None, fps: float | None, blanks: bool = False) -> Array:
    """Seconds for each row. A stated rate overrides the file's own clock. With `blanks`, an empty cell is NaN."""
    if fps:
        return np.arange(table.rows) / fps
    name = _clock_name(table, name)
    if name is None or name not in table.names:
        raise GroundtripError(
            f"{table.path} has no clock among {table.names[:12]}. Name it with --time, or pass --fps."
        )
    return table.numbers(name, blanks) * CLOCK_UNITS.get(name[-3:].lower(), 1.0)


def _pairings(table: Table, columns: Columns, mapping: ChannelMapping | None) -> list[_Pairing]:
    """Every way to read the table, the likeliest first."""
    if mapping:
        joints = mapping.joints.values()
        mapped_states = {joint.state: joint.state for joint in joints}
        mapped_commands = {joint.command: joint.command for joint in joints if joint.command}
        if {*mapped_states, *mapped_commands} <= set(table.names):
            return [_Pairing(mapped_commands, mapped_states, columns.command or "position")]
    kinds = [(kind, stem) for kind, stems in COMMANDS.items() for stem in stems if columns.command in (None, kind)]
    commands = [(kind, _family(table, stem)) for kind, stem in kinds]
    states = [_family(table, stem) for stem in STATES]
    if columns.commands:
        named = _named(table, columns.commands)
        of_family = (kind for kind, family in commands if set(named.values()) <= set(family.values()))
        commands = [(columns.command or next(of_family, "position"), named)]
    if columns.states:
        states = [_named(table, columns.states)]
    whole, partial = [], []
    stated = bool(columns.commands and columns.states)
    for (kind, command), state in itertools.product(commands, states):
        if state and set(state) == set(command):
            whole.append(_Pairing(command, state, kind))
        elif stated and len(state) == len(command):
            whole.append(_Pairing(dict(zip(state, command.values(), strict=True)), state, kind))
        elif stated or (kind == "position" and set(state) & set(command)):
            partial.append(_Pairing(command, state, kind))
    return whole or partial


def _family(table: Table, stem: str) -> dict[str, str]:
    """Columns like `cmd.elbow`, `cmd1`, `elbow_cmd` or plain `cmd`, by joint."""
    word = re.escape(stem)
    pattern = re.compile(rf"{word}(?:[._ /](.+)|(\d+))?|(.+)[._ /]{word}", re.IGNORECASE)
    longer = [other for other in itertools.chain(STATES, *COMMANDS.values()) if other.startswith(f"{stem}_")]
    candidates = (name for name in table.names if not name.lower().startswith(tuple(longer)))
    matches = list(filter(None, map(pattern.fullmatch, candidates)))
    matches = [match for match in matches if not match[3]] or matches  # In cmd.elbow.pos, the first word tells.
    return _in_order({match[1] or match[2] or match[3] or "1": match[0] for match in matches})


def _in_order(columns: dict[str, str]) -> dict[str, str]:
    """Joints that are only numbered go in the order of their numbers, whatever the file's."""
    numbered = len({joint.rstrip("0123456789") for joint in columns}) == 1
    return {joint: columns[joint] for joint in sorted(columns, key=natural)} if numbered else columns


def _named(table: Table, patterns: str) -> dict[str, str]:
    """The matching columns, by what tells them apart."""
    channels: dict[str, str] = {}
    for pattern in (part.strip() for part in patterns.split(",")):
        before, star, after = pattern.partition("*")
        for name in matching(pattern, table.names, str(table.path)):
            channels[(name.removeprefix(before).removesuffix(after) if star else "") or name] = name
    return _in_order(channels) if "*" in patterns else channels
