"""Checkpoints that lerobot-train makes of our datasets, and lerobot-eval's loop on our twin."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from lerobot.configs import FeatureType, NormalizationMode, PolicyFeature
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.factory import make_pre_post_processors
from lerobot.processor import AbsoluteActionsProcessorStep, PolicyProcessorPipeline, RelativeActionsProcessorStep
from lerobot.scripts.lerobot_eval import eval_policy

import groundtrip as gt
from groundtrip.adapters.lerobot_policy import Checkpoint, checkpoint_in
from groundtrip.cli import execute
from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.data.formats.video import read_frames
from groundtrip.standin.camera import NAME
from groundtrip.workflows.rigs import twin_and_task

SMALL = {"dim_model": 32, "dim_feedforward": 64, "n_heads": 2, "n_encoder_layers": 1, "n_vae_encoder_layers": 1}


def lerobot_train(work, name, *flags):
    common = [
        *("--dataset.repo_id=local/mixed", f"--dataset.root={work / 'mixed'}", f"--output_dir={work / name}"),
        *("--policy.device=cpu", "--policy.push_to_hub=false", "--trackio.enable=false"),
        *("--steps=3", "--batch_size=2", "--num_workers=0"),
    ]
    subprocess.run([Path(sys.executable).with_name("lerobot-train"), *common, *flags], check=True)
    return checkpoint_in(work / name)


@pytest.fixture(scope="session")
def act(work):
    flags = (f"--policy.{key}={value}" for key, value in SMALL.items())
    return lerobot_train(work, "act", "--policy.type=act", "--policy.pretrained_backbone_weights=null", *flags)


def first_command(folder, work):
    episode = gt.read(work / "real").episodes[0]
    observation = {STATE: episode.state[0], OBJECTS: episode.extras[OBJECTS][0]}
    observation = {key: values.astype(np.float32) for key, values in observation.items()}
    checkpoint = Checkpoint(folder)
    checkpoint.reset()
    return checkpoint({**observation, NAME: read_frames(episode, NAME, None, [0])[0], "prompt": ""})


def test_act_trains_on_the_mix_and_comes_back_to_evaluate(work, act, capsys):
    assert execute(["evaluate", str(work / "act"), "--on", "conveyor", "--trials", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["policies"]["act"]["trials"] == 1
    assert execute(["evaluate", str(work / "act"), "--on", str(work / "run"), "--trials", "1"]) == 2
    assert NAME in capsys.readouterr().err


def test_a_checkpoint_of_another_rate_is_refused(work, act, tmp_path, capsys):
    slower = shutil.copytree(work / "mixed/meta", tmp_path / "slower/meta")
    (slower / "info.json").write_text(json.dumps(json.loads((slower / "info.json").read_text()) | {"fps": 15}))
    config = shutil.copytree(act, tmp_path / "act") / "train_config.json"
    config.write_text(config.read_text().replace(str(work / "mixed"), str(slower.parent)))
    assert execute(["evaluate", str(tmp_path / "act"), "--on", "conveyor", "--trials", "1"]) == 2
    assert "15 fps" in capsys.readouterr().err


def test_a_lora_of_a_model_with_other_camera_names_runs(work, act):
    base = shutil.copytree(act, work / "base")
    for file in base.glob("*.json"):
        file.write_text(file.read_text().replace(NAME, "observation.images.camera1"))
    renaming = json.dumps({NAME: "observation.images.camera1"})
    flags = [f"--policy.path={base}", f"--rename_map={renaming}", '--peft.target_modules=["action_head"]']
    lora = lerobot_train(work, "lora", *flags, "--policy.optimizer_lr=0.01")
    assert not (lora / "model.safetensors").exists()
    assert NAME in Checkpoint(lora).needs
    change = np.abs(first_command(lora, work) - first_command(act, work)).max()
    assert 0.01 < change < 30


def constant_act(command, relative=False):
    """An ACT that reads no camera, and always predicts a chunk of 30 of one command."""
    config = ACTConfig(
        input_features={
            STATE: PolicyFeature(FeatureType.STATE, (6,)),
            OBJECTS: PolicyFeature(FeatureType.ENV, (14,)),
        },
        output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
        normalization_mapping=dict.fromkeys(("STATE", "ENV", "ACTION"), NormalizationMode.IDENTITY),
        **{"chunk_size": 30, "n_action_steps": 30, "device": "cpu", **SMALL},
    )
    policy = ACTPolicy(config)
    with torch.no_grad():
        policy.model.action_head.weight.zero_()
        policy.model.action_head.bias[:] = torch.tensor(command)
    before, after = make_pre_post_processors(config)
    if relative:  # Where pi0's and pi05's processors have them.
        step = RelativeActionsProcessorStep(enabled=True)
        before.steps = [*before.steps[:-1], step, before.steps[-1]]
        after.steps = [after.steps[0], AbsoluteActionsProcessorStep(enabled=True, relative_step=step), *after.steps[1:]]
    return policy, before, after


def test_relative_actions_count_from_the_start_of_their_chunk(work, tmp_path):
    for part in constant_act([5.0, 0, 0, 0, 0, 0], relative=True):
        part.save_pretrained(tmp_path)
    twin, task = twin_and_task(work / "run")
    task = replace(task, seconds=2.0)
    trials = gt.evaluate_policies({"p": Checkpoint(tmp_path)}, partial(gt.TwinRig, twin, task), task, gt.Evaluation(1))
    episode = twin.joint_map.recorded(trials.rollouts["p"][0].episode)
    anchors = np.repeat(episode.state[::30, 0], 30)
    assert episode.action[:, 0] == pytest.approx(anchors + 5, abs=1e-3)
    assert 8 < episode.state[-1, 0] - episode.state[0, 0] < 11


def test_lerobot_evals_loop_runs_and_films_the_twin(work, tmp_path):
    twin, task = twin_and_task(work / "run")
    envs = gymnasium.vector.SyncVectorEnv([partial(gt.TwinEnv, twin, replace(task, seconds=0.5))] * 2)
    policy, before, after = constant_act(twin.joint_map.to_robot(twin.home).tolist())
    unchanged = PolicyProcessorPipeline([])
    result = eval_policy(
        envs, policy.eval(), unchanged, unchanged, before, after, 2, max_episodes_rendered=1, videos_dir=tmp_path
    )
    assert [episode["success"] for episode in result["per_episode"]] == [False, False]
    assert Path(result["video_paths"][0]).stat().st_size > 1000
