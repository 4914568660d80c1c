"""Which features of a LeRobot dataset hold the positions and the commands, and what their columns are called."""

from collections.abc import Mapping, Sequence
from typing import Any

from groundtrip.data.episode import ACTION, OBJECTS, OTHER_ENVIRONMENT, STATE
from groundtrip.data.formats.columns import matching

STATE_KEYS = (
    STATE, "state", "states", "observation.states", "observation/state", "observation.qpos", "qpos",
    "observation.joint_position", "observation.joint_positions", "joint_position", "joint_positions",
)  # fmt: skip
ACTION_KEYS = (ACTION, "actions")
TRACKER_START = ["item0.present", "item0.x", "item0.y"]
TRACKER_WIDTH = 14


def chosen_keys(stated: str | None, usual: Sequence[str], columns: Sequence[str], where: str) -> list[str]:
    """Those that a flag names; or the usual one; or its parts, such as action.arm and action.gripper."""
    if stated:
        return matching(stated, columns, where)
    whole = [key for key in usual if key in columns]
    return whole[:1] or [key for key in columns if key.startswith(tuple(f"{stem}." for stem in usual))]


def declared_names(feature: Mapping[str, Any], width: int) -> list[str]:
    """Empty unless it names each column once. Converters write a list, a list within a list or a table, or indices."""
    names = feature.get("names")
    if isinstance(names, dict):
        if all(type(index) is int for index in names.values()):
            names = sorted(names, key=names.__getitem__)
        else:
            groups = [group for group in names.values() if isinstance(group, list)]
            names = groups[0] if groups and len(groups[0]) == width else [name for group in groups for name in group]
    if isinstance(names, list) and len(names) == 1 and isinstance(names[0], list):
        names = names[0]
    listed = [str(name) for name in names] if isinstance(names, list) else []
    return listed if len(set(listed)) == len(listed) == width else []


def column_names(key: str, feature: Mapping[str, Any], width: int) -> list[str]:
    """The declared names, or else numbered ones."""
    stem = key.rpartition(".")[2]
    return declared_names(feature, width) or ([stem] if width == 1 else [f"{stem}_{k + 1}" for k in range(width)])


def joint_names(keys: Sequence[str], features: Mapping[str, Any], widths: Mapping[str, int]) -> tuple[str, ...]:
    """Of several features side by side. A lone feature that declares none has none."""
    if len(keys) == 1:
        return tuple(declared_names(features.get(keys[0], {}), widths[keys[0]]))
    named = [(key, name) for key in keys for name in column_names(key, features.get(key, {}), widths[key])]
    if len({name for _, name in named}) == len(named):
        return tuple(name for _, name in named)
    stems = (*STATE_KEYS, *ACTION_KEYS)
    return tuple(f"{min((key.removeprefix(f'{stem}.') for stem in stems), key=len)}_{name}" for key, name in named)


def is_tracker(key: str, feature: Mapping[str, Any]) -> bool:
    """Other tools use the same key for other things, so only the layout in docs/formats.md counts."""
    names = feature.get("names")
    return key == OBJECTS and isinstance(names, list) and names[:3] == TRACKER_START and len(names) % TRACKER_WIDTH == 0


def extra_key(key: str, feature: Mapping[str, Any]) -> str:
    """A feature's name in `Episode.extras`: its own, unless that name means something else there."""
    if key == OBJECTS and not is_tracker(key, feature):
        return OTHER_ENVIRONMENT
    return f"recorded.{key}" if key in (ACTION, STATE) else key
