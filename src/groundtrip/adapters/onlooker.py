"""Read a robot's cameras and joints without powering, releasing or commanding any motor.

LeRobot's own `connect` switches the torque off and on again, and its `disconnect` lets the arm go limp. So neither is
called: only the cameras and the serial buses are opened.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from groundtrip.adapters.device import Device, arms_of, color_cameras
from groundtrip.adapters.wiring import Wiring
from groundtrip.arrays import Array
from groundtrip.errors import GroundtripError


@dataclass(frozen=True, eq=False)
class Glimpse:
    pictures: Mapping[str, Array]  # By the names that datasets give the cameras.
    angles: Array | None  # None where the joints cannot be read without powering them.

    @staticmethod
    def of(observation: Mapping[str, Any], device: Device, wiring: Wiring) -> "Glimpse":
        pictures = {
            name: np.array(observation[key]) for name, key in color_cameras(device).items() if key in observation
        }
        if not set(wiring.keys) <= observation.keys():
            return Glimpse(pictures, None)
        return Glimpse(pictures, wiring.device_map.to_sim(np.array([observation[key] for key in wiring.keys], float)))


@contextmanager
def watched(device: Device, wiring: Wiring) -> Iterator[Callable[[], Glimpse]]:
    keys = set(color_cameras(device).values())
    cameras = {  # A pair's camera goes by its arm's prefix, unless it belongs to neither arm.
        prefix + key if prefix + key in keys else key: camera
        for prefix, arm in arms_of(device).items()
        for key, camera in getattr(arm, "cameras", {}).items()
    }
    if not cameras:
        raise GroundtripError(
            "The robot's file has no camera that can be read by itself. Add one under [robot.cameras]."
        )
    buses = {prefix: arm.bus for prefix, arm in arms_of(device).items() if _can_be_read(arm)}

    def look() -> Glimpse:
        with _named("read"):
            observation = {key: camera.read_latest() for key, camera in cameras.items()}
            for prefix, bus in buses.items():
                positions = bus.sync_read("Present_Position", num_retry=2)
                observation |= {f"{prefix}{motor}.pos": position for motor, position in positions.items()}
        return Glimpse.of(observation, device, wiring)

    with ExitStack() as opened:
        with _named("open"):
            for camera in cameras.values():
                camera.connect()
                opened.callback(camera.disconnect)
            for bus in buses.values():
                bus.connect()
                opened.callback(bus.disconnect, False)  # The torque stays as it is.
        yield look


def _can_be_read(arm: Any) -> bool:
    return hasattr(getattr(arm, "bus", None), "sync_read") and bool(getattr(arm, "calibration", None))


@contextmanager
def _named(verb: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Drivers raise what they like.
        message = f"Cannot {verb} the robot's cameras and joints: {error!r:.300}. Check its cables, ports and power."
        raise GroundtripError(message) from error
