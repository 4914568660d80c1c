"""The things that a fit lifted from the videos. Lengths are meters in the robot's base frame."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from groundtrip import storage
from groundtrip.arrays import Array, about_z

LARGEST = 10.0
NEIGHBORS = 5


@dataclass(frozen=True)
class Place:
    """Where something stood on the table in one episode."""

    episode: int
    x: float
    y: float
    yaw: float = 0.0

    @property
    def pose(self) -> Array:
        return np.array([self.x, self.y, self.yaw])


@dataclass(frozen=True, eq=False)
class SeenObject:
    """Something that was carried in some episodes, that stood by in others, or both.

    Its offsets run from the point between the closed fingertips to its centre, along its own axes at the grasp.
    """

    name: str  # Each view holds its color under this name.
    shape: Literal["box", "cylinder", "sphere"]
    size_m: Array  # Along its own x, its own y (between the fingers) and the vertical.
    carried_in: tuple[int, ...] = ()
    standing_offset_m: Array = field(default_factory=lambda: np.zeros(3))  # Before the fingers push it.
    held_offset_m: Array = field(default_factory=lambda: np.zeros(3))
    places: tuple[Place, ...] = ()  # As a distractor.
    by_hand: bool = False  # Whether its size was given, so that no jaw's reading overrides it.
    sized: bool = True  # If not, it only lends its shape and color to what the joints imply in each demo.


@dataclass(frozen=True, eq=False)
class SeenContainer:
    """An open box, or something round such as a cup, a bowl or a plate. It stands on the table."""

    shape: Literal["box", "round"]
    size_m: Array  # Outside, at its rim: along its own x and y, and its height.
    taper: float = 1.0  # The width of its base over that of its rim.
    places: tuple[Place, ...] = ()
    name: str = ""  # What corrections call it, once they have changed any.

    def pose_in(self, episode: int) -> Array:
        """Its x, y and yaw in that episode or, if it was not seen there, the usual ones in the nearest episodes."""
        nearest = sorted(self.places, key=lambda place: abs(place.episode - episode))[:NEIGHBORS]
        if nearest[0].episode == episode:
            return nearest[0].pose
        poses = np.array([place.pose for place in nearest])
        spots = poses[:, :2]
        return np.asarray(poses[np.argmin(np.linalg.norm(spots[:, None] - spots, axis=2).sum(axis=1))])

    def reach(self, pose: Array, points: Array) -> Array:
        """How far out (..., 2) points lie when it stands at `pose`: 0 at its centre, and 1 at its rim."""
        local = (points - pose[:2]) @ about_z(pose[2])[:2, :2] / (self.size_m[:2] / 2)
        return np.asarray(np.linalg.norm(local, np.inf if self.shape == "box" else 2, axis=-1))


@dataclass(frozen=True, eq=False)
class SeenScene:
    objects: tuple[SeenObject, ...] = ()
    containers: tuple[SeenContainer, ...] = ()
    table_m: float | None = None  # The height at which these things stand, where the cameras determine it.
    table_sd_m: float | None = None

    def check(self) -> None:
        """Refuse stored values that no fit gives."""
        things: list[SeenObject | SeenContainer] = [*self.objects, *self.containers]
        for thing in things:
            storage.require(_is_vector(thing.size_m) and thing.size_m.min() > 0, "a size under `scene` is impossible")
            storage.require(all(_is_vector(place.pose) for place in thing.places), "a place in `scene` is impossible")
        for one in self.objects:
            offsets = (one.standing_offset_m, one.held_offset_m)
            storage.require(all(map(_is_vector, offsets)), f"the grip of {one.name} is impossible")
        for container in self.containers:
            storage.require(0 < container.taper <= 1 and container.places, "a container under `scene` is impossible")


def _is_vector(values: Array) -> bool:
    return values.shape == (3,) and bool((np.abs(values) < LARGEST).all())
