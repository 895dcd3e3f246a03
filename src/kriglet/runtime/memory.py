"""How much memory one computation may plan to use."""

import os
from contextlib import suppress
from pathlib import Path

_ASSUMED_BYTES = 8 * 2**30  # where the system does not say
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_budget() -> float:
    """Half of the machine's bytes, or of its container's."""
    limits = []
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits, default=_ASSUMED_BYTES) / 2
