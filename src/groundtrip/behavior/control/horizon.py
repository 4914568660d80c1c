"""The receding horizon of one trial: follow a guide, and let the search shift the hands from it."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from groundtrip.arrays import Array, stream
from groundtrip.behavior import SearchName
from groundtrip.behavior.control.costs import trespass
from groundtrip.behavior.control.foresight import Foresight
from groundtrip.behavior.control.ilqg import ilqg
from groundtrip.behavior.control.problem import Problem
from groundtrip.behavior.control.sampling import mppi, predictive_sampling
from groundtrip.behavior.limits import Limits, tool_speeds
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.trace_log import JOINTS, Truth
from groundtrip.sim.twin_rig import TwinRig

SEARCHES = {"mppi": mppi, "sampling": predictive_sampling, "ilqg": ilqg}
BLOCK_S, BLOCKS = 0.2, 3  # It plans that many blocks ahead, and runs the first.
CANDIDATES, WORLDS = 12, 3
TOP_SPEED = 0.07  # Of the drift, in meters a second.
REMEMBERED_S = 0.6  # Of commands, which may still be on their way to the joints.


@dataclass(frozen=True, eq=False)
class Aim:
    residuals: Callable[[Truth, int], Array]  # At a frame of the guide.
    within: float  # Meters that matter. They set how finely it searches, and how hard it may press.
    arms: Sequence[Arm]  # That may drift.
    axes: int = 3  # Or 2, to stay level.
    search: SearchName = "mppi"  # That suits it best.


class Horizon:
    def __init__(self, rig: TwinRig, scenario: Scenario, search: SearchName, limits: Limits) -> None:
        twin = self._twin = rig.twin
        self._search = search
        self._limits = limits
        self._model = rig.model
        self._range = twin.command_range([])
        self.rng = stream(scenario.seed, "search")
        drawn = [twin.draw(int(seed)) for seed in self.rng.integers(1, 2**31, WORLDS - 1)]  # Never the trial's own.
        self.foresight = Foresight(rig, scenario, [twin.nominal, *drawn], CANDIDATES)
        self.frames = max(round(BLOCK_S * twin.fps), 1)
        self._sent = deque([scenario.start], maxlen=round(REMEMBERED_S * twin.fps) + 1)
        self._lean = np.zeros(len(scenario.start))
        self._poses: deque[Array] = deque(maxlen=3)

    @property
    def qpos(self) -> Array:
        return self._poses[-1]

    def see(self, qpos: Array) -> None:
        self._poses.append(qpos.copy())

    def note(self, wanted: Array, sent: Array) -> None:
        """What was sent, for the angles that were wanted."""
        self._sent.append(sent)
        self._lean = sent - wanted

    def follow(self, guide: Array, aim: Aim, velocity: Array | None = None) -> Iterator[Array]:
        """Each block's (frames, J) angles in turn, while the arms can reach. The guide's last pose is held for ever."""
        search = SEARCHES[aim.search if self._search == "auto" else self._search]
        knots = np.zeros((BLOCKS, len(aim.arms) * aim.axes)) + (0 if velocity is None else velocity)
        drift, velocity = 0 * knots[0], 0 * knots[0]
        for first in range(0, 10**9, self.frames):
            window = guide[np.minimum(first + np.arange(BLOCKS * self.frames), len(guide) - 1)]
            problem = self._problem(self._shifted(window, drift, aim)[0], aim, velocity, first)
            knots = search(problem, knots, self.rng)
            path = drift + problem.drift_weights() @ np.array([velocity, knots[0]])
            angles, miss = self._shifted(window[: self.frames], path, aim)
            if miss > 0.005:
                return
            yield angles
            drift, velocity, knots = path[-1], knots[0], np.vstack([knots[1:], knots[-1]])

    def _problem(self, window: Array, aim: Aim, velocity: Array, first: int) -> Problem:
        robot, limits, fps = self._twin.robot, self._limits, self._twin.fps
        give = np.clip(4 * aim.within, 0.004, 0.03)

        def residuals(truth: Truth, commands: Array, block: int) -> Array:
            angles = truth.signals[JOINTS]
            leads = [(arm.poses(commands - self._lean)[0] - arm.poses(angles)[0]) / give for arm in aim.arms]
            goals = aim.residuals(truth, first + (block + 1) * self.frames)
            return np.hstack([goals, *leads, trespass(robot, angles, limits)])

        qvel = np.empty(self._model.nv)
        mujoco.mj_differentiatePos(self._model, qvel, max(len(self._poses) - 1, 1) / fps, self._poses[0], self.qpos)
        nudges = 0.002 * np.eye(len(velocity))
        poses = np.tile(window[0], (len(nudges), 1))
        basis = (self._shifted(poses, nudges, aim)[0] - self._shifted(poses, -nudges, aim)[0]) / 0.004
        spare_speed = 0.8 * (limits.tool_speed or np.inf) - tool_speeds(robot, window, fps).max()
        return Problem(
            foresight=self.foresight,
            qpos=self.qpos,
            qvel=qvel,
            sent=np.array(self._sent),
            base=(window + self._lean).reshape(BLOCKS, self.frames, -1),
            basis=basis,
            velocity=velocity,
            residuals=residuals,
            noise=float(np.clip(2 * aim.within, 0.008, 0.02)),
            top_speed=float(np.clip(spare_speed, 0, TOP_SPEED)),
            top_change=0.3 * (limits.tool_acceleration or np.inf) * BLOCK_S,
            fps=fps,
        )

    def _shifted(self, poses: Array, drifts: Array, aim: Aim) -> tuple[Array, float]:
        """(T, J) poses with the tools moved by one drift or by (T, D), and the farthest that any falls short."""
        shifts = np.zeros((len(poses), len(aim.arms), 3))
        shifts[..., : aim.axes] = drifts.reshape(-1, len(aim.arms), aim.axes)
        poses, worst = poses.copy(), 0.0
        for number, arm in enumerate(aim.arms):
            points, rotations = arm.poses(poses)
            limits = np.sort(np.column_stack([self._range, *poses])[arm.joints], axis=1)[:, [0, -1]]
            for row, point in enumerate(points + shifts[:, number]):
                poses[row], miss = arm.solve(poses[row], point, rotations[row], np.zeros(3), limits)
                worst = max(worst, miss)
        return poses, worst
