"""Film one trial in the twin."""

from collections.abc import Iterator
from dataclasses import dataclass

import mujoco
import numpy as np
from PIL import Image, ImageDraw

from groundtrip.arrays import Array
from groundtrip.rig.loop import rollout
from groundtrip.rig.protocols import Policy
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.rasterizer import Lighting, Surfaces, render
from groundtrip.sim.render.shapes import Triangles
from groundtrip.sim.render.views import PALETTE
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.tasks.carry.pick_place import SHELF

SIZE = (1120, 700)
MOST_PICTURES = 110
FLOOR = (237, 235, 227)


@dataclass(frozen=True, eq=False)
class Animation:
    pictures: Iterator[Array]
    fps: float
    outcome: Outcome


def animate(rig: TwinRig, policy: Policy, scenario: Scenario, frames: int) -> Animation:
    poses: list[list[Array]] = []

    def note_poses() -> Array:
        poses.append([rig.simulator.batch.bind(name)[0].copy() for name in ("geom_xpos", "geom_xmat")])
        return np.array([frames])

    outcome = rollout(rig, policy, [scenario], frames, note_poses)[0].outcome
    stride = max(round(rig.fps / 15), 1, -(-frames // MOST_PICTURES))
    return Animation(_pictures(rig, scenario, poses[1::stride]), rig.fps / stride, outcome)


def _pictures(rig: TwinRig, scenario: Scenario, poses: list[list[Array]]) -> Iterator[Array]:
    model, floor = rig.model, rig.twin.table or 0.0
    sizes = rig.simulator.batch.expand("geom_size")[0].copy()
    supports = [g for g in range(model.ngeom) if model.geom(g).name.startswith(("stand", "shelf"))]
    sizes[supports] = np.minimum(sizes[supports], [SHELF, SHELF, 0.01])
    solid = [g for g in range(model.ngeom) if model.geom_type[g] != mujoco.mjtGeom.mjGEOM_PLANE]
    near = [g for g in solid if np.abs(poses[0][0][g]).max() < 1.5]
    shapes = Triangles.of(model, near, sizes, rig.simulator.batch.expand("geom_type")[0])
    ends = [point for item in scenario.items for point in (item.position, item.goal)]
    points = np.array([*ends, rig.twin.robot.arms[scenario.items[0].arm].base])
    target, extent = np.append((points.min(0) + points.max(0))[:2] / 2, floor + 0.1), max(np.ptp(points, 0).max(), 0.25)
    camera = Camera.looking(target + extent * np.array([1.7, -2.1, 1.1]), target, 1.75 * SIZE[1], SIZE)
    backdrop = Image.new("RGB", SIZE, FLOOR)
    for item in scenario.items:
        square = (
            item.goal - [0, 0, item.size[2] / 2] + 0.02 * np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
        )
        ImageDraw.Draw(backdrop).polygon(camera.project(square)[:, :2].ravel().tolist(), fill=(115, 190, 140))
    surfaces = Surfaces(255 * model.geom_rgba[:, :3].astype(float), np.array(backdrop), floor)
    surfaces.colors[[g for g in supports if model.geom(g).name.startswith("shelf")]] = (115, 190, 140)
    if (color := scenario.items[0].color) is not None:
        surfaces.colors[model.geom("item0").id] = PALETTE[color]
    for places, turns in poses:
        yield render(camera, shapes, places, turns, surfaces, Lighting()).color
