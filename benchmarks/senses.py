"""Touch, force, load and inertial sensors, on real recordings and on stand-ins; and advice, checked by applying it."""

import os
import time
from dataclasses import replace
from functools import partial
from itertools import permutations, product
from pathlib import Path

import numpy as np
from common import QUICK_FIT, data, kept, main, show, stored
from control import cloned
from scipy import signal, stats
from threadpoolctl import threadpool_limits

import groundtrip as gt
from groundtrip import storage
from groundtrip.diagnose.advice.bench import ChangedBench
from groundtrip.parallel import pool
from groundtrip.standin.hidden import draw_hidden
from groundtrip.standin.recorder import record_dataset
from groundtrip.standin.senses import PADS
from groundtrip.standin.task_rig import TaskStandIn
from groundtrip.workflows.tasks import TaskFile
from groundtrip.workflows.tracks import replay_tracks
from groundtrip.world.fit import ungrounded
from groundtrip.world.senses.fitting import with_senses
from groundtrip.world.senses.prediction import predict_senses

SEEDS = tuple(map(int, os.environ.get("SEEDS", "1002,1003,1004").split(",")))
WORKERS = int(os.environ.get("WORKERS", "2"))
TASKS = Path(__file__).parents[1] / "examples/tasks/so101"
HOLE, FRUIT = TASKS / "hidden-hole.toml", TASKS / "fruit.toml"
DEMOS, STEPS, TRIALS = gt.Generation(200, 0.0, zeros=1.0), gt.Training(steps=4000), gt.Evaluation(100, 0.0, seed=7)
STANDING = (300, 625, 950)  # The rows of go1-sensors that are fitted, and then those that are scored.
OCTAVES = (6, 12.5, 25, 50, 100, 200)  # Hertz.


def pushes():
    for name, halves in product(("flat", "three-feet"), permutations(("0:25", "25:50"))):
        seen, unseen = (gt.TrackTable.read(data(f"pushes/{name}.parquet"), part) for part in halves)
        fitted = gt.fit_tracks(seen.tracks, gt.ObjectSettings("pushed", data("pushes/triangle.xml")))
        band = replay_tracks(unseen, fitted, None)["force_band"]
        beside = "±({floor_n:.2f} N + {share:.1%})".format(**band)
        show(f"{name} {halves[1]}: force within the 90% band", band["coverage"], least=0.85, most=0.95, beside=beside)


def load():
    motions = gt.read(data("so101-sweeps"))
    for fold in (3, 0, 2, 1):
        _show_load(fold, *(motions.only_episodes([n for n in range(12) if (n % 4 == fold) == side]) for side in (0, 1)))


def _show_load(fold, seen, unseen):
    """The load is unsigned, so the line is fitted to the size of command minus position."""
    twin = gt.fit(seen, settings=QUICK_FIT)
    sides, errors = [twin.episodes_of(side) for side in (seen, unseen)], []
    for joint, (name, sensed) in enumerate(predict_senses(twin, sides[1]).items()):
        (gaps, loads), (new_gaps, new_loads) = (
            np.vstack([np.column_stack([np.abs(e.action - e.state)[:, joint], e.extras[name]]) for e in side]).T
            for side in sides
        )
        line = np.sqrt(np.mean((np.polyval(np.polyfit(gaps, loads, 1), new_gaps) - new_loads) ** 2))
        errors.append((sensed.summary()["rmse"], line, sensed.summary()["coverage"]))
    ours, line, coverage = np.mean(errors, axis=0)
    beside = f"{ours:.3f} against {line:.3f}; the band covers {coverage:.0%}"
    show(f"load of {fold}:12:4: mean error over the line's", ours / line, most=0.7, beside=beside)


def imu():
    columns = gt.Columns(time="Time(s)", commands="JointPos*", states="JointPos*")
    log = gt.read(data("go1-sensors"), columns=columns)
    seen, unseen = (log.episodes[0].cut(*rows) for rows in (STANDING[:2], STANDING[1:]))
    log = replace(log, episodes=(seen,), units="radians")
    twin = with_senses(ungrounded(log, gt.load_robot(log.names, name="quadruped")), log)
    ratios = []
    for sense in (sense for sense in twin.senses if sense.kinds & {"gyro", "accelerometer"}):
        [made] = sense.gauges[0].noise_from(np.random.default_rng(0).standard_normal((1, 100_000)))[0]
        first, second = (_octaves(part.extras[sense.name][:, 0], log.fps) for part in (seen, unseen))
        ratios.append(_octaves(made, log.fps) / second)
        beside = f"{np.round(ratios[-1], 1)}; the real first half's {np.round(first / second, 1)}"
        show(
            f"{sense.name}: worst octave's factor in amplitude",
            np.exp(np.abs(np.log(ratios[-1])).max()),
            most=2,
            beside=beside,
        )
    show("IMU: median factor over axes and octaves", np.exp(np.median(np.abs(np.log(ratios)))))


