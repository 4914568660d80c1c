"""A LeRobot robot, and what it tells of its arms, motors and cameras."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from groundtrip.data.units import SO_JOINTS, joint_name
from groundtrip.errors import GroundtripError

CAMERA_PREFIX = "observation.images."


class Device(Protocol):
    """The part of LeRobot's `Robot` that every robot has. Buses, calibrations and cameras are used where they exist."""

    @property
    def observation_features(self) -> Mapping[str, Any]: ...

    @property
    def action_features(self) -> Mapping[str, Any]: ...

    @property
    def is_calibrated(self) -> bool: ...

    def connect(self, calibrate: bool = True) -> None: ...

    def get_observation(self) -> Mapping[str, Any]: ...

    def send_action(self, action: dict[str, float]) -> Any: ...

    def disconnect(self) -> None: ...


class Stopped(GroundtripError):
    """The hardware failed, and the arm was stopped for safety."""


@dataclass(frozen=True)
class Motor:
    """One motor, as its own arm is configured and calibrated."""

    key: str  # In the robot's observations and actions.
    table: str  # The table of the robot's TOML file that configures its arm.
    use_degrees: bool | None  # None where the robot has no such setting.
    calibration: Any  # LeRobot's `MotorCalibration`, or None.
    only_degrees: bool = False  # Whether it speaks degrees whatever the user sets.

    @property
    def name(self) -> str:
        return joint_name(self.key)

    @property
    def so_joint(self) -> str | None:
        """Which joint of an SO arm it is, whatever its prefix."""
        return next((joint for joint in SO_JOINTS if self.name.endswith(joint)), None)

    @property
    def span(self) -> int | None:
        """Ticks between the ends of its calibration sweep."""
        return self.calibration.range_max - self.calibration.range_min if self.calibration else None


def arms_of(device: Device) -> dict[str, Any]:
    """By the prefix of their keys. Each arm of a pair is a robot, with a bus and a calibration of its own."""
    pair = {f"{side}_": getattr(device, f"{side}_arm", None) for side in ("left", "right")}
    return pair if all(pair.values()) else {"": device}


def motor_of(device: Device, key: str) -> Motor:
    prefix, arm = next(((p, arm) for p, arm in arms_of(device).items() if key.startswith(p)), ("", device))
    calibration = getattr(arm, "calibration", None) or {}
    only_degrees = getattr(device, "speaks_degrees", False)
    return Motor(
        key,
        table=f"[robot.{prefix}arm_config]" if prefix else "[robot]",
        use_degrees=only_degrees or getattr(getattr(arm, "config", None), "use_degrees", None),
        calibration=calibration.get(joint_name(key).removeprefix(prefix)),
        only_degrees=only_degrees,
    )


def color_cameras(device: Device) -> dict[str, str]:
    """The robot's key for each color camera, by the name that datasets give it."""
    shapes = device.observation_features.items()
    return {CAMERA_PREFIX + key: key for key, shape in shapes if isinstance(shape, tuple) and shape[-1] == 3}


def color_order(device: Device, key: str) -> str | None:
    """The `color_mode` that a camera is configured with, if it has one."""
    configs = dict(getattr(getattr(device, "config", None), "cameras", {}))
    for prefix, arm in arms_of(device).items():
        configs |= {
            prefix + name: camera for name, camera in getattr(getattr(arm, "config", None), "cameras", {}).items()
        }
    mode = getattr(configs.get(key), "color_mode", None)
    return getattr(mode, "value", mode)
