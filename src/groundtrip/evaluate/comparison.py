"""What a set of trials shows, and what it cannot tell."""

import itertools
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from scipy import special

from groundtrip import progress, storage
from groundtrip.data.episode import Finding
from groundtrip.data.formats.sheets import SheetColumns, Tally, TrialTable, read_sheet
from groundtrip.errors import GroundtripError
from groundtrip.evaluate.copies import without_copies
from groundtrip.stats.borrowing import agreement, assisted_interval
from groundtrip.stats.intervals import ALPHA, counted, fisher, holm, mcnemar, trials_needed
from groundtrip.stats.sequential import sequential_test

RANKS = ("real", "stand-in", "twin")  # The first that there is gets compared.
MOST_POLICIES = 100
MOST_SLICES = 1000
T = TypeVar("T")


def compare(
    files: Sequence[Path | str],
    *,
    sim: Sequence[Path | str] = (),
    columns: SheetColumns | None = None,
    budget: int | None = None,
) -> dict[str, Any]:
    """Statistics of trial sheets. Those in `sim` hold simulated trials. A `budget` adds the sequential test."""
    paths = [Path(path) for path in (*files, *sim)]
    if not files or len({path.resolve() for path in paths}) < len(paths):
        raise GroundtripError("Name at least one trial sheet, and each only once.")
    findings: list[Finding] = []
    tables = _read_tables(files, columns or SheetColumns(), findings)
    simulated_tables = _read_tables(sim, columns or SheetColumns(), findings)
    tallies = [tally for table in tables for tally in table.tallies]
    tallies += [replace(tally, evidence="twin") for table in simulated_tables for tally in table.tallies]
    for label in ("policy", "slice"):
        tallies = _spelled_alike(tallies, label, findings)
    _check_limits(tallies)
    tried = [tally for tally in tallies if tally.trials]
    if not tried:
        raise GroundtripError("The sheets count no trial. Fill in their rows.")
    summary = summarize(tried, budget)
    named = [tally.policy for tally in tallies if tally.evidence == summary["evidence"]]
    named += [policy for table in tables for policy in table.unscored]
    _list_untried(summary, named, findings)
    return storage.plain({**summary, "findings": findings})


def _read_tables(files: Sequence[Path | str], columns: SheetColumns, findings: list[Finding]) -> list[TrialTable]:
    names = storage.short_names([Path(path).with_suffix("") for path in files])
    tables = []
    for path, name in zip(files, names, strict=True):
        sheets = read_sheet(Path(path), columns, name)
        tables += sheets.tables
        findings += sheets.findings
    return without_copies(tables, findings)


def _check_limits(tallies: Sequence[Tally]) -> None:
    policies = len({tally.policy for tally in tallies})
    if policies > MOST_POLICIES:
        raise GroundtripError(
            f"The sheets name {policies} policies, past the limit of {MOST_POLICIES}. "
            "Name the policies' column with --policy."
        )
    slices = max(len({tally.slice for tally in tallies}), len({tally.task for tally in tallies}))
    if slices > MOST_SLICES:
        raise GroundtripError(
            f"The sheets name {slices} slices or tasks, past the limit of {MOST_SLICES}. "
            "Name a column of fewer groups with --by, or rename the one that has so many."
        )


def _list_untried(summary: dict[str, Any], named: Iterable[str], findings: list[Finding]) -> None:
    """A policy with no trial is listed, so that it is not taken for forgotten, and is compared with none."""
    listed = set(map(_spelling_key, summary["policies"]))
    untried = [name for name in dict.fromkeys(named) if _spelling_key(name) not in listed][:MOST_POLICIES]
    summary["policies"] |= {name: _score([]) for name in untried}
    if untried:
        findings.append(Finding("no_trials", "warning", f"There is no trial of {', '.join(untried)} to compare."))


