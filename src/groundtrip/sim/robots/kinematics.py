"""Forward and inverse kinematics of an arm with a gripper.

In the tool frame, x points out of the hand and z toward the moving jaw. The frame sits on the fixed fingertip's inner
face or, where both fingers move, at the point where they meet.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import mujoco
import numpy as np
from numba import njit

from groundtrip.arrays import Array
from groundtrip.sim.robots.effectors import JAW_TIP, OTHER_TIP, TOOL
from groundtrip.sim.robots.linkages import Linkage
from groundtrip.sim.robots.outlines import geom_points, is_solid, joints_above, subtree

JAW_LENGTH = 0.077  # How many meters a typical hinged jaw opens for each radian.


@dataclass(frozen=True, eq=False)
class Chain:
    """All that it takes to find a tool from the joint angles, with no model."""

    joints: tuple[int, ...]  # Among the robot's channels.
    axes: Array  # With `anchors` and `rest`, at zero angles.
    anchors: Array
    slides: tuple[bool, ...]
    rest: Array  # (3, 4) the tool's rotation and position.

    def poses(self, angles: Array) -> tuple[Array, Array]:
        """The tool's positions (..., 3) and rotations (..., 3, 3) in the world, for (..., J) angles."""
        rows = np.ascontiguousarray(angles[..., list(self.joints)], dtype=float).reshape(-1, len(self.joints))
        poses = _forward_all(self.axes, self.anchors, np.array(self.slides), self.rest, rows)
        poses = poses.reshape(*angles.shape[:-1], 3, 4)
        return poses[..., 3], poses[..., :3]


