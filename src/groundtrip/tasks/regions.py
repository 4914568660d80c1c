"""Where on the table things were demonstrated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import ConvexHull

from groundtrip.arrays import Array

_HAIR = 1e-4


@dataclass(frozen=True, eq=False)
class Region:
    """The convex hull of (N, 2) points."""

    points: Array

    @cached_property
    def corners(self) -> Array:
        """Counterclockwise. The hull is a hair wider than the points, so that one point has a hull too."""
        padded = (self.points[:, None] + _HAIR * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])).reshape(-1, 2)
        return padded[ConvexHull(padded).vertices]

    def beyond(self, points: Array) -> Array:
        """How far each of (..., 2) points lies outside; 0 inside."""
        edges = np.roll(self.corners, -1, axis=0) - self.corners
        offsets = points[..., None, :] - self.corners
        along = np.clip((offsets * edges).sum(-1) / (edges**2).sum(-1), 0, 1)
        distance = np.linalg.norm(offsets - along[..., None] * edges, axis=-1).min(-1)
        return distance * (edges[:, 0] * offsets[..., 1] < edges[:, 1] * offsets[..., 0]).any(-1)

    def draw(self, rng: np.random.Generator, spread: float, near: Array, within: float) -> Array:
        """A uniform point up to `spread` outside the region, and at most `within` farther than that from `near`."""
        low = np.maximum(self.corners.min(0), near - within) - spread
        high = np.minimum(self.corners.max(0), near + within) + spread
        points = rng.uniform(low, high, (32, 2))
        fits = (self.beyond(points) <= spread) & (np.linalg.norm(points - near, axis=1) <= within + spread)
        return points[np.argmax(fits)] if fits.any() else near

    def meets(self, other: "Region") -> bool:
        """Whether they share some ground, and not only a border."""
        if min(len(self.points), len(other.points)) == 1:
            return bool((self.beyond(other.points) == 0).all() or (other.beyond(self.points) == 0).all())
        for region, points in ((self, other.corners), (other, self.corners)):
            edges = np.roll(region.corners, -1, axis=0) - region.corners
            outward = edges[:, ::-1] * [1, -1] / np.linalg.norm(edges, axis=1, keepdims=True)
            if (((points[:, None] - region.corners) * outward).sum(axis=2).min(axis=0) > -2.5 * _HAIR).any():
                return False
        return True


def corners_of(points: Array) -> Array:
    """Two points are opposite corners of a rectangle. Any other number are a region's corners as they stand."""
    if len(points) != 2:
        return points
    return np.array([[x, y] for x in points[:, 0] for y in points[:, 1]])
