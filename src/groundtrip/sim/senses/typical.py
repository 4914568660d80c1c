"""What a declared sensor measures, and how a typical one errs where no recording tells."""

from dataclasses import replace
from itertools import product

from groundtrip.data.episode import ACTION, OBJECTS, STATE
from groundtrip.errors import GroundtripError
from groundtrip.sim.robots.effectors import EFFECTOR, TOOL
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.loading.sensor_file import SensorEntry
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.senses.gauge import CONTACTS, Gauge, Kind, Quantity, Sense
from groundtrip.sim.senses.mounts import fingertips

SWITCHES_AT = 0.5  # Newtons.
FINGERS = ("fixed", "moving")
_NOISE = {
    "load": 0.02, "force": 0.03, "torque": 0.001, "touch": 0.05, "pressure": 0.03, "foot": 1.0, "gyro": 0.01,
    "accelerometer": 0.08,
}  # fmt: skip
_TRIADS: dict[str, tuple[Kind, ...]] = {
    "wrench": ("force", "torque"), "force": ("force",), "torque": ("torque",), "imu": ("gyro", "accelerometer"),
    "gyro": ("gyro",), "accelerometer": ("accelerometer",),
}  # fmt: skip


def typical_sense(robot: Robot, entry: SensorEntry, fps: float) -> Sense:
    """In SI units."""
    gauges = [typical_gauge(name, quantity) for name, quantity in columns_of(robot, entry).items()]
    if entry.kind == "switch":
        gauges = [as_switch(gauge, SWITCHES_AT, 0.0, 1.0) for gauge in gauges]
    return Sense(entry.name, tuple(gauges), fps)


def typical_gauge(name: str, quantity: Quantity) -> Gauge:
    noise = _NOISE[quantity.kind]
    gauge = Gauge(name, quantity, delay=0.02, noise=noise, scale_spread=0.05, bias_spread=2 * noise, delay_spread=0.01)
    return replace(gauge, low=0.0) if quantity.kind in CONTACTS else gauge


def as_switch(gauge: Gauge, threshold: float, off: float, on: float) -> Gauge:
    """Rounding to one step makes a switch."""
    blank = Gauge(gauge.name, gauge.quantity, gauge.delay, delay_spread=gauge.delay_spread, scale_spread=0.2)
    low, high = sorted((off, on))
    return replace(blank, scale=(on - off) / (2 * threshold), bias=off, step=high - low, origin=off, low=low, high=high)


def columns_of(robot: Robot, entry: SensorEntry) -> dict[str, Quantity]:
    """By their usual names, in the order that a recording must have them."""
    if entry.name in (ACTION, STATE, OBJECTS) or "/" in entry.name:
        raise GroundtripError(f"A sensor's channel cannot be {entry.name!r}. Name it like observation.{entry.kind}.")
    if entry.kind == "load":
        joints = [_known(entry, entry.joint, robot.joints)] if entry.joint else robot.joints
        return {f"{joint}.load": Quantity("load", joint) for joint in joints}
    if entry.kind == "foot_force":
        return {f"{site.removesuffix(EFFECTOR)}.force": Quantity("foot", site) for site in _feet(robot, entry)}
    if entry.kind in _TRIADS:
        site = _frame(robot, entry)
        axes = product(_TRIADS[entry.kind], range(3))
        return {f"{kind}.{'xyz'[axis]}": Quantity(kind, site, axis) for kind, axis in axes}
    tips = zip(FINGERS, fingertips(_arm(robot, entry)), strict=True)
    sites = {finger: site for finger, site in tips if entry.finger in (None, finger)}
    if entry.kind != "pressure":
        return {f"{finger}.{entry.kind}": Quantity("touch", site) for finger, site in sites.items()}
    cells = product(sites, range(entry.grid[0] * entry.grid[1]))
    return {f"{finger}.cell{cell}": Quantity("pressure", sites[finger], cell, entry.grid) for finger, cell in cells}


def feet_of(robot: Robot) -> list[str]:
    return [effector.site for effector in robot.effectors if effector.gripper is None]


def _feet(robot: Robot, entry: SensorEntry) -> list[str]:
    if feet := [_site(robot, entry)] if entry.site else feet_of(robot):
        return feet
    raise GroundtripError(f"{entry.name} is declared as foot_force, and the robot has no feet. Name a site for it.")


def _frame(robot: Robot, entry: SensorEntry) -> str:
    """An arm's sensors sit at its wrist, and an IMU otherwise in the base."""
    if entry.site:
        return _site(robot, entry)
    is_inertial = _TRIADS[entry.kind][0] in ("gyro", "accelerometer")
    return "" if is_inertial and (feet_of(robot) or not robot.arms) else _arm(robot, entry).prefix + TOOL


def _site(robot: Robot, entry: SensorEntry) -> str:
    return _known(entry, entry.site, tuple(robot.model.site(site).name for site in range(robot.model.nsite)))


def _arm(robot: Robot, entry: SensorEntry) -> Arm:
    arms = robot.need_arms()
    if len(arms) > 1 and not entry.arm:
        raise GroundtripError(f'The robot has two arms. Say which has {entry.name}, like arm = "left".')
    return arms[-1] if entry.arm == "right" else arms[0]


def _known(entry: SensorEntry, name: str | None, choices: tuple[str, ...]) -> str:
    if name not in choices:
        raise GroundtripError(
            f"The sensor {entry.name} names the {'joint' if entry.kind == 'load' else 'site'} {name!r:.60}, "
            f"which the model lacks. Choose from {', '.join(choices)}."
        )
    return name
