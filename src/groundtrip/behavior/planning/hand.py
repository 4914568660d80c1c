"""One hand in one trial: where it can go, and the motions that take it there."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from groundtrip.arrays import Array, arc_length, ease
from groundtrip.behavior.limits import Limits
from groundtrip.behavior.planning.feedforward import servo_lag
from groundtrip.behavior.planning.timing import smooth_path, time_optimal
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.task import Signals
from groundtrip.sim.twin import Twin
from groundtrip.tasks.entities import Part
from groundtrip.tasks.goals import position, rotation
from groundtrip.tasks.probe import ROBOT, SceneProbe
from groundtrip.tasks.stages import Stage

JOINT_SPEED, JOINT_ACCELERATION = 2.0, 10.0  # Radians a second, and a second squared.
TOOL_ACCELERATION = 2.5
TRAVELLING, CAREFUL = 0.5, 0.12  # The tool's speed in free space, and near things.
SETTLE_S = 0.12
CLEARANCE = 0.005
UP = np.array([0.0, 0.0, 1.0])

Motion = Iterator[Array]  # The (J,) angles that are wanted in each frame. The trial moves on between them.


class NoPlanError(Exception):
    """A few words on why the robot cannot go on."""


class SurpriseError(Exception):
    """The scene is no longer what the motion was planned for."""


@dataclass(frozen=True)
class Pace:
    factor: float = 1.0  # On every speed.
    limits: Limits = field(default_factory=Limits)

    def tool_speed(self, usual: float) -> float:
        return min(self.factor * usual, 0.7 * (self.limits.tool_speed or np.inf))


class Hand:
    """`signals` and `measured` are kept up to date by whoever runs its motions."""

    def __init__(self, twin: Twin, probe: SceneProbe, start: Array, pace: Pace) -> None:
        self.twin = twin
        self.probe = probe
        self.pace = pace
        self.arm: Arm = twin.robot.arms[0]
        self.lag = servo_lag(twin)
        self.angles = start.astype(float)  # Those last asked for.
        self.measured = self.angles
        self.trim = np.zeros(len(start))  # What this world's servos were seen to need on top.
        self.signals: Signals = {}
        self.holding: Part | None = None
        self.told: dict[str, Array] = {}  # The places that the rig gives for things that it cannot see.
        self._range = twin.command_range([])

    def pose_of(self, part: Part) -> tuple[Array, Array]:
        """Its true position and rotation now."""
        return position(self.signals, part)[0], rotation(self.signals, part)[0]

    def look(self) -> None:
        """Bring the probe up to date, to plan on."""
        self.probe.restore(self.signals)

    def solve(
        self, seed: Array, point: Array, world_from_tool: Array, held: Array, slack: float = 0.002
    ) -> Array | None:
        """Angles that bring `held`, in the tool frame, to `point`. The rotation is met as nearly as it can be."""
        angles, miss = self.arm.solve(seed, point, world_from_tool, held, self._range[self.arm.joints])
        return angles if miss <= slack else None

    def shifted(self, angles: Array, shift: Array, steps: int = 3, slack: float = 0.004) -> Array | None:
        """(steps, J) poses on a straight line from `angles`, with the tool turned alike."""
        point, world_from_tool = self.arm.poses(angles)
        rows = []
        for share in np.arange(1, steps + 1) / steps:
            solved = self.solve(angles, point + share * shift, world_from_tool, np.zeros(3), slack)
            if solved is None:
                return None
            angles = solved
            rows.append(angles)
        return np.array(rows)

    def seed(self, jaw: float) -> Array:
        """A pose to start searching from: this arm at home, and any other where it is."""
        angles = self.with_jaw(self.angles, jaw)
        angles[self.arm.joints] = self.twin.robot.home[self.arm.joints]
        return angles

    def with_jaw(self, angles: Array, jaw: float) -> Array:
        angles = angles.copy()
        angles[..., self.arm.gripper] = jaw
        return angles

    def clearance(self, poses: Array, ignored: Collection[str] = ()) -> float:
        """The least distance between the robot and the scene, over (K, J) poses."""
        least = np.inf
        for angles in np.atleast_2d(poses):
            self.probe.set_robot(angles, self.arm)
            least = min(least, self.probe.clearance((ROBOT,), ignored))
        return least

    def route_to(self, goal: Array, clearance: Callable[[Array], float] | None = None) -> Array:
        """Waypoints from here to `goal`, arched as high as it takes. `clearance` measures (K, J) poses."""
        clearance = clearance or self.clearance
        needed = min(CLEARANCE, clearance(np.array([self.angles, goal])) - 0.001)
        for height in (0.0, 0.03, 0.06, 0.1, 0.15, 0.22):
            waypoints = np.array([*self._arch(goal, height), goal])
            path = smooth_path(np.vstack([self.angles, waypoints]))[2::3]
            if clearance(path) >= needed and not self.pace.limits.enters_keep_out(self.twin.robot, path):
                return waypoints
        raise NoPlanError("no collision-free path")

    def _arch(self, goal: Array, height: float) -> Iterator[Array]:
        top = self.arm.poses(np.array([self.angles, goal]))[0][:, 2].max() + height
        for share in (0.1, 0.5, 0.9) if height else ():
            angles = self.angles + share * (goal - self.angles)
            point, world_from_tool = self.arm.poses(angles)
            point[2] = top
            yield self.arm.solve(angles, point, world_from_tool, np.zeros(3), self._range[self.arm.joints])[0]

    def move(self, waypoints: Array | Sequence[Array], tool_speed: float, times: Array | None = None) -> Motion:
        """Through the waypoints from rest to rest, as fast as the joints and that speed of the tool allow.

        With `times` for the start and for each waypoint, it is no faster than those.
        """
        corners = np.vstack([self.angles, waypoints])
        path, travel = smooth_path(corners), arc_length(corners)
        least = 0.0 if times is None else np.diff(np.interp(np.linspace(0, travel[-1], len(path)), travel, times))
        tool_steps = np.linalg.norm(np.diff(self.arm.poses(path)[0], axis=0), axis=1)
        joint_steps = np.abs(np.diff(path, axis=0)).max(axis=1)
        lever = max(float((tool_steps / (joint_steps + 1e-9)).max()), 1e-3)
        speed = min(self.pace.factor * JOINT_SPEED, self.pace.tool_speed(tool_speed) / lever)
        acceleration = self.pace.factor**2 * min(JOINT_ACCELERATION, TOOL_ACCELERATION / lever)
        acceleration = min(acceleration, 0.5 * (self.pace.limits.tool_acceleration or np.inf) / lever)
        yield from time_optimal(path, speed, acceleration, self.twin.fps, least)

    def arrive(self, stage: Stage, waypoints: Array | Sequence[Array]) -> Motion:
        """The last stretch to the stage's goal."""
        yield from self.move(waypoints, CAREFUL)

    def blend(self, goal: Array, seconds: float) -> Motion:
        """A short, smooth change, such as the jaw's."""
        start = self.angles
        frames = max(round(seconds / self.pace.factor * self.twin.fps), 1)
        for share in ease(np.arange(1, frames + 1) / frames):
            yield start + share * (goal - start)

    def wait(self) -> Motion:
        """Until the joints have caught up."""
        for _ in range(max(round((self.lag + SETTLE_S) * self.twin.fps), 1)):
            yield self.angles

    def steady(self) -> Motion:
        """Wait in free space, and from then on aim off by what the joints still lack."""
        yield from self.wait()
        lacking = np.clip(self.angles - self.measured, -0.05, 0.05)
        self.trim[self.arm.joints] += 0.8 * lacking[self.arm.joints]

    def withdraw(self, distance: float = 0.03, ignored: Collection[str] = ()) -> Motion:
        """Leave by whichever way is the clearest: back along the fingers, or up."""
        self.look()
        backward = -self.arm.poses(self.angles)[1][:, 0]
        ways = (self.shifted(self.angles, distance * direction, slack=0.015) for direction in (backward, UP))
        reachable = [way for way in ways if way is not None]
        if reachable:
            yield from self.move(max(reachable, key=lambda way: self.clearance(way, ignored)), 2 * CAREFUL)


def unless(surprised: Callable[[], bool], motion: Motion) -> Motion:
    """The motion, broken off with a `SurpriseError` as soon as `surprised`."""
    for angles in motion:
        yield angles
        if surprised():
            raise SurpriseError


def has_moved(hand: Hand, part: Part, farther_than: float) -> Callable[[], bool]:
    """Tells whether the part has left the place where it is now."""
    [place] = position(hand.signals, part)
    return lambda: bool(np.linalg.norm(position(hand.signals, part)[0] - place) > farther_than)
