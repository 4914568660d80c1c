"""Model-predictive control, and two arms that carry one thing."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import groundtrip as gt
from groundtrip.behavior.control.costs import softened
from groundtrip.behavior.control.foresight import Foresight
from groundtrip.behavior.control.horizon import Aim, Horizon
from groundtrip.behavior.limits import tool_accelerations, tool_speeds
from groundtrip.sim.robots.models import stock_robot

TASKS = Path(__file__).parents[1] / "examples/tasks/so101"
ONE = ("--behavior", "mpc", "--count", 1, "--budget", 1, "--spread", 0)


def changed(name, folder, old, new):
    text = (TASKS / name).read_text().replace("../tray.xml", (TASKS.parent / "tray.xml").as_posix())
    assert old in text
    (folder / name).write_text(text.replace(old, new))
    return folder / name


def test_a_look_ahead_goes_on_as_the_simulation_that_it_resumes(twin):
    task = gt.load_task(TASKS / "bar.toml", twin)
    scenario, rig = task.draw(np.random.default_rng(0), 0.0), gt.TwinRig(twin, task)
    commands = scenario.start + 0.3 * np.sin(np.arange(90) / 5)[:, None]
    unbroken, resumed = (Foresight(rig, scenario, [twin.nominal], 1) for _ in range(2))
    unbroken.run(commands[None, :80])
    resumed.simulator.resume(unbroken.batch.bind("qpos"), unbroken.batch.bind("qvel"), commands[:80, None])
    ends = [sight.run(commands[None, 80:83]).signals["joints"] for sight in (unbroken, resumed)]
    assert np.degrees(np.abs(ends[0] - ends[1])).max() < 0.1


def test_mpc_pushes_a_bar_into_place_on_the_stand_in(cli, twin_folder):
    summary = cli("evaluate", twin_folder, "--on", "standin:3", "--task", TASKS / "bar.toml", "--trials", 1)
    assert (summary["evidence"], summary["policies"]["twin"]["successes"]) == ("stand-in", 1)


def test_the_planner_sends_a_push_that_turns_to_mpc(refusal, twin_folder, tmp_path):
    message = refusal("generate", "--twin", twin_folder, "--task", TASKS / "bar.toml", "--out", tmp_path / "sim")
    assert "--behavior mpc" in message


def test_mpc_inserts_a_peg_within_its_limits(cli, twin, twin_folder, tmp_path):
    limits = ("--max-tool-speed", 0.15, "--max-tool-acceleration", 1.0)
    cli("generate", "--twin", twin_folder, "--task", TASKS / "peg.toml", "--out", tmp_path / "sim", *ONE, *limits)
    [episode] = twin.episodes_of(gt.read(tmp_path / "sim"))
    assert 0.05 < tool_speeds(twin.robot, episode.state, twin.fps).max() <= 0.15
    assert tool_accelerations(twin.robot, episode.state, twin.fps).max() <= 1.0
    assert np.abs(episode.extras["observation.environment_state"][-1, -2:]).max() < 0.001


def test_a_square_peg_must_be_told_to_turn(refusal, tmp_path):
    task = changed("peg.toml", tmp_path, "cylinder = [0.018,", "box = [0.018, 0.018,")
    assert 'aligned = "hole"' in refusal(
        "generate", "--robot", "so101", "--task", task, "--out", tmp_path / "sim", *ONE
    )


def test_the_stand_ins_peg_is_true_to_its_size():
    rig = gt.stand_in(3, TASKS / "peg.toml")
    [stage] = rig.task.stages
    assert stage.place.room == pytest.approx(0.00025, abs=2e-5)
    assert rig._model.geom(f"{stage.entity.prefix}.geom0").size[0] == pytest.approx(0.009)


@pytest.mark.parametrize("search", ["sampling", "mppi", "ilqg"])
def test_each_search_leads_the_hand_to_a_point_that_its_guide_misses(twin, search):
    task = gt.load_task(TASKS / "bar.toml", twin)
    scenario, rig = task.draw(np.random.default_rng(0), 0.0), gt.TwinRig(twin, task, poses=True)
    horizon = Horizon(gt.TwinRig(twin, task), scenario, search, gt.Limits())
    horizon.see(rig.reset([scenario])["qpos"][0])
    point = rig.hands()[0, 0, :3] + [0.02, -0.02, 0.01]
    aim = Aim(lambda truth, _: softened((truth.tools[:, 0] - point) / 0.01), 0.01, twin.robot.arms)
    for block in islice(horizon.follow(scenario.start[None], aim), 12):
        for angles in block:
            horizon.note(angles, angles)
            horizon.see(rig.step(angles[None], np.ones(1, bool))["qpos"][0])
    assert np.linalg.norm(rig.hands()[0, 0, :3] - point) < 0.008


def test_mpc_starts_from_a_human_demo(cli, dataset, twin, twin_folder, recording, scene, tmp_path):
    gt.save_scene(scene, recording, twin, tmp_path / "scene")
    cli("generate", dataset, "--twin", twin_folder, "--scene", tmp_path / "scene", "--out", tmp_path / "sim", *ONE)
    [episode] = gt.read(tmp_path / "sim").episodes
    assert abs(len(episode) - len(recording.episodes[episode.source])) < 30
    assert json.loads((tmp_path / "sim/groundtrip.json").read_text())["behavior"] == "guidedmpc"


def test_a_goal_out_of_time_ends_with_its_stage_and_a_picture(refusal, twin_folder, tmp_path):
    task = changed("peg.toml", tmp_path, "seconds = 20", "seconds = 1")
    message = refusal("generate", "--twin", twin_folder, "--task", task, "--out", tmp_path / "sim", *ONE)
    assert "stage 1: out of time" in message
    assert "data:image/jpeg" in (tmp_path / "sim-preview.html").read_text()
    assert not (tmp_path / "sim").exists()


@pytest.mark.parametrize(("arm", "behavior", "kept"), [("both", "planner", 1), ("both", "mpc", 1), ("left", "mpc", 0)])
def test_two_arms_carry_a_tray_that_one_cannot(tmp_path, arm, behavior, kept):
    pair = gt.stock_twin(stock_robot(base_offset=(0, -0.4, 0)))
    task = gt.load_task(changed("tray.toml", tmp_path, '"both"', f'"{arm}"'), pair)
    policy = {"planner": gt.TaskPlanner, "mpc": gt.Mpc}[behavior](pair, task)
    trials = gt.evaluate_policies({"": policy}, lambda: gt.TwinRig(pair, task, signals=True), task, gt.Evaluation(1, 0))
    assert trials.summary()["policies"][""]["successes"] == kept


def test_both_arms_need_a_pair_and_a_carry(refusal, tmp_path):
    out = ("--robot", "so101", "--out", tmp_path / "sim")
    assert "does not have two arms" in refusal("generate", "--task", TASKS / "tray.toml", *out)
    pushed = changed("tray.toml", tmp_path, 'arm = "both"', 'arm = "both", by = "push"')
    assert "only grasp" in refusal("generate", "--task", pushed, "--base-offset", "0,-0.4,0", *out)
