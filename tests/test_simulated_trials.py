"""Policies on simulated rigs, and the twin as a Gymnasium environment."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import groundtrip as gt


def test_a_missing_channel_is_an_error_and_delay_holds_the_arm(lab):
    rig = partial(gt.conveyor_stand_in, 1)
    with pytest.raises(gt.GroundtripError, match="wrist"):
        gt.evaluate_policies({"p": lambda seen: seen["wrist"]}, rig, rig().task, gt.Evaluation(1))
    policies, short = {"p": gt.ChunkPolicy.load(lab / "out")}, replace(rig().task, seconds=1.0)
    [done] = gt.evaluate_policies(policies, rig, short, gt.Evaluation(1, delay=0.1)).rollouts["p"]
    assert np.flatnonzero(~np.diff(done.executed, axis=0).any(axis=1))[:5].tolist() == [0, 1, 10, 11, 12]


@pytest.mark.filterwarnings("ignore:.*WARN")
def test_the_twin_is_a_gymnasium_environment(lab, fitted):
    task = gt.Scene.load(lab / "out/scene").task(fitted)
    check_env(env := gt.TwinEnv(fitted, replace(task, seconds=0.2)))
    seen, _ = env.reset(seed=0)
    assert (env._max_episode_steps, env.task_description) == (6, gt.read(lab / "my-dataset").task)
    assert len(np.unique(env.render().reshape(-1, 3), axis=0)) > 20
    steps = [env.step(seen["agent_pos"]) for _ in range(6)]
    assert [step[3] for step in steps] == [False] * 5 + [True]
    assert steps[-1][4] == {"is_success": False, "failure": "not lifted"}
