"""The model of a container that the cameras showed."""

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array
from groundtrip.sim.robots.outlines import HULL_GROUP
from groundtrip.sim.robots.robot import make_support
from groundtrip.sim.seen import SeenContainer

FLOOR = 0.002  # The height of its floor above the table.
WALL = 0.002
DRAWN_SIDES, SOLID_SIDES = 32, 12  # Of a round one.
_GEOM = mujoco.mjtGeom


def add_container(spec: mujoco.MjSpec, number: int, container: SeenContainer, item_contacts: int) -> None:
    """Add a movable body whose origin lies on the table. Only geoms of the `item_contacts` classes feel its floor."""
    name = f"wall.{number}"
    body = spec.worldbody.add_body(name=name, mocap=True)
    _add_floor(body, name, container, item_contacts)
    _add_solid_walls(body, name, container)
    base, rim = _rings(container, DRAWN_SIDES, 0.0)
    inner_base, inner_rim = _rings(container, DRAWN_SIDES, WALL)
    corners = np.arange(len(rim) + 1) % len(rim)
    # Each side of a box is a geom of its own, so that it can have its own color.
    sides = [corners[k : k + 2] for k in range(4)] if container.shape == "box" else [corners]
    for k, side in enumerate(sides):
        _add_strips(spec, body, f"{name}.outside{k}", [base[side], rim[side], (rim[side] + inner_rim[side]) / 2])
        inside = [(rim[side] + inner_rim[side]) / 2, inner_rim[side], inner_base[side]]
        _add_strips(spec, body, f"{name}.inside{k}", inside)


def surfaces_of(number: int) -> list[str]:
    """The names of the geoms that a container of any shape may show."""
    return [f"wall.{number}.floor", *(f"wall.{number}.{side}{k}" for side in ("outside", "inside") for k in range(4))]


def _rings(container: SeenContainer, sides: int, inset: float) -> tuple[Array, Array]:
    """The corners of its base and of its rim, counterclockwise from above."""
    if container.shape == "box":
        outline = np.array([[1.0, -1.0], [1.0, 1.0], [-1.0, 1.0], [-1.0, -1.0]])
    else:
        turn = np.linspace(0, 2 * np.pi, sides, endpoint=False)
        outline = np.column_stack([np.cos(turn), np.sin(turn)])
    half, height = container.size_m[:2] / 2, container.size_m[2]
    base = np.column_stack([outline * (container.taper * half - inset), np.zeros(len(outline))])
    rim = np.column_stack([outline * (half - inset), np.full(len(outline), height)])
    return base, rim


def _add_floor(body: mujoco.MjsBody, name: str, container: SeenContainer, item_contacts: int) -> None:
    """A dead landing: how things tumble inside is not the policy's doing. It is thick, so that none falls through."""
    half = container.taper * container.size_m[:2] / 2 - WALL / 2
    kind = _GEOM.mjGEOM_BOX if container.shape == "box" else _GEOM.mjGEOM_CYLINDER
    size = [*half, FLOOR / 2] if container.shape == "box" else [half[0], FLOOR / 2, 0]
    body.add_geom(name=f"{name}.floor", type=kind, size=size, pos=[0, 0, FLOOR / 2], contype=0, conaffinity=0)
    landing = body.add_geom(name=f"{name}.landing", type=_GEOM.mjGEOM_BOX, size=[*half, 0.01], group=HULL_GROUP)
    landing.pos = [0, 0, FLOOR - 0.01]
    make_support(landing)
    landing.contype, landing.condim, landing.friction = item_contacts, 6, [1.0, 0.02, 0.02]


def _add_solid_walls(body: mujoco.MjsBody, name: str, container: SeenContainer) -> None:
    base, rim = _rings(container, SOLID_SIDES, WALL / 2)
    for k in range(len(rim)):
        foot, top = (base[k - 1] + base[k]) / 2, (rim[k - 1] + rim[k]) / 2
        along, up = rim[k] - rim[k - 1], top - foot
        lengths = np.linalg.norm([along, up], axis=1)
        axes = np.array([along, up]) / lengths[:, None]
        wall = body.add_geom(name=f"{name}.solid{k}", type=_GEOM.mjGEOM_BOX, size=[*lengths / 2, WALL])
        wall.pos, wall.group = (foot + top) / 2, HULL_GROUP
        wall.quat = Rotation.from_matrix(np.column_stack([*axes, np.cross(*axes)])).as_quat(scalar_first=True)
        make_support(wall)


def _add_strips(spec: mujoco.MjSpec, body: mujoco.MjsBody, name: str, rows: list[Array]) -> None:
    """A surface that is only drawn, through rows of points. It faces out where the rows rise."""
    count = len(rows[0])
    firsts = np.array([row * count + k for row in range(len(rows) - 1) for k in range(count - 1)])
    faces = np.concatenate([firsts[:, None] + [0, 1, count + 1], firsts[:, None] + [0, count + 1, count]])
    mesh = spec.add_mesh(name=name, uservert=np.concatenate(rows).ravel(), userface=faces.ravel())
    mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
    body.add_geom(name=name, type=_GEOM.mjGEOM_MESH, meshname=name, contype=0, conaffinity=0)
