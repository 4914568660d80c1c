"""The whole loop with no data: record on the stand-in, run, and try the policies on the stand-in."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.counts import check_count
from groundtrip.data.episode import Recording
from groundtrip.data.formats.lerobot.reader import read_lerobot
from groundtrip.evaluate.trials import Evaluation, evaluate_policies
from groundtrip.sim.robots.models import robot_of
from groundtrip.standin.recorder import record_dataset
from groundtrip.standin.rig import StandIn
from groundtrip.standin.task_rig import BASE_OFFSET
from groundtrip.tasks.task_file import TaskDescription
from groundtrip.workflows.rigs import stand_in
from groundtrip.workflows.runs.run import FirstRun, RunSettings, first_run
from groundtrip.workflows.runs.run_folder import RunFolder, open_run
from groundtrip.workflows.runs.source import Source, claim
from groundtrip.workflows.runs.stages import Products, Summary, finish
from groundtrip.workflows.tasks import TaskFile


def demo(
    out: Path | str,
    settings: RunSettings | None = None,
    *,
    demos: int = 15,
    pixels: bool = False,
    seed: int = 0,
    senses: bool = False,
    executor: Executor | None = None,
) -> dict[str, Any]:
    """`seed` draws the stand-in. The stages of `run` see only the dataset that its operator records.

    With a task file in `settings`, the stand-in has that task's entities. With `senses`, it has touch and force.
    """
    check_count("--demos", demos)
    settings = settings or RunSettings()
    described = TaskFile.read(settings.task).description
    make_rig = partial(stand_in, seed, settings.task if described else None, senses)
    rig = make_rig()
    with open_run(Path(out)) as folder:
        claim(folder, Source("the demo"))
        recording = _record(folder, rig, demos, seed, pixels, described)
        robot = robot_of(recording, base_offset=BASE_OFFSET if len(rig.robot.arms) == 2 else None)
        products = first_run(folder, FirstRun(recording, robot, settings, executor))
        _try_on_stand_in(folder, products, make_rig, settings.evaluation, executor)
        return finish(folder, products, settings.evaluation)


def _record(
    folder: RunFolder, rig: StandIn, demos: int, seed: int, pixels: bool, task: TaskDescription | None
) -> Recording:
    def work() -> Summary:
        with storage.new_folder(folder.path / "dataset", "dataset") as (staged, manifest):
            manifest |= record_dataset(rig, demos, seed, staged, pixels)
        return {"episodes": demos, "rig": f"{'sensing' if rig.senses else 'standin'}:{seed}"}

    folder.stage("record", [demos, seed, pixels, *filter(None, [task, bool(rig.senses)])], ["dataset"], work)
    return replace(read_lerobot(folder.path / "dataset"), path=str(folder.home / "dataset"))


def _try_on_stand_in(
    folder: RunFolder,
    products: Products,
    make_rig: Callable[[], StandIn],
    in_twin: Evaluation,
    executor: Executor | None,
) -> None:
    """With half as many trials as in the twin."""

    def work() -> Summary:
        settings = replace(in_twin, trials=math.ceil(in_twin.trials / 2))
        trials = evaluate_policies(products.contenders, make_rig, make_rig().task, settings, executor=executor)
        trials.save(folder.path / "trials_standin.csv")
        return {**trials.summary(), "spread_m": settings.spread}

    folder.stage("evaluate_standin", None, ["trials_standin.csv"], work)
