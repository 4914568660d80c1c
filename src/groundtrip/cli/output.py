"""Progress goes to stderr, and the result to stdout."""

import json
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from groundtrip import progress, storage

QUIET_S = 60


def printable(text: str) -> str:
    """A dataset's text must not be able to steer the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def show(result: Mapping[str, Any], as_json: bool, lines: Callable[[Any], Iterable[str]]) -> None:
    result = storage.plain(result)
    text = json.dumps(result) if as_json else printable("\n".join(lines(result)))
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), flush=True)


def time_left(start: tuple[float, float], now: tuple[float, float]) -> str:
    """From two pairs of a time and the share done. A few seconds go unsaid."""
    seconds = (now[0] - start[0]) * (1 - now[1]) / (now[1] - start[1]) if now[1] > start[1] else 0.0
    return (
        ""
        if seconds < 5
        else f", about {seconds:.0f} s left"
        if seconds < 90
        else f", about {seconds / 60:.0f} min left"
    )


@contextmanager
def progress_shown() -> Iterator[None]:
    """Bars on a terminal. In a log, a line for each quarter, or minute. Both tell the time left."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    lock = threading.Lock()
    clock = TimeRemainingColumn(elapsed_when_finished=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), clock)
    bars = Progress(*columns, console=console, redirect_stdout=False)
    tasks: dict[str, Any] = {}
    printed: dict[str, tuple[float, float]] = {}  # When each last had a line, and how far it was then.

    def listener(label: str, done: int, total: int) -> None:
        label = printable(label)
        quarter = 4 * done // total
        with lock:
            if console.is_terminal:
                bars.start()
                tasks[label] = tasks[label] if label in tasks else bars.add_task(label)
                bars.update(tasks[label], completed=done, total=total)
            elif tasks.get(label, -1) < quarter or (done < total and time.monotonic() > printed[label][0] + QUIET_S):
                now = (time.monotonic(), done / total)
                left = time_left(printed.get(label, now), now)  # Not since the start, which a resume hurries through.
                tasks[label], printed[label] = quarter, now
                print(f"[{'#' * 3 * quarter:12}] {done / total:4.0%} {label}{left}", file=sys.stderr, flush=True)

    try:
        with progress.listening(listener):
            yield
    finally:
        if console.is_terminal and tasks:
            bars.stop()
