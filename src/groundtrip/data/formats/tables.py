"""Read CSV and parquet files as named columns."""

import csv
import io
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv
import pyarrow.parquet as pq

from groundtrip.arrays import Array
from groundtrip.data.episode import Finding
from groundtrip.data.formats.files import is_lfs_pointer, why_unreadable
from groundtrip.data.limits import MOST_CHANNELS, MOST_TEXT_BYTES, OverLimit, SizeBudget, check_size
from groundtrip.errors import GroundtripError

SUFFIXES = (".csv", ".tsv", ".parquet")
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
SEPARATORS = ",;\t|"
MOST_COLUMNS = 20 * MOST_CHANNELS
HEADER_LINES = 50  # A header is looked for within these.
SPREADSHEET_ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!")
BLANKS = (*pacsv.ConvertOptions().null_values, *SPREADSHEET_ERRORS, "None")
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,:eE+\- TZ]*")  # Or a time.


def decoded(path: Path) -> str:
    """A text file as editors and spreadsheets save it: UTF-8, UTF-16 or Windows' Latin."""
    import chardet

    raw = path.read_bytes()
    encoding = chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=ENCODINGS)["encoding"]
    try:
        return io.TextIOWrapper(io.BytesIO(raw), encoding or "").read()
    except (UnicodeError, LookupError) as error:
        raise GroundtripError(f"{path} is not a text file that can be read. Save it as CSV in UTF-8.") from error


class Table:
    """A file's columns. Only those that are asked for need to be numbers."""

    def __init__(self, path: Path, size_budget: SizeBudget | None = None) -> None:
        self.path = path
        self.findings: list[Finding] = []
        size_budget = size_budget or SizeBudget()
        if is_lfs_pointer(path):
            raise GroundtripError(why_unreadable(path, None))
        try:
            if path.suffix.lower() == ".parquet":
                table = _read_parquet(path, size_budget)
            else:
                table = _read_csv(path, size_budget, self.findings)
        except (pa.ArrowException, OSError, ValueError, csv.Error) as error:
            cause = " ".join(str(error).split())[:200]
            raise GroundtripError(f"Cannot read {path}: {cause}. Give every row the header's columns.") from error
        self._columns: dict[str, pa.ChunkedArray] = {}
        for name, column in zip((name.strip() for name in table.column_names), table.columns, strict=True):
            if name in self._columns and name:
                raise GroundtripError(f"{path} has two columns named {name!r}. Rename or remove one.")
            widths = pc.unique(pc.list_value_length(column)).drop_null().to_pylist() if _is_list(column.type) else []
            if len(widths) == 1 and 0 < widths[0] <= MOST_CHANNELS:
                self._columns |= {f"{name}.{k + 1}": pc.list_element(column, k) for k in range(widths[0])}
            else:
                self._columns[name] = column
        self.names = list(self._columns)
        self.rows = table.num_rows
        self.numeric = [name for name, column in self._columns.items() if _is_number(column.type)]

    def column(self, name: str) -> pa.ChunkedArray:
        return self._columns[name]

    def labels(self, name: str) -> Array:
        return np.array([str(value).strip() for value in self._columns[name].to_pylist()])

    def numbers(self, name: str, blanks: bool = False) -> Array:
        """With `blanks`, an empty cell is NaN. Otherwise it is refused."""
        column = self._columns[name]
        if pa.types.is_timestamp(column.type) and not column.null_count:
            stamps = column.to_numpy()
            return (stamps - stamps[0]) / np.timedelta64(1, "s")
        try:
            if pa.types.is_string(column.type):
                column = pc.utf8_trim_whitespace(column)
                column = pc.if_else(pc.equal(column, ""), None, column)
            values = column.cast(pa.float64(), safe=False).to_numpy()
        except pa.ArrowException as error:
            message = f"Column {name!r} of {self.path} holds text ({error}). Write plain numbers, like -1234.5."
            raise GroundtripError(message) from error
        finite = np.isfinite(values)
        if not blanks and not finite.all():
            raise GroundtripError(
                f"Column {name!r} of {self.path} has no number in data row {np.argmin(finite) + 1}. "
                "Fill or remove that row."
            )
        return values


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind))


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind) or pa.types.is_large_list(kind))


def _read_parquet(path: Path, size_budget: SizeBudget) -> pa.Table:
    with pq.ParquetFile(path) as file:
        size_budget.parquet(path, file)
        return file.read()


def _read_csv(path: Path, size_budget: SizeBudget, findings: list[Finding]) -> pa.Table:
    check_size(path, MOST_TEXT_BYTES)
    lines = [line for line in decoded(path).replace("−", "-").split("\n") if line.strip(f' "{SEPARATORS}')]
    if not lines:
        raise ValueError("it is empty")
    if max(map(lines[0].count, SEPARATORS)) > MOST_COLUMNS:
        raise OverLimit(f"{path} has more columns than the limit of {MOST_COLUMNS}. Keep the joints' columns.")
    header_line, separator = _header(lines[:HEADER_LINES])
    header = lines[header_line].lstrip("#% ")
    rows = [line for line in lines[header_line + 1 :] if line != lines[header_line] and not _is_comment(line)]
    size_budget.spend(path, len(rows) * (header.count(separator) + 1))

    def numbers_in(row: str) -> int:
        return sum(bool(NUMBER.fullmatch(cell)) for cell in _cells(row, separator))

    if len(rows) > 2 and not numbers_in(rows[0]) and numbers_in(rows[1]):  # A row of units.
        del rows[0]
    if len(rows) > 2 and numbers_in(rows[-1]) < min(numbers_in(rows[-2]), numbers_in(rows[0])):
        is_whole = len(_cells(rows[-1], separator)) == len(_cells(header, separator))
        if not is_whole or numbers_in(rows[-2]) >= 3:
            message = f"The last line of {path} is cut short or is no row, and is left out: {rows.pop()!r:.60}."
            findings.append(Finding("rows_left_out", "warning", message))
    point = "," if separator != "," and any("," in row for row in rows[:100]) else "."
    text = pa.BufferOutputStream()  # Arrow's threads may abort an exiting process if they hold Python's memory.
    text.write("\n".join([header, *rows, ""]).encode())
    return pacsv.read_csv(
        text.getvalue(),
        parse_options=pacsv.ParseOptions(delimiter=separator, newlines_in_values=True),
        convert_options=pacsv.ConvertOptions(decimal_point=point, null_values=BLANKS),
    )


def _is_comment(line: str) -> bool:
    return line.startswith("#") and not line.startswith(SPREADSHEET_ERRORS)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]


def _header(lines: list[str]) -> tuple[int, str]:
    """The line and the separator that give the most names, in as many cells as the rows below have."""
    scores = {}
    for separator in SEPARATORS:
        rows = [_cells(line, separator) for line in lines]
        usual_width = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
        for number, cells in enumerate(rows):
            names = {cell for cell in cells if cell and not NUMBER.fullmatch(cell)}
            fits = len(cells) == usual_width > 1 and 2 * len(names) >= len(cells)
            scores[number, separator] = (fits, len(names), not lines[number].startswith("#"))
    return max(scores, key=scores.__getitem__)


def as_cell(value: Any) -> Any:
    """Text that a spreadsheet would take for a formula gets an apostrophe."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
