"""A rig in which the twin's arm moves through a recorded scene: all else in its pictures is the recording's pixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from groundtrip.arrays import Array, between_frames
from groundtrip.data.episode import STATE, Episode
from groundtrip.data.formats.video import read_frames
from groundtrip.reconstruct.posing import JAW_S, PosedEpisode, view_of
from groundtrip.reconstruct.scene import Carry
from groundtrip.rig.inputs import resized
from groundtrip.rig.protocols import FINE_WIDTH, Observation
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.scene_renderer import LABELS
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.tasks.bare import BareTable

ARM = LABELS.index("arm")
MARGIN = 0.025  # Of a picture's width: how far the real arm may show beyond the twin's.
AMPLE = 2.5  # Margins.
LEVER = 0.1  # Meters of travel that change a wrist camera's picture as much as a turn of one radian does.


@dataclass(frozen=True, eq=False)
class _Footage:
    """One camera's frames from before the object was touched."""

    view: View
    frames: Array  # (N, H, W, 3)
    cameras: Sequence[Camera]  # Where it was for each, in the base's frame.
    clearance: Array  # (N, H, W) from the twin's arm, in margins. Under 1, a pixel may show the real arm.

    @staticmethod
    def of(view: View, posed: PosedEpisode, episode: Episode, until: int, fps: float) -> "_Footage":
        numbers = list(range(0, until, 2))
        poses = between_frames(posed.qpos, np.array(numbers) - view.camera.latency * fps)
        free = [posed.renderer.labels[shot.geoms] != ARM for shot in posed.pictures(view, numbers)]
        distances = np.array([cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_C, 3) for mask in free])
        return _Footage(
            view,
            read_frames(episode, view.name, view.camera.size, numbers),
            [posed.renderer.staged(view, qpos)[0] for qpos in poses],
            np.minimum(distances / (MARGIN * view.camera.size[0]), AMPLE),
        )

    def seen_from(self, camera: Camera, item: Array) -> tuple[Array, Array]:
        """The scene with the `item` at its place, and which of the picture's pixels are known."""
        return self._uncovered(item) if self.view.camera.arm is None else self._warped(camera, item)

    def _uncovered(self, item: Array) -> tuple[Array, Array]:
        """Each pixel from the first frame with the arm well away. Around the item, any frame that shows it will do."""
        best = self.clearance.argmax(axis=0)
        lines, columns = np.indices(best.shape)
        column, line, _ = self.view.camera.project(item)
        around = np.hypot(columns - column, lines - line) < AMPLE * MARGIN * best.shape[1]
        return self.frames[best, lines, columns], self.clearance[best, lines, columns] > np.where(around, 0, 1)

    def _warped(self, camera: Camera, item: Array) -> tuple[Array, Array]:
        """The nearest frame, as if all in it lay at the item's height. If the item is in view, it must be in that."""
        ranks = [(_shows(camera, item) and not _shows(one, item), _distance(camera, one)) for one in self.cameras]
        nearest = ranks.index(min(ranks))
        rays = camera.rays() @ camera.rotation.T
        lengths = max(camera.position[2] - item[2], 0.01) / np.maximum(-rays[..., 2:], 0.05)
        column, row, depth = self.cameras[nearest].project(camera.position + lengths * rays).transpose(2, 0, 1)
        places = [row - 0.5, column - 0.5]
        colors = self.frames[nearest].transpose(2, 0, 1)
        planes = [map_coordinates(color, places, order=1, mode="nearest") for color in colors]
        clearance = map_coordinates(self.clearance[nearest], places, order=0, mode="grid-constant")
        return np.dstack(planes), (clearance > 1) & (depth > 0)


def _shows(camera: Camera, point: Array) -> bool:
    seen = camera.project(point)
    return bool((seen > 0).all() and (seen[:2] < camera.size).all())


def _distance(a: Camera, b: Camera) -> float:
    turn = np.linalg.norm(a.rotation - b.rotation) / np.sqrt(2)
    return float(np.linalg.norm(a.position - b.position) + LEVER * turn)


class RecordedScene(TwinRig):
    """It runs one trial, from the start of an episode in the twin's angles. The object cannot be touched."""

    def __init__(self, twin: Twin, episode: Episode, carry: Carry) -> None:
        super().__init__(twin, BareTable(episode.state[0]), world_of=lambda _: twin.nominal)
        self._episode = episode
        self._posed = PosedEpisode(twin, episode)
        self._item = carry.item.position
        self._untouched_until = max(carry.first_try - round(JAW_S * twin.fps), 1)
        self._footage: dict[tuple[str, bool], _Footage] = {}
        self._states: list[Array] = []

    def reset(self, scenarios: Sequence[Scenario]) -> Observation:
        observation = super().reset(scenarios)
        self._states = [observation[STATE][0]]
        return observation

    def step(self, actions: Array, running: Array) -> Observation:
        observation = super().step(actions, running)
        self._states.append(observation[STATE][0])
        return observation

    def pictures(self, cameras: Sequence[str], full: bool = False) -> Observation:
        qpos = np.tile(self._posed.qpos[0], (len(self._states), 1))
        self.twin.robot.set_pose(qpos, np.array(self._states))
        pictures = {name: self._picture(self._footage_of(name, full), qpos) for name in cameras}
        return {name: (picture if full else resized(picture))[None] for name, picture in pictures.items()}

    def _footage_of(self, name: str, full: bool) -> _Footage:
        if (name, full) not in self._footage:
            view = view_of(self.twin, name, self._episode.index).narrowed(None if full else FINE_WIDTH)
            self._footage[name, full] = _Footage.of(view, self._posed, self._episode, self._untouched_until, self.fps)
        return self._footage[name, full]

    def _picture(self, footage: _Footage, qpos: Array) -> Array:
        view, renderer, now = footage.view, self._posed.renderer, len(qpos) - 1
        [drawn] = renderer.clip(view, qpos, self.fps, now, [now])
        [shown] = between_frames(qpos, np.array([now - view.camera.latency * self.fps]))
        recorded, known = footage.seen_from(renderer.staged(view, shown)[0], self._item)
        return np.where((known & (renderer.labels[drawn.geoms] != ARM))[..., None], recorded, drawn.color)
