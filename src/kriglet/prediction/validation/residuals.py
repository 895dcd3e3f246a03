"""Fitted values and residuals of the rows used."""

from typing import Literal

import numpy as np
import pandas as pd

from kriglet.arguments import check_choice
from kriglet.arrays import Floats
from kriglet.covariances.parameters import NUGGET
from kriglet.errors import InputError
from kriglet.prediction.fitted_model import FittedModel, parts_of, rows_of_part
from kriglet.prediction.held_out import each_from_the_others
from kriglet.prediction.outcomes.choice import is_normal, observation
from kriglet.prediction.outcomes.observed import normal_scores
from kriglet.prediction.outcomes.outcome import Normal
from kriglet.prediction.table import Predictor

Residual = Literal["response", "pearson", "deviance", "marginal", "quantile"]


def fitted_values(fit: FittedModel) -> pd.Series:
    predictor, data = Predictor.of(fit, "mean", "model"), fit.model.observations
    return pd.Series(predictor.moments(_latent(fit, predictor), data)[0], data.rows, name="fitted")


def residuals(fit: FittedModel, kind: Residual | None, random: np.random.Generator) -> pd.Series:
    model, data = fit.model, fit.model.observations
    if kind is None:
        kind = "quantile" if model.family else "response"
    check_choice("kind", kind, Residual)
    if kind == "quantile":
        parts, shares = parts_of(fit), random.random(len(data.response))
        values = normal_scores(observation(model, parts), data.outcomes, each_from_the_others(data, parts), shares)
        return pd.Series(values, data.rows, name="residual")
    if kind == "marginal" and not is_normal(model):
        raise InputError('Under a family the data are not on the scale of the trend. Use kind="quantile".')
    if kind == "marginal":
        values = data.residuals(fit.estimate.coefficients)
    else:
        mean = fitted_values(fit).to_numpy()
        values = data.response / data.outcomes.sizes - mean
        if kind != "response":
            values = _of_gaussian(fit, values, kind) if is_normal(model) else _of_family(fit, mean, kind)
    return pd.Series(np.where(data.outcomes.is_censored, np.nan, values), data.rows, name="residual")


def _latent(fit: FittedModel, predictor: Predictor) -> list[Normal]:
    """Under a family each row has its own effect, which a target shares only if the row is alone at its site."""
    data = fit.model.observations
    latent = predictor.latent(data)
    for number, ((model, estimate), normal) in enumerate(zip(parts_of(fit), latent, strict=True)):
        if not is_normal(model) and estimate.setting.values[NUGGET.of()] and (working := estimate.working):
            gain, own = 1 / (1 + working.noise / working.held_out_variance), rows_of_part(data, number)
            normal.mean[own] = working.held_out_mean + gain * (working.response - working.held_out_mean)
            normal.variance[own] = gain * working.noise
    return latent


def _of_gaussian(fit: FittedModel, misses: Floats, kind: Residual) -> Floats:
    if kind == "deviance":
        return misses
    data = fit.model.observations
    noise = data.error_variance if fit.model.has_sampling_noise else fit.estimate.setting.values[NUGGET.of()]
    if not np.all(noise):
        raise InputError('Rows without noise are fitted exactly, and have no Pearson residual. Use kind="quantile".')
    return misses / np.sqrt(noise)


def _of_family(fit: FittedModel, mean: Floats, kind: Residual) -> Floats:
    if fit.parts:
        raise InputError(f'A delta model has no {kind} residuals. Use kind="quantile" or "response".')
    family, outcomes = fit.model.family_at(fit.estimate.setting), fit.model.observations.outcomes
    eta, misses = family.link(mean), outcomes.values - outcomes.sizes * mean
    if kind == "pearson":
        return misses / np.sqrt(family.variance(eta, outcomes.sizes))
    # The saturated model has each row's own value as its mean, a hair inside what the link can reach.
    lowest, highest = max(family.range[0], family.link.range[0]), min(family.range[1], family.link.range[1])
    saturated = family.link(np.clip(outcomes.values / outcomes.sizes, lowest + 1e-100, highest - 1e-15))
    likelihood = family.likelihood(outcomes)
    loss = likelihood.log_density(saturated)[0] - likelihood.log_density(eta)[0]
    return np.sign(misses) * np.sqrt(2 * loss.clip(0))
