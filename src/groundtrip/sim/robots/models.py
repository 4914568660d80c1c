"""Make a `Robot` from the built-in SO-101 or from a user's MJCF or URDF."""

import re
import xml.etree.ElementTree as ET
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from groundtrip.arrays import about_z
from groundtrip.data.episode import Command, Recording
from groundtrip.data.units import SO_JOINTS, grippers, joint_name
from groundtrip.errors import GroundtripError
from groundtrip.sim.render.shapes import mesh_of, simplified
from groundtrip.sim.robots.fingertips import add_fingertips
from groundtrip.sim.robots.robot import Robot

SIDES = ("left_", "right_")
FAR_APART = (0.0, -1.0, 0.0)  # Where the right arm stands unless the user says: out of the left one's reach.
_MOVING = (mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE)


def load_robot(
    channels: Sequence[str] = SO_JOINTS,
    model: Path | None = None,
    *,
    command: Command = "position",
    gains: Sequence[float] | None = None,
    base_offset: Sequence[float] | None = None,
    robot_type: str | None = None,
) -> Robot:
    """The robot whose joints `channels` name: by name where the names agree, and otherwise in order.

    With no `model`, it is the SO-100 if a dataset's `robot_type` says so, and otherwise the SO-101.
    `gains` are the kp and kv of position control, for a model that states none. Channels of a left and a
    right arm give two copies, the right one at `base_offset`: x, y, z in meters and an optional yaw in degrees.
    """
    if model is None and re.search("koch|omx", str(robot_type).lower()):  # They name their joints as an SO arm does.
        raise GroundtripError(
            f"The recording is of a {robot_type}, which is not built in. Pass --model with its MJCF or URDF."
        )
    built_in = "so100.xml" if re.search("so.?100", str(robot_type).lower()) else "so101.xml"
    spec = read_model(model) if model else mujoco.MjSpec.from_string((files(__package__) / built_in).read_text())
    names = [joint_name(channel) for channel in channels]
    sides = [side for side in SIDES if any(name.startswith(side) for name in names)]
    available = [joint.name for joint in spec.joints if joint.type in _MOVING]
    if not set(names) <= set(available):
        if len(sides) == 2 and len(names) > len(available):
            spec = _pair(spec, base_offset or FAR_APART)
            available = [joint.name for joint in spec.joints if joint.type in _MOVING]
        elif len(sides) == 1:
            names = [name.removeprefix(sides[0]) for name in names]
    joints = _match(names, available, builtin=model is None, numbered=all(name[-1:].isdigit() for name in names))
    try:
        jaws = [joints[j] for j in {*grippers(tuple(names)), *grippers(joints)}]
        return Robot(_standalone(spec, joints, jaws, command, gains), joints, command)
    except ValueError as error:
        raise GroundtripError(f"MuJoCo cannot build {model}: {error}. Correct the file.") from error


def robot_of(recording: Recording, model: Path | None = None, **options: Any) -> Robot:
    return load_robot(recording.names, model, command=recording.command, robot_type=recording.robot_type, **options)


def read_model(path: Path) -> mujoco.MjSpec:
    """A user's file, without the meshes and textures that cannot be found."""
    try:
        root = ET.parse(path).getroot()
        if root.tag == "robot":
            spec = mujoco.MjSpec.from_string(_mended_urdf(root, path.resolve().parent))
        else:
            spec = mujoco.MjSpec.from_file(str(path.resolve()))
            folder = path.resolve().parent / spec.meshdir
            _drop_meshes(spec, [m for m in spec.meshes if m.file and not (folder / m.file).is_file()])
        for geom in (*spec.geoms, *spec.sites):
            if material := geom.material and spec.material(geom.material):
                geom.rgba = material.rgba
            geom.material = ""
        for element in (*spec.materials, *spec.textures, *spec.keys, *spec.sensors):
            spec.delete(element)
        for number, joint in enumerate(spec.joints):
            joint.name = joint.name or f"joint_{number + 1}"
        spec.compiler.balanceinertia = True
        spec.compile()
    except (OSError, ValueError, ET.ParseError) as error:
        raise GroundtripError(f"Cannot read the model {path}: {error}. Pass an MJCF or URDF file.") from error
    return spec


def _mended_urdf(root: ET.Element, folder: Path) -> str:
    for link in root.findall("link"):
        solid = link.find("collision") is not None
        for shape in link.findall("visual") + link.findall("collision"):
            mesh = shape.find("geometry/mesh")
            found = _find_mesh(mesh.get("filename", ""), folder) if mesh is not None else None
            if (shape.tag == "visual" and solid) or (mesh is not None and not found):
                link.remove(shape)
                continue
            shape.tag = "collision"  # A link with only visual shapes is as solid as it looks.
            if mesh is not None:
                mesh.set("filename", str(found))
    links = {link.get("name") for link in root.findall("link")}
    for parent in {element.get("link", "") for element in root.findall("joint/parent")} - links:
        root.insert(0, ET.Element("link", name=parent))
    for element in root.findall("transmission") + root.findall("mujoco"):
        root.remove(element)
    ET.SubElement(ET.SubElement(root, "mujoco"), "compiler", strippath="false", fusestatic="false")
    return ET.tostring(root, encoding="unicode")


def _find_mesh(name: str, folder: Path) -> Path | None:
    """A `package://` path is looked for beside the URDF and in the folder above it."""
    parts = Path(re.sub(r"^\w+://", "", name)).parts
    tails = [Path(*parts[skip:]) for skip in range(len(parts))]
    places = (base / tail for tail in tails for base in (folder, folder.parent))
    return next((place for place in places if place.suffix.lower() in (".stl", ".obj") and place.is_file()), None)


