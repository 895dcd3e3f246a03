"""The limit of the GLS coefficient under infill, from the smoothness of the fields (Bolin and Wallin 2024).

The truth is `response = effect * acting + error`, and the response is regressed on `covariate` with the error's
true covariance. A Matérn error of smoothness nu has the Sobolev space of order `alpha = nu + dimension / 2` as
its Cameron-Martin space. A Matérn path lies in that space only if its own smoothness exceeds alpha, so equality
falls on the rough side of every threshold here.
"""

import math
from dataclasses import dataclass
from typing import Literal

from scipy import special

from kriglet.arguments import check_choice, check_number
from kriglet.theory.arguments import check_dimension, check_smoothness

Kind = Literal["true value", "zero", "attenuated", "infinite", "random"]
Observed = Literal["points", "eigenbasis"]


@dataclass(frozen=True)
class Limit:
    """Where the estimate goes. `source` names the result that proves it, and is None for a conjecture.

    A random limit is normal. Its `mean` and `variance` depend on the covariate's own path, and are given for the
    typical one of `EigenbasisModel.matern`. Without a nugget, the mean approaches zero or infinity like
    `n ** rate`, up to a logarithm.
    """

    kind: Kind
    mean: float
    variance: float
    source: str | None
    rate: float | None = None

    @property
    def proved(self) -> bool:
        return self.source is not None

    def __str__(self) -> str:
        target = {
            "true value": f"the true effect, {self.mean:g}",
            "zero": "zero",
            "attenuated": f"{self.mean:g}, a share of the true effect",
            "infinite": "infinity" if self.mean > 0 else "minus infinity",
            "random": f"a normal variable with mean {self.mean:.4g} and variance {self.variance:.4g}",
        }[self.kind]
        speed = "" if self.rate is None else f", like n^{self.rate:.3g}" if self.rate else ", logarithmically"
        status = f"proved: Bolin and Wallin, {self.source}" if self.proved else "conjectured"
        return f"The estimate tends to {target}{speed} ({status})."


def infill_limit(
    *,
    covariate: float,
    acting: float,
    error: float,
    dimension: int = 2,
    effect: float = 1.0,
    nugget: bool = False,
    observations: Observed = "points",
) -> Limit:
    """The limit when `acting` is a fractional smoothing, or roughening, of the covariate.

    The first three arguments are Matérn smoothnesses; equal ones for `covariate` and `acting` mean a correct
    model. `nugget` says whether the response also has measurement noise.

    >>> print(infill_limit(covariate=1, acting=4, error=2))
    The estimate tends to zero, like n^-1.5 (proved: Bolin and Wallin, Theorem 1(ii), Corollaries 3 and 4).
    """
    check_dimension(dimension)
    check_smoothness(covariate=covariate, acting=acting, error=error)
    check_number("effect", effect)
    check_choice("observations", observations, Observed)
    if effect == 0:
        acting = covariate  # a model with no effect cannot have the wrong version of it
    alpha = error + dimension / 2
    # Of the estimate's mean N / D, D grows like n^(2 * roughness / dimension) and N like n^(divergence / dimension).
    roughness, divergence = _excess(alpha, covariate), _excess(2 * alpha, covariate + acting)
    mismatch = _excess(covariate, acting)

    def source(for_points: str | None) -> str | None:
        if observations == "eigenbasis":
            return None if nugget else "Proposition 1"
        return for_points

    def rate(exponent: float) -> float | None:
        return None if nugget else exponent / dimension

    if roughness >= 0 and mismatch == 0:
        return Limit("true value", effect, 0.0, source("Corollary 1(i)" if nugget else "Theorem 1(i), Corollary 4"))
    if roughness >= 0 and mismatch < 0:
        theorem = "Corollary 1(ii)" if nugget else "Theorem 1(ii), Corollaries 3 and 4"
        proof = source(theorem if _excess(acting, alpha) > 0 else None)
        return Limit("zero", 0.0, 0.0, proof, rate(max(mismatch, -2 * roughness)))
    variance = 0.0 if roughness >= 0 else 1 / _typical_product(covariate, alpha, dimension)
    if divergence >= 0:
        return Limit(
            "infinite", math.copysign(math.inf, effect), variance, source(None), rate(min(mismatch, divergence))
        )
    mean = effect * _typical_product((covariate + acting) / 2, alpha, dimension) * variance
    return Limit("random", mean, variance, source(_proof_of_random_limit(covariate, alpha, nugget)))


def perturbed_limit(
    *,
    acting: float,
    perturbation: float,
    error: float,
    dimension: int = 2,
    effect: float = 1.0,
    nugget: bool = False,
    ratio: float = 1.0,
) -> Limit:
    """The limit at points when the covariate is recorded as `acting` plus an independent perturbation.

    The first three arguments are Matérn smoothnesses. `ratio` is the perturbation's `variance / range^(2 nu)`
    over that of `acting`. It matters when they are equally smooth, and to the moments of a random limit.

    >>> print(perturbed_limit(acting=1, perturbation=1, error=2))
    The estimate tends to 0.5, a share of the true effect (conjectured).
    """
    check_dimension(dimension)
    check_smoothness(acting=acting, perturbation=perturbation, error=error)
    check_number("effect", effect)
    check_number("ratio", ratio, 0, strictly=True)
    alpha, roughest = error + dimension / 2, min(acting, perturbation)
    if effect == 0 and _excess(alpha, roughest) >= 0:
        return infill_limit(
            covariate=roughest, acting=roughest, error=error, dimension=dimension, effect=0, nugget=nugget
        )
    if _excess(roughest, alpha) > 0:
        signal, noise = (_typical_product(each, alpha, dimension) for each in (acting, perturbation))
        variance = 1 / (signal + ratio * noise)
        return Limit("random", effect * signal * variance, variance, _proof_of_random_limit(roughest, alpha, nugget))
    if _excess(acting, perturbation) == 0:
        return Limit("attenuated", effect / (1 + ratio), 0.0, None)
    # The rougher part decides. The proofs need the other one in the Cameron-Martin space, which Corollary 2 omits.
    proved = _excess(max(acting, perturbation), alpha) > 0
    if acting < perturbation:
        return Limit("true value", effect, 0.0, ("Corollary 1(i)" if nugget else "Theorem 1(i)") if proved else None)
    return Limit("zero", 0.0, 0.0, ("Corollary 1(ii)" if nugget else "Corollary 2") if proved else None)


def _excess(value: float, threshold: float) -> float:
    """Rounded, so that 0.1 + 0.2 is on the threshold 0.3."""
    return round(value - threshold, 12)


def _typical_product(smoothness: float, alpha: float, dimension: int) -> float:
    """The Cameron-Martin product of two versions of the typical path whose smoothnesses average `smoothness`."""
    return float(special.zeta(1 + 2 * (smoothness - alpha) / dimension))


def _proof_of_random_limit(covariate: float, alpha: float, nugget: bool) -> str | None:
    return "Theorem 1(iii)" if _excess(covariate, 2 * alpha) > 0 and not nugget else None
