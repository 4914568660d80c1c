"""Progress of long work. The library is silent unless a caller installs a listener."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
Listener = Callable[[str, int, int], None]

_listeners: list[Listener] = []


def advance(label: str, done: int, total: int) -> None:
    """Tell the listeners how far the work named `label` has come. Any thread may call this."""
    for listener in tuple(_listeners):
        listener(label, done, total)


def counted(label: str, results: Iterable[T], total: int) -> Iterator[T]:
    """The results, with progress told before the first and after each."""
    if total:
        advance(label, 0, total)
    for done, result in enumerate(results, 1):
        advance(label, done, total)
        yield result


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
