"""Datasets, logs and HDF5 files as other tools, copies and interruptions leave them."""

import io
import json
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from recordings import (
    EPISODE_TABLE,
    FRAMES,
    NAMES,
    ROWS,
    counting,
    demos,
    edit_info,
    edit_table,
    filmed,
    messages,
    red_of,
    same_values,
    stored,
)

import groundtrip as gt
from groundtrip.data import limits
from groundtrip.data.episode import OBJECTS, OTHER_ENVIRONMENT
from groundtrip.data.formats.tables import decoded
from groundtrip.data.formats.video import encode, read_frames

CAMERA = "observation.images.top"
CLEAN = demos(count=3)
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


def assert_shows(episode, camera, first=0):
    frames = [0, 1, 50, FRAMES - 1]
    pictures = read_frames(episode, camera, None, frames)
    assert pictures[..., 0].mean(axis=(1, 2)) == pytest.approx(red_of(first + np.array(frames)), abs=7)
    assert pictures[..., 2].mean() == pytest.approx(20, abs=7)


def encoded(picture, kind):
    Image.fromarray(picture).save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


@pytest.fixture
def root(tmp_path):
    return stored(tmp_path / "set", CLEAN)


def test_every_numeric_feature_is_kept_and_no_digest_changes(root):
    rows = np.arange(CLEAN.frames, dtype=float)
    before = gt.read(root).provenance()["sha256"]
    added = {
        "observation.force": np.column_stack([rows, np.where(rows == 3, np.nan, -rows)]).tolist(),
        "touch": np.ones((len(rows), 2, 3)).tolist(),
        "next.done": (rows % FRAMES == FRAMES - 1).tolist(),
        OBJECTS: np.zeros((len(rows), 2)).tolist(),
        "note": ["text"] * len(rows),
    }
    edit_table(root / ROWS, lambda columns: columns.update(added))
    edit_info(root, lambda info: info["features"].update({"observation.force": {"names": ["fx", "fy"]}}))
    read = gt.read(root)
    shapes = {key: values.shape[1] for key, values in read.episodes[1].extras.items()}
    assert shapes == {"observation.force": 2, "touch": 6, "next.done": 1, OTHER_ENVIRONMENT: 2}
    assert shapes == {key: len(names) for key, names in read.extra_names.items()}
    assert read.extra_names["observation.force"] == ["fx", "fy"]
    assert read.episodes[1].extras["observation.force"][0].tolist() == [FRAMES, -FRAMES]
    assert (read.provenance()["sha256"], read.findings) == (before, ())


def test_a_feature_past_the_limit_is_left_out_and_the_joints_are_read(root, monkeypatch):
    edit_table(root / ROWS, lambda columns: columns.update(depth=np.zeros((CLEAN.frames, 100)).tolist()))
    monkeypatch.setattr(limits, "MOST_VALUES", 50 * CLEAN.frames)
    read = gt.read(root)
    assert (read.extra_names, read.findings[0].code) == ({}, "features_left_out")


def split_features(columns):
    for key in ("action", "observation.state"):
        rows = np.array(columns.pop(key))
        columns |= {f"{key}.arm": rows[:, :5].tolist(), f"{key}.gripper": rows[:, 5].tolist()}


def repeat_rows(columns):
    for values in columns.values():
        values.insert(7, values[7])


CLUTTER = {
    "a second download": (lambda root: shutil.copy(root / ROWS, root / ROWS.replace("0.par", "0 (1).par")), "(1)"),
    "a cut download": (lambda root: (root / ROWS.replace("0.par", "0 (1).par")).write_bytes(b"PAR1"), "(1)"),
    "companions": (lambda root: [p.with_name(f"._{p.name}").write_bytes(b"\0") for p in list(root.rglob("*.*"))], ""),
    "a template that fits nothing": (lambda root: edit_info(root, lambda i: i.update(data_path="d/{n}")), "data_path"),
    "a short version": (lambda root: edit_info(root, lambda info: info.update(codebase_version="3.0")), ""),
    "a repeated row": (lambda root: edit_table(root / ROWS, repeat_rows), "declares"),
    "false lengths": (
        lambda root: edit_table(root / EPISODE_TABLE, lambda c: c.update(length=[9, 120, 120])),
        "episode 0",
    ),
    "split features": (lambda root: (edit_table(root / ROWS, split_features), (root / "meta/stats.json").unlink()), ""),
}


