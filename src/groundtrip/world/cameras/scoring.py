"""How alike a rendered clip is to the real one, with no labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from groundtrip.arrays import Array, overlap, thinned
from groundtrip.data.episode import Episode
from groundtrip.data.formats.video import read_frames
from groundtrip.reconstruct.posing import PosedEpisode
from groundtrip.reconstruct.scene import Demo
from groundtrip.sim.render.scene_renderer import LABELS
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.footage import fitting_size, held_out

SIZE = (80, 48)
DIFFERENCE = 30  # Levels of 255.
MOST_EPISODES, MOST_FRAMES = 4, 100  # That a fit scores each view on, and of each.
OUTLINED = [LABELS.index("arm"), LABELS.index("item")]


def motion_marks(clip: Iterable[Array]) -> Array:
    """(T, 48, 80) the pixels of a shrunken clip in which a color differs from that pixel's median."""
    small = np.array([cv2.resize(picture, SIZE, interpolation=cv2.INTER_AREA) for picture in clip], np.int16)
    return (np.abs(small - np.median(small, axis=0)) > DIFFERENCE).any(axis=3)


def motion_overlap(rendered: Iterable[Array], real: Iterable[Array]) -> float:
    """The intersection over the union of what moves in two clips of (H, W, 3) pictures."""
    return overlap(motion_marks(rendered), motion_marks(real))


@dataclass(frozen=True, eq=False)
class Likeness:
    """A view's rendered video against the recorded one."""

    held_out: float  # The motion overlap, on the frames that the fit left out,
    overall: float  # and on all.
    real: Array  # A few of the former,
    rendered: Array  # as the twin draws them,
    masks: Array  # and the pixels of its robot and objects.


def likeness(twin: Twin, views: Sequence[View], episodes: Sequence[Episode], demos: Mapping[int, Demo]) -> Likeness:
    """`views` are those of one camera in one place. `episodes` are in the twin's angles."""
    size = fitting_size(views[0].camera.size)
    view_of = {index: replace(view, camera=view.camera.resized(size)) for view in views for index in view.episodes}
    real_marks, rendered_marks, unseen, shown = [], [], [], []
    for episode in thinned([episode for episode in episodes if episode.index in view_of], MOST_EPISODES):
        view = view_of[episode.index]
        frames = list(thinned(range(len(episode)), MOST_FRAMES))
        real = read_frames(episode, view.name, size, frames)
        posed = PosedEpisode(twin, episode, demos.get(episode.index))
        drawn = list(posed.pictures(view, frames))
        real_marks.append(motion_marks(real))
        rendered_marks.append(motion_marks(picture.color for picture in drawn))
        unseen.append(held_out(episode, twin.fps)[frames])
        for n in np.flatnonzero(unseen[-1]) if unseen[-1].any() else [0]:
            shown.append((real[n].copy(), drawn[n].color, np.isin(posed.renderer.labels[drawn[n].geoms], OUTLINED)))
    ours, theirs, chosen = map(np.concatenate, (rendered_marks, real_marks, unseen))
    pictures = map(np.array, zip(*(shown[n * len(shown) // 8] for n in (1, 3, 5, 7)), strict=True))
    return Likeness(overlap(ours[chosen], theirs[chosen]), overlap(ours, theirs), *pictures)
