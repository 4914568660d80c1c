"""Task files with ropes, cloths, cups, furniture and two arms, done by the planner."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import groundtrip as gt
from groundtrip.sim.robots.apart import arms_touch
from groundtrip.sim.robots.models import stock_robot
from groundtrip.tasks.loose_goals import folded

EXAMPLES = Path(__file__).parents[1] / "examples/tasks/so101"
ROPE = "entities.it = { rope = [0.16, 0.01], start = [0.2, 0.15], yaw = -1.57 }\n"
CLOTH = "entities.it = { cloth = [0.08, 0.12], start = [0.22, 0] }\n"
CUP = "entities.it = { cup = [0.034, 0.06, 0.02], start = [0.3, 0.1] }\n"


@pytest.fixture(scope="module")
def so101():
    return gt.stock_twin("so101")


def written(folder, text):
    (folder / "task.toml").write_text(f"version = 2\n{text}", encoding="utf-8")
    return folder / "task.toml"


@pytest.mark.parametrize("name", ["door", "rope", "fold", "pour", "hand-over"])
def test_each_example_gives_demos_with_no_dataset(cli, tmp_path, name):
    pair = ["--base-offset", "0,-0.4,0"] * (name == "hand-over")
    flags = ["--robot", "so101", *pair, "--task", EXAMPLES / f"{name}.toml", "--spread", 0, "--workers", 1]
    summary = cli("generate", *flags, "--count", 2, "--budget", 2, "--labels", "--out", tmp_path / "sim")
    assert summary["kept"] == 2
    extras = gt.read(tmp_path / "sim").episodes[0].extras
    if name == "fold":
        extents = np.ptp(extras["label.cloth.points"].reshape(-1, 25, 3), axis=1)
        assert extents[-1, 1] < 0.7 * extents[0, 1]
    if name == "hand-over":
        assert extras["label.contacts"][:, :4].all(axis=1).any()  # Both hands hold it at once.


def test_a_fold_is_neither_flat_nor_crumpled_and_may_lie_anywhere(so101):
    task = gt.load_task(EXAMPLES / "fold.toml", so101)
    [goal], flat = task.stages[0].goals, task.entities[0].loose_points
    half = np.column_stack([folded(flat[:, :2], 22, 2), flat[:, 2]])
    elsewhere = half[:, [1, 0, 2]] * [1, -1, 1] + [0.3, 0.1, 0]
    shapes = np.array([half, elsewhere, flat, 0.05 * flat])
    assert list(goal.distance({"cloth.points": shapes.reshape(4, -1)}) <= goal.within) == [True, True, False, False]


def test_a_straight_rope_is_not_in_shape_wherever_it_lies(so101):
    task = gt.load_task(EXAMPLES / "rope.toml", so101)
    [goal] = task.stages[0].goals
    wanted = -goal.offsets({"rope.points": np.zeros((1, 27))})[0]
    along = np.linalg.svd(wanted - wanted.mean(axis=0))[2][0]
    nearest = [wanted.mean(axis=0) + np.outer(np.linspace(-0.08, 0.08, 9), way * along) for way in (1, -1)]
    distances = goal.distance({"rope.points": np.reshape([wanted, *nearest], (3, -1))})
    assert list(distances <= goal.within) == [True, False, False]


def test_a_cup_that_is_set_in_the_tray_is_not_poured(so101):
    task = gt.load_task(EXAMPLES / "pour.toml", so101)
    cup, tray = task.entities
    probe = task.probe()
    probe.set_pose(tray, tray.pose_at(np.array([0.3, 0]), 0, 0))
    probe.set_pose(cup, cup.pose_at(np.array([0.3, 0]), 0, 0.004))
    assert task.stages[0].goals[0].distance(probe.signals()) == 1


def test_a_cloth_is_drawn_where_its_vertices_are(so101):
    task = gt.load_task(EXAMPLES / "fold.toml", so101)
    scenario = task.draw(np.random.default_rng(0), 0)
    studio = gt.TwinRig(so101, task).studio(scenario)
    skins = [geom for geom, name in enumerate(studio.names) if ".skin." in name]
    positions, rotations = studio.posed(studio.qpos.copy())
    assert positions[skins].mean(axis=0) == pytest.approx(scenario.values["cloth.pose"][:3], abs=1e-6)
    yaw = 2 * np.arctan2(scenario.values["cloth.pose"][6], scenario.values["cloth.pose"][3])
    assert rotations[skins][:, [0, 3]] == pytest.approx(np.tile([np.cos(yaw), np.sin(yaw)], (16, 1)), abs=1e-6)


def test_arms_that_meet_break_the_limits():
    pair = stock_robot("so101", base_offset=(0, -0.25, 0))
    facing = pair.home.copy()
    facing[[0, 6]] += np.array([0.7, -0.7]) * np.sign(pair.arms[1].chain.axes[0, 2]) * -1
    assert not arms_touch(pair, pair.home[None])
    assert gt.Limits().broken(pair, np.linspace(pair.home, facing, 20), 30) == "the arms collide"


@pytest.mark.parametrize("shape", ["drawer = [0.1, 0.04, 0.014]", 'door = [0.1, 0.04, 0.014], hinge = "right"'])
def test_a_handle_opens_toward_the_robot(so101, tmp_path, shape):
    value = 0.05 if "drawer" in shape else 0.5
    stage = f'{{ move = "it/handle", joint = "it/joint", to = {value} }}'
    text = f"entities.it = {{ {shape}, start = [0.27, 0] }}\nstages = [{stage}]"
    [item] = gt.load_task(written(tmp_path, text), so101).draw(np.random.default_rng(0), 0).items
    assert item.position == pytest.approx([0.27, 0, 0.02], abs=1e-4)
    assert item.goal[:2] == pytest.approx([0.22, 0] if "drawer" in shape else [0.222, -0.012], abs=1e-3)


def test_a_task_may_set_its_own_table(so101, tmp_path):
    task = gt.load_task(
        written(tmp_path, "table = -0.02\n" + CLOTH + 'stages = [{ move = "it/left", on = "it/right" }]'), so101
    )
    assert gt.TwinRig(replace(so101, table=0.01), task).model.geom("table").pos[2] == -0.02


@pytest.mark.parametrize(
    ("entity", "stage", "message"),
    [
        (ROPE, 'move = "it", to = [0.2, 0]', "it/start, it/middle, it/end"),
        (ROPE, 'move = "it/middle", along = [[0.2, 0], [0.2, -0.16]]', "start or the end"),
        (ROPE, 'move = "it/end", along = [[0.2, 0], [0.2, -0.05]]', "about as long"),
        (ROPE, 'by = "push", move = "it/end", to = [0.2, 0]', "held and led"),
        (ROPE, 'arm = "left", move = "it/end", to = [0.2, 0]', "--base-offset"),
        (ROPE.replace("yaw", "fixed = true, yaw"), 'move = "it/end", to = [0.2, 0]', "does not take"),
        (CLOTH, 'move = "it/left", on = "it/left"', "another part"),
        (CLOTH, 'move = "it/top", on = "it/left"', "it/near_left"),
        (CUP, 'move = "it/contents", to = [0.2, 0]', "only inside"),
        (CUP.replace("0.02]", "0.08]"), 'move = "it", to = [0.2, 0]', "no deeper"),
        (CUP.replace("start", 'hinge = "left", start'), 'move = "it", to = [0.2, 0]', "only for a door"),
    ],
)
def test_mistakes_are_named(so101, tmp_path, entity, stage, message):
    with pytest.raises(gt.GroundtripError, match=message):
        gt.load_task(written(tmp_path, f"{entity}stages = [{{ {stage} }}]"), so101)
