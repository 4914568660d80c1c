"""Progress of long work. The library is silent unless a caller installs a listener."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, int, int], None]

_listener: ContextVar[Listener | None] = ContextVar("progress", default=None)


def advance(label: str, done: int, total: int) -> None:
    """Tell the listener, if any, how far the work named `label` has come."""
    if listener := _listener.get():
        listener(label, done, total)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
