"""Run torch on one thread for a while, and leave the process's own setting as it was."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_lock = threading.Lock()
_users = 0
_threads_before = 1


@contextmanager
def one_thread() -> Iterator[None]:
    """More threads would make results depend on the machine, and trials already run on every core."""
    global _users, _threads_before
    with _lock:
        if not _users:
            _threads_before = torch.get_num_threads()
        _users += 1
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                torch.set_num_threads(_threads_before)
