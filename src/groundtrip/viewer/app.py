"""Put the page together, and serve it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import viser

from groundtrip.adapters.onlooker import Glimpse
from groundtrip.corrections.wording import set_by_hand
from groundtrip.viewer.browsing import Browser, FindingList
from groundtrip.viewer.controls.clicking import CameraControls
from groundtrip.viewer.controls.episodes import EpisodeControls
from groundtrip.viewer.controls.geometry import GeometryControls
from groundtrip.viewer.controls.regions import RegionControls
from groundtrip.viewer.controls.things import ContainerControls, ObjectControls
from groundtrip.viewer.lining_up import LineUp
from groundtrip.viewer.markup import html
from groundtrip.viewer.monitors import Monitors
from groundtrip.viewer.opening import Opened
from groundtrip.viewer.page import Page
from groundtrip.viewer.scenery import Scenery
from groundtrip.viewer.server import PrivateServer
from groundtrip.viewer.session import Session

MONITORS_WIDTH = 560
FINDINGS_DELAY_S = 1.5  # The page loads first.


@contextmanager
def serving(opened: Opened, file: Path, port: int, look: Callable[[], Glimpse] | None) -> Iterator[viser.ViserServer]:
    """Corrections are kept in `file`. With `look`, a robot's cameras are shown too."""
    session = Session(opened, file)
    with ExitStack() as running:
        server = PrivateServer(port)
        running.callback(server.stop)
        server.gui.set_panel_label(opened.path.resolve().name)
        server.gui.main_panel.dock_right()
        page = Page(server, session)
        running.callback(page.stop)
        scenery = _add_scenery(page)
        browser = Browser(page)
        if opened.correctable:
            _add_undo(page)
        tabs = server.gui.add_tab_group()
        _add_corrections(page, tabs, scenery)
        with tabs.add_tab("Findings"):
            findings = FindingList(page, browser)

        panel = server.gui.add_panel()
        if look:
            with panel.add_tab("Live"):
                running.callback(LineUp(page, look).stop)
        with panel.add_tab("Cameras and joints"):
            Monitors(page)
        panel.dock_left()
        panel.set_width(MONITORS_WIDTH)
        page.worker.later(browser.begin)
        page.worker.later(lambda: page.background.later(findings.load, delay=FINDINGS_DELAY_S))
        yield server


def _add_scenery(page: Page) -> Scenery:
    scenery = Scenery(page.server, page.session.twin.robot)
    page.on_staged.append(lambda: scenery.stage(page.staged, page.session.corrections))
    page.on_frame.append(lambda: scenery.pose(page.staged, page.frame))
    return scenery


def _add_corrections(page: Page, tabs: viser.GuiTabGroupHandle, scenery: Scenery) -> None:
    opened = page.session.opened
    if not opened.correctable:
        RegionControls(page, scenery.reach)
        return
    has_arms = bool(opened.twin.robot.arms) and opened.twin.robot.command == "position"
    with tabs.add_tab("Demo"):
        EpisodeControls(page)
    with tabs.add_tab("Scene"):
        GeometryControls(page)
        RegionControls(page, scenery.reach)
        if has_arms and not opened.twin.belt:
            ObjectControls(page)
            ContainerControls(page)
    if has_arms and opened.recording.filmed:
        with tabs.add_tab("Camera"):
            CameraControls(page, scenery)
    _add_ledger(page)


def _add_undo(page: Page) -> None:
    undo = page.server.gui.add_button("Undo")
    page.when(undo, lambda _: page.after(page.session.undo))
    page.on_twin.append(lambda: setattr(undo, "disabled", not page.session.can_undo))


def _add_ledger(page: Page) -> None:
    """What is set by hand, and where it is kept."""
    session, ledger = page.session, page.server.gui.add_html("")

    def refresh() -> None:
        lines = set_by_hand(session.corrections) or ["Nothing is set by hand."]
        heading = f"Saved. Use it with --corrections {session.file}" if session.file.exists() else "Corrections"
        ledger.content = html("lines", heading, lines)

    page.on_twin.append(refresh)
