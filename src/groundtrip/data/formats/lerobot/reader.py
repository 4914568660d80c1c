"""Read LeRobot v2.0, v2.1 and v3.0 datasets with pyarrow alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.data.episode import Episode, Finding, Recording, UnusableRecording
from groundtrip.data.formats.columns import Columns
from groundtrip.data.formats.lerobot import features as named
from groundtrip.data.formats.lerobot import meta
from groundtrip.data.formats.lerobot.images import with_images
from groundtrip.data.formats.lerobot.rows import (
    CLOCK,
    TASK,
    DataFiles,
    Rows,
    data_files,
    joined,
    read_rows,
    usual_widths,
)
from groundtrip.data.formats.lerobot.videos import with_videos
from groundtrip.data.formats.licenses import license_of
from groundtrip.data.limits import check_channels
from groundtrip.data.pairing import paired
from groundtrip.errors import GroundtripError

STAND_IN = "groundtrip_standin"  # Its robot type.
LONGEST_LEAD_S = 3600  # A later first timestamp is a time of day.


def read_lerobot(root: Path, fps: float | None = None) -> Recording:
    """A dataset that Groundtrip wrote, as it is stored. A user's goes through `read`, which also checks it."""
    return paired(read_unpaired(root, Columns(), fps))


def read_unpaired(root: Path, columns: Columns, fps: float | None) -> Recording:
    """Every episode that can be read whole. The rest are named in the findings. `fps` serves where meta/ is missing."""
    stated = meta.read_info(root)
    info = stated or {"codebase_version": "without meta", "features": {}}
    features = info["features"]
    manifest = _manifest(root)
    files = data_files(root, info.get("data_path") or "data/*/*.parquet")
    _check_readable(root, files, files.paths)

    state_keys = named.chosen_keys(columns.states, named.STATE_KEYS, files.numeric, str(root))
    action_keys = named.chosen_keys(columns.commands, named.ACTION_KEYS, files.numeric, str(root))
    joint_keys = list(dict.fromkeys([*action_keys, *state_keys]))
    parts = read_rows(files, joint_keys, [key for key in files.numeric if key not in joint_keys])
    _check_readable(root, files, parts)
    widths = usual_widths(parts)
    for keys in (state_keys, action_keys):
        check_channels(sum(widths[key] for key in keys))

    stored_frames = {index: sum(len(part[CLOCK]) for part in episode) for index, episode in sorted(parts.items())}
    rows, lost = _whole_episodes(parts, widths, joint_keys)
    tasks = meta.read_tasks(root)
    extra_keys = {key: named.extra_key(key, features.get(key, {})) for key in files.numeric if key in widths}
    extra_keys = {key: kept_as for key, kept_as in extra_keys.items() if key not in joint_keys}
    sources = manifest.get("sources", [])
    episodes = tuple(
        Episode(
            index,
            action=_side_by_side(table, action_keys),
            state=_side_by_side(table, state_keys),
            extras={kept_as: table[key] for key, kept_as in extra_keys.items()},
            source=sources[index] if 0 <= index < len(sources) else None,
            task=tasks.get(table[TASK][0, 0]),
        )
        for index, table in rows.items()
    )
    clock_steps = np.concatenate([[], *(np.diff(table[CLOCK][:, 0]) for table in rows.values())])
    info["fps"] = info.get("fps") or fps or _rate(root, clock_steps)
    absent = meta.absent_episodes(info, stored_frames)
    recording = Recording(
        episodes=episodes,
        names=named.joint_names(state_keys, features, widths),
        action_names=named.joint_names(action_keys, features, widths),
        fps=float(manifest.get("fps", info["fps"])),
        path=str(root),
        format=f"LeRobot {info['codebase_version']}",
        robot_type=info.get("robot_type"),
        task=next(iter(tasks.values()), Recording.task),
        cameras=tuple(key for key, feature in features.items() if feature.get("dtype") in ("video", "image")),
        extra_names={
            kept_as: named.column_names(key, features.get(key, {}), widths[key]) for key, kept_as in extra_keys.items()
        },
        findings=(*([] if stated else [meta.NO_META]), *files.findings),
        lost=dict.fromkeys(absent, "its rows are missing or damaged"),
        units=manifest.get("units"),
        command=columns.command or "position",
        origin=manifest.get("origin") or _origin(root, info),
        license=license_of(root, info),
        made_from=tuple(manifest.get("made_from") or ([manifest["saw"]] if "saw" in manifest else ())),
        ancestors=frozenset(manifest.get("ancestors", ())),
    ).without_episodes(lost)
    if not episodes:
        message = f"{root} holds no usable episode. {recording.findings[-1].message} Copy or convert it again."
        raise UnusableRecording("no_episodes", message, recording)

    findings = [*meta.count_findings(info, stored_frames, absent), *meta.length_findings(root, stored_frames)]
    if not lost and not absent:
        findings += meta.statistics_findings(root, joint_keys, list(rows.values()))
    if not fps:
        findings += meta.clock_findings(clock_steps, info["fps"])
    if stated and not tasks:
        findings.append(meta.NO_TASKS)
    if (state_keys, action_keys) != ([named.STATE], [named.ACTION]) and state_keys and action_keys:
        message = (
            f"Read {', '.join(action_keys)} as commands and {', '.join(state_keys)} as positions. "
            "If that is wrong, pass --commands and --states."
        )
        findings.append(Finding("columns", "info", message))
    recording = with_videos(recording.noting(*findings), info, {index: _lead(table) for index, table in rows.items()})
    return _noting_absent_cameras(with_images(recording, files, rows))


