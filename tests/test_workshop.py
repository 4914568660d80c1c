"""The study's stand-in asks for things that no twin knows, and that no generator draws."""

from dataclasses import replace

import numpy as np

import groundtrip as gt
from groundtrip.standin.workshop import UNGENERATED
from groundtrip.tasks.carry.conveyor import Conveyor, Fixtures


def conditions(task, spread, count):
    """(N, 3) each drawn item's speed, width and distance from the middle of the lane."""
    rng = np.random.default_rng(0)
    items = [task.draw(rng, spread).items[0] for _ in range(count)]
    middle = task.layout.lane[:, 1].mean()
    across = [abs(item.position[:2] @ task.layout.axes[1] - middle) for item in items]
    return np.column_stack(
        [[np.linalg.norm(item.velocity) for item in items], [item.size[1] for item in items], across]
    )


def test_the_far_trials_lie_beyond_what_a_perfect_twin_generates():
    trials = gt.workshop_stand_in(3).trials
    generated = conditions(Conveyor(trials.layout, trials.table, trials.start, 12), gt.Generation.spread, 2000)
    for column, name in enumerate(UNGENERATED):
        tried = conditions(replace(trials, shifts=[name]), 0.03, 200)
        assert tried[:, column].min() > generated[:, column].max()


def test_each_workshop_has_its_own_bins_and_colors():
    rigs = [gt.workshop_stand_in(seed) for seed in (0, 1)]
    bins = [Fixtures().bin, *(rig.trials.fixtures.bin for rig in rigs)]
    assert len({tuple(size) for size in bins}) == 3
    assert not np.allclose(*(rig.camera.sorted_colors for rig in rigs), atol=20)
