"""A camera policy's eyes and history, and the verdict on it. What needs a grounded camera is in test_cameras.py."""

import json
from dataclasses import replace

import numpy as np
import pytest

import groundtrip as gt
from groundtrip.data.episode import OBJECTS, STATE, Clip
from groundtrip.data.formats.video import encode, read_frames
from groundtrip.evaluate.readiness import readiness
from groundtrip.policy.eye import sight_of
from groundtrip.policy.samples import embeddings
from groundtrip.policy.shape import ExtraChannel
from groundtrip.policy.survey import Survey
from groundtrip.policy.train import train_network
from groundtrip.sim.measured import HeldOutSlice
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.sensors.spots import spots_key
from groundtrip.workflows.runs.evidence import with_episodes_held_out

CAMERA = "observation.images.front"
FRAMES = 40
COLORS = ((230, 40, 40), (40, 200, 60), (50, 60, 230))  # Of the tool, the item and its goal.


def with_squares(episode, folder, seed):
    """Filmed with a colored square at each spot, in new places in every frame."""
    rng = np.random.default_rng(seed)
    corners = rng.integers(4, [70, 50], (FRAMES, 3, 2))
    clip = np.full((FRAMES, 60, 80, 3), 120, np.uint8)
    for picture, places in zip(clip, corners, strict=True):
        for (x, y), color in zip(places, COLORS, strict=True):
            picture[y : y + 6, x : x + 6] = color
    (path := folder / f"{seed}.mp4").write_bytes(encode(clip, 30, "h264"))
    spots = np.hstack([(2 * (corners + 3) / [80, 60] - 1).reshape(FRAMES, 6), np.zeros((FRAMES, 2))])
    extras = {OBJECTS: np.zeros((FRAMES, 14)), spots_key(CAMERA): spots}
    return replace(episode.cut(30, 30 + FRAMES), videos={CAMERA: Clip(path, 0.0, 30.0)}, extras=extras)


