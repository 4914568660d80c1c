"""Run a study's cells, a stage at a time, and report them."""

import operator
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from groundtrip import progress, storage
from groundtrip.errors import GroundtripError
from groundtrip.parallel import ordered
from groundtrip.workflows.study import results
from groundtrip.workflows.study.design import Cell, Study

if TYPE_CHECKING:
    from groundtrip.workflows.study.lab import StudyCache

Job = tuple[Any, ...]  # A cell, and any further arguments.


def study(out: Path | str, settings: Study | None = None, *, executor: Executor | None = None) -> dict[str, Any]:
    """Make whatever `out` does not hold yet. Workers on other machines must see that folder under the same path."""
    from groundtrip.report.pages import study_report
    from groundtrip.workflows.study.lab import StudyCache

    out = Path(out)
    settings = settings or Study()
    groups = settings.cells()
    cells = list(dict.fromkeys(cell for group in groups.values() for cell in group.values()))
    most_demos = max(settings.real_demos, *(cell.real for cell in cells))
    worlds = [StudyCache(out.resolve(), settings, seed, most_demos) for seed in settings.world_seeds]
    seeds = range(settings.training_seeds)

    with storage.locked(out, "study"):
        for folder in out.glob("world-*"):
            storage.clear_staging(folder)
        _in_each_world("Recording on the stand-in", StudyCache.record, worlds, [()], executor)
        steps = _Steps(worlds, cells, executor)
        steps.do(
            "Making twins",
            StudyCache.ground,
            lambda cell: [(settings.twin_of(cell),)] if cell.sim or settings.pixels else [],
        )
        steps.do("Generating demos", StudyCache.generate, lambda cell: [(cell.demo_part(),)] if cell.sim else [])
        steps.do(
            "Choosing real shares",
            StudyCache.share,
            lambda cell: [(replace(cell, recipe=None),)] if cell.sim and cell.real_share is None else [],
        )
        trials = steps.do(
            "Training and trying policies", StudyCache.trial, lambda cell: [(cell, seed) for seed in seeds]
        )

        if all(cell in steps.failed for cell in groups["conditions"].values()):
            raise GroundtripError(steps.failed[cells[0]])
        runs = {
            cell: [[trials[world][cell, seed] for seed in seeds] for world in range(len(worlds))]
            for cell in steps.cells
        }
        summary = storage.plain(_summary(settings, worlds, runs, steps.failed))
        storage.write_text(out / "report.html", study_report(summary))
        storage.write_json(out / "summary.json", summary)
        return summary


class _Steps:
    """Takes the cells through one step after another. A cell that cannot be made drops out, and the rest go on."""

    def __init__(self, worlds: Sequence["StudyCache"], cells: Sequence[Cell], executor: Executor | None) -> None:
        self.cells = list(cells)
        self.failed: dict[Cell, str] = {}
        self._worlds = worlds
        self._executor = executor

    def do(self, label: str, work: Callable[..., Any], jobs_of: Callable[[Cell], list[Job]]) -> list[dict[Job, Any]]:
        jobs = list(dict.fromkeys(job for cell in self.cells for job in jobs_of(cell)))
        by_world = _in_each_world(label, partial(_or_refusal, work), self._worlds, jobs, self._executor)
        for world, by_job in zip(self._worlds, by_world, strict=True):
            for cell in self.cells:
                for job in jobs_of(cell):
                    if isinstance(by_job[job], GroundtripError):
                        self.failed.setdefault(cell, f"In world {world.seed}: {by_job[job]}")
        self.cells = [cell for cell in self.cells if cell not in self.failed]
        return by_world


def _in_each_world(
    label: str, work: Callable[..., Any], worlds: Sequence["StudyCache"], jobs: Sequence[Job], executor: Executor | None
) -> list[dict[Job, Any]]:
    """For each world, the result of each job."""
    places = [(number, job) for number in range(len(worlds)) for job in jobs]
    calls = [partial(work, worlds[number], *job) for number, job in places]
    by_world: list[dict[Job, Any]] = [{} for _ in worlds]
    for count, result in enumerate(ordered(operator.call, calls, executor)):
        number, job = places[count]
        by_world[number][job] = result
        progress.advance(label, count + 1, len(places))
    return by_world


def _or_refusal(work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return work(*arguments)
    except GroundtripError as refusal:
        return refusal


def _summary(
    settings: Study, worlds: Sequence["StudyCache"], runs: Mapping[Cell, results.Runs], failed: Mapping[Cell, str]
) -> dict[str, Any]:
    groups: dict[str, dict[str, Cell]] = {}
    left_out = []
    for part, group in settings.cells().items():
        for name, cell in group.items():
            if cell in failed:
                left_out.append({"part": part, "name": name, "reason": failed[cell]})
            else:
                groups.setdefault(part, {})[name] = cell
    scores = {part: {name: results.score(runs[cell]) for name, cell in group.items()} for part, group in groups.items()}
    sweeps = [part for part in groups if part.startswith("sweep.")]
    named = groups["conditions"] | groups.get("few_real", {}) | groups.get("second_question", {})
    swept = {f"{part} {name}": cell for part in sweeps for name, cell in groups[part].items()}
    return {
        "evidence": "stand-in",
        "settings": settings,
        "training": settings.training(Cell(0, real_share=settings.real_share), 0),
        **{part: scores[part] for part in groups if part not in sweeps},
        "sweeps": {part.removeprefix("sweep."): scores[part] for part in sweeps},
        "effects": results.effects({name: runs[cell] for name, cell in named.items()}),
        "paper": results.paper(),
        "worlds": {world.seed: world.notes(named | swept) for world in worlds},
        "left_out": left_out,
    }
