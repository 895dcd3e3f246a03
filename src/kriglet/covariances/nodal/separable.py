"""A field on a domain of nodes that changes over time.

Each component's covariance is the one that it has in space, times exp(-|lag| / time_range). Any family on nodes can
be the spatial factor, and need know nothing of time.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.nodal.precision import Precision
from kriglet.covariances.nodal.process import FINE_ORDER, NodalProcess, SpatialFactor
from kriglet.covariances.parameters import NUGGET, TIME_RANGE, Kind, Values, join_components, split_components
from kriglet.covariances.process import Process
from kriglet.domains.operator import Operator


@dataclass(frozen=True)
class Separable(NodalProcess):
    """Its points are those of the domain, followed by the time. `precision` is that of the field at any one time."""

    in_space: type[NodalProcess] = field(kw_only=True)

    @cached_property
    def spatial_factors(self) -> list[SpatialFactor]:
        factors, (components, shared) = [], split_components(self.values)
        for k, part in enumerate(components):
            own = {each._replace(component=0): each for each in self.free if each.component == k}
            spatial = self._spatial(join_components([part], shared), (*own, *{NUGGET.of()} & set(self.free)))
            factors.append(SpatialFactor(spatial, part[TIME_RANGE], own))
        return factors

    @property
    def operator(self) -> Operator:
        return self._at_one_time.operator

    def precision(self, order: int = FINE_ORDER) -> Precision:
        return self._at_one_time.precision(order)

    def length(self, component: dict[Kind, float]) -> float:
        return self._at_one_time.length(component)

    def variance_at(self, points: Floats) -> Floats:
        return self._at_one_time.variance_at(points[:, : self.dimension])

    def expect(self, points: Floats) -> None:
        self._at_one_time.expect(points[:, : self.dimension])

    @cached_property
    def without_noise(self) -> Process:
        """Some families are another model once there is any jitter, and so stay as they are."""
        return self if self._at_one_time.without_noise is self._at_one_time else super().without_noise

    @cached_property
    def functions(self) -> "SeparableCovariances":  # type: ignore[override]
        # A copy, so that the large arrays are not kept alive by a cycle of references.
        return SeparableCovariances(replace(self))

    @cached_property
    def _at_one_time(self) -> NodalProcess:
        return self._spatial(self.values, self.free)

    def _spatial(self, values: Values, free: tuple) -> NodalProcess:
        values = {each: value for each, value in values.items() if each.kind is not TIME_RANGE}
        free = tuple(each for each in free if each in values)
        return self.in_space(values, self.dimension, free, self.jitter, domain=self.domain)


class SeparableCovariances:
    """What `PairFunctions` offers the exact solver."""

    def __init__(self, process: Separable) -> None:
        self._process = process

    def __len__(self) -> int:
        return 1 + len(self._process.shape_parameters)

    def matrix(self, rows: Floats, columns: Floats, which: int = 0) -> Floats:
        # Sites recur from one time to the next, so each factor is found among the distinct values alone.
        process, total = self._process, np.zeros((len(rows), len(columns)))
        sites, of_sites = _distinct_pairs(rows[:, : process.dimension], columns[:, : process.dimension])
        times, of_times = _distinct_pairs(rows[:, [process.dimension]], columns[:, [process.dimension]])
        parameter = process.shape_parameters[which - 1] if which else None
        for k, (spatial, time_range, _) in enumerate(process.spatial_factors):
            if parameter and parameter.component != k:
                continue
            lags = np.abs(times[0] - times[1].T) / time_range
            in_time = np.exp(-lags) * (lags if parameter == TIME_RANGE.of(k) else 1)
            # The derivative in the logarithm of a variance is the covariance itself, which is function 0.
            shapes, own = spatial.shape_parameters, parameter and parameter._replace(component=0)
            in_space = spatial.functions.matrix(*sites, 1 + shapes.index(own) if own in shapes else 0)
            total += in_space[of_sites] * in_time[of_times]
        return total


def _distinct_pairs(rows: Floats, columns: Floats) -> tuple[tuple[Floats, Floats], tuple]:
    """The distinct points of each, and the index that spreads a matrix between those over all rows and columns."""
    (left, down), (right, across) = (np.unique(each, axis=0, return_inverse=True) for each in (rows, columns))
    return (left, right), np.ix_(down.ravel(), across.ravel())
