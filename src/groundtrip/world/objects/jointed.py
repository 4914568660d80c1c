"""A door or a drawer, from its handle's tracks: the joint, and with forces its friction and damping."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import mujoco
import numpy as np
from scipy.ndimage import gaussian_filter1d

from groundtrip.arrays import Array
from groundtrip.data.formats.tracks import CLOCK, Columns, Track
from groundtrip.data.handle_paths import (
    LEAST_SWEEP,
    HandlePath,
    arc_through,
    from_the_start,
    line_through,
    path_of,
)
from groundtrip.errors import GroundtripError
from groundtrip.world.objects import requirements
from groundtrip.world.objects.estimation import Prior, Search, Values

PLACE, FORCE = ("x", "y", "z"), ("force.x", "force.y", "force.z")
LEAST_TRAVEL = 0.02
OFF_ANY_PATH = 0.05  # Of its travel, by which a handle may miss its line or arc on average.
SAME_FRAME = 0.02
WIDEST_DOOR = 1.0
SMOOTHING_S = 0.05
MOVING = 0.01  # Meters a second.
FORCE_NOISE = 0.1
HANDLE, STAND_OFF, PANEL = (0.006, 0.015), 0.035, 0.003  # Radius and half height; from the panel; half its thickness.


@dataclass(frozen=True, eq=False)
class Jointed:
    """Its parameters are forces at the handle, so that they mean the same for a hinge and a slide."""

    path: HandlePath  # In the first track's frame. The others may have frames of their own.
    range: Array
    radii: tuple[float, ...]  # Of a hinge, by track.

    search = Search(rounds=20)

    @staticmethod
    def of(tracks: Sequence[Track]) -> "Jointed":
        for track in tracks:
            _check_for_fitting(track)
        points = [_points(track) for track in tracks]
        extents = [requirements.extent(one) for one in points]
        own = [path_of(one) for one in points]
        radii = tuple(path.radius for path in own if path.radius)
        radius = float(np.median(radii)) if _is_door(own, extents) else None
        paths = [_own_path(track, radius) for track in tracks]
        for track, path in zip(tracks, paths, strict=True):
            _check_follows(track, path)
        alike = [k for k, path in enumerate(paths) if k == 0 or path.error(points[0]) < SAME_FRAME]
        path = from_the_start(paths[max(alike, key=extents.__getitem__)], points[0])
        seen = np.concatenate([path.values(points[k]) for k in alike])
        travel = max(np.ptp(one.values(along)) for one, along in zip(paths, points, strict=True))
        return Jointed(path, np.array([seen.min(), max(seen.max(), seen.min() + travel)]), radii if radius else ())

    def check(self, track: Track) -> None:
        requirements.need_columns(track, PLACE, "jointed")
        requirements.need_start(track, PLACE)
        requirements.need_meters(track, "the handle's travel", requirements.extent(track[PLACE]), 5)

    @property
    def lever(self) -> float:
        return self.path.radius or 1.0

    @property
    def priors(self) -> Mapping[str, Prior]:
        return {"friction": Prior(1.0, 1.3, "N"), "damping": Prior(2.0, 1.5, "N s/m"), "mass": Prior(0.3, 1.3, "kg")}

    def summary(self, tracks: Sequence[Track]) -> dict[str, Any]:
        radii = {"radius_range_m": [min(self.radii), max(self.radii)]} if len(self.radii) > 1 else {}
        anchor = {"anchor_m": self.path.centre, "handle_m": self.path.start}
        joint = {"type": self.path.type, "radius_m": self.path.radius, "axis": self.path.axis, "range": self.range}
        forces = any(np.isfinite(track[FORCE]).any() for track in tracks)
        notes = [] if forces else [f"With no {', '.join(FORCE)}, the tracks cannot show friction, damping or mass."]
        if sum(np.nansum(track[FORCE][1:] * np.diff(track[PLACE], axis=0)) for track in tracks) < 0:
            notes.append("The forces oppose the motion. Give the force on the handle, and not that on the sensor.")
        if self.path.type == "slide" and np.ptp(self.range) < LEAST_SWEEP * WIDEST_DOOR:
            notes.append(f"A door that is swung by less than {np.degrees(LEAST_SWEEP):.0f}° is taken for a slide too.")
        return {"joint": joint | anchor | radii, "notes": notes}

    def predict(self, values: Values, tracks: Sequence[Track]) -> list[Columns]:
        """Places come from whichever coordinates a row has, or else from the forces. Forces come from the motion."""
        predictions: list[Columns] = []
        for track in tracks:
            path = self._path_in(track)
            joint = self._joint_values(values, track, path)
            predicted = dict(zip(PLACE, path.points(joint).T, strict=True))
            if _has_clock(track) and track.columns.keys() & set(FORCE):
                force = self._resistance(values, track, joint)[:, None] * path.levers(joint) / self.lever
                predicted |= {
                    name: column for name, column in zip(FORCE, force.T, strict=True) if name in track.columns
                }
            predictions.append(predicted)
        return predictions

    def _path_in(self, track: Track) -> HandlePath:
        """The fitted one, unless the track lies in a frame of its own and shows enough to find that."""
        points = _points(track)
        enough = len(points) >= requirements.FEWEST_ROWS and requirements.extent(points) > LEAST_TRAVEL
        if self.path.error(points) < SAME_FRAME and not (enough and len(points) == len(track)):
            return self.path
        if not enough:
            raise GroundtripError(
                f"Track {track.number} begins off the object's path, and shows too little to find its frame. "
                "Give it in the frame of the first track that was fitted."
            )
        return _own_path(track, self.path.radius)

    def _joint_values(self, values: Values, track: Track, path: HandlePath) -> Array:
        places = track[PLACE]
        whole, blank = np.isfinite(places).all(axis=1), np.isnan(places).all(axis=1)
        joint = np.full(len(track), np.nan)
        joint[whole] = path.values(places[whole])
        reach = np.ptp(self.range) + 0.2 / self.lever
        candidates = joint[0] + np.linspace(-reach, reach, 4001)
        along, forces, speed = path.points(candidates), np.nan_to_num(track[FORCE]), 0.0
        driven = _has_clock(track) and forces.any()
        for row in np.flatnonzero(~whole):
            if not blank[row]:  # Of two places with those coordinates, the nearer to the last.
                misses = np.sqrt(np.nansum((along - places[row]) ** 2, axis=1))
                joint[row] = candidates[np.argmin(misses + 0.02 * self.lever * np.abs(candidates - joint[row - 1]))]
            elif driven:
                step = track.times[row] - track.times[row - 1]
                if row > 1 and not blank[row - 1]:
                    speed = (
                        self.lever
                        * (joint[row - 1] - joint[row - 2])
                        / max(track.times[row - 1] - track.times[row - 2], 1e-6)
                    )
                pull = forces[row] @ path.levers(joint[row - 1 : row])[0] / self.lever
                momentum = values["mass"] * speed + step * pull
                speed = (
                    np.sign(momentum)
                    * max(abs(momentum) - step * values["friction"], 0)
                    / (values["mass"] + step * values["damping"])
                )
                joint[row] = joint[row - 1] + step * speed / self.lever
        known = np.flatnonzero(np.isfinite(joint))
        return np.interp(np.arange(len(track)), known, joint[known])

    def _motion(self, track: Track, joint: Array) -> tuple[Array, Array]:
        """The handle's speed and acceleration along its path."""
        step = track.times[-1] / (len(track) - 1)
        even = np.linspace(0, track.times[-1], len(track))
        travel = gaussian_filter1d(np.interp(even, track.times, self.lever * joint), SMOOTHING_S / step, mode="nearest")
        speed = np.gradient(travel, step)
        return np.interp(track.times, even, speed), np.interp(track.times, even, np.gradient(speed, step))

    def _resistance(self, values: Values, track: Track, joint: Array) -> Array:
        speed, acceleration = self._motion(track, joint)
        return np.asarray(
            values["friction"] * np.tanh(2 * speed / MOVING) + values["damping"] * speed + values["mass"] * acceleration
        )

    def misses(self, track: Track, predicted: Columns) -> Array:
        """Only along the path, and while the handle moves: the joint bears all other force."""
        names = [name for name in FORCE if name in predicted and np.isfinite(track.columns[name]).any()]
        if not names:
            return np.full(1, np.nan)
        path = self._path_in(track)
        joint = path.values(np.column_stack([predicted[name] for name in PLACE]))
        misses = np.column_stack([predicted[name] for name in names]) - track[names]
        along = (misses * path.levers(joint)[:, [FORCE.index(name) for name in names]]).sum(axis=1) / self.lever
        return np.where(np.abs(self._motion(track, joint)[0]) > 2 * MOVING, along / FORCE_NOISE, np.nan)

    def errors(self, track: Track, predicted: Columns) -> dict[str, float]:
        distances = np.linalg.norm(np.column_stack([predicted[name] for name in PLACE]) - track[PLACE], axis=1)
        forces = FORCE_NOISE * np.abs(self.misses(track, predicted))
        errors = {"path_mm": 1000 * float(np.nanmean(distances))} if np.isfinite(distances[2:]).any() else {}
        return errors | ({"force_n": float(np.nanmean(forces))} if np.isfinite(forces).any() else {})

    def mjcf(self, values: Values) -> str:
        """A panel with a `handle` on a `joint`. The handle begins at the origin, and the axes are the tracks'."""
        path, spec = self.path, mujoco.MjSpec()
        spec.compiler.degree = False
        [opening] = path.levers(np.zeros(1)) / self.lever
        body = spec.worldbody.add_body(name="panel", mass=values["mass"], inertia=[1e-5] * 3, explicitinertial=True)
        body.ipos, body.gravcomp = [0, 0, 0], 1
        kind = mujoco.mjtJoint.mjJNT_HINGE if path.type == "hinge" else mujoco.mjtJoint.mjJNT_SLIDE
        joint = body.add_joint(name="joint", type=kind, axis=path.axis, pos=path.centre - path.start, range=self.range)
        joint.frictionloss, joint.damping[0] = values["friction"] * self.lever, values["damping"] * self.lever**2
        body.add_geom(name="handle", type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=[*HANDLE, 0], rgba=[0.2, 0.2, 0.2, 1])
        hub = path.centre - path.start if path.type == "hinge" else 0.04 * _level_across(opening)
        ends = (
            np.array([hub, -0.02 * hub / np.linalg.norm(hub) if path.type == "hinge" else -hub]) - STAND_OFF * opening
        )
        panel = body.add_geom(
            name="board", type=mujoco.mjtGeom.mjGEOM_BOX, pos=ends.mean(axis=0), rgba=[0.7, 0.55, 0.4, 1]
        )
        panel.size = [np.linalg.norm(ends[0] - ends[1]) / 2, PANEL, HANDLE[1]]
        panel.alt.type, panel.alt.xyaxes = mujoco.mjtOrientation.mjORIENTATION_XYAXES, [*(ends[0] - ends[1]), *opening]
        stem = body.add_geom(name="stem", type=mujoco.mjtGeom.mjGEOM_CAPSULE, contype=0, conaffinity=0)
        stem.size, stem.fromto = [PANEL] * 3, [0, 0, 0, *-STAND_OFF * opening]
        spec.compile()
        return str(spec.to_xml())


