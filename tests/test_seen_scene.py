"""A planted scene is filmed with the twin's renderer, and lifted from the videos again."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import groundtrip as gt
from groundtrip import storage
from groundtrip.arrays import overlap, wrap
from groundtrip.data.episode import Clip
from groundtrip.data.formats.video import encode
from groundtrip.reconstruct.posing import PosedEpisode, demos_to_pose
from groundtrip.rig.scenario import GRIP_DEPTH
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.views import CONTAINER, View
from groundtrip.sim.seen import Place, SeenContainer, SeenObject, SeenScene
from groundtrip.standin.recorder import record_demos
from groundtrip.world.cameras.footage import take_of
from groundtrip.world.cameras.scene.lifting import with_close_ups, with_fixed_views
from groundtrip.world.fit import ungrounded

SIZE = (320, 240)
COLORS = {"can": (220, 70, 40), "block": (40, 90, 210), "ball": (60, 190, 80), CONTAINER: (70, 60, 90)}
EYES = {"front": (0.52, -0.22, 0.36), "side": (0.3, 0.42, 0.34)}
CAN, BLOCK, BALL = np.array([0.025, 0.025, 0.032]), np.array([0.05, 0.025, 0.03]), np.full(3, 0.04)
GRIP = np.array([0.003, 0.0, 0.002])
BOX, BOWL = np.array([0.09, 0.07, 0.03]), np.array([0.1, 0.1, 0.03])


def table_top(seed):
    grain = gaussian_filter(np.random.default_rng(seed).normal(0, 12, SIZE[::-1]), (0.7, 2))
    return (np.array([190, 175, 150]) + grain[..., None]).astype(np.uint8)


def views_of(recording):
    episodes = tuple(episode.index for episode in recording.episodes)
    colors = {name: np.array(color, float) for name, color in COLORS.items()}
    views = [
        View(name, Camera.looking(np.array(eye), np.array([0.2, 0, 0.04]), 330, SIZE), episodes, table_top(k), colors)
        for k, (name, eye) in enumerate(EYES.items())
    ]
    ahead = np.array([0.08, -0.055, 0]) / np.hypot(0.08, 0.055)
    axes = np.column_stack([[0, 0, 1], np.cross(ahead, [0, 0, 1]), ahead])
    wrist = Camera(np.array([-0.07, 0.055, 0.012]), axes, 150, (200, 150), arm=0)
    return [*views, View("wrist", wrist, episodes, table_top(2)[:, :240], colors)]


def planted(twin, recording, container):
    """A can goes into the container, while a block and a ball stand by."""
    items = {index: demo.carries[0].item for index, demo in demos_to_pose(twin, twin.episodes_of(recording)).items()}
    width = np.median([item.size[1] for item in items.values()])
    size = np.array([width, width, CAN[2]])
    objects = (
        SeenObject("can", "cylinder", size, tuple(items), GRIP, GRIP),
        SeenObject("block", "box", BLOCK, places=tuple(Place(k, 0.33, -0.04 * k, 0.3 + 0.6 * k) for k in items)),
        SeenObject("ball", "sphere", BALL, places=tuple(Place(k, 0.28, 0.13) for k in items)),
    )
    places = tuple(Place(index, *item.goal[:2], 0.4) for index, item in items.items())
    scene = SeenScene(objects, (replace(container, places=places),))
    pinches = [item.position[2] + item.size[2] / 2 - GRIP_DEPTH for item in items.values()]
    table = float(np.mean(pinches) + GRIP[2] - CAN[2] / 2)
    return replace(twin, views=tuple(views_of(recording)), table=table).with_measured(scene=scene)


def filmed(twin, recording, folder):
    episodes = twin.episodes_of(recording)
    demos, clips = demos_to_pose(twin, episodes), []
    for episode in episodes:
        posed = PosedEpisode(twin, episode, demos[episode.index])
        clips.append({})
        for view in twin.views:
            path = folder / f"{view.name}{episode.index}.mp4"
            path.write_bytes(encode((picture.color for picture in posed.pictures(view)), round(twin.fps), "h264"))
            clips[-1][view.name] = Clip(path, 0.0, twin.fps)
    episodes = tuple(replace(episode, videos=own) for episode, own in zip(recording.episodes, clips, strict=True))
    return replace(recording, episodes=episodes, cameras=tuple(twin.cameras), filmed=twin.cameras)


def lifted(twin, recording, cameras):
    """The cameras are given. Everything else is found again."""
    views = [view.raw() for view in twin.views if view.name in cameras]
    fixed = [
        (view, [take_of(recording.episodes[0], view.name, SIZE, twin.fps)]) for view in views if view.camera.arm is None
    ]
    found, footage = with_fixed_views(twin.with_measured(scene=SeenScene()), fixed, recording)
    found = replace(found, views=(*found.views, *(view for view in views if view.camera.arm is not None)))
    return with_close_ups(found, footage, recording)


@pytest.fixture(scope="module")
def demos():
    """Two demos, at a third of their rate."""
    recording = record_demos(gt.stand_in(3), 2)
    episodes = tuple(replace(e, action=e.action[::3], state=e.state[::3], extras={}) for e in recording.episodes)
    return replace(recording, episodes=episodes, fps=recording.fps / 3)


@pytest.fixture(scope="module")
def with_a_box(demos, tmp_path_factory):
    truth = planted(ungrounded(demos), demos, SeenContainer("box", BOX))
    return truth, filmed(truth, demos, tmp_path_factory.mktemp("box"))


@pytest.fixture(scope="module")
def found(with_a_box):
    """From all three cameras, by a twin whose table is a centimeter too high."""
    truth, recording = with_a_box
    return lifted(replace(truth, table=truth.table + 0.01), recording, truth.cameras)


def test_a_carried_cylinder_is_measured_with_its_place_in_the_hand(with_a_box, found):
    can, true_can = found.measured.scene.objects[0], with_a_box[0].measured.scene.objects[0]
    assert (can.shape, can.carried_in) == ("cylinder", (0, 1))
    assert can.size_m == pytest.approx(true_can.size_m, abs=0.0015)
    assert can.held_offset_m == pytest.approx(GRIP, abs=0.003)
    assert found.measured.seen.object_m == can.size_m[1]


def test_two_cameras_correct_the_table(with_a_box, found):
    assert found.table == pytest.approx(with_a_box[0].table, abs=0.003)


def test_a_box_has_its_footprint_height_and_yaw(with_a_box, found):
    [box], [true_box] = found.measured.scene.containers, with_a_box[0].measured.scene.containers
    assert box.shape == "box"
    assert [*sorted(box.size_m[:2]), box.size_m[2]] == pytest.approx([0.07, 0.09, 0.03], abs=0.005)
    for place, true_place in zip(box.places, true_box.places, strict=True):
        assert place.pose[:2] == pytest.approx(true_place.pose[:2], abs=0.005)
        assert wrap(place.yaw - true_place.yaw, np.pi / 2) == pytest.approx(0, abs=0.05)


def test_distractors_are_lifted_out_of_the_backgrounds(with_a_box, found):
    others = {one.shape: one for one in found.measured.scene.objects[1:]}
    assert sorted(one.shape for one in found.measured.scene.objects[1:]) == ["box", "sphere"]
    assert others["sphere"].size_m == pytest.approx(BALL, abs=0.003)
    assert np.sort(others["box"].size_m) == pytest.approx(np.sort(BLOCK), abs=0.004)
    assert [place.y for place in others["box"].places] == pytest.approx([0, -0.04], abs=0.004)
    for view, true_view in zip(found.views[:2], with_a_box[0].views, strict=False):
        errors = np.abs(view.backdrop.astype(int) - true_view.backdrop).max(axis=2)
        assert errors.mean() < 4
        assert (errors > 25).mean() < 0.001


def test_the_lifted_things_look_as_they_were_filmed(with_a_box, found):
    truth, recording = with_a_box
    for camera in range(3):
        pictures = []
        for twin in (truth, found):
            episodes = twin.episodes_of(recording)
            demo = demos_to_pose(twin, episodes)[1]
            posed = PosedEpisode(twin, episodes[1], demo)
            frames = [0, (demo.carries[0].grasp + demo.carries[0].release) // 2, len(episodes[1]) - 1]
            shots = list(posed.pictures(twin.views[camera], frames))
            pictures.append(([shot.color for shot in shots], [posed.renderer.labels[shot.geoms] for shot in shots]))
        (true_colors, true_labels), (colors, labels) = (map(np.array, pair) for pair in pictures)
        assert overlap(labels > 1, true_labels > 1) > 0.8
        assert np.median(np.abs(colors.astype(int) - true_colors)[true_labels > 1]) < 12


def test_the_scene_is_stored_with_the_twin_and_checked(found, tmp_path):
    found.save(tmp_path / "twin")
    again = gt.Twin.load(tmp_path / "twin")
    assert storage.plain(again.measured.scene) == again.record["scene"] == storage.plain(found.measured.scene)
    [box] = found.measured.scene.containers
    found.with_measured(scene=SeenScene(containers=(replace(box, size_m=-box.size_m),))).save(tmp_path / "bad")
    with pytest.raises(gt.GroundtripError, match="a size under `scene` is impossible"):
        gt.Twin.load(tmp_path / "bad")


@pytest.mark.parametrize("camera", ["front", "wrist"])
def test_one_camera_and_one_episode_show_a_bowl(demos, tmp_path, camera):
    one = demos.only_episodes([0])
    truth = planted(ungrounded(demos), one, SeenContainer("round", BOWL, 0.7))
    truth = replace(truth, views=tuple(view for view in truth.views if view.name == camera))
    scene = lifted(truth, filmed(truth, one, tmp_path), [camera]).measured.scene
    [bowl] = scene.containers
    assert bowl.shape == "round"
    assert bowl.size_m[0] == pytest.approx(BOWL[0], abs=0.007)
    assert bowl.size_m[2] == pytest.approx(BOWL[2], abs=0.01)
    assert scene.objects[0].size_m[2] == pytest.approx(CAN[2], abs=0.004)
