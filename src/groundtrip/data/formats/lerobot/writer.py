"""Write LeRobot datasets an episode at a time, in constant memory."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.data.episode import ACTION, STATE, Episode, Recording
from groundtrip.data.formats.lerobot.layouts import FILES_PER_CHUNK, LAYOUTS, Layout
from groundtrip.data.formats.lerobot.meta import MARKED_FEATURE, ORIGIN_MARK
from groundtrip.data.formats.video import pixel_format
from groundtrip.errors import GroundtripError

Version = Literal["v3.0", "v2.1"]
QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
QUANTILE_SAMPLE = 20_000
SCALARS = ("timestamp", "frame_index", "episode_index", "index", "task_index")


@dataclass(frozen=True, eq=False)
class EpisodeWithVideo:
    """An episode with what its cameras saw. All mappings are by camera."""

    episode: Episode
    videos: Mapping[str, bytes]  # MP4 files.
    samples: Mapping[str, Array]  # Some of their pixels, for the statistics.
    masks: Mapping[str, bytes] = field(default_factory=dict)  # NPZ files.
    codec: str = "h264"


class _Statistics:
    """Exact moments and extremes of a feature; quantiles from an evenly thinned sample."""

    def __init__(self) -> None:
        self.count = 0
        self.stride = 1
        self.sampled = 0
        self.total: Any = 0.0
        self.squares: Any = 0.0
        self.low: Any = np.inf
        self.high: Any = -np.inf
        self.sample: list[Array] = []

    def add(self, values: Array) -> dict[str, list[float]]:
        """Take in one episode, and return that episode's own statistics."""
        values = values.reshape(len(values), -1).astype(float)
        self.sample.append(values[-self.count % self.stride :: self.stride].copy())
        self.sampled += len(self.sample[-1])
        if self.sampled > 2 * QUANTILE_SAMPLE:
            self.sample = [np.concatenate(self.sample)[::2].copy()]
            self.stride *= 2
            self.sampled = len(self.sample[0])
        episode = {"min": values.min(0), "max": values.max(0), "mean": values.mean(0), "std": values.std(0)}
        episode |= dict(zip(QUANTILES, np.quantile(values, list(QUANTILES.values()), axis=0), strict=True))
        self.count += len(values)
        self.total += len(values) * episode["mean"]
        self.squares += len(values) * (episode["mean"] ** 2 + episode["std"] ** 2)
        self.low = np.minimum(self.low, episode["min"])
        self.high = np.maximum(self.high, episode["max"])
        return {**{name: value.tolist() for name, value in episode.items()}, "count": [len(values)]}

    def summary(self) -> dict[str, Any]:
        mean = self.total / self.count
        std = np.sqrt(np.maximum(self.squares / self.count - mean**2, 0))
        quantiles = np.quantile(np.concatenate(self.sample), list(QUANTILES.values()), axis=0)
        moments = {"min": self.low, "max": self.high, "mean": mean, "std": std, "count": [self.count]}
        return {**moments, **dict(zip(QUANTILES, quantiles, strict=True))}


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
    names = {ACTION: like.names, STATE: like.names, **extra_names}
    statistics = {key: _Statistics() for key in (*names, *SCALARS)}
    fps = round(like.fps)
    frames = 0
    sources: list[int | None] = []
    tasks: dict[str, int] = {}
    layout = LAYOUTS[version](root)
    cameras = _Cameras(root, layout)
    with closing(layout):
        for number, given in enumerate(episodes):
            episode = given.episode if isinstance(given, EpisodeWithVideo) else given
            frame_numbers = np.arange(len(episode))
            task = episode.task or like.task
            vectors = {ACTION: episode.action, STATE: episode.state, **episode.extras}
            columns: dict[str, Array] = {key: vectors[key].astype(np.float32) for key in names} | {
                "timestamp": (frame_numbers / fps).astype(np.float32),
                "frame_index": frame_numbers,
                "episode_index": np.full_like(frame_numbers, number),
                "index": frames + frame_numbers,
                "task_index": np.full_like(frame_numbers, tasks.setdefault(task, len(tasks))),
            }
            episode_statistics = {key: statistics[key].add(values) for key, values in columns.items()}
            if isinstance(given, EpisodeWithVideo):
                episode_statistics |= cameras.add(number, given)
            if like.origin in ("twin", "mixed"):
                episode_statistics[MARKED_FEATURE][ORIGIN_MARK] = [int(number >= real_episodes)]
            table = pa.table({key: _column(values) for key, values in columns.items()})
            row = {"episode_index": number, "tasks": [task], "length": len(episode)}
            layout.add(table, row, episode_statistics, list(cameras.statistics), fps)
            frames += len(episode)
            sources.append(episode.source)

    features: dict[str, Any] = {
        key: {"dtype": "float32", "shape": [len(labels)], "names": labels} for key, labels in names.items()
    }
    for key in SCALARS:
        features[key] = {"dtype": "float32" if key == "timestamp" else "int64", "shape": [1], "names": None}
    info = {
        "codebase_version": version,
        "robot_type": like.robot_type,
        "total_episodes": len(sources),
        "total_frames": frames,
        "total_tasks": len(tasks),
        "chunks_size": FILES_PER_CHUNK,
        **layout.finish(list(tasks), len(sources), len(cameras.statistics)),
        "fps": fps,
        "splits": {"train": f"0:{len(sources)}"},
        "data_path": layout.DATA,
        "video_path": layout.VIDEO if cameras.statistics else None,
        "features": features | cameras.features(like.filmed, fps),
    }
    storage.write_json(root / "meta" / "info.json", info)
    storage.write_json(
        root / "meta" / "stats.json",
        {key: s.summary() for key, s in statistics.items()}
        | {key: _of_images(s.summary()) for key, s in cameras.statistics.items()},
    )
    return {"fps": like.fps, "units": like.units, "origin": like.origin, "sources": sources}


