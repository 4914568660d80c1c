"""Edit a model into MJCF that needs no other file and has one actuator for each channel."""

import xml.etree.ElementTree as ET
from collections.abc import Mapping, Sequence
from dataclasses import replace

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Command
from groundtrip.sim.robots.effectors import TOOL
from groundtrip.sim.robots.linkages import followers_of
from groundtrip.sim.robots.loading import actuators
from groundtrip.sim.robots.loading.channels import driven_joints, joints_of_actuator, side_of
from groundtrip.sim.robots.loading.declarations import Declared, mark_effectors
from groundtrip.sim.robots.loading.fingertips import Hand, add_fingertips
from groundtrip.sim.robots.loading.meshes import inline_meshes

_OBJECT = mujoco.mjtObj


def take_keyframe(spec: mujoco.MjSpec) -> dict[str, Array]:
    """Each joint's position in the keyframe named "home", or else the first. The keyframes leave the model."""
    if not spec.keys:
        return {}
    model = spec.compile()
    qpos = model.key_qpos[max(mujoco.mj_name2id(model, _OBJECT.mjOBJ_KEY, "home"), 0)]
    for key in spec.keys:
        spec.delete(key)
    names = [model.joint(joint).name for joint in range(model.njnt)]
    return dict(zip(names, np.split(qpos.copy(), model.jnt_qposadr[1:]), strict=True))


def standalone_xml(
    spec: mujoco.MjSpec,
    joints: tuple[str, ...],
    declared: Declared,
    home: Mapping[str, Array],
    command: Command,
    gains: Sequence[float] | None,
) -> str:
    """Motors that no channel drives are locked. All else that belongs to the robot stays."""
    for number, geom in enumerate(spec.geoms):
        geom.name = geom.name or f"geom{number}"
    model = spec.compile()
    driven = [model.joint(name).id for name in joints]
    jaws = [model.joint(name).id for name in declared.grippers]
    _freeze_inertias(spec, model)
    hands = _add_hands(spec, model, declared.grippers, driven)
    mark_effectors(spec, model, declared.sites, [joint for joint in driven if joint not in jaws], jaws)
    inline_meshes(spec, model, {body: axis for hand in hands for body, axis in hand.finger_axes.items()})
    _replace_actuators(spec, model, driven, hands, command, gains)
    for element in (*spec.pairs, *spec.worldbody.geoms):
        spec.delete(element)
    _lock(spec, model, _undriven(model, driven))
    _drop_orphaned_sensors(spec)
    spec.meshdir = ""
    model = spec.compile()
    if home:
        spec.add_key(name="home", qpos=_home_qpos(model, home, hands))
        spec.compile()
    root = ET.fromstring(spec.to_xml())
    for hand in hands:
        _open_upward(root, model, hand)
    return ET.tostring(root, encoding="unicode") + "\n"


