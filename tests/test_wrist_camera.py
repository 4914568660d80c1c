"""A known wrist camera is planted on the built-in arm, filmed over a made-up table, and sought again."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

import groundtrip as gt
from groundtrip.data.episode import Clip, Episode, Recording
from groundtrip.data.formats.video import encode, read_frames
from groundtrip.data.units import infer_joint_map
from groundtrip.reconstruct.posing import PosedEpisode
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.surroundings import Dome
from groundtrip.sim.render.views import View
from groundtrip.sim.robots.models import SO_JOINTS
from groundtrip.world.cameras.scoring import motion_overlap
from groundtrip.world.cameras.wrist.bursts import read_bursts
from groundtrip.world.cameras.wrist.grounding import with_wrist_views
from groundtrip.world.cameras.wrist.locating import locate_wrists
from groundtrip.world.cameras.wrist.mount import Unknowns, fit_wrist
from groundtrip.world.fit import ungrounded

NAME, SIZE, FPS, FRAMES = "observation.images.hand", (200, 150), 10, 64
TABLE = -0.03
REVERSED = np.array([-1, 1, 1, 1, 1, 1])
ROLL = np.array([0, 0, 0, 0, 0.4, 0])
AXES = Rotation.from_euler("zx", [30, 4], degrees=True).as_matrix() @ np.array([[0, 0, 1], [0, 1, 0], [-1, 0, 0]])
TRUTH = Camera(np.array([-0.05, -0.045, 0.012]), AXES, 125, SIZE, latency=0.07, arm=0, stretch=1.15, fisheye=0.2)


def waving(robot, seed):
    """Each joint swings at a rate of its own around the ready pose, and the jaw closes on nothing near the end."""
    rng, seconds = np.random.default_rng(seed), np.arange(FRAMES)[:, None] / FPS
    swings = np.sin(rng.uniform(1.0, 2.4, 6) * seconds + rng.uniform(0, 6, 6)) * [0.45, 0.15, 0.15, 0.3, 0.4, 0]
    angles = robot.home + swings + [0, -0.15, 0, -0.15, 0, 0]
    angles[:, 5] = np.interp(seconds[:, 0], [4.6, 5.0], [0.3, robot.arms[0].closed])
    return Episode(index=seed, action=angles, state=angles)


def planted_view():
    """A mottled table with a dark edge and a pale room. The arm has the table's color."""
    dome, rng = Dome(np.array([0.25, 0.0, 0.25]), TABLE, 1.2), np.random.default_rng(0)
    x, y, z = dome.points(512).transpose(2, 0, 1)
    color = np.where(((x < 0.42) & (np.abs(y) < 0.22))[..., None], [170, 140, 100], [40, 45, 60])
    color = np.where((z > TABLE + 1e-6)[..., None], [200, 205, 200], color)
    mottle = 1 + 0.8 * gaussian_filter(rng.normal(size=(512, 512, 1)), (2, 2, 0))
    texture = np.clip(color * mottle, 0, 255).astype(np.uint8)
    return View(NAME, TRUTH, (), texture, {"arm": np.array([170, 140, 100])}, dome=dome, noise=1.0)


def recording_of(episodes):
    return Recording(episodes=tuple(episodes), names=SO_JOINTS, fps=FPS, filmed={NAME: SIZE})


@pytest.fixture(scope="module")
def robot():
    return gt.load_robot()


@pytest.fixture(scope="module")
def episodes(robot, tmp_path_factory):
    """In the model's angles."""
    folder, unfilmed = tmp_path_factory.mktemp("wrist"), [waving(robot, seed) for seed in range(4)]
    twin, view = replace(ungrounded(recording_of(unfilmed), robot), table=TABLE), planted_view()
    filmed = []
    for episode in unfilmed:
        clip = np.array([picture.color for picture in PosedEpisode(twin, episode).pictures(view)])
        (path := folder / f"{episode.index}.mp4").write_bytes(encode(clip, FPS, "h264"))
        filmed.append(replace(episode, videos={NAME: Clip(path, 0.0, FPS)}))
    return filmed


def as_recorded(episode):
    angles = REVERSED * (episode.state - ROLL)
    return replace(episode, action=angles, state=angles)


@pytest.fixture(scope="module")
def twin(robot, episodes):
    """Of three episodes with no carry and no other camera. The pan is recorded reversed, and the roll's zero is off."""
    return gt.fit(recording_of(map(as_recorded, episodes[:3])), robot, gt.FitSettings(hold_out=0))


def degrees_between(a, b):
    return np.degrees(Rotation.from_matrix(a.rotation.T @ b.rotation).magnitude())


