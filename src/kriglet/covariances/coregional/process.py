"""The process of several responses: components that each have a matrix between the responses, and a nugget with one.

Its points have a column for each axis of space and any time, then the response's number, and then, if it has a nugget,
the *sample*. Rows of one sample were measured together, and their nuggets are correlated. A point with a negative
sample has no nugget at all.

Where all responses share a component's range and smoothness, it is one of a linear model of coregionalisation. A
response may also have values of its own, as parameters with its number for their column. Each pair of responses then
has a Matérn of its own, whose height is lowered as far as makes the whole valid for every matrix.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances import anisotropy
from kriglet.covariances.coregional.loadings import LOADING, entries, is_entry, leaders, place_of, root_of
from kriglet.covariances.matern import RANGE, SMOOTHNESS
from kriglet.covariances.parameters import NUGGET, TIME_RANGE, Kind, Parameter, Values, split_components
from kriglet.covariances.process import Process
from kriglet.covariances.tables import table
from kriglet.covariances.tables.pairs import PairFunctions, Term

_STEP = 1e-5  # in a logarithm, for the derivatives of a pair's shape


def own_shape(values: Values, component: int, response: int) -> dict[Kind, float]:
    """A response's range and smoothness in one component."""
    return {
        kind: values.get(kind.of(component, str(response)), values[kind.of(component)]) for kind in (RANGE, SMOOTHNESS)
    }


def own_kinds(values: Values, component: int) -> set[Kind]:
    """Those of the range and the smoothness that differ between the responses."""
    return {each.kind for each in values if each.component == component and each.column} & {RANGE, SMOOTHNESS}


