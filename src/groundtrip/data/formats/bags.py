"""Joint states and commands from ROS 1 bags, ROS 2 bags and MCAP files."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Finding, Recording
from groundtrip.data.formats.logs import Columns, from_arrays, in_natural_order
from groundtrip.data.limits import SizeBudget
from groundtrip.data.pairing import paired
from groundtrip.errors import GroundtripError

SUFFIXES = (".bag", ".mcap", ".db3")
JOINTS, TRAJECTORY, NUMBERS = (
    "sensor_msgs/msg/JointState",
    "trajectory_msgs/msg/JointTrajectory",
    "std_msgs/msg/Float64MultiArray",
)
COMMAND_WORDS = ("command", "cmd", "target", "goal", "desired", "leader", "action", "setpoint")
SAME_CLOCK_S = 0.1


def bag_files(path: Path) -> list[Path]:
    """A bag, or the bags in a folder. Each is an episode."""

    def is_bag(one: Path) -> bool:
        return (one / "metadata.yaml").is_file() if one.is_dir() else one.suffix.lower() in SUFFIXES

    return [path] if is_bag(path) else list(filter(is_bag, in_natural_order(path)))


@dataclass
class _Stream:
    names: list[str] = field(default_factory=list)
    received: list[float] = field(default_factory=list)
    stamped: list[float] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)

    def add(self, kind: str, received: float, message: Any) -> None:
        stamp = 0.0 if kind == NUMBERS else message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec
        names = [] if kind == NUMBERS else list(message.name if kind == JOINTS else message.joint_names)
        if kind == TRAJECTORY:  # A lone point is a streamed goal, which holds from now on.
            ahead = [
                (p.time_from_start.sec + 1e-9 * p.time_from_start.nanosec) * (len(message.points) > 1)
                for p in message.points
            ]
            while self.received and self.received[-1] > received:  # It replaces what was left of the one before.
                for column in (self.received, self.stamped, self.values):
                    column.pop()
            points = list(zip(ahead, (point.positions for point in message.points), strict=True))
        else:
            points = [(0.0, message.data if kind == NUMBERS else message.position)]
        for later, values in points:
            if names and len(names) != len(values):
                continue
            self.names += [name for name in names if name not in self.names]
            self.received.append(received + later)
            self.stamped.append(stamp and stamp + later)
            self.values.append(dict(zip(names or range(len(values)), values, strict=True)))

    def offset(self) -> float | None:
        """From its own clock to the recorder's, unless it has none that keeps time."""
        gaps = np.array(self.received) - self.stamped
        steady = all(self.stamped) and np.ptp(np.quantile(gaps, [0.05, 0.95])) < SAME_CLOCK_S
        return float(np.quantile(gaps, 0.05)) if steady else None

    def table(self, offset: float | None, columns: list[int]) -> tuple[Array, Array]:
        """Times and values of some columns. Where publishers share a topic, the first column's sets the pace."""
        times = np.array(self.received) if offset is None else np.array(self.stamped) + offset
        keys, latest, rows = [self.names[k] if self.names else k for k in columns], {}, {}
        for k in np.argsort(times, kind="stable"):
            latest.update(self.values[k])
            if keys[0] in self.values[k] and np.isfinite(row := [latest.get(key, np.nan) for key in keys]).all():
                rows[times[k]] = row
        return np.array(list(rows)), np.array(list(rows.values()))

    @property
    def width(self) -> int:
        return len(self.names or self.values[0])