class Arm:
    """The chain from the base to one gripper. Angles are given for all of the robot's channels."""

    def __init__(
        self, model: mujoco.MjModel, channels: tuple[str, ...], prefix: str, linkages: Sequence[Linkage]
    ) -> None:
        driven = [model.joint(name).id for name in channels]
        self.prefix = prefix
        self._model = model
        self._tool = model.site(prefix + TOOL).id
        chain = [joint for joint in joints_above(model, model.site_bodyid[self._tool]) if joint in driven]
        self.joints = [driven.index(joint) for joint in chain]
        self.limits = np.where(model.jnt_limited[chain, None], model.jnt_range[chain], [-np.pi, np.pi])

        jaw_tip = model.site(prefix + JAW_TIP)
        finger = set(joints_above(model, int(jaw_tip.bodyid[0]))) - set(chain)
        self.gripper = max(j for j, joint in enumerate(driven) if finger & {joint, *linkages[j].followers})
        self._jaw = driven[self.gripper]
        self._linkage = linkages[self.gripper]
        self.closed, self.open = model.jnt_range[self._jaw]
        self._angles = np.linspace(self.closed, min(self.open, self.closed + 1.7), 50)

        data = next(self._openings())
        self.base = data.xanchor[chain[0]].copy()
        self._rest = np.column_stack([data.site(self._tool).xmat.reshape(3, 3), data.site(self._tool).xpos])
        slides = model.jnt_type[chain] == mujoco.mjtJoint.mjJNT_SLIDE
        self._chain = (data.xaxis[chain], data.xanchor[chain], slides, self._rest)
        self.chain = Chain(tuple(self.joints), *self._chain[:2], tuple(slides.tolist()), self._rest)

        self.centring = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_SITE, prefix + OTHER_TIP) >= 0
        self._tips = self._path_of(prefix + JAW_TIP)
        other_tips = self._path_of(prefix + OTHER_TIP) if self.centring else np.zeros_like(self._tips)
        self._gaps = np.maximum.accumulate(self._tips[:, 2] - other_tips[:, 2])

        # Squeezes and thresholds are stated in radians of a hinged jaw. This turns them into the gripper's own unit.
        self.jaw_scale = 1.0
        if model.jnt_type[self._jaw] == mujoco.mjtJoint.mjJNT_SLIDE:
            self.jaw_scale = float(JAW_LENGTH * np.ptp(self._angles) / np.ptp(self._gaps))

    def _openings(self) -> Iterator[mujoco.MjData]:
        """The model with its arm at zero, as the gripper opens step by step."""
        data = mujoco.MjData(self._model)
        data.qpos[:] = 0
        for angle in self._angles:
            data.qpos[self._model.jnt_qposadr[self._jaw]] = angle
            self._linkage.follow(data.qpos, angle)
            mujoco.mj_kinematics(self._model, data)
            yield data

    def _path_of(self, site: str) -> Array:
        tool_from_world = self._rest[:, :3].T
        return np.array([tool_from_world @ (data.site(site).xpos - self._rest[:, 3]) for data in self._openings()])

    @cached_property
    def _outlines(self) -> Array:
        """(openings, P, 3) points over the hand and its fingers, in the tool frame."""
        model = self._model
        hand = subtree(model, model.body_weldid[model.site_bodyid[self._tool]])
        geoms = [geom for geom in range(model.ngeom) if model.geom_bodyid[geom] in hand]
        solids = [geom for geom in geoms if is_solid(model, geom)]
        if any("pad_" not in model.geom(geom).name for geom in solids):
            geoms = solids
        vertices = np.array([geom_points(model, data, geoms) for data in self._openings()])
        tips = np.stack([np.zeros_like(self._tips), self._tips], axis=1)[:, self.centring :]
        points = np.concatenate([tips, (vertices - self._rest[:, 3]) @ self._rest[:, :3]], axis=1)
        return points[:, _spread_out(points[-1], 64)]

    def outline(self, angles: Array) -> Array:
        """(T, P, 3) points over the hand and its fingers in the tool frame, for (T,) values of the gripper."""
        openings = np.interp(angles, self._angles, np.arange(len(self._angles)))
        return self._outlines[np.round(openings).astype(int)]

    def grip_point(self, width: float) -> Array:
        """The centre of a held object in the tool frame. The fingers of a linkage draw back as they open."""
        if self.centring:
            return np.array([np.interp(width, self._gaps, self._tips[:, 0]), 0.0, 0.0])
        return np.array([0.0, 0.0, width / 2])

    def gap(self, angle: Array | float) -> Array:
        """The distance between the fingertips at a jaw angle."""
        return np.asarray(np.interp(angle, self._angles, self._gaps))

    def jaw_tip(self, angles: Array) -> Array:
        """(T, 3) the moving fingertip in the tool's frame."""
        return np.column_stack([np.interp(angles, self._angles, column) for column in self._tips.T])

    def angle(self, gap: Array | float) -> Array:
        return np.asarray(np.interp(gap, self._gaps, self._angles))

    def poses(self, angles: Array) -> tuple[Array, Array]:
        return self.chain.poses(angles)

    def solve(self, start: Array, point: Array, rotation: Array, held: Array, limits: Array) -> tuple[Array, float]:
        """Angles near `start` that bring `held`, a point in the tool frame, to `point`, and the miss in meters.

        Position comes first; `rotation` is met as nearly as the joints allow.
        """
        angles = start.astype(float)
        point, held, limits = (np.ascontiguousarray(values, dtype=float) for values in (point, held, limits))
        for _ in range(4):
            wanted = np.ascontiguousarray(rotation, dtype=float)
            angles[self.joints], miss = _inverse(*self._chain, angles[self.joints], point, wanted, held, limits)
            if miss < 5e-4:
                break
            rotation = self.poses(angles)[1]  # Near full reach the two compete, so give way on the rotation.
        return angles, miss

    def azimuth(self, point: Array) -> float:
        """The direction of a point as seen from the first joint."""
        return float(np.arctan2(point[1] - self.base[1], point[0] - self.base[0]))


def _spread_out(points: Array, count: int) -> list[int]:
    """Up to `count` of the points, each as far as possible from those before it."""
    chosen = [0]
    distances = np.linalg.norm(points - points[0], axis=1)
    while len(chosen) < count and distances.max() > 0.003:
        chosen.append(int(np.argmax(distances)))
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
    return chosen


