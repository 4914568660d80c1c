"""A task file with no version: it overrides the pick and place that the demos imply."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from groundtrip.arrays import Array
from groundtrip.errors import GroundtripError
from groundtrip.rig.scenario import Item, Scenario
from groundtrip.sim.twin import Twin
from groundtrip.storage.rules import read_settings
from groundtrip.tasks.carry.pick_place import PickAndPlace
from groundtrip.tasks.regions import corners_of
from groundtrip.tasks.rules import OVERRIDE_RULES

Overrides = Mapping[str, Any]  # By dotted key, in JSON's types.
DEFAULT_SECONDS = 12.0


def read_overrides(path: Path) -> Overrides:
    values = read_settings(path, OVERRIDE_RULES)
    if {"container.size", "goal.tolerance"} <= set(values):
        raise GroundtripError(
            f"{path} sets both container.size and goal.tolerance. The container is the goal; remove one."
        )
    if "object.mesh" in values:
        if clash := {"object.shape", "object.size", "object.size_spread"} & set(values):
            raise GroundtripError(f"{path} sets both object.mesh and {min(clash)}. A mesh has its own; remove one.")
        vertices = _read_mesh(path.parent / values["object.mesh"], values.get("object.mesh_scale", 1.0))
        values |= {
            "object.shape": "mesh",
            "object.size": np.ptp(vertices, axis=0).tolist(),
            "vertices": vertices.tolist(),
        }
    return values


def _read_mesh(path: Path, scale: float) -> Array:
    """The corners of a mesh's convex hull, around the middle of its bounding box, in the file's own axes."""
    spec = mujoco.MjSpec()
    spec.add_mesh(name="mesh", file=str(path.resolve()), scale=[scale] * 3)
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="mesh")
    try:
        model = spec.compile()
    except ValueError as error:
        raise GroundtripError(f"Cannot read the mesh {path}: {error}. Give a binary STL or an OBJ file.") from error
    turn = np.empty(9)
    mujoco.mju_quat2Mat(turn, model.mesh_quat[0])
    vertices = model.mesh_vert @ turn.reshape(3, 3).T
    if not OVERRIDE_RULES["object.size"][0](size := np.ptp(vertices, axis=0).tolist()):
        raise GroundtripError(
            f"The mesh {path} measures {np.round(size, 4).tolist()} meters. "
            "Set object.mesh_scale: 0.001 for a file in millimeters."
        )
    return vertices[ConvexHull(vertices).vertices] - (vertices.min(axis=0) + vertices.max(axis=0)) / 2


def describes_whole_task(values: Overrides) -> bool:
    return {"object.size", "start.region", "goal.region"} <= set(values)


def task_without_demos(values: Overrides, twin: Twin) -> PickAndPlace:
    """One object on the table, facing the first arm. `values` must describe the whole task."""
    arm, size, table = twin.robot.need_arms()[0], np.array(values["object.size"], float), twin.table or 0.0
    position, goal = (
        np.append(np.mean(values[f"{end}.region"], axis=0), table + size[2] / 2) for end in ("start", "goal")
    )
    example = Scenario(twin.home, (Item(position, goal, size, arm.azimuth(position)),))
    return overridden(PickAndPlace((example,), table, DEFAULT_SECONDS, arm.base[None, :2]), values)


def overridden(task: PickAndPlace, values: Overrides) -> PickAndPlace:
    shape = values.get("object.shape", task.shape)
    own_goal = not {"container.size", "goal.tolerance"}.isdisjoint(values)  # It replaces the containers that were seen.

    def changed(item: Item) -> Item:
        item = replace(item, shape=None) if "object.shape" in values else item
        item = replace(item, container=None) if own_goal else item
        size = np.array(values.get("object.size", item.size), float)
        size[{"cylinder": [0], "sphere": [0, 2]}.get(item.shape or shape, [])] = size[1]
        rise = np.array([0, 0, (size[2] - item.size[2]) / 2])
        upright = values.get("object.upright", item.upright and "container.size" not in values)
        return replace(item, size=size, position=item.position + rise, goal=item.goal + rise, upright=upright)

    def example(seen: Scenario) -> Scenario:
        distractors = () if "distractors" in values else seen.distractors
        return replace(seen, items=tuple(map(changed, seen.items)), distractors=distractors)

    def array(key: str) -> Array | None:
        return np.array(values[key], float) if key in values else None

    def region(key: str) -> Array | None:
        return corners_of(np.array(values[key], float)) if key in values else None

    return replace(
        task,
        examples=tuple(map(example, task.examples)),
        seconds=values.get("seconds", task.seconds),
        shape=shape,
        vertices=array("vertices"),
        mass=values.get("object.mass", task.mass),
        tolerance=values.get("goal.tolerance", task.tolerance),
        container=array("container.size") if "container.size" in values else task.container,
        start_region=region("start.region"),
        goal_region=region("goal.region"),
        size_spread=values.get("object.size_spread", 0.0),
        belt=array("object.velocity"),
        distractors=values.get("distractors", 0),
        seen_containers=() if own_goal else task.seen_containers,
    )
