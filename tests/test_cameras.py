import json
import shutil
from dataclasses import replace

import av
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import groundtrip as gt
from groundtrip.arrays import overlap
from groundtrip.behavior.videos import restyled
from groundtrip.data.episode import Clip
from groundtrip.data.formats.lerobot.writer import EpisodeWithVideo, write_lerobot
from groundtrip.data.formats.video import encode, read_frames
from groundtrip.diagnose.gaps import camera_checks
from groundtrip.policy.restyle import Restyler
from groundtrip.sim.render import opengl
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.scene_renderer import SceneRenderer
from groundtrip.sim.render.shapes import hull
from groundtrip.sim.render.views import PALETTE, View
from groundtrip.sim.robots.loading.decimation import simplified
from groundtrip.standin.camera import NAME, SIZE
from groundtrip.standin.recorder import record_dataset
from groundtrip.world.cameras.footage import placements, rides_on_the_arm, take_of
from groundtrip.world.cameras.standing.links import Links

SEED = 2
CAMERA = Camera.looking(np.array([0.45, -0.4, 0.35]), np.array([0.15, 0, 0.1]), 200, (160, 120))


@pytest.fixture(scope="module")
def studio():
    rig = gt.stand_in()
    spec = rig.robot.scene(30, rig.task.table)
    rig.task.build(spec)
    return SceneRenderer(
        spec.compile(), rig.robot, rig.task, rig.task.draw(np.random.default_rng(0), 0), rig.task.table
    )


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    root = tmp_path_factory.mktemp("filmed") / "dataset"
    record_dataset(gt.stand_in(SEED), 3, SEED, root, with_camera=True)
    return root


@pytest.fixture(scope="module")
def finished(filmed):
    """A small run, on a dataset whose first joint is recorded reversed."""
    recording, flip = gt.read(filmed), np.array([-1, 1, 1, 1, 1, 1])
    episodes = tuple(replace(e, action=e.action * flip, state=e.state * flip) for e in recording.episodes)
    settings = gt.RunSettings(
        gt.FitSettings(hold_out=0),
        generation=gt.Generation(2, budget=6),
        training=gt.Training(steps=5),
        evaluation=gt.Evaluation(2),
        videos=gt.Videos(masks=True),
        restyle=False,
    )
    gt.run(replace(recording, episodes=episodes), filmed.parent / "out", settings)
    return filmed.parent / "out"


def shot(studio, camera):
    view = View("", camera, ())
    return studio.picture(view, studio.surfaces(view), studio.qpos.copy())


@pytest.mark.parametrize("eye", [CAMERA.position, np.array([0.2, -0.045, 0.2])])
def test_depth_and_segmentation_match_mujocos_rays(studio, eye):
    camera = replace(Camera.looking(eye, np.array([0.15, 0, 0.1]), 90, (80, 60)), stretch=1.2)
    picture, data, hit = shot(studio, camera), mujoco.MjData(studio.model), np.zeros(1, np.int32)
    data.qpos[:], studio.model.geom_size[:] = studio.qpos, studio.sizes
    mujoco.mj_forward(studio.model, data)
    agree = []
    for row, column in np.argwhere(picture.geoms >= 0)[::3]:
        ray = camera.rotation @ camera.rays()[row, column]
        depth = mujoco.mj_ray(studio.model, data, camera.position, ray, np.uint8([1, 1, 1, 0, 0, 0]), 1, -1, hit)
        same = studio.labels[hit[0]] == studio.labels[picture.geoms[row, column]]
        agree.append(same and abs(depth - picture.depth[row, column]) < 1e-3)
    assert len(agree) > 50
    assert np.mean(agree) > 0.99


def test_the_fits_links_move_as_the_arm_does():
    robot, angles = gt.load_robot(), np.random.default_rng(0).uniform(-1, 1, (5, 6))
    [arm] = robot.arms
    hands = Links.of(robot).poses(angles)[:, arm.joints[-1] + 1]
    assert hands @ np.append(arm.poses(np.zeros(6))[0], 1) == pytest.approx(arm.poses(angles)[0], abs=1e-9)


def test_opengl_draws_the_same_or_is_refused_in_words(studio):
    try:
        opengl.backend()
    except gt.GroundtripError as error:
        pytest.skip(str(error))
    ours, [theirs] = (
        shot(studio, CAMERA),
        studio.clip(View("", CAMERA, ()), studio.qpos[None].copy(), 30, 0, opengl=True),
    )
    assert overlap(ours.geoms >= 0, theirs.geoms >= 0) > 0.97
    assert np.median(np.abs(ours.depth - theirs.depth)[ours.geoms >= 0]) < 0.002


