"""Vecchia's approximation: the choice of it, and its plan for one set of sites."""

import copy
import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.domains.layout import Snapping
from kriglet.errors import InputError
from kriglet.model.effect_sum import Covariance
from kriglet.model.effects import Effect
from kriglet.runtime.workers import HERE, current_workers
from kriglet.solvers.interface import SitePlan, Solver
from kriglet.solvers.vecchia.gaussian import VecchiaGaussian
from kriglet.solvers.vecchia.neighbors import NearestEarlier, Neighbors, for_effects
from kriglet.solvers.vecchia.shards import Shards, shard_positions
from kriglet.solvers.vecchia.tree import QUERIES_AT_ONCE, SiteTree

MOST_NEIGHBORS = 1000
# A rough plan keeps the first sites in the order, which carry the long distances, and a sample of the rest.
_QUICK_SITES, _ROUGH_FIRST_SITES, _ROUGH_SAMPLE, _ROUGH_LEAST_STRIDE = 4000, 1000, 12_000, 6
_THINNING, _SHARE_OF_EACH_THINNING = 4, 0.6
# The distance to the nearest site over that to the last neighbour. Among random sites it is about 0.16.
_NEAREST_IN_GAP = 0.4


@dataclass(frozen=True)
class Vecchia(Solver):
    """Condition each site on its nearest `neighbors` earlier sites, in max-min order. Cost is linear in the sites."""

    neighbors: int = 30
    sources = "Vecchia, 1988; Guinness, 2021"

    def __post_init__(self) -> None:
        if not isinstance(self.neighbors, numbers.Integral) or self.neighbors < 1:
            raise InputError(f"neighbors must be a whole number from 1; got {self.neighbors!r}.")

    def plan(self, points: Floats, metric: Floats | None = None, effects: Sequence[Effect] = ()) -> "VecchiaPlan":
        if (neighbors := self.neighbors_kept(len(points))) > MOST_NEIGHBORS:
            raise InputError(f"Vecchia takes at most {MOST_NEIGHBORS} neighbors; 30 to 100 is usual.")
        if effects and effects[0].responses:
            from kriglet.solvers.vecchia.responses import ResponsesPlan

            return ResponsesPlan(self, points, neighbors, metric, effects)
        return VecchiaPlan(self, points, neighbors, metric, effects)

    def neighbors_kept(self, sites: int) -> int:
        return min(int(self.neighbors), sites)

    def __str__(self) -> str:
        return f"Vecchia, {self.neighbors} neighbours"


class _Surrounded(NamedTuple):
    targets: Floats
    among: Integers
    nearest: Integers  # the sets of those targets, nearest first
    in_gap: Integers
    around: Integers


