"""A camera's automatic exposure: how it brightens the picture when something dark fills it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import scipy  # It imports `stats`, which is slow, on first use.

from groundtrip.arrays import thinned
from groundtrip.data.episode import Episode
from groundtrip.data.formats.video import read_frames
from groundtrip.reconstruct.posing import PosedEpisode
from groundtrip.reconstruct.scene import Demo
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.footage import fitting_frames

WIDTH = 80
MOST_EPISODES, FRAMES = 6, 24  # The frames are of each episode.
LEAST_METERING = 0.15


def with_metering(twin: Twin, view: View, episodes: Sequence[Episode], demos: Mapping[int, Demo]) -> View:
    """The recorded pictures' gain over the twin's is a power of the twin's brightness, if the camera meters."""
    size = (WIDTH, round(WIDTH * view.camera.size[1] / view.camera.size[0]))
    plain = replace(view, camera=view.camera.resized(size), noise=0.0, exposure=0.0)
    levels, gains = [], []
    for episode in thinned([episode for episode in episodes if episode.index in view.episodes], MOST_EPISODES):
        frames = fitting_frames(episode, twin.fps, FRAMES).tolist()
        real = read_frames(episode, view.name, size, frames).mean(axis=3) + 1
        pictures = PosedEpisode(twin, episode, demos.get(episode.index)).pictures(plain, frames)
        drawn = np.array([picture.color for picture in pictures]).mean(axis=3) + 1
        levels += np.log(drawn.mean(axis=(1, 2))).tolist()
        gains += np.log(np.median(real / drawn, axis=(1, 2))).tolist()
    if np.ptp(levels) < 0.1:
        return view
    metering = float(np.clip(-scipy.stats.theilslopes(gains, levels).slope, 0, 1))
    if metering < LEAST_METERING:
        return view
    logarithms = np.array(levels) + np.array(gains) / metering
    left = metering * (logarithms - np.median(logarithms))
    exposure = min(1.5 * float(np.median(np.abs(left))), view.exposure)
    return replace(view, metering=metering, metered_level=float(np.exp(np.median(logarithms))), exposure=exposure)