def _octaves(values, fps):
    hertz, power = signal.welch(values, fps, nperseg=128, detrend="linear")
    return np.sqrt(stats.binned_statistic(hertz, power, bins=OCTAVES).statistic)


def hole_run(seed):
    """The twin is fitted to eight demos with the cube, and the planner makes the task's."""

    def record(out):
        with storage.new_folder(out, "dataset") as (staged, manifest):
            manifest |= record_dataset(gt.stand_in(seed, senses=True), 8, seed, staged, False)

    settings = gt.RunSettings(QUICK_FIT, HOLE, "planner", DEMOS, STEPS, gt.Evaluation(4, 0.0))
    with pool(WORKERS) as executor:
        gt.run(gt.read(stored(f"sensed-{seed}", record)), kept(f"hole-{seed}"), settings, executor=executor)
    return kept(f"hole-{seed}")


class ChangedStandIn(TaskStandIn):
    """With the change made to its own hardware."""

    def __init__(self, seed, path, change):
        hidden, self._change = draw_hidden(seed), change
        stiffness = hidden.stiffness * np.append(np.full(5, change.gains), 1)
        changed = {"latency": max(hidden.latency + change.delay, 0), "grip": hidden.grip * change.pad_friction}
        super().__init__(
            replace(hidden, has_senses=True, stiffness=stiffness, **changed), TaskFile.read(path).description
        )
        self.task = ChangedBench(self.task, change)

    def _build(self, spec):
        super()._build(spec)
        ChangedBench(self.task, self._change).alter(spec)


def success(policy, seed, path, **change):
    make_rig = partial(ChangedStandIn, seed, path, gt.Change("", **change))
    with pool(WORKERS) as executor, threadpool_limits(1):
        trials = gt.evaluate_policies({"": policy}, make_rig, make_rig().task, TRIALS, executor=executor)
    return np.mean([one.outcome.success for one in trials.rollouts[""]])


def advised(name, run, settings=None):
    began, was_kept = time.perf_counter(), kept(name).exists()
    with pool(WORKERS) as executor, threadpool_limits(1):
        out = stored(name, lambda out: gt.advise(run, out, settings, executor=executor))
    if not (was_kept or settings):
        show(f"{name}: minutes", (time.perf_counter() - began) / 60, most=15)
    return storage.read_json(out / storage.MANIFEST)


def advice():
    pairs = []
    for seed in SEEDS:
        run, out = hole_run(seed), kept(f"hole-advice-{seed}")
        rows = advised(out.name, run)["changes"]
        as_it_is = success(gt.ChunkPolicy.load(run), seed, HOLE)
        retrained = (as_it_is + success(gt.ChunkPolicy.load(out / "policies/retrained-1"), seed, HOLE)) / 2
        actual = {}
        for row in rows:
            policy = gt.ChunkPolicy.load(out / row["policy"] if row["policy"] else run)
            before = retrained if row["retrained"] else as_it_is
            actual[row["name"]] = success(policy, seed, HOLE, **row["change"]) - before
            beside = (
                f"from {before:.2f}; predicted {row['gain']:+.2f} from {row['success_before']:.2f}, {row['verdict']}"
            )
            least = 0.25 if row["name"] == "add wrist force" else None
            show(f"{seed}, {row['name']}: gain", actual[row["name"]], least=least, beside=beside)
        own = [(row["gain"], actual[row["name"]]) for row in rows]
        pairs += own
        show(f"{seed}: rank correlation over {len(rows)} changes", stats.spearmanr(own).statistic)
        show(f"{seed}: gain of the first advice", own[0][1], least=0.01, beside=rows[0]["name"])
    show("rank correlation of predicted and actual gains", stats.spearmanr(pairs).statistic, least=0.7)


def fruit():
    for seed in SEEDS:
        twin = gt.Twin.load(hole_run(seed))
        task = gt.load_task(FRUIT, twin)
        sim = gt.read(
            stored(f"fruit-{seed}", partial(gt.generate, None, twin, task, gt.TaskPlanner(twin, task), settings=DEMOS))
        )
        policies = (gt.train(None, [sim], replace(STEPS, channels=channels), twin=twin) for channels in ((), (PADS,)))
        without, touching = (success(policy, seed, FRUIT) for policy in policies)
        show(f"{seed}: gain of touch on the fruit", touching - without, least=0.25, beside=f"from {without:.2f}")


def cube():
    """With no sensor recorded, so `advise` tries typical ones."""
    result = advised(f"cube-advice-{SEEDS[0]}", cloned(SEEDS[0]), gt.Advising(only=("add wrist force", "add touch")))
    for row in result["changes"]:
        beside = "from {success_before:.2f}: {verdict}".format(**row)
        show(f"pick and place, {row['name']}: gain in the twin", row["gain"], beside=beside)
    show("pick and place: senses said to be needed", list(result["senses"].values()).count("needed"), most=0)


if __name__ == "__main__":
    main(pushes, load, imu, advice, fruit, cube)