def read_bags(path: Path, columns: Columns) -> Recording:
    """`columns.states` and `columns.commands` name the topics, where their names do not tell."""
    runs: list[tuple[tuple[str, ...], Array, Array, Array]] = []
    size_budget, findings = SizeBudget(), []
    for bag in bag_files(path):
        topics, (states, commands) = _streams(bag, columns, size_budget)
        offsets = [stream.offset() for stream in (states, commands)]
        if offsets[0] is not None and offsets[1] is not None and abs(offsets[0] - offsets[1]) < SAME_CLOCK_S:
            offsets[1] = offsets[0]
        else:
            message = "Commands and states have different clocks, and were aligned by when the recorder got them."
            findings.append(Finding("clocks_aligned", "info", message))
        names, own, theirs, notes = paired(states.names, commands.names, states.width, commands.width)
        (clock, measured), (sent_at, sent) = states.table(offsets[0], own), commands.table(offsets[1], theirs)
        if min(len(clock), len(sent_at)) < 2:
            raise GroundtripError(f"{bag} holds no finite positions for all of {list(names)}. Record it again.")
        if any(not np.isfinite(list(one.values())).all() for one in (*states.values, *commands.values)):
            notes.append(
                Finding("rows_left_out", "warning", f"Some positions in {bag} are not numbers, and are left out.")
            )
        if not commands.names:
            message = f"{topics[1]} names no joints, so it is taken in the order of {topics[0]}."
            notes.append(Finding("joints_unnamed", "warning", message))
        # The command in force in the middle of each frame.
        held = np.searchsorted(sent_at, clock + np.median(np.diff(clock, append=np.inf)) / 2) - 1
        if (held >= 0).sum() < 2:
            raise GroundtripError(
                f"In {bag}, no state follows a command. Check that both topics were recorded together."
            )
        if runs and set(names) != set(runs[0][0]):
            raise GroundtripError(f"The bags in {path} differ in their joints. Keep one robot's bags in a folder.")
        order = [names.index(name) for name in (runs[0][0] if runs else names)]
        runs.append((names, clock[held >= 0], sent[held[held >= 0]][:, order], measured[held >= 0][:, order]))
        message = (
            f"Read {topics[1]} as commands and {topics[0]} as positions. "
            "If that is wrong, pass --commands and --states."
        )
        findings += [*notes, Finding("columns", "info", message)]
    _, clocks, actions, angles = zip(*runs, strict=True)
    recording = from_arrays(
        actions, angles, times=clocks, names=runs[0][0], units=None, command=columns.command or "position"
    )
    return replace(
        recording, path=str(path), format="ROS bag", findings=(*dict.fromkeys(findings), *recording.findings)
    )


def _streams(bag: Path, columns: Columns, size_budget: SizeBudget) -> tuple[tuple[str, str], list[_Stream]]:
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    try:
        with AnyReader([bag], default_typestore=get_typestore(Stores.LATEST)) as reader:
            kinds = {
                one.topic: one.msgtype for one in reader.connections if one.msgtype in (JOINTS, TRAJECTORY, NUMBERS)
            }
            topics = _topics(bag, kinds, columns)
            streams, first = {topic: _Stream() for topic in topics}, reader.start_time
            for source, moment, raw in reader.messages([one for one in reader.connections if one.topic in topics]):
                size_budget.spend(bag, 50 + len(raw) // 8)  # A message takes more memory than its numbers alone.
                streams[source.topic].add(
                    source.msgtype, (moment - first) / 1e9, reader.deserialize(raw, source.msgtype)
                )
    except GroundtripError:
        raise
    except Exception as error:  # Each storage and compression format fails in its own way.
        raise GroundtripError(f"Cannot read {bag}: {error!r:.200}. Reindex it, or record it again.") from error
    if empty := [topic for topic, stream in streams.items() if len(stream.values) < 2 or not stream.values[0]]:
        raise GroundtripError(
            f"{empty[0]} in {bag} holds no positions. Name another topic with --states or --commands."
        )
    return topics, list(streams.values())


def _topics(bag: Path, kinds: Mapping[str, str], columns: Columns) -> tuple[str, str]:
    likely = [
        topic
        for topic, kind in kinds.items()
        if kind == TRAJECTORY or any(word in topic.lower() for word in COMMAND_WORDS)
    ]
    likely = [topic for topic in likely if not any(word in topic.lower() for word in ("velocit", "effort", "torque"))]
    commands = (
        [topic for topic in kinds if topic == columns.commands]
        if columns.commands
        else [t for t in likely if t != columns.states]
    )
    others = [topic for topic, kind in kinds.items() if kind == JOINTS and topic not in (*likely, *commands)]
    states = [topic for topic in kinds if topic == columns.states] if columns.states else others
    if len(states) != 1 or len(commands) != 1 or states == commands:
        raise GroundtripError(
            f"Cannot tell the states and commands of {bag} among {list(kinds)[:16]}. "
            "Name their topics with --states and --commands."
        )
    return states[0], commands[0]
