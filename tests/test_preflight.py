"""A robot that is not the one that recorded the demos is refused before it moves, and demos in any units reach it."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from fake_arm import DEGREE, SPANS, Arm, calibration
from released.surface import STORED

import groundtrip as gt
from groundtrip.adapters.calibration import check_units
from groundtrip.adapters.console import Console
from groundtrip.adapters.preflight import preflight, red_and_blue_swapped
from groundtrip.adapters.robot_rig import Guards, RobotRig
from groundtrip.adapters.wiring import Wiring
from groundtrip.data.episode import Convention
from groundtrip.data.units import SO_JOINTS, TICK
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.workflows.rigs import twin_and_task
from groundtrip.world.fit import ungrounded

TWIN, TASK = twin_and_task(STORED / "run")


def rig_of(arm, twin):
    guards = Guards(twin.command_range([]), np.radians(240), 5, paced=False)
    return RobotRig(arm, Wiring.of(arm, twin), twin.fps, guards, Console())


def check(arm, twin=TWIN, folder=None):
    checked = preflight(rig_of(arm, twin), TwinRig(twin, TASK), twin.command_range([]), folder)
    assert not arm.bus.writes
    return {finding.code: finding.message for finding in checked["findings"]}


def test_the_arm_that_recorded_the_demos_passes_in_silence():
    assert check(Arm()) == {}


def test_each_arm_of_a_pair_has_its_units_checked():
    joints = [f"{side}_{joint}" for side in ("left", "right") for joint in SO_JOINTS]
    two = replace(TWIN.joint_map, names=tuple(joints), scale=np.tile(TWIN.joint_map.scale, 2), zero=np.zeros(12))
    arms = [SimpleNamespace(gripper=j, closed=0.0) for j in (5, 11)]
    twin = SimpleNamespace(joint_map=two, robot=SimpleNamespace(joints=joints, need_arms=lambda: arms))
    features = {f"{joint}.pos": float for joint in joints}
    pair = SimpleNamespace(left_arm=Arm(), right_arm=Arm(use_degrees=False), action_features=features)
    wiring = Wiring.of(pair, twin)
    assert wiring.motors[11].calibration is pair.right_arm.calibration["gripper"]
    with pytest.raises(gt.GroundtripError, match=r"use_degrees = true under \[robot.right_arm_config\]"):
        check_units(wiring)


@pytest.mark.parametrize(
    ("joint", "low", "high", "refused"),
    [
        ("gripper", 0, 100, "gripper is calibrated over 1530 ticks"),
        ("shoulder_lift", 0, -500, "shoulder_lift .* zero has probably moved"),
        ("elbow_flex", 600, -600, "elbow_flex .* the demos take it to 65°"),
    ],
)
def test_another_sweep_is_refused(joint, low, high, refused):
    arm = Arm()
    arm.calibration[joint].range_min += low
    arm.calibration[joint].range_max += high
    with pytest.raises(gt.GroundtripError, match=refused):
        check(arm)


def test_one_sign_of_another_zero_is_a_warning():
    arm = Arm()
    arm.bus.present["wrist_roll"] = arm.bus.goal["wrist_roll"] = 2047
    arm.calibration["elbow_flex"].range_max += 1
    findings = check(arm)
    assert "wrist_roll reads 80°" in findings["zero_in_doubt"]
    assert "of elbow_flex cannot" in findings["recalibrated"]


def test_a_calibration_that_was_given_to_the_fit_is_compared_exactly(tmp_path):
    path = tmp_path / "follower.json"
    path.write_text(json.dumps({joint: vars(motor) for joint, motor in calibration().items()}))
    twin = ungrounded(gt.read(STORED / "demos"), calibration=path)
    arm = Arm()
    arm.calibration["wrist_flex"].homing_offset += 100  # The same zero, counted from elsewhere.
    arm.calibration["wrist_flex"].range_min -= 100
    arm.calibration["wrist_flex"].range_max -= 100
    assert check(arm, twin) == {}
    arm.calibration["wrist_roll"].homing_offset += round(5 * DEGREE)
    with pytest.raises(gt.GroundtripError, match="zero of wrist_roll lies 5°"):
        check(arm, twin)


def in_ticks(degrees):
    gripper = 2047 - SPANS["gripper"] // 2 + degrees[:, 5:] * SPANS["gripper"] / 100
    return np.round(np.hstack([2047 + DEGREE * degrees[:, :5], gripper]))


def in_old_degrees(degrees):
    return degrees * [1, -1, 1, 1, 1, 1] + [0, 90, 90, 0, 0, 0]


RECORDED_AS = {
    "ticks": in_ticks,
    "radians": lambda degrees: (in_ticks(degrees) - 2047) * TICK,
    "radians and percent": lambda degrees: np.hstack([np.radians(degrees[:, :5]), degrees[:, 5:]]),
    "radians and a share": lambda degrees: np.hstack([np.radians(degrees[:, :5]), degrees[:, 5:] / 100]),
    "all taken for degrees": np.radians,
    "old degrees": in_old_degrees,
}


@pytest.mark.parametrize(
    ("units", "use_degrees"), [*((units, True) for units in RECORDED_AS), ("ticks", False), ("radians", False)]
)
def test_demos_in_any_units_reach_the_ticks_that_recorded_them(units, use_degrees):
    demos = gt.read(STORED / "demos")
    convert = RECORDED_AS[units]
    episodes = tuple(replace(e, state=convert(e.state), action=convert(e.action)) for e in demos.episodes)
    names = tuple(f"main_{joint}" for joint in SO_JOINTS) if units == "old degrees" else demos.names
    twin = ungrounded(replace(demos, episodes=episodes, names=names, units=None))
    arm = Arm(use_degrees)
    assert check(arm, twin) == {}
    frame = np.argmax(demos.episodes[0].state[:, 5])
    rig_of(arm, twin).go_slowly(twin.joint_map.to_sim(episodes[0].state[frame]))
    error = np.array(list(arm.bus.present.values())) - in_ticks(demos.episodes[0].state)[frame]
    assert np.abs(error[:5]).max() <= 1
    assert abs(error[5]) <= (2 * DEGREE if units == "radians" else 1)  # There, where it closes is inferred.


@pytest.mark.parametrize(
    ("units", "own_units", "use_degrees"),
    [
        ("radians", "degrees", True),
        ("radians", "degrees", False),
        ("radians", "normalized", True),
        ("degrees", "radians", True),
        ("degrees", "ticks", True),
        ("ticks", "degrees", True),
    ],
)
def test_a_joint_in_its_own_units_reaches_the_tick_that_recorded_it(units, own_units, use_degrees):
    def convert(degrees):
        normalized = degrees * DEGREE * 200 / SPANS["shoulder_pan"]
        forms = {"degrees": degrees, "normalized": normalized, "ticks": in_ticks(degrees)}
        forms["radians"] = RECORDED_AS["radians and percent"](degrees)
        return np.hstack([forms[own_units][:, :1], forms[units][:, 1:]])

    demos = gt.read(STORED / "demos")
    episodes = tuple(replace(e, state=convert(e.state), action=convert(e.action)) for e in demos.episodes)
    conventions = {demos.names[0]: Convention(units=own_units)}
    twin = ungrounded(replace(demos, episodes=episodes, units=units, conventions=conventions))
    arm = Arm(use_degrees)
    assert check(arm, twin) == {}
    frame = np.argmax(np.abs(demos.episodes[0].state[:, 0]))
    rig_of(arm, twin).go_slowly(twin.joint_map.to_sim(episodes[0].state[frame]))
    assert abs(arm.bus.goal["shoulder_pan"] - in_ticks(demos.episodes[0].state)[frame, 0]) <= 1


@pytest.fixture(scope="module")
def filmed():
    return replace(TWIN, views=gt.Twin.load(STORED / "camera_twin").views)


def test_a_camera_must_have_the_shape_and_the_colors_of_the_demos(filmed, tmp_path):
    scene = filmed.views[0].backdrop
    assert check(Arm(picture=scene.repeat(2, 0).repeat(2, 1)), filmed, tmp_path) == {}
    for arm, refused in (
        (Arm(picture=scene[:180]), "320x180 pictures, and the demos have 320x240"),
        (Arm(picture=scene.transpose(1, 0, 2)), "240x320 pictures"),
        (Arm(picture=scene, color_mode="bgr"), "color_mode"),
        (Arm(picture=scene[..., ::-1]), "red and blue swapped"),
    ):
        with pytest.raises(gt.GroundtripError, match=refused):
            check(arm, filmed, tmp_path)


def test_a_cooler_lamp_is_not_taken_for_bgr(filmed):
    scene = filmed.views[0].backdrop
    cooler = np.clip(scene + np.array([-24, 0, 24]), 0, 255).astype(np.uint8)
    assert not red_and_blue_swapped(cooler, scene, np.ones(scene.shape[:2], bool))
