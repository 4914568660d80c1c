"""Commands that learn from a deployment."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from groundtrip import storage
from groundtrip.cli import text, verdicts
from groundtrip.cli.options import Json, Reading, Seed, TaskPath, Workers, count_flag, flag, working
from groundtrip.cli.output import show

if TYPE_CHECKING:
    from groundtrip.data.episode import Recording
    from groundtrip.workflows.runs.finished import FinishedRun

Run = Annotated[Path, flag("The run whose policy was deployed.")]
Rollouts = Annotated[Path, flag("A dataset of the deployment. The reading flags apply to it.")]
Outcomes = Annotated[Path | None, flag("A sheet with each rollout's outcome, in order. Those of evaluate need none.")]
Which = Annotated[str | None, flag("Which policy of that sheet made the rollouts.")]
Demos = Annotated[Path | None, flag("The run's real demos, if they have moved.")]


def _open(
    run: Path,
    rollouts: Path,
    trials: Path | None,
    policy: str | None,
    dataset: Path | None,
    task: Path | None,
    reading: Reading,
) -> tuple["FinishedRun", "Recording", list[bool] | None]:
    from groundtrip.workflows.runs.finished import FinishedRun, outcomes_of

    finished = FinishedRun.open(run, dataset, task)
    deployed = finished.as_deployed(reading.read(rollouts))
    return finished, deployed, outcomes_of(deployed, trials, policy)


def diagnose(
    run: Run,
    /,
    *,
    rollouts: Rollouts,
    trials: Outcomes = None,
    out: Annotated[Path | None, flag("An HTML page, with the timeline and the embedding.")] = None,
    policy: Which = None,
    dataset: Demos = None,
    task: TaskPath = None,
    seed: Annotated[int, flag("Changes nothing: every draw here is fixed.", show=False)] = 0,
    workers: Workers = None,
    json: Json = False,
    reading: Reading = Reading(),
) -> None:
    """Say whether the twin's world transfers, whether it teaches the behavior you want, and what to do."""
    from groundtrip.workflows.runs.diagnosis import MARKER, diagnose_run

    if out:
        storage.check_apart(out, rollouts, trials, dataset)
        storage.check_file(out, MARKER)
    with working(1):
        diagnosis = diagnose_run(*_open(run, rollouts, trials, policy, dataset, task, reading))
    if out:
        diagnosis.save(out)
    show(diagnosis.summary, json, verdicts.diagnose)


def improve(
    run: Run,
    /,
    *,
    rollouts: Rollouts,
    out: Annotated[Path, flag("The next run's folder.")],
    trials: Outcomes = None,
    count: Annotated[int | None, count_flag("--count", "Demos to generate; by default as many as before.")] = None,
    steps: Annotated[int | None, count_flag("--steps", "Training steps; by default as many as before.")] = None,
    twin_trials: Annotated[
        int, count_flag("--twin-trials", "Trials of the old and the new policy in the refitted twin.")
    ] = 200,
    policy: Which = None,
    dataset: Demos = None,
    task: TaskPath = None,
    seed: Seed = 0,
    workers: Workers = None,
    json: Json = False,
    reading: Reading = Reading(),
) -> None:
    """Do one round: refit the twin to the rollouts, generate where they failed, and retrain."""
    from groundtrip import improve

    before, deployed, outcomes = _open(run, rollouts, trials, policy, dataset, task, reading)
    with working(workers) as executor:
        summary = improve(
            before, deployed, out, outcomes, count=count, steps=steps, trials=twin_trials, seed=seed, executor=executor
        )
    show(summary, json, lambda result: text.run(result, out))


COMMANDS = (diagnose, improve)
