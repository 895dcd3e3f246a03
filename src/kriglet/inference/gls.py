"""Estimate the covariance parameters by likelihood, and the coefficients by generalised least squares."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.parameters import NUGGET, Given, Parameter, Values
from kriglet.covariances.process import JITTER
from kriglet.errors import InputError
from kriglet.inference.likelihood import Method, Regression
from kriglet.inference.objective import objective_of
from kriglet.inference.responses.together import Together
from kriglet.inference.search.ascent import FEW_PARAMETERS, ROUGH_TOLERANCE, Ascent, rough_tolerance
from kriglet.inference.search.ascent import field_of as field_of
from kriglet.inference.search.prior import Prior
from kriglet.inference.search.space import SearchSpace
from kriglet.inference.stacking import Stacking
from kriglet.inference.working import Working
from kriglet.model.effects import Setting
from kriglet.runtime.progress import progress
from kriglet.solvers.interface import Detail, Plan

LEAST_SPATIAL_GAIN = 3.0  # in log-likelihood over independent errors; about a 5% test
_MOST_LOSS_PER_ROW = 0.1  # in log-likelihood; over three standard errors of the smallest sample's
_LARGE_JITTER = 1e-7


class SingularFit(InputError):
    """No start gave a covariance that could be factorised."""


class Alternative(NamedTuple):
    """One of a few covariances that together stand for all that the data allow."""

    weight: float
    setting: Setting


@dataclass(frozen=True)
class Estimate:
    """A fitted model. Derivatives and information are in the setting's free parameters."""

    setting: Setting
    loglik: float
    spatial_gain: float  # in log-likelihood, over independent errors
    converged: bool
    at_bounds: Mapping[Parameter, str]
    coefficients: Floats
    covariance_root: Floats  # the coefficients' covariance is root @ root.T; its square may lose half the digits
    relative_derivatives: Floats  # the covariance's derivatives are root @ each @ root.T
    information: Floats  # with the curvature of any prior
    log_prior: float | None = None  # at the estimate, if the parameters had priors
    working: Working | None = None  # under a family, once the search has ended
    stacking: Stacking | None = None  # how predictions in gaps are amended
    alternatives: tuple[Alternative, ...] = ()  # if there are any, predictions are averaged over them
    together: Together | None = None  # if the response is one of several, the fit of them all

    @property
    def plain(self) -> "Estimate":
        """For universal kriging as it stands."""
        return replace(self, stacking=None, alternatives=())

    @property
    def expected_nugget(self) -> float:
        """That of a new observation."""
        alternatives = self.alternatives or [Alternative(1.0, self.setting)]
        return sum(weight * setting.values[NUGGET.of()] for weight, setting in alternatives)

    @property
    def penalised_loglik(self) -> float:
        """What the search maximised."""
        return self.loglik + (self.log_prior or 0.0)


