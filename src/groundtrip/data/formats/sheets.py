"""Read trial sheets as people keep them: a row for each trial, or counts, in CSV or xlsx."""

import itertools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from groundtrip.data.episode import Finding
from groundtrip.data.formats.grids import grids
from groundtrip.errors import GroundtripError

HEADERS = {
    "success": "successes success succeeded successful nsuccess nsuccesses numsuccess numsuccesses "
    "successcount issuccess realsuccess successreal successrate succes reussi reussite reussites erfolg erfolge "
    "exito exitos passed pass wins outcome result resultat ergebnis resultado ok status",
    "trials": "trials ntrials numtrials totaltrials attempts total n count episodes rollouts runs "
    "essais versuche intentos",
    "failures": "failures fails nfailures echecs",
    "policy": "policy policyname model checkpoint method controller agent algorithm politique modele modell modelo",
    "scenario": "scenario scenarioid scene seed initialcondition initialstate",
    "score": "score partialscore partial partialcredit scorepartiel progress",
    "slice": "slice condition split",
    "task": "task tache",
    "sim": "simsuccess successsim simsuccessrate",
    "evidence": "evidence",
}
YES = (
    "1 true t yes y success successful succeeded succes s pass passed ok oui vrai reussi reussite ja wahr erfolg "
    "si exito ✓ ✔ ✅"
)
NO = (
    "0 false f no n failure fail failed unsuccessful ko nok timeout non faux echec rate nein falsch fehler fallo ✗ ✘ ❌"
)
EVIDENCE = {
    **dict.fromkeys(("real", "robot", "hardware", "realworld", "physical"), "real"),
    **dict.fromkeys(("twin", "sim", "simulation", "simulated", "simulator", "mujoco"), "twin"),
    "standin": "stand-in",
}
TOTALS = (
    "successes",
    "successrate",
    "total",
    "totals",
    "sum",
    "overall",
    "all",
    "average",
    "mean",
    "subtotal",
    "grandtotal",
    "summe",
    "gesamt",
)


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


def score_in(cell: str) -> float | None:
    """One trial's outcome from 0 to 1, as a number or a word. None if it is neither."""
    number = _number(cell)
    if number is not None:
        return number if 0 <= number <= 1 else None
    word = simple(cell)
    return 1.0 if word in YES.split() else 0.0 if word in NO.split() else None


def read_sheet(path: Path, columns: SheetColumns, name: str | None = None) -> Sheets:
    """`name` is the policy's, where no column gives one; by default the file's."""
    found, readable = Sheets(), []
    for title, options in grids(path).items():
        headed = [
            (_roles(rows, k, columns), -k, n) for n, rows in enumerate(options) for k in range(min(len(rows), 30))
        ]
        if headed and (best := max(headed))[0]:
            readable.append((title, options[best[2]], -best[1]))
        elif any(options[0]):
            found.findings.append(Finding("sheet_skipped", "warning", f"{title!r} in {path} has no success column."))
    if not readable:
        raise GroundtripError(f"{path} has no column {columns.success or 'of successes'}. Name it with --success.")
    counted: dict[str, set[bool]] = {}
    for title, rows, first in readable:
        where, own = (f"{path}, sheet {title}", title) if len(readable) > 1 else (str(path), name or path.stem)
        before = len(found.tallies)
        _Sheet(where, own, rows[first], columns, found).read(rows[first + 1 :], first + 2)
        for policy in {one.policy for one in found.tallies[before:]}:
            counted.setdefault(policy, set()).add(any(one.trials > 1 for one in found.tallies[before:]))
    if twice := [policy for policy, kinds in counted.items() if len(kinds) > 1]:
        raise GroundtripError(
            f"{path} has both single trials and counts of {twice[0]}. Remove the sheet that sums them up."
        )
    if not found.tallies:
        raise GroundtripError(f"{path} holds no scored trial. Fill in its rows.")
    return found


def _roles(rows: Sequence[Sequence[str]], number: int, columns: SheetColumns) -> tuple[int, ...]:
    """How much a row looks like the header: the columns that it names, and its width. Empty if it cannot be one."""
    row, keys = rows[number], set(map(_header_key, rows[number]))
    wanted = map(_header_key, columns.success.split(",")) if columns.success else HEADERS["success"].split()
    named, filled = sum(bool(keys & set(names.split())) for names in HEADERS.values()), sum(map(bool, row))
    like_data = any(_number(cell) is not None for cell in row) or any(
        sum(map(bool, r)) >= max(filled - 1, 2) for r in rows[:number]
    )
    if not keys & set(wanted) or (like_data and named < 2 and not columns.success):
        return ()
    return named, len(row) > 1, not like_data, sum(any(other[1:]) for other in rows[number:][:30])


def _header_key(cell: str) -> str:
    """A remark in brackets does not count, unless it says where the trials ran."""
    return simple(re.sub(r"[(\[](?!(sim|real)\w*[)\]]).*?[)\]]", "", cell, flags=re.IGNORECASE))


def _number(text: str) -> float | None:
    if re.fullmatch(r"[+-]?(\d{1,9}([.,]\d*)?|[.,]\d+)(e[+-]?\d{1,2})?", text := text.removeprefix("'").lower()):
        return float(text.replace(",", "."))
    return None


def _numbers_rows(values: Sequence[float | None]) -> bool:
    """Whether a column mostly counts up by one, down all the rows or within each policy."""
    numbers = sorted({value for value in values if value is not None})
    steps = [b - a == 1 for a, b in itertools.pairwise(numbers)]
    return None not in values and len(numbers) > 2 and sum(steps) >= 0.6 * len(steps) and values[0] == numbers[0]


