"""Vecchia's approximation behind the solver seam."""

import copy
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.covariances.pairs import PairFunctions
from kriglet.covariances.process import Process
from kriglet.domains.layout import Snapping
from kriglet.errors import InputError
from kriglet.runtime.workers import HERE, current_workers, using
from kriglet.solvers.interface import Detail, Kriging, SiteSolver, Sums
from kriglet.solvers.vecchia.conditionals import kernel_sites, krige, shard_sums, shard_weights
from kriglet.solvers.vecchia.factor import NoisyField, VecchiaFactor
from kriglet.solvers.vecchia.indicators import add_indicator_products
from kriglet.solvers.vecchia.matrix import ShardedMatrix
from kriglet.solvers.vecchia.shards import Shards, shard_positions
from kriglet.solvers.vecchia.tree import QUERIES_AT_ONCE, SiteTree

MOST_NEIGHBORS = 1000
# A rough solver keeps the first sites in the order, which carry the long distances, and a sample of the rest.
_QUICK_SITES, _ROUGH_FIRST_SITES, _ROUGH_SAMPLE, _ROUGH_LEAST_STRIDE = 4000, 1000, 12_000, 6
_HARMLESS_NOISE = 0.2  # as a share of what a site's neighbours leave unexplained
_THINNING, _SHARE_OF_EACH_THINNING = 4, 0.3
_RIDGE = 1e-11


@dataclass(frozen=True)
class Vecchia:
    """Condition each site on its nearest `neighbors` earlier sites, in max-min order. Cost is linear in the sites."""

    neighbors: int = 30

    def __post_init__(self) -> None:
        if not isinstance(self.neighbors, numbers.Integral) or self.neighbors < 1:
            raise InputError(f"neighbors must be a whole number from 1; got {self.neighbors!r}.")

    def set_up(self, points: Floats, error_variance: Floats, metric: Floats | None = None) -> "VecchiaSolver":
        neighbors = min(int(self.neighbors), len(points))
        if neighbors > MOST_NEIGHBORS:
            raise InputError(f"Vecchia takes at most {MOST_NEIGHBORS} neighbors; 30 to 100 is usual.")
        return VecchiaSolver(points, error_variance, neighbors, metric)

    def __str__(self) -> str:
        return f"Vecchia, {self.neighbors} neighbours"


