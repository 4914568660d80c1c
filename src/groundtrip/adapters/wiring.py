"""Which motor plays each recorded channel, and how its values become the twin's angles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from groundtrip.adapters.device import Device, Motor, motor_of
from groundtrip.data.units import TICK, TYPICAL_SPANS, JointMap, joint_name
from groundtrip.errors import GroundtripError
from groundtrip.sim.twin import Twin

TICKS_PER_DEGREE = 4095 / 360
RADIANS_PER_UNIT = {"radians": 1.0, "degrees": np.radians(1), "ticks": TICK}
CLOSED_READING = 1.0  # What an SO gripper typically reads, of 100, when its empty jaws meet.
# Before June 2025, LeRobot's zero was the arm held level. An old reading is the offset plus the factor times a new one.
OLD_DEGREES = {"main_shoulder_lift": (90.0, -1.0), "main_elbow_flex": (90.0, 1.0)}


@dataclass(frozen=True, eq=False)
class Wiring:
    motors: tuple[Motor, ...]  # In the order of the twin's joints.
    grippers: tuple[int, ...]
    demo_map: JointMap  # Between the twin's angles and the demos' units, which policies and rollouts keep.
    device_map: JointMap  # Between the twin's angles and the values on the wire.
    parked: Mapping[str, float]  # Velocities, such as a mobile base's, that every command must set to zero.

    @property
    def keys(self) -> list[str]:
        return [motor.key for motor in self.motors]

    @property
    def arm_joints(self) -> list[int]:
        return [j for j in range(len(self.motors)) if j not in self.grippers]

    @staticmethod
    def of(device: Device, twin: Twin) -> "Wiring":
        demo_map = twin.joint_map
        names = zip(demo_map.names, twin.robot.joints, strict=True)
        motors = tuple(motor_of(device, _key(channel, joint, device.action_features)) for channel, joint in names)
        closed = {arm.gripper: arm.closed for arm in twin.robot.need_arms()}
        conversions = [_conversion(demo_map, j, motor, closed.get(j)) for j, motor in enumerate(motors)]
        offset, factor = np.array(conversions).T
        device_map = replace(demo_map, zero=demo_map.to_sim(offset), scale=demo_map.scale * factor)
        parked = {key: 0.0 for key in device.action_features if key.endswith(".vel") and _is_base(key, motors)}
        return Wiring(motors, tuple(closed), demo_map, device_map, parked)


def _is_base(key: str, motors: Sequence[Motor]) -> bool:
    return key.removesuffix(".vel") not in {motor.name for motor in motors}


def _key(channel: str, model_joint: str, features: Mapping[str, Any]) -> str:
    """The robot's name for a recorded channel. LeKiwi puts `arm_` before its arm's."""
    keys = {joint_name(key).removeprefix("arm_"): key for key in features}
    for name in (joint_name(channel).removeprefix("arm_"), model_joint):
        if name in keys:
            return keys[name]
    raise GroundtripError(
        f"The demos move {channel}, and the robot has {list(features)}. Connect the robot that recorded them."
    )


def _conversion(demo_map: JointMap, j: int, motor: Motor, closed: float | None) -> tuple[float, float]:
    """The offset and the factor that turn a motor's value into the demos' reading. `closed` is a gripper's angle."""
    if motor.use_degrees is None or motor.so_joint is None:
        return 0.0, 1.0
    is_gripper = closed is not None
    units = units_of(demo_map, j, is_gripper)
    first_tick, ticks_per_unit = _in_ticks(motor, is_gripper)
    if units == "ticks":
        return first_tick, ticks_per_unit
    if closed is not None:
        return _gripper_conversion(demo_map, j, ticks_per_unit, closed) if units == "radians" else (0.0, 1.0)
    if units == "radians":
        return 0.0, TICK * ticks_per_unit  # Radians count from the middle of the sweep, as the motor's values do.
    if units == "degrees":
        offset, factor = OLD_DEGREES.get(demo_map.names[j], (0.0, 1.0))
        return offset, factor * ticks_per_unit / TICKS_PER_DEGREE
    if not motor.use_degrees:
        return 0.0, 1.0
    return 0.0, (-1 if _is_inverted(motor) else 1) * np.radians(1) / abs(demo_map.scale[j])


def units_of(demo_map: JointMap, j: int, is_gripper: bool) -> str:
    """One joint may be recorded in other units than the rest, which its scale shows."""
    for units, radians in RADIANS_PER_UNIT.items():
        if np.isclose(abs(demo_map.scale[j]), radians, rtol=1e-6, atol=0):
            return units
    return demo_map.units if is_gripper else "normalized"


def _is_inverted(motor: Motor) -> bool:
    return bool(motor.calibration and motor.calibration.drive_mode)


def _in_ticks(motor: Motor, is_gripper: bool) -> tuple[float, float]:
    """The encoder's tick where the motor's value is 0, and the ticks in one unit of it, as LeRobot's bus has them."""
    span = motor.span or TYPICAL_SPANS[str(motor.so_joint)]
    lowest = motor.calibration.range_min if motor.calibration else 2047.5 - (0 if is_gripper else span / 2)
    inverted = _is_inverted(motor)
    if is_gripper:
        return (lowest + span, -span / 100) if inverted else (lowest, span / 100)
    if motor.use_degrees:
        return lowest + span / 2, TICKS_PER_DEGREE
    return lowest + span / 2, -span / 200 if inverted else span / 200


def _gripper_conversion(demo_map: JointMap, j: int, ticks_per_unit: float, closed: float) -> tuple[float, float]:
    """Beside joints in radians, a gripper is recorded as its angle, or as its opening from 0 on some scale."""
    if abs(demo_map.scale[j]) != 1:  # The opening from 0 to 100, as the motor gives it.
        return 0.0, 1.0
    step = demo_map.state_step[j]  # One tick, in the demos' unit.
    if 0.02 < abs(step / TICK - 1) < 0.8:  # A share of 1, or a percentage that was taken for degrees.
        return 0.0, step * abs(ticks_per_unit)
    factor = TICK * abs(ticks_per_unit) / demo_map.scale[j]
    closed_reading = (closed - demo_map.zero[j]) / demo_map.scale[j]
    return closed_reading - factor * CLOSED_READING, factor