class _Sheet:
    def __init__(self, where: str, name: str, header: list[str], columns: SheetColumns, found: Sheets) -> None:
        self._where, self._name, self._header, self._found = where, name, header, found
        self._given, self._policy = columns, list[int]()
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
        kept, labelled = [], [k for role in ("policy", "slice", "task") if (k := self._at[role]) is not None]
        for line, row in enumerate(rows, first_line):
            if any(row[width:]):
                raise self._refusal(line, "has more cells than its header. Put text with separators in quotes")
            row = (row + [""] * width)[:width]
            if row == self._header and self._at["policy"] is None and left_out["have no outcome"]:
                raise self._refusal(line, "begins another table. Make them one, with a column for the policy")
            if not any(row) or row == self._header or (row[0].startswith("#") and not any(row[1:])):
                continue
            if any(simple(label) in TOTALS for label in (next(filter(None, row)), *(row[k] for k in labelled))):
                left_out["sum up others"].append(line)
            elif not any(row[k] for k in self._outcomes):
                left_out["have no outcome"].append(line)
            else:
                kept.append((line, row))
        for why, lines in left_out.items():
            self._note(lines, "rows_left_out", f"Lines {lines[:10]} of {self._where} {why}, and are left out.")
        self._find_labels([row for _, row in kept])
        for column in self._outcomes:
            before = len(self._found.tallies)
            self._read_column(column, [(line, row) for line, row in kept if row[column]])
            tallies = self._found.tallies[before:]
            if left_out["have no outcome"] and tallies and all(one.successes == one.trials == 1 for one in tallies):
                raise GroundtripError(
                    f"{self._where} has only successes and empty cells. Write 0 for a failure, and remove unused rows."
                )

    def _find_labels(self, rows: Sequence[list[str]]) -> None:
        """Columns that tell sim from real, or policies apart, whatever they are called."""
        values = {k: {row[k] for row in rows} for k in range(len(self._header)) if k not in self._outcomes}
        for k, own in values.items():
            if (places := {EVIDENCE.get(simple(value)) for value in own}) >= {"twin"} and None not in places:
                self._at["evidence"] = k
        named = [k for k in values if self._keys[k] in HEADERS["policy"].split() and len(values[k]) > 1]
        self._policy = [
            k for k in dict.fromkeys([self._at["policy"], *([] if self._given.policy else named)]) if k is not None
        ]
        groups = [
            self._header[k]
            for k, own in values.items()
            if k not in self._at.values()
            and 1 < len(own) <= len(rows) / 2
            and all(v and _number(v) is None for v in own)
        ]
        message = (
            f"All rows of {self._where} are taken for one policy. If one of {groups} names several, pass --policy."
        )
        self._note(groups and not self._policy and len(self._outcomes) == 1, "one_policy", message)

    def _read_column(self, column: int, rows: Sequence[tuple[int, list[str]]]) -> None:
        cells = [{role: "" if k is None else row[k] for role, k in self._at.items()} for _, row in rows]
        values, totals = [_number(row[column]) for _, row in rows], [_number(own["trials"]) for own in cells]
        header, key = self._header[column], self._keys[column]
        words = not any(re.search(r"\d", row[column]) for _, row in rows)
        rates = "%" in header or "rate" in key or self._at["sim"] is not None or any((v or 0) % 1 for v in values)
        single = words or (set(values) <= {0, 1} and not rates and "successes" not in key)
        if single and not self._given.trials and set(totals) - {None, 1}:
            if not _numbers_rows(totals):
                raise GroundtripError(
                    f"{self._where} has outcomes of single trials beside a column of counts. If each row stands for "
                    "that many trials, name it with --trials; if not, rename it."
                )
            cells = [{**own, "trials": ""} for own in cells]
        percent = "%" in header or ("rate" in key and any((value or 0) > 1 for value in values))
        # A table of frequencies has a row for the successes and a row for the failures.
        weighted = words or (
            single
            and len(
                {(*(row[k] for k in self._policy), own["slice"]) for (_, row), own in zip(rows, cells, strict=True)}
            )
            < len(rows)
        )
        for (line, row), own in zip(rows, cells, strict=True):
            policy = header if len(self._outcomes) > 1 else " ".join(row[k] for k in self._policy).strip()
            if not (policy := policy if self._policy or policy else self._name):
                raise self._refusal(line, "names no policy. Fill in every row's")
            if (place := EVIDENCE.get(simple(own["evidence"]) or "real")) is None:
                raise self._refusal(line, f"gives the evidence {own['evidence']!r}. Write real or sim")
            for evidence, cell in ((place, row[column]), ("twin", own["sim"])):
                if not cell:
                    continue
                counts = {**own, "trials": "", "failures": ""} if weighted else own
                successes, trials, rate = self._outcome(cell + "%" * (percent and "%" not in cell), counts, rates, line)
                if weighted and own["trials"]:
                    trials = self._outcome("0", own, False, line)[1]
                    successes *= trials
                labels = (own["slice"] or own["task"], _label(own["scenario"]) or None, evidence, own["task"])
                tally = Tally(_label(policy), successes, trials, *labels, self._score(own["score"], line), rate)
                self._found.tallies.append(tally)

    def _note(self, due: object, code: str, message: str) -> None:
        self._found.findings += [Finding(code, "warning", message)] if due else []

    def _refusal(self, line: int, what: str) -> GroundtripError:
        return GroundtripError(f"Line {line} of {self._where} {what}.")

    def _score(self, cell: str, line: int) -> float | None:
        if cell and (score := _number(cell.removesuffix("%").strip())) is None:
            raise self._refusal(line, f"gives the score {cell!r}. Write a number, or leave it empty")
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
