"""A field on a domain of nodes, in independent replicates that are each read off at their own points."""

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.covariances.nodal_process import NodalProcess


class NodalField:
    def __init__(self, process: NodalProcess, points: Floats, replicate: Integers) -> None:
        self._precision, self._noise, self._size = process.precision(), process.noise, len(points)
        basis = process.operator.basis(points)
        rows = (np.flatnonzero(replicate == code) for code in np.unique(replicate))
        self._replicates = [(some, basis[some]) for some in rows]

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        values = np.sqrt(self._noise) * random.standard_normal((self._size, count))
        for rows, basis in self._replicates:
            values[rows] += basis @ self._precision.draw(count, random)
        return values

    def covariance_times(self, columns: Floats) -> Floats:
        product = self._noise * columns
        for rows, basis in self._replicates:
            product[rows] += basis @ self._precision.covariance_times(basis.T @ columns[rows])
        return product
