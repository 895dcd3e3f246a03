"""A field with the sparse precision W'W, given noisy values of it: the precision is then W'W + diag(precisions).

An incomplete Cholesky factor on W's own pattern steers conjugate gradients to the answer in a few steps, however
dense the sites (Schäfer, Katzfuss and Owhadi 2021). For a very smooth field it can break down.
"""

import numpy as np

from kriglet.arrays import Floats, Integers
from kriglet.linalg.conjugate_gradients import ConjugateGradients
from kriglet.linalg.lanes import LANES
from kriglet.runtime.compilation import compiled
from kriglet.runtime.threads import parallel_map, spans
from kriglet.solvers.vecchia.matrix import ShardedMatrix
from kriglet.solvers.vecchia.sparse_rows import substitute

_MOST_STEPS = 25


class NoPosterior(ArithmeticError):
    """The incomplete factor is too poor a guide."""


class Posterior:
    """`precisions` are those of what was measured at each site, or zero."""

    def __init__(self, whitening: ShardedMatrix, precisions: Floats) -> None:
        self._whitening, self._precisions = whitening, precisions[:, None]
        self._sets, weights, self._order = whitening.gathered()
        self._factor = np.zeros(weights.shape)
        _factorise(self._sets, weights, self._order, np.ascontiguousarray(precisions), self._factor)

    def mean(self, weighted_values: Floats, tolerance: float) -> Floats:
        """No linear function of it is off by more than the root of `tolerance` in standard errors."""
        search = self._solve(weighted_values, tolerance, relative=0.0)
        return search.solution + search.correction

    def variance(self, combinations: Floats, tolerance: float) -> Floats:
        """Of each column's weighted sum of the field, to within the share `tolerance`."""
        search = self._solve(combinations, 0.0, relative=tolerance)
        return search.found + search.left

    def _solve(self, columns: Floats, absolute: float, relative: float) -> ConjugateGradients:
        def multiply(some: Floats) -> Floats:
            return self._whitening.times(self._whitening.times(some), transposed=True) + self._precisions * some

        def is_close() -> bool:
            if not np.isfinite(search.left).all():
                raise NoPosterior
            return bool((search.left <= absolute + relative * search.found).all())

        with np.errstate(all="ignore"):
            search = ConjugateGradients(multiply, self._solve_roughly, columns)
            if not search.run(is_close, _MOST_STEPS):
                raise NoPosterior
        return search

    def _solve_roughly(self, columns: Floats) -> Floats:
        def solve(some: slice) -> Floats:
            block = columns[:, some].copy()
            for transposed in (True, False):
                substitute(self._sets, self._factor, self._order, transposed, block)
            return block

        return np.hstack(parallel_map(solve, spans(columns.shape[1], LANES)))


@compiled
def _factorise(sets: Integers, plain: Floats, order: Integers, precisions: Floats, factor: Floats) -> None:
    """U with U'U near W'W + diag(precisions). Until its turn, a row of `factor` holds what W'W - U'U has so far."""
    last = sets.shape[1] - 1
    by_site = np.zeros((len(order), 2))  # the current row of W and of U
    for row in order[::-1]:
        # Without the dropped entries this excess could not be negative.
        trusted = factor[row, last] >= 0
        pivot = np.sqrt(plain[row, last] ** 2 + precisions[row] + (factor[row, last] if trusted else 0.0))
        for entry in range(last):
            excess = factor[row, entry] if trusted and plain[row, entry] else 0.0
            factor[row, entry] = (plain[row, last] * plain[row, entry] + excess) / pivot
            by_site[sets[row, entry], 0] += plain[row, entry]
            by_site[sets[row, entry], 1] += factor[row, entry]
        factor[row, last] = pivot
        for entry in range(last):
            of_plain, of_factor, member = plain[row, entry], factor[row, entry], np.uint64(sets[row, entry])
            if of_plain:
                for shared in range(np.uint64(last + 1)):
                    site = np.uint64(sets[member, shared])
                    factor[member, shared] += of_plain * by_site[site, 0] - of_factor * by_site[site, 1]
        for entry in range(last):
            by_site[sets[row, entry], 0] = by_site[sets[row, entry], 1] = 0.0
