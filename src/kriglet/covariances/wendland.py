"""The generalized Wendland family."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kriglet.arrays import Floats
from kriglet.covariances.covariance import check_parameter
from kriglet.covariances.wendland_correlation import correlation, default_mu, least_valid_mu
from kriglet.errors import InputError

SMOOTHNESS_LIMITS = (0.5, 10.0)


@dataclass(frozen=True)
class Wendland:
    """The covariance `variance * W(h / support)`, which is zero from the support on.

    `smoothness` is `kappa + 1/2`, and means what it does for `Matern`. A larger `mu` makes W fall sooner; left
    out, it is `smoothness + 3.5`, which makes the field equivalent to a Matérn one in up to three dimensions.
    Any other parameter left out is estimated. With those three given, the object can be called on distances.

    >>> float(Wendland(variance=1, support=2, smoothness=1.5, mu=3)(1).round(4))  # (1 - r)^4 (1 + 4 r) at r = 1/2
    0.1875
    """

    variance: float | None = None
    support: float | None = None
    smoothness: float | None = None
    mu: float | None = None

    def __post_init__(self) -> None:
        for name, value in self.parameters.items():
            check_parameter(name, value)
        low, high = SMOOTHNESS_LIMITS
        if self.smoothness is not None and not low <= self.smoothness <= high:
            raise InputError(f"A Wendland's smoothness must lie between {low:g} and {high:g}; got {self.smoothness:g}.")
        self.check_dimension(1)

    @property
    def parameters(self) -> dict[str, float | None]:
        return {"variance": self.variance, "support": self.support, "smoothness": self.smoothness, "mu": self.mu}

    @property
    def exponents(self) -> tuple[float, float]:
        """Kappa and mu, the latter at its default if it was left out."""
        if self.smoothness is None:
            raise InputError("This covariance cannot be evaluated until it is given its smoothness.")
        kappa = self.smoothness - 0.5
        return kappa, default_mu(kappa) if self.mu is None else self.mu

    def check_dimension(self, dimension: int) -> None:
        """Refuse a mu with which this is no covariance in so many dimensions, whatever is left to be estimated."""
        smoothness = self.smoothness or SMOOTHNESS_LIMITS[0]
        kappa = smoothness - 0.5
        mu, least = self.mu or default_mu(kappa), least_valid_mu(kappa, dimension)
        if round(mu - least, 12) < 0:
            raise InputError(
                f"A Wendland of smoothness {smoothness:g} needs mu of at least {least:g} to be a covariance "
                f"in dimension {dimension}; got {mu:g}."
            )

    def __call__(self, distance: ArrayLike) -> Floats:
        if self.variance is None or self.support is None or self.smoothness is None:
            missing = ", ".join(name for name, value in self.parameters.items() if value is None and name != "mu")
            raise InputError(f"This covariance cannot be evaluated until it is given its {missing}.")
        r = np.minimum(np.abs(np.asarray(distance, dtype=float)) / self.support, 1)
        kappa, mu = self.exponents
        return self.variance * correlation(r * r, (1 - r) * (1 + r), kappa=kappa, mu=mu).value
