"""Each camera beside the twin's picture, and under them the joints."""

from dataclasses import replace

import numpy as np

from groundtrip.errors import GroundtripError
from groundtrip.viewer.markup import html
from groundtrip.viewer.page import Page
from groundtrip.viewer.pictures import side_by_side
from groundtrip.viewer.plots import cursor, joint_plots
from groundtrip.viewer.staging import Staged
from groundtrip.world.replay import replay

BAND_DELAY_S = 0.5  # So that leafing through episodes simulates none.
LONGEST_BAND_S = 120


class Monitors:
    def __init__(self, page: Page) -> None:
        self._page = page
        gui, opened = page.server.gui, page.session.opened
        names = dict.fromkeys([*opened.recording.filmed, *opened.twin.cameras])
        self._outline = gui.add_checkbox("Outline", True, visible=bool(names))
        blank = np.zeros((2, 2, 3), np.uint8)
        self._pictures = {name: gui.add_image(blank, label=name, format="jpeg", jpeg_quality=88) for name in names}
        legend = (
            "Left: the video, under the twin's arm (pink), objects (blue) and containers (yellow). Right: the twin."
        )
        gui.add_html(html("note", legend if names else "There are no videos."))
        self._cursor = gui.add_html("")
        self._plots = gui.add_html("")
        page.when(self._outline, lambda _: page.go_to(page.frame))
        page.on_staged.append(self._plot)
        page.on_frame.append(self._draw)

    def _draw(self) -> None:
        page = self._page
        self._cursor.content = cursor(page.staged, page.frame)
        filmed = page.reel.recording.filmed if page.reel.recording else {}
        for name, monitor in self._pictures.items():
            monitor.visible = name in filmed or name in page.staged.views
            try:
                if monitor.visible:
                    picture = side_by_side(page.staged, name, filmed.get(name), page.frame, self._outline.value)
                    monitor.image = _wide_enough(picture)
            except GroundtripError as error:  # One damaged video hides only itself.
                monitor.visible = False
                page.complain(str(error))

    def _plot(self) -> None:
        page, staged = self._page, self._page.staged
        self._plots.content = joint_plots(staged)
        recording, episode = page.reel.recording, page.entry.episode
        is_short = len(staged.episode) < LONGEST_BAND_S * staged.twin.fps
        if not (page.shows_recorded and staged.twin.measured.servos_fitted and recording and episode and is_short):
            return

        def with_band() -> None:
            found = replay(replace(recording, episodes=(episode,), units=staged.twin.joint_map.units), staged.twin)
            page.worker.later(lambda: self._replot(staged, joint_plots(staged, (found.low[0], found.high[0]))))

        page.background.later(with_band, "band", BAND_DELAY_S)

    def _replot(self, staged: Staged, plots: str) -> None:
        if staged is self._page.staged:
            self._plots.content = plots


def _wide_enough(picture: np.ndarray) -> np.ndarray:
    """The page shrinks a picture to fit, but does not enlarge one."""
    factor = -(-560 // picture.shape[1])
    return picture.repeat(factor, axis=0).repeat(factor, axis=1) if factor > 1 else picture
