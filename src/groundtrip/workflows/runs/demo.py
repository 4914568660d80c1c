"""The whole loop with no data: record on the stand-in, run, and try the policies on the stand-in."""

from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.data.formats.lerobot.reader import read_lerobot
from groundtrip.evaluate.trials import evaluate_policies
from groundtrip.sim.robots.models import robot_of
from groundtrip.standin.recorder import record_dataset
from groundtrip.workflows.rigs import stand_in
from groundtrip.workflows.runs.run import RunSettings, finish, load_policies, run_stages
from groundtrip.workflows.runs.run_folder import open_run


def demo(
    out: Path | str,
    settings: RunSettings | None = None,
    *,
    demos: int = 15,
    pixels: bool = False,
    seed: int = 0,
    executor: Executor | None = None,
) -> dict[str, Any]:
    """`seed` draws the stand-in. The stages of `run` see only the dataset that its operator records."""
    out, settings = Path(out), settings or RunSettings()

    def record() -> dict[str, Any]:
        with storage.new_folder(out / "dataset", "dataset") as (staged, manifest):
            manifest |= record_dataset(stand_in(seed), demos, seed, staged, pixels)
        return {"episodes": demos, "rig": f"standin:{seed}"}

    def try_out() -> dict[str, Any]:
        trials = replace(settings.evaluation, trials=-(-settings.evaluation.trials // 2))
        done = evaluate_policies(
            load_policies(folder), partial(stand_in, seed), stand_in(seed).task, trials, executor=executor
        )
        done.save(out / "trials_standin.csv")
        return {**done.summary(), "spread_m": trials.spread}

    with open_run(out) as folder:
        folder.claim("the demo")
        folder.stage("record", [demos, seed, pixels], ["dataset"], record)
        recording = read_lerobot(out / "dataset")
        task = run_stages(folder, recording, robot_of(recording), settings, executor)
        folder.stage("evaluate_standin", None, ["trials_standin.csv"], try_out)
        return finish(folder, recording, task, settings)
