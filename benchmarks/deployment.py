"""`diagnose` and `improve`, on conveyor stand-ins with planted faults. Seeds 0 and 1 were used in development."""

import shutil
from collections import Counter
from dataclasses import replace
from functools import cache, partial

import numpy as np
from common import data, kept, main, show

import groundtrip as gt
from groundtrip.arrays import stream
from groundtrip.data.episode import OBJECTS
from groundtrip.diagnose.attribution import Attribution
from groundtrip.parallel import ordered, processes
from groundtrip.standin.belt import BeltStandIn, draw_belt
from groundtrip.standin.hidden import draw_hidden
from groundtrip.standin.recorder import record_dataset, record_demos
from groundtrip.workflows.runs.finished import FinishedRun

WORLDS = (201, 202, 203)
USUAL = gt.RunSettings(
    gt.FitSettings(hold_out=0),
    generation=gt.Generation(300),
    training=gt.Training(steps=3000, width=128),
    evaluation=gt.Evaluation(2),
)
LOOSE = {"servo.offset": gt.Range(-0.09, 0.09)}  # The lab says that its calibration wanders by this much.
RUNS = {
    "healthy": USUAL,
    "planner": replace(USUAL, behavior="planner"),
    "too wide": replace(USUAL, generation=gt.Generation(300, width=20, budget=3000)),
    "brittle": replace(USUAL, fit=gt.FitSettings(hold_out=0, ranges=LOOSE), generation=gt.Generation(300, width=0)),
    "more spread": replace(USUAL, generation=gt.Generation(300, spread=0.04, seed=1)),
    "more width": replace(USUAL, generation=gt.Generation(300, width=2, seed=1)),
    "probe": replace(USUAL, behavior="planner", generation=gt.Generation(1500)),
}


@cache
def run_of(world, name="healthy"):
    real, out = kept(f"real-{world}"), kept(f"run-{world}-{name}")
    if not real.exists():
        record_dataset(gt.conveyor_stand_in(world), 10, world, real, False)
    if not out.exists() and name != "healthy":  # The stages that they share are done once.
        shutil.copytree(run_of(world).path, out)
        (out / "summary.json").unlink()
    if not (out / "summary.json").exists():
        gt.run(gt.read(real), out, RUNS[name])
    return FinishedRun.open(out)


def faulty(world, fault, size):
    """The stand-in with a fault whose `size` runs from 0, slight, to 1."""
    arm, belt, rng = draw_hidden(world), draw_belt(world), stream(world, fault, round(100 * size))
    heading, worn = rng.uniform(0, 2 * np.pi), np.arange(6) == rng.integers(0, 3)
    aside = np.array([np.cos(heading), np.sin(heading)])
    changes = {
        "added latency": ({"latency": arm.latency + 0.04 + 0.3 * size}, {}),
        "late tracker": ({}, {"latency": belt.latency + 0.08 + 0.25 * size}),
        "worn servo": (
            {
                "stiffness": arm.stiffness / (1 + worn * (1 + 3 * size)),
                "friction": arm.friction * (1 + worn * (1 + 3 * size)),
            },
            {},
        ),
        "faster belt": ({}, {"speed": belt.speed * (1.3 + 1.1 * size)}),
        "moved sensor": ({}, {"offset": belt.offset + (0.007 + 0.01 * size) * aside}),
        "noisy sensor": ({}, {"noise": 0.002 + 0.003 * size}),
        "far starts": ({}, {"room": 0.15}),
        "bouncing": ({}, {"bounce": 0.35 + 0.5 * size}),
        "moved bin": ({}, {"bin_errors": belt.bin_errors + np.array([[-0.04 - 0.02 * size, 0], [0, 0]])}),
    }.get(fault, ({}, {}))
    return BeltStandIn(replace(arm, **changes[0]), replace(belt, **changes[1]))


