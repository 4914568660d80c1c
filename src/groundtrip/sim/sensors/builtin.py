"""The sensors that a twin has by itself: encoders, the object tracker, and those that its model declares."""

from collections.abc import Sequence

import mujoco

from groundtrip.arrays import Array
from groundtrip.data.channel import Channel
from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.physics.simulator import Simulator
from groundtrip.sim.sensors.objects import ObjectChannel, object_names
from groundtrip.sim.sensors.protocol import Sensor
from groundtrip.sim.sensors.tracker import TrackerBatch, TrackerModel
from groundtrip.sim.trace_log import Truth, sensor_columns
from groundtrip.sim.twin import World

QPOS = "qpos"
_KIND = mujoco.mjtSensor
_UNITS = {
    _KIND.mjSENS_ACCELEROMETER: "m/s^2",
    _KIND.mjSENS_GYRO: "rad/s",
    _KIND.mjSENS_VELOCIMETER: "m/s",
    _KIND.mjSENS_FORCE: "N",
    _KIND.mjSENS_TOUCH: "N",
    _KIND.mjSENS_TORQUE: "N m",
    _KIND.mjSENS_RANGEFINDER: "m",
    _KIND.mjSENS_FRAMEPOS: "m",
    _KIND.mjSENS_FRAMELINVEL: "m/s",
    _KIND.mjSENS_FRAMEANGVEL: "rad/s",
}


class Encoders(Sensor):
    def __init__(self, names: Sequence[str]) -> None:
        self.channel = Channel.vector(STATE, names, "rad")

    def read(self, simulator: Simulator, truth: Truth) -> Array:
        return simulator.read()


class ObjectTracker(Sensor):
    """Reports the items as each world's tracker would, or as they are where it has none."""

    def __init__(self, slots: int) -> None:
        self.channel = Channel.vector(OBJECTS, object_names(slots))
        self._slots = slots

    def reset(self, simulator: Simulator, scenarios: Sequence[Scenario], worlds: Sequence[World]) -> None:
        self._layout = ObjectChannel([scenario.items for scenario in scenarios], self._slots)
        self._errors = None
        if any(world.sensor for world in worlds):
            models = [world.sensor or TrackerModel() for world in worlds]
            self._errors = TrackerBatch(models, scenarios, simulator.twin.fps)

    def read(self, simulator: Simulator, truth: Truth) -> Array:
        positions = truth.positions[:, : self._slots]
        tools = truth.tools
        if self._errors:
            positions, tools = self._errors(positions, tools)
        return self._layout(positions, truth.rotations[:, : self._slots], tools)


class ModelSensor(Sensor):
    """One of MuJoCo's own sensors, such as an IMU's gyro. Its channel is `prefix` and its name."""

    def __init__(self, model: mujoco.MjModel, number: int, prefix: str = "observation.") -> None:
        sensor = model.sensor(number)
        width = int(sensor.dim[0])
        names = {3: "xyz", 4: "wxyz"}.get(width) or [str(column) for column in range(width)]
        unit = _UNITS.get(_KIND(sensor.type[0]), "")
        self.channel = Channel.vector(feature_name(prefix + sensor.name), names, unit)
        self._name = sensor.name

    def reset(self, simulator: Simulator, scenarios: Sequence[Scenario], worlds: Sequence[World]) -> None:
        self._values = simulator.batch.bind("sensordata")[:, sensor_columns(simulator.batch.model, self._name)]

    def read(self, simulator: Simulator, truth: Truth) -> Array:
        return self._values.copy()


class ModelPositions(Sensor):
    """All of MuJoCo's `qpos`, to take pictures of later."""

    channel = Channel(QPOS, (), ())

    def read(self, simulator: Simulator, truth: Truth) -> Array:
        return simulator.batch.bind("qpos").copy()


def feature_name(name: str) -> str:
    """LeRobot allows no slash in a feature's name."""
    return name.replace("/", ".")
