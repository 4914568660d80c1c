"""One thread that does what the browser asks for, in order."""

import logging
import threading
import time
from collections.abc import Callable, Hashable

from groundtrip.errors import GroundtripError


class Worker:
    """Of the jobs with one key, only the latest is done, so that a dragged slider never builds a backlog."""

    def __init__(self, complain: Callable[[str], None]) -> None:
        self._complain = complain
        self._jobs: dict[Hashable, tuple[float, Callable[[], None]]] = {}
        self._changed = threading.Condition()
        self._stopping = False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def later(self, job: Callable[[], None], key: Hashable = None, delay: float = 0.0) -> None:
        with self._changed:
            if not self._stopping:
                self._jobs[object() if key is None else key] = (time.monotonic() + delay, job)
                self._changed.notify()

    def awaits(self, key: Hashable) -> bool:
        return key in self._jobs

    def stop(self, patience: float) -> None:
        """What was asked for is still done, if there is time."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join(patience)

    def _next(self) -> Callable[[], None] | None:
        with self._changed:
            while self._jobs or not self._stopping:
                key = min(self._jobs, key=lambda key: self._jobs[key][0], default=None)
                wait = None if key is None else self._jobs[key][0] - time.monotonic()
                if wait is not None and wait <= 0:
                    return self._jobs.pop(key)[1]
                self._changed.wait(wait)
        return None

    def _work(self) -> None:
        while job := self._next():
            try:
                job()
            except (GroundtripError, OSError) as error:
                self._complain(str(error))
            except Exception as error:  # The page must outlive a fault of ours, and say so.
                logging.getLogger("groundtrip").exception("The viewer failed.")
                self._complain(f"The viewer failed: {error!r}. The terminal has the details.")
