"""Demos from videos of a person."""

import json
import shutil
from dataclasses import replace
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from tutorial import follow

import groundtrip as gt
from groundtrip.data.formats.phone import HLG, PhoneVideo
from groundtrip.data.formats.video import encode
from groundtrip.reconstruct.video import sightings
from groundtrip.reconstruct.video.landmarks import Landmarks
from groundtrip.reconstruct.video.sheets import DOTS_AN_INCH, board_picture, find_board
from groundtrip.reconstruct.video.viewpoints import camera_at, camera_from_marks
from groundtrip.standin.headcam import FPS, draw_room, film_person
from groundtrip.workflows.videos.demos import save_demos

SMALL = ["--count", 4, "--steps", 5, "--trials", 2]


@pytest.fixture(scope="module")
def person(tmp_path_factory):
    """Two repetitions with the cube put back between them, and the truth."""
    path = tmp_path_factory.mktemp("person") / "take.mp4"
    return path, film_person(gt.stand_in(3), draw_room(1), 11, path, repetitions=2, size=(480, 270))


@pytest.fixture(scope="module")
def watched(person):
    with pytest.MonkeyPatch.context() as patch:  # So that it takes several windows.
        patch.setattr(sightings, "MOST_FRAMES", 130)
        patch.setattr(sightings, "OVERLAP_S", 5.0)
        return gt.watch(gt.Filmed([person[0]]))


@pytest.fixture
def already_watched(watched, monkeypatch):
    for module in ("runs", "scenes"):
        monkeypatch.setattr(f"groundtrip.workflows.videos.{module}.watch", lambda *_, **__: watched)


def sliding_block(path, moves=True):
    """A red block on a gray table, which a hand takes at 1.5 s and leaves at 3 s."""

    def picture(time):
        image = np.full((180, 320, 3), 150, np.uint8)
        x = round(np.interp(time * moves, [1.6, 2.9], [80, 220]))
        cv2.rectangle(image, (x - 12, 88), (x + 12, 112), (200, 30, 30), -1)
        y = round(np.interp(time, [0.8, 1.3, 3.2, 3.7], [220, 108, 108, 220]))
        return cv2.rectangle(image, (x - 20, y), (x + 20, 180 + y), (225, 180, 150), -1)

    path.write_bytes(encode(map(picture, np.arange(75) / 15), 15, "h264"))
    return path


def test_a_head_worn_video_is_cut_into_repetitions_and_measured_by_its_sheet(person, watched):
    _, truth = person
    carries = np.array(truth.carries[::2])
    assert [shown.plot for shown in watched.shown] == [((0, None),)] * 2
    moves = [shown.moves[0] for shown in watched.shown]
    assert np.abs([(move.grasp, move.release) for move in moves] - carries / FPS).max() < 0.45
    found, true = np.vstack([shown.ends for shown in watched.shown]), truth.cube[carries.ravel(), :2]
    distances = [np.linalg.norm(points[:, None] - points, axis=2) for points in (found, true)]
    assert np.abs(distances[0] - distances[1]).max() < 0.01
    assert watched.shown[0].things[0].size[1] == pytest.approx(0.024, abs=0.005)
    assert any(move.inferred.any() for move in moves)


