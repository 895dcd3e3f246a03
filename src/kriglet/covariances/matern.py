"""The Matérn family."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from kriglet.arrays import Floats
from kriglet.covariances import anisotropy, priors
from kriglet.covariances.covariance import Anisotropy, Family, microergodic
from kriglet.covariances.parameters import (
    LENGTH_AT_BOUNDS,
    NUGGET,
    SMOOTHNESS_AT_BOUNDS,
    VARIANCE,
    Given,
    Kind,
    Parameter,
    Penalty,
)
from kriglet.covariances.search import Scales, Search, StrictSearch
from kriglet.errors import InputError

# The look-up table is accurate to 1e-12 over this interval.
SMOOTHNESS_LIMITS = (0.1, 10.0)


def _range_prior(parameter: Parameter, scales: Scales, given: Given) -> Penalty:
    """On the distance at which the correlation is about 0.13, whatever the smoothness."""
    stretches = [each for each in given if each.kind in anisotropy.STRETCHES]
    kinds = [each.kind for each in stretches]

    def penalty(range_: float, smoothness: float, variance: float, noise: float, *factors: float) -> float:
        reach, share = range_ * math.sqrt(8 * smoothness), 1.0 if parameter.effect else variance / (variance + noise)
        if factors and scales.scatter is not None:  # the range then applies to the stretched sites
            reach /= anisotropy.stretched_spread(scales.scatter, dict(zip(kinds, factors, strict=True)))
        return priors.of_reach(reach, scales.spacing, scales.diameter, share)

    own = (parameter._replace(kind=kind) for kind in (RANGE, SMOOTHNESS, VARIANCE))
    return Penalty((*own, NUGGET.of(effect=parameter.effect), *stretches), penalty)


SMOOTHNESS = Kind(
    "smoothness",
    lambda *_: StrictSearch(*SMOOTHNESS_LIMITS, 0.6),
    lambda *_: 1.0,
    at_bounds=SMOOTHNESS_AT_BOUNDS,
    prior=lambda smoothness, *_: Penalty((smoothness,), priors.of_smoothness),
)
RANGE = Kind(
    "range",
    lambda scales, _: Search(scales.spacing / 100, 10 * scales.extent, 1.0),
    lambda scales, siblings, guess: guess.length / math.sqrt(siblings[SMOOTHNESS] or 1.0),
    at_bounds=LENGTH_AT_BOUNDS,
    prior=_range_prior,
)


@dataclass(frozen=True, repr=False)
class Matern(Family):
    """The covariance `variance * 2^(1-nu) / Gamma(nu) * (h/range)^nu * K_nu(h/range)`, with nu the smoothness.

    A parameter given as a number is fixed, and one left out is estimated. With all three given, the
    object can be called on distances.

    Args:
        anisotropic: True to estimate how the range varies with direction, or a known `Anisotropy`.
        time_range: The range in time, for a fit with `time=`.
        variance_by: Columns on which the logarithm of the variance depends linearly.
        range_by: The same for the range.

    >>> float(Matern(variance=2, range=10, smoothness=0.5)(10).round(4))  # 2 / e
    0.7358
    """

    TITLE = "Matérn"
    KINDS: ClassVar = {"variance": VARIANCE, "range": RANGE, "smoothness": SMOOTHNESS}

    variance: float | None = None
    range: float | None = None
    smoothness: float | None = None
    anisotropic: bool | Anisotropy = False

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = SMOOTHNESS_LIMITS
        if self.smoothness is not None and not low <= self.smoothness <= high:
            raise InputError(f"smoothness must lie between {low:g} and {high:g}; got {self.smoothness:g}.")

    @classmethod
    def implied(cls, values: Mapping[Kind, float]) -> dict[str, float]:
        shape = values[RANGE], values[SMOOTHNESS]
        return {"practical_range": practical_range(*shape), "microergodic": microergodic(values[VARIANCE], *shape)}

    def at(self, distances: Floats) -> Floats:
        assert self.variance and self.range and self.smoothness
        return self.variance * correlation(distances / self.range, self.smoothness)


def correlation(scaled_distance: ArrayLike, smoothness: float) -> Floats:
    ratio = np.minimum(scaled_distance, 1e4)
    with np.errstate(invalid="ignore", over="ignore"):
        bessel = special.kv(smoothness, ratio)
        value = 2 ** (1 - smoothness) / special.gamma(smoothness) * ratio**smoothness * bessel
    # The Bessel function overflows only where the correlation is 1 to rounding.
    return np.where(np.isnan(ratio) | np.isfinite(bessel), value, 1.0)[()]


def practical_range(range_: float, smoothness: float) -> float:
    """The distance at which the correlation has fallen to 0.05."""
    ratio = 2 * math.sqrt(2 * smoothness)
    for _ in range(7):  # Newton's method on the log correlation, whose derivative is -K(nu - 1) / K(nu)
        derivative = special.kv(smoothness - 1, ratio) / special.kv(smoothness, ratio)
        ratio += math.log(correlation(ratio, smoothness) / 0.05) / derivative
    return range_ * ratio
