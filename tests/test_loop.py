"""The way round the loop, as the tutorial tells it, on the conveyor stand-in."""

import csv
import io
import json
import re
import shlex
import shutil
import sys
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import groundtrip as gt
from groundtrip import storage
from groundtrip.adapters import openpi
from groundtrip.behavior.follower import Follower
from groundtrip.cli import app, execute
from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.diagnose.checks import Check
from groundtrip.diagnose.coverage import collection_plan, coverage_check
from groundtrip.diagnose.gaps import motion_checks, tracker_checks
from groundtrip.diagnose.reenact import Reenactment
from groundtrip.diagnose.verdict import verdict
from groundtrip.standin.belt import BeltStandIn, draw_belt
from groundtrip.standin.device import StandInDevice
from groundtrip.standin.hidden import draw_hidden
from groundtrip.standin.recorder import record_dataset, record_demos
from groundtrip.tasks.carry.conveyor import Conveyor
from groundtrip.workflows.deploy.robots import RobotSetup
from groundtrip.workflows.deploy.trials import try_on_robot

ROOT = Path(__file__).parents[1]
SMALL = {
    "run": ["--count", "20", "--steps", "300", "--trials", "2", "--hold-out", "episode=5"],
    "improve": ["--count", "6", "--steps", "10", "--twin-trials", "2"],
    "mix": ["--hold-out", "episode=5"],
}
HOLD = "def hold(seen):\n    return seen['observation.state']\n"


def commands_in(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)).replace("\\\n", "")
    return [shlex.split(line, comments=True)[1:] for line in blocks.splitlines() if line.startswith("groundtrip ")]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The tutorial's commands, made small. The one for a LeRobot checkpoint is run in conformance/."""
    folder = tmp_path_factory.mktemp("lab")
    record_dataset(gt.conveyor_stand_in(1), 6, 1, folder / "my-dataset", False)
    (folder / "robot.toml").write_text('run = "out"\nseconds = 4\n[robot]\ntype = "conveyor"\nseed = 1\n')
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for words in commands_in(ROOT / "docs/tutorial.md"):
            words = ["5" if word == "20" else word for word in words]
            assert "act" in words or execute([*words, *SMALL.get(words[0], [])]) == 0, words
    return folder


@pytest.fixture(scope="module")
def fitted(lab):
    return gt.Twin.load(lab / "out")