def test_videos_alone_end_in_a_policy_and_a_wave_can_be_filmed(
    cli, person, already_watched, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clips").mkdir()
    shutil.copy(person[0], "clips/take-0.mp4")
    follow("guides/phone-video.md", {"run": SMALL})
    capsys.readouterr()
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["reconstruct"]["replay_successes"] == 2
    assert "no_camera" in [finding["code"] for finding in summary["fit"]["findings"]]
    assert "stock model" in (tmp_path / "out/report.html").read_text()
    assert cli("style", tmp_path / "out/sim", tmp_path / "out/scene")["kept_from_video"]["path_error_mm"] < 15

    (tmp_path / "robot.toml").write_text('run = "out"\n[robot]\ntype = "standin"\ncamera = true\n')
    flags = ["--on", tmp_path / "robot.toml", "--wave", "--seconds", 2, "--out", tmp_path / "wave"]
    cli("excite", tmp_path / "out/dataset", "--twin", tmp_path / "out", *flags)
    wave = gt.read(tmp_path / "wave")
    assert wave.filmed and np.ptp(wave.episodes[0].state[:, :5], axis=0).max() > 0.3


def test_videos_are_laid_over_a_robots_own_demos(cli, person, already_watched, dataset, twin, monkeypatch, tmp_path):
    monkeypatch.setattr("groundtrip.workflows.runs.run.fit", lambda *_, **__: twin)
    summary = cli("run", dataset, person[0], "--episodes", "0:2", "--out", tmp_path / "run", *SMALL)
    assert (summary["train"]["real_episodes"], summary["train"]["sim_episodes"]) == (2, 4 + 2)
    demos = gt.Scene.load(tmp_path / "run/scene").demos
    starts = np.array([demo.carries[0].item.position for demo in demos])
    assert [demo.episode for demo in demos] == [0, 1, 1000, 1001]
    assert np.linalg.norm(starts[:2].mean(axis=0) - starts[2:].mean(axis=0)) < 0.03


def test_what_the_gripper_cannot_span_is_named(watched, tmp_path):
    first, second = watched.shown
    wide = replace(second, things=(replace(second.things[0], size=np.array([0.15, 0.15, 0.03])),))
    account = save_demos(replace(watched, shown=[wide, first]), gt.stock_twin(), tmp_path / "demos", None)
    assert account["repeated"] == len(gt.read(tmp_path / "demos").episodes) == 1
    assert "gripper opens" in account["repetitions"][1]["failure"]


def test_real_hands_stack_blocks_and_an_so101_repeats_them(cli, data, tmp_path):
    summary = cli("reconstruct", data / "hands/stacking.mp4", "--size", 0.03, "--out", tmp_path / "scene")
    [repetition] = summary["videos"]["repetitions"]
    assert [(move["object"], move["onto"]) for move in repetition["moves"]] == [(1, None), (2, 4), (3, 1)]
    assert summary["replay_successes"] == 1
    assert cli("generate", "--scene", tmp_path / "scene", "--count", 3, "--out", tmp_path / "sim")["yield"] >= 0.6


def test_a_scene_from_videos_takes_corrections(cli, person, already_watched, tmp_path):
    cli("reconstruct", person[0], "--out", tmp_path / "scene")
    (tmp_path / "by-hand.toml").write_text("version = 1\ntable = 0.001\nleave_out = [0]\n")
    flags = ["--corrections", tmp_path / "by-hand.toml", "--count", 2, "--out", tmp_path / "sim"]
    assert list(cli("generate", "--scene", tmp_path / "scene", *flags)["by_source"]) == ["1"]


def test_no_move_no_scale_and_damage_are_told_apart(cli, refusal, tmp_path):
    moving, still = sliding_block(tmp_path / "moving.mp4"), sliding_block(tmp_path / "still.mp4", moves=False)
    (tmp_path / "cut.mp4").write_bytes(moving.read_bytes()[:2000])
    out = ["--out", tmp_path / "scene"]
    assert "no object is seen to be moved" in refusal("reconstruct", still, "--size", 0.03, *out)
    assert "nothing gives the scale" in refusal("reconstruct", moving, *out)
    assert "is damaged" in refusal("reconstruct", tmp_path / "cut.mp4", "--size", 0.03, *out)
    assert "0.03 for 3 cm" in refusal("reconstruct", moving, "--size", 30, *out)
    assert not (tmp_path / "scene").exists()
    assert not cli("inspect", moving)["run_supported"]
    assert cli("inspect", moving, "--size", 0.03)["videos"][0]["moves"] == 1


def test_landmarks_give_the_times(tmp_path):
    video, times = sliding_block(tmp_path / "moving.mp4"), np.arange(75) / 15
    x, gap = np.interp(times, [1.6, 2.9], [80, 220]), np.where((times >= 1.0) & (times <= 3.6), 12, 25)
    rows = [f"{k},{(a - b) / 320},0.6,{(a + b) / 320},0.6" for k, (a, b) in enumerate(zip(x, gap, strict=True))]
    (tmp_path / "hand.csv").write_text("\n".join(["Frame,x4,y4,x8,y8", *rows]))
    [move] = gt.watch(gt.Filmed([video], 0.03, [tmp_path / "hand.csv"])).shown[0].moves
    assert (move.grasp, move.release) == pytest.approx((1.0, 3.6), abs=0.07)
    (tmp_path / "hand.csv").write_text("t,x,y\n0,1,1\n1,2,2\n")
    with pytest.raises(gt.GroundtripError, match="thumb_x"):
        Landmarks.read(tmp_path / "hand.csv", PhoneVideo.open(video))


def test_a_turned_hdr_hevc_video_with_uneven_frames_is_read_upright(tmp_path):
    path, stamps = tmp_path / "phone.mov", [0, 30, 70, 200, 230, 300]
    picture = np.zeros((64, 128, 3), np.uint16)
    picture[:, 64:] = 0.75 * 65535  # Diffuse white, in HLG.
    with av.open(path, "w") as file:
        video = file.add_stream("libx265", 30, options={"x265-params": "log-level=none"})
        video.width, video.height, video.pix_fmt = 128, 64, "yuv420p10le"
        video.time_base = video.codec_context.time_base = Fraction(1, 1000)
        video.codec_context.color_trc = HLG
        video.set_display_rotation(90)
        for stamp in stamps:
            frame = av.VideoFrame.from_ndarray(picture, format="rgb48le").reformat(format="yuv420p10le")
            frame.pts, frame.time_base = stamp, Fraction(1, 1000)
            file.mux(video.encode(frame))
        file.mux(video.encode())
    phone = PhoneVideo.open(path)
    times, pictures = zip(*phone.pictures(128, 1000), strict=True)
    assert (phone.size, phone.is_hdr, phone.codec) == ((64, 128), True, "hevc")
    assert times == pytest.approx(np.array(stamps) / 1000)
    assert pictures[0][:50].min() > 225 and pictures[0][80:].max() < 15  # The right side is now the top.


def test_the_printed_board_gives_the_cameras_height_and_pitch(cli, tmp_path):
    for _ in range(2):  # It may replace its own file.
        cli("board", "--out", tmp_path / "board.pdf")
    assert (tmp_path / "board.pdf").read_bytes().startswith(b"%PDF")
    page, camera = board_picture(), camera_at(np.array([0.9, 0.03, np.log(0.75)]), 0.4, (1280, 720))
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * page.shape[::-1]
    on_table = np.insert([0.45, 0.15] - corners[:, ::-1] * 0.0254 / DOTS_AN_INCH, 2, 0, axis=1)
    warp = cv2.getPerspectiveTransform(np.float32(corners), np.float32(camera.project(on_table)[:, :2]))
    picture = cv2.warpPerspective(cv2.GaussianBlur(page, (0, 0), 2), warp, camera.size, borderValue=240)
    found, _ = camera_from_marks(find_board(picture, 1.0), camera.size)
    assert found.position[2] == pytest.approx(0.4, abs=0.01)
    assert np.abs(found.rotation - camera.rotation).max() < 0.02
