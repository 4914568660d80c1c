"""The things in a task's scene, and the parts of them that a stage can name."""

import re
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import combinations
from typing import Any, Literal

import mujoco
import numpy as np

from groundtrip.arrays import Array, about_z
from groundtrip.sim.deformables import FLEX, allow_flexes
from groundtrip.sim.grains import GRAIN
from groundtrip.sim.render.views import ENTITY, ROOT
from groundtrip.sim.robots.outlines import geom_points, is_solid, joints_above, subtree
from groundtrip.sim.robots.robot import FITTED, make_fitted, make_graspable, make_support
from groundtrip.tasks.regions import Region

ROLLING_FRICTION = 0.0003
_SCALAR_JOINTS = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))


@dataclass(frozen=True, eq=False)
class Solid:
    """A convex piece that fingers could close on, in the frame of its part."""

    centre: Array
    axes: Array  # Its own, as columns.
    vertices: Array  # Around its centre.


@dataclass(frozen=True, eq=False)
class Part:
    """A whole entity, or a body, geom or site of one. Its frame has the axes of its body, and sits in its middle."""

    name: str  # As the task file has it: `red`, or `cabinet/handle`.
    body: str  # In the scene.
    centre: Array  # In that body's frame.
    vertices: Array  # Around its centre.
    solids: tuple[Solid, ...] = ()
    seat: Array = field(default_factory=lambda: np.zeros((2, 3)))  # Two corners of the level that things rest on.
    symmetry: int = 1  # How many headings look alike; 0 where all do.
    breaks: float = 0.0  # As its entity does.

    @property
    def half_size(self) -> Array:
        return np.ptp(self.vertices, axis=0) / 2


@dataclass(frozen=True, eq=False)
class Entity:
    """A thing, and where it starts."""

    name: str
    xml: str  # A self-contained MJCF whose one top body is `ROOT`, apart from a cup's grains.
    start: Array  # (N, 2) the corners of a convex region of the table.
    origin: Array  # From the point of that region to the entity's centre.
    yaw: tuple[float, float] = (0.0, 0.0)  # The range of its heading.
    fixed: bool = False  # Whether it stays where it starts.
    symmetry: int = 1
    fit: dict[str, Any] | None = None  # Of a fitted object: its parameters, and how well they are known.
    matter: Literal["rigid", "rope", "cloth", "grains"] = "rigid"  # Grains lie in a rigid cup.
    unseen: float = 0.0  # How far a fixed one may be from where the rig is told.
    soft: tuple[float, float] | None = None  # The range of its stiffness under a finger, in newtons a meter.
    narrower: float = 0.0  # The most of its stated width that it may lack, as a share.
    breaks: float = 0.0  # The grip that crushes it, if any does.

    @property
    def is_limp(self) -> bool:
        """Such a thing has no pose once it has started: its root stays on the origin, and its vertices slide."""
        return self.matter in ("rope", "cloth")

    @cached_property
    def loose_bodies(self) -> list[str]:
        """Its vertices or its grains, in order."""
        names = (self.model.body(body).name for body in range(self.model.nbody))
        return [name for name in names if self.matter != "rigid" and re.fullmatch(rf"({FLEX}_|\.{GRAIN})\d+", name)]

    @cached_property
    def loose_points(self) -> Array:
        """(points, 3) where those begin, in its own frame."""
        data = mujoco.MjData(self.model)
        mujoco.mj_kinematics(self.model, data)
        return np.array([data.body(name).xpos for name in self.loose_bodies]).reshape(-1, 3)

    def vertex_of(self, part: Part) -> int:
        return self.loose_bodies.index(part.body.removeprefix(self.prefix))

    @property
    def prefix(self) -> str:
        """Of its names in the scene."""
        return f"{ENTITY}{self.name}/"

    @cached_property
    def model(self) -> mujoco.MjModel:
        return mujoco.MjModel.from_xml_string(self.xml)

    @cached_property
    def region(self) -> Region:
        return Region(self.start)

    @cached_property
    def is_raised(self) -> bool:
        """Whether it starts above the table, and may rest on something else."""
        return not (self.fixed or self.is_limp) and self.origin[2] > self.part().half_size[2] + 1e-4

    @cached_property
    def joints(self) -> list[str]:
        """Its hinges and slides."""
        joints = range(0 if self.is_limp else self.model.njnt)
        return [self.model.joint(j).name for j in joints if self.model.jnt_type[j] in _SCALAR_JOINTS]

    @property
    def part_names(self) -> list[str]:
        model = self.model
        elements = [*map(model.body, range(2, model.nbody)), *map(model.geom, range(model.ngeom))]
        sites = list(map(model.site, range(model.nsite)))
        elements = sites if self.is_limp else elements + sites
        return list(dict.fromkeys(element.name for element in elements if element.name[:1] not in ("", ".")))

    def __getstate__(self) -> dict[str, object]:
        return {member.name: getattr(self, member.name) for member in fields(self)}

    def pose_at(self, point: Array, yaw: float, table: float) -> Array:
        """Its position and quaternion when it stands at that point of the table."""
        position = np.append(point, table) + about_z(yaw) @ self.origin
        return np.array([*position, np.cos(yaw / 2), 0.0, 0.0, np.sin(yaw / 2)])

    def moves_with(self, part: str, joint: str) -> bool:
        """Whether turning or sliding `joint` moves that part."""
        return self.model.joint(joint).id in joints_above(self.model, self._shapes_of(part)[0])

    def part(self, name: str = "") -> Part:
        """The part of that name, or the whole."""
        model = self.model
        body, geoms = self._shapes_of(name)
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        world_from_body = data.xmat[body].reshape(3, 3)

        def in_body(points: Array) -> Array:
            return np.asarray((points - data.xpos[body]) @ world_from_body)

        vertices = in_body(geom_points(model, data, geoms))
        centre = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
        solids = [Solid(np.zeros(3), np.eye(3), vertices - centre)] if len(geoms) > 1 and not name else []
        for geom in sorted(geoms, key=lambda geom: model.geom_rbound[geom]):
            middle = in_body(data.geom_xpos[geom])
            axes = world_from_body.T @ data.geom_xmat[geom].reshape(3, 3)
            solids.append(Solid(middle - centre, axes, in_body(geom_points(model, data, [geom])) - middle))
        return Part(
            f"{self.name}/{name}" if name else self.name,
            self.prefix + model.body(body).name,
            centre,
            vertices - centre,
            tuple(solids),
            _seat(solids[-len(geoms) :]),
            1 if name else self.symmetry,
            self.breaks,
        )

    def _shapes_of(self, name: str) -> tuple[int, list[int]]:
        """The body of a part, and its solid geoms. A site stands for the geom that is nearest to it."""
        model = self.model
        solids = [geom for geom in range(model.ngeom) if is_solid(model, geom)]

        def solids_under(body: int) -> list[int]:
            return [geom for geom in solids if model.geom_bodyid[geom] in subtree(model, body)]

        body = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, name or ROOT)
        if body >= 0 and solids_under(body):
            own = [geom for geom in solids if model.geom_bodyid[geom] == body]
            return body, own if own and name else solids_under(body)
        geom = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_GEOM, name)
        if geom not in solids:
            data = mujoco.MjData(model)
            mujoco.mj_kinematics(model, data)
            point = data.xpos[body] if body >= 0 else data.geom_xpos[geom] if geom >= 0 else data.site(name).xpos
            geom = min(solids, key=lambda solid: float(np.linalg.norm(data.geom_xpos[solid] - point)))
        return int(model.geom_bodyid[geom]), [geom]

    def build(self, spec: mujoco.MjSpec) -> None:
        """Add it to a scene. A loose thing's model states its own contacts."""
        entity = mujoco.MjSpec.from_string(self.xml)
        if self.fixed:
            entity.body(ROOT).mocap = True
        elif not self.is_limp:
            entity.body(ROOT).add_freejoint(name=ROOT)
        if entity.flexes:
            allow_flexes(spec)
        if self.matter == "rigid":
            self._set_contacts(entity, spec)
        entity.option = spec.option
        spec.attach(entity, prefix=self.prefix, frame=spec.worldbody.add_frame())

    def _set_contacts(self, entity: mujoco.MjSpec, scene: mujoco.MjSpec) -> None:
        """Its own bodies do not collide with each other, nor a fixed entity's with the table."""
        for number, geom in enumerate(entity.geoms):
            if not is_solid(self.model, number):
                continue
            if geom.name.startswith(FITTED):
                make_fitted(geom)
            elif self.fixed and not joints_above(self.model, self.model.geom_bodyid[number]):
                make_support(geom)
            else:
                make_graspable(geom)
            if self.symmetry == 0 and geom.type == mujoco.mjtGeom.mjGEOM_SPHERE:  # It would roll for ever.
                geom.priority, geom.condim, geom.friction[2] = 3, 6, ROLLING_FRICTION
        bodies = [self.prefix + body.name for body in entity.bodies[1:]]
        for first, second in combinations(["world", *bodies] if self.fixed else bodies, 2):
            scene.add_exclude(bodyname1=first, bodyname2=second)


