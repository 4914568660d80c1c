"""Sessions of trials, rehearsed on the stand-in."""

import csv
import io
import itertools
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from released.surface import STORED

import groundtrip as gt
from groundtrip import storage
from groundtrip.data.formats.video import read_frames
from groundtrip.standin.camera import NAME
from groundtrip.standin.device import StandInDevice
from groundtrip.workflows.deploy import trials as deployed
from groundtrip.workflows.deploy.robots import RobotSetup
from groundtrip.workflows.deploy.session import run_session
from groundtrip.workflows.deploy.trials import try_on_robot

HOLD = "def hold(seen):\n    return seen['observation.state']\n"


class Faulty(StandInDevice):
    """Notes every command, and from some command of its second trial on does something wrong."""

    def __init__(self, fault=None):
        super().__init__(gt.stand_in(3))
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
    folder, device, code="def go(seen):\n    return [500, -70, 60, 65, -80, 10]\ngo.units = 'degrees'", dry=False
):
    (folder / "p.py").write_text(code)
    (folder / "robot.toml").write_text(
        f'run = "{STORED / "run"}"\nseconds = 1\nstale_s = 2\n[robot]\ntype = "standin"\n'
    )
    setup = RobotSetup.of(folder / "robot.toml", device=device)
    return try_on_robot([f"{folder / 'p.py'}:go"], setup, folder / "t.csv", gt.Evaluation(3), dry, False)


@pytest.mark.parametrize("fault", ["Ctrl-C", "not changed", "not numbers"])
def test_a_session_stops_safely_and_resumes(tmp_path, fault):
    with pytest.raises((KeyboardInterrupt, gt.GroundtripError), match=None if fault == "Ctrl-C" else fault):
        session(tmp_path, first := Faulty(fault))
    assert first.left
    broken_off = np.array([command for trial, command in first.sent if trial == 2])
    assert len(broken_off) > 3
    assert np.abs(np.diff(broken_off[:, :5], axis=0)).max() == pytest.approx(240 / 30)
    done = 2 if fault == "Ctrl-C" else 1  # That counts as a failure, and the hardware's faults do not.
    assert len(list(csv.DictReader((tmp_path / "t.csv").open()))) == done
    (tmp_path / "t.csv").write_text((tmp_path / "t.csv").read_text().replace(",0,not lifted", ",1,", 1))
    found = session(tmp_path, second := Faulty())
    assert (second.trials, len(gt.read(found["rollouts"]["p.py:go"]).episodes)) == (3 - done, 3)
    assert found["policies"]["p.py:go"]["successes"] == 1
    sent = np.array([command for trial, command in second.sent if trial == 1])
    assert 100 < sent[:, 0].max() < 111
    assert np.abs(np.diff(sent[:, :5], axis=0)).max() <= 240 / 30 + 1e-6


def test_a_dry_run_and_a_policy_in_radians_send_nothing(tmp_path):
    device = Faulty()
    assert session(tmp_path, device, dry=True)["first_commands"]
    with pytest.raises(gt.GroundtripError, match="absolute positions in degrees"):
        session(tmp_path, device, "def go(seen):\n    return seen['observation.state'] / 57.3")
    assert not device.sent


def test_the_operator_is_blind_and_the_order_random(tmp_path, monkeypatch, capsys):
    class Unattended:
        def __getattr__(self, name, device=Faulty()):  # noqa: B008
            return getattr(device, name)

    (tmp_path / "p.py").write_text(HOLD + "secret = hold\n")
    (tmp_path / "robot.toml").write_text(f'run = "{STORED / "run"}"\nseconds = 1\nstale_s = 2\n[robot]\ntype = "any"\n')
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


