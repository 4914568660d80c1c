"""Turn a shape or a model file into an entity's self-contained MJCF."""

import xml.etree.ElementTree as ET
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.errors import GroundtripError
from groundtrip.sim.robots.loading.files import read_model
from groundtrip.sim.robots.loading.meshes import inline_meshes
from groundtrip.sim.robots.outlines import geom_points, is_solid
from groundtrip.tasks.entities import ROOT

WALL = 0.002
LARGEST = 2.0
_GEOM = mujoco.mjtGeom


def box(size: Sequence[float]) -> mujoco.MjSpec:
    return _one_geom(_GEOM.mjGEOM_BOX, np.array(size) / 2)


def cylinder(size: Sequence[float]) -> mujoco.MjSpec:
    """From its diameter and its height."""
    return _one_geom(_GEOM.mjGEOM_CYLINDER, np.append(size, 0) / 2)


def sphere(diameter: float) -> mujoco.MjSpec:
    return _one_geom(_GEOM.mjGEOM_SPHERE, np.array([diameter / 2, 0, 0]))


def open_box(inside: Sequence[float]) -> mujoco.MjSpec:
    half = np.array(inside) / 2
    spec = mujoco.MjSpec()
    spec.worldbody.add_geom(type=_GEOM.mjGEOM_BOX, size=[*half[:2] + WALL, WALL], pos=[0, 0, WALL])
    for axis, side in ((0, -1), (0, 1), (1, -1), (1, 1)):
        size = half + np.array([WALL, WALL, 0])
        size[axis] = WALL / 2
        centre = np.array([0.0, 0.0, 2 * WALL + half[2]])
        centre[axis] = side * (half[axis] + WALL / 2)
        spec.worldbody.add_geom(type=_GEOM.mjGEOM_BOX, size=size, pos=centre)
    return spec


def _one_geom(kind: mujoco.mjtGeom, size: Array) -> mujoco.MjSpec:
    spec = mujoco.MjSpec()
    spec.worldbody.add_geom(type=kind, size=size)
    return spec


def from_file(path: Path, scale: float) -> mujoco.MjSpec:
    """An MJCF or URDF, the folder of a fitted or scanned object, or a mesh in `scale` meters a unit."""
    if not path.exists():
        raise GroundtripError(f"The model {path} does not exist. Give its path from the task file's folder.")
    if path.is_dir():
        with storage.opened(path, _kind_of(path)) as stored:
            if stored.get("summary", {}).get("kind") == "bench":
                raise GroundtripError(f"{path} holds a bench's scan, which is no object. Pass it as --scan.")
            return read_model(path / "object.xml")
    if path.suffix.lower() not in (".stl", ".obj"):
        return read_model(path)
    spec = mujoco.MjSpec()
    spec.add_mesh(name="mesh", file=str(path.resolve()), scale=[scale] * 3)
    spec.worldbody.add_geom(type=_GEOM.mjGEOM_MESH, meshname="mesh")
    return spec


def fit_of(path: Path) -> dict[str, Any] | None:
    """What a fitted object's folder holds of its parameters."""
    if not path.is_dir():
        return None
    with storage.opened(path, _kind_of(path)) as stored:
        return dict(stored["fit"]) if "fit" in stored else None


def _kind_of(folder: Path) -> str:
    return "scan" if storage.kind_of(folder) == "scan" else "object"


def standalone(
    source: mujoco.MjSpec, mass: float | None, rgba: Sequence[float] | None, fixed: bool
) -> tuple[str, Array]:
    """The MJCF, and the way from the point where it stands on the table to its centre.

    A fixed model keeps its own origin and height. Anything else is centred, and set down on the table.
    Raises a ValueError that says what is wrong with the model.
    """
    if source.flexes:
        raise ValueError("it is deformable; use the shape rope or cloth, or the folder that fit-object wrote")
    if sum(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in source.joints) > 1:
        raise ValueError("it has several free bodies, which each need a file and an entity of their own")
    _strip(source)
    low, high = _bounds(source.compile())
    if not 0.001 <= (high - low).max() <= LARGEST:
        raise ValueError(f"it measures {np.round(high - low, 4).tolist()} meters; for millimeters, set scale = 0.001")
    centre = (low + high) / 2
    spec = under_root(source, centre)
    if rgba is not None:
        for geom in spec.geoms:
            geom.rgba = rgba
    model = spec.compile()
    if model.body_mass.sum() <= 0 and (mass is not None or not fixed):
        raise ValueError("none of its bodies or shapes has a mass")
    _state_inertias(spec, model, mass)
    inline_meshes(spec, model, {})
    spec.meshdir = ""
    spec.compile()
    origin = centre - [0, 0, min(low[2], 0.0)] if fixed else np.array([0, 0, centre[2] - low[2]])
    return spec.to_xml(), origin


def under_root(source: mujoco.MjSpec, centre: Array) -> mujoco.MjSpec:
    """A copy with all of its world moved into one body, whose origin is at `centre`."""
    document = ET.fromstring(source.to_xml())
    world = document.find("worldbody")
    assert world is not None
    for option in document.findall("option"):  # The scene has its own.
        document.remove(option)
    contents = list(world)
    world.clear()
    ET.SubElement(ET.SubElement(world, "body", name=ROOT), "frame", pos=" ".join(map(str, -centre))).extend(contents)
    spec = mujoco.MjSpec.from_string(ET.tostring(document, encoding="unicode"))
    spec.modelfiledir = source.modelfiledir
    return spec


def _strip(spec: mujoco.MjSpec) -> None:
    """Take out what belongs to a scene and not to a thing in it, and name what has no name."""
    floors = [geom for geom in spec.geoms if geom.type == _GEOM.mjGEOM_PLANE]
    free_joints = [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]
    for element in (*spec.actuators, *spec.pairs, *spec.excludes, *spec.lights, *spec.cameras, *floors, *free_joints):
        spec.delete(element)
    for number, geom in enumerate(spec.geoms):
        geom.name = geom.name or f".geom{number}"
    for number, body in enumerate(spec.bodies[1:]):
        body.name = body.name or f".body{number}"
        body.mocap = False


def _bounds(model: mujoco.MjModel) -> tuple[Array, Array]:
    solids = [geom for geom in range(model.ngeom) if is_solid(model, geom)]
    if not solids:
        raise ValueError("it has no shape that collides, or its mesh files are missing")
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    points = geom_points(model, data, solids)
    return points.min(axis=0), points.max(axis=0)


def _state_inertias(spec: mujoco.MjSpec, model: mujoco.MjModel, mass: float | None) -> None:
    """Write down each body's inertia, scaled to the whole's `mass`, so that it outlasts the change of meshes."""
    factor = 1.0 if mass is None else mass / model.body_mass.sum()
    for body in spec.bodies[1:]:
        compiled = model.body(body.name)
        body.explicitinertial = True
        body.fullinertia = [np.nan] * 6
        body.mass = factor * compiled.mass[0]
        body.inertia = factor * compiled.inertia
        body.ipos = compiled.ipos
        body.iquat = compiled.iquat
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
