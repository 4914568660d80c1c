"""Open whatever the user calls a dataset."""

from dataclasses import replace
from pathlib import Path

from groundtrip.data.attributes import held_out
from groundtrip.data.episode import Recording, parse_episodes
from groundtrip.data.formats.bags import bag_files, read_bags
from groundtrip.data.formats.hdf5 import hdf5_files, read_hdf5
from groundtrip.data.formats.hub import download, hub_id
from groundtrip.data.formats.lerobot.reader import read_lerobot
from groundtrip.data.formats.logs import Columns, log_files, read_log
from groundtrip.data.pairing import reconciled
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
    """A LeRobot dataset or its Hugging Face id; or logs, ROS bags or HDF5 files, alone or in a folder.

    `fps` and `units` override what it declares. `hold_out`, such as "site=lab2", sets episodes aside by an attribute
    of the dataset, or of the CSV file `attributes`.
    """
    if fps is not None and not 1 <= fps <= 10_000:
        raise GroundtripError(f"--fps is {fps}. Give the recording's frames a second, from 1 to 10000.")
    if units not in (None, *UNITS):
        raise GroundtripError(f"--units is {units!r}. Choose from {', '.join(UNITS)}.")
    path, columns = download(name) if (name := hub_id(Path(path))) else Path(path), columns or Columns()
    if not path.exists():
        raise GroundtripError(f"{path} does not exist. Pass the folder of a LeRobot dataset, or a log.")
    if (path / "meta").is_dir() or (path / "data").is_dir():
        recording = read_lerobot(path, fps)
    elif bag_files(path):
        recording = read_bags(path, columns)
    elif hdf5_files(path):
        recording = read_hdf5(path, columns, fps)
    else:
        recording = read_log(path, columns, fps) if log_files(path) else read_lerobot(path)
    recording = reconciled(replace(recording, fps=fps or recording.fps, units=units or recording.units).only_arm(arm))
    recording = recording if episodes is None else recording.only_episodes(parse_episodes(episodes))
    return held_out(recording, hold_out, attributes) if hold_out else recording
