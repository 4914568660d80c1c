"""A robot's joints and its links' extreme points, for compiled loops that pose it thousands of times a second."""

from dataclasses import dataclass

import mujoco
import numpy as np
from numba import njit

from groundtrip.arrays import Array
from groundtrip.sim.render.shapes import triangles
from groundtrip.sim.robots.outlines import HULL_GROUP
from groundtrip.sim.robots.robot import Robot

COMPILED = {"cache": True, "nogil": True, "fastmath": True, "error_model": "numpy"}
MOST_CORNERS = 30  # Of a geom with more, the extremes in evenly spread directions outline it well enough.
_DIRECTIONS = np.random.default_rng(0).normal(size=(3, 40))


@dataclass(frozen=True, eq=False)
class Skeleton:
    """With every joint at zero."""

    corners: Array  # (V, 3)
    links: Array  # (V,) the channel that moves each corner last, plus one. The base has 0.
    # The channels from the base outward; and each one's parent link, axis, anchor and whether it slides.
    joints: tuple[Array, Array, Array, Array, Array]

    @staticmethod
    def of(robot: Robot) -> "Skeleton":
        model, data = robot.model, mujoco.MjData(robot.model)
        data.qpos[:] = 0
        mujoco.mj_kinematics(model, data)
        link_of_dof = np.zeros(model.nv + 1, int)  # A passive joint counts as part of the link that carries it.
        link_of_dof[robot.dofs] = np.arange(len(robot.dofs)) + 1
        for dof in np.setdiff1d(range(model.nv), robot.dofs):
            link_of_dof[dof] = link_of_dof[model.dof_parentid[dof]]

        corners, links = [], []
        for geom in np.flatnonzero(model.geom_group != HULL_GROUP).tolist():
            own = triangles(model, geom, model.geom_size[geom])[0]
            points = own @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
            if len(points) > MOST_CORNERS:
                points = points[np.unique(np.argmax(points @ _DIRECTIONS, axis=0))]
            moved = model.body_weldid[model.geom_bodyid[geom]]
            last_dof = model.body_dofadr[moved] + model.body_dofnum[moved] - 1
            corners.append(points)
            links.append(np.full(len(points), link_of_dof[last_dof] if moved else 0))

        ids = model.dof_jntid[robot.dofs]
        parents = link_of_dof[model.dof_parentid[robot.dofs]]
        slides = model.jnt_type[ids] == mujoco.mjtJoint.mjJNT_SLIDE
        joints = (np.argsort(robot.dofs), parents, data.xaxis[ids], data.xanchor[ids], slides)
        return Skeleton(np.concatenate(corners), np.concatenate(links), joints)

    def place(self, points: Array, links: Array, angles: Array) -> Array:
        """(N, P, 3) where points of the links are, for (N, J) angles."""
        return _place(points, links, np.ascontiguousarray(angles), *self.joints)


@njit(**COMPILED)
def _place(
    points: Array, links: Array, angles: Array, order: Array, parents: Array, axes: Array, anchors: Array, slides: Array
) -> Array:
    placed, poses, own = np.empty((len(angles), len(points), 3)), np.zeros((len(order) + 1, 3, 4)), np.empty((3, 4))
    poses[0, :, :3] = np.eye(3)
    for n in range(len(angles)):
        for j in order:
            turn = 0.0 if slides[j] else angles[n, j]
            c, s = np.cos(turn), np.sin(turn)
            for r in range(3):
                for k in range(3):
                    skew = 0.0 if r == k else axes[j, 3 - r - k] * (1.0 if (r - k) % 3 == 1 else -1.0)
                    own[r, k] = c * (r == k) + s * skew + (1 - c) * axes[j, r] * axes[j, k]
                own[r, 3] = anchors[j, r] + (angles[n, j] - turn) * axes[j, r]
                own[r, 3] -= own[r, 0] * anchors[j, 0] + own[r, 1] * anchors[j, 1] + own[r, 2] * anchors[j, 2]
            p = parents[j]
            for r in range(3):
                for k in range(4):
                    poses[j + 1, r, k] = (
                        poses[p, r, 0] * own[0, k] + poses[p, r, 1] * own[1, k] + poses[p, r, 2] * own[2, k]
                    )
                poses[j + 1, r, 3] += poses[p, r, 3]
        for v in range(len(points)):
            for r in range(3):
                placed[n, v, r] = poses[links[v], r, 3]
                for k in range(3):
                    placed[n, v, r] += poses[links[v], r, k] * points[v, k]
    return placed
