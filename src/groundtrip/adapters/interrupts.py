"""While an arm is connected, every signal that would end or suspend the process stops the arm first."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

from groundtrip.errors import Terminated

KEYS = ("SIGINT", "SIGQUIT", "SIGTSTP", "SIGBREAK")  # Ctrl-C, Ctrl-\, Ctrl-Z, and Windows' Ctrl-Break.
UNATTENDED = ("SIGTERM", "SIGHUP")


def signals_raise() -> AbstractContextManager[None]:
    """Keys raise `KeyboardInterrupt`, and the other signals `Terminated`."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        raise Terminated(number) if signal.Signals(number).name in UNATTENDED else KeyboardInterrupt

    return _handled(interrupt)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A second Ctrl-C must not break off what the first began. A request to terminate waits for the block's end."""
    received: list[int] = []
    with _handled(lambda number, frame: received.append(number)):
        yield
    for number in received:
        if signal.Signals(number).name in UNATTENDED:
            raise Terminated(number)


@contextmanager
def _handled(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Only the main thread gets signals. One that is ignored, as SIGHUP is under nohup, stays so."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [number for number in signal.Signals if number.name in (*KEYS, *UNATTENDED) and in_main_thread]
    previous = {
        number: signal.signal(number, handler) for number in numbers if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, earlier_handler in previous.items():
            signal.signal(number, earlier_handler)
