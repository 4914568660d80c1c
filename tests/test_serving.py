"""Policies over openpi's protocol."""

import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import groundtrip as gt
from groundtrip.adapters import openpi


@pytest.fixture
def address(lab):
    policy = gt.ChunkPolicy.load(lab / "out")
    with openpi.policy_server(policy, policy.joint_map, policy.fps, "127.0.0.1", 0, 10_000) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


def test_a_served_policy_acts_as_it_does_here(cli, lab, address, tmp_path):
    found = cli("evaluate", lab / "out", address, "--on", "conveyor:1", "--trials", "2", "--out", tmp_path / "t.csv")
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
