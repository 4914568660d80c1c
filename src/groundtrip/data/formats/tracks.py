"""Track tables: a `track` number and SI columns, in which a blank cell was not measured."""

import csv
import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.data.episode import episode_ranges, parse_episodes
from groundtrip.data.formats.logs import EPISODES, clock_of, has_clock
from groundtrip.data.formats.tables import SUFFIXES, Table, as_cell
from groundtrip.errors import GroundtripError

CLOCK = "t"
MARKER = b"groundtrip.tracks"
MOST_TRACKS = 10_000
_SEPARATORS = {".csv": ",", ".tsv": "\t"}

Columns = Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class Track:
    """One recorded motion of an object. Each column is (T,), with NaN where nothing was measured."""

    number: int
    columns: Columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, names: Sequence[str]) -> Array:
        """(T, len(names)). A column that it lacks is all NaN."""
        return np.column_stack([self.columns.get(name, np.full(len(self), np.nan)) for name in names])

    @property
    def times(self) -> Array:
        return self.columns[CLOCK] - self.columns[CLOCK][0]

    @property
    def digest(self) -> str:
        """The same for the same values, whatever the track's number and its clock."""
        values = np.nan_to_num(self[sorted(self.columns.keys() - {CLOCK})]).astype(np.float32)
        return hashlib.sha256(values.tobytes()).hexdigest()[:16]

    def at(self, names: Sequence[str], times: Array) -> Array:
        """Those columns at other times, across any gaps."""
        known = [(self.times[np.isfinite(column)], column[np.isfinite(column)]) for column in self[names].T]
        return np.column_stack([np.interp(times, when, values) for when, values in known])

    def filled(self, predicted: Columns) -> "Track":
        """With its blank cells taken from `predicted`."""
        own = {name: np.where(np.isnan(self[[name]][:, 0]), new, self[[name]][:, 0]) for name, new in predicted.items()}
        return Track(self.number, {**self.columns, **own})

    @property
    def markers(self) -> int:
        return 1 + max(
            (int(found[1]) for name in self.columns if (found := re.fullmatch(r"p(\d{1,4})\.[xyz]", name))), default=-1
        )


def marker_names(markers: Sequence[int]) -> list[str]:
    return [f"p{marker}.{axis}" for marker in markers for axis in "xyz"]


@dataclass(frozen=True, eq=False)
class TrackTable:
    """An object's tracks, as a table holds them."""

    table: Table
    tracks: Sequence[Track]
    rows: Sequence[Array]  # Each track's, in the file.

    @staticmethod
    def read(
        path: Path | str, episodes: str | None = None, time: str | None = None, fps: float | None = None
    ) -> "TrackTable":
        path = Path(path)
        if fps is not None and not 0 < fps < 1e6:
            raise GroundtripError(f"--fps is {fps:g}. Give the rows a second, like 100.")
        if path.suffix.lower() not in SUFFIXES or not path.is_file():
            raise GroundtripError(f"{path} is no table of tracks. Pass one CSV or parquet file.")
        table = Table(path)
        if not table.rows:
            raise GroundtripError(f"{path} has no rows. Record some tracks.")
        label = next((name for usual in ("track", *EPISODES) for name in table.names if name.lower() == usual), None)
        rows = _rows_by_track(table, label)
        if episodes and (lacking := set(parse_episodes(episodes)) - rows.keys()):
            raise GroundtripError(f"{path} has no track {min(lacking)}. Choose within {episode_ranges(rows):.200}.")
        rows = {number: rows[number] for number in parse_episodes(episodes)} if episodes else rows
        columns = {_plain(name): table.numbers(name, blanks=True) for name in table.names if _is_measured(name)}
        if not columns:
            raise GroundtripError(
                f"{path} has no column such as x, pusher.x, p0.x or tilt; its first are {table.names[:6]}. "
                "Rename them as in docs/objects.md."
            )
        if time or fps or has_clock(table):
            columns[CLOCK] = clock_of(table, time, fps)
        columns = {name: np.where(np.isfinite(values), values, np.nan) for name, values in columns.items()}
        tracks = [
            Track(number, {name: values[own] for name, values in columns.items()}) for number, own in rows.items()
        ]
        return TrackTable(table, tracks, list(rows.values()))

    def save(self, path: Path, tracks: Sequence[Track]) -> None:
        """The same rows and columns, with the values of these `tracks`. Columns that only they have come last."""
        rows = np.concatenate(self.rows)
        order = np.argsort(rows)
        measured = {
            name: np.concatenate([track.columns[name] for track in tracks])[order] for name in tracks[0].columns
        }
        measured.pop(CLOCK, None)
        columns = {name: measured.pop(_plain(name), None) for name in self.table.names}
        columns = {
            name: self.table.column(name).take(rows[order]) if own is None else own for name, own in columns.items()
        }
        with storage.new_file(path, MARKER) as staged:
            _write(pa.table(columns | measured), staged, path.suffix.lower())


def check_replaceable(path: Path) -> None:
    if path.suffix.lower() in _SEPARATORS and path.is_file() and path.stat().st_size:
        raise GroundtripError(
            f"{path} exists, and a text table does not show who wrote it. Delete it, or choose another --out."
        )
    storage.check_file(path, MARKER)


def _write(table: pa.Table, path: Path, suffix: str) -> None:
    if suffix not in _SEPARATORS:
        return pq.write_table(table.replace_schema_metadata({MARKER: b""}), path)
    with path.open("w", newline="", encoding="utf-8") as file:
        sheet = csv.writer(file, delimiter=_SEPARATORS[suffix])
        sheet.writerow(map(as_cell, table.column_names))
        sheet.writerows(map(as_cell, row) for row in zip(*table.to_pydict().values(), strict=True))


def _plain(name: str) -> str:
    """As a column is called here, whatever its case and separator."""
    return re.sub(r"[_ /]", ".", name.lower())


def _is_measured(name: str) -> bool:
    return bool(re.fullmatch(r"((p\d{1,4}|pusher|force)\.)?[xyz]|yaw|tilt|poured|q[wxyz]|[vw][xyz]", _plain(name)))


def _rows_by_track(table: Table, label: str | None) -> dict[int, Array]:
    """Tracks that are not named by whole numbers are numbered in their order."""
    labels = table.labels(label) if label else np.zeros(table.rows, int).astype(str)
    names = list(dict.fromkeys(labels.tolist()))
    if len(names) > MOST_TRACKS:
        raise GroundtripError(f"{table.path} has more than {MOST_TRACKS:,} tracks. Check its column {label}.")
    whole = [name.removesuffix(".0") for name in names]
    numbers = map(int, whole) if all(name.isdecimal() and len(name) < 8 for name in whole) else range(len(names))
    return {number: np.flatnonzero(labels == name) for number, name in zip(numbers, names, strict=True)}
