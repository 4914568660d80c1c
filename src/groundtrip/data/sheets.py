"""Read trial sheets as people keep them: a row for each trial, or counts, in CSV or xlsx."""

import csv
import io
import itertools
import re
import unicodedata
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from groundtrip.data.episode import Finding
from groundtrip.data.tables import decoded
from groundtrip.errors import GroundtripError

MOST_BYTES, MOST_ROWS, MOST_COLUMNS = 50 * 2**20, 200_000, 500
HEADERS = {
    "success": "successes success succeeded successful nsuccess nsuccesses numsuccess numsuccesses "
    "successcount issuccess realsuccess successrate succes reussi reussite reussites erfolg erfolge "
    "exito exitos passed pass wins outcome result resultat ergebnis resultado ok status",
    "trials": "trials ntrials numtrials totaltrials attempts total n episodes rollouts runs essais versuche intentos",
    "failures": "failures fails nfailures echecs",
    "policy": "policy policyname model checkpoint method agent algorithm politique modele modell modelo",
    "scenario": "scenario scenarioid scene seed initialcondition initialstate",
    "score": "score partialscore partial partialcredit scorepartiel progress",
    "slice": "slice condition split",
    "task": "task tache",
    "sim": "simsuccess simsuccessrate",
    "evidence": "evidence",
}
YES = (
    "1 true t yes y success successful succeeded succes s pass passed ok oui vrai reussi reussite ja wahr erfolg "
    "si exito ✓ ✔ ✅"
)
NO = (
    "0 false f no n failure fail failed unsuccessful ko nok timeout non faux echec rate nein falsch fehler fallo ✗ ✘ ❌"
)
TOTALS = ("total", "totals", "sum", "overall", "all", "average", "mean", "subtotal", "grandtotal", "summe", "gesamt")


@dataclass(frozen=True)
class SheetColumns:
    """Which columns are which, where their names do not tell."""

    policy: str | None = None
    success: str | None = None  # Several, joined by commas, are each one policy's.
    trials: str | None = None
    scenario: str | None = None
    score: str | None = None
    slice: str | None = None


@dataclass(frozen=True)
class Tally:
    """One trial, or several counted together."""

    policy: str
    successes: int
    trials: int = 1
    slice: str = ""
    scenario: str | None = None
    evidence: str = "real"  # Or "stand-in", or "twin" for any simulator of the rig.
    task: str = ""
    score: float | None = None
    rate: float | None = None  # As the sheet states it, where it gives no count.
    failure: str | None = None


@dataclass
class Sheets:
    tallies: list[Tally] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def simple(text: str) -> str:
    """Lower case, without accents, spaces or punctuation."""
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if unicodedata.category(c)[0] in "LNS")


def read_sheet(path: Path, columns: SheetColumns) -> Sheets:
    if not path.is_file() or path.stat().st_size > MOST_BYTES:
        raise GroundtripError(f"{path} is not a file of at most 50 MB. Pass a trial sheet as CSV or xlsx.")
    found, readable = Sheets(), []
    for title, options in _grids(path).items():
        headed = [(k, rows) for rows in options for k, row in enumerate(rows[:30]) if _is_header(row, columns)]
        if headed:  # The separator that gives the most columns, and under it the first of the fullest headers.
            first, rows = max(headed, key=lambda one: sum(map(bool, one[1][one[0]])))
            readable.append((title, rows, first))
        elif any(options[0]):
            found.findings.append(Finding("sheet_skipped", "warning", f"{title!r} in {path} has no success column."))
    if not readable:
        raise GroundtripError(f"{path} has no column {columns.success or 'of successes'}. Name it with --success.")
    for title, rows, first in readable:
        where, name = (f"{path}, sheet {title}", title) if len(readable) > 1 else (str(path), path.stem)
        _Sheet(where, name, rows[first], columns, found).read(rows[first + 1 :], first + 2)
    if not found.tallies:
        raise GroundtripError(f"{path} holds no scored trial. Fill in its rows.")
    return found


def _grids(path: Path) -> dict[str, list[list[list[str]]]]:
    """For each worksheet, its rows under each way of splitting them."""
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


def _is_header(row: Sequence[str], columns: SheetColumns) -> bool:
    wanted = [simple(name) for name in columns.success.split(",")] if columns.success else HEADERS["success"].split()
    return bool(set(map(_header_key, row)) & set(wanted))


def _header_key(cell: str) -> str:
    return simple(re.sub(r"\(.*?\)|\[.*?\]", "", cell))


def _number(text: str) -> float | None:
    if re.fullmatch(r"[+-]?(\d{1,9}([.,]\d*)?|[.,]\d+)(e[+-]?\d{1,2})?", text := text.removeprefix("'").lower()):
        return float(text.replace(",", "."))
    return None


def _numbers_rows(values: Sequence[float | None]) -> bool:
    """Whether a column counts 1, 2, 3 down the rows, perhaps starting again for each policy."""
    steps = [(a, b) for a, b in itertools.pairwise(values) if a is not None and b is not None]
    return (
        len(steps) == len(values) - 1
        and values[:1] in ([0], [1])
        and all(b in (a + 1, a, values[0]) for a, b in steps)
        and len(set(values)) > 1
    )


