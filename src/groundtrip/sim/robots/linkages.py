"""Passive joints that follow a driven one, such as the second finger of a gripper or the bars of its linkage."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from groundtrip.arrays import Array

_SAMPLES = 33
_SPRING_WEIGHT = 1e-4  # Small, so that springs settle only what the constraints leave free.
_LARGEST_STEP = 0.05


@dataclass(frozen=True, eq=False)
class Linkage:
    """Where the followers of one driven joint rest, over that joint's range."""

    followers: list[int]  # Joint ids.
    qpos_index: Array  # (F,)
    driver_values: Array  # (S,) rising.
    follower_values: Array  # (S, F)

    def follow(self, qpos: Array, driver: Array | float) -> None:
        """Set the followers in (..., nq) `qpos`, for the driven joint at `driver` (...)."""
        for index, values in zip(self.qpos_index, self.follower_values.T, strict=True):
            qpos[..., index] = np.interp(driver, self.driver_values, values)


def followers_of(model: mujoco.MjModel, driver: int, driven: Sequence[int]) -> list[int]:
    """The joints, other than the `driven` ones, that equalities tie to the joint `driver`."""
    if not model.neq:
        return []
    model = _constraints_only(model)
    data = mujoco.MjData(model)
    jacobian, _ = _constraints(model, data)
    equalities = data.efc_type == mujoco.mjtConstraint.mjCNSTR_EQUALITY
    ties = [set(model.dof_jntid[np.abs(row) > 1e-7].tolist()) for row in jacobian[equalities]]
    group = {driver}
    for _ in ties:
        group |= {joint for tie in ties if tie & group for joint in tie if joint not in driven}
    return sorted(joint for joint in group - {driver} if is_scalar(model, joint))


def is_scalar(model: mujoco.MjModel, joint: int) -> bool:
    """Whether a joint is a hinge or a slide."""
    return int(model.jnt_type[joint]) in (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))


def linkage_of(model: mujoco.MjModel, driver: int, driven: Sequence[int]) -> Linkage:
    """Sweep the joint `driver` outward from the model's own pose, closing the loops at each step."""
    followers = followers_of(model, driver, driven)
    span = model.jnt_range[driver] if model.jnt_limited[driver] else (-np.pi, np.pi)
    driver_values = np.linspace(span[0], span[1], _SAMPLES)
    follower_values = np.zeros((_SAMPLES, len(followers)))
    qpos_index = model.jnt_qposadr[followers]
    if followers:
        model = _constraints_only(model)
        address = model.jnt_qposadr[driver]
        nearest = int(np.argmin(np.abs(driver_values - model.qpos0[address])))
        for sweep in (range(nearest, _SAMPLES), range(nearest, -1, -1)):
            data = mujoco.MjData(model)
            for sample in sweep:
                data.qpos[address] = driver_values[sample]
                _close_loops(model, data, followers)
                follower_values[sample] = data.qpos[qpos_index]
    return Linkage(followers, qpos_index, driver_values, follower_values)


def _constraints_only(model: mujoco.MjModel) -> mujoco.MjModel:
    model = copy.copy(model)
    model.opt.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT | mujoco.mjtDisableBit.mjDSBL_FRICTIONLOSS
    return model


def _constraints(model: mujoco.MjModel, data: mujoco.MjData) -> tuple[Array, Array]:
    """The (C, nv) Jacobian and the (C,) violation of the equalities, and of the limits that are passed."""
    mujoco.mj_fwdPosition(model, data)
    return data.efc_J.reshape(data.nefc, model.nv), data.efc_pos


def _close_loops(model: mujoco.MjModel, data: mujoco.MjData, followers: list[int]) -> None:
    """Gauss-Newton on the followers. A spring presses an underactuated finger against its limit."""
    dofs, addresses = model.jnt_dofadr[followers], model.jnt_qposadr[followers]
    springs = _SPRING_WEIGHT * (model.jnt_stiffness[followers] > 0)
    for _ in range(100):
        jacobian, violation = _constraints(model, data)
        stretch = data.qpos[addresses] - model.qpos_spring[addresses]
        slopes = np.vstack([jacobian[:, dofs], np.diag(springs)])
        step = np.linalg.lstsq(slopes, -np.append(violation, springs * stretch), rcond=1e-7)[0]
        largest = np.abs(step).max()
        if largest < 1e-7:
            break
        data.qpos[addresses] += step * min(1.0, _LARGEST_STEP / largest)
