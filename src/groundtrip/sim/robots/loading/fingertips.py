"""Find a gripper's fingertips from its shapes, and give it the sites and pads that grasping needs."""

from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array
from groundtrip.sim.robots.effectors import JAW_TIP, OTHER_TIP, TOOL
from groundtrip.sim.robots.linkages import linkage_of
from groundtrip.sim.robots.outlines import geom_points, is_solid, joints_above

PAD = np.array([0.0052, 0.005, 0.003])  # Half sizes: along the finger, across it, and its thickness.


@dataclass(frozen=True, eq=False)
class Hand:
    """A gripper as its model file has it."""

    joint: str
    closed: float  # The joint's value where the fingers meet. It may be the greater of the two.
    open: float
    stroke: float  # How far apart the open fingertips are.
    centring: bool
    finger_axes: dict[int, Array]  # For each body that bears a fingertip, the way out of the hand in its own frame.


class _Gripper:
    """One gripper of a compiled model, which can be posed."""

    def __init__(self, model: mujoco.MjModel, joint: int, driven: list[int]) -> None:
        self.model = model
        self.data = mujoco.MjData(model)
        self.joint = joint
        self._linkage = linkage_of(model, joint, driven)
        self.palm = int(model.body_parentid[model.jnt_bodyid[joint]])
        moving = {joint, *self._linkage.followers}
        self.fingers = [body for body in range(model.nbody) if moving & set(joints_above(model, body))]

    def pose(self, value: float) -> None:
        self.data.qpos[self.model.jnt_qposadr[self.joint]] = value
        self._linkage.follow(self.data.qpos, value)
        mujoco.mj_kinematics(self.model, self.data)

    def outline(self, body: int, solid_only: bool = False) -> Array:
        geoms = np.flatnonzero(self.model.geom_bodyid == body).tolist()
        return geom_points(self.model, self.data, [g for g in geoms if is_solid(self.model, g) or not solid_only])

    def outward(self, toward: Array, square_to: Array) -> Array:
        """The way out of the hand: toward a point, or along the wrist's axis where that is about the same."""
        hand = self.model.body_weldid[self.palm]
        out = toward - self.data.xpos[hand]
        if self.model.body_jntnum[hand]:
            roll = self.data.xaxis[self.model.body_jntadr[hand]]
            if abs(roll @ out) > 0.9 * np.linalg.norm(out):
                out = roll * np.sign(roll @ out)
        out = out - square_to * (square_to @ out)
        return np.asarray(out / np.linalg.norm(out))

    def to_local(self, body: int, point: Array) -> Array:
        return np.asarray((point - self.data.xpos[body]) @ self.data.xmat[body].reshape(3, 3))

    def to_world(self, body: int, point: Array) -> Array:
        return np.asarray(self.data.xpos[body] + self.data.xmat[body].reshape(3, 3) @ point)


def add_fingertips(
    spec: mujoco.MjSpec, model: mujoco.MjModel, joint: str, prefix: str, driven: list[int]
) -> Hand | None:
    """Add the sites and pads that are missing. A gripper with no limits, or no shapes and no sites, is left alone."""
    if not model.joint(joint).limited[0]:
        return None
    gripper = _Gripper(model, model.joint(joint).id, driven)
    if spec.site(prefix + TOOL) and spec.site(prefix + JAW_TIP):
        return _marked_hand(spec, gripper, prefix)
    opposed = _opposed_fingers(gripper)
    return _centring_hand(spec, gripper, prefix, *opposed) if opposed else _jawed_hand(spec, gripper, prefix)


