"""A twin with a task, as a Gymnasium environment."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from groundtrip.arrays import Array
from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.errors import GroundtripError
from groundtrip.rig.protocols import Observation
from groundtrip.sim.task import Task, check_spread
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig


class TwinEnv(gymnasium.Env[dict[str, Any], Array]):
    """Actions are joint positions in the robot's own units. The one reward is 1, for a trial that ends in success.

    Observations have LeRobot's keys: `agent_pos`, `environment_state`, and `pixels` by camera if the twin has any.
    """

    def __init__(self, twin: Twin, task: Task, spread: float = 0.0) -> None:
        check_spread(spread)
        self._rig, self._spread, self._map = TwinRig(twin, task), spread, twin.joint_map
        self.metadata = {"render_modes": [], "render_fps": twin.fps}
        ends = twin.command_range([]).T
        ends = np.array([np.minimum(ends[0], twin.home), np.maximum(ends[1], twin.home)])
        self._limits = np.sort(self._map.to_robot(ends), axis=0).astype(np.float32)
        self.action_space = spaces.Box(*self._limits)
        anywhere = np.sort(self._map.to_robot(ends + np.array([[-np.pi], [np.pi]])), axis=0).astype(np.float32)
        parts: dict[str, spaces.Space[Any]] = {
            "agent_pos": spaces.Box(*anywhere),
            "environment_state": spaces.Box(-100, 100, (len(self._rig.channels[OBJECTS]),)),
        }
        cameras = {_short(name): spaces.Box(0, 255, (h, w, 3), np.uint8) for name, (w, h) in twin.cameras.items()}
        self.observation_space = spaces.Dict(parts | ({"pixels": spaces.Dict(dict(cameras))} if cameras else {}))
        self._left = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        scenario = self._rig.task.draw(self.np_random, self._spread)
        self._left = round(self._rig.task.seconds * self._rig.fps)
        seen = self._rig.reset([replace(scenario, seed=int(self.np_random.integers(2**31)))])
        return self._observation(seen), {"slice": scenario.slice}

    def step(self, action: Array) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        if self._left <= 0 or np.shape(action) != self._limits.shape[1:] or not np.isfinite(action).all():
            raise GroundtripError("step() takes one finite position for each joint, after reset() and before the end.")
        seen = self._observation(
            self._rig.step(self._map.to_sim(np.clip(action, *self._limits))[None], np.ones(1, bool))
        )
        over, self._left = bool(self._rig.over()[0]), self._left - 1
        if self._left and not over:
            return seen, 0.0, False, False, {"is_success": False}
        [outcome], self._left = self._rig.finish(), 0
        ended = over or outcome.success
        return (
            seen,
            float(outcome.success),
            ended,
            not ended,
            {"is_success": outcome.success, "failure": outcome.failure},
        )

    def _observation(self, seen: Observation) -> dict[str, Any]:
        found: dict[str, Any] = {
            "agent_pos": self._map.to_robot(seen[STATE][0]).astype(np.float32),
            "environment_state": seen[OBJECTS][0].astype(np.float32),
        }
        if cameras := list(self._rig.twin.cameras):
            found["pixels"] = {_short(name): shots[0] for name, shots in self._rig.pictures(cameras, full=True).items()}
        return found


def _short(camera: str) -> str:
    return camera.rpartition(".")[2]
