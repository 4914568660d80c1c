"""Changes to the senses, the bench and the controller, and what `advise` says of them."""

from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import groundtrip as gt
from groundtrip.diagnose.advice.bench import ChangedBench
from groundtrip.diagnose.advice.catalog import usual_changes
from groundtrip.diagnose.advice.change import read_changes
from groundtrip.diagnose.advice.scoring import WORLDS, Tried, gain
from groundtrip.diagnose.advice.setup import SECOND_CAMERA, Setup
from groundtrip.evaluate.trials import draw_scenarios
from groundtrip.rig.playback import play_back
from groundtrip.sim.physics import servo
from groundtrip.sim.render.views import View
from groundtrip.standin.camera import NAME, draw_camera
from groundtrip.workflows.runs.finished import FinishedRun, GenerationChoices

EXAMPLES = Path(__file__).parents[1] / "examples"
HOLE = EXAMPLES / "tasks/so101/hidden-hole.toml"


def trials(chances, seed):
    worlds = np.arange(200) % WORLDS
    return Tried(1.0 * (np.random.default_rng(seed).random(200) < np.resize(chances, WORLDS)[worlds]), worlds, {})


def test_changes_that_do_nothing_are_seldom_told_apart_and_a_real_one_is():
    verdicts = [gain(trials(0.6, 2 * k), trials(0.6, 2 * k + 1), 15)["verdict"] for k in range(300)]
    assert verdicts.count("no difference") >= 297
    assert gain(trials(0.9, 0), trials(0.6, 1), 15)["verdict"] == "helps"
    assert gain(trials(0.9, 0), trials(0.6, 1), 15, training_noise=0.1)["verdict"] == "no difference"


def test_the_spread_is_that_of_the_worlds_and_not_of_chance():
    assert np.mean([trials([0.2, 0.8], seed).spread for seed in range(20)]) == pytest.approx(0.3, abs=0.03)
    assert np.mean([trials(0.5, seed).spread for seed in range(20)]) < 0.06


def test_a_chamfer_takes_in_a_peg_that_the_rim_stops(twin):
    task = gt.load_task(HOLE, twin)
    scenario = task.draw(np.random.default_rng(0), 0.0)
    above = scenario.values["hole.pose"] + [0.004, 0, 0.036, 0, 0, 0, 0]
    dropped = replace(scenario, values={**scenario.values, "peg.pose": above})
    benches = (task, ChangedBench(task, gt.Change("", chamfer=0.004)))
    results = [play_back(gt.TwinRig(twin, one), [dropped], [np.tile(scenario.start, (30, 1))]) for one in benches]
    assert [result.outcome.success for [result] in results] == [False, True]


def test_a_fixture_holds_the_first_item_and_leaves_the_rest_of_each_trial(twin):
    task = gt.load_task(HOLE, twin)
    free, held = (
        draw_scenarios(one, gt.Evaluation(10), ()) for one in (task, ChangedBench(task, gt.Change("", fixture=True)))
    )
    assert np.ptp([scenario.values["peg.pose"][:2] for scenario in held], axis=0).max() <= 0.002
    assert [scenario.seed for scenario in free] == [scenario.seed for scenario in held]
    assert np.allclose(*([scenario.values["hole.pose"] for scenario in side] for side in (free, held)))


def test_a_change_of_controller_reaches_the_servos_and_the_policy(lab, fitted):
    setup = Setup(fitted, gt.load_task(HOLE, fitted), gt.ChunkPolicy.load(lab / "out"))
    changed = setup.changed(gt.Change("", gains=2.0, delay=0.05, rate=2.0, speed=2.0))
    before, after = (one.twin.draw(3).servos for one in (setup, changed))
    assert after[servo.KP] / before[servo.KP] == pytest.approx([2, 2, 2, 2, 2, 1])
    assert after[servo.DELAY] - before[servo.DELAY] == pytest.approx(0.05)
    seen = {channel.name: channel.blank() for channel in setup.policy.inputs}
    assert changed.policy.act(seen) == pytest.approx(setup.policy.act(seen)[:, 1::2], abs=1e-6)
    for change in (*usual_changes(setup), *read_changes(EXAMPLES / "changes.toml")):
        setup.check(change)


