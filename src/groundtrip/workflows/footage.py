"""Real frames beside the twin's of the same moments: to learn restyling from, and to check the fit by eye."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.formats.video import read_frames
from groundtrip.reconstruct.posing import PosedEpisode
from groundtrip.reconstruct.scene import Demo
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.tasks.carry.pick_place import MAX_SLOTS

CLIP_FRAMES, CLIP_WIDTH = 60, 320


@dataclass(frozen=True, eq=False)
class Pairs:
    """(N, H, W, ...) for some frames of one episode."""

    real: Array
    rendered: Array
    labels: Array
    depths: Array


def pairs_of(twin: Twin, view: View, episode: Episode, demo: Demo, frames: list[int]) -> Pairs:
    """The twin is posed as recorded, with each item riding in the hand."""
    posed = PosedEpisode(twin, episode, demo)
    shots = list(posed.pictures(view, frames))
    rendered = np.array([shot.color for shot in shots])
    labels = np.array([posed.renderer.labels[shot.geoms] for shot in shots])
    depths = np.array([shot.depth for shot in shots])
    return Pairs(read_frames(episode, view.name, view.camera.size, frames), rendered, labels, depths)


def filmed_from(view: View, recording: Recording, twin: Twin, demos: Sequence[Demo]) -> list[tuple[Episode, Demo]]:
    """The demos that were recorded from this view's place, and that the twin can be posed as."""
    if view.name not in recording.filmed:
        return []
    episodes = {episode.index: episode for episode in twin.performed(recording)}
    usable = (demo for demo in demos if demo.episode in view.episodes and len(demo.carries) <= MAX_SLOTS)
    return [(episodes[demo.episode], demo) for demo in usable if demo.episode in episodes]


def side_by_side(recording: Recording, twin: Twin, demos: Sequence[Demo]) -> list[dict[str, Any]]:
    """For each view, two moments of one episode: real, raw and grounded frames, and the grounded one's labels.

    Its `clip` is all of that episode, with the real frames beside the twin's.
    """
    rows = []
    for view in twin.views:
        clips = filmed_from(view, recording, twin, demos)
        if not clips:
            continue
        episode, demo = clips[-1]
        carry = demo.carries[0]
        frames = [carry.grasp * 2 // 3, (carry.grasp + carry.release) // 2]
        grounded = pairs_of(twin, view, episode, demo, frames)
        raw = pairs_of(twin, view.raw(), episode, demo, frames)
        shots = {"real": grounded.real, "raw": raw.rendered, "grounded": grounded.rendered, "labels": grounded.labels}
        stride = -(-len(episode) // CLIP_FRAMES)
        whole = pairs_of(twin, view.narrowed(CLIP_WIDTH), episode, demo, list(range(0, len(episode), stride)))
        shots["clip"] = np.concatenate([whole.real, whole.rendered], axis=2)
        rows.append({"camera": view.name, "episode": episode.index, "fps": twin.fps / stride, **shots})
    return rows