def _marked_hand(spec: mujoco.MjSpec, gripper: _Gripper, prefix: str) -> Hand:
    """A gripper whose sites the model gives."""
    model, data = gripper.model, gripper.data
    centring = spec.site(prefix + OTHER_TIP) is not None
    tips = {JAW_TIP: 1, OTHER_TIP if centring else TOOL: -1}
    gaps = {}
    for value in model.jnt_range[gripper.joint]:
        gripper.pose(value)
        gaps[value] = float(np.linalg.norm(sum(side * data.site(prefix + tip).xpos for tip, side in tips.items())))
    closed, opened = sorted(gaps, key=gaps.__getitem__)
    gripper.pose(closed)
    frame = data.site(prefix + TOOL).xmat.reshape(3, 3)
    bodies = {tip: int(model.site(prefix + tip).bodyid[0]) for tip in tips}
    if not any(f"{prefix}pad_" in geom.name for geom in spec.geoms):
        for tip, side in tips.items():
            _add_pad(spec, gripper, bodies[tip], f"{prefix}pad_{tip}", data.site(prefix + TOOL).xpos, frame, side)
    return _hand(gripper, closed, opened, gaps[opened], centring, list(bodies.values()), frame)


def _jawed_hand(spec: mujoco.MjSpec, gripper: _Gripper, prefix: str) -> Hand | None:
    """One finger is part of the hand, and the other moves."""
    model, data = gripper.model, gripper.data
    jaw = int(model.jnt_bodyid[gripper.joint])
    if not len(gripper.outline(jaw)):
        return None
    closed, opened = model.jnt_range[gripper.joint]
    if _jaw_to_hand(gripper, jaw, opened) < 0.5 * _jaw_to_hand(gripper, jaw, closed):
        closed, opened = opened, closed
    gripper.pose(closed)
    outline = gripper.outline(jaw)
    axis = data.xaxis[gripper.joint] * np.sign(opened - closed)
    out = gripper.outward(_farthest(outline, data.xanchor[gripper.joint]), axis)
    opening = axis if model.jnt_type[gripper.joint] == mujoco.mjtJoint.mjJNT_SLIDE else np.cross(axis, out)
    frame = np.column_stack([out, np.cross(opening, out), opening])
    face = _inner_face(outline, frame, 1)
    for body, site, side in ((gripper.palm, TOOL, -1), (jaw, JAW_TIP, 1)):
        _add_site(spec, gripper, body, prefix + site, face, frame)
        _add_pad(spec, gripper, body, f"{prefix}pad_{site}", face, frame, side)
    tip = gripper.to_local(jaw, face)
    gripper.pose(opened)
    stroke = float(np.linalg.norm(gripper.to_world(jaw, tip) - face))
    gripper.pose(closed)
    return _hand(gripper, closed, opened, stroke, False, [gripper.palm, jaw], frame)


def _jaw_to_hand(gripper: _Gripper, jaw: int, value: float) -> float:
    """How far the jaw's tip is from the rest of the hand."""
    gripper.pose(value)
    hand = gripper.outline(gripper.palm)
    tip = _farthest(gripper.outline(jaw), gripper.data.xpos[gripper.palm])
    return float(KDTree(hand).query(tip)[0]) if len(hand) else 0.0


def _opposed_fingers(gripper: _Gripper) -> tuple[int, int, bool] | None:
    """The two outermost bodies that move against each other, and whether they have solid shapes."""
    solid = any(len(gripper.outline(body, solid_only=True)) for body in gripper.fingers)
    bodies = [body for body in gripper.fingers if len(gripper.outline(body, solid))]
    if len(bodies) < 2:
        return None
    centres = []
    for value in gripper.model.jnt_range[gripper.joint]:
        gripper.pose(value)
        centres.append({body: gripper.outline(body, solid).mean(axis=0) for body in bodies})
    travel = {body: centres[1][body] - centres[0][body] for body in bodies}
    palm = gripper.data.xpos[gripper.palm]
    bodies.sort(key=lambda body: -np.linalg.norm(_farthest(gripper.outline(body, solid), palm) - palm).round(5))
    opposite = [body for body in bodies if travel[body] @ travel[bodies[0]] < 0]
    return (bodies[0], opposite[0], solid) if opposite else None


