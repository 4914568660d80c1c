"""Bags as episodes: the joints of several topics side by side, on the clock of the main one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data import names as naming
from groundtrip.data.checks.wraps import between_readings
from groundtrip.data.episode import Clip, Episode, Finding, Recording, UnusableRecording
from groundtrip.data.formats.clocks import Piece, Take, on_even_clock
from groundtrip.data.formats.columns import Columns
from groundtrip.data.formats.files import in_natural_order, why_unreadable
from groundtrip.data.formats.ros.images import BagPictures
from groundtrip.data.formats.ros.topics import (
    OTHER_COMMANDS,
    PICTURES,
    SAME_CLOCK_S,
    TRAJECTORY,
    BadBag,
    Topic,
    joint_topics,
    read_topics,
)
from groundtrip.data.formats.ros.trajectories import commanded
from groundtrip.data.formats.video import with_stored_camera
from groundtrip.data.limits import SizeBudget, check_channels
from groundtrip.data.pairing import pairs_by_name
from groundtrip.errors import GroundtripError

SUFFIXES = (".bag", ".mcap", ".db3")
LATEST_START_S = 30.0  # A trajectory that is stamped further ahead is on another clock.
REINDEX = "Copy it again, or mend it with `rosbag reindex`, `ros2 bag reindex` or `mcap recover`"
ALIGNED = Finding(
    "clocks_aligned",
    "info",
    "Commands and states have different clocks, and were aligned by when the recorder got them.",
)
Channels = dict[str, tuple[Topic, str]]  # By our name for it: a channel's topic, and its name there.


@dataclass(frozen=True, eq=False)
class _Bag:
    path: Path
    number: int
    topics: Mapping[str, Topic]
    joint_topics: Sequence[str]
    offset: float | None  # Of the main topic's clock.
    state_names: list[str]
    action_names: list[str]
    take: Take


def bag_files(path: Path) -> list[Path]:
    """A bag, or the bags in a folder. Each is an episode."""

    def is_bag(entry: Path) -> bool:
        return (entry / "metadata.yaml").is_file() if entry.is_dir() else entry.suffix.lower() in SUFFIXES

    if is_bag(path):
        return [path]
    bags = []
    for entry in in_natural_order(path):  # A recorder that is killed leaves its folder without metadata.yaml.
        bags += [entry] if is_bag(entry) else [file for file in in_natural_order(entry) if file.suffix in SUFFIXES[1:]]
    return bags


def read_bags(path: Path, columns: Columns) -> Recording:
    """`columns.states` and `columns.commands` name the topics, where their names do not tell."""
    size_budget = SizeBudget()
    bags: list[_Bag] = []
    findings: list[Finding] = []
    failures: dict[int, GroundtripError] = {}
    for number, file in enumerate(bag_files(path)):
        try:
            bags.append(_read_bag(file, number, columns, size_budget, findings))
        except BadBag as error:
            failures[number] = GroundtripError(why_unreadable(file, error, REINDEX))
        except UnusableRecording as error:
            failures[number] = error
    if not bags:
        raise next(iter(failures.values()))
    findings += [Finding("damaged_file", "error", str(error)) for error in failures.values()]

    pieces, rate, about_clocks = on_even_clock([_in_order_of(bags[0], bag, path) for bag in bags])
    # A bag that is lost keeps its number, so that the others' do not change.
    indices = [k + sum(number < bags[piece.take].number for number in failures) for k, piece in enumerate(pieces)]
    lost = sorted(set(range(len(pieces) + len(failures))) - set(indices))
    extra_names = _extra_names(bags[0])
    episodes = tuple(
        Episode(index, piece.action, piece.state, _extras(bags[piece.take], piece, extra_names))
        for index, piece in zip(indices, pieces, strict=True)
    )
    recording = Recording(
        episodes,
        tuple(bags[0].state_names),
        rate,
        str(path),
        "ROS bag",
        action_names=tuple(bags[0].action_names),
        extra_names=extra_names,
        findings=(*dict.fromkeys(findings), *about_clocks),
        lost=dict.fromkeys(lost, "its bag cannot be read"),
        command=columns.command or "position",
    )
    for topic in dict.fromkeys(name for bag in bags for name, topic in bag.topics.items() if topic.kind in PICTURES):
        clips = {
            index: _clip(bags[piece.take], topic, piece, rate)
            for index, piece in zip(indices, pieces, strict=True)
            if topic in bags[piece.take].topics
        }
        camera = "observation.images." + "_".join(naming.words(topic))
        recording = with_stored_camera(recording, camera, clips)
        if camera not in recording.filmed:
            recording = recording.noting(Finding("videos_absent", "info", f"{topic} holds no color pictures."))
    return recording


def _read_bag(path: Path, number: int, columns: Columns, size_budget: SizeBudget, findings: list[Finding]) -> _Bag:
    topics = read_topics(path, size_budget)
    state_topics, command_topics = joint_topics(path, topics, columns)
    states = _state_channels(state_topics)
    commands = _command_channels(command_topics, list(states))
    if not states or not commands:
        cause = f"Cannot tell the states and commands of {path} among {list(topics)[:16]}"
        raise _unusable(path, topics, f"{cause}. Name their topics with --states and --commands, joined by commas.")
    check_channels(max(len(states), len(commands)))

    followed = [state for state, _ in pairs_by_name(list(states), list(commands))] or list(range(len(states)))
    offset = state_topics[0].offset()
    clock, measured = _state_table(states, followed, offset)
    if len(clock) < 2:
        raise _unusable(path, topics, f"{path} holds no finite positions for all of {list(states)}. Check its topics.")
    mid_frames = clock + np.median(np.diff(clock, append=np.inf)) / 2
    starts = dict(zip(states, measured.T, strict=True))
    sent = _command_table(commands, starts, mid_frames, offset)
    rows = np.isfinite(sent).all(axis=1)
    if rows.sum() < 2:
        message = f"In {path}, no state follows a command. Check that both topics were recorded together."
        raise _unusable(path, topics, message)

    findings += _topic_findings(path, state_topics, command_topics, offset)
    used = [topic.name for topic in (*state_topics, *command_topics)]
    take = Take(clock[rows], sent[rows], measured[rows])
    return _Bag(path, number, topics, used, offset, list(states), list(commands), take)


def _unusable(path: Path, topics: Mapping[str, Topic], message: str) -> UnusableRecording:
    cameras = tuple(name for name, topic in topics.items() if topic.kind in PICTURES)
    contents = {name: topic.joints for name, topic in topics.items() if name not in cameras}
    recording = Recording((), (), 0.0, str(path), "ROS bag", cameras=cameras, extra_names=contents)
    return UnusableRecording("channels_unpaired", message, recording)


def _side(topic: Topic) -> str:
    return next((f"{side}_" for side in ("left", "right") if side in naming.words(topic.name)), "")


def _state_channels(topics: Sequence[Topic]) -> Channels:
    """Empty if two topics give the same joint, unless they are of a left and a right arm."""
    count = sum(len(topic.joints) for topic in topics)
    channels = {joint: (topic, joint) for topic in topics for joint in topic.joints}
    if len(channels) < count:
        by_side = sorted(topics, key=_side)
        channels = {_side(topic) + joint: (topic, joint) for topic in by_side for joint in topic.joints}
    return channels if len(channels) == count else {}


def _command_channels(topics: Sequence[Topic], state_names: list[str]) -> Channels:
    """A topic that names no joints takes those that no other commands, in order. Empty if two give the same joint."""
    channels: Channels = {}
    for topic in sorted(topics, key=lambda topic: not topic.is_named):
        if topic.is_named:
            names = [_side(topic) + name if _side(topic) + name in state_names else name for name in topic.joints]
        else:
            free = [name for name in state_names if name not in channels]
            of_side = [name for name in free if name.startswith(_side(topic))] or free
            of_kind = [name for name in of_side if naming.is_gripper(name) == naming.is_gripper(topic.name)]
            fitting = [names for names in (of_side, of_kind) if len(names) == len(topic.joints)]
            names = fitting[0] if fitting else [f"{topic.name}[{k}]" for k in range(len(topic.joints))]
        if any(word in topic.name.lower() for word in OTHER_COMMANDS) and topic.kind != TRAJECTORY:
            names = [f"{name}.{'vel' if 'velocit' in topic.name.lower() else 'effort'}" for name in names]
        if not channels.keys().isdisjoint(names):
            return {}
        channels |= {name: (topic, joint) for name, joint in zip(names, topic.joints, strict=True)}
    return channels


def _state_table(states: Channels, followed: Sequence[int], offset: float | None) -> tuple[Array, Array]:
    """The first commanded joint sets the pace. Others of its topic hold their last reading; the rest interpolate."""
    times = {topic.name: topic.times(offset) for topic, _ in states.values()}
    series = [topic.series("position", joint, times[topic.name]) for topic, joint in states.values()]
    clock = series[followed[0]][0]
    main_topic = list(states.values())[followed[0]][0]
    table = np.full((len(clock), len(states)), np.nan)
    for column, ((topic, _), (moments, values)) in enumerate(zip(states.values(), series, strict=True)):
        if topic is main_topic:
            table[:, column] = _held(clock, moments, values, "right")
        elif len(moments):
            table[:, column] = between_readings(clock, moments, values)
    rows = np.isfinite(table[:, followed]).all(axis=1)
    return clock[rows], table[rows]


def _held(times: Array, moments: Array, values: Array, side: str) -> Array:
    """The value in force at each time, and NaN before the first."""
    return np.append(np.nan, values)[np.searchsorted(moments, times, side=side)]  # type: ignore[call-overload]


def _command_table(commands: Channels, measured: Mapping[str, Array], times: Array, offset: float | None) -> Array:
    """The commands in force. Until a further topic first commands a joint, that joint is taken to stay where it is."""
    main_topic = next(iter(commands.values()))[0]
    columns = []
    for name, (topic, joint) in commands.items():
        positions = measured.get(name, np.full(len(times), np.nan))
        if topic.kind == TRAJECTORY:
            column = commanded(topic.trajectories, _starts(topic, offset), joint, times, positions)
        else:
            column = _held(times, *topic.series("position", joint, topic.times(offset)), "left")
        columns.append(column if topic is main_topic else np.where(np.isnan(column), positions, column))
    return np.column_stack(columns)


def _starts(topic: Topic, offset: float | None) -> Array:
    """A trajectory starts when it arrives, or at its stamp if that lies ahead on the robot's clock."""
    if offset is None:
        return topic.times(offset)
    stamps = np.array(topic.stamped) + offset
    ahead = stamps - topic.received
    return np.where((ahead > SAME_CLOCK_S) & (ahead < LATEST_START_S), stamps, topic.times(offset))


