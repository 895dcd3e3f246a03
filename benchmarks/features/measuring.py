"""Time and peak memory of a call in this process, of a command, and of a peer."""

import ctypes
import gc
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import harness
from numba.core import event

_QUICK_SECONDS = 0.7  # In shorter work, imports and the loading of kernels would show.
_BENCHMARKS = Path(__file__).parents[1]
_R_PACKAGES = ("R", "gstat", "spatialreg")
_THREADED = ("GPBoost", "GSTools", "polars")


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float
    stopped: bool = False  # at its limit, so that the times are lower bounds


def of_call(prepare, limit, is_first):
    """The memory is what the call adds to that of its inputs. Quick work that `is_first` is done twice."""
    with event.install_recorder("numba:compile") as compilations:
        cost = _of_one_call(prepare(), limit)
    if compilations.buffer or (is_first and cost.cpu < _QUICK_SECONDS):
        return _of_one_call(prepare(), limit)
    return cost


def _of_one_call(work, limit):
    def stop(*_):
        raise _Overdue

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, wall, cpu, stopped = harness.peak_megabytes(), time.perf_counter(), time.process_time(), False
    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, limit)
    try:
        work()
    except _Overdue:
        stopped = True
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return Cost(time.perf_counter() - wall, time.process_time() - cpu, harness.peak_megabytes() - before, stopped)


class _Overdue(BaseException):
    pass


def of_command(arguments, limit):
    """The whole process, with its start-up."""
    command = [sys.executable, "-m", "kriglet", *map(str, arguments)]
    return _watch(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True), limit)


def of_peer(package, function, folder, limit, most_threads):
    """At the better of one thread and `most_threads`. The clock starts once it has read its data."""
    command = [sys.executable, "-m", "features.peers", function, folder]
    if package in _R_PACKAGES:
        command = [os.environ.get("RSCRIPT", "Rscript"), Path(__file__).with_name("peers.R"), function, folder]
    costs = []
    for threads in sorted({1, most_threads if package in _THREADED else 1}, reverse=True):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(command, cwd=_BENCHMARKS, env=harness.with_threads(threads), **pipes)
        process.stdout.readline()
        cost = _watch(process, min([limit, *(each.wall for each in costs)]))
        if not cost.stopped:
            cost = Cost(*map(float, process.stdout.read().split()[-2:]), cost.megabytes)
        costs.append(cost)
    return min(costs, key=lambda cost: (cost.stopped, cost.wall))


def _watch(process, limit):
    start, before, megabytes = time.perf_counter(), _children_cpu(), 0.0
    while process.poll() is None and time.perf_counter() - start < limit:
        with suppress(OSError, KeyError):  # it has just ended
            megabytes = harness.peak_megabytes(process.pid)
        time.sleep(0.01)
    wall, stopped = time.perf_counter() - start, process.returncode is None
    process.kill()
    if process.wait() and not stopped:
        raise RuntimeError(process.stderr.read().strip().splitlines()[-1])
    return Cost(wall, _children_cpu() - before, megabytes, stopped)


def _children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
