"""Film one trial in the twin."""

from collections.abc import Iterator
from dataclasses import dataclass

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.rig.loop import rollout
from groundtrip.rig.protocols import Policy
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.sim.pick_place import SHELF
from groundtrip.sim.render import Camera, render, triangles
from groundtrip.sim.twin_rig import TwinRig

SIZE = (1120, 700)
MOST_PICTURES = 110
GOAL, BONE = np.array([0.45, 0.75, 0.55]), np.array([0.5, 0.52, 0.58])


@dataclass(frozen=True, eq=False)
class Film:
    pictures: Iterator[Array]
    fps: float
    outcome: Outcome


def film(rig: TwinRig, policy: Policy, scenario: Scenario, frames: int) -> Film:
    poses: list[list[Array]] = []

    def note_poses() -> Array:
        poses.append([rig.simulator.batch.bind(name)[0].copy() for name in ("geom_xpos", "geom_xmat", "xpos")])
        return np.array([frames])

    outcome = rollout(rig, policy, [scenario], frames, note_poses)[0].outcome
    stride = max(round(rig.fps / 15), 1, -(-frames // MOST_PICTURES))
    return Film(_pictures(rig, scenario, poses[1::stride]), rig.fps / stride, outcome)


def _pictures(rig: TwinRig, scenario: Scenario, poses: list[list[Array]]) -> Iterator[Array]:
    model, floor = rig.model, rig.twin.table or 0.0
    sizes = rig.simulator.batch.expand("geom_size")[0].copy()
    supports = [g for g in range(model.ngeom) if model.geom(g).name.startswith(("stand", "shelf"))]
    sizes[supports] = np.minimum(sizes[supports], [SHELF, SHELF, 0.01])
    solid = [g for g in range(model.ngeom) if model.geom_type[g] != mujoco.mjtGeom.mjGEOM_PLANE]
    shapes = {g: triangles(model, g, sizes[g]) for g in solid if np.abs(poses[0][0][g]).max() < 1.5}
    # A user's model comes without its meshes, so links that have no shape are drawn as rods.
    bare = [
        b
        for b in range(1, rig.twin.robot.model.nbody)
        if model.body_parentid[b] and not model.body_geomnum[model.body_parentid[b]]
    ]
    goals = [_square(item.goal - [0, 0, item.size[2] / 2 - 0.0005]) for item in scenario.items if not item.slides]
    points = np.array(
        [p for item in scenario.items for p in (item.position, item.goal)]
        + [rig.twin.robot.arms[scenario.items[0].arm].base]
    )
    centre, extent = (points.min(0) + points.max(0)) / 2, max(np.ptp(points, axis=0).max(), 0.25)
    target = np.append(centre[:2], floor + 0.1)
    camera = Camera(target + extent * np.array([1.7, -2.1, 1.1]), target, *SIZE)
    for places, turns, bodies in poses:
        parts = [(shape @ turns[g].reshape(3, 3).T + places[g], model.geom_rgba[g, :3]) for g, shape in shapes.items()]
        parts += [(goal, GOAL) for goal in goals] + [
            (_rod(bodies[model.body_parentid[b]], bodies[b]), BONE) for b in bare
        ]
        colors = np.concatenate([np.tile(color, (len(corners), 1)) for corners, color in parts])
        yield render(camera, np.concatenate([corners for corners, _ in parts]), colors, floor)


def _square(centre: Array) -> Array:
    return centre + 0.02 * np.array([[[-1, -1, 0], [1, -1, 0], [1, 1, 0]], [[-1, -1, 0], [1, 1, 0], [-1, 1, 0]]])


def _rod(start: Array, end: Array) -> Array:
    """Three crossed ribbons, which look solid from any side."""
    return np.array(
        [t for w in 0.008 * np.eye(3) for t in ([start - w, start + w, end + w], [start - w, end + w, end - w])]
    )
