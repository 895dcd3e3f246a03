"""Where large work runs: on this process's threads, or on a cluster. The same code serves both.

There are two kinds of work, and either must be picklable. *Shards* are the parts of one computation: `keep` and `run`
are like `map`, and an argument may be a result of `keep` or `send`. *Jobs* are whole computations that do not depend on
each other, such as a fold or a batch of draws: see `start` and `stream`.
"""

import math
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import numpy as np

from kriglet.runtime.threads import parallel_map

Result = TypeVar("Result")
Held = Any  # a value that stays with a worker

_FEW_ROWS = 4000


class Workers:
    """This process."""

    tasks = 1
    """Into how many tasks to cut work whose result does not depend on the cuts."""
    jobs_ahead = 0
    """How many jobs are worth starting before their results are needed."""

    def __init__(self) -> None:
        self._remembered: dict[tuple[int, ...], Any] = {}

    def run(self, work: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        return parallel_map(lambda k: work(*(each[k] for each in arguments)), range(len(arguments[0])))

    def keep(self, work: Callable[..., Any], *arguments: Sequence[Any]) -> list[Held]:
        """As `run`, but each result stays where it was made."""
        return self.run(work, *arguments)

    def send(self, values: Sequence[Any]) -> list[Held]:
        """Hand out values for several tasks to use. The k-th goes where the k-th tasks run."""
        return self.keep(_itself, values)

    def start(self, work: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
        """A job, as a function to call once for its result, its warnings or its error.

        This process does the work only when it is called, so a job that turns out not to be needed costs nothing.
        A cluster begins at once, on a copy of the arguments, and one worker does all of it without further tasks.
        """
        return partial(work, *arguments)

    def share(self, value: Any) -> Held:
        """An argument for many jobs. A worker gets it once, and keeps whatever it caches from job to job."""
        return value

    def stream(self, work: Callable[[Any, Any], Result], shared: Any, pieces: Iterable[Any]) -> Iterator[Result]:
        """The jobs `work(shared, piece)` for each piece in turn, with only a few under way at once."""
        held, waiting = self.share(shared), deque[Callable[[], Result]]()
        for piece in pieces:
            waiting.append(self.start(work, held, piece))
            while len(waiting) > self.jobs_ahead:
                yield waiting.popleft()()
        while waiting:
            yield waiting.popleft()()

    def stream_random(
        self, work: Callable[..., Result], shared: Any, pieces: Iterable[Any], random: np.random.Generator, count: int
    ) -> Iterator[Result]:
        """As `stream`, for `count` jobs `work(shared, piece, generator)`. What they draw is the same anywhere."""
        generators = [random, *map(np.random.default_rng, random.integers(2**63, size=count - 1))]
        results = self.stream(partial(_with_state, work), shared, zip(pieces, generators, strict=True))
        for generator, (result, state) in zip(generators, results, strict=True):
            generator.bit_generator.state = state  # A worker has advanced only a copy of the caller's generator.
            yield result

    def remember(self, make: Callable[[], Result], *owners: Any) -> Result:
        """What `make` gave first, for as long as all `owners` live. They must not change, nor be part of it."""
        key, remembered = tuple(map(id, owners)), self._remembered
        if key not in remembered:
            value, references = make(), [weakref.ref(each, lambda _: remembered.pop(key, None)) for each in owners]
            remembered[key] = value, references
        return remembered[key][0]


def _with_state(work: Callable[..., Result], shared: Any, job: tuple[Any, np.random.Generator]) -> tuple[Result, Any]:
    return work(shared, *job), job[1].bit_generator.state


def _itself(value: Result) -> Result:
    return value


HERE = Workers()
_in_use: ContextVar[Workers] = ContextVar("workers")


def current_workers(rows: float = math.inf) -> Workers:
    """For work on this many rows. What takes milliseconds is not worth sending to a cluster."""
    return _in_use.get(HERE) if rows > _FEW_ROWS else HERE


@contextmanager
def using(workers: Workers) -> Iterator[None]:
    token = _in_use.set(workers)
    try:
        yield
    finally:
        _in_use.reset(token)
