"""The command that says what to sense and what to build."""

from pathlib import Path
from typing import Annotated

from groundtrip import storage
from groundtrip.cli.options import Json, Scheduler, Seed, Workers, count_flag, flag, working
from groundtrip.cli.output import show
from groundtrip.cli.verdicts import Lines, Result
from groundtrip.diagnose.advice.change import read_changes


def advise(
    run: Annotated[Path, flag("A finished run.")],
    /,
    *,
    out: Annotated[Path | None, flag("A folder for the page and the changed policies: RUN-advice by default.")] = None,
    changes: Annotated[Path | None, flag("A TOML file of your own changes, to try beside the usual ones.")] = None,
    only: Annotated[tuple[str, ...], flag("A change's name, or sense, bench or controller. Repeatable.")] = (),
    trials: Annotated[int, count_flag("--trials", "Of each change.")] = 200,
    spread: Annotated[float | None, flag("Meters beyond the demonstrated region. By default the run's.")] = None,
    task: Annotated[Path | None, flag("The run's task again, if it is Python code.")] = None,
    dataset: Annotated[Path | None, flag("Where the run's demos are now, if they have moved.")] = None,
    seed: Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Try changes to the senses, the bench and the controller in a run's twin, and rank them by what they gain."""
    own = tuple(read_changes(changes)) if changes else ()
    out = out or run.resolve().with_name(f"{run.resolve().name}-advice")
    storage.check_output(out, "advice", run, changes, task, dataset)
    from groundtrip import Advising, advise
    from groundtrip.workflows.runs.finished import FinishedRun

    finished = FinishedRun.open(run, dataset, task)
    with working(workers, scheduler) as executor:
        result = advise(finished, out, Advising(own, only, trials, spread, seed), executor=executor)
    show(result, json, _lines)


def _lines(result: Result) -> Lines:
    yield "The run's policy succeeds in {success:.0%} of {trials} trials in the twin, not on a robot.".format(**result)
    width = max(len(row["name"]) for row in result["changes"])
    yield f"  {'change':{width}}  points gained     spread of worlds"
    for row in result["changes"]:
        gain, low, high = (100 * row[key] for key in ("gain", "low", "high"))
        spread = f"{100 * row['spread_before']:2.0f} to {100 * row['spread']:2.0f}"
        yield f"  {row['name']:{width}}  {gain:+z4.0f} [{low:+z4.0f}, {high:+z4.0f}]  {spread}  {row['verdict']}"
    if result["senses"]:
        yield " ".join(f"{sense.capitalize()} is {verdict}." for sense, verdict in result["senses"].items())
    yield f"Costs, settings and pictures: {result['report']}"


COMMANDS = (advise,)
