"""Does each camera still see what it saw: from the same place, in the same light, and as promptly?"""

from collections.abc import Iterator, Sequence

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.data.formats.video import read_frames
from groundtrip.diagnose import checks
from groundtrip.diagnose.checks import Check
from groundtrip.reconstruct.posing import view_of
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.footage import sameness
from groundtrip.world.cameras.refitting import is_refitted, recorded_and_drawn

LATE_FRAMES = 1.5
BRIGHTER = 0.15
TINTED = 0.08  # The change of one color's level against the others'.
SAME = 0.6
EPISODES = 5
SIZE = (160, 120)


def camera_checks(twin: Twin, name: str, deployed: Sequence[Episode], demos: Sequence[Episode]) -> Iterator[Check]:
    """The latest demos stand for how the camera should see. Once it has been refitted, the twin's own frames do."""
    sides = (deployed[:EPISODES], demos[-EPISODES:])
    clips = [[read_frames(episode, name, SIZE) for episode in side] for side in sides]
    firsts = [np.array([clip[0] for clip in side]) for side in clips]
    view = view_of(twin, name, demos[-1].index)
    if is_refitted(twin, name):
        firsts = list(recorded_and_drawn(twin, view, sides[0], 1))
    now, then = (np.median(pictures, axis=0) for pictures in firsts)
    yield _light_check(name, now, then)
    if view.camera.arm is None:
        same = sameness(now, then)
        text = f"The edges that {name} sees match the demos' by {same:.2f}; an unmoved camera gives 0.8 or more."
        yield Check(checks.place_of(name), "perception", (1 - same) / (1 - SAME), text)
    late = _picture_lag(twin, clips[0], sides[0]) - _picture_lag(twin, clips[1], sides[1])
    text = f"{name} runs {abs(late)} frames {'later' if late >= 0 else 'earlier'} than in the demos."
    yield Check(f"{name} latency", "timing", abs(late) / LATE_FRAMES, text, {"later_frames": late})


def _light_check(name: str, now: Array, then: Array) -> Check:
    gains = np.median((now + 1) / (then + 1), axis=(0, 1))
    brighter = float(gains.mean() - 1)
    tints = gains / gains.mean() - 1
    tint = float(np.abs(tints).max())
    text = (
        f"{name} is {abs(brighter):.0%} {'brighter' if brighter > 0 else 'darker'} than in the demos, "
        f"and tinted by {tint:.0%}."
    )
    strength = max(abs(brighter) / BRIGHTER, tint / TINTED)
    return Check(checks.light_of(name), "perception", strength, text, {"gains": gains})


def _picture_lag(twin: Twin, clips: Sequence[Array], episodes: Sequence[Episode]) -> int:
    """Frames by which change in the pictures trails the tool's speed."""
    lags = np.arange(-5, 16)
    scores = np.zeros(len(lags))
    for clip, episode in zip(clips, episodes, strict=False):
        change = np.abs(np.diff(clip[:, ::2, ::2].astype(np.int16), axis=0)).mean(axis=(1, 2, 3))
        speed = np.sum(
            [np.linalg.norm(np.diff(arm.poses(episode.state)[0], axis=0), axis=1) for arm in twin.robot.arms], axis=0
        )
        scores += [np.dot(np.roll(speed - speed.mean(), lag), change) for lag in lags]
    return int(lags[np.argmax(scores)])