def test_a_simplified_mesh_keeps_its_shape():
    points = np.random.default_rng(0).normal(size=(4000, 3))
    vertices, faces = hull(0.02 * points / np.linalg.norm(points, axis=1, keepdims=True))
    fewer, kept = simplified(vertices, faces, 0.0025)
    assert len(kept) < len(faces) / 8
    assert np.linalg.norm(fewer, axis=1) == pytest.approx(0.02, abs=0.001)


def test_the_built_in_so100_matches_the_makers_urdf(data):
    ours, theirs = gt.load_robot(robot_type="so100"), gt.load_robot(model=data.parent / "models/so100/so100.urdf")
    for angles in np.random.default_rng(0).uniform(-1, 1, (20, 6)):
        poses = [mujoco.MjData(robot.model) for robot in (ours, theirs)]
        poses[0].qpos[:] = angles
        poses[1].qpos[:] = angles * [-1, 1, 1, 1, 1, 1] + [0, 1.8, -np.pi / 2, 1 - np.pi / 2, 0, 0]
        for robot, pose in zip((ours, theirs), poses, strict=True):
            mujoco.mj_kinematics(robot.model, pose)
        turned = Rotation.from_euler("z", np.pi / 2).apply(poses[1].xanchor)
        assert poses[0].xanchor[:5] == pytest.approx(turned[:5], abs=5e-4)


def test_the_fit_finds_the_hidden_camera_and_a_reversed_joint(finished):
    twin, truth = gt.Twin.load(finished), gt.stand_in(SEED).camera
    [view] = twin.views
    assert twin.record["reversed_joints"] == ["shoulder_pan"]
    assert np.linalg.norm(view.camera.position - truth.truth.position) < 0.03
    assert np.degrees(Rotation.from_matrix(view.camera.rotation.T @ truth.truth.rotation).magnitude()) < 2.5
    assert view.camera.latency == pytest.approx(truth.truth.latency, abs=0.2 / 30)
    assert twin.record["seen"] == {"object_m": pytest.approx(0.024, abs=0.007), "container_m": None}
    color, true_color = view.colors["item"], np.array([30, 200, 210])
    assert color / color.sum() == pytest.approx(true_color / true_color.sum(), abs=0.04)
    assert not np.array_equal(color, PALETTE[1])  # The twin's fallback, which happens to be the true color.


def test_a_run_with_video_makes_videos_and_camera_policies(finished, filmed, cli):
    sim, real = gt.read(finished / "sim"), gt.read(filmed)
    assert sim.filmed == real.filmed == {NAME: SIZE}
    firsts = [read_frames(one.episodes[0], NAME, None, [0])[0].astype(float) for one in (sim, real)]
    assert np.abs(firsts[0] - firsts[1]).mean() < 20
    masks = np.load(finished / f"sim/masks/{NAME}/episode_000000.npz")
    assert masks["labels"].shape == (len(sim.episodes[0]), 240, 320)
    assert np.array_equal(masks["labels"] > 0, masks["depth_mm"] > 0)
    assert set(gt.ChunkPolicy.load(finished).needs) == {"observation.state", NAME}
    assert "data:image/jpeg" in (finished / "report.html").read_text()
    assert cli("evaluate", finished, "--on", f"standin:{SEED}", "--trials", 1)["evidence"] == "stand-in"


def refilmed(recording, root, change):
    def episodes():
        for episode in recording.episodes:
            clip = np.ascontiguousarray(change(episode.index, read_frames(episode, NAME, (160, 120))))
            yield EpisodeWithVideo(episode, {NAME: encode(clip, 30, "h264")}, {NAME: clip[:1]})

    write_lerobot(root, episodes(), replace(recording, filmed={NAME: (160, 120)}), {})
    return root


def test_a_camera_that_never_shows_the_arm_is_ungrounded_unless_calibrated(cli, refusal, filmed, tmp_path):
    root = refilmed(gt.read(filmed, episodes="0:1"), tmp_path / "set", lambda _, clip: clip[[0] * len(clip)])
    found = cli("fit", root, "--hold-out", 0, "--out", tmp_path / "twin")
    assert [row["grounded"] for row in found["cameras"]] == [False]
    assert "camera_ungrounded" in [finding["code"] for finding in found["findings"]]

    given = {"position": CAMERA.position.tolist(), "rotation": CAMERA.rotation.tolist(), "focal": 200}
    flags = ["--hold-out", 0, "--out", tmp_path / "twin", "--camera-calibration", tmp_path / "cameras.json"]
    (tmp_path / "cameras.json").write_text(json.dumps({"front": given | {"rotation": [1, 2]}}))
    assert "does not describe" in refusal("fit", root, *flags)
    (tmp_path / "cameras.json").write_text(json.dumps({"front": given}))
    cli("fit", root, *flags)
    twin = gt.Twin.load(tmp_path / "twin")
    assert np.array_equal(twin.views[0].camera.position, CAMERA.position)
    assert np.abs(twin.joint_map.zero[:4]).max() < np.radians(3)


