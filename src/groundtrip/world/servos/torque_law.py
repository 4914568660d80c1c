"""Fit the actuators of a robot that was walking, from its logged torques.

The ground's forces are unknown, so its motion cannot be replayed. But each row still shows what the actuator made of
its target, its angle and its speed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from groundtrip.arrays import Array, between_frames, stream
from groundtrip.data.episode import Episode
from groundtrip.sim.physics import servo
from groundtrip.sim.robots.legs import is_legged
from groundtrip.sim.twin import Twin

TORQUES, SPEEDS = ("tau", "torque", "effort"), ("vel", "velocity", "dq")  # How such columns' names begin.
FITTED = ("kp", "kv", "delay", "offset", "armature")
BEARING = 2.5  # Legs that carry the robot give at least this many times the torque that holds them in the air.
PIECES, WORLDS = 12, 32
UNSEEN = 0.4  # The deviation, as a logarithm, of the joints' drag and friction, which a motor's torque does not show.
_ROWS = [servo.ROW[name] for name in FITTED]


@dataclass(frozen=True, eq=False)
class Run:
    """(T, J) each, from an episode's second row."""

    targets: Array  # That were in force: those of the row before.
    angles: Array
    speeds: Array
    accelerations: Array
    torques: Array

    def predicted(self, values: Array, fps: float, joint: int) -> Array:
        """(T,) by that joint's values of `FITTED`."""
        kp, kv, delay, offset, armature = values
        target = between_frames(self.targets[:, joint, None], np.arange(len(self.targets)) - delay * fps)[:, 0]
        motor = kp * (target + offset - self.angles[:, joint]) - kv * self.speeds[:, joint]
        return np.asarray(motor - armature * self.accelerations[:, joint])


def was_walking(twin: Twin, episodes: Sequence[Episode]) -> bool:
    """Whether the episodes are of legs that carried the robot, and hold their torques."""
    torques = [_columns(twin, episode, TORQUES) for episode in episodes]
    if not is_legged(twin.robot) or any(rows is None for rows in torques):
        return False
    in_the_air = twin.robot.holding_torques(np.vstack([episode.state[::10] for episode in episodes]))
    logged = np.vstack([rows for rows in torques if rows is not None])
    return bool(np.abs(logged.mean(axis=0)).max() > BEARING * np.abs(in_the_air.mean(axis=0)).max())


def fit_law(twin: Twin, episodes: Sequence[Episode], seed: int, label: str, with_spread: bool) -> Twin:
    """The worlds come from fits to stretches of the runs, which differ as the law fails to hold."""
    fitted = twin.with_servos(_fitted(twin, episodes))
    if not with_spread:
        return fitted
    length = max(sum(map(len, episodes)) // PIECES, 50)
    pieces = [e.cut(start, start + length) for e in episodes for start in range(0, max(len(e) - length, 0) + 1, length)]
    rng, worlds = stream(seed, "spread"), []
    for _ in range(WORLDS):
        worlds.append(_fitted(fitted, [pieces[n] for n in rng.integers(len(pieces), size=2)]))
        worlds[-1][[servo.DAMPING, servo.FRICTION]] *= np.exp(rng.normal(0, UNSEEN, (2, 1)))
    return replace(fitted, samples=np.array(worlds))


def torque_scores(twin: Twin, stock: Twin, episodes: Sequence[Episode]) -> dict[str, Any]:
    """The root mean square errors of the fitted law, and of plain PD at the stated gains."""
    plain = stock.servos[_ROWS] * np.isin(FITTED, ("kp", "kv"))[:, None]
    runs, errors = [_run(twin, episode) for episode in episodes], {}
    for name, values in (("twin", twin.servos[_ROWS]), ("nominal", plain)):
        misses = [_misses(column, runs, twin.fps, joint) for joint, column in enumerate(values.T)]
        errors[name] = float(np.sqrt(np.mean(np.square(misses))))
    return {"torque_rmse_nm": errors, "held_out_episodes": [episode.index for episode in episodes]}


def _fitted(twin: Twin, episodes: Sequence[Episode]) -> Array:
    runs, servos = [_run(twin, episode) for episode in episodes], twin.servos.copy()
    low, high = np.array([[1e-3, 0, 0, -0.3, 1e-3], [1e4, 1e3, 0.1, 0.3, 10]])
    for joint, column in enumerate(servos.T):
        start = np.clip(column[_ROWS], low + 1e-3, high - 1e-3)
        column[_ROWS] = least_squares(_misses, start, bounds=(low, high), x_scale="jac", args=(runs, twin.fps, joint)).x
    return servos


def _misses(values: Array, runs: Sequence[Run], fps: float, joint: int) -> Array:
    return np.concatenate([run.predicted(values, fps, joint) - run.torques[:, joint] for run in runs])


def _run(twin: Twin, episode: Episode) -> Run:
    torques, speeds = _columns(twin, episode, TORQUES), _columns(twin, episode, SPEEDS)
    assert torques is not None
    signs = np.sign(twin.joint_map.scale)
    speeds = np.gradient(episode.state, axis=0) * twin.fps if speeds is None else speeds * twin.joint_map.scale
    accelerations = np.diff(speeds, axis=0) * twin.fps
    return Run(episode.action[:-1], episode.state[1:], speeds[1:], accelerations, signs * torques[1:])


def _columns(twin: Twin, episode: Episode, stems: Sequence[str]) -> Array | None:
    """(T, J) from columns such as `tau.NAME`, one for each channel, if they are all there and full."""
    for stem in stems:
        columns = [episode.extras.get(f"{stem}.{name.removesuffix('.pos')}") for name in twin.joint_map.names]
        found = [column for column in columns if column is not None and np.isfinite(column).all()]
        if len(found) == len(columns):
            return np.hstack(found)
    return None
