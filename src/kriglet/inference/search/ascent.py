"""The way to an objective's maximum: the choice of a start, a rough plan first, and what a singular model needs."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.parameters import NUGGET, Values
from kriglet.covariances.process import Process
from kriglet.inference.likelihood import Regression
from kriglet.inference.objective import Objective
from kriglet.inference.search.least_nugget import least_nugget, unresolved_share
from kriglet.inference.search.optimiser import Optimum, Point, maximise
from kriglet.inference.search.prior import Prior
from kriglet.inference.search.space import SearchSpace
from kriglet.model.effects import Setting
from kriglet.solvers.interface import Detail, Plan

ROUGH_TOLERANCE = 0.05
FEW_PARAMETERS = 6  # as one anisotropic Matérn has, with its nugget
_MOST_ROUNDS, _SETTLED = 8, 0.1  # for the variance between the nodes


def field_of(plan: Plan, setting: Setting) -> Process:
    return plan.effects[0].at(setting, plan.sampling.nodes).process


def rough_tolerance(regression: Regression, parameters: int = 0) -> float:
    """On many rows a rough solver sees only a sample, whose chance error grows with the number of parameters."""
    return ROUGH_TOLERANCE + 2e-5 * regression.rows * (parameters / 3 if parameters > FEW_PARAMETERS else 1)


def _highest(points: Iterable[Point | None]) -> Point | None:
    return max(filter(None, points), key=lambda point: point.likelihood.value, default=None)


class Ascent:
    def __init__(
        self,
        plan: Plan,
        regression: Regression,
        objective: Objective,
        space: SearchSpace,
        prior: Prior | None,
        advance: Callable,
    ) -> None:
        self._plan, self._regression, self._objective, self._space = plan, regression, objective, space
        self._prior, self._advance = prior, advance
        self._rescale = space.is_linear if space.has_free_scale and objective.can_rescale else None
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
            optimum = self._climb(plan.rough, position, None, rough_tolerance(self._regression, len(space.free)))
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
            tolerance = rough_tolerance(self._regression)
            optima = (self._climb(plan, each.position, None, tolerance) for each in (level, stretched))
            best = _highest(each.point for each in optima if each)
        return None if best is None else best.position

    def _climb(self, plan: Plan, position: Floats, curvature: Floats | None, tolerance: float) -> Optimum | None:
        def evaluate(position: Floats, detail: Detail) -> Point | None:
            return self._evaluate(plan, position, detail)

        start = evaluate(position, Detail.INFORMATION if curvature is None else Detail.GRADIENT)
        if start is None:
            return None
        fresh, probes = start.likelihood.information, len(self._space.free) > FEW_PARAMETERS
        return maximise(evaluate, start, self._space, tolerance, curvature if fresh is None else fresh, probes)

    def _evaluate(self, plan: Plan, position: Floats, detail: Detail) -> Point | None:
        self._advance(1)
        try:
            found = self._objective.at(plan, self.setting(position), detail, self._rescale)
        except np.linalg.LinAlgError:
            self.met_singularity = True
            return None
        position = self._space.rescaled(position, found.scale)
        return Point(position, self._prior.added_to(found, self._space.values(position)) if self._prior else found)
