"""Which Gaussian fields cannot be told apart on a bounded domain.

After Zhang (2004), and Bevilacqua, Faouzi, Furrer and Porcu (2019).
"""

import math
from dataclasses import dataclass, replace

from scipy import special

from kriglet.covariances.matern import Matern
from kriglet.covariances.wendland import Wendland
from kriglet.covariances.wendland_correlation import equivalence_mu
from kriglet.errors import InputError
from kriglet.theory.arguments import Covariance, check_dimension, given_parameters


@dataclass(frozen=True)
class Equivalence:
    """`equivalent` is False for orthogonal measures, and None where the theorems do not decide."""

    equivalent: bool | None
    reason: str

    def __bool__(self) -> bool:
        return bool(self.equivalent)

    def __str__(self) -> str:
        verdict = {True: "Equivalent", False: "Orthogonal", None: "Undecided"}[self.equivalent]
        return f"{verdict}: {self.reason}."


def microergodic(covariance: Covariance) -> float:
    """`variance / range^(2 smoothness)`, with the support in place of the range for a Wendland."""
    variance, length, smoothness = given_parameters(covariance)
    return variance / length ** (2 * smoothness)


def equivalence(first: Covariance, second: Covariance, dimension: int = 2) -> Equivalence:
    """Whether two fields of mean zero have equivalent measures on a bounded region.

    >>> print(equivalence(Matern(1, 1, 0.5), Matern(2, 2, 0.5)))
    Equivalent: the smoothness and the microergodic parameter agree.
    """
    check_infill_dimension(dimension)
    one, other = (given_parameters(each, dimension)[2] for each in (first, second))
    if not math.isclose(one, other):
        return Equivalence(False, f"the smoothness differs ({one:g} and {other:g})")
    ratio = _matern_microergodic(second) / _matern_microergodic(first)
    if not math.isclose(ratio, 1):
        return Equivalence(False, f"the second's microergodic parameter is {ratio:.10g} times the one that would match")
    if _spelled_out(first) == _spelled_out(second):
        return Equivalence(True, "the covariances are the same")
    if shortfall := _mu_shortfall(first, dimension) or _mu_shortfall(second, dimension):
        return Equivalence(None, shortfall)
    return Equivalence(True, "the smoothness and the microergodic parameter agree")


def equivalent_wendland(
    matern: Matern, *, mu: float | None = None, support: float | None = None, dimension: int = 2
) -> Wendland:
    """The Wendland equivalent to `matern` that has its variance, or else the given `support`.

    >>> round(equivalent_wendland(Matern(variance=1, range=2, smoothness=0.5), mu=3).support, 12)
    6.0
    """
    check_infill_dimension(dimension)
    variance, _, smoothness = given_parameters(matern)
    wendland = Wendland(variance, 1.0 if support is None else support, smoothness, mu)
    if shortfall := _mu_shortfall(wendland, dimension):
        raise InputError(f"No Wendland with this mu is known to be equivalent: {shortfall}.")
    excess = _matern_microergodic(wendland) / _matern_microergodic(matern)
    if support is None:
        return replace(wendland, support=excess ** (0.5 / smoothness))
    return replace(wendland, variance=variance / excess)


def check_infill_dimension(dimension: int) -> None:
    check_dimension(dimension)
    if dimension > 3:
        raise InputError(f"The theorems on equivalence hold in up to three dimensions; got {dimension}.")


def _matern_microergodic(covariance: Covariance) -> float:
    """That of the Matérn whose spectral density has the same tail."""
    if isinstance(covariance, Matern):
        return microergodic(covariance)
    kappa, mu = covariance.exponents
    return float(special.poch(mu, 2 * kappa + 1)) * microergodic(covariance)


def _spelled_out(covariance: Covariance) -> Covariance:
    return replace(covariance, mu=covariance.exponents[1]) if isinstance(covariance, Wendland) else covariance


def _mu_shortfall(covariance: Covariance, dimension: int) -> str | None:
    if isinstance(covariance, Matern):
        return None
    kappa, mu = covariance.exponents
    bound = equivalence_mu(kappa, dimension)
    if round(mu - bound, 12) > 0:
        return None
    return f"equivalence in dimension {dimension} is proved for mu above {bound:g}, and mu is {mu:g}"
