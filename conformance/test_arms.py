"""LeRobot's own SOFollower, BiSOFollower, LeKiwi and OpenCVCamera, over faked servos and a faked video capture."""

import copy
import json
import signal
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from fake_hardware import DEGREE, REST, Capture, Servos, calibration
from lerobot.motors import SerialMotorsBus

import groundtrip as gt
from groundtrip.cli import execute
from groundtrip.data.units import SO_JOINTS
from groundtrip.errors import Terminated
from groundtrip.workflows.deploy.onlooking import onlooking
from groundtrip.world.fit import ungrounded

PAN = 1
WALL = 2047 + 100
POLICIES = """
import itertools
frames = itertools.count()
def push(seen):
    command = seen["observation.state"].copy()
    command[-6] = 70  # The last arm's base turns, and every wrist keeps moving.
    command[4::6] = -80 + next(frames) % 9
    return command
push.units = "degrees"
def stay(seen):
    return seen["observation.state"]
"""


class Lab:
    """Arms by their ports, an operator who fails every trial, and the command line."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.arms = {}
        self.answers = []  # At each question, every arm's largest lead in degrees, and its torque.
        (folder / "policies.py").write_text(POLICIES)
        monkeypatch.setattr(SerialMotorsBus, "_open_bus", lambda bus: self.arms[bus.port])
        monkeypatch.setattr(cv2, "VideoCapture", Capture)
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: False, readline=self._answer))

    def _answer(self):
        self.answers.append([(max(map(abs, arm.lead())), arm.torque) for arm in self.arms.values()])
        return "n\n"

    def plug_in(self, name, motors=None, on_file=None):
        motors = motors or calibration()
        (self.folder / f"{name}.json").write_text(json.dumps(on_file or motors))
        self.arms[name] = Servos(motors)
        return self.arms[name]

    def evaluate(self, run, table, policy, *flags):
        head = f'run = "{run}"\nseconds = 2\nstale_s = 3\n[robot]\nid = "arm"\ncalibration_dir = "{self.folder}"\n'
        (self.folder / "robot.toml").write_text(head + table)
        policy = f"{self.folder / 'policies.py'}:{policy}" if isinstance(policy, str) else policy
        words = ["evaluate", policy, "--on", self.folder / "robot.toml", "--trials", 1, "--out", self.folder / "t.csv"]
        words += [] if (run / "scene").exists() else ["--task", Path(__file__).parents[1] / "examples/task.toml"]
        return execute([*map(str, words), *map(str, flags)])


SO101 = 'type = "so101_follower"\nport = "arm"\n'
PAIR = """type = "bi_so_follower"
[robot.left_arm_config]
port = "arm_left"
[robot.right_arm_config]
port = "arm_right"
"""


def camera(width=320, height=240, more=""):
    source = 'type = "opencv"\nindex_or_path = 0\nfps = 30'
    return f"[robot.cameras.front]\n{source}\nwidth = {width}\nheight = {height}\n{more}"


@pytest.fixture
def lab(tmp_path, monkeypatch):
    return Lab(tmp_path, monkeypatch)


def saved(twin, folder):
    twin.save(folder)
    return folder


@pytest.fixture(scope="session")
def two_arms(work):
    real = gt.read(work / "real").without_cameras()
    names = tuple(f"{side}_{joint}.pos" for side in ("left", "right") for joint in SO_JOINTS)
    episodes = tuple(gt.Episode(e.index, np.tile(e.action, 2), np.tile(e.state, 2)) for e in real.episodes)
    return saved(ungrounded(gt.Recording(episodes, names, real.fps)), work / "two")


@pytest.fixture(params=["so101_follower", "bi_so_follower"])
def robot(request, lab, work):
    """Its run, its table, and the arm that the policy pushes with."""
    if request.param == "so101_follower":
        return work / "run", SO101, lab.plug_in("arm")
    lab.plug_in("arm_left")
    return request.getfixturevalue("two_arms"), PAIR, lab.plug_in("arm_right")


def test_a_trial_runs_and_the_arm_returns_to_rest(lab, robot, capsys):
    run, table, arm = robot
    assert lab.evaluate(run, table, "push", "--dry-run") == 0
    assert not arm.leads
    assert "Warning" not in capsys.readouterr().err
    assert lab.evaluate(run, table, "push") == 0
    [episode] = gt.read(lab.folder / "t-rollouts/policies.py-push").episodes
    assert episode.state[-1, -6] == pytest.approx(70, abs=0.2)
    assert arm.registers[PAN]["present_position"] == pytest.approx(2047, abs=2)
    assert not any(arm.torque for arm in lab.arms.values())


def test_the_viewer_reads_cameras_and_joints_and_writes_no_register(lab, robot):
    run, table, arm = robot
    section = "robot" if table == SO101 else "robot.right_arm_config"
    head = f'run = "{run}"\n[robot]\nid = "arm"\ncalibration_dir = "{lab.folder}"\n'
    (file := lab.folder / "robot.toml").write_text(head + table + camera().replace("robot", section, 1))
    arm.torque, before, twin = True, copy.deepcopy(arm.registers), gt.Twin.load(run)
    with onlooking(file, twin) as look:
        glimpse = look()
    [(name, picture)] = glimpse.pictures.items()
    assert (name, picture.shape) == (f"observation.images.{'' if table == SO101 else 'right_'}front", (240, 320, 3))
    assert twin.joint_map.to_robot(glimpse.angles)[-6:-1] == pytest.approx(REST, abs=0.1)
    assert (arm.registers, arm.torque, arm.leads) == (before, True, [])


@pytest.fixture
def signals_heard():
    """A job in the background starts with these ignored, and a session leaves ignored signals so."""
    before = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGINT, signal.SIGHUP)}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.usefixtures("signals_heard")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP", "stall"])
def test_a_blocked_arm_stops_pushing(lab, robot, stop, capsys):
    run, table, arm = robot
    arm.walls[PAN] = WALL

    def press():
        if arm.lead()[0] > 40 and stop != "stall":
            arm.on_command = lambda: None
            signal.raise_signal(getattr(signal, stop))

    arm.on_command = press
    try:
        code = lab.evaluate(run, table, "push")
    except SystemExit as exit:  # What cyclopts makes of an interrupt.
        code = exit.code
        assert isinstance(exit.__context__, Terminated) == (stop != "SIGINT")
    assert code == (2 if stop == "stall" else 130)
    assert ("shoulder_pan has stalled" in capsys.readouterr().err) == (stop == "stall")
    assert max(lead[0] for lead in arm.leads) > 40
    assert arm.registers[PAN]["goal_position"] == pytest.approx(WALL, abs=1)
    if stop in ("SIGINT", "stall"):  # While the operator is asked to support it, it holds and does not push.
        assert all(lead < 0.2 and torque for lead, torque in lab.answers[-1])
    assert not any(arm.torque for arm in lab.arms.values())


def test_torque_that_cannot_be_cut_is_shouted(lab, robot, capsys):
    run, table, arm = robot
    arm.torque_sticks = True
    assert lab.evaluate(run, table, "stay") == 2
    assert "MOTORS MAY STILL BE POWERED" in capsys.readouterr().err
    assert [other.torque for other in lab.arms.values()] == [other is arm for other in lab.arms.values()]


def test_other_units_and_calibrations_are_refused(lab, robot, capsys):
    run, table, arm = robot
    name = list(lab.arms)[-1]
    assert lab.evaluate(run, table + "use_degrees = false\n", "stay") == 2
    assert "Set use_degrees = true" in capsys.readouterr().err
    for joint, ticks, cause in (("gripper", 200, "1630 ticks"), ("elbow_flex", -600, "elbow_flex is calibrated")):
        motors = calibration()
        motors[joint]["range_max"] += ticks
        arm = lab.plug_in(name, motors)
        assert lab.evaluate(run, table, "stay") == 2
        assert cause in capsys.readouterr().err
        assert not arm.leads
        assert not arm.torque
    lab.plug_in(name, motors, on_file=calibration())
    assert lab.evaluate(run, table, "stay") == 2
    assert "not calibrated" in capsys.readouterr().err


@pytest.mark.parametrize("units", ["radians", "ticks"])
def test_demos_in_other_units_take_the_arm_to_their_start(lab, work, units):
    real = gt.read(work / "real").without_cameras()

    def recorded(degrees):
        ticks = np.round(np.hstack([2047 + DEGREE * degrees[:, :5], 2047 - 715 + 14.3 * degrees[:, 5:]]))
        return ticks if units == "ticks" else np.radians((ticks - 2047) / DEGREE)

    episodes = tuple(gt.Episode(e.index, recorded(e.action), recorded(e.state)) for e in real.episodes)
    run = saved(ungrounded(gt.Recording(episodes, real.names, real.fps)), lab.folder / "twin")
    arm = lab.plug_in("arm")
    arm.registers[PAN].update(present_position=2147, goal_position=2147)
    assert lab.evaluate(run, SO101 + f"use_degrees = {str(units == 'ticks').lower()}\n", "stay") == 0
    [episode] = gt.read(lab.folder / "t-rollouts/policies.py-stay").episodes
    start = np.median([demo.state[0] for demo in episodes], axis=0)
    assert episode.state[0, :5] == pytest.approx(start[:5], abs=2 if units == "ticks" else 0.003)


def test_a_camera_is_checked_and_filmed(lab, work, capsys):
    twin = gt.Twin.load(work / "sim/meta/twin")
    run = saved(replace(gt.Twin.load(work / "run"), views=twin.views), lab.folder / "twin")
    lab.plug_in("arm")
    for table, cause in (
        (camera(320, 180), "320x180"),
        (camera(240, 320, "rotation = 90"), "240x320"),
        (camera(more='color_mode = "bgr"'), "color_mode"),
    ):
        assert lab.evaluate(run, SO101 + table, "stay") == 2
        assert cause in capsys.readouterr().err
    assert lab.evaluate(run, SO101 + camera(), "stay") == 0
    assert gt.read(lab.folder / "t-rollouts/policies.py-stay").filmed == {"observation.images.front": (320, 240)}


def test_a_lekiwi_keeps_its_base_still(lab, work):
    wheel = {"drive_mode": 0, "homing_offset": 0, "range_min": 0, "range_max": 4095}
    wheels = {f"base_{side}_wheel": {"id": k, **wheel} for k, side in enumerate(("left", "back", "right"), 7)}
    on_file = {f"arm_{joint}": motor for joint, motor in calibration().items()} | wheels
    arm = lab.plug_in("arm", calibration() | wheels, on_file)
    assert lab.evaluate(work / "run", 'type = "lekiwi"\nport = "arm"\ncameras = {}\n', "push") == 0
    assert max(lead[0] for lead in arm.leads) > 5
    assert len(arm.wheel_speeds) > 60
    assert not np.any(arm.wheel_speeds)