@pytest.fixture(scope="module")
def episodes(recording, twin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("squares")
    return [with_squares(episode, folder, seed) for seed, episode in enumerate(twin.episodes_of(recording))]


@pytest.fixture(scope="module")
def policy(episodes, twin):
    camera = Camera.looking(np.array([0.6, 0.0, 0.4]), np.array([0.2, 0.0, 0.0]), 80, (80, 60))
    survey, settings = Survey((twin.robot.arms[0].chain,), ((camera,),), 0.01), gt.Training(steps=600, width=32)
    return train_network([], episodes[1:], twin.joint_map, 30, settings, cameras=[CAMERA], survey=survey)


def seen_at(episode, frame):
    return {STATE: episode.state[[frame]], CAMERA: read_frames(episode, CAMERA, None, [frame])}


def test_an_eye_finds_each_spot_in_new_pictures_within_two_pixels(policy, episodes):
    sight = sight_of(policy.network.eyes, [read_frames(episodes[0], CAMERA)])
    missed = np.abs(sight[:, 3:9] - episodes[0].extras[spots_key(CAMERA)][:, :6]).reshape(-1, 2) * [40, 30]
    assert np.median(missed.max(axis=1)) < 2


def test_a_stored_policy_acts_on_its_history_as_it_was_trained_to(policy, episodes, tmp_path):
    policy.save(tmp_path / "policy")
    loaded, episode = gt.ChunkPolicy.load(tmp_path / "policy"), episodes[0]
    loaded.limits = np.tile([-9.0, 9.0], (6, 1))
    loaded.network.shape = replace(loaded.network.shape, executed=9)  # Both looks then fall on the sight's stride.
    fresh = replace(episode, action=np.roll(episode.state, -1, axis=0))

    forgetting = loaded.act(seen_at(episode, 18))
    loaded.reset([])
    for frame in (0, 0, 9):
        loaded.note(seen_at(episode, frame))
    remembering = loaded.act(seen_at(episode, 18))
    assert np.allclose(remembering[0], episode.state[18] + embeddings(loaded, fresh)[1][18, :9], atol=1e-4)
    assert np.abs(remembering - forgetting).max() > 1e-3


@pytest.mark.parametrize(
    "damage",
    [
        lambda shape: shape.update(history=[1]),
        lambda shape: shape.update(history=[-5, 3]),
        lambda shape: shape.update(switched=[{"joint": 0, "closed": -1.0, "wide": 1.0}]),
        lambda shape: shape["survey"].update(cameras=[]),
        lambda shape: shape["survey"]["arms"][0].update(joints=[0, 1, 2, 3, 44]),
        lambda shape: shape["survey"]["cameras"][0][0].update(arm=3),
    ],
)
def test_a_policy_whose_stored_shape_is_damaged_is_refused(policy, tmp_path, damage):
    policy.save(tmp_path / "policy")
    path = tmp_path / "policy" / "groundtrip.json"
    manifest = json.loads(path.read_text())
    damage(manifest["shape"])
    path.write_text(json.dumps(manifest))
    with pytest.raises(gt.GroundtripError, match="damaged"):
        gt.ChunkPolicy.load(tmp_path / "policy")


def test_a_jaw_on_a_button_is_only_ever_switched(episodes, twin):
    def pressed(episode):
        action = episode.action.copy()
        action[:, 5] = np.where(np.arange(FRAMES) < FRAMES / 2, 1.2, 0.1)
        return replace(episode, action=action)

    settings = gt.Training(steps=2)
    policy = train_network([], list(map(pressed, episodes[:2])), twin.joint_map, 30, settings, cameras=[CAMERA])
    assert set(policy.act(seen_at(episodes[0], 0))[0, :, 5]) <= {0.1, 1.2}


def test_videos_without_labels_still_train_a_camera_policy(episodes, twin):
    unlabelled = [replace(episode, extras={OBJECTS: episode.extras[OBJECTS]}) for episode in episodes[:2]]
    policy = train_network([], unlabelled, twin.joint_map, 30, gt.Training(steps=2), cameras=[CAMERA])
    assert policy.act(seen_at(episodes[0], 0)).shape == (1, 8, 6)


@pytest.mark.parametrize(
    ("near", "reaches", "success", "untrusted", "advice"),
    [
        (4, 5, 0.9, [], "Try it on the arm"),
        (4, 5, 0.9, [CAMERA], f"Correct the cameras first: {CAMERA}"),
        (4, 5, 0.3, [], "only 30%"),
        (1, 5, 0.9, [], "Record more demos"),
        (0, 0, 0.9, [], "no reach test"),
    ],
)
def test_the_verdict_names_the_first_obstacle(near, reaches, success, untrusted, advice):
    verdict = readiness({"reach_successes": near, "reach_by_episode": range(reaches)}, success, untrusted)
    assert advice in verdict.advice
    assert verdict.ready == advice.startswith("Try it on")


def test_a_run_holds_episodes_out_only_where_there_are_videos_and_enough(recording):
    filmed = replace(recording, filmed={CAMERA: (80, 60)})
    assert len(with_episodes_held_out(filmed, 0.25).held_out) == 2
    for given, share in ((recording, 0.25), (filmed, 0), (filmed.only_episodes(range(7)), 0.25)):
        assert not with_episodes_held_out(given, share).held_out


def turning(episodes, text, degrees):
    """The same pictures, while the pan turns steadily by that much a frame."""
    turned = []
    for episode in episodes:
        angles = np.tile(episodes[0].state[0], (FRAMES, 1))
        angles[:, 0] = np.radians(degrees) * (np.arange(FRAMES) - FRAMES / 2)
        turned.append(replace(episode, state=angles, action=np.roll(angles, -1, axis=0), task=text).cut(0, FRAMES - 1))
    return turned


@pytest.fixture(scope="module")
def two_ways(episodes, twin):
    both = turning(episodes[:3], "Turn left.", 1) + turning(episodes[:3], "Turn right.", -1)
    return train_network([], both, twin.joint_map, 30, gt.Training(steps=300, width=32), cameras=[CAMERA]), both[0]


def test_one_policy_does_the_task_that_it_is_asked_for(two_ways, tmp_path):
    two_ways[0].save(tmp_path / "policy")
    policy, seen = gt.ChunkPolicy.load(tmp_path / "policy"), seen_at(two_ways[1], FRAMES // 2)

    def turn(policy, text):
        policy.reset([gt.Scenario(seen[STATE][0], (), text=text)])
        return np.degrees(policy.act(seen)[0, -1, 0])

    assert turn(policy, "turn LEFT") > 2 > -2 > turn(policy, "Turn right.")
    assert turn(policy.told("Turn right."), None) < -2 < 2 < turn(policy.told("Turn right."), "Turn left.")
    with pytest.raises(gt.GroundtripError, match=r"never learned.*Turn left"):
        turn(policy.told("Wave."), None)
    with pytest.raises(gt.GroundtripError, match="never learned"):
        turn(policy.told(""), None)
    assert turn(policy, "Please turn left") > 0


def test_a_policy_with_one_task_takes_any_text(policy, episodes):
    told = policy.told("Anything")
    told.reset([])
    assert told.act(seen_at(episodes[0], 0)).shape == (1, 8, 6)


def test_a_further_channel_is_read_beside_the_cameras(episodes, twin):
    switch = ExtraChannel("observation.switch", ("on",))
    both = [
        replace(episode, extras={**episode.extras, switch.name: np.full((len(episode), 1), float(way))})
        for way in (1, -1)
        for episode in turning(episodes[:3], None, way)
    ]
    settings = gt.Training(steps=300, width=32)
    policy = train_network([], both, twin.joint_map, 30, settings, cameras=[CAMERA], channels=[switch])
    assert list(policy.needs) == [STATE, CAMERA, switch.name]
    for way in (1, -1):
        policy.reset([])
        chunk = policy.act({**seen_at(both[0], FRAMES // 2), switch.name: np.array([[way]])})
        assert way * np.degrees(chunk[0, -1, 0]) > 2


def test_the_objects_are_no_further_channel_without_cameras(recording, twin):
    with pytest.raises(gt.GroundtripError, match="is not observed"):
        gt.train(recording, settings=gt.Training(steps=1, channels=(OBJECTS,)), twin=twin)


def test_spots_are_put_back_on_the_table_from_whichever_place_the_camera_stands_in(twin):
    arm, angles = twin.robot.arms[0], np.radians([[10, -20, 30, 60, 0, 0]])
    places = [Camera.looking(np.array([0.6, y, 0.4]), np.array([0.2, y / 2, 0]), 150, (160, 120)) for y in (-0.1, 0.2)]
    tool, hand = (part[0] for part in arm.poses(angles))
    above = Camera.looking(tool + np.array([-0.05, 0.01, 0.1]), tool, 100, (160, 120))
    on_wrist = replace(above, position=(above.position - tool) @ hand, rotation=hand.T @ above.rotation, arm=0)
    things = np.array([[*tool[:2] + 0.02, 0.01], [0.25, -0.05, 0.01]])
    for known, true in ((places, places[0]), (places, places[1]), ([on_wrist], above)):
        spots = 2 * true.project(np.vstack([tool, things]))[:, :2] / true.size - 1
        sight = np.append(np.ones(3), spots)[None]
        located = Survey((arm.chain,), (tuple(known),), 0.01).located(angles, sight, 1)
        assert located[0] == pytest.approx(np.append(things[:, :2], things[:, :2] - tool[:2]), abs=1e-6)


def test_later_commands_may_learn_from_what_a_run_held_out_unasked(recording, twin):
    held = with_episodes_held_out(replace(recording, filmed={CAMERA: (80, 60)}), 0.25)
    digests = tuple(episode.digest() for episode in held.held_out)
    twin.with_measured(held_out_slice=HeldOutSlice(held.held_by, (), digests)).check_leak(recording)
    with pytest.raises(gt.GroundtripError, match="holds out"):
        twin.with_measured(held_out_slice=HeldOutSlice("site=a", (), digests)).check_leak(recording)