def deploy(policy, world, fault, size, count, seed, shifted=False):
    """Rollouts as a lab would record them, and their outcomes. Trials are like the demos unless `shifted`."""
    make_rig = partial(faulty, world, fault, size)
    rig = make_rig()
    task, spread = rig.trials, 0.03 * shifted
    if fault == "far starts":
        task, spread = (
            replace(task, shifts=("beyond the demos",), beyond=(0.05 + 0.01 * size, 0.07 + 0.02 * size)),
            1e-3,
        )
    done = gt.evaluate_policies({"": policy}, make_rig, task, gt.Evaluation(count, spread, seed=seed)).rollouts[""]
    episodes = [replace(rig.joint_map.recorded(one.episode), index=k) for k, one in enumerate(done)]
    if fault == "cut short":
        episodes = [episode.cut(0, 20 if k > 4 * size else 400) for k, episode in enumerate(episodes)]
    names = {OBJECTS: rig.channels[OBJECTS]}
    recording = gt.Recording(tuple(episodes), rig.joint_map.names, rig.fps, extra_names=names, origin="stand-in")
    return recording, [one.outcome.success for one in done]


# The true cause, the run, the rig's fault, and how many sizes of it each world gets.
PLANTED = (
    ("timing", "healthy", "added latency", 2),
    ("timing", "healthy", "late tracker", 2),
    ("dynamics", "healthy", "worn servo", 2),
    ("dynamics", "healthy", "faster belt", 2),
    ("perception", "healthy", "moved sensor", 2),
    ("perception", "healthy", "noisy sensor", 1),
    ("behavior", "planner", "none", 2),
    ("randomization", "too wide", "none", 1),
    ("randomization", "brittle", "none", 1),
    ("coverage", "healthy", "far starts", 3),
    ("unmodeled", "healthy", "bouncing", 1),
    ("unmodeled", "healthy", "moved bin", 1),
    ("insufficient_evidence", "healthy", "cut short", 1),
    ("none", "healthy", "none", 14),
)


def _case(job):
    world, number, (truth, name, fault, size) = job
    run = run_of(world, name)
    rollouts, outcomes = deploy(run.policy, world, fault, size, 30, number, shifted=fault == "none" and number % 2)
    found = gt.diagnose_run(run, rollouts, outcomes).summary
    strongest = ", ".join(f"{check['name']} {check['strength']:.1f}" for check in found["checks"][:4])
    print(
        f"  {world} {name}, {fault} {size:.2f}: {sum(outcomes)}/30, {found['causes']}; {strongest} {found['exploits']}",
        flush=True,
    )
    return truth, found["causes"][0]


def _prepare(job):
    for name in job[1]:
        run_of(job[0], name)


def each(work, jobs):
    with processes(None) as executor:
        return list(ordered(work, jobs, executor))


def faults(worlds=WORLDS, planted=PLANTED):
    each(_prepare, [(world, list(dict.fromkeys(row[1] for row in planted))) for world in worlds])
    jobs = []
    for world in worlds:
        rng = stream(world, "sizes")
        cases = [(*row, (k + rng.random()) / count) for *row, count in planted for k in range(count)]
        jobs += [(world, number, case) for number, case in enumerate(cases)]
    results = each(_case, jobs)
    for truth in dict.fromkeys(truth for truth, _ in results):
        print(f"{truth:22}", dict(Counter(found for own, found in results if own == truth)))
    right = [truth == found for truth, found in results if truth != "none"]
    alarms = [found != "none" for truth, found in results if truth == "none"]
    show("planted faults: first cause right", np.mean(right), least=0.85, beside=f"{sum(right)}/{len(right)}")
    show("healthy cases: alarms", np.mean(alarms), most=0.1, beside=f"{sum(alarms)}/{len(alarms)}")


def _success(policy, world, fault, size):
    return float(np.mean(deploy(policy, world, fault, size, 100, 999)[1]))


def _rounds(job):
    """The fault's size is the least of a few that costs 30 points. Two rounds follow, from 20 rollouts each."""
    world, name, fault, other = job
    run, healthy = run_of(world, name), _success(run_of(world).policy, world, "none", 0)
    for size in (0.5, 1.0, 1.5, 2.0):
        if healthy - (before := _success(run.policy, world, fault, size)) >= 0.3 or fault == "none":
            break
    scores = []
    for number in range(2 if name == "healthy" and fault != "far starts" else 1):
        rollouts, outcomes = deploy(run.policy, world, fault, size, 20, 500 + number)
        gt.improve(run, rollouts, out := kept(f"round-{world}-{name}-{fault}-{number}"), outcomes, trials=2)
        run = FinishedRun.open(out)
        scores.append(_success(run.policy, world, fault, size))
    show(f"{name}, {fault}: its cost", healthy - before, least=0.3)
    wrong = _success(run_of(world, other).policy, world, fault, size)
    beside = f"size {size}: {healthy:.2f}, then {before:.2f}, then {scores}; with {other} in place of it, {wrong:.2f}"
    show(
        f"{name}, {fault}: share of the loss won back",
        (scores[-1] - before) / max(healthy - before, 0.01),
        0.8,
        beside=beside,
    )
    show(f"{name}, {fault}: the first round over the other fix", scores[0] - wrong, least=0.01)


