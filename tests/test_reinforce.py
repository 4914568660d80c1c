"""Reinforcement learning: PPO, corrections to a cloned policy, checkpoints and the guard against exploits."""

from pathlib import Path

import numpy as np
import pytest

import groundtrip as gt
from groundtrip import progress
from groundtrip.policy.correction import Correction
from groundtrip.policy.reinforcement import exploits, rounds
from groundtrip.policy.reinforcement.lesson import Episodes
from groundtrip.sim.task import TaskWrapper

TASKS = Path(__file__).parents[1] / "examples/tasks/so101"
BRIEF = gt.Reinforcement(rounds=2, trials=4, spread=0.0)


@pytest.fixture(autouse=True)
def _small_rounds(monkeypatch):
    monkeypatch.setattr(rounds, "EPISODES", 4)


@pytest.fixture(scope="module")
def clone(recording, twin, scene):
    return gt.train(recording, settings=gt.Training(steps=1200), twin=twin, scene=scene)


class Aiming:
    """Three decisions, of which only the first counts, and only at the end: it should match the input."""

    rounds, outputs, exploration, entropy, discount = 60, 1, 0.5, 0.0, 0.99

    def play(self, explorer, seeds):
        wanted = np.array([[np.random.default_rng(seed).uniform(-1, 1)] for seed in seeds], np.float32)
        miss = np.abs(explorer(wanted) - wanted)[:, 0]
        explorer(0 * wanted), explorer(0 * wanted)
        truths = np.array([np.column_stack([0 * miss + step, miss * (step > 0)]) for step in range(4)])
        running = np.repeat([[True], [True], [True], [False]], len(seeds), axis=1)
        return Episodes(truths, np.array([0 * miss, 0 * miss, -miss]), running, np.exp(-miss), 3 * len(seeds))


def test_ppo_credits_an_early_decision_with_a_late_reward(tmp_path, monkeypatch):
    monkeypatch.setattr(rounds, "EPISODES", 32)
    network, curve = rounds.learned(Aiming(), gt.Reinforcement(), rounds.Checkpoint(tmp_path / "kept", ""), None)
    assert network(np.array([[-0.7], [0.7]]))[:, 0] == pytest.approx([-0.7, 0.7], abs=0.15)
    assert curve[-1].score > curve[0].score


def test_learning_that_is_killed_goes_on_to_the_same_weights(tmp_path):
    settings, played = gt.Reinforcement(rounds=8), []

    def kill(label, done, total):
        played.append(done)
        if played == [1, 2, 3, 4, 5, 6]:
            raise KeyboardInterrupt

    def learn(name, key="a"):
        return rounds.learned(Aiming(), settings, rounds.Checkpoint(tmp_path / name, key), None)[0].stored()

    with progress.listening(kill):
        with pytest.raises(KeyboardInterrupt):
            learn("broken")
        resumed = learn("broken")
        assert played[6:] == [6, 7, 8]
        learn("broken", key="other inputs")
        assert played[9] == 1
    assert resumed == learn("unbroken")


def test_a_correction_changes_pace_and_keeps_to_the_motors_speed():
    changes = 0.01 * np.arange(1, 25)[None, :, None] * [1.0, -2.0]

    def corrected(outputs, top_step=1.0):
        correction = Correction(lambda _: np.array([outputs]), np.full(2, 0.1), np.full(2, top_step))
        return correction(np.zeros((1, 3)), changes, 8)

    assert corrected([0, 0, 0]) == pytest.approx(changes[:, :8])
    assert corrected([0, 0, np.log(2) / 0.4]) == pytest.approx(changes[:, 1:16:2])
    assert corrected([1, 0, 0])[0, -1] == pytest.approx(changes[0, 7] + [0.1, 0])
    assert corrected([0, 0, 4], top_step=0.03)[0, -1] == pytest.approx([0.12, -0.24])


