import http.server
import json
import re
import shutil
import threading
from dataclasses import replace

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import groundtrip as gt
from groundtrip.data import limits
from groundtrip.data.formats.lerobot import layouts as lerobot_layouts
from groundtrip.data.formats.lerobot.writer import EpisodeWithVideo, write_lerobot
from groundtrip.data.formats.video import encode, read_frames
from groundtrip.data.units import SO_JOINTS, TICK, infer_joint_map

DATA, CAMERA = "data/chunk-000/file-000.parquet", "observation.images.top"
NAMES = tuple(f"{joint}.pos" for joint in SO_JOINTS)


def wave(episode, late):
    clock = (np.arange(90)[:, None] - late) / 30
    return np.round(400 * np.sin(clock * np.linspace(1.5, 6, 6) + episode + np.arange(6))) * np.degrees(TICK) + [
        0,
        0,
        0,
        0,
        0,
        40,
    ]


CLEAN = gt.Recording(tuple(gt.Episode(n, wave(n, 0), wave(n, 1.3)) for n in range(4)), NAMES, 30)


@pytest.fixture
def root(tmp_path):
    write_lerobot(tmp_path / "set", CLEAN.episodes, CLEAN, {})
    return tmp_path / "set"


def rewrite(root, **columns):
    table = pq.read_table(root / DATA).to_pydict()
    for name, change in columns.items():
        key = "observation.state" if name == "state" else name
        table[key] = change and change(np.array(table[key])).tolist()
    pq.write_table(pa.table({key: values for key, values in table.items() if values}), root / DATA)


def rename(root, action, state):
    info = json.loads((root / "meta/info.json").read_text())
    info["features"]["action"]["names"], info["features"]["observation.state"]["names"] = action, state
    (root / "meta/info.json").write_text(json.dumps(info))


def in_radians(rows):
    return np.column_stack([np.radians(rows[:, :5]), rows[:, 5]])


# Each fault, and the finding that it must give. The values must come out right all the same.
MENDED = {
    "actions in radians": (lambda r: rewrite(r, action=in_radians), "units_converted"),
    "actions in ticks": (
        lambda r: rewrite(r, action=lambda a: np.round(a / np.degrees(TICK) + 2047.5)),
        "units_converted",
    ),
    "named in another order": (lambda r: (rewrite(r, action=np.fliplr), rename(r, SO_JOINTS[::-1], NAMES)), None),
    "misnamed order": (lambda r: rewrite(r, action=np.fliplr), "actions_reordered"),
    "unnamed": (lambda r: rename(r, None, None), "joints_unnamed"),
    "more states": (
        lambda r: (rewrite(r, state=lambda s: np.hstack([s[:, :1], s])), rename(r, NAMES, ["load", *NAMES])),
        "channels_unpaired",
    ),
    "velocities": (
        lambda r: (
            rewrite(r, **dict.fromkeys(("state", "action"), lambda s: s[:, [*range(6), 0]])),
            rename(r, *[[*NAMES, "x.vel"]] * 2),
        ),
        "velocity_channel",
    ),
    "false clock": (lambda r: rewrite(r, timestamp=lambda t: 1.7 * t), "clock_disagrees"),
    "jittery clock": (lambda r: rewrite(r, timestamp=lambda t: t + 0.008 * np.sin(np.arange(len(t)))), "uneven_clock"),
    "gaps": (lambda r: rewrite(r, episode_index=lambda n: 3 * n), "episode_gaps"),
    "no frame numbers": (lambda r: rewrite(r, frame_index=None, task_index=None), None),
    "stale statistics": (lambda r: (r / "meta/stats.json").write_text('{"action": {"mean": [9]}}'), "statistics_stale"),
    "no meta": (lambda r: shutil.rmtree(r / "meta"), "meta_missing"),
}


