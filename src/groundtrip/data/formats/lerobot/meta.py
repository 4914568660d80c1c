"""A LeRobot dataset's meta folder, and whether it agrees with the rows."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.data.episode import EpisodeFinding, Finding, episodes_text
from groundtrip.data.formats.files import is_lfs_pointer, visible, why_unreadable
from groundtrip.data.limits import MOST_META_BYTES, SizeBudget, check_size
from groundtrip.errors import GroundtripError

VERSIONS = ("v2.0", "v2.1", "v3.0")
# LeRobot's tools carry each episode's statistics along, and drop every file and key of info.json that is not theirs.
MARKED_FEATURE, ORIGIN_MARK = "episode_index", "simulated"
NO_META = Finding(
    "meta_missing",
    "warning",
    "There is no meta/info.json, so the rate comes from the timestamps, and names and videos are unknown. "
    "Restore meta/.",
)
NO_TASKS = Finding(
    "tasks_unreadable", "warning", "The tasks' wording cannot be read, so outputs get a generic one. Restore meta/."
)


def read_info(root: Path) -> dict[str, Any] | None:
    """None if there are rows and no info.json."""
    path = root / "meta" / "info.json"
    if not path.is_file():
        if any(root.glob("data/*/*.parquet")):
            return None
        raise GroundtripError(
            f"{root} has no meta/info.json, so it is not a LeRobot dataset. Pass the folder that holds meta/ and "
            "data/, or CSV or parquet logs, ROS bags or HDF5 files."
        )
    check_size(path, MOST_META_BYTES)
    if is_lfs_pointer(path):
        raise GroundtripError(why_unreadable(path, None))
    info = storage.read_json(path)
    if version := re.fullmatch(r"[vV]?(\d)(?:\.(\d))?(?:\.\d+)?", str(info.get("codebase_version"))):
        info["codebase_version"] = f"v{version[1]}.{version[2] or 0}"
    if info.get("codebase_version") not in VERSIONS or info.get("storage_format") == "lance":
        declared = info.get("storage_format") or info.get("codebase_version")
        raise GroundtripError(f"{path} declares format {declared!r:.40}. Convert it to parquet, in one of {VERSIONS}.")
    fps = info.get("fps")
    if isinstance(fps, bool) or not isinstance(fps, int | float) or not 1 <= fps <= 10_000:
        raise GroundtripError(f"{path} gives fps as {fps!r:.40}. Set it to the recording's frames a second.")
    features = info.get("features")
    if not isinstance(features, dict) or not all(isinstance(value, dict) for value in features.values()):
        raise GroundtripError(f"{path} has no table of features. Restore the file.")
    return info


def read_tasks(root: Path) -> dict[int, str]:
    """Their wording is only carried over to outputs, so an unreadable file is no error."""
    try:
        if (root / "meta" / "tasks.jsonl").exists():
            rows = _json_lines(root / "meta" / "tasks.jsonl")
        else:
            with pq.ParquetFile(root / "meta" / "tasks.parquet") as file:
                rows = next(file.iter_batches(100_000)).to_pylist()
        return {int(row["task_index"]): str(row.get("task", row.get("__index_level_0__")) or "") for row in rows}
    except (OSError, ValueError, LookupError, TypeError, RecursionError, StopIteration, pa.ArrowException):
        return {}


def _json_lines(path: Path) -> list[Any]:
    check_size(path, MOST_META_BYTES)
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def episode_table(root: Path, prefixes: tuple[str, ...]) -> tuple[dict[int, dict[str, Any]], list[Finding]]:
    """Some columns of version 3.0's row for each episode, and a finding for each file that cannot be read."""
    rows: dict[int, dict[str, Any]] = {}
    findings = []
    for path in sorted(visible(root.glob("meta/episodes/*/*.parquet")), key=lambda path: len(path.name)):
        try:
            with pq.ParquetFile(path) as file:
                columns = [name for name in file.schema_arrow.names if name.startswith((*prefixes, "episode_index"))]
                SizeBudget().parquet(path, file, columns, weight=50)
                rows = {row["episode_index"]: row for row in file.read(columns).to_pylist()} | rows
        except (pa.ArrowException, OSError, KeyError) as error:
            message = why_unreadable(path, error, "The videos of its episodes cannot be found without it")
            findings.append(Finding("damaged_file", "warning", message))
    return rows, findings


