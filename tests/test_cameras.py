import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import av
import mujoco
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import groundtrip as gt
from groundtrip.arrays import overlap
from groundtrip.behavior.videos import restyled
from groundtrip.data.channel import RGB
from groundtrip.data.episode import Clip
from groundtrip.data.formats.lerobot.writer import EpisodeWithVideo, write_lerobot
from groundtrip.data.formats.video import encode, read_frames
from groundtrip.data.units import infer_joint_map
from groundtrip.diagnose.camera_gaps import camera_checks
from groundtrip.evaluate.reach import reach_of
from groundtrip.policy.coaching import Practice, corrections
from groundtrip.policy.restyle import Restyler
from groundtrip.reconstruct.carries import find_demos
from groundtrip.sim.render import opengl
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.scene_renderer import LABELS, SceneRenderer
from groundtrip.sim.render.shapes import hull
from groundtrip.sim.render.views import PALETTE, View
from groundtrip.sim.robots.fingertip_heights import fingertip_heights
from groundtrip.sim.robots.loading.decimation import simplified
from groundtrip.sim.sensors.spots import spots_key
from groundtrip.standin.camera import NAME, SIZE
from groundtrip.standin.recorder import record_dataset
from groundtrip.tasks.carry.pick_place import PickAndPlace
from groundtrip.world.cameras.calibrations import read_calibrations
from groundtrip.world.cameras.footage import placements, rides_on_the_arm, take_of
from groundtrip.world.cameras.grounding import Hints, locate
from groundtrip.world.cameras.refitting import with_cameras_refitted
from groundtrip.world.cameras.scoring import motion_overlap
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


def reversed_pan(recording):
    flip = np.array([-1, 1, 1, 1, 1, 1])
    episodes = (replace(e, action=e.action * flip, state=e.state * flip) for e in recording.episodes)
    return replace(recording, episodes=tuple(episodes))


@pytest.fixture(scope="module")
def finished(filmed):
    """A small run, on a dataset whose first joint is recorded reversed."""
    settings = gt.RunSettings(
        gt.FitSettings(hold_out=0),
        generation=gt.Generation(2, budget=6),
        training=gt.Training(steps=5),
        evaluation=gt.Evaluation(2),
        videos=gt.Videos(masks=True),
        restyle=False,
    )
    gt.run(reversed_pan(gt.read(filmed)), filmed.parent / "out", settings)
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
    assert (sim.filmed, real.filmed) == ({NAME: (160, 120)}, {NAME: SIZE})
    firsts = [read_frames(one.episodes[0], NAME, (160, 120), [0])[0].astype(float) for one in (sim, real)]
    assert np.abs(firsts[0] - firsts[1]).mean() < 20
    masks = np.load(finished / f"sim/masks/{NAME}/episode_000000.npz")
    assert masks["labels"].shape == (len(sim.episodes[0]), 120, 160)
    assert np.array_equal(masks["labels"] > 0, masks["depth_mm"] > 0)
    assert set(gt.ChunkPolicy.load(finished).needs) == {"observation.state", NAME}
    assert all(part in (finished / "report.html").read_text() for part in ("data:image/jpeg", "<td>grounded</td>"))
    assert cli("evaluate", finished, "--on", f"standin:{SEED}", "--trials", 1)["evidence"] == "stand-in"


def test_the_labelled_spot_is_where_the_item_shows(finished):
    episode = gt.read(finished / "sim").episodes[0]
    shown = np.load(finished / f"sim/masks/{NAME}/episode_000000.npz")["labels"] == LABELS.index("item")
    for frame in (0, -1):
        middle = np.argwhere(shown[frame]).mean(axis=0)[::-1] + 0.5
        spot = (episode.extras[spots_key(NAME)][frame, 2:4] + 1) / 2 * [160, 120]
        assert np.abs(spot - middle).max() < 2


def test_a_mix_says_that_it_enlarges_a_runs_videos(finished, filmed, tmp_path):
    real = reversed_pan(gt.read(filmed, episodes="0"))
    [finding] = gt.mix(real, gt.read(finished / "sim").only_episodes([0]), tmp_path / "mix", 0.5)["findings"]
    assert "--video-width 320" in finding["message"]


