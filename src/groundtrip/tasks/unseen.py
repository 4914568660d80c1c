"""What only feeling tells of a trial: where a fixed thing truly is, and how soft and wide a thing is."""

from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array, stream
from groundtrip.tasks.entities import Entity

YIELDING = 0.7  # One less MuJoCo's impedance. At this, a contact acts as a plain spring.
STIFFEST, DAMPING = 5e3, 0.7  # The most that the time step bears, in MuJoCo's units; and a share of critical damping.
POINTS = 4  # At which a finger usually touches.
NO_CREEP = 100.0  # MuJoCo's impratio, at which a soft thing does not ooze out of a grip.


def truly_at(entity: Entity, poses: Array, seeds: Sequence[int]) -> Array:
    """(N, 7) from the poses that the rig is told. A trial with no seed is as told."""
    if not entity.unseen:
        return poses
    draws = np.array([stream(seed, f"place of {entity.name}").random(2) * (seed != 0) for seed in seeds])
    distances, turns = entity.unseen * np.sqrt(draws[:, 0]), 2 * np.pi * draws[:, 1]
    return poses + np.pad(np.column_stack([distances * np.cos(turns), distances * np.sin(turns)]), ((0, 0), (0, 5)))


def vary(batch: Batch, entity: Entity, seeds: Sequence[int]) -> None:
    """Give it each trial's softness and width."""
    if not (entity.soft or entity.narrower):
        return
    draws = [stream(seed, f"feel of {entity.name}").random(2) if seed else np.full(2, 0.5) for seed in seeds]
    firmness, lack = np.transpose(draws)
    geoms = [geom for geom in gripped_geoms(batch) if batch.model.geom(geom).name.startswith(entity.prefix)]
    across = 1 if batch.model.geom_type[geoms[0]] == mujoco.mjtGeom.mjGEOM_CYLINDER else 2
    batch.expand("geom_size")[:, geoms[0], :across] *= 1 - entity.narrower * lack[:, None]
    if entity.soft:
        add_give(batch, geoms, entity.soft[0] * (entity.soft[1] / entity.soft[0]) ** firmness)


def allow_give(spec: mujoco.MjSpec) -> None:
    spec.option.impratio = NO_CREEP


def gripped_geoms(batch: Batch) -> list[int]:
    """Those of free or jointed things, whose values hold in a contact with a finger."""
    return np.flatnonzero(batch.model.geom_priority == 1).tolist()


def add_give(batch: Batch, geoms: Sequence[int], stiffness: Array | float) -> None:
    """Put a spring of so many newtons a meter into the geoms' contacts, in series with any that they have."""
    for geom in geoms:
        mass = np.maximum(batch.expand("body_mass")[:, batch.model.geom_bodyid[geom]], 0.001)
        reference, impedance = (batch.expand(name)[:, geom] for name in ("geom_solref", "geom_solimp"))
        give = np.where(reference[:, 0] < 0, (impedance[:, 0] - 1) / (mass * reference[:, 0]), 0.0) + POINTS / stiffness
        yielding = np.minimum(YIELDING, STIFFEST * mass * give)
        spring = yielding / (mass * give)
        reference[:] = -np.column_stack([spring, 2 * DAMPING * np.sqrt(spring)])
        impedance[:, :2] = 1 - yielding[:, None]
