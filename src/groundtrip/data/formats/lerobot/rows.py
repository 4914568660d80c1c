"""The rows under a LeRobot dataset's data/, by episode."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from groundtrip.arrays import Array
from groundtrip.data.episode import Finding
from groundtrip.data.formats.files import visible, why_unreadable
from groundtrip.data.limits import MOST_FEATURE_WIDTH, SizeBudget, parquet_size
from groundtrip.errors import GroundtripError

EPISODE, FRAME, CLOCK, TASK = "episode_index", "frame_index", "timestamp", "task_index"
BOOKKEEPING = (EPISODE, FRAME, CLOCK, TASK, "index")
PLACE = "/place"  # Not in the file: each row's file number, and its row number there.
UNFINISHED = "Copy or download it again. If the recorder was stopped while writing it, only the other files count"
Rows = dict[str, Array]  # (T, K) by column.


@dataclass
class DataFiles:
    """The files that could be opened, and what their footers say."""

    paths: list[Path] = field(default_factory=list)
    strays: set[Path] = field(default_factory=set)  # Not named as the template names files.
    columns: dict[str, pa.DataType] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def damaged(self, path: Path, error: Exception) -> None:
        if path in self.strays:
            self.findings.append(Finding("stray_file", "warning", f"{path} is no part of the dataset. Remove it."))
        else:
            self.findings.append(Finding("damaged_file", "error", why_unreadable(path, error, UNFINISHED)))

    @property
    def numeric(self) -> list[str]:
        return [name for name, kind in self.columns.items() if _is_numeric(kind) and name not in BOOKKEEPING]


def data_files(root: Path, template: Any) -> DataFiles:
    """Those that the template names come first. If it names none, any parquet file under data/ counts."""
    parts = re.split(r"(?:\{[^}]*\}|\*)+", str(template)[:300].replace("\\", "/"))
    pattern = Path("*".join(parts))
    if not pattern.parts or pattern.anchor or ".." in pattern.parts or not str(pattern).isprintable():
        raise GroundtripError(f"The data_path {template!r:.100} leaves {root}. Correct it in meta/info.json.")
    files = DataFiles()
    paths = visible(root.glob(str(pattern)))
    if not paths:
        paths = visible(root.glob("data/**/*.parquet"))
        if paths:
            message = f"No file fits the data_path {template!r:.100}, so the parquet files under data/ were read."
            files.findings.append(Finding("template_unfit", "warning", message))
    exact = re.compile(r"\d+".join(map(re.escape, parts)))
    named = [path for path in paths if exact.fullmatch(path.relative_to(root).as_posix())]
    files.strays = set(paths) - set(named) if named else set()
    for path in sorted(paths, key=files.strays.__contains__):
        try:
            files.columns = {column.name: column.type for column in pq.read_schema(path)} | files.columns
            files.paths.append(path)
        except (pa.ArrowException, OSError, ValueError) as error:
            files.damaged(path, error)
    return files


def read_rows(files: DataFiles, needed: Sequence[str], optional: Sequence[str]) -> dict[int, list[Rows]]:
    """Each episode's rows, from every file that holds some. `optional` columns are read as far as the limits allow."""
    optional = _affordable(files, needed, optional)
    parts: dict[int, list[Rows]] = defaultdict(list)
    for number, path in enumerate(files.paths):
        try:
            episodes = _file_rows(path, number, needed, optional)
        except (pa.ArrowException, OSError, ValueError) as error:
            files.damaged(path, error)
            continue
        if path in files.strays and set(episodes) & set(parts):
            message = f"{path} repeats episodes that other files hold, and those were read instead. Remove it."
            files.findings.append(Finding("stray_file", "warning", message))
            episodes = {index: rows for index, rows in episodes.items() if index not in parts}
        for index, rows in episodes.items():
            parts[index].append(rows)
    return parts


def _affordable(files: DataFiles, needed: Sequence[str], optional: Sequence[str]) -> list[str]:
    """Refuse a recording past the limits from its footers alone, and choose the optional columns that still fit."""
    budget = SizeBudget()
    values = dict.fromkeys(optional, 0)
    rows = 0
    for path in files.paths:
        with pq.ParquetFile(path) as file:
            budget.parquet(path, file, [EPISODE, FRAME, CLOCK, TASK, *needed])
            rows += file.metadata.num_rows
            for name in optional:
                values[name] += parquet_size(file, [name])[0]
    too_large = [
        name
        for name in sorted(optional, key=values.__getitem__)
        if values[name] > MOST_FEATURE_WIDTH * rows or not budget.afford(values[name])
    ]
    if too_large:
        message = f"{', '.join(too_large)}: too large to keep in memory, so left out. The joints do not need them."
        files.findings.append(Finding("features_left_out", "info", message))
    return [name for name in optional if name not in too_large]


