"""Check that each motor has the units, the span and the zero that recorded the demos."""

from collections.abc import Iterator, Mapping

import numpy as np

from groundtrip.adapters.device import Motor
from groundtrip.adapters.wiring import TICKS_PER_DEGREE, Wiring, units_of
from groundtrip.arrays import Array
from groundtrip.data.episode import Finding
from groundtrip.data.units import TICK, TYPICAL_SPANS
from groundtrip.errors import GroundtripError

RESTORE = "Restore the calibration that recorded the demos, or record them again with this one."
SPAN_TOLERANCE = 0.02
ZERO_TOLERANCE_DEG = 2.0
LEADER_OVERSHOOT_DEG = 10.0  # How far a leader arm's commands may pass the follower's stops.
SWEEP_TOLERANCE_DEG = 30.0  # Complete sweeps of different SO arms agree this well.
REST_TOLERANCE_DEG = 12.0


def check_units(wiring: Wiring) -> None:
    """LeRobot's own two units must be set as they were. The wiring converts the others for an SO arm."""
    units = wiring.demo_map.units
    for motor in wiring.motors:
        converted = motor.only_degrees or (motor.so_joint and units not in ("degrees", "normalized"))
        if motor.use_degrees is None or converted:
            continue
        if motor.use_degrees != (units == "degrees"):
            raise GroundtripError(
                f"The demos are in {units} units, and the robot has use_degrees = {str(motor.use_degrees).lower()}. "
                f"Set use_degrees = {str(not motor.use_degrees).lower()} under {motor.table}."
            )


def check_recorded_calibration(wiring: Wiring, recorded: Mapping[str, Mapping[str, int]]) -> None:
    """`recorded` is the calibration of the demos, by the joint's recorded name."""
    for j, motor in enumerate(wiring.motors):
        then = recorded.get(wiring.demo_map.names[j])
        now = motor.calibration
        if not then or not now:
            continue
        span = then["range_max"] - then["range_min"]
        if abs((now.range_max - now.range_min) / span - 1) > SPAN_TOLERANCE:
            raise _other_span(motor, span)
        # The encoder's own count at the middle of the sweep is the reading there plus the homing offset.
        middle_shift = (now.range_min + now.range_max - then["range_min"] - then["range_max"]) / 2
        homing_shift = now.homing_offset - then["homing_offset"]
        in_ticks = units_of(wiring.demo_map, j, j in wiring.grippers) == "ticks"
        ticks = homing_shift if in_ticks else middle_shift + homing_shift
        degrees = abs((ticks + 2048) % 4096 - 2048) / TICKS_PER_DEGREE
        if degrees > ZERO_TOLERANCE_DEG:
            raise GroundtripError(f"The zero of {motor.name} lies {degrees:.0f}° from that of the demos. {RESTORE}")
        if now.drive_mode != then["drive_mode"]:
            raise GroundtripError(
                f"{motor.name} has another drive_mode than in the demos, so it is reversed. {RESTORE}"
            )


def check_spans(wiring: Wiring, demo_range: Array) -> None:
    """`demo_range` is the (J, 2) range of the demos' commands, in radians."""
    demo_map = wiring.demo_map
    for j, motor in enumerate(wiring.motors):
        if motor.span is None:
            continue
        is_gripper = j in wiring.grippers
        units = units_of(demo_map, j, is_gripper)
        if is_gripper or units == "normalized":
            # A value that is a share of the span gives the span away, by the size of one tick.
            is_share = units != "ticks" and abs(demo_map.scale[j]) != 1
            span = abs(demo_map.scale[j]) * (100 if is_gripper else 200) / TICK
            if is_share and demo_map.state_step[j] and abs(motor.span / span - 1) > SPAN_TOLERANCE:
                raise _other_span(motor, span)
        elif motor.use_degrees is not None:
            half_span = motor.span / 2 / TICKS_PER_DEGREE
            farthest = np.abs(wiring.device_map.to_robot(demo_range.T)[:, j]).max()
            farthest *= 1 if motor.use_degrees else half_span / 100
            if farthest > half_span + LEADER_OVERSHOOT_DEG:
                raise GroundtripError(
                    f"{motor.name} is calibrated to {half_span:.0f}° either side of its zero, and the demos take it to "
                    f"{farthest:.0f}°. Its span or its zero has changed. {RESTORE}"
                )


def zero_findings(wiring: Wiring, state: Array, home: Array) -> list[Finding]:
    """A dataset does not record its zeros, so they are judged by signs. Two signs against one joint refuse it."""
    findings = []
    off_home = np.degrees(np.abs(state - home))
    for j in wiring.arm_joints:
        motor = wiring.motors[j]
        signs = list(_signs_of_a_bad_sweep(motor))
        if off_home[j] > REST_TOLERANCE_DEG:
            signs.append(f"reads {off_home[j]:.0f}° from where the demos start")
        if len(signs) > 1:
            raise GroundtripError(
                f"{motor.name} {' and '.join(signs)}, so its zero has probably moved. Rest the arm as the demos start; "
                "if that does not help, restore the calibration that recorded them."
            )
        if signs:
            message = f"{motor.name} {signs[0]}. If it has been calibrated since the demos, its zero has moved: stop."
            findings.append(Finding("zero_in_doubt", "warning", message))
    return findings + _grid_findings(wiring)


def _signs_of_a_bad_sweep(motor: Motor) -> Iterator[str]:
    """The zero is the middle of the sweep, so a sweep that missed one stop moves it. A wrist's roll has no stops."""
    if motor.span and motor.use_degrees and motor.so_joint not in (None, "wrist_roll"):
        swept = motor.span / TICKS_PER_DEGREE
        typical = TYPICAL_SPANS[str(motor.so_joint)] / TICKS_PER_DEGREE
        if abs(swept - typical) > SWEEP_TOLERANCE_DEG:
            yield f"is calibrated over {swept:.0f}° where an SO arm has about {typical:.0f}°"


def _grid_findings(wiring: Wiring) -> list[Finding]:
    """In degrees, readings are whole ticks from the zero if the span is even, and half ticks if it is odd."""
    demo_map = wiring.demo_map
    changed = []
    for j in wiring.arm_joints:
        motor = wiring.motors[j]
        on_ticks = np.isclose(demo_map.state_step[j] * TICKS_PER_DEGREE, 1, rtol=2e-3)
        if motor.span and demo_map.units == "degrees" and on_ticks and not demo_map.names[j].startswith("main_"):
            half_ticks = round(2 * demo_map.state_origin[j] * TICKS_PER_DEGREE)
            changed += [motor.name] if half_ticks % 2 != motor.span % 2 else []
    message = (
        f"The demos' readings of {', '.join(changed)} cannot have come from this calibration, so the zeros may have "
        "moved. Restore the calibration that recorded the demos, if you have it."
    )
    return [Finding("recalibrated", "warning", message)] if changed else []


def _other_span(motor: Motor, recorded_span: float) -> GroundtripError:
    return GroundtripError(
        f"{motor.name} is calibrated over {motor.span} ticks, and the demos were recorded with {recorded_span:.0f}. "
        + RESTORE
    )
