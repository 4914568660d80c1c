"""The hand as its own camera sees it, by the model."""

from dataclasses import dataclass

import mujoco
import numpy as np
from numba import njit

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import NEAR, Camera, to_pixel
from groundtrip.sim.render.shapes import Triangles
from groundtrip.sim.render.views import MOUNT
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.outlines import HULL_GROUP, subtree
from groundtrip.sim.robots.robot import Robot


@dataclass(frozen=True, eq=False)
class Hand:
    """Triangles in the tool's frame, at one opening of the jaw."""

    jaw: float
    vertices: Array
    faces: Array

    def depth(self, camera: Camera) -> Array:
        """(H, W) roughly how far ahead of a camera on the tool the hand is, and 0 where it is not."""
        depth = np.zeros(camera.size[::-1], np.float32)
        _fill((self.vertices - camera.position) @ camera.rotation, self.faces, camera.lens, depth)
        return depth


def hands_at(robot: Robot, arm: Arm, jaws: Array) -> list[Hand]:
    model, data = robot.model, mujoco.MjData(robot.model)
    bodies = subtree(model, model.body_weldid[model.site(f"{arm.prefix}tool").bodyid[0]])
    geoms = [
        geom
        for geom in range(model.ngeom)
        if model.geom_bodyid[geom] in bodies
        and model.geom_group[geom] != HULL_GROUP
        and not model.geom(geom).name.startswith(MOUNT)
    ]
    shapes = Triangles.of(model, geoms)
    angles = np.zeros(len(robot.joints))
    tool_position, world_from_tool = arm.poses(angles)
    hands = []
    for jaw in jaws:
        angles[arm.gripper] = jaw
        robot.set_pose(data.qpos, angles)
        mujoco.mj_kinematics(model, data)
        turned = np.einsum("vij,vj->vi", data.geom_xmat[shapes.owners].reshape(-1, 3, 3), shapes.vertices)
        hands.append(
            Hand(float(jaw), (data.geom_xpos[shapes.owners] + turned - tool_position) @ world_from_tool, shapes.faces)
        )
    return hands


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fill(local: Array, faces: Array, lens: Array, depth: Array) -> None:
    """Faces that reach behind the camera are left out."""
    flat = np.empty((len(local), 2))
    for v in range(len(local)):
        flat[v, 0], flat[v, 1] = to_pixel(local[v, 0], local[v, 1], local[v, 2], lens)
    for f in range(len(faces)):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        x0, y0, x1, y1, x2, y2 = flat[a, 0], flat[a, 1], flat[b, 0], flat[b, 1], flat[c, 0], flat[c, 1]
        area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
        if area > -1e-9 or min(local[a, 2], local[b, 2], local[c, 2]) < NEAR:
            continue
        left, right = max(int(min(x0, x1, x2) + 0.5), 0), min(int(max(x0, x1, x2) + 0.5), depth.shape[1])
        for row in range(max(int(min(y0, y1, y2) + 0.5), 0), min(int(max(y0, y1, y2) + 0.5), len(depth))):
            for column in range(left, right):
                x, y = column + 0.5 - x0, row + 0.5 - y0
                u, v = (x * (y2 - y0) - (x2 - x0) * y) / area, ((x1 - x0) * y - x * (y1 - y0)) / area
                if min(u, v, 1 - u - v) >= 0:
                    ahead = 1 / ((1 - u - v) / local[a, 2] + u / local[b, 2] + v / local[c, 2])
                    if depth[row, column] == 0 or ahead < depth[row, column]:
                        depth[row, column] = ahead
