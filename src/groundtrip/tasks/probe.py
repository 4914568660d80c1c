"""A task's scene held still, to ask where things are and what touches what."""

from collections.abc import Collection, Sequence
from functools import cached_property

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.grains import GRAIN
from groundtrip.sim.render.views import ENTITY
from groundtrip.sim.robots.apart import bodies_of, let_arms_meet
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.outlines import is_solid, joints_above, subtree
from groundtrip.sim.robots.robot import ITEM, LINK, Robot
from groundtrip.sim.task import Signals
from groundtrip.sim.trace_log import signal_columns
from groundtrip.tasks.entities import ROOT, Entity, Part, quaternion_of, rotations_of

SIGHT = 0.012  # Distances are measured up to this far.
ROBOT, OTHER_ARM, TABLE = "the robot", "its other arm", "the table"


def probe_model(spec: mujoco.MjSpec, robot: Robot) -> mujoco.MjModel:
    """The scene, with contacts that begin a little before things touch."""
    links = {robot.model.geom(geom).name for geom in range(robot.model.ngeom)}
    for geom in spec.geoms:
        if geom.name and geom.name not in links:
            geom.margin = SIGHT
        if geom.name.startswith(ENTITY) and geom.conaffinity == LINK:  # Tufts stand for their rope or cloth here.
            geom.contype, geom.conaffinity = 0, LINK | ITEM
        if f"/.{GRAIN}" in geom.name:
            geom.contype = geom.conaffinity = 0
    for flex in spec.flexes:
        flex.contype = flex.conaffinity = 0
    let_arms_meet(spec, robot, SIGHT)
    return spec.compile()


def set_entity_pose(model: mujoco.MjModel, state: mujoco.MjData, entity: Entity, pose: Array) -> None:
    """Write a position and a quaternion into `state`. A batch's fields take a pose for each simulation."""
    root = model.body(entity.prefix + ROOT)
    if root.mocapid[0] >= 0:
        state.mocap_pos[..., root.mocapid[0], :] = pose[..., :3]
        state.mocap_quat[..., root.mocapid[0], :] = pose[..., 3:]
    elif entity.is_limp:
        slides = [model.jnt_qposadr[model.body(entity.prefix + name).jntadr[0]] for name in entity.loose_bodies]
        state.qpos[..., np.add.outer(slides, range(3))] = _loose_places(entity, pose) - entity.loose_points
    else:
        first = model.jnt_qposadr[root.jntadr[0]]
        state.qpos[..., first : first + 7] = pose
    if entity.matter == "grains":
        first, count = model.joint(entity.prefix + entity.loose_bodies[0]).qposadr[0], len(entity.loose_bodies)
        places = _loose_places(entity, pose)
        poses = np.concatenate([places, np.broadcast_to([1, 0, 0, 0], (*places.shape[:-1], 4))], axis=-1)
        state.qpos[..., first : first + 7 * count] = poses.reshape(*pose.shape[:-1], -1)


def _loose_places(entity: Entity, pose: Array) -> Array:
    return np.asarray(pose[..., None, :3] + entity.loose_points @ rotations_of(pose[..., 3:]).swapaxes(-1, -2))


