"""Vecchia's approximation behind the solver seam."""

import copy
import numbers
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.covariances.pairs import PairFunctions
from kriglet.covariances.process import Process
from kriglet.domains.layout import Snapping
from kriglet.errors import InputError
from kriglet.linalg.lanes import LANES, aligned_zeros, whole_lanes
from kriglet.runtime.threads import parallel_map, spans
from kriglet.solvers.seam import SMALLEST_PIVOT, Detail, Kriging, SingularCovariance, Sums
from kriglet.solvers.vecchia import kernels
from kriglet.solvers.vecchia.tree import SiteTree

MOST_NEIGHBORS = 1000
_ROUGH_NEIGHBORS, _QUICK_SITES = 9, 2000


@dataclass(frozen=True)
class Vecchia:
    """Condition each site on its nearest `neighbors` earlier sites, in max-min order. Cost is linear in the sites."""

    neighbors: int = 30

    def __post_init__(self) -> None:
        if not isinstance(self.neighbors, numbers.Integral) or self.neighbors < 1:
            raise InputError(f"neighbors must be a whole number from 1; got {self.neighbors!r}.")

    def set_up(self, points: Floats, error_variance: Floats) -> "VecchiaSolver":
        neighbors = min(int(self.neighbors), len(points))
        if neighbors > MOST_NEIGHBORS:
            raise InputError(f"Vecchia takes at most {MOST_NEIGHBORS} neighbors; 30 to 100 is usual.")
        return VecchiaSolver(points, error_variance, neighbors)

    def __str__(self) -> str:
        return f"Vecchia, {self.neighbors} neighbours"


@dataclass(frozen=True)
class SparseFactor:
    whitening: sparse.csr_array

    def whiten(self, columns: Floats) -> Floats:
        return self.whitening @ columns

    def solve(self, columns: Floats) -> Floats:
        return self.whitening.T @ self.whiten(columns)

    def inverse_diagonal(self) -> Floats:
        return self.whitening.power(2).sum(axis=0)


