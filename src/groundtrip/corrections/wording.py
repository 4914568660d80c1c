"""Corrections as lines for a person."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from groundtrip.corrections.file import ContainerSetting, Corrections, ObjectSetting
from groundtrip.data.episode import episodes_text


def set_by_hand(corrections: Corrections) -> list[str]:
    return list(_lines(corrections))


def _lines(corrections: Corrections) -> Iterator[str]:
    if corrections.leave_out:
        yield f"Left out: {episodes_text(set(corrections.leave_out))}"
    for name, joint in corrections.joints.items():
        zero = "" if joint.zero_deg is None else f", zero {joint.zero_deg:g}°"
        yield f"Joint {name}: {'reversed' if joint.sign < 0 else 'not reversed'}{zero}"
    for camera, count in Counter(click.camera for click in corrections.clicks).items():
        yield f"Camera {camera}: {count} clicked points"
    if corrections.table is not None:
        yield f"Table: at {1000 * corrections.table:g} mm"
    for kind, things in (("Object", corrections.objects), ("Container", corrections.containers)):
        yield from (f"{kind} {name}: {', '.join(_traits(thing)) or 'as found'}" for name, thing in things.items())
    for carry in corrections.carries:
        yield f"Episode {carry.episode}: grasp at frame {carry.grasp}, release at {carry.release}"
    for end, corners in (("Start", corrections.start_region), ("Goal", corrections.goal_region)):
        if corners:
            yield f"{end} region: {'; '.join(_millimeters(corner, ', ') for corner in corners)}"


def _traits(thing: ObjectSetting | ContainerSetting) -> Iterator[str]:
    wording: dict[str, Any] = {
        "shape": lambda shape: "removed" if shape == "none" else shape,
        "size": lambda size: _millimeters(size, " x "),
        "place": lambda place: f"at {_millimeters(place, ', ')}",
        "yaw_deg": "turned {:g}°".format,
        "color": lambda color: "color #{:02x}{:02x}{:02x}".format(*color),
    }
    return (wording[key](value) for key, value in vars(thing).items() if value is not None)


def _millimeters(lengths: Sequence[float], between: str) -> str:
    return between.join(f"{1000 * length:.0f}" for length in lengths) + " mm"
