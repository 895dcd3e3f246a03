"""Rough and finished fits of a stacked model, from any values of its parameters, and what BIC makes of them."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from kriglet.covariances.coregional.process import Coregionalised
from kriglet.covariances.matern import RANGE, SMOOTHNESS
from kriglet.covariances.parameters import NUGGET, VARIANCE, Given, Parameter, Values
from kriglet.inference.choice.candidates import SINGULAR, SLIGHT_GAIN, is_cheap, winner_tolerance
from kriglet.inference.gls import Estimate, estimate, loglik_at
from kriglet.inference.objective import objective_of
from kriglet.inference.responses.stacked import SHARED, StackedModel
from kriglet.inference.responses.starts import Start
from kriglet.inference.search.ascent import rough_tolerance
from kriglet.linalg.equilibration import unit_diagonal_scales
from kriglet.model.effects import Setting
from kriglet.solvers.interface import Detail

_SAMPLED_ROWS, _LEAST_THINNING = 12_000, 6  # about what the sample of a rough plan is
# Loadings make curved ridges, along which a step promises far less than is left, and what is left shows in gaps. So the
# winner is searched this many times more closely than that of one response.
_CLOSER = 4
_PROMISING = 0.5  # of the gain that BIC demands


@dataclass(frozen=True)
class Candidate:
    values: Values
    bic: float  # by the likelihood of all rows
    bic_on_sample: float  # by that of the rough plan, at its own maximum
    has_all_rows: bool = False


class JointSearch:
    """Fits of one stacked model. All parameters are estimated but the `fixed` ones."""

    def __init__(self, model: StackedModel, fixed: Collection[Parameter], priors: bool) -> None:
        self.model, self._fixed, self._priors = model, fixed, priors
        self._rough, self._method = model.plan.rough or model.plan, model.specification.method
        self.price = math.log(model.regression.rows) / 2

    def __reduce__(self) -> tuple:
        return JointSearch, (self.model, self._fixed, self._priors)

    def on(self, model: StackedModel) -> "JointSearch":
        return JointSearch(model, self._fixed, self._priors)

    def given(self, values: Values) -> Given:
        def is_fixed(each: Parameter) -> bool:
            return each in self._fixed or (each.effect in SHARED and each.kind in (VARIANCE, NUGGET))

        return {each: value if is_fixed(each) else None for each, value in values.items()}

    def free(self, values: Values) -> tuple[Parameter, ...]:
        return tuple(each for each, value in self.given(values).items() if value is None)

    def cost(self, values: Values) -> float:
        """In log-likelihood. A response's own range or smoothness pays only Akaike's price: alone it has them free."""
        is_own = [each.kind in (RANGE, SMOOTHNESS) and bool(each.column) for each in self.free(values)]
        return sum(is_own) + self.price * (len(is_own) - sum(is_own))

    def most_likely(self, starts: list[Start]) -> Start:
        return max(starts, key=self.rough_loglik)

    def rough_loglik(self, values: Values) -> float:
        with suppress(*SINGULAR):
            return loglik_at(self._rough, self.model.regression, Setting(values), self._method)
        return -math.inf

    def roughly(self, start: Values) -> Candidate:
        model, tolerance = self.model, rough_tolerance(self.model.regression, len(self.free(start)))
        fitted = sampled = self._estimate(self._rough, start, tolerance=tolerance)
        if self._rough is not model.plan:
            fitted = replace(fitted, loglik=loglik_at(model.plan, model.regression, fitted.setting, self._method))
        return Candidate(fitted.setting.values, self._bic(fitted), self._bic(sampled))

    def ranked(self, best: Candidate, rival: Candidate) -> list[Candidate]:
        """The two, with the better one first.

        A sample's estimates fit all rows the worse, the more parameters they have. So a rival that loses there, but
        wins on the sample by enough to matter, is fitted on all rows. If it then wins, so is the other.
        """
        lead = (best.bic_on_sample - rival.bic_on_sample) / 2
        if rival.bic >= best.bic and lead > SLIGHT_GAIN * self.model.regression.rows:
            rival = self._on_all_rows(rival)
            best = self._on_all_rows(best) if rival.bic < best.bic else best
        return sorted([best, rival], key=lambda each: each.bic)

    def rival(self, start: Values, base: Values | None) -> Candidate | None:
        """None if it is singular, or unlikely to beat a `base`."""
        with suppress(*SINGULAR):
            if base is None or self.is_promising(base, start):
                return self.roughly(start)
        return None

    def finished(self, start: Values, resume: bool) -> Estimate:
        """A covariance that the user gives is searched to the end."""
        tolerance = winner_tolerance(self.model, len(self.free(start))) if self._priors else None
        return self._estimate(self.model.plan, start, resume=resume, tolerance=tolerance and tolerance / _CLOSER)

    def held(self, setting: Setting) -> Estimate:
        """The estimate at these values, with no step from them."""
        return self._estimate(self.model.plan, setting.values, resume=True, tolerance=math.inf)

    def is_promising(self, base: Values, start: Values) -> bool:
        """By one step of Fisher scoring from the start."""
        regression, free = self.model.regression, self.free(start)
        if is_cheap(self.model):
            return True
        found = objective_of(regression, self._method).at(self._rough, Setting(start, free), Detail.INFORMATION)
        assert found.gradient is not None and found.information is not None
        unit = unit_diagonal_scales(found.information)
        scores, information = found.gradient * unit, found.information * np.outer(unit, unit)
        gain = found.value - self.rough_loglik(base) + scores @ np.linalg.pinv(information, rcond=1e-6) @ scores / 2
        added = len(free) - len(self.free(base))
        return bool(gain > _PROMISING * (self.cost(start) - self.cost(base)) + self._chance * added)

    @property
    def _chance(self) -> float:
        """The most that a needless parameter usually gains on the rough plan, because that sees only a sample."""
        plan, rows = self.model.plan, self.model.regression.rows
        is_sample = self._rough is not plan and plan.solver.neighbors_kept(rows)
        return max(rows / _SAMPLED_ROWS, _LEAST_THINNING) if is_sample else 0.0

    def _on_all_rows(self, candidate: Candidate) -> Candidate:
        if not candidate.has_all_rows:
            with suppress(*SINGULAR):
                tolerance = winner_tolerance(self.model, len(self.free(candidate.values)))
                fitted = self._estimate(self.model.plan, candidate.values, resume=True, tolerance=tolerance)
                return replace(candidate, values=fitted.setting.values, bic=self._bic(fitted), has_all_rows=True)
        return candidate

    def _bic(self, fitted: Estimate) -> float:
        return 2 * (self.cost(fitted.setting.values) - fitted.penalised_loglik)

    def _estimate(self, plan: object, start: Values, **options: object) -> Estimate:
        regression, given = self.model.regression, self.given(start)
        return estimate(plan, regression, given, self._method, start=start, priors=self._priors, **options)  # type: ignore[arg-type]


def in_order_of_range(fitted: Estimate, field: Coregionalised) -> Estimate:
    order = np.argsort([part[RANGE] for part in field.components], kind="stable").tolist()

    def moved(each: Parameter) -> Parameter:
        return each if each.effect or each.component is None else each._replace(component=order.index(each.component))

    values, free = {moved(a): b for a, b in fitted.setting.values.items()}, tuple(map(moved, fitted.setting.free))
    at_bounds = {moved(each): side for each, side in fitted.at_bounds.items()}
    return replace(fitted, setting=replace(fitted.setting, values=values, free=free), at_bounds=at_bounds)
