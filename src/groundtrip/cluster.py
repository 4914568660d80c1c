"""A Dask cluster as an executor."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import Any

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
        return self._executor.submit(_Job(fn, args, kwargs))


class _Job:
    """Keeps Dask from looking into the arguments for tasks of its own."""

    def __init__(self, work: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._work, self._args, self._kwargs = work, args, kwargs

    def __call__(self) -> Any:
        return self._work(*self._args, **self._kwargs)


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
