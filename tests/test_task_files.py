"""Tasks that a TOML file describes, from the file to demos and a policy."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import groundtrip as gt
from groundtrip.behavior.limits import hand_points, tool_speeds
from groundtrip.data.episode import OBJECTS

EXAMPLES = Path(__file__).parents[1] / "examples" / "tasks"
CUBE = "entities.cube = { box = [0.024, 0.024, 0.024], start = [[0.18, 0.05], [0.22, 0.09]] }\n"
PLATE = "entities.plate = { cylinder = [0.06, 0.01], start = [0.2, -0.08] }\n"
CABINET = 'entities.cabinet = { model = "cabinet.xml", fixed = true, start = [0.28, -0.04] }\n'
BIN = "entities.bin = { bin = [0.06, 0.06, 0.03], start = [0.2, -0.08] }\n"
BLOCK = "entities.block = { box = [0.08, 0.08, 0.06], fixed = true, start = [0.2, -0.08] }\n"
AWAY = 'stages = [{ move = "cube", to = [0.2, -0.08] }]'


@pytest.fixture(scope="module")
def so101():
    return gt.stock_twin("so101")


@pytest.fixture
def task_file(tmp_path):
    shutil.copy(EXAMPLES / "cabinet.xml", tmp_path)

    def write(text):
        (tmp_path / "task.toml").write_text(f"version = 2\n{text}", encoding="utf-8")
        return tmp_path / "task.toml"

    return write


@pytest.fixture
def demos(tmp_path):
    def generate(twin, path, count=4, **settings):
        task = gt.load_task(path, twin)
        generation = gt.Generation(count, 0.01, budget=count, labels=True, **settings)
        summary = gt.generate(None, twin, task, gt.TaskPlanner(twin, task), tmp_path / "sim", generation)
        return summary, gt.read(tmp_path / "sim")

    return generate


def check_example(name, summary, sim):
    assert summary["yield"] >= 0.8
    for labels in (episode.extras for episode in sim.episodes):
        fixed_jaw, moving_jaw, support = labels["label.contacts"].T.astype(bool)
        path = labels["label.poses"][:, :3]
        if name == "push":
            moving = np.append(False, np.linalg.norm(np.diff(path, axis=0), axis=1) > 0.0005)
            assert (fixed_jaw ^ moving_jaw)[moving].mean() > 0.7
            assert not (fixed_jaw & moving_jaw).any()
            assert support[1:].all()
            assert np.ptp(path[:, 2]) < 0.002
        elif name == "stack":
            assert (fixed_jaw & moving_jaw & ~support).any()
            offset = labels["label.top.position"][-1] - labels["label.bottom.position"][-1]
            assert np.linalg.norm(offset[:2]) < 0.008 < 0.02 < offset[2]
        else:
            assert labels["label.cabinet.slide.value"][[0, -1], 0] == pytest.approx([0, 0.05], abs=0.005)


@pytest.mark.parametrize("name", ["push", "stack", "drawer"])
def test_an_example_needs_no_dataset_and_no_twin(cli, tmp_path, name):
    path = EXAMPLES / "so101" / f"{name}.toml"
    flags = ["--count", 5, "--budget", 5, "--labels", "--out", tmp_path / "sim"]
    summary = cli("generate", "--robot", "so101", "--task", path, *flags)
    sim = gt.read(tmp_path / "sim")
    check_example(name, summary, sim)
    assert f'text = "{sim.task}"' in path.read_text()
    assert (tmp_path / "sim" / "preview.html").read_text().count("<img") == 3 + sum(summary["failures"].values())


def test_the_examples_work_on_a_panda(data, demos):
    panda = gt.stock_twin(data.parent / "models" / "panda" / "panda.xml")
    for name in ("push", "stack", "drawer"):
        check_example(name, *demos(panda, EXAMPLES / "panda" / f"{name}.toml", 3))


def test_stages_follow_one_another(so101, task_file, demos):
    stages = """stages = [
        { move = "cabinet/handle", joint = "cabinet/slide", to = 0.065 },
        { move = "cube", inside = "cabinet/drawer" },
        { by = "push", move = "cabinet/handle", joint = "cabinet/slide", to = 0 },
    ]"""
    cube = "entities.cube = { box = [0.018, 0.018, 0.018], start = [0.18, 0.11] }\n"
    summary, sim = demos(so101, task_file(CABINET + cube + stages), 2)
    assert summary["kept"] == 2
    for labels in (episode.extras for episode in sim.episodes):
        assert labels["label.cabinet.slide.value"].max() > 0.06 > 0.005 > labels["label.cabinet.slide.value"][-1]
        assert labels["label.cube.position"][-1, 0] > 0.28


def test_a_part_is_turned_to_its_heading(so101, task_file, demos):
    bar = "entities.bar = { box = [0.06, 0.02, 0.02], start = [0.2, 0.08], yaw = [0.8, 1.2] }\n"
    _, sim = demos(so101, task_file(bar + 'stages = [{ move = "bar", to = [0.2, -0.08], aligned = -0.3 }]'), 2)
    w, _, _, z = np.array([episode.extras["label.bar.orientation"][-1] for episode in sim.episodes]).T
    assert np.sin(2 * np.arctan2(z, w) + 0.3) == pytest.approx([0, 0], abs=0.15)


def test_the_planner_recovers_and_obeys_limits(so101, demos):
    path = EXAMPLES / "so101" / "stack.toml"
    summary, _ = demos(so101, path, 8, recovery=1.0)
    assert summary["kept_disturbed"] >= 6
    wall = (0.12, -0.012, 0.0, 0.32, 0.002, 0.06)
    summary, sim = demos(so101, path, 3, limits=gt.Limits(0.15, (wall,)))
    assert summary["kept"] >= 2
    for episode in sim.episodes:
        points = hand_points(so101.robot, episode.state)
        assert tool_speeds(so101.robot, episode.state, so101.fps).max() <= 0.15
        assert not ((points > wall[:3]) & (points < wall[3:])).all(axis=-1).any()


def test_a_policys_demos_end_at_the_time_limit(so101, task_file, tmp_path):
    class Waits:
        def __init__(self):
            self.needs = {}

        def reset(self, scenarios):
            self.commands = np.array([scenario.start for scenario in scenarios])

        def act(self, observation):
            return self.commands[:, None]

    falling = "entities.cube = { box = [0.024, 0.024, 0.024], start = [0.2, -0.08], height = 0.03 }\n"
    task = gt.load_task(task_file(f"seconds = 1\n{falling}{AWAY}"), so101)
    gt.generate(None, so101, task, Waits(), tmp_path / "sim", gt.Generation(1, 0.0, budget=1))
    assert [len(episode) for episode in gt.read(tmp_path / "sim").episodes] == [30]


def test_a_task_that_always_fails_leaves_pictures_and_no_dataset(refusal, task_file, tmp_path):
    path = task_file(CUBE.replace("start", "mass = 5, start") + PLATE + 'stages = [{ move = "cube", on = "plate" }]')
    message = refusal("generate", "--robot", "so101", "--task", path, "--budget", 2, "--out", tmp_path / "sim")
    assert "sim-preview.html shows them" in message
    assert "cube not on plate" in (tmp_path / "sim-preview.html").read_text()
    assert not (tmp_path / "sim").exists()


def test_a_run_keeps_its_task_without_the_files(cli, dataset, task_file, tmp_path):
    path = task_file((EXAMPLES / "so101" / "drawer.toml").read_text().split("\n", 1)[1].replace("../", ""))
    small = ["--episodes", "0:2", "--hold-out", 0, "--count", 40, "--steps", 1200, "--trials", 10, "--spread", 0.01]
    summary = cli("run", dataset, "--task", path, *small, "--out", tmp_path / "run")
    assert summary["evaluate"]["policies"]["sim_only"]["successes"] >= 6
    assert gt.read(tmp_path / "run" / "sim").task == "Open the drawer."
    assert "Open the drawer." in (tmp_path / "run" / "report.html").read_text()
    path.unlink()
    (tmp_path / "cabinet.xml").unlink()
    again = cli("evaluate", tmp_path / "run", "--on", tmp_path / "run", "--trials", 10, "--spread", 0.01)
    assert again["policies"]["run"]["successes"] == summary["evaluate"]["policies"]["sim_only"]["successes"]


def test_a_fitted_object_and_a_mesh_are_entities(so101, task_file, tmp_path):
    corners = [(x * 12, y * 10, z) for x in (-1, 1) for y in (-1, 1) for z in (5, 31)]
    (tmp_path / "block.obj").write_text("".join("v {} {} {}\n".format(*corner) for corner in corners))
    shutil.copytree(Path(__file__).parent / "stored" / "1" / "object", tmp_path / "fitted")
    entities = (
        'entities.cube = { model = "block.obj", scale = 0.001, mass = 0.05, start = [0.2, 0.08] }\n'
        'entities.fitted = { model = "fitted", start = [0.2, 0.4] }\n'
    )
    task = gt.load_task(task_file(entities + AWAY), so101)
    [item] = task.draw(np.random.default_rng(0), 0.0).items
    assert (*item.size, item.position[2]) == pytest.approx((0.024, 0.02, 0.026, 0.013), abs=2e-4)
    masses = [entity.model.body_mass.sum() for entity in task.entities]
    fitted = gt.ObjectTwin.load(tmp_path / "fitted").xml
    assert masses[0] == pytest.approx(0.05, rel=1e-3)
    assert f'mass="{masses[1]:g}"' in fitted


def still(so101, task, **poses):
    """A rig whose robot stands still, with entities put at these positions."""
    scenario = task.draw(np.random.default_rng(0), 0.0)
    moved = {f"{name}.pose": np.array([*position, 1, 0, 0, 0]) for name, position in poses.items()}
    rig = gt.TwinRig(so101, task)
    rig.reset([replace(scenario, values={**scenario.values, **moved})])
    return rig


@pytest.mark.parametrize(
    ("goal", "position", "failure"),
    [
        ('on = "plate"', (0.205, -0.08, 0.022), None),
        ('on = "plate"', (0.215, -0.08, 0.022), "cube not on plate"),
        ('on = "plate", within = 0.1', (0.2, -0.03, 0.012), "cube not on plate"),
        ('inside = "tray"', (0.21, 0.19, 0.016), None),
        ('inside = "tray"', (0.2, 0.145, 0.012), "cube not inside tray"),
        ('inside = "tray"', (0.2, 0.2, 0.3), None),
        ("to = [0.25, 0.0]", (0.26, 0.01, 0.012), None),
        ("to = [0.25, 0.0]", (0.275, 0.0, 0.012), "cube missed the goal"),
        ("to = [0.25, 0.0, 0.05]", (0.25, 0.0, 0.05), "cube missed the goal"),
        ("aligned = 1.6", (0.25, 0.0, 0.012), None),
        ("aligned = 0.5", (0.25, 0.0, 0.012), "cube not aligned"),
    ],
)
def test_a_goal_must_hold_once_the_scene_has_settled(so101, task_file, goal, position, failure):
    tray = "entities.tray = { bin = [0.07, 0.07, 0.03], start = [0.2, 0.2] }\n"
    task = gt.load_task(task_file(CUBE + PLATE + tray + f'stages = [{{ move = "cube", {goal} }}]'), so101)
    [outcome] = still(so101, task, cube=position).finish()
    assert (outcome.success, outcome.failure) == (failure is None, failure)


def test_the_last_stage_alone_is_no_success(so101, task_file):
    stages = 'stages = [{ move = "cube", on = "plate" }, { move = "cube", to = [0.25, 0] }]'
    [outcome] = still(so101, gt.load_task(task_file(CUBE + PLATE + stages), so101), cube=(0.25, 0, 0.012)).finish()
    assert outcome.failure == "cube not on plate"


def test_the_reward_rises_toward_the_goal(so101, task_file):
    task = gt.load_task(task_file(CUBE + AWAY), so101)
    rewards = [still(so101, task, cube=(0.2, y, 0.012)).reward()[0] for y in (0.08, 0.0, -0.07)]
    assert rewards == pytest.approx([1 / 8, 1 / 4, 1], abs=0.01)


def test_a_later_stage_that_holds_from_the_start_earns_no_reward(so101, task_file):
    stages = """stages = [
        { move = "cabinet/handle", joint = "cabinet/slide", to = 0.065 },
        { move = "cube", inside = "cabinet/drawer" },
        { move = "cabinet/handle", joint = "cabinet/slide", to = 0 },
    ]"""
    task = gt.load_task(task_file(CABINET + CUBE + stages), so101)
    assert still(so101, task).reward()[0] < 0.1
    assert still(so101, task, cube=(0.32, -0.04, 0.02)).reward()[0] == 1


def test_a_scenario_follows_its_items(so101, task_file):
    task = gt.load_task(task_file(CUBE + AWAY), so101)
    scenario = task.draw(np.random.default_rng(1), 0.0)
    moved = task.with_items(scenario, [replace(scenario.items[0], position=np.array([0.15, 0.12, 0.012]))])
    assert gt.TwinRig(so101, task).reset([moved])[OBJECTS][0, 1:3] == pytest.approx([0.15, 0.12])


@pytest.mark.parametrize(
    ("text", "causes"),
    [
        (CUBE.replace("start", "colour = 'red', start") + AWAY, ["'entities.cube.colour'", "Choose from"]),
        (CUBE + AWAY.replace("to =", "too ="), ["'stages[1].too'", "Choose from"]),
        ("stage = 1\n" + CUBE + AWAY, ["'stage'", "stages"]),
        (CUBE, ["does not set stages"]),
        (CUBE + AWAY.replace("stages = ", "stages =\xa0"), ["line 3", r"stages =\xa0["]),
        (CUBE + AWAY[:-1], ["Close every"]),
        (CUBE + AWAY.replace('"cube"', '"cub"'), ["'cub'", "Did you mean 'cube'"]),
        (CUBE + 'stages = [{ move = "cube", on = "plate" }]', ["'plate'", "no entity"]),
        (CUBE + 'stages = [{ move = "cube" }]', ["no goal"]),
        (CUBE + AWAY.replace("0.2, -0.08", "0.7, 0"), ["goal of cube", "out of the robot's reach"]),
        (CUBE.replace("0.22, 0.09", "0.6, 0.09") + AWAY, ["start of cube", "out of the robot's reach"]),
        (CUBE + CUBE.replace("cube", "other") + AWAY, ["cube and other overlap", "apart"]),
        (CUBE + PLATE.replace("[0.2, -0.08] }", "[0.2, 0.07], fixed = true }") + AWAY, ["cube and plate overlap"]),
        (CUBE + BIN + BIN.replace("s.bin", "s.tray").replace("0.2,", "0.22,") + AWAY, ["bin and tray overlap"]),
        (CUBE.replace("[[0.18, 0.05], [0.22, 0.09]]", "[0.02, 0]") + AWAY, ["cube overlaps the robot"]),
        (CUBE + AWAY.replace("-0.08", "-0.08, -0.05"), ["lies in the table", "0.012 or more"]),
        (CUBE + BLOCK + AWAY, ["lies in block", "use on"]),
        (CUBE + 'stages = [{ by = "push", move = "cube", to = [0.2, -0.08, 0.1] }]', ["cannot lift", '"grasp"']),
        (CUBE + BIN.replace("0.06", "0.015") + 'stages = [{ move = "cube", inside = "bin" }]', ["not fit", "wider"]),
        (CUBE + 'stages = [{ move = "cube", to = [0.2, 0.07], within = 0.1 }]', ["already met", "lower within"]),
        (CABINET + 'stages = [{ move = "cabinet/handle", joint = "cabinet/slide", to = 0 }]', ["already met"]),
        (CUBE.replace("0.024, 0.024, 0.024", "24, 24, 24") + AWAY, ["entities.cube.box", "meters"]),
        (CUBE.replace("0.024, 0.024,", "0.2, 0.2,") + AWAY, ["gripper opens", "push"]),
        (CUBE.replace("start", "color = 'reddish', start") + AWAY, ["color", "#rrggbb"]),
        (CUBE.replace("start", "fixed = true, start") + AWAY, ["cube is fixed"]),
        (CUBE + PLATE + 'stages = [{ move = "cube", inside = "plate" }]', ["not hollow"]),
        (CUBE + PLATE + 'stages = [{ by = "push", move = "cube", on = "plate" }]', ["push", '"grasp"']),
        (CABINET.replace("cabinet.xml", "gone.xml") + AWAY, ["gone.xml does not exist"]),
        (CABINET + 'stages = [{ move = "cabinet/knob", joint = "cabinet/slide", to = 0.05 }]', ["cabinet/handle"]),
        (CABINET + 'stages = [{ move = "cabinet/case", joint = "cabinet/slide", to = 0.05 }]', ["does not move"]),
        (CABINET + 'stages = [{ move = "cabinet/handle", joint = "cabinet/slide", to = 5 }]', ["from 0 to 0.07"]),
        ('stages = [{ move = "base", velocity = [0.3, 0] }]', ["base", "fixed"]),
    ],
)
def test_a_mistake_is_named_with_its_remedy(refusal, task_file, tmp_path, text, causes):
    message = refusal("generate", "--robot", "so101", "--task", task_file(text), "--out", tmp_path / "sim")
    assert [cause for cause in causes if cause not in message] == [], message


def test_fixed_things_may_touch_and_a_ball_may_sit_in_a_narrower_cup(so101, task_file):
    entities = (
        "entities.ball = { sphere = 0.04, start = [0.2, 0.08] }\n"
        "entities.shelf = { box = [0.08, 0.08, 0.02], fixed = true, start = [0.2, -0.08] }\n"
        "entities.cup = { bin = [0.03, 0.03, 0.02], height = 0.02, start = [0.2, -0.08] }\n"
    )
    task = gt.load_task(task_file(entities + 'stages = [{ move = "ball", inside = "cup" }]'), so101)
    [item] = task.draw(np.random.default_rng(0), 0.0).items
    assert item.goal == pytest.approx([0.2, -0.08, 0.044], abs=0.001)


@pytest.mark.parametrize("mass", ["", "mass = 0.1,"])
def test_a_free_model_needs_a_mass_of_its_own(so101, task_file, tmp_path, mass):
    geom = '<geom type="box" size="0.01 0.01 0.01" mass="0"/>'
    (tmp_path / "ghost.xml").write_text(f"<mujoco><worldbody><body>{geom}</body></worldbody></mujoco>")
    with pytest.raises(gt.GroundtripError, match="has a mass"):
        gt.load_task(task_file(f'entities.cube = {{ model = "ghost.xml", {mass} start = [0.2, 0.08] }}\n{AWAY}'), so101)


def test_the_free_bodies_of_one_model_are_not_welded_together(so101, task_file, tmp_path):
    bodies = "".join(f'<body pos="{x} 0 0"><freejoint/><geom size="0.01"/></body>' for x in (0, 0.05))
    (tmp_path / "pair.xml").write_text(f"<mujoco><worldbody>{bodies}</worldbody></mujoco>")
    with pytest.raises(gt.GroundtripError, match="several free bodies"):
        gt.load_task(task_file(f'entities.cube = {{ model = "pair.xml", start = [0.2, 0.08] }}\n{AWAY}'), so101)


def test_run_names_a_mistake_before_it_fits(refusal, dataset, task_file, tmp_path):
    far = task_file(CUBE + AWAY.replace("0.2, -0.08", "0.7, 0"))
    assert "reach" in refusal("run", dataset, "--task", far, "--out", tmp_path / "run")
    push = ["--task", EXAMPLES / "so101" / "push.toml", "--behavior", "human"]
    assert "--behavior planner" in refusal("run", dataset, *push, "--out", tmp_path / "run")
    assert not (tmp_path / "run" / "twin").exists()


def test_generate_refuses_another_rate_than_the_twins(cli, refusal, so101, tmp_path):
    so101.save(tmp_path / "twin")
    flags = ["--twin", tmp_path / "twin", "--task", EXAMPLES / "so101" / "push.toml", "--out", tmp_path / "sim"]
    assert "takes 30 commands a second" in refusal("generate", *flags, "--fps", 15)
    assert cli("generate", *flags, "--fps", 30, "--count", 1, "--budget", 3)["kept"] == 1


def test_generate_says_what_it_lacks(refusal, tmp_path):
    (empty := tmp_path / "empty.toml").touch()
    assert "version = 2" in refusal("generate", "--robot", "so101", "--task", empty, "--out", tmp_path / "sim")
    assert "--task" in refusal("generate", "--robot", "so101", "--out", tmp_path / "sim")
    assert "--robot NAME" in refusal("generate", "--task", EXAMPLES / "so101" / "push.toml", "--out", tmp_path / "sim")


def test_stages_without_a_version_are_told_to_add_one(refusal, tmp_path):
    (task := tmp_path / "task.toml").write_text('stages = [{ move = "puck", to = [0.2, 0.0] }]')
    message = refusal("generate", "--robot", "so101", "--task", task, "--out", tmp_path / "sim")
    assert "Add version = 2" in message
    assert "leave it out" not in message
