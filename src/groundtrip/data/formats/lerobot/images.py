"""Cameras whose pictures are stored in a LeRobot dataset's rows."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from groundtrip.arrays import Array
from groundtrip.data.episode import Clip, Recording
from groundtrip.data.formats.lerobot.rows import PLACE, DataFiles, Rows
from groundtrip.data.formats.pictures import decoded_picture
from groundtrip.data.formats.video import with_stored_camera

BATCH_ROWS = 16


@dataclass(frozen=True, eq=False)
class RowPictures:
    """Each cell holds a picture's bytes, or the path of its file within the dataset."""

    root: Path
    camera: str
    files: Sequence[Path]
    places: Array  # (T, 2): each frame's file and row.

    def pictures(self, frames: Sequence[int]) -> Iterator[Array]:
        for file, places in itertools.groupby(self.places[list(frames)].tolist(), key=lambda place: place[0]):
            rows = np.array([row for _, row in places])
            for ascending in np.split(rows, np.flatnonzero(np.diff(rows) < 0) + 1):
                for cell in self._cells(self.files[file], ascending.tolist()):
                    yield decoded_picture(self._content(cell), self.camera)

    def _cells(self, path: Path, rows: list[int]) -> Iterator[Any]:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            ends = np.cumsum([file.metadata.row_group(k).num_rows for k in range(file.num_row_groups)])
            first_group = int(np.searchsorted(ends, rows[0], side="right"))
            groups = list(range(first_group, file.num_row_groups))
            batches = file.iter_batches(BATCH_ROWS, groups, [self.camera])
            cells = (cell for batch in batches for cell in batch.column(0))
            wanted = set(rows)
            start = int(ends[first_group - 1]) if first_group else 0
            for row, cell in zip(range(start, rows[-1] + 1), cells, strict=False):
                if row in wanted:
                    yield cell.as_py()

    def _content(self, cell: Any) -> bytes:
        content = cell.get("bytes") or cell.get("path") if isinstance(cell, dict) else cell
        if isinstance(content, bytes):
            return content
        if not content or Path(content).anchor or ".." in Path(content).parts:
            raise ValueError("a row holds neither a picture nor a path within the dataset")
        return (self.root / content).read_bytes()


def with_images(recording: Recording, files: DataFiles, rows: Mapping[int, Rows]) -> Recording:
    """Add each camera that has no video and has pictures in the rows, whatever it is declared to be."""
    for camera, kind in files.columns.items():
        holds_pictures = pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0
        if camera in recording.filmed or not (holds_pictures or camera in recording.cameras):
            continue
        clips = {}
        for index, table in rows.items():
            store = RowPictures(Path(recording.path), camera, files.paths, table[PLACE])
            clips[index] = Clip(files.paths[table[PLACE][0, 0]], 0.0, recording.fps, store=store)
        recording = with_stored_camera(recording, camera, clips)
    return replace(recording, cameras=tuple(dict.fromkeys([*recording.cameras, *recording.filmed])))