def _topic_findings(
    path: Path, state_topics: Sequence[Topic], command_topics: Sequence[Topic], offset: float | None
) -> list[Finding]:
    states, commands = (", ".join(topic.name for topic in topics) for topics in (state_topics, command_topics))
    findings = [] if all(topic.shares_clock(offset) for topic in command_topics) else [ALIGNED]
    readings = (values for topic in (*state_topics, *command_topics) for _, values in topic.fields["position"].values())
    if not all(np.isfinite(values).all() for values in readings):
        message = f"Some positions in {path} are not numbers, and are left out."
        findings.append(Finding("rows_left_out", "warning", message))
    for topic in command_topics:
        if not topic.is_named and len(topic.joints) > 1:
            message = f"{topic.name} names no joints, so it is taken in the order of {states}."
            findings.append(Finding("joints_unnamed", "warning", message))
    message = f"Read {commands} as commands and {states} as positions. If that is wrong, pass --commands and --states."
    return [*findings, Finding("columns", "info", message)]


def _in_order_of(first: _Bag, bag: _Bag, folder: Path) -> Take:
    if (set(bag.state_names), set(bag.action_names)) != (set(first.state_names), set(first.action_names)):
        raise GroundtripError(
            f"{bag.path} and {first.path} differ in their joints. Keep one robot's bags in {folder}, "
            "or name the topics that all have with --states and --commands."
        )
    actions = [bag.action_names.index(name) for name in first.action_names]
    states = [bag.state_names.index(name) for name in first.state_names]
    return replace(bag.take, action=bag.take.action[:, actions], state=bag.take.state[:, states])


