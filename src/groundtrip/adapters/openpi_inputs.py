"""A served policy's channels, out of the observations that openpi's clients send."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.channel import Channel
from groundtrip.data.units import JointMap, grippers
from groundtrip.errors import GroundtripError
from groundtrip.rig.inputs import resized

NEAR_RANGE = np.radians(10)
FAR_FROM_RANGE = np.radians(90)


def channel_in(message: Mapping[Any, Any], channel: Channel) -> Array:
    """Under LeRobot's key, the same with slashes, its last word, or that word in an `images` map."""
    short = channel.name.rpartition(".")[2]
    images = message.get("images")
    options = (
        message.get(channel.name),
        message.get(channel.name.replace(".", "/")),
        message.get(short),
        images.get(short) if isinstance(images, dict) else None,
    )
    given = next((value for value in options if value is not None), None)
    try:
        values = np.asarray(given, None if channel.is_camera else float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if not channel.is_camera:
        if values.shape != (len(channel.names),) or not (np.abs(values) < 1e6).all():
            raise GroundtripError(f"The observation must hold {channel.name} as {len(channel.names)} finite numbers.")
        return values
    if values.dtype != np.uint8 or values.ndim != 3 or 3 not in values.shape[::2] or not values.size:
        raise GroundtripError(f"The observation must hold {channel.name} as a (height, width, 3) array of bytes.")
    picture = without_letterbox(values if values.shape[2] == 3 else values.transpose(1, 2, 0))
    return resized(picture, channel.picture_size) if channel.picture_size else picture


def without_letterbox(picture: Array) -> Array:
    """openpi's `resize_with_pad` centers a picture in a square, between two bars that are exactly black."""
    height, width = picture.shape[:2]
    if height != width or not picture.any():
        return picture
    top, bottom = _bars(picture.max(axis=(1, 2)) > 0)
    left, right = _bars(picture.max(axis=(0, 2)) > 0)
    if top >= left:
        return picture[top : height - bottom]
    return picture[:, left : width - right]


def _bars(lit: Array) -> tuple[int, int]:
    """The first bar is as wide as the second, or one pixel narrower. Any further black belongs to the picture."""
    before = int(lit.argmax())
    after = int(lit[::-1].argmax())
    first = min(before, after)
    return first, min(after, first + 1) if first else 0


def check_state_units(readings: Array, joint_map: JointMap, limits: Array, starting: bool) -> None:
    """`limits` are the (J, 2) commands of the policy's demos, in radians. `starting` is true at a trial's start."""
    arm = [j for j in range(len(joint_map.names)) if j not in grippers(joint_map.names)]

    def beyond_range(angles: Array) -> float:
        return float(np.abs(angles - np.clip(angles, *limits.T))[arm].max())

    as_stated = beyond_range(joint_map.to_sim(readings))
    as_radians = beyond_range(readings * np.sign(joint_map.scale))
    # An arm may pass near the zero of every joint, but it does not start there if its demos did not.
    like_radians = (
        joint_map.units != "radians"
        and as_radians < 3 * NEAR_RANGE
        and np.abs(readings[arm]).max() > 0.5
        and (starting or as_stated > NEAR_RANGE)
    )
    if like_radians or as_stated > FAR_FROM_RANGE:
        low, high = np.sort(joint_map.to_robot(limits.T), axis=0).round(1)
        raise GroundtripError(
            f"The state {readings.round(2)} {'looks like radians' if like_radians else 'is no pose of this arm'}: the "
            f"policy's demos lie between {low} and {high}. Send it in {joint_map.units} units."
        )
