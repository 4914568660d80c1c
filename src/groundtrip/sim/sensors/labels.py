"""Exact labels from the simulator: signals, and the items' poses, contacts and forces."""

from collections.abc import Sequence

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.channel import Channel
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.physics.simulator import Simulator
from groundtrip.sim.robots.jaws import jaws_of
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.sensors.builtin import feature_name
from groundtrip.sim.sensors.protocol import Sensor
from groundtrip.sim.task import ItemBody
from groundtrip.sim.trace_log import Truth, sensor_columns, signal_columns
from groundtrip.sim.twin import World

_FOUND_AND_FORCE = 0b11  # The contact sensor's data fields.
_NET_FORCE = 3  # Its reduction.
_SUBTREE = mujoco.mjtObj.mjOBJ_XBODY
_POSE = ("x", "y", "z", "qw", "qx", "qy", "qz")


def signal_channel(signal: str) -> str:
    return feature_name(f"label.{signal}")


class SignalLabel(Sensor):
    def __init__(self, signal: str, width: int) -> None:
        self.channel = Channel.vector(signal_channel(signal), [str(column) for column in range(width)])
        self._signal = signal

    def read(self, simulator: Simulator, truth: Truth) -> Array:
        return truth.signals[self._signal]


def signal_labels(model: mujoco.MjModel) -> list[Sensor]:
    return [SignalLabel(signal, columns.stop - columns.start) for signal, columns in signal_columns(model).items()]


def item_labels(robot: Robot, items: Sequence[ItemBody]) -> list[Sensor]:
    return [ItemPoses(items), ItemContacts(robot, items), ItemForces(robot, items)] if items else []


class ItemPoses(Sensor):
    def __init__(self, items: Sequence[ItemBody]) -> None:
        names = [f"item{slot}.{name}" for slot in range(len(items)) for name in _POSE]
        self.channel = Channel.vector("label.poses", names)
        self._items = items

    def reset(self, simulator: Simulator, scenarios: Sequence[Scenario], worlds: Sequence[World]) -> None:
        batch = simulator.batch
        self._quaternions = [batch.bind("xquat")[:, batch.model.body(item.name).id] for item in self._items]

    def read(self, simulator: Simulator, truth: Truth) -> Array:
        poses = [np.hstack([truth.positions[:, slot], turn]) for slot, turn in enumerate(self._quaternions)]
        return np.hstack(poses)


class _ItemTouches(Sensor):
    """What each item touches: each jaw, and all else as its `support`.

    Values are means over the frame. A stiff servo makes its step early in a frame, and may have let go by the end.
    """

    def __init__(self, robot: Robot, items: Sequence[ItemBody]) -> None:
        touchers = {**jaws_of(robot), "support": None}
        self._shape = (len(items), len(touchers), 4)
        self._pairs = {
            f"item{slot}.{name}": (item.name, body)
            for slot, item in enumerate(items)
            for name, body in touchers.items()
        }

    def build(self, spec: mujoco.MjSpec) -> None:
        for pair, (item, toucher) in self._pairs.items():
            if spec.sensor(f"label.{pair}"):
                continue
            sensor = spec.add_sensor(name=f"label.{pair}", type=mujoco.mjtSensor.mjSENS_CONTACT)
            sensor.reftype, sensor.refname = _SUBTREE, item
            if toucher:
                sensor.objtype, sensor.objname = toucher
            sensor.intprm[:3] = [_FOUND_AND_FORCE, _NET_FORCE, 1]

    def reset(self, simulator: Simulator, scenarios: Sequence[Scenario], worlds: Sequence[World]) -> None:
        columns = [sensor_columns(simulator.batch.model, f"label.{pair}") for pair in self._pairs]
        self._values = simulator.batch.bind("sensordata")[:, columns[0].start : columns[-1].stop]
        self._steps: list[Array] = []
        simulator.listeners.append(lambda: self._steps.append(self._values.copy()))

    def _touches(self) -> Array:
        """(N, slots, touchers, 4) the number of contacts, and their net force, since this was last asked."""
        touches = np.mean(self._steps or [self._values], axis=0).reshape(-1, *self._shape)
        self._steps.clear()
        touches[:, :, -1] -= touches[:, :, :-1].sum(axis=2)
        return touches


class ItemContacts(_ItemTouches):
    def __init__(self, robot: Robot, items: Sequence[ItemBody]) -> None:
        super().__init__(robot, items)
        self.channel = Channel.vector("label.contacts", list(self._pairs))

    def read(self, simulator: Simulator, truth: Truth) -> Array:
        touching = self._touches()[..., 0] > 1e-6
        return touching.reshape(len(touching), -1).astype(float)


class ItemForces(_ItemTouches):
    """On the item, in the base's frame."""

    def __init__(self, robot: Robot, items: Sequence[ItemBody]) -> None:
        super().__init__(robot, items)
        names = [f"{pair}.{axis}" for pair in self._pairs for axis in "xyz"]
        self.channel = Channel.vector("label.forces", names, "N")

    def read(self, simulator: Simulator, truth: Truth) -> Array:
        forces = self._touches()[..., 1:]
        return forces.reshape(len(forces), -1)