def playing(commands, shown):
    """A policy that sends these commands whatever it sees, and adds its pictures to `shown`."""

    def act(seen):
        shown.append(seen[NAME][0])
        return commands[None, np.minimum(8 * len(shown) + np.arange(-8, 0), len(commands) - 1)]

    return SimpleNamespace(needs={NAME: RGB}, reset=lambda _: None, act=act)


def test_the_reach_test_measures_from_the_operators_grasp(finished, filmed):
    twin = gt.Twin.load(finished)
    [episode] = twin.performed(reversed_pan(gt.read(filmed, episodes="0")))
    [demo], _ = find_demos(twin, [episode])
    panned, still = episode.action + np.radians([8, 0, 0, 0, 0, 0]), episode.state[:1]
    same, beside, idle = (
        reach_of(playing(sent, []), twin, episode, demo.carries[0]) for sent in (episode.action, panned, still)
    )
    assert same.is_near
    assert same.error_mm < 5
    assert 20 < beside.error_mm < 40
    assert not idle.closed


def test_the_reach_test_shows_the_recordings_own_pixels(finished, filmed, tmp_path):
    def stained(_, clip):
        clip[:, :20, :20] = (255, 0, 255)
        return clip

    twin, shown = gt.Twin.load(finished), []
    [episode] = twin.performed(
        gt.read(refilmed(reversed_pan(gt.read(filmed, episodes="0")), tmp_path / "set", stained))
    )
    [demo], _ = find_demos(twin, [episode])
    reach_of(playing(episode.action, shown), twin, episode, demo.carries[0])
    assert np.abs(shown[-1][:8, :8].astype(int) - (255, 0, 255)).mean() < 15
    assert (np.abs(shown[-1].astype(int) - shown[0]).max(axis=2) > 40).sum() > 100  # The arm has moved.


def test_evaluating_on_a_dataset_reaches_in_the_runs_twin(cli, finished, tmp_path):
    record_dataset(gt.stand_in(SEED), 1, SEED + 1, tmp_path / "later", with_camera=True)
    later = refilmed(reversed_pan(gt.read(tmp_path / "later")), tmp_path / "reversed", lambda _, clip: clip)
    [score] = cli("evaluate", finished / "policy", "--on", later)["offline"].values()
    assert list(score["reach_by_episode"]) == ["0"]
    assert score["reach_error_mm"] > 30  # It had five steps of training.


def refilmed(recording, root, change):
    def episodes():
        for episode in recording.episodes:
            clip = np.ascontiguousarray(change(episode.index, read_frames(episode, NAME, (160, 120))))
            yield EpisodeWithVideo(episode, {NAME: encode(clip, 30, "h264")}, {NAME: clip[:1]})

    write_lerobot(root, episodes(), replace(recording, filmed={NAME: (160, 120)}), {})
    return root


def calibration_file(folder, camera, **changes):
    given = {"position": camera.position.tolist(), "rotation": camera.rotation.tolist(), "focal": camera.focal}
    (folder / "cameras.json").write_text(json.dumps({"front": given | changes}))
    return folder / "cameras.json"


def test_a_camera_that_never_shows_the_arm_is_ungrounded_even_if_calibrated(cli, filmed, tmp_path):
    root = refilmed(gt.read(filmed, episodes="0:1"), tmp_path / "set", lambda _, clip: clip[[0] * len(clip)])
    flags = ["--hold-out", 0, "--out", tmp_path / "twin"]
    found = cli("fit", root, *flags)
    assert [row["grounded"] for row in found["cameras"]] == [False]
    assert "camera_ungrounded" in [finding["code"] for finding in found["findings"]]
    assert Image.open(tmp_path / "twin" / found["cameras"][0]["overlay"]).width == 4 * 160
    assert not gt.Twin.load(tmp_path / "twin").views

    found = cli("fit", root, *flags, "--camera-calibration", calibration_file(tmp_path, CAMERA))
    twin = gt.Twin.load(tmp_path / "twin")
    assert [row["grounded"] for row in found["cameras"]] == [False]
    assert twin.measured.untrusted_cameras == (NAME,)
    assert np.array_equal(twin.views[0].camera.position, CAMERA.position)
    assert np.abs(twin.joint_map.zero[:4]).max() < np.radians(3)


