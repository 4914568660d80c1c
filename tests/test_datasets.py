import json
import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import groundtrip as gt
from groundtrip.data.episode import parse_episodes
from groundtrip.data.formats.lerobot import layouts as lerobot_layouts
from groundtrip.data.formats.lerobot.statistics import Statistics
from groundtrip.data.formats.lerobot.writer import write_lerobot
from groundtrip.data.units import SO_JOINTS, TICK, infer_joint_map, infer_units


def edit_info(root, **changes):
    path = root / "meta" / "info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def copy(dataset, tmp_path):
    return shutil.copytree(dataset, tmp_path / "copy")


def test_written_datasets_read_back_across_a_file_rollover(recording, tmp_path, monkeypatch):
    monkeypatch.setattr(lerobot_layouts, "EPISODES_PER_FILE", 3)
    write_lerobot(tmp_path, recording.episodes, recording, {})
    again = gt.read(tmp_path)
    assert len(list(tmp_path.glob("data/*/*.parquet"))) == 3
    assert again.provenance()["sha256"] == recording.provenance()["sha256"]
    assert again.task == recording.task
    stats = json.loads((tmp_path / "meta" / "stats.json").read_text())["action"]
    actions = np.concatenate([episode.action for episode in recording.episodes])
    assert stats["std"] == pytest.approx(actions.std(axis=0))
    assert stats["q10"] == pytest.approx(np.quantile(actions, 0.1, axis=0))
    assert stats["count"] == [len(actions)]


def test_quantiles_weigh_early_and_late_parts_alike():
    whole = Statistics()
    for start in range(0, 400_000, 25_000):
        part = Statistics(start)
        part.add(np.arange(start, start + 25_000))
        whole.merge(part)
    assert whole.sampled <= 40_000
    assert [whole.summary()[key][0] for key in ("q10", "q50", "q90")] == pytest.approx([4e4, 2e5, 3.6e5], rel=1e-3)


@pytest.mark.parametrize("version", ["v2.0", "v2.1"])
def test_reads_the_older_layout(recording, copy, version):
    table = pq.read_table(old := copy / "data/chunk-000/file-000.parquet")
    old.unlink()
    for index in range(8):
        rows = table.filter(pa.array(table["episode_index"].to_numpy() == index))
        pq.write_table(rows, copy / f"data/chunk-000/episode_{index:06d}.parquet")
    edit_info(
        copy, codebase_version=version, data_path="data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    )
    assert gt.read(copy).provenance()["sha256"] == recording.provenance()["sha256"]


@pytest.mark.parametrize(
    ("name", "episodes", "units", "supported"),
    [
        ("so101-chess", 20, "normalized", True),
        ("so101-desk", 50, "degrees", True),
        ("so100-video", 20, "radians", True),
        ("koch-screwdriver", 5, "normalized", False),
        ("so101-sweeps", 12, "radians", False),
    ],
)
def test_inspects_real_recordings(cli, data, name, episodes, units, supported):
    found = cli("inspect", data / name)
    assert (found["episodes"], found["units"], found["run_supported"]) == (episodes, units, supported)
    assert found["advice"]


@given(
    span=st.integers(1500, 2200) | st.integers(2350, 4000), units=st.sampled_from(["degrees", "normalized", "ticks"])
)
def test_the_encoder_step_gives_the_unit(span, units):
    ticks = np.cumsum(np.random.default_rng(span).integers(-9, 10, (600, 6)), axis=0).clip(-700, 700)
    values = {"degrees": ticks * 360 / 4095, "normalized": ticks * 200 / span, "ticks": ticks + 2048.0}[units]
    recording = gt.Recording((gt.Episode(0, values, values),), SO_JOINTS, 30)
    joint_map = infer_joint_map(recording)
    assert infer_units(recording) == units
    assert joint_map.to_sim(values)[:, :5] == pytest.approx(ticks[:, :5] * TICK, abs=TICK)
    assert joint_map.to_robot(joint_map.to_sim(values)) == pytest.approx(values)


def test_episode_ranges():
    assert parse_episodes("0:3,7,10:14:2") == [0, 1, 2, 7, 10, 12]
    for text in ("", "4:2", "a", "1:", "-1", "0:4:0"):
        with pytest.raises(gt.GroundtripError):
            parse_episodes(text)


DAMAGE = {
    "does not exist": shutil.rmtree,
    "no meta/info.json": lambda root: [shutil.rmtree(root / part) for part in ("meta", "data")],
    "no rows": lambda root: shutil.rmtree(root / "data"),
    "damaged": lambda root: (root / "data/chunk-000/file-000.parquet").write_bytes(b"PAR1 cut short"),
    "Cannot read": lambda root: (root / "meta/info.json").write_text("{"),
    "gives fps": lambda root: edit_info(root, fps=0),
    "declares format": lambda root: edit_info(root, codebase_version="v9"),
    "leaves": lambda root: edit_info(root, data_path="../{file_index}.parquet"),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_bad_dataset_is_refused_with_its_cause(refusal, copy, tmp_path, cause):
    DAMAGE[cause](copy)
    assert cause in refusal("run", copy, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_dataset_with_no_grasp_is_refused(cli, refusal, recording, tmp_path):
    def without_gripper(rows):
        return np.column_stack([rows[:, :5], np.full(len(rows), 30.0)])

    episodes = [
        replace(e, action=without_gripper(e.action), state=without_gripper(e.state)) for e in recording.episodes
    ]
    write_lerobot(tmp_path / "set", episodes, recording, {})
    assert "gripper never closes" in refusal("run", tmp_path / "set", "--out", tmp_path / "out")
    assert not cli("inspect", tmp_path / "set")["run_supported"]


def test_an_episode_with_nans_is_named_and_left_out(recording, tmp_path):
    episodes = list(recording.episodes)
    episodes[2] = replace(episodes[2], state=episodes[2].state * np.nan)
    write_lerobot(tmp_path, episodes, recording, {})
    again = gt.read(tmp_path)
    assert [episode.index for episode in again.episodes] == [0, 1, 3, 4, 5, 6, 7]
    assert "Episode 2" in again.findings[0].message
    assert list(again.lost) == [2]


def test_one_bad_reading_does_not_change_the_units(data):
    recording = gt.read(data / "so101-chess")
    recording.episodes[0].state[5, 0] = 150
    found = gt.inspect(recording)
    assert found["units"] == "normalized"
    assert "out_of_range" in [finding["code"] for finding in found["findings"]]
