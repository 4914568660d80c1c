"""Read trial sheets as people keep them: a row for each trial, or counts, in CSV or xlsx."""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from groundtrip.data.episode import Finding
from groundtrip.data.formats.grids import grids
from groundtrip.data.formats.sheet_words import (
    EVIDENCE,
    HEADERS,
    NO,
    NO_SCORE,
    TOTALS,
    YES,
    number_in,
    ratio_in,
    score_in,
    simple,
)
from groundtrip.errors import GroundtripError

HEADER_WITHIN = 30  # Rows from the top.
ALSO_NAMES = ("all", "overall")  # Words for a total that also name policies and slices.
NumberedRow = tuple[int, list[str]]  # With its line in the file.
CountedRow = tuple[int, list[str], tuple[float, float]]  # And with its successes and trials.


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


@dataclass(frozen=True)
class TrialTable:
    """One worksheet, or one CSV file."""

    where: str  # For messages.
    columns: Mapping[str, Sequence[str]]  # The cells of the rows that were counted, by header.
    tallies: Sequence[Tally]
    unscored: Sequence[str]  # The policies of rows with no outcome.


@dataclass
class Sheets:
    tables: list[TrialTable] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def tallies(self) -> list[Tally]:
        return [tally for table in self.tables for tally in table.tallies]


def read_sheet(path: Path, columns: SheetColumns, name: str | None = None) -> Sheets:
    """`name` is the policy's, where no column gives one; by default the file's."""
    sheets = Sheets()
    readable = []
    for title, splits in grids(path).items():
        located = _locate_header(splits, columns)
        if located:
            readable.append((title, *located))
        elif any(splits[0]):
            sheets.findings.append(Finding("sheet_skipped", "warning", f"{title!r} in {path} has no success column."))
    if not readable:
        raise GroundtripError(f"{path} has no column {columns.success or 'of successes'}. Name it with --success.")
    for title, rows, header in readable:
        where = f"{path}, sheet {title}" if len(readable) > 1 else str(path)
        policy = title if len(readable) > 1 else name or path.stem
        reader = _TableReader(where, policy, rows[header], columns, sheets.findings)
        sheets.tables.append(reader.read(rows[header + 1 :], first_line=header + 2))
    _check_no_summary(path, sheets.tables)
    if not sheets.tallies:
        raise GroundtripError(f"{path} holds no scored trial. Fill in its rows.")
    return sheets


def _check_no_summary(path: Path, tables: Sequence[TrialTable]) -> None:
    kinds = defaultdict(set)
    for table in tables:
        has_counts = any(tally.trials > 1 for tally in table.tallies)
        for tally in table.tallies:
            kinds[tally.policy].add(has_counts)
    for policy in (policy for policy in kinds if len(kinds[policy]) > 1):
        raise GroundtripError(
            f"{path} has both single trials and counts of {policy}. Remove the sheet that sums them up."
        )


def _locate_header(splits: Sequence[list[list[str]]], columns: SheetColumns) -> tuple[list[list[str]], int] | None:
    """The rows under the best separator, and the header's place among them."""
    candidates = [
        (_header_likeness(rows, number, columns), -number, split)
        for split, rows in enumerate(splits)
        for number in range(min(len(rows), HEADER_WITHIN))
    ]
    likeness, earliness, split = max(candidates, default=((), 0, 0))
    return (splits[split], -earliness) if likeness else None


def _header_likeness(rows: Sequence[Sequence[str]], number: int, columns: SheetColumns) -> tuple[int, ...]:
    """How much a row looks like the header: the columns that it names, and its width. Empty if it cannot be one."""
    row = rows[number]
    keys = set(map(_header_key, row))
    wanted = map(_header_key, columns.success.split(",")) if columns.success else HEADERS["success"].split()
    named = sum(bool(keys & set(names.split())) for names in HEADERS.values())
    filled = sum(map(bool, row))
    has_numbers = any(number_in(cell) is not None for cell in row)
    follows_a_table = any(sum(map(bool, earlier)) >= max(filled - 1, 2) for earlier in rows[:number])
    like_data = has_numbers or follows_a_table
    if not keys & set(wanted) or (like_data and named < 2 and not columns.success):
        return ()
    return named, len(row) > 1, not like_data, sum(any(later[1:]) for later in rows[number : number + 30])


def _header_key(cell: str) -> str:
    """A remark in brackets does not count, unless it says where the trials ran."""
    return simple(re.sub(r"[(\[](?!(sim|real)\w*[)\]]).*?[)\]]", "", cell, flags=re.IGNORECASE))