@dataclass(frozen=True)
class Coregionalised(Process):
    """Each component has the variance 1 among its parameters, and the nugget 0. Their matrices hold the sizes."""

    responses: int = 0

    def __reduce__(self) -> tuple:
        return Coregionalised, (self.values, self.dimension, self.free, self.jitter, self.responses)

    @cached_property
    def components(self) -> list[dict[Kind, float]]:
        return split_components({each: value for each, value in self.values.items() if not each.column})[0]

    @cached_property
    def covariates(self) -> list[Parameter]:
        return []

    @cached_property
    def roots(self) -> dict[int | None, Floats]:
        """Of each component's matrix, and then of the nugget's."""
        return {k: root_of(entries(self.values, k), self.responses) for k in (*range(len(self.components)), None)}

    def at_zero(self, component: int | None) -> Floats:
        """The covariance between the responses at one site, in one component or in the nugget."""
        matrix = self.roots[component] @ self.roots[component].T
        if component is None or not own_kinds(self.values, component):
            return matrix
        return matrix * self.heights(component)

    def heights(self, component: int) -> Floats:
        """The greatest correlations that the responses' own shapes leave room for."""
        pairs = np.ndindex(self.responses, self.responses)
        return np.exp([self._pair(self.values, component, *pair)[2] for pair in pairs]).reshape(self.responses, -1)

    def latent(self, component: int) -> Process:
        """A component without its matrix, or with it if the responses have shapes of their own."""
        if not own_kinds(self.values, component):
            return self._plain(component, {})
        own = {each._replace(component=0): value for each, value in self.values.items() if each.component == component}
        return replace(self, values=own | self._shared, free=(), jitter=0.0)

    @cached_property
    def single_components(self) -> list[Process]:
        return [self.without_noise]

    def variance_at(self, points: Floats) -> Floats:
        response = points[:, self.axes].astype(np.intp)
        *of_field, of_nugget = (np.square(root).sum(axis=1) for root in self.roots.values())
        return np.sum(of_field, axis=0)[response] + of_nugget[response] * (points[:, -1] >= 0)

    @property
    def shape_parameters(self) -> list[Parameter]:
        return list(self.free)

    @cached_property
    def chain(self) -> Floats:
        return np.eye(len(self.free), len(self.free) + 2)

    def _map(self, axis_weights: Floats) -> Floats:
        return np.pad(super()._map(axis_weights), ((0, 1 + bool(self.roots[None].size)), (0, 0)))

    def place(self, points: Floats) -> Floats:
        """The site, the sample, an indicator for each response, and the loadings on every factor."""
        by_response = np.hstack([np.eye(self.responses), *self.roots.values()])
        places = np.empty((len(points), self.axes + 1 + by_response.shape[1]))
        places[:, : self.axes], places[:, self.axes] = points[:, : self.axes] @ self._isotropic_map, points[:, -1]
        places[:, self.axes + 1 :] = by_response[points[:, self.axes].astype(np.intp)]
        places[points[:, -1] < 0, self._first_columns[None] :] = 0
        return places

    @cached_property
    def functions(self) -> PairFunctions:
        tables: list[Floats] = []
        found: dict[Parameter | None, list[Term]] = {each: [] for each in (None, *self.free)}
        for k in range(len(self.components)):
            for which, term in (self._by_pair if own_kinds(self.values, k) else self._shared_shape)(k, tables):
                found[which].append(term)
        if self.roots[None].size:
            same_sample = Term(len(tables), np.ones(1), first_column=self.axes, columns=1)
            tables += list(table.assemble(np.zeros((1, table.PIECES, table.TERMS)), np.ones(1)))
            for which, term in self._with_matrix(None, {None: same_sample}):
                found[which].append(term)
        return PairFunctions(table.stacked(tables), list(found.values()), self.place)

    @cached_property
    def _first_columns(self) -> dict[int | None, int]:
        """Where each matrix's loadings start in a place."""
        widths = [self.axes + 1 + self.responses, *(root.shape[1] for root in self.roots.values())]
        return dict(zip(self.roots, np.cumsum(widths).tolist(), strict=False))

    @property
    def _shared(self) -> dict[Parameter, float]:
        return {kind.of(): value for kind, value in self.stretches.items()} | {NUGGET.of(): 0.0}

    def _plain(self, component: int, shape: dict[Kind, float]) -> Process:
        own = {kind.of(0): value for kind, value in (self.components[component] | shape).items()}
        return Process(own | self._shared, self.dimension)

    def _correlation(self, k: int, shape: dict[Kind, float], tables: list[Floats]) -> dict[Parameter | None, Term]:
        """One Matérn, under the key None, and its derivative in each of the component's kinds that is free."""
        kinds = {each.kind for each in self.free if each.component == k or each.kind in anisotropy.STRETCHES}
        free = [kind.of(k) for kind in (RANGE, SMOOTHNESS, TIME_RANGE) if kind in kinds]
        free += [kind.of() for kind in anisotropy.STRETCHES if kind in kinds]
        own = tuple(each if each.component is None else each._replace(component=0) for each in free)
        functions, first = replace(self._plain(k, shape), free=own).functions, len(tables)
        tables += list(functions.tables)
        terms = (replace(term, table=first + term.table, columns=self.axes) for [term] in functions.functions)
        return dict(zip([None, *free], terms, strict=True))

    def _shared_shape(self, k: int, tables: list[Floats]) -> Iterator[tuple[Parameter | None, Term]]:
        return self._with_matrix(k, self._correlation(k, {}, tables))

    def _with_matrix(self, k: int | None, terms: dict[Parameter | None, Term]) -> Iterator[tuple[Any, Term]]:
        first, root, order = self._first_columns[k], self.roots[k], leaders(entries(self.values, k))
        for which, term in terms.items():
            yield which, replace(term, multiplier=first, multipliers=root.shape[1])
        for each in (each for each in self.free if is_entry(each) and each.component == k):
            response, leader = place_of(each)
            term = replace(terms[None], multiplier=first + order.index(leader))
            if each.kind is LOADING:
                rate = root[leader, order.index(leader)] * math.hypot(1, self.values[each])
                term = replace(term, partner=self.axes + 1 + response, times=rate)
            yield each, term

    def _by_pair(self, k: int, tables: list[Floats]) -> Iterator[tuple[Parameter | None, Term]]:
        matrix = self.roots[k] @ self.roots[k].T
        changes = {each: self._change(each) for each in self.free if is_entry(each) and each.component == k}
        shapes = [each for each in self.free if each.component == k and each.kind in (RANGE, SMOOTHNESS)]
        for i, j in combinations_with_replacement(range(self.responses), 2):
            range_, smoothness, height = np.exp(self._pair(self.values, k, i, j))
            terms = self._correlation(k, {RANGE: range_, SMOOTHNESS: smoothness}, tables)
            parts: list[tuple[Parameter | None, Term, float]]
            parts = [(each, terms[None], change[i, j]) for each, change in changes.items()]
            for each in shapes:
                moved = ({**self.values, each: self.values[each] * math.exp(side)} for side in (_STEP, -_STEP))
                rates = np.subtract(*(self._pair(values, k, i, j) for values in moved)) / (2 * _STEP)
                along = zip((RANGE.of(k), SMOOTHNESS.of(k), None), rates, strict=True)
                parts += [(each, terms[which], matrix[i, j] * rate) for which, rate in along if abs(rate) > _STEP**2]
            parts += [(which, term, matrix[i, j]) for which, term in terms.items() if which not in shapes]
            for which, term, size in parts:
                if size or (i == j and which not in changes):
                    pair: Any = {"multiplier": self.axes + 1 + i, "partner": self.axes + 1 + j}
                    yield which, replace(term, times=size * height / (1 + (i == j)), **pair)

    def _change(self, entry: Parameter) -> Floats:
        """The derivative of a matrix in the position of one of its entries."""
        response, leader = place_of(entry)
        column = self.roots[entry.component][:, leaders(entries(self.values, entry.component)).index(leader)]
        if entry.kind is not LOADING:
            return np.outer(column, column)
        half = np.outer(np.eye(self.responses)[response], column) * column[leader] * math.hypot(1, self.values[entry])
        return half + half.T

    def _pair(self, values: Values, k: int, i: int, j: int) -> Floats:
        """The logarithms of the range, the smoothness and the height of the Matérn between two responses.

        With one range, the height is the bound of the parsimonious model (Gneiting, Kleiber and Schlather 2010).
        Otherwise the pair is the mixture of Gaussians whose weights are the geometric means of the two responses' own.
        """
        (a, u), (b, v) = (own_shape(values, k, each).values() for each in (i, j))
        if i == j:
            return np.array([math.log(a), math.log(u), 0.0])

        def gap(shift: float) -> float:
            return math.lgamma((u + v) / 2 + shift) - (math.lgamma(u + shift) + math.lgamma(v + shift)) / 2

        if RANGE not in own_kinds(values, k):
            return np.array([math.log(a), math.log((u + v) / 2), gap(0) - gap(self.axes / 2)])
        range_ = a * math.sqrt(2 / (1 + (a / b) ** 2))
        height = gap(0) + u * math.log(range_ / a) + v * math.log(range_ / b)
        return np.array([math.log(range_), math.log((u + v) / 2), height])
