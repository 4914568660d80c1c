"""Groundtrip beside the real lerobot and openpi-client. `conformance/run` sets up their environments."""

import io
import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.robots import Robot, RobotConfig
from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset

import groundtrip as gt
from groundtrip.adapters.robot_file import lerobot_device
from groundtrip.cli import execute
from groundtrip.data.formats.lerobot import layouts as lerobot_layouts
from groundtrip.data.formats.video import read_frames
from groundtrip.sim.render.views import View
from groundtrip.standin.camera import NAME
from groundtrip.standin.device import StandInDevice
from groundtrip.standin.recorder import record_dataset

os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    """Three filmed stand-in demos, four generated ones, and their mix. Files roll over after three episodes."""
    root, rig = tmp_path_factory.mktemp("work"), gt.conveyor_stand_in(0)
    lerobot_layouts.EPISODES_PER_FILE = 3
    record_dataset(rig, 3, 0, root / "real", with_camera=True)
    settings = gt.RunSettings(
        gt.FitSettings(hold_out=0),
        generation=gt.Generation(4),
        training=gt.Training(steps=50),
        evaluation=gt.Evaluation(2),
    )
    real = gt.read(root / "real")
    gt.run(real.without_cameras(), root / "run", settings)
    twin, scene = gt.Twin.load(root / "run"), gt.Scene.load(root / "run/scene")
    twin = replace(twin, views=(View(NAME, rig.measured_camera(), (0,)),))
    gt.generate(real, twin, scene.task(twin), gt.Human(real, twin, scene), root / "sim", gt.Generation(4))
    real = replace(real, episodes=(replace(real.episodes[0], task="Another task"), *real.episodes[1:]))
    for name, version in (("mixed", "v3.0"), ("old", "v2.1")):
        gt.mix(real, gt.read(root / "sim"), root / name, 0.6, version)
    return root


@pytest.mark.parametrize("name", ["sim", "mixed", "old"])
def test_lerobot_reads_what_we_wrote(work, name):
    ours = gt.read(work / name)
    pictures = [read_frames(episode, NAME, None, [0, len(episode) - 1]) for episode in ours.episodes]
    if name == "old":
        convert_dataset("local/old", root=work / name, push_to_hub=False)
    else:
        assert len(list((work / name).glob("data/*/*.parquet"))) > 1
    theirs, first = LeRobotDataset(f"local/{name}", root=work / name, video_backend="pyav"), 0
    assert len(theirs) == ours.frames
    for episode, shots in zip(ours.episodes, pictures, strict=True):
        for frame, shot in zip((0, len(episode) - 1), shots, strict=True):
            row = theirs[first + frame]
            assert np.array_equal(row["action"], episode.action[frame])
            assert np.array_equal(row["observation.state"], episode.state[frame])
            assert (row["task"], row["episode_index"]) == (episode.task, episode.index)
            assert np.abs(255 * row[NAME].permute(1, 2, 0).numpy() - shot).mean() < 2
        first += len(episode)
    actions = np.concatenate([episode.action for episode in ours.episodes])
    assert theirs.meta.stats["action"]["mean"] == pytest.approx(actions.mean(axis=0), abs=1e-3)
    assert theirs.meta.stats["action"]["std"] == pytest.approx(actions.std(axis=0), abs=1e-3)


