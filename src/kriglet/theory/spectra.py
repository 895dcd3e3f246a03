"""Spectral densities, and Stein's condition on their tails."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from kriglet.arguments import check_number
from kriglet.arrays import Floats
from kriglet.covariances.covariance import Sum
from kriglet.covariances.wendland import Wendland
from kriglet.covariances.wendland_correlation import least_valid_mu
from kriglet.errors import InputError
from kriglet.theory.arguments import Covariance, check_dimension, given_parameters, vector

Density = Callable[[Floats], Floats]

_OCTAVES, _SAMPLES_PER_OCTAVE = 8, 48
_TAIL_STARTS = 100  # times the frequency at which a density bends
_WIDEST_BAND = 10  # the most that a density may stray from a power law, as a ratio
_ROUNDING = 1e-12
_CLEAR_DECAY = -0.1  # sampling an oscillating tail leaves the growth uncertain by about half this


def spectral_density(covariance: Covariance | Sum, frequency: ArrayLike, dimension: int = 2) -> Floats:
    """The f for which the covariance at lag h is the integral of `exp(i w.h) f(|w|)` over all angular frequencies w.

    >>> from kriglet import Matern
    >>> float(spectral_density(Matern(variance=1, range=0.2, smoothness=1.5), 5).round(8))
    0.00337619
    """
    variance, length, smoothness = given_parameters(covariance, dimension)
    scaled = length * vector("frequency", np.ravel(frequency)).reshape(np.shape(frequency))
    level = variance * length**dimension * special.poch(smoothness, dimension / 2) / np.pi ** (dimension / 2)
    if not isinstance(covariance, Wendland):
        return level * (1 + scaled**2) ** -(smoothness + dimension / 2)

    import mpmath  # the series cancels badly, and SciPy does not have it

    kappa, mu = covariance.exponents
    order = least_valid_mu(kappa, dimension)
    with mpmath.workdps(20):
        first = mpmath.mpf(order) + mpmath.mpf(mu) / 2
        series = [float(mpmath.hyp1f2(order, first, first + 0.5, -(mpmath.mpf(z) ** 2) / 4)) for z in scaled.flat]
    return level / special.poch(2 * kappa + mu + 1, dimension) * np.reshape(series, scaled.shape)


@dataclass(frozen=True)
class SteinCondition:
    """What two spectral densities do over eight octaves of their tails."""

    power_law: bool  # whether the first stays within a band around frequency^-exponent
    exponent: float
    growth: float  # each octave adds 2^growth times as much as the last to the integral of z^(d-1) (f2 / f1 - 1)^2

    @property
    def holds(self) -> bool:
        return self.power_law and self.growth < _CLEAR_DECAY


def stein_condition(
    first: Covariance | Density, second: Covariance | Density, dimension: int = 2, *, start: float | None = None
) -> SteinCondition:
    """Numerical evidence on Stein's (2004) sufficient condition for two Gaussian measures to be equivalent.

    Each model is a covariance, or its spectral density as a function of frequency. `start` is a frequency well into
    both tails; covariances supply their own.
    """
    check_dimension(dimension)
    if start is None:
        bends = [_bend(each, dimension) for each in (first, second) if isinstance(each, Covariance | Sum)]
        if not bends:
            raise InputError("With two spectral densities, give start, a frequency well into both tails.")
        start = _TAIL_STARTS * max(bends)
    check_number("start", start, 0, strictly=True)
    octaves = np.arange(_OCTAVES * _SAMPLES_PER_OCTAVE) / _SAMPLES_PER_OCTAVE
    frequency = start * 2**octaves
    reference, other = (_sampled(each, frequency, dimension) for each in (first, second))
    if reference.min() <= 0:
        return SteinCondition(False, math.nan, math.nan)

    slope = float(np.polyfit(octaves, np.log2(reference), 1)[0])
    power_law = bool(slope < 0 and np.ptp(np.log2(reference) - slope * octaves) < np.log2(_WIDEST_BAND))
    gaps = (other / reference - 1).reshape(_OCTAVES, -1)
    if np.abs(gaps[-1]).max() < _ROUNDING:
        return SteinCondition(power_law, -slope, -math.inf)
    log_squares = np.log2(np.mean(gaps**2, axis=1) + _ROUNDING**2)
    return SteinCondition(power_law, -slope, dimension + float(np.polyfit(np.arange(_OCTAVES), log_squares, 1)[0]))


def _bend(covariance: Covariance | Sum, dimension: int) -> float:
    _, length, smoothness = given_parameters(covariance, dimension)
    return (covariance.exponents[1] + 2 * smoothness if isinstance(covariance, Wendland) else 1) / length


def _sampled(model: Covariance | Density, frequency: Floats, dimension: int) -> Floats:
    if not callable(model):
        raise InputError(f"A Matern, a Wendland or a spectral density is needed; got {model!r}.")
    density = partial(spectral_density, model, dimension=dimension) if isinstance(model, Covariance | Sum) else model
    return vector("A spectral density", density(frequency), len(frequency))
