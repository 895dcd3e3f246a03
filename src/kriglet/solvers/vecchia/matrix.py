"""The triangular matrix of Vecchia's weights, whose rows stay with their shards.

A solve runs through the sites in order, across the shards. Only the *border* ties them together: the sites that
another shard needs, with all that those depend on. It is solved here, and each shard's interior by its worker.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers, Mask
from kriglet.linalg.rows import put_rows, take_rows
from kriglet.runtime.workers import Held
from kriglet.solvers.vecchia.shards import Parts, Shard, Shards
from kriglet.solvers.vecchia.sparse_rows import local_order, mark_ancestors, multiply, substitute


@dataclass(frozen=True, eq=False)
class ShardedMatrix:
    """W, of shape (sites, sites), such that W'W approximates the inverse covariance."""

    shards: Shards
    weights: list[Held]

    def times(self, columns: Floats, transposed: bool = False) -> Floats:
        shards = self.shards
        given, made = (shards.own, shards.members) if transposed else (shards.members, shards.own)
        work = partial(_product, transposed=transposed)
        parts = shards.workers.run(work, shards.held, self.weights, Parts(np.asarray(columns, float), given))
        return self.shards.joined(parts, made)

    def solve(self, columns: Floats, transposed: bool = False) -> Floats:
        shards, border = self.shards, self._border
        # The transposed solve only reads its columns, so it needs no copy.
        solved = np.array(columns, dtype=float, order="C", copy=None if transposed else True)

        def solve_border() -> None:
            part = take_rows(solved, border.rows)
            substitute(border.sets, self._border_weights, border.order, transposed, part)
            put_rows(solved, border.rows, part)

        if not transposed:
            solve_border()
        given = Parts(solved, shards.own if transposed else shards.members)
        work = partial(_solve_interior, transposed=transposed)
        parts = shards.workers.run(work, shards.held, border.divisions, self.weights, given)
        solved = shards.joined(parts, shards.members) if transposed else shards.joined(parts, shards.own, solved)
        if transposed:
            solve_border()
        return solved

    def diagonal(self) -> Floats:
        return self.shards.joined(self.shards.workers.run(_diagonal, self.weights), self.shards.own)

    def column_squares(self, right: sparse.csr_array | None = None) -> Floats:
        """The sum of squares of each column of W, or of W times `right`."""
        shards, run = self.shards, self.shards.workers.run
        if right is None:
            return shards.joined(run(_column_squares, shards.held, self.weights), shards.members)
        parts = [right[each] for each in shards.members]
        return np.sum(run(_squares_of_product, shards.held, self.weights, parts), axis=0)

    @property
    def _border(self) -> "_Border":
        return self.shards.workers.remember(lambda: _find_border(self.shards), self.shards)

    @cached_property
    def _border_weights(self) -> Floats:
        return np.concatenate(self.shards.workers.run(_border_weights, self._border.divisions, self.weights))


class _Division(NamedTuple):
    border: Integers
    interior: Integers  # in the order of elimination


class _Border(NamedTuple):
    divisions: list[Held]
    rows: Integers
    sets: Integers  # among the border's sites
    order: Integers


def _find_border(shards: Shards) -> _Border:
    is_needed, workers = np.zeros(shards.sites, dtype=bool), shards.workers
    for members, own in zip(shards.members, shards.own, strict=True):
        is_needed[members[len(own) :]] = True
    divisions = workers.keep(_divide, shards.held, Parts(is_needed, shards.members))
    sets, ranks = zip(*workers.run(_border_sets, shards.held, divisions), strict=True)
    rows = np.concatenate([members[each[:, -1]] for members, each in zip(shards.members, sets, strict=True)])
    numbers = np.zeros(shards.sites, dtype=np.int32)
    numbers[rows] = np.arange(len(rows))
    joined = np.concatenate([_renumbered(each, numbers[to]) for each, to in zip(sets, shards.members, strict=True)])
    return _Border(divisions, rows, joined, local_order(joined, np.argsort(np.concatenate(ranks))))


def _divide(shard: Shard, is_needed: Mask) -> _Division:
    order, marked = np.argsort(shard.ranks), is_needed.copy()
    mark_ancestors(shard.sets, order, marked)
    return _Division(np.flatnonzero(marked[: len(order)]), local_order(shard.sets, order[~marked[order]]))


def _border_sets(shard: Shard, division: _Division) -> tuple[Integers, Integers]:
    return shard.sets[division.border], shard.ranks[division.border]


def _border_weights(division: _Division, weights: Floats) -> Floats:
    return weights[division.border]


def _renumbered(sets: Integers, numbers: Integers) -> Integers:
    """Padding becomes the row's own site."""
    return numbers.take(np.where(sets < 0, sets[:, -1:], sets))


def _product(shard: Shard, weights: Floats, columns: Floats, transposed: bool) -> Floats:
    out = np.zeros((len(shard.members if transposed else shard.sets), columns.shape[1]))
    multiply(shard.sets, weights, transposed, columns, out)
    return out


def _solve_interior(shard: Shard, division: _Division, weights: Floats, columns: Floats, transposed: bool) -> Floats:
    solved = np.zeros((len(shard.members), columns.shape[1]))
    solved[: len(columns)] = columns
    substitute(shard.sets, weights, division.interior, transposed, solved)
    return solved if transposed else solved[: len(shard.sets)]


def _diagonal(weights: Floats) -> Floats:
    return weights[:, -1].copy()


def _column_squares(shard: Shard, weights: Floats) -> Floats:
    return _product(shard, np.square(weights), np.ones((len(weights), 1)), transposed=True)[:, 0]


def _squares_of_product(shard: Shard, weights: Floats, right: sparse.csr_array) -> Floats:
    starts = np.arange(0, weights.size + 1, weights.shape[1])
    # A missing neighbour has the index -1 and the weight zero, so any column will do for it.
    own = sparse.csr_array((weights.ravel(), shard.sets.clip(0).ravel(), starts), (len(weights), right.shape[0]))
    return (own @ right).power(2).sum(axis=0)