@pytest.mark.parametrize("fault", MENDED)
def test_a_fault_is_named_and_mended(root, fault):
    damage, code = MENDED[fault]
    assert not gt.read(root).findings
    damage(root)
    read = gt.read(root)
    assert code is None or code in [finding.code for finding in read.findings]
    assert read.fps == 30
    for ours, clean in zip(read.episodes, CLEAN.episodes, strict=True):
        assert np.hstack([ours.action, ours.state]) == pytest.approx(np.hstack([clean.action, clean.state]), abs=0.05)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"action": lambda a: a * 200 / 1500 / np.degrees(TICK)}, "units_differ"),
        ({"state": lambda s: s * [1, 0, 1, 1, 1, 1]}, "hardware_fault"),
        ({"action": lambda a: a / [1, 1, 1, 1, 1, 100]}, "units_differ"),
        ({"action": lambda a: a + np.array([0, 0, 40, 0, 0, 0])}, "zeros_differ"),
        ({"action": lambda a: np.gradient(a, axis=0).clip(-5, 5)}, "actions_not_positions"),
    ],
)
def test_a_fault_that_cannot_be_mended_is_an_error(cli, root, change, code):
    rewrite(root, **change)
    assert (code, "error") in [(f["code"], f["severity"]) for f in cli("inspect", root)["findings"]]


def test_an_episode_with_a_stuck_joint_is_left_out_and_one_in_radians_is_converted(root):
    def spoil(rows, factors):
        return rows * np.repeat([np.ones(6), factors, np.full(6, np.pi / 180), np.ones(6)], 90, axis=0)

    rewrite(root, state=lambda s: spoil(s, [0, 1, 1, 1, 1, 1]), action=lambda a: spoil(a, np.ones(6)))
    read = gt.read(root)
    assert list(read.lost) == [1]
    assert read.episodes[1].state == pytest.approx(CLEAN.episodes[2].state, abs=1e-3)


def test_the_old_zero_and_names_map_to_the_model():
    old = replace(CLEAN, names=tuple(f"main_{joint}" for joint in SO_JOINTS))
    assert np.degrees(infer_joint_map(old).to_sim(np.array([0, 90, 90, 0, 0, 0])))[:5] == pytest.approx(0)


def test_a_stale_calibration_is_refused(refusal, root, tmp_path):
    (tmp_path / "c.json").write_text(json.dumps({joint: {"range_min": 0, "range_max": 2000} for joint in SO_JOINTS}))
    assert "stale" in refusal("fit", root, "--calibration", tmp_path / "c.json", "--out", tmp_path / "twin")


def test_a_file_without_its_footer_loses_only_its_episodes(tmp_path, monkeypatch):
    monkeypatch.setattr(lerobot_layouts, "EPISODES_PER_FILE", 2)
    write_lerobot(tmp_path, CLEAN.episodes, CLEAN, {})
    (tmp_path / DATA).write_bytes((tmp_path / DATA).read_bytes()[:-200])
    read = gt.read(tmp_path)
    assert ([episode.index for episode in read.episodes], list(read.lost)) == ([2, 3], [0, 1])
    assert "[0, 1]" in read.findings[1].message


@pytest.fixture
def filmed(tmp_path):
    """Each picture's brightness is its frame's number, from 10 frames before the episode."""
    clip = np.tile(2 * np.arange(100, dtype=np.uint8)[:, None, None, None], (1, 16, 16, 3))
    episodes = [EpisodeWithVideo(e, {CAMERA: encode(clip, 30, "h264")}, {CAMERA: clip}) for e in CLEAN.episodes]
    write_lerobot(tmp_path, episodes, replace(CLEAN, filmed={CAMERA: (16, 16)}), {})

    def shifted(start, stop):
        table = pq.read_table(path := tmp_path / "meta/episodes/chunk-000/file-000.parquet").to_pydict()
        table[f"videos/{CAMERA}/from_timestamp"][1], table[f"videos/{CAMERA}/to_timestamp"][1] = start / 30, stop / 30
        pq.write_table(pa.table(table), path)
        return gt.read(tmp_path)

    return shifted


def test_video_offsets_are_followed_and_checked(filmed):
    assert read_frames(filmed(10, 100).episodes[1], CAMERA, None, [5]).mean() == pytest.approx(30, abs=2)
    faults = {(10, 100): None, (20, 110): "episode 1, .* too short.* pass the end", (0, 96): r"\[1\].* drift"}
    for span, fault in faults.items():
        found = [f["message"] for f in gt.inspect(filmed(*span))["findings"] if f["code"] == "video_offsets"]
        assert [bool(re.search(fault, message)) for message in found] == ([True] if fault else [])


@pytest.mark.parametrize(
    "template", ["../{video_key}.mp4", "/{video_key}", "{video_key.__class__}", "{file_index:999999999d}"]
)
def test_a_video_template_that_leaves_the_folder_is_refused(filmed, refusal, tmp_path, template):
    info = json.loads((tmp_path / "meta/info.json").read_text())
    (tmp_path / "meta/info.json").write_text(json.dumps(info | {"video_path": template}))
    assert "video_path" in refusal("inspect", tmp_path)


