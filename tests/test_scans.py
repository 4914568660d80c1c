"""Gaussians: how they are drawn and stored, and what `scan` makes of them."""

from dataclasses import fields, replace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

import groundtrip as gt
from groundtrip.arrays import about_z
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.splats import tiles
from groundtrip.sim.render.splats.cloud import Splats
from groundtrip.sim.render.splats.drawing import draw
from groundtrip.sim.render.splats.ply import read_ply, write_ply
from groundtrip.sim.render.views import View
from groundtrip.standin.room import photograph
from groundtrip.workflows.rigs import room_stand_in
from groundtrip.world.scans.differentiable import by_tensors, picture_of, projected
from groundtrip.world.scans.registering import with_scan

CAMERA = Camera.looking(np.array([0.55, -0.3, 0.4]), np.array([0.2, 0, 0]), 260, (320, 240))
TASK = """version = 2
entities.thing = { model = "scan", start = [0.22, 0.06], yaw = 0.2 }
stages = [{ move = "thing", to = [0.22, -0.07] }]
"""


def dots(means, colors, width):
    count = len(means)
    upright, looks = np.tile([1.0, 0, 0, 0], (count, 1)), np.broadcast_to(colors, (count, 3))
    return Splats(
        means, np.full((count, 3), np.log(width)), upright, np.full(count, 3.0), looks, np.zeros((count, 3, 3))
    )


def joined(*parts):
    return Splats.from_rows(np.vstack([part.rows() for part in parts]))


def table(side=160):
    """Mottled, a meter across."""
    places = np.pad(np.indices((side, side)).reshape(2, -1).T / side - 0.5, ((0, 0), (0, 1)))
    mottle = gaussian_filter(np.random.default_rng(0).normal(size=(side, side)), 1.5).reshape(-1, 1)
    return dots(places, np.clip(0.5 + mottle, 0, 1), 0.6 / side)


def block(size, centre, color):
    points = np.random.default_rng(1).uniform(-1, 1, (6000, 3))
    return dots(points / np.abs(points).max(axis=1, keepdims=True) * size / 2 + centre, color, min(size) / 40)


@pytest.fixture
def cloud():
    rng, count = np.random.default_rng(0), 150
    shapes = rng.normal([0.2, 0, 0], 0.08, (count, 3)), rng.normal(-4, 0.5, (count, 3)), rng.normal(size=(count, 4))
    return Splats(*shapes, rng.normal(0, 1, count), rng.random((count, 3)), rng.normal(0, 0.1, (count, 3, 3)))


def test_the_fit_and_the_renderer_agree_and_so_do_the_gradients_of_cpu_and_gpu(cloud):
    camera = CAMERA.resized((60, 45))
    values = {part.name: torch.tensor(getattr(cloud, part.name)).float().movedim(0, -1) for part in fields(cloud)}
    screen, depths = projected(values, camera)
    bins = tiles.binned(np.ascontiguousarray(screen.numpy().T), depths.numpy(), camera.size)
    screen.requires_grad_()
    pictures = picture_of(screen, depths, camera.size, 2), by_tensors(screen, bins)[:, :45, :60]
    for picture in pictures:
        assert np.abs(255 * picture.detach().permute(1, 2, 0).numpy() - draw(cloud, camera).color).max() < 2
    weights = torch.rand(3, 45, 60, generator=torch.Generator().manual_seed(0))
    compiled, plain = (torch.autograd.grad((picture * weights).sum(), screen)[0] for picture in pictures)
    assert ((compiled - plain).norm(dim=1) < 0.03 * plain.norm(dim=1)).all()


def test_a_ply_keeps_its_look_however_it_is_turned(cloud, tmp_path):
    turn, shift = Rotation.from_rotvec([1, -2, 0.5]).as_matrix(), np.array([1.0, 2, 3])
    write_ply(cloud.transformed(turn, shift, 2.0), tmp_path / "cloud.ply")
    camera = replace(CAMERA, position=2 * turn @ CAMERA.position + shift, rotation=turn @ CAMERA.rotation)
    assert np.abs(draw(read_ply(tmp_path / "cloud.ply"), camera).color - draw(cloud, CAMERA).color).max() < 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: content[:-500], "cut short"),
        (lambda content: content[200:], "no PLY file"),
        (lambda content: content.replace(b"vertex 150", b"vertex 90000000"), "past the limit"),
        (lambda content: content.replace(b"float opacity", b"float quality"), "plain points"),
        (lambda content: content[:-20_000] + b"\xff" * 20_000, "impossible"),
    ],
)
def test_a_bad_ply_is_named(cloud, refusal, tmp_path, change, cause):
    write_ply(cloud, path := tmp_path / "bad.ply")
    path.write_bytes(change(path.read_bytes()))
    assert cause in refusal("scan", path, "--size", 0.1, "--out", tmp_path / "scan")


