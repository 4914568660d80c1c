"""Write LeRobot datasets an episode at a time, in constant memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.data.episode import ACTION, STATE, Episode, Recording
from groundtrip.data.formats.lerobot import layouts
from groundtrip.data.formats.lerobot.meta import MARKED_FEATURE, ORIGIN_MARK
from groundtrip.data.formats.lerobot.statistics import Statistics
from groundtrip.data.formats.video import pixel_format
from groundtrip.errors import GroundtripError

Version = Literal["v3.0", "v2.1"]
SCALARS = ("timestamp", "frame_index", "episode_index", "index", "task_index")


@dataclass(frozen=True, eq=False)
class EpisodeWithVideo:
    """An episode with what its cameras saw. All mappings are by camera."""

    episode: Episode
    videos: Mapping[str, bytes]  # MP4 files.
    samples: Mapping[str, Array]  # Some of their pixels, for the statistics.
    masks: Mapping[str, bytes] = field(default_factory=dict)  # NPZ files.
    codec: str = "h264"


def write_lerobot(
    root: Path,
    episodes: Iterable[Episode | EpisodeWithVideo],
    like: Recording,
    extra_names: Mapping[str, Sequence[str]],
    version: Version = "v3.0",
    real_episodes: int = 0,
) -> dict[str, Any]:
    """Write `episodes`, renumbered from 0, with the names, rate and task of `like`.

    They must be in `like`'s units. In a mix, the first `real_episodes` are not marked as simulated.
    Returns what LeRobot has no place for, to go into our manifest.
    """
    root.mkdir(parents=True, exist_ok=True)
    writer = Writer(root, like, extra_names, version, real_episodes)

    def parts() -> Iterator[Written]:
        start, remaining = Start(), iter(episodes)
        for first in remaining:
            yield (part := writer.part(start, chain([first], islice(remaining, layouts.EPISODES_PER_FILE - 1))))
            start = part.end

    return writer.finish(parts())


@dataclass(frozen=True)
class Start:
    """How much of a dataset comes before one of its parts."""

    parts: int = 0
    episodes: int = 0
    frames: int = 0
    tasks: tuple[str, ...] = ()

    def after(self, tasks: Sequence[str], frames: int) -> "Start":
        """Past a part whose episodes have those tasks."""
        all_tasks = tuple(dict.fromkeys([*self.tasks, *tasks]))
        return Start(self.parts + 1, self.episodes + len(tasks), self.frames + frames, all_tasks)


@dataclass(frozen=True, eq=False)
class Written:
    """What the dataset's own metadata needs to know of a part."""

    end: Start
    sources: list[int | None]
    statistics: Mapping[str, Statistics]
    cameras: Mapping[str, Statistics]
    codec: str
    lines: Mapping[str, str]  # To append to files that all parts share.


