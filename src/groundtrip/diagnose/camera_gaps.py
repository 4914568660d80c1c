"""Does each camera still see what it saw: from the same place, in the same light, and as promptly?"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.data.formats.video import read_frames
from groundtrip.diagnose import checks
from groundtrip.diagnose.checks import Check
from groundtrip.reconstruct.posing import PosedEpisode, view_of
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.footage import sameness
from groundtrip.world.cameras.refitting import color_gains, is_refitted, recorded_and_drawn

LATE_FRAMES = 1.5
BRIGHTER = 0.15
TINTED = 0.08  # The change of one color's level against the others'.
SAME = 0.6
EPISODES = 5
SIZE = (160, 120)
TIMING_WIDTH, TIMING_FRAMES = 80, 240
LAGS = np.arange(-8, 16)


def camera_checks(twin: Twin, name: str, deployed: Sequence[Episode], demos: Sequence[Episode]) -> Iterator[Check]:
    """The latest demos stand for how the camera should see. Once it has been refitted, the twin's own frames do."""
    sides = (deployed[:EPISODES], demos[-EPISODES:])
    firsts = [np.concatenate([read_frames(episode, name, SIZE, [0]) for episode in side]) for side in sides]
    view = view_of(twin, name, demos[-1].index)
    if is_refitted(twin, name):
        firsts = list(recorded_and_drawn(twin, view, sides[0], 1))
    now, then = (np.median(pictures, axis=0) for pictures in firsts)
    yield _light_check(name, now, then)
    if view.camera.arm is None:
        same = sameness(now, then)
        text = f"The edges that {name} sees match the demos' by {same:.2f}; an unmoved camera gives 0.8 or more."
        yield Check(checks.place_of(name), "perception", (1 - same) / (1 - SAME), text)
        if same < SAME:
            return  # Its lag is measured pixel by pixel, against the twin's pictures from the old place.
    late = _picture_lag(twin, view, sides[0]) - _picture_lag(twin, view, sides[1])
    text = f"{name} runs {abs(late):.1f} frames {'later' if late >= 0 else 'earlier'} than in the demos."
    yield Check(f"{name} latency", "timing", abs(late) / LATE_FRAMES, text, {"later_frames": late})


def _light_check(name: str, now: Array, then: Array) -> Check:
    gains = color_gains(now, then)
    brighter = float(gains.mean() - 1)
    tints = gains / gains.mean() - 1
    tint = float(np.abs(tints).max())
    text = (
        f"{name} is {abs(brighter):.0%} {'brighter' if brighter > 0 else 'darker'} than in the demos, "
        f"and tinted by {tint:.0%}."
    )
    strength = max(abs(brighter) / BRIGHTER, tint / TINTED)
    return Check(checks.light_of(name), "perception", strength, text, {"gains": gains})


def _picture_lag(twin: Twin, view: View, episodes: Sequence[Episode]) -> float:
    """Frames by which change in the recorded pictures trails that in the twin's."""
    view = view.narrowed(TIMING_WIDTH)
    scores = np.zeros(len(LAGS))
    for episode in episodes:
        frames = range(min(len(episode), TIMING_FRAMES))
        recorded = _stir(read_frames(episode, view.name, view.camera.size, frames))
        drawn = _stir(np.array([picture.color for picture in PosedEpisode(twin, episode).pictures(view, frames)]))
        scores += [np.vdot(np.roll(drawn, lag, axis=0), recorded) for lag in LAGS]
    fine = np.linspace(LAGS[0], LAGS[-1], 401)
    return float(fine[np.argmax(CubicSpline(LAGS, scores)(fine))])


def _stir(clip: Array) -> Array:
    """How much each pixel changes at each frame, above its usual."""
    change = gaussian_filter(np.abs(np.diff(clip.mean(axis=3, dtype=np.float32), axis=0)), (0, 1, 1))
    return change - change.mean(axis=0)
