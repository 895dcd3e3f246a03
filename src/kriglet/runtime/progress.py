"""A progress bar for long work, shown only in a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_shown = ContextVar("progress", default=True)


@contextmanager
def progress(description: str, unit: str, total: int | None = None) -> Iterator[Callable[[float], object]]:
    """Yield a function that advances the bar. The bar appears after a second and leaves no trace."""
    if not _is_shown.get() or sys.stderr is None or not sys.stderr.isatty():
        yield lambda _done: None
        return
    from tqdm import tqdm

    with tqdm(desc=description, unit=f" {unit}", total=total, delay=1, leave=False) as bar:
        yield bar.update


@contextmanager
def without_progress() -> Iterator[None]:
    """For workers, which may share the caller's terminal and would draw over its bar."""
    token = _is_shown.set(False)
    try:
        yield
    finally:
        _is_shown.reset(token)
