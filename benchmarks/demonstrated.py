"""Tasks other than pick and place, from demos: what is inferred of real ones, and what stand-ins' demos teach."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from common import QUICK_FIT, cpu_seconds, data, kept, main, share, show

import groundtrip as gt
from groundtrip.behavior.generate import BATCH, Generator
from groundtrip.parallel import ordered, pool, processes
from groundtrip.reconstruct.staged.reading import read_groups
from groundtrip.sim.robots.models import robot_of
from groundtrip.sim.robots.robot import substeps
from groundtrip.sim.task import SETTLE_SECONDS
from groundtrip.standin.recorder import record_demos
from groundtrip.standin.task_rig import BASE_OFFSET
from groundtrip.workflows.runs.run import RECOVERY
from groundtrip.workflows.tasks import TaskFile

EXAMPLES = Path(__file__).parents[1] / "examples/tasks/so101"
NAMES = ("pour", "fold", "rope", "hand-over", "push", "stack", "drawer", "door")
TAUGHT = ("rope", "push", "drawer")
SEEDS = (921, 922)  # Seeds 3, 901, 902, 911 and 912 served development.
DEMOS, ATTEMPTS, GENERATED, TRIALS = 10, 2 * BATCH, 300, 100
FRANKA = {3: "fold", 4: "fold", 9: "lid", 10: "lid", 11: "stack", 12: "stack"}


def franka():
    recording = gt.read(data("franka-tabletop"))
    twin = gt.fit(recording, robot_of(recording, data("../models/panda/panda.xml")))
    with pool(None) as executor:
        scene = gt.reconstruct_scene(recording, twin, executor=executor)
    kinds = {episode: group.kind for group in scene.groups for episode in group.episodes}
    demos = [demo for demo in scene.all_demos if demo.episode in FRANKA]
    unrefined = sum(demo.carries[0].inferred.success for demo in demos)
    show("franka-tabletop: inferred as what they are", sum(kinds[k] == FRANKA[k] for k in FRANKA), 6, beside=str(kinds))
    show("  succeed when replayed", sum(demo.verified for demo in demos), 4, beside=f"{unrefined} with no refinement")
    unworded = [replace(episode, task=f"task {episode.task.encode().hex()}") for episode in twin.performed(recording)]
    kinds = {one.episode.index: group.kind for group in read_groups(twin, unworded, "") for one in group.readings}
    show("  inferred with no words in the texts", sum(kinds[k] == FRANKA[k] for k in FRANKA), beside=str(kinds))


@cache
def grounded(name, seed):
    file = EXAMPLES / f"{name}.toml"
    demos = record_demos(gt.stand_in(seed, file), DEMOS, seed)
    twin = gt.fit(demos, robot_of(demos, base_offset=BASE_OFFSET if name == "hand-over" else None), QUICK_FIT)
    scene = TaskFile.read(file).scene(demos, twin, None)
    return demos, twin, scene, gt.load_task(file, twin, scene)


def generated(name, seed, **settings):
    demos, twin, scene, task = grounded(name, seed)
    out, generation = kept(f"{name}-{seed}"), gt.Generation(recovery=RECOVERY, seed=seed, **settings)
    return gt.generate(demos, twin, task, gt.Human(demos, twin, scene), out, generation, scene=scene), out


def bare_steps_a_second(name, seed):
    """The same scene under the commands of a batch of generated demos, with nothing but `ctrl` set between frames."""
    demos, twin, scene, task = grounded(name, seed)
    generator = Generator(twin, task, gt.Human(demos, twin, scene), gt.Generation(seed=seed))
    attempts = [attempt for attempt in generator.attempt(range(12)) if attempt.episode]
    rig = gt.TwinRig(twin, task)
    rig.reset([attempt.scenario for attempt in attempts])
    batch, commands = rig.simulator.batch, [attempt.episode.action for attempt in attempts]
    ctrl, lengths = batch.bind("ctrl"), np.array([len(rows) for rows in commands])

    def run():
        for frame in range(lengths.max()):
            ctrl[:] = [rows[min(frame, len(rows) - 1)] for rows in commands]
            batch.step(np.flatnonzero(lengths > frame), nstep=substeps(twin.fps))

    return lengths.sum() * substeps(twin.fps) / cpu_seconds(run)[1]


def _yield_and_speed(case):
    _, twin, scene, _ = grounded(*case)
    bare = bare_steps_a_second(*case)  # This also compiles what generation needs.
    (summary, _), seconds = cpu_seconds(generated, *case, count=ATTEMPTS, budget=ATTEMPTS)
    steps = substeps(twin.fps) * (summary["simulated_frames"] + summary["attempts"] * round(SETTLE_SECONDS * twin.fps))
    return summary, scene.summary()["replay_successes"], steps / seconds, bare


def yields():
    cases = [(name, seed) for name in NAMES for seed in SEEDS]
    with processes(None) as executor:
        for case, (summary, replays, steps, bare) in zip(
            cases, ordered(_yield_and_speed, cases, executor), strict=True
        ):
            beside = f"{summary['kept']}/{summary['attempts']}; {replays} of {DEMOS} demos replay"
            show("{}, stand-in {}: yield".format(*case), summary["yield"], least=0.7, beside=beside)
            show(
                "  generation over bare physics", steps / bare, least=0.5, beside=f"{steps:.0f} and {bare:.0f} steps/s"
            )


def _taught(case):
    """Real-only is also given the tracker's true positions, which no other policy here has in its demos."""
    (name, seed), (demos, twin, scene, task) = case, grounded(*case)
    make_rig = partial(gt.stand_in, seed, EXAMPLES / f"{name}.toml")
    tracking = make_rig()
    tracking.tracked = True
    train = partial(gt.train, settings=gt.Training(seed=seed), twin=twin)
    policies = {
        "co-trained": train(demos, [gt.read(generated(name, seed, count=GENERATED)[1])], task=task, scene=scene),
        "real-only": train(demos, task=task, scene=scene),
        "real-only, tracked": train(record_demos(tracking, DEMOS, seed)),
    }
    trials = gt.evaluate_policies(policies, make_rig, tracking.task, gt.Evaluation(TRIALS, seed=seed))
    return trials.summary()["policies"]


def co_training():
    cases = [(name, seed) for name in TAUGHT for seed in SEEDS]
    with processes(None) as executor:
        for case, scores in zip(cases, ordered(_taught, cases, executor), strict=True):
            ours, *theirs = map(share, scores.values())
            counts = {name: {part: one["successes"] for part, one in s["slices"].items()} for name, s in scores.items()}
            show(
                "{}, stand-in {}: points over the better real-only".format(*case),
                100 * (ours - max(theirs)),
                25,
                None,
                str(counts),
            )


if __name__ == "__main__":
    main(franka, yields, co_training)
