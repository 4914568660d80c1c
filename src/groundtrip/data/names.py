"""What the name of a channel says about it."""

import re
from collections.abc import Sequence

VELOCITY_WORDS = {"vel", "velocity", "velocities", "qvel", "dq", "speed", "twist", "vx", "vy", "vz"}
STEP_WORDS = {"delta", "dx", "dy", "dz"}
TORQUE_WORDS = {"torque", "effort", "tau"}
TOOL_WORDS = {"ee", "eef", "tcp", "cartesian", "effector", "flange", "pose"}
ORIENTATION_WORDS = {
    "roll", "pitch", "yaw", "droll", "dpitch", "dyaw", "rx", "ry", "rz", "drx", "dry", "drz", "wx", "wy", "wz",
    "qx", "qy", "qz", "qw", "rot", "quat", "axis", "euler", "orientation",
}  # fmt: skip
# Words that say what is recorded of a joint, and not which joint it is.
ROLE_WORDS = {
    "pos", "position", "positions", "qpos", "q", "angle", "joint", "state", "observation", "obs", "present",
    "measured", "action", "cmd", "command", "target", "goal", "desired", "main", "arm", "leader", "follower",
    *VELOCITY_WORDS, *STEP_WORDS, *TORQUE_WORDS,
} - {"vx", "vy", "vz", "dx", "dy", "dz"}  # fmt: skip


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", name.lower())


def joint_key(name: str) -> str:
    """The same for each spelling of a joint, such as `elbow.pos`, `Elbow_target` and `elbow.vel`."""
    return "_".join(word for word in words(name) if word not in ROLE_WORDS)


def is_velocity(name: str) -> bool:
    return not VELOCITY_WORDS.isdisjoint(words(name))


def is_step(name: str) -> bool:
    return not STEP_WORDS.isdisjoint(words(name))


def is_torque(name: str) -> bool:
    return not TORQUE_WORDS.isdisjoint(words(name))


def is_gripper(name: str) -> bool:
    return any(word.startswith(("grip", "jaw", "finger")) for word in words(name))


def are_numbered(names: Sequence[str]) -> bool:
    """Whether the channels, a gripper aside, differ only by a number."""
    return len({re.sub(r"\d+", "", name) for name in names if not is_gripper(name)}) == 1 and len(names) > 2


def numbered(count: int) -> tuple[str, ...]:
    """The names of channels that have none."""
    return tuple(f"motor_{number + 1}" for number in range(count))


def tool_pose_channels(names: Sequence[str]) -> list[str]:
    """Those that give a tool's place and orientation. An x, a y and a z alone may be a gantry's joints."""
    others = [name for name in names if not is_gripper(name)]
    of_tool = [name for name in others if not TOOL_WORDS.isdisjoint(words(name))]
    if len(of_tool) >= 3:
        return of_tool
    axes = {name: word[-1] for name in others for word in words(name) if re.fullmatch("[dptv]?[xyz]", word)}
    turns = [name for name in others if not ORIENTATION_WORDS.isdisjoint(words(name))]
    is_pose = set(axes.values()) == set("xyz") and len(turns) >= 3 and {*axes, *turns} == set(others)
    return others if is_pose else []