def test_act_trains_on_the_mix_and_comes_back_to_evaluate(work, capsys):
    small = {"dim_model": 32, "dim_feedforward": 64, "n_heads": 2, "n_encoder_layers": 1, "n_vae_encoder_layers": 1}
    policy = {"type": "act", "device": "cpu", "push_to_hub": "false", "pretrained_backbone_weights": "null", **small}
    flags = [f"--policy.{key}={value}" for key, value in policy.items()]
    flags += ["--dataset.repo_id=local/mixed", f"--dataset.root={work / 'mixed'}", "--dataset.video_backend=pyav"]
    flags += [
        f"--output_dir={work / 'act'}",
        "--trackio.enable=false",
        "--steps=3",
        "--batch_size=2",
        "--num_workers=0",
    ]
    subprocess.run([Path(sys.executable).with_name("lerobot-train"), *flags], check=True)
    assert execute(["evaluate", str(work / "act"), "--on", "conveyor", "--trials", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["policies"]["act"]["trials"] == 1
    assert execute(["evaluate", str(work / "act"), "--on", str(work / "run"), "--trials", "1"]) == 2
    assert NAME in capsys.readouterr().err


@RobotConfig.register_subclass("conformance")
@dataclass
class HiddenArmConfig(RobotConfig):
    use_degrees: bool = True


class HiddenArm(Robot):
    """The stand-in behind lerobot's own base class."""

    config_class, name, evidence, paced = HiddenArmConfig, "conformance", "stand-in", False
    is_calibrated, is_connected, sent = True, False, 0
    observation_features = property(lambda self: self._device.observation_features)
    action_features = property(lambda self: self._device.action_features)

    def __init__(self, config):
        super().__init__(config)
        self.config, self._device = config, StandInDevice(gt.conveyor_stand_in(0))

    def connect(self, calibrate=True):
        self._device.connect()
        HiddenArm.is_connected = True

    def calibrate(self):
        raise AssertionError("A session must never recalibrate.")

    def configure(self):
        pass

    def get_observation(self):
        return self._device.get_observation()

    def send_action(self, action):
        HiddenArm.sent += 1
        return self._device.send_action(action)

    def disconnect(self):
        HiddenArm.is_connected = False


def test_a_session_runs_through_lerobots_robot(work, monkeypatch, capsys):
    def evaluate(degrees, *flags):
        table = f'type = "conformance"\nuse_degrees = {degrees}\ncalibration_dir = "{work}"'
        (work / "robot.toml").write_text(f'run = "run"\nseconds = 1\n[robot]\n{table}\n')
        return execute(
            ["evaluate", str(work / "run"), "--on", str(work / "robot.toml"), "--out", str(work / "t.csv"), *flags]
        )

    assert evaluate("false", "--dry-run") == 2
    assert evaluate("true", "--dry-run") == 0
    assert HiddenArm.sent == 0
    monkeypatch.setattr(sys, "stdin", io.StringIO("\ny\n\nn slipped\n"))
    assert evaluate("true", "--trials", "2") == 0
    assert "1/2" in capsys.readouterr().out
    assert HiddenArm.sent > 60
    assert not HiddenArm.is_connected


def test_the_manuals_robot_table_makes_an_so101(tmp_path):
    camera = {"type": "opencv", "index_or_path": 0, "width": 640, "height": 480, "fps": 30}
    table = {"type": "so101_follower", "port": str(tmp_path / "port"), "id": "mine", "calibration_dir": str(tmp_path)}
    robot = lerobot_device({**table, "cameras": {"front": camera}})
    assert robot.observation_features["front"] == (480, 640, 3)
    assert "shoulder_pan.pos" in robot.action_features


CLIENT = """
import json, sys
import numpy as np
from openpi_client.websocket_client_policy import WebsocketClientPolicy
policy = WebsocketClientPolicy("127.0.0.1", int(sys.argv[1]))
answer = policy.infer({key: np.array(value, np.float32) for key, value in json.loads(sys.argv[2]).items()})
print(json.dumps(answer["actions"].tolist()))
"""


def test_openpis_own_client_gets_our_policys_commands(work):
    policy, episode = gt.ChunkPolicy.load(work / "run"), gt.read(work / "real").episodes[0]
    seen = {"observation.state": episode.state[0], **{key: values[0] for key, values in episode.extras.items()}}
    command = [sys.executable, "-m", "groundtrip", "serve", work / "run", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            port = json.loads(server.stdout.readline())["address"].rpartition(":")[2]
            message = json.dumps({key: value.tolist() for key, value in seen.items()})
            answer = subprocess.check_output([os.environ["OPENPI_PYTHON"], "-c", CLIENT, port, message], timeout=120)
        finally:
            server.terminate()
    seen["observation.state"] = policy.joint_map.to_sim(episode.state[0])
    expected = policy.joint_map.to_robot(policy.act({key: value[None] for key, value in seen.items()})[0])
    assert np.array(json.loads(answer)) == pytest.approx(expected, abs=1e-3)
