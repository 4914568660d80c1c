"""However a session stops, the arm's goals end at its measured pose and its torque ends off, or the user is told."""

import csv
import io
import signal
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from fake_arm import DEGREE, HOME, Arm
from released.surface import STORED

import groundtrip as gt
from groundtrip.adapters.console import Console
from groundtrip.adapters.footage import LiveVideo
from groundtrip.errors import Terminated
from groundtrip.workflows.deploy.robots import RobotSetup
from groundtrip.workflows.deploy.session import run_session

WALL = 2047 + 100


@pytest.fixture(autouse=True)
def operator(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("\nn\n" * 9))


def session(folder, device, policy, seconds=2):
    (folder / "robot.toml").write_text(
        f'run = "{STORED / "run"}"\nseconds = {seconds}\nstale_s = 9\n[robot]\ntype = "any"\n'
    )
    setup = RobotSetup.of(folder / "robot.toml", device=device)
    return run_session({"p": policy}, {"p": "p"}, setup, folder / "t.csv", gt.Evaluation(1))


def pushing(at_frame_12=lambda: None, pan=80):
    """Turns the base, and keeps the wrist moving so that the readings change."""
    frames = []

    def policy(observation):
        frames.append(None)
        if len(frames) == 12:
            at_frame_12()
        return list({**HOME, "shoulder_pan": pan, "wrist_roll": -80 + len(frames) % 9}.values())

    policy.units = "degrees"
    return policy


def blocked_arm():
    arm = Arm()
    arm.bus.walls["shoulder_pan"] = WALL
    return arm


def assert_held_and_released(arm):
    assert max(write["shoulder_pan"] for write in arm.bus.writes) > 40
    assert max(map(abs, arm.bus.writes[-1].values())) < 0.2
    assert arm.bus.goal["shoulder_pan"] == WALL
    assert not arm.bus.torque


SIGNALS = {"SIGINT": KeyboardInterrupt, "SIGTSTP": KeyboardInterrupt, "SIGTERM": Terminated, "SIGHUP": Terminated}


@pytest.mark.parametrize("name", [name for name in SIGNALS if hasattr(signal, name)])
def test_a_signal_releases_a_blocked_arm(tmp_path, name):
    number = getattr(signal, name)
    arm = blocked_arm()
    before = signal.signal(number, handler := lambda *_: pytest.fail("The session did not take the signal."))
    try:
        with pytest.raises(SIGNALS[name]):
            session(tmp_path, arm, pushing(lambda: signal.raise_signal(number)))
    finally:
        assert signal.signal(number, before) is handler
    assert_held_and_released(arm)
    assert (tmp_path / "t.csv").exists() == (SIGNALS[name] is KeyboardInterrupt)


@pytest.mark.parametrize(("fault", "raised"), [(lambda: 1 / 0, gt.GroundtripError), (sys.exit, SystemExit)])
def test_an_exception_releases_a_blocked_arm(tmp_path, fault, raised):
    arm = blocked_arm()
    with pytest.raises(raised):
        session(tmp_path, arm, pushing(fault))
    assert_held_and_released(arm)


def test_an_arm_that_has_lost_its_camera_is_released_through_its_bus(tmp_path, capsys):
    arm = blocked_arm()
    with pytest.raises(gt.GroundtripError, match="not connected"):
        session(tmp_path, arm, pushing(lambda: setattr(arm, "unplugged", True)))
    assert_held_and_released(arm)
    assert "POWER" not in capsys.readouterr().err


def test_a_second_ctrl_c_does_not_break_off_the_stop(tmp_path):
    arm = blocked_arm()
    send = arm.send_action

    def impatient():
        arm.send_action = lambda action: signal.raise_signal(signal.SIGINT) or send(action)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        session(tmp_path, arm, pushing(impatient))
    assert_held_and_released(arm)


@pytest.mark.parametrize(("second", "questions"), [("SIGINT", 2), ("SIGTERM", 1)])
def test_a_second_ctrl_c_does_not_drop_the_arm_before_it_is_supported(tmp_path, monkeypatch, second, questions):
    arm = blocked_arm()
    torque_when_asked = []

    def readline():
        torque_when_asked.append(arm.bus.torque)
        if len(torque_when_asked) == 1:
            signal.raise_signal(getattr(signal, second))
        return "\n"

    def first_ctrl_c():
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: False, readline=readline))
        raise KeyboardInterrupt

    arm.paced = True
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
    try:
        with pytest.raises(KeyboardInterrupt):
            session(tmp_path, arm, pushing(first_ctrl_c))
    finally:
        signal.signal(signal.SIGINT, before)
    assert torque_when_asked == [True] * questions
    assert_held_and_released(arm)