def _manifest(root: Path) -> dict[str, Any]:
    """Empty, unless Groundtrip wrote the dataset. If it is damaged, simulated demos must not pass for real ones."""
    if not (root / storage.MANIFEST).exists():
        return {}
    with storage.opened(root, "dataset") as manifest:
        return manifest | {"fps": float(manifest["fps"]), "sources": list(manifest["sources"])}


def _check_readable(root: Path, files: DataFiles, readable: object) -> None:
    if not readable:
        cause = files.findings[-1].message if files.findings else "It has no rows under data/. Download them."
        raise GroundtripError(f"{root} holds no readable episode. {cause}")


def _whole_episodes(
    parts: dict[int, list[Rows]], widths: Mapping[str, int], needed: Sequence[str]
) -> tuple[dict[int, Rows], dict[int, str]]:
    """The rows of each whole episode, and the reason for each of the others. `parts` is emptied, to save memory."""
    rows, lost = {}, {}
    for index in sorted(parts):
        try:
            rows[index] = joined(parts.pop(index), widths, needed)
        except ValueError as reason:
            lost[index] = str(reason)
    return rows, lost


def _side_by_side(table: Rows, keys: Sequence[str]) -> Array:
    return table[keys[0]] if len(keys) == 1 else np.hstack([table[CLOCK][:, :0], *(table[key] for key in keys)])


def _lead(table: Rows) -> float:
    """The seconds that were cut from the start of an episode's rows, and not from its videos."""
    first_timestamp = float(table[CLOCK][0, 0])
    return first_timestamp if 0 < first_timestamp < LONGEST_LEAD_S else 0.0


def _rate(root: Path, clock_steps: Array) -> float:
    usual = float(np.median(clock_steps)) if len(clock_steps) else 0.0
    if not 1e-4 <= usual <= 1:
        raise GroundtripError(f"{root} has neither meta/info.json nor timestamps. Restore meta/, or pass --fps.")
    return round(1 / usual, 2)


def _origin(root: Path, info: Mapping[str, Any]) -> str:
    """Of a dataset with no manifest, such as one that LeRobot's tools have edited."""
    marked = meta.marked_origin(root)
    if marked:
        return marked
    if info.get("robot_type") == STAND_IN:
        return "stand-in"
    return "twin" if (root / "meta" / "twin").exists() else "real"


def _noting_absent_cameras(recording: Recording) -> Recording:
    filmed = {camera: recording.filmed[camera] for camera in recording.cameras if camera in recording.filmed}
    recording = replace(recording, filmed=filmed)
    absent = ", ".join(camera for camera in recording.cameras if camera not in filmed)
    message = f"No color videos of {absent} were found, so those cameras are left out. State policies do not need them."
    return recording.noting(Finding("videos_absent", "info", message)) if absent else recording
