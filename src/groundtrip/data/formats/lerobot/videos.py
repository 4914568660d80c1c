"""Find the video of each episode and camera in a LeRobot dataset, without decoding any."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from groundtrip.data.episode import Clip, Episode, Finding
from groundtrip.data.limits import SizeBudget
from groundtrip.errors import GroundtripError


def with_videos(
    root: Path, info: dict[str, Any], episodes: list[Episode], leads: list[float]
) -> tuple[list[Episode], dict[str, tuple[int, int]], list[Finding]]:
    """The episodes with their clips, the size of each camera that has any, and a finding on the others.

    `leads` are the seconds of each episode that were cut from its rows, and not from its videos.
    """
    declared = {key: feature for key, feature in info["features"].items() if feature.get("dtype") in ("video", "image")}
    rows, clips, sizes = _episode_rows(root) if declared and (root / "videos").is_dir() else {}, {}, {}
    for camera, feature in declared.items():
        try:
            details = feature.get("info") or {}
            if feature["dtype"] != "video" or details.get("is_depth_map") or details.get("video.is_depth_map"):
                continue
            found = [_clip(root, info, camera, episode.index, rows) for episode in episodes]
            found = [replace(clip, start=clip.start + lead) for clip, lead in zip(found, leads, strict=True)]
            height, width = map(int, feature["shape"][1:] if feature["shape"][0] <= 4 else feature["shape"][:2])
        except (LookupError, ValueError, TypeError, AttributeError, ZeroDivisionError):
            continue
        if 0 < min(width, height) <= max(width, height) <= 8192 and any(clip.path.is_file() for clip in found):
            clips[camera], sizes[camera] = found, (width, height)
    episodes = [
        replace(e, videos={camera: found[k] for camera, found in clips.items()}) for k, e in enumerate(episodes)
    ]
    absent = ", ".join(camera for camera in declared if camera not in clips)
    message = f"No color videos of {absent} were found, so those cameras are left out. State policies do not need them."
    return episodes, sizes, [Finding("videos_absent", "info", message)] if absent else []


def _episode_rows(root: Path) -> dict[int, dict[str, Any]]:
    rows: dict[int, dict[str, Any]] = {}
    for path in sorted(root.glob("meta/episodes/*/*.parquet")):
        try:
            columns = [name for name in pq.read_schema(path).names if name.startswith(("videos/", "episode_index"))]
            with pq.ParquetFile(path) as file:
                SizeBudget().parquet(path, file, columns, weight=50)
            rows |= {row["episode_index"]: row for row in pq.read_table(path, columns=columns).to_pylist()}
        except (pa.ArrowException, OSError, KeyError) as error:
            raise GroundtripError(
                f"{path} is damaged ({error}), so no video can be found. Restore it, or move videos/ away."
            ) from error
    return rows


def _clip(root: Path, info: dict[str, Any], camera: str, index: int, rows: dict[int, dict[str, Any]]) -> Clip:
    if info["codebase_version"] == "v3.0":
        if rows and index not in rows:
            raise GroundtripError(
                f"meta/episodes of {root} has no row for episode {index}, so its videos are lost. Restore it."
            )
        names = ("chunk_index", "file_index", "from_timestamp", "to_timestamp")
        fields = {name: rows[index][f"videos/{camera}/{name}"] for name in names}
    else:
        fields = {"episode_chunk": index // info.get("chunks_size", 1000), "episode_index": index}
    if not re.fullmatch(r"(?:[^{}\0]|\{\w+(?::0?\dd)?\}){1,300}", info["video_path"]):
        raise GroundtripError(
            f"The video_path of {root} is no template that LeRobot writes. Correct it in meta/info.json."
        )
    relative = Path(info["video_path"].format(video_key=camera, **fields))
    if relative.anchor or ".." in relative.parts:
        raise GroundtripError(f"The video path {relative} leaves {root}. Correct video_path in meta/info.json.")
    return Clip(
        root / relative,
        float(fields.get("from_timestamp", 0.0)),
        float(info["fps"]),
        float(fields.get("to_timestamp", "inf")),
    )
