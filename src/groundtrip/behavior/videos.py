"""Film the demos that were kept."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import maximum_filter

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.data.formats.lerobot.writer import EpisodeWithVideo
from groundtrip.data.formats.video import Codec, encode
from groundtrip.errors import GroundtripError
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.render.opengl import backend
from groundtrip.sim.render.scene_renderer import LABELS
from groundtrip.sim.sensors.builtin import QPOS
from groundtrip.sim.twin_rig import TwinRig

Restyle = Callable[[Array], Array]  # From a (T, H, W, 3) clip of bytes to another.


@dataclass(frozen=True)
class Videos:
    codec: Codec = "h264"
    variation: float = 1.0  # How widely each demo's view varies around the fitted one.
    masks: bool = False  # Also store each pixel's label and depth.
    restyle: Mapping[str, Restyle] = field(default_factory=dict)  # By camera.
    opengl: bool = False  # Draw with MuJoCo's renderer in place of the built-in one.

    def __post_init__(self) -> None:
        if self.opengl:
            backend()
        if not 0 <= self.variation <= 10:
            raise GroundtripError(f"--visual-spread is a factor from 0 to 10, not {self.variation}.")


def restyled(clip: Array, labels: Array, restyle: Restyle) -> Array:
    """The items' own pixels are put back afterwards, so that no model can move or erase them."""
    result = np.asarray(restyle(clip))
    if (result.shape, result.dtype) != (clip.shape, clip.dtype):
        raise GroundtripError(f"A restyler must return bytes of the shape that it is given, {clip.shape}.")
    result = result if result.flags.writeable else result.copy()
    for frame, own, near in zip(result, clip, labels, strict=True):
        np.copyto(frame, own, where=maximum_filter(near == LABELS.index("item"), 3)[..., None])
    return result


def filmed(rig: TwinRig, settings: Videos, work: tuple[Scenario, Episode]) -> EpisodeWithVideo:
    (scenario, episode), videos, samples, extras = work, {}, {}, {}
    studio = rig.studio(scenario)
    for view in rig.twin.views_for(scenario.seed, settings.variation):
        shape = (len(episode), *view.camera.size[::-1])
        clip, labels = np.empty((*shape, 3), np.uint8), np.empty(shape, np.uint8)
        depths = np.empty(shape if settings.masks else 0, np.uint16)
        for t, picture in enumerate(
            studio.clip(view, episode.extras[QPOS], rig.fps, scenario.seed, opengl=settings.opengl)
        ):
            clip[t], labels[t] = picture.color, studio.labels.take(picture.geoms)
            if settings.masks:
                depths[t] = np.round(1000 * picture.depth)
        if view.name in settings.restyle:
            clip = restyled(clip, labels, settings.restyle[view.name])
        videos[view.name], samples[view.name] = (
            encode(clip, round(rig.fps), settings.codec),
            clip[::10, ::8, ::8].copy(),
        )
        if settings.masks:
            np.savez_compressed(buffer := io.BytesIO(), labels=labels, depth_mm=depths)
            extras[view.name] = buffer.getvalue()
    return EpisodeWithVideo(episode, videos, samples, extras, settings.codec)
