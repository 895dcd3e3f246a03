"""How much memory this process can have, and how much one computation may plan to use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kriglet.errors import InputError

_ASSUMED_BYTES = 8 * 2**30  # where the system does not say
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> int:
    """The machine's bytes, or fewer if its container or `ulimit` says so."""
    limits = []
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits + _ulimits(), default=_ASSUMED_BYTES)


def spare_address_space() -> None:
    """Arrow's own allocator reserves a gigabyte, which `ulimit` counts as used. It is chosen when Arrow loads."""
    if _ulimits():
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def _ulimits() -> list[int]:
    try:
        import resource
    except ImportError:
        return []
    caps = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return [cap for cap in caps if cap != resource.RLIM_INFINITY]


def memory_budget() -> float:
    """For work whose needs are known only roughly."""
    return memory_limit() / 2


def check_memory(needed: float, what: str, remedy: str) -> None:
    if needed > (limit := memory_limit()):
        raise InputError(
            f"{what} would need about {needed / 1e9:,.2f} GB of memory, and this process can have {limit / 1e9:,.2f}. "
            + remedy
        )


@contextmanager
def reporting_lack_of_memory() -> Iterator[None]:
    """For what `check_memory` could not foresee, such as memory that other work holds."""
    try:
        yield
    except MemoryError as error:
        raise InputError(
            f"The {memory_limit() / 1e9:,.1f} GB of memory that this process can have ran out. {error}"
        ) from error
