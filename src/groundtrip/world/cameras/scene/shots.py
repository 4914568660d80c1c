"""Pictures from all over an episode, each with where its camera was and which of its pixels the robot covers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from groundtrip.arrays import Array, arc_length, between_frames
from groundtrip.data.episode import Episode
from groundtrip.data.formats.video import read_frames
from groundtrip.reconstruct.posing import PosedEpisode, with_jaws_stopped
from groundtrip.reconstruct.scene import Demo
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.scene_renderer import LABELS
from groundtrip.sim.render.views import View
from groundtrip.sim.seen import SeenScene
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.footage import held_out
from groundtrip.world.cameras.scene.colors import color_bins, grown

FIXED_WIDTH, WRIST_WIDTH = 480, 320  # Things are measured in pictures no wider than this.
FIXED_SHOTS, WRIST_SHOTS = 20, 28  # Of each episode.
EPISODES = (3, 12)  # The fewest and most that are watched through one camera in one place.
PIXEL_BUDGET = 1.5e9  # How many may be decoded for it: about eight seconds' worth.
ROBOT_MARGIN = 0.015  # In picture widths. A model's outline is never quite the robot's.


@dataclass(frozen=True, eq=False)
class Shot:
    view: int  # Its number among the twin's views.
    episode: int
    frame: int
    moment: float  # The frame of the joint readings that it shows.
    camera: Camera  # In the base's frame, at the picture's size.
    picture: Array
    hidden: Array  # (H, W) where the robot is, or where nothing else is known.
    on_wrist: bool = False

    @cached_property
    def bins(self) -> Array:
        return color_bins(self.picture)

    def pixels_per_meter(self, point: Array) -> float:
        """Near a point, across the line of sight."""
        distance = max(float(np.linalg.norm(point - self.camera.position)), 0.01)
        return float(self.camera.focal * self.camera.stretch**0.5 / distance)

    def spots_at(self, height: float, pixels: Array | None = None) -> Array:
        """(..., 2) where the rays of (..., 2) columns and rows, or of all pixels, meet a level plane."""
        rays = self.camera.rays() if pixels is None else self.camera.rays()[pixels[..., 1], pixels[..., 0]]
        rays = rays @ self.camera.rotation.T
        reach = (height - self.camera.position[2]) / np.minimum(rays[..., 2:], -1e-6)
        return np.asarray(self.camera.position[:2] + reach * rays[..., :2])


class Photographer:
    """Takes the shots of a twin's views from the recorded videos."""

    def __init__(self, twin: Twin, episodes: Sequence[Episode], demos: dict[int, Demo]) -> None:
        self._twin = twin
        self._episodes = episodes
        self._demos = demos
        self._renderer = PosedEpisode(twin.with_measured(scene=SeenScene()), episodes[0]).renderer

    def episodes_of(self, view: View) -> Sequence[Episode]:
        """Those that are worth decoding."""
        filmed = [episode for episode in self._episodes if episode.index in view.episodes]
        pixels = np.prod(view.camera.size) * np.mean([len(episode) for episode in filmed] or [1])
        count = min(int(np.clip(PIXEL_BUDGET / pixels, *EPISODES)), len(filmed))
        return [filmed[k] for k in np.linspace(0, len(filmed) - 1, count).round().astype(int)]

    def shots(self, number: int, view: View, episode: Episode, largest: int | None = None) -> tuple[list[Shot], Array]:
        """The shots of one episode, and their pictures at up to the `largest` width."""
        on_wrist = view.camera.arm is not None
        camera = view.camera.resized(no_wider(view.camera.size, WRIST_WIDTH if on_wrist else FIXED_WIDTH))
        frames = _spread_frames(episode, self._twin.fps, WRIST_SHOTS if on_wrist else FIXED_SHOTS)
        pictures = read_frames(episode, view.name, no_wider(view.camera.size, largest or camera.size[0]), frames)
        moments = np.array(frames) - camera.latency * self._twin.fps
        demo = self._demos.get(episode.index)
        states = with_jaws_stopped(self._twin, episode, demo) if demo else episode.state
        bare = replace(view.raw(), camera=camera)
        shots = []
        for frame, moment, angles, picture in zip(
            frames, moments, between_frames(states, moments), pictures, strict=True
        ):
            placed = camera if camera.arm is None else camera.carried(*self._twin.robot.arms[camera.arm].poses(angles))
            small = cv2.resize(picture, camera.size, interpolation=cv2.INTER_AREA)
            shots.append(Shot(number, episode.index, frame, moment, placed, small, self._robot(bare, angles), on_wrist))
        return shots, pictures

    def _robot(self, view: View, angles: Array) -> Array:
        qpos = self._renderer.qpos.copy()
        self._twin.robot.set_pose(qpos, angles)
        geoms = self._renderer.picture(view, self._renderer.surfaces(view), qpos).geoms
        return grown(self._renderer.labels[geoms] == LABELS.index("arm"), ROBOT_MARGIN * view.camera.size[0])


def no_wider(size: tuple[int, int], width: int) -> tuple[int, int]:
    return size if size[0] <= width else (width, round(size[1] * width / size[0]))


def _spread_frames(episode: Episode, fps: float, count: int) -> list[int]:
    """Mostly by how far the joints have moved, so that a long pause is not most of them."""
    usable = np.flatnonzero(~held_out(episode, fps))
    travel = arc_length(episode.state[usable])
    progress = 2 * travel / max(travel[-1], 1e-9) + np.linspace(0, 1, len(usable))
    places = np.searchsorted(progress, np.linspace(0, progress[-1], count))
    return np.unique(usable[np.minimum(places, len(usable) - 1)]).tolist()
