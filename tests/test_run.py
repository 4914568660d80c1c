import csv
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from filelock import FileLock

import groundtrip as gt
from groundtrip import progress
from groundtrip.cli import execute

SMALL = ["--count", "12", "--steps", "30", "--trials", "4", "--episodes", "0:4"]
ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def finished(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    source = shutil.copytree(dataset, folder / "<b>set & 'co")
    assert execute(["run", str(source), "--out", str(folder / "out"), *SMALL]) == 0
    return folder / "out"


def test_a_run_holds_every_stage(finished, recording):
    summary = json.loads((finished / "summary.json").read_text())
    assert list(summary) == ["inspect", "fit", "reconstruct", "generate", "train", "evaluate"]
    assert summary["fit"]["rmse_deg"]["twin"] < summary["fit"]["rmse_deg"]["stock"] / 3
    assert set(summary["evaluate"]["policies"]["real_only"]["slices"]) == {"inside", "outside"}
    sim = gt.read(finished / "sim")
    assert (len(sim.episodes), sim.names, sim.fps, sim.units) == (12, recording.names, 30, "degrees")
    assert {episode.source for episode in sim.episodes} <= {0, 1, 2, 3}


def test_the_report_is_offline_and_keeps_text_as_text(finished):
    page = (finished / "report.html").read_text()
    assert page.count('src="') == page.count('src="data:image/') == 3
    assert "<b>set" not in page
    assert "&lt;b&gt;set &amp;" in page


def test_a_killed_run_resumes_to_the_same_result(cli, dataset, finished, tmp_path):
    labels, words = [], ["run", str(dataset), "--out", str(tmp_path), *SMALL]
    code = f"""
import os, groundtrip.cli, groundtrip.progress
def kill(label, done, total):
    if (label, done) == ("Generating demos", 5):
        os.kill(os.getpid(), 9)
with groundtrip.progress.listening(kill):
    groundtrip.cli.execute({words})
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == -9
    assert not (tmp_path / "sim").exists()
    with progress.listening(lambda label, *_: labels.append(label)):
        cli("run", dataset, "--out", tmp_path, *SMALL, "--workers", "1")
    assert not any(label.startswith(("Fitting", "Replaying")) for label in labels)
    for name in ("policy/weights.safetensors", "trials.csv"):
        assert (tmp_path / name).read_bytes() == (finished / name).read_bytes()


def test_a_changed_setting_redoes_only_later_stages(cli, dataset, finished, tmp_path):
    out, labels = shutil.copytree(finished, tmp_path / "out"), set()
    with progress.listening(lambda label, *_: labels.add(label.split()[0])):
        assert cli("run", dataset, "--out", out, *SMALL, "--real-share", "0.5")["train"]["real_share"] == 0.5
    assert labels == {"Keeping", "Training", "Evaluating", "Writing"}


def test_two_runs_never_share_a_folder(refusal, dataset, finished):
    with FileLock(finished / ".lock"):
        assert "Another run" in refusal("run", dataset, "--out", finished)


def test_the_stages_work_as_commands(cli, dataset, finished, tmp_path):
    real = ["--real", dataset, "--steps", "5"]
    assert (
        cli("train", *real, "--sim", finished / "sim", "--real-share", "0.25", "--out", tmp_path / "=a")["real_share"]
        == 0.25
    )
    assert cli("train", *real, "--out", tmp_path / "b")["real_share"] == 1
    for rig, evidence in ((finished, "twin"), ("standin:3", "stand-in")):
        found = cli(
            "evaluate", tmp_path / "=a", tmp_path / "b", "--on", rig, "--trials", "2", "--out", tmp_path / "t.csv"
        )
        rows = list(csv.DictReader((tmp_path / "t.csv").open()))
        assert [row["policy"] for row in rows] == ["'=a", "'=a", "b", "b"]
        assert found["evidence"] == gt.read(found["rollouts"]["b"]).origin == evidence


def test_demo_learns_the_stand_ins_task(cli, tmp_path):
    summary = cli("demo", "--out", tmp_path, "--demos", "8", "--count", "150", "--steps", "800", "--trials", "60")
    scores = summary["evaluate_standin"]["policies"]
    assert scores["co_trained"]["successes"] > max(
        scores["real_only"]["successes"], 0.4 * scores["co_trained"]["trials"]
    )
    assert "Nothing here is about a real arm" in (tmp_path / "report.html").read_text()


def test_inspect_and_fit_never_import_torch(dataset, tmp_path):
    commands = [["inspect", str(dataset)], ["fit", str(dataset), "--episodes", "0:2", "--out", str(tmp_path)]]
    code = f"import sys, groundtrip.cli as c; sys.exit(any(map(c.execute, {commands})) or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    [wheel] = tmp_path.glob("*.whl")
    files = {
        p.relative_to(ROOT / "src").as_posix() for p in (ROOT / "src").rglob("*.*") if "__pycache__" not in p.parts
    }
    assert files <= set(zipfile.ZipFile(wheel).namelist())


@pytest.mark.parametrize(
    "flags",
    ["--count 0", "--spread 3", "--real-share 2", "--seed -1", "--episodes 90:99", "--arm left", "--fps 0", "--nope"],
)
def test_a_bad_flag_gets_one_message(refusal, dataset, tmp_path, flags):
    assert flags.split()[0] in refusal("run", dataset, "--out", tmp_path / "out", *flags.split())


def test_the_manuals_python_example_runs(dataset, tmp_path, monkeypatch, capsys):
    shutil.copytree(dataset, tmp_path / "my-dataset")
    monkeypatch.chdir(tmp_path)
    exec((ROOT / "docs/commands.md").read_text().split("```python")[1].split("```")[0], {})
    assert "'trials': 4" in capsys.readouterr().out


def test_a_changed_output_is_neither_reported_nor_replaced(cli, refusal, dataset, finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / "out")
    (out / "policy" / "weights.safetensors").write_bytes(b"mine")
    assert "policy has changed" in refusal("run", dataset, "--out", out, *SMALL)
    assert (out / "report.html").exists()
    shutil.rmtree(out / "policy")
    cli("run", dataset, "--out", out, *SMALL)
    assert (out / "trials.csv").read_bytes() == (finished / "trials.csv").read_bytes()


def test_a_run_of_other_data_is_not_replaced(refusal, finished):
    assert "holds a run of" in refusal("demo", "--out", finished)
    assert (finished / "report.html").exists()