@njit(cache=True, nogil=True)
def _forward(axes: Array, anchors: Array, slides: Array, rest: Array, angles: Array, pose: Array) -> None:
    """Move the tool's rest pose by each joint's screw, from the last joint to the first."""
    pose[:] = rest
    for j in range(len(angles) - 1, -1, -1):
        x, y, z = axes[j, 0], axes[j, 1], axes[j, 2]
        if slides[j]:
            for k in range(3):
                pose[k, 3] += angles[j] * axes[j, k]
            continue
        c, s = np.cos(angles[j]), np.sin(angles[j])
        for k in range(3):
            pose[k, 3] -= anchors[j, k]
        for column in range(4):
            u, v, w = pose[0, column], pose[1, column], pose[2, column]
            along = (x * u + y * v + z * w) * (1 - c)
            pose[0, column] = u * c + (y * w - z * v) * s + x * along
            pose[1, column] = v * c + (z * u - x * w) * s + y * along
            pose[2, column] = w * c + (x * v - y * u) * s + z * along
        for k in range(3):
            pose[k, 3] += anchors[j, k]


@njit(cache=True, nogil=True)
def _forward_all(axes: Array, anchors: Array, slides: Array, rest: Array, angles: Array) -> Array:
    poses = np.empty((len(angles), 3, 4))
    for t in range(len(angles)):
        _forward(axes, anchors, slides, rest, angles[t], poses[t])
    return poses


@njit(cache=True, nogil=True)
def _pose_error(pose: Array, point: Array, rotation: Array, held: Array, error: Array) -> None:
    """The held point's offset, then each axis's, weighted so that one radian counts as a centimeter."""
    for k in range(3):
        error[k] = point[k] - pose[k, 3] - pose[k, 0] * held[0] - pose[k, 1] * held[1] - pose[k, 2] * held[2]
        for axis in range(3):
            error[3 + 3 * k + axis] = 0.007 * (rotation[k, axis] - pose[k, axis])


@njit(cache=True, nogil=True)
def _solve(matrix: Array, values: Array) -> Array:
    """For a positive definite matrix. LAPACK's last digits depend on its thread count, and contacts amplify them."""
    matrix, values = matrix.copy(), values.copy()
    for pivot in range(len(values)):
        for row in range(len(values)):
            if row != pivot:
                factor = matrix[row, pivot] / matrix[pivot, pivot]
                values[row] -= factor * values[pivot]
                for column in range(pivot, len(values)):
                    matrix[row, column] -= factor * matrix[pivot, column]
    return values / np.diag(matrix)


@njit(cache=True, nogil=True)
def _inverse(
    axes: Array,
    anchors: Array,
    slides: Array,
    rest: Array,
    start: Array,
    point: Array,
    rotation: Array,
    held: Array,
    limits: Array,
) -> tuple[Array, float]:
    """Damped Gauss-Newton. A joint that pushes against its limit is left out of the step."""
    n = len(start)
    angles, pose, error, slopes = start.copy(), np.empty((3, 4)), np.empty(12), np.empty((n, 12))
    for _ in range(60):
        _forward(axes, anchors, slides, rest, angles, pose)
        _pose_error(pose, point, rotation, held, error)
        for j in range(n):
            angles[j] += 1e-6
            _forward(axes, anchors, slides, rest, angles, pose)
            _pose_error(pose, point, rotation, held, slopes[j])
            angles[j] -= 1e-6
            for k in range(12):
                slopes[j, k] = (error[k] - slopes[j, k]) / 1e-6
        normal, pull = slopes @ slopes.T, slopes @ error
        for j in range(n):
            normal[j, j] += 1e-6
        step = _solve(normal, pull)
        for j in range(n):
            if (angles[j] <= limits[j, 0] and step[j] < 0) or (angles[j] >= limits[j, 1] and step[j] > 0):
                normal[j, j] += 1e6
        step = _solve(normal, pull)
        largest = max(step.max(), -step.min())
        if largest < 1e-5:
            break
        for j in range(n):
            angles[j] = min(max(angles[j] + step[j] * min(1.0, 0.3 / largest), limits[j, 0]), limits[j, 1])
    return angles, np.sqrt(error[0] ** 2 + error[1] ** 2 + error[2] ** 2)
