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
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.rasterizer import Surfaces
from groundtrip.sim.render.scene_renderer import SceneRenderer
from groundtrip.sim.render.views import View
from groundtrip.sim.task import Task, check_spread
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig

OVERVIEW_SIZE = (320, 240)


class TwinEnv(gymnasium.Env[dict[str, Any], Array]):
    """Actions are joint positions in the robot's own units. The one reward is 1, for a trial that ends in success.

    Observations have LeRobot's keys: `agent_pos`, `environment_state`, and `pixels` by camera if the twin has any.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, twin: Twin, task: Task, spread: float = 0.0, render_mode: str | None = "rgb_array") -> None:
        check_spread(spread)
        if render_mode not in (None, "rgb_array"):
            raise GroundtripError(f'TwinEnv cannot render as {render_mode!r}. Pass "rgb_array".')
        self._rig = TwinRig(twin, task)
        self._spread = spread
        self._map = twin.joint_map
        self._frames_left = 0
        self._scenario: Scenario | None = None
        self._overview: tuple[SceneRenderer, View, Surfaces] | None = None
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": round(twin.fps)}  # Video writers take no float.

        # lerobot-eval reads these three by name.
        self.task = self.task_description = twin.measured.task
        self._max_episode_steps = round(task.seconds * twin.fps)

        low, high = twin.command_range([]).T
        ends = np.array([np.minimum(low, twin.home), np.maximum(high, twin.home)])
        self._limits = np.sort(self._map.to_robot(ends), axis=0).astype(np.float32)
        self.action_space = spaces.Box(*self._limits)
        anywhere = np.sort(self._map.to_robot(ends + np.array([[-np.pi], [np.pi]])), axis=0).astype(np.float32)
        parts: dict[str, spaces.Space[Any]] = {"agent_pos": spaces.Box(*anywhere)}
        if OBJECTS in self._rig.channels:
            parts["environment_state"] = spaces.Box(-100, 100, (len(self._rig.channels[OBJECTS]),))
        if twin.cameras:
            parts["pixels"] = spaces.Dict(
                {_short(name): spaces.Box(0, 255, (h, w, 3), np.uint8) for name, (w, h) in twin.cameras.items()}
            )
        self.observation_space = spaces.Dict(parts)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        scenario = self._rig.task.draw(self.np_random, self._spread)
        self._scenario = replace(scenario, seed=int(self.np_random.integers(2**31)))
        self._frames_left = self._max_episode_steps
        self._overview = None
        return self._in_lerobots_keys(self._rig.reset([self._scenario])), {"slice": scenario.slice}

    def step(self, action: Array) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        if self._frames_left <= 0 or np.shape(action) != self._limits.shape[1:] or not np.isfinite(action).all():
            raise GroundtripError("step() takes one finite position for each joint, after reset() and before the end.")
        command = self._map.to_sim(np.clip(action, *self._limits))
        observation = self._in_lerobots_keys(self._rig.step(command[None], np.ones(1, bool)))
        over = bool(self._rig.over()[0])
        self._frames_left = 0 if over else self._frames_left - 1
        if self._frames_left:
            return observation, 0.0, False, False, {"is_success": False}
        [outcome] = self._rig.finish()
        terminated = over or outcome.success
        info = {"is_success": outcome.success, "failure": outcome.failure}
        return observation, float(outcome.success), terminated, not terminated, info

    def render(self) -> Any:
        """(H, W, 3) bytes: the robot and its task from the side, whatever cameras the twin has."""
        if self._scenario is None:
            raise GroundtripError("There is nothing to render yet. Call reset() first.")
        qpos = self._rig.simulator.batch.bind("qpos")[0]
        if self._overview is None:
            renderer = self._rig.studio(self._scenario)
            view = View("overview", _overview_camera(renderer.posed(qpos)[0][np.unique(renderer.shapes.owners)]), ())
            self._overview = renderer, view, renderer.surfaces(view)
        renderer, view, surfaces = self._overview
        return renderer.picture(view, surfaces, qpos).color

    def _in_lerobots_keys(self, observation: Observation) -> dict[str, Any]:
        parts: dict[str, Any] = {"agent_pos": self._map.to_robot(observation[STATE][0]).astype(np.float32)}
        if OBJECTS in observation:
            parts["environment_state"] = observation[OBJECTS][0].astype(np.float32)
        if self._rig.twin.cameras:
            pictures = self._rig.pictures(list(self._rig.twin.cameras), full=True)
            parts["pixels"] = {_short(name): batch[0] for name, batch in pictures.items()}
        return parts


def _overview_camera(points: Array) -> Camera:
    target = (points.min(axis=0) + points.max(axis=0)) / 2
    extent = max(np.ptp(points, axis=0).max(), 0.25)
    return Camera.looking(target + extent * np.array([1.7, -2.1, 1.1]), target, 1.75 * OVERVIEW_SIZE[1], OVERVIEW_SIZE)


def _short(camera: str) -> str:
    return camera.rpartition(".")[2]
