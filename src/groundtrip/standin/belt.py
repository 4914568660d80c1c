"""The stand-in beside a conveyor, with an object tracker that has faults of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array, about_z, stream
from groundtrip.rig.protocols import Observation
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.belt import BeltLayout
from groundtrip.sim.render.camera import Camera
from groundtrip.standin.camera import HiddenCamera, draw_camera
from groundtrip.standin.hidden import Hidden
from groundtrip.standin.rig import FPS, HOME, StandIn
from groundtrip.tasks.carry.conveyor import SHAPES, Conveyor

SECONDS = 12.0
BINS = np.array([[0.1, -0.15], [0.1, 0.15]])  # As the lab measured them, and tells its policies.
LANE = np.array([[-0.16, 0.21], [-0.11, 0.26]])
WIDTHS, HEIGHTS, YAWS = np.array([0.02, 0.028]), np.array([0.022, 0.026]), np.array([-0.3, 0.3])
NOMINAL, LIGHT = "nominal", "changed light"
SHIFTS = ("faster belt", "new objects", "beyond the demos")
CAMERA_SIZE = (160, 120)


@dataclass(frozen=True, eq=False)
class HiddenBelt:
    speed: float
    ripple: float  # The share by which a worn roller varies the speed.
    ripple_hz: float
    bin_errors: Array  # (2, 2) from where the lab believes its bins to be.
    offset: Array  # The tracker was set up with a tape measure.
    turn: float
    warp: Array  # The phases of an error of a millimeter that depends on the place.
    latency: float
    noise: float
    bounce: float = 0.0  # The share of items that hop out of their bin again.
    room: float = BeltLayout.room


def draw_belt(seed: int) -> HiddenBelt:
    rng = stream(seed, "stand-in belt")
    return HiddenBelt(
        speed=rng.uniform(0.035, 0.042),
        ripple=rng.uniform(0.06, 0.15),
        ripple_hz=rng.uniform(0.5, 1.0),
        bin_errors=rng.normal(0, 0.002, (2, 2)),
        offset=rng.normal(0, 0.003, 2),
        turn=rng.normal(0, np.radians(0.7)),
        warp=rng.uniform(0, 2 * np.pi, 2),
        latency=rng.uniform(0.03, 0.09),
        noise=rng.uniform(0.0003, 0.0006),
    )


@dataclass(frozen=True, eq=False)
class BeltTrials(Conveyor):
    """With no spread a trial is like the demos. With any, it has one of `shifts`."""

    shifts: Sequence[str] = SHIFTS
    beyond: tuple[float, float] = (0.015, 0.035)  # How far beside the lane such trials start.

    def draw(self, rng: np.random.Generator, spread: float) -> Scenario:
        shift = str(rng.choice(self.shifts)) if spread else NOMINAL
        place, width, shape = rng.uniform(*LANE), rng.uniform(*WIDTHS), SHAPES[rng.integers(len(SHAPES))]
        pace = rng.uniform(1.4, 1.75) if shift == "faster belt" else 1.0
        if shift == "beyond the demos":
            side = max(int(rng.integers(2)), int(self.beyond[1] > self.fixtures.beside))  # The near edge.
            place[1] = LANE[side, 1] + (2 * side - 1) * rng.uniform(*self.beyond)
        if shift == "new objects":
            kind = rng.integers(3)
            width, shape = (
                (rng.uniform(0.015, 0.018), rng.uniform(0.03, 0.034), width)[kind],
                (shape, "capsule")[kind // 2],
            )
        height = rng.uniform(*HEIGHTS) + (width - WIDTHS.mean()) / 2
        item = self.item(rng, place, width, height, shape, pace)
        item = replace(item, goal=np.append(BINS[item.color], item.goal[2]))
        return Scenario(HOME + np.append(rng.normal(0, 0.02, 5), 0), (item,), slice=shift)


class BeltStandIn(StandIn):
    tracked = True
    wording = "Pick the object off the belt and sort it by color"

    def __init__(self, hidden: Hidden, belt: HiddenBelt) -> None:
        self._belt = belt
        self.trials = self._trials(hidden)
        super().__init__(hidden, self.trials)

    def _layout(self) -> BeltLayout:
        belt = self._belt
        return BeltLayout(np.array([0, -belt.speed]), LANE, BINS + belt.bin_errors, WIDTHS, HEIGHTS, YAWS, belt.room)

    def _trials(self, hidden: Hidden) -> BeltTrials:
        return BeltTrials(self._layout(), hidden.table, HOME, SECONDS, hidden.mass)

    def tape_measure(self) -> tuple[BeltLayout, float]:
        """The layout and the belt's height, as a careful person gets them with a ruler, calipers and a stopwatch."""
        rng, true = stream(self._hidden.seed, "tape measure"), self.trials.layout
        velocity, lane = true.velocity * rng.normal(1, 0.05), true.lane + rng.normal(0, 0.002, 2)
        return replace(true, velocity=velocity, lane=lane, bins=BINS), self._hidden.table + rng.normal(0, 0.001)

    def measured_camera(self) -> Camera:
        """The camera as a ruler, a protractor and its data sheet place it."""
        rng, true = stream(self._hidden.seed, "measured camera"), self.camera.truth
        rotation = true.rotation @ Rotation.from_rotvec(rng.normal(0, np.radians(1), 3)).as_matrix()
        return Camera(rng.normal(true.position, 0.005), rotation, true.focal * rng.normal(1, 0.02), true.size)

    @cached_property
    def camera(self) -> HiddenCamera:
        return draw_camera(self._hidden.seed, CAMERA_SIZE, target=(0.17, 0.0, 0.06), around=0.9, half_width=0.25)

    def lamp(self, scenario: Scenario) -> Array:
        rng = stream(scenario.seed, "lamp")
        changed = rng.choice([0.7, 1.25]) * np.exp(rng.normal(0, 0.06, 3))
        return changed if scenario.slice == LIGHT else np.ones(3)

    def reset(self, scenarios: Sequence[Scenario]) -> Observation:
        self._luck = [stream(scenario.seed, "belt") for scenario in scenarios]
        self._phases = np.array([rng.uniform(0, 2 * np.pi) for rng in self._luck])
        self._velocities = np.array([s.items[0].velocity if s.items else np.zeros(3) for s in scenarios])
        self._bouncy = [self._belt.bounce > stream(scenario.seed, "bounce").random() for scenario in scenarios]
        self._places: list[Array] = []
        return super().reset(scenarios)

    def _run(self, ids: Array | None) -> None:
        belt = self._belt
        wave = np.sin(2 * np.pi * belt.ripple_hz * len(self._past) / FPS + self._phases)
        Conveyor.belt_speeds(self.batch)[:] = np.linalg.norm(self._velocities, axis=1) * (1 + belt.ripple * wave)
        for n in np.flatnonzero(self._bouncy & self.over()).tolist():
            self.watch.nudge(n, np.array([-0.08, 0, 0.005]))
            self._bouncy[n] = False
        super()._run(ids)

    def _report(self, positions: Array, tools: Array) -> tuple[Array, Array]:
        belt = self._belt
        self._places.append(positions[:, 0])
        moment = len(self._places) - 1 - belt.latency * FPS
        before, share = int(max(moment, 0)), max(moment, 0) % 1
        seen = (1 - share) * self._places[before] + share * self._places[min(before + 1, len(self._places) - 1)]
        seen = (seen + min(moment, 0) / FPS * self._velocities - [0.2, 0, 0]) @ about_z(belt.turn).T + [0.2, 0, 0]
        seen[:, :2] += belt.offset + 0.001 * np.sin(20 * seen[:, 1::-1] + belt.warp)
        seen += belt.noise * np.array([rng.standard_normal(3) for rng in self._luck])
        return seen[:, None], self.robot.arms[0].poses(self._motors.encoders())[0][:, None]
