"""Policies over openpi's protocol."""

import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from released.surface import STORED
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve

import groundtrip as gt
from groundtrip.adapters import openpi
from groundtrip.adapters.openpi_inputs import channel_in
from groundtrip.data.episode import STATE
from groundtrip.standin.camera import NAME


@pytest.fixture
def address():
    policy = gt.ChunkPolicy.load(STORED / "run")
    with openpi.policy_server(policy, policy.joint_map, policy.fps, "127.0.0.1", 0, 10_000) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


def test_a_served_policy_acts_as_it_does_here(cli, address, tmp_path):
    found = cli("evaluate", STORED / "run", address, "--on", "standin:3", "--trials", "2", "--out", tmp_path / "t.csv")
    here, there = (gt.read(folder).episodes[1].action[:16] for folder in found["rollouts"].values())
    assert there == pytest.approx(here, abs=0.05)


def test_the_server_refuses_bad_and_large_messages(address):
    for message, answer in (
        (b"\xc1", "MessagePack"),
        (openpi.pack({"state": [1.0]}), "6 finite"),
        (bytes(20_000), None),
    ):
        with connect(address, proxy=None) as socket:
            socket.recv()
            socket.send(message)
            if answer:
                assert answer in socket.recv()
            with pytest.raises(ConnectionClosed):
                socket.recv(5)


@given(
    st.sampled_from(["<f4", "O", "V8", "f4,f4", "", 3]),
    st.binary(max_size=8),
    st.lists(st.integers(-2, 2**40), max_size=3),
)
def test_only_arrays_of_numbers_are_unpacked(dtype, data, shape):
    try:
        found = openpi.unpack(
            openpi.pack({"a": {b"__ndarray__": True, b"dtype": dtype, b"data": data, b"shape": shape}})
        )
    except gt.GroundtripError:
        return
    assert found["a"].dtype == np.float32


def test_the_server_states_its_chunk_and_refuses_other_units(address):
    episode = gt.read(STORED / "demos").episodes[0]
    objects = {"environment_state": np.zeros(14)}
    policy = openpi.Remote(address)
    metadata = policy.reset()
    for state in episode.state[::40]:
        assert len(policy({"state": state, **objects})["actions"]) == metadata["action_horizon"] == 8
    for state, cause in ((np.radians(episode.state[0]), "radians"), (2048 + 11.4 * episode.state[0], "no pose")):
        policy.reset()
        with pytest.raises(gt.GroundtripError, match=f"{cause}.*in degrees"):
            policy({"state": state, **objects})
    policy.close()


@pytest.mark.parametrize("size", [(224, 168), (224, 126), (167, 224), (224, 224)])
def test_a_letterboxed_picture_is_seen_without_its_bars(size):
    [camera] = gt.ChunkPolicy.load(STORED / "camera_policy").inputs[1:]
    picture = np.random.default_rng(0).integers(1, 256, (size[1], size[0], 3), np.uint8)
    picture[:9] = 0  # A dark edge of its own.
    square = Image.new("RGB", (224, 224))
    square.paste(Image.fromarray(picture), ((224 - size[0]) // 2, (224 - size[1]) // 2))
    expected = np.array(Image.fromarray(picture).resize((80, 60), Image.Resampling.BOX))
    assert np.array_equal(channel_in({"images": {"front": np.array(square).transpose(2, 0, 1)}}, camera), expected)


def test_a_server_can_be_sent_nested_images():
    received = []

    def talk(socket):
        socket.send(openpi.pack({}))
        for frame in socket:
            received.append(openpi.unpack(frame))
            socket.send(openpi.pack({"actions": received[-1]["state"]}))

    picture = np.arange(4 * 5 * 3, dtype=np.uint8).reshape(4, 5, 3)
    with serve(talk, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        query = f"state={STATE}&images/cam_high={NAME}&observation/image={NAME}"
        policy = openpi.Remote(f"ws://127.0.0.1:{server.socket.getsockname()[1]}?{query}")
        policy({STATE: np.zeros(6), NAME: picture, "prompt": "go"})
        policy.close()
    assert set(received[0]) == {"state", "images", "observation/image", "prompt"}
    assert np.array_equal(received[0]["images"]["cam_high"], picture.transpose(2, 0, 1))
    assert np.array_equal(received[0]["observation/image"], picture)