def marked_origin(root: Path) -> str | None:
    """The origin "twin" or "mixed", if episodes carry the mark that `write_lerobot` gives simulated ones."""
    column = f"stats/{MARKED_FEATURE}/{ORIGIN_MARK}"
    marks = [row.get(column) for row in episode_table(root, (column,))[0].values()]
    older_table = root / "meta" / "episodes_stats.jsonl"
    if older_table.is_file():
        with older_table.open("rb") as lines:
            marks += [[int(f'"{ORIGIN_MARK}": [1]'.encode() in line)] for line in lines if line.strip()]
    simulated = [mark == [1] for mark in marks]
    if not any(simulated):
        return None
    return "twin" if all(simulated) else "mixed"


def absent_episodes(info: Mapping[str, Any], stored: Mapping[int, int]) -> list[int]:
    declared = info.get("total_episodes")
    if not isinstance(declared, int) or not len(stored) < declared < 10**6:
        return []
    return [index for index in range(declared) if index not in stored]


def count_findings(info: Mapping[str, Any], stored: Mapping[int, int], absent: Sequence[int]) -> Iterator[Finding]:
    """`stored` has the number of rows of each episode."""
    for what, count in (("episodes", len(stored)), ("frames", sum(stored.values()))):
        declared = info.get(f"total_{what}")
        if declared not in (None, count):
            missing = f", without episodes {list(absent[:30])}" if absent else ""
            message = f"info.json declares {declared!r:.20} {what} and {count} were read{missing}. Check the download."
            yield Finding("count_mismatch", "warning", message)
            return
    if list(stored) != list(range(len(stored))):
        message = (
            "The episodes' numbers have gaps. They are kept as they are; LeRobot itself needs them renumbered from 0."
        )
        yield Finding("episode_gaps", "warning", message)


def length_findings(root: Path, stored: Mapping[int, int]) -> Iterator[Finding]:
    try:
        rows = [row for path in root.glob("meta/episodes.jsonl") for row in _json_lines(path)]
        rows += episode_table(root, ("length",))[0].values()
        declared = {row["episode_index"]: row["length"] for row in rows}
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return  # Nothing is read from that table.
    wrong = tuple(index for index, frames in stored.items() if declared.get(index, frames) != frames)
    if wrong:
        message = f"meta/ declares other lengths for {episodes_text(wrong)} than the rows have. The rows are believed."
        yield EpisodeFinding("count_mismatch", "warning", message, wrong)


def statistics_findings(root: Path, keys: Sequence[str], episodes: Sequence[Mapping[str, Array]]) -> Iterator[Finding]:
    """`episodes` holds every row of these features, with their columns as stored."""
    path = root / "meta" / "stats.json"
    if not path.is_file():
        return
    check_size(path, MOST_META_BYTES)
    try:
        declared = storage.read_json(path)
        stale = any(_disagree(declared[key], np.concatenate([rows[key] for rows in episodes])) for key in keys)
    except (GroundtripError, LookupError, TypeError, ValueError):
        stale = True
    if stale:
        message = (
            "meta/stats.json disagrees with the rows. Groundtrip does not use it; "
            "recompute it before training with LeRobot."
        )
        yield Finding("statistics_stale", "warning", message)


def _disagree(declared: Mapping[str, Any], values: Array) -> bool:
    with np.errstate(all="ignore"):
        spread = values.std(axis=0)
        measured = {"mean": values.mean(axis=0), "std": spread, "min": values.min(axis=0), "max": values.max(axis=0)}
        errors = [np.abs(np.array(declared[name], float) - measured[name]) for name in measured if name in declared]
        return "mean" not in declared or any((error > 0.05 * spread + 1e-3).any() for error in errors)


def clock_findings(steps: Array, fps: float) -> Iterator[Finding]:
    """`steps` are the differences between timestamps within episodes."""
    steps = steps[np.isfinite(steps)]
    usual = float(np.median(steps)) if len(steps) else 0.0
    if usual <= 0:
        return
    if abs(usual * fps - 1) > 0.03:
        message = (
            f"The timestamps run at {1 / usual:.4g} a second, and info.json declares {fps:g}. "
            "Pass the true rate as --fps."
        )
        yield Finding("clock_disagrees", "warning", message)
    elif stalls := int(((steps > 3 * usual) | (steps <= 0)).sum()):
        message = (
            f"The timestamps stall or jump {stalls} times. Frames are taken as evenly spaced: leave those episodes out."
        )
        yield Finding("uneven_clock", "warning", message)
    elif (uneven := np.mean(np.abs(steps / usual - 1) > 0.1)) > 0.02:
        message = (
            f"{uneven:.0%} of the timestamps' steps are uneven. Frames are taken as evenly spaced; "
            "a CSV log would be resampled."
        )
        yield Finding("uneven_clock", "warning", message)
