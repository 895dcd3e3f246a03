"""A field on a mesh, a network or a lattice, before any data."""

from typing import Any

import numpy as np

from kriglet.arrays import Floats
from kriglet.model.effects import Effect
from kriglet.solvers.replicates import Blocks
from kriglet.solvers.values import Values


class OnNodes(Values):
    """A field on a domain of nodes, in independent replicates that are each read off at their own points."""

    def __init__(self, effect: Effect, process: Any, keys: Floats) -> None:
        self._precision, self._jitter, self._size = process.precision(), process.noise, len(keys)
        basis, labels = process.operator.basis(effect.places(keys)), Blocks([effect]).labels(keys)
        rows = [np.arange(len(keys))] if labels is None else [np.flatnonzero(labels == k) for k in np.unique(labels)]
        self._replicates = [(some, basis[some]) for some in rows]

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        values = np.sqrt(self._jitter) * random.standard_normal((self._size, count))
        for rows, basis in self._replicates:
            values[rows] += basis @ self._precision.draw(count, random)
        return values

    def times(self, columns: Floats) -> Floats:
        product = self._jitter * columns
        for rows, basis in self._replicates:
            product[rows] += basis @ self._precision.covariance_times(basis.T @ columns[rows])
        return product
