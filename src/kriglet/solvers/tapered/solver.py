"""Tapered likelihoods (Kaufman, Schervish and Nychka 2008) and kriging (Furrer, Genton and Nychka 2006).

With C the covariance of the observations, T the taper and S their elementwise product C o T, one-taper takes S for
the covariance. Two-taper weighs the data by S^-1 o T instead of S^-1, which makes its score unbiased under C. What
must be known of C itself comes from a second solver that does not taper.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.process import Process
from kriglet.model.effect_sum import Covariance
from kriglet.solvers.interface import (
    Detail,
    Factor,
    Kriged,
    Kriging,
    SiteGaussian,
    SitePlan,
    Sums,
    gram_over_replicates,
)
from kriglet.solvers.planning import default_solver
from kriglet.solvers.tapered.matrix import Sparsity, TaperedMatrix

_PROBES = 64  # simulated fields; a variance estimated from them has an error of at most 18%
_RIDGE = 1e-10


class TaperedPlan(SitePlan):
    def __init__(
        self,
        points: Floats,
        metric: Floats | None,
        taper: Callable[[int], Process] | None,  # for a dimension of space
        twice: bool,
    ) -> None:
        self.points, self._metric, self.taper, self.twice = points, metric, taper, twice and taper is not None
        self._sparsity: Sparsity | None = None

    @cached_property
    def untapered(self) -> SitePlan:
        return default_solver([len(self.points)]).plan(self.points, self._metric)

    def sparsity(self, process: Process) -> Sparsity:
        if self._sparsity is None or not self._sparsity.suits(process):
            self._sparsity = Sparsity(self.points, process, self.taper(process.dimension) if self.taper else None)
        return self._sparsity

    def at(self, covariance: Covariance, noise: Floats | None = None) -> "TaperedGaussian":
        assert isinstance(covariance, Process)
        return TaperedGaussian(self, covariance, np.zeros(len(self.points)) if noise is None else noise)


class TaperedGaussian(SiteGaussian):
    def __init__(self, plan: TaperedPlan, process: Process, noise: Floats) -> None:
        self._plan, self._process, self._noise, self._twice = plan, process, noise, plan.twice

    @cached_property
    def _matrix(self) -> TaperedMatrix:
        return TaperedMatrix(self._plan.sparsity(self._process), self._process, self._noise)

    @cached_property
    def _untapered(self) -> SiteGaussian:
        return self._plan.untapered.at(self._process, self._noise)

    @property
    def factor(self) -> Factor:  # type: ignore[override]
        return self._untapered.factor if self._twice else self._matrix

    def error_root(self, white: Floats) -> Floats:
        return self._untapered.error_root(white) if self._twice else white

    def sums(self, columns: Floats, detail: Detail) -> Sums:
        (sites, replicates, count), process = columns.shape, self._process
        matrix, flat = self._matrix, columns.reshape(sites, -1)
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

        traces = replicates * np.array([pattern.trace(matrix.inverse, derivative) for derivative in matrix.derivatives])
        if self._twice:
            gram_derivatives = [gram(flat, each) for each in self._weigh_by_slopes(matrix, flat)]
        else:
            solved = matrix.factor.whiten(whitened, transposed=True)
            gram_derivatives = [
                -gram(solved, pattern.multiply(derivative, solved)) for derivative in matrix.derivatives
            ]
        information = None
        if self._twice or detail == Detail.INFORMATION:
            products = np.array([[pattern.trace(a, b) for a in matrix.inverse_derivatives] for b in matrix.derivatives])
            information = -replicates * (products + products.T) / 4
        return Sums(log_det, value, traces, np.array(gram_derivatives), information)

    def meat(self, columns: Floats, with_scores: bool) -> Sums | None:
        if self._plan.taper is None:
            return None
        matrix, untapered, process = self._matrix, self._untapered.factor, self._process
        white = untapered.colour(self._weigh(matrix, columns.reshape(len(columns), -1)), transposed=True)
        root = self._untapered.error_root(white)
        root = root.reshape(len(root) * columns.shape[1], columns.shape[2])
        gram = root.T @ root
        if not process.free:
            return Sums(0.0, gram)

        # For weights u and v = C u, the Gram matrix v' C^-1 v is u' C u, with the derivative -u' dC u. That takes C as
        # the second solver has it, so carry the derivatives over to the better value.
        sums = self._untapered.sums(untapered.colour(white).reshape(columns.shape), Detail.GRADIENT)
        assert sums.gram_derivatives is not None
        stretch = _root(gram) @ np.linalg.inv(_root(sums.gram))
        scores = None
        if self._twice and with_scores:
            # Scores y' A y / 2 and y' B y / 2 have the covariance tr(A C B C) / 2, the mean of (A y)' C (B y) / 2.
            weighed = self._weigh_by_slopes(matrix, self._probes())
            whites = (untapered.colour(each, transposed=True) for each in weighed)
            roots = np.array([self._untapered.error_root(each).ravel() for each in whites])
            scores = columns.shape[1] * roots @ roots.T / (2 * _PROBES)
        return Sums(
            0.0, gram, np.zeros(len(sums.gram_derivatives)), -stretch @ sums.gram_derivatives @ stretch.T, scores
        )

    def kriging(self, columns: Floats, effect: str | None = None, for_draws: bool = False) -> Kriging:
        matrix, process, count = self._matrix, self._process, columns.shape[1]
        if self._twice and not for_draws:
            probes = self._probes()
            best = self._untapered.kriging(probes)
            columns = np.hstack([columns, probes])
        weights = matrix.solve(columns)

        def krige(targets: Floats) -> Kriged:
            [covariances] = matrix.sparsity.across(process.functions.first, targets)
            means = covariances @ weights
            if for_draws:
                return Kriged(means, np.zeros(len(targets)))
            if not self._twice:
                return Kriged(means, (process.variance_at(targets) - matrix.factor.inverse_forms(covariances)).clip(0))
            # Under C, a predictor's error variance is the best one's plus that of the gap between the two.
            best_means, least = best(targets)
            return Kriged(means[:, :count], least + np.mean(np.square(means[:, count:] - best_means), axis=1))

        return krige

    def _weigh(self, matrix: TaperedMatrix, columns: Floats) -> Floats:
        if self._twice:
            return matrix.pattern.multiply(matrix.inverse * matrix.sparsity.taper, columns)
        return matrix.solve(columns)

    def _weigh_by_slopes(self, matrix: TaperedMatrix, columns: Floats) -> Iterator[Floats]:
        return (
            matrix.pattern.multiply(derivative * matrix.sparsity.taper, columns)
            for derivative in matrix.inverse_derivatives
        )

    def _probes(self) -> Floats:
        """Simulated data. The nugget is drawn apart, because it would weaken Vecchia's long-range correlations."""
        field, noise = np.random.default_rng(0).standard_normal((2, len(self._plan.points), _PROBES))
        return (
            self._plan.untapered.at(self._process.without_noise).factor.colour(field) + self._process.noise**0.5 * noise
        )


def _root(gram: Floats) -> Floats:
    """Within one replicate the columns may be dependent, as the indicators of the other replicates are."""
    return np.linalg.cholesky(gram + np.diag(_RIDGE * gram.diagonal() + np.finfo(float).tiny))
