"""Bytes and seconds for one shard of a million sites, on one thread. Run nothing else meanwhile."""

import pickle
import time

from large_fields import TRUTH, simulate

from kriglet.covariances.matern import Matern
from kriglet.covariances.process import Process
from kriglet.covariances.structure import parameters_of
from kriglet.runtime.threads import allow_threads, single_threaded_blas
from kriglet.solvers.interface import Detail
from kriglet.solvers.planning import plan_field
from kriglet.solvers.vecchia.solver import Vecchia


def timed(work):
    start, result = time.perf_counter(), work()
    return result, time.perf_counter() - start


def size(*arrays):
    return sum(each.nbytes for each in arrays)


@single_threaded_blas()
def measure(sites):
    values = parameters_of(Matern(TRUTH["variance"], TRUTH["range"], TRUTH["smoothness"]), TRUTH["nugget"])
    table, process = simulate(sites)[0], Process(values, 2, tuple(values))
    points, columns = table[["x", "y"]].to_numpy(), table.assign(one=1)[["one", "smooth", "white", "z"]].to_numpy()
    whole = plan_field(Vecchia(), points)
    [plan], [columns] = whole.plans, whole.arrange(columns)
    tree, ordering = timed(lambda: plan._tree.max_min)
    shards, searching = timed(lambda: plan.shards)
    plan.at(process).sums(columns, Detail.VALUE)
    sums, step = timed(lambda: plan.at(process).sums(columns, Detail.INFORMATION))
    matrix, weighing = timed(lambda: plan.at(process).factor.whitening)
    count, members = len(shards.held), sum(map(len, shards.members))
    held = sum(size(*shard) for shard in shards.held) + members * size(points[0], columns[0])
    return {
        "shards": count,
        "sites in a shard": sites / count,
        "further sites that it needs": members / count - sites / count,
        "MB held for a shard": held / count / 1e6,
        "MB more for its weights": size(*matrix.weights) / count / 1e6,
        "seconds to find its neighbours": searching / count,
        "seconds for a step": step / count,
        "seconds for its weights": weighing / count,
        "kB sent for a step": len(pickle.dumps(process)) / 1e3,
        "kB returned": len(pickle.dumps(sums)) / 1e3,
        "seconds to order all sites": ordering,
        "MB of the tree": size(*tree) / 1e6,
        "share of the sites on the border": len(matrix._border.rows) / sites,
    }


if __name__ == "__main__":
    allow_threads(1)
    measure(20_000)  # loads the kernels
    for name, value in measure(10**6).items():
        print(f"{name}: {value:,.3g}" if value < 100 else f"{name}: {value:,.0f}")
