"""Open whatever the user calls a dataset."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.data.attributes import held_out
from groundtrip.data.checks.cleaning import checked, repaired
from groundtrip.data.episode import Recording, UnusableRecording, parse_episodes
from groundtrip.data.formats.columns import Columns
from groundtrip.data.formats.files import in_natural_order
from groundtrip.data.formats.hdf5 import hdf5_files, read_hdf5
from groundtrip.data.formats.hub import located
from groundtrip.data.formats.lerobot.reader import read_unpaired
from groundtrip.data.formats.logs import log_files, read_log
from groundtrip.data.formats.ros.bags import bag_files, read_bags
from groundtrip.data.limits import OverLimit, check_picture
from groundtrip.data.mapping import ChannelMapping, mapped, read_mapping
from groundtrip.data.pairing import paired
from groundtrip.data.units import UNITS
from groundtrip.errors import GroundtripError
from groundtrip.storage.codec import decode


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
    mapping: Path | str | ChannelMapping | None = None,
) -> Recording:
    """A LeRobot dataset or its Hugging Face id; or logs, ROS bags or HDF5 files, alone or in a folder.

    `fps` and `units` override what it declares. `hold_out`, such as "site=lab2", sets episodes aside by an attribute
    of the dataset, or of the CSV file `attributes`. `mapping` is a TOML file that says which channel is which joint.
    """
    if fps is not None and not 1 <= fps <= 10_000:
        raise GroundtripError(f"--fps is {fps}. Give the recording's frames a second, from 1 to 10000.")
    if units not in (None, *UNITS):
        raise GroundtripError(f"--units is {units!r}. Choose from {', '.join(UNITS)}.")
    if isinstance(mapping, Path | str):
        mapping = read_mapping(Path(mapping))
    columns = columns or Columns()
    recording = _as_stored(located(Path(path)), columns, fps, mapping)
    recording = replace(recording, fps=fps or recording.fps, units=units or recording.units)
    recording = replace(recording, read_with={"fps": fps, "columns": storage.plain(columns)})
    recording = mapped(recording, mapping) if mapping else paired(recording)
    recording = repaired(recording.only_arm(arm))
    if episodes is not None:
        recording = recording.only_episodes(parse_episodes(episodes))
    recording = checked(recording)
    return held_out(recording, hold_out, attributes) if hold_out else recording


def read_again(path: Path, read_with: Mapping[str, Any], fps: float, units: str) -> Recording:
    """As `Recording.read_with` says. `fps` serves where that says nothing of a rate."""
    columns = decode(read_with.get("columns", {}), Columns)
    mapping = decode(read_with["mapping"], ChannelMapping) if "mapping" in read_with else None
    return read(path, fps=read_with.get("fps", fps), units=units, columns=columns, mapping=mapping)


def with_pictures_in_limit(recording: Recording) -> Recording:
    """Refuse pictures past the limit from their headers, before any is decoded."""
    try:
        for camera, size in recording.filmed.items():
            check_picture(camera, *size)
    except OverLimit as error:
        raise UnusableRecording("picture_too_large", str(error), recording) from error
    return recording


def _as_stored(path: Path, columns: Columns, fps: float | None, mapping: ChannelMapping | None) -> Recording:
    """Its actions and states, before they are paired."""
    if not path.exists():
        raise GroundtripError(f"{path} does not exist. Pass the folder of a LeRobot dataset, or a log.")
    if (path / "meta").is_dir() or (path / "data").is_dir():
        return read_unpaired(path, columns, fps)
    if bag_files(path):
        return read_bags(path, columns)
    if hdf5_files(path):
        return read_hdf5(path, columns, fps)
    if log_files(path):
        return read_log(path, columns, fps, mapping)
    inner = [folder for folder in in_natural_order(path) if (folder / "meta" / "info.json").is_file()]
    if inner:
        raise GroundtripError(f"{path} is a folder of datasets. Pass one of them, such as {inner[0]}.")
    return read_unpaired(path, columns, fps)
