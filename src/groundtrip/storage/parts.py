"""The finished parts of an output. Workers write them, and a command that was interrupted goes on from them."""

import json
import shutil
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from groundtrip import progress
from groundtrip.parallel import ordered
from groundtrip.storage.codec import plain
from groundtrip.storage.keys import key_of

T = TypeVar("T")
Content = tuple[Any, Mapping[str, np.ndarray]]  # A record in JSON's types, and arrays.
SUFFIX = ".groundtrip-parts"


@dataclass(frozen=True)
class Parts:
    folder: Path

    def made(
        self,
        work: Callable[[T], Content],
        jobs: Iterable[tuple[str, T]],
        executor: Executor | None,
        enough: Callable[[int], bool] | None = None,
    ) -> Generator[str, None, None]:
        """Each job's name, in order, once its part is there. Only those that are missing are worked on."""
        earlier = {path.name for path in self.folder.iterdir()}  # NFS would remember a name that it did not find.
        missing = ((name, None if name in earlier and self._is_whole(name) else job) for name, job in jobs)
        with closing(ordered(partial(self._make, work), missing, executor, enough)) as results:
            for name, undelivered in results:
                if undelivered:
                    self._write(name, undelivered)
                yield name

    @contextmanager
    def opened(self, name: str) -> Iterator[tuple[Any, Callable[[str], np.ndarray]]]:
        """A part's record, and what reads one of its arrays."""
        with safe_open(self.folder / name, "numpy") as file:
            yield json.loads(file.metadata()["record"]), file.get_tensor

    def _make(self, work: Callable[[T], Content], named: tuple[str, T | None]) -> tuple[str, bytes | None]:
        name, job = named
        if job is None:
            return name, None
        record, arrays = work(job)
        whole = {key: np.ascontiguousarray(values) for key, values in arrays.items()}
        content = save(whole, {"record": json.dumps(plain(record))})
        try:
            self._write(name, content)
        except OSError:  # A cluster's workers need not share this machine's files.
            return name, content
        return name, None

    def _is_whole(self, name: str) -> bool:
        with suppress(OSError, SafetensorError), self.opened(name):
            return True
        return False

    def _write(self, name: str, content: bytes) -> None:
        staged = self.folder / f"{name}.{uuid.uuid4().hex}"
        staged.write_bytes(content)
        staged.replace(self.folder / name)


@contextmanager
def parts_of(out: Path, key: str | None) -> Iterator[Parts]:
    """Hidden beside `out`, whose lock the caller holds. If the block fails, they wait for work with the same `key`."""
    out = out.resolve()
    home = out.with_name(f".{out.name}{SUFFIX}")
    folder = home / (key_of(key)[:32] if key else uuid.uuid4().hex)
    if folder.exists():
        progress.advance("Going on from what an earlier command finished", 1, 1)
    else:
        _discard(home)
        folder.mkdir(parents=True)
    try:
        yield Parts(folder)
    except BaseException:
        if not (key and any(folder.iterdir())):
            _discard(home)
        raise
    _discard(home)


def _discard(home: Path) -> None:
    for folder in list(home.glob("*")):  # Renamed first, so that a worker that is still busy adds nothing.
        folder.rename(home / uuid.uuid4().hex)
    shutil.rmtree(home, ignore_errors=True)


def holds_parts(folder: Path) -> bool:
    return any(folder.glob(f".*{SUFFIX}"))