def _extra_names(bag: _Bag) -> dict[str, list[str]]:
    """Keys such as `joint_states.effort`, each with its channels."""
    return {
        _extra_key(topic, part): list(channels)
        for topic in bag.topics.values()
        for part, channels in topic.fields.items()
        if channels and not (part == "position" and topic.name in bag.joint_topics)
    }


def _extra_key(topic: Topic, part: str) -> str:
    return f"{topic.name.strip('/').replace('/', '.')}.{part}"


def _extras(bag: _Bag, piece: Piece, extra_names: Mapping[str, Sequence[str]]) -> dict[str, Array]:
    """Interpolated to the frames' times, and NaN where this bag lacks a channel."""
    extras = {key: np.full((len(piece.times), len(names)), np.nan) for key, names in extra_names.items()}
    for topic in bag.topics.values():
        times = topic.times(bag.offset)
        for part, channels in topic.fields.items():
            key = _extra_key(topic, part)
            for column, channel in enumerate(extra_names.get(key, ())):
                moments, values = topic.series(part, channel, times) if channel in channels else ((), ())
                if len(moments):
                    extras[key][:, column] = np.interp(piece.times, moments, values)
    return extras


def _clip(bag: _Bag, name: str, piece: Piece, rate: float) -> Clip:
    """Each frame gets the picture that was taken nearest to it."""
    topic = bag.topics[name]
    taken = np.maximum.accumulate(topic.times(bag.offset))
    nearest = np.searchsorted((taken[1:] + taken[:-1]) / 2, piece.times)
    return Clip(bag.path, 0.0, rate, store=BagPictures(bag.path, name, np.sort(topic.moments)[nearest]))
