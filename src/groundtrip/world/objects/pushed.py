"""An object that is pushed over a table: its friction, the three places where its weight rests, and the pusher's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from groundtrip.arrays import Array, arc_length, wrap
from groundtrip.data.formats.tracks import Columns, Track
from groundtrip.errors import GroundtripError
from groundtrip.sim.robots.models import read_model
from groundtrip.sim.robots.outlines import geom_points, is_solid
from groundtrip.sim.robots.robot import FITTED, SOLE
from groundtrip.world.objects import requirements
from groundtrip.world.objects.estimation import Prior, Search, Values
from groundtrip.world.objects.pushing import pushed

PUSHER, FORCE, POSE = ("pusher.x", "pusher.y"), ("force.x", "force.y"), ("x", "y", "yaw")
STEP, MOST_STEPS = 0.0005, 1000  # Meters of the pusher's path.
PLACE_NOISE, TURN_NOISE, FORCE_NOISE = 0.0005, np.radians(0.5), 0.05
PRESSING = 0.5  # Of a track's usual force, above which a row counts as in contact.
TOUCHING = 0.05  # Of the greatest force. A row with less is not counted in the band's coverage.
FOOT, RAISED = 0.002, 0.0005  # In the model: a foot's radius, and the gap under the body.
LEAST_PUSH = 0.002
FASTEST = 0.15  # Meters a second, beyond which an object's inertia tells.


@dataclass(frozen=True, eq=False)
class Pushed:
    hull: Array  # (V, 3) in the frame that the tracks' poses refer to.
    centre: Array  # Of its mass.
    mass: float
    inertia: Array  # (3, 3) about that centre.

    search = Search(rounds=25, starts=8)

    @staticmethod
    def of(tracks: Sequence[Track], model: Path, mass: float | None) -> "Pushed":
        shape = _shape_of(model, mass)
        for track in tracks:
            shape.check(track)
            if np.isfinite(track[POSE]).all(axis=1).sum() < 2:
                raise GroundtripError(
                    f"Track {track.number} has the object's pose only once. Give it in the last row too."
                )
        if max(requirements.extent(track[POSE[:2]]) for track in tracks) < LEAST_PUSH:
            raise GroundtripError(
                "The object does not move in any track. Record pushes that move it by a centimeter or more."
            )
        usual = {name: prior.centre for name, prior in shape.priors.items()}
        if np.mean([not np.any(predicted[FORCE[0]]) for predicted in shape.predict(usual, tracks)]) > 0.5:
            raise GroundtripError(
                f"In most tracks the pusher never meets the outline of {model}. Give x, y and yaw of that model's own "
                "origin, in meters and radians, and in the pusher's frame."
            )
        return shape

    def check(self, track: Track) -> None:
        requirements.need_columns(track, (*PUSHER, *POSE), "pushed")
        requirements.need_clock(track, "pushed")
        requirements.need_start(track, POSE)
        away = np.nanmax(np.linalg.norm(track[PUSHER] - track[POSE[:2]][0], axis=1))
        requirements.need_meters(track, "the pusher's distance from the object", away, 3)
        if np.nanmax(np.abs(track.columns["yaw"])) > 8 * np.pi:
            raise GroundtripError(f"The yaw of track {track.number} seems to be in degrees. Convert it to radians.")

    @property
    def outline(self) -> Array:
        return np.asarray(self.hull[ConvexHull(self.hull[:, :2]).vertices, :2])

    @property
    def span(self) -> float:
        """The radius of a disc with the footprint's area."""
        return float(np.sqrt(ConvexHull(self.hull[:, :2]).volume / np.pi))

    @property
    def priors(self) -> Mapping[str, Prior]:
        """Each foot is given by its direction and its distance from the centre of mass."""
        priors = {
            "friction": Prior(0.3, 0.6),
            "pusher_friction": Prior(0.6, 0.7),
            "pusher_radius": Prior(0.0, 0.004, "m", linear=True),
            "foot_radius": Prior(0.25 * self.span, 0.8, "m"),
        }
        for foot in range(3):
            priors[f"foot{foot}_direction"] = Prior(2 * np.pi * foot / 3, 0.7, "rad", linear=True)
            priors[f"foot{foot}_distance"] = Prior(0.6 * self.span, 0.6, "m")
        return priors

    def feet(self, values: Values) -> Array:
        """(3, 3) each one's place, and the share of the weight that balance gives it."""
        spokes = np.array([values[f"foot{k}_distance"] * np.exp(1j * values[f"foot{k}_direction"]) for k in range(3)])
        opposite_areas = (np.roll(spokes, -1).conj() * np.roll(spokes, -2)).imag
        shares = np.maximum(opposite_areas * np.sign(opposite_areas.sum()), 0) + 1e-12
        return np.column_stack([self.centre[0] + spokes.real, self.centre[1] + spokes.imag, shares / shares.sum()])

    def predict(self, values: Values, tracks: Sequence[Track]) -> list[Columns]:
        contact = (
            self.outline,
            self.feet(values),
            values["foot_radius"],
            values["pusher_friction"],
            values["pusher_radius"],
        )
        predictions: list[Columns] = []
        for track in tracks:
            path = track.at(PUSHER, track.times)
            travelled = arc_length(path)
            stations = np.linspace(0, travelled[-1], int(min(travelled[-1] / STEP + 2, MOST_STEPS)))
            rows = pushed(track[POSE][0], _resampled(stations, travelled, path), *contact)
            rows[:, 3:] *= values["friction"] * 9.81 * self.mass
            predictions.append(dict(zip((*POSE, *FORCE), _resampled(travelled, stations, rows).T, strict=True)))
        return predictions

    def misses(self, track: Track, predicted: Columns) -> Array:
        """The last pose counts as much as all the forces do, and the poses on the way as much again."""
        poses = self._pose_misses(track, predicted) / [PLACE_NOISE, PLACE_NOISE, TURN_NOISE]
        poses = poses[np.isfinite(poses).all(axis=1)][1:]
        forces = _force_misses(track, predicted) / FORCE_NOISE
        parts = [part for part in (poses, forces) if len(part)]
        return np.concatenate([part[np.linspace(0, len(part) - 1, 12).astype(int)].ravel() for part in parts])

    def errors(self, track: Track, predicted: Columns) -> dict[str, float]:
        """The place is that of the model's origin. The force's error is that of its vector, while in contact."""
        poses = self._pose_misses(track, predicted)
        errors = {}
        for x, y, yaw in poses[np.isfinite(poses).all(axis=1)][1:][-1:]:
            errors = {"end_mm": 1000 * float(np.hypot(x, y)), "end_deg": abs(float(np.degrees(yaw)))}
        forces = _force_misses(track, predicted)
        return errors | ({"force_percent": 100 * float(np.linalg.norm(forces, axis=1).mean())} if len(forces) else {})

    def forces(self, tracks: Sequence[Track], predictions: Sequence[Columns]) -> tuple[Array, Array]:
        """The predicted force's size and the miss, by axis, in the rows that have a measured or a predicted force."""
        predicted = np.vstack([np.column_stack([columns[name] for name in FORCE]) for columns in predictions])
        measured = np.vstack([track[FORCE] for track in tracks])
        sizes = np.linalg.norm(predicted, axis=1)
        felt = np.linalg.norm(measured, axis=1)
        rows = np.isfinite(felt) & (np.fmax(sizes, felt) > TOUCHING * sizes.max())
        return np.repeat(sizes[rows], 2), (measured - predicted)[rows].ravel()

    def summary(self, tracks: Sequence[Track]) -> dict[str, Any]:
        notes = [f"Friction is the force over a weight of {self.mass:.3g} kg. If it weighs otherwise, pass --mass."]
        if not any(np.isfinite(track[FORCE]).any() for track in tracks):
            notes = ["With no forces, slow pushes cannot show the table's friction."]
        if np.median([requirements.extent(track[PUSHER]) / track.times[-1] for track in tracks]) > FASTEST:
            notes.append(f"The model leaves out inertia, which tells above {FASTEST} m/s. Push more slowly.")
        return {"notes": notes}

    def _pose_misses(self, track: Track, predicted: Columns) -> Array:
        misses = np.column_stack([predicted[name] for name in POSE]) - track[POSE]
        return np.column_stack([misses[:, :2], wrap(misses[:, 2])])

    def mjcf(self, values: Values) -> str:
        spec = mujoco.MjSpec()
        spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
        spec.add_mesh(name="hull", uservert=self.hull.ravel())
        body = spec.worldbody.add_body(name="object", mass=self.mass, ipos=self.centre, explicitinertial=True)
        body.fullinertia = self.inertia[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
        body.add_freejoint()
        mesh = {"type": mujoco.mjtGeom.mjGEOM_MESH, "meshname": "hull"}
        body.add_geom(name=f"{FITTED}sides", friction=[values["pusher_friction"], 0, 0], **mesh)
        body.add_geom(name=f"{SOLE}.hull", friction=[values["friction"], 0, 0], **mesh)
        for number, (x, y, _) in enumerate(self.feet(values)):
            foot = body.add_geom(
                name=f"{SOLE}{number}", size=[FOOT] * 3, pos=[x, y, self.hull[:, 2].min() + FOOT - RAISED]
            )
            foot.condim, foot.friction = 4, values["friction"] * np.array([1, values["foot_radius"], 0])
        spec.compile()
        return str(spec.to_xml())


def _resampled(wanted: Array, given: Array, rows: Array) -> Array:
    return np.column_stack([np.interp(wanted, given, column) for column in rows.T])


def _force_misses(track: Track, predicted: Columns) -> Array:
    """(N, 2) in the rows of contact, over their mean force."""
    measured = track[FORCE]
    sizes = np.nan_to_num(np.linalg.norm(measured, axis=1))
    pressing = sizes > PRESSING * np.quantile(sizes, 0.9)
    if not pressing.any():
        return np.empty((0, 2))
    return np.asarray(
        (np.column_stack([predicted[name] for name in FORCE]) - measured)[pressing] / sizes[pressing].mean()
    )


def _shape_of(path: Path, mass: float | None) -> Pushed:
    try:
        model = read_model(path).compile()
    except ValueError as error:
        raise GroundtripError(f"Cannot read the model {path}: {error}. Pass an MJCF or URDF file.") from error
    solids = [geom for geom in range(model.ngeom) if is_solid(model, geom) and model.geom_bodyid[geom]]
    bodies = set(model.geom_bodyid[solids].tolist())
    if len(bodies) != 1:
        raise GroundtripError(f"{path} must hold one rigid body with a collision shape, to be fitted to pushes.")
    data, body = mujoco.MjData(model), model.body(bodies.pop())
    mujoco.mj_kinematics(model, data)
    points = (geom_points(model, data, solids) - data.xpos[body.id]) @ data.xmat[body.id].reshape(3, 3)
    axes = data.xmat[body.id].reshape(3, 3).T @ data.ximat[body.id].reshape(3, 3)
    scale = mass / body.mass[0] if mass else 1.0
    inertia = scale * axes @ np.diag(body.inertia) @ axes.T
    return Pushed(points[ConvexHull(points).vertices], body.ipos.copy(), float(scale * body.mass[0]), inertia)