def test_past_the_limits_a_file_is_refused_before_it_is_read(refusal, root, tmp_path, monkeypatch):
    with h5py.File(tmp_path / "huge.hdf5", "w") as file:
        file.create_dataset("action", (10**10, 6), "f4", chunks=True)
    assert "limit" in refusal("inspect", tmp_path / "huge.hdf5")
    monkeypatch.setattr(limits, "MOST_VALUES", 1000)
    assert "limit" in refusal("inspect", root)
    (root / "meta/info.json").write_text("[" * 100_000)
    assert "Cannot read" in refusal("inspect", root)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda part: st.lists(part, max_size=3) | st.dictionaries(st.text(max_size=3), part, max_size=3),
    max_leaves=5,
)


@given(st.data())
def test_no_info_json_crashes_the_reader(tmp_path_factory, data):
    if not (root := tmp_path_factory.getbasetemp() / "fuzzed").exists():
        write_lerobot(root, CLEAN.episodes, CLEAN, {})
        shutil.copy(root / "meta/info.json", root / "clean.json")
    info = json.loads((root / "clean.json").read_text())
    info["features"][CAMERA] = {"dtype": "video", "shape": [16, 16, 3], "info": {}}
    for part in (info["features"]["action"], info["features"][CAMERA], info):
        part[data.draw(st.sampled_from(sorted(part)))] = data.draw(JSON)
    (root / "meta/info.json").write_text(json.dumps(info))
    try:
        assert gt.read(root).frames == CLEAN.frames
    except gt.GroundtripError as error:
        assert "info.json" in str(error) or "no readable" in str(error)


@given(
    st.lists(
        st.lists(st.sampled_from(["0", "0.02", "0.04", "1", "-1e300", "nan", "", "x", '"']), min_size=2, max_size=4),
        max_size=5,
    )
)
def test_no_log_crashes_the_reader(tmp_path_factory, rows):
    (path := tmp_path_factory.getbasetemp() / "log.csv").write_text("\n".join(["t,cmd,pos", *map(",".join, rows)]))
    try:
        assert all(np.isfinite(episode.state).all() for episode in gt.read(path).episodes)
    except gt.GroundtripError as error:
        assert len(str(error)) < 500


@pytest.mark.parametrize("kind", ["ros1", "sqlite", "mcap", "bare mcap"])
def test_bags_with_commands_on_another_topic_and_clock(tmp_path, kind):
    store, clean = get_typestore(Stores.ROS1_NOETIC if kind == "ros1" else Stores.LATEST), CLEAN.episodes[0]
    path, types, plugins = tmp_path / ("a.bag" if kind == "ros1" else "a"), store.types, rosbag2.StoragePlugin
    plugin = plugins.SQLITE3 if kind == "sqlite" else plugins.MCAP
    with rosbag1.Writer(path) if kind == "ros1" else rosbag2.Writer(path, version=9, storage_plugin=plugin) as bag:
        topics = [
            bag.add_connection(name, "sensor_msgs/msg/JointState", typestore=store)
            for name in ("/joint_states", "/leader")
        ]
        for frame in range(len(clean)):
            for topic, rows, order, clock in zip(
                topics, (clean.state, clean.action), (1, -1), (0, 1234.5), strict=True
            ):
                seconds = 1.7e9 + frame / 30 + 0.002 * bool(clock)
                stamp = types["builtin_interfaces/msg/Time"](*map(int, divmod((seconds - clock) * 1e9, 1e9)))
                header = types["std_msgs/msg/Header"](*([frame] if kind == "ros1" else []), stamp, "")
                message = types[topic.msgtype](
                    header, list(SO_JOINTS[::order]), rows[frame, ::order].copy(), np.zeros(0), np.zeros(0)
                )
                pack = store.serialize_ros1 if kind == "ros1" else store.serialize_cdr
                bag.write(topic, int((seconds + 0.003 * (frame % 3)) * 1e9), pack(message, topic.msgtype))
    read = gt.read(next(path.glob("*.mcap")) if kind == "bare mcap" else path)
    assert (read.names, read.fps) == (SO_JOINTS, 30)
    assert np.array_equal(read.episodes[0].action, clean.action)
    assert np.array_equal(read.episodes[0].state, clean.state)