def _level_across(direction: Array) -> Array:
    across = np.cross(direction, [0, 0, 1] if abs(direction[2]) < 0.9 else [1, 0, 0])
    return np.asarray(across / np.linalg.norm(across))


def _points(track: Track) -> Array:
    places = track[PLACE]
    return places[np.isfinite(places).all(axis=1)]


@lru_cache(maxsize=256)
def _own_path(track: Track, radius: float | None) -> HandlePath:
    """An arc of that radius, or else a line, in the track's own frame."""
    return arc_through(_points(track), radius) if radius else line_through(_points(track))


def _is_door(paths: Sequence[HandlePath], extents: Sequence[float]) -> bool:
    """By the greater part of the travel, since a short pull at a door looks straight."""
    votes = np.array([1 if path.type == "hinge" else -1 for path in paths])
    return bool(votes @ extents > 0)


def _check_follows(track: Track, path: HandlePath) -> None:
    points = _points(track)
    error = path.error(points)
    if error > OFF_ANY_PATH * requirements.extent(points):
        shape = f"arc of radius {path.radius:.2f} m" if path.radius else "line"
        raise GroundtripError(
            f"Track {track.number} follows no {shape}: it misses the best one by {1000 * error:.0f} mm. "
            "Record one handle, only while it is worked, or leave the track out with --episodes."
        )


def _has_clock(track: Track) -> bool:
    return CLOCK in track.columns and len(track) > 2 and track.times[-1] > 0


def _check_for_fitting(track: Track) -> None:
    requirements.need_columns(track, PLACE, "jointed")
    points = _points(track)
    requirements.need_length(track, len(points))
    requirements.need_start(track, PLACE)
    requirements.need_meters(track, "the handle's travel", requirements.extent(points), 5)
    if np.isfinite(track[FORCE]).any():
        requirements.need_clock(track, "jointed")
    if requirements.extent(points) < LEAST_TRAVEL:
        raise GroundtripError(
            f"The handle moves less than {100 * LEAST_TRAVEL:.0f} cm in track {track.number}, which shows no joint. "
            "Record it being opened or closed all the way."
        )
