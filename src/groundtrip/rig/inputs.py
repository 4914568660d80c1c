"""Give a policy its channels as it declared them: at its picture size, and with their history."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from PIL import Image

from groundtrip.arrays import Array
from groundtrip.data.channel import RGB, Channel
from groundtrip.rig.protocols import PICTURE_SIZE, DeclaresInputs, Observation, Policy, Rig


def declared_inputs(policy: Policy) -> Sequence[Channel]:
    """A policy that only names its `needs` gets the latest frame, and small pictures unless it sets `full_pictures`."""
    if isinstance(policy, DeclaresInputs):
        return policy.inputs
    size = None if getattr(policy, "full_pictures", False) else PICTURE_SIZE
    return [
        Channel.camera(name, size) if tuple(names) == RGB else Channel.vector(name, names)
        for name, names in policy.needs.items()
    ]


def resized(picture: Array, size: tuple[int, int] = PICTURE_SIZE) -> Array:
    return np.array(Image.fromarray(picture).resize(size, Image.Resampling.BOX))


class PolicyInputs:
    """Follows one batch of trials, a frame at a time."""

    def __init__(self, rig: Rig, policy: Policy) -> None:
        self._rig = rig
        self._channels = declared_inputs(policy)
        self._frames = {channel.name: deque[Array](maxlen=channel.history) for channel in self._channels}
        self._observation: Observation = {}

    def record(self, observation: Observation, frames_until_asked: int = 0) -> None:
        """Note a frame. Pictures are slow to take, so only those are taken that the policy will be shown."""
        self._observation = observation
        cameras = [c for c in self._channels if c.is_camera and frames_until_asked < c.history]
        frame = {**observation, **self._pictures(cameras)}
        for name in self._frames.keys() & frame.keys():
            self._frames[name].append(frame[name])

    def latest(self) -> Observation:
        """The rig's observation with the policy's own channels. A history that is still short repeats its start."""
        inputs = dict(self._observation)
        for channel in self._channels:
            frames = list(self._frames[channel.name])
            padding = frames[:1] * (channel.history - len(frames))
            inputs[channel.name] = frames[-1] if channel.history == 1 else np.stack(padding + frames, axis=1)
        return inputs

    def _pictures(self, cameras: Sequence[Channel]) -> Observation:
        if not cameras:
            return {}
        names = [camera.name for camera in cameras]
        if all(camera.picture_size == PICTURE_SIZE for camera in self._channels if camera.is_camera):
            return self._rig.pictures(names)
        pictures = dict(self._rig.pictures(names, full=True))
        for camera in cameras:
            if camera.picture_size is not None:
                pictures[camera.name] = np.array([resized(shot, camera.picture_size) for shot in pictures[camera.name]])
        return pictures
