"""The mean of a noisy field at its own sites, given all of them.

It solves (U'U + I / noise) mean = data / noise, where U is Vecchia's root of the noise-free field's precision. The
incomplete Cholesky factor of that matrix (Schäfer, Katzfuss and Owhadi 2021) is so close that a few steps suffice.
"""

from functools import cached_property
from operator import attrgetter

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.covariances.process import Process
from kriglet.linalg.conjugate_gradients import ConjugateGradients, dots
from kriglet.linalg.lanes import LANES
from kriglet.linalg.rows import take_rows
from kriglet.runtime.threads import parallel_map, spans
from kriglet.solvers.latent import incomplete
from kriglet.solvers.vecchia.conditionals import shard_weights
from kriglet.solvers.vecchia.shards import Shard
from kriglet.solvers.vecchia.solver import VecchiaPlan
from kriglet.solvers.vecchia.sparse_rows import local_order, multiply

_LEFT, _MOST_STEPS = 1e-5, 20  # of a column's squared length under the inverse covariance


class Denoising:
    def __init__(self, plan: VecchiaPlan) -> None:
        self._plan = plan

    def __call__(self, process: Process, columns: Floats) -> Floats | None:
        """None if kriging from near sites already averages over enough of them."""
        gaussian = self._plan.at(process)
        if not gaussian.averages_widely():
            return None
        means = None if self._plan.has_repeats else self._by_precision(process, columns)
        return gaussian.denoised(columns) if means is None else means

    def _by_precision(self, process: Process, columns: Floats) -> Floats | None:
        """None if the factor breaks down, as it can for a very smooth field."""
        order, sets, _ = self._ordered
        root = shard_weights(self._ordered, self._plan.points[order], None, process.without_noise)
        starts, factor = np.arange(len(sets) + 1) * sets.shape[1], np.zeros(sets.shape)
        factor[:, -1] = 1 / process.nugget
        if not incomplete.factorise(starts, sets.ravel(), root.ravel(), factor.ravel()):
            return None

        def precision_times(values: Floats) -> Floats:
            white, product = np.zeros(values.shape), values / process.nugget
            multiply(sets, root, False, values, white)
            multiply(sets, root, True, white, product)
            return product

        def precondition(values: Floats) -> Floats:
            incomplete.solve(starts, sets.ravel(), factor.ravel(), solved := values.copy())
            return solved

        def solve(some: slice) -> bool:
            data = take_rows(np.ascontiguousarray(columns[:, some]), order)
            search = ConjugateGradients(precision_times, precondition, data / process.nugget)
            whole = dots(data, data) / process.nugget
            is_solved = search.run(lambda: bool((search.left <= _LEFT * (whole - search.found)).all()), _MOST_STEPS)
            means[order, some] = search.solution + search.correction
            return is_solved

        means = np.empty(columns.shape)
        return means if all(parallel_map(solve, spans(columns.shape[1], LANES))) else None

    @cached_property
    def _ordered(self) -> Shard:
        """All sites as one shard, in which each follows its neighbours."""
        shards, count = self._plan.shards, len(self._plan.points)
        parts: list[tuple[Integers, Integers]] = shards.workers.run(attrgetter("sets", "ranks"), shards.held)
        sets, ranks = np.empty((count, parts[0][0].shape[1]), np.int32), np.empty(count, np.int32)
        for (own_sets, own_ranks), members, own in zip(parts, shards.members, shards.own, strict=True):
            sets[own], ranks[own] = np.append(members, np.int32(-1))[own_sets], own_ranks
        order, places = local_order(sets, np.argsort(ranks)), np.full(count + 1, -1, np.int32)
        places[order] = np.arange(count)
        return Shard(order, places[sets[order]], ranks[order])
