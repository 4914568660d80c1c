import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import groundtrip as gt
from groundtrip.data.units import SO_JOINTS

SO101 = gt.load_robot()
ARM = SO101.arms[0]


def posed(model, angles):
    data = mujoco.MjData(model)
    data.qpos[:] = angles
    mujoco.mj_forward(model, data)
    return data


def test_the_built_in_arm_matches_the_reference_model(data):
    reference = mujoco.MjModel.from_xml_path(str(data.parent / "models/so101/so101.xml"))
    for angles in np.random.default_rng(0).uniform(*reference.jnt_range.T, (200, 6)):
        ours, theirs = posed(SO101.model, angles), posed(reference, angles)
        apart = ours.xanchor - theirs.xanchor
        assert np.linalg.norm(np.cross(apart, theirs.xaxis), axis=1).max() < 0.0005
        assert np.abs(ours.xaxis - theirs.xaxis).max() < 0.001
        # A joint may sit anywhere along its axis, so points on the links are compared too.
        centres = ours.xipos[SO101.model.jnt_bodyid] - theirs.xipos[reference.jnt_bodyid]
        assert np.linalg.norm(centres, axis=1).max() < 0.0005


@given(st.lists(st.floats(-1.2, 1.2), min_size=6, max_size=6))
def test_kinematics_agree_with_mujoco_and_invert(angles):
    angles = np.array(angles)
    position, rotation = ARM.poses(angles)
    assert position == pytest.approx(posed(SO101.model, angles).site("tool").xpos, abs=1e-9)
    _, miss = ARM.solve(angles + 0.1, position, rotation, np.zeros(3), ARM.limits)
    assert miss < 5e-4


@pytest.mark.parametrize("file", ["so101.xml", "so101_new_calib.urdf"])
def test_a_users_model_gets_fingertips_and_replays_real_demos(data, file):
    recording = gt.read(data / "so101-chess", episodes="0:6")
    robot = gt.load_robot(recording.names, data.parent / "models/so101" / file)
    closed = np.append(np.zeros(5), robot.arms[0].closed)
    assert robot.arms[0].poses(closed)[0] == pytest.approx(ARM.poses(closed)[0], abs=0.004)
    twin = gt.fit(recording, robot, gt.FitSettings(hold_out=0))
    assert gt.reconstruct_scene(recording, twin).summary()["replay_successes"] >= 4


def test_two_arms_stand_at_the_given_offset():
    names = [f"{side}_{joint}.pos" for side in ("left", "right") for joint in SO_JOINTS]
    left, right = gt.load_robot(names, base_offset=(0.05, -0.3, 0)).arms
    assert right.poses(np.zeros(12))[0] - left.poses(np.zeros(12))[0] == pytest.approx([0.05, -0.3, 0])


def test_unknown_joints_ask_for_a_model():
    with pytest.raises(gt.GroundtripError, match="--model"):
        gt.load_robot(["hip", "knee"])
