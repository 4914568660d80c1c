"""Commands that try policies, compare them and offer them to others."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import validators

from groundtrip import storage
from groundtrip.cli import verdicts
from groundtrip.cli.options import (
    DryRun,
    Json,
    Reading,
    Scheduler,
    Seed,
    Spread,
    TaskPath,
    Workers,
    count_flag,
    flag,
    working,
)
from groundtrip.cli.output import progress_shown, show
from groundtrip.errors import GroundtripError

Column = str | None


def evaluate(
    *policies: Annotated[
        str,
        flag(
            "Our policies or runs, LeRobot checkpoints, file.py:function, or openpi servers as ws://HOST:PORT. "
            "With --task, a twin stands for MPC in it."
        ),
    ],
    on: Annotated[
        str,
        flag(
            "A run, a twin with --task, a robot's file, a dataset; or standin, sensing, conveyor, workshop or "
            "legged[:SEED]."
        ),
    ],
    out: Annotated[Path | None, flag("A CSV file for the trials. The rollouts go beside it, as datasets.")] = None,
    trials: Annotated[
        int | None,
        count_flag("--trials", "For each policy, half of them outside the demonstrated region: 200, or 20 on a robot."),
    ] = None,
    spread: Spread = 0.03,
    disturb: Annotated[bool, flag("Push the arm, move the object or slip the grasp in every trial.")] = False,
    delay: Annotated[float, flag("Seconds that each inference takes, in simulation.")] = 0.0,
    stop_early: Annotated[bool, flag("On a robot, stop once the sequential test has a verdict.")] = False,
    dry_run: DryRun = False,
    task: TaskPath = None,
    twin: Annotated[Path | None, flag("On a dataset, the twin of the reach test: by default a policy's own.")] = None,
    seed: Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
    json: Json = False,
    reading: Reading = Reading(),
) -> None:
    """Try policies on the same fresh scenarios, or compare their commands with a dataset's."""
    on_robot = on.lower().endswith(".toml")
    if not on_robot and _is_dataset(on):
        if out or trials or disturb or delay or stop_early or dry_run or task:
            raise GroundtripError("On a dataset no trial is run. Leave out the flags for trials, and --out.")
        from groundtrip.workflows.deploy.offline import try_on_dataset

        with working(1):
            scores = try_on_dataset(policies, reading.read(Path(on)), twin)
        return show(scores, json, verdicts.offline)
    if twin or reading != Reading():
        raise GroundtripError(f"--on {on} is no dataset. Leave out --twin, --episodes and the other flags for one.")
    if on_robot:  # The rest takes seconds to import, so a bad file is refused first.
        from groundtrip.adapters.robot_file import RobotFile

        RobotFile.read(Path(on))
    from groundtrip import Evaluation
    from groundtrip.workflows.deploy.robots import RobotSetup
    from groundtrip.workflows.deploy.trials import try_on_robot, try_policies

    settings = Evaluation((20 if on_robot else 200) if trials is None else trials, spread, disturb, seed, delay)
    if on_robot:
        summary = try_on_robot(policies, RobotSetup.of(Path(on), task), out, settings, dry_run, stop_early)
    elif dry_run or stop_early:
        raise GroundtripError("--dry-run and --stop-early are for a robot. Pass its TOML file as --on.")
    else:
        with working(workers, scheduler) as executor:
            summary = try_policies(policies, on, out, settings, task, executor)
    show(summary, json, verdicts.dry_run if dry_run else verdicts.compare)


def _is_dataset(on: str) -> bool:
    is_stand_in = on.partition(":")[0] in ("standin", "conveyor")
    return not is_stand_in and Path(on).exists() and storage.kind_of(Path(on)) in (None, "dataset")


def compare(
    *files: Annotated[Path, flag("Trial sheets as CSV or xlsx: a row for each trial, or counts.")],
    sim: Annotated[tuple[Path, ...], flag("Sheets of the same policies in simulation.", consume_multiple=True)] = (),
    policy: Annotated[Column, flag("The column of policies. Without one, each file is a policy.")] = None,
    success: Annotated[Column, flag("The column of outcomes; or a,b where each policy has its own.")] = None,
    trials: Annotated[Column, flag("The column of trial counts.")] = None,
    scenario: Annotated[Column, flag("The column that pairs trials.")] = None,
    score: Annotated[Column, flag("The column of partial scores.")] = None,
    by: Annotated[Column, flag("The column to slice by.", alias="--slice")] = None,
    budget: Annotated[
        int | None, flag("The most trials of each policy, fixed beforehand. Then you may look after every trial.")
    ] = None,
    out: Annotated[Path | None, flag("An HTML page with plots.")] = None,
    json: Json = False,
) -> None:
    """Say what trial sheets show, and what they cannot tell."""
    from groundtrip import SheetColumns, compare

    columns = SheetColumns(policy, success, trials, scenario, score, by)
    with progress_shown():
        summary = compare(files, sim=sim, columns=columns, budget=budget)
    if out:
        from groundtrip.report.pages import comparison_report

        storage.check_apart(out, *files, *sim)
        with storage.new_file(out, b"<title>Trials compared</title>") as staged:
            staged.write_text(comparison_report(summary), encoding="utf-8")
    show(summary, json, verdicts.compare)


def serve(
    policy: Annotated[Path, flag("A policy's folder, or a run.")],
    /,
    *,
    host: Annotated[str, flag("Anyone who can reach this address can use the policy.")] = "127.0.0.1",
    port: Annotated[int, flag("0 picks a free one.", validator=validators.Number(gte=0, lte=65535))] = 8000,
    max_megabytes: Annotated[float, flag("Of one message.", validator=validators.Number(gt=0, lte=1024))] = 16,
    json: Json = False,
) -> None:
    """Offer a policy over openpi's WebSocket protocol, in the robot's own units."""
    from groundtrip import ChunkPolicy
    from groundtrip.adapters.openpi import policy_server, server_facts

    loaded = ChunkPolicy.load(policy)
    try:
        server = policy_server(loaded, loaded.joint_map, loaded.fps, host, port, round(max_megabytes * 2**20))
    except OSError as error:
        raise GroundtripError(f"Cannot listen on {host}:{port} ({error}). Choose another --port or --host.") from error
    with server:
        address = "ws://{}:{}".format(*server.socket.getsockname())
        show({"address": address, **server_facts(loaded, loaded.joint_map, loaded.fps)}, json, verdicts.serve)
        sys.stdout.flush()
        try:
            server.serve_forever()
        except KeyboardInterrupt:
            return


COMMANDS = (evaluate, compare, serve)
