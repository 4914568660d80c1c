"""Ropes and cloths: a MuJoCo flex with a vertex at each marker, some of which are held."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array, between_frames
from groundtrip.data.formats.tracks import Columns, Track, marker_names
from groundtrip.errors import GroundtripError
from groundtrip.sim.deformables import FLEX
from groundtrip.sim.robots.robot import add_table
from groundtrip.world.objects import requirements
from groundtrip.world.objects.estimation import Values

TIMESTEP = 0.005
GRIP = 1e4  # Newtons a meter, with which a held marker follows its track.
NOISE = 0.01
LEAST_MOTION = 0.02
LYING, LEAST_LYING = 0.004, 0.25  # Meters above the lowest level, and the share of rows that must show a table.
MOST_MARKERS = 150


@dataclass(frozen=True, eq=False)
class Flexible(ABC):
    rest: Array  # (N, 3) the markers, when it lies flat and straight.
    held: tuple[int, ...]
    mass: float
    table: float | None  # The height of markers that lie on one.

    @abstractmethod
    def spec(self, values: Values) -> mujoco.MjSpec:
        """The flex alone."""

    def mjcf(self, values: Values) -> str:
        spec = self.spec(values)
        spec.compile()
        return str(spec.to_xml())

    @property
    def loose(self) -> list[int]:
        return [marker for marker in range(len(self.rest)) if marker not in self.held]

    def check(self, track: Track) -> None:
        if track.markers != len(self.rest):
            raise GroundtripError(
                f"Track {track.number} has {track.markers} markers, and the object {len(self.rest)}. "
                "Pass its own tracks."
            )
        check_markers(track, "deformable")

    def predict(self, values: Values, tracks: Sequence[Track]) -> list[Columns]:
        model, names = self._model(values), marker_names(range(len(self.rest)))
        slides = model.body_jntadr[model.flex_vertbodyid][:, None] + np.arange(3)
        rest = model.body_pos[model.flex_vertbodyid].ravel()
        places, speeds = model.jnt_qposadr[slides].ravel(), model.jnt_dofadr[slides].ravel()
        driven = (3 * np.array(self.held)[:, None] + np.arange(3)).ravel()
        batch = Batch(model, 1, nthread=1)
        predictions: list[Columns] = []
        for track in tracks:
            heading, steps = self.heading(markers_of(track)[0]), int(np.ceil(track.times[-1] / TIMESTEP))
            first = _turned(track[names][0], heading)
            batch.reset()
            batch.bind("qpos")[0, places] = first - rest
            batch.bind("qvel")[0, speeds] = _turned(_first_velocity(track, names), heading)
            hands = track.at(marker_names(self.held), TIMESTEP * np.arange(1, steps + 1))
            targets = _turned(hands, heading) - rest[driven]
            [qpos] = batch.rollout(steps, targets[None], record=["qpos"])["qpos"]
            path = _turned(np.vstack([first, np.nan_to_num(qpos[:, places]).clip(-100, 100) + rest]), heading.T)
            predictions.append(dict(zip(names, between_frames(path, track.times / TIMESTEP).T, strict=True)))
        return predictions

    def _model(self, values: Values) -> mujoco.MjModel:
        spec = self.spec(values)
        spec.option.timestep = TIMESTEP
        if self.table is not None:
            add_table(spec, self.table - spec.flexes[0].radius)
        self.hold(spec)
        return spec.compile()

    def heading(self, first: Array) -> Array:
        """The axes in which a track that begins with these markers is simulated."""
        return np.eye(3)

    def hold(self, spec: mujoco.MjSpec) -> None:
        for marker in self.held:
            for axis, joint in enumerate(spec.body(f"{FLEX}_{marker}").joints):
                joint.name = f"held{marker}.{axis}"
                spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT).set_to_position(GRIP)

    def misses(self, track: Track, predicted: Columns) -> Array:
        names = marker_names(self.loose)
        return (np.column_stack([predicted[name] for name in names]) - track[names]) / NOISE

    def errors(self, track: Track, predicted: Columns) -> dict[str, float]:
        """Of the markers that are not held."""
        distances = NOISE * np.linalg.norm(self.misses(track, predicted).reshape(len(track), -1, 3), axis=2)
        return {"marker_mm": 1000 * float(np.nanmean(distances))} if np.isfinite(distances[2:]).any() else {}

    def summary(self, tracks: Sequence[Track]) -> dict[str, Any]:
        support = "in the air" if self.table is None else f"on a table at z = {self.table:.3f}"
        held = ", ".join(map(str, self.held))
        note = f"Of {len(self.rest)} markers, {held} are taken to be held, and it moves {support}."
        return {"held": self.held, "table_m": self.table, "notes": [note]}


def _turned(coordinates: Array, axes: Array) -> Array:
    return np.asarray((coordinates.reshape(-1, 3) @ axes).reshape(coordinates.shape))


def _first_velocity(track: Track, names: Sequence[str]) -> Array:
    """From the first two rows. With one, it starts at rest."""
    first, second = track[names][:2]
    return np.asarray(np.nan_to_num((second - first) / max(track.times[1], 1e-3)))


def markers_of(track: Track) -> Array:
    """(T, N, 3)"""
    return track[marker_names(range(track.markers))].reshape(len(track), -1, 3)


def check_markers(track: Track, kind: str) -> None:
    if track.markers > MOST_MARKERS:
        raise GroundtripError(f"Track {track.number} has {track.markers} markers. Keep at most {MOST_MARKERS}.")
    names = marker_names(range(max(track.markers, 3)))
    requirements.need_columns(track, names, kind)
    requirements.need_clock(track, kind)
    requirements.need_start(track, names)
    requirements.need_meters(track, "the spread of the markers", requirements.extent(markers_of(track)[0]), 10)


def check_motion(tracks: Sequence[Track], held: Sequence[int], kind: str) -> None:
    count = tracks[0].markers
    for track in tracks:
        loose = [marker for marker in range(count) if marker not in held] or [0]
        requirements.need_length(track, int(np.isfinite(track[marker_names(loose)]).any(axis=1).sum()))
    if not held or max(held) >= count or len(set(held)) == count:
        raise GroundtripError(f"--held names markers from 0 to {count - 1}: at least one, and not all.")
    paths = [np.delete(markers_of(track), held, axis=1) for track in tracks]
    if max(np.nanmax(np.linalg.norm(path - path[0], axis=2)) for path in paths) < LEAST_MOTION:
        raise GroundtripError(
            f"The {kind}'s loose markers move less than {100 * LEAST_MOTION:.0f} cm in every track. "
            "Record it being swung or dragged."
        )


def table_under(tracks: Sequence[Track], held: Sequence[int], level: int) -> float | None:
    """As many as `level` markers may hang at one height in the air. Only a table holds more there."""
    heights = np.concatenate([np.delete(markers_of(track), held, axis=1)[..., 2] for track in tracks])
    lying = heights < np.nanquantile(heights, 0.01) + LYING
    return float(np.median(heights[lying])) if np.mean(lying.sum(axis=1) > level) > LEAST_LYING else None
