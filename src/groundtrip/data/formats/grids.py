"""The cells of a CSV file or a workbook, as text."""

import csv
import io
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from groundtrip.data.formats.tables import decoded
from groundtrip.errors import GroundtripError

MOST_BYTES, MOST_ROWS, MOST_COLUMNS = 50 * 2**20, 200_000, 500


def grids(path: Path) -> dict[str, list[list[list[str]]]]:
    """For each worksheet, its rows under each way of splitting them."""
    if not path.is_file() or path.stat().st_size > MOST_BYTES:
        raise GroundtripError(f"{path} is not a file of at most 50 MB. Pass a trial sheet as CSV or xlsx.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return {title: [rows] for title, rows in _worksheets(path)}
    text, options = decoded(path), []
    for separator in ",;\t|":
        try:
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            options.append(_bounded(path, reader))
        except csv.Error as error:
            raise GroundtripError(f"Cannot read {path}: {error}. Close every quotation mark.") from error
    return {path.stem: options}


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
    found: list[list[str]] = []
    for row in rows:
        if len(found) == MOST_ROWS:
            raise GroundtripError(f"{path} has more than {MOST_ROWS} rows. Give counts in place of single trials.")
        found.append(["" if cell is None else " ".join(str(cell).split()) for cell in row[:MOST_COLUMNS]])
    return found
