"""A plain MJCF of a twin, for tools that know nothing of the servo law."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip import storage
from groundtrip.arrays import Array, padded
from groundtrip.data.episode import Episode, Recording
from groundtrip.sim.measured import servo_rows
from groundtrip.sim.physics import servo
from groundtrip.sim.robots.robot import substeps
from groundtrip.sim.twin import Twin
from groundtrip.world.replay import predict, rmse_deg, scored_joints
from groundtrip.world.servos.windows import windows_of

MARKER = b"groundtrip.radians_per_unit"


def plain_xml(twin: Twin) -> str:
    """It has servo values of its own: the best fit with only the terms that MuJoCo's actuators can express."""
    values = servo_rows(twin.measured.plain_servos) if twin.measured.plain_servos else twin.servos
    spec, position = twin.robot.scene(twin.fps, twin.table), twin.robot.command == "position"
    for name, column in zip(twin.robot.joints, values.T, strict=True):
        joint, actuator, kp = spec.joint(name), spec.actuator(name), column[servo.KP]
        joint.damping[0], joint.armature, joint.frictionloss = column[[servo.DAMPING, servo.ARMATURE, servo.FRICTION]]
        stops = column[[servo.STOP_LOW, servo.STOP_HIGH]]
        if np.abs(stops).min() < servo.UNLIMITED:
            joint.limited, joint.range = mujoco.mjtLimited.mjLIMITED_TRUE, stops
        actuator.gainprm[0] = kp * (1 + column[servo.GAIN])
        actuator.biasprm[:3] = [kp * column[servo.OFFSET], -kp * position, -column[servo.KV]]
        actuator.forcerange = [-column[servo.TORQUE], column[servo.TORQUE]]
        actuator.ctrllimited, actuator.ctrlrange = mujoco.mjtLimited.mjLIMITED_TRUE, column[[servo.LOW, servo.HIGH]]
        if (delay := column[servo.DELAY]) > 0:
            actuator.delay, actuator.nsample, actuator.interp = delay, int(delay / spec.option.timestep) + 3, 1
    for name, numbers in ((MARKER.decode(), twin.joint_map.scale), ("groundtrip.zero_radians", twin.joint_map.zero)):
        spec.add_numeric(name=name, data=numbers, size=len(numbers))
    spec.compile()
    return spec.to_xml()


def play_plain(twin: Twin, episodes: Sequence[Episode]) -> list[Array]:
    """Each episode's angles from the exported file, with nothing but `ctrl` set between steps."""
    model = mujoco.MjModel.from_xml_string(plain_xml(twin))
    if twin.robot.command == "position":
        starts = np.array([episode.state[0] for episode in episodes])
        angles = _roll(twin, model, starts, 0 * starts, starts, padded([episode.action for episode in episodes]))
        return [rows[: len(episode)] for rows, episode in zip(angles, episodes, strict=True)]
    parts = (windows_of([episode], twin.fps) for episode in episodes)
    rolled = (_roll(twin, model, w.states[:, 0], w.speeds, w.before, w.commands) for w in parts)
    return [np.concatenate(rows)[: len(episode)] for rows, episode in zip(rolled, episodes, strict=True)]


def _roll(twin: Twin, model: mujoco.MjModel, angles: Array, speeds: Array, held: Array, commands: Array) -> Array:
    batch, dofs = Batch(model, len(angles), nthread=1), twin.robot.dofs
    qpos, qvel, ctrl = (batch.bind(name) for name in ("qpos", "qvel", "ctrl"))
    ctrl[:] = held
    for _ in range(1 + model.actuator_history[:, 0].max()):  # MuJoCo's delay lines start at zero, so fill them first.
        batch.step()
        twin.robot.set_pose(qpos, angles)
        qvel[:, dofs] = speeds
    rows = np.empty_like(commands)
    for frame in range(commands.shape[1]):
        rows[:, frame], ctrl[:] = qpos[:, twin.robot.qpos_index], commands[:, frame]
        batch.step(nstep=substeps(twin.fps))
    return rows


def export(twin: Twin, out: Path | str, recording: Recording | None = None) -> dict[str, Any]:
    """Write the file. Its score is on `recording`, or else the one that the fit took on its held-out episodes."""
    scores = {"export": twin.record.get("export_rmse_deg"), "twin": twin.record.get("rmse_deg", {}).get("twin")}
    if recording:
        episodes = twin.episodes_of(recording)
        predictions = {"export": play_plain(twin, episodes), "twin": predict(twin, episodes)}
        scores = {name: rmse_deg(angles, episodes, scored_joints(twin)) for name, angles in predictions.items()}
    with storage.new_file(Path(out), MARKER) as staged:
        staged.write_text(plain_xml(twin), encoding="utf-8")
    return {"rmse_deg": scores, "scored_on": recording.path if recording else "the fit's held-out episodes"}
