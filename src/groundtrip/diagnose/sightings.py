"""Where each rollout's object started, as the policy's own eye sees it. It stands in for a tracker."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import OBJECTS, Episode
from groundtrip.data.formats.video import read_frames
from groundtrip.policy.eye import sight_of
from groundtrip.policy.network import ChunkPolicy

SEEN_START = "seen.start"  # (T, 2) the first item's place on the table at the first frame.
FRAMES = 3


def with_seen_starts(policy: ChunkPolicy, episodes: Sequence[Episode]) -> list[Episode]:
    """Untracked episodes get `SEEN_START`, if the policy sees the item there through a fixed camera."""
    shape, first = policy.network.shape, episodes[0]
    survey = shape.survey
    if survey is None or OBJECTS in first.extras:
        return list(episodes)
    fixed = [k for k, name in enumerate(shape.cameras) if survey.cameras[k][0].arm is None and name in first.videos]

    def first_places(episode: Episode, eye: int) -> Array:
        """(N, 2) in each of the first frames that show the item."""
        pictures = read_frames(episode, shape.cameras[eye], shape.picture_size, range(FRAMES))
        sight = sight_of([policy.network.eyes[eye]], [pictures])
        poses = [arm.poses(episode.state[:FRAMES]) for arm in survey.arms]
        seen, places = survey.places(survey.cameras[eye], poses, sight, shape.slots)
        return np.asarray(places[seen[:, 0, 0] > 0.5, 0])

    def with_start(episode: Episode) -> Episode:
        places = np.concatenate([first_places(episode, eye) for eye in fixed])
        if not len(places):
            return episode
        start = np.tile(np.median(places, axis=0), (len(episode), 1))
        return replace(episode, extras={**episode.extras, SEEN_START: start})

    return [with_start(episode) for episode in episodes] if fixed else list(episodes)
