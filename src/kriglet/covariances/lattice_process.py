"""An autoregression with every parameter set."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.covariances.autoregressions import CAR_DEPENDENCE, SAR_DEPENDENCE, dependence_interval
from kriglet.covariances.centred_precision import CentredPrecision
from kriglet.covariances.nodal_process import FINE_ORDER, NodalProcess
from kriglet.covariances.parameters import NUGGET, VARIANCE, Kind, Parameter, Values
from kriglet.covariances.precision import Block, Precision
from kriglet.covariances.process import Process
from kriglet.domains.lattice.area_graph import AreaGraph
from kriglet.domains.operator import Operator
from kriglet.linalg.sparse import SparsePattern
from kriglet.linalg.updated import UpdatedFactor

# In the intrinsic model, a piece's sum has its size times the model's variance, over this. That is all but zero.
# Without any noise the data would have to obey it too, so then a piece's areas sum as so many islands do.
_FIRMNESS, _FIRMNESS_WITHOUT_NOISE = 1e8, 1.0


_CAR, _SAR = CAR_DEPENDENCE.of(0), SAR_DEPENDENCE.of(0)


@dataclass(frozen=True)
class LatticeProcess(NodalProcess):
    domain: AreaGraph = field(kw_only=True)

    @property
    def operator(self) -> Operator:
        if _SAR in self.values:
            return self.domain.averaging
        return self.domain.adjacency if _CAR in self.values else self.domain.anchored

    @cached_property
    def without_noise(self) -> Process:
        """Jitter would count as noise, and so make the intrinsic model another one."""
        return super().without_noise if self._allows_noise else self

    def length(self, component: dict[Kind, float]) -> float:
        return self.domain.edge

    def precision(self, order: int = FINE_ORDER) -> Precision:
        plain = super().precision(order)
        if _CAR in self.values or _SAR in self.values:
            return plain
        firmness = _FIRMNESS if self._allows_noise else _FIRMNESS_WITHOUT_NOISE
        return CentredPrecision(plain.operator, plain.blocks, self.domain.pieces, firmness)

    def covariance_times(self, columns: Floats, which: int = 0) -> Floats:
        precision = self.precision()
        solved = precision.solve(columns[None])
        return (
            -precision.solve(precision.times(solved, self.precision_derivatives()[which - 1])) if which else solved
        )[0]

    def variance_at(self, points: Floats) -> Floats:
        return self.operator.basis(points).power(2) @ self._variances

    @property
    def _allows_noise(self) -> bool:
        return bool(self.noise) or NUGGET.of() in self.free

    @cached_property
    def _variances(self) -> Floats:
        precision = self.precision()
        rows, columns = sparse.tril(whole := precision.matrix()).coords
        pattern = SparsePattern(whole.shape[0], rows, columns, self.operator.matrix.points)
        inverse = UpdatedFactor(
            pattern.factorise(whole[rows, columns]), precision.update, rows, columns
        ).selected_inverse()
        return sparse.coo_array((inverse, (rows, columns))).diagonal()

    def _moved(self, parameter: Parameter, step: float) -> float:
        interval = dependence_interval(parameter.kind, self.domain)
        return interval.value(interval.position(self.values[parameter]) + step)

    def _blocks(self, values: Values, order: int) -> list[Block]:
        if _SAR in values:
            factors = [[1.0, -values[_SAR]]] * 2
        else:
            factors = [[1.0, -values[_CAR]] if _CAR in values else [0.0, 1.0]]
        return [Block(-math.log(values[VARIANCE.of(0)]), np.array(factors))]
