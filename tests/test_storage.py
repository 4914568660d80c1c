import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import groundtrip as gt
from groundtrip import storage


def test_a_failed_write_leaves_the_old_output(tmp_path):
    with storage.new_folder(tmp_path / "out", "twin") as (staged, _):
        (staged / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), storage.new_folder(tmp_path / "out", "twin") as (staged, _):
        (staged / "a").write_text("new")
        raise KeyboardInterrupt
    assert (tmp_path / "out" / "a").read_text() == "old"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("command", ["run", "fit"])
def test_a_strangers_folder_is_never_overwritten(refusal, dataset, tmp_path, command):
    (tmp_path / "thesis.tex").write_text("mine")
    assert "is not a Groundtrip" in refusal(command, dataset, "--out", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_file_added_to_our_folder_is_kept(twin, tmp_path):
    twin.save(tmp_path / "twin")
    (tmp_path / "twin" / "notes.txt").write_text("mine")
    with pytest.raises(gt.GroundtripError, match=r"notes\.txt"):
        twin.save(tmp_path / "twin")


def test_an_output_inside_the_input_is_refused(refusal, dataset):
    assert "would change the input" in refusal("fit", dataset, "--out", dataset / "twin")


def test_a_twin_opens_as_it_was_saved(twin, twin_folder):
    again = gt.Twin.load(twin_folder)
    assert np.array_equal(again.draw(5).servos, twin.draw(5).servos)
    assert np.array_equal(again.joint_map.zero, twin.joint_map.zero)
    assert (again.table, again.record) == (twin.table, twin.record)


def test_a_newer_or_damaged_twin_is_refused(twin_folder, tmp_path):
    copy = shutil.copytree(twin_folder, tmp_path / "twin")
    (copy / "worlds.safetensors").write_bytes(b"")
    with pytest.raises(gt.GroundtripError, match="damaged"):
        gt.Twin.load(copy)
    (copy / storage.MANIFEST).write_text(json.dumps({"format": "twin", "format_version": 99}))
    with pytest.raises(gt.GroundtripError, match="Upgrade"):
        gt.Twin.load(copy)


def test_work_stored_in_format_1_still_opens_and_runs():
    """The folders in stored/1 were made on the stand-in. Never make them again: add a folder for each new format."""
    stored = Path(__file__).parent / "stored" / "1"
    twin, scene = gt.Twin.load(stored / "dataset/meta/twin"), gt.Scene.load(stored / "scene")
    found = gt.replay(gt.read(stored / "dataset"), twin).summary()
    assert found["rmse_deg"] < 0.3
    assert scene.summary()["replay_successes"] == 2
    task, policies = scene.task(twin), {"old": gt.ChunkPolicy.load(stored / "policy")}
    trials = gt.evaluate_policies(policies, lambda: gt.TwinRig(twin, task), task, gt.Evaluation(1))
    assert trials.summary()["policies"]["old"]["failures"] == {"not lifted": 1}


def test_a_stored_conveyor_twin_keeps_its_belt_and_tracker():
    twin = gt.Twin.load(Path(__file__).parent / "stored" / "1" / "conveyor")
    assert (np.linalg.norm(twin.belt.velocity), twin.sensor.latency) == pytest.approx((0.039, 0.046), abs=0.005)