def _centring_hand(spec: mujoco.MjSpec, gripper: _Gripper, prefix: str, first: int, second: int, solid: bool) -> Hand:
    """Both fingers move, and meet in the middle."""
    model = gripper.model
    across = {}
    for value in model.jnt_range[gripper.joint]:
        gripper.pose(value)
        across[value] = gripper.outline(first, solid).mean(axis=0) - gripper.outline(second, solid).mean(axis=0)
    shut, opened = sorted(across, key=lambda value: float(np.linalg.norm(across[value])))
    opening = across[opened] - across[shut]
    opening /= np.linalg.norm(opening)
    gripper.pose(shut)
    middle = (gripper.outline(first, solid).mean(axis=0) + gripper.outline(second, solid).mean(axis=0)) / 2
    out = gripper.outward(middle, opening)
    frame = np.column_stack([out, np.cross(opening, out), opening])
    fingers = ((first, JAW_TIP, 1), (second, OTHER_TIP, -1))
    faces = {
        body: gripper.to_local(body, _inner_face(gripper.outline(body, solid), frame, side))
        for body, _, side in fingers
    }

    values, gaps = np.linspace(shut, opened, 50), []
    for value in values:
        gripper.pose(value)
        gaps.append((gripper.to_world(first, faces[first]) - gripper.to_world(second, faces[second])) @ opening)
    closed = float(np.interp(0.0, np.maximum.accumulate(gaps), values))  # Some models let their fingers cross.

    gripper.pose(closed)
    meeting = np.mean([gripper.to_world(body, face) for body, face in faces.items()], axis=0)
    _add_site(spec, gripper, gripper.palm, prefix + TOOL, meeting, frame)
    for body, site, side in fingers:
        face = gripper.to_world(body, faces[body])
        _add_site(spec, gripper, body, prefix + site, face, frame)
        boxes = np.flatnonzero((model.geom_bodyid == body) & (model.geom_type == mujoco.mjtGeom.mjGEOM_BOX))
        if not any(is_solid(model, box) for box in boxes.tolist()):
            _add_pad(spec, gripper, body, f"{prefix}pad_{site}", face, frame, side)
    return _hand(gripper, closed, opened, max(gaps), True, [first, second], frame)


def _hand(
    gripper: _Gripper, closed: float, opened: float, stroke: float, centring: bool, bodies: list[int], frame: Array
) -> Hand:
    axes = {body: frame[:, 0] @ gripper.data.xmat[body].reshape(3, 3) for body in bodies}
    return Hand(gripper.model.joint(gripper.joint).name, float(closed), float(opened), stroke, centring, axes)


def _farthest(points: Array, origin: Array) -> Array:
    return np.asarray(points[np.argmax(np.linalg.norm(points - origin, axis=1))])


def _inner_face(outline: Array, frame: Array, side: int) -> Array:
    """The middle of a fingertip's gripping face. The finger lies on the `side` of the frame's z."""
    local = outline @ frame
    tip = local[local[:, 0] > local[:, 0].max() - 2 * PAD[0]]
    along = tip[:, 0].max() - PAD[0]
    across = (tip[:, 1].min() + tip[:, 1].max()) / 2
    return np.asarray(frame @ [along, across, side * (side * tip[:, 2]).min()])


def _local_quat(gripper: _Gripper, body: int, frame: Array) -> Array:
    body_from_world = gripper.data.xmat[body].reshape(3, 3).T
    return np.asarray(Rotation.from_matrix(body_from_world @ frame).as_quat(scalar_first=True))


def _add_site(spec: mujoco.MjSpec, gripper: _Gripper, body: int, name: str, point: Array, frame: Array) -> None:
    if spec.site(name):  # One site of the pair is no marking, so the name is taken over.
        spec.site(name).name = f"{name}.original"
    site = spec.bodies[body].add_site(name=name, group=4)
    site.pos = gripper.to_local(body, point)
    site.quat = _local_quat(gripper, body, frame)


def _add_pad(
    spec: mujoco.MjSpec, gripper: _Gripper, body: int, name: str, face: Array, frame: Array, side: int
) -> None:
    """A small box behind a gripping face. Boxes give a steadier grip than meshes do."""
    pad = spec.bodies[body].add_geom(name=name, type=mujoco.mjtGeom.mjGEOM_BOX, size=PAD)
    pad.pos = gripper.to_local(body, face + side * PAD[2] * frame[:, 2])
    pad.quat = _local_quat(gripper, body, frame)
