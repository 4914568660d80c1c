"""The robot alone, drawn for the fit: which geom each pixel shows, and how far away."""

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.rasterizer import Lighting, Picture, Surfaces, render
from groundtrip.sim.render.shapes import Triangles
from groundtrip.sim.render.views import MOUNT
from groundtrip.sim.robots.outlines import HULL_GROUP
from groundtrip.sim.robots.robot import Robot


class Silhouettes:
    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._data = mujoco.MjData(robot.model)
        self._shapes = Triangles.of(robot.model, np.flatnonzero(robot.model.geom_group != HULL_GROUP).tolist())
        self.links = _links_of_geoms(robot)
        self.bracket = mujoco.mj_name2id(robot.model, mujoco.mjtObj.mjOBJ_GEOM, MOUNT)  # Its geom, or -1.
        self._colors = np.zeros((robot.model.ngeom, 3))

    def geom_poses(self, angles: Array) -> tuple[Array, Array]:
        """(G, 3) positions and (G, 9) rotations."""
        self._robot.set_pose(self._data.qpos, angles)
        mujoco.mj_kinematics(self._robot.model, self._data)
        return self._data.geom_xpos.copy(), self._data.geom_xmat.copy()

    def draw(self, camera: Camera, angles: Array) -> Picture:
        blank = Surfaces(self._colors, np.zeros((*camera.size[::-1], 3), np.uint8), -1.0)
        return render(camera, self._shapes, *self.geom_poses(angles), blank, Lighting(shadow=0.0))

    def masks(self, camera: Camera, angles: Array) -> Array:
        """(N, H, W) for (N, J) angles."""
        return np.array([self.draw(camera, row).geoms >= 0 for row in angles])


def _links_of_geoms(robot: Robot) -> Array:
    """(G,) the channel that moves each geom last, plus one. A passive joint counts as fixed."""
    model = robot.model
    link_of_body = np.zeros(model.nbody, int)
    for body in range(1, model.nbody):
        driven = np.flatnonzero(model.jnt_bodyid[robot.joint_ids] == body)
        link_of_body[body] = driven[-1] + 1 if len(driven) else link_of_body[model.body_parentid[body]]
    return link_of_body[model.geom_bodyid]


def surface_points(camera: Camera, picture: Picture, lines: Array, columns: Array) -> Array:
    """(P, 3) the points of the robot that those pixels show."""
    rays = camera.unproject(np.column_stack([columns, lines]) + 0.5)
    return camera.position + (rays * picture.depth[lines, columns, None]) @ camera.rotation.T
