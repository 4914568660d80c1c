"""Read a user's MJCF or URDF, mending what MuJoCo would refuse."""

import copy
import re
import xml.etree.ElementTree as ET
from collections.abc import Sequence
from pathlib import Path

import mujoco

from groundtrip.errors import GroundtripError

_UNDRAWN_GROUP = 3  # By MuJoCo's convention, for shapes that only collide.


def model_file(path: Path) -> Path:
    """`path` itself, or the one model in the folder that it names."""
    if not path.is_dir():
        return path
    models = sorted(path.glob("*.xml")) or sorted(path.glob("*.urdf"))
    robots = [model for model in models if not model.stem.startswith("scene")] or models
    namesakes = [model for model in robots if path.resolve().name.endswith(model.stem)]
    if len(robots) == 1 or len(namesakes) == 1:
        return (namesakes or robots)[0]
    contents = ", ".join(model.name for model in robots) or "no .xml or .urdf file"
    raise GroundtripError(f"The folder {path} holds {contents}. Pass --model with the one file that is the robot.")


def read_model(path: Path) -> mujoco.MjSpec:
    """A model's bodies, joints and shapes, without its keyframes and sensors."""
    spec = read_whole_model(path)
    for element in (*spec.keys, *spec.sensors):
        spec.delete(element)
    return spec


def read_whole_model(path: Path) -> mujoco.MjSpec:
    """A model in plain colors, without the meshes that cannot be found."""
    try:
        root = ET.parse(path).getroot()
        if root.tag == "robot":
            spec = _read_urdf(root, path.resolve().parent)
            _couple_mimics(spec, root)
        else:
            spec = mujoco.MjSpec.from_file(str(path.resolve()))
            folder = path.resolve().parent / spec.meshdir
            drop_meshes(spec, [mesh for mesh in spec.meshes if mesh.file and not (folder / mesh.file).is_file()])
        _drop_materials(spec)
        for number, joint in enumerate(spec.joints):
            joint.name = joint.name or f"joint_{number + 1}"
        spec.compiler.balanceinertia = True
        spec.compile()
    except (OSError, ValueError, ET.ParseError) as error:
        raise GroundtripError(f"Cannot read the model {path}: {error}. Pass an MJCF or URDF file.") from error
    return spec


def _drop_materials(spec: mujoco.MjSpec) -> None:
    for shape in (*spec.geoms, *spec.sites):
        material = spec.material(shape.material) if shape.material else None
        if material:
            shape.rgba = material.rgba
        shape.material = ""
    for element in (*spec.materials, *spec.textures):
        spec.delete(element)


def _couple_mimics(spec: mujoco.MjSpec, urdf: ET.Element) -> None:
    """Tie each joint that mimics another to it."""
    coupled = {equality.name1 for equality in spec.equalities}
    for joint in urdf.findall("joint"):
        mimic = joint.find("mimic")
        follower = joint.get("name", "")
        if mimic is None or follower in coupled or not spec.joint(follower):
            continue
        equality = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, objtype=mujoco.mjtObj.mjOBJ_JOINT)
        equality.name1, equality.name2 = follower, mimic.get("joint", "")
        equality.data[:5] = [float(mimic.get("offset", 0)), float(mimic.get("multiplier", 1)), 0, 0, 0]


def _read_urdf(root: ET.Element, folder: Path) -> mujoco.MjSpec:
    """With its visual shapes, unless MuJoCo cannot read them."""
    try:
        spec = mujoco.MjSpec.from_string(_mended_urdf(copy.deepcopy(root), folder, with_visuals=True))
        spec.compiler.balanceinertia = True
        spec.compile()
    except ValueError:
        return mujoco.MjSpec.from_string(_mended_urdf(root, folder, with_visuals=False))
    for body in spec.bodies:
        solids = [geom for geom in body.geoms if geom.contype or geom.conaffinity]
        for geom in solids if len(solids) < len(body.geoms) else ():
            geom.group = _UNDRAWN_GROUP
    return spec


def _mended_urdf(root: ET.Element, folder: Path, with_visuals: bool) -> str:
    for link in root.findall("link"):
        solid = link.find("collision") is not None
        for shape in link.findall("visual") + link.findall("collision"):
            mesh = shape.find("geometry/mesh")
            mesh_file = _find_mesh(mesh.get("filename", ""), folder) if mesh is not None else None
            if (shape.tag == "visual" and solid and not with_visuals) or (mesh is not None and not mesh_file):
                link.remove(shape)
                continue
            if not solid:
                shape.tag = "collision"  # A link with only visual shapes is as solid as it looks.
            if mesh is not None:
                mesh.set("filename", str(mesh_file))
    links = {link.get("name") for link in root.findall("link")}
    for parent in {element.get("link", "") for element in root.findall("joint/parent")} - links:
        root.insert(0, ET.Element("link", name=parent))
    for element in root.findall("transmission") + root.findall("mujoco"):
        root.remove(element)
    ET.SubElement(
        ET.SubElement(root, "mujoco"), "compiler", strippath="false", fusestatic="false", discardvisual="false"
    )
    return ET.tostring(root, encoding="unicode")


def _find_mesh(name: str, folder: Path) -> Path | None:
    """A `package://` path is looked for beside the URDF and in the folder above it."""
    parts = Path(re.sub(r"^\w+://", "", name)).parts
    tails = [Path(*parts[skip:]) for skip in range(len(parts))]
    places = (base / tail for tail in tails for base in (folder, folder.parent))
    return next((place for place in places if place.suffix.lower() in (".stl", ".obj") and place.is_file()), None)


def drop_meshes(spec: mujoco.MjSpec, meshes: Sequence[mujoco.MjsMesh]) -> None:
    names = {mesh.name or Path(mesh.file).stem for mesh in meshes}
    for element in (*(geom for geom in spec.geoms if geom.meshname in names), *meshes):
        spec.delete(element)
