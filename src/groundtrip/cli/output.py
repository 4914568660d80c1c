"""Progress goes to stderr, and the result to stdout."""

import json
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from groundtrip import progress, storage


def printable(text: str) -> str:
    """A dataset's text must not be able to steer the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def show(result: Mapping[str, Any], as_json: bool, lines: Callable[[Any], Iterable[str]]) -> None:
    result = storage.plain(result)
    text = json.dumps(result) if as_json else printable("\n".join(lines(result)))
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), flush=True)


@contextmanager
def progress_shown() -> Iterator[None]:
    """Bars on a terminal. In a log, a line for each quarter."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    lock = threading.Lock()
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    bars = Progress(*columns, console=console, redirect_stdout=False)
    tasks: dict[str, Any] = {}

    def listener(label: str, done: int, total: int) -> None:
        label = printable(label)
        quarter = 4 * done // total
        with lock:
            if console.is_terminal:
                bars.start()
                tasks[label] = tasks[label] if label in tasks else bars.add_task(label)
                bars.update(tasks[label], completed=done, total=total)
            elif tasks.get(label, -1) < quarter:
                tasks[label] = quarter
                print(f"[{'#' * 3 * quarter:12}] {done / total:4.0%} {label}", file=sys.stderr, flush=True)

    try:
        with progress.listening(listener):
            yield
    finally:
        if console.is_terminal and tasks:
            bars.stop()
