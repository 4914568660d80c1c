"""Camera policies: on real footage, and whether what is measured without a rig predicts success on the stand-in."""

import json
from functools import cached_property, partial
from unittest.mock import patch

import numpy as np
from common import QUICK_FIT, command, cpu_seconds, data, kept, main, share, show

import groundtrip as gt
from groundtrip.evaluate.reach import NEAR_MM
from groundtrip.parallel import ordered, pool, processes
from groundtrip.rig.protocols import FINE_WIDTH
from groundtrip.standin.camera import draw_camera
from groundtrip.standin.hidden import draw_hidden
from groundtrip.standin.recorder import record_dataset
from groundtrip.standin.rig import StandIn
from groundtrip.stats.borrowing import mmrv, pearson
from groundtrip.workflows.deploy.offline import score_on
from groundtrip.workflows.runs.finished import FinishedRun

WORLD = 701
TRIALS = 60
# Real demos, generated demos and training steps.
POLICIES = (
    (3, 0, 2000),
    (8, 0, 3000),
    (20, 0, 4000),
    (5, 10, 2000),
    (10, 30, 3000),
    (10, 150, 600),
    (0, 150, 3000),
    (10, 150, 4000),
)


def so100():
    """`run` with its defaults on episodes 5:15, and then both of its policies on 15:20."""
    dataset, out = data("so100-video"), kept("so100-run")
    output, seconds, memory = command("run", dataset, "--episodes", "5:15", "--out", out, "--json")
    show("run: time over 8 minutes", seconds / 480, most=1, beside=f"{seconds:.0f} s, {memory:.1f} GB")
    summary = json.loads(output)
    trials = summary["evaluate"]["policies"]
    for place, least in (("inside", 0.9), ("outside", 0.75)):
        beside = f"real only {share(trials['real_only']['slices'][place]):.2f}"
        show(f"success in the twin, {place}", share(trials["co_trained"]["slices"][place]), least, beside=beside)
    print(f"  yield {summary['generate']['yield']:.2f}; {summary['offline']['verdict']['advice']}")

    policy = gt.ChunkPolicy.load(out)
    blank = {one.name: one.blank() for one in policy.inputs}
    slowest = max(cpu_seconds(policy.act, blank)[1] for _ in range(50))
    show("acting on one core, over a frame's time", slowest * policy.fps, most=1, beside=f"{1000 * slowest:.1f} ms")

    policies = (out / "policy", out / "policy_real_only")
    output = command("evaluate", *policies, "--on", dataset, "--episodes", "15:20", "--json")[0]
    ours, alone = json.loads(output)["offline"].values()
    beside = f"{ours['action_error']:.2f} against {alone['action_error']:.2f}"
    show("action error over the real-only policy's", ours["action_error"] / alone["action_error"], None, 0.8, beside)
    for name, score, least in (("co-trained", ours, 4), ("real only", alone, None)):
        show(f"{name}: reaches within {NEAR_MM:g} mm", score["reach_successes"], least, beside=str(_reaches(score)))


def pretrained():
    """The co-trained policy again, with an ImageNet ResNet-18's first layers in its eyes. It downloads those."""
    from pretrained_eye import PretrainedEye

    from groundtrip.policy import eye_training

    out, dataset = kept("so100-run"), data("so100-video")
    run = FinishedRun.open(out)
    with patch.object(eye_training, "Eye", PretrainedEye):
        policy, seconds = cpu_seconds(gt.train, run.real, [run.sim], twin=run.twin, scene=run.scene)
    show("pretrained: training, CPU seconds", seconds)
    policies = {"own": run.policy, "pretrained": policy}
    offline = score_on(gt.read(dataset, episodes="15:20"), policies, run.twin)["offline"]
    with pool(None) as executor:
        rig = partial(gt.TwinRig, run.twin, run.task)
        trials = gt.evaluate_policies({"pretrained": policy}, rig, run.task, gt.Evaluation(200), executor=executor)
    for place, score in trials.summary()["policies"]["pretrained"]["slices"].items():
        show(f"pretrained: success in the twin, {place}", share(score))
    for name, score in offline.items():
        show(f"{name}: action error", score["action_error"], beside=f"reaches {_reaches(score)}")


def _reaches(score):
    return [round(one["error_mm"]) if one["closed"] else None for one in score["reach_by_episode"].values()]


class SmallCamera(StandIn):
    """The cube stand-in, filmed at the size that policies learn from."""

    @cached_property
    def camera(self):
        return draw_camera(self._hidden.seed, (FINE_WIDTH, 120))


def cube_rig():
    return SmallCamera(draw_hidden(WORLD))


def _measures(job):
    real_count, sim_count, steps = job
    twin, scene = gt.Twin.load(kept("cube/twin")), gt.Scene.load(kept("cube/scene"))
    real, sim = gt.read(kept("cube/real")), gt.read(kept("cube/sim"))
    policy = gt.train(
        real.only_episodes(range(real_count)) if real_count else None,
        [sim.only_episodes(range(sim_count))] if sim_count else [],
        gt.Training(steps=steps),
        twin=twin,
    )
    offline = score_on(real.only_episodes(range(20, 28)), {"": policy}, twin)["offline"][""]
    task = scene.task(twin)
    rigs = ((cube_rig, cube_rig().task), (partial(gt.TwinRig, twin, task), task))
    trials = [gt.evaluate_policies({"": policy}, *pair, gt.Evaluation(TRIALS, spread=0)) for pair in rigs]
    successes = [share(done.summary()["policies"][""]) for done in trials]
    row = [*successes, offline["reach_successes"] / 8, offline["reach_error_mm"], offline["action_error"]]
    print(" ", job, np.round(row, 2), flush=True)
    return row


def ranking():
    """The twin is fitted to ten of 28 demos, and the last eight are held out. Trials are like the demos."""
    if not kept("cube/sim").exists():
        record_dataset(cube_rig(), 28, WORLD, kept("cube/real"), True)
        gt.fit(gt.read(kept("cube/real"), episodes="0:10"), settings=QUICK_FIT).save(kept("cube/twin"))
        given = (kept("cube/real"), "--episodes", "0:10", "--twin", kept("cube/twin"))
        command("reconstruct", *given, "--out", kept("cube/scene"))
        command("generate", *given, "--scene", kept("cube/scene"), "--count", 150, "--out", kept("cube/sim"))
    with processes(None) as executor:
        truth, *measures = np.array(list(ordered(_measures, POLICIES, executor))).T
    names = ("success in the twin", "share of reaches within 15 mm", "median reach error", "action error")
    for name, values, sign in zip(names, measures, (1, 1, -1, -1), strict=True):
        beside = f"MMRV {mmrv(truth, sign * values):.3f}"
        show(f"{name}: r with the stand-in's success", pearson(truth, sign * values), beside=beside)


if __name__ == "__main__":
    main(so100, pretrained, ranking)
