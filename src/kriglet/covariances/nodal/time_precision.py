"""The precision T of the correlation exp(-|lag| / time_range), at any times: an autoregression of order one.

With rho_k the correlation of time k with the one before, x_k = rho_k x_(k-1) + sqrt(1 - rho_k^2) e_k for white noise e.
Solving for the noise gives e = B x with a bidiagonal B, and so T = B'B. As the time range grows, rho tends to 1 and
this becomes a random walk. Working through B, and never with 1 - rho^2 as a difference, keeps the digits there.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats


def renewed_share(lags: Floats) -> Floats:
    """1 - rho^2: the share of the variance that is new after these lags, which are in units of the time range."""
    return -np.expm1(-2 * lags)


@dataclass(frozen=True, eq=False)
class TimePrecision:
    """Its columns have the shape (..., times, count). Derivatives are in the logarithm of the time range."""

    lags: Floats  # from the time before, in units of the time range; infinite where an independent series begins

    @cached_property
    def root(self) -> sparse.csr_array:
        """B."""
        return _bidiagonal(1 / self._deviations, -self._correlations / self._deviations)

    @cached_property
    def root_derivative(self) -> sparse.csr_array:
        slopes = self._correlation_derivatives / self._deviations**3
        return _bidiagonal(self._correlations * slopes, -slopes)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        return sparse.csr_array(self.root.T @ self.root)

    @cached_property
    def derivative(self) -> sparse.csr_array:
        half = self.root.T @ self.root_derivative
        return sparse.csr_array(half + half.T)

    @property
    def log_det(self) -> float:
        return -2 * float(np.log(self._deviations).sum())

    @property
    def log_det_derivative(self) -> float:
        return 2 * float(self._correlations @ (self._correlation_derivatives / self._deviations**2))

    @property
    def condition(self) -> float:
        """About the condition number."""
        return float(np.square((1 + self._correlations) / self._deviations).max())

    def times(self, columns: Floats, of_derivative: bool = False) -> Floats:
        """T columns, or the derivative of T times the columns."""
        if not of_derivative and not self._correlations.any():
            return columns
        by_time = np.moveaxis(columns, -2, 0)
        flat = by_time.reshape(len(self.lags), -1)
        noise = self.root @ flat
        if of_derivative:
            product = self.root_derivative.T @ noise + self.root.T @ (self.root_derivative @ flat)
        else:
            product = self.root.T @ noise
        return np.moveaxis(product.reshape(by_time.shape), 0, -2)

    def colour(self, columns: Floats) -> Floats:
        """B^-1 columns, which gives white noise the correlation in time."""
        if not self._correlations.any():
            return columns
        values = columns * self._deviations[:, None]
        for k in np.flatnonzero(self._correlations):
            values[..., k, :] += self._correlations[k] * values[..., k - 1, :]
        return values

    def solve(self, columns: Floats) -> Floats:
        if not self._correlations.any():
            return columns
        values = columns.copy()
        for k in np.flatnonzero(self._correlations)[::-1]:
            values[..., k - 1, :] += self._correlations[k] * values[..., k, :]
        return self.colour(values * self._deviations[:, None])

    @cached_property
    def _correlations(self) -> Floats:
        return np.exp(-self.lags)

    @cached_property
    def _correlation_derivatives(self) -> Floats:
        return np.where(self._correlations > 0, self.lags, 0) * self._correlations

    @cached_property
    def _deviations(self) -> Floats:
        return np.sqrt(renewed_share(self.lags))


def _bidiagonal(diagonal: Floats, before: Floats) -> sparse.csr_array:
    matrix = sparse.diags_array([diagonal, before[1:]], offsets=[0, -1], shape=(len(diagonal),) * 2, format="csr")
    matrix.eliminate_zeros()
    return matrix
