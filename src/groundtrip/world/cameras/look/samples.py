"""The recorded colors of points on the twin's surfaces."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.rasterizer import SurfacePoints

MOST_SAMPLES = 250_000
UNLIKE = 30.0  # Levels of 255, by which a pixel that shows the robot is expected to differ from the background.
RIM = 0.01  # Of the picture's width: how far an outline may be off.


@dataclass(frozen=True, eq=False)
class Moment:
    """A recorded picture, and the twin at that time."""

    camera: Camera  # In the base's frame.
    positions: Array
    rotations: Array
    picture: Array
    background: Array
    seen: SurfacePoints


@dataclass(frozen=True, eq=False)
class Samples:
    """One row for each pixel."""

    colors: Array  # (S, 3) as recorded.
    behind: Array  # (S, 3) the background there.
    weights: Array  # Less near an outline, where the pixel may show something else.
    geoms: Array
    normals: Array  # (S, 3)
    sides: Array
    places: Array  # (S, 2)
    points: Array  # (S, 3) in the world.

    def __len__(self) -> int:
        return len(self.geoms)

    def __getitem__(self, rows: Array | slice) -> "Samples":
        return Samples(*(getattr(self, column.name)[rows] for column in fields(self)))

    @property
    def stands_out(self) -> Array:
        """From 0 where a pixel looks like the background to 1 where it surely does not."""
        return np.minimum(squared_distance(self.colors, self.behind) / UNLIKE**2, 1.0)

    def by_geom(self) -> dict[int, Array]:
        """The rows of each geom."""
        order = np.argsort(self.geoms, kind="stable")
        geoms, starts = np.unique(self.geoms[order], return_index=True)
        return dict(zip(geoms.tolist(), np.split(order, starts[1:]), strict=False))


def squared_distance(a: Array, b: Array) -> Array:
    """The mean over the three channels."""
    difference = a - b
    return np.einsum("...k,...k", difference, difference) / 3


def samples_of(moments: Iterable[Moment], wanted: Array) -> Samples:
    """The pixels of the geoms that `wanted` marks."""
    columns = []
    for moment in moments:
        seen, camera = moment.seen, moment.camera
        shown = np.append(wanted, False)[seen.geoms]
        from_outline = cv2.distanceTransform(shown.astype(np.uint8), cv2.DIST_L2, 3)
        pixels = np.flatnonzero(shown)
        layers = (moment.picture, moment.background, from_outline, seen.geoms, seen.normals, seen.sides, seen.places)
        colors, behind, inside, *located, rays, depth = (
            layer.reshape(-1, *layer.shape[2:]).take(pixels, axis=0) for layer in (*layers, camera.rays(), seen.depth)
        )
        weights = np.minimum(inside / max(RIM * shown.shape[1], 2), 1.0) ** 2
        points = (camera.position + (rays * depth[:, None]) @ camera.rotation.T).astype(np.float32)
        columns.append((colors.astype(np.float32), behind.astype(np.float32), weights, *located, points))
    samples = Samples(*map(np.concatenate, zip(*columns, strict=True)))
    if len(samples) <= MOST_SAMPLES:
        return samples
    return samples[np.linspace(0, len(samples) - 1, MOST_SAMPLES).astype(int)]
