"""A Dask cluster as an executor."""

import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from functools import partial
from typing import Any

from groundtrip import progress
from groundtrip.errors import GroundtripError

WAIT_S = 600  # For a first worker, which may still be in a batch queue.


class _Cluster(Executor):
    """Jobs are pure, so Dask can run again whatever a dead worker had."""

    def __init__(self, client: Any) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)

    @property
    def _max_workers(self) -> int:
        """Twice the threads that the cluster has now, so that none waits for its next job."""
        return 2 * max(sum(self._client.nthreads().values()), 1)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._executor.submit(_Job(partial(fn, *args, **kwargs)))

    def submit_with_progress(self, job: Callable[[], Any]) -> Future[Any]:
        """Not for jobs that run side by side: their counts would be mixed."""
        topic = f"groundtrip-progress-{uuid.uuid4().hex}"
        self._client.subscribe_topic(topic, lambda event: progress.advance(*event[1]))
        return self.submit(_reporting_to, topic, job)


class _Job:
    """Keeps Dask from looking into the arguments for tasks of its own."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self._work = work

    def __call__(self) -> Any:
        return self._work()


def _reporting_to(topic: str, job: Callable[[], Any]) -> Any:
    from distributed import get_worker

    worker, own_thread = get_worker(), threading.current_thread()

    def send(label: str, done: int, total: int) -> None:
        if threading.current_thread() is own_thread:  # The worker's other threads have other jobs.
            worker.log_event(topic, (label, done, total))

    with progress.listening(send):
        return job()


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise GroundtripError(
            "--scheduler needs Dask. In Groundtrip's folder, run: pip install '.[cluster]'"
        ) from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GroundtripError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Start it, or check its address."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, WAIT_S)
        except TimeoutError as error:
            raise GroundtripError(f"No worker joined {address} in {WAIT_S} s. Start some.") from error
        try:
            yield _Cluster(client)
        except KilledWorker as error:
            raise GroundtripError(f"Workers kept dying on one job ({error}). Give them more memory or time.") from error
