"""Fit a free object's friction and contact softness to tracks of it falling, bouncing and sliding."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from cmaes import CMA
from mujoco.batch import Batch

from groundtrip import progress, storage
from groundtrip.arrays import Array, padded, thinned
from groundtrip.data.formats.poses import PoseTrack
from groundtrip.errors import GroundtripError
from groundtrip.parallel import ordered
from groundtrip.sim.robots.models import read_model
from groundtrip.world.fit import FitSettings, held_back

MAX_TIMESTEP = 0.002
MOST_TRACKS = 96
GENERATIONS = 40
# Each parameter's prior: its centre, the deviation of its logarithm, and its unit.
PRIORS = {
    "friction": (0.3, 0.8, ""),
    "contact_time": (0.012, 0.7, "s"),
    "contact_damping": (0.6, 0.7, "of critical"),
    "contact_softness": (0.1, 1.0, ""),
    "contact_depth": (0.001, 1.0, "m"),
    "friction_stiffness": (1.0, 1.2, ""),
    "inertia": (1.0, 0.12, "times the file's"),
    "margin": (0.001, 0.8, "m"),
}


@dataclass(frozen=True, eq=False)
class ObjectTwin:
    """A plain MJCF of one object over a table."""

    xml: str
    record: Mapping[str, Any]

    def score(self, tracks: Sequence[PoseTrack]) -> dict[str, float]:
        """Mean errors over whole tracks, each predicted from its first state."""
        position, rotation = _errors(mujoco.MjModel.from_xml_string(self.xml), tracks).mean(axis=0)
        return {"position_percent": 100 * float(position), "rotation_deg": float(np.degrees(rotation))}

    def save(self, folder: Path | str) -> None:
        with storage.new_folder(Path(folder), "object") as (staged, manifest):
            (staged / "object.xml").write_text(self.xml, encoding="utf-8")
            manifest["record"] = self.record

    @staticmethod
    def load(folder: Path | str) -> "ObjectTwin":
        with storage.opened(Path(folder), "object") as stored:
            return ObjectTwin((Path(folder) / "object.xml").read_text(encoding="utf-8"), stored["record"])


def fit_object(
    tracks: Sequence[PoseTrack],
    model: Path | str,
    settings: FitSettings | None = None,
    *,
    executor: Executor | None = None,
) -> ObjectTwin:
    """`model` gives the object's shape, mass and inertia. The score is of a fit that did not see the scored tracks."""
    settings = settings or FitSettings()
    if len(tracks) < 3 or np.ptp([track.fps for track in tracks]) > 0.01 * tracks[0].fps:
        raise GroundtripError("Fitting an object needs at least 3 tracks, all at one rate. Record more tosses.")
    if settings.ranges:
        raise GroundtripError("An object's twin has no worlds to draw. Leave out --randomize.")
    stock = stock_object(model, tracks)
    record: dict[str, Any] = {"tracks": len(tracks), "errors": None}
    point, width = np.zeros(len(PRIORS)), 1.0
    if settings.hold_out:
        back = held_back(len(tracks), settings.hold_out)
        seen, unseen = ([t for k, t in enumerate(tracks) if (k in back) == side] for side in (False, True))
        point, width = _search(stock.xml, seen, point, width, settings.seed, executor), 0.3
        record["errors"] = {"twin": _with(stock.xml, point).score(unseen), "stock": stock.score(unseen)}
    point = _search(stock.xml, tracks, point, width, settings.seed, executor)
    record["parameters"] = _describe(stock.xml, point, tracks[:MOST_TRACKS])
    return ObjectTwin(_with(stock.xml, point).xml, storage.plain(record))


def stock_object(model: Path | str, tracks: Sequence[PoseTrack]) -> ObjectTwin:
    """The file's object, set free with MuJoCo's default contacts, over the level on which the tracks come to rest."""
    spec = read_model(Path(model))
    bodies = [body for body in spec.bodies[1:] if body.geoms]
    if len(bodies) != 1 or any(joint.type != mujoco.mjtJoint.mjJNT_FREE for joint in spec.joints):
        raise GroundtripError(f"{model} must hold one rigid body with a collision shape, to be fitted to pose tracks.")
    compiled, source, free = spec.compile(), bodies[0], mujoco.MjSpec()
    inertial = compiled.body(source.id)
    body = free.worldbody.add_body(
        name="object", mass=inertial.mass[0], inertia=inertial.inertia, explicitinertial=True
    )
    body.ipos, body.iquat = inertial.ipos, inertial.iquat
    body.add_freejoint()
    for geom in (compiled.geom(geom.id) for geom in source.geoms):
        copy = body.add_geom(type=int(geom.type[0]), size=geom.size, pos=geom.pos, quat=geom.quat)
        if (mesh := geom.dataid[0]) >= 0:
            vertices = compiled.mesh_vert[compiled.mesh_vertadr[mesh] :][: compiled.mesh_vertnum[mesh]]
            copy.meshname = free.add_mesh(name=f"mesh{geom.id}", uservert=vertices.ravel()).name
    table = free.worldbody.add_geom(name="table", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[1, 1, 0.1], pos=[0, 0, -100])
    free.option.timestep = 1 / (tracks[0].fps * np.ceil(1 / (tracks[0].fps * MAX_TIMESTEP)))
    data, gaps = mujoco.MjData(built := free.compile()), []
    for track in tracks:
        data.qpos[:] = [*track.positions[-1], *track.quaternions[-1]]
        mujoco.mj_kinematics(built, data)
        gaps.append(min(mujoco.mj_geomDistance(built, data, 0, g, 1000, None) for g in range(1, built.ngeom)))
    table.pos[2] += np.median(gaps)
    free.compile()
    return ObjectTwin(free.to_xml(), {})


