"""What every part of the page shares: the session, what is on show, and the threads that do the work."""

from collections.abc import Callable
from typing import Any

import viser

from groundtrip.corrections.file import Corrections
from groundtrip.viewer.markup import html
from groundtrip.viewer.reels import Entry, Reel
from groundtrip.viewer.session import Edit, Session
from groundtrip.viewer.staging import Staged, staged
from groundtrip.viewer.worker import Worker

TYPING_S = 0.35  # A number is taken once no key has been pressed for this long.
PATIENCE_S = 3.0


class Page:
    """Only its `worker` changes it. The parts listen, and are told of each correction, entry and frame."""

    reel: Reel
    entry: Entry
    staged: Staged

    def __init__(self, server: viser.ViserServer, session: Session) -> None:
        self.server = server
        self.session = session
        self.frame = 0
        self.on_twin: list[Callable[[], None]] = []
        self.on_staged: list[Callable[[], None]] = []
        self.on_frame: list[Callable[[], None]] = []
        server.gui.add_html(html("styles"))
        self._problem = server.gui.add_html("")
        self.worker = Worker(self.complain)
        self.background = Worker(self.complain)  # For what takes seconds.
        self._told_of: Corrections | None = None
        self._typed_in: Any = None

    @property
    def shows_recorded(self) -> bool:
        return self.reel.world is None

    def complain(self, message: str) -> None:
        self._problem.content = html("note", message, "problem") if message else ""

    def show(self, reel: Reel, entry: Entry, frame: int) -> None:
        self.reel, self.entry, self.staged = reel, entry, staged(reel, entry, self.session.twin)
        self.frame = min(frame, len(self.staged.qpos) - 1)
        corrected, self._told_of = self._told_of is not self.session.corrections, self.session.corrections
        for listener in (*(self.on_twin if corrected else ()), *self.on_staged):
            listener()
        self.go_to(self.frame)

    def go_to(self, frame: int) -> None:
        self.frame = min(max(frame, 0), len(self.staged.qpos) - 1)
        with self.server.atomic():
            for listener in self.on_frame:
                listener()
        self.server.flush()

    def after(self, action: Callable[[], None]) -> None:
        """Do something to the session, and show the result. If it is refused, the controls are set back."""
        try:
            action()
            self.complain("")
        finally:
            self._told_of = None
            self.show(self.reel, self.entry, self.frame)

    def change(self, edit: Edit, gesture: str = "") -> None:
        self.after(lambda: self.session.change(edit, gesture))

    def when(self, control: Any, job: Callable[[Any], None], delay: float = 0.0) -> None:
        """Call `job` with the value that the user, and not the page itself, has given a control."""

        def act(value: Any) -> None:
            self._typed_in = control if delay else None
            try:
                job(value)
            finally:
                self._typed_in = None

        async def heard(event: viser.GuiEvent[Any]) -> None:
            if event.client is not None:
                value, pressed = control.value, isinstance(control, viser.GuiButtonHandle)
                self.worker.later(lambda: act(value), None if pressed else id(control), delay)

        (control.on_click if isinstance(control, viser.GuiButtonHandle) else control.on_update)(heard)

    def fill(self, control: Any, value: Any) -> None:
        """Set a control, unless the user has just changed it. A number that is refused may be only half typed."""
        if control.value != value and not (self.worker.awaits(id(control)) or control is self._typed_in):
            control.value = value

    def stop(self) -> None:
        self.worker.stop(PATIENCE_S)
        self.background.stop(0.5)
