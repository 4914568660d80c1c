from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import groundtrip as gt
from groundtrip.behavior.limits import hand_points, tool_speeds
from groundtrip.data.episode import OBJECTS
from groundtrip.parallel import pool
from groundtrip.rig.loop import rollout
from groundtrip.rig.playback import Playback
from groundtrip.tasks.carry.mishaps import Mishaps, disturbed
from groundtrip.tasks.carry.pick_place import PickAndPlace

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def human(recording, twin, scene):
    return gt.Human(recording, twin, scene)


@pytest.fixture
def make(recording, twin, scene, human, tmp_path):
    """Generate from a fixed number of attempts. Returns the summary and the episodes, in radians."""

    def make(attempts=16, behavior=human, task=None, executor=None, **settings):
        settings, task = gt.Generation(attempts, budget=attempts, **settings), task or scene.task(twin)
        summary = gt.generate(
            recording, twin, task, behavior, tmp_path / "sim", settings, scene=scene, executor=executor
        )
        return summary, twin.episodes_of(gt.read(tmp_path / "sim"))

    return make


def test_an_unchanged_scene_gives_back_the_source(human, recording, twin, scene, rng):
    episodes = twin.episodes_of(recording)
    for demo in scene.sources():
        plan = human.plan(demo.scenario, rng, gt.Plan(np.empty(0), 0, 0, 0, demo.episode))
        assert plan.commands == pytest.approx(episodes[demo.episode].action, abs=1e-9)


def test_retargeting_keeps_the_operators_timing_and_grip(make, recording, twin):
    summary, episodes = make(spread=0.04)
    assert summary["yield"] > 0.8
    for episode in episodes:
        source = twin.episodes_of(recording)[episode.source]
        assert len(episode) == len(source)
        assert np.abs(episode.action - source.action)[:, :4].max() > np.radians(1)
        speeds = [np.linalg.norm(np.diff(e.action[:, :5], axis=0), axis=1) for e in (episode, source)]
        assert np.corrcoef(*speeds)[0, 1] > 0.9


@pytest.mark.parametrize(
    "changes", [{"size_spread": 0.25}, {"belt": np.array([0, -0.008])}, {"distractors": 2}, {"shape": "cylinder"}]
)
def test_human_behavior_meets_other_objects(make, scene, twin, changes):
    assert make(task=replace(scene.task(twin), **changes), spread=0.01)[0]["yield"] > 0.5


def test_the_planner_needs_no_demos_and_avoids_distractors(cli, dataset, twin_folder, tmp_path):
    flags = ["--behavior", "planner", "--task", EXAMPLES / "task.toml", "--count", 12, "--spread", 0.01]
    summary = cli("generate", dataset, "--twin", twin_folder, "--out", tmp_path / "sim", *flags)
    assert summary["yield"] > 0.7
    assert not summary["by_source"]
    assert gt.read(tmp_path / "sim").episodes[0].extras[OBJECTS][0, 6] == pytest.approx(0.022)


def test_workers_change_nothing(make):
    alone = make(60, recovery=0.3)[1]
    with pool(2) as executor:
        together = make(60, recovery=0.3, executor=executor)[1]
    assert [episode.digest() for episode in alone] == [episode.digest() for episode in together]


def test_recovery_succeeds_where_the_plain_plan_fails(make, human, twin, scene, rng):
    task = scene.task(twin)
    scenarios = [disturbed(task.draw(rng, 0.02), rng, [5]) for _ in range(24)]
    plans = [human.plan(scenario, rng).commands for scenario in scenarios]
    rig, lengths = gt.TwinRig(twin, task), np.array([len(plan) for plan in plans])
    blind = rollout(rig, Playback(plans), scenarios, lengths.max(), lambda: lengths, mishaps=Mishaps(rig, scenarios))
    assert make(24, recovery=1.0, spread=0.02)[0]["yield"] > np.mean([done.outcome.success for done in blind]) + 0.25
    pushed = [(done, plan) for done, plan in zip(blind, plans, strict=True) if done.scenario.disturbance.kind == "push"]
    assert pushed
    for done, plan in pushed:
        assert np.array_equal(done.episode.action, plan)
        assert np.abs(done.executed - plan).max() > np.radians(2)


