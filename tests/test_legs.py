"""Legged robots: their fit, the walking task, gaits, and the second physics engine."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from tutorial import follow

import groundtrip as gt
from groundtrip.policy.reinforcement import rounds, stepping
from groundtrip.rig.loop import rollout
from groundtrip.rig.playback import play_back
from groundtrip.rig.scenario import COMMAND
from groundtrip.sim.physics import servo
from groundtrip.sim.robots.legs import is_legged
from groundtrip.standin.legged import draw_legs

TASKS = Path(__file__).parents[1] / "examples/tasks"


@pytest.fixture(scope="module")
def legs():
    """As a fit leaves it: with its trunk on a stand."""
    stock = gt.stock_twin("quadruped", fps=50)
    return replace(stock, robot=stock.robot.pinned(), table=None)


def test_legs_are_set_on_the_ground_and_arms_are_left_alone(legs):
    assert legs.robot.free_base is None
    assert legs.on_its_feet().robot.free_base
    assert replace(legs, fps=200).on_its_feet().fps == 50
    arm = gt.stock_twin("so101")
    assert not is_legged(arm.robot)
    assert arm.on_its_feet() is arm


@pytest.mark.parametrize(
    ("command", "crouch", "failure"), [(0.0, 0.0, None), (0.5, 0.0, "at the wrong speed"), (0.0, 1.0, "fell")]
)
def test_a_walk_is_judged_by_its_speed_and_its_falls(command, crouch, failure):
    rig = gt.legged_stand_in(0)
    scenario = gt.Scenario(rig.robot.home, (), values={COMMAND: np.array([command, 0, 0])})
    [result] = play_back(rig, [scenario], [np.tile(rig.robot.home + crouch * np.tile([0, 0.6, -1.1], 4), (200, 1))])
    assert result.outcome.failure == failure


@pytest.fixture(scope="module")
def guided(tmp_path_factory):
    """The guide's commands, made small."""
    folder = tmp_path_factory.mktemp("gait")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(rounds, "EPISODES", 4)
        patch.setattr(stepping, "GENERATIONS", 1)
        patch.setattr("sys.argv", ["", "swings.csv"])
        runpy.run_path(str(TASKS.parent / "swings.py"))
        task = ["--task", TASKS / "stand.toml"]
        learning = [*task, "--rounds", 2, "--trials", 4]
        follow("guides/gait.md", {"fit": ["--hold-out", 0], "reinforce": learning, "evaluate": task})
    return folder


def test_the_fit_finds_the_stand_ins_delay_and_weak_motors(guided):
    twin, hidden = gt.Twin.load(guided / "legs"), draw_legs(0)
    assert twin.servos[servo.DELAY] == pytest.approx(hidden.latency, abs=0.005)
    assert twin.servos[servo.KP].mean() == pytest.approx(30 * hidden.strength.mean(), rel=0.1)


def test_a_walking_log_gives_a_better_law_than_nominal_pd(cli, data, tmp_path):
    model = ("--model", data / "go2-legs/go2.xml", "--gains", "20,0.5")
    fitted = cli("fit", data / "go1-walks", *model, "--out", tmp_path / "twin")
    assert fitted["torque_rmse_nm"]["twin"] < 0.9 * fitted["torque_rmse_nm"]["nominal"]
    assert "zeros_differ" not in [finding["code"] for finding in fitted["findings"]]
    assert np.median(gt.Twin.load(tmp_path / "twin").servos[servo.KP]) == pytest.approx(19, abs=2)


def test_a_gait_is_learned_exported_and_tried(cli, refusal, guided):
    gait, rig = gt.Gait.load(guided / "gait"), gt.legged_stand_in(0)
    assert (gait.fps, gait.shape.kp[0], gait.shape.kv[0]) == (50, 30, pytest.approx(0.7))
    assert gait.record["reinforced"]["reads"] == list(gait.needs) == ["observation.state", "observation.base_imu"]
    inputs, network = [], gait.decide
    gait.decide = lambda row: inputs.append(row) or network(row)
    scenario = gt.Scenario(rig.robot.home, (), values={COMMAND: np.array([0.5, 0.1, 0.2])})
    [walked] = rollout(rig, gait, [scenario], 12)
    [targets] = ReferenceEvaluator(str(guided / "gait/gait.onnx")).run(None, {"observation": np.vstack(inputs)})
    assert targets == pytest.approx(walked.executed, abs=1e-4)
    named = dict(zip(gait.shape.observation_order, inputs[-1][0], strict=True))
    assert named["command_left"] == pytest.approx(0.1)
    assert named["down_z[t-3]"] == pytest.approx(walked.episode.extras["observation.base_imu"][-4, 5])

    assert cli("evaluate", guided / "gait", "--on", "legged:1", "--trials", 1)["evidence"] == "stand-in"
    assert "holds a gait" in refusal("serve", guided / "gait")


def test_mujoco_warp_steps_drawn_worlds_as_c_mujoco_does(legs):
    standing = legs.on_its_feet()
    twin = replace(standing, ranges={**standing.ranges, "servo.delay": gt.Range(0, 0.04), "servo.kp": gt.Range(20, 40)})
    scenarios = [gt.Scenario(twin.home, (), seed=n, values={COMMAND: np.zeros(3)}) for n in (1, 2)]
    commands = [twin.home + 0.2 * np.sin(np.arange(frames) / 3)[:, None] for frames in (25, 15)]
    rigs = [gt.TwinRig(twin, gt.Walk(twin.robot), signals=True, physics=physics) for physics in ("cpu", "warp")]
    in_c, in_warp = ([one.episode for one in play_back(rig, scenarios, commands)] for rig in rigs)
    assert np.abs(in_c[0].state[:15] - in_c[1].state).max() > 0.02
    for wanted, found in zip(in_c, in_warp, strict=True):
        assert 0 < np.abs(found.state - wanted.state).max() < 1e-3
        assert found.extras["label.base.position"] == pytest.approx(wanted.extras["label.base.position"], abs=1e-3)
