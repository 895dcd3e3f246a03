"""The values of an effect, and the sparse root U of their prior precision."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.covariances.parameters import NUGGET, Parameter
from kriglet.covariances.process import JITTER
from kriglet.model.distinct import Distinct
from kriglet.model.effect_sum import Covariance, EffectSum
from kriglet.model.effects import Effect, EffectProcess
from kriglet.model.sampling import Sampling
from kriglet.runtime.threads import parallel_map, spans
from kriglet.solvers.blocks import Blocks
from kriglet.solvers.latent.visits import across_occasions
from kriglet.solvers.vecchia import conditionals
from kriglet.solvers.vecchia.neighbors import Listed, Neighbors
from kriglet.solvers.vecchia.solver import Vecchia
from kriglet.solvers.vecchia.sparse_rows import local_order, multiply, substitute
from kriglet.solvers.vecchia.tree import QUERIES_AT_ONCE

# This share of a field's variance is independent at each site. It tames the weights of a very smooth field, on which
# the incomplete factor would break down.
_TAMING, _TAMING_OF_SUM = 1e-5, 1e-3


class Places(NamedTuple):
    """Of a field's values."""

    points: Floats
    ranks: Integers  # in the order of conditioning
    gaps: Floats  # to the nearest earlier site


@dataclass(frozen=True, eq=False)
class Term:
    """Values in an order in which each follows its neighbours, and near ones mostly follow each other."""

    effects: Sequence[Effect]  # Several are taken as their sum.
    of_row: Integers  # the value that each row reads
    multipliers: Floats
    sets: Integers  # each value's neighbours, padded with -1, and then itself
    field: Places | None = None  # Independent values have none.

    @classmethod
    def independent(cls, effect: Effect, points: Floats) -> "Term":
        keys, projector = effect.project(points)
        return cls([effect], projector.indices, projector.data, np.arange(len(keys), dtype=np.int32)[:, None])

    @classmethod
    def of_field(cls, effect: Effect, points: Floats, solver: Vecchia, metric: Floats) -> "Term":
        keys, projector = effect.project(points)
        blocks = Blocks([effect.on_keys])
        layouts = Sampling.of(blocks.points(keys), blocks.labels(keys), dimension=effect.dimension).layouts
        width = solver.neighbors_kept(max(len(layout.rows) for layout in layouts))
        parts, count = [], 0
        for layout in layouts:
            order, sets, ranks = _in_order(solver.plan(layout.points, metric).neighbors, width)
            places = layout.points[order] @ metric
            gaps = np.where(sets[:, 0] < 0, np.inf, np.linalg.norm(places - places[sets[:, 0]], axis=1))
            for replicate in layout.rows.T:
                moved = np.where(sets < 0, sets, sets + np.int32(count))
                parts.append((replicate[order], moved, ranks, _falling(gaps, ranks)))
                count += len(order)
        order, sets, ranks, gaps = map(np.concatenate, zip(*parts, strict=True))
        field = Places(blocks.points(keys)[order], ranks, gaps)
        return cls([effect], np.argsort(order).astype(np.int32)[projector.indices], projector.data, sets, field)

    @classmethod
    def of_sum(cls, effects: Sequence[Effect], points: Floats, solver: Vecchia, metric: Floats) -> "Term":
        distinct = Distinct.among(Blocks(effects).points(points), effects[0].dimension)
        ranks, sets, gaps = across_occasions(distinct.points, effects, metric, solver.neighbors)
        order, sets, ranks = _in_order(Listed(np.arange(len(ranks)), ranks, sets), sets.shape[1])
        field = Places(distinct.points[order], ranks, _falling(gaps[order], ranks))
        return cls(effects, np.argsort(order).astype(np.int32)[distinct.of_row], np.ones(len(points)), sets, field)

    def __len__(self) -> int:
        return len(self.sets)

    def nearest(self, count: int) -> "Term":
        """With at most so many neighbours."""
        return replace(self, sets=np.ascontiguousarray(self.sets[:, np.r_[: min(count, self.sets.shape[1] - 1), -1]]))

    @cached_property
    def projector(self) -> sparse.csr_array:
        rows = len(self.of_row)
        return sparse.csr_array((self.multipliers, self.of_row, np.arange(rows + 1, dtype=np.int32)), (rows, len(self)))

    def times(self, weights: Floats, columns: Floats, transposed: bool = False) -> Floats:
        product = np.zeros(columns.shape)
        multiply(self.sets, weights, transposed, np.ascontiguousarray(columns), product)
        return product

    def solve(self, weights: Floats, columns: Floats, transposed: bool = False) -> Floats:
        solved = np.array(columns, order="C")
        substitute(self.sets, weights, np.arange(len(columns)), transposed, solved)
        return solved


