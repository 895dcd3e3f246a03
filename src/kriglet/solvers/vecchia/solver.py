"""Vecchia's approximation behind the solver seam."""

import copy
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
from kriglet.solvers.seam import SMALLEST_PIVOT, Detail, Kriging, SingularCovariance, SiteSolver, Sums
from kriglet.solvers.vecchia import kernels
from kriglet.solvers.vecchia.factor import SparseFactor
from kriglet.solvers.vecchia.tree import SiteTree

MOST_NEIGHBORS = 1000
# A rough solver keeps the first sites in the order, which carry the long distances, and a sample of the rest.
_QUICK_SITES, _ROUGH_FIRST_SITES, _ROUGH_SAMPLE, _ROUGH_LEAST_STRIDE = 4000, 1000, 12_000, 6
_HARMLESS_NOISE = 0.2  # as a share of what a site's neighbours leave unexplained
_THINNING, _SHARE_OF_EACH_THINNING = 4, 0.3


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
        self._sample: list[tuple[Integers, float]] | None = None  # sets, and how many each stands for
        self._snapping = Snapping.around(points @ self._metric)

    def _snap(self, points: Floats) -> Floats:
        return self._snapping(points @ self._metric)

    @cached_property
    def _tree(self) -> SiteTree:
        return SiteTree(self._snap(self._points))

    @cached_property
    def _sets(self) -> Integers:
        """Each site's earlier neighbours, then the site. Prediction does not need them."""
        sets = np.empty((len(self._points), self._neighbors + 1), dtype=np.int32)
        self._tree.nearest(self._snap(self._points), sets[:, :-1], self._ranks)
        sets[:, -1] = np.arange(len(sets))
        return sets

    @cached_property
    def _ranks(self) -> Integers:
        return self._tree.max_min_ranks()

    @cached_property
    def _thinned(self) -> Sequence[tuple[Integers, SiteTree]]:
        """Ever sparser subsets that cover the same area: the first sites in max-min order."""
        subsets, count = [], len(self._points)
        while count > self._neighbors:
            count //= _THINNING
            rows = np.flatnonzero(self._ranks <= count)
            subsets.append((rows, SiteTree(self._snap(self._points[rows]))))
        return subsets

    def rough(self) -> "VecchiaSolver":
        count = len(self._points)
        if count <= _QUICK_SITES or self._sample is not None:
            return self
        sets, is_first = self._sets, self._ranks < _ROUGH_FIRST_SITES
        later = np.flatnonzero(~is_first)
        sample = later[self._ranks[later] % max(_ROUGH_LEAST_STRIDE, count // _ROUGH_SAMPLE) == 0]
        rough = copy.copy(self)
        rough._sample = [(sets[is_first], 1.0), (sets[sample], len(later) / len(sample))]
        return rough

    def sums(self, process: Process, columns: Floats, detail: Detail) -> Sums:
        sites, replicates, count = columns.shape
        directions = 0 if detail == Detail.VALUE else len(process.functions) + 1
        inputs = _kernel_sites(process, self._points, self._error_variance, columns.reshape(sites, -1))

        def add_up(piece: tuple[Integers, float]) -> Sums:
            sets, weight = piece
            own_weight, whitened, moments = _whiten(inputs, sets, directions, kept_weights=1)
            whitened = whitened.reshape(1 + directions, replicates, count, len(sets))
            products, times = weight * (whitened @ whitened[0].transpose(0, 2, 1)).sum(axis=1), weight * replicates
            log_det = -2 * times * np.log(own_weight).sum()
            if not directions:
                return Sums(log_det, products[0])
            upper = moments[1:].sum(axis=2)
            information = upper + np.triu(upper, 1).T - moments[0] @ moments[0].T / 2
            gram_slopes = -products[1:] - products[1:].transpose(0, 2, 1)
            return Sums(log_det, products[0], times * moments[0].sum(axis=1), gram_slopes, times * information)

        parts, outputs = self._sample or [(self._sets, 1.0)], (1 + directions) * replicates * count
        total = reduce(
            add, parallel_map(add_up, [(sets[some], w) for sets, w in parts for some in _pieces(sets, outputs)])
        )
        # A sample may miss a rare level of a factor, which would leave the Gram matrix singular.
        return replace(total, gram=total.gram * (1 + 1e-11 * np.eye(count))) if self._sample else total

    def spread(self, process: Process, columns: Floats) -> Sums | None:
        if self._sample or not columns.size or (factor := self.factor(process)).make_noise_free is None:
            return None
        root = factor.true_root(factor.whiten(columns.reshape(len(columns), -1))).reshape(-1, columns.shape[2])
        return Sums(0.0, root.T @ root)

    def factor(self, process: Process) -> SparseFactor:
        return self._factor(process, self._error_variance)

    def _factor(self, process: Process, error_variance: Floats) -> SparseFactor:
        sets = self._sets
        inputs = _kernel_sites(process, self._points, error_variance, np.empty((len(sets), 0)))
        weights = np.empty(sets.shape)

        def fill(some: slice) -> None:
            weights[some] = _whiten(inputs, sets[some], directions=0, kept_weights=sets.shape[1])[0].T

        def noise_free() -> SparseFactor:
            return self._factor(process.without_noise, np.zeros(len(sets)))

        parallel_map(fill, _pieces(sets, sets.shape[1]))
        whitening = sparse.csr_array((weights.ravel(), *self._pattern), (len(sets), len(sets)))
        noise = process.values["nugget"] + error_variance
        is_harmful = len(sets) > sets.shape[1] and np.mean(noise * weights[:, -1] ** 2) > _HARMLESS_NOISE
        return SparseFactor(whitening, self._order, noise, noise_free if is_harmful else None)

    @cached_property
    def _pattern(self) -> tuple[Integers, Integers]:
        """Compressed rows. Padding has weight zero, so it may point anywhere."""
        count, size = self._sets.size, self._sets.shape[1]
        return self._sets.clip(0).ravel(), np.arange(0, count + 1, size, dtype=sparse.get_index_dtype(maxval=count))

    @cached_property
    def _order(self) -> Integers:
        return np.argsort(self._ranks)

    def locate(self, targets: Floats, widely: bool = False) -> tuple[Floats, Integers]:
        """In a gap, the nearest sites all lie on one edge. The nearest of each sparser subset surround the target."""
        snapped, sets = self._snap(targets), np.empty((len(targets), self._neighbors), dtype=np.int32)
        self._tree.nearest(snapped, sets)
        if not widely or not self._thinned:
            return targets, sets
        parts, found = (
            [sets],
            np.empty((len(targets), math.ceil(_SHARE_OF_EACH_THINNING * self._neighbors)), dtype=np.int32),
        )
        for rows, tree in self._thinned:
            tree.nearest(snapped, found)
            parts.append(np.where(found < 0, -1, rows[found]).astype(np.int32))
        sets = np.sort(np.hstack(parts), axis=1)
        sets[:, 1:][sets[:, 1:] == sets[:, :-1]] = -1
        return targets, np.sort(sets, axis=1)[:, ::-1]

    def kriging(self, process: Process, columns: Floats, cross: PairFunctions) -> Kriging:
        inputs = _kernel_sites(process, self._points, self._error_variance, columns)

        def krige(located: tuple[Floats, Integers]) -> tuple[Floats, Floats]:
            targets, sets = located
            means, explained = np.empty((len(targets), len(cross), columns.shape[1])), np.empty(len(targets))

            def fill(some: slice) -> None:
                means[some], explained[some] = _krige(inputs, _without_padding(sets[some]), targets[some], cross)

            parallel_map(fill, _pieces(sets, len(cross) * columns.shape[1]))
            return means, explained

        return krige


def _pieces(sets: Integers, outputs_each: int) -> list[slice]:
    """Pieces of a few milliseconds, whose output fits in the cache."""
    by_time, by_memory = 2 * 10**6 // sets.shape[1] ** 2, max(256, 2**17 // max(outputs_each, 1))
    return spans(len(sets), whole_lanes(max(LANES, min(by_time, by_memory, 4096))))


def _without_padding(sets: Integers) -> Integers:
    return np.ascontiguousarray(sets[:, : np.count_nonzero(sets.max(axis=0) >= 0)])


def _kernel_sites(process: Process, points: Floats, error_variance: Floats, columns: Floats) -> kernels.Sites:
    functions, noise = process.functions, (process.noise + error_variance)[:, None]
    columns = np.require(columns, float, ["C", "W"])
    return kernels.Sites(functions.program, functions.place(points), noise, columns, SMALLEST_PIVOT * process.variance)


def _whiten(sites: kernels.Sites, sets: Integers, directions: int, kept_weights: int) -> tuple[Floats, Floats, Floats]:
    count, width = len(sets), whole_lanes(len(sets))
    weights = aligned_zeros(kept_weights, width)
    whitened = aligned_zeros(1 + directions, sites.columns.shape[1], width)
    moments = aligned_zeros(1 + directions, directions, width)
    room = kernels.make_room(sets.shape[1], sites.places.shape[1], 2 + directions)
    kernels.whiten_sets(sites, sets, room, weights, whitened, moments)
    if not weights[-1].min() > 0:
        raise SingularCovariance
    return weights[:, :count], whitened[..., :count], moments[..., :count]


def _krige(sites: kernels.Sites, sets: Integers, targets: Floats, cross: PairFunctions) -> tuple[Floats, Floats]:
    (count, size), width = sets.shape, whole_lanes(len(sets))
    means, explained = aligned_zeros(len(cross), sites.columns.shape[1], width), aligned_zeros(width)
    room, pairs = kernels.make_room(size, sites.places.shape[1], 1 + len(cross)), np.array([[size] * size, range(size)])
    places = np.require(cross.place(targets), float, ["C", "W"])
    kernels.krige_sets(sites, sets, room, places, cross.program, pairs, means, explained)
    return means[..., :count].transpose(2, 0, 1), explained[:count]
