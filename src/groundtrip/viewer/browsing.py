"""Choose what to watch, and scrub it."""

import time
from collections.abc import Mapping
from functools import cache
from typing import Any

from groundtrip.viewer.markup import html
from groundtrip.viewer.page import Page
from groundtrip.viewer.reels import Reel, episode_label

ANY = "Any"
CHOOSE = "Choose a finding"
MOST_LISTED = 2000
MOST_PLACES = 50  # Of one finding.
REST_S = 0.04  # After a scrubbed frame. A browser that is sent more than it can paint paints fewer.


class Browser:
    def __init__(self, page: Page) -> None:
        self._page = page
        gui, reels = page.server.gui, page.session.opened.reels
        self._reel_of = cache(lambda title: reels[title]())
        self._reels = gui.add_dropdown("Show", list(reels))
        self._outcomes = gui.add_dropdown("Outcome", [ANY])
        self._entries = gui.add_dropdown("Episode", ["None"])
        self._slider = gui.add_slider("Frame", 0, 1, 1, 0)
        self._playing = gui.add_checkbox("Play", False)
        self._position = gui.add_html("")
        self._about = gui.add_html("")
        page.when(self._reels, self._list)
        page.when(self._outcomes, lambda outcome: self._list(self._reels.value, outcome))
        page.when(self._entries, self._pick)
        page.when(self._slider, self._scrub)
        page.when(self._playing, lambda _: self._play(time.monotonic(), page.frame))
        page.on_staged.append(self._describe)
        page.on_frame.append(self._follow)

    def begin(self) -> None:
        self._list(self._reels.value)

    def jump(self, episode: int, frame: int) -> None:
        self._list(self._reels.options[0], ANY, episode_label(episode), frame)

    def _list(self, title: str, outcome: str = ANY, label: str | None = None, frame: int = 0) -> None:
        reel: Reel = self._reel_of(title)
        outcomes = list(dict.fromkeys(entry.outcome for entry in reel.entries if entry.outcome))
        outcome = outcome if outcome in outcomes else ANY
        entries = [entry for entry in reel.entries if outcome in (ANY, entry.outcome)]
        entry = next((entry for entry in entries if entry.label == label), entries[0])
        self._reels.value = title
        self._outcomes.options, self._outcomes.value = (ANY, *outcomes), outcome
        self._outcomes.visible = bool(outcomes)
        self._entries.options = tuple(dict.fromkeys(one.label for one in (*entries[:MOST_LISTED], entry)))
        self._entries.value = entry.label
        self._page.complain("")
        self._page.show(reel, entry, frame)

    def _pick(self, label: str) -> None:
        self._list(self._reels.value, self._outcomes.value, label)

    def _scrub(self, frame: int) -> None:
        self._page.complain("")
        self._page.go_to(frame)
        time.sleep(REST_S)

    def _describe(self) -> None:
        page = self._page
        self._slider.max = max(len(page.staged.qpos) - 1, 1)
        recording = page.reel.recording
        task = page.staged.episode.task or (recording.task if recording else "")
        left_out = page.shows_recorded and page.staged.episode.index in page.session.corrections.leave_out
        source = {"real": "", "stand-in": "stand-in, not a real arm"}.get(
            recording.origin if recording else "", "simulated"
        )
        is_stale = page.entry.outcome and page.session.corrections != page.session.opened.corrections
        outcome = page.entry.outcome + (" before the latest corrections" if is_stale else "")
        remarks = ", ".join(filter(None, (source, outcome, "left out" if left_out else "")))
        about = page.entry.label + (f" ({remarks})" if remarks else "") + (f": {task}" if task else "")
        self._about.content = html("note", about)

    def _follow(self) -> None:
        page = self._page
        page.fill(self._slider, page.frame)
        self._position.content = html("position", page.frame, page.frame / page.staged.twin.fps)

    def _play(self, began: float, first: int) -> None:
        """In real time, skipping frames where it must."""
        page = self._page
        if self._playing.value and page.server.get_clients():
            fps = page.staged.twin.fps
            page.go_to((first + round((time.monotonic() - began) * fps)) % len(page.staged.qpos))
            page.worker.later(lambda: self._play(began, first), "play", max(1 / fps, 0.05))
        else:
            self._playing.value = False


class FindingList:
    def __init__(self, page: Page, browser: Browser) -> None:
        self._page = page
        self._browser = browser
        self._places: dict[str, tuple[int, int, str]] = {}
        self._choice = page.server.gui.add_dropdown("Go to", [CHOOSE], visible=False)
        self._chosen = page.server.gui.add_html("")
        self._all = page.server.gui.add_html(html("note", "Inspecting…"))
        page.when(self._choice, self._go)

    def load(self) -> None:
        opened = self._page.session.opened
        findings: Mapping[str, Mapping[str, Any]] = {finding["message"]: finding for finding in opened.findings()}
        shown = {episode.index for episode in opened.recording.episodes}
        for message, finding in findings.items():
            frames = dict(zip(finding.get("episodes", ()), finding.get("frames", ()), strict=False))
            for episode in [index for index in finding.get("episodes", ()) if index in shown][:MOST_PLACES]:
                at = f", frame {frames[episode]}" if episode in frames else ""
                label = f"Episode {episode}{at}: {finding['code'].replace('_', ' ')}"
                self._places[label] = (episode, frames.get(episode, 0), message)
        self._choice.options, self._choice.visible = (CHOOSE, *self._places), bool(self._places)
        rows = [f"{finding['severity'].capitalize()}: {message}" for message, finding in findings.items()]
        self._all.content = html("lines", "Findings" if rows else "No findings", rows)

    def _go(self, label: str) -> None:
        if label in self._places:
            episode, frame, message = self._places[label]
            self._browser.jump(episode, frame)
            self._chosen.content = html("note", message)
            self._choice.value = CHOOSE
