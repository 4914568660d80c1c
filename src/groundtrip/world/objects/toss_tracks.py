"""A tossed object's twin, on track tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.formats.poses import POSE, VELOCITY, PoseTrack
from groundtrip.data.formats.tracks import Columns, Track
from groundtrip.errors import GroundtripError
from groundtrip.world.objects import requirements
from groundtrip.world.objects.estimation import Prior, Values
from groundtrip.world.objects.tossed import ObjectTwin, flights

VELOCITY_ROWS = 5
MOSTLY = 0.9  # Of the rows, which must have a pose for a toss to be scored.
LEAST_FLIGHT, SHORTEST_S = 0.01, 0.05


@dataclass(frozen=True, eq=False)
class Tossed:
    """Its fit is written into `xml`, which leaves no parameter open."""

    xml: str

    @property
    def priors(self) -> Mapping[str, Prior]:
        return {}

    def check(self, track: Track) -> None:
        _check(track)

    def predict(self, values: Values, tracks: Sequence[Track]) -> list[Columns]:
        model = mujoco.MjModel.from_xml_string(self.xml)
        predictions: list[Columns] = []
        for track in tracks:
            [states] = flights(model, [pose_track(track)])
            names = [name for name in POSE + VELOCITY if name in track.columns]
            predictions.append({name: states[:, (POSE + VELOCITY).index(name)] for name in names})
        return predictions

    def errors(self, track: Track, predicted: Columns) -> dict[str, float]:
        """Short gaps are bridged."""
        shown = np.isfinite(track[POSE]).all(axis=1)
        return ObjectTwin(self.xml, {}).score([pose_track(track)]) if shown.mean() > MOSTLY else {}

    def mjcf(self, values: Values) -> str:
        return self.xml


def tosses(tracks: Sequence[Track]) -> list[PoseTrack]:
    for track in tracks:
        _check(track)
        if np.isnan(track[POSE]).any():
            raise GroundtripError(f"Track {track.number} has rows with no pose. Fill them, or leave the track out.")
    if max(requirements.extent(track[POSE[:3]]) for track in tracks) < LEAST_FLIGHT:
        raise GroundtripError("The object does not move in any track. Record it falling, bouncing and sliding.")
    return [pose_track(track) for track in tracks]


def pose_track(track: Track) -> PoseTrack:
    poses, velocity = track.at(POSE, track.times), track[VELOCITY][0]
    fps = (len(track) - 1) / track.times[-1]
    return PoseTrack(poses[:, :3], _unit(poses[:, 3:]), fps, velocity if np.isfinite(velocity).all() else None)


def _unit(quaternions: Array) -> Array:
    return np.asarray(quaternions / np.maximum(np.linalg.norm(quaternions, axis=1, keepdims=True), 0.5))


def _check(track: Track) -> None:
    requirements.need_columns(track, POSE, "tossed")
    requirements.need_clock(track, "tossed", SHORTEST_S)
    requirements.need_start(track, POSE)
    requirements.need_meters(track, "the object's travel", requirements.extent(track[POSE[:3]]), 10)
    if np.abs(np.diff(track.times) * (len(track) - 1) / track.times[-1] - 1).max() > 0.3:
        raise GroundtripError(f"Track {track.number} skips frames. Resample it, or leave it out.")
    if np.isnan(track[VELOCITY][0]).any() and np.isnan(track[POSE][:VELOCITY_ROWS]).any():
        raise GroundtripError(
            f"Track {track.number} shows no first velocity. Give the pose in its first {VELOCITY_ROWS} rows, "
            f"or {', '.join(VELOCITY)} in the first."
        )
