"""`groundtrip view` as a user meets it: the command in a process of its own, and Chromium on its page."""

import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
from playwright.sync_api import expect, sync_playwright

from groundtrip import Twin
from groundtrip.sim.render.camera import Camera
from groundtrip.viewer.controls.clicking import FILL
from groundtrip.viewer.scenery import FIELD, first_view

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
FLAGS = [*OFFLINE, "--enable-unsafe-swiftshader"]
WINDOW = {"width": 1500, "height": 900}
PATIENCE_S = 90


@contextmanager
def chromium():
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        yield browser
        browser.close()


@contextmanager
def viewing(browser, *arguments, folder=None):
    line = [sys.executable, "-m", "groundtrip", "view", *map(str, arguments), "--port", "0", "--json"]
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A shell's background jobs ignore it.
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, cwd=folder, preexec_fn=interruptible) as process:
        page = browser.new_page(viewport=WINDOW)
        try:
            yield Viewer(process, page, json.loads(process.stdout.readline())["address"])
        finally:
            page.close()
            process.send_signal(signal.SIGINT)
            try:
                process.wait(20)
            finally:
                process.kill()


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return found


class Viewer:
    def __init__(self, process, page, address):
        self.process, self.page, self.address = process, page, address
        self.requests = []
        page.on("request", lambda request: self.requests.append(request.url))
        page.set_default_timeout(1000 * PATIENCE_S)
        page.goto(address)
        self.shows_frame(0)

    def shows_frame(self, frame):
        self.page.wait_for_selector(f'[data-frame="{frame}"]', state="attached")

    def says(self, text):
        expect(self.page.locator(".groundtrip-note").filter(has_text=text).first).to_be_attached()

    def no_longer_says(self, text):
        expect(self.page.locator(".groundtrip-note").filter(has_text=text)).to_have_count(0)

    def row(self, label):
        """The label and its inputs."""
        return self.page.get_by_text(label, exact=True).locator("xpath=ancestor::div[.//input][1]").first

    def tab(self, name):
        self.page.get_by_role("tab", name=name, exact=True).click()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def tick(self, label):
        self.row(label).get_by_role("checkbox").click()

    def choose(self, label, option):
        self.row(label).locator("input").first.click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def type(self, label, *values):
        for place, value in enumerate(values):
            self.row(label).locator("input:visible").nth(place).fill(str(value))

    def go_to(self, frame):
        self.type("Frame", frame)
        self.shows_frame(frame)

    def canvas(self):
        """Its centre and its size, in the window's pixels."""
        box = self.page.locator("canvas[data-engine]").bounding_box()
        size = np.array([box["width"], box["height"]])
        return np.array([box["x"], box["y"]]) + size / 2, size

    def click_picture(self, pixel, size):
        centre, room = self.canvas()
        self.page.mouse.click(*(centre + FILL * min(room / size) * (np.array(pixel) - np.array(size) / 2)))

    def on_screen(self, point, run):
        """Where the 3D scene shows a point, until its view is turned."""
        centre, room = self.canvas()
        eye, target = first_view(Twin.load(run).robot)
        camera = Camera.looking(eye, target, room[1] / 2 / np.tan(FIELD / 2), room)
        return centre - room / 2 + camera.project(point)[:2]

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=30)
        self.page.wait_for_timeout(200)
        self.page.mouse.up()
