"""Replace a model's mesh files with small meshes inside its own XML."""

from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise

import mujoco
import numpy as np
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array, stream
from groundtrip.sim.render.shapes import mesh_of
from groundtrip.sim.robots.loading.decimation import simplified
from groundtrip.sim.robots.loading.files import drop_meshes
from groundtrip.sim.robots.outlines import HULL_GROUP, is_solid, subtree

SLICE = 0.02
DETAIL, HAND_DETAIL = 0.0025, 0.001  # Meters. A wrist camera sees the hand from close by.
_DIRECTIONS = np.vstack([np.eye(3), -np.eye(3), stream(0, "hull").normal(size=(80, 3))])
_CONTACT_FIELDS = ("friction", "condim", "solref", "solimp", "margin", "gap")


def inline_meshes(spec: mujoco.MjSpec, model: mujoco.MjModel, finger_axes: Mapping[int, Array]) -> None:
    """Give each visible mesh a simplified copy for drawing, and each solid one a hull for colliding.

    MuJoCo collides a mesh as its convex hull, which would fill the space between two fingers. So the meshes of the
    bodies in `finger_axes` are cut into slices along those axes, and each slice gets its own hull.
    """
    meshed = [geom for geom in spec.geoms if geom.type == mujoco.mjtGeom.mjGEOM_MESH]
    originals = [(geom.parent, model.geom(geom.name)) for geom in meshed]
    has_visuals = any(geom.group < 3 for geom in meshed)
    for geom in spec.geoms:
        if geom.group >= 3:
            geom.group = HULL_GROUP if has_visuals else 0
    drop_meshes(spec, spec.meshes)
    hand = _hand_bodies(model, finger_axes)
    for number, (body, original) in enumerate(originals):
        vertices, faces = mesh_of(model, original.dataid[0])
        copies = []
        if is_solid(model, original.id):
            axis = finger_axes.get(int(original.bodyid[0]))
            pieces = [vertices] if axis is None else _slices(vertices, faces, _in_frame_of(original, axis))
            for part, corners in enumerate(filter(len, map(_hull_corners, pieces))):
                spec.add_mesh(name=f"hull{number}.{part}", uservert=corners.ravel())
                copies.append(_add_hull(body, model, original, f"hull{number}.{part}"))
        if original.group[0] < 3 or not has_visuals:
            vertices, faces = simplified(vertices, faces, HAND_DETAIL if original.bodyid[0] in hand else DETAIL)
            mesh = spec.add_mesh(name=f"mesh{number}", uservert=vertices.round(4).ravel(), userface=faces.ravel())
            mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
            visual = _add_copy(body, original, mesh.name)
            visual.contype = visual.conaffinity = visual.group = 0
            copies.append(visual)
        if copies:  # Sensors may refer to it by name.
            copies[0].name = original.name


def _hand_bodies(model: mujoco.MjModel, fingers: Collection[int]) -> set[int]:
    """The fingers with their linkages and palms: the smallest branches of the model that hold two fingers."""
    hands: set[int] = set()
    for body in fingers:
        while body and len(set(subtree(model, body)).intersection(fingers)) < min(2, len(fingers)):
            body = int(model.body_parentid[body])
        hands.update(subtree(model, body))
    return hands


def _add_copy(body: mujoco.MjsBody, original: mujoco._structs._MjModelGeomViews, mesh: str) -> mujoco.MjsGeom:
    kind = mujoco.mjtGeom.mjGEOM_MESH
    return body.add_geom(type=kind, meshname=mesh, pos=original.pos, quat=original.quat, rgba=original.rgba)


def _add_hull(
    body: mujoco.MjsBody, model: mujoco.MjModel, original: mujoco._structs._MjModelGeomViews, mesh: str
) -> mujoco.MjsGeom:
    hull = _add_copy(body, original, mesh)
    hull.contype = hull.conaffinity = 1
    hull.group = HULL_GROUP
    for field in _CONTACT_FIELDS:
        setattr(hull, field, getattr(model, f"geom_{field}")[original.id])
    return hull


def _in_frame_of(geom: mujoco._structs._MjModelGeomViews, direction: Array) -> Array:
    return np.asarray(Rotation.from_quat(geom.quat, scalar_first=True).inv().apply(direction))


def _slices(vertices: Array, faces: Array, axis: Array) -> Iterator[Array]:
    """The points of a mesh between evenly spaced planes, with those where its edges cross the planes."""
    heights = vertices @ axis
    starts, ends = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    planes = np.linspace(heights.min(), heights.max(), 1 + int(np.ceil(np.ptp(heights) / SLICE)))
    for low, high in pairwise(planes):
        points = [vertices[(heights >= low) & (heights <= high)]]
        for plane in (low, high):
            crossing = (heights[starts] - plane) * (heights[ends] - plane) < 0
            start, end = starts[crossing], ends[crossing]
            share = (plane - heights[start]) / (heights[end] - heights[start])
            points.append(vertices[start] + share[:, None] * (vertices[end] - vertices[start]))
        yield np.concatenate(points)


def _hull_corners(points: Array) -> Array:
    """The extreme points in a few dozen directions, or none where the shape has no volume."""
    if len(points) < 4:
        return np.empty((0, 3))
    extent = np.maximum(np.ptp(points, axis=0), 1e-6)
    corners = points[np.unique(np.argmax(points / extent @ _DIRECTIONS.T, axis=0))].round(4)
    try:
        hull = ConvexHull(corners)
    except QhullError:
        return np.empty((0, 3))
    return corners[hull.vertices] if hull.volume > 1e-10 else np.empty((0, 3))