@pytest.mark.parametrize("fault", CLUTTER)
def test_the_rows_are_read_whatever_lies_beside_them(root, fault):
    spoil, named = CLUTTER[fault]
    spoil(root)
    read = gt.read(root)
    assert same_values(read, CLEAN)
    assert named in messages(read.findings) if named else not messages(read.findings)
    assert "record it again" not in messages(read.findings).lower()


@pytest.mark.parametrize("name", [ROWS, "meta/info.json", f"videos/{CAMERA}/chunk-000/file-000.mp4"])
def test_a_git_lfs_pointer_is_named(refusal, tmp_path, name):
    root = filmed(tmp_path / "set", CLEAN, {CAMERA: lambda _: counting()})
    (root / name).write_bytes(POINTER)
    assert "git lfs pull" in refusal("mix", root, root, "--real-share", 0.5, "--out", tmp_path / "mix")


def test_an_id_is_looked_for_where_lerobot_records(tmp_path, monkeypatch):
    stored(tmp_path / "home/me/demos", CLEAN)
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("groundtrip.data.formats.hub.download", pytest.fail)
    monkeypatch.chdir(tmp_path)
    assert same_values(gt.read("me/demos"), CLEAN)


@pytest.fixture(scope="module")
def one_video(tmp_path_factory):
    """Three episodes whose clips follow each other in one file, and a way to declare where they lie."""
    root = filmed(tmp_path_factory.mktemp("set"), CLEAN, {CAMERA: lambda _: counting(2)})
    video = root / f"videos/{CAMERA}/chunk-000/file-000.mp4"

    def declare(frames, starts, stops):
        video.write_bytes(encode(counting(frames), 30, "h264"))
        places = {"file_index": [0] * 3, "from_timestamp": np.divide(starts, 30), "to_timestamp": np.divide(stops, 30)}
        edit_table(root / EPISODE_TABLE, lambda c: c.update({f"videos/{CAMERA}/{k}": v for k, v in places.items()}))
        return gt.read(root)

    return declare


@settings(max_examples=8)
@given(st.floats(0.5, 20), st.sampled_from([1, -1]))
def test_a_file_with_a_frame_for_each_row_is_believed_over_its_offsets(one_video, error, sign):
    starts = FRAMES * np.arange(3) + [0, sign * error, 0]
    read = one_video(3 * FRAMES, starts, starts + FRAMES)
    assert_shows(read.episodes[1], CAMERA, FRAMES)
    assert "episode 1 " in messages(read.findings, "video_offsets_repaired")


def test_one_clip_that_is_too_long_is_used_and_clips_that_overlap_are_not(one_video):
    read = one_video(380, [0, 120, 260], [120, 260, 380])
    assert_shows(read.episodes[2], CAMERA, 260)
    assert [f["severity"] for f in gt.inspect(read)["findings"] if f["code"] == "video_offsets"] == ["warning"]
    findings = gt.inspect(one_video(380, [0, 110, 260], [120, 230, 380]))["findings"]
    assert "reach into" in messages(findings, "video_offsets")


@pytest.mark.parametrize(
    "declared",
    [
        {"video_path": "videos/{video_key}/episode_{episode_index:03d}.mp4"},
        {"video_path": "videos/{camera}_{episode}.mp4"},
        {"video_path": None},
        {"features": {CAMERA: {"dtype": "video", "shape": [8000, 8000, 3]}}},
    ],
)
def test_videos_are_believed_over_their_template_size_and_rate(tmp_path, declared):
    root = filmed(tmp_path, CLEAN, {CAMERA: lambda index: counting(first=index)}, "v2.1", rate=25)
    edit_info(root, lambda info: info.update(declared))
    read = gt.read(root)
    assert read.filmed == {CAMERA: (24, 16)}
    assert_shows(read.episodes[2], CAMERA, 2)
    assert "video_path" in messages(read.findings) or "8000x8000" in messages(read.findings)


def test_pictures_past_the_limit_are_refused(refusal, tmp_path, monkeypatch):
    root = filmed(tmp_path / "set", CLEAN, {CAMERA: lambda _: counting()})
    monkeypatch.setattr(limits, "MOST_PIXELS", 100)
    assert "limit" in refusal("mix", root, root, "--real-share", 0.5, "--out", tmp_path / "mix")