def test_real_footage_shows_a_wrist_camera_and_a_moved_one(data):
    recording = gt.read(data / "so100-video", episodes="3:7")
    wrist, fixed = ([take_of(e, name, size, 30) for e in recording.episodes] for name, size in recording.filmed.items())
    assert rides_on_the_arm(wrist)
    assert not rides_on_the_arm(fixed)
    assert [[take.episode.index for take in group] for group in placements(fixed)] == [[3, 4], [5, 6]]


@pytest.mark.parametrize("fault", ["short", "damaged", "missing"])
def test_a_bad_video_is_named_before_any_long_work(refusal, filmed, tmp_path, fault):
    root = shutil.copytree(filmed, tmp_path / "set")
    (video := root / f"videos/{NAME}/chunk-000/file-001.mp4").unlink()
    if fault != "missing":
        video.write_bytes(encode(np.zeros((9, 240, 320, 3), np.uint8), 30, "h264") if fault == "short" else b"noise")
    message = refusal("run", root, "--out", tmp_path / "out")
    assert all(part in message for part in ("episode 1", NAME, fault))


def test_absent_videos_leave_the_camera_out(filmed, tmp_path):
    recording = gt.read(shutil.copytree(filmed, tmp_path / "set", ignore=shutil.ignore_patterns("videos")))
    assert not recording.filmed
    assert [finding.code for finding in recording.findings] == ["videos_absent"]


def test_an_odd_size_is_encoded():
    assert encode(np.zeros((2, 33, 47, 3), np.uint8), 30, "h264")[4:8] == b"ftyp"


def test_av1_is_written(tmp_path):
    (tmp_path / "a.mp4").write_bytes(encode(np.full((5, 64, 64, 3), 90, np.uint8), 30, "av1"))
    with av.open(tmp_path / "a.mp4") as file:
        assert file.streams.video[0].codec_context.codec.canonical_name == "av1"
        assert [round(frame.to_ndarray(format="rgb24").mean(), -1) for frame in file.decode()] == [90] * 5


def test_restyling_learns_a_look_and_leaves_the_object_alone():
    rng = np.random.default_rng(0)
    rendered = rng.integers(40, 200, (12, 4, 4, 3), np.uint8).repeat(8, axis=1).repeat(8, axis=2)
    real, labels = (rendered * [0.7, 1.0, 1.2]).astype(np.uint8), np.zeros((4, 32, 32), np.uint8)
    labels[:, 8:16, 8:16] = 2
    result = restyled(rendered[8:], labels, Restyler(rendered[:8], real[:8], 0))
    before, after = (np.abs(clip[:, 20:] - real[8:, 20:].astype(float)).mean() for clip in (rendered[8:], result))
    assert after < before / 3
    assert np.array_equal(result[labels == 2], rendered[8:][labels == 2])
    with pytest.raises(gt.GroundtripError, match="shape"):
        restyled(rendered[8:], labels, lambda clip: clip[:, ::2])


def test_diagnosis_notices_a_late_and_a_moved_camera(filmed, finished, tmp_path):
    twin = gt.Twin.load(finished)
    [name], demos = twin.cameras, twin.episodes_of(gt.read(filmed))[:1]
    late = [replace(demo.cut(4, len(demo)), videos=demo.videos) for demo in demos]
    (tmp_path / "moved.mp4").write_bytes(
        encode(np.roll(read_frames(demos[0], name, (160, 120)), 6, axis=2), 30, "h264")
    )
    moved = [replace(demos[0], videos={name: Clip(tmp_path / "moved.mp4", 0.0, 30.0)})]
    for deployed, causes in ((demos, []), (late, ["timing"]), (moved, ["perception"])):
        assert [check.cause for check in camera_checks(twin, name, deployed, demos) if check.fires] == causes


@pytest.mark.parametrize("shape", ["box", "cylinder", "capsule"])
def test_the_conveyors_camera_sees_every_shape(shape):
    rig, rng = gt.conveyor_stand_in(0), np.random.default_rng(0)
    item = rig.task.item(rng, np.array([-0.1, 0.24]), 0.025, 0.025, shape, 1.0)
    scenario = replace(rig.task.draw(rng, 0), items=(item,))
    rig.reset([scenario, replace(scenario, items=())])
    present, absent = rig.pictures([NAME], full=True)[NAME].astype(int)
    assert 30 < (np.abs(present - absent).max(axis=2) > 60).sum() < 400
