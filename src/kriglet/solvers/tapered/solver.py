"""Tapered likelihoods (Kaufman, Schervish and Nychka 2008) and kriging (Furrer, Genton and Nychka 2006).

With C the covariance of the observations, T the taper and S their elementwise product C o T, one-taper takes S for
the covariance. Two-taper weighs the data by S^-1 o T instead of S^-1, which makes its score unbiased under C. What
must be known of C itself comes from a second solver that does not taper.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.pairs import PairFunctions
from kriglet.covariances.process import Process
from kriglet.solvers.interface import Detail, Factor, Kriging, SiteSolver, Sums, gram_over_replicates
from kriglet.solvers.system import default_solver
from kriglet.solvers.tapered.matrix import Sparsity, TaperedMatrix

_PROBES = 64  # simulated fields; a variance estimated from them has an error of at most 18%
_RIDGE = 1e-10


class TaperedSolver(SiteSolver):
    def __init__(
        self,
        points: Floats,
        error_variance: Floats,
        metric: Floats | None,
        taper: Callable[[int], Process] | None,  # for a dimension of space
        twice: bool,
    ) -> None:
        self._points, self._error_variance, self._metric = points, error_variance, metric
        self._taper, self._twice = taper, twice and taper is not None
        self._sparsity: Sparsity | None = None

    @cached_property
    def _untapered(self) -> SiteSolver:
        return default_solver([len(self._points)]).set_up(self._points, self._error_variance, self._metric)

    def _matrix(self, process: Process) -> TaperedMatrix:
        if self._sparsity is None or not self._sparsity.suits(process):
            self._sparsity = Sparsity(self._points, process, self._taper(process.dimension) if self._taper else None)
        return TaperedMatrix(self._sparsity, process, self._error_variance)

    def rough(self) -> SiteSolver:
        return self

    def factor(self, process: Process) -> Factor:
        return self._untapered.factor(process) if self._twice else self._matrix(process)

    def sums(self, process: Process, columns: Floats, detail: Detail) -> Sums:
        sites, replicates, count = columns.shape
        matrix, flat = self._matrix(process), columns.reshape(sites, -1)
        pattern, log_det = matrix.pattern, replicates * matrix.factor.log_det
        gram = partial(gram_over_replicates, count)
        if self._twice:
            value = gram(flat, self._weigh(matrix, flat))
        else:
            whitened = matrix.whiten(flat)
            value = gram(whitened, whitened)
        if detail == Detail.VALUE:
            return Sums(log_det, value)
        if not process.free:  # the chain is empty, so no derivative will be read
            return Sums(log_det, value, np.zeros(2), np.zeros((2, count, count)), np.zeros((2, 2)))

        traces = replicates * np.array([pattern.trace(matrix.inverse, slope) for slope in matrix.slopes])
        if self._twice:
            gram_slopes = [gram(flat, each) for each in self._weigh_by_slopes(matrix, flat)]
        else:
            solved = matrix.factor.whiten(whitened, transposed=True)
            gram_slopes = [-gram(solved, pattern.multiply(slope, solved)) for slope in matrix.slopes]
        information = None
        if self._twice or detail == Detail.INFORMATION:
            products = np.array([[pattern.trace(a, b) for a in matrix.inverse_slopes] for b in matrix.slopes])
            information = -replicates * (products + products.T) / 4
        return Sums(log_det, value, traces, np.array(gram_slopes), information)

    def spread(self, process: Process, columns: Floats) -> Sums | None:
        if self._taper is None:
            return None
        matrix, untapered = self._matrix(process), self._untapered.factor(process)
        white = untapered.colour(self._weigh(matrix, columns.reshape(len(columns), -1)), transposed=True)
        root = untapered.true_root(white)
        root = root.reshape(len(root) * columns.shape[1], columns.shape[2])
        gram = root.T @ root
        if not process.free:
            return Sums(0.0, gram)

        # For weights u and v = C u, the Gram matrix v' C^-1 v is u' C u, and its slope is -u' dC u. That takes C as
        # the second solver has it, so carry the slopes over to the better value.
        sums = self._untapered.sums(process, untapered.colour(white).reshape(columns.shape), Detail.GRADIENT)
        assert sums.gram_slopes is not None
        stretch = _root(gram) @ np.linalg.inv(_root(sums.gram))
        scores = None
        if self._twice:
            # Scores y' A y / 2 and y' B y / 2 have the covariance tr(A C B C) / 2, the mean of (A y)' C (B y) / 2.
            weighed = self._weigh_by_slopes(matrix, self._probes(process))
            whites = (untapered.colour(each, transposed=True) for each in weighed)
            roots = np.array([untapered.true_root(each).ravel() for each in whites])
            scores = columns.shape[1] * roots @ roots.T / (2 * _PROBES)
        return Sums(0.0, gram, np.zeros(len(sums.gram_slopes)), -stretch @ sums.gram_slopes @ stretch.T, scores)

    def locate(self, targets: Floats, widely: bool = False) -> Floats:
        return targets

    def kriging(self, process: Process, columns: Floats, cross: PairFunctions) -> Kriging:
        matrix, count = self._matrix(process), columns.shape[1]
        if self._twice:
            probes = self._probes(process)
            best = self._untapered.kriging(process, probes, cross.first)
            columns = np.hstack([columns, probes])
        weights = matrix.solve(columns)

        def krige(targets: Floats) -> tuple[Floats, Floats]:
            covariances = matrix.sparsity.across(cross, targets)
            means = np.stack([each @ weights for each in covariances], axis=1)
            if not self._twice:
                return means, matrix.factor.inverse_forms(covariances[0])
            # Under C, a predictor's error variance is the best one's plus that of the gap between the two.
            best_means, explained = best(self._untapered.locate(targets, widely=True))
            return means[..., :count], explained - np.mean(np.square(means[:, 0, count:] - best_means[:, 0]), axis=1)

        return krige

    def _weigh(self, matrix: TaperedMatrix, columns: Floats) -> Floats:
        if self._twice:
            return matrix.pattern.multiply(matrix.inverse * matrix.sparsity.taper, columns)
        return matrix.solve(columns)

    def _weigh_by_slopes(self, matrix: TaperedMatrix, columns: Floats) -> Iterator[Floats]:
        return (matrix.pattern.multiply(slope * matrix.sparsity.taper, columns) for slope in matrix.inverse_slopes)

    def _probes(self, process: Process) -> Floats:
        """Simulated data. The nugget is drawn apart, because it would weaken Vecchia's long-range correlations."""
        field, noise = np.random.default_rng(0).standard_normal((2, len(self._points), _PROBES))
        return self._untapered.factor(process.without_noise).colour(field) + process.noise**0.5 * noise


def _root(gram: Floats) -> Floats:
    """Within one replicate the columns may be dependent, as the indicators of the other replicates are."""
    return np.linalg.cholesky(gram + np.diag(_RIDGE * gram.diagonal() + np.finfo(float).tiny))