@pytest.mark.parametrize("in_files", [False, True])
def test_pictures_in_the_rows_are_a_camera(root, tmp_path, in_files):
    cells = [{"bytes": encoded(picture, "PNG"), "path": f"{k}.png"} for k, picture in enumerate(counting(CLEAN.frames))]
    for cell in cells if in_files else ():
        (root / cell["path"]).write_bytes(cell["bytes"])
        cell["bytes"] = None
    edit_table(root / ROWS, lambda columns: columns.update({CAMERA: cells}))
    pq.write_table(pq.read_table(root / ROWS), root / ROWS, row_group_size=100)
    read = gt.read(root)
    assert_shows(read.episodes[2], CAMERA, 2 * FRAMES)
    gt.mix(read, read, tmp_path / "mix", 0.5)
    assert_shows(gt.read(tmp_path / "mix").episodes[1], CAMERA, FRAMES)


def test_a_mix_has_the_real_order_of_columns(root, tmp_path):
    sim = demos(seed=1, count=3)
    gt.mix(gt.read(root), sim.only_channels(NAMES[::-1]), tmp_path / "mix", 0.5)
    mixed = gt.read(tmp_path / "mix")
    assert mixed.names == NAMES
    assert same_values(mixed.only_episodes([3, 4, 5]), sim)


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_the_origin_outlasts_the_manifest(root, tmp_path, version):
    sim = stored(tmp_path / "sim", replace(CLEAN, origin="twin"), version)
    gt.mix(gt.read(root), gt.read(sim), tmp_path / "mix", 0.5, version)
    (tmp_path / "mix/groundtrip.json").unlink()
    assert [gt.read(folder).origin for folder in (root, sim, tmp_path / "mix")] == ["real", "twin", "mixed"]


def test_each_episode_has_its_quantiles(root):
    row = pq.read_table(root / EPISODE_TABLE).to_pylist()[1]
    for name, share in (("q01", 0.01), ("q99", 0.99)):
        assert row[f"stats/action/{name}"] == pytest.approx(np.quantile(CLEAN.episodes[1].action, share, 0), abs=1e-4)


HEADER = "t,cmd.a,cmd.b,pos.a,pos.b,volts"
TABLE = np.column_stack([np.arange(FRAMES) / 50, CLEAN.episodes[0].action[:, :2], CLEAN.episodes[0].state[:, :2]])
LINES = [",".join(f"{value:.6f}" for value in (*row, 12)) for row in TABLE]
LOGS = {
    "a title": ["Arm log, bench 2", "rate,50", "", HEADER, *LINES],
    "comments": ["# logger 1.2", f"# {HEADER}", *LINES[:9], "# paused", *LINES[9:]],
    "a row of units": [HEADER, "s,deg,deg,deg,deg,V", *LINES],
    "a cut last line": [HEADER, *LINES, "2.4,1.5,-"],
    "a repeated row": [HEADER, *LINES[:9], *LINES[8:]],
    "a repeated header": [HEADER, *LINES[:9], HEADER, *LINES[9:]],
    "typeset minus signs": [HEADER, *(line.replace("-", "−") for line in LINES)],
    "semicolons": ["Messung 1, Arm", *(line.replace(",", ";").replace(".", ",") for line in LINES)],
}
LOGS["semicolons"].insert(1, HEADER.replace(",", ";"))


@pytest.mark.parametrize("form", LOGS)
def test_a_log_is_read_to_the_same_values(tmp_path, form):
    (tmp_path / "log.csv").write_text("\n".join(LOGS[form]))
    read = gt.read(tmp_path / "log.csv")
    [episode] = read.episodes
    assert np.hstack([episode.action, episode.state]) == pytest.approx(TABLE[:, 1:], abs=1e-5)
    assert (read.fps, episode.extras["volts"].mean()) == (50, 12)


def test_a_blank_cell_and_a_stray_file_lose_nothing_of_a_folder_of_logs(tmp_path):
    cells = LINES[30].split(",")
    (tmp_path / "run1.csv").write_text(
        "\n".join([HEADER, *LINES[:30], ",".join([cells[0], "", *cells[2:]]), *LINES[31:]])
    )
    (tmp_path / "notes.csv").write_text("run,who\n1,me\n")
    read = gt.read(tmp_path)
    assert read.episodes[0].action == pytest.approx(TABLE[:, 1:3], abs=0.3)
    assert "notes.csv" in messages(read.findings, "stray_file")