def test_an_object_in_a_ply_is_cut_out_picked_up_and_drawn(cli, refusal, tmp_path):
    thing = block(np.array([0.2, 0.125, 0.15]), [0, 0, 0.075], [0.1, 0.2, 0.9]).transformed(about_z(0.5), np.zeros(3))
    askew = joined(table(70), thing).transformed(Rotation.from_rotvec([2, 0.5, 1]).as_matrix(), np.ones(3), 7.0)
    write_ply(askew, tmp_path / "phone.ply")
    summary = cli("scan", tmp_path / "phone.ply", "--size", 0.04, "--mass", 0.015, "--out", tmp_path / "scan")
    assert summary["size_m"] == pytest.approx([0.04, 0.025, 0.03], abs=0.003)
    assert (summary["mass_kg"], summary["psnr_db"]) == (pytest.approx(0.015), None)

    assert "no table" in refusal("scan", tmp_path / "scan/object.ply", "--size", 0.04, "--out", tmp_path / "cropped")

    (tmp_path / "task.toml").write_text(TASK)
    flags = ["--task", tmp_path / "task.toml", "--count", 3, "--budget", 4, "--spread", 0.01]
    assert cli("generate", "--robot", "so101", *flags, "--out", tmp_path / "sim")["kept"] == 3
    task = gt.load_task(tmp_path / "task.toml", twin := gt.stock_twin())
    studio, view = gt.TwinRig(twin, task).studio(task.draw(np.random.default_rng(0), 0)), View("front", CAMERA, ())
    surfaces = studio.surfaces(view)
    picture = studio.picture(view, replace(surfaces, colors=0 * surfaces.colors), studio.qpos.copy())
    assert np.median(picture.color[studio.labels[picture.geoms] == 2], axis=0) == pytest.approx([26, 51, 230], abs=5)


@pytest.fixture(scope="module")
def bench():
    """In the robot's frame, with a post between the camera and the robot's base."""
    post = block(np.array([0.04, 0.04, 0.3]), [0.33, -0.18, 0.15], [0.9, 0.1, 0.1])
    return joined(table().transformed(np.eye(3), np.array([0.2, 0, 0])), post)


@pytest.fixture(scope="module")
def unscanned(bench):
    backdrop = (0.8 * draw(bench, CAMERA).over(128)).clip(0, 255).astype(np.uint8)
    return replace(gt.stock_twin(), views=(View("front", CAMERA, (0,), backdrop),))


def test_a_bench_is_placed_through_a_camera_and_hides_the_robot(bench, unscanned, tmp_path):
    with_scan(unscanned, bench.transformed(about_z(2.0), np.array([0.1, -0.3, 0]), 1.7)).save(tmp_path / "twin")
    [view] = (twin := gt.Twin.load(tmp_path / "twin")).views
    post = view.scan.means[view.scan.means[:, 2] > 0.05]
    assert post[:, :2].mean(axis=0) == pytest.approx([0.33, -0.18], abs=0.006)  # The dots are 6 mm apart.
    assert view.scan_tone == pytest.approx([0.8] * 3, abs=0.05)

    studio = gt.TwinRig(twin, gt.stand_in().task).studio(Scenario(twin.start_pose, ()))
    roamed = view.roamed(np.random.default_rng(0), 0.01, 0.0)
    own, scanned = (studio.picture(one, studio.surfaces(one), studio.qpos.copy()) for one in (view, roamed))
    is_post = scanned.color[..., 0] > 4.0 * scanned.color[..., 1] + 50
    assert (own.geoms[is_post] >= 0).sum() > 200 and (scanned.geoms[is_post] >= 0).mean() < 0.01
    assert (scanned.geoms >= 0).sum() > 500


def test_a_thinned_table_still_covers_the_view():
    assert (
        draw(table().thinned(8000, np.array([0.2, 0, 0.2])), CAMERA.resized((80, 60))).cover[20:40, 20:60].mean() > 0.9
    )


def test_another_table_is_not_placed(bench, unscanned):
    with pytest.raises(gt.GroundtripError, match="spots of the table match"):
        with_scan(unscanned, replace(bench, colors=np.random.default_rng(0).permutation(bench.colors)))


def test_poses_are_found_and_a_fit_beats_its_start(cli, tmp_path):
    photograph(room_stand_in(1), tmp_path / "all", 1, 36)
    for path in sorted((tmp_path / "all").iterdir())[14:]:
        path.unlink()
    flags = ["--bench", "--pixels", 96, "--gaussians", 20_000, "--steps", 250]
    summary = cli("scan", tmp_path / "all", *flags, "--out", tmp_path / "scan")
    assert (summary["poses"], summary["registered"] >= 12) == ("found", True)
    photos = [cv2.imread(str(tmp_path / "all" / name)) for name in summary["held_out"]]
    assert summary["psnr_db"] > 2 + np.mean([20 * np.log10(255 / photo.std()) for photo in photos])


def test_a_real_mouse_is_scanned_from_its_colmap_poses(cli, data, tmp_path):
    flags = ["--size", 0.12, "--pixels", 120, "--gaussians", 20_000, "--steps", 100]
    summary = cli("scan", data / "mouse-photos", *flags, "--out", tmp_path / "scan")
    assert (summary["poses"], summary["registered"], len(summary["held_out"])) == ("given", 56, 7)
    assert summary["size_m"] == pytest.approx([0.12, 0.064, 0.038], abs=0.012)
    assert (tmp_path / "scan/report.html").read_text().count("<img") == 8


def test_photos_of_nothing_are_refused_with_advice(refusal, tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(14):
        Image.new("RGB", (320, 240), (200, 200, 190 + number)).save(tmp_path / f"photos/{number}.jpg")
    assert "lay printed paper" in refusal("scan", tmp_path / "photos", "--size", 0.1, "--out", tmp_path / "scan")
    assert "--size" in refusal("scan", tmp_path / "photos", "--out", tmp_path / "scan")
    assert not (tmp_path / "scan").exists()