def test_every_command_in_the_manual_parses():
    commands = [words for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")) for words in commands_in(page)]
    assert len({app.parse_args(words, exit_on_error=False)[0] for words in commands}) > 8


def test_the_fit_finds_the_belt_and_the_tracker(fitted):
    belt = draw_belt(1)
    assert np.linalg.norm(fitted.belt.velocity) == pytest.approx(belt.speed, rel=0.04)
    assert fitted.sensor.latency == pytest.approx(belt.latency, abs=0.02)
    assert fitted.sensor.noise == pytest.approx(belt.noise, rel=0.2)


def test_a_round_keeps_the_one_before_and_says_what_went_in(lab, refusal):
    first, second = (json.loads((lab / name / "summary.json").read_text()) for name in ("out", "round2"))
    assert set(second["evaluate"]["policies"]) == {"before", "after"}
    assert not {"timing", "dynamics"} & set(second["diagnose"]["causes"])
    assert first["fit"]["held_out_episodes"] == [5]
    assert 5 not in gt.ChunkPolicy.load(lab / "out").record["saw"]["real"]["episodes"]
    stages = storage.read_json(lab / "out" / storage.MANIFEST)["stages"].values()
    assert all(storage.digest(lab / "out" / name) == digest for s in stages for name, digest in s["outputs"].items())
    assert "trials-rollouts" in (lab / "round2/report.html").read_text()
    rollouts = ["--rollouts", lab / "trials-rollouts/policy"]
    assert "another run" in refusal(
        "improve", lab / "out", *rollouts, "--out", shutil.copytree(lab / "out", lab / "copy")
    )


def test_a_leak_is_refused(lab, refusal, tmp_path):
    real, out = lab / "my-dataset", ["--out", tmp_path / "x"]
    assert "holds out" in refusal("generate", real, "--twin", lab / "out", *out)
    assert "would leak" in refusal(
        "train", "--real", real, "--episodes", "0:5", "--hold-out", "episode=0", "--sim", lab / "out/sim", *out
    )
    assert "holds out" in refusal("mix", real, lab / "out/sim", "--real-share", "0.5", *out)


@pytest.mark.parametrize(
    ("arm", "belt", "check"),
    [
        ({}, {}, None),
        ({"latency": 0.1}, {}, "loop latency"),
        ({"stiffness": draw_hidden(1).stiffness / [1, 2, 1, 1, 1, 1]}, {}, "servos"),
        ({}, {"speed": 0.05}, "belt"),
        ({}, {"latency": 0.2}, "tracker latency"),
        ({}, {"offset": draw_belt(1).offset + np.array([0.008, 0.008])}, "tracker offset"),
    ],
)
def test_a_planted_gap_fires_its_own_check(lab, fitted, arm, belt, check):
    deployed = fitted.episodes_of(
        record_demos(BeltStandIn(replace(draw_hidden(1), **arm), replace(draw_belt(1), **belt)), 5, 9)
    )
    checks = [
        *motion_checks(fitted, deployed, fitted.episodes_of(gt.read(lab / "my-dataset"))),
        *tracker_checks(fitted, deployed),
    ]
    assert [one.name for one in checks if one.fires] == ([check] if check else [])


def test_failures_beyond_the_demos_give_a_plan(fitted):
    shown = np.random.default_rng(0).uniform([0.2, 0, 0.02, 0], [0.25, 0.05, 0.03, 0], (100, 4))
    far = np.arange(20) < 8
    tried = shown[:20] + np.outer(far, [0.08, 0, 0, 0])
    assert coverage_check(tried, shown, far).fires
    assert not coverage_check(tried, shown, np.ones(20, bool)).fires
    assert all(group["x_m"][0] > 0.26 for group in collection_plan(fitted, tried, far)["groups"][:-1])


def test_fingers_that_sink_into_the_object_are_flagged(lab, fitted):
    class Soft(Conveyor):
        def build(self, spec):
            super().build(spec)
            spec.geom("item0").solimp[:2], spec.geom("item0").solref = 0.5, [0.03, 1]

    task, planner = gt.Scene.load(lab / "out/scene").task(fitted), gt.Planner(fitted)
    scenarios = [task.draw(np.random.default_rng(0), 0.0)]
    follower = Follower(fitted, planner, [planner.plan(scenarios[0], np.random.default_rng(0))])
    for own, sinks in ((task, False), (Soft(**vars(task)), True)):
        again = Reenactment(fitted, own, follower, scenarios)
        nominal = again.run(labels=True)
        assert nominal[0].outcome.success
        assert any("sink" in flag for flag in again.exploits(nominal)) == sinks


def test_another_policys_rollouts_are_refused(lab, refusal):
    assert "another policy" in refusal("diagnose", lab / "out", "--rollouts", lab / "trials-rollouts/policy_real_only")


def test_unmodeled_is_only_what_is_left():
    fine, gap, late = Check("servos", "dynamics", 0.3, ""), Check("", "unmodeled", 4, ""), Check("", "timing", 2, "")
    for checks, rollouts, causes in (
        ([fine], 30, ["none"]),
        ([fine, gap], 30, ["unmodeled"]),
        ([fine, gap, late], 30, ["timing"]),
        ([fine], 2, ["insufficient_evidence"]),
    ):
        assert verdict(checks, rollouts, 0)["causes"] == causes


class Faulty(StandInDevice):
    """Notes every command, and from some command of its second trial on does something wrong."""

    def __init__(self, fault=None):
        super().__init__(gt.conveyor_stand_in(1))
        self.fault, self.sent, self.trials, self.left = fault, [], 0, False

    def arrange(self, scenario):
        super().arrange(scenario)
        self.trials += 1
        self.frozen = super().get_observation()

    def get_observation(self):
        if self.trials < 2 or self.sent[-3][0] < 2 or not self.fault:
            return super().get_observation()
        if self.fault == "Ctrl-C":
            raise KeyboardInterrupt
        return self.frozen if self.fault == "not changed" else self.frozen | {"gripper.pos": np.nan}

    def send_action(self, action):
        self.sent.append((self.trials, list(action.values())))
        return super().send_action(action)

    def disconnect(self):
        self.left = True


def session(
    lab, folder, device, code="def go(seen):\n    return [500, -70, 60, 65, -80, 10]\ngo.units = 'degrees'", dry=False
):
    (folder / "p.py").write_text(code)
    (folder / "robot.toml").write_text(f'run = "{lab / "out"}"\nseconds = 1\n[robot]\ntype = "conveyor"\n')
    setup = RobotSetup.of(folder / "robot.toml", device=device)
    return try_on_robot([f"{folder / 'p.py'}:go"], setup, folder / "t.csv", gt.Evaluation(3), dry, False)


@pytest.mark.parametrize("fault", ["Ctrl-C", "not changed", "not numbers"])
def test_a_session_stops_safely_and_resumes(lab, tmp_path, fault):
    with pytest.raises((KeyboardInterrupt, gt.GroundtripError), match=None if fault == "Ctrl-C" else fault):
        session(lab, tmp_path, first := Faulty(fault))
    assert first.left
    assert (
        np.abs(np.diff([command for trial, command in first.sent if trial == 2] or [[0]], axis=0)).max(initial=0) < 13
    )
    done = 2 if fault == "Ctrl-C" else 1  # That counts as a failure, and the hardware's faults do not.
    assert len(list(csv.DictReader((tmp_path / "t.csv").open()))) == done
    (tmp_path / "t.csv").write_text((tmp_path / "t.csv").read_text().replace(",0,not lifted", ",1,", 1))
    found = session(lab, tmp_path, second := Faulty())
    assert (second.trials, len(gt.read(found["rollouts"]["p.py:go"]).episodes)) == (3 - done, 3)
    assert found["policies"]["p.py:go"]["successes"] == 1
    sent = np.array([command for trial, command in second.sent if trial == 1])
    assert 100 < sent[:, 0].max() < 111
    assert np.abs(np.diff(sent[:, :5], axis=0)).max() <= 240 / 30 + 1e-6


def test_a_dry_run_and_a_policy_in_radians_send_nothing(lab, tmp_path):
    device = Faulty()
    assert session(lab, tmp_path, device, dry=True)["first_commands"]
    with pytest.raises(gt.GroundtripError, match="absolute positions in degrees"):
        session(lab, tmp_path, device, "def go(seen):\n    return seen['observation.state'] / 57.3")
    assert not device.sent


def test_the_operator_is_blind_and_the_order_random(lab, tmp_path, monkeypatch, capsys):
    class Unattended:
        def __getattr__(self, name, device=Faulty()):  # noqa: B008
            return getattr(device, name)

    (tmp_path / "p.py").write_text(HOLD + "secret = hold\n")
    (tmp_path / "robot.toml").write_text(f'run = "{lab / "out"}"\nseconds = 1\n[robot]\ntype = "any"\n')
    monkeypatch.setattr(sys, "stdin", io.StringIO("\nwhat?\ny\n\n0,5 =slipped\n" * 4))
    names, setup = (
        [f"{tmp_path / 'p.py'}:{name}" for name in ("hold", "secret")],
        RobotSetup.of(tmp_path / "robot.toml", device=Unattended()),
    )
    try_on_robot(names, setup, tmp_path / "t.csv", gt.Evaluation(4), False, False)
    rows = list(csv.DictReader((tmp_path / "t.csv").open()))
    assert "secret" not in capsys.readouterr().err
    assert len({row["policy"] for row in rows[::2]}) == 2
    assert [(row["success"], row["score"], row["failure"]) for row in rows[:2]] == [
        ("1", "1.0", ""),
        ("0", "0.5", "'=slipped"),
    ]


def test_excite_plays_on_a_robot_and_fit_reads_the_log(cli, lab, tmp_path):
    flags = ["--twin", lab / "out", "--episodes", "0:2", "--seconds", "2", "--on", lab / "robot.toml"]
    assert cli("excite", lab / "my-dataset", *flags, "--out", tmp_path / "log.csv")["played"]
    assert 0.02 < gt.replay(gt.read(tmp_path / "log.csv"), gt.Twin.load(lab / "out")).summary()["rmse_deg"] < 1.5


@pytest.fixture
def address(lab):
    policy = gt.ChunkPolicy.load(lab / "out")
    with openpi.policy_server(policy, policy.joint_map, policy.fps, "127.0.0.1", 0, 10_000) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


def test_a_served_policy_acts_as_it_does_here(cli, lab, address, tmp_path):
    found = cli("evaluate", lab / "out", address, "--on", "conveyor:1", "--trials", "2", "--out", tmp_path / "t.csv")
    here, there = (gt.read(folder).episodes[1].action[:16] for folder in found["rollouts"].values())
    assert there == pytest.approx(here, abs=0.05)


def test_the_server_refuses_bad_and_large_messages(address):
    for message, answer in (
        (b"\xc1", "MessagePack"),
        (openpi.pack({"state": [1.0]}), "6 finite"),
        (bytes(20_000), None),
    ):
        with connect(address, proxy=None) as socket:
            socket.recv()
            socket.send(message)
            if answer:
                assert answer in socket.recv()
            with pytest.raises(ConnectionClosed):
                socket.recv(5)


@given(
    st.sampled_from(["<f4", "O", "V8", "f4,f4", "", 3]),
    st.binary(max_size=8),
    st.lists(st.integers(-2, 2**40), max_size=3),
)
def test_only_arrays_of_numbers_are_unpacked(dtype, data, shape):
    try:
        found = openpi.unpack(
            openpi.pack({"a": {b"__ndarray__": True, b"dtype": dtype, b"data": data, b"shape": shape}})
        )
    except gt.GroundtripError:
        return
    assert found["a"].dtype == np.float32


def test_a_missing_channel_is_an_error_and_delay_holds_the_arm(lab):
    rig = partial(gt.conveyor_stand_in, 1)
    with pytest.raises(gt.GroundtripError, match="wrist"):
        gt.evaluate_policies({"p": lambda seen: seen["wrist"]}, rig, rig().task, gt.Evaluation(1))
    policies, short = {"p": gt.ChunkPolicy.load(lab / "out")}, replace(rig().task, seconds=1.0)
    [done] = gt.evaluate_policies(policies, rig, short, gt.Evaluation(1, delay=0.1)).rollouts["p"]
    assert np.flatnonzero(~np.diff(done.executed, axis=0).any(axis=1))[:5].tolist() == [0, 1, 10, 11, 12]


@pytest.mark.filterwarnings("ignore:.*WARN")
def test_the_twin_is_a_gymnasium_environment(lab, fitted):
    task = gt.Scene.load(lab / "out/scene").task(fitted)
    check_env(env := gt.TwinEnv(fitted, replace(task, seconds=0.2)), skip_render_check=True)
    seen, _ = env.reset(seed=0)
    steps = [env.step(seen["agent_pos"]) for _ in range(6)]
    assert [step[3] for step in steps] == [False] * 5 + [True]
    assert steps[-1][4] == {"is_success": False, "failure": "not lifted"}


@pytest.mark.parametrize("recipe", [{"domain_label": True, "alignment": 0.1}, {"fine_tune": 0.3}, {"head": "flow"}])
def test_each_recipe_learns_and_is_stored(lab, tmp_path, recipe):
    real, sim = gt.read(lab / "my-dataset", hold_out="episode=5"), [gt.read(lab / "out/sim")]
    fresh, taught = (gt.train(real, sim, gt.Training(steps=steps, width=64, **recipe)) for steps in (4, 400))
    assert taught.record["held_out"]["action_error_deg"] < 0.9 * fresh.record["held_out"]["action_error_deg"]
    taught.save(tmp_path / "p")
    seen = {STATE: gt.Twin.load(lab / "out").home[None], OBJECTS: real.episodes[0].extras[OBJECTS][:1]}
    assert np.array_equal(gt.ChunkPolicy.load(tmp_path / "p").act(seen), taught.act(seen))
