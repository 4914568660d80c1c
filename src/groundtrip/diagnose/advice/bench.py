"""A task on a changed bench: with chamfered openings, a fixture, or softer pads."""

from collections.abc import Sequence
from dataclasses import replace

import mujoco
import numpy as np
from mujoco.batch import Batch
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array, stream
from groundtrip.diagnose.advice.change import Change
from groundtrip.rig.scenario import Item, Scenario
from groundtrip.sim.robots.robot import make_support
from groundtrip.sim.task import Task, TaskWrapper, unwrapped, with_defaults
from groundtrip.tasks.entities import Part
from groundtrip.tasks.goals import Inside
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.unseen import add_give, gripped_geoms

STEEPNESS = 1.5  # A chamfer's depth over its width.
PLATE = 0.002
PLAY = 0.001  # That a fixture leaves.


class ChangedBench(TaskWrapper):
    def __init__(self, task: Task, change: Change) -> None:
        super().__init__(task)
        self._change = change
        self._seat = usual_start(task) if change.fixture else None

    def build(self, spec: mujoco.MjSpec) -> None:
        self.task.build(spec)
        self.alter(spec)

    def alter(self, spec: mujoco.MjSpec) -> None:
        """A scene that the task has been built in."""
        for opening in openings(self.task) if self._change.chamfer else ():
            _chamfer(spec.body(opening.body), opening, self._change.chamfer)

    def draw(self, rng: np.random.Generator, spread: float) -> Scenario:
        scenario = self.task.draw(rng, spread)
        if self._seat is None:
            return scenario
        first, *others = scenario.items
        play = stream(int(1e6 * np.abs(first.position).sum()), "fixture").uniform(-PLAY, PLAY, 2)  # `rng` stays paired.
        seated = replace(
            first, position=np.append(self._seat.position[:2] + play, first.position[2]), yaw=self._seat.yaw
        )
        return with_defaults(self.task).with_items(scenario, [seated, *others])

    def place(self, batch: Batch, scenarios: Sequence[Scenario]) -> None:
        self.task.place(batch, scenarios)
        if self._change.pad_stiffness:
            add_give(batch, gripped_geoms(batch), self._change.pad_stiffness)


def usual_start(task: Task) -> Item | None:
    """The first item of the most central of some scenarios. None if it is nothing that a fixture could hold."""
    items = [item for number in range(25) for item in task.draw(stream(0, "fixture", number), 0.0).items[:1]]
    if not items or any(item.slides or item.loose or item.velocity.any() for item in items):
        return None
    places = np.array([item.position[:2] for item in items])
    return items[int(np.linalg.norm(places - places.mean(axis=0), axis=1).argmin())]


def openings(task: Task) -> list[Part]:
    """The fixed containers of a task file that are a floor and four upright walls."""
    inner = unwrapped(task)
    goals = [stage.place for stage in inner.stages] if isinstance(inner, StagedTask) else []
    fixed = [entity.name for entity in inner.entities if entity.fixed] if isinstance(inner, StagedTask) else []
    parts = {goal.container.name: goal.container for goal in goals if isinstance(goal, Inside)}
    return [part for name, part in parts.items() if name in fixed and len(part.solids) == 6 and len(_walls(part)) == 4]


def _walls(part: Part) -> list[Array]:
    """The two corners of each."""
    boxes = [solid.centre + np.quantile(solid.vertices, [0, 1], axis=0) for solid in part.solids[1:]]
    return [
        box for box in boxes if np.isclose(box[1, 2], part.half_size[2]) and (np.prod(box[:, :2], axis=0) > 0).any()
    ]


def _chamfer(body: mujoco.MjsBody, part: Part, width: float) -> None:
    """The top of each wall gives way to a plate that slopes outward, so the rim is no higher than before."""
    walls = _walls(part)
    depth = min(STEEPNESS * width, 0.6 * float(np.ptp(walls[0][:, 2])))
    tall = [geom for geom in body.geoms if np.isclose(2 * geom.size[2], np.ptp(walls[0][:, 2]))][-4:]
    for geom in tall:
        geom.size[2] -= depth / 2
        geom.pos[2] -= depth / 2
    for number, box in enumerate(walls):
        axis = int(np.prod(box[:, :2], axis=0).argmax())
        outward = np.sign(box[0, axis]) * np.eye(3)[axis]
        foot = np.abs(box[:, axis]).min() * outward + [0, 0, box[1, 2] - depth]
        slope = width * outward + [0, 0, depth]
        along, up = np.cross([0, 0, 1], outward), slope / np.linalg.norm(slope)
        plate = body.add_geom(name=f"{body.name}.chamfer{number}", type=mujoco.mjtGeom.mjGEOM_BOX, mass=0)
        plate.size = [PLATE / 2, np.ptp(box[:, 1 - axis]) / 2 + width, np.linalg.norm(slope) / 2]
        plate.pos = part.centre + foot + slope / 2 + PLATE / 2 * np.cross(along, up)
        plate.quat = Rotation.from_matrix(np.column_stack([np.cross(along, up), along, up])).as_quat(scalar_first=True)
        plate.rgba = tall[0].rgba
        make_support(plate)
