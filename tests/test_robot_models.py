"""Models are loaded whole: grippers of every kind, free bases, collisions, strength and stops."""

import re
import shutil
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from robot_models import FPS, PARALLEL, UP, WALKER, glide, lift, stock_twin

import groundtrip as gt
from groundtrip.behavior.limits import hand_points
from groundtrip.data.units import SO_JOINTS
from groundtrip.sim.physics import servo
from groundtrip.sim.physics.simulator import Simulator, play
from groundtrip.sim.robots.catalog import path_of
from groundtrip.sim.robots.models import robot_of, stock_robot
from groundtrip.sim.robots.robot import make_support
from groundtrip.world.fit import ungrounded

CHANNELS = (*(f"joint{number}" for number in range(1, 7)), "gripper")


def written(folder, xml, name="robot.xml"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(xml)
    return folder / name


def started(twin, pose, spec=None):
    spec = spec or twin.robot.scene(twin.fps, twin.table)
    simulator = Simulator(twin, spec.compile(), [twin.nominal])
    simulator.start(pose[None])
    return simulator


@pytest.fixture(scope="module")
def parallel(tmp_path_factory):
    return stock_robot(model=written(tmp_path_factory.mktemp("parallel"), PARALLEL))


@pytest.fixture(scope="module")
def panda(data):
    return gt.load_robot((*(f"joint{number}" for number in range(1, 8)), "gripper"), data.parent / "models/panda")


def test_a_parallel_gripper_keeps_its_couplings_and_opens_upward(parallel):
    model, [arm] = parallel.model, parallel.arms
    assert (model.ntendon, model.neq, model.nexclude, model.nsensor, model.njnt, model.nu) == (1, 1, 1, 2, 8, 7)
    assert arm.centring
    assert (arm.gap(arm.closed), arm.gap(arm.open)) == pytest.approx((0, 0.08), abs=1e-4)
    assert arm.grip_point(0.03) == pytest.approx([0, 0, 0])

    pose = parallel.home.copy()
    pose[arm.gripper] = arm.angle(0.03)
    simulator = started(stock_twin(parallel), pose)
    for _ in range(2):  # As it was placed, and after it has run.
        data = simulator.batch.get_data(0)
        mujoco.mj_kinematics(simulator.batch.model, data)
        assert np.linalg.norm(data.body("thumb").xpos - data.body("index").xpos) == pytest.approx(0.038, abs=5e-4)
        glide(simulator, pose, pose, 0.1)


def test_a_torque_driven_arm_points_down_at_home_and_tracks_without_sagging(parallel):
    [arm] = parallel.arms
    position, rotation = arm.poses(parallel.home)
    assert rotation[:, 0] == pytest.approx(-UP, abs=0.02)
    assert hand_points(parallel, parallel.home[None])[..., 2].min() > 0.1
    target = position + np.array([0.15, 0.1, -0.05])
    simulator = started(stock_twin(parallel), parallel.home)
    glide(simulator, parallel.home, arm.solve(parallel.home, target, rotation, np.zeros(3), arm.limits)[0], 1.0)
    assert arm.poses(simulator.angles[0])[0] == pytest.approx(target, abs=0.001)


def test_hand_points_follow_the_hands_own_shape(parallel):
    [arm] = parallel.arms
    position, rotation = arm.poses(parallel.home)
    local = (hand_points(parallel, parallel.home[None])[0] - position) @ rotation
    assert np.ptp(local, axis=0) == pytest.approx([0.08, 0.04, 0.12], abs=0.001)


@pytest.mark.parametrize(("name", "too_heavy"), [("parallel", 20.0), ("panda", 30.0)])
def test_two_fingered_grippers_lift_what_their_motors_can(request, name, too_heavy):
    twin = stock_twin(request.getfixturevalue(name))
    rise, pinch = lift(twin, 0.3)
    assert rise > 0.05
    assert 10 < pinch < 100
    assert lift(twin, too_heavy)[0] < 0.003


@pytest.mark.parametrize("fitted", [False, True])
def test_the_so101_lifts_100_grams_and_not_5_kilograms(request, fitted):
    twin = request.getfixturevalue("twin") if fitted else stock_twin(stock_robot("so101"))
    rise, pinch = lift(twin, 0.1)
    assert rise > 0.04
    assert 10 < pinch < 55  # 2.94 N m gives 49 N where the jaw meets the top of the cube, 60 mm from its hinge.
    assert lift(twin, 5.0)[0] < 0.003


def test_a_twin_fitted_to_a_real_arm_is_no_stronger_than_its_motors(data):
    twin = gt.fit(gt.read(data / "so101-chess", episodes="0:3"), settings=gt.FitSettings(hold_out=0))
    rise, pinch = lift(twin, 0.1)
    assert rise > 0.04
    assert pinch < 55
    assert lift(twin, 5.0)[0] < 0.003


def test_a_link_stops_at_an_obstacle():
    robot = stock_robot()
    spec = robot.scene(FPS, 0.0)
    post = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=[0.01, 0.3, 0], pos=[0.13, -0.09, 0.3])
    make_support(post)
    swung = robot.home + np.array([1.2, 0, 0, 0, 0, 0])
    blocked, clear = started(stock_twin(robot), robot.home, spec), started(stock_twin(robot), robot.home)
    for simulator in (blocked, clear):
        glide(simulator, robot.home, swung, 1.0)
    assert clear.angles[0, 0] == pytest.approx(1.2, abs=0.02)
    assert blocked.angles[0, 0] < 0.7