class VecchiaSolver:
    def __init__(self, points: Floats, error_variance: Floats, neighbors: int) -> None:
        self._points, self._error_variance, self._neighbors = points, error_variance, neighbors
        self._snap = Snapping.around(points)
        self._tree = SiteTree(self._snap(points))

    @cached_property
    def _sets(self) -> Integers:
        """Each site's earlier neighbours, then the site. Prediction does not need them."""
        sets = np.empty((len(self._points), self._neighbors + 1), dtype=np.int32)
        self._tree.nearest(self._snap(self._points), sets[:, :-1], self._tree.max_min_ranks())
        sets[:, -1] = np.arange(len(sets))
        return sets

    def rough(self) -> "VecchiaSolver":
        if len(self._points) <= _QUICK_SITES or self._neighbors < 2 * _ROUGH_NEIGHBORS:
            return self
        rough = copy.copy(self)
        rough._neighbors, rough._sets = _ROUGH_NEIGHBORS, self._sets.take([*range(_ROUGH_NEIGHBORS), -1], axis=1)
        return rough

    def sums(self, process: Process, columns: Floats, detail: Detail) -> Sums:
        sites, replicates, count = columns.shape
        directions = 0 if detail == Detail.VALUE else len(process.functions) + 1
        inputs = _Inputs(process, self._points, self._error_variance, columns.reshape(sites, -1))
        sets = self._sets

        def add_up(some: slice) -> Sums:
            own_weight, whitened, moments = inputs.whiten(sets[some], directions, kept_weights=1)
            whitened = whitened.reshape(1 + directions, replicates, count, -1)
            products = (whitened @ whitened[0].transpose(0, 2, 1)).sum(axis=1)
            log_det = -2 * replicates * np.log(own_weight).sum()
            if not directions:
                return Sums(log_det, products[0])
            upper = moments[1:].sum(axis=2)
            information = upper + np.triu(upper, 1).T - moments[0] @ moments[0].T / 2
            gram_slopes = -products[1:] - products[1:].transpose(0, 2, 1)
            return Sums(
                log_det, products[0], replicates * moments[0].sum(axis=1), gram_slopes, replicates * information
            )

        return reduce(add, parallel_map(add_up, self._pieces(sites, (1 + directions) * replicates * count)))

    def factor(self, process: Process) -> SparseFactor:
        sets = self._sets
        inputs = _Inputs(process, self._points, self._error_variance, np.empty((len(sets), 0)))
        weights = np.empty(sets.shape)

        def fill(some: slice) -> None:
            weights[some] = inputs.whiten(sets[some], directions=0, kept_weights=sets.shape[1])[0].T

        parallel_map(fill, self._pieces(len(sets), sets.shape[1]))
        starts = np.arange(0, sets.size + 1, sets.shape[1], dtype=sparse.get_index_dtype(maxval=sets.size))
        # Padding has weight zero, so it may point anywhere.
        return SparseFactor(sparse.csr_array((weights.ravel(), sets.clip(0).ravel(), starts), (len(sets), len(sets))))

    def locate(self, targets: Floats) -> tuple[Floats, Integers]:
        sets = np.empty((len(targets), self._neighbors), dtype=np.int32)
        self._tree.nearest(self._snap(targets), sets)
        return targets, sets

    def kriging(self, process: Process, columns: Floats, cross: PairFunctions) -> Kriging:
        inputs = _Inputs(process, self._points, self._error_variance, columns)

        def krige(located: tuple[Floats, Integers]) -> tuple[Floats, Floats]:
            targets, sets = located
            means, explained = np.empty((len(targets), len(cross), columns.shape[1])), np.empty(len(targets))

            def fill(some: slice) -> None:
                means[some], explained[some] = inputs.krige(sets[some], targets[some], cross)

            parallel_map(fill, self._pieces(len(targets), len(cross) * columns.shape[1]))
            return means, explained

        return krige

    def _pieces(self, count: int, outputs_each: int) -> list[slice]:
        """Pieces of a few milliseconds, whose output fits in the cache."""
        by_time = 2 * 10**6 // (self._neighbors + 1) ** 2
        return spans(count, whole_lanes(max(LANES, min(by_time, max(256, 2**17 // max(outputs_each, 1)), 4096))))


class _Inputs:
    """The arrays that the kernels read, in the layout they are compiled for."""

    def __init__(self, process: Process, points: Floats, error_variance: Floats, columns: Floats) -> None:
        self._functions = process.functions
        self._points = points @ self._functions.metric
        self._noise = (process.noise + error_variance)[:, None]
        self._columns = np.require(columns, float, ["C", "W"])
        self._floor = SMALLEST_PIVOT * process.variance

    def _arguments(self, sets: Integers, vectors: int) -> tuple:
        room = kernels.workspace(sets.shape[1], self._points.shape[1], vectors)
        return self._points, self._noise, sets, self._columns, self._functions.tables, self._floor, room

    def whiten(self, sets: Integers, directions: int, kept_weights: int) -> tuple[Floats, Floats, Floats]:
        count, width = len(sets), whole_lanes(len(sets))
        weights = aligned_zeros(kept_weights, width)
        whitened = aligned_zeros(1 + directions, self._columns.shape[1], width)
        moments = aligned_zeros(1 + directions, directions, width)
        kernels.whiten_sets(*self._arguments(sets, 2 + directions), weights, whitened, moments)
        if not weights[-1].min() > 0:
            raise SingularCovariance
        return weights[:, :count], whitened[..., :count], moments[..., :count]

    def krige(self, sets: Integers, targets: Floats, cross: PairFunctions) -> tuple[Floats, Floats]:
        count, width = len(sets), whole_lanes(len(sets))
        means, explained = aligned_zeros(len(cross), self._columns.shape[1], width), aligned_zeros(width)
        kernels.krige_sets(
            *self._arguments(sets, 1 + len(cross)), targets @ cross.metric, cross.tables, means, explained
        )
        return means[..., :count].transpose(2, 0, 1), explained[:count]
