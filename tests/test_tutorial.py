"""The way round the loop, as the tutorial tells it, on the conveyor stand-in."""

import json
import re
import runpy
import shutil

import numpy as np
import pytest
from tutorial import PAGES, ROOT, commands_in, follow

import groundtrip as gt
from groundtrip import storage
from groundtrip.cli import app
from groundtrip.cli.output import time_left
from groundtrip.standin.belt import draw_belt

TINY = ["--count", 3, "--budget", 8, "--steps", 5, "--trials", 1]


def test_every_command_in_the_manual_parses():
    commands = [words for page in PAGES for words in commands_in(page)]
    assert len({app.parse_args(words, exit_on_error=False)[0] for words in commands}) > 8


def test_the_reference_is_up_to_date():
    written = runpy.run_path(str(ROOT / "docs/reference.py"))["reference"]()
    assert written == (ROOT / "docs/reference.md").read_text(), "Run python docs/reference.py"


def test_every_link_in_the_manual_leads_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                page,
                anchor,
            )


def test_the_guide_to_a_task_of_ones_own(dataset, twin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("groundtrip.workflows.runs.run.fit", lambda *_, **__: twin)
    shutil.copytree(dataset, "my-dataset")
    [task] = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/guides/own-task.md").read_text(), re.S)
    (tmp_path / "stack.toml").write_text(task)
    follow("guides/own-task.md", {"generate": ["--budget", 8], "run": TINY})
    assert gt.read("sim").task == gt.read("out/sim").task == "Put the yellow cube on the green one."


def test_the_guide_to_another_robot(data, tmp_path, monkeypatch):
    shutil.copytree(data / "../models/panda", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    [model] = tmp_path.glob("*.xml")
    model.rename("arm.xml")
    (tmp_path / "my-dataset").symlink_to(data / "franka-tabletop")
    some = ["--episodes", "0:2", "--no-cameras"]
    follow("guides/another-robot.md", {"inspect": some, "fit": some, "run": [*some, *TINY]})
    assert len(gt.Twin.load("twin").robot.joints) == 8
    assert gt.Scene.load("out/scene").summary()["replay_successes"] == 2


def test_a_log_tells_the_time_left():
    assert time_left((100, 0.0), (130, 0.25)) == ", about 2 min left"
    assert time_left((100, 0.25), (130, 0.75)) == ", about 15 s left"
    assert time_left((100, 0.0), (100, 0.0)) == time_left((100, 0.0), (500, 1.0)) == ""


def test_the_fit_finds_the_belt_and_the_tracker(fitted):
    belt = draw_belt(1)
    assert np.linalg.norm(fitted.belt.velocity) == pytest.approx(belt.speed, rel=0.04)
    assert fitted.sensor.latency == pytest.approx(belt.latency, abs=0.02)
    assert fitted.sensor.noise == pytest.approx(belt.noise, rel=0.2)


def test_a_round_keeps_the_one_before_and_says_what_went_in(lab, refusal):
    first, second = (json.loads((lab / name / "summary.json").read_text()) for name in ("out", "round2"))
    assert set(second["evaluate"]["policies"]) == {"before", "after"}
    assert not {"timing", "dynamics"} & set(second["diagnose"]["causes"])
    assert first["fit"]["held_out_episodes"] == [5]
    assert 5 not in gt.ChunkPolicy.load(lab / "out").record["saw"]["real"]["episodes"]
    stages = storage.read_json(lab / "out" / storage.MANIFEST)["stages"].values()
    assert all(storage.digest(lab / "out" / name) == digest for s in stages for name, digest in s["outputs"].items())
    assert "trials-rollouts" in (lab / "round2/report.html").read_text()
    rollouts = ["--rollouts", lab / "trials-rollouts/policy"]
    assert "another run" in refusal(
        "improve", lab / "out", *rollouts, "--out", shutil.copytree(lab / "out", lab / "copy")
    )


def test_a_leak_is_refused(lab, refusal, tmp_path):
    real, out = lab / "my-dataset", ["--out", tmp_path / "x"]
    assert "holds out" in refusal("generate", real, "--twin", lab / "out", *out)
    assert "would leak" in refusal(
        "train", "--real", real, "--episodes", "0:5", "--hold-out", "episode=0", "--sim", lab / "out/sim", *out
    )
    assert "holds out" in refusal("mix", real, lab / "out/sim", "--real-share", "0.5", *out)


def test_excite_plays_on_a_robot_and_fit_reads_the_log(cli, lab, tmp_path):
    flags = ["--twin", lab / "out", "--episodes", "0:2", "--seconds", "2", "--on", lab / "robot.toml"]
    assert cli("excite", lab / "my-dataset", *flags, "--out", tmp_path / "log.csv")["played"]
    assert 0.02 < gt.replay(gt.read(tmp_path / "log.csv"), gt.Twin.load(lab / "out")).summary()["rmse_deg"] < 1.5
