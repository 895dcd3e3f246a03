"""The Vecchia kernel's arithmetic on one core, as a share of the most that the core can do. Run nothing else meanwhile.

A multiply-add counts as two operations. Loads, shuffles and comparisons count as none.
"""

import time
from functools import partial

import numpy as np

from kriglet.covariances.matern import Matern
from kriglet.covariances.process import Process
from kriglet.covariances.structure import parameters_of
from kriglet.covariances.table import TERMS
from kriglet.linalg.lanes import LANES, aligned_zeros, lanes_of
from kriglet.model.effects import Setting
from kriglet.runtime.compilation import compiled
from kriglet.runtime.threads import allow_threads, single_threaded_blas
from kriglet.solvers.interface import Detail
from kriglet.solvers.planning import plan_field
from kriglet.solvers.vecchia.solver import Vecchia

SITES, ROUNDS, CHAINS = 100_000, 20_000_000, 12
VALUES = parameters_of(Matern(1.0, 0.04, 1.2), 0.05)


def operations_for_a_site(neighbors, shape_parameters=None):
    """In the plane, for one column; with `shape_parameters`, also for the gradient and the information."""
    size = neighbors + 1
    covariance = size * (size + 1) / 2 * (7 + 1 + 2 * (TERMS - 1))  # a scaled distance, a position, a polynomial
    solve, dot = size**2, 2 * size
    count = covariance + size * (size + 1) * (2 * size + 1) / 6 + solve + dot
    if shape_parameters is None:
        return count
    directions = shape_parameters + 2
    count += shape_parameters * (covariance + 2 * size**2) + directions * (2 * solve + dot)
    return count + directions * (directions + 1) / 2 * dot


@compiled
def multiply_and_add(room, rounds):
    """Independent chains in registers, which keep every vector unit busy."""
    at = lanes_of(room)
    a, b, c, d, e, f, g, h = at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]
    i, j, k, m, gain, step = at[8], at[9], at[10], at[11], at[12], at[13]
    for _ in range(rounds):
        a, b, c, d = a * gain + step, b * gain + step, c * gain + step, d * gain + step
        e, f, g, h = e * gain + step, f * gain + step, g * gain + step, h * gain + step
        i, j, k, m = i * gain + step, j * gain + step, k * gain + step, m * gain + step
    at[0] = a + b + c + d + e + f + g + h + i + j + k + m


def best_seconds(work):
    seconds = []
    for _ in range(10):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


@single_threaded_blas()
def main():
    allow_threads(1)
    random, room = np.random.default_rng(0), aligned_zeros(CHAINS + 2, LANES)
    room[:] = random.uniform(0.1, 0.9, room.shape)
    peak = 2 * LANES * CHAINS * ROUNDS / best_seconds(partial(multiply_and_add, room, ROUNDS))
    print(f"Peak: {peak / 1e9:.0f} GFlop/s\n")
    print(
        "| Neighbours | Work | Operations for a site | µs for a site | GFlop/s | Share of peak |\n" + "|---" * 6 + "|"
    )
    sites, values = random.random((SITES, 2)), random.standard_normal(SITES)
    for neighbors in (30, 60):
        plan = plan_field(Vecchia(neighbors), sites)
        for name, free, detail in (("likelihood", (), Detail.VALUE), ("with derivatives", VALUES, Detail.INFORMATION)):
            process, gaussian = Process(VALUES, 2, tuple(free)), plan.at(Setting(VALUES, tuple(free)))
            each = best_seconds(partial(gaussian.sums, plan.arrange(values[:, None]), detail)) / SITES
            count = operations_for_a_site(neighbors, len(process.functions) - 1 if free else None)
            rate = count / each
            print(f"| {neighbors} | {name} | {count:,.0f} | {each * 1e6:.2f} | {rate / 1e9:.0f} | {rate / peak:.0%} |")


if __name__ == "__main__":
    main()
