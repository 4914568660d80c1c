"""A recording as a rig: it shows what was recorded, whatever it is sent."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.channel import RGB
from groundtrip.data.episode import STATE, Episode, Recording
from groundtrip.data.formats.video import read_frames
from groundtrip.data.names import are_numbered, is_gripper
from groundtrip.data.units import infer_joint_map
from groundtrip.rig.inputs import resized
from groundtrip.rig.protocols import Observation
from groundtrip.rig.scenario import Outcome, Scenario

MOST_BYTES = 200_000_000  # Of decoded pictures.
BLOCKS, SHORTEST_BLOCK = 5, 8  # Of frames that are decoded together. So many blocks cover a policy's history.


class RecordedRig:
    """It has one trial, which `seek` puts at a frame of an episode."""

    def __init__(self, recording: Recording) -> None:
        self.evidence = recording.origin
        self.fps = recording.fps
        self.joint_map = infer_joint_map(recording)
        self.episodes = [replace(one, task=one.task or recording.task) for one in self.joint_map.episodes(recording)]
        names = self.joint_map.names
        named = [j for j, name in enumerate(names) if is_gripper(name)]
        self.grippers: Sequence[int] = named or ([len(names) - 1] if are_numbered(names) else [])
        cameras = dict.fromkeys(recording.filmed, RGB)
        self.channels: Mapping[str, Sequence[str]] = {STATE: names, **recording.extra_names, **cameras}
        self._episode, self._frame = self.episodes[0], 0
        frame_bytes = sum(3 * width * height for width, height in recording.filmed.values())
        self._sizes = recording.filmed
        self._block = max(MOST_BYTES // max(BLOCKS * frame_bytes, 1), SHORTEST_BLOCK)
        self._blocks: dict[tuple[Episode, str, int], Array] = {}  # The last that was used comes last.

    def seek(self, episode: Episode, frame: int) -> Observation:
        self._episode, self._frame = episode, min(max(frame, 0), len(episode) - 1)
        return {name: rows[[self._frame]] for name, rows in {STATE: episode.state, **episode.extras}.items()}

    def reset(self, scenarios: Sequence[Scenario]) -> Observation:
        return self.seek(self._episode, 0)

    def step(self, actions: Array, running: Array) -> Observation:
        return self.seek(self._episode, self._frame + 1)

    def pictures(self, cameras: Sequence[str], full: bool = False) -> Observation:
        pictures = {camera: self._picture(camera)[None].copy() for camera in cameras}
        return pictures if full else {camera: resized(shot)[None] for camera, [shot] in pictures.items()}

    def _picture(self, camera: str) -> Array:
        """A seek decodes from the last key frame, which may be the video's first. So blocks are as long as can be."""
        episode, (block, place) = self._episode, divmod(self._frame, self._block)
        pictures = self._blocks.pop((episode, camera, block), None)
        if pictures is None:
            frames = range(len(episode))[block * self._block :][: self._block]
            pictures = read_frames(episode, camera, self._sizes[camera], frames)
        self._blocks[episode, camera, block] = pictures
        while sum(one.nbytes for one in self._blocks.values()) > MOST_BYTES:
            del self._blocks[next(iter(self._blocks))]
        return np.asarray(pictures[place])

    def finish(self) -> list[Outcome]:
        return [Outcome(False, "a recording cannot be judged")]
