"""Runs one side of a comparison in a process of its own, and reports its time and peak memory.

A side is a function of NumPy arrays. It does any preparation that should not count, and returns the work to time.
"""

import importlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

CORES = os.cpu_count() or 1
_REPEAT_FOR_SECONDS, _START_UP_SECONDS = 3, 15


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    threads: int
    result: object


def run(side: str, arguments: dict, threads: int = CORES, timeout: float | None = None, once: bool = False) -> Run:
    """`side` is "module.function". Quick work is repeated and its best time taken, which leaves out compilation."""
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder) / "exchange"
        exchange.write_bytes(pickle.dumps((arguments, once)))
        command = [sys.executable, __file__, side, exchange]
        with subprocess.Popen(command, env=with_threads(threads), start_new_session=True) as process:
            try:
                if process.wait(timeout):
                    raise subprocess.CalledProcessError(process.returncode, command)
            finally:
                if process.poll() is None:  # its own workers must stop too, or they would slow the next side
                    os.killpg(process.pid, signal.SIGKILL)
        seconds, megabytes, result = pickle.loads(exchange.read_bytes())
    return Run(seconds, megabytes, threads, result)


def run_at_best(side: str, arguments: dict) -> Run:
    """The faster of all cores and one. The second try is stopped once it has clearly lost."""
    start = time.perf_counter()
    best = run(side, arguments)
    try:
        single = run(side, arguments, threads=1, timeout=time.perf_counter() - start + 2 * _REPEAT_FOR_SECONDS)
    except subprocess.TimeoutExpired:
        return best
    return min(best, single, key=lambda each: each.seconds)


def run_within(side: str, arguments: dict, limit: float) -> Run | None:
    """The faster of all cores and one, each run once; or None if the work takes longer than `limit` seconds."""
    runs = []
    for threads in dict.fromkeys((CORES, 1)):
        with suppress(subprocess.TimeoutExpired):
            runs.append(run(side, arguments, threads, timeout=limit + _START_UP_SECONDS, once=True))
            limit = min(limit, runs[-1].seconds)
    return min(runs, key=lambda each: each.seconds, default=None)


def with_threads(count: int) -> dict[str, str]:
    """The environment for a process that may use this many."""
    variables = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS")
    return os.environ | dict.fromkeys(variables, str(count))


def peak_megabytes(process: int | str = "self") -> float:
    # Unlike getrusage, this does not inherit the parent's peak.
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6


def _serve(side: str, exchange: Path) -> None:
    module, function = side.rsplit(".", 1)
    prepare = getattr(importlib.import_module(module), function)  # first, since it may define the arguments' classes
    arguments, once = pickle.loads(exchange.read_bytes())
    work = prepare(**arguments)
    times: list[float] = []
    while sum(times) < _REPEAT_FOR_SECONDS or (len(times) == 1 and times[0] < 4 * _REPEAT_FOR_SECONDS):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        if once:
            break
    exchange.write_bytes(pickle.dumps((min(times), peak_megabytes(), result)))


if __name__ == "__main__":
    _serve(sys.argv[1], Path(sys.argv[2]))
