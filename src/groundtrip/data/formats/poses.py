"""Pose tracks of a free object."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import parse_episodes
from groundtrip.data.formats.clocks import rate_of
from groundtrip.data.formats.logs import clock_of, episode_rows, holds_commands, log_files
from groundtrip.data.formats.tables import Table
from groundtrip.errors import GroundtripError

POSE = ("x", "y", "z", "qw", "qx", "qy", "qz")
VELOCITY = ("vx", "vy", "vz", "wx", "wy", "wz")
MIN_FRAMES = 8


@dataclass(frozen=True, eq=False)
class PoseTrack:
    """An object let go over a level table: (T, 3) positions in meters, z up, and (T, 4) quaternions, w first."""

    positions: Array
    quaternions: Array
    fps: float
    velocity: Array | None = None  # At the first frame: linear in the world, then angular in the object's frame.

    def __post_init__(self) -> None:
        frames = len(self.positions)
        shaped = np.shape(self.positions) == (frames, 3) and np.shape(self.quaternions) == (frames, 4)
        if not (shaped and frames >= MIN_FRAMES and np.isfinite(self.positions).all() and self.fps > 0):
            raise GroundtripError(
                f"A pose track needs at least {MIN_FRAMES} frames of finite x, y, z and qw, qx, qy, qz."
            )
        if not np.allclose(np.linalg.norm(self.quaternions, axis=1), 1, atol=0.02):
            raise GroundtripError("A pose track's quaternions do not have length 1. Check its qw, qx, qy and qz.")

    def first_velocity(self) -> Array:
        """As given, or else from the first five frames."""
        if self.velocity is not None:
            return self.velocity
        from scipy.signal import savgol_coeffs  # Every `fit` asks this module first, and scipy is slow to import.
        from scipy.spatial.transform import Rotation

        turns = Rotation.from_quat(self.quaternions[:5], scalar_first=True)
        path = np.hstack([self.positions[:5], (turns[0].inv() * turns).as_rotvec()])
        return savgol_coeffs(5, 2, deriv=1, delta=1 / self.fps, pos=0, use="dot") @ path


def holds_poses(path: Path) -> bool:
    files = log_files(path) if path.exists() else []
    try:
        table = Table(files[0]) if files else None
    except GroundtripError:
        return False  # Reading it as a log names the fault.
    return table is not None and set(POSE) <= set(table.names) and not holds_commands(table)


def read_poses(
    path: Path, time: str | None = None, fps: float | None = None, episodes: str | None = None
) -> list[PoseTrack]:
    """Logs with the columns of `POSE`, and if known those of `VELOCITY`. Each episode is a track."""
    tracks: list[PoseTrack] = []
    for table in map(Table, log_files(path)):
        if missing := [name for name in POSE if name not in table.names]:
            raise GroundtripError(f"{table.path} has no column {missing[0]!r}. A pose log needs {', '.join(POSE)}.")
        names = POSE + VELOCITY * (set(VELOCITY) <= set(table.names))
        values, clock = np.column_stack([table.numbers(name) for name in names]), clock_of(table, time, fps)
        for rows in episode_rows(table):
            rate = rate_of([clock[rows]])
            if np.abs(np.diff(clock[rows]) * rate - 1).max() > 0.3:
                raise GroundtripError(
                    f"Track {len(tracks)} of {table.path} skips frames. Resample it, or leave it out."
                )
            tracks.append(
                PoseTrack(values[rows, :3], values[rows, 3:7], rate, values[rows[0], 7:] if names[7:] else None)
            )
    chosen = parse_episodes(episodes) if episodes else range(len(tracks))
    if max(chosen, default=-1) >= len(tracks):
        raise GroundtripError(f"--episodes asks for tracks that {path} lacks. Choose within 0:{len(tracks)}.")
    return [tracks[number] for number in chosen]
