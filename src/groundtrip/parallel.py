"""Spread work over an executor without changing its result."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def pool(workers: int | None) -> Iterator[Executor | None]:
    """Threads suffice: MuJoCo and the compiled loops release the interpreter's lock."""
    count = workers or cores()
    if count == 1:
        yield None
        return
    executor = ThreadPoolExecutor(count)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)  # A thread needs the lock back after every physics step, and 5 ms is many steps.
    try:
        yield executor
    finally:
        sys.setswitchinterval(interval)
        executor.shutdown(wait=False, cancel_futures=True)  # Jobs only compute, so none needs finishing.


@contextmanager
def processes(workers: int | None) -> Iterator[Executor | None]:
    """For long jobs that spend much of their time in Python."""
    count = workers or cores()
    if count == 1:
        yield None
        return
    executor = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _as_worker)
    try:
        yield executor
    except BaseException:
        for worker in multiprocessing.active_children():
            worker.kill()
        raise
    finally:
        executor.shutdown(cancel_futures=True)


@contextmanager
def scheduling_kept() -> Iterator[None]:
    """Undo a library's change of scheduling policy, in this thread and in those that start in the block.

    As root, SVT-AV1 takes real-time priority when it opens, which starves every other process.
    """
    if sys.platform != "linux":
        yield
        return
    tasks = Path("/proc/self/task")
    policy = os.sched_getscheduler(0)
    priority = os.sched_getparam(0)
    others = {task.name for task in tasks.glob("*")} - {str(threading.get_native_id())}
    try:
        yield
    finally:
        for thread in (int(task.name) for task in tasks.glob("*") if task.name not in others):
            with suppress(ProcessLookupError):  # It has ended.
                if os.sched_getscheduler(thread) != policy:
                    os.sched_setscheduler(thread, policy, priority)


def _as_worker() -> None:
    """Leave Ctrl-C to the parent, use one core, and never outlive it."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        if parent:
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    threading.Thread(target=watch, daemon=True).start()


def ordered(
    work: Callable[[T], R], jobs: Iterable[T], executor: Executor | None, enough: Callable[[int], bool] | None = None
) -> Generator[R, None, None]:
    """Results in the jobs' order, with only a few computed ahead.

    `enough` says whether that many unfinished jobs will probably be the last that are wanted.
    """
    if executor is None:
        yield from map(work, jobs)
        return
    pending: deque[Future[R]] = deque()
    try:
        for job in jobs:
            pending.append(executor.submit(work, job))
            if len(pending) > getattr(executor, "_max_workers", cores()):
                yield pending.popleft().result()
            while pending and enough and enough(len(pending)):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def alone(job: Callable[[], R], executor: Executor | None) -> R:
    """One long job. Its progress is heard here, even from a cluster."""
    return getattr(executor, "submit_with_progress", executor.submit)(job).result() if executor else job()


def ordered_near(
    files: Callable[[T], Iterable[Path]], work: Callable[[T], R], jobs: Iterable[T], executor: Executor | None
) -> Iterator[R]:
    """As `ordered`, but a job comes back to this machine if its worker cannot use its `files`."""
    located = ((job, {file: file.resolve() for file in files(job)}) for job in jobs)
    for result in ordered(partial(_if_in_sight, work), located, executor):
        yield work(result.job) if isinstance(result, _Declined) else result


@dataclass(frozen=True)
class _Declined:
    job: Any


def _if_in_sight(work: Callable[[T], R], located: tuple[T, dict[Path, Path]]) -> R | _Declined:
    job, files = located
    with suppress(OSError):
        if all(file.resolve(strict=True) == meant for file, meant in files.items()):
            return work(job)
    return _Declined(job)


def batches(values: Sequence[T], size: int) -> list[Sequence[T]]:
    return [values[start : start + size] for start in range(0, len(values), size)]