def _numbers_rows(values: Sequence[float | None]) -> bool:
    """Whether a column mostly counts up by one, down all the rows or within each policy."""
    numbers = sorted({value for value in values if value is not None})
    steps = [b - a == 1 for a, b in itertools.pairwise(numbers)]
    return None not in values and len(numbers) > 2 and sum(steps) >= 0.6 * len(steps) and values[0] == numbers[0]


class _TableReader:
    def __init__(
        self, where: str, policy: str, header: list[str], columns: SheetColumns, findings: list[Finding]
    ) -> None:
        self._where = where
        self._default_policy = policy
        self._header = header
        self._given = columns
        self._findings = findings
        self._keys = [_header_key(cell) for cell in header]
        names = columns.success.split(",") if columns.success else [None]
        self._outcomes = [k for k in (self._column("success", name) for name in names) if k is not None]
        self._at = {role: self._column(role, getattr(columns, role, None)) for role in HEADERS if role != "success"}
        self._policy_columns: list[int] = []

    def _column(self, role: str, given: str | None) -> int | None:
        names = [_header_key(given)] if given else HEADERS[role].split()
        matches = [k for name in names for k, key in enumerate(self._keys) if key == name]
        exact = [k for k in matches if self._header[k] == given]
        if given and not matches:
            raise GroundtripError(f"{self._where} has no column {given!r}. It has {self._header[:20]}.")
        if len(exact) != 1 and len(matches) > 1 and self._keys[matches[0]] == self._keys[matches[1]]:
            raise GroundtripError(f"{self._where} has two columns like {self._header[matches[0]]!r}. Rename one.")
        return next(iter(exact or matches), None)

    def read(self, rows: Sequence[list[str]], first_line: int) -> TrialTable:
        filled = self._filled_rows(rows, first_line)
        totals = self._totals(filled)
        trials = [(line, row) for line, row in filled if line not in totals]
        scored = [(line, row) for line, row in trials if self._has_outcome(row)]
        unscored = [(line, row) for line, row in trials if not self._has_outcome(row)]
        for why, lines in (("sum up others", sorted(totals)), ("have no outcome", [line for line, _ in unscored])):
            if lines:
                self._warn("rows_left_out", f"Lines {lines[:10]} of {self._where} {why}, and are left out.")
        self._find_labels([row for _, row in scored])
        tallies = []
        for column in self._outcomes:
            counted = self._read_column(column, [(line, row) for line, row in scored if row[column]])
            if unscored and counted and all(tally.successes == tally.trials == 1 for tally in counted):
                raise GroundtripError(
                    f"{self._where} has only successes and empty cells. Write 0 for a failure, and remove unused rows."
                )
            tallies += counted
        columns = {key: [row[k] for _, row in scored] for k, key in enumerate(self._keys)}
        unscored_policies = [self._policy_of(row) for _, row in unscored if sum(map(bool, row)) > 1]
        return TrialTable(self._where, columns, tallies, list(filter(None, unscored_policies)))

    def _has_outcome(self, row: Sequence[str]) -> bool:
        return any(row[k] for k in self._outcomes)

    def _policy_of(self, row: Sequence[str]) -> str:
        return _label(" ".join(row[k] for k in self._policy_columns).strip())

    def _filled_rows(self, rows: Sequence[list[str]], first_line: int) -> list[NumberedRow]:
        """At the header's width, without blank rows, comments and repeated headers."""
        width = len(self._header)
        filled: list[NumberedRow] = []
        for line, cells in enumerate(rows, first_line):
            if any(cells[width:]):
                raise self._refusal(line, "has more cells than its header. Put text with separators in quotes")
            row = (cells + [""] * width)[:width]
            if row == self._header:
                titles = (earlier for _, earlier in filled if not self._has_outcome(earlier))
                if self._at["policy"] is None and any(not self._total_word(title) for title in titles):
                    raise self._refusal(line, "begins another table. Make them one, with a column for the policy")
            elif any(row) and not (row[0].startswith("#") and not any(row[1:])):
                filled.append((line, row))
        return filled

    def _total_word(self, row: Sequence[str]) -> tuple[int, str] | None:
        """The column and the word by which a row calls itself a total."""
        first = next(k for k, cell in enumerate(row) if cell)
        labels = (self._at["policy"], self._at["slice"], self._at["task"], first)
        return next(((k, simple(row[k])) for k in labels if k is not None and simple(row[k]) in TOTALS), None)

    def _totals(self, rows: Sequence[NumberedRow]) -> set[int]:
        """The lines that sum up others. A policy or a slice may also be called "all"."""
        by_word = defaultdict(list)
        ordinary = []
        for line, row in rows:
            word = self._total_word(row)
            if word:
                by_word[word].append((line, row))
            elif self._has_outcome(row):
                ordinary.append((line, row))
        counted = [(line, row, self._counts(row) or (0.0, 0.0)) for line, row in ordinary] if by_word else []
        totals = set()
        for (column, text), candidates in by_word.items():
            single_trials = len(candidates) > 1 and all(
                score_in(row[self._outcomes[0]]) in (0, 1) for _, row in candidates
            )
            may_be_a_name = text in ALSO_NAMES or (single_trials and column == self._at["policy"])
            sums = (self._adds_up(line, row, column, counted) for line, row in candidates)
            # A row without counts cannot be checked, and is a total unless it is one of several single trials.
            if may_be_a_name and not all(not single_trials if adds_up is None else adds_up for adds_up in sums):
                name = candidates[0][1][column]
                self._warn("not_a_total", f"{name!r} in {self._where} is taken for a name, as it sums up no rows.")
            else:
                totals |= {line for line, _ in candidates}
        return totals

    def _counts(self, row: Sequence[str]) -> tuple[float, float] | None:
        """What a row gives as its outcome and its trials, if it gives both."""
        cell = row[self._outcomes[0]]
        value = number_in(cell.removesuffix("%").strip())
        trials, failures = (
            None if k is None else number_in(row[k]) for k in (self._at["trials"], self._at["failures"])
        )
        if value is None:
            return ratio_in(cell)
        if trials is None:
            return None if failures is None else (value, value + failures)
        return value, trials

    def _adds_up(self, line: int, row: list[str], column: int, counts: Sequence[CountedRow]) -> bool | None:
        """Whether its counts are those of all other rows, of those with its other labels, or of the last few."""
        claimed = self._counts(row)
        if claimed is None:
            return None
        labels = [k for k in (self._at["policy"], self._at["slice"], self._at["task"]) if k not in (None, column)]
        alike = [count for _, other, count in counts if all(other[k] == row[k] for k in labels if k is not None)]
        above = [count for number, _, count in reversed(counts) if number < line]
        running = itertools.accumulate(above, lambda a, b: (a[0] + b[0], a[1] + b[1]))
        groups = ([count for _, _, count in counts], alike)
        sums = [(sum(count[0] for count in group), sum(count[1] for count in group)) for group in groups]
        sums += itertools.islice(running, 1, None)
        is_rate = "%" in row[self._outcomes[0]] + self._header[self._outcomes[0]] or claimed[0] % 1
        if is_rate or column != self._at["policy"]:
            return claimed[1] in [trials for _, trials in sums]
        return claimed in sums

    def _find_labels(self, rows: Sequence[list[str]]) -> None:
        """Columns that tell sim from real, or policies apart, whatever they are called."""
        values = {k: {row[k] for row in rows} for k in range(len(self._header)) if k not in self._outcomes}
        for k, cells in values.items():
            places = {EVIDENCE.get(simple(cell)) for cell in cells}
            if "twin" in places and None not in places:
                self._at["evidence"] = k
        named = [k for k in values if self._keys[k] in HEADERS["policy"].split() and len(values[k]) > 1]
        candidates = [self._at["policy"], *([] if self._given.policy else named)]
        self._policy_columns = [k for k in dict.fromkeys(candidates) if k is not None]
        groupings = [
            self._header[k]
            for k, cells in values.items()
            if k not in self._at.values()
            and 1 < len(cells) <= len(rows) / 2
            and all(cell and number_in(cell) is None for cell in cells)
        ]
        if groupings and not self._policy_columns and len(self._outcomes) == 1:
            self._warn(
                "one_policy",
                f"All rows of {self._where} are taken for one policy. "
                f"If one of {groupings} names several, pass --policy.",
            )

    def _read_column(self, column: int, rows: Sequence[NumberedRow]) -> list[Tally]:
        header = self._header[column]
        key = self._keys[column]
        by_role = [{role: "" if k is None else row[k] for role, k in self._at.items()} for _, row in rows]
        values = [number_in(row[column]) for _, row in rows]
        totals = [number_in(cells["trials"]) for cells in by_role]
        words = not any(re.search(r"\d", row[column]) for _, row in rows)
        rates = "%" in header or "rate" in key or self._at["sim"] is not None or any((v or 0) % 1 for v in values)
        single = words or (set(values) <= {0, 1} and not rates and "successes" not in key)
        if single and not self._given.trials and set(totals) - {None, 1}:
            if not _numbers_rows(totals):
                raise GroundtripError(
                    f"{self._where} has outcomes of single trials beside a column of counts. If each row stands for "
                    "that many trials, name it with --trials; if not, rename it."
                )
            by_role = [{**cells, "trials": ""} for cells in by_role]
        percent = "%" in header or ("rate" in key and any((value or 0) > 1 for value in values))
        # A table of frequencies has a row for the successes and a row for the failures.
        groups = {(self._policy_of(row), cells["slice"]) for (_, row), cells in zip(rows, by_role, strict=True)}
        frequencies = words or (single and len(groups) < len(rows))
        tallies = []
        for (line, row), cells in zip(rows, by_role, strict=True):
            policy = _label(header) if len(self._outcomes) > 1 else self._policy_of(row)
            if not policy and self._policy_columns:
                raise self._refusal(line, "names no policy. Fill in every row's")
            place = EVIDENCE.get(simple(cells["evidence"]) or "real")
            if place is None:
                raise self._refusal(line, f"gives the evidence {cells['evidence']!r}. Write real or sim")
            for evidence, cell in ((place, row[column]), ("twin", cells["sim"])):
                if not cell:
                    continue
                counts = {**cells, "trials": "", "failures": ""} if frequencies else cells
                outcome = f"{cell}%" if percent and "%" not in cell else cell
                successes, trials, rate = self._outcome(outcome, counts, rates, line)
                if frequencies and cells["trials"]:
                    trials = self._outcome("0", cells, False, line)[1]
                    successes *= trials
                tally = Tally(
                    policy or _label(self._default_policy),
                    successes,
                    trials,
                    slice=cells["slice"] or cells["task"],
                    scenario=_label(cells["scenario"]) or None,
                    evidence=evidence,
                    task=cells["task"],
                    score=self._score(cells["score"], line),
                    rate=rate,
                )
                tallies.append(tally)
        return tallies

    def _warn(self, code: str, message: str) -> None:
        self._findings.append(Finding(code, "warning", message))

    def _refusal(self, line: int, what: str) -> GroundtripError:
        return GroundtripError(f"Line {line} of {self._where} {what}.")

    def _score(self, cell: str, line: int) -> float | None:
        if simple(cell) in NO_SCORE:
            return None
        score = number_in(cell.removesuffix("%").strip())
        if score is None:
            raise self._refusal(line, f"gives the score {cell!r}. Write a number, or leave it empty")
        return score / 100 if cell.endswith("%") else score

    def _outcome(self, cell: str, counts: Mapping[str, str], rates: bool, line: int) -> tuple[int, int, float | None]:
        """Successes, trials, and the rate if that is what the cell gives."""
        value = number_in(cell.removesuffix("%").strip())
        trials = number_in(counts["trials"])
        ratio = ratio_in(cell)
        rate = None
        if ratio:
            value, trials = ratio
        elif trials == 0 and not value:  # A spreadsheet gives the rate of no trials as a dash or an error.
            value = 0
        elif counts["trials"] or counts["failures"]:
            failures = number_in(counts["failures"])
            if value is not None and trials and (rates or cell.endswith("%")):
                rate = value / (100 if cell.endswith("%") else 1)
                value = round(rate * trials) if 0 <= rate <= 1 else None
            elif value is not None and failures is not None and not counts["trials"]:
                trials = value + failures
        else:
            trials = 1
            word = simple(cell) if value is None else ""
            value = 1 if word in YES.split() else 0 if word in NO.split() else None if cell.endswith("%") else value
        if value is None or trials is None or value % 1 or trials % 1 or not 0 <= value <= trials:
            raise GroundtripError(
                f"Line {line} of {self._where} gives {cell!r}{' of ' + counts['trials'] if counts['trials'] else ''}. "
                "Write 1 or 0, yes or no, or a count beside a column of trials. If other columns hold those, "
                "name them with --success and --trials."
            )
        return int(value), int(trials), rate


def _label(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return unicodedata.normalize("NFC", cell[1:] if re.match("'[=+@-]", cell) else cell)