def test_aloha_and_robomimic_files(tmp_path):
    clean = CLEAN.episodes[0]
    with h5py.File(tmp_path / "aloha.hdf5", "w") as file:
        file["action"], file["observations/qpos"] = clean.action, clean.state
    read = gt.read(tmp_path / "aloha.hdf5")
    assert (read.fps, read.findings[0].code, read.episodes[0].digest()) == (50, "rate_assumed", clean.digest())
    for controller, positions in (
        ({"type": "OSC_POSE"}, False),
        ({"type": "JOINT_POSITION", "control_delta": False}, True),
    ):
        with h5py.File(tmp_path / "mimic.hdf5", "w") as file:
            file["data/demo_0/actions"], file["data/demo_0/obs/robot0_joint_pos"] = clean.action, clean.state
            file["data"].attrs["env_args"] = json.dumps(
                {"env_kwargs": {"control_freq": 20, "controller_configs": controller}}
            )
        read = gt.read(tmp_path / "mimic.hdf5")
        assert (read.fps, np.array_equal(read.episodes[0].action, clean.action)) == (20, positions)


def test_a_hub_id_works_as_a_folder_does(cli, refusal, root, tmp_path, monkeypatch):
    (root / "README.md").write_text("---\nlicense: cc-by-4.0\n---\n")
    files = {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*.*")}
    listing = [
        {"type": "file", "path": name, "rfilename": name, "size": len(body), "oid": f"{k:040x}"}
        for k, (name, body) in enumerate(files.items())
    ]

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            name = path.partition("/resolve/")[2].partition("/")[2]
            about = listing if "/tree/" in path else {"id": "lab/set", "sha": "a" * 40, "siblings": listing}
            body = files[name] if name else json.dumps(about).encode()
            self.send_response(200 if "lab/set" in path else 404)
            for key, value in {
                "Content-Length": len(body),
                "ETag": f'"{list(files).index(name) if name else 0:040x}"',
                "X-Repo-Commit": "a" * 40,
            }.items():
                self.send_header(key, str(value))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for key, value in {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_CACHE": tmp_path / "cache",
            "HF_HUB_DISABLE_TELEMETRY": 1,
            "HF_HUB_DISABLE_PROGRESS_BARS": 1,
        }.items():
            monkeypatch.setenv(key, str(value))
        monkeypatch.chdir(tmp_path)
        found = cli("inspect", "lab/set")
        assert (found["frames"], found["license"]) == (CLEAN.frames, "cc-by-4.0")
        assert "Hugging Face" in refusal("inspect", "lab/other")
        server.shutdown()


def test_a_slice_is_held_out_by_any_attribute(root, tmp_path):
    (tmp_path / "a.csv").write_text("episode_index;site\n0;north\n1;south\n2;north\n3;west\n")
    write_lerobot(tmp_path / "tasks", [replace(e, task="ab"[e.index % 2]) for e in CLEAN.episodes], CLEAN, {}, "v2.1")
    for read in (
        gt.read(root, hold_out="site=south,west", attributes=tmp_path / "a.csv"),
        gt.read(root, hold_out="episode=1,3"),
        gt.read(tmp_path / "tasks", hold_out="task=b"),
    ):
        assert [[e.index for e in side] for side in (read.episodes, read.held_out)] == [[0, 2], [1, 3]]
    with pytest.raises(gt.GroundtripError, match="no attribute"):
        gt.read(root, hold_out="operator=me")


@pytest.mark.parametrize("share", [0.1, 0.5, 0.8])
def test_a_mix_has_the_asked_share_and_right_statistics(cli, root, tmp_path, share):
    episodes = [
        replace(e.cut(0, 50 + k), extras={"label.unaware": np.zeros((50 + k, 1))})
        for k, e in enumerate(CLEAN.episodes * 5)
    ]
    write_lerobot(
        tmp_path / "sim",
        [replace(e, action=e.action + 200 * np.degrees(TICK)) for e in episodes],
        CLEAN,
        {"label.unaware": ["unaware"]},
    )
    found = cli("mix", root, tmp_path / "sim", "--real-share", share, "--out", tmp_path / "mixed")
    mixed, real = gt.read(tmp_path / "mixed"), gt.read(root).digests()
    assert sum(len(e) for e in mixed.episodes if e.digest() in real) / mixed.frames == pytest.approx(share, abs=0.02)
    assert (found["dropped"]["sim"], mixed.findings) == (["label.unaware"], ())
