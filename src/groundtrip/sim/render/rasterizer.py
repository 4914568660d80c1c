"""Draw triangles with no display, GPU or system package: color, depth and segmentation, with soft shadows."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render import shading, shadows
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.shapes import Triangles
from groundtrip.sim.render.surroundings import Dome, paint_dome, paint_floor
from groundtrip.sim.render.textures import Atlas, Textures
from groundtrip.sim.render.visibility import camera_from_parts, nearest_faces

_NO_GRAIN = np.empty((0, 0))
_NO_SHADOWS = shadows.Shadows(np.empty(0, np.float32), np.zeros((len(shadows.HEIGHTS), 6)), 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Lighting:
    """A face's color is its geom's, times `ambient` plus the part of `light` that lies along its normal."""

    light: Array = field(default_factory=lambda: np.array([0.1, -0.11, 0.28]))
    ambient: float = 0.68
    shadow: float = 0.18  # The share of the floor's light that a shadow takes.
    softness: float = 0.1  # The blur of a shadow's edge, in meters for each meter that its caster is above the table.
    slant: Array | None = None  # x and y toward the lamp that casts shadows, at a height of one. By default, `light`'s.
    gradient: Array = field(default_factory=lambda: np.zeros(4))  # Geoms are brighter by this times (x, y, z, 1).

    @property
    def shadow_slant(self) -> Array:
        if self.slant is not None:
            return self.slant
        x, y, z = self.light
        return np.array([x, y]) / max(z, 0.5 * np.hypot(x, y), 1e-6)


@dataclass(frozen=True, eq=False)
class Surfaces:
    colors: Array  # (G, 3) from 0 to 255.
    backdrop: Array  # (H, W, 3) what a fixed camera sees of the empty scene, or a floor's texture seen from above.
    floor: float
    is_floor: bool = False  # Whether `backdrop` is such a texture. Its first pixel also colors the sky.
    grain: Array | None = None  # A square tile of brightness factors, 2 mm a cell, laid over every geom.
    dome: Dome | None = None  # With one, `backdrop` is its texture.
    atlas: Atlas | None = None  # The textures of the geoms that have one.


@dataclass(frozen=True, eq=False)
class Picture:
    color: Array  # (H, W, 3) bytes.
    depth: Array  # (H, W) meters along the camera's axis; 0 where no geom is.
    geoms: Array  # (H, W) which geom each pixel shows; -1 for none.


@dataclass(frozen=True, eq=False)
class SurfacePoints:
    """What each pixel sees before any color is given to it. Colors and textures are fitted from these."""

    geoms: Array  # (H, W); -1 for none.
    normals: Array  # (H, W, 3) in the world.
    sides: Array  # (H, W) of the geom's texture.
    places: Array  # (H, W, 2) the row and column on that side, from 0 to 1.
    depth: Array  # (H, W) as in a `Picture`.


def background(camera: Camera, surfaces: Surfaces) -> Array:
    if surfaces.dome:
        return paint_dome(camera, surfaces.dome, surfaces.backdrop)
    if surfaces.is_floor:
        return paint_floor(camera, surfaces.floor, surfaces.backdrop)
    return surfaces.backdrop.copy()


def render(
    camera: Camera, shapes: Triangles, positions: Array, rotations: Array, surfaces: Surfaces, lighting: Lighting
) -> Picture:
    """`positions` (G, 3) and `rotations` (G, 9) place each geom in the world."""
    mesh, view, rays, floor = shapes.mesh, camera.pose, camera.rays(), float(surfaces.floor)
    poses = camera_from_parts(mesh, positions, rotations, view)
    hits = nearest_faces(mesh, poses, camera.lens, rays)

    color, cast, strength = background(camera, surfaces), _NO_SHADOWS, float(lighting.shadow)
    if strength > 0:
        cast = cast_shadows(shapes, positions, rotations, floor, lighting)
        shadows.darken_table(color, cast, rays, view, floor, strength)

    depth, geoms = np.zeros(hits.shape, np.float32), np.full(hits.shape, -1, np.int16)
    atlas = surfaces.atlas or _no_atlas(len(surfaces.colors))
    grain = _NO_GRAIN if surfaces.grain is None else surfaces.grain
    shading.shade(
        hits, mesh, poses, rays, view, surfaces.colors, atlas, grain, lighting.light, float(lighting.ambient),
        lighting.gradient, cast, strength, floor, np.zeros((len(poses), 6)), color, depth, geoms,
    )  # fmt: skip
    return Picture(color, depth, geoms)


def cast_shadows(
    shapes: Triangles, positions: Array, rotations: Array, floor: float, lighting: Lighting
) -> shadows.Shadows:
    return shadows.cast(shapes.mesh, positions, rotations, floor, lighting.shadow_slant, float(lighting.softness))


def surface_points(camera: Camera, shapes: Triangles, positions: Array, rotations: Array) -> SurfacePoints:
    poses = camera_from_parts(shapes.mesh, positions, rotations, camera.pose)
    hits = nearest_faces(shapes.mesh, poses, camera.lens, camera.rays())
    geoms, sides = np.full(hits.shape, -1, np.int16), np.zeros(hits.shape, np.uint8)
    normals, places = np.zeros((*hits.shape, 3), np.float32), np.zeros((*hits.shape, 2), np.float32)
    depth = np.zeros(hits.shape, np.float32)
    shading.describe(hits, shapes.mesh, poses, camera.rays(), rotations, geoms, normals, sides, places, depth)
    return SurfacePoints(geoms, normals, sides, places, depth)


@lru_cache(maxsize=8)
def _no_atlas(geoms: int) -> Atlas:
    return Textures().atlas([None] * geoms)
