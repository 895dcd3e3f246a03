"""The generalized Wendland correlation (Gneiting 2002; Bevilacqua, Faouzi, Furrer and Porcu 2019).

Substituting u = r + (1 - r) t in the integral of (u^2 - r^2)^kappa (1 - u)^(mu - 1) from r to 1 gives

    W(r) = (1 - r)^(kappa + mu) G(r),    G(r) = E (1 - r + 2 r / t)^kappa,    t ~ Beta(2 kappa + 1, mu).

The first factor holds all that happens at the end of the support. G is a mean of positive terms, and its logarithm
is smooth in log r, so it is found by quadrature on a fixed grid and interpolated.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from kriglet.arrays import Floats
from kriglet.runtime.compilation import compiled

_PIECES = 16  # equal in r^(1/16), which acts like log r; on the first, which holds r = 0, G is 1 to rounding
_TERMS = 20
_NODES = chebyshev.chebpts1(_TERMS)
_VALUES_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _TERMS - 1))
_GRID = (((_NODES + 1) / 2 + np.arange(_PIECES)[:, None]).ravel() / _PIECES) ** _PIECES
_NEGLIGIBLE = 38.0  # minus the logarithm of a share that is lost in rounding


class Correlation(NamedTuple):
    """W and its partial derivatives."""

    value: Floats
    by_log_support: Floats
    by_kappa: Floats
    by_mu: Floats


def least_valid_mu(kappa: float, dimension: float) -> float:
    """W is positive definite if and only if mu is at least this."""
    return (dimension + 1) / 2 + kappa


def equivalence_mu(kappa: float, dimension: int) -> float:
    """With mu above this, the Gaussian measure is equivalent to that of a Matérn field."""
    return least_valid_mu(kappa, dimension) + dimension / 2


def default_mu(kappa: float) -> float:
    """Enough for equivalence in up to three dimensions, and little more: a larger mu needs a wider support."""
    return equivalence_mu(kappa, 3) + 0.5


def correlation(squared: ArrayLike, complement: ArrayLike, *, kappa: float, mu: float) -> Correlation:
    """At r = distance / support, given as both r^2 and 1 - r^2 so that neither end loses digits. Zero from r = 1."""
    squared, complement = np.broadcast_arrays(np.asarray(squared, dtype=float), np.asarray(complement, dtype=float))
    result = np.zeros((len(Correlation._fields), *squared.shape))
    inside = ~(complement <= 0)  # a missing distance stays missing
    r = np.sqrt(squared[inside])
    gap = complement[inside] / (1 + r)
    log_gap = np.where(r < 0.5, np.log1p(-np.minimum(r, 0.5)), np.log(gap))

    position = _PIECES * np.fmin(r, 1) ** (1 / _PIECES)
    log_mean, by_log_r, by_kappa, by_mu = _interpolate(_log_mean_coefficients(kappa, mu), position).T * (r > 0)
    value = np.exp((kappa + mu) * log_gap + log_mean)
    result[:, inside] = (
        value,
        value / gap * (kappa + mu) * r - value * by_log_r,
        value * (log_gap + by_kappa),
        value * (log_gap + by_mu),
    )
    return Correlation(*result)


def _beta_rule(kappa: float, mu: float) -> tuple[Floats, Floats, Floats]:
    """Weights, log t and log(1 - t) of the trapezoid rule in logit t, whose error falls geometrically."""
    shape = 2 * kappa + 1
    step = 2 * np.pi / (28 + 5 * np.sqrt(shape))  # resolves the density's Fourier transform down to rounding
    logit = step * np.arange(-(_NEGLIGIBLE + np.log(mu)) // step, _NEGLIGIBLE // step)
    log_t, log_rest = -np.logaddexp(0, -logit), -np.logaddexp(0, logit)
    at_zero = shape * log_t + mu * log_rest
    at_one = at_zero - kappa * log_t  # the integrand's weight moves between these two as r grows
    kept = (at_zero > at_zero.max() - _NEGLIGIBLE) | (at_one > at_one.max() - _NEGLIGIBLE)
    weights = np.exp(at_zero[kept] - at_zero.max())
    return weights / weights.sum(), log_t[kept], log_rest[kept]


def _log_mean_coefficients(kappa: float, mu: float) -> Floats:
    """Chebyshev series, as (pieces, terms, 4), of log G and its derivatives in log r, kappa and mu."""
    weights, log_t, log_rest = _beta_rule(kappa, mu)
    rise = np.outer(_GRID, 2 * np.exp(-log_t) - 1)
    log_base = np.log1p(rise)
    excess = np.expm1(kappa * log_base)  # over 1, which keeps its digits where r is small
    power, mean_excess = excess + 1, excess @ weights
    derivatives = (
        kappa * (power * rise / (1 + rise)) @ weights,
        (power * log_base) @ weights + 2 * (excess @ (weights * (log_t - weights @ log_t))),
        excess @ (weights * (log_rest - weights @ log_rest)),
    )
    values = np.column_stack([np.log1p(mean_excess), *(derivatives / (1 + mean_excess))])
    return _VALUES_TO_COEFFICIENTS @ values.reshape(_PIECES, _TERMS, -1)


@compiled
def _interpolate(coefficients: Floats, positions: Floats) -> Floats:
    result = np.zeros((len(positions), 4))
    for index, position in enumerate(positions):
        piece = min(int(position), _PIECES - 1)
        x = 2 * (position - piece) - 1
        previous, polynomial = x, 1.0
        for term in range(_TERMS):
            for function in range(4):
                result[index, function] += coefficients[piece, term, function] * polynomial
            previous, polynomial = polynomial, 2 * x * polynomial - previous
    return result
