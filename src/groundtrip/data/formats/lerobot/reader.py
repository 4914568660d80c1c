"""Read LeRobot v2.0, v2.1 and v3.0 datasets with pyarrow alone."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.data.episode import ACTION, OBJECTS, STATE, Episode, Finding, Recording
from groundtrip.data.formats.lerobot import meta
from groundtrip.data.formats.lerobot.videos import with_videos
from groundtrip.data.formats.licenses import license_of
from groundtrip.data.limits import SizeBudget
from groundtrip.data.pairing import declared_names, paired
from groundtrip.errors import GroundtripError

STAND_IN = "groundtrip_standin"  # Its robot type.
OPTIONAL = ("frame_index", "timestamp", "task_index")
Rows = dict[str, Array]


def read_lerobot(root: Path, fps: float | None = None) -> Recording:
    """Every episode that can be read whole. The rest are named in the findings. `fps` serves where meta/ is missing."""
    stated = meta.read_info(root)
    info = stated or {"codebase_version": "without meta", "features": {ACTION: {}, STATE: {}}}
    features, findings = info["features"], [] if stated else [meta.NO_META]
    ours: dict[str, Any] = {}
    if (root / storage.MANIFEST).exists():  # If it is damaged, simulated demos must not pass for real ones.
        with storage.opened(root, "dataset") as manifest:
            ours = manifest | {"fps": float(manifest["fps"]), "sources": list(manifest["sources"])}
    extras = [key for key in features if _is_tracker(key, features[key]) or (ours and key.startswith("label."))]
    parts = _read_parts(root, info, [ACTION, STATE, *extras], findings)
    widths = {key: values.shape[1] for key, values in next(iter(parts.values()))[0].items()}
    widths |= {key: len(features[key].get("names") or ()) for key in extras}
    declared = (declared_names(features[key], widths[key]) for key in (STATE, ACTION))
    names, states, actions, notes = paired(next(declared), next(declared), widths[STATE], widths[ACTION])

    whole, lost = {}, {}
    for index in sorted(parts):
        if fault := _fault(parts[index], {key: widths[key] for key in (ACTION, STATE, *extras)}):
            findings.append(Finding("damaged_episode", "warning", f"Episode {index} is left out: {fault}."))
            lost[index] = fault
        else:
            rows = {key: np.concatenate([part[key] for part in parts[index]]) for key in parts[index][0]}
            whole[index] = {key: values[np.argsort(rows["frame_index"][:, 0])] for key, values in rows.items()}
    if not whole:
        raise GroundtripError(f"{root} holds no usable episode. {findings[-1].message} Record it again.")
    count, frames = info.get("total_episodes"), sum(len(part[STATE]) for own in parts.values() for part in own)
    absent = (
        [n for n in range(count) if n not in parts] if isinstance(count, int) and len(parts) < count < 10**6 else []
    )
    findings += [*notes, *meta.count_findings(info, sorted(parts), frames, absent)]
    del parts
    if not lost and not absent:
        findings += meta.statistics_findings(
            root, {key: np.concatenate([own[key] for own in whole.values()]) for key in (ACTION, STATE)}
        )
    steps = np.concatenate([np.diff(own["timestamp"][:, 0]) for own in whole.values()])
    info["fps"] = info.get("fps") or fps or _rate(root, steps)
    findings += meta.clock_findings(steps, info["fps"]) if not fps else ()

    tasks, sources = meta.read_tasks(root), ours.get("sources", [])
    findings += [meta.NO_TASKS] if stated and not tasks else []
    episodes = [
        Episode(
            index, own[ACTION][:, actions], own[STATE][:, states], {key: own[key] for key in extras},
            sources[index] if 0 <= index < len(sources) else None, task=tasks.get(own["task_index"][0, 0]),
        )
        for index, own in whole.items()
    ]  # fmt: skip
    leads = [max(float(np.nan_to_num(own["timestamp"][0, 0])), 0.0) for own in whole.values()]
    leads = [lead if lead < 3600 else 0.0 for lead in leads]  # A later one is a time of day.
    episodes, filmed, about_videos = with_videos(root, info, episodes, leads)
    simulated = (
        "stand-in" if info.get("robot_type") == STAND_IN else "twin" if (root / "meta" / "twin").exists() else None
    )
    return Recording(
        episodes=tuple(episodes),
        names=names,
        fps=float(ours.get("fps", info["fps"])),
        path=str(root),
        format=f"LeRobot {info['codebase_version']}",
        robot_type=info.get("robot_type"),
        task=next(iter(tasks.values()), Recording.task),
        cameras=tuple(key for key, feature in features.items() if feature.get("dtype") in ("video", "image")),
        filmed=filmed,
        extra_names={key: features[key]["names"] for key in extras},
        findings=(*findings, *about_videos),
        lost=lost | dict.fromkeys(absent, "its rows are missing or damaged"),
        units=ours.get("units"),
        origin=ours.get("origin", simulated or "real"),
        license=license_of(root, info),
        made_from=tuple(ours.get("made_from") or ([ours["saw"]] if "saw" in ours else ())),
        ancestors=frozenset(ours.get("ancestors", ())),
    )


def _is_tracker(key: str, feature: dict[str, Any]) -> bool:
    """Other tools use the same key for other things, so only the layout in docs/formats.md counts."""
    names = feature.get("names")
    return (
        key == OBJECTS
        and isinstance(names, list)
        and names[:3] == ["item0.present", "item0.x", "item0.y"]
        and len(names) % 14 == 0
    )


def _rate(root: Path, steps: Array) -> float:
    if not 1e-4 <= (usual := float(np.median(steps))) <= 1:
        raise GroundtripError(f"{root} has neither meta/info.json nor timestamps. Restore meta/, or pass --fps.")
    return round(1 / usual, 2)


def _read_parts(
    root: Path, info: Mapping[str, Any], vectors: list[str], findings: list[Finding]
) -> dict[int, list[Rows]]:
    """Each episode's rows, from every file that holds some."""
    parts: dict[int, list[Rows]] = defaultdict(list)
    size_budget = SizeBudget()
    for path in _files(root, info.get("data_path") or "data/{chunk}/{file}.parquet"):
        try:
            for index, rows in _read_rows(path, vectors, size_budget).items():
                parts[index].append(rows)
        except (pa.ArrowException, OSError, ValueError) as error:
            message = f"{path.relative_to(root)} is damaged ({error}). Restore it, or record it again."
            findings.append(Finding("damaged_file", "error", message))
    if not parts:
        cause = findings[-1].message if findings else "It has no rows under data/. Record or download them."
        raise GroundtripError(f"{root} holds no readable episode. {cause}")
    return parts


