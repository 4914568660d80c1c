"""Find the video of each episode and camera in a LeRobot dataset. Only headers are read."""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip.data.episode import Clip, EpisodeFinding, Finding, Recording, episodes_text
from groundtrip.data.formats.files import visible
from groundtrip.data.formats.lerobot import meta
from groundtrip.data.formats.video import CONTAINERS, header_of
from groundtrip.errors import GroundtripError

TEMPLATE = re.compile(r"(?:[^{}\0]|\{\w+(?::0?\d?d?)?\}){1,300}")
TABLE_FIELDS = ("chunk_index", "file_index", "from_timestamp", "to_timestamp")
Fields = Mapping[str, Any]  # What a template may name, for one episode and camera.


def with_videos(recording: Recording, info: Mapping[str, Any], leads: Mapping[int, float]) -> Recording:
    """The recording with the clips and the size of each camera that has color videos.

    `leads` are the seconds of each episode that were cut from its rows, and not from its videos.
    """
    root = Path(recording.path)
    cameras = [camera for camera in recording.cameras if not _is_depth(info["features"][camera])]
    has_videos = (root / "videos").is_dir() or info.get("video_path")
    if not cameras or not has_videos:
        return recording
    table, damage = meta.episode_table(root, ("videos/",))
    recording = recording.noting(*damage)
    for camera in cameras:
        fields = {episode.index: _fields(info, camera, episode.index, table) for episode in recording.episodes}
        paths, findings = _paths(root, info.get("video_path"), camera, fields)
        recording = recording.noting(*findings)
        if not paths:
            continue
        clips = {index: _clip(paths[index], fields[index], float(info["fps"])) for index in fields}
        clips, repairs = _believing_files(recording, camera, clips, leads)
        size, contradictions = _size(camera, info["features"][camera], clips)
        episodes = tuple(
            replace(
                e, videos={**e.videos, camera: replace(clips[e.index], start=clips[e.index].start + leads[e.index])}
            )
            for e in recording.episodes
        )
        recording = replace(recording, episodes=episodes, filmed={**recording.filmed, camera: size})
        recording = recording.noting(*repairs, *contradictions)
    return recording


def _is_depth(feature: Mapping[str, Any]) -> bool:
    details = feature.get("info") or feature.get("video_info")
    return isinstance(details, dict) and bool(details.get("is_depth_map") or details.get("video.is_depth_map"))


def _fields(info: Mapping[str, Any], camera: str, index: int, table: Mapping[int, Fields]) -> Fields | None:
    """None where the episode table places this camera's clips, and does not place this one."""
    chunk_size = info.get("chunks_size")
    chunk = index // (chunk_size if type(chunk_size) is int and chunk_size > 0 else 1000)
    fields = dict.fromkeys(("video_key", "camera_key", "image_key"), camera)
    counted = {"episode_index": index, "episode_chunk": chunk, "chunk_index": chunk}
    if not any(f"videos/{camera}/file_index" in row for row in table.values()):
        return fields | counted
    placed = {name: table.get(index, {}).get(f"videos/{camera}/{name}") for name in TABLE_FIELDS}
    if not all(isinstance(value, int | float) and np.isfinite(value) for value in placed.values()):
        return None
    # Merging with pandas can turn the indices into floats.
    return fields | counted | placed | {name: int(placed[name] or 0) for name in TABLE_FIELDS[:2]}


def _paths(
    root: Path, template: Any, camera: str, fields: Mapping[int, Fields | None]
) -> tuple[dict[int, Path], list[Finding]]:
    """Each episode's file, as the template names it or else as it is found. Empty if the camera has none."""
    unplaced = dict.fromkeys(fields, root / "meta" / "episodes")
    placed = {index: values for index, values in fields.items() if values}
    named = {index: _formatted(root, template, values) for index, values in placed.items()}
    if any(path and (path.is_file() or path.is_symlink()) for path in named.values()):
        return unplaced | {index: path for index, path in named.items() if path}, []
    files = _files_of(root, camera)
    if not files:
        return {}, []
    located = {index: files[key] for index, values in placed.items() if (key := _file_key(values)) in files}
    if not located:
        example = next(iter(files.values()))
        message = (
            f"{camera} has videos, such as {example}, but neither the video_path {template!r:.100} nor meta/episodes "
            "says which episode each shows, so it is left out. Correct or restore them in meta/."
        )
        return {}, [Finding("template_unfit", "warning", message)]
    message = (
        f"No video of {camera} fits the video_path {template!r:.100}, so they were found by their names, such as "
        f"{next(iter(located.values()))}. Correct video_path in meta/info.json."
    )
    return unplaced | located, [Finding("template_unfit", "warning", message)]


