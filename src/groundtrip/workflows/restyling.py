"""Learn restylers from real episodes posed in the twin, and choose among them on held-out ones and by their cost."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from groundtrip import progress
from groundtrip.arrays import Array, thinned
from groundtrip.behavior.restyling import Restyle, drift, restyled
from groundtrip.behavior.videos import Videos
from groundtrip.data.episode import Episode, Recording
from groundtrip.parallel import ordered_near
from groundtrip.reconstruct.carries import find_demos
from groundtrip.reconstruct.scene import Demo
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.workflows.footage import Pairs, filmed_from, pairs_of
from groundtrip.world.cameras.look.aligning import aligned
from groundtrip.world.fit import held_back

MOST_EPISODES, PER_EPISODE = 12, 20
MOST_FLOW_PIXELS = 16_000_000  # Of one camera's frames, which are held in memory.
MIN_GAIN = 0.1  # The share of the held-out pixel error that a costlier choice must remove.
GPU_SPEEDUP = 20  # Assumed.

Clip = tuple[View, Episode, Demo]


@dataclass(frozen=True, eq=False)
class _Camera:
    twin: Twin
    clips: Sequence[Clip]
    choice: str
    seed: int
    minutes: float  # That restyling by flow may take.
    frames: int  # That are to be restyled.


def learn_restyling(
    recording: Recording,
    twin: Twin,
    seed: int = 0,
    videos: Videos | None = None,
    count: int = 1,
    executor: Executor | None = None,
) -> tuple[dict[str, Restyle], dict[str, Any]]:
    """The restyler that is chosen for each camera that gets one, and every camera's errors in levels of 255.

    `count` demos are to be restyled.
    """
    videos, demos = videos or Videos(), find_demos(twin, twin.performed(recording))[0]
    minutes, frames = videos.restyle_minutes / len(twin.cameras), count * recording.frames // len(recording.episodes)
    cameras = {}
    for name in twin.cameras:
        views = [view for view in twin.views if view.name == name]
        clips = [(view, *clip) for view in views for clip in filmed_from(view, recording, twin, demos)]
        if len(clips) >= 2:
            clips = list(thinned(sorted(clips, key=lambda clip: clip[1].index), MOST_EPISODES))
            cameras[name] = _Camera(twin, clips, videos.restyler, seed, minutes, frames)
    restylers, scores = {}, {}
    results = ordered_near(lambda camera: camera.clips[0][1].video_files(), _chosen, cameras.values(), executor)
    progress.advance("Learning to restyle", 0, 1)
    for name, (restyler, score) in zip(cameras, results, strict=True):
        restylers.update({name: restyler} if restyler else {})
        scores[name] = score
    progress.advance("Learning to restyle", 1, 1)
    return restylers, scores


def _chosen(camera: _Camera) -> tuple[Restyle | None, dict[str, Any]]:
    test_places = held_back(len(camera.clips), 0.25)
    train_split = [clip for place, clip in enumerate(camera.clips) if place not in test_places]
    test_split = [clip for place, clip in enumerate(camera.clips) if place in test_places]
    minutes = _flow_minutes(camera)
    tries_flow = camera.choice == "flow" or (camera.choice == "auto" and minutes <= camera.minutes)
    candidates: dict[str, Restyle] = {} if camera.choice == "flow" else {"filter": _filter(camera, train_split)}
    candidates |= {"flow": _flow(camera, train_split)} if tries_flow else {}
    stride = 3 if tries_flow else 1
    pairs = [(_in_strides if tries_flow else _spread_out)(camera.twin, clip) for clip in test_split]
    errors, drifts, chosen = {"none": _error([one.rendered for one in pairs], pairs)}, {}, "none"
    for name, restyler in candidates.items():
        results = [restyled(one.rendered, one.labels, restyler, one.depths, stride) for one in pairs]
        errors[name] = _error(results, pairs)
        drifts[name] = max(
            drift(one.rendered, new, one.labels, "item") for one, new in zip(pairs, results, strict=True)
        )
        chosen = name if name == camera.choice or errors[name] < (1 - MIN_GAIN) * errors[chosen] else chosen
    best = chosen if chosen != "none" else min(candidates, key=lambda name: errors[name])
    score = {"grounded": errors["none"], "restyled": errors[best], "kept": chosen != "none", "chosen": chosen}
    return candidates.get(chosen), {**score, "errors": errors, "object_drift_px": drifts, "flow_minutes": minutes}


def _flow_minutes(camera: _Camera) -> float:
    """Estimated, so that the choice is the same on any CPU."""
    from groundtrip.policy.flow_restyle import PIXEL_S, TRAINING_S
    from groundtrip.policy.network import device

    seconds = TRAINING_S + PIXEL_S * camera.frames * float(np.prod(camera.clips[0][0].camera.size))
    return seconds / 60 / (1 if device() == "cpu" else GPU_SPEEDUP)


def _filter(camera: _Camera, clips: Sequence[Clip]) -> Restyle:
    from groundtrip.policy.restyle import Restyler

    pairs = [_spread_out(camera.twin, clip) for clip in clips]
    return Restyler(np.concatenate([p.rendered for p in pairs]), np.concatenate([p.real for p in pairs]), camera.seed)


def _flow(camera: _Camera, clips: Sequence[Clip]) -> Restyle:
    """Real frames are first warped onto the renders, so that it learns no shift."""
    from groundtrip.policy.flow_restyle import FlowRestyler

    pairs = (_in_strides(camera.twin, clip, len(clips)) for clip in clips)
    examples = [(p.rendered, p.labels, p.depths, np.array(list(map(aligned, p.real, p.rendered)))) for p in pairs]
    return FlowRestyler(examples, camera.seed)


def _spread_out(twin: Twin, clip: Clip) -> Pairs:
    return pairs_of(twin, *clip, np.linspace(0, len(clip[1]) - 1, PER_EPISODE).astype(int).tolist())


def _in_strides(twin: Twin, clip: Clip, clips: int = 6) -> Pairs:
    """Every third frame around the first carry, as far as that many clips fit in memory."""
    view, episode, demo = clip
    most = max(MOST_FLOW_PIXELS // int(np.prod(view.camera.size)) // clips, 2)
    start = max(min((demo.carries[0].grasp + demo.carries[0].release - 3 * most) // 2, len(episode) - 3 * most), 0)
    return pairs_of(twin, *clip, list(range(start, len(episode), 3))[:most])


def _error(clips: Sequence[Array], pairs: Sequence[Pairs]) -> float:
    return float(
        np.mean([np.abs(clip - one.real.astype(np.float32)).mean() for clip, one in zip(clips, pairs, strict=True)])
    )
