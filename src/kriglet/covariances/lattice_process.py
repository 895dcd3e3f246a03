"""An autoregression with every parameter set."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse, special

from kriglet.arrays import Floats
from kriglet.covariances import names
from kriglet.covariances.autoregressions import CAR, SAR
from kriglet.covariances.centred_precision import CentredPrecision
from kriglet.covariances.nodal_process import FINE_ORDER, NodalProcess
from kriglet.covariances.precision import Block, Precision
from kriglet.covariances.process import Process
from kriglet.covariances.whittle_matern import WhittleMatern
from kriglet.domains.lattice.area_graph import AreaGraph
from kriglet.domains.operator import Operator
from kriglet.linalg.sparse import SparsePattern
from kriglet.linalg.updated import UpdatedFactor

# In the intrinsic model, a piece's sum has its size times the model's variance, over this. That is all but zero.
# Without any noise the data would have to obey it too, so then a piece's areas sum as so many islands do.
_FIRMNESS, _FIRMNESS_WITHOUT_NOISE = 1e8, 1.0


@dataclass(frozen=True)
class Dependence:
    """The open interval in which a dependence gives a model. It is searched as the logit of its place in there."""

    low: float
    high: float

    @classmethod
    def on(cls, domain: AreaGraph, name: str) -> "Dependence":
        least, greatest = domain.adjacency.matrix.extremes if name == CAR.DEPENDENCE else (-1.0, 1.0)
        return cls(1 / least, 1 / greatest)

    def position(self, value: float) -> float:
        return math.log((value - self.low) / (self.high - value))

    def value(self, position: float) -> float:
        return self.low + (self.high - self.low) * float(special.expit(position))


@dataclass(frozen=True)
class LatticeProcess(NodalProcess):
    domain: AreaGraph = field(kw_only=True)

    @property
    def operator(self) -> Operator:
        if SAR.DEPENDENCE in self.values:
            return self.domain.averaging
        return self.domain.adjacency if CAR.DEPENDENCE in self.values else self.domain.anchored

    def with_values(self, values: Mapping[str, float], free: tuple[str, ...] = (), jitter: float = 0.0) -> Process:
        """A persistent part is a Matérn field, whatever this is."""
        kind = WhittleMatern if "range" in values else LatticeProcess
        return kind(values, self.dimension, free, jitter, domain=self.domain)

    @cached_property
    def without_noise(self) -> Process:
        """Jitter would count as noise, and so make the intrinsic model another one."""
        return super().without_noise if self._allows_noise else self

    def length(self, suffix: str) -> float:
        return self.domain.edge

    def precision(self, order: int = FINE_ORDER) -> Precision:
        plain = super().precision(order)
        if names.DEPENDENCES.keys() & self.values or self.domain.has_free_levels:
            return plain
        firmness = _FIRMNESS if self._allows_noise else _FIRMNESS_WITHOUT_NOISE
        return CentredPrecision(plain.operator, plain.blocks, self.domain.pieces, firmness)

    def covariance_times(self, columns: Floats, which: int = 0) -> Floats:
        precision = self.precision()
        solved = precision.solve(columns[None])
        return (-precision.solve(precision.times(solved, self.precision_slopes()[which - 1])) if which else solved)[0]

    def variance_at(self, points: Floats) -> Floats:
        return self.operator.basis(points).power(2) @ self._variances

    @property
    def _allows_noise(self) -> bool:
        return bool(self.noise) or "nugget" in self.free

    @cached_property
    def _variances(self) -> Floats:
        precision = self.precision()
        rows, columns = sparse.tril(whole := precision.matrix()).coords
        pattern = SparsePattern(whole.shape[0], rows, columns, self.operator.matrix.points)
        inverse = UpdatedFactor(
            pattern.factorise(whole[rows, columns]), precision.update, rows, columns
        ).selected_inverse()
        return sparse.coo_array((inverse, (rows, columns))).diagonal()

    def _moved(self, name: str, step: float) -> float:
        interval = Dependence.on(self.domain, name)
        return interval.value(interval.position(self.values[name]) + step)

    def _blocks(self, values: Mapping[str, float], order: int) -> list[Block]:
        if SAR.DEPENDENCE in values:
            factors = [[1.0, -values[SAR.DEPENDENCE]]] * 2
        else:
            factors = [[1.0, -values[CAR.DEPENDENCE]] if CAR.DEPENDENCE in values else [0.0, 1.0]]
        return [Block(-math.log(values["variance"]), np.array(factors))]
