"""Estimate the covariance parameters by likelihood, and the coefficients by generalised least squares."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.process import JITTER, Process
from kriglet.errors import InputError
from kriglet.inference.least_nugget import least_nugget
from kriglet.inference.likelihood import Method, Regression, likelihood, with_sandwich
from kriglet.inference.optimiser import Optimum, Point, maximise
from kriglet.inference.search_space import SearchSpace
from kriglet.runtime.progress import progress
from kriglet.solvers.interface import Detail, Sums
from kriglet.solvers.system import System

LEAST_SPATIAL_GAIN = 3.0  # in log-likelihood over independent errors; about a 5% test
_ROUGH_TOLERANCE = 0.05
_MOST_LOSS_PER_ROW = 0.1  # in log-likelihood; over three standard errors of the smallest sample's
_FEW_PARAMETERS = 6
_LARGE_JITTER = 1e-7


class SingularFit(InputError):
    """No start gave a covariance that could be factorised."""


@dataclass(frozen=True)
class Estimate:
    """A fitted model. Slopes and information are in the process's free parameters."""

    process: Process
    loglik: float
    spatial_gain: float  # in log-likelihood, over independent errors
    converged: bool
    at_bounds: Mapping[str, str]
    coefficients: Floats
    covariance_root: Floats  # the coefficients' covariance is root @ root.T; its square may lose half the digits
    relative_slopes: Floats  # the covariance's derivatives are root @ slope @ root.T
    information: Floats


def estimate(
    system: System,
    regression: Regression,
    given: Mapping[str, float | None],
    method: Method,
    *,
    start: Mapping[str, float] | None = None,
    tolerance: float | None = None,
    resume: bool = False,
) -> Estimate:
    """Maximise the likelihood over the parameters that are None in `given`, to within `tolerance`.

    With `resume`, `start` is already closer than a rough solver would bring it.
    """
    space = SearchSpace(given, system, regression.residual_variance)
    if tolerance is None:
        # A gain of 1e-4 is a step of 1.4% of a standard error. Small fits can afford all the digits.
        tolerance = float(np.clip(1e-11 * (regression.rows / 200) ** 6, 1e-11, 1e-4))
        if len(space.names) > _FEW_PARAMETERS:  # long flat ridges, along which nothing of interest changes
            tolerance = min(1e4 * tolerance, _ROUGH_TOLERANCE)
    with progress("fitting", "steps") as advance:
        search = _Search(system, regression, space, method, advance)
        # A nugget fixed by the user gets jitter only if the fit cannot do without.
        if "nugget" in space.fixed:
            optimum = search.run(start, tolerance, resume)
        if "nugget" not in space.fixed or search.met_singularity:
            search.jitter = JITTER
            optimum = search.run(start, tolerance, resume)
        # A search on noise-free data can end at the very edge of what can be factorised, and fall over it by rounding.
        if optimum is None and not system.nodes:
            search.jitter = _LARGE_JITTER
            optimum = search.run(start, tolerance, resume)
        if optimum is not None and "nugget" in space.names:
            optimum = search.above_least_nugget(optimum, tolerance)
    if optimum is None:
        remedy = " On a fine mesh, Markov() also needs a low smoothness." if system.nodes else ""
        advice = "Let the nugget be estimated, or fix it above 0."
        if "nugget" in space.names:
            advice = "The data have next to no noise: fix the nugget at a small value, or the smoothness at a low one."
        raise SingularFit(f"The covariance is singular for these sites. {advice}{remedy}")

    fitted, position = optimum.point.likelihood, optimum.point.position
    process = search.process(position)
    del search  # with its copies of the columns
    if spread := system.spread(process, regression.columns[:, :-1]):
        fitted = with_sandwich(fitted, spread)
    assert fitted.covariance_slopes is not None and fitted.information is not None
    root = np.linalg.cholesky(fitted.covariance)
    inverse_root = np.linalg.inv(root)
    return Estimate(
        process=process,
        loglik=float(fitted.value),
        spatial_gain=float(fitted.value - _independent_loglik(regression, method)),
        converged=bool(optimum.converged),
        at_bounds=space.at_bounds(position),
        coefficients=np.linalg.solve(regression.triangle, fitted.coefficients),
        covariance_root=np.linalg.solve(regression.triangle, root),
        relative_slopes=inverse_root @ fitted.covariance_slopes @ inverse_root.T,
        information=fitted.information,
    )


def estimate_roughly(
    system: System, regression: Regression, given: Mapping[str, float | None], start: Mapping[str, float] | None = None
) -> Estimate:
    """A quick REML fit, for a covariance that only steers other work. Its likelihood may be that of a sample."""
    return estimate(
        system.rough or system, regression, given, "reml", start=start, tolerance=_rough_tolerance(regression)
    )