class _Cameras:
    """One video file for each episode and camera, so that workers can encode them apart."""

    def __init__(self, root: Path, layout: Layout) -> None:
        self._root = root
        self._layout = layout
        self._codec = ""
        self.statistics: dict[str, _Statistics] = {}

    def add(self, number: int, filmed: EpisodeWithVideo) -> dict[str, Any]:
        """Store an episode's videos, and return their statistics."""
        self._codec = filmed.codec
        episode_statistics = {}
        for camera, video in filmed.videos.items():
            if Path(camera).name != camera or camera == "..":
                raise GroundtripError(f"The camera {camera!r} cannot name a folder. Rename it in the dataset.")
            contents = {self._layout.video(camera, number): video}
            contents |= {f"masks/{camera}/episode_{number:06d}.npz": filmed.masks[camera]} if filmed.masks else {}
            for name, content in contents.items():
                (self._root / name).parent.mkdir(parents=True, exist_ok=True)
                (self._root / name).write_bytes(content)
            colors = filmed.samples[camera].reshape(-1, 3) / 255
            episode_statistics[camera] = _of_images(self.statistics.setdefault(camera, _Statistics()).add(colors))
        return episode_statistics

    def features(self, sizes: Mapping[str, tuple[int, int]], fps: int) -> dict[str, Any]:
        features = {}
        for camera in self.statistics:
            width, height = sizes[camera]
            details = {
                "height": height,
                "width": width,
                "codec": self._codec,
                "pix_fmt": pixel_format(width, height, self._codec),
                "fps": fps,
                "channels": 3,
            }
            info = {f"video.{name}": value for name, value in details.items()} | {
                "is_depth_map": False,
                "has_audio": False,
            }
            features[camera] = {
                "dtype": "video",
                "shape": [height, width, 3],
                "names": ["height", "width", "channels"],
                "info": info,
            }
        return features


def _of_images(statistics: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value if name == "count" else np.reshape(value, (3, 1, 1)).tolist() for name, value in statistics.items()
    }


def _column(values: Array) -> pa.Array:
    flat = pa.array(values.ravel())
    return flat if values.size == len(values) else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])
