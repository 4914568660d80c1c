"""Write LeRobot v3.0 datasets an episode at a time, in constant memory."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.data.episode import ACTION, STATE, Episode, Recording
from groundtrip.data.video import pixel_format

DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
FILES_PER_CHUNK = 1000
FILE_MEGABYTES = 100
EPISODES_PER_FILE = 500  # Parquet keeps a file's footer in memory, and it grows with each episode.
QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
QUANTILE_SAMPLE = 20_000
SCALARS = ("timestamp", "frame_index", "episode_index", "index", "task_index")


@dataclass(frozen=True, eq=False)
class Filmed:
    """An episode with what its cameras saw. All mappings are by camera."""

    episode: Episode
    videos: Mapping[str, bytes]  # MP4 files.
    samples: Mapping[str, Array]  # Some of their pixels, for the statistics.
    masks: Mapping[str, bytes] = field(default_factory=dict)  # NPZ files.
    codec: str = "h264"


class _Statistics:
    """Exact moments and extremes of a feature; quantiles from an evenly thinned sample."""

    def __init__(self) -> None:
        self.count, self.stride, self.sampled = 0, 1, 0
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
            self.stride, self.sampled = 2 * self.stride, len(self.sample[0])
        own = {"min": values.min(0), "max": values.max(0), "mean": values.mean(0), "std": values.std(0)}
        self.count += len(values)
        self.total += len(values) * own["mean"]
        self.squares += len(values) * (own["mean"] ** 2 + own["std"] ** 2)
        self.low, self.high = np.minimum(self.low, own["min"]), np.maximum(self.high, own["max"])
        return {**{name: value.tolist() for name, value in own.items()}, "count": [len(values)]}

    def summary(self) -> dict[str, Any]:
        mean = self.total / self.count
        std = np.sqrt(np.maximum(self.squares / self.count - mean**2, 0))
        quantiles = np.quantile(np.concatenate(self.sample), list(QUANTILES.values()), axis=0)
        moments = {"min": self.low, "max": self.high, "mean": mean, "std": std, "count": [self.count]}
        return {**moments, **dict(zip(QUANTILES, quantiles, strict=True))}


def write_lerobot(
    root: Path, episodes: Iterable[Episode | Filmed], like: Recording, extra_names: Mapping[str, Sequence[str]]
) -> dict[str, Any]:
    """Write `episodes`, renumbered from 0, with the names, rate and task of `like`.

    They must be in `like`'s units. Returns what LeRobot has no place for, to go into our manifest.
    """
    names = {ACTION: like.names, STATE: like.names, **extra_names}
    statistics = {key: _Statistics() for key in (*names, *SCALARS)}
    fps = round(like.fps)
    sources: list[int | None] = []
    frames = 0
    files, cameras = _Files(root), _Cameras(root)
    try:
        for number, given in enumerate(episodes):
            episode = given.episode if isinstance(given, Filmed) else given
            count = np.arange(len(episode))
            vectors = {ACTION: episode.action, STATE: episode.state, **episode.extras}
            columns: dict[str, Array] = {key: vectors[key].astype(np.float32) for key in names} | {
                "timestamp": (count / fps).astype(np.float32),
                "frame_index": count,
                "episode_index": np.full_like(count, number),
                "index": frames + count,
                "task_index": np.zeros_like(count),
            }
            row = {"episode_index": number, "tasks": [like.task], "length": len(episode)}
            row |= {"dataset_from_index": frames, "dataset_to_index": frames + len(episode)}
            for key, values in columns.items():
                row |= {f"stats/{key}/{name}": value for name, value in statistics[key].add(values).items()}
            if isinstance(given, Filmed):
                row |= cameras.add(number, given, len(episode) / fps)
            files.add(pa.table({key: _column(values) for key, values in columns.items()}), row)
            frames += len(episode)
            sources.append(episode.source)
    finally:
        files.close()

    features: dict[str, Any] = {
        key: {"dtype": "float32", "shape": [len(labels)], "names": labels} for key, labels in names.items()
    }
    for key in SCALARS:
        features[key] = {"dtype": "float32" if key == "timestamp" else "int64", "shape": [1], "names": None}
    info = {
        "codebase_version": "v3.0",
        "robot_type": like.robot_type,
        "total_episodes": len(sources),
        "total_frames": frames,
        "total_tasks": 1,
        "chunks_size": FILES_PER_CHUNK,
        "data_files_size_in_mb": FILE_MEGABYTES,
        "video_files_size_in_mb": 200,
        "fps": fps,
        "splits": {"train": f"0:{len(sources)}"},
        "data_path": DATA_PATH,
        "video_path": VIDEO_PATH if cameras.statistics else None,
        "features": features | cameras.features(like.filmed, fps),
    }
    storage.write_json(root / "meta" / "info.json", info)
    storage.write_json(
        root / "meta" / "stats.json",
        {key: s.summary() for key, s in statistics.items()}
        | {key: _of_images(s.summary()) for key, s in cameras.statistics.items()},
    )
    _write_tasks(root / "meta" / "tasks.parquet", like.task)
    return {"fps": like.fps, "units": like.units, "origin": like.origin, "sources": sources}


class _Files:
    """Data files and their episode tables, which roll over together."""

    def __init__(self, root: Path) -> None:
        self.root, self.number, self.bytes = root, 0, 0
        self.writer: pq.ParquetWriter | None = None
        self.rows: list[dict[str, Any]] = []

    def add(self, table: pa.Table, row: dict[str, Any]) -> None:
        if self.writer is None:
            self.writer = pq.ParquetWriter(self._path("data"), table.schema, use_dictionary=False)
        self.writer.write_table(table)
        chunk, file = divmod(self.number, FILES_PER_CHUNK)
        for folder in ("data", "meta/episodes"):
            row = {**row, f"{folder}/chunk_index": chunk, f"{folder}/file_index": file}
        self.rows.append(row)
        self.bytes += table.nbytes
        if self.bytes > FILE_MEGABYTES * 2**20 or len(self.rows) == EPISODES_PER_FILE:
            self.close()

    def close(self) -> None:
        if self.writer is not None:
            self.writer.close()
            pq.write_table(pa.Table.from_pylist(self.rows), self._path("meta/episodes"))
            self.writer, self.rows, self.bytes, self.number = None, [], 0, self.number + 1

    def _path(self, folder: str) -> Path:
        chunk, file = divmod(self.number, FILES_PER_CHUNK)
        path = self.root / folder / f"chunk-{chunk:03d}" / f"file-{file:03d}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


class _Cameras:
    """One video file for each episode and camera, so that workers can encode them apart."""

    def __init__(self, root: Path) -> None:
        self._root, self._codec = root, ""
        self.statistics: dict[str, _Statistics] = {}

    def add(self, number: int, filmed: Filmed, seconds: float) -> dict[str, Any]:
        """Store an episode's videos, and return its columns for the episode table."""
        (chunk, file), self._codec = divmod(number, FILES_PER_CHUNK), filmed.codec
        row: dict[str, Any] = {}
        for camera, video in filmed.videos.items():
            contents = {VIDEO_PATH.format(video_key=camera, chunk_index=chunk, file_index=file): video}
            contents |= {f"masks/{camera}/episode_{number:06d}.npz": filmed.masks[camera]} if filmed.masks else {}
            for name, content in contents.items():
                (self._root / name).parent.mkdir(parents=True, exist_ok=True)
                (self._root / name).write_bytes(content)
            place = {"chunk_index": chunk, "file_index": file, "from_timestamp": 0.0, "to_timestamp": seconds}
            own = self.statistics.setdefault(camera, _Statistics()).add(filmed.samples[camera].reshape(-1, 3) / 255)
            row |= {f"videos/{camera}/{name}": value for name, value in place.items()}
            row |= {f"stats/{camera}/{name}": value for name, value in _of_images(own).items()}
        return row

    def features(self, sizes: Mapping[str, tuple[int, int]], fps: int) -> dict[str, Any]:
        found = {}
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
            found[camera] = {
                "dtype": "video",
                "shape": [height, width, 3],
                "names": ["height", "width", "channels"],
                "info": info,
            }
        return found


def _of_images(statistics: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value if name == "count" else np.reshape(value, (3, 1, 1)).tolist() for name, value in statistics.items()
    }


def _column(values: Array) -> pa.Array:
    flat = pa.array(values.ravel())
    return flat if values.size == len(values) else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def _write_tasks(path: Path, task: str) -> None:
    """LeRobot reads the text from the pandas index, and without this metadata returns a row number."""
    types = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
    columns = [
        {"name": name, "field_name": name, "pandas_type": pandas, "numpy_type": numpy, "metadata": None}
        for name, (pandas, numpy) in types.items()
    ]
    metadata = {"index_columns": ["task"], "column_indexes": [], "columns": columns}
    table = pa.table({"task_index": [0], "task": [task]})
    pq.write_table(table.replace_schema_metadata({"pandas": json.dumps(metadata)}), path)
