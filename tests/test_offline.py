"""Policies scored on recorded episodes."""

from types import SimpleNamespace

import numpy as np
import pytest

import groundtrip as gt
from groundtrip.data.channel import RGB
from groundtrip.data.formats.video import read_frames
from groundtrip.evaluate.offline import offline_score
from groundtrip.rig.recorded import RecordedRig

POLICIES = """
import numpy as np
import groundtrip as gt
[episode] = gt.read({dataset!r}, episodes="1").episodes

def still(seen):
    return seen["observation.state"]

def operator(seen):
    frames = np.arange(0, len(episode), 5)
    frame = frames[np.argmin(np.abs(episode.state[frames] - seen["observation.state"]).sum(axis=1))]
    return episode.action[frame : frame + 8]
"""


def test_holding_still_scores_one_and_the_operator_nearly_nothing(cli, dataset, tmp_path):
    (file := tmp_path / "policies.py").write_text(POLICIES.format(dataset=str(dataset)))
    found = cli("evaluate", f"{file}:still", f"{file}:operator", "--on", dataset, "--episodes", 1)
    still, operator = found["offline"].values()
    assert (found["evidence"], found["episodes"]) == ("stand-in", [1])
    assert still["action_error"] == pytest.approx(1, abs=1e-3)
    assert operator["action_error"] < 0.05


def test_episodes_that_a_policy_learned_from_are_refused(refusal, lab):
    assert "learned from episodes [0, 1]" in refusal(
        "evaluate", lab / "out", "--on", lab / "my-dataset", "--episodes", "0:2"
    )
    assert "no trial" in refusal("evaluate", lab / "out", "--on", lab / "my-dataset", "--trials", 3)
    assert "no dataset" in refusal("evaluate", lab / "out", "--on", lab / "out", "--episodes", 1)


def test_a_policy_is_shown_the_recorded_pictures_with_their_history(data):
    rig, name, shown = RecordedRig(gt.read(data / "so100-video", episodes="0")), "observation.images.main", []
    inputs = [gt.Channel.vector("observation.state", rig.joint_map.names), gt.Channel(name, (), RGB, history=2)]

    def act(seen):
        shown.append(seen)
        return seen["observation.state"][:, None]

    offline_score(SimpleNamespace(inputs=inputs, needs={}, reset=lambda _: None, act=act), rig, "")
    [episode] = rig.episodes
    frame = int(np.flatnonzero((episode.state == shown[3]["observation.state"]).all(axis=1))[0])
    assert np.array_equal(shown[3][name][0], read_frames(episode, name, None, [frame - 1, frame]))