@pytest.mark.parametrize(
    ("lines", "code", "episodes"),
    [
        ([], "stray_file", 1),
        ([*LINES[:30], LINES[31], LINES[30], *LINES[32:]], "rows_sorted", 2),
        ([*LINES, *LINES[:40]], "damaged_file", 1),
    ],
)
def test_an_empty_or_disordered_log_is_named_and_loses_no_other(tmp_path, lines, code, episodes):
    (tmp_path / "run1.csv").write_text("\n".join([HEADER, *lines]))
    (tmp_path / "run2.csv").write_text("\n".join([HEADER, *LINES]))
    read = gt.read(tmp_path)
    assert "run1.csv" in messages(read.findings, code)
    assert len(read.episodes) == episodes
    assert np.hstack([read.episodes[0].action, read.episodes[0].state]) == pytest.approx(TABLE[:, 1:], abs=1e-5)
    assert read.episodes[0].extras["volts"].mean() == 12


@pytest.mark.parametrize("column", [0, 1, 3])
@pytest.mark.parametrize("blank", ["", "None", "#DIV/0!"])
def test_one_cell_of_a_log_without_a_number_is_bridged_and_named(tmp_path, column, blank):
    cells = LINES[30].split(",")
    cells[column] = blank
    (tmp_path / "log.csv").write_text("\n".join([HEADER, *LINES[:30], ",".join(cells), *LINES[31:]]))
    read = gt.read(tmp_path / "log.csv")
    assert read.episodes[0].state[:-1] == pytest.approx(TABLE[:-1, 3:], abs=0.3)
    assert messages(read.findings, "glitches_filled" if column else "rows_left_out")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["é", "größer", "ø", "5 °C – €"])
def test_text_opens_in_the_encodings_that_spreadsheets_save(tmp_path, encoding, word):
    (tmp_path / "a.csv").write_bytes(f"name,value\r\n{word},1\r\n".encode(encoding))
    assert decoded(tmp_path / "a.csv") == f"name,value\n{word},1\n"


@pytest.mark.parametrize("compressed", [False, True])
def test_aloha_pictures_and_other_arrays_are_kept(tmp_path, compressed):
    clean = CLEAN.episodes[0]
    pictures = counting()
    if compressed:
        files = [encoded(np.ascontiguousarray(picture[..., ::-1]), "JPEG").ljust(900, b"\0") for picture in pictures]
        pictures = np.array([np.frombuffer(file, np.uint8) for file in files])
    with h5py.File(tmp_path / "episode_0.hdf5", "w") as file:
        file.attrs["compress"] = compressed
        file.update({"action": clean.action, "observations/qpos": clean.state, "observations/effort": -clean.state})
        file["observations/images/top"] = pictures
    [episode] = gt.read(tmp_path).episodes
    assert_shows(episode, CAMERA)
    assert np.array_equal(episode.extras["observations/effort"], -clean.state)


@pytest.mark.parametrize(("arm", "are_joints"), [("OSC_POSE", False), ("JOINT_POSITION", True)])
def test_only_the_arms_controller_says_what_robomimic_actions_are(tmp_path, arm, are_joints):
    clean = CLEAN.episodes[0]
    parts = {
        name: {"type": kind, "input_type": "absolute"} for name, kind in (("right", arm), ("torso", "JOINT_POSITION"))
    }
    settings = {"control_freq": 20, "controller_configs": {"type": "BASIC", "body_parts": parts}}
    with h5py.File(tmp_path / "demo.hdf5", "w") as file:
        file.update({"data/demo_0/actions": clean.action, "data/demo_0/obs/robot0_joint_pos": clean.state})
        file["data/demo_0/obs/agentview_image"] = counting()
        file["data"].attrs["env_args"] = json.dumps({"env_kwargs": settings})
    [episode] = gt.read(tmp_path).episodes
    assert np.array_equal(episode.action, clean.action) == are_joints
    assert_shows(episode, "observation.images.agentview_image")


def test_an_hdf5_file_that_lacks_an_array_loses_only_its_episode(tmp_path):
    for episode in demos(count=3).episodes:
        with h5py.File(tmp_path / f"episode_{episode.index}.hdf5", "w") as file:
            file["observations/qpos"] = episode.state
            if episode.index != 1:
                file["action"] = episode.action
    read = gt.read(tmp_path)
    assert [episode.index for episode in read.episodes] == [0, 2]
    assert "episode_1.hdf5" in messages(read.findings, "damaged_file")
