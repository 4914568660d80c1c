"""Where each version of LeRobot's format keeps rows, episode tables, tasks and videos."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

FILES_PER_CHUNK = 1000
FILE_MEGABYTES = 100
EPISODES_PER_FILE = 100  # One worker writes each file.
Row = Mapping[str, Any]


def made(root: Path, name: str) -> Path:
    """With its folders. A worker that is still busy does not bring back a `root` that was removed."""
    for folder in reversed(Path(name).parents[:-1]):
        (root / folder).mkdir(exist_ok=True)
    return root / name


class SharedFiles:
    """Version 3.0. Each part is one data file, and one table of its episodes."""

    DATA = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    VIDEO = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"

    def __init__(self, root: Path, part: int = 0, frames_before: int = 0) -> None:
        self.lines: dict[str, str] = {}
        self._root = root
        self._number = part
        self._frames = frames_before
        self._writer: pq.ParquetWriter | None = None
        self._rows: list[Row] = []

    def video(self, camera: str, number: int) -> str:
        return self.VIDEO.format(video_key=camera, **_place(number))

    def add(self, table: pa.Table, row: Row, statistics: Row, cameras: Sequence[str], fps: int) -> None:
        data = self.DATA.format(**_place(self._number))
        self._writer = self._writer or pq.ParquetWriter(made(self._root, data), table.schema, use_dictionary=False)
        self._writer.write_table(table)
        clip = {**_place(row["episode_index"]), "from_timestamp": 0.0, "to_timestamp": len(table) / fps}
        groups = {"data": _place(self._number), "meta/episodes": _place(self._number)}
        groups |= {f"videos/{camera}": clip for camera in cameras}
        groups |= {f"stats/{feature}": values for feature, values in statistics.items()}
        flattened = {f"{group}/{key}": value for group, values in groups.items() for key, value in values.items()}
        span = {"dataset_from_index": self._frames, "dataset_to_index": self._frames + len(table)}
        self._rows.append({**row, **span, **flattened})
        self._frames += len(table)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
            name = self.DATA.format(**_place(self._number)).replace("data", "meta/episodes")
            pq.write_table(pa.Table.from_pylist(self._rows), made(self._root, name))

    def finish(self, tasks: Sequence[str], episodes: int, cameras: int) -> Row:
        """Write the tasks, and return this version's own part of info.json."""
        types = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
        columns = [
            {"name": name, "field_name": name, "pandas_type": pandas, "numpy_type": numpy, "metadata": None}
            for name, (pandas, numpy) in types.items()
        ]
        # LeRobot reads the text from the pandas index, and without this returns a row number.
        metadata = {"pandas": json.dumps({"index_columns": ["task"], "column_indexes": [], "columns": columns})}
        table = pa.table({"task_index": list(range(len(tasks))), "task": list(tasks)}, metadata=metadata)
        pq.write_table(table, made(self._root, "meta/tasks.parquet"))
        return {"data_files_size_in_mb": FILE_MEGABYTES, "video_files_size_in_mb": 200}


def _place(number: int) -> dict[str, Any]:
    return dict(zip(("chunk_index", "file_index"), divmod(number, FILES_PER_CHUNK), strict=True))


class OwnFiles:
    """Version 2.1, which openpi reads: a file for each episode."""

    DATA = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    VIDEO = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"

    def __init__(self, root: Path, part: int = 0, frames_before: int = 0) -> None:
        self.lines: dict[str, str] = {}  # For the files that all parts share.
        self._root = root

    def video(self, camera: str, number: int) -> str:
        return self.VIDEO.format(video_key=camera, episode_chunk=number // FILES_PER_CHUNK, episode_index=number)

    def add(self, table: pa.Table, row: Row, statistics: Row, cameras: Sequence[str], fps: int) -> None:
        number = row["episode_index"]
        name = self.DATA.format(episode_chunk=number // FILES_PER_CHUNK, episode_index=number)
        pq.write_table(table, made(self._root, name))
        self._append("episodes", row)
        self._append("episodes_stats", {"episode_index": number, "stats": statistics})

    def close(self) -> None:
        """No file stays open."""

    def finish(self, tasks: Sequence[str], episodes: int, cameras: int) -> Row:
        lines = (json.dumps({"task_index": number, "task": task}) + "\n" for number, task in enumerate(tasks))
        made(self._root, "meta/tasks.jsonl").write_text("".join(lines), encoding="utf-8")
        return {"total_videos": episodes * cameras, "total_chunks": -(-episodes // FILES_PER_CHUNK)}

    def _append(self, name: str, row: Row) -> None:
        file = f"meta/{name}.jsonl"
        self.lines[file] = self.lines.get(file, "") + json.dumps(row) + "\n"


Layout = SharedFiles | OwnFiles
LAYOUTS: Mapping[str, type[Layout]] = {"v3.0": SharedFiles, "v2.1": OwnFiles}