def estimate_with_gain(system: System, regression: Regression, given: Mapping[str, float | None]) -> Estimate:
    """As `estimate_roughly`, but its `spatial_gain` is that of all rows.

    A sample may miss the few extreme values that decide the covariance. All rows then fit it far worse, and are fitted.
    """
    fitted = estimate_roughly(system, regression, given)
    gain = _spatial_gain(system, regression, fitted.process)
    if not system.nodes and fitted.spatial_gain - gain > _MOST_LOSS_PER_ROW * regression.rows:
        return estimate(system, regression, given, "reml", tolerance=_rough_tolerance(regression))
    return replace(fitted, spatial_gain=gain)


def loglik_at(system: System, regression: Regression, process: Process, method: Method) -> float:
    sums = system.sums(replace(process, free=()), system.split(regression.columns), Detail.VALUE)
    return likelihood(sums, regression, method, rescale=None).value


def _spatial_gain(system: System, regression: Regression, process: Process) -> float:
    """In restricted log-likelihood on all rows, over independent errors."""
    try:
        sums = system.sums(process, system.split(regression.columns), Detail.VALUE)
    except np.linalg.LinAlgError:  # a field so smooth that some sites all but determine others
        return np.inf
    return likelihood(sums, regression, "reml", rescale=np.empty(0)).value - _independent_loglik(regression, "reml")


def _rough_tolerance(regression: Regression) -> float:
    return _ROUGH_TOLERANCE + 2e-5 * regression.rows  # on many rows a rough solver sees only a sample


def _independent_loglik(regression: Regression, method: Method) -> float:
    independent = Sums(0.0, regression.columns.T @ regression.columns)
    return likelihood(independent, regression, method, rescale=np.empty(0)).value


def _highest(points: Iterable[Point | None]) -> Point | None:
    return max(filter(None, points), key=lambda point: point.likelihood.value, default=None)


class _Search:
    def __init__(
        self, system: System, regression: Regression, space: SearchSpace, method: Method, advance: Callable
    ) -> None:
        self._system, self._regression, self._space, self._method = system, regression, space, method
        self._advance, self._columns = advance, system.split(regression.columns)
        self._rescale = space.is_linear if space.has_free_scale and not system.has_error_variance else None
        self.jitter, self.met_singularity = 0.0, False

    def process(self, position: Floats) -> Process:
        return self._system.process(self._space.values(position), self._space.names, self.jitter)

    def run(self, start: Mapping[str, float] | None, tolerance: float, resume: bool) -> Optimum | None:
        space, system = self._space, self._system
        if not space.names:
            point = self._evaluate(system, np.empty(0), Detail.INFORMATION)
            return None if point is None else Optimum(point, np.empty((0, 0)), converged=True)

        if (position := self._first_position() if start is None else space.position(start)) is None:
            return None
        optimum = None
        if system.rough is not None and not resume:
            optimum = self._climb(system.rough, position, None, _rough_tolerance(self._regression))
        if optimum is None:
            optimum = self._climb(system, position, None, tolerance)
        else:
            optimum = self._climb(system, optimum.point.position, optimum.curvature, tolerance)
        if optimum is None or optimum.point.likelihood.information is not None:
            return optimum
        point = self._evaluate(system, optimum.point.position, Detail.INFORMATION)
        return None if point is None else replace(optimum, point=point)

    def above_least_nugget(self, optimum: Optimum, tolerance: float) -> Optimum | None:
        process = self.process(optimum.point.position)
        least = least_nugget(self._system, process, self._regression.residual_variance)
        if process.noise >= least:
            return optimum
        self._space.lower[self._space.names.index("nugget")], self._rescale = least, None
        return self.run({**process.values, "nugget": least}, tolerance, resume=True)

    def _first_position(self) -> Floats | None:
        system, space = self._system.rough or self._system, self._space
        level, stretched = (
            _highest(self._evaluate(system, each, Detail.VALUE) for each in starts)
            for starts in (space.starts(), space.stretched_starts())
        )
        best = _highest([level, stretched])
        if level and stretched and best is stretched:  # it may be the better start and still lead to a lower peak
            tolerance = _rough_tolerance(self._regression)
            optima = (self._climb(system, each.position, None, tolerance) for each in (level, stretched))
            best = _highest(each.point for each in optima if each)
        return None if best is None else best.position

    def _climb(self, system: System, position: Floats, curvature: Floats | None, tolerance: float) -> Optimum | None:
        def evaluate(position: Floats, detail: Detail) -> Point | None:
            return self._evaluate(system, position, detail)

        start = evaluate(position, Detail.INFORMATION if curvature is None else Detail.GRADIENT)
        if start is None:
            return None
        fresh = start.likelihood.information
        return maximise(evaluate, start, self._space, tolerance, curvature if fresh is None else fresh)

    def _evaluate(self, system: System, position: Floats, detail: Detail) -> Point | None:
        self._advance(1)
        try:
            sums = system.sums(self.process(position), self._columns, detail)
            found = likelihood(sums, self._regression, self._method, self._rescale)
        except np.linalg.LinAlgError:
            self.met_singularity = True
            return None
        return Point(self._space.rescaled(position, found.scale), found)
