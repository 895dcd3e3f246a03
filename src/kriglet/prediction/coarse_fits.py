"""Fits that see only the broad scales.

On dense data the likelihood is decided between near sites. Its slopes may then be those of the finest scale, and its
constant rests on the outermost rows of every patch. Neither need hold across a gap. Random thinning turns the fine
scales into noise, and least squares weighs all scales by their variance.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kriglet.arrays import Floats, Mask
from kriglet.covariances.parameters import join_components, split_components
from kriglet.domains.layout import scaled, spatial_order
from kriglet.inference.gls import Estimate, estimate_roughly, loglik_at
from kriglet.inference.likelihood import Regression
from kriglet.inference.model import Model
from kriglet.inference.stacking import CoarseFit
from kriglet.model.effects import Setting
from kriglet.prediction.subsets import restricted

_SAMPLES = 4  # the mean of their maps depends little on which rows were drawn


class Thinning:
    """Random samples of a model's rows. Their response is the residual from `trend`, and they have no terms."""

    def __init__(self, model: Model) -> None:
        data, self.model = model.observations, model
        # So that neither the table's order nor the axes' units decide which rows are drawn.
        self.order = spatial_order(scaled(model.sites, model.specification.axis_scales), data.response)
        self._lots = np.empty(len(self.order))
        self._lots[self.order] = np.random.default_rng(0).random(len(self.order))
        self.trend = _least_squares(model)
        residuals = data.response - data.design @ self.trend
        self._residuals = replace(data, response=residuals, design=np.empty((len(residuals), 0)))

    def samples(self, share: float) -> Iterator[tuple[Model, Mask]]:
        """Models that have no row in common, and their rows."""
        # Each gets the solver for its own size. A saved model does not know whether its solver was given or chosen.
        any_solver, sample = self.model.changed(solver=None), self._lots // share
        for rows in (sample == each for each in range(min(_SAMPLES, int(1 / share)))):
            yield restricted(any_solver, rows, self._residuals), rows


def coarse_fit(thinning: Thinning, estimate: Estimate, share: float) -> tuple[CoarseFit, float]:
    """With what it gains in log-likelihood, on its own rows, over the fit to all rows."""
    (thinned, rows), model = next(thinning.samples(share)), thinning.model
    given = model.parameters
    if "covariance" in model.specification.chosen:
        components, shared = split_components(given)
        given = join_components(components[:1], shared)
    plan, regression = thinned.plan, thinned.regression
    setting = estimate_roughly(plan, regression, given, priors=model.has_priors).setting
    residuals = model.observations.residuals(estimate.coefficients)[rows]
    gain = loglik_at(plan, regression, setting, "ml") - _log_density(thinned, estimate.setting, residuals)
    return CoarseFit(share, replace(setting, free=())), gain


def row_weights(model: Model) -> Floats:
    """For least squares: rows with a known error count the less, the larger it is."""
    return 1 / (model.regression.residual_variance + model.observations.error_variance)


def _least_squares(model: Model) -> Floats:
    data, weights = model.observations, np.sqrt(row_weights(model))
    design = data.design * weights[:, None]
    units = np.linalg.norm(design, axis=0).clip(1e-300)
    return np.linalg.lstsq(design / units, data.adjusted * weights)[0] / units


def _log_density(model: Model, setting: Setting, residuals: Floats) -> float:
    return loglik_at(model.plan, Regression.of(np.empty((len(residuals), 0)), residuals, model.noise), setting, "ml")
