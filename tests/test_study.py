from dataclasses import replace

import numpy as np
import pytest

import groundtrip as gt
from groundtrip.workflows.study import lab, results

TINY = """
training_seeds = 1
real_demos = 5
sim_demos = 4
trials = 2
steps = 6
extras = []
conditions = ["real_only", "ungrounded"]
"""


def test_a_study_keeps_its_cells(cli, tmp_path):
    (file := tmp_path / "study.toml").write_text(TINY)
    first = cli("study", file, "--out", tmp_path / "out", "--workers", "1")
    assert [score["trials"] for score in first["conditions"].values()] == [2, 2]
    assert len(first["worlds"]["0"]["shares"]["ungrounded"]["tried"]) == 3
    assert "a different, real robot" in (tmp_path / "out/report.html").read_text()
    kept, lost = (tmp_path / "out").glob("*/cell-*")
    made = kept.stat().st_mtime_ns
    lost.unlink()
    assert cli("study", file, "--out", tmp_path / "out", "--workers", "1") == first
    assert kept.stat().st_mtime_ns == made


def test_a_grounded_cell_has_a_fitted_twin_and_a_hopeless_cell_is_left_out(stored, monkeypatch):
    generate = lab.generate_demos

    def hopeless_for_the_grounded_planner(recording, twin, *arguments):
        if twin.measured.servos_fitted and "planner" in arguments:
            raise gt.GroundtripError("No attempt succeeded.")
        return generate(recording, twin, *arguments)

    monkeypatch.setattr(lab, "generate_demos", hopeless_for_the_grounded_planner)
    settings = replace(gt.Study().with_file(stored / "study.toml"), conditions=("ungrounded", "world", "both"))
    of_the_first_release = set(stored.glob("study/world-0/*"))
    summary = gt.study("study", settings)
    assert list(summary["conditions"]) == ["ungrounded", "both"]
    assert summary["left_out"] == [
        {"part": "conditions", "name": "world", "reason": "In world 0: No attempt succeeded."}
    ]
    assert "No attempt succeeded" in (stored / "study/report.html").read_text()
    assert summary["worlds"]["0"]["generated"]["both"]["kept"] == 2
    assert summary["worlds"]["0"]["generated"]["ungrounded"]["kept"] == 2

    made = [folder for folder in stored.glob("study/world-0/*") if folder not in of_the_first_release]
    [demos] = [gt.read(folder) for folder in made if folder.match("real-*")]
    twins = [gt.Twin.load(folder / "twin") for folder in made if folder.match("twin-*")]
    errors = {
        twin.measured.servos_fitted: gt.replay(demos.only_episodes([0]), twin).summary()["rmse_deg"] for twin in twins
    }
    assert errors[True] < errors[False] / 3


def test_effects_are_paired_contrasts():
    def cell(wins):
        return [[{"successes": np.arange(100) < wins, "slices": ["nominal", "faster belt"] * 50}]]

    found = results.effects({"ungrounded": cell(20), "behavior": cell(30), "world": cell(60), "both": cell(90)})
    assert [effect["all"]["mean"] for effect in found.values()] == pytest.approx([0.5, 0.2, 0.2])
    assert all(effect["all"]["low"] < effect["all"]["mean"] < effect["all"]["high"] for effect in found.values())


@pytest.mark.parametrize(
    "text", ["trials = 0", "[sweep]\nwidth = 2", "colour = 1", "trials =", "sweep = 1", "[sweep]\nx = [1]", ""]
)
def test_a_bad_study_file_gets_one_message(refusal, tmp_path, text):
    (tmp_path / "study.toml").write_text(text)
    assert "study.toml" in refusal("study", tmp_path / "study.toml", "--out", tmp_path / "out")
