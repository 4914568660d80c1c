"""Commands that chain every stage."""

from pathlib import Path
from typing import Annotated

from groundtrip.cli import text
from groundtrip.cli.options import (
    Dataset,
    Fitting,
    Generating,
    Hardware,
    Json,
    Reading,
    RealShare,
    Seed,
    Steps,
    TaskPath,
    TrialCount,
    Workers,
    flag,
    working,
)
from groundtrip.cli.output import show
from groundtrip.policy.settings import Training

RunOut = Annotated[Path, flag("The run's folder. An unfinished run there is resumed.")]


def demo(
    *,
    out: RunOut = Path("groundtrip-demo"),
    demos: Annotated[int, flag("Demos that the synthetic operator records.")] = 15,
    pixels: Annotated[bool, flag("Record a camera too, and train camera policies. This takes much longer.")] = False,
    count: Annotated[int, flag("Demos to generate.")] = 300,
    steps: Steps = 4000,
    trials: TrialCount = 200,
    seed: Seed = 0,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Try everything with no data: record on a stand-in simulator, run, and evaluate on the stand-in."""
    from groundtrip import Evaluation, FitSettings, Generation, RunSettings, demo
    from groundtrip.workflows.run import RECOVERY

    settings = RunSettings(
        FitSettings(seed=seed),
        generation=Generation(count, recovery=RECOVERY, seed=seed),
        training=Training(steps=steps, seed=seed),
        evaluation=Evaluation(trials, seed=seed),
    )
    with working(workers) as executor:
        summary = demo(out, settings, demos=demos, pixels=pixels, seed=seed, executor=executor)
    show(summary, json, lambda result: text.run(result, out))


def run(
    dataset: Dataset,
    /,
    *,
    out: RunOut,
    task: TaskPath = None,
    real_share: RealShare = Training.real_share,
    steps: Steps = Training.steps,
    trials: TrialCount = 400,
    seed: Seed = 0,
    workers: Workers = None,
    json: Json = False,
    reading: Reading = Reading(),
    hardware: Hardware = Hardware(),
    fitting: Fitting = Fitting(),
    generating: Generating = Generating(),
) -> None:
    """Turn a dataset into a twin, simulated demos, a co-trained policy and a report."""
    from groundtrip import Evaluation, RunSettings, run
    from groundtrip.workflows.run import RECOVERY

    settings = RunSettings(
        fitting.settings(hardware, seed),
        task,
        generating.behavior,
        generating.settings(seed, RECOVERY),
        Training(real_share, steps, seed=seed),
        Evaluation(trials, generating.spread, seed=seed),
        generating.videos(),
        not generating.no_restyle,
    )
    recording = reading.read(dataset)
    with working(workers) as executor:
        summary = run(recording, out, settings, robot=hardware.robot(recording), executor=executor)
    show(summary, json, lambda result: text.run(result, out))


COMMANDS = (demo, run)