def test_a_given_camera_that_fails_only_the_last_check_is_still_used(filmed, tmp_path, monkeypatch):
    monkeypatch.setattr("groundtrip.world.cameras.verdicts.LEAST_OVERLAP", 1.0)
    root = refilmed(gt.read(filmed, episodes="0:1"), tmp_path / "set", lambda _, clip: clip)
    file = calibration_file(tmp_path, gt.stand_in(SEED).camera.truth, size=SIZE)
    twin = gt.fit(gt.read(root), settings=gt.FitSettings(hold_out=0, camera_calibration=file))
    assert "too unlike" in twin.record["cameras"][0]["note"]
    assert tuple(twin.cameras) == twin.measured.untrusted_cameras == (NAME,)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rotation": [1, 2]}, "three rows"),
        ({"rotation": np.diag([1, 1, -1]).tolist()}, "right, down and ahead"),
        ({"position": [450, -400, 350]}, "meters"),
        ({"focal": 3.6}, "focal length of 3.6"),
        ({"latency": 120}, "latency"),
        ({"arm": 1}, "arm counts from 0"),
        ({"fov": 60}, "fov"),
    ],
)
def test_a_wrong_calibration_is_named(refusal, filmed, tmp_path, changes, cause):
    file = calibration_file(tmp_path, CAMERA, **changes)
    message = refusal("fit", filmed, "--out", tmp_path / "twin", "--camera-calibration", file)
    assert cause in message.partition("Give its position")[0]


def test_a_calibration_at_another_size_sees_the_same_things(filmed, tmp_path):
    wide = replace(CAMERA, focal=900.0, size=(1280, 720))
    [camera] = read_calibrations(calibration_file(tmp_path, wide, size=[1280, 720]), gt.read(filmed), 1).values()
    point = np.array([0.1, 0.05, 0.2])
    assert camera.project(point)[:2] / SIZE == pytest.approx(wide.project(point)[:2] / wide.size)


def test_a_rough_calibration_is_flagged_and_can_be_refined(filmed, tmp_path):
    recording, truth = gt.read(filmed, episodes="0:2"), gt.stand_in(SEED).camera.truth
    turn = Rotation.from_rotvec([0.05, 0.12, 0]).as_matrix()
    file = calibration_file(tmp_path, replace(truth, position=truth.position + 0.04, rotation=truth.rotation @ turn))
    robot = gt.load_robot().pinned()
    given = read_calibrations(file, recording, 1)
    kept, refined = (
        locate(robot, infer_joint_map(recording), recording, Hints(given, refine), 0) for refine in (False, True)
    )
    assert kept.verdicts[0].doubt
    assert not refined.verdicts[0].doubt
    assert np.linalg.norm(refined.fixed[0][0].camera.position - truth.position) < 0.03


def test_another_episodes_video_is_not_grounded(filmed, tmp_path):
    recording = gt.read(filmed)
    own, other = sorted(recording.episodes[:2], key=len)
    clip = read_frames(other, NAME, (160, 120))[: len(own)]
    mixed = refilmed(replace(recording, episodes=(own,)), tmp_path / "set", lambda *_: clip)
    twin = gt.fit(gt.read(mixed), settings=gt.FitSettings(hold_out=0))
    assert [row["grounded"] for row in twin.record["cameras"]] == [False]


def test_replay_films_the_twin_without_reading_a_picture(cli, refusal, filmed, finished, tmp_path):
    flipped = refilmed(reversed_pan(gt.read(filmed, episodes="0:1")), tmp_path / "set", lambda _, clip: 0 * clip)
    cli("replay", flipped, "--twin", finished, "--videos", tmp_path / "videos")
    with av.open(tmp_path / f"videos/{NAME}/episode_000000.mp4") as video:
        drawn = np.array([frame.to_ndarray(format="rgb24") for frame in video.decode()])
    real = read_frames(gt.read(filmed).episodes[0], NAME, None)
    assert drawn.shape == real.shape
    assert motion_overlap(drawn, real) > 0.7 > motion_overlap(np.roll(drawn, 16, axis=2), real)

    replace(gt.Twin.load(finished), views=()).save(tmp_path / "blind")
    assert "no grounded camera" in refusal("replay", flipped, "--twin", tmp_path / "blind", "--videos", tmp_path / "v")


