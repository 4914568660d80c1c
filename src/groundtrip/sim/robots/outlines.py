"""Points on a model's shapes."""

from collections.abc import Iterable

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.shapes import CORNERS, triangles

HULL_GROUP = 5  # Geoms of this group collide, and are never drawn.


def is_solid(model: mujoco.MjModel, geom: int) -> bool:
    """Whether a robot's geom collides with the scene."""
    return bool(model.geom_contype[geom] or model.geom_conaffinity[geom] or "pad_" in model.geom(geom).name)


def geom_points(model: mujoco.MjModel, data: mujoco.MjData, geoms: Iterable[int]) -> Array:
    """(P, 3) the vertices of some geoms, in the world."""
    points = [np.empty((0, 3))]
    for geom in geoms:
        if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_BOX:
            local = CORNERS * model.geom_size[geom]
        else:
            local = triangles(model, geom, model.geom_size[geom])[0]
        points.append(data.geom_xpos[geom] + local @ data.geom_xmat[geom].reshape(3, 3).T)
    return np.concatenate(points)


def subtree(model: mujoco.MjModel, root: int) -> list[int]:
    """A body and all that it carries."""
    bodies = [root]
    for body in range(root + 1, model.nbody):
        if model.body_parentid[body] in bodies:
            bodies.append(body)
    return bodies


def joints_above(model: mujoco.MjModel, body: int) -> list[int]:
    """The joints that move a body, from the base outward."""
    joints: list[int] = []
    while body:
        first = model.body_jntadr[body]
        joints = [*range(first, first + model.body_jntnum[body]), *joints]
        body = model.body_parentid[body]
    return joints