def _in_order(neighbors: Neighbors, width: int) -> tuple[Integers, Integers, Integers]:
    """The site at each place, and the sets and ranks by place."""
    count = len(neighbors.rows)
    sets, own = np.full((count, width + 1), -1, np.int32), np.arange(count, dtype=np.int32)

    def search(some: slice) -> None:
        sets[some, : neighbors.width], sets[some, -1] = neighbors.of(np.arange(some.start, some.stop)), own[some]

    parallel_map(search, spans(count, QUERIES_AT_ONCE))
    order, places = local_order(sets, np.argsort(neighbors.ranks)), np.full(count + 1, -1, np.int32)
    places[order] = own
    return neighbors.rows[order], places[sets[order]], neighbors.ranks[order]


def _falling(gaps: Floats, ranks: Integers) -> Floats:
    """In max-min order they only fall, but for rounding."""
    return np.minimum.accumulate(gaps[np.argsort(ranks)])[np.argsort(np.argsort(ranks))]


class Change(NamedTuple):
    """The derivative of U in a parameter: `factor` times `weights`."""

    parameter: Parameter
    weights: Floats
    factor: float = 1.0


class Root(NamedTuple):
    weights: Floats
    changes: list[Change]

    @classmethod
    def of(cls, term: Term, parts: Sequence[EffectProcess], least_variance: float) -> "Root":
        if term.field:
            return _root_of_field(term.sets, term.field, parts)
        [part] = parts
        variance = max(part.process.nugget, least_variance / part.effect.mean_square)
        weights = np.full((len(term), 1), variance**-0.5)
        is_free = NUGGET.of() in part.process.free
        return cls(weights, [Change(NUGGET.of(effect=part.effect.name), weights, -0.5 / variance)] * is_free)


def _root_of_field(sets: Integers, field: Places, parts: Sequence[EffectProcess]) -> Root:
    covariance: Covariance = parts[0].process
    points = field.points
    functions, taming = parts[0].derivatives, _TAMING
    if len(parts) > 1:
        covariance, taming = EffectSum(tuple(parts)), _TAMING_OF_SUM
        functions = {each: k + 1 for k, each in enumerate(each for part in parts for each in part.derivatives)}
    count, is_complete = len(covariance.functions), field.ranks.max() < sets.shape[1] - 1
    noise = (JITTER if is_complete else taming) * covariance.variance_at(points)
    sites = conditionals.kernel_sites(covariance, points, None, np.empty((len(points), 0)))
    sites, weights = sites._replace(noise=noise[:, None]), np.empty((count, *sets.shape))

    def fill(some: slice) -> None:
        found = conditionals.whiten(sites, sets[some], count + 1 if count > 1 else 0, (count, sets.shape[1]))[0]
        weights[:, some] = found.transpose(0, 2, 1)

    parallel_map(fill, conditionals.pieces(sets, count * sets.shape[1]))
    # The kernel gives derivatives negated. Function 0 is the covariance itself, and the root is as its power -1/2.
    return Root(weights[0], [Change(each, weights[k], -1.0 if k else -0.5) for each, k in functions.items()])
