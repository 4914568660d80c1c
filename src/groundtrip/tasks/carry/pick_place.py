"""The pick-and-place task: carry each item to its goal and leave it there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array, about_z
from groundtrip.rig.scenario import Item, Outcome, Scenario
from groundtrip.sim.robots.robot import make_graspable, make_support
from groundtrip.sim.seen import SeenContainer
from groundtrip.sim.task import Trace
from groundtrip.tasks.carry.clutter import Disc, scattered
from groundtrip.tasks.carry.containers import add_container
from groundtrip.tasks.regions import Region

# Fixed before any demo is replayed, so that no fit can make a replay succeed.
MASS = 0.01
TOLERANCE = 0.02
MIN_LIFT = 0.003
MAX_TILT = np.radians(20)

SURFACE = 0.6  # Half the side of the surface under an item that starts above the table.
SHELF = 0.035  # Half the side of the platform under a goal at another level.
NEAR_DEMO = 0.02  # Scenarios keep this close to some demo, plus the spread: the gap between two bins stays empty.
SHOULDER = 0.06  # The radius that a small arm's first link sweeps.
MAX_SLOTS = 4
_WALL = 0.002
_PARKED = np.array([-2.0, 0.0, 0.0])

Shape = Literal["box", "cylinder", "sphere", "mesh"]


@dataclass(frozen=True, eq=False)
class PickAndPlace:
    """Scenarios vary `examples`, which are demonstrated ones or stand for regions that the user gave."""

    examples: tuple[Scenario, ...]
    table: float
    seconds: float
    pivots: Array  # (arms, 2) what items turn about as they move, so that they face the arm as before.
    shape: Shape = "box"
    vertices: Array | None = None  # Of a mesh, around its centre.
    mass: float = MASS
    tolerance: float = TOLERANCE
    container: Array | None = None  # The inner size of an open box around each goal.
    start_region: Array | None = None  # (N, 2) corners that replace the demonstrated ones.
    goal_region: Array | None = None
    size_spread: float = 0.0  # Sizes vary by up to this share.
    belt: Array | None = None  # The table's surface velocity.
    distractors: int = 0  # Random boxes. The examples may bring distractors of their own.
    seen_containers: tuple[SeenContainer, ...] = ()  # What the items' `container` numbers refer to.

    @property
    def slots(self) -> int:
        return max(len(example.items) for example in self.examples)

    @property
    def _distractor_slots(self) -> int:
        return self.distractors + max(len(example.distractors) for example in self.examples)

    @cached_property
    def regions(self) -> dict[tuple[str, int], Region]:
        """The regions of each arm's starts ("position") and goals ("goal")."""
        items = [item for example in self.examples for item in example.items]
        return {
            (end, arm): Region(
                np.array([getattr(item, end)[:2] for item in items if item.arm == arm]) if given is None else given
            )
            for end, given in (("position", self.start_region), ("goal", self.goal_region))
            for arm in {item.arm for item in items}
        }

    def draw(self, rng: np.random.Generator, spread: float) -> Scenario:
        example = self.examples[rng.integers(len(self.examples))]
        items: list[Item] = []
        for model in example.items:
            least = min(0.04, 0.7 * float(np.linalg.norm((model.goal - model.position)[:2])))
            for _ in range(50):
                item = self._varied(model, rng, spread)
                item = _with_container_moved(item, model, items, 5 * spread, rng)
                apart = all(_apart(item, other) for other in items)
                clear = self._clear_of_containers([*items, item]) and self._clear_of_the_base(item, model)
                if apart and clear and np.linalg.norm((item.goal - item.position)[:2]) >= least:
                    break
            items.append(item)
        outside = any(self.regions["position", item.arm].beyond(item.position[:2]) > 0 for item in items)
        others = self._distractors(items, rng)
        others += scattered(example.distractors, items, self._taken(items, others), self.pivots, rng)
        return Scenario(example.start, tuple(items), others, "outside" if outside else "inside", text=example.text)

    def _varied(self, model: Item, rng: np.random.Generator, spread: float) -> Item:
        size = model.size * (1 + self.size_spread * rng.uniform(-1, 1))
        ends = {}
        for end, given in (("position", self.start_region), ("goal", self.goal_region)):
            region, old = self.regions[end, model.arm], getattr(model, end)
            near, within = (old[:2], NEAR_DEMO) if given is None else (given.mean(axis=0), np.inf)
            ends[end] = np.append(region.draw(rng, spread, near, within), old[2] + (size[2] - model.size[2]) / 2)
        before, after = (complex(*(p[:2] - self.pivots[model.arm])) for p in (model.position, ends["position"]))
        yaw = model.yaw + float(np.angle(after / before)) + 5 * spread * rng.uniform(-1, 1)
        velocity = model.velocity if self.belt is None else np.append(self.belt, 0.0)
        return replace(model, position=ends["position"], goal=ends["goal"], size=size, yaw=yaw, velocity=velocity)

    def _container_poses(self, items: Sequence[Item]) -> list[Array]:
        """A container that receives none of the items stands where it was first seen."""
        receiving = {item.container.number: item.container.pose for item in items[::-1] if item.container}
        return [receiving.get(number, one.places[0].pose) for number, one in enumerate(self.seen_containers)]

    def _clear_of_the_base(self, item: Item, model: Item) -> bool:
        """Whether the turning shoulder passes it, or it starts no nearer than the demonstrated one."""
        drawn, shown = (np.linalg.norm(one.position[:2] - self.pivots[one.arm]) for one in (item, model))
        return bool(drawn >= min(SHOULDER + item.size[:2].max() / 2, shown) or self.start_region is not None)

    def _clear_of_containers(self, items: Sequence[Item]) -> bool:
        """Whether there is room for the fingers between each item and every container."""
        return all(
            (container.reach(pose, item.position[:2]) - 1) * container.size_m[:2].min() / 2 > item.size[:2].max()
            for container, pose in zip(self.seen_containers, self._container_poses(items), strict=True)
            for item in items
        )

    def _taken(self, items: Sequence[Item], others: Sequence[Item]) -> list[Disc]:
        """What the containers and the `others` cover of the table."""
        taken = [(other.position[:2], float(np.linalg.norm(other.size[:2]) / 2)) for other in others]
        for container, pose in zip(self.seen_containers, self._container_poses(items), strict=True):
            width = np.linalg.norm(container.size_m[:2]) if container.shape == "box" else container.size_m[0]
            taken.append((pose[:2], float(width) / 2))
        return taken

    def _distractors(self, items: list[Item], rng: np.random.Generator) -> tuple[Item, ...]:
        others: list[Item] = []
        for _ in range(50 * self.distractors):
            size = rng.uniform(0.015, 0.03, 3)
            position = np.append(items[0].position[:2] + rng.uniform(-0.1, 0.1, 2), self.table + size[2] / 2)
            taken = [point for item in (*items, *others) for point in (item.position, item.goal)]
            if np.linalg.norm((np.array(taken) - position)[:, :2], axis=1).min() > 0.055:
                others.append(Item(position, position, size, rng.uniform(0, np.pi)))
            if len(others) == self.distractors:
                break
        return tuple(others)

    def build(self, spec: mujoco.MjSpec) -> None:
        if self.shape == "mesh" and self.vertices is not None:
            spec.add_mesh(name="item", uservert=self.vertices.ravel())
        if self.belt is not None:
            spec.geom("table").surfacevel[:2] = self.belt
        names = [f"item{i}" for i in range(self.slots)] + [f"distractor{i}" for i in range(self._distractor_slots)]
        for slot, name in enumerate(names):
            body = spec.worldbody.add_body(name=name, pos=self._parking(slot))
            body.add_freejoint(name=name)
            shape = self.shape if slot < self.slots else "box"
            kind = getattr(mujoco.mjtGeom, f"mjGEOM_{shape.upper()}")
            geom = body.add_geom(name=name, type=kind, size=[0.06] * 3, mass=self.mass, rgba=[0.85, 0.25, 0.2, 1])
            geom.meshname = "item" if shape == "mesh" else ""
            make_graspable(geom)
            if slot < self.slots:
                geom.conaffinity |= 8 << slot
                self._build_supports(spec, slot)
        for number, container in enumerate(self.seen_containers):
            add_container(spec, number, container, sum(8 << slot for slot in range(self.slots)))

    def _build_supports(self, spec: mujoco.MjSpec, slot: int) -> None:
        """Shelves stand for whatever held or received the item. Their shape is unknown, so only it feels them."""
        for end in ("stand", "shelf"):
            body = spec.worldbody.add_body(name=f"{end}{slot}", mocap=True, pos=_PARKED - [0, 0, 3])
            geom = body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[SURFACE, SURFACE, 0.01], pos=[0, 0, -0.01])
            geom.name = f"{end}{slot}"
            make_support(geom)
            if end == "shelf":  # A dead landing: how things tumble inside an unseen bin is not the policy's doing.
                geom.size[:2], geom.condim, geom.friction = SHELF, 6, [1.0, 0.02, 0.02]
            elif self.belt is not None:
                geom.surfacevel[:2] = self.belt
            geom.contype, geom.rgba = 8 << slot, [0.75, 0.72, 0.66, 1]
        if self.container is not None:
            inside = [*self.container[:2] / 2, 0.0005]  # Its bottom is only drawn: the shelf bears the item.
            body.add_geom(name=f"wall{slot}", type=mujoco.mjtGeom.mjGEOM_BOX, size=inside, contype=0, conaffinity=0)
            half = self.container / 2
            for axis, side in ((0, -1), (0, 1), (1, -1), (1, 1)):
                size, centre = half + np.array([_WALL, _WALL, 0]), np.array([0.0, 0.0, half[2]])
                size[axis], centre[axis] = _WALL, side * (half[axis] + _WALL)
                wall = body.add_geom(
                    name=f"wall{slot}.{axis}.{side}", type=mujoco.mjtGeom.mjGEOM_BOX, size=size, pos=centre
                )
                make_support(wall)
                if slot:  # Containers may overlap, so only the first stops fingers and other items.
                    wall.contype = 8 << slot

    def _parking(self, slot: int) -> Array:
        return _PARKED + np.array([0, 0.2 * slot, self.table + 0.06])

    def place(self, batch: Batch, scenarios: Sequence[Scenario]) -> None:
        for n, scenario in enumerate(scenarios):
            for i, item in enumerate(scenario.distractors):
                put_item(batch, n, f"distractor{i}", item, item.shape or "box", self.mass)
            for slot, item in enumerate(scenario.items):
                put_item(batch, n, f"item{slot}", item, item.shape or self.shape, self.mass)
                self._support(batch, n, slot, item)
            for mocap, (x, y, yaw) in enumerate(self._container_poses(scenario.items), start=2 * self.slots):
                batch.bind("mocap_pos")[n, mocap] = [x, y, self.table]
                batch.bind("mocap_quat")[n, mocap] = [np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]

    def _support(self, batch: Batch, n: int, slot: int, item: Item) -> None:
        start, goal = (centre - [0, 0, item.size[2] / 2] for centre in (item.position, item.goal))
        places = batch.bind("mocap_pos")[n]
        steps_down = goal[2] < start[2] - 1e-4
        if start[2] > self.table + 1e-4:
            places[2 * slot] = start
            if steps_down:
                batch.expand("geom_size")[n, batch.geom(f"stand{slot}").id, :2] = SHELF
        if item.container:  # Its floor bears the item.
            return
        if goal[2] > (self.table if steps_down else start[2]) + 1e-4 or self.container is not None:
            places[2 * slot + 1] = goal
        elif self.belt is not None:  # The belt would carry it off again.
            places[2 * slot + 1] = goal + np.array([0, 0, 0.001])

    def judge(self, scenario: Scenario, trace: Trace) -> Outcome:
        verdicts = [self._judge_item(item, slot, trace) for slot, item in enumerate(scenario.items)]
        failure = next((failure for failure, _ in verdicts if failure), None)
        for i, other in enumerate(scenario.distractors):
            if np.linalg.norm(trace.positions[-1, self.slots + i] - other.position) > 0.01 and self.belt is None:
                failure = failure or "hit a distractor"
        return Outcome(failure is None, failure, max((error for _, error in verdicts), default=0.0))

    def _judge_item(self, item: Item, slot: int, trace: Trace) -> tuple[str | None, float]:
        path, gap = trace.positions[:, slot], trace.gaps[:, item.arm]
        to_goal = np.linalg.norm((path - item.goal)[:, :2], axis=1)
        in_hand = np.linalg.norm(path - trace.tools[:, item.arm], axis=1) < 0.01 + np.linalg.norm(item.size) / 2
        gripped = in_hand & (np.abs(gap - item.size[1]) < 0.004 + 0.2 * item.size[1])
        tolerance = self.tolerance if self.container is None else float(self.container[:2].min() / 2)
        arrived = (to_goal <= tolerance) & (path[:, 2] > item.goal[2] - item.size[2] / 2 - 0.002)
        over_goal = to_goal < tolerance + 0.01
        lowest = path[:, 2] - np.abs(trace.rotations[:, slot, 2]) @ item.size / 2
        if self.container is not None:  # Not perched on its rim.
            arrived &= lowest < item.goal[2] - item.size[2] / 2 + self.container[2] - 0.002
        if item.container:
            container = self.seen_containers[item.container.number]
            reach = container.reach(item.container.pose, path[:, :2])
            over_goal = reach < 1 + 0.02 / container.size_m[:2].min()
            arrived = (reach < 1) & (lowest < self.table + max(container.size_m[2] - 0.002, 0.01))
        round_all_over = (item.shape or self.shape) == "sphere"
        stages = {
            "not lifted": (gripped & (path[:, 2] > item.position[2] + MIN_LIFT)).any(),
            "dropped": (gripped & over_goal).any(),
            "missed the goal": arrived[trace.end] and arrived[-1],
            "not released": not in_hand[-1] or gap[-1] > item.size[1] + 0.002,
            "not settled": np.linalg.norm(path[-1] - path[-2]) * trace.fps < 0.01,
            "toppled": not item.upright or round_all_over or trace.rotations[-1, slot, 2, 2] > np.cos(MAX_TILT),
        }
        return next((name for name, passed in stages.items() if not passed), None), float(to_goal[-1])