def _seat(solids: list[Solid]) -> Array:
    """The top of the highest solid over the part's middle; or, with none there, the part's bottom.

    It reaches as far as the whole part does, unless that solid is most of it: a drawer's floor leaves out the handle.
    """
    boxes = np.array([solid.centre + np.quantile(solid.vertices, [0, 1], axis=0) for solid in solids])
    seat = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])
    central = boxes[(boxes[:, 0, :2] <= 0).all(axis=1) & (boxes[:, 1, :2] >= 0).all(axis=1)]
    level = seat[0, 2]
    if len(central):
        highest = central[central[:, 1, 2].argmax()]
        level = highest[1, 2]
        if np.ptp(highest[:, :2], axis=0).prod() > 0.5 * np.ptp(seat[:, :2], axis=0).prod():
            seat = highest
    seat[:, 2] = level
    return seat


def yaw_of(poses: Array) -> Array:
    """Of upright (..., 7) poses, such as `Entity.pose_at` gives."""
    return np.asarray(2 * np.arctan2(poses[..., 6], poses[..., 3]))


def rotations_of(quaternions: Array) -> Array:
    """(..., 3, 3) from MuJoCo's (..., 4)."""
    rotations = np.empty((*quaternions.shape[:-1], 9))
    for quaternion, rotation in zip(quaternions.reshape(-1, 4), rotations.reshape(-1, 9), strict=True):
        mujoco.mju_quat2Mat(rotation, quaternion)
    return rotations.reshape(*quaternions.shape[:-1], 3, 3)


def quaternion_of(rotation: Array) -> Array:
    quaternion = np.empty(4)
    mujoco.mju_mat2Quat(quaternion, rotation.ravel())
    return quaternion
