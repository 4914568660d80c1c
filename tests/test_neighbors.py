"""Groundtrip beside other people's packages and processes, and the limits of its counts."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from released.surface import STORED

import groundtrip as gt
from groundtrip.adapters.checkpoint_inputs import CheckpointInputs
from groundtrip.counts import MOST
from groundtrip.data.formats.video import encode
from groundtrip.sim.render.opengl import backends

FRONT = "observation.images.front"


def test_an_old_mujoco_is_named_at_the_start(tmp_path, monkeypatch, refusal, cli):
    (tmp_path / "mujoco-3.3.7.dist-info").mkdir()
    (tmp_path / "mujoco-3.3.7.dist-info/METADATA").write_text("Name: mujoco\nVersion: 3.3.7\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "mujoco 3.3.7 is installed beside mujoco-core" in refusal("inspect", STORED / "demos")
    assert cli("compare", STORED / "run/trials.csv")["policies"]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has these scheduling policies.")
def test_av1_takes_no_real_time_priority():
    def threads():
        return {int(task.name) for task in Path("/proc/self/task").iterdir()}

    def pictures():
        yield from np.zeros((3, 64, 64, 3), np.uint8)
        encoder_policies.update(map(os.sched_getscheduler, threads() - other_threads))

    encoder_policies = set()
    other_threads = threads()
    before = os.sched_getscheduler(0)
    encode(pictures(), 30, "av1")
    assert encoder_policies
    assert not encoder_policies & {os.SCHED_FIFO, os.SCHED_RR}
    assert os.sched_getscheduler(0) == before


def test_a_policy_leaves_torchs_threads_as_they_were():
    policy = gt.ChunkPolicy.load(STORED / "run")
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    policy.act({channel.name: np.zeros((1, *channel.shape)) for channel in policy.inputs})
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert after == 3


def test_each_platform_tries_its_own_opengl():
    assert backends("darwin", "egl") == ["cgl", "glfw"]
    assert backends("win32", "") == ["glfw"]
    assert backends("linux", "OSMesa") == ["osmesa", "egl", "glfw"]


@pytest.mark.parametrize(
    "command",
    [
        "generate absent --twin absent --out x --count",
        "generate absent --twin absent --out x --budget",
        "run absent --out x --trials",
        "train --real absent --out x --steps",
        "evaluate absent --on absent --trials",
        "sensitivity absent --trials",
        "improve absent --rollouts absent --out x --twin-trials",
        "improve absent --rollouts absent --out x --count",
        "demo --out x --demos",
    ],
)
def test_a_count_past_its_limit_is_refused_before_anything_is_read(refusal, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flag = command.split()[-1]
    assert f"limit of {MOST[flag]:,}" in refusal(*command.split(), MOST[flag] + 1)
    assert f"| `{flag}` | {MOST[flag]:,} |" in (STORED.parents[2] / "docs/commands.md").read_text()


@pytest.mark.parametrize("settings", [gt.Generation, gt.Evaluation, lambda count: gt.Training(steps=count)])
def test_python_has_the_same_limits(settings):
    with pytest.raises(gt.GroundtripError, match="limit"):
        settings(10**9)


def test_a_checkpoint_reads_its_datasets_cameras_at_its_datasets_rate(tmp_path, monkeypatch):
    slots = {f"observation.images.camera{k}": {"type": "VISUAL", "shape": [3, 256, 256]} for k in (1, 2)}
    state = {"observation.state": {"type": "STATE", "shape": [6]}}
    files = {
        "config.json": {"input_features": state | slots, "pretrained_path": "a/base"},
        "policy_preprocessor.json": {"steps": [{"config": {"rename_map": {FRONT: "observation.images.camera2"}}}]},
        "train_config.json": {"dataset": {"repo_id": "me/cubes", "root": None}},
        "home/me/cubes/meta/info.json": {"fps": 15, "features": {FRONT: {"shape": [480, 640, 3]}}},
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path / "home"))
    assert CheckpointInputs.read(tmp_path) == CheckpointInputs(("observation.state", FRONT), {FRONT: (640, 480)}, 15)
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path / "elsewhere"))
    assert CheckpointInputs.read(tmp_path) == CheckpointInputs(("observation.state", FRONT), {}, None)
