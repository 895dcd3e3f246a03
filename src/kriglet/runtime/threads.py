"""Parallel work whose result does not depend on the number of threads.

Work is cut into pieces of a fixed size, and each piece runs on one thread with a single-threaded BLAS.
The calling thread only waits, so Ctrl-C takes effect as soon as the running pieces end.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numba
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_VALUES_AT_ONCE, _FEWEST_AT_ONCE = 10_000_000, 2
_this_thread = threading.local()
_controller = cache(ThreadpoolController)


def spans(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def parallel_map(work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """Apply `work` to each piece on NUMBA_NUM_THREADS threads. Nested calls share the threads that are left over."""
    allowed = getattr(_this_thread, "allowed", vars(numba.config)["NUMBA_NUM_THREADS"])
    if (threads := min(allowed, len(pieces))) <= 1:
        return [work(piece) for piece in pieces]
    with ThreadPoolExecutor(threads, initializer=allow_threads, initargs=(-(-allowed // threads),)) as pool:
        return list(pool.map(work, pieces))


def map_within_memory(work: Callable[[Piece], Result], pieces: Sequence[Piece], values_each: int) -> list[Result]:
    """As `parallel_map`, for pieces with arrays of so many values: as many at once as fit, but at least two.

    Any threads that are left over work within the pieces.
    """
    at_once = max(_FEWEST_AT_ONCE, _VALUES_AT_ONCE // values_each)
    return [each for some in spans(len(pieces), at_once) for each in parallel_map(work, pieces[some])]


def allow_threads(count: int) -> None:
    """Limit what `parallel_map` starts from this thread."""
    _this_thread.allowed = count


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS from starting threads of its own, which would fight ours and reorder its sums."""
    # Some libraries have one limit for the whole process, and others have one for each thread.
    with _process_limit.held(), _controller().limit(limits=1, user_api="blas"):
        yield


class _ProcessLimit:
    """Holds BLAS to one thread from the start of the first of overlapping calls to the end of the last.

    Those calls can be on different threads, and threadpoolctl lets only the thread that set a limit lift it. So the
    limit belongs to a thread of its own, which does nothing but wait.
    """

    def __init__(self) -> None:
        self._lock, self._calls = threading.Lock(), 0

    @contextmanager
    def held(self) -> Iterator[None]:
        try:
            with self._lock:
                self._calls += 1
                if self._calls == 1:
                    is_set, self._is_over = threading.Event(), threading.Event()
                    self._keeper = threading.Thread(target=_keep_limit, args=(is_set, self._is_over), daemon=True)
                    self._keeper.start()
                    is_set.wait()
            yield
        finally:
            with self._lock:
                self._calls -= 1
                if self._calls == 0:
                    self._is_over.set()
                    self._keeper.join()


def _keep_limit(is_set: threading.Event, is_over: threading.Event) -> None:
    try:
        with _controller().limit(limits=1, user_api="blas"):
            is_set.set()
            is_over.wait()
    finally:
        is_set.set()


_process_limit = _ProcessLimit()
