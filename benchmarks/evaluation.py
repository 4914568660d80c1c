"""The statistics, by simulation; and how well a twin ranks policies on the stand-in."""

from dataclasses import replace
from functools import partial

import numpy as np
from common import kept, main, show
from scipy import stats

import groundtrip as gt
from groundtrip.arrays import stream
from groundtrip.parallel import ordered, processes
from groundtrip.standin.recorder import record_dataset
from groundtrip.stats.borrowing import agreement
from groundtrip.stats.intervals import counted
from groundtrip.stats.sequential import boundary, z_score
from groundtrip.world.fit import ungrounded

REPEATS = 2000
SLACK = 2.6 * np.sqrt(0.05 * 0.95 / REPEATS)  # Monte Carlo error, for the worst of a grid.
WORLD = 301


def _stops(a, b, budget):
    """Whether each of many comparisons reached a verdict, and after how many trials of each policy."""
    wins = (stream(0, f"{a} {b}").random((2, REPEATS, 200))[..., :budget] < np.array([a, b])[:, None, None]).cumsum(
        axis=2
    )
    passed = np.abs(z_score(*wins, np.arange(1, budget + 1))) >= boundary(budget)
    return passed.any(axis=1), np.where(passed.any(axis=1), passed.argmax(axis=1) + 1, budget)


def _fishers_power(a, b, trials):
    own, other = np.arange(trials + 1)[:, None], np.arange(trials + 1)
    tail = stats.hypergeom.cdf(np.minimum(own, other), 2 * trials, own + other, trials)
    return (stats.binom.pmf(own, trials, a) * stats.binom.pmf(other, trials, b) * (2 * tail <= 0.05)).sum()


def sequential():
    worst = max(
        _stops(rate, rate, budget)[0].mean() for rate in (0.05, 0.2, 0.35, 0.5, 0.7, 0.9) for budget in (20, 50, 200)
    )
    show("sequential: worst false positives", worst, most=round(0.05 + SLACK, 3))
    fixed = next(trials for trials in range(10, 200) if _fishers_power(0.5, 0.85, trials) >= 0.9)
    budget = next(budget for budget in range(fixed, 200) if _stops(0.5, 0.85, budget)[0].mean() >= 0.9)
    used = _stops(0.5, 0.85, budget)[1].mean()
    show(
        "sequential: trials saved",
        1 - used / fixed,
        least=0.35,
        beside=f"{used:.1f} of a budget of {budget}; Fisher {fixed}",
    )


def _borrowed(rate, correlation, sim_rate=None):
    """Coverage, and the trials that Clopper-Pearson needs for the same mean width, over the 50 used."""
    rng, sim_rate, intervals, plain = stream(0, f"{rate} {correlation}"), sim_rate or rate, [], []
    both = rate * sim_rate + correlation * np.sqrt(rate * (1 - rate) * sim_rate * (1 - sim_rate))
    for _ in range(REPEATS):
        sim = rng.random(2000) < sim_rate
        real = rng.random(50) < np.where(sim[:50], both / sim_rate, (rate - both) / (1 - sim_rate))
        found = gt.assisted_interval(real, sim[:50], sim[50:])
        intervals.append((found["low"], found["high"]))
        plain.append(int(real.sum()))
    low, high = np.array(intervals).T
    widths = np.array([(found := counted(k, 50))["high"] - found["low"] for k in range(51)])
    return np.mean((low <= rate) & (rate <= high)), (widths[plain].mean() / (high - low).mean()) ** 2


def borrowing():
    coverages = []
    for rate in (0.5, 0.8):
        (good, worth), (useless, still) = (_borrowed(rate, correlation) for correlation in (0.8, 0.0))
        show(f"borrowing at {rate}: trials saved", 1 - 1 / worth, least=0.35)
        show(f"borrowing at {rate}: extra trials with a useless sim", 1 / still - 1, most=0.2)
        coverages += [good, useless]
    coverages += [_borrowed(*case)[0] for case in ((0.1, 0.8), (0.95, 0.5), (0.3, 0.0, 0.9), (0.5, -0.8))]
    show("borrowing: worst coverage", min(coverages), least=round(0.95 - SLACK, 3))


def _ranked(job):
    """One policy's successes on the stand-in, in the fitted twin and in the stock model."""
    first, demos, steps = job
    real, twin = gt.read(kept("ranking/real")), gt.Twin.load(kept("ranking/twin"))
    policy = gt.train(real.only_episodes(range(first, first + demos)), settings=gt.Training(steps=steps, width=128))
    rig = gt.conveyor_stand_in(WORLD)
    layout, height = rig.tape_measure()
    stock = replace(ungrounded(real), belt=layout, table=height)
    # The lab knows which trials it will run. Each model places them by its own table and belt.
    tasks = [rig.task, *(replace(rig.task, layout=one.belt, table=one.table, mass=0.01) for one in (twin, stock))]
    rigs = [
        partial(gt.conveyor_stand_in, WORLD),
        *(partial(gt.TwinRig, *pair) for pair in zip((twin, stock), tasks[1:], strict=True)),
    ]
    trials = (gt.evaluate_policies({"": policy}, *pair, gt.Evaluation(400)) for pair in zip(rigs, tasks, strict=True))
    return [done.summary()["policies"][""]["successes"] / 400 for done in trials]


def ranking():
    """The policies learn from few or many demos, so that they differ. The twin is fitted to ten."""
    record_dataset(gt.conveyor_stand_in(WORLD), 60, WORLD, kept("ranking/real"), False)
    gt.fit(gt.read(kept("ranking/real"), episodes="50:60"), settings=gt.FitSettings(hold_out=0)).save(
        kept("ranking/twin")
    )
    jobs = [
        (0, 3, 1500),
        (3, 5, 1500),
        (8, 7, 1500),
        (15, 9, 1500),
        (24, 12, 1500),
        (0, 16, 1500),
        (20, 25, 2000),
        (0, 50, 3000),
    ]
    with processes(None) as executor:
        real, *models = np.array(list(ordered(_ranked, jobs, executor))).T
    show("policies between 20 and 80%", ((real >= 0.2) & (real <= 0.8)).sum(), least=5, beside=str(real))
    for name, rates, bounds in zip(("twin", "stock"), models, ((0.05, 0.93), (None, None)), strict=True):
        found = agreement(real, rates, np.full(8, 400), np.full(8, 400))
        show(f"{name}: MMRV", found["mmrv"], most=bounds[0], beside=str(rates))
        show(f"{name}: r", found["pearson"], least=bounds[1])


if __name__ == "__main__":
    main(sequential, borrowing, ranking)