def _files(root: Path, template: Any) -> list[Path]:
    pattern = re.sub(r"(\{[^}]*\}|\*)+", "*", str(template)[:300])
    if not Path(pattern).parts or Path(pattern).anchor or ".." in Path(pattern).parts or not pattern.isprintable():
        raise GroundtripError(f"The data_path {template!r:.100} leaves {root}. Correct it in meta/info.json.")
    return sorted(root.glob(pattern))


def _read_rows(path: Path, vectors: list[str], size_budget: SizeBudget) -> dict[int, Rows]:
    with pq.ParquetFile(path) as file:
        if missing := [name for name in ("episode_index", *vectors) if name not in file.schema_arrow.names]:
            raise ValueError(f"it has no column {missing[0]!r}")
        wanted = ["episode_index", *vectors, *(name for name in OPTIONAL if name in file.schema_arrow.names)]
        size_budget.parquet(path, file, wanted)
        table = file.read(columns=wanted)
    if not table.num_rows:
        return {}
    columns = {name: _matrix(table[name]) for name in wanted}
    if not np.isfinite(numbers := columns.pop("episode_index")[:, 0]).all():
        raise ValueError("some rows belong to no episode")
    unknown, rows = np.full((len(numbers), 1), np.nan), np.arange(len(numbers))[:, None]
    columns = {"frame_index": rows, "timestamp": unknown, "task_index": unknown} | columns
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
    if not len(values):
        raise ValueError("its rows are empty")
    return values.cast(pa.float64()).to_numpy().reshape(len(column), -1)


def _fault(parts: list[Rows], widths: Mapping[str, int]) -> str | None:
    if any(part[key].shape[1] != width for part in parts for key, width in widths.items()):
        return "it has another number of channels"
    frames = np.sort(np.concatenate([part["frame_index"][:, 0] for part in parts]))
    if len(frames) < 2:
        return "it has a single frame"
    if (np.diff(frames) != 1).any():
        return "frames are missing or repeated"
    if not all(np.isfinite(part[key]).all() for part in parts for key in widths):
        return "it holds values that are not numbers"
    return None