def test_automatic_exposure_brightens_a_dark_picture(studio):
    def level(gray, metering):
        view = View("", CAMERA, (), np.full((120, 160, 3), gray, np.uint8), metering=metering, metered_level=120.0)
        return next(studio.clip(view, studio.qpos[None].copy(), 30, 0)).color.mean()

    assert level(60, 0.0) < 80
    assert [level(60, 1.0), level(180, 1.0)] == pytest.approx([120, 120], abs=8)


def test_the_table_stops_a_hand_whose_states_are_only_commands(data):
    recording = gt.read(data / "so100-video", episodes="5:10").without_cameras()
    twin = gt.fit(recording)
    assert twin.measured.states_are_commands
    sent, went = (np.vstack([e.state for e in read(recording)]) for read in (twin.episodes_of, twin.performed))
    depths = [twin.table - fingertip_heights(twin.robot.arms[0], angles) for angles in (sent, went)]
    assert depths[0].max() > 0.005 > 0 > depths[1].max()
    assert np.array_equal(sent[depths[0] < -0.01], went[depths[0] < -0.01])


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


def test_a_moved_and_dimmed_camera_is_refitted_and_then_passes(finished, filmed, tmp_path):
    twin, rig = gt.Twin.load(finished), gt.stand_in(SEED)
    seen, shift = rig.camera.ideal.camera, np.array([0.02, -0.02, 0.01])
    ideal = replace(rig.camera.ideal, camera=replace(seen, position=seen.position + shift))
    rig.camera = replace(rig.camera, ideal=ideal, shading=0.7 * rig.camera.shading)
    record_dataset(rig, 3, SEED + 1, tmp_path / "later", with_camera=True)
    later = reversed_pan(gt.read(tmp_path / "later"))
    refitted, [row] = with_cameras_refitted(
        twin, later.only_episodes([0, 1]), later.only_episodes([2]), [NAME], [NAME], 0
    )
    assert row.kept
    assert row.error_after < row.error_before / 3
    assert refitted.views[0].camera.position - twin.views[0].camera.position == pytest.approx(shift, abs=0.015)
    demos = twin.episodes_of(reversed_pan(gt.read(filmed)))
    fired = [
        {check.name for check in camera_checks(one, NAME, twin.episodes_of(later), demos) if check.fires}
        for one in (twin, refitted)
    ]
    assert fired == [{f"{NAME} place", f"{NAME} light"}, set()]


def test_an_expert_corrects_a_policy_only_where_it_succeeds(finished, filmed):
    twin, real, sim = gt.Twin.load(finished), reversed_pan(gt.read(filmed)), gt.read(finished / "sim")
    student, task = gt.ChunkPolicy.load(finished), gt.Scene.load(finished / "scene").task(twin)
    idle = gt.train(real.without_cameras(), [sim.without_cameras()], gt.Training(steps=1), twin=twin)
    assert corrections(student, idle, Practice(twin, replace(task, seconds=1.0), 2), 0) is None

    class Lenient(PickAndPlace):
        def judge(self, scenario, trace):
            return gt.Outcome(True)

    lenient = Lenient(task.examples, task.table, 1.0, task.pivots)
    advice = corrections(student, idle, Practice(twin, lenient, 2), 0)
    assert (advice.rollouts, advice.inputs.shape) == (2, (6, student.network.shape.inputs))
    assert advice.changes.shape == (6, 24, 6)


@pytest.mark.parametrize("shape", ["box", "cylinder", "capsule"])
def test_the_conveyors_camera_sees_every_shape(shape):
    rig, rng = gt.conveyor_stand_in(0), np.random.default_rng(0)
    item = rig.task.item(rng, np.array([-0.1, 0.24]), 0.025, 0.025, shape, 1.0)
    scenario = replace(rig.task.draw(rng, 0), items=(item,))
    rig.reset([scenario, replace(scenario, items=())])
    present, absent = rig.pictures([NAME], full=True)[NAME].astype(int)
    assert 30 < (np.abs(present - absent).max(axis=2) > 60).sum() < 400
