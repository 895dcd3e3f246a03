"""The generalized Wendland family."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import ClassVar

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.covariance import Anisotropy, Family, microergodic
from kriglet.covariances.parameters import LENGTH_AT_BOUNDS, SMOOTHNESS_AT_BOUNDS, TIME_RANGE, VARIANCE, Kind
from kriglet.covariances.search import Search, StrictSearch
from kriglet.covariances.tables import table
from kriglet.covariances.wendland_correlation import correlation, default_mu, least_valid_mu
from kriglet.errors import InputError

SMOOTHNESS_LIMITS = (0.5, 10.0)
_SUPPORT_PER_RANGE = 5.0  # about that of a Wendland and a Matérn that look alike

SUPPORT = Kind(
    "support",
    lambda scales, _: Search(scales.spacing / 10, 10 * _SUPPORT_PER_RANGE * scales.extent, 1.0),
    lambda scales, _, guess: _SUPPORT_PER_RANGE * guess.length,
    at_bounds=LENGTH_AT_BOUNDS,
)
# A mu is never estimated: it is given, or it follows the smoothness.
MU = Kind("mu", lambda *_: Search(1.0, np.inf, 1.0), lambda *_: default_mu(0.5))
SMOOTHNESS = Kind(
    "wendland_smoothness",
    lambda scales, siblings: StrictSearch(
        *smoothness_limits(siblings.get(MU), scales.dimension + (TIME_RANGE in siblings)), 0.6
    ),
    lambda *_: 1.0,
    name="smoothness",
    at_bounds=SMOOTHNESS_AT_BOUNDS,
)


@dataclass(frozen=True, repr=False)
class Wendland(Family):
    """The covariance `variance * W(h / support)`, which is zero from the support on.

    `smoothness` is `kappa + 1/2`, and means what it does for `Matern`. A larger `mu` makes W fall sooner; left
    out, it is `smoothness + 3.5`, which makes the field equivalent to a Matérn one in up to three dimensions.
    Any other parameter left out is estimated. With those three given, the object can be called on distances.

    Args:
        anisotropic: True to estimate how the support varies with direction, or a known `Anisotropy`.
        time_range: The support in time, for a fit with `time=`.
        variance_by: Columns on which the logarithm of the variance depends linearly.

    >>> float(Wendland(variance=1, support=2, smoothness=1.5, mu=3)(1).round(4))  # (1 - r)^4 (1 + 4 r) at r = 1/2
    0.1875
    """

    TITLE = "Wendland"
    KINDS: ClassVar = {"variance": VARIANCE, "support": SUPPORT, "smoothness": SMOOTHNESS, "mu": MU}

    variance: float | None = None
    support: float | None = None
    smoothness: float | None = None
    mu: float | None = None
    anisotropic: bool | Anisotropy = False

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = SMOOTHNESS_LIMITS
        if self.smoothness is not None and not low <= self.smoothness <= high:
            raise InputError(f"A Wendland's smoothness must lie between {low:g} and {high:g}; got {self.smoothness:g}.")
        self.check_dimension(1)

    @property
    def own_parameters(self) -> dict[Kind, float | None]:
        """A mu that is left out is no parameter: it follows the smoothness."""
        return {kind: value for kind, value in super().own_parameters.items() if kind is not MU or value}

    @classmethod
    def implied(cls, values: Mapping[Kind, float]) -> dict[str, float]:
        support, smoothness = values[SUPPORT], values[SMOOTHNESS]
        return {
            "practical_range": support * practical_share(smoothness, values.get(MU)),
            "microergodic": microergodic(values[VARIANCE], support, smoothness),
        }

    @property
    def exponents(self) -> tuple[float, float]:
        """Kappa and mu, the latter at its default if it was left out."""
        if self.smoothness is None:
            raise InputError("This covariance cannot be evaluated until it is given its smoothness.")
        kappa = self.smoothness - 0.5
        return kappa, default_mu(kappa) if self.mu is None else self.mu

    def check_dimension(self, dimension: float) -> None:
        if dimension == np.inf:
            raise InputError("range_by is valid only with Matérn components. With a Wendland, use variance_by alone.")
        smoothness = self.smoothness or SMOOTHNESS_LIMITS[0]
        kappa = smoothness - 0.5
        mu, least = self.mu or default_mu(kappa), least_valid_mu(kappa, dimension)
        if round(mu - least, 12) < 0:
            raise InputError(
                f"A Wendland of smoothness {smoothness:g} needs mu of at least {least:g} to be a covariance "
                f"in dimension {dimension}; got {mu:g}."
            )
        if self.smoothness is None and round(mu - least, 12) == 0:
            raise InputError(f"With mu = {mu:g} in dimension {dimension}, the smoothness can only be 0.5. Fix it.")

    def at(self, distances: Floats) -> Floats:
        assert self.variance and self.support
        r, (kappa, mu) = np.minimum(distances / self.support, 1), self.exponents
        return self.variance * correlation(r * r, (1 - r) * (1 + r), kappa=kappa, mu=mu).value

    def tables(self) -> dict[str, Floats]:
        """Folded tables of the covariance ("variance") and of its derivatives in log range and log smoothness."""
        assert self.variance and self.smoothness
        kappa, mu = self.exponents
        found = correlation(*table.folded_nodes(), kappa=kappa, mu=mu)
        by_smoothness = self.smoothness * (found.by_kappa + (self.mu is None) * found.by_mu)
        values = self.variance * np.array([found.value, found.by_log_support, by_smoothness])
        tables = table.assemble(table.interpolate(values), at_zero=np.array([self.variance, 0, 0]))
        return dict(zip(("variance", "range", "smoothness"), tables, strict=True))


def smoothness_limits(mu: float | None, dimension: int) -> tuple[float, float]:
    """Within these, a Wendland with this mu is a covariance."""
    low, high = SMOOTHNESS_LIMITS
    return low, high if mu is None else min(high, low + mu - least_valid_mu(0, dimension))


@lru_cache(maxsize=32)
def practical_share(smoothness: float, mu: float | None) -> float:
    """The share of the support at which the correlation has fallen to 0.05."""
    from scipy import optimize

    kappa = smoothness - 0.5
    at = partial(correlation, kappa=kappa, mu=mu or default_mu(kappa))
    return optimize.brentq(lambda r: at(r * r, 1 - r * r).value - 0.05, 0, 1, xtol=1e-15)