def test_retiming_shortens_demos(make):
    usual, (summary, fast) = make()[1], make(speed=2.0)
    assert summary["kept_by_speed"]["2.0"] > 8
    assert np.mean([len(e) for e in fast]) < 0.7 * np.mean([len(e) for e in usual])


def test_kept_demos_obey_the_limits(make, twin):
    assert max(tool_speeds(twin.robot, e.state, 30).max() for e in make()[1]) > 0.2
    summary, slow = make(limits=gt.Limits(tool_speed=0.15))
    assert summary["yield"] > 0.7
    assert max(tool_speeds(twin.robot, e.state, 30).max() for e in slow) <= 0.15

    box = (0.215, -0.005, -0.1, 0.35, 0.0, 0.06)
    limits = gt.Limits(keep_out=(box,))
    straight = make(behavior=gt.Planner(twin), spread=0)[1]
    assert any(limits.broken(twin.robot, episode.state, 30) for episode in straight)
    summary, around = make(behavior=gt.Planner(twin, limits), limits=limits, spread=0)
    points = np.concatenate([hand_points(twin.robot, episode.state) for episode in around])
    assert summary["yield"] > 0.7
    assert not ((points > box[:3]) & (points < box[3:])).all(axis=-1).any()


def test_no_success_gives_a_reason_and_no_dataset(make, tmp_path):
    with pytest.raises(gt.GroundtripError, match=r"None of 4 attempts.*keep-out"):
        make(4, limits=gt.Limits(keep_out=((-1, -1, -1, 1, 1, 1),)))
    assert not list(tmp_path.iterdir())


def test_labels_balance_the_objects_weight(make, twin):
    [episode] = make(1, labels=True, spread=0)[1]
    top = np.argmax(episode.extras["label.poses"][:, 2])
    assert episode.extras["label.contacts"][top].tolist() == [1, 1, 0]
    assert episode.extras["label.contacts"][5].tolist() == [0, 0, 1]
    for frame in (5, top):
        assert episode.extras["label.forces"][frame, 2::3].sum() == pytest.approx(0.098, rel=0.45)


def test_style_tells_the_planner_and_noise_from_the_operator(make, recording, twin, tmp_path, rng):
    real, scores = gt.read(recording.path), {}
    for name, behavior in (("human", {}), ("planner", {"behavior": gt.Planner(twin)})):
        make(spread=0.02, **behavior)
        scores[name] = gt.style(gt.read(tmp_path / "sim"), real)
    shaky = tuple(replace(e, action=e.action + rng.normal(0, 0.3, e.action.shape)) for e in real.episodes)
    assert scores["planner"]["auc"] > max(0.95, scores["human"]["auc"] + 0.1)
    assert gt.style(replace(real, episodes=shaky), real, twin=twin)["auc"] > 0.9
    assert scores["planner"]["a"]["duration_s"] < scores["human"]["a"]["duration_s"] / 1.5
    assert scores["human"]["b"]["grip_mm"] == pytest.approx(24, abs=4)


def test_demos_from_real_ones_pass_for_held_out_real_ones(data, tmp_path):
    even, odd = (gt.read(data / "so101-chess", episodes=f"{first}:20:2") for first in (0, 1))
    twin = gt.fit(even, settings=gt.FitSettings(hold_out=0))
    scene = gt.reconstruct_scene(even, twin)
    summary = gt.generate(even, twin, scene.task(twin), gt.Human(even, twin, scene), tmp_path, gt.Generation(40, 0.02))
    assert summary["yield"] > 0.85
    assert gt.style(gt.read(tmp_path), odd)["auc"] <= 0.7


