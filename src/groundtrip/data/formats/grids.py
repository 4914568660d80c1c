"""The cells of a CSV file or a workbook, as text."""

import csv
import io
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from groundtrip.data.formats.sheet_words import number_in, ratio_in, score_in
from groundtrip.data.formats.tables import decoded
from groundtrip.errors import GroundtripError

MOST_BYTES = 50 * 2**20
MOST_ROWS = 200_000
MOST_COLUMNS = 500
MOST_LINES_IN_A_CELL = 200
SEPARATORS = ",;\t|"
WORKBOOKS = (".xlsx", ".xlsm")


def grids(path: Path) -> dict[str, list[list[list[str]]]]:
    """For each worksheet, its rows under each way of splitting them."""
    if not path.is_file() or path.stat().st_size > MOST_BYTES:
        raise GroundtripError(f"{path} is not a file of at most 50 MB. Pass a trial sheet as CSV or xlsx.")
    if path.suffix.lower() in WORKBOOKS:
        return {title: [rows] for title, rows in _worksheets(path)}
    lines = io.StringIO(decoded(path).removesuffix("\n") + "\n").readlines()
    if len(lines) > MOST_ROWS:
        raise _too_long(path)
    try:
        return {path.stem: [_bounded(path, _records(lines, separator)) for separator in SEPARATORS]}
    except csv.Error as error:
        raise GroundtripError(f"Cannot read {path}: {error}. Shorten that cell.") from error


def _records(lines: Sequence[str], separator: str) -> Iterator[list[str]]:
    """A quoted cell may span lines, but a stray quotation mark in a note must not swallow the rows below it."""
    start = 0
    while start < len(lines):
        record, length = _record_at(lines, start, separator)
        spans_lines = '"' in lines[start] and (length > 1 or record[-1].endswith("\n"))
        if spans_lines and _swallows_rows(lines[start : start + length], separator):
            record, length = _without_stray_quote(lines[start], separator), 1
        yield record
        start += length


def _record_at(lines: Sequence[str], start: int, separator: str) -> tuple[list[str], int]:
    """Its cells, and the number of lines that it takes."""
    if '"' not in lines[start]:
        return lines[start].split(separator) if lines[start] != "\n" else [], 1
    following = map(lines.__getitem__, range(start, min(start + MOST_LINES_IN_A_CELL, len(lines))))
    reader = csv.reader(following, delimiter=separator, skipinitialspace=True)
    return next(reader), reader.line_num


def _swallows_rows(lines: Sequence[str], separator: str) -> bool:
    """Whether the quotation is never properly closed, or has an outcome inside where its own row has one."""
    try:
        next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    row = _without_stray_quote(lines[0], separator)
    outcomes = [k for k, cell in enumerate(row) if _like_an_outcome(cell)]
    later_rows = (line.split(separator) for line in lines[1:])
    return bool(outcomes) and any(
        len(later) > max(*outcomes, 1) or len(later) == len(row) > 1
        for later in later_rows
        if all(k < len(later) and _like_an_outcome(later[k]) for k in outcomes)
    )


def _like_an_outcome(cell: str) -> bool:
    text = cell.strip().strip('"%')
    return number_in(text) is not None or ratio_in(text) is not None or score_in(text) is not None


def _without_stray_quote(line: str, separator: str) -> list[str]:
    """The open quotation holds the rest of the line, which is split as plain text."""
    *cells, rest = next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True))
    return [*cells, *rest.split(separator)]


def _worksheets(path: Path) -> Iterator[tuple[str, list[list[str]]]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > 4 * MOST_BYTES:
                raise ValueError("it unpacks to more than 200 MB")
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            yield sheet.title, _bounded(path, sheet.iter_rows(values_only=True))
    except (zipfile.BadZipFile, LookupError, ValueError, TypeError, SyntaxError, OSError) as error:
        raise GroundtripError(f"Cannot read {path}: {error}. Save it again, as xlsx or CSV.") from error


def _bounded(path: Path, rows: Iterator[Sequence[object]]) -> list[list[str]]:
    grid: list[list[str]] = []
    for row in rows:
        if len(grid) == MOST_ROWS:
            raise _too_long(path)
        grid.append(["" if cell is None else " ".join(str(cell).split()) for cell in row[:MOST_COLUMNS]])
    return grid


def _too_long(path: Path) -> GroundtripError:
    return GroundtripError(f"{path} passes the limit of {MOST_ROWS:,} rows. Give counts in place of single trials.")
