"""Simple kriging of weighted sums over a joint field's targets, from all known points at once."""

import warnings
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from kriglet.arrays import Floats
from kriglet.errors import KrigletWarning
from kriglet.linalg.conjugate_gradients import ConjugateGradients, dots
from kriglet.prediction.fields import JointField
from kriglet.solvers.vecchia.posterior import NoPosterior, Posterior

_TOLERANCE, _ROUNDING, _MOST_STEPS = 1e-3, 1e-12, 100


class SumKriging:
    """Given `values` with `noise` at the known points. `rough_solve` is near the inverse of their covariance."""

    def __init__(
        self, field: JointField, values: Floats, noise: Floats, rough_solve: Callable[[Floats], Floats]
    ) -> None:
        self._field, self._values, self._noise, self._rough_solve = field, values, noise, rough_solve
        self._posteriors = []
        if len(values) and noise.all() and (parts := field.sparse_parts()):
            weights, weighted = field.totals(np.column_stack([1 / noise, values / noise]), of_targets=False).T
            with suppress(NoPosterior):
                given = [(rows, Posterior(factor.whitening, weights[rows])) for rows, factor in parts]
                self._posteriors = [
                    (rows, posterior, posterior.mean(weighted[rows, None], _TOLERANCE)[:, 0])
                    for rows, posterior in given
                ]

    def __call__(self, weights: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of each column's sum."""
        if self._posteriors:
            with suppress(NoPosterior):
                return self._from_precision(weights)
        return self._from_covariance(weights)

    def _from_precision(self, weights: Floats) -> tuple[Floats, Floats]:
        totals, (mean, variance) = self._field.totals(weights, of_targets=True), np.zeros((2, weights.shape[1]))
        for rows, posterior, expected in self._posteriors:
            if (own := totals[rows]).any():
                mean += expected @ own
                variance += posterior.variance(own, _TOLERANCE)
        return mean, variance

    def _from_covariance(self, weights: Floats) -> tuple[Floats, Floats]:
        """w'Cw - c'V^-1 c is a small difference of large numbers, so V must come from the very same root as C and c."""
        with_known, with_targets = self._field.covariance_with_sums(weights)
        prior = dots(weights, with_targets)
        if not len(self._values):
            return np.zeros_like(prior), prior.clip(0)

        def multiply(columns: Floats) -> Floats:
            return self._field.covariance_with_known(columns) + self._noise[:, None] * columns

        def is_close() -> bool:
            return bool((search.left <= _TOLERANCE * (prior - search.found) + _ROUNDING * prior).all())

        search = ConjugateGradients(multiply, self._rough_solve, with_known)
        if search.run(is_close, _MOST_STEPS):
            return self._values @ (search.solution + search.correction), (prior - search.found - search.left).clip(0)
        message = f"Some standard errors of averages were still falling after {_MOST_STEPS} steps, and are too large."
        warnings.warn(message, KrigletWarning, stacklevel=7)
        return self._values @ search.solution, (prior - search.found).clip(0)
