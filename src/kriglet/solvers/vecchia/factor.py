"""The sparse factor of Vecchia's approximation.

Noise spoils the approximation on dense sites: a few neighbours no longer screen off the rest. The same neighbours
still describe the noise-free field well, and adding the noise to that gives a much better covariance. It can be
multiplied with but not factorised, which is enough to judge and to correct the first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kriglet.arrays import Floats
from kriglet.linalg.conjugate_gradients import ConjugateGradients, dots
from kriglet.solvers.interface import Factor
from kriglet.solvers.vecchia.matrix import ShardedMatrix

_MOST_ITERATIONS, _LEFT_OF_NOISE = 50, 1e-3


@dataclass(frozen=True)
class NoisyField:
    """The better covariance: Vecchia's for the field alone, plus the noise."""

    noise: Floats
    make_whitening: Callable[[], ShardedMatrix]

    @cached_property
    def whitening(self) -> ShardedMatrix:
        """That of the field alone."""
        return self.make_whitening()

    def roots(self, weights: Floats) -> tuple[Floats, Floats]:
        """Two sets of columns, whose Gram matrices add up to the covariance of the weighted sums of the data."""
        return self.whitening.solve(weights, transposed=True), np.sqrt(self.noise)[:, None] * weights


@dataclass(frozen=True)
class VecchiaFactor(Factor):
    whitening: ShardedMatrix
    noise: Floats
    field: NoisyField | None  # None where the noise does no harm

    def whiten(self, columns: Floats) -> Floats:
        return self.whitening.times(columns)

    def colour(self, columns: Floats, transposed: bool = False) -> Floats:
        return self.whitening.solve(columns, transposed)

    def solve(self, columns: Floats) -> Floats:
        return self.whitening.times(self.whiten(columns), transposed=True)

    def inverse_diagonal(self) -> Floats:
        return self.whitening.column_squares()

    def true_root(self, white: Floats) -> Floats:
        if self.field is None:
            return white
        return np.vstack(self.field.roots(self.whitening.times(white, transposed=True)))

    def denoise(self, columns: Floats) -> Floats:
        """The field's mean at the sites given all of them, by conjugate gradients. Its error is as smooth as it is."""
        noise_free = self.whitening if self.field is None else self.field.whitening

        def multiply(some: Floats) -> Floats:
            return noise_free.solve(noise_free.solve(some, transposed=True)) + self.noise[:, None] * some

        search, enough = ConjugateGradients(multiply, self.solve, columns), _LEFT_OF_NOISE * self.noise.sum()
        search.run(lambda: dots(search.residual, search.residual).max() < enough, _MOST_ITERATIONS)
        return columns - search.residual - self.noise[:, None] * search.solution
