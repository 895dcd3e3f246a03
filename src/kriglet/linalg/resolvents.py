"""Functions of a sparse positive semi-definite matrix S, as sums of its resolvents s (s + S)^-1.

The shifts s are fixed, so the resolvents among a set of sites are computed once. After that any function, such as
a covariance with new parameters, is only a new set of weights.
"""

import math
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev
from scipy import linalg, sparse

from kriglet.arrays import Floats
from kriglet.linalg.lanes import LANES
from kriglet.linalg.schur import InverseProducts
from kriglet.linalg.shifted import Shifted
from kriglet.runtime.progress import progress
from kriglet.runtime.threads import parallel_map, spans

_STEP = 0.4  # between the shifts' logarithms; the error is of the order exp(-pi^2 / step)
_FEW_VECTORS = 500  # up to these, memory allows several sets of lanes to share the calls
_SAMPLES_PER_SHIFT, _RIDGE = 4, 1e-13
# A polynomial of this degree in one resolvent gives the heat kernel to 1e-9, for these products of time and shift.
_HEAT_DEGREE, _HEAT_PRODUCTS = 48, (2.0, 100.0)


class Resolvents:
    """For functions that change little below the eigenvalue `least`."""

    def __init__(self, matrix: Shifted, least: float) -> None:
        self.matrix = matrix
        self._shifts = np.exp(np.arange(math.log(least / 8), math.log(8 * matrix.bound), _STEP))
        self.samples = np.r_[0, np.geomspace(least / 100, matrix.bound, _SAMPLES_PER_SHIFT * len(self._shifts))]
        """The eigenvalues at which `weights` wants a function's values."""

    def weights(self, values: Floats, tolerated: Floats) -> Floats:
        """A row for each function in the rows of `values`, with errors in proportion to `tolerated`."""
        basis = self._shifts / (self._shifts + self.samples[:, None]) / tolerated[:, None]
        unit = 1 / np.linalg.norm(basis, axis=0)
        orthogonal, triangle = np.linalg.qr(np.vstack([basis * unit, _RIDGE * np.eye(len(unit))]))
        return linalg.solve_triangular(triangle, orthogonal[: len(basis)].T @ (values / tolerated).T).T * unit

    def apply(self, weights: Floats, columns: Floats) -> Floats:
        result = np.zeros(columns.shape)
        for weight, shift in zip(weights, self._shifts, strict=True):
            result += weight * self.matrix.factor(1.0, 1 / shift).solve(columns)
        return result

    def among(self, vectors: sparse.csr_array) -> Floats:
        """For each resolvent R, the lower triangle of `vectors R vectors'`, row by row."""
        matrix, count = self.matrix, vectors.shape[0]
        result = np.empty((len(self._shifts), count * (count + 1) // 2))
        products = InverseProducts(matrix.rows, matrix.columns, matrix.points, vectors)
        with progress("preparing the mesh", "solves", total=len(result)) as advance:

            def fill(some: slice) -> None:
                result[some] = products(*matrix.entries, 1 / self._shifts[some])
                advance(some.stop - some.start)

            parallel_map(fill, spans(len(result), 4 * LANES if count <= _FEW_VECTORS else LANES))
        return result

    def quadratic_forms(self, weights: Floats, vectors: sparse.csr_array) -> Floats:
        """v' f(S) v for each row v, whose entries must all be linked to each other in S."""
        return (self.matrix.both_sides * (weights @ self._entries)) @ self.matrix.products(vectors)

    @cached_property
    def _entries(self) -> Floats:
        return np.array([self.matrix.factor(1.0, 1 / shift).selected_inverse() for shift in self._shifts])


def heat(matrix: Shifted, columns: Floats, times: Floats, read: sparse.csr_array) -> Floats:
    """`read exp(-time S) columns`, as (rows of `read`, times, count). Times must increase.

    A polynomial in a resolvent, unlike one in S, needs no more terms when some cells are tiny.
    """
    result = np.empty((read.shape[0], len(times), columns.shape[1]))
    done = int(np.count_nonzero(times == 0))
    result[:, :done] = (read @ columns)[:, None]
    nodes = chebyshev.chebpts1(_HEAT_DEGREE + 1)
    while done < len(times):
        shift = _HEAT_PRODUCTS[0] / times[done]
        some = slice(done, int(np.searchsorted(times, _HEAT_PRODUCTS[1] / shift)))
        gains = np.exp(-np.outer(shift * (1 - nodes) / (1 + nodes), times[some]))
        coefficients, solve = chebyshev.chebfit(nodes, gains, _HEAT_DEGREE), matrix.factor(1.0, 1 / shift).solve
        previous, current = columns, 2 * solve(columns) - columns
        result[:, some] = (read @ previous)[:, None] * coefficients[0, :, None]
        for row in coefficients[1:]:
            result[:, some] += (read @ current)[:, None] * row[:, None]
            previous, current = current, 4 * solve(current) - 2 * current - previous
        done = some.stop
    return result
