"""A CAR or a SAR with every parameter set."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.covariances.autoregressions import CAR_DEPENDENCE, SAR_DEPENDENCE, dependence_interval
from kriglet.covariances.nodal.precision import Block
from kriglet.covariances.nodal.process import NodalProcess
from kriglet.covariances.parameters import VARIANCE, Kind, Parameter, Values
from kriglet.domains.lattice.area_graph import AreaGraph
from kriglet.domains.operator import Operator
from kriglet.linalg.sparse import SparsePattern

_CAR, _SAR = CAR_DEPENDENCE.of(0), SAR_DEPENDENCE.of(0)


@dataclass(frozen=True)
class LatticeProcess(NodalProcess):
    domain: AreaGraph = field(kw_only=True)

    @property
    def operator(self) -> Operator:
        return self.domain.averaging if _SAR in self.values else self.domain.adjacency

    def length(self, component: dict[Kind, float]) -> float:
        return self.domain.edge

    def covariance_times(self, columns: Floats, which: int = 0) -> Floats:
        precision = self.precision()
        solved = precision.solve(precision.repeated(columns))
        if which:
            solved = -precision.solve(precision.times(solved, self.precision_derivatives()[which - 1]))
        return solved.sum(axis=0)

    def variance_at(self, points: Floats) -> Floats:
        return self.operator.basis(points).power(2) @ self._variances

    @cached_property
    def _variances(self) -> Floats:
        rows, columns = sparse.tril(whole := self.precision().matrix()).coords
        pattern = SparsePattern(whole.shape[0], rows, columns, self.operator.matrix.points)
        inverse = pattern.factorise(whole[rows, columns]).selected_inverse()
        return sparse.coo_array((inverse, (rows, columns))).diagonal()

    def _moved(self, parameter: Parameter, step: float) -> float:
        if parameter.kind.is_variance:
            return super()._moved(parameter, step)
        search = dependence_interval(parameter.kind, self.domain)
        return search.value(search.position(self.values[parameter]) + step)

    def _blocks(self, values: Values, order: int) -> list[Block]:
        factors = [[1.0, -values[_SAR]]] * 2 if _SAR in values else [[1.0, -values[_CAR]]]
        return [Block(-math.log(values[VARIANCE.of(0)]), np.array(factors))]
