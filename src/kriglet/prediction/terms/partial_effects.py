"""What the terms of each covariate add to the linear predictor, and the partial residuals around that."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kriglet.arrays import Floats
from kriglet.formula.design import Term
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.prediction.fitted_model import FittedModel
from kriglet.prediction.outcomes.choice import is_normal
from kriglet.prediction.terms.term_effects import TermEffect
from kriglet.prediction.validation.residuals import residuals

_CURVE_POINTS = 200


def term_groups(model: Model) -> list[list[Term]]:
    """Terms go together if one has all the variables of the other: x and its square, or an interaction and its parts.

    Apart from those, a term has no meaning. A smoothed covariate is not a function of the row's own value.
    """
    terms = [term for term in model.observations.info.terms if term.variables and term.columns]
    plain = [term for term in terms if term.kind != "smoothed"]
    widest = dict.fromkeys(one.variables for one in plain if not any(one.variables < two.variables for two in plain))
    groups = [[term for term in plain if term.variables <= variables] for variables in widest]
    return groups + [[term] for term in terms if term.kind == "smoothed"]


@dataclass(frozen=True, eq=False)
class PartialEffects:
    """On the link scale, and less their average over the rows."""

    fit: FittedModel

    def of(self, terms: Sequence[Term]) -> tuple[Floats, Floats]:
        """The terms' sum in each row, and its standard error."""
        data, estimate = self.fit.model.observations, self.fit.estimate
        columns, (mean, variance) = [j for term in terms for j in term.columns], np.zeros((2, len(data.response)))
        for number, term in enumerate(data.info.random):
            if term.kind == "smooth" and term.fixed_column in columns:
                columns.remove(term.fixed_column)
                values = data.multipliers[:, number]
                knots = np.linspace(values.min(), values.max(), _CURVE_POINTS)
                curve, se = TermEffect(*self._working, number).mean_and_se(knots)
                mean, variance = mean + np.interp(values, knots, curve), variance + np.interp(values, knots, se) ** 2
        centred = data.design[:, columns] - data.design[:, columns].mean(axis=0)
        variance = variance + np.square(centred @ estimate.covariance_root[columns]).sum(axis=1)
        return mean + centred @ estimate.coefficients[columns], np.sqrt(variance)

    @cached_property
    def residuals(self) -> Floats:
        """They keep the field, which would otherwise absorb a wrong shape in any covariate that is itself smooth.

        A count or a limit has no value on the link scale. Its quantile residual stands in, at the usual row's scale.
        """
        data, (model, estimate) = self.fit.model.observations, self._working
        values = data.response
        if (working := self.fit.estimate.working) is not None:
            scores = residuals(self.fit, "quantile", np.random.default_rng(0)).to_numpy()
            drawn = working.held_out_mean + scores * np.sqrt(working.held_out_variance + np.median(working.noise))
            is_seen = is_normal(self.fit.model)
            values = np.where(data.outcomes.is_censored, drawn, values) if is_seen else drawn
        values = values - data.offset - data.design @ estimate.coefficients
        for number in range(len(data.info.random)):
            values = values - TermEffect(model, estimate, number).in_rows()
        return values - np.nanmean(values)

    @cached_property
    def _working(self) -> tuple[Model, Estimate]:
        return self.fit.model.working(self.fit.estimate)