def test_a_free_base_stands_on_its_feet_and_is_pinned_for_joint_logs(tmp_path):
    path = written(tmp_path, WALKER)
    robot = stock_robot(model=path)
    assert [effector.joints for effector in robot.effectors] == [(0, 1), (2, 3), (4, 5), (6, 7)]
    assert (robot.qpos_index[0], robot.dofs[0]) == (7, 6)
    assert robot.home == pytest.approx([0.5, -1] * 4)

    simulator = started(stock_twin(robot, table=-0.2), robot.home)
    imu = simulator.batch.bind("sensordata")
    glide(simulator, robot.home, robot.home, 1.0)
    assert simulator.batch.bind("qpos")[0, 2] == pytest.approx(-0.2 + 0.24 * np.cos(0.5) + 0.015, abs=0.005)
    assert imu[0] == pytest.approx([0, 0, 9.81], abs=0.1)
    assert simulator.angles[0] == pytest.approx(robot.home, abs=0.05)

    still = np.tile(robot.home, (10, 1))
    pinned = robot_of(gt.from_arrays(still, still, fps=FPS), path)
    assert (pinned.model.nq, pinned.home[1]) == (8, -1)


def test_motors_that_are_not_recorded_are_locked(tmp_path):
    robot = gt.load_robot(CHANNELS[:6], written(tmp_path, PARALLEL))
    assert (robot.model.njnt, robot.model.ntendon, robot.model.nsensor) == (6, 0, 1)
    assert [(effector.joints, effector.gripper) for effector in robot.effectors] == [((0, 1, 2, 3, 4, 5), None)]


def test_a_toml_file_declares_a_gripper_that_no_name_gives_away(tmp_path):
    path = written(tmp_path, PARALLEL.replace("finger_", "rail_"))
    assert not stock_robot(model=path).arms
    path.with_suffix(".toml").write_text('effectors = [{ gripper = "rail_a" }, { site = "wrist" }]')
    assert [(e.site, e.gripper) for e in stock_robot(model=path).effectors] == [("tool", 6), ("wrist_effector", None)]
    path.with_suffix(".toml").write_text('effectors = [{ gripper = "rail" }]')
    with pytest.raises(gt.GroundtripError, match=r"Choose from .*rail_a"):
        stock_robot(model=path)


def carry_of(robot, width):
    """Commands that take something from the table and put it down 10 cm to the left, and the jaw's gap meanwhile."""
    [arm] = robot.arms
    ready, rotation = arm.poses(robot.home)
    pick = np.append(ready[:2], 0.015)
    place = pick + np.array([0, 0.1, 0])
    points = [ready, pick, pick, pick + 0.08 * UP, place + 0.08 * UP, place, place, place + 0.1 * UP]
    poses = np.array([arm.solve(robot.home, point, rotation, np.zeros(3), arm.limits)[0] for point in points])
    poses[:, arm.gripper] = [0.08, 0.08, 0, 0, 0, 0, 0.08, 0.08]
    times = np.arange(0, len(poses) - 1, 1 / FPS)
    commands = np.column_stack([np.interp(times, range(len(poses)), column) for column in poses.T])
    states = np.vstack([commands[:1], commands[:-1]])
    states[:, arm.gripper] = np.maximum(states[:, arm.gripper], width)
    return commands, states


@pytest.mark.parametrize(
    ("closed", "opened", "copied"), [(0, 0.08, False), (0, 80, False), (1, 0, True), (0, 1, True), (255, 0, False)]
)
def test_a_grippers_direction_and_range_are_read_from_the_recording(parallel, closed, opened, copied):
    commands, states = carry_of(parallel, width=0.03)
    if copied:
        commands = np.vstack([states[1:], states[-1:]])
    for rows in (commands, states):
        rows[:, -1] = closed + (opened - closed) * rows[:, -1] / 0.08
    recording = replace(gt.from_arrays(commands, states, fps=FPS), names=CHANNELS, units="radians")
    twin = ungrounded(recording, parallel)
    assert twin.table == pytest.approx(0.008, abs=0.002)  # Just under the fingertips.
    [demo] = gt.reconstruct_scene(recording, twin).demos
    [carry] = demo.carries
    assert carry.item.size[1] == pytest.approx(0.03, abs=0.0031 if copied else 0.0005)
    assert carry.item.goal - carry.item.position == pytest.approx([0, 0.1, 0], abs=0.005)
    assert demo.verified


