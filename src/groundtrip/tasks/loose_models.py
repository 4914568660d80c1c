"""Turn a rope, a cloth or a filled cup into an entity's MJCF."""

import xml.etree.ElementTree as ET
from collections.abc import Mapping, Sequence
from itertools import pairwise

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim import deformables, grains
from groundtrip.sim.deformables import FLEX
from groundtrip.sim.render.skins import skin_name
from groundtrip.sim.robots.outlines import HULL_GROUP
from groundtrip.sim.robots.robot import GRIP_FRICTION, ITEM, LINK, TABLE, make_graspable
from groundtrip.tasks.entities import ROOT
from groundtrip.tasks.entity_models import under_root

CORD = deformables.RopeMaterial(bending=2e-6)
STANDING_OUT = 1 / 9  # The share of a cloth's length that can stand out over an edge.
ROPE_VERTICES, ROPE_SPACING = (7, 21), 0.02
CLOTH_VERTICES = 5
ROPE_DENSITY, CLOTH_DENSITY = 600.0, 0.4  # Kilograms a cubic meter, and a square meter.
TUFT = 0.01  # The thickness of what fingers gather of a cloth.
CUP_MASS, GRAINS = 0.02, 12
GRAIN_COLOR = (0.45, 0.25, 0.15, 1.0)
_GEOM = mujoco.mjtGeom


def rope(size: Sequence[float]) -> mujoco.MjSpec:
    """A limp cord along x, from its length and its diameter."""
    length, diameter = size
    count = int(np.clip(2 * round(length / ROPE_SPACING / 2) + 1, *ROPE_VERTICES))
    points = np.outer(np.linspace(0, length, count), [1, 0, 0])
    return deformables.rope(points, ROPE_DENSITY * length * np.pi * diameter**2 / 4, diameter / 2, CORD)


def cloth(size: Sequence[float]) -> mujoco.MjSpec:
    x, y = np.meshgrid(*(np.linspace(0, side, CLOTH_VERTICES) for side in size[:2]))
    material = deformables.ClothMaterial(bending=(STANDING_OUT * max(size[:2])) ** 3)
    return deformables.cloth(np.dstack([x, y, 0 * x]), CLOTH_DENSITY * size[0] * size[1], material)


def cup(size: Sequence[float]) -> mujoco.MjSpec:
    """From its inner diameter and height, and the depth of its contents."""
    diameter, height, depth = size
    if depth > height or not 0.02 <= diameter <= 0.5:
        raise ValueError("a cup is 0.02 to 0.5 meters wide, and its contents are no deeper than it is high")
    return grains.at_rest(grains.filled_cup(diameter, height, depth, GRAINS, grains.GrainMaterial()))


def loose_entity(
    source: mujoco.MjSpec, matter: str, rgba: Sequence[float], cup_mass: float | None = None, tuft: float = TUFT
) -> tuple[str, Array]:
    """The MJCF, and the way from the point where it lies on the table to its middle."""
    if matter == "grains":
        return _cup_entity(source, rgba, cup_mass)
    return _rope_entity(source, rgba) if matter == "rope" else _cloth_entity(source, rgba, tuft)


