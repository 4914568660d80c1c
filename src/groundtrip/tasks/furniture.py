"""A drawer, a door and a lid of given sizes. Each has a `handle` on a `joint`, which begins by moving toward -x."""

from collections.abc import Sequence

import mujoco
import numpy as np

STAND_OFF, PANEL = 0.035, 0.003  # From a knob to its panel, and half of a panel's thickness.
FRICTION, DAMPING, MASS = 0.4, 2.0, 0.1  # At the handle: newtons, newton seconds a meter, and kilograms.
WOOD, METAL = (0.75, 0.6, 0.42, 1.0), (0.25, 0.25, 0.28, 1.0)
_GEOM, _JOINT = mujoco.mjtGeom, mujoco.mjtJoint


def drawer(size: Sequence[float]) -> mujoco.MjSpec:
    """A front of that width and height, behind a knob of that diameter. Its origin lies under the knob."""
    spec, body = _with_knob(size, aside=0.0)
    _add_joint(body, _JOINT.mjJNT_SLIDE, [-1, 0, 0], [0, 0, 0], (-1, 1), lever=1.0)
    return spec


def door(size: Sequence[float], hinge: str) -> mujoco.MjSpec:
    """Like a drawer. Its width runs from the knob to the hinge, which is on the "left" or on the "right"."""
    side = 1 if hinge == "left" else -1
    spec, body = _with_knob(size, aside=side * size[0] / 2)
    _add_joint(body, _JOINT.mjJNT_HINGE, [0, 0, -side], [0, side * size[0], 0], (-np.pi, np.pi), lever=size[0])
    return spec


def lid(size: Sequence[float]) -> mujoco.MjSpec:
    """From its depth, its width and the height of its open edge. Closed, it is at 0 with that edge on the origin."""
    depth, width, edge = size
    if edge > depth:
        raise ValueError("a lid's open edge cannot be higher than the lid is deep")
    angle, spec = float(np.arcsin(edge / depth)), _in_radians()
    body = spec.worldbody.add_body(name="panel", pos=[depth, 0, PANEL], euler=[0, angle, 0], gravcomp=1)
    for name, middle, half in (("board", 0.45, 0.45), ("handle", 0.95, 0.05)):
        geom = body.add_geom(name=name, type=_GEOM.mjGEOM_BOX, size=[half * depth, width / 2, PANEL], rgba=METAL)
        geom.pos, geom.mass = [-middle * depth, 0, 0], 2 * half * MASS
    _add_joint(body, _JOINT.mjJNT_HINGE, [0, 1, 0], [0, 0, 0], (0, 0.75 * np.pi), lever=depth).ref = angle
    return spec


def _in_radians() -> mujoco.MjSpec:
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    return spec


def _with_knob(size: Sequence[float], aside: float) -> tuple[mujoco.MjSpec, mujoco.MjsBody]:
    width, height, knob = size
    spec, behind = _in_radians(), STAND_OFF + knob / 2
    body = spec.worldbody.add_body(name="panel", pos=[0, 0, height / 2])
    board = body.add_geom(name="board", type=_GEOM.mjGEOM_BOX, size=[PANEL, width / 2, height / 2], mass=MASS)
    board.pos, board.rgba = [behind, aside, 0], WOOD
    handle = body.add_geom(name="handle", type=_GEOM.mjGEOM_CYLINDER, mass=MASS / 10, rgba=METAL)
    handle.size = [knob / 2, min(knob, height / 2), 0]
    stem = body.add_geom(name="stem", type=_GEOM.mjGEOM_CAPSULE, contype=0, conaffinity=0, mass=0, rgba=METAL)
    stem.size, stem.fromto = [PANEL] * 3, [0, 0, 0, behind, 0, 0]
    return spec, body


def _add_joint(
    body: mujoco.MjsBody,
    kind: mujoco.mjtJoint,
    axis: Sequence[float],
    anchor: Sequence[float],
    limits: Sequence[float],
    lever: float,
) -> mujoco.MjsJoint:
    joint = body.add_joint(name="joint", type=kind, axis=axis, pos=anchor, range=limits)
    joint.frictionloss, joint.damping[0] = FRICTION * lever, DAMPING * lever**2
    return joint
