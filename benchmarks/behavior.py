"""Behavior grounding: generated from the even episodes of real recordings, against the odd ones."""

import tempfile
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from common import QUICK_FIT, USUAL_TRAINING, command, data, main, show
from mujoco.batch import Batch

import groundtrip as gt
from groundtrip.parallel import ordered, pool
from groundtrip.policy.settings import CARRY_STEPS
from groundtrip.sim.robots.robot import substeps
from groundtrip.sim.task import SETTLE_SECONDS

SETS = {"chess": ("so101-chess", "both", 20), "desk, left": ("so101-desk", "left", 50)}
SEED = 101
WORK = tempfile.TemporaryDirectory()


@cache
def grounded(name):
    folder, arm, count = SETS[name]
    even, odd = (gt.read(data(folder), arm=arm, episodes=f"{first}:{count}:2") for first in (0, 1))
    twin = gt.fit(even, settings=QUICK_FIT)
    with pool(None) as executor:
        return even, odd, twin, gt.reconstruct_scene(even, twin, executor=executor)


def generated(name, behavior, workers=None, **settings):
    even, _, twin, scene = grounded(name)
    behavior, out = gt.Human(even, twin, scene) if behavior == "human" else gt.Planner(twin), Path(WORK.name) / "sim"
    began = time.perf_counter()
    with pool(workers) as executor:
        summary = gt.generate(
            even,
            twin,
            scene.task(twin),
            behavior,
            out,
            gt.Generation(seed=SEED, **settings),
            scene=scene,
            executor=executor,
        )
    return {**summary, "seconds": time.perf_counter() - began}, gt.read(out)


def style():
    for name in SETS:
        even, odd, twin, _ = grounded(name)
        real = gt.style(even, odd, twin=twin)
        for behavior in ("human", "planner"):
            for spread, least in ((0.06, 0.7), (0.02, 0.85)):
                summary, sim = generated(name, behavior, count=240, budget=240, spread=spread)
                show(f"{name}, {behavior}: yield at {spread} m", summary["yield"], least)
            found, copies = gt.style(sim, odd, twin=twin), gt.style(sim, even, twin=twin)["nearest_deg"]
            show(
                f"{name}, {behavior}: AUC",
                found["auc"],
                most=0.7 if behavior == "human" else None,
                beside=f"real {real['auc']:.2f}",
            )
            show(
                f"{name}, {behavior}: degrees from the nearest source",
                copies["a_to_b"],
                beside=f"real {copies['b_to_b']:.1f}",
            )
            show(
                f"{name}, {behavior}: square centimeters covered",
                found["a"]["grasp_area_cm2"],
                beside=f"real {real['a']['grasp_area_cm2']:.1f}",
            )


def recovery():
    for name in SETS:
        even, _, twin, scene = grounded(name)
        mixes = [[generated(name, "human", spread=0.02, recovery=share)[1]] for share in (0.0, 0.7)]
        with pool(None) as executor:
            policies = dict(
                zip(
                    ("plain", "recovery"),
                    ordered(
                        partial(gt.train, even, settings=replace(USUAL_TRAINING, steps=CARRY_STEPS), twin=twin),
                        mixes,
                        executor,
                    ),
                    strict=True,
                )
            )
            task, trials = scene.task(twin), gt.Evaluation(200, 0.02, disturb=True, seed=SEED)
            scores = gt.evaluate_policies(policies, partial(gt.TwinRig, twin, task), task, trials, executor=executor)
        plain, sturdy = (score["successes"] / 2 for score in scores.summary()["policies"].values())
        show(f"{name}: points gained under disturbances", sturdy - plain, least=20, beside=f"{plain}% to {sturdy}%")


def bare_speed(threads):
    """Steps a second of the same scene under the same commands, with nothing but `ctrl` set between frames."""
    even, _, twin, scene = grounded("chess")
    demos = scene.sources() * 8
    commands = {e.index: e.action for e in twin.episodes_of(even)}
    frames = min(demo.frames for demo in demos)
    sent = np.array([commands[demo.episode][:frames] for demo in demos])

    def play(_):
        rig = gt.TwinRig(twin, scene.task(twin))
        rig.reset([demo.scenario for demo in demos])
        batch: Batch = rig.simulator.batch
        for frame in range(frames):
            batch.bind("ctrl")[:] = sent[:, frame]
            batch.step(nstep=substeps(twin.fps))

    began = time.perf_counter()
    with pool(threads) as executor:
        list(ordered(play, range(2), executor))
    return 2 * len(demos) * frames * substeps(twin.fps) / (time.perf_counter() - began)


def speed():
    twin = grounded("chess")[2]
    generated("chess", "human", count=4)
    (one, first), (two, second) = (generated("chess", "human", workers, count=900, spread=0.02) for workers in (1, 2))
    steps = substeps(twin.fps) * (one["simulated_frames"] + one["attempts"] * round(SETTLE_SECONDS * twin.fps))

    bare, bare_pair = bare_speed(1), bare_speed(2)
    beside = f"{steps / one['seconds']:.0f} and {bare:.0f} steps a second"
    show("generation over bare mujoco.batch", steps / one["seconds"] / bare, least=0.5, beside=beside)
    same = first.provenance()["sha256"] == second.provenance()["sha256"]
    show(
        "two workers over one",
        one["seconds"] / two["seconds"],
        least=1.8,
        beside=f"{one['seconds']:.0f} s for 900 demos on one; bare physics gains {bare_pair / bare:.2f}",
    )
    show("episodes identical", same, least=1)


def memory():
    work = Path(WORK.name)
    grounded("chess")[2].save(work / "twin")
    flags = [data("so101-chess"), "--episodes", "0:20:2", "--twin", work / "twin", "--out", work / "sim"]
    small, large = (command("generate", *flags, "--count", count)[2] for count in (500, 5000))
    show("peak memory, 5,000 demos over 500", large / small, most=1.2, beside=f"{small:.2f} and {large:.2f} GB")


if __name__ == "__main__":
    main(style, recovery, speed, memory)
