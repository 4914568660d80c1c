"""Run a study's cells, a stage at a time, and report them."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

from groundtrip import progress, storage
from groundtrip.parallel import ordered
from groundtrip.workflows.study import results
from groundtrip.workflows.study.design import Cell, Study


def study(out: Path | str, settings: Study | None = None, *, executor: Executor | None = None) -> dict[str, Any]:
    """Make whatever `out` does not hold yet. Workers on other machines must see that folder under the same path."""
    from groundtrip.report.pages import study_report
    from groundtrip.workflows.study.lab import StudyCache

    out, settings = Path(out), settings or Study()
    groups = settings.cells()
    cells = list(dict.fromkeys(cell for group in groups.values() for cell in group.values()))
    recorded = max(settings.real_demos, *(cell.real for cell in cells))
    labs = [StudyCache(out.resolve(), settings, seed, recorded) for seed in settings.world_seeds]

    def each(label: str, work: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]) -> dict[tuple[Any, ...], Any]:
        """By each lab's number and each distinct job."""
        keys, done = [(k, *job) for k in range(len(labs)) for job in dict.fromkeys(jobs)], {}
        for key, result in zip(
            keys, ordered(_call, [(work, labs[k], *job) for k, *job in keys], executor), strict=True
        ):
            done[key] = result
            progress.advance(label, len(done), len(keys))
        return done

    with storage.locked(out, "study"):
        for folder in out.glob("world-*"):
            storage.clear_staging(folder)
        for outdated in ("summary.json", "report.html"):
            (out / outdated).unlink(missing_ok=True)
        simulated = [replace(cell, recipe=None) for cell in cells if cell.sim]
        each("Recording on the stand-in", StudyCache.record, [()])
        each("Making twins", StudyCache.ground, [(Cell(cell.real, grounded=cell.grounded),) for cell in simulated])
        each("Generating demos", StudyCache.generate, [(replace(cell, real_share=None),) for cell in simulated])
        each("Choosing real shares", StudyCache.share, [(cell,) for cell in simulated if cell.real_share is None])
        seeds = range(settings.training_seeds)
        done = each(
            "Training and trying policies", StudyCache.trial, [(cell, seed) for seed in seeds for cell in cells]
        )
        runs = {cell: [[done[k, cell, seed] for seed in seeds] for k in range(len(labs))] for cell in cells}
        scores = {part: {name: results.score(runs[cell]) for name, cell in own.items()} for part, own in groups.items()}
        named = groups["conditions"] | groups.get("few_real", {}) | groups.get("second_question", {})
        swept = {f"{part} {name}": cell for part, own in groups.items() if "." in part for name, cell in own.items()}
        summary = storage.plain(
            {
                "evidence": "stand-in",
                "settings": settings,
                "training": settings.training(Cell(0, real_share=settings.real_share), 0),
                **{part: own for part, own in scores.items() if "." not in part},
                "sweeps": {part.removeprefix("sweep."): own for part, own in scores.items() if "." in part},
                "effects": results.effects({name: runs[cell] for name, cell in named.items()}),
                "paper": results.paper(),
                "worlds": {lab.seed: lab.notes(named | swept) for lab in labs},
            }
        )
        storage.write_text(out / "report.html", study_report(summary))
        storage.write_json(out / "summary.json", summary)
        return summary


def _call(job: Sequence[Any]) -> Any:
    return job[0](*job[1:])