@pytest.fixture
def rehearsal(tmp_path, monkeypatch):
    """A copy of a session that has run one scenario, and the command that takes it to some number of them."""
    shutil.copytree(STORED / "session", tmp_path / "session")
    (tmp_path / "run").symlink_to(STORED / "run")
    monkeypatch.chdir(tmp_path / "session")
    policies = ["../run/policy", "../run/policy_real_only"]
    return lambda trials, on="robot.toml": [
        "evaluate",
        *policies,
        "--on",
        on,
        "--trials",
        trials,
        "--out",
        "trials.csv",
    ]


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8"), (";", "cp1252"), ("\t", "utf-16")])
def test_what_the_user_adds_to_the_sheet_survives(cli, rehearsal, separator, encoding):
    header, *rows = csv.reader(Path("trials.csv").read_text().splitlines())
    rows[1][3] = "yes"
    edited = [["Monday's trials"], ["note", *header, "n"], ["trop tôt;  2,5", *rows[1], "7"], ["", *rows[0], ""]]
    with Path("trials.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows(edited)
    summary = cli(*rehearsal(2))
    resumed = list(csv.reader(Path("trials.csv").read_text("utf-8-sig").splitlines(), delimiter=separator))
    assert resumed[:4] == edited
    assert sorted(row[:3] for row in resumed[4:]) == [["", "policy", "1"], ["", "policy_real_only", "1"]]
    assert summary["policies"]["policy"]["successes"] == 1


def test_a_robots_trials_are_never_replaced(refusal, rehearsal):
    def files():
        return {path: path.read_bytes() for path in Path().glob("trials*/**/*.*")} | {
            "": Path("trials.csv").read_bytes()
        }

    Path("trials-session").rename("trials-elsewhere")
    before = files()
    assert "trials on a robot" in refusal(*rehearsal(1, on="../run"))
    Path("trials-rollouts").rename("kept")
    assert "trials.csv holds other trials" in refusal(*rehearsal(1))
    Path("kept").rename("trials-rollouts")
    Path("trials.csv").rename("kept.csv")
    assert "rollouts" in refusal(*rehearsal(1))
    assert "rollouts" in refusal(*rehearsal(1, on="../run"))
    Path("kept.csv").rename("trials.csv")
    assert files() == before
    Path("trials-elsewhere").rename("trials-session")
    Path("trials-session/trial-000000").rename("first")
    assert "trial-000000 is missing" in refusal(*rehearsal(2))
    Path("first").rename("trials-session/trial-000000")
    shutil.rmtree("trials-session/trial-000001")
    assert "lacks" in refusal(*rehearsal(2))


def test_a_workbook_is_refused_as_the_sheet_before_any_trial(refusal, rehearsal):
    assert "new.csv" in refusal(*rehearsal(1)[:-1], "new.xlsx")
    assert not list(Path().glob("new*"))


def test_notes_on_a_simulated_sheet_are_not_replaced(refusal, tmp_path):
    header, *rows = (STORED / "run/trials.csv").read_text().splitlines()
    (tmp_path / "t.csv").write_text("\n".join([f"{header},note", *(f"{row},good" for row in rows)]))
    assert "added" in refusal("evaluate", STORED / "run", "--on", STORED / "run", "--out", tmp_path / "t.csv")


def test_a_filmed_trial_has_a_picture_for_each_command(tmp_path):
    device = StandInDevice(gt.stand_in(3), camera=True)
    (tmp_path / "robot.toml").write_text(f'run = "{STORED / "run"}"\nstale_s = 10\n[robot]\ntype = "standin"\n')
    calls = itertools.count()

    def policy(observation):
        return observation["observation.state"] if next(calls) < 8 else None

    setup = RobotSetup.of(tmp_path / "robot.toml", device=device)
    with pytest.raises(gt.GroundtripError, match="answered"):
        run_session({"p": policy}, {"p": "p"}, setup, tmp_path / "t.csv", gt.Evaluation(1))
    [episode] = gt.read(tmp_path / "t-rollouts/p").episodes
    assert len(episode) == len(read_frames(episode, NAME)) == 7


@pytest.mark.parametrize(
    ("checkpoint", "weights"),
    [
        ("act/checkpoints/last/pretrained_model", "act/checkpoints/last/pretrained_model/model.safetensors"),
        ("act/pretrained_model", "act/pretrained_model/adapter_model.safetensors"),
        ("act", "act/adapter_model.safetensors"),
        ("act", "base/model.safetensors"),
    ],
)
def test_a_retrained_checkpoint_does_not_resume_a_session(stored, monkeypatch, capsys, checkpoint, weights):
    def resume(trials):
        setup = RobotSetup.of(Path("session/robot.toml"))
        return try_on_robot(["act"], setup, Path("t.csv"), gt.Evaluation(trials), False, False)

    monkeypatch.setattr(deployed, "_load_checkpoint", lambda _: lambda seen: seen["observation.state"])
    storage.write_json(Path(checkpoint, "config.json"), {})
    storage.write_json(Path(checkpoint, "adapter_config.json"), {"base_model_name_or_path": "base"})
    storage.write_text(Path(weights), "first")
    with monkeypatch.context() as first_release:
        first_release.setattr(deployed, "identity", lambda path: path)
        resume(1)
    assert resume(2)["policies"]["act"]["trials"] == 2
    assert "no hash of the weights in act" in capsys.readouterr().err
    resume(2)
    assert "no hash" not in capsys.readouterr().err
    Path(weights).write_text("second")
    with pytest.raises(gt.GroundtripError, match="other policies"):
        resume(3)