def _rope_entity(source: mujoco.MjSpec, rgba: Sequence[float]) -> tuple[str, Array]:
    points, radius = _vertices(source), source.flexes[0].radius
    _add_tufts(source, len(points), _GEOM.mjGEOM_SPHERE, radius, 0.0)
    for first, second in pairwise(range(len(points))):
        half_length = np.linalg.norm(points[second] - points[first]) / 2
        _add_skin(source, (first, second), _GEOM.mjGEOM_CAPSULE, [radius, half_length, 0], rgba)
    _name_vertices(source, {"start": 0, "middle": len(points) // 2, "end": len(points) - 1})
    return _laid_down(source, points, on_its_side=True), np.array([0, 0, radius])


def _cloth_entity(source: mujoco.MjSpec, rgba: Sequence[float], tuft: float) -> tuple[str, Array]:
    """Fingers meet only a tuft on each vertex, which stands for the cloth that they would gather there."""
    points, radius = _vertices(source), source.flexes[0].radius
    grid = np.arange(len(points)).reshape(-1, np.isclose(points[:, 1], points[0, 1], atol=1e-4).sum())
    _add_tufts(source, len(points), _GEOM.mjGEOM_CAPSULE, tuft / 2, tuft / 2 - radius)
    source.flexes[0].contype = 0
    for cell in np.lib.stride_tricks.sliding_window_view(grid, (2, 2)).reshape(-1, 4).tolist():
        half_size = 0.54 * np.ptp(points[cell], axis=0)
        _add_skin(source, cell, _GEOM.mjGEOM_BOX, [*half_size[:2], radius], rgba)
    rows = {"right": 0, "": len(grid) // 2, "left": -1}
    columns = {"near": 0, "": grid.shape[1] // 2, "far": -1}
    names = {f"{x}_{y}".strip("_") or "middle": grid[rows[y], columns[x]] for x in columns for y in rows}
    _name_vertices(source, names)
    return _laid_down(source, points, on_its_side=False), np.array([0, 0, radius])


def _cup_entity(source: mujoco.MjSpec, rgba: Sequence[float], mass: float | None) -> tuple[str, Array]:
    vessel = source.body("cup")
    floor, wall, *_ = vessel.geoms
    bottom, top = floor.pos[2] - floor.size[1], wall.pos[2] + wall.size[2]
    centre = np.array([0, 0, (bottom + top) / 2])
    vessel.name = ROOT
    for number, geom in enumerate(vessel.geoms):
        geom.name, geom.pos, geom.rgba = f".geom{number}", geom.pos - centre, rgba
        geom.mass = (mass or CUP_MASS) / len(vessel.geoms)
        make_graspable(geom)
    for grain in source.bodies[2:]:
        [geom], [joint] = grain.geoms, grain.joints
        grain.pos -= centre
        grain.name = geom.name = joint.name = f".{grain.name}"
        geom.contype, geom.conaffinity, geom.rgba = ITEM, TABLE | ITEM, GRAIN_COLOR
    source.compile()
    return str(source.to_xml()), centre - [0, 0, bottom]


def _vertices(spec: mujoco.MjSpec) -> Array:
    return np.array([spec.body(name).pos for name in spec.flexes[0].vertbody])


def _add_tufts(spec: mujoco.MjSpec, count: int, kind: mujoco.mjtGeom, radius: float, raised: float) -> None:
    for number in range(count):
        tuft = spec.body(f"{FLEX}_{number}").add_geom(name=f".tuft{number}", size=[radius] * 3, pos=[0, 0, raised])
        tuft.type = kind
        tuft.contype, tuft.conaffinity, tuft.group, tuft.priority = 0, LINK, HULL_GROUP, 3
        tuft.friction[0], tuft.solref = GRIP_FRICTION, [0.01, 1]
        tuft.solimp[:2] = 0.9999  # A vertex is so light that fingers would close right through a softer one.


def _add_skin(
    spec: mujoco.MjSpec, vertices: Sequence[int], kind: mujoco.mjtGeom, size: Sequence[float], rgba: Sequence[float]
) -> None:
    body = spec.body(f"{FLEX}_{vertices[0]}")
    body.add_geom(name=skin_name(*vertices), type=kind, size=size, rgba=rgba, contype=0, conaffinity=0)


def _name_vertices(spec: mujoco.MjSpec, names: Mapping[str, int]) -> None:
    for name, number in names.items():
        spec.body(f"{FLEX}_{number}").add_site(name=name)


def _laid_down(source: mujoco.MjSpec, points: Array, on_its_side: bool) -> str:
    """A fitted rope curls upward, so it is turned to curl along the table."""
    source.compile()
    document = ET.fromstring(source.to_xml())
    bodies = {body.get("name"): body for body in document.iter("body")}
    placed = points - (points.min(axis=0) + points.max(axis=0)) / 2
    for name, point in zip(source.flexes[0].vertbody, placed[:, [0, 2, 1]] if on_its_side else placed, strict=True):
        bodies[name].set("pos", " ".join(map(str, point)))
    spec = under_root(mujoco.MjSpec.from_string(ET.tostring(document, encoding="unicode")), np.zeros(3))
    deformables.allow_flexes(spec)
    spec.compile()
    return str(spec.to_xml())
