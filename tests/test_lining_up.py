"""Watching a robot's cameras without touching its motors."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from fake_arm import HOME, Arm

import groundtrip as gt
from groundtrip.adapters.onlooker import watched
from groundtrip.adapters.wiring import Wiring
from groundtrip.standin.camera import NAME
from groundtrip.world.cameras.misalignment import misalignment


@pytest.fixture(scope="module")
def picture():
    rig = gt.stand_in(3)
    rig.reset([rig.task.draw(np.random.default_rng(0), 0)])
    return next(rig.footage(0, [0]))


def test_a_bump_is_measured_though_part_of_the_scene_has_changed(picture):
    warp = cv2.getRotationMatrix2D((160, 120), -2, 1) + np.array([[0, 0, 9], [0, 0, -4]])
    bumped = cv2.warpAffine(picture, warp, (320, 240), borderMode=cv2.BORDER_REFLECT)
    bumped[:80, :100] = picture[-80:, -100:]
    found = misalignment(bumped, picture)
    assert [found.right, found.down, found.clockwise_deg] == pytest.approx([9, -4, 2], abs=0.5)
    assert misalignment(picture, picture).pixels < 0.1
    assert misalignment(np.zeros_like(picture), picture) is None


@pytest.mark.parametrize("powered", [True, False])
def test_watching_neither_commands_nor_powers_nor_releases_the_arm(powered, picture, twin):
    arm, calls = Arm(picture=picture), []
    arm.bus.torque = powered
    camera = SimpleNamespace(connect=lambda: calls.append("on"), disconnect=lambda: calls.append("off"))
    camera.read_latest = lambda: picture
    arm.cameras = {"front": camera}
    with watched(arm, Wiring.of(arm, twin)) as look:
        glimpse = look()
    assert (glimpse.pictures[NAME] == picture).all()
    assert twin.joint_map.to_robot(glimpse.angles) == pytest.approx(list(HOME.values()), abs=0.1)
    assert (arm.bus.writes, arm.bus.torque, arm.bus.is_connected, calls) == ([], powered, False, ["on", "off"])
