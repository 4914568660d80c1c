"""The loop knows nothing of arms or items: any robot, any sensor, and any history."""

from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pytest

import groundtrip as gt
from groundtrip.data.episode import STATE
from groundtrip.rig.loop import rollout
from groundtrip.standin.camera import NAME

EXAMPLES = Path(__file__).parents[1] / "examples"


class Recorder:
    """Turns the first joint a little each frame, and keeps what it was shown."""

    def __init__(self, *inputs, chunk=4):
        self.inputs, self.needs = inputs, {channel.name: channel.names for channel in inputs}
        self.shown, self._chunk = [], chunk

    def reset(self, scenarios):
        self._command = np.array([scenario.start for scenario in scenarios])

    def act(self, observation):
        self.shown.append(observation)
        chunk = np.repeat(self._command[:, None], self._chunk, axis=1)
        chunk[..., 0] += 0.02 * np.arange(1, self._chunk + 1)
        self._command = chunk[:, -1]
        return chunk


def test_a_policy_gets_the_history_that_it_declares():
    rig = gt.stand_in(0)
    policy = Recorder(replace(gt.Channel.vector(STATE, rig.channels[STATE]), history=6))
    [result] = rollout(rig, policy, [rig.task.draw(np.random.default_rng(0), 0)], 12)
    states = result.episode.state
    assert np.ptp(states[:, 0]) > 0.05
    assert np.array_equal(policy.shown[1][STATE][0], states[[0, 0, 1, 2, 3, 4]])
    assert np.array_equal(policy.shown[2][STATE][0], states[3:9])


def test_a_policy_gets_pictures_of_its_own_size():
    rig = gt.stand_in(0)
    policy = Recorder(replace(gt.Channel.camera(NAME, (48, 32)), history=2), chunk=8)
    rollout(rig, policy, [rig.task.draw(np.random.default_rng(0), 0)], 17)
    earlier, later = (observation[NAME][0].astype(float) for observation in policy.shown[1:])
    assert later.shape == (2, 32, 48, 3)
    assert 0 < np.abs(later[1] - later[0]).mean() < np.abs(later[0] - earlier[1]).mean()


def test_a_stored_camera_policy_keeps_its_picture_size(tmp_path):
    policy = gt.ChunkPolicy.load(Path(__file__).parent / "stored" / "1" / "camera_policy")
    assert policy.inputs[1].picture_size == (80, 60)
    policy.network.shape = replace(policy.network.shape, picture_size=(96, 72))
    policy.save(tmp_path / "policy")
    assert gt.ChunkPolicy.load(tmp_path / "policy").inputs[1].picture_size == (96, 72)


def test_a_users_sensor_is_a_channel():
    class Opening(gt.Sensor):
        channel = gt.Channel.vector("observation.opening", ["gap"], "m")

        def read(self, simulator, truth):
            return truth.gaps

    twin = gt.stock_twin("so101")
    task = gt.load_task(EXAMPLES / "tasks" / "so101" / "push.toml", twin)
    rig = gt.TwinRig(twin, task, sensors=[Opening()])
    observation = rig.reset([task.draw(np.random.default_rng(0), 0)])
    assert rig.offers["observation.opening"].unit == "m"
    assert observation["observation.opening"][0, 0] == pytest.approx(twin.robot.arms[0].gap(twin.home[5]))


def test_a_python_task_may_end_its_trials_early(tmp_path):
    ending = "\nDrawer.over = lambda self, scenarios, positions, tools: np.ones(len(scenarios), bool)\n"
    (tmp_path / "task.py").write_text((EXAMPLES / "drawer.py").read_text() + ending)
    twin = gt.stock_twin("so101")
    task = gt.load_task(tmp_path / "task.py", twin)
    [result] = rollout(gt.TwinRig(twin, task), Recorder(), [task.draw(np.random.default_rng(0), 0)], 50)
    assert len(result.episode) == 1


def test_a_free_standing_go2_with_an_imu_runs_through_the_loop(data):
    go2 = gt.stock_twin(data / "go2-legs" / "go2.xml", fps=50)
    task = gt.load_task(EXAMPLES / "tasks" / "stand.toml", go2)
    left_legs_folded = go2.home + np.tile([0, 0.6, -0.9, 0, 0, 0], 2)
    policies = {"stands": lambda _: go2.home, "kneels": lambda _: left_legs_folded}
    trials = gt.evaluate_policies(policies, lambda: gt.TwinRig(go2, task), task, gt.Evaluation(1))
    [standing], [kneeling] = trials.rollouts.values()
    assert standing.outcome.success
    assert standing.episode.extras["observation.imu_acc"][-1] == pytest.approx([0, 0, 9.81], abs=0.3)
    assert kneeling.outcome.failure == "base not aligned"
    assert np.abs(kneeling.episode.extras["observation.imu_gyro"][:, 0]).max() > 0.5


def test_the_manuals_sensor_and_policy_work_together(monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    names = {}
    exec(Path("docs/tasks.md").read_text().split("```python")[1].split("```")[0], names)
    [result] = names["trials"].rollouts["mine"]
    gaps = result.episode.extras["observation.opening"][:, 0]
    assert gaps[0] > 0.02
    assert gaps[-1] == pytest.approx(0.01, abs=0.003)


def test_generated_demos_hold_the_models_sensors(cli, tmp_path):
    spec = gt.stock_twin("so101").robot.scene(30, None)
    spec.add_sensor(name="gyro", type=mujoco.mjtSensor.mjSENS_GYRO, objtype=mujoco.mjtObj.mjOBJ_SITE, objname="tool")
    (tmp_path / "arm.xml").write_text(spec.to_xml())
    flags = ["--task", EXAMPLES / "tasks" / "so101" / "stack.toml", "--count", 1, "--budget", 4]
    cli("generate", "--model", tmp_path / "arm.xml", *flags, "--out", tmp_path / "sim")
    sim = gt.read(tmp_path / "sim")
    assert list(sim.extra_names["observation.gyro"]) == ["x", "y", "z"]
    assert np.abs(sim.episodes[0].extras["observation.gyro"]).max() > 0.1
