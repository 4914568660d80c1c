"""What a set of trials shows, and what it cannot tell."""

import itertools
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from groundtrip import storage
from groundtrip.data.episode import Finding
from groundtrip.data.formats.sheets import SheetColumns, Tally, read_sheet
from groundtrip.errors import GroundtripError
from groundtrip.stats.borrowing import agreement, assisted_interval
from groundtrip.stats.intervals import ALPHA, counted, fisher, holm, mcnemar, trials_needed
from groundtrip.stats.sequential import sequential_test

RANKS = ("real", "stand-in", "twin")  # The first that there is gets compared.
MOST_POLICIES = 100


def compare(
    files: Sequence[Path | str],
    *,
    sim: Sequence[Path | str] = (),
    columns: SheetColumns | None = None,
    budget: int | None = None,
) -> dict[str, Any]:
    """Statistics of trial sheets. Those in `sim` hold simulated trials. A `budget` adds the sequential test."""
    paths, tallies, findings = [Path(path) for path in (*files, *sim)], [], []
    if not files or len({path.resolve() for path in paths}) < len(paths):
        raise GroundtripError("Name at least one trial sheet, and each only once.")
    names = [
        name for side in (files, sim) for name in storage.short_names([Path(path).with_suffix("") for path in side])
    ]
    for number, path in enumerate(paths):
        sheet = read_sheet(path, columns or SheetColumns(), names[number])
        tallies += [
            replace(one, evidence="twin") if number >= len(files) else one for one in sheet.tallies if one.trials
        ]
        findings += sheet.findings
    for label in ("policy", "slice"):
        tallies = _spelled_alike(tallies, label, findings)
    if (count := len({one.policy for one in tallies})) > MOST_POLICIES:
        raise GroundtripError(f"The sheets name {count} policies. Name the policies' column with --policy.")
    if not tallies:
        raise GroundtripError("The sheets count no trial. Fill in their rows.")
    return storage.plain({**summarize(tallies, budget), "findings": findings})


def _spelled_alike(tallies: Sequence[Tally], label: str, findings: list[Finding]) -> list[Tally]:
    """Labels that differ only in case or a full stop get their first spelling."""
    spellings: dict[str, dict[str, None]] = defaultdict(dict)
    keys = [unicodedata.normalize("NFKC", getattr(one, label)).casefold().rstrip(".") for one in tallies]
    for key, one in zip(keys, tallies, strict=True):
        spellings[key][getattr(one, label)] = None
    merged = (list(names) for names in spellings.values() if len(names) > 1)
    findings += [Finding("names_merged", "warning", f"{names} are taken for one {label}.") for names in merged]
    first: dict[str, Any] = {key: next(iter(names)) for key, names in spellings.items()}
    return [replace(one, **{label: first[key]}) for key, one in zip(keys, tallies, strict=True)]


def summarize(tallies: Sequence[Tally], budget: int | None = None) -> dict[str, Any]:
    sides = _grouped(tallies, lambda one: one.evidence)
    best, *lesser = (name for name in RANKS if name in sides)
    main, *simulated = (_grouped(sides[name], lambda one: one.policy) for name in (best, *lesser))
    summary: dict[str, Any] = {
        "evidence": best,
        "policies": {name: _score(own) for name, own in main.items()},
        "agreement": {},
    }
    summary["pairs"] = _pairs(main, budget)
    if simulated:
        summary["simulated"] = {
            side: {name: _score(own) for name, own in policies.items()}
            for side, policies in zip(lesser, simulated, strict=True)
        }
        summary["agreement"] = _agreement(sides[best], sides[lesser[-1]])
        assisted = {name: _assisted(own, simulated[-1].get(name, [])) for name, own in main.items()}
        summary["assisted"] = {name: found for name, found in assisted.items() if found}
    return summary


def _grouped(tallies: Sequence[Tally], key: Callable[[Tally], str]) -> dict[str, list[Tally]]:
    groups = defaultdict(list)
    for one in tallies:
        groups[key(one)].append(one)
    return dict(groups)


def _count(tallies: Sequence[Tally]) -> dict[str, Any]:
    return counted(sum(one.successes for one in tallies), sum(one.trials for one in tallies))


