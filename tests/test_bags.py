"""ROS bags with several topics, trajectories, pictures and damage."""

import io

import numpy as np
import pytest
from PIL import Image
from recordings import FRAMES, counting, demos, messages, red_of, same_values
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore

import groundtrip as gt
from groundtrip.data.formats.video import read_frames
from groundtrip.data.units import SO_JOINTS

STORE = get_typestore(Stores.LATEST)
TYPES = STORE.types
START_S = 1000
CLEAN = demos(count=3)
NONE = np.zeros(0)


def moment(kind, seconds):
    return TYPES[f"builtin_interfaces/msg/{kind}"](*divmod(round(seconds * 1e9), 10**9))


def header(seconds):
    return TYPES["std_msgs/msg/Header"](moment("Time", 0 if seconds is None else START_S + seconds), "")


def joint_states(topic, names, rows, late=0.0):
    for frame, row in enumerate(rows):
        seconds = frame / 30 + late
        yield topic, seconds, TYPES["sensor_msgs/msg/JointState"](header(seconds), list(names), row.copy(), NONE, -row)


def written(path, *streams):
    with rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin.MCAP) as bag:
        connections = {}
        for topic, seconds, message in sorted((entry for stream in streams for entry in stream), key=lambda e: e[1]):
            if topic not in connections:
                connections[topic] = bag.add_connection(topic, message.__msgtype__, typestore=STORE)
            raw = STORE.serialize_cdr(message, message.__msgtype__)
            bag.write(connections[topic], round((START_S + seconds) * 1e9), raw)
    return path


def teleoperated(path, episode, *more):
    states = joint_states("/joint_states", SO_JOINTS, episode.state)
    return written(path, states, joint_states("/leader", SO_JOINTS, episode.action, 0.002), *more)


def test_the_topics_of_an_arm_and_its_gripper_are_joined(tmp_path):
    clean = CLEAN.episodes[0]
    grips = [
        ("/gripper/command", frame / 30 + 0.002, TYPES["std_msgs/msg/Float64"](value))
        for frame, value in enumerate(clean.action[:, 5])
    ]
    path = written(
        tmp_path / "bag",
        joint_states("/arm/joint_states", SO_JOINTS[:5], clean.state[:, :5]),
        joint_states("/a_gripper/joint_states", SO_JOINTS[5:], clean.state[:, 5:], 0.0001),
        joint_states("/arm/command", SO_JOINTS[:5], clean.action[:, :5], 0.002),
        grips,
    )
    read = gt.read(path)
    assert read.names == SO_JOINTS
    assert same_values(read, CLEAN.only_episodes([0]), tolerance=0.02)
    assert read.episodes[0].extras["arm.joint_states.effort"] == pytest.approx(-clean.state[:, :5])
    assert gt.read(path, columns=gt.Columns(states="/arm/j*", commands="/arm/command")).names == SO_JOINTS[:5]


def test_a_left_and_a_right_arm_with_the_same_joint_names_are_told_apart(tmp_path):
    streams = []
    for side, episode in zip(("right", "left"), CLEAN.episodes, strict=False):
        streams.append(joint_states(f"/{side}/joint_states", SO_JOINTS, episode.state))
        streams.append(joint_states(f"/{side}/leader", SO_JOINTS, episode.action, 0.002))
    assert same_values(gt.read(written(tmp_path / "bag", *streams), arm="left"), CLEAN.only_episodes([1]))


def goal(sent_at, points, at_rest=False, starts_at=None):
    velocities = np.zeros(1) if at_rest else NONE
    kind = TYPES["trajectory_msgs/msg/JointTrajectoryPoint"]
    points = [kind(np.array([angle]), velocities, NONE, NONE, moment("Duration", due)) for due, angle in points]
    message = TYPES["trajectory_msgs/msg/JointTrajectory"](header(starts_at), ["hinge"], points)
    return "/controller/joint_trajectory", sent_at, message


def smoothly(share):
    return 3 * share.clip(0, 1) ** 2 - 2 * share.clip(0, 1) ** 3


TRAJECTORIES = {
    "lone goals": ([goal(0, [(2, 0.6)]), goal(2, [(1, 0.2)])], lambda t: np.interp(t, [0, 2, 3], [0, 0.6, 0.2])),
    "one of two points": ([goal(0, [(1, 0.5), (3, -0.5)])], lambda t: np.interp(t, [0, 1, 3], [0, 0.5, -0.5])),
    "cut short": ([goal(0, [(2, 1.0)]), goal(1, [(1, 0.0)])], lambda t: np.interp(t, [0, 1, 2], [0, 0.5, 0])),
    "with velocities": ([goal(0, [(2, 0.6)], at_rest=True)], lambda t: 0.6 * smoothly(t / 2)),
    "scheduled": (
        [goal(0, [(0.5, 0.0)]), goal(0.5, [(1, 0.4)], starts_at=1.5)],
        lambda t: np.interp(t, [1.5, 2.5], [0, 0.4]),
    ),
}


@pytest.mark.parametrize("form", TRAJECTORIES)
def test_trajectories_are_interpolated_as_their_controller_does(tmp_path, form):
    goals, command_at = TRAJECTORIES[form]
    times = np.arange(FRAMES) / 30
    states = joint_states("/joint_states", ["hinge"], command_at(times - 0.05)[:, None])
    [episode] = gt.read(written(tmp_path / "bag", states, goals)).episodes
    assert episode.action[:, 0] == pytest.approx(command_at(times + 0.5 / 30), abs=1e-3)


@pytest.mark.parametrize("encoding", ["rgb8", "bgr8", "png"])
def test_pictures_are_a_camera_at_the_rate_of_the_joints(tmp_path, encoding):
    def message(picture, seconds):
        if encoding == "png":
            Image.fromarray(picture).save(buffer := io.BytesIO(), "PNG")
            return TYPES["sensor_msgs/msg/CompressedImage"](
                header(seconds), "png", np.frombuffer(buffer.getvalue(), "u1")
            )
        pixels = picture[..., ::-1] if encoding == "bgr8" else picture
        return TYPES["sensor_msgs/msg/Image"](header(seconds), 16, 24, encoding, 0, 72, pixels.ravel())

    shots = [("/top/image", k / 10 + 0.04, message(picture, k / 10)) for k, picture in enumerate(counting(41))]
    read = gt.read(teleoperated(tmp_path / "bag", CLEAN.episodes[0], shots))
    [camera] = read.filmed
    pictures = read_frames(read.episodes[0], camera)
    assert pictures[:, 3, 5].tolist() == [[red, 20, 20] for red in red_of(np.round(np.arange(FRAMES) / 3))]


def test_one_damaged_bag_loses_only_its_episode(tmp_path):
    for episode in CLEAN.episodes:
        teleoperated(tmp_path / f"run{episode.index}", episode)
    [file] = (tmp_path / "run1").glob("*.mcap")
    file.write_bytes(file.read_bytes()[:2000])
    (tmp_path / "run2/metadata.yaml").unlink()
    read = gt.read(tmp_path)
    assert ([episode.index for episode in read.episodes], list(read.lost)) == ([0, 2], [1])
    assert same_values(read, CLEAN.only_episodes([0, 2]))
    assert "run1" in messages(read.findings, "damaged_file")


def test_inspect_lists_the_topics_of_a_bag_without_commands(cli, tmp_path):
    result = cli(
        "inspect", written(tmp_path / "bag", joint_states("/joint_states", SO_JOINTS, CLEAN.episodes[0].state))
    )
    assert (result["features"], result["run_supported"]) == ({"/joint_states": list(SO_JOINTS)}, False)
