"""A design and a response under a family, with the starts that a fit without any effects gives."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.names import FAMILY
from kriglet.covariances.parameters import NUGGET, VARIANCE, Kind, Parameter, Values, of_effect
from kriglet.formula.observations import Observations
from kriglet.formula.outcomes import Outcomes
from kriglet.inference.generalised.conditioning import Conditioner, PseudoData
from kriglet.inference.generalised.expansion import Need
from kriglet.inference.generalised.first_sample import SAMPLED_ROWS
from kriglet.inference.generalised.mode import Newton, State
from kriglet.inference.likelihood import Method, Regression
from kriglet.model.dispersion import own_parameters
from kriglet.model.effects import Setting
from kriglet.model.families.family import Family, RowLikelihood
from kriglet.solvers.independent import INDEPENDENT

_LEAST_CURVATURE = 1e-8  # of a row's log density, over the variance of the linear predictor
_ROUGH, _ROUGH_SWEEP = 0.3, 0.05
_LEAST_GAIN_PER_ROW = 1e-8  # On a million rows, that is a step of a seventh of a standard error.
_CEILINGS = {VARIANCE: 400.0, NUGGET: 16.0}
_WIDE_VARIANCE = 2.0  # of effects on a logarithmic scale


@dataclass
class Latest:
    """Where the last iteration ended. The next one starts there, and ends at the same point within its tolerance."""

    eta: Floats
    tilt: Floats
    pseudo_data: PseudoData | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class FamilyRegression(Regression):
    """The last of its `columns` belongs to the link of the data. Only a censored Gaussian response has `noise`."""

    family: Family
    outcomes: Outcomes
    offset: Floats
    independent: dict[Method, float] = field(default_factory=dict)  # log-likelihoods without effects, once known

    @classmethod
    def under(cls, family: Family, rows: Observations, noise: Floats | None) -> "FamilyRegression":
        plain = Regression.of(rows.design, family.start_eta(rows.outcomes) - rows.offset)
        parts = plain.columns, plain.triangle, plain.projection, noise
        return cls(*parts, family=family, outcomes=rows.outcomes, offset=rows.offset)

    @property
    def has_sampling_noise(self) -> bool:
        return not self.family.is_plain

    @property
    def least_gain(self) -> float:
        """On many rows, the approximation of the likelihood moves the estimates far more than such a step would."""
        return min(_LEAST_GAIN_PER_ROW * self.rows, self.tolerance(Need.VALUE)) if self.rows > SAMPLED_ROWS else 0.0

    @property
    def cause_of_failure(self) -> str:
        family = self.family
        if family.is_plain:
            return ""
        if np.isinf(family.domain).all():
            return (
                f"The {family.name} likelihood could not be maximised for these rows. Look for terms that all but "
                "determine the response, or fix the smoothness at a low value."
            )
        return (
            f"Under the {family.link.name} link, the mean of some rows would lie at the very end of its range, as "
            f"among many zeros, so there is no fit. Use the {family.links[0].name} link, which has no such end."
        )

    @property
    def ceilings(self) -> Mapping[Kind, float]:
        """A field that separates the zeros from the rest is ever more likely as it grows, long after that matters."""
        if not self.family.reaches_bounds or np.isfinite(self.family.domain).any():
            return {}
        return {kind: max(most, 10 * self.residual_variance) for kind, most in _CEILINGS.items()}

    def rows_at(self, values: Values) -> RowLikelihood:
        own = {each.kind: value for each, value in of_effect(values, FAMILY).items()}
        return self.family.at(own).likelihood(self.outcomes)

    def newton(self, rows: RowLikelihood, need: Need) -> Newton:
        return Newton(rows, self.columns[:, :-1], self.offset, self.least_curvature, self.tolerance(need) / 100)

    def tolerance(self, need: Need) -> float:
        """In log-likelihood. What an iteration leaves undone is corrected for, so far less remains."""
        return _ROUGH if need is Need.ROUGH_VALUE else float(np.clip(1e-9 * (self.rows / 200) ** 4, 1e-9, 1e-2))

    def sweep_tolerance(self, need: Need) -> float:
        """In standard deviations of the linear predictor."""
        usual = float(np.clip(5e-7 * self.rows, 5e-5, 2e-3))
        return {Need.ROUGH_VALUE: _ROUGH_SWEEP, Need.POSTERIOR: 5 * usual}.get(need, usual)

    @property
    def least_curvature(self) -> float:
        return _LEAST_CURVATURE / self._scale

    @cached_property
    def first_eta(self) -> Floats:
        """Without the offset, as are all linear predictors here."""
        return self.columns[:, :-1] @ self.projection + self.columns[:, -1]

    @cached_property
    def latest(self) -> Latest:
        return Latest(self.first_eta, np.zeros(self.terms))

    def afresh(self) -> "FamilyRegression":
        """With iterations of its own, for a very different model."""
        other = copy.copy(self)
        vars(other).pop("latest", None)
        return other

    @cached_property
    def level(self) -> State:
        """As nearly a constant as the design allows, and without effects: valid under any link and covariance."""
        basis = self.columns[:, :-1]
        coefficients = basis.sum(axis=0) * self.first_eta.mean()
        return State(basis @ coefficients, np.zeros(self.rows), coefficients)

    @cached_property
    def trend(self) -> Floats:
        """The linear predictor of the plain generalised linear model, or `level` if that has no mode."""
        rows = self.family.at(self.family.start_values(self.outcomes, self.level.eta + self.offset))
        condition = Conditioner(INDEPENDENT, Setting({NUGGET.of(): 0.0}), self)
        if self.family.is_plain or (self.family.name, self.family.link.name) == ("student", "identity"):
            return self.columns[:, :-1] @ self.projection
        with suppress(np.linalg.LinAlgError):
            newton = self.newton(rows.likelihood(self.outcomes), Need.ROUGH_VALUE)
            return newton.find(condition, self.first_eta, self.level, np.zeros(self.terms)).state.eta
        return self.level.eta

    @cached_property
    def starts(self) -> Mapping[Parameter, float]:
        found = self.family.start_values(self.outcomes, self.trend + self.offset)
        return {each: found[each.kind] for each in own_parameters(self.family)}

    @cached_property
    def residual_variance(self) -> float:
        """The variance of effects that would explain all residuals.

        The link of the data understates it for rare events, and Pearson's residuals overstate it without bound.
        """
        if self.family.is_plain:
            return self._scale
        rows, eta = self.rows_at(self.starts), self.trend + self.offset
        information = rows.information(eta)
        pearson = float((np.square(rows.log_density(eta, 1)[1]) / information).sum() / information.sum())
        return min(pearson, max(self._scale, _WIDE_VARIANCE)) or self._scale

    @cached_property
    def _scale(self) -> float:
        """Of the link of the data about its trend."""
        return float(np.mean(np.square(self.columns[:, -1]))) or 1.0