def _score(tallies: Sequence[Tally]) -> dict[str, Any]:
    slices = _grouped([one for one in tallies if one.slice], lambda one: one.slice)
    found = {**_count(tallies), "slices": {name: _count(slices[name]) for name in sorted(slices)}}
    found["failures"] = dict(Counter(one.failure for one in tallies if one.failure))
    if scores := [one.score for one in tallies if one.score is not None and one.trials == 1]:
        half = stats.t.ppf(1 - ALPHA / 2, len(scores) - 1) * stats.sem(scores) if len(scores) > 1 else np.nan
        mean = float(np.mean(scores))
        found["partial_score"] = {"mean": mean, "low": mean - half, "high": mean + half, "trials": len(scores)}
    return found


def _by_scenario(tallies: Sequence[Tally]) -> dict[tuple[str, str], bool]:
    """Empty unless each is one trial of a scenario of its own."""
    found = {(one.task, one.scenario): bool(one.successes) for one in tallies if one.scenario and one.trials == 1}
    return found if len(found) == len(tallies) else {}


def _pairs(policies: Mapping[str, Sequence[Tally]], budget: int | None) -> list[dict[str, Any]]:
    names, counts, pairs = list(itertools.combinations(policies, 2)), {n: _count(t) for n, t in policies.items()}, []
    if budget and any(one.trials > 1 for own in policies.values() for one in own):
        raise GroundtripError("The sequential test needs a row for each trial, in their order. Leave out --budget.")
    for a, b in names:
        first, second = (_by_scenario(policies[name]) for name in (a, b))
        shared = [scenario for scenario in first if scenario in second]
        # A session that was stopped may have left one scenario half done.
        paired = bool(shared) and len(shared) >= max(len(first), len(second)) - 1
        outcomes = [[own[scenario] for scenario in shared] for own in (first, second)]
        rates = [
            float(np.mean(o)) if paired else counts[n]["successes"] / counts[n]["trials"]
            for n, o in zip((a, b), outcomes, strict=True)
        ]
        pair: dict[str, Any] = {
            "a": a,
            "b": b,
            "test": "McNemar" if paired else "Fisher",
            "difference": rates[0] - rates[1],
        }
        pair["uncorrected"] = mcnemar(*outcomes) if paired else fisher(counts[a], counts[b])
        needed = trials_needed(rates[0], rates[1], ALPHA / len(names))
        pair["more_trials"] = needed and max(needed - min(counts[a]["trials"], counts[b]["trials"]), 1)
        if budget:
            ordered = ([bool(one.successes) for one in policies[name]] for name in (a, b))
            pair["sequential"] = sequential_test(next(ordered), next(ordered), budget, ALPHA / len(names))
        pairs.append(pair)
    for pair, p_value in zip(pairs, holm([pair["uncorrected"] for pair in pairs]), strict=True):
        ahead = "a" if pair["difference"] > 0 else "b"
        verdict = pair["sequential"]["verdict"] if budget else ahead if p_value < ALPHA else ""
        better = pair[verdict] if verdict in ("a", "b") else None
        pair |= {"p_value": p_value, "better": better, "more_trials": None if better else pair["more_trials"]}
    return sorted(pairs, key=lambda pair: pair["uncorrected"])


def _agreement(real: Sequence[Tally], sim: Sequence[Tally]) -> dict[str, Any]:
    found, simulated = {}, _grouped(sim, lambda one: one.task)
    for task, own in _grouped(real, lambda one: one.task).items():
        sides = [_grouped(side, lambda one: one.policy) for side in (own, simulated.get(task, []))]
        if len(shared := [name for name in sides[0] if name in sides[1]]) > 1:
            trials = np.array([[sum(one.trials for one in side[name]) for name in shared] for side in sides])
            wins = [
                [
                    sum(one.successes if one.rate is None else one.rate * one.trials for one in side[name])
                    for name in shared
                ]
                for side in sides
            ]
            rates = np.round(wins / trials, 12)
            found[task or "all"] = agreement(rates[0], rates[1], trials[0], trials[1])
    return found


def _assisted(real: Sequence[Tally], sim: Sequence[Tally]) -> dict[str, Any] | None:
    outcomes, guesses = _by_scenario(real), _by_scenario(sim)
    if not outcomes or not set(outcomes) < set(guesses):
        return None
    for name in {one.slice for one in sim} if any(one.slice for one in real) else ():
        if fisher(*(counted(sum(one.slice == name for one in side), len(side)) for side in (real, sim))) < 0.01:
            return None  # The real trials are no random part of the simulated ones.
    others = [won for scenario, won in guesses.items() if scenario not in outcomes]
    interval = assisted_interval(list(outcomes.values()), [guesses[scenario] for scenario in outcomes], others)
    return {**interval, "paired": len(outcomes), "simulated": len(guesses)}
