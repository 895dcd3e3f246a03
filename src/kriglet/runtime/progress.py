"""A progress bar for long work, shown only in a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(description: str, unit: str, total: int | None = None) -> Iterator[Callable[[float], object]]:
    """Yield a function that advances the bar. The bar appears after a second and leaves no trace."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda _done: None
        return
    from tqdm import tqdm

    with tqdm(desc=description, unit=f" {unit}", total=total, delay=1, leave=False) as bar:
        yield bar.update
