"""Real frames beside the twin's of the same moments: to learn restyling from, and to check the fit by eye."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from groundtrip import progress
from groundtrip.arrays import Array, thinned
from groundtrip.behavior.videos import Restyle, restyled
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.formats.video import read_frames
from groundtrip.reconstruct.carries import find_demos
from groundtrip.reconstruct.posing import PosedEpisode
from groundtrip.reconstruct.scene import Demo
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.tasks.carry.pick_place import MAX_SLOTS
from groundtrip.world.fit import held_back

MOST_EPISODES, PER_EPISODE = 12, 20
MIN_GAIN = 0.1  # The share of the held-out pixel error that restyling must remove: it takes as long as drawing.


@dataclass(frozen=True, eq=False)
class Pairs:
    """(N, H, W, ...) for some frames of one episode."""

    real: Array
    rendered: Array
    labels: Array


def pairs_of(twin: Twin, view: View, episode: Episode, demo: Demo, frames: list[int]) -> Pairs:
    """The twin is posed as recorded, with each item riding in the hand."""
    posed = PosedEpisode(twin, episode, demo)
    shots = list(posed.pictures(view, frames))
    rendered = np.array([shot.color for shot in shots])
    labels = np.array([posed.renderer.labels[shot.geoms] for shot in shots])
    return Pairs(read_frames(episode, view.name, view.camera.size, frames), rendered, labels)


def _filmed_from(view: View, recording: Recording, twin: Twin, demos: Sequence[Demo]) -> list[tuple[Episode, Demo]]:
    """The demos that were recorded from this view's place, and that the twin can be posed as."""
    if view.name not in recording.filmed:
        return []
    episodes = {episode.index: episode for episode in twin.performed(recording)}
    usable = (demo for demo in demos if demo.episode in view.episodes and len(demo.carries) <= MAX_SLOTS)
    return [(episodes[demo.episode], demo) for demo in usable if demo.episode in episodes]


def learn_restyling(recording: Recording, twin: Twin, seed: int = 0) -> tuple[dict[str, Restyle], dict[str, Any]]:
    """A restyler for each camera that one helps on held-out episodes, and every camera's errors in levels of 255."""
    from groundtrip.policy.restyle import Restyler

    demos, _ = find_demos(twin, twin.performed(recording))
    restylers: dict[str, Restyle] = {}
    scores = {}
    for number, name in enumerate(twin.cameras):
        progress.advance("Learning to restyle", number, len(twin.cameras))
        views = [view for view in twin.views if view.name == name]
        clips = [
            (view, episode, demo) for view in views for episode, demo in _filmed_from(view, recording, twin, demos)
        ]
        clips.sort(key=lambda clip: clip[1].index)
        if len(clips) < 2:
            continue
        pairs = [
            pairs_of(twin, view, episode, demo, np.linspace(0, len(episode) - 1, PER_EPISODE).astype(int).tolist())
            for view, episode, demo in thinned(clips, MOST_EPISODES)
        ]
        test_places = held_back(len(pairs), 0.25)
        train_split = [pair for place, pair in enumerate(pairs) if place not in test_places]
        test_split = [pair for place, pair in enumerate(pairs) if place in test_places]
        rendered = np.concatenate([pair.rendered for pair in train_split])
        restyler = Restyler(rendered, np.concatenate([pair.real for pair in train_split]), seed)
        before = np.mean([_pixel_error(pair.rendered, pair.real) for pair in test_split])
        after = np.mean(
            [_pixel_error(restyled(pair.rendered, pair.labels, restyler), pair.real) for pair in test_split]
        )
        helps = bool(after < (1 - MIN_GAIN) * before)
        scores[name] = {"grounded": float(before), "restyled": float(after), "kept": helps}
        if helps:
            restylers[name] = restyler
    progress.advance("Learning to restyle", 1, 1)
    return restylers, scores


def _pixel_error(frames: Array, real: Array) -> Array:
    return np.abs(frames - real.astype(np.float32)).mean()


def side_by_side(recording: Recording, twin: Twin, demos: Sequence[Demo]) -> list[dict[str, Any]]:
    """For each view, two moments of one episode: real, raw and grounded frames, and the grounded one's labels."""
    rows = []
    for view in twin.views:
        clips = _filmed_from(view, recording, twin, demos)
        if not clips:
            continue
        episode, demo = clips[-1]
        carry = demo.carries[0]
        frames = [carry.grasp * 2 // 3, (carry.grasp + carry.release) // 2]
        grounded = pairs_of(twin, view, episode, demo, frames)
        raw = pairs_of(twin, view.raw(), episode, demo, frames)
        shots = {"real": grounded.real, "raw": raw.rendered, "grounded": grounded.rendered, "labels": grounded.labels}
        rows.append({"camera": view.name, "episode": episode.index, **shots})
    return rows