def put_item(batch: Batch, n: int, name: str, item: Item, shape: str, mass: float) -> None:
    """Give the body and geom `name` of simulation n the item's place, speed, size and shape."""
    batch.joint(name).qpos[n] = [*item.position, np.cos(item.yaw / 2), 0, 0, np.sin(item.yaw / 2)]
    batch.joint(name).qvel[n, :3] = item.velocity
    if shape == "mesh":
        return
    half, geom, body = item.size / 2, batch.geom(name).id, batch.body(name).id
    length = {"cylinder": half[2], "capsule": half[0] - half[1]}.get(shape, 0)
    batch.expand("geom_size")[n, geom] = half if shape == "box" else [half[1], length, 0]
    batch.expand("geom_rbound")[n, geom] = np.linalg.norm(half)
    batch.expand("body_inertia")[n, body] = mass * ((half**2).sum() - half**2) / 3
    if item.shape:
        batch.expand("geom_type")[n, geom] = int(getattr(mujoco.mjtGeom, f"mjGEOM_{shape.upper()}"))
    if shape == "capsule":
        batch.expand("geom_quat")[n, geom], batch.expand("geom_sameframe")[n, geom] = np.sqrt([0.5, 0, 0.5, 0]), 0


def _with_container_moved(
    item: Item, model: Item, earlier: Sequence[Item], most_turn: float, rng: np.random.Generator
) -> Item:
    """The item with its container moved along with its goal, or with its goal where an earlier one put that."""
    if model.container is None:
        return item
    before = model.container.pose
    placed = (one.container for one in earlier if one.container and one.container.number == model.container.number)
    if container := next(placed, None):
        turn = about_z(container.pose[2] - before[2])[:2, :2]
        goal = np.append(container.pose[:2] + turn @ (model.goal[:2] - before[:2]), item.goal[2])
        return replace(item, goal=goal, container=container)
    yaw = most_turn * rng.uniform(-1, 1)
    centre = item.goal[:2] + about_z(yaw)[:2, :2] @ (before[:2] - model.goal[:2])
    return replace(item, container=replace(model.container, pose=np.append(centre, before[2] + yaw)))


def _apart(item: Item, other: Item) -> bool:
    clearance = (np.linalg.norm(item.size[:2]) + np.linalg.norm(other.size[:2])) / 2 + 0.012
    return bool(np.linalg.norm((item.position - other.position)[:2]) > clearance)
