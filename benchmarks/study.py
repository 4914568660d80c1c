"""The conveyor study, on the workshop stand-in. World seeds 0 to 5 were used in development; these were not."""

import json
import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from common import QUICK_FIT, command, data, kept, main, share, show

import groundtrip as gt
from groundtrip.diagnose.style import describe
from groundtrip.standin.recorder import record_demos
from groundtrip.world.fit import ungrounded

WORLDS = (711, 712, 713)


def conduct(name, settings, *flags):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "study.toml").write_text(settings)
        output, seconds, _ = command("study", *([file] if settings else []), "--out", kept(name), *flags, "--json")
    return json.loads(output), seconds


def table(summary):
    parts = {
        key: summary.get(key, {}) for key in ("conditions", "sim_only", "other_mixing", "few_real", "second_question")
    }
    for part, scores in (parts | summary["sweeps"]).items():
        for name, score in scores.items():
            slices = ", ".join(f"{key} {share(one):.2f}" for key, one in score["slices"].items())
            beside = f"[{score['low']:.2f}, {score['high']:.2f}] {slices}; shares {score['real_share']}"
            show(f"{part}, {name}", share(score), beside=beside)
    for name, effect in summary["effects"].items():
        show(f"effect, {name}", effect["all"]["mean"], beside="[{low:.2f}, {high:.2f}]".format(**effect["all"]))


@cache
def one_world():
    summary, seconds = conduct("state", "", "--world-seed", WORLDS[0])
    show("one world: time over 30 minutes", seconds / 1800, most=1, beside=f"{seconds:.0f} s")
    table(summary)


def three_worlds():
    one_world()
    summary, _ = conduct("state", 'extras = ["sim_only", "few_real"]', "--world-seed", *WORLDS)
    table(summary)
    show("real only", share(summary["conditions"]["real_only"]), 0.4, 0.6)
    show("fully grounded", share(summary["conditions"]["both"]), least=0.86)
    show("its gain", summary["effects"]["both_over_real_only"]["all"]["mean"], least=0.34)
    show("with 10 demos, over 100 alone", summary["effects"]["both_10_over_real_100"]["all"]["mean"], least=-0.05)


def pixels():
    summary, seconds = conduct("pixels", "", "--pixels", "--world-seed", *WORLDS)
    table(summary)
    both = summary["conditions"]["both"]
    show("pixels: fully grounded", share(both), least=0.86, beside=f"{seconds:.0f} s; left out: {summary['left_out']}")
    show("pixels: its gain", summary["effects"]["both_over_real_only"]["all"]["mean"], least=0.34)
    show("pixels: on the faster belt", share(both["slices"]["faster belt"]), least=0.75)


def wrong_world(world=101):
    """Why human-like demos from an unfitted twin can ruin a policy: each part of the fit is given to it in turn."""
    make_rig = partial(gt.conveyor_stand_in, world)
    real = record_demos(make_rig(), 10, world)
    fitted = gt.fit(real, settings=QUICK_FIT)
    layout, height = make_rig().tape_measure()
    guessed = replace(ungrounded(real), belt=layout, table=height)
    twins = {
        "nothing fitted": guessed,
        "the servos fitted": replace(guessed, servos=fitted.servos, samples=fitted.samples),
        "the tracker fitted": replace(guessed, sensor=fitted.sensor),
        "the belt and its height fitted": replace(guessed, belt=fitted.belt, table=fitted.table),
    }
    settings = gt.Training(steps=3000, width=128)
    policies = {"real demos alone": gt.train(real, settings=settings)}
    for name, twin in twins.items():
        scene = gt.reconstruct_scene(real, twin)
        gt.generate(
            real, twin, scene.task(twin), gt.Human(real, twin, scene), kept(name), gt.Generation(300), scene=scene
        )
        policies[name] = gt.train(real, [gt.read(kept(name))], settings)
    labelled = replace(settings, domain_label=True)
    policies["nothing fitted, with a domain label"] = gt.train(real, [gt.read(kept("nothing fitted"))], labelled)
    trials = gt.evaluate_policies(policies, make_rig, make_rig().task, gt.Evaluation(100, spread=0))
    for name, score in trials.summary()["policies"].items():
        show(name, share(score), beside=str(score["failures"]))


def recipes():
    """On a world that was used in development."""
    settings = 'conditions = ["both"]\nextras = []\ntrials = 100\ntraining_seeds = 1\nreal_share = 0.1\n'
    table(conduct("recipes", settings + '[sweep]\nrecipe = ["label", "aligned", "fine_tuned", "flow"]')[0])


def quick():
    seconds = conduct("quick", "", "--quick", "--world-seed", WORLDS[0])[1]
    show("--quick: time over 5 minutes", seconds / 300, most=1, beside=f"{seconds:.0f} s")


def operator():
    """The synthetic operator beside real teleoperation."""
    recordings = {"so101-chess": gt.read(data("so101-chess"))}
    recordings |= {f"so101-desk, {arm}": gt.read(data("so101-desk"), arm=arm) for arm in ("left", "right")}
    recordings["the operator"] = record_demos(gt.workshop_stand_in(WORLDS[0]), 20)
    for name, recording in recordings.items():
        style = describe(twin := ungrounded(recording), twin.episodes_of(recording))
        beside = "peak {peak_tool_speed_m_s:.2f} m/s, smoothness {smoothness_sparc:.2f}, pauses {pauses:g}".format(
            **style
        )
        show(f"{name}: tool speed, m/s", style["tool_speed_m_s"], beside=beside)


if __name__ == "__main__":
    main(operator, quick, one_world, three_worlds, wrong_world, recipes, pixels)