def _drop_meshes(spec: mujoco.MjSpec, meshes: Sequence[mujoco.MjsMesh]) -> None:
    names = {mesh.name or Path(mesh.file).stem for mesh in meshes}
    for element in (*(geom for geom in spec.geoms if geom.meshname in names), *meshes):
        spec.delete(element)


def _inline_meshes(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """Replace each mesh file with a simplified copy in the spec itself, for drawing. Hidden hulls are dropped."""
    meshed = [geom for geom in spec.geoms if geom.type == mujoco.mjtGeom.mjGEOM_MESH]
    shown = [(geom.parent, model.geom(geom.name)) for geom in meshed if geom.group < 3]
    for geom in [geom for geom in spec.geoms if geom.group >= 3 and "pad_" not in geom.name and shown]:
        spec.delete(geom)
    _drop_meshes(spec, spec.meshes)
    for number, (body, geom) in enumerate(shown):
        vertices, faces = simplified(*mesh_of(model, geom.dataid[0]))
        mesh = spec.add_mesh(name=f"mesh{number}", uservert=vertices.round(4).ravel(), userface=faces.ravel())
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
        copy = body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=mesh.name, pos=geom.pos, quat=geom.quat)
        copy.contype, copy.conaffinity, copy.rgba = 0, 0, geom.rgba


def _pair(arm: mujoco.MjSpec, offset: Sequence[float]) -> mujoco.MjSpec:
    if len(offset) not in (3, 4) or not np.isfinite(offset).all():
        raise GroundtripError("--base-offset takes x,y,z in meters and an optional yaw in degrees: 0,-0.3,0.")
    quat = np.empty(4)
    mujoco.mju_mat2Quat(quat, about_z(np.radians(offset[3] if len(offset) == 4 else 0.0)).ravel())
    both = mujoco.MjSpec()
    both.compiler.degree = False
    both.attach(arm.copy(), prefix=SIDES[0], frame=both.worldbody.add_frame())
    both.attach(arm.copy(), prefix=SIDES[1], frame=both.worldbody.add_frame(pos=offset[:3], quat=quat))
    return both


def _match(names: list[str], available: list[str], builtin: bool, numbered: bool) -> tuple[str, ...]:
    def simple(name: str) -> str:
        return re.sub(r"[\W_]|joint", "", name.lower())

    by_name = {simple(joint): joint for joint in available}
    matched = [name if name in available else by_name.get(simple(name)) for name in names]
    if len(set(matched) - {None}) == len(names) and not (builtin and len(names) < len(available)):
        return tuple(str(joint) for joint in matched)
    in_order = all(joint in (None, other) for joint, other in zip(matched, available, strict=False))
    if len(names) == len(available) and in_order and (not builtin or (numbered and not any(matched))):
        return tuple(available)
    raise GroundtripError(
        f"The recording moves {names}, but {'the built-in arm' if builtin else 'the model'} has the joints "
        f"{available}. Pass --model with an MJCF or URDF whose joints have the recording's names or order."
    )


def _standalone(
    spec: mujoco.MjSpec, joints: tuple[str, ...], jaws: list[str], command: Command, gains: Sequence[float] | None
) -> str:
    """MJCF with a fixed base, the recorded joints alone, one actuator for each, and no outside files."""
    for number, geom in enumerate(spec.geoms):
        geom.name = geom.name or f"geom{number}"
    model = spec.compile()
    for body in spec.bodies[1:]:
        compiled = model.body(body.id)
        body.fullinertia = [np.nan] * 6
        body.mass, body.inertia, body.explicitinertial = compiled.mass[0], compiled.inertia, True
        body.ipos, body.iquat = compiled.ipos, compiled.iquat
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
    for jaw in jaws:
        add_fingertips(spec, model, jaw)
    _inline_meshes(spec, model)
    unused = [joint for joint in spec.joints if joint.name not in joints]
    extras = (*spec.actuators, *spec.equalities, *spec.tendons, *spec.pairs, *spec.excludes)
    for element in (*extras, *spec.worldbody.geoms, *unused):
        spec.delete(element)
    for name in joints:
        _add_actuator(spec, model, name, command, gains)
    spec.meshdir = ""
    spec.compile()
    return spec.to_xml()


def _add_actuator(
    spec: mujoco.MjSpec, model: mujoco.MjModel, name: str, command: Command, gains: Sequence[float] | None
) -> None:
    joint = model.joint(name)
    on_joint = (model.actuator_trnid[:, 0] == joint.id) & (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT)
    old = model.actuator(int(np.argmax(on_joint))) if on_joint.any() else None
    torque = model.jnt_actfrcrange[joint.id, 1]
    inertia = model.dof_M0[joint.dofadr[0]]
    kp, kv = 900 * inertia, 40 * inertia  # A loop of about 5 Hz, where nothing is stated.
    new = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    new.inheritrange, new.ctrlrange, new.gear = 0, [0, 0], [1, 0, 0, 0, 0, 0]
    if old is not None and old.biasprm[1] < 0:
        kp, kv = -old.biasprm[1] * old.gear[0] ** 2, -old.biasprm[2] * old.gear[0] ** 2
        torque = abs(old.forcerange[1] * old.gear[0]) or torque
        if command == "position" and old.gainprm[0] == -old.biasprm[1]:
            new.ctrlrange = old.ctrlrange
    elif old is not None:
        torque = abs((old.forcerange[1] or old.ctrlrange[1] * old.gainprm[0]) * old.gear[0]) or torque
    kp, kv = gains or (kp, kv)
    new.biastype, new.forcerange = mujoco.mjtBias.mjBIAS_AFFINE, [-torque, torque]
    new.gainprm[0] = kp if command == "position" else 1.0
    new.biasprm[:3] = [0, -kp, -kv] if command == "position" else [0, 0, 0]
