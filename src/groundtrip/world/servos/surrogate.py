"""A stand-alone model of each joint, a hundred times faster than MuJoCo, for searching servo values.

A servo keeps the arm close to the recorded path, so the inertia and the load that each joint feels can be
computed once along that path. What remains is one small equation a joint, under the twin's own servo law.
Only the search uses it: scores come from the twin in MuJoCo.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np
from numba import njit
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.sim.physics.servo import (
    ARMATURE,
    DAMPING,
    KP,
    KV,
    STOP_HIGH,
    STOP_LOW,
    TORQUE,
    at_rest,
    delay,
    delay_line,
    drive,
    shape,
)
from groundtrip.sim.robots.robot import Robot, substeps


@dataclass(frozen=True, eq=False)
class JointTrack:
    """An episode prepared for the surrogate. Arrays are (T, J)."""

    action: Array
    state: Array
    free: Array  # False where an object holds the joint. It is then put where it was measured.
    inertia: Array
    load: Array  # Gravity and Coriolis torque.
    coupling: Array  # Torque from the other joints' acceleration, less any gravity compensation.
    stops: Array  # (J,) the lowest angle each joint can reach.
    weight: Array  # (T,) how many recorded frames each row stands for.
    fps: float
    counted: Array  # Where errors count: the joint is free, and the piece has had time to get going.
    age: float  # How many seconds into its episode it begins.

    def __len__(self) -> int:
        return len(self.state)

    def predict(self, variants: Array) -> Array:
        """Angles (T, V, J) under each of (V, P, J) servo values."""
        values = np.ascontiguousarray(variants.transpose(1, 2, 0)).reshape(variants.shape[1], -1)
        arrays = (self.action, self.state, self.free, self.inertia, self.load, self.coupling, self.stops)
        angles = _simulate(values, *arrays, self.fps, substeps(self.fps), self.age)
        return angles.reshape(len(self), -1, len(variants)).transpose(0, 2, 1)


def make_track(robot: Robot, episode: Episode, free: Array, fps: float, age: float = 0.0, lead: int = 0) -> JointTrack:
    kept = _without_long_rests(episode, fps)
    action, state, free = episode.action[kept], episode.state[kept], free[kept]
    model, dofs = robot.model, robot.dofs
    data = mujoco.MjData(model)
    clock = np.arange(len(state)) / fps
    path = CubicSpline(clock, gaussian_filter1d(state, 0.01 * fps, axis=0, mode="nearest"))
    # Each row holds for its whole frame, so it is taken from the frame's middle.
    middle = np.minimum(clock + 0.5 / fps, clock[-1])
    angle, speed, acceleration = path(middle), path(middle, 1), path(middle, 2)
    masses, load = np.empty((len(state), model.nv, model.nv)), np.empty((len(state), model.nv))
    compensation = np.zeros_like(state)
    for t in range(len(state)):
        robot.set_pose(data.qpos, angle[t])
        data.qvel[dofs] = speed[t]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_makeM(model, data)
        mujoco.mj_comVel(model, data)
        mujoco.mj_rne(model, data, 0, load[t])
        mujoco.mj_fullM(model, data, masses[t])
        if model.body_gravcomp.any():
            mujoco.mj_passive(model, data)
            compensation[t] = data.qfrc_gravcomp[dofs]
    masses = masses[:, dofs][:, :, dofs]
    diagonal = np.diagonal(masses, axis1=1, axis2=2)
    coupling = np.einsum("tij,tj->ti", masses, acceleration) - diagonal * acceleration - compensation
    stops = np.full(len(dofs), -np.inf)
    for arm in robot.arms:
        stops[arm.gripper] = arm.closed
    arrays = (action, state, free, diagonal - model.dof_armature[dofs], load[:, dofs], coupling)
    action, state, free, inertia, load, coupling = map(np.ascontiguousarray, arrays)
    return JointTrack(
        action,
        state,
        free,
        inertia,
        load,
        coupling,
        stops,
        np.diff(kept, append=len(episode)),
        fps,
        free & (kept >= lead)[:, None],
        age,
    )


def _without_long_rests(episode: Episode, fps: float) -> Array:
    """The frames worth simulating: a rest says nothing new after its first second."""
    moved = np.ones(len(episode), bool)
    moved[1:] = np.abs(np.diff(np.hstack([episode.action, episode.state]), axis=0)).max(axis=1) > 1e-6
    frames = np.arange(len(episode))
    moved[frames < 2 * fps] = True  # The servo law counts the first seconds.
    return np.flatnonzero(frames - np.maximum.accumulate(frames * moved) <= fps)


def errors(tracks: Sequence[JointTrack], values: Array) -> Array:
    """Predicted minus measured angles, (frames of all tracks, J)."""
    return np.concatenate([(t.predict(values[None])[:, 0] - t.state) * t.counted for t in tracks])


@njit(cache=True, nogil=True, error_model="numpy")
def _simulate(
    values: Array,
    action: Array,
    state: Array,
    free: Array,
    inertia: Array,
    load: Array,
    coupling: Array,
    stops: Array,
    fps: float,
    steps: int,
    age: float,
) -> Array:
    frames, joints = state.shape
    n = values.shape[1]
    joint = np.arange(n) // (n // joints)
    dt = 1 / (fps * steps)
    angle = state[0][joint]
    speed = np.zeros(n)
    lowest = np.maximum(stops[joint], np.minimum(values[STOP_LOW], angle))
    highest = np.maximum(values[STOP_HIGH], angle)
    memory = at_rest(angle, age)
    signal, friction, own_load, pull, mobility = np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    line, commands, angles = delay_line(values, angle, dt), np.empty(n), np.empty((frames, n))
    for t in range(frames):
        for i in range(n):
            j = joint[i]
            if not free[t, j]:
                angle[i], speed[i] = state[t, j], 0.0
            angles[t, i] = angle[i]
            commands[i] = action[t, j]
            own_load[i] = load[t, j]
            pull[i] = own_load[i] + coupling[t, j]
            mobility[i] = inertia[t, j] + values[ARMATURE, i]
        for step in range(steps):
            for i in range(n):
                signal[i] = commands[i]
            shape(values, memory, signal, dt)
            delay(values, line, t * steps + step, signal, dt)
            drive(values, angle, speed, own_load, signal, friction)
            _integrate(values, signal, friction, pull, mobility, lowest, highest, angle, speed, dt)
    return angles


@njit(cache=True, nogil=True, error_model="numpy")
def _integrate(
    values: Array,
    control: Array,
    friction: Array,
    pull: Array,
    inertia: Array,
    lowest: Array,
    highest: Array,
    angle: Array,
    speed: Array,
    dt: float,
) -> None:
    """One step of MuJoCo's implicitfast integrator, with dry friction and hard stops."""
    for i in range(len(angle)):
        wanted = values[KP, i] * (control[i] - angle[i]) - values[KV, i] * speed[i]
        torque = min(max(wanted, -values[TORQUE, i]), values[TORQUE, i])
        net = torque - pull[i] - values[DAMPING, i] * speed[i]
        net -= min(max(net + inertia[i] * speed[i] / dt, -friction[i]), friction[i])
        viscous = values[DAMPING, i] + (values[KV, i] if torque == wanted else 0.0)
        unstopped = speed[i] + dt * net / (inertia[i] + dt * viscous)
        speed[i] = min(max(unstopped, (lowest[i] - angle[i]) / dt), (highest[i] - angle[i]) / dt)
        angle[i] += dt * speed[i]