class _Sheet:
    def __init__(self, where: str, name: str, header: list[str], columns: SheetColumns, found: Sheets) -> None:
        self._where, self._name, self._header, self._found = where, name, header, found
        self._keys = [_header_key(cell) for cell in header]
        several = [self._column("success", part) for part in columns.success.split(",")] if columns.success else []
        self._outcomes = [k for k in several or [self._column("success", None)] if k is not None]
        self._at = {role: self._column(role, getattr(columns, role, None)) for role in HEADERS if role != "success"}

    def _column(self, role: str, given: str | None) -> int | None:
        names = [_header_key(given)] if given else HEADERS[role].split()
        matches = [k for name in names for k, key in enumerate(self._keys) if key == name]
        exact = [k for k in matches if self._header[k] == given]
        if given and not matches:
            raise GroundtripError(f"{self._where} has no column {given!r}. It has {self._header[:20]}.")
        if len(exact) != 1 and len(matches) > 1 and self._keys[matches[0]] == self._keys[matches[1]]:
            raise GroundtripError(f"{self._where} has two columns like {self._header[matches[0]]!r}. Rename one.")
        return next(iter(exact or matches), None)

    def read(self, rows: Sequence[list[str]], first_line: int) -> None:
        width, left_out = len(self._header), {"sum up others": list[int](), "have no outcome": list[int]()}
        kept = []
        for line, row in enumerate(rows, first_line):
            if any(row[width:]):
                raise GroundtripError(
                    f"Line {line} of {self._where} has more cells than its header. Put text with separators in quotes."
                )
            row = row + [""] * (width - len(row))
            if not any(row) or row[:width] == self._header or (row[0].startswith("#") and not any(row[1:])):
                continue
            labels = [next(filter(None, row)), *(row[k] for r in ("policy", "slice") if (k := self._at[r]) is not None)]
            if any(simple(label) in TOTALS for label in labels):
                left_out["sum up others"].append(line)
            elif not any(row[k] for k in self._outcomes):
                left_out["have no outcome"].append(line)
            else:
                kept.append((line, row))
        for why, lines in left_out.items():
            message = f"Lines {lines[:10]} of {self._where} {why}, and are left out."
            self._found.findings += [Finding("rows_left_out", "warning", message)] if lines else []
        for column in self._outcomes:
            before = len(self._found.tallies)
            self._read_column(column, [(line, row) for line, row in kept if row[column]])
            tallies = self._found.tallies[before:]
            if left_out["have no outcome"] and tallies and all(one.successes == one.trials == 1 for one in tallies):
                raise GroundtripError(
                    f"{self._where} has only successes and empty cells. Write 0 for a failure, and remove unused rows."
                )

    def _read_column(self, column: int, rows: Sequence[tuple[int, list[str]]]) -> None:
        cells = [{role: "" if k is None else row[k] for role, k in self._at.items()} for _, row in rows]
        values, totals = [_number(row[column]) for _, row in rows], [_number(own["trials"]) for own in cells]
        if all(value is None for value in values) and not any(re.search("[/%]", row[column]) for _, row in rows):
            cells = [{**own, "trials": "", "failures": ""} for own in cells]  # Words count nothing.
        elif set(values) <= {0, 1} and _numbers_rows(totals):
            cells = [{**own, "trials": ""} for own in cells]
        header = self._header[column]
        percent = "%" in header or ("rate" in simple(header) and any((value or 0) > 1 for value in values))
        rates = percent or self._at["sim"] is not None or "rate" in simple(header) or any((v or 0) % 1 for v in values)
        for (line, row), own in zip(rows, cells, strict=True):
            policy = header if len(self._outcomes) > 1 else self._name if self._at["policy"] is None else own["policy"]
            if not policy:
                raise GroundtripError(f"Line {line} of {self._where} names no policy. Fill in every row's.")
            for evidence, cell in ((simple(own["evidence"]), row[column]), ("twin", own["sim"])):
                if cell:
                    successes, trials, rate = self._outcome(
                        cell + "%" * (percent and "%" not in cell), own, rates, line
                    )
                    where = {"standin": "stand-in", "twin": "twin", "sim": "twin", "simulation": "twin"}.get(
                        evidence, "real"
                    )
                    labels = (own["slice"] or own["task"], _label(own["scenario"]) or None, where, own["task"])
                    self._found.tallies.append(
                        Tally(_label(policy), successes, trials, *labels, self._score(own["score"], line), rate)
                    )

    def _score(self, cell: str, line: int) -> float | None:
        if cell and (score := _number(cell.removesuffix("%").strip())) is None:
            raise GroundtripError(f"Line {line} of {self._where} gives the score {cell!r}. Write a number.")
        return score / (100 if cell.endswith("%") else 1) if cell and score is not None else None

    def _outcome(self, cell: str, own: Mapping[str, str], rates: bool, line: int) -> tuple[int, int, float | None]:
        """Successes, trials, and the rate if that is what the cell gives."""
        value, trials, rate = _number(cell.removesuffix("%").strip()), _number(own["trials"]), None
        if ratio := re.fullmatch(r"(\d{1,9}) ?(?:/|of|sur) ?(\d{1,9})", cell):
            value, trials = float(ratio[1]), float(ratio[2])
        elif own["trials"] or own["failures"]:
            failures = _number(own["failures"])
            if value is not None and trials and (rates or cell.endswith("%")):
                rate = value / (100 if cell.endswith("%") else 1)
                value = round(rate * trials) if 0 <= rate <= 1 else None
            elif value is not None and failures is not None and not own["trials"]:
                trials = value + failures
        else:
            word, trials = simple(cell) if value is None else "", 1
            value = 1 if word in YES.split() else 0 if word in NO.split() else None if cell.endswith("%") else value
        if value is None or trials is None or value % 1 or trials % 1 or not 0 <= value <= trials:
            raise GroundtripError(
                f"Line {line} of {self._where} gives {cell!r}{' of ' + own['trials'] if own['trials'] else ''}. "
                "Write 1 or 0, yes or no, or a count beside a column of trials. If other columns hold those, "
                "name them with --success and --trials."
            )
        return int(value), int(trials), rate


def _label(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return unicodedata.normalize("NFC", cell[1:] if re.match("'[=+@-]", cell) else cell)
