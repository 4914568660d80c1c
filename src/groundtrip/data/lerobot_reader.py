"""Read LeRobot v2.0, v2.1 and v3.0 datasets with pyarrow alone."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.data.episode import ACTION, OBJECTS, STATE, Episode, Finding, Recording
from groundtrip.data.lerobot_videos import with_videos
from groundtrip.data.licenses import license_of
from groundtrip.errors import GroundtripError

STAND_IN = "groundtrip_standin"  # Its robot type.
VERSIONS = ("v2.0", "v2.1", "v3.0")


def read_lerobot(root: Path) -> Recording:
    """Every episode that can be read whole. The rest are named in the findings."""
    info = _read_info(root)
    features = info["features"]
    ours = {}
    if (root / storage.MANIFEST).exists():  # If it is damaged, simulated demos must not pass for real ones.
        with storage.opened(root, "dataset") as manifest:
            ours = manifest
    extras = [key for key in features if _is_tracker(key, features[key]) or (ours and key.startswith("label."))]
    findings: list[Finding] = []
    parts: dict[int, list[dict[str, Array]]] = defaultdict(list)
    for path in _files(root, info.get("data_path") or "data/{chunk}/{file}.parquet"):
        try:
            for index, rows in _read_rows(path, [ACTION, STATE, *extras]).items():
                parts[index].append(rows)
        except (pa.ArrowException, OSError, ValueError) as error:
            message = f"{path.relative_to(root)} is damaged ({error}). Restore it, or record it again."
            findings.append(Finding("damaged_file", "error", message))
    if not parts:
        cause = findings[0].message if findings else "It has no rows under data/. Record or download them."
        raise GroundtripError(f"{root} holds no readable episode. {cause}")

    first = next(iter(parts.values()))[0]
    names, order = _channel_names(features, first[STATE].shape[1], first[ACTION].shape[1])
    sources = ours.get("sources", [])
    episodes, lost = [], {}
    for index in sorted(parts):
        if fault := _fault(parts[index], len(names)):
            findings.append(Finding("damaged_episode", "warning", f"Episode {index} is left out: {fault}."))
            lost[index] = fault
            continue
        rows = {key: np.concatenate([part[key] for part in parts[index]]) for key in first}
        by_frame = np.argsort(rows.pop("frame_index"))
        action, state = rows.pop(ACTION)[by_frame][:, order], rows.pop(STATE)[by_frame]
        source = sources[index] if 0 <= index < len(sources) else None
        episodes.append(Episode(index, action, state, {k: v[by_frame] for k, v in rows.items()}, source))
    if not episodes:
        raise GroundtripError(f"{root} holds no usable episode. {findings[-1].message} Record it again.")
    rows_read, declared = sum(len(part[STATE]) for own in parts.values() for part in own), info.get("total_episodes")
    if isinstance(declared, int) and len(parts) < declared < 10**6:
        lost |= {index: "its rows are missing or damaged" for index in range(declared) if index not in parts}
    for what, count, stated in (("episodes", len(parts), declared), ("frames", rows_read, info.get("total_frames"))):
        if stated not in (None, count):
            missing = f", without episodes {sorted(set(lost) - set(parts))[:30]}" if set(lost) - set(parts) else ""
            message = f"info.json declares {stated} {what} and {count} were read{missing}. Check the download."
            findings.append(Finding("count_mismatch", "warning", message))
            break

    cameras = tuple(key for key, feature in features.items() if feature.get("dtype") in ("video", "image"))
    episodes, filmed, absent = with_videos(root, info, episodes)
    findings += absent
    return Recording(
        episodes=tuple(episodes),
        names=names,
        fps=float(ours.get("fps", info["fps"])),
        path=str(root),
        format=f"LeRobot {info['codebase_version']}",
        robot_type=info.get("robot_type"),
        task=_first_task(root) or Recording.task,
        cameras=cameras,
        filmed=filmed,
        extra_names={key: features[key]["names"] for key in extras},
        findings=tuple(findings),
        lost=lost,
        license=license_of(root, info),
        made_from=tuple(ours.get("made_from") or ([ours["saw"]] if "saw" in ours else ())),
        ancestors=frozenset(ours.get("ancestors", ())),
        units=ours.get("units"),
        origin=ours.get(
            "origin",
            "stand-in"
            if info.get("robot_type") == STAND_IN
            else "twin"
            if (root / "meta" / "twin").exists()
            else "real",
        ),
    )


def _is_tracker(key: str, feature: dict[str, Any]) -> bool:
    """Other tools use the same key for other things, so only the layout in docs/formats.md counts."""
    names = feature.get("names")
    return key == OBJECTS and isinstance(names, list) and names[:3] == ["item0.present", "item0.x", "item0.y"]


def _read_info(root: Path) -> dict[str, Any]:
    path = root / "meta" / "info.json"
    if not path.is_file():
        raise GroundtripError(
            f"{root} has no meta/info.json, so it is not a LeRobot dataset. Pass the folder that holds meta/ and data/."
        )
    info = storage.read_json(path)
    if info.get("codebase_version") not in VERSIONS or info.get("storage_format") == "lance":
        found = info.get("storage_format") or info.get("codebase_version")
        raise GroundtripError(f"{path} declares format {found!r}. Convert it to parquet, in one of {VERSIONS}.")
    fps, features = info.get("fps"), info.get("features")
    if isinstance(fps, bool) or not isinstance(fps, int | float) or not 1 <= fps <= 10_000:
        raise GroundtripError(f"{path} gives fps as {fps!r}. Set it to the recording's frames a second.")
    if not isinstance(features, dict) or not all(isinstance(value, dict) for value in features.values()):
        raise GroundtripError(f"{path} has no table of features. Restore the file.")
    if missing := [key for key in (ACTION, STATE) if key not in features]:
        raise GroundtripError(f"{path} declares no {missing[0]!r}. Record both commands and joint states.")
    return info


def _files(root: Path, template: Any) -> list[Path]:
    pattern = re.sub(r"(\{[^}]*\})+", "*", str(template))
    if not Path(pattern).parts or Path(pattern).anchor or ".." in Path(pattern).parts:
        raise GroundtripError(f"The data_path {template!r} leaves {root}. Correct it in meta/info.json.")
    return sorted(root.glob(pattern))


def _read_rows(path: Path, vectors: list[str]) -> dict[int, dict[str, Array]]:
    wanted = ["episode_index", "frame_index", *vectors]
    with pq.ParquetFile(path) as file:
        if missing := [name for name in wanted if name not in file.schema_arrow.names]:
            raise ValueError(f"it has no column {missing[0]!r}")
        table = file.read(columns=wanted)
    if not table.num_rows:
        return {}
    columns = {name: _matrix(table[name]) for name in wanted}
    numbers = columns.pop("episode_index")[:, 0]
    columns["frame_index"] = columns["frame_index"][:, 0]
    order = np.argsort(numbers, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    return {int(numbers[rows[0]]): {name: values[rows] for name, values in columns.items()} for rows in groups}


def _matrix(column: pa.ChunkedArray) -> Array:
    """A column of numbers or of equally long lists, as (rows, width) floats."""
    values = column
    if pa.types.is_nested(column.type):
        if column.null_count or len(pc.unique(pc.list_value_length(column))) != 1:
            raise ValueError("its rows differ in length")
        values = pc.list_flatten(column)
    return values.cast(pa.float64()).to_numpy().reshape(len(column), -1)


def _channel_names(features: dict[str, Any], states: int, actions: int) -> tuple[tuple[str, ...], list[int]]:
    """The state's channel names, and the action's columns in that order."""
    if states != actions:
        raise GroundtripError(
            f"The dataset has {actions} action channels and {states} state channels. "
            "Groundtrip needs one position command for each measured joint."
        )

    def declared(key: str) -> list[str]:
        names = features[key].get("names")
        if isinstance(names, dict):
            names = next(iter(names.values()), None)
        listed = [str(name) for name in names] if isinstance(names, list) else []
        return listed if len(set(listed)) == len(listed) == states else []

    state, action = declared(STATE), declared(ACTION)
    names = state or action or [f"motor_{number + 1}" for number in range(states)]
    order = [action.index(name) for name in names] if set(action) == set(names) else list(range(states))
    return tuple(names), order


def _fault(parts: list[dict[str, Array]], width: int) -> str | None:
    if any(part[key].shape[1] != width for part in parts for key in (ACTION, STATE)):
        return "it has another number of joints"
    frames = np.sort(np.concatenate([part["frame_index"] for part in parts]))
    if len(frames) < 2:
        return "it has a single frame"
    if (np.diff(frames) != 1).any():
        return "frames are missing or repeated"
    if not all(np.isfinite(part[key]).all() for part in parts for key in (ACTION, STATE)):
        return "it holds values that are not numbers"
    return None


def _first_task(root: Path) -> str | None:
    """The task's wording. It is only carried over to outputs, so an unreadable file is no error."""
    try:
        if (path := root / "meta" / "tasks.jsonl").exists():
            return str(json.loads(path.read_bytes().splitlines()[0])["task"])
        row = pq.read_table(root / "meta" / "tasks.parquet").to_pylist()[0]
        return row.get("task") or row.get("__index_level_0__")
    except (OSError, ValueError, LookupError, TypeError, pa.ArrowException):
        return None
