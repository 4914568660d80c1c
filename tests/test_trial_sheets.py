"""No trial of a sheet is lost, and none counts twice."""

import numpy as np
import openpyxl
import pytest
from scipy import stats

import groundtrip as gt
from groundtrip import progress
from groundtrip.data.formats.sheets import read_sheet
from groundtrip.stats.intervals import counted, fisher, mcnemar

ROWS = [(policy, trial, int(trial < wins)) for trial in range(12) for policy, wins in (("a", 9), ("b", 5))]
COUNTS = {"a": (9, 12), "b": (5, 12)}


def sheet(path, rows, header=("policy", "trial", "success"), separator=","):
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in (header, *rows)))
    return path


def counts(summary):
    return {name: (score["successes"], score["trials"]) for name, score in summary["policies"].items()}


def codes(summary):
    return {finding["code"] for finding in summary["findings"]}


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize("note_first", [False, True])
@pytest.mark.parametrize(
    "notes",
    [
        {3: '"slipped'},
        {23: '"slipped'},
        {3: '"slipped', 9: '"again'},
        {3: '"slipped', 9: 'cube of 1"'},
        {3: '"slipped', 4: '"a real note"'},
        {3: '"first line\nsecond; third, fourth, 5"'},
    ],
)
def test_a_stray_quotation_mark_swallows_no_row(tmp_path, notes, note_first, separator):
    rows = [(*row, notes.get(number, "")) for number, row in enumerate(ROWS)]
    header, *rows = (row[::-1] if note_first else row for row in [("policy", "trial", "success", "note"), *rows])
    assert counts(gt.compare([sheet(tmp_path / "t.csv", rows, header, separator)])) == COUNTS


@pytest.mark.parametrize("kind", ["same", "earlier", "sorted", "annotated", "workbook"])
def test_a_copy_of_a_sheet_counts_once(tmp_path, kind):
    copy = sheet(tmp_path / "t (1).csv", {"earlier": ROWS[:20], "sorted": sorted(ROWS)}.get(kind, ROWS))
    if kind == "annotated":
        sheet(copy, [(*row, "seen") for row in ROWS], ("Policy", "Trial", "Success", "Note"), ";")
    if kind == "workbook":
        book = openpyxl.Workbook()
        for row in [("policy", "trial", "success"), *ROWS]:
            book.active.append(row)
        book.save(copy := tmp_path / "t.xlsx")
    summary = gt.compare([copy, sheet(tmp_path / "t.csv", ROWS)])
    assert counts(summary) == COUNTS
    assert "sheet_copied" in codes(summary)


def test_another_day_with_the_same_outcomes_counts_again(tmp_path):
    header = ("policy", "trial", "success", "day")
    summary = gt.compare([sheet(tmp_path / f"{day}.csv", [(*row, day) for row in ROWS], header) for day in (1, 2)])
    assert (counts(summary), codes(summary)) == ({"a": (18, 24), "b": (10, 24)}, set())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("policy,success\na,1\nall,1\nall,0\na,0\ntotal,2", {"a": (1, 2), "all": (1, 2)}),
        ("policy,success\nmean,yes\nmean,no\na,no", {"mean": (1, 2), "a": (0, 1)}),
        ("policy,successes,trials\na,8,10\nb,5,10\nall,17,20", {"a": (8, 10), "b": (5, 10), "all": (17, 20)}),
        ("policy,successes,trials\na,8,10\nb,5,10\nall,13,20", {"a": (8, 10), "b": (5, 10)}),
        ("policy,result\nall,9/10\na,8/10", {"all": (9, 10), "a": (8, 10)}),
        (
            "policy,slice,success,n\na,x,1,5\na,y,0,5\na,all,1,10\nb,x,0,5\nb,y,0,5\nb,all,0,10\nc,x,3,5",
            {"a": (1, 10), "b": (0, 10), "c": (3, 5)},
        ),
        ("policy,successes,trials\na,8,10\nb,0,0\nc,1,10", {"a": (8, 10), "b": (0, 0), "c": (1, 10)}),
        ("policy,success rate,n\na,80%,10\nb,#DIV/0!,0", {"a": (8, 10), "b": (0, 0)}),
        ("policy,trial,success\na,1,1\na,2,0\nb,1,", {"a": (1, 2), "b": (0, 0)}),
    ],
)
def test_no_policy_vanishes_and_no_total_counts(cli, tmp_path, text, expected):
    (tmp_path / "t.csv").write_text(text)
    summary = cli("compare", tmp_path / "t.csv")
    assert counts(summary) == expected
    assert all(expected[pair[side]][1] for pair in summary["pairs"] for side in "ab")


def test_many_pairs_report_progress_and_too_many_groups_are_refused(tmp_path, refusal):
    header = ("policy", "slice", "successes", "trials")
    reports = []
    with progress.listening(lambda *report: reports.append(report)):
        summary = gt.compare([sheet(tmp_path / "t.csv", [(f"p{k}", "", k, 50) for k in range(50)], header)])
    assert len(summary["pairs"]) == reports[-1][1] == 1225
    assert "limit of 100." in refusal("compare", sheet(tmp_path / "t.csv", [(k, "", 1, 2) for k in range(101)], header))
    assert "limit of 1000" in refusal("compare", sheet(tmp_path / "t.csv", [(0, k, 1, 2) for k in range(1001)], header))


def test_the_exact_tests_agree_with_scipy():
    rng = np.random.default_rng(0)
    for most in [3, 30, 3000] * 30:
        trials = rng.integers(1, most + 1, 2) if rng.random() < 0.5 else np.full(2, most)
        wins = rng.integers(0, trials + 1)
        a, b = (counted(int(won), int(count)) for won, count in zip(wins, trials, strict=True))
        table = np.column_stack([wins, trials - wins])
        assert fisher(a, b) == pytest.approx(stats.fisher_exact(table).pvalue, rel=1e-6, abs=1e-250)
        test = stats.binomtest(a["successes"], a["trials"])
        assert (a["low"], a["high"]) == pytest.approx(tuple(test.proportion_ci()), abs=1e-9)
        first = np.arange(a["trials"]) < a["successes"]
        assert mcnemar(first, ~first) == pytest.approx(test.pvalue, rel=1e-6, abs=1e-250)


@pytest.mark.parametrize("blank", ["NA", "n/a", "NaN", "-"])
def test_a_score_that_is_marked_absent_is_no_score(tmp_path, blank):
    (tmp_path / "a.csv").write_text(f"policy,success,score\na,1,1\na,0,{blank}\na,0,0.5\n")
    tallies = read_sheet(tmp_path / "a.csv", gt.SheetColumns()).tallies
    assert [tally.score for tally in tallies] == [1, None, 0.5]
