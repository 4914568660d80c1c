"""Which recorded features are sensors, and what each column measures: as declared, or as their names say."""

import re
from collections.abc import Sequence
from math import isqrt

from groundtrip.data.episode import ACTION, OBJECTS, Finding, Recording
from groundtrip.data.names import TOOL_WORDS, joint_key, words
from groundtrip.errors import GroundtripError
from groundtrip.sim.robots.loading.sensor_file import SensorEntry
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.senses.gauge import Quantity
from groundtrip.sim.senses.typical import columns_of, feet_of

LOADS = {"load", "effort", "tau", "torque", "current"}
TOUCHES = {"touch", "tactile", "fsr", "pressure", "taxel", "taxels"}
OTHERS = {
    ACTION, "actions", "cmd", "command", "des", "desired", "target", "goal", "leader", "label", "limit", "pose", "pos",
    "position", "camera", "air", "mag",
}  # fmt: skip
MOST_CELLS = 16  # Along a pad, or across it.
_TRIADS = {
    "gyro": {"gyro", "gyroscope", "gyr"},
    "accelerometer": {"acc", "accel", "accelerometer"},
    "torque": {"torque", "moment"},
    "force": {"force"},
}
_LETTERS = {"f": "force", "t": "torque", "m": "torque", "a": "accelerometer", "w": "gyro", "g": "gyro"}  # As in fx.
_INERTIAL = {"imu", "base"}  # Only beside these are ax and wx not a pose's.


def recognized(recording: Recording, robot: Robot) -> tuple[dict[str, list[Quantity]], list[Finding]]:
    """The quantity in each column, by feature; and the declared sensors that the recording does not hold."""
    found, findings = {}, []
    declared = {entry.name for entry in robot.sensors}
    for feature, columns in recording.extra_names.items():
        if feature not in (OBJECTS, *declared) and OTHERS.isdisjoint(_words(feature)):
            guesses = [_quantity(robot, recording.names, feature, columns, k) for k in range(len(columns))]
            found[feature] = [guess for guess in guesses if guess] if all(guesses) else []
    for entry in robot.sensors:
        quantities, held = list(columns_of(robot, entry).values()), recording.extra_names.get(entry.name, ())
        if len(held) == len(quantities):
            found[entry.name] = quantities
        else:
            findings.append(_absent(entry, len(held), len(quantities), recording))
    return {feature: quantities for feature, quantities in found.items() if quantities}, findings


def _absent(entry: SensorEntry, held: int, wanted: int, recording: Recording) -> Finding:
    if held:
        why = f"it has {held} columns, and {wanted} are declared. Correct its kind, finger, joint or grid."
    else:
        why = f"the recording lacks it. Set its channel to one of {list(recording.extra_names)[:16]}, or record it."
    return Finding("sensor_absent", "warning", f"The sensor {entry.name} is left out: {why}")


def _words(name: str) -> list[str]:
    return words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def _quantity(robot: Robot, channels: Sequence[str], feature: str, columns: Sequence[str], k: int) -> Quantity | None:
    own = _words(columns[k])
    said, side = {*_words(feature), *own}, _side(robot, feature, columns[k])
    feet = feet_of(robot)
    if LOADS & said and (joint := _joint(robot, channels, own, len(columns), k, said)):
        return Quantity("load", joint)
    if feet and {"force", "forces", "contact"} & said:
        named = [foot for foot in feet if _words(foot)[0] in said]
        in_order = feet[k : k + 1] if len(columns) == len(feet) and {"foot", "feet"} & said else []
        return next((Quantity("foot", foot) for foot in (named if len(named) == 1 else in_order)), None)
    if TOUCHES & said:
        entry, place = _fingertips(said, own, len(columns), k, side) or (None, 0)
    else:
        entry, place = _triad(said, own, len(columns), k, side) or (None, 0)
    try:
        return list(columns_of(robot, entry).values())[place] if entry else None
    except GroundtripError:  # The robot has nowhere to carry it.
        return None


def _side(robot: Robot, feature: str, column: str) -> str | None:
    sides = [word for word in (*_words(feature), *_words(column)) if word in ("left", "right")]
    return sides[0] if sides and len(robot.arms) > 1 else None


def _joint(robot: Robot, channels: Sequence[str], own: list[str], width: int, k: int, said: set[str]) -> str | None:
    """By its name, or by its place among one column for each joint."""
    key = joint_key("_".join(word for word in own if word not in LOADS))
    for channel, joint in zip(channels, robot.joints, strict=True):
        if key in (joint_key("_".join(_words(channel))), joint_key(joint)):
            return joint
    is_wrench = {"force", "wrench", "ft", "wrist", "velocity", *TOOL_WORDS} & said
    return robot.joints[k] if width == len(robot.joints) and not is_wrench else None


def _fingertips(said: set[str], own: list[str], width: int, k: int, side: str | None) -> tuple[SensorEntry, int] | None:
    """More than two columns are a grid, shared evenly between the fingers where they can be. Shear is not modeled."""
    if any(re.fullmatch("f?[xyz]", word) for word in own):
        return None
    finger = next((name for name in ("fixed", "moving") if name in said), None)
    if width <= 2:
        one_of_two = ("fixed", "moving")[k if width == 2 else not {"left", "0", "1"} & said]
        return SensorEntry("touch", arm=side, finger=finger or one_of_two), 0
    cells = width if width % 2 or isqrt(width) ** 2 == width else width // 2
    across = max(count for count in range(1, isqrt(cells) + 1) if cells % count == 0)
    if cells // across > MOST_CELLS:
        return None
    finger = finger or ("fixed" if cells < width and k < cells else "moving")
    return SensorEntry("pressure", arm=side, finger=finger, grid=(cells // across, across)), k % cells


def _triad(said: set[str], own: list[str], width: int, k: int, side: str | None) -> tuple[SensorEntry, int] | None:
    """The column's own name counts before its feature's. Six with no names are a force and then a torque."""
    letter, axis = next((m.groups() for word in own[::-1] if (m := re.fullmatch("([ftmawg]?)([xyz])", word))), ("", ""))
    kinds = [kind for named in (set(own), said) for kind, stems in _TRIADS.items() if stems & named]
    is_wrench = bool({"wrench", "ft"} & said or {"force", "torque"} <= said)
    if letter and (_INERTIAL & said if letter in "awg" else is_wrench or kinds or width == 6 or letter == "f"):
        kinds = [_LETTERS[letter]]
    elif "imu" in said and {"angular", "acceleration"} & said:
        kinds = ["gyro" if "angular" in said else "accelerometer"]
    elif is_wrench and width == 6 and not axis:
        kinds = ["force" if k < 3 else "torque"]
    if not kinds or "joint" in said or not (axis or width in (3, 6)):
        return None
    return SensorEntry(kinds[0], arm=side), "xyz".index(axis) if axis else k % 3
