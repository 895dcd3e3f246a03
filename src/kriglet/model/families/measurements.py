"""A mean plus symmetric noise: the Gaussian and Student's t families."""

import math
from typing import Any

import numpy as np
from scipy import special

from kriglet.arrays import Floats
from kriglet.covariances.parameters import Kind
from kriglet.formula.outcomes import Outcomes
from kriglet.model.families.family import Family, Trials
from kriglet.model.families.kinds import DEGREES_OF_FREEDOM, NOISE_VARIANCE, SCALE
from kriglet.model.families.links import IDENTITY, INVERSE, LOG, SQRT
from kriglet.model.families.series import Series, chain
from kriglet.model.families.tails import beta_tail, normal_tail


class Gaussian(Family):
    """A row's known error variance adds to the noise variance, which is the nugget."""

    name = "gaussian"
    links = (IDENTITY, LOG, INVERSE, SQRT)
    concave_links = (IDENTITY,)
    kinds = (NOISE_VARIANCE,)
    range = (-math.inf, math.inf)

    @property
    def is_plain(self) -> bool:
        return self.link == IDENTITY

    def _variances(self, outcomes: Outcomes) -> Any:
        return self.values[NOISE_VARIANCE] + (0.0 if outcomes.error_variance is None else outcomes.error_variance)

    def constant(self, outcomes: Outcomes) -> Floats:
        return -np.log(2 * math.pi * self._variances(outcomes)) / 2

    def constant_derivatives(self, outcomes: Outcomes) -> dict[Kind, Any]:
        return {NOISE_VARIANCE: -0.5 / self._variances(outcomes)}

    def kernel(self, outcomes: Outcomes, eta: Floats, order: int) -> Series:
        variance, mean = self._variances(outcomes), self.link.mean_series(eta, order)
        residuals = outcomes.values - mean[0]
        score = residuals / variance
        return chain([-0.5 * score * residuals, score, -1 / variance, 0.0][: order + 1], mean)

    def kernel_derivatives(self, outcomes: Outcomes, eta: Floats, order: int) -> dict[Kind, Series]:
        return {NOISE_VARIANCE: [-term / self._variances(outcomes) for term in self.kernel(outcomes, eta, order)]}

    def _standardised(self, outcomes: Outcomes, mean: Floats) -> Series:
        """The z below which a censored row's chance lies, and its slope in the mean."""
        slope = np.where(outcomes.is_above, 1.0, -1.0) / np.sqrt(self._variances(outcomes))
        return [slope * (mean - outcomes.values), slope]

    def log_tail(self, outcomes: Outcomes, eta: Floats, order: int) -> Series:
        mean = self.link.mean_series(eta, order)
        z = self._standardised(outcomes, mean[0])
        return chain(chain(normal_tail(z[0], order), z), mean)

    def tail_derivatives(self, outcomes: Outcomes, eta: Floats, order: int) -> dict[Kind, Series]:
        mean = self.link.mean_series(eta, order)
        z = self._standardised(outcomes, mean[0])
        tail = normal_tail(z[0], order + 1)
        series = [-(z[0] * tail[k + 1] + k * tail[k]) / (2 * self._variances(outcomes)) for k in range(order + 1)]
        return {NOISE_VARIANCE: chain(chain(series, z), mean)}

    def information(self, outcomes: Outcomes, eta: Floats) -> Floats:
        return np.square(self.link.mean_series(eta, 1)[1]) / self._variances(outcomes)

    def start_values(self, outcomes: Outcomes, eta: Floats) -> dict[Kind, float]:
        return {NOISE_VARIANCE: float(np.mean(np.square(outcomes.values - self.mean(eta)))) / 2 or 1.0}

    def variance(self, eta: Floats, trials: Trials = 1.0) -> Floats:
        return np.full(np.shape(eta), self.values[NOISE_VARIANCE])

    def cdf(self, y: Any, eta: Floats, trials: Trials = 1.0) -> Floats:
        return special.ndtr((y - self.mean(eta)) / math.sqrt(self.values[NOISE_VARIANCE]))

    def quantile(self, chance: Any, eta: Floats, trials: Trials = 1.0) -> Floats:
        return self.mean(eta) + math.sqrt(self.values[NOISE_VARIANCE]) * special.ndtri(chance)

    def sample(self, eta: Floats, rng: np.random.Generator, trials: Trials = 1.0) -> Floats:
        return rng.normal(self.mean(eta), math.sqrt(self.values[NOISE_VARIANCE]))


