"""The steps of a fit that give fixed cameras their backgrounds, and the twin the things that they show."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from groundtrip import progress
from groundtrip.data.episode import Recording
from groundtrip.reconstruct.posing import demos_to_pose
from groundtrip.sim.measured import SeenSizes
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.evidence import Detection
from groundtrip.world.cameras.footage import EpisodeFrames
from groundtrip.world.cameras.scene.appearance import with_appearance


def with_fixed_views(twin: Twin, fixed: Sequence[tuple[View, list[EpisodeFrames]]], recording: Recording) -> Twin:
    """The twin with a view for each fixed camera and place, and the sizes of what they show."""
    episodes = {episode.index: episode for episode in twin.episodes_of(recording)}
    demos = demos_to_pose(twin, list(episodes.values())) if twin.measured.joint_zeros else {}
    items = {index: demo.carries[0].item for index, demo in demos.items()}
    views: list[View] = []
    objects: list[Detection] = []
    containers: list[Detection] = []
    for number, (view, takes) in enumerate(fixed):
        takes = [replace(take, episode=episodes[take.episode.index]) for take in takes]
        view, seen, holders = with_appearance(twin, view, takes, items)
        views, objects, containers = [*views, view], objects + seen, containers + holders
        progress.advance("Fitting appearance", number + 1, len(fixed))
    sizes = {
        name: float(np.median([one.size for one in found])) if len(found) > 2 else None
        for name, found in (("object_m", objects), ("container_m", containers))
    }
    return replace(twin, views=tuple(views)).with_measured(seen=SeenSizes(**sizes))