def _spelling_key(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def _spelled_alike(tallies: Sequence[Tally], label: str, findings: list[Finding]) -> list[Tally]:
    """Labels that differ only in case or a full stop get their first spelling."""
    spellings = defaultdict(list)
    for spelling in dict.fromkeys(getattr(tally, label) for tally in tallies):
        spellings[_spelling_key(spelling)].append(spelling)
    corrections: dict[str, dict[str, Any]] = {}
    for first, *others in spellings.values():
        corrections |= {other: {label: first} for other in others}
        if others:
            findings.append(Finding("names_merged", "warning", f"{[first, *others]} are taken for one {label}."))
    return [
        replace(tally, **corrections[getattr(tally, label)]) if getattr(tally, label) in corrections else tally
        for tally in tallies
    ]


def summarize(tallies: Sequence[Tally], budget: int | None = None) -> dict[str, Any]:
    sides = _grouped(tallies, lambda tally: tally.evidence)
    best, *lesser = (name for name in RANKS if name in sides)
    by_policy = {name: _grouped(side, lambda tally: tally.policy) for name, side in sides.items()}
    scores = {side: {name: _score(group) for name, group in groups.items()} for side, groups in by_policy.items()}
    summary: dict[str, Any] = {"evidence": best, "policies": scores[best], "agreement": {}}
    summary["pairs"] = _pairs(by_policy[best], budget)
    if lesser:
        simulated = by_policy[lesser[-1]]
        summary["simulated"] = {side: scores[side] for side in lesser}
        summary["agreement"] = _agreement(sides[best], sides[lesser[-1]])
        assisted = {name: _assisted(real, simulated.get(name, [])) for name, real in by_policy[best].items()}
        summary["assisted"] = {name: interval for name, interval in assisted.items() if interval}
    return summary


def _grouped(tallies: Sequence[Tally], key: Callable[[Tally], str]) -> dict[str, list[Tally]]:
    groups = defaultdict(list)
    for tally in tallies:
        groups[key(tally)].append(tally)
    return dict(groups)


def _with_progress(label: str, items: Sequence[T], slow_from: int) -> Iterator[T]:
    for done, item in enumerate(items, 1):
        yield item
        if len(items) >= slow_from:
            progress.advance(label, done, len(items))


def _count(tallies: Sequence[Tally]) -> dict[str, Any]:
    return counted(sum(tally.successes for tally in tallies), sum(tally.trials for tally in tallies))


def _score(tallies: Sequence[Tally]) -> dict[str, Any]:
    slices = _grouped([tally for tally in tallies if tally.slice], lambda tally: tally.slice)
    score = {**_count(tallies), "slices": {name: _count(slices[name]) for name in sorted(slices)}}
    score["failures"] = dict(Counter(tally.failure for tally in tallies if tally.failure))
    partial = [tally.score for tally in tallies if tally.score is not None and tally.trials == 1]
    if partial:
        error = np.std(partial, ddof=1) / np.sqrt(len(partial)) if len(partial) > 1 else np.nan
        half = special.stdtrit(len(partial) - 1, 1 - ALPHA / 2) * error
        mean = float(np.mean(partial))
        score["partial_score"] = {"mean": mean, "low": mean - half, "high": mean + half, "trials": len(partial)}
    return score


def _by_scenario(tallies: Sequence[Tally]) -> dict[tuple[str, str], bool]:
    """Empty unless each is one trial of a scenario of its own."""
    outcomes = {(t.task, t.scenario): bool(t.successes) for t in tallies if t.scenario and t.trials == 1}
    return outcomes if len(outcomes) == len(tallies) else {}


@dataclass(frozen=True)
class _Record:
    """One policy's trials, in the forms that the tests take."""

    name: str
    count: Mapping[str, Any]
    by_scenario: Mapping[tuple[str, str], bool]
    in_order: Sequence[bool]


def _pairs(policies: Mapping[str, Sequence[Tally]], budget: int | None) -> list[dict[str, Any]]:
    if budget and any(tally.trials > 1 for tallies in policies.values() for tally in tallies):
        raise GroundtripError("The sequential test needs a row for each trial, in their order. Leave out --budget.")
    records = [
        _Record(name, _count(tallies), _by_scenario(tallies), [bool(tally.successes) for tally in tallies])
        for name, tallies in policies.items()
    ]
    couples = list(itertools.combinations(records, 2))
    pairs = [_pair(a, b, ALPHA / len(couples), budget) for a, b in _with_progress("Comparing pairs", couples, 1000)]
    for pair, p_value in zip(pairs, holm([pair["uncorrected"] for pair in pairs]), strict=True):
        ahead = "a" if pair["difference"] > 0 else "b"
        verdict = pair["sequential"]["verdict"] if budget else ahead if p_value < ALPHA else ""
        better = pair[verdict] if verdict in ("a", "b") else None
        pair |= {"p_value": p_value, "better": better, "more_trials": None if better else pair["more_trials"]}
    return sorted(pairs, key=lambda pair: pair["uncorrected"])


def _pair(a: _Record, b: _Record, level: float, budget: int | None) -> dict[str, Any]:
    shared = a.by_scenario.keys() & b.by_scenario.keys()
    # A session that was stopped may have left one scenario half done.
    paired = bool(shared) and len(shared) >= max(len(a.by_scenario), len(b.by_scenario)) - 1
    if paired:
        outcomes = [[record.by_scenario[scenario] for scenario in shared] for record in (a, b)]
        rates = [sum(side) / len(side) for side in outcomes]
        p_value = mcnemar(*outcomes)
    else:
        rates = [record.count["successes"] / record.count["trials"] for record in (a, b)]
        p_value = fisher(a.count, b.count)
    needed = trials_needed(rates[0], rates[1], level)
    pair = {
        "a": a.name,
        "b": b.name,
        "test": "McNemar" if paired else "Fisher",
        "difference": rates[0] - rates[1],
        "uncorrected": p_value,
        "more_trials": needed and max(needed - min(a.count["trials"], b.count["trials"]), 1),
    }
    if budget:
        pair["sequential"] = sequential_test(a.in_order, b.in_order, budget, level)
    return pair


def _agreement(real: Sequence[Tally], sim: Sequence[Tally]) -> dict[str, Any]:
    real_tasks = _grouped(real, lambda tally: tally.task)
    sim_tasks = _grouped(sim, lambda tally: tally.task)
    by_task = {}
    for task in _with_progress("Comparing rankings", list(real_tasks), 20):
        sides = [_grouped(side, lambda tally: tally.policy) for side in (real_tasks[task], sim_tasks.get(task, []))]
        shared = [name for name in sides[0] if name in sides[1]]
        if len(shared) > 1:
            trials = np.array([[sum(tally.trials for tally in side[name]) for name in shared] for side in sides])
            wins = np.array([[sum(map(_wins, side[name])) for name in shared] for side in sides])
            rates = np.round(wins / trials, 12)
            by_task[task or "all"] = agreement(rates[0], rates[1], trials[0], trials[1])
    return by_task


def _wins(tally: Tally) -> float:
    """Unrounded, where the sheet states a rate."""
    return tally.successes if tally.rate is None else tally.rate * tally.trials


def _assisted(real: Sequence[Tally], sim: Sequence[Tally]) -> dict[str, Any] | None:
    outcomes = _by_scenario(real)
    guesses = _by_scenario(sim)
    if not outcomes or not set(outcomes) < set(guesses):
        return None
    real_slices = Counter(tally.slice for tally in real)
    sim_slices = Counter(tally.slice for tally in sim)
    for name in sim_slices if any(real_slices) else ():
        if fisher(counted(real_slices[name], len(real)), counted(sim_slices[name], len(sim))) < 0.01:
            return None  # The real trials are no random part of the simulated ones.
    others = [won for scenario, won in guesses.items() if scenario not in outcomes]
    interval = assisted_interval(list(outcomes.values()), [guesses[scenario] for scenario in outcomes], others)
    return {**interval, "paired": len(outcomes), "simulated": len(guesses)}
