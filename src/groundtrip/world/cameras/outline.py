"""A robot's outline in a picture, as compiled loops that a search can call thousands of times a second."""

from dataclasses import dataclass

import mujoco
import numpy as np
from numba import njit
from scipy.spatial import ConvexHull

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import NEAR, Camera, to_pixel
from groundtrip.sim.render.shapes import triangles
from groundtrip.sim.robots.outlines import HULL_GROUP
from groundtrip.sim.robots.robot import Robot

DOTS = 60
_BOX_EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit])
_COMPILED = {"cache": True, "nogil": True, "fastmath": True, "error_model": "numpy"}


@dataclass(frozen=True, eq=False)
class Outline:
    """The convex hull of each geom, where it is with every joint at zero."""

    corners: Array  # (V, 3)
    outward: Array  # (V, 3) how each corner moves as its hull swells.
    links: Array  # (V,) the channel that moves each corner last, plus one. The base has 0.
    edges: Array  # (E, 2)
    pieces: Array  # (G + 1,) where each hull's edges begin.
    joints: tuple[
        Array, Array, Array, Array, Array
    ]  # Channels from the base outward; each one's parent, axis, anchor, kind.

    @staticmethod
    def of(robot: Robot) -> "Outline":
        model, data = robot.model, mujoco.MjData(robot.model)
        data.qpos[:] = 0
        mujoco.mj_kinematics(model, data)
        ids = model.dof_jntid[robot.dofs]
        link_of_dof = np.zeros(model.nv + 1, int)  # A passive joint is drawn as part of the link that carries it.
        link_of_dof[robot.dofs] = np.arange(len(robot.dofs)) + 1
        for dof in np.setdiff1d(range(model.nv), robot.dofs):
            link_of_dof[dof] = link_of_dof[model.dof_parentid[dof]]
        corners, outward, links, edges, count = [], [], [], [], 0
        for geom in np.flatnonzero(model.geom_group != HULL_GROUP).tolist():
            points = (
                triangles(model, geom, model.geom_size[geom])[0] @ data.geom_xmat[geom].reshape(3, 3).T
                + data.geom_xpos[geom]
            )
            if len(points) > 30:  # The extremes in evenly spread directions outline it well enough.
                points = points[np.unique(np.argmax(points @ np.random.default_rng(0).normal(size=(3, 40)), axis=0))]
            moved = model.body_weldid[model.geom_bodyid[geom]]
            corners.append(points)
            axes = data.geom_xmat[geom].reshape(3, 3)
            outward.append(np.sign((points - points.mean(axis=0)) @ axes) @ axes.T)
            links.append(
                np.full(
                    len(points), link_of_dof[model.body_dofadr[moved] + model.body_dofnum[moved] - 1] if moved else 0
                )
            )
            edges.append(_creases(points) + count)
            count += len(points)
        slides = model.jnt_type[ids] == mujoco.mjtJoint.mjJNT_SLIDE
        joints = (
            np.argsort(robot.dofs),
            link_of_dof[model.dof_parentid[robot.dofs]],
            data.xaxis[ids],
            data.xanchor[ids],
            slides,
        )
        corners_, outward_, links_, edges_ = map(np.concatenate, (corners, outward, links, edges))
        return Outline(corners_, outward_, links_, edges_, np.cumsum([0, *map(len, edges)]), joints)

    def place(self, points: Array, links: Array, angles: Array) -> Array:
        """(N, P, 3) where points of the links are, for (N, J) angles."""
        return _place(points, links, np.ascontiguousarray(angles), *self.joints)

    def masks(self, camera: Camera, angles: Array) -> Array:
        local = (self.place(self.corners, self.links, angles) - camera.position) @ camera.rotation
        masks = np.zeros((len(angles), *camera.size[::-1]), bool)
        _sweep(
            local,
            self.edges,
            self.pieces,
            camera.lens,
            np.zeros((1, camera.size[1], camera.size[0] + 1), np.float32),
            masks,
        )
        return masks


def _creases(points: Array) -> Array:
    """The hull's edges, without the diagonals of its flat faces."""
    hull = ConvexHull(points, qhull_options="QJ")
    sharp = (hull.equations[:, None, :3] * hull.equations[hull.neighbors, :3]).sum(axis=2) < 0.9999
    pairs = np.stack([np.roll(hull.simplices, -1, axis=1), np.roll(hull.simplices, -2, axis=1)], axis=2)[sharp]
    return np.unique(np.sort(pairs, axis=1), axis=0).astype(int)


@njit(**_COMPILED)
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


@njit(**_COMPILED)
def _sweep(local: Array, edges: Array, pieces: Array, lens: Array, sums: Array, masks: Array) -> float:
    """Each hull covers one span of each row. Their union is summed exactly, so the result is smooth in the pose."""
    height, width, total = sums.shape[1], sums.shape[2] - 1, 0.0
    flat, ends = np.empty((local.shape[1], 2)), np.empty((height, 2))
    spans, counts = np.empty((height, len(pieces), 2)), np.empty(height, np.int64)
    for n in range(len(local)):
        counts[:] = 0
        for v in range(len(flat)):
            flat[v, 0], flat[v, 1] = to_pixel(local[n, v, 0], local[n, v, 1], local[n, v, 2], lens)
        for piece in range(len(pieces) - 1):
            low, high, depth = 1e9, -1e9, 1e9
            for e in range(pieces[piece], pieces[piece + 1]):
                a, b = edges[e, 0], edges[e, 1]
                low, high = min(low, flat[a, 1], flat[b, 1]), max(high, flat[a, 1], flat[b, 1])
                depth = min(depth, local[n, a, 2], local[n, b, 2])
            top, bottom = max(int(np.ceil(low - 0.5)), 0), min(int(np.ceil(high - 0.5)), height)
            if depth < NEAR or top >= bottom:
                continue
            ends[top:bottom, 0], ends[top:bottom, 1] = width, 0
            for e in range(pieces[piece], pieces[piece + 1]):
                xa, ya, xb, yb = flat[edges[e, 0], 0], flat[edges[e, 0], 1], flat[edges[e, 1], 0], flat[edges[e, 1], 1]
                slope = (xb - xa) / (yb - ya + 1e-12)
                for row in range(
                    max(int(np.ceil(min(ya, yb) - 0.5)), top), min(int(np.ceil(max(ya, yb) - 0.5)), bottom)
                ):
                    x = xa + (row + 0.5 - ya) * slope
                    ends[row, 0], ends[row, 1] = min(ends[row, 0], x), max(ends[row, 1], x)
            for row in range(top, bottom):
                k = counts[row]
                while k and spans[row, k - 1, 0] > ends[row, 0]:
                    spans[row, k, 0], spans[row, k, 1] = spans[row, k - 1, 0], spans[row, k - 1, 1]
                    k -= 1
                spans[row, k, 0], spans[row, k, 1] = ends[row, 0], ends[row, 1]
                counts[row] += 1
        for row in range(height):
            done = 0.0
            for k in range(counts[row]):
                left, right = max(spans[row, k, 0], done), min(spans[row, k, 1], width - 1e-6)
                if right <= left:
                    continue
                done, i, j = right, int(left), int(right)
                if len(masks):
                    masks[n, row, int(left + 0.5) : int(right + 0.5)] = True
                else:
                    total += sums[n, row, j] + (right - j) * (sums[n, row, j + 1] - sums[n, row, j])
                    total -= sums[n, row, i] + (left - i) * (sums[n, row, i + 1] - sums[n, row, i])
    return total
