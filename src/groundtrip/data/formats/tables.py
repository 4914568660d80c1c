"""Read CSV and parquet files as named columns."""

import csv
import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv
import pyarrow.parquet as pq

from groundtrip.arrays import Array
from groundtrip.data.limits import MOST_CHANNELS, MOST_TEXT_BYTES, SizeBudget, check_size
from groundtrip.errors import GroundtripError

SUFFIXES = (".csv", ".tsv", ".parquet")


def decoded(path: Path) -> str:
    """A text file as editors and spreadsheets save it: UTF-8, UTF-16 with a mark, or Windows' Latin."""
    raw = path.read_bytes()
    for encoding in ("utf-16",) if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else ("utf-8-sig", "cp1252"):
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise GroundtripError(f"{path} is not a text file. Save it as CSV in UTF-8.")


def delimited(text: str) -> tuple[str, str]:
    """The text from its header on, and its separator."""
    text = text.lstrip("\n")
    header, _, rest = text.partition("\n")
    if header.lower().startswith("sep=") and len(header) == 5:  # Excel's hint.
        return rest, header[4]
    return text, max(",;\t|", key=lambda mark: len(next(csv.reader([header], delimiter=mark), [])))


class Table:
    """A file's columns. Only those that are asked for need to be numbers."""

    def __init__(self, path: Path, size_budget: SizeBudget | None = None) -> None:
        self.path = path
        try:
            table = (_read_parquet if path.suffix.lower() == ".parquet" else _read_csv)(
                path, size_budget or SizeBudget()
            )
        except (pa.ArrowException, OSError, ValueError, csv.Error) as error:
            cause = " ".join(str(error).split())[:200]
            raise GroundtripError(f"Cannot read {path}: {cause}. Give every row the header's columns.") from error
        self._columns: dict[str, pa.ChunkedArray] = {}
        for name, column in zip((name.strip() for name in table.column_names), table.columns, strict=True):
            if name in self._columns and name:
                raise GroundtripError(f"{path} has two columns named {name!r}. Rename or remove one.")
            widths = pc.unique(pc.list_value_length(column)).to_pylist() if _is_list(column.type) else []
            if len(widths) == 1 and 0 < (widths[0] or 0) <= MOST_CHANNELS:
                self._columns |= {f"{name}.{k + 1}": pc.list_element(column, k) for k in range(widths[0])}
            else:
                self._columns[name] = column
        self.names, self.rows = list(self._columns), table.num_rows

    def labels(self, name: str) -> Array:
        return np.array([str(value).strip() for value in self._columns[name].to_pylist()])

    def numbers(self, name: str) -> Array:
        column = self._columns[name]
        if pa.types.is_timestamp(column.type) and not column.null_count:
            stamps = column.to_numpy()
            return (stamps - stamps[0]) / np.timedelta64(1, "s")
        try:
            if pa.types.is_string(column.type):
                column = pc.utf8_trim_whitespace(column)
            values = column.cast(pa.float64(), safe=False).to_numpy()
        except pa.ArrowException as error:
            raise GroundtripError(f"Column {name!r} of {self.path} holds text ({error}). Give numbers only.") from error
        if not (finite := np.isfinite(values)).all():
            raise GroundtripError(
                f"Column {name!r} of {self.path} has no number in data row {np.argmin(finite) + 1}. "
                "Fill or remove that row."
            )
        return values


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind) or pa.types.is_large_list(kind))


def _read_parquet(path: Path, size_budget: SizeBudget) -> pa.Table:
    with pq.ParquetFile(path) as file:
        size_budget.parquet(path, file)
        return file.read()


def _read_csv(path: Path, size_budget: SizeBudget) -> pa.Table:
    check_size(path, MOST_TEXT_BYTES)
    text, separator = delimited(decoded(path))
    size_budget.spend(path, text.count(separator) + text.count("\n"))
    if text.partition("\n")[0].count(separator) > 20 * MOST_CHANNELS:
        raise ValueError(f"it has more than {20 * MOST_CHANNELS} columns")
    text = "\n".join(line for line in text.split("\n") if line.strip(f" \t{separator}")) + "\n"
    point = "," if separator != "," and "," in text.partition("\n")[2][:5000] else "."
    return pacsv.read_csv(
        io.BytesIO(text.encode()),
        parse_options=pacsv.ParseOptions(delimiter=separator, newlines_in_values=True),
        convert_options=pacsv.ConvertOptions(decimal_point=point),
    )
