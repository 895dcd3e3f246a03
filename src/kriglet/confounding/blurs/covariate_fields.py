"""The Matérn field of each covariate, by which it is kriged. Covariates that vary alike share one covariance."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.matern import RANGE, Matern
from kriglet.covariances.parameters import NUGGET
from kriglet.covariances.process import JITTER, Process
from kriglet.covariances.structure import parameters_of
from kriglet.inference.gls import LEAST_SPATIAL_GAIN, Estimate, estimate_with_gain, field_of, misfits_all_rows
from kriglet.inference.likelihood import Likelihood, Regression, likelihood
from kriglet.inference.objective import objective_of
from kriglet.linalg.equilibration import unit_diagonal_scales
from kriglet.model.effects import Setting
from kriglet.solvers.interface import Detail, Plan, Sums

FEWEST_SITES = 30
_QUICK_SITES = 10_000  # on so few, sharing would spare no time worth having
# Another covariate's covariance will do if one's own would gain no more log-likelihood for each row than this, which
# is 0.2% of the kriging variance. The range hardly shows in that, yet it decides how gaps are filled.
_TOLERATED_LOSS, _TOLERATED_RANGE_RATIO = 1e-3, 1.5


@dataclass(frozen=True)
class CovariateField:
    """The covariate is `mean + scale * process`."""

    mean: float
    process: Process
    evidence: float  # of spatial structure: the gain in log-likelihood over independent values
    scale: float = 1.0

    @classmethod
    def fit(cls, plan: Plan, values: Floats, dimension: int) -> "CovariateField":
        return fit_fields(plan, [values], dimension)[0]


def fit_fields(
    plan: Plan, covariates: Sequence[Floats], dimension: int, advance: Callable[[float], object] = float
) -> list[CovariateField]:
    """Covariates that share a covariance get the very same `process`, so that they can be kriged together."""
    regressions = [Regression.of(np.ones((len(values), 1)), values) for values in covariates]
    sharing = _Sharing(plan, regressions) if plan.sampling.most_sites > _QUICK_SITES else None
    # The order goes by roughness, so that the order of the formula's terms cannot matter.
    roughness = [np.diff(each.columns[plan.sampling.order, 1]).var() / each.residual_variance for each in regressions]
    waiting, fields = np.argsort(roughness).tolist(), dict[int, CovariateField]()
    while waiting:
        first = waiting.pop(len(waiting) // 2)
        fitted = estimate_with_gain(plan, regressions[first], parameters_of(Matern(), None))
        process = replace(field_of(plan, fitted.setting), dimension=dimension, free=(), jitter=JITTER)
        fields[first] = CovariateField(float(fitted.coefficients[0]), process, fitted.spatial_gain)
        alike = sharing.fits(fitted, waiting) if sharing and waiting else {}
        for k, (found, gain) in alike.items():
            mean = float(found.coefficients[0] / regressions[k].triangle[0, 0])
            fields[k] = CovariateField(mean, process, gain, math.sqrt(found.scale))
            waiting.remove(k)
        advance(1 + len(alike))
    return [fields[k] for k in range(len(covariates))]


class _Sharing:
    """Tries one covariance on many covariates, with one factorisation."""

    def __init__(self, plan: Plan, regressions: list[Regression]) -> None:
        self._plan, self._regressions = plan, regressions

    def fits(self, fitted: Estimate, candidates: list[int]) -> dict[int, tuple[Likelihood, float]]:
        """For those that a multiple of the covariance suits: their likelihood, and its gain over independent values."""
        if not LEAST_SPATIAL_GAIN < fitted.spatial_gain < np.inf:
            return {}
        plan, tolerated = self._plan, _TOLERATED_LOSS * self._regressions[0].rows
        try:
            rough = self._likelihoods(plan.rough or plan, fitted.setting, Detail.INFORMATION, candidates)
            close = [k for k in candidates if _is_near_maximum(rough[k], fitted, tolerated)]
            whole = self._likelihoods(plan, replace(fitted.setting, free=()), Detail.VALUE, close)
        except np.linalg.LinAlgError:
            return {}
        gains = {k: whole[k].value - objective_of(self._regressions[k], "reml").independent_loglik() for k in close}
        # A covariate is left to a fit of its own if its structure is in doubt, or if a sample has missed its extremes.
        return {
            k: (rough[k], gains[k])
            for k in close
            if gains[k] > LEAST_SPATIAL_GAIN + tolerated
            and not misfits_all_rows(plan, self._regressions[k], rough[k].value, whole[k].value)
        }

    def _likelihoods(self, plan: Plan, setting: Setting, detail: Detail, which: list[int]) -> dict[int, Likelihood]:
        """Each at its best scale."""
        if not which:
            return {}
        own = [self._regressions[k] for k in which]
        columns: Any = plan.arrange(np.array([own[0].columns[:, 0], *(each.columns[:, 1] for each in own)]).T)
        sums = plan.at(setting).sums(columns, detail)
        is_linear = np.array([each == NUGGET.of() for each in setting.free], dtype=float)
        return {
            k: likelihood(_among(sums, [0, place]), each, "reml", is_linear)
            for place, (k, each) in enumerate(zip(which, own, strict=True), 1)
        }


def _among(sums: Sums, columns: list[int]) -> Sums:
    derivatives = None if sums.gram_derivatives is None else sums.gram_derivatives[:, columns][:, :, columns]
    return replace(sums, gram=sums.gram[np.ix_(columns, columns)], gram_derivatives=derivatives)


def _is_near_maximum(found: Likelihood, fitted: Estimate, tolerated: float) -> bool:
    """Judged by one step of Fisher scoring, in the parameters that no bound holds."""
    assert found.gradient is not None and found.information is not None
    free, outward = fitted.setting.free, {"lower": -1, "upper": 1}
    pushes = np.array([outward.get(fitted.at_bounds.get(each, ""), 0) for each in free]) * found.gradient
    unit = (pushes <= 0) * unit_diagonal_scales(found.information)
    step = unit * np.linalg.lstsq(found.information * np.outer(unit, unit), unit * found.gradient, rcond=None)[0]
    in_range = abs(step[free.index(RANGE.of(0))])
    return bool(step @ found.gradient / 2 <= tolerated and in_range <= math.log(_TOLERATED_RANGE_RATIO))
