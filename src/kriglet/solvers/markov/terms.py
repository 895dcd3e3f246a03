"""The terms of the latent model: sets of Gaussian values that have a sparse precision, and that rows read linearly.

An *index* says which values a term has and how rows read them, and holds for all parameters. A *term* adds the prior.
A term's values are the sum of its independent *parts*, so its latent columns have the shape (parts * values, count).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.covariances.nodal.precision import Block, Precision
from kriglet.covariances.nodal.process import SpatialFactor
from kriglet.covariances.nodal.time_precision import TimePrecision
from kriglet.covariances.parameters import NUGGET, TIME_RANGE, VARIANCE, Parameter
from kriglet.domains.operator import Operator
from kriglet.model.effects import Effect
from kriglet.solvers.markov.occasions import Occasions, moments_of


class Reading(NamedTuple):
    """Row i gets the sum over k of `weights[i, k] * values[places[i, k]]`, and something independent of all values."""

    places: Integers
    weights: Floats
    unexplained: Floats  # the variance of that independent rest, as a share of the term's variance at the row


@dataclass(frozen=True, eq=False)
class NodeIndex:
    """A value for each node on each occasion, numbered `node * occasions + occasion`."""

    effect: Effect
    operator: Operator
    occasions: Occasions

    @property
    def size(self) -> int:
        return self.operator.matrix.size * len(self.occasions)

    def sites(self, points: Floats) -> Floats:
        return self.effect.places(points)[:, : self.effect.dimension]

    def read(self, points: Floats, time_range: float = 1.0) -> Reading:
        """The time range matters only between and beyond the occasions."""
        nodes, shares = _padded(self.operator.basis(self.sites(points)))
        occasions, weights, unexplained = self.occasions.bridge(moments_of(self.effect, points), time_range)
        sides = slice(2 if weights[:, 1].any() else 1)
        weights = weights[:, sides] * self.effect.multipliers(points)[:, None]
        places = nodes[:, :, None] * len(self.occasions) + occasions[:, None, sides]
        shape = len(points), places.shape[1] * places.shape[2]
        return Reading(places.reshape(shape), (shares[:, :, None] * weights[:, None]).reshape(shape), unexplained)


@dataclass(frozen=True, eq=False)
class GroupIndex:
    """A value for each group or station that has data."""

    effect: Effect
    keys: pd.MultiIndex

    @classmethod
    def among(cls, effect: Effect, points: Floats) -> "GroupIndex":
        return cls(effect, pd.MultiIndex.from_arrays(effect.project(points)[0].T))

    @property
    def size(self) -> int:
        return len(self.keys)

    def read(self, points: Floats) -> Reading:
        found = self.keys.get_indexer(pd.MultiIndex.from_arrays(self.effect.keys(points).T))
        weights = self.effect.multipliers(points) * (found >= 0)
        return Reading(found.clip(0)[:, None], weights[:, None], 1.0 * (found < 0))


Index = NodeIndex | GroupIndex


class Change(NamedTuple):
    """The derivative of a term's precision in one parameter."""

    blocks: Sequence[Block] | None = None  # that of the precision in space, or None for that of the one in time
    is_scaling: bool = False  # whether the parameter is the logarithm of the term's variance


