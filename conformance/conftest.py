"""Groundtrip beside the real lerobot and openpi-client. `conformance/run` sets up their environments."""

import os
from dataclasses import replace

os.environ["HF_HUB_OFFLINE"] = "1"

import pytest

import groundtrip as gt
from groundtrip.behavior.videos import Videos
from groundtrip.data.formats.lerobot import layouts as lerobot_layouts
from groundtrip.sim.render.views import View
from groundtrip.standin.camera import NAME
from groundtrip.standin.recorder import record_dataset


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    """Three filmed stand-in demos, four generated ones, and their mix. Files roll over after three episodes."""
    root = tmp_path_factory.mktemp("work")
    rig = gt.conveyor_stand_in(0)
    lerobot_layouts.EPISODES_PER_FILE = 3
    record_dataset(rig, 3, 0, root / "real", with_camera=True)
    settings = gt.RunSettings(
        gt.FitSettings(hold_out=0),
        generation=gt.Generation(4),
        training=gt.Training(steps=50),
        evaluation=gt.Evaluation(2),
    )
    real = gt.read(root / "real")
    gt.run(real.without_cameras(), root / "run", settings)
    twin, scene = gt.Twin.load(root / "run"), gt.Scene.load(root / "run/scene")
    twin = replace(twin, views=(View(NAME, rig.measured_camera(), (0,)),))
    for name, codec in (("sim", "h264"), ("av1", "av1")):
        behavior = gt.Human(real, twin, scene)
        gt.generate(real, twin, scene.task(twin), behavior, root / name, gt.Generation(4), videos=Videos(codec))
    real = replace(real, episodes=(replace(real.episodes[0], task="Another task"), *real.episodes[1:]))
    for name, version in (("mixed", "v3.0"), ("old", "v2.1")):
        gt.mix(real, gt.read(root / "sim"), root / name, 0.6, version)
    return root
