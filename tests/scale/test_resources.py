import ctypes
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import scipy

from kriglet.linalg import blas
from kriglet.runtime import memory

OVERLAPPING = """
import threading
from threadpoolctl import threadpool_info
from kriglet.runtime.threads import single_threaded_blas

def show():
    print(max(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"))

def second():
    with single_threaded_blas():
        has_begun.set()
        first_is_over.wait()
        show()

has_begun, first_is_over, thread = threading.Event(), threading.Event(), threading.Thread(target=second)
show()
with single_threaded_blas():
    thread.start()
    has_begun.wait()
first_is_over.set()
thread.join()
show()
"""


def test_blas_has_one_thread_until_the_last_of_overlapping_calls_ends():
    """It needs a process of its own, since the suite holds the limit throughout."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    before, during, after = map(
        int, subprocess.check_output([sys.executable, "-c", OVERLAPPING], env=environment).split()
    )
    if before == 1:
        pytest.skip("BLAS has one thread anyway")
    assert (during, after) == (1, before)


@pytest.mark.parametrize(
    ("groups", "root", "system", "limits"),
    [
        ("0::/slurm/job/step", "/", "cgroup2", {"slurm": 9000, "slurm/job": 5000, "slurm/job/step": "max", "other": 1}),
        ("0::/", "/", "cgroup2", {".": 5000}),
        ("5:cpu:/other\n4:blkio,memory:/slurm/job\n0::/", "/", "cgroup", {"slurm/job": 5000, ".": 2**63, "other": 1}),
        ("4:memory:/docker/abc/job", "/docker/abc", "cgroup", {".": 9000, "job": 5000}),
    ],
)
def test_the_tightest_of_nested_control_groups_is_the_limit(groups, root, system, limits, tmp_path, monkeypatch):
    for group, limit in limits.items():
        (folder := tmp_path / "groups" / group).mkdir(parents=True, exist_ok=True)
        (folder / ("memory.max" if system == "cgroup2" else "memory.limit_in_bytes")).write_text(f"{limit}\n")
    (tmp_path / "cgroup").write_text(groups + "\n")
    (tmp_path / "mountinfo").write_text(
        f"22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 {root} {tmp_path}/groups rw shared:4 - {system} cgroup rw\n"
    )
    monkeypatch.setattr(memory, "_THIS_PROCESS", tmp_path)
    assert memory.memory_limit() == 5000


def test_a_system_without_control_groups_has_the_machines_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_THIS_PROCESS", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=3 * 2**20))
    assert memory.memory_limit() == 3 * 2**20


@pytest.mark.parametrize(("is_wide", "size"), [(True, 8), (False, 4)])
def test_blas_gets_integers_as_wide_as_scipy_says(is_wide, size, monkeypatch):
    passed, configuration = [], {"Build Dependencies": {"blas": {"cython blas ilp64": is_wide}}}
    monkeypatch.setattr(scipy, "show_config", lambda mode: configuration)
    monkeypatch.setattr(blas, "_routine", lambda *_: lambda *pointers: passed.extend(pointers))
    for name in ("_integer_type", "_reference"):
        monkeypatch.setattr(blas, name, getattr(blas, name).__wrapped__)
    blas.cholesky(np.eye(3))
    _, order, _, stride, status = passed
    assert [ctypes.sizeof(each._obj) for each in (order, stride, status)] == [size] * 3