def test_advise_ranks_changes_and_stores_their_policies(cli, lab, tmp_path):
    (tmp_path / "own.toml").write_text('changes = [{ name = "<b>crawl</b>", speed = 0.25, gains = 1.5 }]')
    flags = ("--changes", tmp_path / "own.toml", "--only", "*crawl*", "--only", "add touch", "--trials", 20)
    result = cli("advise", lab / "out", *flags, "--out", tmp_path / "advice")
    rows = {row["kind"]: row for row in result["changes"]}
    assert [row["gain"] for row in result["changes"]] == sorted((row["gain"] for row in rows.values()), reverse=True)
    assert result["senses"] in ({"touch": "not needed"}, {"touch": "undecided"})
    assert rows["controller"]["settings"]["position_gain_factor"] == 1.5
    assert gt.ChunkPolicy.load(tmp_path / "advice" / rows["controller"]["policy"]).network.shape.pace == 0.25
    assert "observation.touch" in gt.ChunkPolicy.load(tmp_path / "advice" / rows["sense"]["policy"]).needs
    assert "&lt;b&gt;crawl" in Path(result["report"]).read_text()


def test_a_change_of_the_cameras_is_filmed_and_trained_for(lab, tmp_path):
    run, camera = FinishedRun.open(lab / "out"), draw_camera(0).truth
    backdrop = np.random.default_rng(0).integers(255, size=(*camera.size[::-1], 3), dtype=np.uint8)
    twin = replace(run.twin, views=(View(NAME, camera, (0,), backdrop).narrowed(80),), belt=None)
    task = gt.load_task(HOLE, twin)
    brief, training = gt.Generation(1, 0.0, budget=2), gt.Training(steps=2)
    gt.generate(None, twin, task, gt.TaskPlanner(twin, task), tmp_path / "sim", brief)
    sim = twin.converted(gt.read(tmp_path / "sim"))
    run = replace(
        run, twin=twin, task=task, scene=None, real=replace(run.real, filmed=twin.cameras), sim=sim, training=training,
        generation=GenerationChoices(brief, "planner"), policy=gt.train(None, [sim], training),
    )  # fmt: skip
    change = gt.Change("more", second_camera=90.0, plain_background=True, history=False)
    with mock.patch("groundtrip.diagnose.advice.scoring.evaluate_policies", briefly):
        [row] = gt.advise(run, tmp_path / "advice", gt.Advising((change,), ("more",), 20))["changes"]
    policy = gt.ChunkPolicy.load(tmp_path / "advice" / row["policy"])
    assert policy.network.shape.cameras == (SECOND_CAMERA, NAME)
    assert not any(policy.network.shape.history)
    assert "On the bench" in (tmp_path / "advice/report.html").read_text()


def briefly(policies, make_rig, task, settings, executor):
    return gt.evaluate_policies(policies, make_rig, task, replace(settings, trials=2), executor=executor)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("gains = 100", "from 0.25 to 4"),
        ("gains = 1", "changes nothing"),
        ("colour = 1", "is no setting"),
        ('add = ["smell"]', "adds what is no sensor"),
        ('remove = ["observation.load"]', "does not read"),
        ("chamfer = 0.002", "inside a bin"),
        ("plain_background = true", "reads a fixed camera"),
    ],
)
def test_a_change_that_cannot_be_made_is_refused(refusal, lab, tmp_path, change, cause):
    (tmp_path / "own.toml").write_text(f'changes = [{{ name = "mine", {change} }}]')
    assert cause in refusal("advise", lab / "out", "--changes", tmp_path / "own.toml", "--out", tmp_path / "advice")
    assert not (tmp_path / "advice").exists()
