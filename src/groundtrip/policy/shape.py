"""What a policy reads and gives, and how large it is: all that its weights do not say."""

from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array
from groundtrip.policy.survey import Survey
from groundtrip.policy.texts import vocabulary


@dataclass(frozen=True)
class Jaw:
    joint: int
    closed: float  # With `wide`, the ends of its commands.
    wide: float

    def nearer_end(self, commands: Array) -> Array:
        return np.where(commands > (self.closed + self.wide) / 2, self.wide, self.closed)


@dataclass(frozen=True)
class ExtraChannel:
    name: str
    names: tuple[str, ...]


@dataclass(frozen=True)
class NetworkShape:
    inputs: int
    joints: int
    chunk: int  # Frames predicted.
    executed: int  # Frames run before predicting again.
    width: int
    depth: int
    cameras: tuple[str, ...] = ()  # With any, it reads pictures in place of object positions.
    motion: bool = False  # Whether it also reads how the objects moved since it last looked.
    labelled: bool = False  # Whether it is told if a sample is real.
    head: str = "l1"
    picture_size: tuple[int, int] = (80, 60)  # Width and height. Policies that store none were trained at this one.
    arms: int = 0  # With `slots`, the tools and items that its eyes find.
    slots: int = 0
    survey: Survey | None = None  # With one, it also reads their places on the table.
    history: tuple[int, ...] = (1,)  # How many looks ago those were that it compares the latest with.
    channels: tuple[ExtraChannel, ...] = ()  # What it reads beside the joints, and the pictures or objects.
    texts: tuple[str, ...] = ()  # Its tasks, if it knows several.
    switched: tuple[Jaw, ...] = ()  # The jaws that were only ever sent fully open or closed.
    pace: float = 1.0  # How much faster than it was taught it runs each chunk.

    @property
    def context(self) -> int:
        """How many inputs its `channels` and `texts` take."""
        return sum(len(channel.names) for channel in self.channels) + len(vocabulary(self.texts))

    @property
    def has_eyes(self) -> bool:
        """Whether its pictures pass through eyes that were taught first. Otherwise it learns from raw ones."""
        return self.slots > 0

    @property
    def raw_cameras(self) -> tuple[str, ...]:
        return () if self.has_eyes else self.cameras
