"""What a worker of a cluster does with a task: a shard's part of a computation, or a whole job."""

import os
import pickle
import threading
import uuid
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from kriglet.runtime.progress import without_progress
from kriglet.runtime.threads import allow_threads, single_threaded_blas
from kriglet.runtime.workers import HERE, using

_IMPORTED_AS = uuid.uuid4()
_one_job_at_a_time = threading.Lock()


def this_process() -> tuple[uuid.UUID, int]:
    return _IMPORTED_AS, os.getpid()


@dataclass(frozen=True, eq=False)
class Parcel:
    """A value that is unpickled once in each process. What it caches there never travels, so it need not pickle."""

    pickled: bytes = field(repr=False)

    @classmethod
    def of(cls, value: Any) -> "Parcel":
        import cloudpickle

        return cls(cloudpickle.dumps(value))

    def __reduce__(self) -> tuple:
        return Parcel, (self.pickled,)

    def __sizeof__(self) -> int:
        return len(self.pickled)

    @cached_property
    def value(self) -> Any:
        return pickle.loads(self.pickled)


@dataclass(frozen=True)
class _Failure:
    """An exception as a value. A singular trial is routine, and Dask would log each as a failed task."""

    error: Exception


def unwrapped(value: Any) -> Any:
    if isinstance(value, _Failure):
        raise value.error
    return value


def shard_task(work: Callable[..., Any], *arguments: Any) -> Any:
    """It has one thread, since Dask runs as many tasks as the worker has threads."""
    return _attempt(1, lambda: work(*map(unwrapped, arguments)))


def job_task(caller: tuple[uuid.UUID, int], work: Parcel, *arguments: Parcel) -> tuple[Any, list[Warning]]:
    """The result, and the warnings that the caller has yet to see.

    A job has the worker to itself, with all its threads, just as it would have the calling process. So jobs share no
    caches at the same moment, and a worker needs the memory of one job only.
    """
    from distributed import get_worker

    recording = nullcontext(None) if caller == this_process() else warnings.catch_warnings(record=True, action="always")
    with _one_job_at_a_time, recording as caught, without_progress():
        result = _attempt(get_worker().state.nthreads, lambda: work.value(*(each.value for each in arguments)))
    return result, [each.message for each in caught or () if isinstance(each.message, Warning)]


def _attempt(threads: int, work: Callable[[], Any]) -> Any:
    allow_threads(threads)
    try:
        # A task that waited for further tasks could hold the very thread that they need.
        with using(HERE), single_threaded_blas():
            return work()
    except ValueError as error:
        return _Failure(error)
