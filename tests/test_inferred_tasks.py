"""Demos of other tasks than pick and place: what is inferred, what is generated from them, and their stand-ins."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import groundtrip as gt
from groundtrip.behavior.generate import Generator
from groundtrip.behavior.limits import tool_speeds
from groundtrip.cli import execute
from groundtrip.data.episode import OBJECTS
from groundtrip.data.formats.lerobot.writer import write_lerobot
from groundtrip.reconstruct.staged.drafts import description_in, draft_of
from groundtrip.reconstruct.staged.reading import read_groups
from groundtrip.reconstruct.staged.wording import Wording
from groundtrip.sim.robots.models import robot_of
from groundtrip.standin.recorder import record_demos
from groundtrip.standin.task_rig import BASE_OFFSET
from groundtrip.workflows.tasks import TaskFile
from groundtrip.workflows.training import with_objects_of
from groundtrip.world.fit import ungrounded

EXAMPLES = Path(__file__).parents[1] / "examples/tasks/so101"


@cache
def recorded(name):
    """Three demos on the stand-in, and their twin with stock servos."""
    demos = record_demos(gt.stand_in(3, EXAMPLES / f"{name}.toml"), 3, 3)
    return demos, ungrounded(demos, robot_of(demos, base_offset=BASE_OFFSET if name == "hand-over" else None))


def group_of(name, text=None):
    demos, twin = recorded(name)
    [group] = read_groups(twin, twin.performed(demos), text or demos.task)
    return group


def stored(demos, folder):
    write_lerobot(folder, demos.episodes, demos, {})
    return folder


@pytest.mark.parametrize(
    ("name", "worded", "unworded"),
    [
        ("push", "push", "unknown"),
        ("stack", "stack", "stack"),
        ("drawer", "slide", "slide"),
        ("door", "hinge", "hinge"),
        ("rope", "unknown", "unknown"),
        ("fold", "fold", "unknown"),
        ("pour", "pour", "pour"),
        ("hand-over", "hand-over, carry", "hand-over, carry"),
    ],
)
def test_each_example_is_named_or_doubted_and_never_called_a_carry(name, worded, unworded):
    assert (group_of(name).kind, group_of(name, "X").kind) == (worded, unworded)
    if worded != "unknown":
        assert draft_of(group_of(name), recorded(name)[1]).described().text == recorded(name)[0].task


def test_a_text_alone_makes_no_task(recording, twin):
    for text in ("Pour the water.", "Open the drawer", "Stack the cubes", "Wipe the table"):
        [group] = read_groups(twin, [replace(episode, task=text) for episode in twin.performed(recording)], "")
        assert group.kind == "unknown", text
    assert (
        read_groups(twin, [replace(episode, task="X") for episode in twin.performed(recording)], "")[0].kind == "carry"
    )


@pytest.mark.parametrize(
    ("text", "verbs"),
    [
        ("Put the cube in the open box", {"carry"}),
        ("Grab it, close the gripper and lift", {"carry"}),
        ("place the red block on the blue block", {"carry"}),
        ("Grasp the knob to open the drawer", {"carry", "joint"}),
        ("Pull the piece out and lay it in the box", {"carry"}),
        ("Lay the rope down", {"carry", "other"}),
        ("open_the_drawer, then put the pen inside", {"joint", "carry"}),
        ("Plie la serviette", set()),
    ],
)
def test_only_a_clauses_own_verb_counts(text, verbs):
    assert Wording.of(text).verbs == verbs


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("drawer", "Move the drawer out", "slide"),
        ("pour", "Transfer the beans into the bowl", "pour"),
        ("fold", "Grab the edge of the towel to fold it", "fold"),
        ("stack", "Place the red block on the blue block", "stack"),
    ],
)
def test_a_verb_of_carrying_hides_no_other_task(name, text, kind):
    assert group_of(name, text).kind == kind


def test_what_has_no_task_file_is_doubted():
    demos, twin = recorded("drawer")
    whole, [step] = twin.performed(demos)[0], group_of("drawer").readings[0].steps
    frames = np.r_[: step.contact.last - 8, step.contact.last - 8 : -1 : -1]
    there_and_back = replace(whole, action=whole.action[frames], state=whole.state[frames])
    assert "there and back" in read_groups(twin, [there_and_back], "Open and close the drawer")[0].doubt

    (demos, twin), taker = recorded("hand-over"), group_of("hand-over").readings[0].steps[1].contact
    assert (
        "before the object is released"
        in read_groups(twin, [twin.performed(demos)[0].cut(0, taker.last - 15)], "X")[0].doubt
    )


def test_overrides_and_carrying_files_take_only_the_demos_that_carry(recording, twin, tmp_path):
    wiping = (replace(episode, task="Wipe the table") for episode in recording.episodes[2:3])
    mixed = replace(recording, episodes=(*recording.episodes[:2], *wiping))
    (tmp_path / "size.toml").write_text("object.size = [0.02, 0.02, 0.02]")
    for file in (tmp_path / "size.toml", EXAMPLES / "stack.toml"):
        scene = TaskFile.read(file).scene(mixed, twin, None)
        assert ([demo.episode for demo in scene.demos], list(scene.skipped), scene.described) == ([0, 1], [2], None)


def test_a_doors_hinge_and_swing_are_recovered():
    draft = draft_of(group_of("door"), recorded("door")[1])
    assert draft.entities["door"]["hinge"] == "left"
    assert draft.entities["door"]["door"][0] == pytest.approx(0.1, abs=0.035)
    assert draft.stages[0]["to"] == pytest.approx(0.7, abs=0.15)


def test_several_steps_in_a_row_become_stages(tmp_path):
    (tmp_path / "task.toml").write_text(
        'version = 2\ntext = "Open the drawer, and put the cube aside."\n'
        "entities.front = { drawer = [0.08, 0.04, 0.014], start = [0.28, -0.07] }\n"
        "entities.cube = { box = [0.024, 0.024, 0.024], start = [0.2, 0.13], yaw = 0.6 }\n"
        'stages = [{ move = "front/handle", joint = "front/joint", to = 0.05 }, { move = "cube", to = [0.24, 0.05] }]'
    )
    demos = record_demos(gt.stand_in(3, tmp_path / "task.toml"), 2, 3)
    twin = ungrounded(demos)
    scene = gt.reconstruct_scene(demos, twin)
    assert [group.kind for group in scene.groups] == ["slide, carry"]
    assert [stage.move for stage in scene.described.stages] == ["drawer/handle", "object"]
    assert any(demo.verified for demo in scene.demos)


def test_a_mixed_dataset_gets_a_task_file_for_each_text_that_can_be_told(cli, refusal, tmp_path):
    odd = 'Open the "drawer" <b>\\ ../..'
    texts = {"drawer": odd, "rope": "Lay the rope.", "stack": "Stack them."}
    episodes = [replace(e, task=text) for name, text in texts.items() for e in recorded(name)[0].episodes[:2]]
    demos = replace(recorded("drawer")[0], episodes=tuple(replace(e, index=k) for k, e in enumerate(episodes)))
    dataset = stored(demos, tmp_path / "demos")
    ungrounded(gt.read(dataset)).save(tmp_path / "twin")
    common = [dataset, "--twin", tmp_path / "twin", "--workers", 1]

    found = cli("reconstruct", *common, "--out", tmp_path / "scene")
    drawer, rope, stack = found["tasks"]
    assert [task["kind"] for task in found["tasks"]] == ["slide", "unknown", "stack"]
    assert (found["episodes"], found["reconstructed"], [row["episode"] for row in found["skipped"]]) == (6, 4, [2, 3])
    assert "rope" in rope["doubt"]
    assert drawer["chosen"] != stack["chosen"]
    assert gt.Scene.load(tmp_path / "scene").summary() == found
    assert description_in((tmp_path / "scene" / drawer["file"]).read_text()).text == odd
    assert "<b>" not in (tmp_path / "scene/preview.html").read_text()

    own = ["--task", tmp_path / "scene" / stack["file"], "--behavior", "human", "--count", 2, "--budget", 6]
    assert {*cli("generate", *common, *own, "--out", tmp_path / "sim")["by_source"]} <= {"4", "5"}
    assert "Cannot tell" in refusal("reconstruct", *common, "--episodes", "2:4")
    assert {"task_unknown", "task_inferred"} <= {row["code"] for row in cli("inspect", dataset)["findings"]}
    assert execute(["inspect", str(dataset)]) == 0


@pytest.mark.parametrize("name", ["push", "rope", "hand-over"])
def test_demos_are_carried_over_to_new_places_within_the_limits(name, tmp_path):
    (demos, twin), file = recorded(name), TaskFile.read(EXAMPLES / f"{name}.toml")
    twin = gt.fit(demos, settings=gt.FitSettings(0)) if name == "rope" else twin  # Stock servos miss so thin a thing.
    scene = file.scene(demos, twin, None)
    task, limits = file.task(twin, scene), gt.Limits(tool_speed=0.25)
    settings = gt.Generation(6, 0.01, budget=6, limits=limits)
    summary = gt.generate(demos, twin, task, gt.Human(demos, twin, scene), tmp_path / "sim", settings, scene=scene)
    assert summary["kept"] >= 3, summary["failures"]
    for episode in twin.episodes_of(gt.read(tmp_path / "sim")):
        assert tool_speeds(twin.robot, episode.state, twin.fps).max() <= 0.25

    tracked = with_objects_of(demos, twin, task.slots, scene)[0].extras[OBJECTS]
    assert np.linalg.norm(tracked[0, -2:]) > 0.08 > 0.035 > np.linalg.norm(tracked[-1, -2:])  # To its goal.


def test_a_pushed_thing_that_is_moved_is_gone_after():
    (demos, twin), file = recorded("push"), TaskFile.read(EXAMPLES / "push.toml")
    scene = file.scene(demos, twin, None)
    generator = Generator(twin, file.task(twin, scene), gt.Human(demos, twin, scene), gt.Generation(recovery=1))
    moved = [one for one in generator.attempt(range(16)) if one.disturbed and one.scenario.disturbance.kind == "move"]
    assert sum(not one.failure for one in moved) > len(moved) / 2 > 0


def test_the_whole_loop_runs_on_a_task_files_stand_in(cli, tmp_path):
    task, out = EXAMPLES / "drawer.toml", tmp_path / "run"
    small = ["--count", 4, "--steps", 20, "--trials", 2, "--workers", 1]
    summary = cli("demo", "--task", task, "--demos", 3, *small, "--out", out)
    assert (summary["reconstruct"]["replay_successes"] > 0, summary["train"]["real_episodes"]) == (True, 3)
    assert summary["evaluate_standin"]["evidence"] == "stand-in"
    assert cli("evaluate", out, "--on", "standin:4", "--task", task, "--trials", 1)["evidence"] == "stand-in"
    alone = cli("train", "--real", out / "dataset", "--sim", out / "sim", "--steps", 5, "--out", tmp_path / "policy")
    assert alone["real_episodes"] == 3


def test_the_stand_in_hides_its_things_from_the_file():
    rigs = [gt.stand_in(seed, EXAMPLES / "rope.toml") for seed in (1, 2)]
    assert rigs[0].task.entities[0].model.nflex == 1
    assert [rig._model.nflex for rig in rigs] == [0, 0]
    assert rigs[0]._model.jnt_stiffness.max() != rigs[1]._model.jnt_stiffness.max()


def test_real_stacking_closing_and_folding_are_told_from_each_other(data):
    demos = gt.read(data / "franka-tabletop").without_cameras()
    twin = ungrounded(demos, robot_of(demos, data / "../models/panda/panda.xml"))
    kinds = [group.kind for group in read_groups(twin, twin.performed(demos), demos.task)]
    assert kinds == ["carry", "carry", "fold", "unknown", "unknown", "lid", "stack"]
