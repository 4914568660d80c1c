"""Draw one scenario from the side, with the robot, its items and their goals in view."""

from dataclasses import replace

import mujoco
import numpy as np
from mujoco.batch import Batch
from PIL import Image, ImageDraw

from groundtrip.arrays import Array
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.rasterizer import Lighting, Surfaces, render
from groundtrip.sim.render.shapes import Triangles
from groundtrip.sim.render.skins import Skins
from groundtrip.sim.render.views import PALETTE
from groundtrip.sim.robots.outlines import HULL_GROUP
from groundtrip.sim.task import Task, unwrapped
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.tasks.carry.pick_place import SHELF
from groundtrip.tasks.loose_goals import Along
from groundtrip.tasks.staged import StagedTask

FLOOR = (237, 235, 227)
GOAL = (115, 190, 140)
PARKED = 1.9  # What a scenario does not use waits farther off than this.
_SQUARE = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])


class Overview:
    def __init__(self, rig: TwinRig, scenario: Scenario, size: tuple[int, int]) -> None:
        model = rig.model
        names = [model.geom(geom).name for geom in range(model.ngeom)]
        floor = float(model.geom("table").pos[2]) if "table" in names else 0.0
        self._batch = Batch(model, 1, nthread=1)
        rig.task.place(self._batch, [scenario])
        self._positions = self._batch.bind("geom_xpos")[0]
        self._rotations = self._batch.bind("geom_xmat")[0]
        self._bodies, self._skins = self._batch.bind("xpos")[0], Skins(model)
        rig.twin.robot.set_pose(self._batch.bind("qpos")[0], scenario.start)
        self.start = self._batch.bind("qpos")[0].copy()  # The model's positions as the scenario begins.
        self._batch.forward()

        sizes = self._batch.expand("geom_size")[0].copy()
        supports = [geom for geom, name in enumerate(names) if name.startswith(("stand", "shelf"))]
        sizes[supports] = np.minimum(sizes[supports], [SHELF, SHELF, 0.01])
        drawn = (model.geom_type != mujoco.mjtGeom.mjGEOM_PLANE) & (model.geom_group != HULL_GROUP)
        drawn &= np.abs(self._positions).max(axis=1) < PARKED
        self._shapes = Triangles.of(model, np.flatnonzero(drawn).tolist(), sizes, self._batch.expand("geom_type")[0])

        lines = _rope_lines(rig.task, floor)
        self.camera = _camera(np.vstack([self._positions[drawn], *lines]), scenario, floor, size)
        colors = 255 * model.geom_rgba[:, :3].astype(float)
        colors[[geom for geom in supports if names[geom].startswith("shelf")]] = GOAL
        for slot, item in enumerate(scenario.items):
            if item.color is not None:
                colors[names.index(f"item{slot}")] = PALETTE[item.color]
        self._surfaces = Surfaces(colors, _table_with_goals(self.camera, scenario, floor, lines), floor)

    def close_in(self, point: Array, extent: float) -> None:
        eye, size = point + extent * np.array([1.0, -1.6, 2.2]), self.camera.size
        self.camera = Camera.looking(eye, point, 1.9 * size[1], size)
        self._surfaces = replace(self._surfaces, backdrop=np.full_like(self._surfaces.backdrop, FLOOR))

    def picture(self, qpos: Array) -> Array:
        self._batch.bind("qpos")[0] = qpos
        self._batch.forward()
        poses = self._skins.draped(self._bodies, self._positions, self._rotations)
        return render(self.camera, self._shapes, *poses, self._surfaces, Lighting()).color


def _camera(geoms: Array, scenario: Scenario, floor: float, size: tuple[int, int]) -> Camera:
    ends = [point for item in scenario.items for point in (item.position, item.goal)]
    points = np.vstack([*ends, geoms, [0.0, 0.0, floor]])
    low, high = points.min(axis=0), points.max(axis=0)
    target = (low + high) / 2
    extent = max(0.9 * float(np.linalg.norm(high - low)), 0.3)
    return Camera.looking(target + extent * np.array([1.4, -2.2, 1.3]), target, 1.9 * size[1], size)


def _rope_lines(task: Task, floor: float) -> list[Array]:
    inner = unwrapped(task)
    goals = [stage.lead for stage in inner.stages] if isinstance(inner, StagedTask) else []
    return [np.insert(goal.line, 2, floor, axis=1) for goal in goals if isinstance(goal, Along)]


def _table_with_goals(camera: Camera, scenario: Scenario, floor: float, lines: list[Array]) -> Array:
    table = Image.new("RGB", camera.size, FLOOR)
    for line in lines:
        pixels = camera.project(line)[:, :2].ravel().tolist()
        ImageDraw.Draw(table).line(pixels, fill=GOAL, width=camera.size[1] // 25, joint="curve")
    for item in scenario.items:
        spot = item.goal - [0, 0, item.size[2] / 2]
        if abs(spot[2] - floor) < 0.01 and not (item.slides or item.loose):
            corners = spot + max(0.02, 0.6 * item.size[:2].min()) * _SQUARE
            ImageDraw.Draw(table).polygon(camera.project(corners)[:, :2].ravel().tolist(), fill=GOAL)
    return np.array(table)
