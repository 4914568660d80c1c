"""openpi's own client, in an environment of its own, against our server."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import groundtrip as gt
from groundtrip.adapters.openpi_inputs import without_letterbox
from groundtrip.data.formats.video import read_frames
from groundtrip.rig.inputs import resized
from groundtrip.standin.camera import NAME

CLIENT = """
import json, sys
import numpy as np
from openpi_client.websocket_client_policy import WebsocketClientPolicy
policy = WebsocketClientPolicy("127.0.0.1", int(sys.argv[1]))
answer = policy.infer({key: np.array(value, np.float32) for key, value in json.loads(sys.argv[2]).items()})
print(json.dumps(answer["actions"].tolist()))
"""


def test_openpis_own_client_gets_our_policys_commands(work):
    policy, episode = gt.ChunkPolicy.load(work / "run"), gt.read(work / "real").episodes[0]
    seen = {"observation.state": episode.state[0], **{key: values[0] for key, values in episode.extras.items()}}
    command = [sys.executable, "-m", "groundtrip", "serve", work / "run", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            port = json.loads(server.stdout.readline())["address"].rpartition(":")[2]
            message = json.dumps({key: value.tolist() for key, value in seen.items()})
            answer = subprocess.check_output([os.environ["OPENPI_PYTHON"], "-c", CLIENT, port, message], timeout=120)
        finally:
            server.terminate()
    seen["observation.state"] = policy.joint_map.to_sim(episode.state[0])
    expected = policy.joint_map.to_robot(policy.act({key: value[None] for key, value in seen.items()})[0])
    assert np.array(json.loads(answer)) == pytest.approx(expected, abs=1e-3)


PAD = """
import sys
import numpy as np
from openpi_client.image_tools import resize_with_pad
np.save(sys.argv[1], resize_with_pad(np.load(sys.argv[1]), 224, 224))
"""


def test_openpis_own_padding_is_taken_off(work, tmp_path):
    [picture] = read_frames(gt.read(work / "real").episodes[0], NAME, None, [0])
    np.save(tmp_path / "picture.npy", picture)
    subprocess.run([os.environ["OPENPI_PYTHON"], "-c", PAD, tmp_path / "picture.npy"], check=True)
    cropped = without_letterbox(np.load(tmp_path / "picture.npy"))
    assert cropped.shape == (168, 224, 3)
    assert np.abs(resized(cropped).astype(int) - resized(picture)).mean() < 2
