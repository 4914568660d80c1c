"""The commands' short training by Shampoo, beside AdamW's long one, on planned demos of task files."""

from functools import partial
from pathlib import Path

from common import USUAL_TRAINING, command, cpu_seconds, main, share, show, stored

import groundtrip as gt

TASKS = Path(__file__).parents[1] / "examples/tasks/so101"
SEED = 1202


def compare(name):
    file, twin = TASKS / f"{name}.toml", gt.stock_twin()
    words = ("generate", "--robot", "so101", "--task", file, "--count", 300, "--recovery", 0.25, "--seed", SEED)
    sim, task = gt.read(stored(f"planned-{name}", lambda out: command(*words, "--out", out))), gt.load_task(file, twin)
    (ours, seconds), (theirs, longer) = (
        cpu_seconds(gt.train, None, [sim], how) for how in (USUAL_TRAINING, gt.Training())
    )
    trials = gt.evaluate_policies(
        {"shampoo": ours, "adamw": theirs}, partial(gt.TwinRig, twin, task), task, gt.Evaluation(150, seed=SEED)
    )
    shampoo, adamw = map(share, trials.summary()["policies"].values())
    show(f"{name}: success", shampoo, beside=f"AdamW {adamw:.2f}")
    show(f"{name}: time over AdamW's", seconds / longer, most=0.6, beside=f"{seconds:.0f} s and {longer:.0f} s")


def drawer():
    compare("drawer")


def stack():
    compare("stack")


if __name__ == "__main__":
    main(drawer, stack)
