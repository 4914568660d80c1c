"""Logs, arrays, torque commands and free objects."""

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

import groundtrip as gt
from groundtrip.data.formats.poses import POSE, VELOCITY

PENDULUM = """<robot name="pendulum"><link name="base"/>
<link name="rod"><inertial><origin xyz="0 0 -0.2"/><mass value="0.5"/>
<inertia ixx="0.005" iyy="0.005" izz="0.005" ixy="0" ixz="0" iyz="0"/></inertial>
<visual><geometry><mesh filename="package://gone/rod.dae"/></geometry></visual>
<collision><geometry><mesh filename="package://gone/rod.stl"/></geometry></collision></link>
<joint name="swing" type="continuous"><parent link="base"/><child link="rod"/><axis xyz="1 0 0"/></joint></robot>"""
SWING = """<mujoco><option timestep="0.001"/><worldbody><body><joint axis="1 0 0" damping="0.03" frictionloss="0.08"/>
<inertial pos="0 0 -0.2" mass="0.5" diaginertia="0.005 0.005 0.005"/></body></worldbody></mujoco>"""
BOX = """<mujoco><option timestep="0.002" cone="elliptic"/><worldbody><geom type="plane" size="1 1 1"
pos="0 0 0.3" friction="{0}"/>
<body><freejoint/><geom type="box" size=".05 .04 .03" mass=".2" friction="{0}"/></body></worldbody></mujoco>"""


def write_csv(path, header, rows, separator=","):
    path.write_text("\n".join([separator.join(header), *(separator.join(f"{x:.9g}" for x in row) for row in rows)]))
    return path


def test_a_torque_log_with_a_jittery_clock_gives_the_planted_friction(cli, tmp_path):
    rng, model = np.random.default_rng(0), mujoco.MjModel.from_xml_string(SWING)
    data, rows = mujoco.MjData(model), []
    for torque in 2.5 * gaussian_filter1d(rng.normal(size=2400), 10):
        rows.append((data.time, torque, data.qpos[0]))
        data.qfrc_applied[0] = torque
        mujoco.mj_step(model, data, rng.integers(3, 8))
    log = write_csv(tmp_path / "log.csv", ["time", "torque.swing", "pos.swing"], rows)
    (tmp_path / "rod.urdf").write_text(PENDULUM)
    found = cli("fit", log, "--model", tmp_path / "rod.urdf", "--out", tmp_path / "twin")
    values = {row["name"]: row["value"] for row in found["parameters"]}
    assert (values["friction"], values["damping"]) == pytest.approx((0.08, 0.03), rel=0.25)
    assert found["rmse_deg"]["twin"] < found["rmse_deg"]["stock"] / 3
    assert 0.75 < cli("replay", log, "--twin", tmp_path / "twin", "--out", tmp_path / "out.parquet")["coverage"] < 0.99
    assert (
        cli("export", tmp_path / "twin", "--out", tmp_path / "out.xml")["rmse_deg"]["export"]
        < found["rmse_deg"]["stock"] / 3
    )


def test_tosses_give_the_planted_friction(cli, tmp_path):
    rng, model, rows = np.random.default_rng(0), mujoco.MjModel.from_xml_string(BOX.format(0.45)), []
    for toss in range(8):
        data = mujoco.MjData(model)
        data.qpos[2], data.qvel[:] = 0.35, rng.uniform(0.5, 1.2, 6) * [1, 1, 0, 1, 1, 3]
        for _ in range(50):
            rows.append((toss, data.time, *data.qpos, *data.qvel))
            mujoco.mj_step(model, data, 5)
    log = write_csv(tmp_path / "tosses.csv", ["episode", "t", *POSE, *VELOCITY], rows)
    (tmp_path / "box.xml").write_text(BOX.format(1))
    found = cli("fit", log, "--model", tmp_path / "box.xml", "--out", tmp_path / "twin")
    assert found["parameters"][0]["value"] == pytest.approx(0.45, rel=0.1)
    assert found["parameters"][0]["status"] == "measured"
    assert found["errors"]["twin"]["position_percent"] < found["errors"]["stock"]["position_percent"] / 3
    assert gt.ObjectTwin.load(tmp_path / "twin").record == found


