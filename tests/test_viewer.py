"""The viewer, in Chromium."""

import json
import re
import shutil
import urllib.error
import urllib.request
from dataclasses import replace

import numpy as np
import pytest
import viser
from browser import CHROMIUM, chromium, until, viewing
from by_eye import camera_error, click_all, clicks_by_eye
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

import groundtrip as gt
from groundtrip import storage
from groundtrip.cli import execute
from groundtrip.data.formats.lerobot.writer import write_lerobot
from groundtrip.sim.takes import StoredTakes
from groundtrip.standin.busy import BusyStandIn
from groundtrip.standin.camera import NAME
from groundtrip.standin.hidden import draw_hidden
from groundtrip.standin.recorder import record_dataset
from groundtrip.viewer.opening import Choices, open_target
from groundtrip.viewer.session import Session

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on the PATH")
SMALL = ("--count", 6, "--steps", 20, "--trials", 2, "--hold-out", 0)
MARKUP = '<img src=x onerror="window.ran=1"> {window.ran=1}'


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def run(dataset, tmp_path_factory):
    out = tmp_path_factory.mktemp("viewed") / "run"
    assert execute([*map(str, ("run", dataset, "--episodes", "0:3", *SMALL, "--out", out))]) == 0
    return out


def test_clicks_rescue_a_camera_and_the_run_uses_it(browser, cli, tmp_path):
    rig, demos, file = BusyStandIn(draw_hidden(3)), tmp_path / "demos", tmp_path / "by-hand.toml"
    record_dataset(rig, 3, 3, demos, with_camera=True)
    failed = cli("fit", demos, "--hold-out", 0, "--out", tmp_path / "twin")
    assert not any(row["grounded"] for row in failed["cameras"])
    assert failed["view"] == f"groundtrip view {tmp_path / 'twin'}"

    clicks = clicks_by_eye(rig, gt.read(demos), 3)
    with viewing(browser, tmp_path / "twin", "--corrections", file) as viewer:
        click_all(viewer, clicks, rig.camera.truth.size)
        viewer.says("Solved from the clicks")
        viewer.choose("Point", "shoulder_pan")
        viewer.click_picture((12, 12), rig.camera.truth.size)
        viewer.says(f"Check shoulder_pan in frame {clicks[-1].frame} of episode 0")
        viewer.press("Remove this point from this frame")
        viewer.says("Points clicked: 8.")
        viewer.press("Refine on the video")
        viewer.says("Refined on the video")
    saved = gt.Corrections.read(file).clicks
    assert len(saved) == 8
    assert np.array([one.pixel for one in saved]) == pytest.approx(np.array([one.pixel for one in clicks]), abs=1)

    summary = cli("run", demos, *SMALL, "--no-restyle", "--corrections", file, "--out", tmp_path / "run")
    centimeters, degrees = camera_error(gt.Twin.load(tmp_path / "run").views[0].camera, rig.camera.truth)
    assert centimeters < 1 and degrees < 1.5
    assert summary["generate"]["cameras"] == summary["train"]["cameras"] == [NAME]

    (robot := tmp_path / "robot.toml").write_text('run = "run"\n[robot]\ntype = "standin"\nseed = 3\ncamera = true\n')
    with viewing(browser, tmp_path / "run", "--on", robot, "--corrections", file) as viewer:
        viewer.says("Lined up")
        viewer.tab("Cameras and joints")
        viewer.choose("Show", "Generated demos")
        viewer.says("Episode 0 (simulated")
        viewer.go_to(40)
        assert not viewer.page.get_by_role("alert").filter(has_text="viewer failed").count()


def test_a_grasp_a_table_and_a_container_each_change_the_demos_and_the_policy(browser, cli, dataset, run, tmp_path):
    file, out = tmp_path / "by-hand.toml", shutil.copytree(run, tmp_path / "run")
    grasp = gt.Scene.load(run / "scene").demos[0].carries[0].grasp
    seen = set()

    def rerun():
        """The first generated demo's item."""
        cli("run", dataset, "--episodes", "0:3", *SMALL, "--corrections", file, "--out", out)
        made = {gt.read(out / "sim").provenance()["sha256"], storage.digest(out / "policy/weights.safetensors")}
        assert seen.isdisjoint(made)
        seen.update(made)
        return StoredTakes(out / "sim/meta/takes").scenario(0).items[0]

    gt.Corrections().save(file)
    assert rerun().container is None
    with viewing(browser, run, "--corrections", file) as viewer:
        viewer.go_to(grasp + 4)
        viewer.press("Grasp at this frame")
        viewer.says(f"Episode 0: grasp at frame {grasp + 4}")
        viewer.page.get_by_text(f"grasp {grasp + 4}", exact=True).wait_for()
        rerun()
        assert gt.Scene.load(out / "scene").demos[0].carries[0].grasp == grasp + 4

        viewer.tab("Scene")
        viewer.type("Table, mm", -9)
        viewer.says("Table: at -9 mm")
        item = rerun()
        assert item.position[2] - item.size[2] / 2 == pytest.approx(-0.009, abs=1e-4)

        viewer.press("Add a container")
        viewer.type("Container size, mm", 120, 110, 5)
        viewer.says("120 x 110 x 5 mm")
        assert rerun().container is not None


