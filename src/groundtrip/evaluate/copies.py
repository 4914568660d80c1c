"""Find trial sheets that are copies of each other, whose trials would count twice."""

from collections.abc import Sequence

from groundtrip.data.episode import Finding
from groundtrip.data.formats.sheet_words import number_in
from groundtrip.data.formats.sheets import TrialTable

Rows = list[tuple[object, ...]]


def without_copies(tables: Sequence[TrialTable], findings: list[Finding]) -> list[TrialTable]:
    """Of a sheet and its copy, the longer is kept. One that only nearly repeats another is kept too, and named."""
    originals: list[TrialTable] = []
    for table in sorted(tables, key=lambda table: -len(table.tallies)):
        shares = [_share_repeated(table, original) for original in originals]
        share = max(shares, default=0.0)
        source = originals[shares.index(share)].where if share else ""
        if share == 1:
            message = (
                f"{table.where} repeats the rows of {source}, so it is taken for a copy and left out. "
                "If its trials are others, tell them apart with a column such as the date."
            )
            findings.append(Finding("sheet_copied", "warning", message))
            continue
        if share >= 0.9:
            message = f"{table.where} repeats {share:.0%} of its rows from {source}. If it is a copy, leave one out."
            findings.append(Finding("sheet_copied", "warning", message))
        originals.append(table)
    return [table for table in tables if any(table is original for original in originals)]


def _share_repeated(table: TrialTable, longer: TrialTable) -> float:
    """Of the table's rows, in the columns that both fill in."""
    if not table.tallies or not _policies(table) <= _policies(longer):
        return 0.0
    shared = [key for key in table.columns if any(table.columns[key]) and any(longer.columns.get(key, ()))]
    rows = _rows(table, shared)
    longer_rows = _rows(longer, shared)
    successes = sum(tally.successes for tally in table.tallies)
    failures = sum(tally.trials for tally in table.tallies) - successes
    if not rows or (len(rows) == len(longer_rows) and rows == longer_rows):
        return float(bool(rows))
    if min(successes, failures) < 4:  # Outcomes that hardly vary repeat by chance.
        return 0.0
    if len(set(rows)) == len(rows):  # Each row can be told from the others, so their order does not matter.
        return len(set(rows) & set(longer_rows)) / len(rows)
    return sum(row == other for row, other in zip(rows, longer_rows, strict=False)) / len(rows)


def _policies(table: TrialTable) -> set[tuple[str, str]]:
    return {(tally.policy, tally.evidence) for tally in table.tallies}


def _rows(table: TrialTable, keys: Sequence[str]) -> Rows:
    """Numbers are compared as numbers, since a spreadsheet may spell them anew."""
    columns = ([_value(cell) for cell in table.columns[key]] for key in keys)
    return list(zip(*columns, strict=True))


def _value(cell: str) -> object:
    number = number_in(cell)
    return cell.casefold() if number is None else number
