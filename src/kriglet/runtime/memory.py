"""How much memory this process can have, and how much one computation may plan to use."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kriglet.errors import InputError

_THIS_PROCESS = Path("/proc/self")
_LIMIT_FILES = {"cgroup2": "memory.max", "cgroup": "memory.limit_in_bytes"}


def memory_limit() -> int:
    """The machine's bytes, or fewer if a container, a scheduler's job or `ulimit` says so."""
    import psutil

    return min([psutil.virtual_memory().total, *_cgroup_limits(), *_ulimits()])


def _cgroup_limits() -> Iterator[int]:
    """psutil does not know Linux's control groups. Slurm sets its limit on an ancestor of the process's own group."""
    try:
        groups, mounts = (os.fsdecode((_THIS_PROCESS / name).read_bytes()) for name in ("cgroup", "mountinfo"))
    except OSError:
        return
    own = {kind: Path(group) for kind, group in re.findall(r"(?m)^\d+:(?:[^:\n]*\b(memory)\b[^:\n]*)?:(.*)$", groups)}
    for root, folder, system in re.findall(r"(?m)^(?:\S+ ){3}(\S+) (\S+) .*- (cgroup2?) ", mounts):
        group = own.get("memory" if system == "cgroup" else "", Path(root))
        within = group.relative_to(root) if group.is_relative_to(root) else Path()
        for level in (within, *within.parents):
            with suppress(OSError, ValueError):  # A group without a limit has no such file, or says "max".
                yield int(Path(folder, level, _LIMIT_FILES[system]).read_text())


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
