"""A field on a mesh, a network or a lattice, before any data."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.covariances.nodal.process import NodalProcess, SpatialFactor
from kriglet.covariances.nodal.time_precision import renewed_share
from kriglet.model.effects import Effect
from kriglet.runtime.threads import spans
from kriglet.solvers.markov.occasions import Occasions, moments_of
from kriglet.solvers.values import Values

_VALUES_AT_ONCE = 4_000_000
# Products among scattered times go through the dense covariance, if it is this small and spares this many solves.
_MOST_DENSE_KEYS, _FEWEST_SCATTERED_TIMES = 6000, 100


class OnNodes(Values):
    """The field at some keys. It goes through the occasions in order, and never holds the nodes' values on all."""

    def __init__(self, effect: Effect, process: NodalProcess, keys: Floats) -> None:
        self._factors, self._jitter = process.spatial_factors, process.noise
        self._precisions = [factor.process.precision() for factor in self._factors]
        self._moments, self._occasions = moments_of(effect, keys), Occasions.among(effect, keys)
        self._basis = process.operator.basis(effect.places(keys)[:, : effect.dimension])
        order = np.argsort(self._moments, kind="stable")
        rows = np.split(order, np.searchsorted(self._moments[order], self._occasions.moments[1:]))
        self._readers = [(some, self._basis[some]) for some in rows]  # for each occasion

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        values = np.sqrt(self._jitter) * random.standard_normal((len(self._moments), count))
        for factor, precision in zip(self._factors, self._precisions, strict=True):
            lags, state = self._occasions.lags / factor.time_range, np.zeros(1)
            for some in self._batches(count):
                fresh = np.hsplit(precision.draw(len(lags[some]) * count, random), len(lags[some]))
                for (rows, basis), lag, each in zip(self._readers[some], lags[some], fresh, strict=True):
                    state = np.exp(-lag) * state + np.sqrt(renewed_share(lag)) * each
                    values[rows] += basis @ state
        return values

    def times(self, columns: Floats) -> Floats:
        product = self._jitter * columns
        if self._occasions.follows.sum() >= _FEWEST_SCATTERED_TIMES and len(columns) <= _MOST_DENSE_KEYS:
            return product + self._dense @ columns
        for factor, precision in zip(self._factors, self._precisions, strict=True):
            # Each occasion gathers what it and the earlier ones put on the nodes; a second pass does the later ones.
            for is_forward in (True, False):
                for rows, basis, gathered in self._gathered(factor, columns, is_forward):
                    product[rows] += basis @ precision.covariance_times(gathered)
        return product

    def _gathered(
        self, factor: SpatialFactor, columns: Floats, is_forward: bool
    ) -> Iterator[tuple[np.ndarray, sparse.csr_array, Floats]]:
        correlations = np.exp(-self._occasions.lags / factor.time_range)
        steps = zip(self._readers, correlations if is_forward else np.roll(correlations, -1), strict=True)
        state = np.zeros(1)
        for (rows, basis), correlation in steps if is_forward else reversed(list(steps)):
            carried = correlation * state
            state = carried + basis.T @ columns[rows]
            if is_forward or correlation:
                yield rows, basis, state if is_forward else carried

    @cached_property
    def _dense(self) -> Floats:
        moments, basis = self._moments, self._basis
        covariance = np.zeros((len(moments),) * 2)
        for some in spans(len(moments), 1 + _VALUES_AT_ONCE // max(basis.shape)):
            steps = moments[:, None] - moments[some]
            for factor, precision in zip(self._factors, self._precisions, strict=True):
                in_time = (steps.real == 0) * np.exp(-np.abs(steps.imag) / factor.time_range)
                covariance[:, some] += in_time * (basis @ precision.covariance_times(basis[some].T.toarray()))
        return covariance

    def _batches(self, count: int) -> list[slice]:
        return list(spans(len(self._occasions), 1 + _VALUES_AT_ONCE // (count * self._basis.shape[1])))
