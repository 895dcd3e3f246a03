"""Functions of a sparse positive semi-definite matrix S, as sums of its resolvents s (s + S)^-1.

The shifts s are fixed, so the resolvents among a set of sites are computed once. After that any function, such as
a covariance with new parameters, is only a new set of weights.
"""

import math
import threading
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from numpy.polynomial import chebyshev
from scipy import linalg, sparse

from kriglet.arrays import Floats
from kriglet.linalg.lanes import LANES, whole_lanes
from kriglet.linalg.schur import InverseProducts
from kriglet.linalg.shifted import Shifted
from kriglet.runtime.progress import progress
from kriglet.runtime.threads import parallel_map, spans

_STEP = 0.4  # between the shifts' logarithms; the error is of the order exp(-pi^2 / step)
_MARGIN = 8  # the factor by which the shifts reach beyond the eigenvalues that matter
_FEW_VECTORS = 500  # up to these, memory allows several sets of lanes to share the calls
_SAMPLES_PER_SHIFT, _RIDGE = 4, 1e-13
# A polynomial of this degree in one resolvent gives the heat kernel to 1e-9, for these products of time and shift.
_HEAT_DEGREE, _HEAT_PRODUCTS = 48, (2.0, 100.0)


class Resolvents:
    """For functions that change little below the eigenvalue `least`."""

    def __init__(self, matrix: Shifted, least: float) -> None:
        self.matrix = matrix
        self._shifts = np.exp(np.arange(math.log(least / _MARGIN), math.log(_MARGIN * matrix.bound), _STEP))
        self.samples = np.r_[0, np.geomspace(least / 100, matrix.bound, _SAMPLES_PER_SHIFT * len(self._shifts))]
        """The eigenvalues at which `weights` wants a function's values."""

    def weights(self, values: Floats, tolerated: Floats, least: float) -> Floats:
        """A row for each function in the rows of `values`, with errors in proportion to `tolerated`.

        If these functions change little below a higher `least`, the lowest shifts get no weight, and so cost nothing.
        """
        least = min(least, self.matrix.bound / _MARGIN)  # Even a function that is all but level needs some shifts.
        first = max(0, len(self._shifts) - whole_lanes(int(np.count_nonzero(self._shifts > least / _MARGIN))))
        basis = self._shifts[first:] / (self._shifts[first:] + self.samples[:, None]) / tolerated[:, None]
        unit = 1 / np.linalg.norm(basis, axis=0)
        orthogonal, triangle = np.linalg.qr(np.vstack([basis * unit, _RIDGE * np.eye(len(unit))]))
        weights = linalg.solve_triangular(triangle, orthogonal[: len(basis)].T @ (values / tolerated).T).T * unit
        return np.pad(weights, ((0, 0), (first, 0)))

    def apply(self, weights: Floats, columns: Floats) -> Floats:
        result = np.zeros(columns.shape)
        for k in np.flatnonzero(weights):
            result += weights[k] * self.matrix.factor(1.0, 1 / self._shifts[k]).solve(columns)
        return result

    def among(self, vectors: sparse.csr_array) -> Callable[[Floats], Floats]:
        """From rows of weights to the lower triangle of `vectors f(S) vectors'` for each function f, row by row."""
        count = vectors.shape[0]
        products = InverseProducts(self.matrix.rows, self.matrix.columns, self.matrix.points, vectors)
        find, at_once = partial(products, *self.matrix.entries), 3 * LANES if count <= _FEW_VECTORS else LANES
        quick = _OfEachShift(self._shifts, width := count * (count + 1) // 2, find, at_once)
        # The lowest shift serves a range beyond the domain, where the field's level has a vast variance. Kriging
        # subtracts that from what `quadratic_forms` gives, so both must come from one factor and round alike.
        careful = _OfEachShift(self._shifts, width, partial(_through_factors, self.matrix, vectors), 1)
        return lambda weights: (careful if weights[..., 0].any() else quick).weighted(weights)

    def quadratic_forms(self, weights: Floats, vectors: sparse.csr_array) -> Floats:
        """v' f(S) v for each row v, whose entries must all be linked to each other in S."""
        return (self.matrix.both_sides * self._entries.weighted(weights)) @ self.matrix.products(vectors)

    @cached_property
    def _entries(self) -> "_OfEachShift":
        return _OfEachShift(self._shifts, len(self.matrix.rows), partial(_selected_inverses, self.matrix), 1)


def _through_factors(matrix: Shifted, vectors: sparse.csr_array, reciprocals: Floats) -> Floats:
    whitened = (matrix.factor(1.0, each).whiten(vectors.T.toarray()) for each in reciprocals)
    return np.array([(each.T @ each)[np.tril_indices(vectors.shape[0])] for each in whitened])


def _selected_inverses(matrix: Shifted, reciprocals: Floats) -> Floats:
    return np.array([matrix.factor(1.0, each).selected_inverse() for each in reciprocals])


class _OfEachShift:
    """A row of numbers for each shift, found from its reciprocal when the shift first has any weight."""

    def __init__(self, shifts: Floats, width: int, find: Callable[[Floats], Floats], at_once: int) -> None:
        self._shifts, self._find, self._at_once = shifts, find, at_once
        self._rows, self._first_known, self._lock = np.empty((len(shifts), width)), len(shifts), threading.Lock()

    def weighted(self, weights: Floats) -> Floats:
        first = int(np.atleast_2d(weights).any(axis=0).argmax())
        with self._lock, progress("preparing the mesh", "solves", total=self._first_known - first) as advance:
            wanted = np.arange(first, self._first_known)

            def fill(some: slice) -> None:
                self._rows[wanted[some]] = self._find(1 / self._shifts[wanted[some]])
                advance(some.stop - some.start)

            parallel_map(fill, spans(len(wanted), self._at_once))
            self._first_known = min(first, self._first_known)
        return weights[..., first:] @ self._rows[first:]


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