def test_changes_are_saved_at_once_and_can_be_undone(browser, run, tmp_path):
    file = tmp_path / "run-corrections.toml"
    with viewing(browser, run, folder=tmp_path) as viewer:
        viewer.choose("Episode", "Episode 1")
        viewer.says("Episode 1 (")
        viewer.tick("Leave out")
        viewer.says("Left out: episode 1")
        viewer.tab("Scene")
        viewer.choose("Joint", "wrist_flex")
        viewer.tick("Reversed")
        viewer.says("Joint wrist_flex: reversed")
        viewer.press("Undo")
        until(lambda: gt.Corrections.read(file) == gt.Corrections(leave_out=(1,)))
        viewer.no_longer_says("Joint wrist_flex: reversed")  # Undoing it also refills the object's size.

        viewer.type("Object size, mm", 900)
        viewer.says("Give three lengths from 0.002 to 0.5 meters")
        viewer.page.wait_for_timeout(500)
        assert viewer.row("Object size, mm").locator("input:visible").first.input_value() == "900"  # Still being typed.
        viewer.choose("Object shape", "cylinder")
        viewer.says("Object object0: cylinder")

        viewer.tick("Drag the regions")
        before = np.mean([demo.carries[0].item.position[:2] for demo in gt.Scene.load(run / "scene").demos], axis=0)
        viewer.page.wait_for_timeout(1000)
        viewer.drag(*(viewer.on_screen(np.append(place, 0), run) for place in (before, before + np.array([0.03, 0]))))
        viewer.says("Start region")
        assert np.mean(gt.Corrections.read(file).start_region, axis=0) == pytest.approx(
            before + np.array([0.03, 0]), abs=0.012
        )
        saved = gt.Corrections.read(file)
        viewer.page.close()
        viewer.process.kill()
    assert gt.Corrections.read(file) == saved
    assert [path.name for path in tmp_path.iterdir()] == [file.name]

    with viewing(browser, run, folder=tmp_path) as viewer:
        viewer.says("Object object0: cylinder")
        file.write_text("table = [")
        viewer.tick("Leave out")
        viewer.says(f"Cannot read {file.name} as TOML")
    assert file.read_text() == "table = ["


def test_trials_play_by_their_failure(browser, run, tmp_path):
    failure = next(
        iter(json.loads((run / "summary.json").read_text())["evaluate"]["policies"]["real_only"]["failures"])
    )
    with viewing(browser, run, folder=tmp_path) as viewer:
        viewer.page.get_by_text("the twin's 90% band").wait_for()
        viewer.choose("Show", "Trials of real_only")
        viewer.says("Trial 0")
        viewer.choose("Outcome", failure)
        viewer.says(f"(simulated, {failure})")
        viewer.tick("Play")
        viewer.page.wait_for_function("+document.querySelector('[data-frame]').dataset.frame > 20")


def test_a_datasets_text_stays_text_and_nothing_else_is_served(browser, recording, tmp_path):
    episodes = [replace(episode, state=episode.state.copy(), task=MARKUP) for episode in recording.episodes[:3]]
    episodes[2].state[57, 1] = np.nan
    write_lerobot(root := tmp_path / MARKUP, episodes, replace(recording, task=MARKUP), {})
    (tmp_path / "private.txt").write_text("private")
    with viewing(browser, root, folder=tmp_path) as viewer:
        viewer.says(MARKUP)
        viewer.tab("Findings")
        viewer.choose("Go to", "Episode 2, frame 57: glitches filled")
        viewer.shows_frame(57)
        viewer.tab("Demo")
        viewer.tick("Leave out")
        viewer.says(f"--corrections {MARKUP}-corrections.toml")
        assert viewer.page.evaluate("window.ran") is None
        assert all(re.match(f"data:|(blob:)?{viewer.address}", url) for url in viewer.requests)

        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for path in ("/private.txt", "/meta/info.json", f"/{tmp_path}/private.txt"):
            with pytest.raises(urllib.error.HTTPError, match="404"):
                opener.open(viewer.address + path)
        socket, protocols = viewer.address.replace("http", "ws"), [f"viser-v{viser.__version__}"]
        with connect(socket, origin=viewer.address, subprotocols=protocols, proxy=None, max_size=None) as own:
            assert own.recv(30)
        with (
            connect(socket, origin="http://localhost:1", subprotocols=protocols, proxy=None) as foreign,
            pytest.raises(ConnectionClosedError),
        ):
            foreign.recv(30)


def test_what_cannot_be_viewed_is_refused(refusal, run, tmp_path):
    (damaged := tmp_path / "by-hand.toml").write_text("table = [")
    assert "by-hand.toml" in refusal("view", run, "--corrections", damaged)
    assert damaged.read_text() == "table = ["
    assert "elsewhere" in refusal("view", run, "--corrections", run / "by-hand.toml")
    assert "holds a policy" in refusal("view", run / "policy")
    assert "--dataset" in refusal("view", run, "--dataset", tmp_path / "moved")


def test_undo_never_erases_what_was_typed_meanwhile(run, tmp_path):
    file = tmp_path / "by-hand.toml"
    session = Session(open_target(run, Choices(None, None, None, gt.read, True, None, None)), file)
    session.change(lambda now: replace(now, leave_out=(1,)))
    file.write_text(file.read_text() + "table = -0.004\n")
    session.change(lambda now: replace(now, leave_out=(1, 2)))
    session.undo()
    assert not session.can_undo
    assert gt.Corrections.read(file) == gt.Corrections(leave_out=(1,), table=-0.004)