def _freeze_inertias(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """State each body's inertia, so that it stays as it is when shapes change."""
    for body in spec.bodies[1:]:
        compiled = model.body(body.id)
        body.fullinertia = [np.nan] * 6
        body.explicitinertial = True
        body.mass, body.inertia = compiled.mass[0], compiled.inertia
        body.ipos, body.iquat = compiled.ipos, compiled.iquat
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO


def _add_hands(spec: mujoco.MjSpec, model: mujoco.MjModel, jaws: Sequence[str], driven: list[int]) -> list[Hand]:
    prefixes = [side_of(jaw) for jaw in jaws]
    if len(jaws) == 1 and not spec.site(prefixes[0] + TOOL):
        prefixes = [""]
    elif len(set(prefixes)) < len(jaws):
        prefixes = [f"arm{number}_" for number in range(len(jaws))]
    hands = [add_fingertips(spec, model, jaw, prefix, driven) for jaw, prefix in zip(jaws, prefixes, strict=True)]
    return [hand for hand in hands if hand]


def _replace_actuators(
    spec: mujoco.MjSpec,
    model: mujoco.MjModel,
    driven: list[int],
    hands: Sequence[Hand],
    command: Command,
    gains: Sequence[float] | None,
) -> None:
    motors = {joint: actuators.motor_of(model, joint, driven) for joint in driven}
    centring = {model.joint(hand.joint).id: hand for hand in hands if hand.centring}
    for joint, motor in motors.items():
        if joint in centring:
            slides = model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE
            motors[joint] = actuators.gripping(motor, centring[joint], slides)
            actuators.steady_gripper(spec, model, joint, motors[joint], driven)
        elif gains:
            motors[joint] = replace(motor, kp=gains[0], kv=gains[1], gearing=0.0)
    if command == "position":
        actuators.compensate_gravity(spec, model, motors)
    for actuator in spec.actuators:
        spec.delete(actuator)
    for joint, motor in motors.items():
        actuators.add_actuator(spec, model.joint(joint).name, motor, command)
    renamed = {motor.actuator: model.joint(joint).name for joint, motor in motors.items()}
    for sensor in spec.sensors:
        if sensor.objtype == _OBJECT.mjOBJ_ACTUATOR:
            sensor.objname = renamed.get(sensor.objname, sensor.objname)


def _undriven(model: mujoco.MjModel, driven: list[int]) -> set[int]:
    """The motors that no channel drives, with their followers."""
    motors = {model.joint(name).id for name in driven_joints(model)}
    motors |= {joint for actuator in range(model.nu) for joint in joints_of_actuator(model, actuator)}
    moving = set(driven).union(*(followers_of(model, joint, driven) for joint in driven))
    idle = motors - moving
    return idle.union(*(followers_of(model, joint, driven) for joint in idle))


def _lock(spec: mujoco.MjSpec, model: mujoco.MjModel, joints: set[int]) -> None:
    """Delete joints, and the tendons and equalities that act on them."""
    names = {model.joint(joint).name for joint in joints}
    bodies = {model.body(model.jnt_bodyid[joint]).name for joint in joints}
    tendons = []
    for number, tendon in enumerate(spec.tendons):
        wraps = model.tendon_adr[number] + np.arange(model.tendon_num[number])
        if joints & set(model.wrap_objid[wraps][model.wrap_type[wraps] == mujoco.mjtWrap.mjWRAP_JOINT]):
            tendons.append(tendon)
    gone = {mujoco.mjtEq.mjEQ_JOINT: names, mujoco.mjtEq.mjEQ_TENDON: {tendon.name for tendon in tendons}}
    equalities = [e for e in spec.equalities if {e.name1, e.name2} & (gone.get(e.type, bodies) - {""})]
    for element in (*equalities, *tendons, *map(spec.joint, sorted(names))):
        spec.delete(element)


def _drop_orphaned_sensors(spec: mujoco.MjSpec) -> None:
    finders = {
        _OBJECT.mjOBJ_JOINT: spec.joint,
        _OBJECT.mjOBJ_TENDON: spec.tendon,
        _OBJECT.mjOBJ_ACTUATOR: spec.actuator,
        _OBJECT.mjOBJ_GEOM: spec.geom,
    }
    for sensor in spec.sensors:
        references = ((sensor.objtype, sensor.objname), (sensor.reftype, sensor.refname))
        if any(kind in finders and finders[kind](name) is None for kind, name in references):
            spec.delete(sensor)


def _home_qpos(model: mujoco.MjModel, home: Mapping[str, Array], hands: Sequence[Hand]) -> Array:
    qpos = np.concatenate([home[model.joint(joint).name] for joint in range(model.njnt)])
    for hand in hands:
        address = model.joint(hand.joint).qposadr[0]
        low, high = sorted((hand.closed, hand.open))
        value = np.clip(qpos[address], low, high)
        qpos[address] = value * np.sign(hand.open - hand.closed)
    return qpos


def _open_upward(root: ET.Element, model: mujoco.MjModel, hand: Hand) -> None:
    """Make a gripper's joint begin where the fingers meet and grow as they open, reversing it if need be."""
    joint = model.joint(hand.joint)
    [element] = [element for element in root.iter("joint") if element.get("name") == hand.joint]
    sign = np.sign(hand.open - hand.closed)
    _write(element, "range", sign * np.array([hand.closed, hand.open]))
    if sign > 0:
        return
    _write(element, "axis", -joint.axis)
    _write(element, "ref", -joint.qpos0)
    _write(element, "springref", -joint.qpos_spring)
    for wrap in root.findall("tendon/fixed/joint"):
        if wrap.get("joint") == hand.joint:
            _write(wrap, "coef", -np.array([float(wrap.get("coef", 1))]))
    for number, equality in enumerate(root.findall("equality/*")):
        if equality.tag == "joint" and hand.joint == equality.get("joint1"):
            _write(equality, "polycoef", -model.eq_data[number, :5])
        elif equality.tag == "joint" and hand.joint == equality.get("joint2"):
            _write(equality, "polycoef", model.eq_data[number, :5] * [1, -1, 1, -1, 1])
    for actuator in root.findall("actuator/*"):
        if actuator.get("name") == hand.joint:
            _write(actuator, "ctrlrange", -model.actuator(hand.joint).ctrlrange[::-1])


def _write(element: ET.Element, attribute: str, values: Array) -> None:
    element.set(attribute, " ".join(f"{value + 0.0:.9g}" for value in values))