def _file_rows(path: Path, number: int, needed: Sequence[str], optional: Sequence[str]) -> dict[int, Rows]:
    with pq.ParquetFile(path) as file:
        present = file.schema_arrow.names
        if missing := [name for name in (EPISODE, *needed) if name not in present]:
            raise ValueError(f"it has no column {missing[0]!r}")
        wanted = [name for name in dict.fromkeys((EPISODE, FRAME, CLOCK, TASK, *needed, *optional)) if name in present]
        table = file.read(columns=wanted)
    if not table.num_rows:
        return {}
    columns = {name: matrix(table[name]) for name in wanted}
    if empty := [name for name in (EPISODE, *needed) if not columns[name].size]:
        raise ValueError(f"its column {empty[0]!r} is empty")
    columns = {name: values for name, values in columns.items() if values.size}
    row_numbers = np.arange(table.num_rows)
    unknown = np.full((table.num_rows, 1), np.nan)
    columns = {FRAME: row_numbers[:, None], CLOCK: unknown, TASK: unknown} | columns
    columns[PLACE] = np.column_stack([np.full(table.num_rows, number), row_numbers]).astype(np.int32)
    owners = _owners(columns.pop(EPISODE)[:, 0], columns[FRAME][:, 0])
    order = np.argsort(owners, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
    return {int(owners[rows[0]]): {name: values[rows] for name, values in columns.items()} for rows in groups}


def _owners(episodes: Array, frames: Array) -> Array:
    """Each row's episode. A row that states none goes with the row before it, or after it if it is a first frame."""
    stated = np.flatnonzero(np.isfinite(episodes))
    if len(stated) < 0.9 * len(episodes):
        raise ValueError("many rows belong to no episode")
    blank = np.flatnonzero(~np.isfinite(episodes))
    neighbors = np.searchsorted(stated, blank) - (frames[blank] != 0)
    owners = episodes.copy()
    owners[blank] = episodes[stated[neighbors.clip(0, len(stated) - 1)]]
    return owners


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind) or pa.types.is_large_list(kind))


def _is_numeric(kind: pa.DataType) -> bool:
    while _is_list(kind):
        kind = kind.value_type
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind))


def matrix(column: pa.ChunkedArray) -> Array:
    """A column of numbers or of lists, as (rows, width) floats. Nulls, and lists of an unusual length, become NaN."""
    if not _is_list(column.type):
        return column.cast(pa.float64(), safe=False).to_numpy()[:, None]
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    if not lengths.any():
        return np.empty((len(column), 0))
    usual = lengths == np.bincount(lengths[lengths > 0]).argmax()
    elements = matrix(pc.list_flatten(column if usual.all() else column.filter(usual)))
    values = elements.reshape(usual.sum(), elements.size // usual.sum())
    if usual.all():
        return values
    padded = np.full((len(column), values.shape[1]), np.nan)
    padded[usual] = values
    return padded


def usual_widths(parts: Mapping[int, list[Rows]]) -> dict[str, int]:
    """Of each column, in most of the rows that have it."""
    widths: dict[str, list[int]] = defaultdict(list)
    for part in (part for episode_parts in parts.values() for part in episode_parts):
        for name, values in part.items():
            widths[name].append(values.shape[1])
    return {name: max(dict.fromkeys(seen), key=seen.count) for name, seen in widths.items()}


def joined(parts: list[Rows], widths: Mapping[str, int], needed: Sequence[str]) -> Rows:
    """An episode's rows in order, each once. Raises ValueError, with the reason, if they make no whole episode."""

    def column(part: Rows, name: str) -> Array:
        if name in part and part[name].shape[1] == widths[name]:
            return part[name]
        if name in needed:
            raise ValueError("it has another number of channels")
        return np.full((len(part[FRAME]), widths[name]), np.nan)

    rows = {name: np.concatenate([column(part, name) for part in parts]) for name in widths}
    frames = _counted(rows[FRAME][:, 0])
    _, firsts, first_of = np.unique(frames, return_index=True, return_inverse=True)
    if len(firsts) < 2:
        raise ValueError("it has a single frame")
    if (np.diff(frames[firsts]) != 1).any():
        raise ValueError("frames are missing")
    if len(firsts) < len(frames):
        for name in needed:
            if not np.array_equal(rows[name], rows[name][firsts][first_of], equal_nan=True):
                raise ValueError("it holds two different takes under one number")
    return {name: values[firsts] for name, values in rows.items()}


def _counted(frames: Array) -> Array:
    """Frame numbers, with blank ones counted on from their neighbors."""
    stated = np.isfinite(frames)
    positions = np.arange(len(frames))
    if not stated.any():
        return positions
    return positions + np.interp(positions, positions[stated], (frames - positions)[stated])