def test_two_arms_with_several_carries(cli, data, tmp_path):
    reading = [data / "so101-desk", "--episodes", "40:50"]
    cli("fit", *reading, "--base-offset", "0,-0.45,0", "--hold-out", 0, "--out", tmp_path / "twin")
    summary = cli(
        "generate",
        *reading,
        "--twin",
        tmp_path / "twin",
        "--count",
        6,
        "--spread",
        0.01,
        "--budget",
        24,
        "--out",
        tmp_path / "sim",
    )
    sim = gt.read(tmp_path / "sim")
    assert summary["kept"] == 6
    assert len(sim.names) == 12
    assert sim.episodes[0].extras[OBJECTS][0, ::14].sum() >= 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[object]\nmas = 0.02", "'object.mas'"),
        ("[object]\nmass = 20", "kilograms"),
        ("[object]\nsize = [20, 20, 30]", "meters"),
        ("[object]\nmesh = 'gone.stl'", "Cannot read the mesh"),
        ("[object", "Cannot read"),
        ("", "sets nothing"),
    ],
)
def test_a_bad_task_file_is_refused(refusal, dataset, twin_folder, tmp_path, text, cause):
    (tmp_path / "task.toml").write_text(text)
    assert cause in refusal(
        "generate", dataset, "--twin", twin_folder, "--task", tmp_path / "task.toml", "--out", tmp_path / "sim"
    )


def test_a_mesh_is_grasped(cli, dataset, twin_folder, tmp_path):
    corners = [(x * (12 - z / 12), y * 11, z) for x in (-1, 1) for y in (-1, 1) for z in (0, 26)]
    (tmp_path / "wedge.obj").write_text("".join("v {} {} {}\n".format(*corner) for corner in corners))
    (tmp_path / "task.toml").write_text("[object]\nmesh = 'wedge.obj'\nmesh_scale = 0.001")
    flags = ["--task", tmp_path / "task.toml", "--episodes", "0:3", "--count", 8]
    assert cli("generate", dataset, "--twin", twin_folder, "--out", tmp_path / "sim", *flags)["yield"] > 0.6


def test_the_drawer_example_works_with_everything(cli, refusal, dataset, tmp_path):
    task = ["--task", EXAMPLES / "drawer.py"]
    small = ["--episodes", "0:3", "--count", 60, "--steps", 1500, "--trials", 20, "--spread", 0.01]
    summary = cli("run", dataset, *task, "--behavior", "planner", *small, "--out", tmp_path)
    assert summary["generate"]["yield"] > 0.8
    assert summary["evaluate"]["policies"]["sim_only"]["successes"] >= 14
    assert "Name it again" in refusal("evaluate", tmp_path, "--on", tmp_path)
    ranked = cli("sensitivity", tmp_path, *task, "--trials", 6, "--spread", 0.01)["parameters"]
    assert ranked[0]["name"] == "joint zeros"
    assert 0.5 < ranked[0]["tolerance"] < 8  # Degrees. One moves the hand by about 4 mm.
    assert next(row for row in ranked if row["name"] == "delay")["loss_at_uncertainty"] < 0.1
    assert set(ranked[0]) >= {"name", "unit", "uncertainty", "tolerance", "largest_tried", "loss_at_uncertainty"}


def test_an_object_on_the_containers_rim_has_not_arrived(make, scene, twin):
    with pytest.raises(gt.GroundtripError, match="missed the goal"):
        make(4, task=replace(scene.task(twin), container=np.array([0.016, 0.016, 0.005])), spread=0)


def test_no_object_starts_where_the_shoulder_turns():
    item = gt.Item(np.array([0.13, 0.0, 0.01]), np.array([0.2, 0.15, 0.01]), np.full(3, 0.02))
    task = PickAndPlace((gt.Scenario(np.zeros(6), (item,)),), 0.0, 10.0, np.array([[0.04, 0.0]]))
    rng = np.random.default_rng(0)
    starts = np.array([task.draw(rng, 0.06).items[0].position[:2] for _ in range(200)])
    assert 0.07 <= np.linalg.norm(starts - [0.04, 0], axis=1).min() < 0.08
