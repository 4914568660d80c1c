"""What a bag's topics hold, and which of them are the positions and the commands."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.formats.columns import Columns, matching
from groundtrip.data.formats.ros.trajectories import Trajectory, trajectory_of
from groundtrip.data.limits import SizeBudget
from groundtrip.errors import GroundtripError

JOINTS = "sensor_msgs/msg/JointState"
TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
PICTURES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
# The fields of messages that hold numbers and name no joints.
NUMBERS = {
    "std_msgs/msg/Float64MultiArray": "data",
    "std_msgs/msg/Float32MultiArray": "data",
    "std_msgs/msg/Float64": "data",
    "std_msgs/msg/Float32": "data",
    "control_msgs/msg/GripperCommand": "position",
    "control_msgs/msg/GripperCommandActionGoal": "goal.command.position",
}
VECTORS = {
    "sensor_msgs/msg/Imu": ("orientation", "angular_velocity", "linear_acceleration"),
    "geometry_msgs/msg/WrenchStamped": ("wrench.force", "wrench.torque"),
    "geometry_msgs/msg/PoseStamped": ("pose.position", "pose.orientation"),
    "geometry_msgs/msg/TwistStamped": ("twist.linear", "twist.angular"),
}
COMMAND_WORDS = ("command", "cmd", "target", "goal", "desired", "leader", "action", "setpoint")
OTHER_COMMANDS = ("velocit", "effort", "torque")
SAME_CLOCK_S = 0.1


class BadBag(GroundtripError):
    """One bag cannot be read."""


@dataclass
class Topic:
    """A topic's messages. Times are seconds: from the bag's start when received, and as stamped by the sender."""

    name: str
    kind: str
    moments: list[int] = field(default_factory=list)  # Nanoseconds, as the bag stores them.
    received: list[float] = field(default_factory=list)
    stamped: list[float] = field(default_factory=list)
    trajectories: list[Trajectory] = field(default_factory=list)
    # By field, such as "position", and by channel: the numbers of the messages that hold it, and its values.
    fields: dict[str, dict[str, tuple[list[int], list[float]]]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, moment: int, received: float, message: Any) -> None:
        header = getattr(message, "header", None)
        self.moments.append(moment)
        self.received.append(received)
        self.stamped.append(header.stamp.sec + 1e-9 * header.stamp.nanosec if header else 0.0)
        if self.kind == TRAJECTORY:
            self.trajectories.append(trajectory_of(message))
        elif self.kind == JOINTS:
            for part in ("position", "velocity", "effort"):
                values = getattr(message, part)
                self._keep(part, list(message.name) or _numbered(values), values)
        elif self.kind in NUMBERS:
            values = np.atleast_1d(_member(message, NUMBERS[self.kind]))
            self._keep("position", _numbered(values), values)
        for path in VECTORS.get(self.kind, ()):
            vector = _member(message, path)
            axes = "xyzw" if hasattr(vector, "w") else "xyz"
            self._keep(path.rpartition(".")[2], list(axes), [getattr(vector, axis) for axis in axes])

    def _keep(self, part: str, channels: list[str], values: Any) -> None:
        for channel, value in zip(channels, values, strict=True) if len(channels) == len(values) else ():
            numbers, kept = self.fields[part].setdefault(channel, ([], []))
            numbers.append(len(self.received) - 1)
            kept.append(float(value))

    @property
    def joints(self) -> list[str]:
        """Those that it gives positions of. Unnamed ones are numbered."""
        named = (joint for trajectory in self.trajectories if len(trajectory.seconds) for joint in trajectory.joints)
        return list(dict.fromkeys([*named, *self.fields.get("position", ())]))

    @property
    def is_named(self) -> bool:
        return self.joints != _numbered(self.joints)

    def offset(self) -> float | None:
        """From its own clock to the recorder's, unless it has none that keeps time."""
        gaps = np.array(self.received) - self.stamped
        steady = all(self.stamped) and np.ptp(np.quantile(gaps, [0.05, 0.95])) < SAME_CLOCK_S
        return float(np.quantile(gaps, 0.05)) if steady else None

    def shares_clock(self, offset: float | None) -> bool:
        own_offset = self.offset()
        return offset is not None and own_offset is not None and abs(offset - own_offset) < SAME_CLOCK_S

    def times(self, offset: float | None) -> Array:
        """Of each message, on the recorder's clock. `offset` is that of the topic that sets the pace."""
        offset = offset if self.shares_clock(offset) else self.offset()
        return np.array(self.received) if offset is None else np.array(self.stamped) + offset

    def series(self, part: str, channel: str, times: Array) -> tuple[Array, Array]:
        """A channel's ascending times and its values, where they are numbers. `times` are those of the messages."""
        numbers, values = (np.array(column) for column in self.fields[part][channel])
        finite = np.isfinite(values)
        moments, lasts = np.unique(times[numbers[finite]][::-1], return_index=True)
        return moments, values[finite][::-1][lasts]


def _numbered(values: Any) -> list[str]:
    return [f"motor_{number + 1}" for number in range(len(values))]


def _member(message: Any, path: str) -> Any:
    for name in path.split("."):
        message = getattr(message, name)
    return message


@contextmanager
def opened(bag: Path) -> Iterator[Any]:
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    try:
        with AnyReader([bag], default_typestore=get_typestore(Stores.LATEST)) as reader:
            yield reader
    except GroundtripError:
        raise
    except Exception as error:  # Each storage and compression format fails in its own way.
        raise BadBag(f"{error!r:.200}") from error


def read_topics(bag: Path, size_budget: SizeBudget) -> dict[str, Topic]:
    """Every topic of a known kind that holds a message. Of pictures, only the times are kept."""
    topics: dict[str, Topic] = {}
    with opened(bag) as reader:
        kinds = {JOINTS, TRAJECTORY, *PICTURES, *NUMBERS, *VECTORS} & set(reader.typestore.types)
        sources = [source for source in reader.connections if source.msgtype in kinds]
        # A message takes more memory than its numbers alone.
        size_budget.spend(bag, 20 * sum(source.msgcount for source in sources))
        start = reader.start_time
        for source, moment, raw in reader.messages(sources) if sources else ():
            size_budget.spend(bag, 0 if source.msgtype in PICTURES else len(raw) // 8)
            topic = topics.setdefault(source.topic, Topic(source.topic, source.msgtype))
            topic.add(moment, (moment - start) / 1e9, reader.deserialize(raw, source.msgtype))
    return topics


def joint_topics(bag: Path, topics: Mapping[str, Topic], columns: Columns) -> tuple[list[Topic], list[Topic]]:
    """Those of the positions and those of the commands, each with the most joints first."""
    usable = {name: topic for name, topic in sorted(topics.items()) if topic.joints}
    commanding = [
        name
        for name, topic in usable.items()
        if topic.kind == TRAJECTORY or any(word in name.lower() for word in COMMAND_WORDS)
    ]
    states = matching(columns.states, list(usable), str(bag)) if columns.states else None
    if columns.commands:
        commands = matching(columns.commands, list(usable), str(bag))
    else:
        commands = [name for name in commanding if name not in (states or ())]
        of_positions = [name for name in commands if not any(word in name.lower() for word in OTHER_COMMANDS)]
        commands = of_positions or commands
    states = states or [
        name for name, topic in usable.items() if topic.kind == JOINTS and name not in (*commanding, *commands)
    ]

    def widest_first(names: list[str]) -> list[Topic]:
        return sorted((usable[name] for name in names), key=lambda topic: -len(topic.joints))

    return widest_first(states), widest_first(commands)
