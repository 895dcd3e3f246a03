"""The Vecchia likelihood on one core: its time, its share of the core's peak, and its speed against a release.

    python benchmarks/kernel_peak.py --against CHECKOUT_OF_THE_RELEASE

Run nothing else meanwhile. Each version runs in a process of its own, and they take turns. On a processor with
AVX-512 all is measured once more with Numba held to AVX2; BLAS, which forms the Gram matrices, is not held.

A multiply-add counts as two operations. Loads, shuffles and comparisons count as none.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import lru_cache, partial, reduce
from operator import add
from pathlib import Path

import numpy as np
from llvmlite import binding

import kriglet as kg
from kriglet.linalg.lanes import LANES, aligned_zeros, lanes_of
from kriglet.runtime.compilation import compiled

ROUNDS, CHAINS = 5_000_000, 6
MATERNS = [(1.0, 0.04, 1.2), (0.5, 0.01, 0.7), (2.0, 0.3, 1.5)]  # variance, range and smoothness
NUGGET = 0.05
# Neighbours, Matérn components, columns, and whether the gradient and the information are wanted.
CASES = [(30, 1, 1, 0), (30, 1, 1, 1), (30, 3, 3, 1), (30, 3, 32, 1), (60, 1, 1, 0), (60, 1, 1, 1)]
ONE_THREAD = dict.fromkeys(("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), "1")
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2"}


def operations_for_a_site(neighbors, components, columns, derivatives):
    """In the plane. Each table takes a polynomial for a pair, and each bundle of four a distance and a position."""
    from kriglet.covariances.tables.table import TERMS  # A release runs this file too, and may lack it.

    size, tables = neighbors + 1, 3 * components - 1  # one derivative in a variance follows from the others
    pairs, solve, dot, polynomial = size * neighbors / 2, size**2, 2 * size, 2 * (TERMS - 1)
    weigh = columns * (dot + 2 * columns)
    count = pairs * (7 + polynomial) + size * (size + 1) * (2 * size + 1) / 6 + solve + weigh
    if not derivatives:
        return count
    directions = 4 if components == 1 else 3 * components + 2
    count += pairs * (7 * -(-tables // 4) + tables * polynomial) + tables * 2 * size**2
    count += (directions + min(directions, columns)) * solve + directions * weigh
    return count + directions * (directions + 1) / 2 * dot


@compiled
def multiply_and_add(room, rounds):
    """Independent chains that keep every vector unit busy: as many as fit in the registers of AVX2."""
    at = lanes_of(room)
    a, b, c, d, e, f, gain = at[0], at[1], at[2], at[3], at[4], at[5], at[12]
    for _ in range(rounds):
        a, b, c, d, e, f = (
            a * gain + gain,
            b * gain + gain,
            c * gain + gain,
            d * gain + gain,
            e * gain + gain,
            f * gain + gain,
        )
    at[0] = a + b + c + d + e + f


@compiled
def multiply_and_add_more(room, rounds):
    """Twice as many chains, which AVX-512 needs."""
    at = lanes_of(room)
    a, b, c, d, e, f, gain = at[0], at[1], at[2], at[3], at[4], at[5], at[12]
    g, h, i, j, k, m = at[6], at[7], at[8], at[9], at[10], at[11]
    for _ in range(rounds // 2):
        a, b, c, d = a * gain + gain, b * gain + gain, c * gain + gain, d * gain + gain
        e, f, g, h = e * gain + gain, f * gain + gain, g * gain + gain, h * gain + gain
        i, j, k, m = i * gain + gain, j * gain + gain, k * gain + gain, m * gain + gain
    at[0] = a + b + c + d + e + f + g + h + i + j + k + m


def sums_today(points, neighbors, materns, data, derivatives):
    from kriglet.covariances.structure import parameters_of
    from kriglet.model.effects import Setting
    from kriglet.solvers.interface import Detail
    from kriglet.solvers.planning import plan_field

    values = parameters_of(reduce(add, (kg.Matern(*each) for each in materns)), NUGGET)
    plan = plan_field(kg.Vecchia(neighbors), points)
    gaussian = plan.at(Setting(values, tuple(values) if derivatives else ()))
    return partial(gaussian.sums, plan.arrange(data), Detail.INFORMATION if derivatives else Detail.VALUE)


def sums_in_first_release(points, neighbors, materns, data, derivatives):
    from kriglet.solvers.seam import Detail
    from kriglet.solvers.system import System

    from kriglet.covariances.parameters import join_components
    from kriglet.covariances.process import Process

    parts = [dict(zip(("variance", "range", "smoothness"), each, strict=True)) for each in materns]
    values, zeros = join_components(parts, {"nugget": NUGGET}), np.zeros(len(points))
    system = System.set_up(kg.Vecchia(neighbors), points, zeros.astype(int), zeros, data[:, 0])
    process = Process(values, 2, tuple(values) if derivatives else ())
    return partial(system.sums, process, system.split(data), Detail.INFORMATION if derivatives else Detail.VALUE)


@lru_cache(maxsize=1)
def work_for(sites, neighbors, components, columns, derivatives):
    random = np.random.default_rng(0)
    points, data = random.random((sites, 2)), random.standard_normal((sites, columns))
    set_up = sums_in_first_release if kg.__version__ == "0.1.0" else sums_today
    return set_up(points, neighbors, MATERNS[:components], data, derivatives)


def timed(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def serve():
    """Answer a line with the peak rate, or with the time of the case that it names and then its results."""
    room = aligned_zeros(2 * CHAINS + 1, LANES)
    room[:] = np.random.default_rng(0).uniform(0.1, 0.9, room.shape)
    for line in sys.stdin:
        if line.strip() == "peak":
            seconds = min(timed(partial(each, room, ROUNDS))[0] for each in (multiply_and_add, multiply_and_add_more))
            print(2 * LANES * CHAINS * ROUNDS / seconds, flush=True)
        else:
            seconds, sums = timed(work_for(*map(int, line.split())))
            sizes = [np.linalg.norm(each) for each in vars(sums).values() if each is not None]
            print(seconds, *sizes, flush=True)


def ask(server, *words):
    print(*words, file=server.stdin, flush=True)
    return np.array(server.stdout.readline().split(), dtype=float)


def report(title, settings, options):
    with ExitStack() as stack:
        servers = []
        for source in [Path(kg.__file__).parents[1], *([options.against / "src"] if options.against else [])]:
            cache_folder = {"NUMBA_CACHE_DIR": stack.enter_context(tempfile.TemporaryDirectory())} if settings else {}
            environment = os.environ | ONE_THREAD | settings | cache_folder | {"PYTHONPATH": str(source)}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            command = [sys.executable, __file__, "--serve"]
            servers.append(stack.enter_context(subprocess.Popen(command, env=environment, **pipes)))
        peak = max(ask(servers[0], "peak")[0] for _ in range(options.repeats))
        heads = ["Neighbours", "Matérns", "Columns", "Derivatives", "Operations for a site", "µs for a site"]
        heads += ["Share of peak", *(["Release, µs", "Times as fast", "Results differ by"] if options.against else [])]
        print(f"\n{title}: peak {peak / 1e9:.0f} GFlop/s\n\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
        for case in CASES:
            answers = np.array([[ask(each, options.sites, *case) for each in servers] for _ in range(options.repeats)])
            seconds, count = answers[:, :, 0].min(axis=0) / options.sites, operations_for_a_site(*case)
            cells = [*map(str, case[:3]), "yes" if case[3] else "no", f"{count:,.0f}", f"{seconds[0] * 1e6:.2f}"]
            cells.append(f"{count / seconds[0] / peak:.0%}")
            if options.against:
                difference = np.abs(answers[0, 0, 1:] / answers[0, 1, 1:] - 1).max()
                cells += [f"{seconds[1] * 1e6:.2f}", f"{seconds[1] / seconds[0]:.2f}", f"{difference:.0e}"]
            print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--against", type=Path, help="a checkout of a release")
    parser.add_argument("--sites", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=8, help="the quickest one counts")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve()
        return
    report("This processor", {}, options)
    if binding.get_host_cpu_features().get("avx512f"):
        report("Numba held to AVX2", AVX2, options)


if __name__ == "__main__":
    main()