def estimate(
    plan: Plan,
    regression: Regression,
    given: Given,
    method: Method,
    *,
    start: Values | None = None,
    tolerance: float | None = None,
    resume: bool = False,
    priors: bool = False,
) -> Estimate:
    """Maximise the likelihood over the parameters that are None in `given`, to within `tolerance`.

    With `priors`, it is the product of the likelihood and those parameters' priors that is maximised.
    With `resume`, `start` is already closer than a rough solver would bring it. The errors are those of the
    solver's own likelihood; `with_sandwich` corrects them for any approximation.
    """
    space = SearchSpace(given, plan, regression.residual_variance, regression.starts)
    space.cap(regression.ceilings)
    objective, prior = objective_of(regression, method), Prior(space) if priors else None
    if tolerance is None:
        # A gain of 1e-4 is a step of 1.4% of a standard error. Small fits can afford all the digits.
        tolerance = float(np.clip(1e-11 * (regression.rows / 200) ** 6, 1e-11, 1e-4))
        if len(space.free) > FEW_PARAMETERS:  # long flat ridges, along which nothing of interest changes
            tolerance = min(1e4 * tolerance, ROUGH_TOLERANCE)
        tolerance = max(tolerance, regression.least_gain)
    with progress("fitting", "steps") as advance:
        search = Ascent(plan, regression, objective, space, prior, advance)
        # A nugget fixed by the user gets jitter only if the fit cannot do without.
        if NUGGET.of() in space.fixed:
            optimum = search.with_unresolved(start, tolerance, resume)
        if NUGGET.of() not in space.fixed or (search.met_singularity and not regression.has_sampling_noise):
            search.jitter = JITTER
            optimum = search.run(start, tolerance, resume)
        # A search on noise-free data can end at the very edge of what can be factorised, and fall over it by rounding.
        if optimum is None and not plan.solver.limits_resolution:
            search.jitter = _LARGE_JITTER
            optimum = search.run(start, tolerance, resume)
        if optimum is not None and NUGGET.of() in space.free:
            optimum = search.above_least_nugget(optimum, tolerance)
    if optimum is None and regression.cause_of_failure:
        raise SingularFit(regression.cause_of_failure)
    if optimum is None:
        remedy = f" On a fine mesh, {plan.solver}() also needs a low smoothness." * plan.solver.limits_resolution
        advice = "Let the nugget be estimated, or fix it above 0."
        if NUGGET.of() in space.free:
            advice = "The data have next to no noise: fix the nugget at a small value, or the smoothness at a low one."
        raise SingularFit(f"The covariance is singular for these sites. {advice}{remedy}")

    fitted, position = optimum.point.likelihood, optimum.point.position
    assert fitted.relative_derivatives is not None and fitted.information is not None
    in_design = np.linalg.solve(regression.triangle, np.column_stack([fitted.coefficients, fitted.covariance_root]))
    log_prior = prior.log_density(space.values(position)) if prior else None
    loglik = float(fitted.value) - (log_prior or 0.0)
    return Estimate(
        setting=search.setting(position),
        loglik=loglik,
        spatial_gain=float(loglik - objective.independent_loglik()),
        converged=bool(optimum.converged),
        at_bounds=space.at_bounds(position),
        coefficients=in_design[:, 0].copy(),
        covariance_root=in_design[:, 1:].copy(),
        relative_derivatives=fitted.relative_derivatives,
        information=fitted.information,
        log_prior=log_prior,
    )


def estimate_roughly(
    plan: Plan, regression: Regression, given: Given, start: Values | None = None, priors: bool = False
) -> Estimate:
    """A quick REML fit, for a covariance that only steers other work. Its likelihood may be that of a sample."""
    tolerance = rough_tolerance(regression, sum(value is None for value in given.values()))
    return estimate(plan.rough or plan, regression, given, "reml", start=start, tolerance=tolerance, priors=priors)


def estimate_with_gain(plan: Plan, regression: Regression, given: Given) -> Estimate:
    """As `estimate_roughly`, but its `spatial_gain` is that of all rows."""
    fitted = estimate_roughly(plan, regression, given)
    gain = _spatial_gain(plan, regression, fitted.setting)
    if misfits_all_rows(plan, regression, fitted.spatial_gain, gain):
        return estimate(plan, regression, given, "reml", tolerance=rough_tolerance(regression))
    return replace(fitted, spatial_gain=gain)


def misfits_all_rows(plan: Plan, regression: Regression, on_sample: float, on_all: float) -> bool:
    """By the gains in log-likelihood. A sample may miss the few extreme values that decide the covariance."""
    return plan.solver.starts_on_sample and on_sample - on_all > _MOST_LOSS_PER_ROW * regression.rows


def prior_curvature(plan: Plan, fitted: Estimate) -> Floats:
    """The part of the estimate's information that does not come from the data."""
    if fitted.log_prior is None:
        return np.zeros_like(fitted.information)
    return Prior(SearchSpace.around(fitted.setting, plan)).derivatives(fitted.setting.values)[1]


def loglik_at(plan: Plan, regression: Regression, setting: Setting, method: Method) -> float:
    return objective_of(regression, method).at(plan, replace(setting, free=()), Detail.VALUE).value


def _spatial_gain(plan: Plan, regression: Regression, setting: Setting) -> float:
    """In restricted log-likelihood on all rows, over independent errors."""
    objective = objective_of(regression, "reml")
    try:
        found = objective.at(plan, setting, Detail.VALUE, np.empty(0) if objective.can_rescale else None)
    except np.linalg.LinAlgError:  # a field so smooth that some sites all but determine others
        return np.inf
    return found.value - objective.independent_loglik()
