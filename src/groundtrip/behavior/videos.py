"""Film the demos that were kept."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from groundtrip.arrays import stream
from groundtrip.behavior.restyling import GuidedRestyle, Restyle, restyled
from groundtrip.data.episode import OBJECTS, Episode
from groundtrip.data.formats.lerobot.writer import EpisodeWithVideo
from groundtrip.data.formats.video import Codec, encode
from groundtrip.errors import GroundtripError
from groundtrip.rig.protocols import PICTURE_SIZE
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.opengl import backend
from groundtrip.sim.sensors.builtin import QPOS
from groundtrip.sim.sensors.objects import FIELDS
from groundtrip.sim.sensors.spots import spot_names, spots_in, spots_key, untracked
from groundtrip.sim.twin_rig import TwinRig

STEADY_SHAKE = 0.2
DIFFUSERS = "diffusers:"


@dataclass(frozen=True)
class Videos:
    """How generated demos are filmed."""

    codec: Codec = "h264"
    variation: float = 1.0  # How widely each demo's view varies around the fitted one.
    masks: bool = False  # Also store each pixel's label and depth.
    restyle: Mapping[str, Restyle] = field(default_factory=dict)  # By camera.
    opengl: bool = False  # Draw with MuJoCo's renderer in place of the built-in one.
    width: int | None = None  # The most pixels across. By default each camera's own, and `FINE_WIDTH` in a run.
    # The share of demos whose cameras stay nearly where they were fitted. If all moved, a policy would learn to
    # distrust where it sees things, and grasp less exactly.
    steady: float = 0.9
    roam: float = 0.0  # Meters by which each demo's fixed cameras may move, where the twin has a scan of the bench.
    restyler: str = "auto"  # Or "filter", "flow", or `DIFFUSERS` and a pipeline's name.
    restyle_minutes: float = 1.5  # Of one core, up to which "auto" tries the flow.

    def __post_init__(self) -> None:
        if self.opengl:
            backend()
        if self.width is not None and self.width < PICTURE_SIZE[0]:
            raise GroundtripError(f"--video-width is {PICTURE_SIZE[0]} pixels or more, not {self.width}.")
        if self.restyler not in ("auto", "filter", "flow") and not self.restyler.startswith(DIFFUSERS):
            raise GroundtripError(f"--restyler is auto, filter, flow or {DIFFUSERS}NAME, not {self.restyler!r:.60}.")
        if not (0 <= self.roam <= 1 and self.restyle_minutes >= 0):
            raise GroundtripError("--roam is in meters, from 0 to 1, and --restyle-minutes cannot be negative.")
        if not 0 <= self.variation <= 10:
            raise GroundtripError(f"--visual-spread is a factor from 0 to 10, not {self.variation}.")


def spot_labels(rig: TwinRig) -> dict[str, list[str]]:
    """The names within each label that filming adds."""
    slots = len(rig.channels.get(OBJECTS, ())) // len(FIELDS)
    return {spots_key(name): spot_names(len(rig.twin.robot.arms), slots) for name in rig.twin.cameras if slots}


def _with_spots(rig: TwinRig, name: str, camera: Camera, scenario: Scenario, episode: Episode) -> Episode:
    if OBJECTS not in episode.extras:
        return episode
    robot = rig.twin.robot
    angles = episode.extras[QPOS][:, robot.qpos_index]
    rests = [item.position[2] for item in scenario.items]
    objects = untracked(episode.extras[OBJECTS], rig.twin.draw(scenario.seed).sensor, rig.fps)
    spots = spots_in(camera, robot, angles, objects, rests, rig.fps)
    return replace(episode, extras={**episode.extras, spots_key(name): spots})


def filmed(rig: TwinRig, settings: Videos, work: tuple[Scenario, Episode]) -> EpisodeWithVideo:
    (scenario, episode), videos, samples, extras = work, {}, {}, {}
    studio = rig.studio(scenario)
    shake = STEADY_SHAKE if stream(scenario.seed, "steady").random() < settings.steady else 1.0
    for view in rig.twin.views_for(scenario.seed, settings.variation, shake):
        if settings.roam:
            view = view.roamed(stream(scenario.seed, f"roam {view.name}"), settings.roam, rig.twin.table or 0.0)
        episode = _with_spots(rig, view.name, view.camera, scenario, episode)
        shape = (len(episode), *view.camera.size[::-1])
        clip, labels = np.empty((*shape, 3), np.uint8), np.empty(shape, np.uint8)
        depths = np.empty(shape if settings.masks else 0, np.uint16)
        guides = np.empty(shape if isinstance(settings.restyle.get(view.name), GuidedRestyle) else 0, np.float16)
        for t, picture in enumerate(
            studio.clip(view, episode.extras[QPOS], rig.fps, scenario.seed, opengl=settings.opengl)
        ):
            clip[t], labels[t] = picture.color, studio.labels.take(picture.geoms)
            if settings.masks:
                depths[t] = np.round(1000 * picture.depth)
            if len(guides):
                guides[t] = picture.depth
        if view.name in settings.restyle:
            clip = restyled(clip, labels, settings.restyle[view.name], guides)
        videos[view.name], samples[view.name] = (
            encode(clip, round(rig.fps), settings.codec),
            clip[::10, ::8, ::8].copy(),
        )
        if settings.masks:
            np.savez_compressed(buffer := io.BytesIO(), labels=labels, depth_mm=depths)
            extras[view.name] = buffer.getvalue()
    return EpisodeWithVideo(episode, videos, samples, extras, settings.codec)
