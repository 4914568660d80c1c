"""Stop and release the motors through LeRobot's serial buses, which still answer when a camera or another arm fails."""

from contextlib import suppress
from typing import Any

from groundtrip.adapters.device import Device, arms_of
from groundtrip.errors import GroundtripError


class StillPowered(GroundtripError):
    """The torque could not be switched off."""


def hold_buses(device: Device) -> bool:
    """Set each motor's goal to its present position. Returns whether that reached every arm."""
    held = [_hold_bus(arm) for arm in arms_of(device).values()]
    return all(held)


def _hold_bus(arm: Any) -> bool:
    try:
        present = arm.bus.sync_read("Present_Position", num_retry=2)
        joints = {motor: position for motor, position in present.items() if f"{motor}.pos" in arm.action_features}
        arm.bus.sync_write("Goal_Position", joints)
    except Exception:  # It has no such bus, or the bus is what failed.
        return False
    return bool(joints)


def power_off(device: Device) -> None:
    """Disconnect, and make sure that the torque is off wherever the robot is configured to switch it off."""
    failure: Exception | None = None
    try:
        device.disconnect()
    except Exception as error:  # Drivers raise what they like.
        failure = error
    powered = [prefix for prefix, arm in arms_of(device).items() if not _released(arm, in_doubt=failure is not None)]
    if powered:
        arms = " and ".join(f"the {prefix.replace('_', ' ')}arm" for prefix in powered)
        cause = f" ({failure!r:.200})" if failure else ""
        raise StillPowered(
            f"THE MOTORS MAY STILL BE POWERED: the torque of {arms} could not be switched off{cause}. "
            "Support the arm and cut its power now."
        ) from failure


def release_after_failed_connection(device: Device) -> None:
    """A connection that fails part way may leave a bus open, and its motors on."""
    if any(getattr(getattr(arm, "bus", None), "is_connected", False) for arm in arms_of(device).values()):
        power_off(device)


def _released(arm: Any, in_doubt: bool) -> bool:
    """LeRobot skips an arm whose camera has gone, and closes a bus even where its motors did not answer."""
    bus = getattr(arm, "bus", None)
    if not getattr(bus, "is_connected", False) and not in_doubt:
        return True
    with suppress(Exception):
        if not arm.bus.is_connected:
            arm.bus.connect(handshake=False)
        arm.bus.disconnect(getattr(arm.config, "disable_torque_on_disconnect", True))
        return True
    return False