def rounds(world=WORLDS[0]):
    _prepare((world, ["healthy", "more spread", "more width"]))
    drifts = ("added latency", "worn servo", "moved sensor", "faster belt")
    each(
        _rounds,
        [(world, "healthy", fault, "more spread") for fault in drifts]
        + [(world, "healthy", "far starts", "more width")],
    )


def splices(world=WORLDS[0]):
    """New demos of the operator and of the planner, joined where they come nearest each other."""
    run = run_of(world, "planner")
    twin, rng = run.twin, stream(world, "splices")
    gt.generate(run.real, twin, run.task, gt.Planner(twin), kept("unseen"), gt.Generation(200, 0.0, seed=77))
    humans, planned = (
        twin.episodes_of(record_demos(gt.conveyor_stand_in(world), 20, 77)),
        twin.episodes_of(gt.read(kept("unseen"))),
    )
    attribution, right = Attribution(run.policy, run.control, twin.episodes_of(run.real), twin.episodes_of(run.sim)), []
    for number, human in enumerate(humans):
        cut = int(rng.integers(30, len(human) - 30))
        own = np.append(human.state[cut], 5 * human.extras[OBJECTS][cut, [1, 2, 8]])
        misses = [
            np.linalg.norm(np.hstack([e.state, 5 * e.extras[OBJECTS][:, [1, 2, 8]]]) - own, axis=1)[15:-15]
            for e in planned
        ]
        nearest = int(np.argmin([miss.min() for miss in misses]))
        other, joint = planned[nearest], 15 + int(np.argmin(misses[nearest]))
        parts = (
            [human.cut(0, cut), other.cut(joint, len(other))]
            if number % 2
            else [other.cut(0, joint), human.cut(cut, len(human))]
        )
        action, state, seen = (
            np.concatenate([get(part) for part in parts])
            for get in (lambda e: e.action, lambda e: e.state, lambda e: e.extras[OBJECTS])
        )
        truth = (np.arange(len(action)) >= len(parts[0])) == number % 2
        right.append(attribution.steps(gt.Episode(0, action, state, {OBJECTS: seen})).like_sim == truth)
    show("spliced rollouts: steps attributed rightly", np.concatenate(right).mean(), least=0.9)


def probe(world=WORLDS[0]):
    """The paper's: 10 real and 1,500 planner demos."""
    run = run_of(world, "probe")
    rollouts, outcomes = deploy(run.policy, world, "none", 0, 100, 0, shifted=True)
    print(f"probe: {sum(outcomes)}/100", gt.diagnose_run(run, rollouts, outcomes).summary["attribution"])


def desk():
    """Real recordings. The run is of the left arm's first 25 episodes, and the other 25 stand for rollouts."""
    small = replace(USUAL, generation=gt.Generation(60), training=gt.Training(steps=500, width=128))
    gt.run(gt.read(data("so101-desk"), arm="left", episodes="0:25"), kept("desk"), small)
    run = FinishedRun.open(kept("desk"))
    left, right = (gt.read(data("so101-desk"), arm=arm, episodes="25:50") for arm in ("left", "right"))
    late = replace(left, episodes=tuple(replace(e, action=e.action[1:], state=e.state[:-1]) for e in left.episodes))
    for name, recording, bounds in (
        ("left", left, (None, 1)),
        ("left, a frame late", late, (1, None)),
        ("right", right, (None, None)),
    ):
        found = gt.diagnose_run(run, run.as_deployed(recording)).summary
        checks = [check for check in found["checks"] if check["cause"] in ("timing", "dynamics")]
        beside = f"{found['causes']} " + " ".join(check["text"] for check in checks)
        show(f"desk, {name}: the strongest gap", checks[0]["strength"], *bounds, beside=beside)


if __name__ == "__main__":
    main(desk, faults, splices, probe, rounds)
