"""LeRobot reads the datasets that we write, with either of its video decoders."""

import numpy as np
import pytest
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset

import groundtrip as gt
from groundtrip.data.formats.video import read_frames
from groundtrip.standin.camera import NAME


@pytest.mark.parametrize(
    ("name", "decoder"),
    [
        ("sim", "pyav"),
        ("sim", "torchcodec"),
        ("av1", "torchcodec"),
        ("mixed", "pyav"),
        ("mixed", "torchcodec"),
        ("old", "torchcodec"),
    ],
)
def test_lerobot_reads_what_we_wrote(work, name, decoder):
    ours = gt.read(work / name)
    pictures = [read_frames(episode, NAME, None, [0, len(episode) - 1]) for episode in ours.episodes]
    if name == "old":
        convert_dataset("local/old", root=work / name, push_to_hub=False)
    else:
        assert len(list((work / name).glob("data/*/*.parquet"))) > 1
    theirs = LeRobotDataset(f"local/{name}", root=work / name, video_backend=decoder)
    first = 0
    assert len(theirs) == ours.frames
    for episode, shots in zip(ours.episodes, pictures, strict=True):
        for frame, shot in zip((0, len(episode) - 1), shots, strict=True):
            row = theirs[first + frame]
            assert np.array_equal(row["action"], episode.action[frame])
            assert np.array_equal(row["observation.state"], episode.state[frame])
            assert (row["task"], row["episode_index"]) == (episode.task, episode.index)
            assert np.abs(255 * row[NAME].permute(1, 2, 0).numpy() - shot).mean() < 2
        first += len(episode)
    actions = np.concatenate([episode.action for episode in ours.episodes])
    assert theirs.meta.stats["action"]["mean"] == pytest.approx(actions.mean(axis=0), abs=1e-3)
    assert theirs.meta.stats["action"]["std"] == pytest.approx(actions.std(axis=0), abs=1e-3)
