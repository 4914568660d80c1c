"""The viewer in Chromium: how fast and how large it is, and how well clicks rescue a camera."""

import re
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import QUICK_FIT, command, data, kept, main, show

import groundtrip as gt
from groundtrip.parallel import ordered, processes
from groundtrip.standin.busy import BusyStandIn
from groundtrip.standin.hidden import draw_hidden
from groundtrip.standin.recorder import record_dataset

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from browser import WINDOW, chromium, viewing
from by_eye import camera_error, click_all, clicks_by_eye

SEEDS = range(721, 731)
# The slider moves on 30 times a second, as under a hand. A frame counts if it is on the page when that is painted.
SCRUB = """async (frames) => {
  const slider = document.querySelector('[role=slider]'), began = performance.now(), shown = new Set();
  const step = () => slider.dispatchEvent(new KeyboardEvent('keydown', {key: 'ArrowRight', bubbles: true}));
  const hand = setInterval(step, 1000 / 30), frame = () => document.querySelector('[data-frame]').dataset.frame;
  const first = frame();
  while (frame() - first < frames) {
    await new Promise(requestAnimationFrame);
    shown.add([...document.images].find(one => one.naturalWidth > 300 && one.complete)?.currentSrc);
  }
  clearInterval(hand);
  shown.delete(undefined);
  return (shown.size - 1) * 1000 / (performance.now() - began);
}"""
# Each frame is asked for only once the one before it is on the page.
STEP = """async (frames) => {
  const slider = document.querySelector('[role=slider]'), began = performance.now();
  for (let frame = 1; frame <= frames; frame++) {
    slider.dispatchEvent(new KeyboardEvent('keydown', {key: 'ArrowRight', bubbles: true}));
    while (!document.querySelector(`[data-frame="${frame}"]`)) await new Promise(done => setTimeout(done, 2));
    await Promise.all([...document.images].map(picture => picture.decode().catch(() => {})));
  }
  return frames * 1000 / (performance.now() - began);
}"""


def so100_run():
    if not (kept("so100-run") / "summary.json").exists():
        command("run", data("so100-video"), "--episodes", "5:15", "--out", kept("so100-run"))
    return kept("so100-run")


def _empty_page_seconds(browser):
    """What viser's own page takes to load, with its server already running."""
    from groundtrip.viewer.server import PrivateServer

    server, page = PrivateServer(0), browser.new_page(viewport=WINDOW)
    server.gui.add_html("<p>Ready</p>")
    began = time.perf_counter()
    page.goto(f"http://127.0.0.1:{server.get_port()}")
    page.get_by_text("Ready").wait_for()
    seconds = time.perf_counter() - began
    page.close()
    server.stop()
    return seconds


def speed():
    """From the command's start until both cameras show, with the browser already running. The median of three."""
    run, openings, steps, rates = so100_run(), [], [], []
    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        for _ in range(3):
            began = time.perf_counter()
            with viewing(browser, run, folder=folder) as viewer:
                viewer.page.wait_for_function("[...document.images].filter(one => one.naturalWidth > 300).length == 2")
                openings.append(time.perf_counter() - began)
                steps.append(viewer.page.evaluate(STEP, 40))
                rates.append(viewer.page.evaluate(SCRUB, 150))
        beside = f"{np.median(openings):.1f} s; an empty viser page takes {_empty_page_seconds(browser):.1f} s"
    show("opening: time over 5 s", np.median(openings) / 5, most=1, beside=beside)
    show("scrubbing: frames a second over 10", np.median(rates) / 10, least=1, beside=str(np.round(rates, 1)))
    show("from a key to its frame, ms", 1000 / np.median(steps))


def _megabytes(process):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def _watched(viewer, episodes):
    for episode in episodes:
        viewer.choose("Episode", f"Episode {episode}")
        viewer.says(f"Episode {episode} (")
        for frame in (40, 90, 140):
            viewer.go_to(frame)
    return _megabytes(viewer.process)


def memory():
    """The server's, on Linux."""
    sim = so100_run() / "sim"
    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        with viewing(browser, sim, "--episodes", "0:10", folder=folder) as viewer:
            few = _watched(viewer, range(1, 6))
        with viewing(browser, sim, folder=folder) as viewer:
            many, after = _watched(viewer, range(1, 6)), _watched(viewer, range(6, 41))
    show("memory with 250 episodes open, over 10", many / few, most=1.1, beside=f"{many:.0f} and {few:.0f} MB")
    show("memory after watching 40, over 5", after / many, most=1.1, beside=f"{after:.0f} MB")


def _rescue(seed):
    rig = BusyStandIn(draw_hidden(seed))
    with tempfile.TemporaryDirectory() as folder:
        demos, file = Path(folder) / "demos", Path(folder) / "by-hand.toml"
        record_dataset(rig, 3, seed, demos, with_camera=True)
        recording = gt.read(demos)
        unaided = gt.fit(recording, settings=QUICK_FIT)
        with chromium() as browser, viewing(browser, demos, "--corrections", file) as viewer:
            click_all(viewer, clicks_by_eye(rig, recording, seed), rig.camera.truth.size)
        twin = gt.fit(recording, settings=replace(QUICK_FIT, corrections=gt.Corrections.read(file)))
    errors = camera_error(twin.views[0].camera, rig.camera.truth) if twin.views else (np.inf, np.inf)
    return bool(unaided.views), *errors


def rescue():
    """Eight clicks, each off by 3 pixels, on stand-ins with bustle behind the arm. Seeds 0 to 5 served development."""
    with processes(None) as executor:
        unaided, centimeters, degrees = np.array(list(ordered(_rescue, SEEDS, executor))).T
    show("cameras that the fit grounds unaided", unaided.sum(), beside=f"of {len(SEEDS)}")
    beside = f"cm {centimeters.round(2)}; degrees {degrees.round(2)}"
    show(
        "clicked cameras within 1 cm and 1.5°", ((centimeters <= 1) & (degrees <= 1.5)).sum(), len(SEEDS), beside=beside
    )


if __name__ == "__main__":
    main(speed, memory, rescue)