def test_the_mount_and_the_lens_are_recovered(twin):
    [view], [row] = twin.views, twin.record["cameras"]
    camera = view.camera
    assert np.linalg.norm(camera.position - TRUTH.position) < 0.005
    assert degrees_between(camera, TRUTH) < 2
    assert (camera.focal, camera.stretch) == pytest.approx((TRUTH.focal, TRUTH.stretch), rel=0.04)
    assert (camera.fisheye, camera.latency) == pytest.approx((TRUTH.fisheye, TRUTH.latency), abs=0.03)
    assert {"camera", "episodes", "note", "miss", "given", "position_m", "focal_px", "latency_s"} < set(row)
    assert (row["grounded"], row["kind"]) == (True, "wrist")
    assert row["explained"] > 0.7 > 0.2 > row["explained_by_chance"]


def test_the_camera_alone_sets_the_signs_the_roll_and_the_table(twin):
    assert twin.record["reversed_joints"] == ["shoulder_pan"]
    assert twin.joint_map.zero[:5] == pytest.approx(ROLL[:5], abs=np.radians(2))
    assert twin.table == pytest.approx(TABLE, abs=0.008)


def test_an_unseen_episode_is_drawn_as_it_was_filmed_after_saving(twin, episodes, tmp_path):
    twin.save(tmp_path / "twin")
    loaded = gt.Twin.load(tmp_path / "twin")
    [episode] = loaded.episodes_of(recording_of([as_recorded(episodes[3])]))
    drawn = np.array([picture.color for picture in PosedEpisode(loaded, episode).pictures(loaded.views[0])])
    real = read_frames(episode, NAME)
    assert motion_overlap(drawn, real) > 0.7
    assert np.median(np.abs(drawn.astype(int) - real)) < 10
    assert not np.array_equal(*(loaded.views_for(seed)[0].dome.eye for seed in (0, 1)))


ACCEPTED = pytest.mark.xfail(reason="A bent mount lets these wrong joints explain 22% of the motion, which passes.")


@pytest.mark.parametrize("order", [-1, pytest.param(1, marks=ACCEPTED)])
def test_video_with_another_episodes_joints_gets_no_view(robot, episodes, order):
    recording = recording_of(replace(a, videos=b.videos) for a, b in pairwise(episodes[::order]))
    wrists = locate_wrists(robot, infer_joint_map(recording, None), recording, [NAME], {}, {})
    twin, [row] = with_wrist_views(ungrounded(recording, robot), recording, wrists, {}, {})
    assert (twin.views, row["grounded"], wrists.table) == ((), False, None)
    assert "the joints explain only" in row["note"]


def test_a_calibration_is_judged_as_it_is_and_refined_on_request(robot, episodes):
    turned = TRUTH.rotation @ Rotation.from_rotvec([0.1, 0, 0.25]).as_matrix()
    rough = replace(TRUTH, position=TRUTH.position + 0.015, rotation=turned, focal=145, latency=0.0)
    bursts = read_bursts(episodes[:2], NAME, SIZE, FPS)
    kept, refined = (fit_wrist(robot, episodes, FPS, bursts, Unknowns(), rough, refine) for refine in (False, True))
    assert degrees_between(kept.mount.camera, rough) < 1e-4
    assert kept.doubt
    assert not fit_wrist(robot, episodes, FPS, bursts, Unknowns(), TRUTH).doubt
    assert kept.evidence.explained < refined.evidence.explained - 0.3
    assert degrees_between(refined.mount.camera, TRUTH) < 1.5
    assert np.linalg.norm(refined.mount.camera.position - TRUTH.position) < 0.005


def test_a_camera_on_the_second_of_two_arms_is_put_there(episodes):
    pair = gt.load_robot([f"{side}_{joint}" for side in ("left", "right") for joint in SO_JOINTS])
    both = [replace(own, state=np.hstack([other.state, own.state])) for own, other in (episodes[:2], episodes[2:])]
    camera = fit_wrist(pair, both, FPS, read_bursts(both, NAME, SIZE, FPS), Unknowns()).mount.camera
    assert camera.arm == 1
    assert np.linalg.norm(camera.position - TRUTH.position) < 0.005


def test_blank_pictures_are_no_evidence(robot, episodes):
    bursts = [replace(burst, pictures=0 * burst.pictures) for burst in read_bursts(episodes[:1], NAME, SIZE, FPS)]
    found = fit_wrist(robot, episodes, FPS, bursts, Unknowns())
    assert found.mount is None
    assert "too little" in found.doubt


@pytest.mark.parametrize("size", [(8, 8), (128, 24)])
def test_tiny_pictures_are_no_evidence(robot, episodes, size):
    found = fit_wrist(robot, episodes, FPS, read_bursts(episodes[:1], NAME, size, FPS), Unknowns())
    assert found.mount is None
    assert "too small" in found.doubt
