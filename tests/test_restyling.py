"""Restyling by flow and by diffusers' pipelines, and the check that it moves nothing."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pipelines import tiny_pipeline

import groundtrip as gt
from groundtrip.behavior.restyling import drift, restyled
from groundtrip.data.formats.video import read_frames
from groundtrip.policy.flow_restyle import FlowRestyler
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.views import View


@pytest.fixture
def clip():
    """A gray scene with an arm and an item that drift to the right, and its labels and depths."""
    labels = np.zeros((12, 36, 52), np.uint8)
    for frame, own in enumerate(labels):
        own[4:14, 8 + frame : 16 + frame], own[22:29, 20 + frame : 27 + frame] = 1, 2
    return np.array([(120, 120, 120), (60, 150, 60), (200, 90, 40)], np.uint8)[labels], labels, 0.3 * (labels > 0)


class Careless:
    def __init__(self, change):
        self.guided = lambda pictures, *_: change(pictures.copy())


def test_the_flow_learns_a_look_and_keeps_still_things_still(clip):
    pictures, labels, depths = clip
    real = pictures + np.array([(25, 0, 0), (0, 30, 10), (0, 0, 30)], np.uint8)[labels]
    restyler = FlowRestyler([(pictures[:8], labels[:8], depths[:8], real[:8])], 0, steps=120)
    result = restyled(pictures, labels, restyler, depths)
    assert np.abs(result[8:] - real[8:].astype(float)).mean() < np.abs(pictures - real.astype(float)).mean() / 3
    assert drift(pictures, result, labels, "item") < 0.5
    still = restyler.guided(*(part[[0] * 5] for part in clip))
    assert np.abs(np.diff(still.astype(int), axis=0)).max() <= 1


def test_what_moves_the_arm_is_dropped_and_what_moves_or_erases_an_item_is_undone(clip):
    pictures, labels, depths = clip

    def shifted(rows):
        return lambda frames: np.concatenate([frames[:, : rows[0]], np.roll(frames[:, rows[0] :], rows[1], 2)], 1) + 9

    assert np.array_equal(restyled(pictures, labels, Careless(shifted((0, 3))), depths), pictures)
    assert np.array_equal(restyled(pictures, labels, Careless(shifted((18, 1))), depths), shifted((18, 1))(pictures))
    for change in (shifted((18, 3)), lambda frames: np.where(labels[..., None] == 2, 120, frames) + np.uint8(9)):
        result = restyled(pictures, labels, Careless(change), depths)
        assert np.array_equal(result[labels == 2], pictures[labels == 2]) and result[0, 0, 0, 0] == 129


def test_one_erased_item_of_two_is_noticed_on_a_patterned_table():
    table, labels = (
        np.random.default_rng(0).integers(90, 150, (1, 60, 80, 3), np.uint8),
        np.zeros((1, 60, 80), np.uint8),
    )
    labels[0, 10:18, 10:18] = labels[0, 40:48, 60:68] = 2
    both = np.where(labels[..., None] == 2, np.uint8([200, 60, 40]), table)
    assert drift(both, both, labels, "item") == 0
    assert drift(both, np.concatenate([both[:, :30], table[:, 30:]], axis=1), labels, "item") > 2


@pytest.mark.parametrize("video", [False, True])
def test_a_diffusers_pipeline_restyles_repeatably_and_its_noise_is_dropped(clip, tmp_path, video):
    pictures, labels, depths = (part[:5] for part in clip)
    restyler = gt.DiffusersRestyler(tiny_pipeline(tmp_path, video), steps=4, width=32, frames=4)
    result = restyler(pictures)
    assert result.shape == pictures.shape and np.abs(result - pictures.astype(float)).mean() > 5
    assert np.array_equal(result, restyler(pictures))
    assert np.array_equal(restyled(pictures, labels, restyler, depths), pictures)  # Random weights erase the arm.


def test_generate_takes_a_pipeline_by_name(cli, refusal, monkeypatch, tmp_path):
    camera = Camera.looking(np.array([0.5, -0.3, 0.4]), np.array([0.2, 0, 0]), 90, (96, 72))
    replace(gt.stock_twin(), views=(View("observation.images.front", camera, (0,)),)).save(tmp_path / "twin")
    task = "object.size = [0.025, 0.025, 0.025]\nstart.region = [[0.2, 0.05], [0.22, 0.07]]\n"
    (tmp_path / "task.toml").write_text(task + "goal.region = [[0.2, -0.07], [0.22, -0.05]]\n")
    flags = ["--twin", tmp_path / "twin", "--task", tmp_path / "task.toml", "--count", 1, "--out", tmp_path / "sim"]
    (tmp_path / "empty").mkdir()
    assert "Cannot load" in refusal("generate", *flags, "--restyler", f"diffusers:{tmp_path / 'empty'}")
    assert "this twin has none" in refusal("generate", *flags, "--roam", 0.1)

    monkeypatch.setattr(gt.DiffusersRestyler, "__call__", lambda _, pictures: pictures // 2)
    cli("generate", *flags, "--restyler", f"diffusers:{tiny_pipeline(tmp_path / 'model', False)}")
    assert read_frames(gt.read(tmp_path / "sim").episodes[0], "observation.images.front", wanted=[0]).max() < 140
    assert json.loads((tmp_path / "sim/groundtrip.json").read_text())["videos"]["restyler"].startswith("diffusers:")
