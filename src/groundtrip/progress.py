"""Progress of long work. The library is silent unless a caller installs a listener."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Listener = Callable[[str, int, int], None]

_listeners: list[Listener] = []


def advance(label: str, done: int, total: int) -> None:
    """Tell the listeners how far the work named `label` has come. Any thread may call this."""
    for listener in _listeners:
        listener(label, done, total)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
