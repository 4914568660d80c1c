"""Cut the circled object out of a levelled scan, and give it a convex shape that stands on the table.

A fit leaves haze around things, so the shape comes from silhouettes: from where the Gaussians stop the light.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import ConvexHull, HalfspaceIntersection, QhullError

from groundtrip.arrays import Array, about_z
from groundtrip.errors import GroundtripError
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.splats.cloud import Splats
from groundtrip.sim.render.splats.drawing import draw

OFF_THE_TABLE, AROUND, LARGEST = 0.01, 0.8, 0.15  # In the levelled scan's unit.
SIDE, FAR = 400, 100.0  # Pixels of a silhouette, and from how many times its reach it is seen.
OPAQUE = 0.33  # A fit leaves plain surfaces half clear, where the table behind can take their color.
DENSE, TINTED = 0.75, 0.04  # What is clearer than this, and within this of a shade of the table, is haze.
SIDE_VIEWS, EDGES = 4, 24
STEEPEST_OVERHANG = -0.6  # No photo shows the underside, so below this the sides go on to the table.
NOTHING = "No object stands on the table in the middle of this scan. Circle one, or pass --bench for a bench."
_DOWN = np.diag([1.0, -1.0, -1.0])


@dataclass(frozen=True, eq=False)
class Shape:
    vertices: Array  # Its longest side is along x, and the origin is under its middle.
    rotation: Array  # From the levelled frame to that.
    shift: Array


def shape_of(splats: Splats) -> Shape:
    is_near = (splats.means[:, 2] > OFF_THE_TABLE) & (np.linalg.norm(splats.means[:, :2], axis=1) < AROUND)
    raised = splats[is_near & (splats.means[:, 2] < 2 * AROUND) & (splats.log_scales.max(axis=1) < np.log(LARGEST))]
    flat = splats[(np.abs(splats.means[:, 2]) < OFF_THE_TABLE) & (np.linalg.norm(splats.means, axis=1) < 2 * AROUND)]
    table = np.median(flat.colors, axis=0) if len(flat) else np.ones(3)
    middle, sides, degrees = cv2.minAreaRect(
        _silhouette(raised, table, np.zeros(3), _DOWN, AROUND)[:, :2].astype(np.float32)
    )
    rotation = about_z(-np.radians(degrees + 90 * (sides[0] < sides[1])))
    shift = -rotation @ np.append(middle, 0)
    turned = raised.transformed(rotation, shift)
    own = turned[(np.abs(turned.means[:, :2]) < 0.53 * np.sort(sides)[::-1]).all(axis=1)]
    try:
        vertices = _visual_hull(own, table, max(0.7 * max(sides), 1.2 * float(np.quantile(own.means[:, 2], 0.98))))
    except (IndexError, QhullError) as error:
        raise GroundtripError(NOTHING) from error
    if len(within(turned, vertices)) < 20:
        raise GroundtripError(NOTHING)
    centre = np.append((vertices.min(axis=0) + vertices.max(axis=0))[:2] / 2, 0)
    return Shape(vertices - centre, rotation, shift - centre)


def shows_a_table(splats: Splats) -> bool:
    """Whether the level plane reaches well past what stands on it. Else it is only a side of a cropped object."""
    heights, radii = splats.means[:, 2], np.linalg.norm(splats.means[:, :2], axis=1)
    on_it, over_it = radii[np.abs(heights) < 2 * OFF_THE_TABLE], radii[(heights > 4 * OFF_THE_TABLE) & (radii < AROUND)]
    return bool(len(on_it) and len(over_it) and (on_it > 1.3 * np.quantile(over_it, 0.95)).mean() > 0.1)


def within(splats: Splats, vertices: Array) -> Splats:
    """Those of the object, in its shape's frame."""
    planes, size = ConvexHull(vertices).equations, np.ptp(vertices, axis=0).max()
    near = splats[(np.abs(splats.means) < 2 * np.abs(vertices).max()).all(axis=1)]
    inside = np.ones(len(near), bool)
    for plane in planes:
        inside &= near.means @ plane[:3] + plane[3] < 0.015 * size
    return near[inside & (near.means[:, 2] > 0.005 * size) & (np.exp(near.log_scales.max(axis=1)) < 0.2 * size)]


def _visual_hull(splats: Splats, table: Array, reach: float) -> Array:
    """The corners of what lies within its convex silhouettes, from above and from the sides."""
    bearings = np.arange(SIDE_VIEWS) * np.pi / SIDE_VIEWS
    sideways = [Camera.looking(about_z(bearing)[:, 0], np.zeros(3), 1, (1, 1)).rotation for bearing in bearings]
    turns = np.linspace(0, 2 * np.pi, EDGES, endpoint=False)
    planes, heights = [np.array([[0, 0, -1.0, 0]])], []
    for axes in (_DOWN, *sideways):
        outline = _silhouette(splats, table, np.array([0, 0, 0.3 * reach]), axes, reach)
        normals = np.column_stack([np.cos(turns), np.sin(turns)]) @ axes[:, :2].T
        normals = normals[normals[:, 2] > STEEPEST_OVERHANG]
        planes.append(np.column_stack([normals, -(outline @ normals.T).max(axis=0)]))
        heights.append(outline[:, 2].mean())
    corners = HalfspaceIntersection(np.vstack(planes), np.array([0, 0, np.median(heights[1:])])).intersections
    corners = np.unique(corners.round(6), axis=0)
    return np.asarray(corners[ConvexHull(corners).vertices])


def _silhouette(splats: Splats, table: Array, centre: Array, axes: Array, reach: float) -> Array:
    """(N, 3) the pixels of the largest patch near the middle, in the plane through `centre`. `table` is its color."""
    camera = Camera(centre - FAR * reach * axes[:, 2], axes, FAR * SIDE / 2, (SIDE, SIDE))
    layer = draw(splats, camera)
    colors = layer.color / 255 / np.maximum(layer.cover, 1e-3)[..., None]
    tints = np.linalg.norm(np.cross(colors, table), axis=2) / (np.linalg.norm(table) + 1e-6)
    is_opaque = (layer.cover > np.where(tints > TINTED, OPAQUE, DENSE)).astype(np.uint8)
    opened = cv2.morphologyEx(is_opaque, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9)))
    _, patches, facts, middles = cv2.connectedComponentsWithStats(opened)
    merits = facts[1:, cv2.CC_STAT_AREA] * np.exp(-((np.linalg.norm(middles[1:] - SIDE / 2, axis=1) / (SIDE / 6)) ** 2))
    if merits.max(initial=0) < 30:
        raise GroundtripError(NOTHING)
    pixels = np.argwhere(patches == 1 + merits.argmax())[:, ::-1] + 0.5
    return np.asarray(centre + (2 * pixels / SIDE - 1) * reach @ axes[:, :2].T)
