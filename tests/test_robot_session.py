"""Sessions of trials, rehearsed on the conveyor stand-in."""

import csv
import io
import sys

import numpy as np
import pytest

import groundtrip as gt
from groundtrip.standin.device import StandInDevice
from groundtrip.workflows.deploy.robots import RobotSetup
from groundtrip.workflows.deploy.trials import try_on_robot

HOLD = "def hold(seen):\n    return seen['observation.state']\n"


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
    broken_off = np.array([command for trial, command in first.sent if trial == 2])
    assert len(broken_off) > 3
    assert np.abs(np.diff(broken_off[:, :5], axis=0)).max() == pytest.approx(240 / 30)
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