def test_one_stalled_joint_stops_the_session_and_fails_the_trial(tmp_path):
    arm = blocked_arm()
    with pytest.raises(gt.GroundtripError, match="shoulder_pan has stalled"):
        session(tmp_path, arm, pushing())
    assert_held_and_released(arm)
    assert sum(write["shoulder_pan"] > 15 for write in arm.bus.writes) <= 18  # 0.6 s.
    [row] = csv.DictReader((tmp_path / "t.csv").read_text().splitlines())
    assert (row["success"], row["failure"]) == ("0", "blocked")


def test_a_grasp_is_no_stall_and_a_light_push_ends_with_the_trial(tmp_path, monkeypatch):
    arm = blocked_arm()
    arm.bus.walls["gripper"] = arm.bus.present["gripper"] + 50
    at_scoring = {}
    monkeypatch.setattr(Console, "score", lambda self: at_scoring.update(arm.bus.writes[-1]) or gt.Outcome(True))

    def policy(observation):
        return list({**HOME, "shoulder_pan": 20, "gripper": 60}.values())

    assert session(tmp_path, arm, policy)["policies"]["p"]["trials"] == 1
    assert at_scoring["shoulder_pan"] == 0
    assert at_scoring["gripper"] > 30


def test_torque_that_stays_on_is_shouted(tmp_path, capsys):
    arm = blocked_arm()
    arm.bus.torque_sticks = True
    with pytest.raises(gt.GroundtripError, match="MOTORS MAY STILL BE POWERED"):
        session(tmp_path, arm, pushing(pan=0), seconds=1)
    assert len((tmp_path / "t.csv").read_text().splitlines()) == 2
    (tmp_path / "again").mkdir()
    with pytest.raises(gt.GroundtripError, match="stalled"):
        session(tmp_path / "again", arm, pushing())
    assert "MOTORS MAY STILL BE POWERED" in capsys.readouterr().err


def test_an_arm_that_cannot_be_told_to_hold_is_shouted(tmp_path, capsys):
    arm = blocked_arm()
    with pytest.raises(gt.GroundtripError, match="Could not command"):
        session(tmp_path, arm, pushing(lambda: setattr(arm.bus, "sync_write", None)))
    assert "COULD NOT BE TOLD TO HOLD" in capsys.readouterr().err


def test_a_connection_that_fails_part_way_leaves_no_torque(tmp_path):
    arm = Arm()
    connect = arm.connect
    arm.connect = lambda calibrate: connect() or 1 / 0
    with pytest.raises(gt.GroundtripError, match="Cannot connect"):
        session(tmp_path, arm, pushing())
    assert not arm.bus.torque


def test_a_mobile_base_is_told_to_stand_still(tmp_path):
    arm = Arm()
    velocities = []

    def send_action(action):
        velocities.append([action[key] for key in ("x.vel", "y.vel", "theta.vel")])
        return arm.send_action({key.removeprefix("arm_"): value for key, value in action.items()})

    features = dict.fromkeys([*(f"arm_{key}" for key in arm.action_features), "x.vel", "y.vel", "theta.vel"], float)
    lekiwi = SimpleNamespace(
        **{name: getattr(arm, name) for name in ("is_calibrated", "paced", "connect", "disconnect")},
        action_features=features,
        observation_features=features,
        get_observation=lambda: {f"arm_{key}": value for key, value in arm.get_observation().items()},
        send_action=send_action,
    )
    session(tmp_path, lekiwi, pushing(pan=10), seconds=1)
    assert len(velocities) > 30
    assert not np.any(velocities)
    assert max(write["shoulder_pan"] for write in arm.bus.writes) > 60 / DEGREE


def test_an_earlier_enter_is_discarded_on_windows(monkeypatch):
    keys = ["\r", "\r"]
    monkeypatch.setitem(sys.modules, "msvcrt", SimpleNamespace(kbhit=lambda: bool(keys), getwch=keys.pop))
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: True, readline=lambda: f"{len(keys)} waiting\n"))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        answer = Console().ask("Start?")
    assert answer == "0 waiting"


def test_a_long_trial_holds_few_raw_pictures():
    video = LiveVideo(30)
    tracemalloc.start()
    for frame in range(600):
        video.add(np.full((120, 160, 3), frame % 256, np.uint8))
    mp4, samples = video.finish()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (mp4[4:8], len(samples)) == (b"ftyp", 60)
    assert peak < 150 * 120 * 160 * 3
