"""The places where a robot acts on the world: its hands, feet and bare flanges."""

from dataclasses import dataclass

TOOL, JAW_TIP, OTHER_TIP = "tool", "jaw_tip", "other_tip"  # How the names of a gripper's sites end.
EFFECTOR = "_effector"  # How the name of any other effector's site ends.


@dataclass(frozen=True)
class Effector:
    site: str
    joints: tuple[int, ...]  # The channels that move the site, from the base outward.
    gripper: int | None = None  # The channel that opens its fingers.