@dataclass(frozen=True, eq=False)
class Writer:
    """Parts may be written in any order, by any process, and again."""

    root: Path
    like: Recording
    extra_names: Mapping[str, Sequence[str]]
    version: Version = "v3.0"
    real_episodes: int = 0

    @property
    def _names(self) -> dict[str, Sequence[str]]:
        return {ACTION: self.like.names, STATE: self.like.names, **self.extra_names}

    def part(self, start: Start, episodes: Iterable[Episode | EpisodeWithVideo]) -> Written:
        statistics = {key: Statistics(start.frames) for key in (*self._names, *SCALARS)}
        fps = round(self.like.fps)
        frames = start.frames
        sources: list[int | None] = []
        texts: list[str] = []
        tasks = {task: number for number, task in enumerate(start.tasks)}
        layout = layouts.LAYOUTS[self.version](self.root, start.parts, start.frames)
        cameras = _Cameras(self.root, layout, start.frames)
        with closing(layout):
            for number, given in enumerate(episodes, start.episodes):
                episode = given.episode if isinstance(given, EpisodeWithVideo) else given
                frame_numbers = np.arange(len(episode))
                task = episode.task or self.like.task
                vectors = {ACTION: episode.action, STATE: episode.state, **episode.extras}
                columns: dict[str, Array] = {key: vectors[key].astype(np.float32) for key in self._names} | {
                    "timestamp": (frame_numbers / fps).astype(np.float32),
                    "frame_index": frame_numbers,
                    "episode_index": np.full_like(frame_numbers, number),
                    "index": frames + frame_numbers,
                    "task_index": np.full_like(frame_numbers, tasks.setdefault(task, len(tasks))),
                }
                episode_statistics = {key: statistics[key].add(values) for key, values in columns.items()}
                if isinstance(given, EpisodeWithVideo):
                    episode_statistics |= cameras.add(number, given)
                if self.like.origin in ("twin", "mixed"):
                    episode_statistics[MARKED_FEATURE][ORIGIN_MARK] = [int(number >= self.real_episodes)]
                table = pa.table({key: _column(values) for key, values in columns.items()})
                row = {"episode_index": number, "tasks": [task], "length": len(episode)}
                layout.add(table, row, episode_statistics, list(cameras.statistics), fps)
                frames += len(episode)
                sources.append(episode.source)
                texts.append(task)
        end = start.after(texts, frames - start.frames)
        return Written(end, sources, statistics, cameras.statistics, cameras.codec, layout.lines)

    def finish(self, parts: Iterable[Written]) -> dict[str, Any]:
        """Write the metadata of the parts, which come in order. Returns what LeRobot has no place for."""
        like, end, codec = self.like, Start(), ""
        sources: list[int | None] = []
        statistics: dict[str, Statistics] = defaultdict(Statistics)
        cameras: dict[str, Statistics] = defaultdict(Statistics)
        for part in parts:
            end, codec = part.end, part.codec
            sources += part.sources
            for whole, own in ((statistics, part.statistics), (cameras, part.cameras)):
                for key, values in own.items():
                    whole[key].merge(values)
            for name, lines in part.lines.items():
                with layouts.made(self.root, name).open("a", encoding="utf-8") as file:
                    file.write(lines)

        layout, fps = layouts.LAYOUTS[self.version](self.root), round(like.fps)
        features: dict[str, Any] = {
            key: {"dtype": "float32", "shape": [len(labels)], "names": labels} for key, labels in self._names.items()
        }
        for key in SCALARS:
            features[key] = {"dtype": "float32" if key == "timestamp" else "int64", "shape": [1], "names": None}
        info = {
            "codebase_version": self.version,
            "robot_type": like.robot_type,
            "total_episodes": end.episodes,
            "total_frames": end.frames,
            "total_tasks": len(end.tasks),
            "chunks_size": layouts.FILES_PER_CHUNK,
            **layout.finish(end.tasks, end.episodes, len(cameras)),
            "fps": fps,
            "splits": {"train": f"0:{end.episodes}"},
            "data_path": layout.DATA,
            "video_path": layout.VIDEO if cameras else None,
            "features": features | {camera: _video_feature(like.filmed[camera], codec, fps) for camera in cameras},
        }
        storage.write_json(self.root / "meta" / "info.json", info)
        storage.write_json(
            self.root / "meta" / "stats.json",
            {key: s.summary() for key, s in statistics.items()}
            | {key: _of_images(s.summary()) for key, s in cameras.items()},
        )
        return {"fps": like.fps, "units": like.units, "origin": like.origin, "sources": sources}


class _Cameras:
    """One video file for each episode and camera, so that workers can encode them apart."""

    def __init__(self, root: Path, layout: layouts.Layout, frames_before: int) -> None:
        self._root = root
        self._layout = layout
        self._frames_before = frames_before
        self.codec = ""
        self.statistics: dict[str, Statistics] = {}

    def add(self, number: int, filmed: EpisodeWithVideo) -> dict[str, Any]:
        """Store an episode's videos, and return their statistics."""
        self.codec = filmed.codec
        episode_statistics = {}
        for camera, video in filmed.videos.items():
            if Path(camera).name != camera or camera == "..":
                raise GroundtripError(f"The camera {camera!r} cannot name a folder. Rename it in the dataset.")
            contents = {self._layout.video(camera, number): video}
            contents |= {f"masks/{camera}/episode_{number:06d}.npz": filmed.masks[camera]} if filmed.masks else {}
            for name, content in contents.items():
                layouts.made(self._root, name).write_bytes(content)
            colors = filmed.samples[camera].reshape(-1, 3) / 255
            statistics = self.statistics.setdefault(
                camera, Statistics(self._frames_before * len(colors) // len(filmed.episode))
            )
            episode_statistics[camera] = _of_images(statistics.add(colors))
        return episode_statistics


def _video_feature(size: tuple[int, int], codec: str, fps: int) -> dict[str, Any]:
    width, height = size
    details = {
        "height": height,
        "width": width,
        "codec": codec,
        "pix_fmt": pixel_format(width, height, codec),
        "fps": fps,
        "channels": 3,
    }
    info = {f"video.{name}": value for name, value in details.items()} | {"is_depth_map": False, "has_audio": False}
    return {"dtype": "video", "shape": [height, width, 3], "names": ["height", "width", "channels"], "info": info}


def _of_images(statistics: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value if name == "count" else np.reshape(value, (3, 1, 1)).tolist() for name, value in statistics.items()
    }


def _column(values: Array) -> pa.Array:
    flat = pa.array(values.ravel())
    return flat if values.size == len(values) else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])