def test_legs_with_no_meshes_fit_from_arrays(data):
    legs = np.load(data / "go2-legs/traj_0.npz")
    recording = gt.from_arrays(legs["des_dof_pos"], legs["dof_pos"], times=legs["time"])
    errors = gt.fit(recording, gt.load_robot(recording.names, data / "go2-legs/go2.xml", gains=(20, 1.5))).record[
        "rmse_deg"
    ]
    assert errors["twin"] < errors["stock"] / 2


@given(st.lists(st.floats(0.004, 0.016), min_size=20, max_size=60))
def test_resampling_keeps_a_steady_motion(steps):
    times = np.cumsum(steps)
    recording = gt.from_arrays(np.ones((len(times), 1)), 2 * times[:, None], times=times)
    [episode] = recording.episodes
    assert episode.action == pytest.approx(1)
    assert np.diff(episode.state[:, 0]).mean() * recording.fps == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("t,cmd.a,pos.a\n0,1.5,2.5\n0.02,1.5,2.5", {}),
        ("\ufeffTime; a_cmd ;a_pos\r\n0;1,5;2,5\r\n \r\n0,02;1,5;2,5\r\n;;\r\n", {}),
        ("time_ms\tq1\ttarget1\tnote\n0\t2.5\t1.5\tok\n20\t2.5\t1.5\t", {}),
        ("clock,u,y\n0,1.5,2.5\n0.02,1.5,2.5", {"time": "clock", "commands": "u", "states": "y"}),
    ],
)
def test_logs_are_read_as_people_keep_them(tmp_path, text, flags):
    (tmp_path / "log.csv").write_text(text)
    recording = gt.read(tmp_path / "log.csv", columns=gt.Columns(**flags))
    assert (recording.fps, recording.episodes[0].action[0, 0], recording.episodes[0].state[1, 0]) == (50, 1.5, 2.5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t,cmd.a,pos.a\n0,1,2\n0,2,3", "does not advance"),
        ("t,cmd.a,pos.a\n0,,2\n0.1,,2", "hold no number"),
        ("t,cmd.a,pos.a\n0,1,2\n0.1,high,2", "holds text"),
        ("t,cmd.a,pos.a\n0,1,2\n0.1,1", "Cannot read"),
        ("t,cmd.a,pos.b\n0,1,2\n0.1,1,2", "--commands"),
        ("t,cmd.a,pos.a,pos.a\n0,1,2,3", "two columns"),
        ("t,cmd.a,pos.a\n0,1,2\n20,1,2", "no rate in seconds"),
        ("cmd.a,pos.a\n1,2\n1,2", "--fps"),
        ("t,cmd.a,pos.a\n", "no rows"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(refusal, tmp_path, text, cause):
    (tmp_path / "log.csv").write_text(text)
    assert cause in refusal("fit", tmp_path / "log.csv", "--out", tmp_path / "twin")


def test_numbered_columns_go_in_the_order_of_their_numbers(tmp_path):
    (tmp_path / "log.csv").write_text("t,cmd10,cmd2,q10,q2\n0,10,2,10,2\n0.1,10,2,10,2")
    assert gt.read(tmp_path / "log.csv").episodes[0].state[0].tolist() == [2, 10]


def test_one_log_of_a_soft_joint_keeps_the_files_own_gain(tmp_path):
    xml = SWING.replace("<joint", '<joint name="swing"').replace(' frictionloss="0.08"', "")
    (tmp_path / "soft.xml").write_text(
        xml.replace("</mujoco>", '<actuator><position joint="swing" kp="1"/></actuator></mujoco>')
    )
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "soft.xml"))
    data, angles = mujoco.MjData(model), []
    for command in (commands := 2 * gaussian_filter1d(np.random.default_rng(0).normal(size=1000), 8)):
        angles.append(data.qpos.copy())
        data.ctrl[0] = command
        mujoco.mj_step(model, data, 20)
    recording = gt.from_arrays(commands[:, None], np.array(angles), fps=50)
    record = gt.fit(recording, gt.load_robot(recording.names, tmp_path / "soft.xml")).record
    assert next(row["value"] for row in record["parameters"] if row["name"] == "kp") == pytest.approx(1, rel=0.15)
    assert record["rmse_deg"]["twin"] < 0.03 * np.degrees(np.std(angles)) + 1.5 * record["rmse_deg"]["stock"]