@dataclass(frozen=True, eq=False)
class FieldTerm:
    """The precision is Q ⊗ T, with Q that of the parts at the nodes and T that of the occasions."""

    index: NodeIndex
    factor: SpatialFactor
    order: int

    @cached_property
    def in_space(self) -> Precision:
        return self.factor.process.precision(self.order)

    @cached_property
    def in_time(self) -> TimePrecision:
        return TimePrecision(self.index.occasions.lags / self.factor.time_range)

    @property
    def degrees(self) -> tuple[int, ...]:
        """Of each part's precision, as a polynomial in the operator."""
        return self.in_space.degrees

    @cached_property
    def changes(self) -> dict[Parameter, Change]:
        """For each free parameter, as the model knows it."""
        process, effect = self.factor.process, self.index.effect.name
        changes = dict(
            zip(process.shape_parameters, map(Change, process.precision_derivatives(self.order)), strict=True)
        )
        changes = {VARIANCE.of(0): Change(self.in_space.scaling, True), TIME_RANGE.of(0): Change()} | changes
        return {whole._replace(effect=effect): changes[own] for own, whole in self.factor.free.items()}

    @property
    def condition(self) -> float:
        return self.in_space.condition * self.in_time.condition

    @property
    def log_det(self) -> float:
        return len(self.index.occasions) * self.in_space.log_det + self._at_once * self.in_time.log_det

    def log_det_derivative(self, change: Change) -> float:
        if change.blocks is None:
            return self._at_once * self.in_time.log_det_derivative
        return len(self.index.occasions) * self.in_space.log_det_derivative(change.blocks)

    def polynomials(self, change: Change | None = None) -> list[Floats]:
        """For each part, the coefficients of its precision in space on the operator's powers."""
        if change is None or change.blocks is None:
            return [block.polynomial() for block in self.in_space.blocks]
        return list(map(Block.polynomial_derivative, self.in_space.blocks, change.blocks))

    def update(self, change: Change | None = None) -> sparse.csr_array:
        """U, if the precision has a dense term U U' beside its sparse entries; or the derivative of U."""
        in_space = self.in_space.update
        if not in_space.nnz:
            return sparse.csr_array((self._at_once * len(self.index.occasions), 0))
        if change and change.blocks is not None:
            in_space = in_space @ sparse.diags_array(self.in_space.update_derivative(change.blocks) / 2)
        root = self.in_time.root_derivative if change and change.blocks is None else self.in_time.root
        return sparse.kron(in_space, root.T, format="csr")

    def times(self, columns: Floats, change: Change | None = None) -> Floats:
        """The precision, or its derivative, times the columns."""
        blocks = change.blocks if change else None
        product = self.in_time.times(self._by_occasion(columns), of_derivative=bool(change) and blocks is None)
        return self.in_space.times(self._by_node(product), blocks).reshape(columns.shape)

    def solve(self, columns: Floats) -> Floats:
        solved = self.in_time.solve(self._by_occasion(columns))
        return self.in_space.solve(self._by_node(solved)).reshape(columns.shape)

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        """Of the parts' sum, as (values, count)."""
        drawn = self.in_space.draw(len(self.index.occasions) * count, random)
        return self.in_time.colour(drawn.reshape(len(drawn), -1, count)).reshape(-1, count)

    def read(self, points: Floats) -> Reading:
        return self.index.read(points, self.factor.time_range)

    def variance_at(self, points: Floats) -> Floats:
        return self.factor.process.variance_at(self.index.sites(points)) * self.index.effect.multipliers(points) ** 2

    @property
    def _at_once(self) -> int:
        """The number of latent values on each occasion."""
        return len(self.degrees) * self.index.operator.matrix.size

    def _by_occasion(self, columns: Floats) -> Floats:
        return columns.reshape(self._at_once, len(self.index.occasions), columns.shape[1])

    def _by_node(self, columns: Floats) -> Floats:
        return columns.reshape(len(self.degrees), self.index.operator.matrix.size, math.prod(columns.shape[1:]))


@dataclass(frozen=True, eq=False)
class GroupTerm:
    """Independent values. The only change is in the variance itself, and not in its logarithm."""

    index: GroupIndex
    variance: float
    is_free: bool
    degrees = (0,)
    condition = 1.0

    @property
    def changes(self) -> dict[Parameter, Change]:
        return {NUGGET.of(effect=self.index.effect.name): Change()} if self.is_free else {}

    @property
    def log_det(self) -> float:
        return -self.index.size * math.log(self.variance)

    def log_det_derivative(self, change: Change) -> float:
        return -self.index.size / self.variance

    def precision(self, change: Change | None = None) -> float:
        """Of each value; or its derivative."""
        return 1 / self.variance if change is None else -1 / self.variance**2

    def update(self, change: Change | None = None) -> sparse.csr_array:
        return sparse.csr_array((self.index.size, 0))

    def times(self, columns: Floats, change: Change | None = None) -> Floats:
        return self.precision(change) * columns

    def solve(self, columns: Floats) -> Floats:
        return self.variance * columns

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        return math.sqrt(self.variance) * random.standard_normal((self.index.size, count))

    def read(self, points: Floats) -> Reading:
        return self.index.read(points)

    def variance_at(self, points: Floats) -> Floats:
        return self.variance * self.index.effect.multipliers(points) ** 2


Term = FieldTerm | GroupTerm


def _padded(matrix: sparse.csr_array) -> tuple[Integers, Floats]:
    """The columns and the values of each row's entries, filled up with zeros to the longest row."""
    lengths = np.diff(matrix.indptr)
    is_entry = np.arange(lengths.max(initial=1)) < lengths[:, None]
    columns, values = np.zeros(is_entry.shape, dtype=np.intp), np.zeros(is_entry.shape)
    columns[is_entry], values[is_entry] = matrix.indices, matrix.data
    return columns, values