def test_a_reinforced_policy_is_stored_with_its_correction(twin, scene, clone, cli, tmp_path):
    result = gt.reinforce(twin, scene.task(twin), tmp_path / "policy", clone, BRIEF)
    assert (result["before"]["trials"], result["after"]["trials"], result["learned"]) == (4, 4, "correction")
    assert [path.name for path in tmp_path.iterdir()] == ["policy"]
    assert "data:image/png" in Path(result["report"]).read_text()

    stored, rig = gt.ChunkPolicy.load(tmp_path / "policy"), gt.TwinRig(twin, scene.task(twin))
    observation = rig.reset([scene.demos[0].scenario])
    clone.reset([])
    assert 0 < np.abs(stored.act(observation) - clone.act(observation)).max() < 0.05
    assert cli("evaluate", tmp_path / "policy", "--on", "standin:3", "--trials", 2)["policies"]["policy"]["trials"] == 2
    with pytest.raises(gt.GroundtripError, match="already reinforced"):
        gt.reinforce(twin, scene.task(twin), tmp_path / "again", stored, BRIEF)


class Anything(TaskWrapper):
    """Every trial succeeds, with an item of this mass and softness."""

    seconds = 1.5

    def __init__(self, task, mass=0.02, softness=0.01):
        super().__init__(task)
        self._mass, self._softness = mass, softness

    def place(self, batch, scenarios):
        self.task.place(batch, scenarios)
        for inertia in ("body_inertia", "body_mass"):
            batch.expand(inertia)[:, batch.body("item0").id] *= self._mass / batch.model.body("item0").mass[0]
        if self._softness > 0.01:
            batch.expand("geom_solref")[..., 0], batch.expand("geom_solimp")[..., :2] = self._softness, 0.5

    def judge(self, scenario, trace):
        return gt.Outcome(True)


def test_a_policy_that_exploits_the_simulator_is_not_saved(twin, scene, clone, tmp_path):
    with pytest.raises(gt.GroundtripError, match=r"exploits the simulator.*penetration"):
        gt.reinforce(twin, Anything(scene.task(twin), softness=0.08), tmp_path / "policy", clone, BRIEF)
    assert not (tmp_path / "policy").exists()
    assert "Not saved" in (tmp_path / "policy-report.html").read_text()


@pytest.mark.parametrize(
    ("shake", "mass", "exploit"), [(0.5, 0.02, None), (3, 0.02, exploits.JITTER), (0, 500, exploits.FORCE)]
)
def test_jitter_and_impossible_forces_are_named(twin, scene, shake, mass, exploit):
    task, signs = Anything(scene.task(twin), mass), iter([1, -1] * 50)
    rig = gt.TwinRig(twin, task, sensors=[exploits.Strain()])
    policy = {"": lambda _: twin.joint_map.to_robot(twin.home) + next(signs) * shake * np.eye(6)[4]}
    [result] = gt.evaluate_policies(policy, lambda: rig, task, gt.Evaluation(1)).rollouts[""]
    assert exploits.without_exploit(twin, result).outcome.failure == exploit


def test_a_goal_that_is_not_learned_ends_with_its_failure_and_a_picture(refusal, twin_folder, tmp_path):
    task = tmp_path / "stack.toml"
    task.write_text((TASKS / "stack.toml").read_text().replace("version = 2", "version = 2\nseconds = 2"))
    message = refusal(
        "reinforce", twin_folder, "--task", task, "--out", tmp_path / "policy", "--rounds", 1, "--trials", 2
    )
    assert "none of 2 trials succeeds" in message
    assert " not on " in message
    assert "data:image/jpeg" in (tmp_path / "policy-report.html").read_text()
    assert sorted(path.name for path in tmp_path.glob("policy*")) == ["policy-checkpoint", "policy-report.html"]


@pytest.mark.parametrize(
    ("flags", "cause"), [(["--style", "-1"], "--style"), (["--rounds", "0"], "at least 1"), ([], "no task here")]
)
def test_bad_input_is_refused(refusal, twin_folder, tmp_path, flags, cause):
    assert cause in refusal("reinforce", twin_folder, "--out", tmp_path / "policy", *flags)
    assert not list(tmp_path.iterdir())
