from dataclasses import replace

import numpy as np
import pytest

import groundtrip as gt
from groundtrip.arrays import about_z
from groundtrip.reconstruct.replay import demo_job, replay_all
from groundtrip.standin.recorder import record_demos
from groundtrip.standin.rig import CUBE
from groundtrip.world.fit import ungrounded


def replays(twin, recording, scene, change):
    episodes = twin.episodes_of(recording)
    jobs = [change(*demo_job(twin, episodes[demo.episode], demo)) for demo in scene.demos]
    return replay_all(twin, jobs, None, "")


def test_finds_the_stand_ins_cube(scene):
    found = scene.summary()
    assert found["reconstructed"] == found["replay_successes"] == 8
    assert found["object_width_m"] == pytest.approx(CUBE, abs=0.004)


def test_finds_a_high_and_a_low_table(recording):
    truths = [gt.stand_in(seed).task.table for seed in (3, 7)]
    assert truths[0] - truths[1] > 0.012
    tables = [ungrounded(demos).table for demos in (recording, record_demos(gt.stand_in(7), 8))]
    assert tables == pytest.approx(truths, abs=0.008)
    assert tables[0] - tables[1] == pytest.approx(truths[0] - truths[1], abs=0.004)


@pytest.mark.parametrize("heading", np.radians([0, 90, 180, 270]))
def test_replay_fails_with_the_object_moved_3_cm(twin, recording, scene, heading):
    def moved(scenario, commands):
        [item] = scenario.items
        shift = about_z(item.yaw + heading) @ [0.03, 0, 0]
        return replace(scenario, items=(replace(item, position=item.position + shift),)), commands

    assert not any(outcome.success for outcome in replays(twin, recording, scene, moved))


def test_replay_fails_with_the_gripper_held_open(twin, recording, scene):
    def held_open(scenario, commands):
        return scenario, np.column_stack([commands[:, :5], np.full(len(commands), commands[:, 5].max())])

    assert {outcome.failure for outcome in replays(twin, recording, scene, held_open)} == {"not lifted"}


def test_grasps_hold_by_friction_alone(twin, recording, scene, monkeypatch):
    slippery = replace(twin.nominal, friction=1e-4, mass=0.3)
    monkeypatch.setattr(gt.Twin, "nominal", slippery)
    assert not any(outcome.success for outcome in replays(twin, recording, scene, lambda *job: job))


def test_a_scene_is_stored_with_its_preview(cli, refusal, dataset, twin_folder, tmp_path):
    found = cli("reconstruct", dataset, "--twin", twin_folder, "--episodes", "0:3", "--out", tmp_path / "scene")
    assert gt.Scene.load(tmp_path / "scene").summary() == found
    assert "data:image/webp" in (tmp_path / "scene" / "preview.html").read_text()
    other = ["--episodes", "4:8", "--scene", tmp_path / "scene", "--out", tmp_path / "sim"]
    assert "another dataset" in refusal("generate", dataset, "--twin", twin_folder, *other)


@pytest.mark.parametrize(
    ("name", "arm", "reconstructed", "replayed"),
    [("so101-chess", "both", 8, 7), ("so101-chess-messy", "both", 6, 6), ("so101-desk", "left", 7, 6)],
)
def test_real_demos_replay(data, name, arm, reconstructed, replayed):
    recording = gt.read(data / name, arm=arm, episodes="4:12")
    found = gt.reconstruct_scene(recording, gt.fit(recording, settings=gt.FitSettings(hold_out=0))).summary()
    assert found["reconstructed"] >= reconstructed
    assert found["replay_successes"] >= replayed
    assert len(found["skipped"]) == found["episodes"] - found["reconstructed"]
    if name == "so101-chess-messy":
        assert {"episode": 11, "reason": "the arm is idle"} in found["skipped"]
