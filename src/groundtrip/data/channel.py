"""A named stream of observations, as a rig offers it and as a policy needs it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array

RGB = ("red", "green", "blue")  # The names within a camera's channel.


@dataclass(frozen=True)
class Channel:
    """Each frame holds an array of `shape`, whose last axis `names` labels."""

    name: str
    shape: tuple[int, ...]  # A policy leaves a camera's empty to get pictures at the camera's own size.
    names: tuple[str, ...]
    unit: str = ""
    history: int = 1  # Above 1, a policy is given that many of the latest frames, oldest first, on a new axis.

    @staticmethod
    def vector(name: str, names: Sequence[str], unit: str = "") -> "Channel":
        return Channel(name, (len(names),), tuple(names), unit)

    @staticmethod
    def camera(name: str, size: tuple[int, int] | None = None) -> "Channel":
        """`size` is the width and the height."""
        shape = () if size is None else (size[1], size[0], 3)
        return Channel(name, shape, RGB)

    def blank(self) -> Array:
        """A batch of one frame of zeros, to try a policy with."""
        return np.zeros((1, *(self.shape or (8, 8, 3))), np.uint8 if self.is_camera else float)

    @property
    def is_camera(self) -> bool:
        return self.names == RGB

    @property
    def picture_size(self) -> tuple[int, int] | None:
        """A camera's width and height, where they are stated."""
        return (self.shape[1], self.shape[0]) if self.shape else None


# In the frame of a free base: how fast it turns, and the unit vector toward the ground.
BASE_IMU = Channel.vector("observation.base_imu", [f"{what}_{axis}" for what in ("spin", "down") for axis in "xyz"])
