"""One iteration of iLQG, on MuJoCo's derivatives of the first world.

The state is the model's positions and speeds, then the drift and its velocity. The derivatives leave out the servos'
delay and dry friction, and the forward pass, which has them, runs in every world.
"""

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.behavior.control.problem import EFFORT, ROUGHNESS, Problem

NUDGE = 1e-7
STEP_SIZES = np.array([0.0, 0.05, 0.15, 0.4, 1.0])


def ilqg(problem: Problem, knots: Array, rng: np.random.Generator) -> Array:
    model = problem.foresight.batch.get_model(0)
    model.dof_frictionloss[:] = 0  # A joint that sticks would seem not to move at all.
    nominal = problem.tried(knots[None])
    [knots], qpos, qvel = nominal.knots, nominal.qpos[:, 0], nominal.qvel[:, 0]
    velocities = np.vstack([problem.velocity, knots])
    gained = problem.drift_weights()[-1] @ np.stack([velocities[:-1], knots], axis=1)
    drifts = np.vstack([0 * knots[0], np.cumsum(gained, axis=0)])
    laws = _backward_pass(problem, model, qpos, qvel, drifts, velocities)

    def control(block: int, positions: Array, speeds: Array, drifting: Array) -> Array:
        moved = np.empty(speeds.shape)
        for row, pose in zip(moved, positions, strict=True):
            mujoco.mj_differentiatePos(model, row, 1.0, qpos[block], pose)
        off = np.hstack([moved, speeds - qvel[block], drifting - np.append(drifts[block], velocities[block])])
        step, feedback = laws[block]
        return np.asarray(knots[block] + np.outer(STEP_SIZES, step) + off @ feedback.T)

    outlook = problem.roll(len(STEP_SIZES), control)
    return np.asarray(outlook.knots[outlook.costs.argmin()])


def _backward_pass(
    problem: Problem, model: mujoco.MjModel, qpos: Array, qvel: Array, drifts: Array, velocities: Array
) -> list[tuple[Array, Array]]:
    """Each block's change of knot, and its feedback on the state."""
    count, size = len(problem.basis), 2 * (model.nv + len(problem.basis))
    knot = np.eye(count, size + count, size)
    efforts = np.vstack([EFFORT * knot, ROUGHNESS * (knot - np.roll(knot, -count, axis=1))]) / problem.noise
    slope, curvature = np.zeros(size), np.zeros((size, size))
    laws: list[tuple[Array, Array]] = []
    for block in reversed(range(len(problem.base))):
        commands = problem.base[block, -1] + drifts[block + 1] @ problem.basis
        residuals, slopes = _residual_slopes(problem, model, qpos[block + 1], commands, block)
        dynamics = _transition(problem, model, qpos[block + 1], qvel[block + 1], commands)
        effort = efforts[:, -2 * count :] @ velocities[block : block + 2].ravel()
        gradient = dynamics.T @ (slope + slopes.T @ residuals) + efforts.T @ effort
        hessian = dynamics.T @ (curvature + slopes.T @ slopes) @ dynamics + efforts.T @ efforts
        inverse = np.linalg.pinv(hessian[size:, size:])
        step, feedback = -inverse @ gradient[size:], -inverse @ hessian[size:, :size]
        slope = gradient[:size] + hessian[:size, size:] @ step
        curvature = hessian[:size, :size] + hessian[:size, size:] @ feedback
        laws.insert(0, (step, feedback))
    return laws


def _transition(problem: Problem, model: mujoco.MjModel, qpos: Array, qvel: Array, commands: Array) -> Array:
    """How the state after a block changes with the state before it and the knot, by the contacts at its end."""
    data, physical, count = mujoco.MjData(model), 2 * model.nv, len(problem.basis)
    data.qpos, data.qvel, data.ctrl[: len(commands)] = qpos, qvel, commands
    data.mocap_pos, data.mocap_quat = (problem.foresight.batch.bind(name)[0] for name in ("mocap_pos", "mocap_quat"))
    by_state, by_control = np.empty((physical + model.na,) * 2), np.empty((physical + model.na, model.nu))
    mujoco.mjd_transitionFD(model, data, NUDGE, True, by_state, by_control, None, None)
    by_drift = by_control[:physical, : len(commands)] @ problem.basis.T

    growth = np.abs(np.linalg.eigvals(by_state)).max()  # A contact that opens within the nudge seems to explode.
    by_state /= max(growth, 1.0)

    moved = np.eye(physical, physical + 3 * count)
    for weights in problem.drift_weights():
        drift = np.hstack([np.zeros((count, physical)), np.kron([1, *weights], np.eye(count))])
        for _ in range(round(1 / (problem.fps * model.opt.timestep))):
            moved = by_state[:physical, :physical] @ moved + by_drift @ drift
    return np.vstack([moved, drift, np.eye(count, physical + 3 * count, physical + 2 * count)])


def _residual_slopes(
    problem: Problem, model: mujoco.MjModel, qpos: Array, commands: Array, block: int
) -> tuple[Array, Array]:
    """The residuals at the end of a block, and how they change with the state there."""
    count, rows = len(problem.basis), problem.foresight.batch.nsim
    poses, sent = np.tile(qpos, (1 + model.nv + count, 1)), np.tile(commands, (1 + model.nv + count, 1))
    for pose, direction in zip(poses[1:], np.eye(model.nv), strict=False):
        mujoco.mj_integratePos(model, pose, direction, NUDGE)
    sent[-count:] += NUDGE * problem.basis
    parts = []
    for first in range(0, len(poses), rows):
        chosen = np.minimum(first + np.arange(rows), len(poses) - 1)
        parts.append(problem.residuals(problem.foresight.posed(poses[chosen]), sent[chosen], block))
    residuals, *nudged = np.vstack(parts)[: len(poses)]
    by_position, by_drift = np.split((np.transpose(nudged) - residuals[:, None]) / NUDGE, [model.nv], axis=1)
    return residuals, np.hstack([by_position, 0 * by_position, by_drift, 0 * by_drift])
