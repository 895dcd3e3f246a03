"""The sparse factor of Vecchia's approximation.

Noise spoils the approximation on dense sites: a few neighbours no longer screen off the rest. The same neighbours
still describe the noise-free field well, and adding the noise to that gives a much better covariance. It can be
multiplied with but not factorised, which is enough to judge and to correct the first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats, Integers
from kriglet.solvers.seam import Factor
from kriglet.solvers.vecchia.substitution import substitute

_MOST_ITERATIONS, _LEFT_OF_NOISE = 50, 1e-3


@dataclass(frozen=True)
class SparseFactor(Factor):
    whitening: sparse.csr_array
    order: Integers  # in which it is triangular
    noise: Floats
    make_noise_free: "Callable[[], SparseFactor] | None"  # None where the noise does no harm

    def whiten(self, columns: Floats) -> Floats:
        return self.whitening @ columns

    def colour(self, columns: Floats, transposed: bool = False) -> Floats:
        matrix, coloured = self.whitening, np.array(columns, dtype=float, order="C")
        substitute(matrix.indptr, matrix.indices, matrix.data, self.order, transposed, coloured)
        return coloured

    def solve(self, columns: Floats) -> Floats:
        return self.whitening.T @ self.whiten(columns)

    def inverse_diagonal(self) -> Floats:
        return np.bincount(self.whitening.indices, self.whitening.data**2, len(self.order)).astype(float)

    def true_root(self, white: Floats) -> Floats:
        if self.make_noise_free is None:
            return white
        weights = self.whitening.T @ white
        return np.vstack([self._noise_free.colour(weights, transposed=True), np.sqrt(self.noise)[:, None] * weights])

    def denoise(self, columns: Floats) -> Floats:
        """The field's mean at the sites given all of them, by conjugate gradients. Its error is as smooth as it is."""
        field, left = np.zeros(columns.shape), np.array(columns)
        direction, before = np.zeros(columns.shape), np.ones(columns.shape[1])
        for _ in range(_MOST_ITERATIONS):
            solved = self.solve(left)
            now = (solved * left).sum(axis=0).clip(1e-300)
            direction, before = solved + now / before * direction, now
            smooth = self._noise_free.colour(self._noise_free.colour(direction, transposed=True))
            image = smooth + self.noise[:, None] * direction
            step = now / (direction * image).sum(axis=0).clip(1e-300)
            field, left = field + step * smooth, left - step * image
            if np.square(left).sum(axis=0).max() < _LEFT_OF_NOISE * self.noise.sum():
                break
        return field

    @cached_property
    def _noise_free(self) -> "SparseFactor":
        return self if self.make_noise_free is None else self.make_noise_free()
