"""The example task files on stock robots, with no dataset, and what the contacts say about the push."""

from pathlib import Path

import numpy as np
from common import cpu_seconds, data, kept, main, show

import groundtrip as gt

EXAMPLES = Path(__file__).parents[1] / "examples" / "tasks"
SEED = 101
ATTEMPTS = 50
MOVING = 0.0005  # Meters in a frame.


def examples(robot, twin):
    """Starts lie up to the default --spread beyond each file's regions."""
    settings = gt.Generation(ATTEMPTS, budget=ATTEMPTS, labels=True, seed=SEED)
    for name in ("push", "stack", "drawer"):
        task = gt.load_task(EXAMPLES / robot / f"{name}.toml", twin)
        out = kept(f"{robot}-{name}")
        summary, seconds = cpu_seconds(gt.generate, None, twin, task, gt.TaskPlanner(twin, task), out, settings)
        beside = f"{summary['kept']}/{summary['attempts']} in {seconds:.0f} CPU-seconds {summary['failures']}"
        show(f"{robot}, {name}: yield", summary["yield"], least=0.8, beside=beside)
        if name == "push":
            push_contacts(robot, gt.read(out).episodes)


def push_contacts(robot, episodes):
    """In a push the puck moves while one finger touches it, is never pinched, and stays on the table."""
    touched, pinched, airborne, rises = [], [], [], []
    for episode in episodes:
        fixed_jaw, moving_jaw, support = episode.extras["label.contacts"].T.astype(bool)
        path = episode.extras["label.poses"][:, :3]
        moving = np.append(False, np.linalg.norm(np.diff(path, axis=0), axis=1) > MOVING)
        touched.append((fixed_jaw ^ moving_jaw)[moving].mean())
        pinched.append((fixed_jaw & moving_jaw).any())
        airborne.append(not support[1:].all())
        rises.append(np.ptp(path[:, 2]))
    beside = f"the least of any demo is {min(touched):.2f}"
    show(f"{robot}, push: moving frames with one finger on the puck", np.mean(touched), least=0.7, beside=beside)
    show(f"{robot}, push: demos in which both fingers touch it at once", sum(pinched), most=0)
    show(f"{robot}, push: demos in which it leaves the table", sum(airborne), most=0)
    show(f"{robot}, push: its greatest change in height, mm", 1000 * max(rises), most=2)


def so101():
    examples("so101", gt.stock_twin("so101"))


def panda():
    examples("panda", gt.stock_twin(data("../models/panda/panda.xml")))


if __name__ == "__main__":
    main(so101, panda)
