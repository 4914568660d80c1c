"""The command that learns by trial and error in a twin."""

from pathlib import Path
from typing import Annotated

from groundtrip import storage
from groundtrip.cli import text
from groundtrip.cli.options import Json, PhysicsFlag, Seed, Spread, TaskPath, Workers, count_flag, flag, working
from groundtrip.cli.output import show
from groundtrip.cli.verdicts import Lines, Result
from groundtrip.errors import GroundtripError
from groundtrip.policy.reinforcement.settings import Reinforcement


def reinforce(
    source: Annotated[Path, flag("A run, whose policy is corrected; or a twin, for a policy or a gait from scratch.")],
    /,
    *,
    out: Annotated[Path, flag("The policy's folder.")],
    task: TaskPath = None,
    policy: Annotated[Path | None, flag("A policy to correct, in place of the run's own.")] = None,
    from_scratch: Annotated[bool, flag("Leave the run's policy aside.")] = False,
    style: Annotated[
        float, flag("The weight on staying like the operator: 0 for speed, 10 for likeness.")
    ] = Reinforcement.style,
    rounds: Annotated[int | None, count_flag("--rounds", "Of playing and learning: 200, or 300 for a gait.")] = None,
    trials: Annotated[int, count_flag("--trials", "Fresh trials, before and after.")] = Reinforcement.trials,
    width: Annotated[float, flag("Of the randomization, in multiples of the fit's uncertainty; 0 for none.")] = 1.0,
    spread: Spread = 0.03,
    physics: PhysicsFlag = "auto",
    seed: Seed = 0,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Improve a policy by reinforcement learning in the twin, or learn a gait. It resumes if it is stopped."""
    settings = Reinforcement(rounds, style, from_scratch, width, spread, trials, seed, physics)
    if storage.kind_of(source) == "policy":
        raise GroundtripError(f"{source} holds a policy. Name its run or its twin first, and pass this as --policy.")
    storage.check_output(out, "policy", source, task, policy)
    from groundtrip import ChunkPolicy, reinforce
    from groundtrip.workflows.rigs import twin_and_task

    twin, chosen = twin_and_task(source, task)
    start = policy or (source if storage.kind_of(source) == "run" else None)
    clone = ChunkPolicy.load(start) if start else None
    with working(workers) as executor:
        result = reinforce(twin, chosen, out, clone, settings, executor=executor, task_file=task)
    show(result, json, _lines)


def _lines(result: Result) -> Lines:
    from groundtrip.stats.intervals import rate_text

    yield f"Learned a {result['learned']} in {result['rounds']} rounds. Fresh trials in the twin, not on a robot:"
    for name in ("before", "after"):
        score = result[name]
        took = f", in {score['median_s']:.1f} s" if score["median_s"] else ""
        took += f", {score['velocity_error_m_s']:.2f} m/s off" if score["velocity_error_m_s"] else ""
        yield f"  {name}: {rate_text(score)}{took}; failures: {text.counts(score['failures'])}"
    if result["after"]["successes"] < result["before"]["successes"]:
        yield "It succeeds less often than before. Try a higher --style, or more --rounds."
    yield f"It reads {', '.join(result['reads'])}. Curves and pictures are in {result['report']}"


COMMANDS = (reinforce,)
