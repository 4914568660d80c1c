"""Give a user's gripper the pads and sites that grasping needs.

MuJoCo collides a mesh as its convex hull, which fills the space between the fingers of most grippers.
So the fingertips are found from the moving jaw's shape, and two small boxes stand in for them.
"""

import itertools

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array

PAD = np.array([0.0052, 0.005, 0.003])  # Half sizes: along the finger, across it, and its thickness.


def add_fingertips(spec: mujoco.MjSpec, model: mujoco.MjModel, jaw_joint: str) -> None:
    """Add what is missing. The jaw must be closed at its lower limit; one with no shapes is left alone."""
    joint = model.joint(jaw_joint)
    jaw = int(joint.bodyid[0])
    prefix = next((side for side in ("left_", "right_") if jaw_joint.startswith(side)), "")
    if any(f"{prefix}pad_" in geom.name for geom in spec.geoms) or not joint.limited[0]:
        return
    data = mujoco.MjData(model)
    data.qpos[joint.qposadr[0]] = joint.range[0]
    mujoco.mj_kinematics(model, data)
    if spec.site(f"{prefix}tool") and spec.site(f"{prefix}jaw_tip"):
        point, frame = data.site(f"{prefix}tool").xpos, data.site(f"{prefix}tool").xmat.reshape(3, 3)
    elif len(corners := _outline(model, data, jaw)):
        point, frame = _pinch(model, data, joint.id, corners)
    else:
        return
    for body, site, side in ((model.body_parentid[jaw], "tool", -1), (jaw, "jaw_tip", 1)):
        body_from_world = data.xmat[body].reshape(3, 3).T
        quat = Rotation.from_matrix(body_from_world @ frame).as_quat(scalar_first=True)
        face = body_from_world @ (point - data.xpos[body])
        centre = face + side * PAD[2] * body_from_world @ frame[:, 2]
        if not spec.site(prefix + site):
            spec.bodies[body].add_site(name=prefix + site, pos=face, quat=quat)
        box = mujoco.mjtGeom.mjGEOM_BOX
        spec.bodies[body].add_geom(name=f"{prefix}pad_{site}", type=box, size=PAD, pos=centre, quat=quat)


def _outline(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> Array:
    """Mesh vertices and box corners of a body, in the world."""
    points = [np.empty((0, 3))]
    for geom in np.flatnonzero(model.geom_bodyid == body):
        if (mesh := model.geom_dataid[geom]) >= 0:
            local = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        else:
            local = model.geom_aabb[geom, 3:] * np.array(list(itertools.product((-1, 1), repeat=3)))
        points.append(data.geom_xpos[geom] + local @ data.geom_xmat[geom].reshape(3, 3).T)
    return np.concatenate(points)


def _pinch(model: mujoco.MjModel, data: mujoco.MjData, joint: int, outline: Array) -> tuple[Array, Array]:
    """Where the closed fingers meet, and the tool's axes there."""
    anchor, axis = data.xanchor[joint], data.xaxis[joint]
    farthest = outline[np.argmax(np.linalg.norm(outline - anchor, axis=1))]
    hand = model.body_parentid[model.jnt_bodyid[joint]]
    out = farthest - data.xpos[hand]
    if model.body_jntnum[hand]:
        roll = data.xaxis[model.body_jntadr[hand]]
        if abs(roll @ out) > 0.9 * np.linalg.norm(out):
            out = roll * np.sign(roll @ out)
    out = out - axis * (axis @ out)
    out /= np.linalg.norm(out)
    opening = axis if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE else np.cross(axis, out)
    frame = np.column_stack([out, np.cross(opening, out), opening])
    local = outline @ frame
    tip = local[local[:, 0] > local[:, 0].max() - 2 * PAD[0]]
    return frame @ [tip[:, 0].max() - PAD[0], (tip[:, 1].min() + tip[:, 1].max()) / 2, tip[:, 2].min()], frame
