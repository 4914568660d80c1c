"""Open whatever the user calls a dataset."""

from dataclasses import replace
from pathlib import Path

from groundtrip.data.attributes import held_out
from groundtrip.data.episode import Recording, parse_episodes
from groundtrip.data.lerobot_reader import read_lerobot
from groundtrip.data.logs import Columns, log_files, read_log
from groundtrip.data.units import UNITS
from groundtrip.errors import GroundtripError


def read(
    path: Path | str,
    *,
    episodes: str | None = None,
    arm: str = "both",
    fps: float | None = None,
    units: str | None = None,
    columns: Columns | None = None,
    hold_out: str | None = None,
    attributes: Path | None = None,
) -> Recording:
    """A LeRobot dataset, a CSV or parquet log, or a folder of logs. `fps` and `units` override what it declares.

    `hold_out`, such as "site=lab2", sets episodes aside by an attribute of the dataset, or of the CSV `attributes`.
    """
    path = Path(path)
    if not path.exists():
        raise GroundtripError(f"{path} does not exist. Pass the folder of a LeRobot dataset, or a log.")
    if fps is not None and not 1 <= fps <= 10_000:
        raise GroundtripError(f"--fps is {fps}. Give the recording's frames a second, from 1 to 10000.")
    if units not in (None, *UNITS):
        raise GroundtripError(f"--units is {units!r}. Choose from {', '.join(UNITS)}.")
    is_log = log_files(path) and not (path / "meta").exists() and not (path / "data").exists()
    recording = read_log(path, columns, fps) if is_log else read_lerobot(path)
    recording = replace(recording, fps=fps or recording.fps, units=units or recording.units).only_arm(arm)
    recording = recording if episodes is None else recording.only_episodes(parse_episodes(episodes))
    return held_out(recording, hold_out, attributes) if hold_out else recording
