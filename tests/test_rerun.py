"""A finished run stays whole until its rerun is complete."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from released.surface import RUN_SETTINGS

import groundtrip as gt
from groundtrip import progress, storage
from groundtrip.data.formats.lerobot.writer import write_lerobot
from groundtrip.data.units import JointMap
from groundtrip.report import pages
from groundtrip.sim.sensors.objects import FIELDS
from groundtrip.workflows.runs import stages

BRIEF = replace(RUN_SETTINGS, training=replace(RUN_SETTINGS.training, steps=5))


@pytest.fixture(autouse=True)
def short_report(monkeypatch):
    """Drawing the report would take most of these tests' time."""
    monkeypatch.setattr(stages, "animate", lambda *_: None)
    monkeypatch.setattr(pages, "run_report", lambda summary, *_: json.dumps(summary))


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path.as_posix(): path.read_bytes() for path in files}


def rerun(settings=BRIEF, stop_at=None, **reading):
    """The first word of each progress label."""
    words = set()

    def listen(label, *_):
        words.add(label.split()[0])
        if stop_at in words:
            raise KeyboardInterrupt

    with progress.listening(listen):
        gt.run(gt.read("demos", **reading), "run", settings)
    return words


def test_a_refused_rerun_changes_nothing(stored):
    Path("far.toml").write_text("[start]\nregion = [[1.5, 1.5], [1.6, 1.6]]\n")
    before = contents("run")
    with pytest.raises(gt.GroundtripError):
        rerun(replace(RUN_SETTINGS, task=Path("far.toml")))
    assert contents("run") == before


def test_an_interrupted_rerun_leaves_the_run_whole_and_resumes(stored):
    settings, before = replace(BRIEF, generation=gt.Generation(1)), contents("run")
    with pytest.raises(KeyboardInterrupt):
        rerun(settings, stop_at="Evaluating")
    assert {name: content for name, content in contents("run").items() if ".rerun" not in name} == before

    assert rerun(settings) == {"Keeping", "Evaluating", "Writing"}
    after = contents("run")
    assert after.keys() >= {"run/report.html", "run/twin/robot.xml", "run/policy_real_only/weights.safetensors"}
    assert not any(".rerun" in name or b".rerun" in content for name, content in after.items())
    assert (len(gt.read("run/sim").episodes), gt.ChunkPolicy.load("run").record["steps"]) == (1, 5)
    assert rerun(settings) == {"Keeping", "Writing"}


def test_a_rerun_that_is_killed_while_it_moves_in_is_completed(stored, monkeypatch):
    rename = Path.rename

    def die_at_the_second_policy(source, target):
        if Path(target) == Path("run/policy_real_only"):
            raise KeyboardInterrupt
        return rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", die_at_the_second_policy)
        rerun()
    assert rerun() == {"Keeping", "Writing"}
    assert gt.ChunkPolicy.load("run/policy_real_only").record["steps"] == 5


def test_a_file_managers_files_are_no_change(stored):
    for name in ("twin/Thumbs.db", "sim/meta/._info.json", "policy/desktop.ini"):
        (stored / "run" / name).write_bytes(b"clutter")
    assert rerun(RUN_SETTINGS) == {"Keeping", "Writing"}


@pytest.mark.parametrize("opened_since", [False, True])
def test_another_recording_at_the_same_path_is_refused(stored, opened_since):
    manifest = json.loads(Path("run", storage.MANIFEST).read_text())
    manifest["source"]["name"] = str(stored.resolve() / "demos")
    Path("run", storage.MANIFEST).write_text(json.dumps(manifest))
    if opened_since:
        rerun(RUN_SETTINGS)
    demos, before = gt.read("demos"), contents("run")
    shutil.rmtree("demos")
    write_lerobot(Path("demos"), [episode.cut(1, len(episode)) for episode in demos.episodes], demos, {})
    with pytest.raises(gt.GroundtripError, match="another recording"):
        rerun(RUN_SETTINGS)
    assert contents("run") == before


def test_other_episodes_of_the_same_recording_are_fitted_anew(stored):
    with pytest.raises(KeyboardInterrupt):
        rerun(RUN_SETTINGS, stop_at="Fitting", episodes="0:2")


def test_the_stages_after_the_fit_convert_each_recording_once(stored, monkeypatch):
    rerun(RUN_SETTINGS)
    converted, episodes = [], JointMap.episodes

    def count(joint_map, recording):
        converted.append(recording.origin)
        return episodes(joint_map, recording)

    monkeypatch.setattr(JointMap, "episodes", count)
    shutil.rmtree("run/scene")
    assert "Replaying" in rerun()
    assert converted == ["stand-in", "twin"]


def test_a_run_is_refused_in_the_words_of_inspect(stored):
    demos = gt.read("demos")
    reaching = replace(demos, episodes=tuple(episode.cut(0, 40) for episode in demos.episodes))
    with pytest.raises(gt.GroundtripError) as refusal:
        gt.run(reaching, "out")
    assert str(refusal.value) in [finding["message"] for finding in gt.inspect(reaching)["findings"]]
    assert not Path("out").exists()


def test_training_takes_the_items_from_the_scene(stored):
    demos, twin, scene = gt.read("demos"), gt.Twin.load("run"), gt.Scene.load("run/scene")

    def mean_input(shift):
        moved = tuple(
            replace(demo, carries=(replace(carry, item=replace(carry.item, goal=carry.item.goal + shift)),))
            for demo in scene.demos
            for carry in demo.carries
        )
        policy = gt.train(demos, (), BRIEF.training, twin=twin, scene=replace(scene, demos=moved))
        return policy.network.mean[2 * len(demos.names) + FIELDS.index("goal_x")].item()

    assert mean_input([0.02, 0, 0]) - mean_input(0) == pytest.approx(0.02, abs=1e-4)