def test_real_franka_demos_go_to_a_policy(data, panda, tmp_path):
    recording = gt.read(data / "franka-tabletop", episodes="0:3").without_cameras()
    settings = gt.RunSettings(generation=gt.Generation(3), training=gt.Training(steps=20), evaluation=gt.Evaluation(2))
    summary = gt.run(recording, tmp_path / "run", settings, robot=panda)
    assert summary["reconstruct"]["carries"]["detected"] == 3  # Two of the episodes begin with missed grasps.
    assert summary["reconstruct"]["replay_successes"] >= 2
    assert 0.025 < summary["reconstruct"]["object_width_m"] < 0.045
    assert summary["generate"]["kept"] == 3
    assert (tmp_path / "run" / "policy").is_dir()


def test_a_planted_hard_stop_is_found_and_holds(tmp_path):
    xml = """<mujoco><compiler angle="radian"/><option timestep="0.001"/><worldbody><body>
    <joint name="swing" axis="1 0 0" damping="0.25" armature="0.01" {}/>
    <inertial pos="0 0 -0.1" mass="0.2" diaginertia="0.001 0.001 0.001"/></body></worldbody>
    <actuator><position joint="swing" kp="8"/></actuator></mujoco>"""
    model = mujoco.MjModel.from_xml_string(xml.format('range="-3 0.4" solreflimit="0.004 1"'))
    data, angles = mujoco.MjData(model), []
    commands = np.repeat(np.random.default_rng(0).uniform(-0.8, 0.9, 30), 30)
    for command in commands:
        angles.append(data.qpos.copy())
        data.ctrl[0] = command
        mujoco.mj_step(model, data, 20)
    recording = gt.from_arrays(commands[:, None], np.array(angles), fps=50)
    robot = gt.load_robot(recording.names, written(tmp_path, xml.format("")))
    gt.fit(recording, robot, gt.FitSettings(hold_out=0)).save(tmp_path / "twin")

    twin = gt.Twin.load(tmp_path / "twin")
    assert twin.servos[servo.STOP_HIGH, 0] == pytest.approx(0.4, abs=0.01)
    assert twin.servos[servo.STOP_LOW, 0] == -servo.UNLIMITED
    [swing] = play(twin, [twin.nominal], [np.full((50, 1), 1.5)], [np.array([-0.8])])
    assert swing[5:].max() == pytest.approx(0.4, abs=np.radians(2))
    assert twin.command_range([])[0, 1] == pytest.approx(0.4, abs=0.01)


def test_a_name_or_a_robot_type_picks_a_model_from_menagerie(tmp_path, monkeypatch):
    monkeypatch.setenv("MENAGERIE_ROOT", str(tmp_path))
    folder = written(tmp_path / "agilex_piper", PARALLEL, "piper.xml").parent
    written(folder, "<mujoco/>", "scene.xml")
    named = stock_robot("Piper")
    assert named.arms[0].centring
    assert gt.load_robot(CHANNELS, robot_type="piper_follower") == named == stock_robot(model=folder)

    shutil.rmtree(folder)
    with pytest.raises(gt.GroundtripError) as refusal:
        stock_robot("piper")
    assert f"Copy the folder agilex_piper from github.com/google-deepmind/mujoco_menagerie into {tmp_path}" in str(
        refusal.value
    )


def test_the_robot_flag_chooses_between_the_so_arms(refusal, recording, dataset, tmp_path):
    ambiguous = replace(recording, robot_type="so_follower")
    [finding] = [finding for finding in gt.inspect(ambiguous)["findings"] if finding["code"] == "robot_assumed"]
    assert "--robot so100" in finding["message"]
    so100 = robot_of(ambiguous, name="so100")
    assert so100 == gt.load_robot(SO_JOINTS, robot_type="so100") != robot_of(ambiguous)
    assert "robot_assumed" not in str(gt.inspect(ambiguous, so100)["findings"])
    assert "Choose from so100, so101" in refusal("fit", dataset, "--robot", "kuka", "--out", tmp_path / "twin")
    assert "only one" in refusal("fit", dataset, "--robot", "so100", "--model", "a.xml", "--out", tmp_path / "twin")


def test_a_jaw_that_closes_upward_is_reversed_and_gets_the_same_fingertips(tmp_path):
    xml = re.sub(r"<site [^>]*>", "", path_of("so101").read_text()).replace("pad_", "finger_")
    xml = xml.replace('axis="0 -1 0" range="-0.2026 1.74533"', 'axis="0 1 0" range="-1.74533 0.2026"')
    robot, built_in = stock_robot(model=written(tmp_path, xml)), stock_robot()
    [arm], [expected] = robot.arms, built_in.arms
    assert (arm.closed, arm.open) == pytest.approx((expected.closed, expected.open))
    assert arm.poses(built_in.home)[0] == pytest.approx(expected.poses(built_in.home)[0], abs=0.003)
    assert lift(stock_twin(robot), 0.1)[0] > 0.04
