"""What a LeRobot calibration file says of each motor, kept with a twin so that a robot can be compared with it."""

from collections.abc import Sequence
from pathlib import Path

from groundtrip import storage
from groundtrip.data.units import joint_name

FIELDS = ("drive_mode", "homing_offset", "range_min", "range_max")


def recorded_calibration(path: Path | None, channels: Sequence[str]) -> dict[str, dict[str, int]]:
    """By channel. A file without sides describes one arm, so it is not taken for both of a pair."""
    entries = storage.read_json(path) if path else {}
    one_arm = len({joint_name(channel).startswith("left_") for channel in channels}) == 1
    motors = {}
    for channel in channels:
        name = joint_name(channel)
        bare_name = name.removeprefix("left_").removeprefix("right_") if one_arm else name
        entry = entries.get(name) or entries.get(bare_name)
        if isinstance(entry, dict) and all(type(entry.get(field)) is int for field in FIELDS):
            motors[channel] = {field: entry[field] for field in FIELDS}
    return motors
