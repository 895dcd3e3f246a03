"""The Matérn family."""

import math
import numbers
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from kriglet.arrays import Floats
from kriglet.errors import InputError

# The look-up table is accurate to 1e-12 over this interval.
SMOOTHNESS_LIMITS = (0.1, 10.0)


def check_parameter(name: str, value: object, *, zero_allowed: bool = False) -> None:
    """A parameter is None, to be estimated, or a positive number."""
    if value is None:
        return
    if not isinstance(value, numbers.Real) or not math.isfinite(value) or value < 0 or not (value or zero_allowed):
        wanted = "zero or a positive number" if zero_allowed else "a positive number"
        raise InputError(f"{name} must be {wanted}, or left out to be estimated; got {value!r}.")


@dataclass(frozen=True)
class Matern:
    """The covariance `variance * 2^(1-nu) / Gamma(nu) * (h/range)^nu * K_nu(h/range)`, with nu the smoothness.

    A parameter given as a number is fixed, and one left out is estimated. With all three given, the
    object can be called on distances.

    >>> float(Matern(variance=2, range=10, smoothness=0.5)(10).round(4))  # 2 / e
    0.7358
    """

    variance: float | None = None
    range: float | None = None
    smoothness: float | None = None

    def __post_init__(self) -> None:
        for name, value in self.parameters.items():
            check_parameter(name, value)
        low, high = SMOOTHNESS_LIMITS
        if self.smoothness is not None and not low <= self.smoothness <= high:
            raise InputError(f"smoothness must lie between {low:g} and {high:g}; got {self.smoothness:g}.")

    @property
    def parameters(self) -> dict[str, float | None]:
        return {"variance": self.variance, "range": self.range, "smoothness": self.smoothness}

    def __call__(self, distance: ArrayLike) -> Floats:
        if self.variance is None or self.range is None or self.smoothness is None:
            missing = ", ".join(name for name, value in self.parameters.items() if value is None)
            raise InputError(f"This covariance cannot be evaluated until it is given its {missing}.")
        return self.variance * correlation(np.abs(np.asarray(distance, dtype=float)) / self.range, self.smoothness)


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
    for _ in range(12):  # Newton's method on the log correlation, whose slope is -K(nu - 1) / K(nu)
        slope = special.kv(smoothness - 1, ratio) / special.kv(smoothness, ratio)
        ratio += math.log(correlation(ratio, smoothness) / 0.05) / slope
    return range_ * ratio
