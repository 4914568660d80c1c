from dataclasses import replace

import numpy as np
import pytest

from groundtrip.sim.render.camera import Camera, to_pixel
from groundtrip.sim.render.surroundings import Dome, paint_dome

DOME = Dome(np.array([0.2, 0.05, 0.28]), -0.02, 1.2, turn=0.4)
WIDE = replace(
    Camera.looking(np.array([0.1, -0.1, 0.2]), np.array([0.5, 0.1, 0.0]), 80, (160, 120)), fisheye=0.3, stretch=1.3
)


def test_an_equidistant_lens_draws_angles_in_proportion():
    camera = Camera(np.zeros(3), np.eye(3), 100, (320, 240), fisheye=1 / 3)
    angles = np.radians([10, 30, 50])
    columns = camera.project(np.column_stack([np.sin(angles), 0 * angles, np.cos(angles)]))[:, 0]
    assert columns - 160 == pytest.approx(100 * angles, rel=0.015)


def test_a_wide_lens_sends_each_ray_back_to_its_pixel():
    camera = replace(WIDE, distortion=-0.05)
    for row, column in ((0, 0), (30, 150), (119, 80)):
        ray = camera.rays()[row, column]
        point = camera.position + 0.7 * camera.rotation @ ray
        assert camera.project(point) == pytest.approx([column + 0.5, row + 0.5, 0.7], abs=0.01)
        assert to_pixel(*ray, camera.lens) == pytest.approx((column + 0.5, row + 0.5), abs=0.01)


@pytest.mark.parametrize("spot", [(0.3, 0.1, -0.02), (0.4, -0.1, -0.02), (1.16, 0.69, 0.31)])
def test_a_spot_on_the_table_or_in_the_room_is_drawn_where_it_is(spot):
    radius = 0.06 * np.linalg.norm(spot - WIDE.position)
    texture = np.zeros((768, 768, 3), np.uint8)
    texture[np.linalg.norm(DOME.points(768) - spot, axis=2) < radius] = 255
    drawn = np.argwhere(paint_dome(WIDE, DOME, texture)[..., 0] > 127)
    assert drawn.mean(axis=0)[::-1] + 0.5 == pytest.approx(WIDE.project(np.array(spot))[:2], abs=0.6)