class SceneProbe:
    """It is not to be shared between threads."""

    def __init__(self, model: mujoco.MjModel, robot: Robot, entities: Sequence[Entity]) -> None:
        self._model = model
        self._robot = robot
        self._entities = entities
        self._data = mujoco.MjData(model)
        self._columns = signal_columns(model)
        self._owners = np.where(model.geom_bodyid == 0, TABLE, ROBOT).astype(object)  # By geom.
        for entity in entities:
            bodies = subtree(model, model.body(entity.prefix + ROOT).id)
            self._owners[np.isin(model.geom_bodyid, bodies)] = entity.name

    @property
    def qpos(self) -> Array:
        """The model's positions, to read or to write."""
        return np.asarray(self._data.qpos)

    def set_pose(self, entity: Entity, pose: Array) -> None:
        set_entity_pose(self._model, self._data, entity, pose)

    def set_part_pose(self, entity: Entity, part: Part, pose: Array) -> None:
        """Move the entity so that one of its parts has that pose."""
        signals = self.signals()
        turn = rotations_of(pose[3:]) @ rotations_of(signals[f"{part.name}.orientation"][0]).T
        offset = signals[f"{entity.name}.position"][0] - signals[f"{part.name}.position"][0]
        world_from_entity = turn @ rotations_of(signals[f"{entity.name}.orientation"][0])
        self.set_pose(entity, np.append(pose[:3] + turn @ offset, quaternion_of(world_from_entity)))

    def set_joint(self, name: str, value: float) -> None:
        """`name` is such as `cabinet/slide`."""
        self._data.joint(ENTITY + name).qpos = value

    def set_robot(self, angles: Array, arm: Arm | None = None) -> None:
        """With an `arm`, only that one counts as `ROBOT` from now on."""
        self._robot.set_pose(self._data.qpos, angles)
        for own, geoms in zip(self._robot.arms, self._arm_geoms, strict=True):
            self._owners[geoms] = ROBOT if arm is None or arm.prefix == own.prefix else OTHER_ARM

    @cached_property
    def _arm_geoms(self) -> list[Array]:
        names = [self._model.body(body).name for body in self._model.geom_bodyid]
        return [np.isin(names, list(bodies_of(self._robot, arm))) for arm in range(len(self._robot.arms))]

    def restore(self, signals: Signals) -> None:
        """Put every entity that has a pose as one row of signals shows it."""
        for entity in (entity for entity in self._entities if not entity.is_limp):
            pose = np.append(signals[f"{entity.name}.position"], signals[f"{entity.name}.orientation"])
            self.set_pose(entity, pose)
            for joint in entity.joints:
                self.set_joint(f"{entity.name}/{joint}", signals[f"{entity.name}/{joint}.value"][0, 0])

    def signals(self) -> Signals:
        """One row. Only positions, orientations and joints' values are filled in."""
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_comPos(self._model, self._data)
        mujoco.mj_sensorPos(self._model, self._data)
        return {name: self._data.sensordata[None, columns].copy() for name, columns in self._columns.items()}

    def gaps(self) -> dict[frozenset[str], float]:
        """The distance between each two things that are near each other: entities, `ROBOT` and `TABLE`."""
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_collision(self._model, self._data)
        gaps: dict[frozenset[str], float] = {}
        for owners, distance in zip(self._owners[self._data.contact.geom], self._data.contact.dist, strict=True):
            pair = frozenset(owners)
            gaps[pair] = min(gaps.get(pair, SIGHT), distance)
        return gaps

    def sunk_into(self, name: str) -> dict[str, float]:
        """How deep the entity of that name lies in what never moves: other fixed entities, and the robot's base.

        `gaps` misses these, since the base touches nothing and fixed things do not touch each other.
        """
        model, data = self._model, self._data
        mujoco.mj_kinematics(model, data)
        obstacles = self._static_solids[self._owners[self._static_solids] != name]
        depths: dict[str, float] = {}
        for geom in np.flatnonzero((self._owners == name) & (model.geom_contype != 0)):
            apart = np.linalg.norm(data.geom_xpos[obstacles] - data.geom_xpos[geom], axis=1)
            for obstacle in obstacles[apart < model.geom_rbound[obstacles] + model.geom_rbound[geom]]:
                depth = -mujoco.mj_geomDistance(model, data, geom, obstacle, SIGHT, None)
                if depth > depths.get(self._owners[obstacle], 0.0):
                    depths[self._owners[obstacle]] = depth
        return depths

    @cached_property
    def _static_solids(self) -> Array:
        scene, robot = self._model, self._robot.model
        table_geoms = scene.body_geomnum[0] - robot.body_geomnum[0]  # They are numbered before the robot's.
        solids = [geom + table_geoms for geom in range(robot.body_geomnum[0], robot.ngeom) if is_solid(robot, geom)]
        solids += [geom for geom in range(robot.ngeom + table_geoms, scene.ngeom) if is_solid(scene, geom)]
        return np.array([geom for geom in solids if not joints_above(scene, scene.geom_bodyid[geom])], int)

    def touching(self, name: str) -> list[str]:
        """The entities that touch the one of that name."""
        near = {other for pair, gap in self.gaps().items() if name in pair and gap < 0.001 for other in pair}
        return sorted(near - {name, ROBOT, OTHER_ARM, TABLE})

    def clearance(self, movers: Collection[str] = (ROBOT,), ignored: Collection[str] = ()) -> float:
        """The least distance from any of `movers` to anything else that is not `ignored`, nor limp."""
        ignored = [*ignored, *(entity.name for entity in self._entities if entity.is_limp)]
        near = (
            distance
            for pair, distance in self.gaps().items()
            if len(pair.intersection(movers)) == 1 and len(pair) == 2 and pair.isdisjoint(ignored)
        )
        return min(near, default=SIGHT)
