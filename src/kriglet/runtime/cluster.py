"""The workers of a Dask cluster.

Data travel within tasks, and are not scattered. The scheduler then knows how everything was made, and makes it again
when a worker dies.
"""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from kriglet.errors import InputError
from kriglet.extras import require_extra
from kriglet.runtime.threads import allow_threads, single_threaded_blas
from kriglet.runtime.workers import Held, Result, Workers, using
from kriglet.version import __version__

_SECONDS_TO_CONNECT, _SECONDS_FOR_A_WORKER = 3, 10
_TASKS_PER_THREAD = 2


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of the scheduler at `address`, or None without one."""
    if address is None:
        yield None
        return
    require_extra("dask", "distributed")
    from distributed import Client

    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address!r}: {error}. Give the address that `dask scheduler` prints, "
            "such as tcp://127.0.0.1:8786."
        ) from error
    with client:
        yield client


def check_client(client: Any) -> None:
    if client is not None and not all(hasattr(client, name) for name in ("submit", "nthreads", "wait_for_workers")):
        raise InputError(f"client must be a dask.distributed.Client; got {client!r}.")


def is_open(client: Any) -> bool:
    return client is not None and client.status == "running"


@contextmanager
def on_cluster(client: Any) -> Iterator[None]:
    """Within the block, large work goes to the client's workers. Afterwards they hold nothing of it."""
    check_client(client)
    if client is None:
        yield
        return
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    if not is_open(client):
        raise InputError(f"The Dask client is {client.status}. Pass one that is connected to a scheduler.")
    try:
        with using(cluster := Cluster(client)), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            try:
                yield
            finally:
                cluster.release()
    except KilledWorker as error:
        raise InputError("Worker after worker died on the same task. Do they have enough memory?") from error
    except (CancelledError, CommClosedError) as error:
        raise InputError(f"The connection to the Dask scheduler was lost, or the work cancelled: {error}") from error


class Cluster(Workers):
    def __init__(self, client: Any) -> None:
        super().__init__()
        try:
            client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except TimeoutError as error:
            raise InputError("The Dask scheduler has no workers. Start some with `dask worker ADDRESS`.") from error
        for worker, version in client.run(metadata.version, "kriglet", on_error="return").items():
            if isinstance(version, str) and version != __version__:
                raise InputError(f"The worker {worker} has kriglet {version}. Install {__version__} on every worker.")
            if isinstance(version, ImportError):
                raise InputError(f"The worker {worker} lacks kriglet. Install {__version__} on every worker.")
        threads = sorted(client.nthreads().items())
        self._client = client
        self._places = [name for turn in range(max(n for _, n in threads)) for name, count in threads if turn < count]
        self.tasks = _TASKS_PER_THREAD * len(self._places)

    def run(self, work: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        return [_unwrapped(each) for each in self._client.gather(self.keep(work, *arguments))]

    def keep(self, work: Callable[..., Any], *arguments: Sequence[Any]) -> list[Held]:
        return [self._submit(k, work, *(each[k] for each in arguments)) for k in range(len(arguments[0]))]

    def stream(self, work: Callable[[Any, Any], Result], shared: Any, pieces: Iterable[Any]) -> Iterator[Result]:
        [held], waiting = self.send([shared]), deque()  # type: ignore[var-annotated]
        for k, piece in enumerate(pieces):
            waiting.append(self._submit(k, work, held, piece))
            if len(waiting) > self.tasks:
                yield _unwrapped(waiting.popleft().result())
        while waiting:
            yield _unwrapped(waiting.popleft().result())

    def release(self) -> None:
        self._remembered.clear()

    def _submit(self, k: int, work: Callable[..., Any], *arguments: Any) -> Held:
        # The k-th tasks all prefer one worker, so that a shard and its columns meet without moving.
        place = self._places[k % len(self._places)]
        return self._client.submit(_task, work, *arguments, pure=False, workers=[place], allow_other_workers=True)


@dataclass(frozen=True)
class _Failure:
    """An exception as a value. A singular trial is routine, and Dask would log each as a failed task."""

    error: Exception


def _task(work: Callable[..., Any], *arguments: Any) -> Any:
    allow_threads(1)  # Dask runs as many tasks as a worker has threads
    try:
        with single_threaded_blas():
            return work(*map(_unwrapped, arguments))
    except ValueError as error:
        return _Failure(error)


def _unwrapped(value: Any) -> Any:
    if isinstance(value, _Failure):
        raise value.error
    return value