def _amounts(point: Array) -> dict[str, float]:
    return {
        name: centre * float(np.exp(width * x))
        for (name, (centre, width, _)), x in zip(PRIORS.items(), point, strict=True)
    }


def _with(xml: str, point: Array) -> ObjectTwin:
    spec, amount = mujoco.MjSpec.from_string(xml), _amounts(point)
    spec.option.cone, spec.option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, amount["friction_stiffness"]
    spec.body("object").inertia *= amount["inertia"]
    table = spec.geom("table")
    table.priority, table.friction[0], table.margin = 1, amount["friction"], amount["margin"]
    table.pos[2] -= amount["margin"] / 2
    table.solref = [max(amount["contact_time"], 2 * spec.option.timestep), amount["contact_damping"]]
    softness = amount["contact_softness"] / (1 + amount["contact_softness"])
    table.solimp[:3] = [1 - softness, 1 - softness / 2, amount["contact_depth"]]
    spec.compile()
    return ObjectTwin(spec.to_xml(), {})


def flights(model: mujoco.MjModel, tracks: Sequence[PoseTrack]) -> Array:
    """(N, T, 13) poses and velocities, from each track's first. The model's step is made to divide a frame."""
    steps = int(np.ceil(1 / (tracks[0].fps * model.opt.timestep) - 0.01))
    model.opt.timestep = 1 / (tracks[0].fps * steps)
    batch, lengths = Batch(model, len(tracks), nthread=1), np.array([len(track.positions) for track in tracks])
    poses, velocities = batch.bind("qpos"), batch.bind("qvel")
    poses[:] = [np.append(track.positions[0], track.quaternions[0]) for track in tracks]
    velocities[:] = [track.first_velocity() for track in tracks]
    states = np.empty((len(tracks), lengths.max(), 13))
    for frame in range(lengths.max()):
        states[:, frame, :7], states[:, frame, 7:] = poses, velocities
        batch.step(np.flatnonzero(lengths > frame), nstep=steps)
    return states


def _errors(model: mujoco.MjModel, tracks: Sequence[PoseTrack]) -> Array:
    """(N, 2) each track's mean position error, in the object's longest side, and mean rotation error."""
    recorded = padded([np.hstack([track.positions, track.quaternions]) for track in tracks])
    predicted, lengths = flights(model, tracks)[..., :7], np.array([len(track.positions) for track in tracks])
    distance = np.linalg.norm(predicted[..., :3] - recorded[..., :3], axis=2) / (2 * model.geom_aabb[1:, 3:].max())
    cosine = np.abs((predicted[..., 3:] * recorded[..., 3:]).sum(axis=2)) / np.linalg.norm(recorded[..., 3:], axis=2)
    within = np.arange(recorded.shape[1]) < lengths[:, None]
    return np.column_stack(
        [(e * within).sum(axis=1) / lengths for e in (distance, 2 * np.arccos(np.minimum(cosine, 1)))]
    )


def _losses(xml: str, tracks: Sequence[PoseTrack], point: Array) -> Array:
    """For each track, about how far a point on the object's surface is from where it should be."""
    return _errors(mujoco.MjModel.from_xml_string(_with(xml, point).xml), tracks) @ [1.0, 0.5]


def _search(
    xml: str, tracks: Sequence[PoseTrack], start: Array, width: float, seed: int, executor: Executor | None
) -> Array:
    """CMA-ES. Bounces are chaotic and its best sample is partly luck, so the mean of its last samples is taken."""
    tracks = thinned(tracks, MOST_TRACKS)
    search = CMA(
        start, 0.8 * width, bounds=np.tile([-4.0, 4.0], (len(start), 1)), seed=seed % 2**32, population_size=16
    )
    means, generations = [], round(GENERATIONS * width**0.5)
    for generation in range(generations):
        points = [search.ask() for _ in range(search.population_size)]
        losses = ordered(partial(_losses, xml, tracks), points, executor)
        search.tell(
            [(p, float(np.log(e.mean()) + 0.1 * p @ p / len(tracks))) for p, e in zip(points, losses, strict=True)]
        )
        means.append(search.mean.copy())
        progress.advance(f"Fitting contacts to {len(tracks)} tracks", generation + 1, generations)
    return np.mean(means[-generations // 3 :], axis=0)


def _clearly_worse(changes: Array) -> bool:
    return bool(changes.mean() > 2 * changes.std(ddof=1) / np.sqrt(len(changes)) + 1e-6)


def _describe(xml: str, point: Array, tracks: Sequence[PoseTrack]) -> list[dict[str, Any]]:
    """A parameter is known to within the smallest step that makes the tracks clearly worse on both sides.

    It is also weakly measured if they rule out its prior's centre.
    """
    best, rows = _losses(xml, tracks, point), []
    for axis, (name, (_, _, unit)) in zip(np.eye(len(point)), PRIORS.items(), strict=True):
        status = "assumed"
        for step, word in ((0.3, "measured"), (0.8, "weakly measured"), (1.645, "assumed")):
            changes = np.array([_losses(xml, tracks, point + side * step * axis) - best for side in (-1, 1)])
            if all(map(_clearly_worse, changes)):
                status = word
                break
        untouched = _losses(xml, tracks, point * (1 - axis)) - best
        if status == "assumed" and _clearly_worse(untouched):
            status = "weakly measured"
        note = "not identifiable: it has no effect on these tracks" if np.abs(changes).max() < 1e-6 else ""
        value, low, high = (_amounts(point + side * step * axis)[name] for side in (0, -1, 1))
        rows.append(
            {"name": name, "unit": unit, "value": value, "low": low, "high": high, "status": status, "note": note}
        )
    return rows
