"""Commands that chain every stage."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from groundtrip.cli import text
from groundtrip.cli.options import (
    Fitting,
    Generating,
    Hardware,
    Json,
    Learning,
    OptimizerFlag,
    Reading,
    Scheduler,
    Seed,
    Steps,
    TaskPath,
    TrialCount,
    Workers,
    count_flag,
    flag,
    working,
)
from groundtrip.cli.output import show
from groundtrip.cli.videos import MoreVideos, Source, Watching
from groundtrip.cli.viewing import ViewCommand
from groundtrip.errors import GroundtripError
from groundtrip.parallel import processes

FILMED_SHARE = 0.5  # Of the usual demos and trials, where each has to be drawn.
RunOut = Annotated[Path, flag("The run's folder. An unfinished run there is resumed.")]


def demo(
    *,
    out: RunOut = Path("groundtrip-demo"),
    demos: Annotated[int, count_flag("--demos", "Demos that the synthetic operator records.")] = 15,
    task: Annotated[Path | None, flag("A TOML task for the stand-in, in place of its cube.")] = None,
    pixels: Annotated[bool, flag("Record a camera too, and train camera policies. This takes much longer.")] = False,
    senses: Annotated[bool, flag("Record wrist force, finger pads and motor load too.")] = False,
    count: Annotated[int, count_flag("--count", "Demos to generate.")] = 300,
    steps: Steps = None,
    optimizer: OptimizerFlag = None,
    trials: TrialCount = 200,
    seed: Seed = 0,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Try everything with no data: record on a stand-in simulator, run, and evaluate on the stand-in."""
    from groundtrip import Evaluation, FitSettings, Generation, RunSettings, demo
    from groundtrip.workflows.runs.run import RECOVERY

    learning = Learning(steps=steps, optimizer=optimizer)
    training = learning.settings(seed, out, adamw_steps=4000)
    settings = RunSettings(
        FitSettings(seed=seed),
        task,
        generation=Generation(count, recovery=RECOVERY, seed=seed),
        training=training,
        evaluation=Evaluation(trials, seed=seed),
        carry_steps=learning.carry_steps(training),
    )
    with working(workers) as executor:
        summary = demo(out, settings, demos=demos, pixels=pixels, seed=seed, senses=senses, executor=executor)
    show(summary, json, lambda result: text.run(result, out))


def run(
    dataset: Source,
    /,
    *videos: MoreVideos,
    out: RunOut,
    task: TaskPath = None,
    trials: Annotated[int | None, count_flag("--trials", "Trials of each policy: 400, or 200 with video.")] = None,
    seed: Seed = 0,
    workers: Workers = None,
    json: Json = False,
    reading: Reading = Reading(),
    hardware: Hardware = Hardware(),
    fitting: Fitting = Fitting(),
    generating: Generating = Generating(),
    learning: Learning = Learning(),
    watching: Watching = Watching(),
) -> None:
    """Turn a dataset, videos of a person, or both into a twin, simulated demos, a co-trained policy and a report."""
    if generating.roam:
        raise GroundtripError("run's policy takes its cameras to stand still. Pass --roam to generate, afterwards.")
    recorded, filmed = watching.split(dataset, *videos)
    recording = reading.read(recorded) if recorded else None  # The rest takes seconds to import.
    from groundtrip import Evaluation, Generation, RunSettings, run, run_videos
    from groundtrip.workflows.runs.run import RECOVERY
    from groundtrip.workflows.tasks import TaskFile

    share = FILMED_SHARE if recording and recording.filmed else 1.0
    settings = RunSettings(
        fitting.settings(reading, hardware, seed),
        task,
        generating.behavior or ("human" if filmed else TaskFile.read(task).usual_behavior()),
        generating.settings(seed, RECOVERY, round(share * Generation.count)),
        training := learning.settings(seed, out),
        Evaluation(trials or round(share * Evaluation.trials), generating.spread, seed=seed),
        generating.videos(),
        not generating.no_restyle,
        learning.carry_steps(training),
    )
    viewer = ViewCommand(fitting.corrections, reading, hardware)
    with working(workers) as executor, viewer.named(recorded, run=out):
        robot = hardware.robot(recording) if recording else hardware.stock_robot()
        if filmed:
            summary = run_videos(filmed, out, settings, recording=recording, robot=robot, executor=executor)
        else:
            assert recording
            summary = run(recording, out, settings, robot=robot, executor=executor)
    show(
        {**summary, "fit": viewer.added_to(summary["fit"], out)},
        json,
        lambda result: text.run(result, out),
    )


def study(
    file: Annotated[Path | None, flag("A TOML file of sizes and sweeps.")] = None,
    /,
    *,
    out: Annotated[Path, flag("The study's folder. Its finished cells are kept.")],
    quick: Annotated[bool, flag("Only the five conditions, small and with one training seed.")] = False,
    pixels: Annotated[bool, flag("Policies read a camera in place of the object tracker.")] = False,
    world_seed: Annotated[
        tuple[int, ...], flag("Draws the stand-in's hidden values. Several may follow.", consume_multiple=True)
    ] = (),
    workers: Workers = None,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Vary world and behavior independently, on a stand-in that sorts objects off a conveyor."""
    from groundtrip import Study

    settings = Study.preset(quick, pixels)
    settings = settings.with_file(file) if file else settings
    settings = replace(settings, world_seeds=tuple(dict.fromkeys(world_seed)) or settings.world_seeds)
    from groundtrip import study

    with working(workers, scheduler, processes) as executor:
        summary = study(out, settings, executor=executor)
    show(summary, json, lambda result: text.study(result, out))


COMMANDS = (demo, run, study)