class Student(Family):
    name = "student"
    links = (IDENTITY,)
    kinds = (SCALE, DEGREES_OF_FREEDOM)
    range = (-math.inf, math.inf)

    @property
    def _parameters(self) -> tuple[float, float]:
        return self.values[SCALE], self.values[DEGREES_OF_FREEDOM]

    def _standardised(self, outcomes: Outcomes, mean: Floats) -> Series:
        """u = (mean - y) / (scale * sqrt(freedom)), and its slope in the mean."""
        scale, freedom = self._parameters
        slope = 1 / (scale * math.sqrt(freedom))
        return [slope * (mean - outcomes.values), slope]

    @staticmethod
    def _half_log(u: Floats, order: int) -> Series:
        """The series of log(1 + u²) / 2."""
        square = np.square(u)
        series = [np.log1p(square) / 2]
        if order:
            weight = 1 / (1 + square)
            first = u * weight
            series += [first, weight * (2 * weight - 1), 2 * first * weight * (1 - 4 * weight)][:order]
        return series

    def constant(self, outcomes: Outcomes) -> Floats:
        scale, freedom = self._parameters
        return -special.betaln(freedom / 2, 0.5) - math.log(scale * math.sqrt(freedom))

    def constant_derivatives(self, outcomes: Outcomes) -> dict[Kind, Any]:
        scale, freedom = self._parameters
        step = special.digamma((freedom + 1) / 2) - special.digamma(freedom / 2)
        return {SCALE: -1 / scale, DEGREES_OF_FREEDOM: (step - 1 / freedom) / 2}

    def kernel(self, outcomes: Outcomes, eta: Floats, order: int) -> Series:
        mean = self.link.mean_series(eta, order)
        u, power = self._standardised(outcomes, mean[0]), -self.values[DEGREES_OF_FREEDOM] - 1
        return chain(chain([power * term for term in self._half_log(u[0], order)], u), mean)

    def kernel_derivatives(self, outcomes: Outcomes, eta: Floats, order: int) -> dict[Kind, Series]:
        (scale, freedom), mean = self._parameters, self.link.mean_series(eta, order)
        u = self._standardised(outcomes, mean[0])
        half_log = self._half_log(u[0], order + 1)
        in_log_scale = [(freedom + 1) * (u[0] * half_log[k + 1] + k * half_log[k]) for k in range(order + 1)]
        found = {
            SCALE: [term / scale for term in in_log_scale],
            DEGREES_OF_FREEDOM: [term / (2 * freedom) - half_log[k] for k, term in enumerate(in_log_scale)],
        }
        return {kind: chain(chain(series, u), mean) for kind, series in found.items()}

    def log_tail(self, outcomes: Outcomes, eta: Floats, order: int) -> Series:
        """2 asinh(u) is the logit of a beta variable, both of whose shapes are half the degrees of freedom."""
        half, mean = self.values[DEGREES_OF_FREEDOM] / 2, self.link.mean_series(eta, order)
        u = self._standardised(outcomes, mean[0])
        root = 1 / np.hypot(1, u[0])
        logit = [2 * np.arcsinh(u[0]), 2 * root, -2 * u[0] * root**3, 2 * root**3 * (2 - 3 * root**2)]
        return chain(chain(chain(beta_tail(half, half, logit[0], ~outcomes.is_above, order), logit), u), mean)

    def information(self, outcomes: Outcomes, eta: Floats) -> Floats:
        scale, freedom = self._parameters
        return np.square(self.link.mean_series(eta, 1)[1] / scale) * (freedom + 1) / (freedom + 3)

    def start_values(self, outcomes: Outcomes, eta: Floats) -> dict[Kind, float]:
        residuals = outcomes.values - self.mean(eta)
        typical = np.median(np.abs(residuals - np.median(residuals))) or np.std(residuals) or 1.0
        return {SCALE: float(typical), DEGREES_OF_FREEDOM: 5.0}

    def variance(self, eta: Floats, trials: Trials = 1.0) -> Floats:
        scale, freedom = self._parameters
        return np.full(np.shape(eta), scale**2 * freedom / (freedom - 2) if freedom > 2 else math.inf)

    def cdf(self, y: Any, eta: Floats, trials: Trials = 1.0) -> Floats:
        scale, freedom = self._parameters
        return special.stdtr(freedom, (y - self.mean(eta)) / scale)

    def quantile(self, chance: Any, eta: Floats, trials: Trials = 1.0) -> Floats:
        scale, freedom = self._parameters
        return self.mean(eta) + scale * special.stdtrit(freedom, chance)

    def sample(self, eta: Floats, rng: np.random.Generator, trials: Trials = 1.0) -> Floats:
        scale, freedom = self._parameters
        return self.mean(eta) + scale * rng.standard_t(freedom, np.shape(eta))
