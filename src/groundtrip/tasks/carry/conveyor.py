"""The conveyor task: pick an item off a moving belt, and put it into the bin for its color."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array
from groundtrip.rig.scenario import Item, Outcome, Scenario
from groundtrip.sim.belt import BeltLayout
from groundtrip.sim.render.views import PALETTE, SCENERY
from groundtrip.sim.robots.robot import make_graspable, make_support
from groundtrip.sim.task import Trace
from groundtrip.tasks.carry.pick_place import MASS, MIN_LIFT, put_item

SHAPES = ("box", "cylinder")
_BOX = mujoco.mjtGeom.mjGEOM_BOX


@dataclass(frozen=True, eq=False)
class Fixtures:
    """How the belt and the bins are built. No recording measures these, so a twin assumes them."""

    thickness: float = 0.003  # How far the belt's surface lies above the table.
    bin: Array = field(default_factory=lambda: np.array([0.035, 0.035, 0.01]))  # Half its inner size.
    wall: float = 0.002  # Half its thickness.
    upstream: float = 0.06  # With `run` and `beside`, how far the belt reaches past the lane.
    run: float = 0.38
    beside: float = 0.045
    belt_color: Array = field(default_factory=lambda: np.array([0.3, 0.3, 0.32]))
    bin_colors: Array = field(default_factory=lambda: 0.45 + PALETTE / 600)


@dataclass(frozen=True, eq=False)
class Conveyor:
    """Each centimeter of spread also lets the belt run 10% slower or 25% faster, and sizes differ by 2 mm."""

    layout: BeltLayout
    table: float  # The belt's surface.
    start: Array
    seconds: float
    mass: float = MASS
    fixtures: Fixtures = field(default_factory=Fixtures)
    slots = 1

    def draw(self, rng: np.random.Generator, spread: float) -> Scenario:
        layout, wider = self.layout, np.array([-spread, spread])
        place = rng.uniform(*(layout.lane + wider[:, None]))
        width = max(rng.uniform(*(layout.widths + wider / 5)), 0.01)
        height = max(rng.uniform(*layout.heights) + (width - layout.widths.mean()) / 2, 0.012)
        pace = rng.uniform(max(1 - 10 * spread, 0.3), 1 + 25 * spread)
        item = self.item(rng, place, width, height, SHAPES[rng.integers(len(SHAPES))], pace)
        inside = ((place >= layout.lane[0]) & (place <= layout.lane[1])).all() and abs(pace - 1) < 0.05
        return Scenario(self.start, (item,), slice="inside" if inside else "outside")

    def item(
        self, rng: np.random.Generator, place: Array, width: float, height: float, shape: str, pace: float
    ) -> Item:
        """One of either color, at `place` in the belt's own axes, moving at `pace` times the belt's usual speed."""
        layout = self.layout
        color, yaw, depth = int(rng.integers(len(layout.bins))), rng.uniform(*layout.yaws), rng.uniform(0.9, 1.3)
        size = np.array({"box": [depth * width, width, height], "cylinder": [width, width, height]}.get(
            shape, [1.8 * width, width, width]
        ))  # fmt: skip
        position = np.append(place @ layout.axes, self.table + size[2] / 2)
        goal = np.append(layout.bins[color], position[2] - self.fixtures.thickness)
        return Item(position, goal, size, yaw, velocity=np.append(pace * layout.velocity, 0), shape=shape, color=color)

    def build(self, spec: mujoco.MjSpec) -> None:
        spec.geom("table").pos[2] = self.table - self.fixtures.thickness
        self._add_belt(spec)
        for color, centre in enumerate(self.layout.bins):
            self._add_bin(spec, color, centre)
        body = spec.worldbody.add_body(name="item0", pos=[-2, 0, self.table + 0.06])
        body.add_freejoint(name="item0")
        make_graspable(body.add_geom(name="item0", type=_BOX, size=[0.06] * 3, mass=self.mass))

    def _add_belt(self, spec: mujoco.MjSpec) -> None:
        layout, fixtures = self.layout, self.fixtures
        right, left = (fixtures.beside, layout.room) if layout.lane[0, 1] > 0 else (layout.room, fixtures.beside)
        low, high = layout.lane + np.array([[-fixtures.upstream, -right], [fixtures.run, left]])
        heading = np.arctan2(*layout.velocity[::-1])
        belt = spec.worldbody.add_geom(name=f"{SCENERY}belt", type=_BOX, size=[*(high - low) / 2, 0.01])
        belt.pos = [*(low + high) / 2 @ layout.axes, self.table - 0.01]
        belt.quat = [np.cos(heading / 2), 0, 0, np.sin(heading / 2)]
        belt.surfacevel[0] = 1e-3
        belt.rgba = [*fixtures.belt_color, 1]
        make_support(belt)

    def _add_bin(self, spec: mujoco.MjSpec, color: int, centre: Array) -> None:
        fixtures = self.fixtures
        body = spec.worldbody.add_body(
            name=f"bin{color}", pos=[*centre, self.table - fixtures.thickness + fixtures.bin[2]]
        )
        for axis, side in ((0, -1), (0, 1), (1, -1), (1, 1)):
            size, place = fixtures.bin + np.array([fixtures.wall, fixtures.wall, 0]), np.zeros(3)
            size[axis], place[axis] = fixtures.wall, side * (fixtures.bin[axis] + fixtures.wall)
            wall = body.add_geom(name=f"{SCENERY}bin{color}.{axis}.{side}", type=_BOX, size=size, pos=place)
            wall.rgba = [*fixtures.bin_colors[color % len(fixtures.bin_colors)], 1]
            make_support(wall)

    def place(self, batch: Batch, scenarios: Sequence[Scenario]) -> None:
        for n, item in ((n, item) for n, scenario in enumerate(scenarios) for item in scenario.items):
            put_item(batch, n, "item0", item, item.shape or "box", self.mass)
            self.belt_speeds(batch)[n] = np.linalg.norm(item.velocity)

    @staticmethod
    def belt_speeds(batch: Batch) -> Array:
        """(N,) to read or to set."""
        return batch.expand("geom_surfacevel")[:, batch.geom(f"{SCENERY}belt").id, 0]

    def over(self, scenarios: Sequence[Scenario], positions: Array, tools: Array) -> Array:
        """A trial ends once its item lies in a bin with the hand gone, or has left the belt's far end."""
        items = positions[:, 0]
        left = (self._bin_at(items) >= 0) & (np.linalg.norm(items - tools[:, 0], axis=1) > 0.035)
        return left | (items[:, :2] @ self.layout.axes[0] > self.layout.lane[1, 0] + self.fixtures.run)

    def _bin_at(self, points: Array) -> Array:
        """For (N, 3) centres of items, the bin that each is down in, or -1."""
        half = self.fixtures.bin
        within = (np.abs(points[:, None, :2] - self.layout.bins) < half[:2]).all(axis=2)
        return np.where(within.any(axis=1) & (points[:, 2] < self.table + 2 * half[2]), within.argmax(axis=1), -1)

    def judge(self, scenario: Scenario, trace: Trace) -> Outcome:
        if not scenario.items:
            return Outcome(True)
        item, path = scenario.items[0], trace.positions[:, 0]
        in_hand = np.linalg.norm(path - trace.tools[:, 0], axis=1) < 0.01 + np.linalg.norm(item.size) / 2
        landed = self._bin_at(path[-1:])[0]
        stages = {
            "not lifted": (in_hand & (path[:, 2] > item.position[2] + 2 * MIN_LIFT)).any(),
            "missed the bin": landed >= 0,
            "wrong bin": landed == item.color,
            "not released": not in_hand[-1] or trace.gaps[-1, 0] > item.size[1] + 0.002,
        }
        failure = next((name for name, passed in stages.items() if not passed), None)
        return Outcome(failure is None, failure, float(np.linalg.norm((path[-1] - item.goal)[:2])))
