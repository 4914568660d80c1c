"""A robot session's sheet. It is the user's as much as ours, so rows are added to it and nothing in it is changed."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.data.formats.grids import SEPARATORS, WORKBOOKS, grids
from groundtrip.data.formats.sheet_words import score_in, simple
from groundtrip.data.formats.tables import as_cell, decoded
from groundtrip.errors import GroundtripError

NEEDED = ("policy", "scenario", "success")
Row = Mapping[str, Any]


class SessionSheet:
    """The sheet as it is now, whatever a spreadsheet has done to its separator, its order and its columns."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() in WORKBOOKS:
            raise GroundtripError(f"A session's sheet is a CSV file. Pass --out {path.with_suffix('.csv')}.")
        self._path = path
        self._text = ""
        self._separator = ","
        self._header: list[str] = []
        self._outcomes: dict[tuple[str, str], str] = {}  # The success cell, by policy and scenario.
        if path.exists() and path.stat().st_size:
            self._read()

    def _read(self) -> None:
        self._text = decoded(self._path).rstrip("\n") + "\n"
        [splits] = grids(self._path).values()
        for separator, rows in zip(SEPARATORS, splits, strict=False):
            for number, header in enumerate([simple(cell) for cell in row] for row in rows[:30]):
                if set(NEEDED) <= set(header):
                    self._separator = separator
                    self._header = header
                    self._read_outcomes(rows[number + 1 :])
                    return
        raise GroundtripError(
            f"{self._path} is not this session's sheet: it lacks one of the columns {', '.join(NEEDED)}. "
            "Restore their names, or move the file, and it is written afresh."
        )

    def _read_outcomes(self, rows: Sequence[list[str]]) -> None:
        for row in rows:
            cells = row + [""] * len(self._header)
            policy, scenario, success = (cells[self._header.index(name)] for name in NEEDED)
            if policy and re.fullmatch(r"\d+([.,]0+)?", scenario):
                self._outcomes[_trial_key(policy, scenario)] = success

    def has(self, policy: str, scenario: int) -> bool:
        return _trial_key(policy, scenario) in self._outcomes

    def corrected(self, row: Row) -> Row:
        """A stored trial, with the outcome that the sheet now gives it."""
        cell = self._outcomes.get(_trial_key(row["policy"], row["scenario"]))
        if not cell:
            return row
        success = score_in(cell)
        if success not in (0, 1):
            raise GroundtripError(
                f"{self._path} gives the success of scenario {row['scenario']} as {cell!r}. Write 1 or 0."
            )
        if success == row["success"]:
            return row
        return {**row, "success": int(success), "score": None, "failure": "" if success else "failed"}

    def add(self, rows: Sequence[Row]) -> None:
        """Append the trials that it lacks, under its own columns."""
        missing = [row for row in rows if not self.has(row["policy"], row["scenario"])]
        if not missing:
            return
        lines = io.StringIO()
        writer = csv.writer(lines, delimiter=self._separator, lineterminator="\n")
        header = self._header or [simple(name) for name in missing[0]]
        if not self._header:
            writer.writerow(missing[0])
        for row in missing:
            cells = {simple(name): self._cell(value) for name, value in row.items()}
            writer.writerow(cells.pop(name, "") for name in header)
        text = self._text + lines.getvalue()
        storage.write_text(self._path, text if text.isascii() else "\ufeff" + text)  # Excel needs the mark.

    def _cell(self, value: Any) -> Any:
        decimal_commas = self._separator == ";" and re.search(r";\d+,\d+;", self._text)
        return str(value).replace(".", ",") if isinstance(value, float) and decimal_commas else as_cell(value)


def _trial_key(policy: str, scenario: Any) -> tuple[str, str]:
    """A spreadsheet saves a checkpoint named 005000 as 5000."""
    name = " ".join(policy.removeprefix("'").split())
    return str(int(name)) if name.isdecimal() else name, str(int(float(str(scenario).replace(",", "."))))