def _formatted(root: Path, template: Any, fields: Fields) -> Path | None:
    if not isinstance(template, str) or not template:
        return None
    if not TEMPLATE.fullmatch(template):
        raise GroundtripError(
            f"The video_path of {root} is no template that LeRobot writes. Correct it in meta/info.json."
        )
    try:
        relative = Path(template.replace("\\", "/").format(**fields))
    except (LookupError, ValueError):
        return None
    if relative.anchor or ".." in relative.parts:
        raise GroundtripError(f"The video path {relative} leaves {root}. Correct video_path in meta/info.json.")
    return root / relative


def _file_key(fields: Fields) -> tuple[int, ...]:
    return (fields["chunk_index"], fields["file_index"]) if "file_index" in fields else (fields["episode_index"],)


def _files_of(root: Path, camera: str) -> dict[tuple[int, ...], Path]:
    """The videos whose path names the camera, by episode, or by chunk and file."""
    short_name = re.escape(camera.rpartition(".")[2])
    names_camera = re.compile(rf"(?:^|[/._]){short_name}(?=/|_episode|\.\w+$)")
    files: dict[tuple[int, ...], Path] = {}
    for path in visible(root.glob("videos/**/*")):
        relative = path.relative_to(root).as_posix()
        if path.suffix.lower() not in CONTAINERS or not names_camera.search(relative):
            continue
        shared = re.search(r"chunk[-_]?(\d{1,9})/.*file[-_]?(\d{1,9})\.", relative)
        numbers = shared.groups() if shared else re.findall(r"\d{1,9}", names_camera.sub("", relative)[:-4])[-1:]
        files.setdefault(tuple(map(int, numbers)), path)
    return files


def _clip(path: Path, fields: Fields | None, fps: float) -> Clip:
    times = fields or {}
    return Clip(path, float(times.get("from_timestamp", 0.0)), fps, float(times.get("to_timestamp", "inf")))


def _believing_files(
    recording: Recording, camera: str, clips: Mapping[int, Clip], leads: Mapping[int, float]
) -> tuple[dict[int, Clip], list[Finding]]:
    """A file with exactly one frame for each row of its episodes can lie only one way, whatever the table says."""
    believed = dict(clips)
    if recording.origin == "twin":  # Its thousands of files were written with their table.
        return believed, []
    lengths = {episode.index: len(episode) for episode in recording.episodes}
    by_file = defaultdict(list)
    for index in sorted(clips, key=lambda index: clips[index].start):
        by_file[clips[index].path].append(index)
    moved = []
    for path, indices in by_file.items():
        header = header_of(path)
        if not header or header.frames != sum(lengths[index] for index in indices) or any(map(leads.get, indices)):
            continue
        if indices != sorted(indices) and not _are_apart([clips[index] for index in indices]):
            continue  # The table is too far off to give their order.
        first_frame = 0
        for index in indices:
            clip = clips[index]
            rate = clip.fps if abs(header.fps / clip.fps - 1) * header.frames < 0.5 else header.fps
            start, stop = first_frame / rate, (first_frame + lengths[index]) / rate
            cut_short = stop - clip.stop > 0.4 / rate
            if abs(clip.start - start) > 0.4 / rate or rate != clip.fps or cut_short:
                believed[index] = Clip(path, start, rate, stop)
                moved.append(index)
            first_frame += lengths[index]
    message = (
        f"The videos of {camera} in {episodes_text(moved)} do not lie at the times or the rate that meta/ declares. "
        "Their files hold one frame for each row, so frames were matched with rows in order."
    )
    return believed, [EpisodeFinding("video_offsets_repaired", "warning", message, tuple(moved))] if moved else []


def _are_apart(clips: list[Clip]) -> bool:
    return all(clip.stop < later.start + 2 / clip.fps for clip, later in itertools.pairwise(clips))


def _size(camera: str, feature: Mapping[str, Any], clips: Mapping[int, Clip]) -> tuple[tuple[int, int], list[Finding]]:
    """Width and height of the first video that opens; as declared, if none does."""
    try:
        shape = feature["shape"]
        height, width = map(int, shape[1:] if shape[0] <= 4 else shape[:2])
    except (LookupError, ValueError, TypeError, OverflowError):
        height = width = 0
    header = next(filter(None, (header_of(clip.path) for clip in clips.values())), None)
    if not header or header.size == (width, height):
        return (width, height), []
    message = (
        f"The videos of {camera} are {header.size[0]}x{header.size[1]}, and info.json declares {width}x{height}. "
        "The videos are believed."
    )
    return header.size, [Finding("size_mismatch", "warning", message)]
