"""What earlier releases promised. Release 0.1.0 made stored/1 on the stand-in: never make it again."""

import csv
import json

import numpy as np
import pytest
from released import surface
from released.surface import RUN_SETTINGS, STORED
from safetensors.numpy import load_file

import groundtrip as gt
from groundtrip import progress
from groundtrip.data.formats.poses import read_poses
from groundtrip.workflows.study import lab


def contents(folder, pattern):
    return {path: path.read_bytes() for path in folder.glob(pattern) if path.is_file()}


def test_no_public_name_or_argument_is_lost():
    assert sorted(surface.promised("python") - surface.python_names()) == []


def test_no_command_or_flag_is_lost():
    assert sorted(surface.promised("flags") - surface.flags()) == []


def test_every_command_takes_stored_work_and_keeps_its_json_keys(tmp_path):
    assert sorted(surface.promised("json") - surface.json_keys(tmp_path)) == []


def test_a_stored_run_resumes_without_redoing_a_stage(stored):
    before, labels = contents(stored / "run", "*/**/*"), set()
    with progress.listening(lambda label, *_: labels.add(label)):
        summary = gt.run(gt.read("demos"), "run", RUN_SETTINGS)
    assert summary == json.loads((STORED / "run/summary.json").read_text())
    assert labels >= {f"Keeping the finished stage {name}" for name in summary}
    assert contents(stored / "run", "*/**/*") == before


def test_a_stored_session_goes_on_from_its_third_trial(cli, stored):
    before = contents(stored, "session/trials-session/trial-*/*")
    policies = ["run/policy", "run/policy_real_only"]
    summary = cli("evaluate", *policies, "--on", "session/robot.toml", "--trials", 2, "--out", "session/trials.csv")
    old_rows, rows = (
        list(csv.DictReader((root / "session/trials.csv").read_text().splitlines())) for root in (STORED, stored)
    )
    assert (len(old_rows), len(rows)) == (2, 4)
    assert all(old_row.items() <= row.items() for old_row, row in zip(old_rows, rows, strict=False))
    assert before.items() <= contents(stored, "session/trials-session/trial-*/*").items()
    assert len(gt.read(summary["rollouts"]["policy"]).episodes) == 2


def test_a_stored_study_keeps_its_cells(cli, stored, monkeypatch):
    monkeypatch.setattr(lab, "REVISION", 1)  # A later revision would rightly run them again.
    before = contents(stored / "study", "world-0/**/*")
    summary = cli("study", "study.toml", "--out", "study", "--workers", 1)
    assert contents(stored / "study", "world-0/**/*") == before
    old_summary = json.loads((STORED / "study/summary.json").read_text())
    assert summary["conditions"]["ungrounded"]["failures"] == old_summary["conditions"]["ungrounded"]["failures"]


def test_a_stored_object_predicts_its_tosses():
    twin = gt.ObjectTwin.load(STORED / "object")
    assert twin.score(read_poses(STORED / "tosses.csv"))["position_percent"] < 5  # The stock model's is 74.
    assert twin.record["parameters"][0]["value"] == pytest.approx(0.176, abs=0.001)


def test_a_stored_camera_twin_keeps_its_camera():
    [view] = gt.Twin.load(STORED / "camera_twin").views
    [written] = json.loads((STORED / "camera_twin/groundtrip.json").read_text())["views"]
    assert view.camera.position.tolist() == written["camera"]["position"]
    assert np.linalg.norm(view.camera.position - gt.stand_in(3).camera.truth.position) < 0.05
    assert view.backdrop.shape[2] == 3


@pytest.mark.parametrize("name", ["policy", "run/policy", "camera_policy"])
def test_a_stored_policy_gives_the_same_commands(name):
    pinned, policy = load_file(STORED / "commands.safetensors"), gt.ChunkPolicy.load(STORED / name)
    policy.reset([])
    commands = policy.act({channel: pinned[channel] for channel in policy.needs})
    assert commands == pytest.approx(pinned[f"commands of {name}"], abs=1e-5)
