"""The workers of a Dask cluster.

Data travel within tasks, and are not scattered. The scheduler then knows how everything was made, and makes it again
when a worker dies.
"""

import asyncio
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any
from weakref import WeakKeyDictionary

from kriglet.errors import InputError
from kriglet.extras import require_extra
from kriglet.runtime.tasks import Parcel, job_task, shard_task, this_process, unwrapped
from kriglet.runtime.workers import Held, Result, Workers, using
from kriglet.version import __version__

_SECONDS_TO_CONNECT = 3
_SECONDS_FOR_A_WORKER = 10  # enough for a worker to restart, or for an adaptive cluster to start one nearby
_SECONDS_BETWEEN_LOOKS = 0.25
_TASKS_PER_THREAD, _JOBS_PER_WORKER = 2, 2  # the second keeps a worker busy while the first one's result travels


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the scheduler at `address`."""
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
    if client is not None and client.asynchronous:
        raise InputError("The Dask client is asynchronous. Pass one that was made without asynchronous=True.")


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
        self._client = client
        self._jobs: WeakKeyDictionary[Any, str] = WeakKeyDictionary()  # the worker that each was given to
        self._workers: list[str] = []
        self._preferred: set[str] = set()  # by any task so far
        while not (threads := client.nthreads()):
            self._gather([client.submit(int, pure=False)])  # An adaptive cluster starts workers only for a task.
        self._note(threads)
        self._places = [name for turn in range(max(threads.values())) for name in self._workers if turn < threads[name]]
        self.tasks = _TASKS_PER_THREAD * len(self._places)

    def run(self, work: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        return [unwrapped(each) for each in self._gather(self.keep(work, *arguments))]

    def keep(self, work: Callable[..., Any], *arguments: Sequence[Any]) -> list[Held]:
        # The k-th tasks all prefer one worker, so that a shard and its columns meet without moving.
        return [
            self._submit(self._places[k % len(self._places)], shard_task, work, *(each[k] for each in arguments))
            for k in range(len(arguments[0]))
        ]

    def start(self, work: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
        from distributed import Future

        self._note(self._client.nthreads())
        load = Counter(worker for job, worker in self._jobs.items() if not job.done())
        worker = min(self._workers, key=load.__getitem__)
        parcels = (each if isinstance(each, Future) else Parcel.of(each) for each in (work, *arguments))
        job = self._submit(worker, job_task, this_process(), *parcels)
        self._jobs[job] = worker

        def result() -> Result:
            [(value, caught)] = self._gather([job])
            for each in caught:
                warnings.warn(each, stacklevel=2)
            return unwrapped(value)

        return result

    def share(self, value: Any) -> Held:
        return self.send([Parcel.of(value)])[0]

    def release(self) -> None:
        """Futures that a traceback still refers to would keep their jobs alive."""
        self._remembered.clear()
        for job in list(self._jobs):
            job.release()

    def _note(self, threads: dict[str, int]) -> None:
        """Workers come and go during a call. While there is none, a task for a lost one goes to the next that joins."""
        if joined := [name for name in threads if name not in self._workers]:
            _check_versions(self._client, joined)
        self._workers = sorted(threads) or self._workers
        self.jobs_ahead = _JOBS_PER_WORKER * len(self._workers)

    def _submit(self, worker: str, task: Callable[..., Any], *arguments: Any) -> Held:
        self._preferred.add(worker)
        return self._client.submit(task, *arguments, pure=False, workers=[worker], allow_other_workers=True)

    def _gather(self, futures: list[Held]) -> list[Any]:
        """Dask itself would wait for ever if no worker is left."""

        async def gather() -> list[Any]:
            return await self._client.gather(futures, asynchronous=True)

        pending = asyncio.run_coroutine_threadsafe(gather(), self._client.loop.asyncio_loop)
        last_seen = time.monotonic()
        try:
            while not wait([pending], _SECONDS_BETWEEN_LOOKS).done:
                if not is_open(self._client):
                    raise CancelledError(f"the client is {self._client.status}")
                if threads := self._client.nthreads():
                    last_seen = time.monotonic()
                    if not threads.keys() >= self._preferred:
                        _wake_stranded_tasks(self._client)
                elif time.monotonic() - last_seen > _SECONDS_FOR_A_WORKER:
                    raise InputError(
                        f"The Dask cluster has no workers{' left' * bool(self._workers)}, and none joined within "
                        f"{_SECONDS_FOR_A_WORKER:g} seconds. Start some, as with `dask worker ADDRESS`, and call "
                        "again. To work in this process instead, close the client and pass none."
                    )
            return pending.result()
        finally:
            for each in () if pending.done() else futures:
                each.release()  # That ends the gathering too.


def _wake_stranded_tasks(client: Any) -> None:
    """Once a task has found no worker at all, Dask gives it only to the one that it prefers, which may be dead."""

    def wake(dask_scheduler: Any) -> None:  # A local function travels whole, so the scheduler need not have kriglet.
        stranded = [task.key for task in dask_scheduler.unrunnable if task.loose_restrictions]
        dask_scheduler.transitions(dict.fromkeys(stranded, "processing"), "kriglet-wake")

    client.run_on_scheduler(wake)


def _check_versions(client: Any, workers: list[str]) -> None:
    """Of the code that each imports. An installation's metadata may be of another."""
    found = client.run(resolve_name, "kriglet.version:__version__", workers=workers, on_error="return")
    for worker, version in found.items():
        if isinstance(version, str) and version != __version__:
            raise InputError(f"The worker {worker} has kriglet {version}. Install {__version__} on every worker.")
        if isinstance(version, ImportError):
            raise InputError(f"The worker {worker} lacks kriglet. Install {__version__} on every worker.")
