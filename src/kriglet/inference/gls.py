"""Estimate the covariance parameters by likelihood, and the coefficients by generalised least squares."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import optimize

from kriglet.arrays import Floats
from kriglet.covariances.parameters import NUGGET, Given, Parameter, Values
from kriglet.covariances.process import JITTER, Process
from kriglet.errors import InputError
from kriglet.inference.least_nugget import least_nugget, unresolved_share
from kriglet.inference.likelihood import Method, Regression, likelihood
from kriglet.inference.optimiser import Optimum, Point, maximise
from kriglet.inference.search_space import SearchSpace
from kriglet.model.effects import Setting
from kriglet.runtime.progress import progress
from kriglet.solvers.interface import Detail, Plan, Sums

LEAST_SPATIAL_GAIN = 3.0  # in log-likelihood over independent errors; about a 5% test
_ROUGH_TOLERANCE = 0.05
_MOST_LOSS_PER_ROW = 0.1  # in log-likelihood; over three standard errors of the smallest sample's
_FEW_PARAMETERS = 6
_LARGE_JITTER = 1e-7
_MOST_ROUNDS, _SETTLED = 8, 0.1  # for the variance between the nodes


class SingularFit(InputError):
    """No start gave a covariance that could be factorised."""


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
    information: Floats


def field_of(plan: Plan, setting: Setting) -> Process:
    return plan.effects[0].at(setting, plan.sampling.nodes).process


def estimate(
    plan: Plan,
    regression: Regression,
    given: Given,
    method: Method,
    *,
    start: Values | None = None,
    tolerance: float | None = None,
    resume: bool = False,
) -> Estimate:
    """Maximise the likelihood over the parameters that are None in `given`, to within `tolerance`.

    With `resume`, `start` is already closer than a rough solver would bring it. The errors are those of the
    solver's own likelihood; `with_sandwich` corrects them for any approximation.
    """
    space = SearchSpace(given, plan, regression.residual_variance)
    if tolerance is None:
        # A gain of 1e-4 is a step of 1.4% of a standard error. Small fits can afford all the digits.
        tolerance = float(np.clip(1e-11 * (regression.rows / 200) ** 6, 1e-11, 1e-4))
        if len(space.free) > _FEW_PARAMETERS:  # long flat ridges, along which nothing of interest changes
            tolerance = min(1e4 * tolerance, _ROUGH_TOLERANCE)
    with progress("fitting", "steps") as advance:
        search = _Search(plan, regression, space, method, advance)
        # A nugget fixed by the user gets jitter only if the fit cannot do without.
        if NUGGET.of() in space.fixed:
            optimum = search.with_unresolved(start, tolerance, resume)
        if NUGGET.of() not in space.fixed or search.met_singularity:
            search.jitter = JITTER
            optimum = search.run(start, tolerance, resume)
        # A search on noise-free data can end at the very edge of what can be factorised, and fall over it by rounding.
        if optimum is None and not plan.solver.limits_resolution:
            search.jitter = _LARGE_JITTER
            optimum = search.run(start, tolerance, resume)
        if optimum is not None and NUGGET.of() in space.free:
            optimum = search.above_least_nugget(optimum, tolerance)
    if optimum is None:
        remedy = f" On a fine mesh, {plan.solver}() also needs a low smoothness." * plan.solver.limits_resolution
        advice = "Let the nugget be estimated, or fix it above 0."
        if NUGGET.of() in space.free:
            advice = "The data have next to no noise: fix the nugget at a small value, or the smoothness at a low one."
        raise SingularFit(f"The covariance is singular for these sites. {advice}{remedy}")

    fitted, position = optimum.point.likelihood, optimum.point.position
    assert fitted.covariance_derivatives is not None and fitted.information is not None
    root = np.linalg.cholesky(fitted.covariance)
    inverse_root = np.linalg.inv(root)
    return Estimate(
        setting=search.setting(position),
        loglik=float(fitted.value),
        spatial_gain=float(fitted.value - _independent_loglik(regression, method)),
        converged=bool(optimum.converged),
        at_bounds=space.at_bounds(position),
        coefficients=np.linalg.solve(regression.triangle, fitted.coefficients),
        covariance_root=np.linalg.solve(regression.triangle, root),
        relative_derivatives=inverse_root @ fitted.covariance_derivatives @ inverse_root.T,
        information=fitted.information,
    )


def estimate_roughly(plan: Plan, regression: Regression, given: Given, start: Values | None = None) -> Estimate:
    """A quick REML fit, for a covariance that only steers other work. Its likelihood may be that of a sample."""
    return estimate(plan.rough or plan, regression, given, "reml", start=start, tolerance=_rough_tolerance(regression))


def estimate_with_gain(plan: Plan, regression: Regression, given: Given) -> Estimate:
    """As `estimate_roughly`, but its `spatial_gain` is that of all rows.

    A sample may miss the few extreme values that decide the covariance. All rows then fit it far worse, and are fitted.
    """
    fitted = estimate_roughly(plan, regression, given)
    gain = _spatial_gain(plan, regression, fitted.setting)
    if plan.solver.starts_on_sample and fitted.spatial_gain - gain > _MOST_LOSS_PER_ROW * regression.rows:
        return estimate(plan, regression, given, "reml", tolerance=_rough_tolerance(regression))
    return replace(fitted, spatial_gain=gain)


def loglik_at(plan: Plan, regression: Regression, setting: Setting, method: Method) -> float:
    sums = plan.at(replace(setting, free=()), regression.noise).sums(plan.arrange(regression.columns), Detail.VALUE)
    return likelihood(sums, regression, method, rescale=None).value


def _spatial_gain(plan: Plan, regression: Regression, setting: Setting) -> float:
    """In restricted log-likelihood on all rows, over independent errors."""
    try:
        sums = plan.at(setting, regression.noise).sums(plan.arrange(regression.columns), Detail.VALUE)
    except np.linalg.LinAlgError:  # a field so smooth that some sites all but determine others
        return np.inf
    return likelihood(sums, regression, "reml", rescale=np.empty(0)).value - _independent_loglik(regression, "reml")


def _rough_tolerance(regression: Regression) -> float:
    return _ROUGH_TOLERANCE + 2e-5 * regression.rows  # on many rows a rough solver sees only a sample


def _independent_loglik(regression: Regression, method: Method) -> float:
    """With the best nugget, beside any known noise."""
    columns, noise = regression.columns, regression.noise
    if noise is None:
        return likelihood(Sums(0.0, columns.T @ columns), regression, method, rescale=np.empty(0)).value

    def loss(log_share: float) -> float:
        variances = noise + regression.residual_variance * np.exp(log_share)
        sums = Sums(float(np.log(variances).sum()), (columns.T / variances) @ columns)
        return -likelihood(sums, regression, method, rescale=None).value

    return -optimize.minimize_scalar(loss, bounds=(-16, 2), options={"xatol": 1e-3}).fun


def _highest(points: Iterable[Point | None]) -> Point | None:
    return max(filter(None, points), key=lambda point: point.likelihood.value, default=None)


class _Search:
    def __init__(
        self, plan: Plan, regression: Regression, space: SearchSpace, method: Method, advance: Callable
    ) -> None:
        self._plan, self._regression, self._space, self._method = plan, regression, space, method
        self._advance = advance
        # A rough plan may arrange the columns in another way. Only the latest arrangement is kept.
        self._columns_for: Callable[..., Any] = lru_cache(1)(lambda each: each.arrange(regression.columns))
        self._rescale = space.is_linear if space.has_free_scale and regression.noise is None else None
        self.jitter, self.unresolved, self.met_singularity = 0.0, 0.0, False

    def setting(self, position: Floats) -> Setting:
        return Setting(self._space.values(position), self._space.free, self.jitter, self.unresolved)

    def run(self, start: Values | None, tolerance: float, resume: bool) -> Optimum | None:
        space, plan = self._space, self._plan
        if not space.free:
            point = self._evaluate(plan, np.empty(0), Detail.INFORMATION)
            return None if point is None else Optimum(point, np.empty((0, 0)), converged=True)

        if (position := self._first_position() if start is None else space.position(start)) is None:
            return None
        optimum = None
        if plan.rough is not None and not resume:
            optimum = self._climb(plan.rough, position, None, _rough_tolerance(self._regression))
        if optimum is not None:
            optimum = self._climb(plan, optimum.point.position, optimum.curvature, tolerance)
        if optimum is None:  # the rough plan may also have gone where the full one is singular
            optimum = self._climb(plan, position, None, tolerance)
        if optimum is None or optimum.point.likelihood.information is not None:
            return optimum
        point = self._evaluate(plan, optimum.point.position, Detail.INFORMATION)
        return None if point is None else replace(optimum, point=point)

    def with_unresolved(self, start: Values | None, tolerance: float, resume: bool) -> Optimum | None:
        """As `run`. The variance that the nodes miss follows from the parameters, so fit until the two agree."""

        def share_at(position: Floats) -> float:
            return unresolved_share(self._plan.sampling, field_of(self._plan, self.setting(position)))

        self.unresolved = share_at(self._space.position(start or {}))
        optimum, too_small, too_large = self.run(start, tolerance, resume), 0.0, np.inf
        for _ in range(_MOST_ROUNDS):
            if (
                optimum is None
                or abs((share := share_at(optimum.point.position)) - self.unresolved) <= _SETTLED * share
            ):
                break
            if share > self.unresolved:
                too_small = self.unresolved
            else:
                too_large = self.unresolved
            # More of it makes the fitted field smoother, which then asks for less. Bisection stops such swings.
            self.unresolved = float(np.sqrt(too_small * too_large)) if too_small and too_large < np.inf else share
            optimum = self.run(self._space.values(optimum.point.position), tolerance, resume=True)
        return optimum

    def above_least_nugget(self, optimum: Optimum, tolerance: float) -> Optimum | None:
        setting = self.setting(optimum.point.position)
        process = field_of(self._plan, setting)
        least = least_nugget(self._plan.sampling, process, self._regression.residual_variance)
        if process.noise >= least:
            return optimum
        self._space.lower[self._space.free.index(NUGGET.of())], self._rescale = least, None
        return self.run({**setting.values, NUGGET.of(): least}, tolerance, resume=True)

    def _first_position(self) -> Floats | None:
        plan, space = self._plan.rough or self._plan, self._space
        level, stretched = (
            _highest(self._evaluate(plan, each, Detail.VALUE) for each in starts)
            for starts in (space.starts(), space.stretched_starts())
        )
        best = _highest([level, stretched])
        if level and stretched and best is stretched:  # it may be the better start and still lead to a lower peak
            tolerance = _rough_tolerance(self._regression)
            optima = (self._climb(plan, each.position, None, tolerance) for each in (level, stretched))
            best = _highest(each.point for each in optima if each)
        return None if best is None else best.position

    def _climb(self, plan: Plan, position: Floats, curvature: Floats | None, tolerance: float) -> Optimum | None:
        def evaluate(position: Floats, detail: Detail) -> Point | None:
            return self._evaluate(plan, position, detail)

        start = evaluate(position, Detail.INFORMATION if curvature is None else Detail.GRADIENT)
        if start is None:
            return None
        fresh = start.likelihood.information
        return maximise(evaluate, start, self._space, tolerance, curvature if fresh is None else fresh)

    def _evaluate(self, plan: Plan, position: Floats, detail: Detail) -> Point | None:
        self._advance(1)
        try:
            sums = plan.at(self.setting(position), self._regression.noise).sums(self._columns_for(plan), detail)
            found = likelihood(sums, self._regression, self._method, self._rescale)
        except np.linalg.LinAlgError:
            self.met_singularity = True
            return None
        return Point(self._space.rescaled(position, found.scale), found)