class VecchiaPlan(SitePlan):
    def __init__(
        self, solver: Vecchia, points: Floats, count: int, metric: Floats | None, effects: Sequence[Effect]
    ) -> None:
        self.solver, self.points, self.count, self.effects = solver, points, count, effects
        self.metric = np.eye(len(effects[0].index) if effects else points.shape[1]) if metric is None else metric
        # Of a rough plan: positions among the neighbours' rows, and for how many sites each stands.
        self.sample: list[tuple[Integers, float]] | None = None
        self._surrounded: _Surrounded | None = None

    def at(self, covariance: Covariance, noise: Floats | None = None) -> VecchiaGaussian:
        return VecchiaGaussian(self, covariance, noise)

    def rough(self) -> "VecchiaPlan":
        count = len(self.points)
        if count <= _QUICK_SITES or self.sample is not None:
            return self
        ranks, stride = self.neighbors.ranks, max(_ROUGH_LEAST_STRIDE, count // _ROUGH_SAMPLE)
        # With several effects, a fixed stride could keep meeting the same replicate.
        turns = np.random.default_rng(0).permutation(count)[ranks] if self.effects else ranks
        sample = np.flatnonzero((ranks >= _ROUGH_FIRST_SITES) & (turns % stride == 0))
        weight, rough = (count - _ROUGH_FIRST_SITES) / len(sample), copy.copy(self)
        rough.sample = [(np.flatnonzero(ranks < _ROUGH_FIRST_SITES), 1.0)]
        rough.sample += [(part, weight) for part in np.array_split(sample, -(-len(sample) // QUERIES_AT_ONCE))]
        return rough

    @property
    def shards(self) -> Shards:
        """They are found on first use, since kriging from near sites does without them."""
        workers = HERE if self.sample else current_workers(len(self.points))
        positions = [each for each, _ in self.sample] if self.sample else shard_positions(len(self.points))
        return workers.remember(lambda: Shards(workers, self.neighbors, positions), self)

    @property
    def shard_weights(self) -> list[float]:
        return [weight for _, weight in self.sample] if self.sample else [1.0] * len(self.shards.held)

    @cached_property
    def has_repeats(self) -> bool:
        """In spatial order, rows at the same point are adjacent."""
        return bool((self.points[1:] == self.points[:-1]).all(axis=1).any())

    def snap(self, points: Floats) -> Floats:
        """Points in the coordinates in which neighbours are found."""
        return self._snapping(points @ self.metric)

    def locate(self, targets: Floats) -> tuple[Floats, Integers]:
        return targets, self._tree.nearest(self.snap(targets), self.count)

    def surround(self, targets: Floats, count: int) -> Iterable[tuple[Integers, tuple[Floats, Integers]]]:
        """The targets in two parts, each as their numbers and what `locate` gives: those among the sites, which get
        the nearest `count`, and those in gaps.
        """
        count, found = min(count, len(self.points)), self._surrounded
        # The components of a sum are kriged one after another, at the same targets.
        if found is None or found.nearest.shape[1] < count or not np.array_equal(found.targets, targets):
            found = self._surrounded = self._search_around(targets, count)
        parts = [(found.among, found.nearest[:, :count])] + [(found.in_gap, found.around)] * bool(len(found.in_gap))
        return [(some, (targets[some], sets)) for some, sets in parts]

    def _search_around(self, targets: Floats, count: int) -> "_Surrounded":
        """In a gap the nearest sites all lie on one edge, about equally far away. The nearest of ever sparser subsets
        surround the target.
        """
        snapped = self.snap(targets)
        sets = self._tree.nearest(snapped, count)
        first, last = (
            np.linalg.norm(self.snap(self.points[sets[:, k]]) - snapped, axis=1)
            for k in (0, min(self.count, count) - 1)
        )
        is_in_gap = (first > _NEAREST_IN_GAP * last) & (count < len(self.points))
        among, in_gap = np.flatnonzero(~is_in_gap), np.flatnonzero(is_in_gap)
        parts = [sets[in_gap, : self.count]]
        for rows, tree in self._thinned if len(in_gap) else ():
            found = tree.nearest(snapped[in_gap], math.ceil(_SHARE_OF_EACH_THINNING * self.count))
            parts.append(np.where(found < 0, -1, rows.take(found)))
        around = np.sort(np.hstack(parts), axis=1)
        around[:, 1:][around[:, 1:] == around[:, :-1]] = -1
        return _Surrounded(targets.copy(), among, sets[among], in_gap, np.sort(around, axis=1)[:, ::-1])

    @cached_property
    def _snapping(self) -> Snapping:
        return Snapping.around(self.points @ self.metric)

    @cached_property
    def _tree(self) -> SiteTree:
        return SiteTree(self.snap(self.points))

    @cached_property
    def neighbors(self) -> Neighbors:
        if self.effects:
            return for_effects(self.points, self.effects, self.metric, self.count)
        return NearestEarlier(self._tree.max_min, self._tree.rows, self.count)

    @cached_property
    def _thinned(self) -> Sequence[tuple[Integers, SiteTree]]:
        """Ever sparser subsets that cover the same area: the first sites in max-min order."""
        subsets, count = [], len(self.points)
        while count > self.count:
            count //= _THINNING
            rows = np.sort(self._tree.rows[self._tree.max_min.ranks <= count])
            subsets.append((rows, SiteTree(self.snap(self.points[rows]))))
        return subsets
