"""A LeRobot dataset's meta folder, and whether it agrees with the rows."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.data.episode import ACTION, STATE, Finding
from groundtrip.data.limits import MOST_META_BYTES, check_size
from groundtrip.errors import GroundtripError

VERSIONS = ("v2.0", "v2.1", "v3.0")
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
            f"{root} has no meta/info.json, so it is not a LeRobot dataset. Pass the folder that holds meta/ and data/."
        )
    check_size(path, MOST_META_BYTES)
    info = storage.read_json(path)
    if info.get("codebase_version") not in VERSIONS or info.get("storage_format") == "lance":
        found = info.get("storage_format") or info.get("codebase_version")
        raise GroundtripError(f"{path} declares format {found!r:.40}. Convert it to parquet, in one of {VERSIONS}.")
    fps, features = info.get("fps"), info.get("features")
    if isinstance(fps, bool) or not isinstance(fps, int | float) or not 1 <= fps <= 10_000:
        raise GroundtripError(f"{path} gives fps as {fps!r:.40}. Set it to the recording's frames a second.")
    if not isinstance(features, dict) or not all(isinstance(value, dict) for value in features.values()):
        raise GroundtripError(f"{path} has no table of features. Restore the file.")
    if missing := [key for key in (ACTION, STATE) if key not in features]:
        raise GroundtripError(f"{path} declares no {missing[0]!r}. Record both commands and joint states.")
    return info


def read_tasks(root: Path) -> dict[int, str]:
    """Their wording is only carried over to outputs, so an unreadable file is no error."""
    try:
        if (path := root / "meta" / "tasks.jsonl").exists():
            check_size(path, MOST_META_BYTES)
            rows = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        else:
            with pq.ParquetFile(root / "meta" / "tasks.parquet") as file:
                rows = next(file.iter_batches(100_000)).to_pylist()
        return {int(row["task_index"]): str(row.get("task") or row["__index_level_0__"]) for row in rows}
    except (OSError, ValueError, LookupError, TypeError, RecursionError, StopIteration, pa.ArrowException):
        return {}


def count_findings(
    info: Mapping[str, Any], numbers: Sequence[int], frames: int, absent: Sequence[int]
) -> Iterator[Finding]:
    for what, count in (("episodes", len(numbers)), ("frames", frames)):
        if (stated := info.get(f"total_{what}")) not in (None, count):
            missing = f", without episodes {list(absent[:30])}" if absent else ""
            message = f"info.json declares {stated!r:.20} {what} and {count} were read{missing}. Check the download."
            yield Finding("count_mismatch", "warning", message)
            return
    if list(numbers) != list(range(len(numbers))):
        message = (
            "The episodes' numbers have gaps. They are kept as they are; LeRobot itself needs them renumbered from 0."
        )
        yield Finding("episode_gaps", "warning", message)


def statistics_findings(root: Path, rows: Mapping[str, Array]) -> Iterator[Finding]:
    """`rows` holds every row of some features, with their columns as stored."""
    if not (path := root / "meta" / "stats.json").is_file():
        return
    check_size(path, MOST_META_BYTES)
    try:
        stated = storage.read_json(path)
        off = (
            np.abs(np.array(stated[key]["mean"], float) - own.mean(axis=0)) > 0.05 * own.std(axis=0) + 1e-3
            for key, own in rows.items()
        )
        wrong = any(values.any() for values in off)
    except (GroundtripError, LookupError, TypeError, ValueError):
        wrong = True
    message = (
        "meta/stats.json disagrees with the rows. Groundtrip does not use it; "
        "recompute it before training with LeRobot."
    )
    yield from [Finding("statistics_stale", "warning", message)] if wrong else []


def clock_findings(steps: Array, fps: float) -> Iterator[Finding]:
    """`steps` are the differences between timestamps within episodes."""
    if not len(steps := steps[np.isfinite(steps)]) or (usual := float(np.median(steps))) <= 0:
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