class VecchiaSolver(SiteSolver):
    def __init__(self, points: Floats, error_variance: Floats, neighbors: int, metric: Floats | None) -> None:
        self._points, self._error_variance, self._neighbors = points, error_variance, neighbors
        self._metric = np.eye(points.shape[1]) if metric is None else metric
        self._sample: list[tuple[Integers, float]] | None = None  # positions in the tree, and how many each stands for
        self._snapping = Snapping.around(points @ self._metric)

    def _snap(self, points: Floats) -> Floats:
        return self._snapping(points @ self._metric)

    @cached_property
    def _tree(self) -> SiteTree:
        return SiteTree(self._snap(self._points))

    @property
    def _shards(self) -> Shards:
        """Prediction does not need them."""
        workers = HERE if self._sample else current_workers(len(self._points))
        positions = [each for each, _ in self._sample] if self._sample else shard_positions(len(self._points))
        return workers.remember(lambda: Shards(workers, self._tree, positions, self._neighbors), self)

    @cached_property
    def _thinned(self) -> Sequence[tuple[Integers, SiteTree]]:
        """Ever sparser subsets that cover the same area: the first sites in max-min order."""
        subsets, count = [], len(self._points)
        while count > self._neighbors:
            count //= _THINNING
            rows = np.sort(self._tree.rows[self._tree.max_min.ranks <= count])
            subsets.append((rows, SiteTree(self._snap(self._points[rows]))))
        return subsets

    def rough(self) -> "VecchiaSolver":
        count = len(self._points)
        if count <= _QUICK_SITES or self._sample is not None:
            return self
        ranks, stride = self._tree.max_min.ranks, max(_ROUGH_LEAST_STRIDE, count // _ROUGH_SAMPLE)
        sample = np.flatnonzero((ranks >= _ROUGH_FIRST_SITES) & (ranks % stride == 0))
        weight, rough = (count - _ROUGH_FIRST_SITES) / len(sample), copy.copy(self)
        rough._sample = [(np.flatnonzero(ranks < _ROUGH_FIRST_SITES), 1.0)]
        rough._sample += [(part, weight) for part in np.array_split(sample, -(-len(sample) // QUERIES_AT_ONCE))]
        return rough

    def sums(self, process: Process, columns: Floats, detail: Detail) -> Sums:
        shards = self._shards
        arrays = map(shards.hand_out, (self._points, self._error_variance, columns))
        work = partial(shard_sums, process=_with_tables(process), detail=detail)
        total = reduce(add, shards.workers.run(work, shards.held, *arrays, self._shard_weights))
        # A sample may miss a rare level of a factor, which would leave the Gram matrix singular.
        return replace(total, gram=total.gram * (1 + _RIDGE * np.eye(columns.shape[2]))) if self._sample else total

    @property
    def _shard_weights(self) -> list[float]:
        return [weight for _, weight in self._sample] if self._sample else [1.0] * len(self._shards.held)

    @using(HERE)
    def add_indicator_products(
        self, process: Process, station: Integers, columns: Floats, times: float, products: Floats
    ) -> None:
        shards = self._shards
        for shard, rows, weight in zip(shards.held, shards.members, self._shard_weights, strict=True):
            sites = kernel_sites(process, self._points[rows], self._error_variance[rows], columns[rows])
            add_indicator_products(sites, shard.sets, station[rows], times * weight, products)
        if self._sample:  # which may miss a station
            products[0][np.diag_indices(products.shape[1])] += _RIDGE * products[0].diagonal().mean()

    def spread(self, process: Process, columns: Floats) -> Sums | None:
        if self._sample or not columns.size or (field := (factor := self.factor(process)).field) is None:
            return None
        weights = factor.solve(columns.reshape(len(columns), -1))
        del factor  # to make room for the field's
        of_field, of_noise = (root.reshape(-1, columns.shape[2]) for root in field.roots(weights))
        return Sums(0.0, of_field.T @ of_field + of_noise.T @ of_noise)

    def factor(self, process: Process) -> VecchiaFactor:
        shards = self._shards

        def whitening(of: Process, error_variance: Sequence[Floats | None]) -> ShardedMatrix:
            work, points = partial(shard_weights, process=_with_tables(of)), shards.hand_out(self._points)
            return ShardedMatrix(shards, shards.workers.keep(work, shards.held, points, error_variance))

        matrix = whitening(process, shards.hand_out(self._error_variance))
        noise = process.values["nugget"] + self._error_variance
        if np.mean(noise * matrix.diagonal() ** 2) <= _HARMLESS_NOISE or shards.sites <= self._neighbors + 1:
            return VecchiaFactor(matrix, noise, None)
        return VecchiaFactor(
            matrix, noise, NoisyField(noise, lambda: whitening(process.without_noise, [None] * len(shards.held)))
        )

    def locate(self, targets: Floats, widely: bool = False) -> tuple[Floats, Integers]:
        """In a gap, the nearest sites all lie on one edge. The nearest of each sparser subset surround the target."""
        snapped = self._snap(targets)
        sets = self._tree.nearest(snapped, self._neighbors)
        if not widely or not self._thinned:
            return targets, sets
        parts = [sets]
        for rows, tree in self._thinned:
            found = tree.nearest(snapped, math.ceil(_SHARE_OF_EACH_THINNING * self._neighbors))
            parts.append(np.where(found < 0, -1, rows.take(found)))
        sets = np.sort(np.hstack(parts), axis=1)
        sets[:, 1:][sets[:, 1:] == sets[:, :-1]] = -1
        return targets, np.sort(sets, axis=1)[:, ::-1]

    def kriging(self, process: Process, columns: Floats, cross: PairFunctions) -> Kriging:
        return partial(krige, kernel_sites(process, self._points, self._error_variance, columns), cross)


def _with_tables(process: Process) -> Process:
    """Build them before threads would each do so."""
    _ = process.functions.program
    return process
