"""A task file's entities as the stand-in really has them: with hidden values, and physics that the twin lacks."""

from dataclasses import replace
from itertools import combinations

import mujoco
import numpy as np

from groundtrip.sim.robots.outlines import HULL_GROUP
from groundtrip.sim.robots.robot import LINK, TABLE
from groundtrip.tasks.entities import ROOT, Entity

_GEOM, _JOINT = mujoco.mjtGeom, mujoco.mjtJoint
FOOT = 0.002


def really(entity: Entity, rng: np.random.Generator, pushed: bool, machined: bool) -> Entity:
    change = {"rope": _as_chain, "cloth": _as_net, "grains": _with_beans}.get(entity.matter)
    spec = change(entity, rng) if change else _uneven(entity, rng, pushed, machined)
    spec.compile()
    return replace(entity, xml=spec.to_xml())


def _uneven(entity: Entity, rng: np.random.Generator, pushed: bool, machined: bool) -> mujoco.MjSpec:
    """Its size, weight and balance are off, and its joints are stiffer or looser. A pushed thing has three feet.

    A thing that is machined to fit an opening is true to its size.
    """
    spec, half_size = mujoco.MjSpec.from_string(entity.xml), entity.part().half_size
    root, heavier = spec.body(ROOT), rng.uniform(0.6, 1.8)
    for body in spec.bodies[1:]:
        body.mass, body.inertia = heavier * body.mass, heavier * body.inertia
    for joint in spec.joints:
        joint.frictionloss, joint.damping = (
            rng.uniform(0.6, 3) * joint.frictionloss,
            rng.uniform(0.5, 2) * joint.damping,
        )
    if entity.fixed or len(spec.geoms) > 1 or spec.meshes:
        return spec
    [geom] = spec.geoms
    geom.size[: 2 if geom.type == _GEOM.mjGEOM_BOX else 1] *= 1.0 if machined else rng.uniform(0.95, 1.05)
    root.ipos = root.ipos + rng.uniform(-0.15, 0.15, 3) * half_size
    for turn in rng.uniform(0, 7) + 2 * np.pi * np.arange(3 if pushed else 0) / 3:
        place = [*0.8 * half_size[:2] * [np.cos(turn), np.sin(turn)], 0.9 * FOOT - half_size[2]]
        root.add_geom(name=f".foot{turn:.2f}", size=[FOOT] * 3, pos=place, group=HULL_GROUP, mass=0)
    return spec


def _vertex(parent: mujoco.MjsBody, drawn: mujoco.MjsBody, **placing: object) -> mujoco.MjsBody:
    """A body with the name, the sites and the shapes of one of the task file's vertices."""
    body = parent.add_body(name=drawn.name, **placing)
    for geom in drawn.geoms:
        own = body.add_geom(name=geom.name, type=geom.type, size=geom.size, pos=geom.pos, rgba=geom.rgba, mass=0)
        own.contype, own.conaffinity, own.group = 0, geom.conaffinity, geom.group
        own.priority, own.solref, own.solimp = geom.priority, geom.solref, geom.solimp
    for site in drawn.sites:
        body.add_site(name=site.name)
    return body


def _add_slides(body: mujoco.MjsBody, damping: float) -> None:
    for axis in np.eye(3):
        body.add_joint(type=_JOINT.mjJNT_SLIDE, axis=axis).damping[0] = damping


def _as_chain(entity: Entity, rng: np.random.Generator) -> mujoco.MjSpec:
    """Rigid links on sprung ball joints with dry friction, in place of an elastic rod."""
    drawn, spec = mujoco.MjSpec.from_string(entity.xml), mujoco.MjSpec()
    points, radius = entity.loose_points, drawn.flexes[0].radius
    links = np.diff(points, axis=0)
    mass, length = rng.uniform(0.6, 1.8) * entity.model.body_mass.sum() / len(links), np.linalg.norm(links[0])
    droop = 9.81 * mass * length  # About the torque of one link's weight.
    stiffness, sticking, friction = droop * rng.uniform(0.1, 0.5), droop * rng.uniform(0.02, 0.1), rng.uniform(0.3, 0.8)
    body = spec.worldbody.add_body(name=ROOT)
    for number, name in enumerate(entity.loose_bodies):
        body = _vertex(body, drawn.body(name), pos=links[number - 1] if number else points[0])
        if number == len(links):
            break
        if number == 0:
            _add_slides(body, 0.0)
        ball = body.add_joint(type=_JOINT.mjJNT_BALL, armature=2 * mass * length**2)
        ball.damping[0] = 0.02 * stiffness
        ball.stiffness[0], ball.frictionloss = (stiffness, sticking) if number else (0.0, 0.0)
        link = body.add_geom(name=f".link{number}", type=_GEOM.mjGEOM_CAPSULE, size=[radius] * 3, mass=mass)
        link.fromto, link.group, link.priority = [0, 0, 0, *links[number]], HULL_GROUP, 3
        link.contype, link.conaffinity, link.friction[0] = 0, TABLE | LINK, friction
        link.solref, link.solimp[:2] = [0.01, 1], 0.999
    return spec


def _as_net(entity: Entity, rng: np.random.Generator) -> mujoco.MjSpec:
    """Beads on threads that go slack, with weak springs across, in place of an elastic shell."""
    drawn, spec, points = mujoco.MjSpec.from_string(entity.xml), mujoco.MjSpec(), entity.loose_points
    mass, friction = rng.uniform(0.6, 1.8) * entity.model.body_mass.sum() / len(points), rng.uniform(0.4, 0.9)
    root, radius = spec.worldbody.add_body(name=ROOT), drawn.flexes[0].radius
    for number, name in enumerate(entity.loose_bodies):
        body = _vertex(root, drawn.body(name), pos=points[number])
        _add_slides(body, 2 * mass)
        body.add_site(name=f".knot{number}")
        bead = body.add_geom(name=f".bead{number}", size=[radius] * 3, mass=mass, group=HULL_GROUP, priority=3)
        bead.contype, bead.conaffinity, bead.friction[0], bead.solref = 0, TABLE, friction, [0.01, 1]
    columns = np.isclose(points[:, 1], points[0, 1], atol=1e-4).sum()
    springs = {1: rng.uniform(4, 10), 2: rng.uniform(1, 3), 4: rng.uniform(0.05, 0.3)}  # In weights over lengths.
    for first, second in combinations(range(len(points)), 2):
        apart = int(np.square(np.subtract(divmod(first, columns), divmod(second, columns))).sum())
        if apart in springs:
            length = float(np.linalg.norm(points[first] - points[second]))
            thread = spec.add_tendon(limited=apart == 1, range=[0, length], solref_limit=[0.01, 1])
            thread.stiffness[0] = springs[apart] * 9.81 * mass / length
            thread.wrap_site(f".knot{first}")
            thread.wrap_site(f".knot{second}")
    return spec


def _with_beans(entity: Entity, rng: np.random.Generator) -> mujoco.MjSpec:
    """Long beans that roll freely, in place of balls that resist rolling."""
    spec, friction = mujoco.MjSpec.from_string(entity.xml), rng.uniform(0.2, 0.6)
    for name in entity.loose_bodies:
        bean = spec.geom(name)
        bean.type, bean.size = _GEOM.mjGEOM_CAPSULE, bean.size[0] * np.array([0.7, 0.3, 0])
        bean.quat, bean.condim, bean.friction[0] = rng.normal(size=4), 3, friction
        spec.joint(name).damping[0] = 1e-7
    return spec
