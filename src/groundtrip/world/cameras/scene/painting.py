"""Give each lifted thing the color and texture with which, in a view's light, it looks as it was recorded."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import median

from groundtrip.arrays import Array, between_frames, thinned
from groundtrip.data.episode import Episode
from groundtrip.reconstruct.posing import PosedEpisode, demos_to_pose
from groundtrip.sim.render.rasterizer import SurfacePoints
from groundtrip.sim.render.scene_renderer import LABELS
from groundtrip.sim.render.textures import Textures
from groundtrip.sim.render.views import CONTAINER, ITEM, View
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.scene.carried import colors_by_view
from groundtrip.world.cameras.scene.colors import blurred, centre_of, grown
from groundtrip.world.cameras.scene.shots import Shot
from groundtrip.world.cameras.scene.solids import Sighting
from groundtrip.world.cameras.scene.watching import Footage

GRAY = 128.0
EPISODES, SHOTS = 4, 10
LEAST_PIXELS = 12
OWN_COLORS = 80.0  # Levels of 255 from a thing's usual color.
TEXELS = 12  # Along each side of a thing.

Sightings = Mapping[str, Sequence[Sighting]]  # By the name under which views hold a thing's color.


@dataclass(frozen=True, eq=False)
class _Samples:
    """Recorded pixels of one thing, with the light taken out."""

    colors: Array  # (N, 3)
    texels: Array  # (N,) in its flattened texture.


def painted(twin: Twin, episodes: Mapping[int, Episode], footage: Sequence[Footage], sightings: Sightings) -> Twin:
    demos = demos_to_pose(twin, list(episodes.values())) if sightings else {}
    recorded = {name: colors_by_view(own) for name, own in sightings.items()}
    posed: dict[int, PosedEpisode] = {}
    views = []
    for number, view in enumerate(twin.views):
        painter = _Painter(view, sightings)
        for clip in _clips_to_paint_from(twin, [one for one in footage if one.view == number and one.episode in demos]):
            if clip.episode not in posed:
                posed[clip.episode] = PosedEpisode(twin, episodes[clip.episode], demos[clip.episode])
            painter.look_at(clip, posed[clip.episode], twin.fps)
        # A camera that never saw a thing takes the others' word.
        typical = {name: own.get(number, np.median(list(own.values()), axis=0)) for name, own in recorded.items()}
        views.append(painter.view(typical))
    return replace(twin, views=tuple(views))


def _clips_to_paint_from(twin: Twin, clips: Sequence[Footage]) -> list[Footage]:
    """Some from all over, and one in which each object is carried."""
    firsts = {one.carried_in[0] for one in twin.measured.scene.objects if one.carried_in}
    spread = thinned(clips, EPISODES)
    return [clip for clip in clips if clip in spread or clip.episode in firsts]


class _Painter:
    """Draws the things in gray, which shows their light, and compares that with the recording."""

    def __init__(self, view: View, sightings: Sightings) -> None:
        self._view = view
        named = [(name, one) for name in sightings for one in sightings[name]]
        self._sightings = {(name, one.shot.view, one.shot.episode, one.shot.frame): one for name, one in named}
        self._samples: dict[str, list[_Samples]] = defaultdict(list)
        self._shades: list[float] = []

    def look_at(self, clip: Footage, posed: PosedEpisode, fps: float) -> None:
        renderer = posed.renderer
        labels = np.array(LABELS)[renderer.labels]
        parts = {name: name for name, label in zip(renderer.names, labels, strict=False) if label == CONTAINER}
        keys = {**parts, **renderer.looks}
        colors = dict.fromkeys([*keys.values(), ITEM], np.full(3, GRAY))
        camera = self._view.camera.resized(clip.shots[0].camera.size)
        gray = replace(self._view.raw(), camera=camera, colors=colors, lighting=self._view.lighting)
        surfaces = renderer.surfaces(gray)

        sighted = {key[3] for key in self._sightings if key[1:3] == (clip.view, clip.episode)}
        spread = thinned(clip.shots, SHOTS)
        for shot in (shot for shot in clip.shots if shot in spread or shot.frame in sighted):
            [qpos] = between_frames(posed.qpos, np.array([shot.frame - camera.latency * fps]))
            shade = np.maximum(renderer.picture(gray, surfaces, qpos).color.mean(axis=2) / GRAY, 0.2)
            points = renderer.surface_points(gray, qpos)
            items = labels[points.geoms] == ITEM
            self._shades += [float(np.median(shade[items]))] if items.any() else []
            for name, key in keys.items():
                drawn = points.geoms == renderer.names.index(name)
                if drawn.sum() < LEAST_PIXELS:
                    continue
                if name in parts:
                    real = clip.still or shot
                    free = ~real.hidden & ~grown(items, camera.size[0] / 30) & self._on_container(shot)
                    self._add(key, real.picture, grown(drawn, -1) & free, shade, points)
                else:
                    self._add_object(key, shot, drawn, shade, points)

    def _on_container(self, shot: Shot) -> Array | bool:
        """A wrist camera draws it too roughly in place to trust any pixel but those of a sighting."""
        if not shot.on_wrist:
            return True
        sighting = self._sightings.get((CONTAINER, shot.view, shot.episode, shot.frame))
        if sighting is None:
            return False
        usual = np.median(shot.picture[sighting.mask], axis=0)  # What lies inside it is part of its silhouette.
        return np.asarray(grown(sighting.mask, -1.5) & (np.linalg.norm(shot.picture - usual, axis=2) < OWN_COLORS))

    def _add_object(self, key: str, shot: Shot, drawn: Array, shade: Array, points: SurfacePoints) -> None:
        """An object is drawn only near where it was, so the recording is shifted until the two coincide."""
        sighting = self._sightings.get((key, shot.view, shot.episode, shot.frame))
        if sighting is None:
            return
        shift = np.round(centre_of(drawn) - centre_of(sighting.mask)).astype(int)[::-1] * sighting.whole.all()
        picture, mask = (np.roll(layer, shift, axis=(0, 1)) for layer in (sighting.shot.picture, sighting.mask))
        self._add(key, picture, drawn & grown(mask, -1.5), shade, points)

    def _add(self, key: str, picture: Array, mask: Array, shade: Array, points: SurfacePoints) -> None:
        if mask.sum() < LEAST_PIXELS:
            return
        chosen = tuple(index[:: 1 + len(index) // 1500] for index in np.nonzero(mask))
        rows, columns = np.clip(points.places[chosen] * TEXELS, 0, TEXELS - 1).astype(int).T
        texels = (points.sides[chosen].astype(int) * TEXELS + rows) * TEXELS + columns
        self._samples[key].append(_Samples(picture[chosen] / shade[chosen][:, None], texels))

    def view(self, typical: Mapping[str, Array]) -> View:
        """What could not be compared pixel by pixel gets its `typical` color in the recording."""
        shade = float(np.median(self._shades)) if self._shades else 1.0
        colors = {name: color / shade for name, color in typical.items()}
        textures = {}
        for name, samples in self._samples.items():
            texture = _texture(np.concatenate([s.colors for s in samples]), np.concatenate([s.texels for s in samples]))
            colors[name] = texture.mean(axis=(0, 1, 2))
            textures[name] = (texture * 255 / max(texture.max(), 1)).round().astype(np.uint8)
        view = self._view
        return replace(view, colors={**view.colors, **colors}, textures=view.textures | Textures(textures))


def _texture(colors: Array, texels: Array) -> Array:
    """(6, N, N, 3) each texel's median. One with few pixels leans on its neighbors, and then on its side."""
    seen, counts = np.unique(texels, return_counts=True)
    values, weights = np.zeros((6, TEXELS, TEXELS, 3)), np.zeros((6, TEXELS, TEXELS, 1))
    values.reshape(-1, 3)[seen] = np.column_stack([median(channel, texels, seen) for channel in colors.T])
    weights.flat[seen] = np.minimum(counts / 10, 1)

    sides = texels // TEXELS**2
    upright = colors[sides < 4] if (sides < 4).sum() >= LEAST_PIXELS else colors
    for side in range(6):
        own = colors[sides == side]
        usual = np.median(own if len(own) >= LEAST_PIXELS else upright, axis=0)
        nearby = blurred(values[side] * weights[side], 1) + 0.05 * usual
        nearby /= blurred(weights[side], 1)[..., None] + 0.05
        values[side] = nearby + 0.6 * weights[side] * (values[side] - nearby)
    return values
