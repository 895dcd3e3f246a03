"""Predictions as users see them: a table on the new sites' index, on a stated scale."""

import math
import numbers
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from kriglet.arrays import Floats
from kriglet.covariances.parameters import NUGGET
from kriglet.errors import InputError, check_choice
from kriglet.formula.design_info import NewSites
from kriglet.formula.observations import Observations
from kriglet.inference.gls import Estimate
from kriglet.inference.intervals import NORMAL_QUANTILE
from kriglet.inference.model import Model
from kriglet.prediction.posterior import Posterior, Targets
from kriglet.prediction.relatedness import warn_if_unrelated

Target = Literal["observation", "mean", "field"]
Scale = Literal["model", "original"]
COLUMNS = ["mean", "se", "lower", "upper"]


class Predictor:
    """Predicts at one table of new sites after another, and sets the solver up only once."""

    def __init__(self, model: Model, estimate: Estimate, target: Target, scale: Scale) -> None:
        check_request(model, target, scale)
        self.model, self.quantity = model, scale_name(model, scale)
        self._estimate, self._target, self._logarithm = estimate, target, logarithm_to_undo(model, scale)
        self._posterior = posterior_for(model, estimate, target)

    def __call__(self, new: NewSites, threshold: float | None = None) -> pd.DataFrame:
        """With a threshold, on the same scale, the table also has its `exceedance`."""
        mean, se = self.mean_and_se(new)
        columns = with_limits(mean, se)
        if self._logarithm:
            columns = _undo_logarithm(columns, *self._logarithm)
        if threshold is not None:
            columns += (chance_above(self._on_model_scale(threshold), mean, se),)
        values = np.full((len(new.index), len(columns)), np.nan)
        values[new.complete] = np.column_stack(columns)
        table = pd.DataFrame(values, index=new.index, columns=[*COLUMNS, "exceedance"][: len(columns)], copy=False)
        table.attrs["scale"] = self.quantity
        return table

    def mean_and_se(self, new: NewSites | Observations) -> tuple[Floats, Floats]:
        """On the model's scale, for the complete rows."""
        mean, variance = self._posterior.moments(Targets.of(self.model, new))
        return mean, np.sqrt(variance + noise_variance(self._estimate, new, self._target))

    def _on_model_scale(self, value: float) -> float:
        if not self._logarithm:
            return value
        factor, shift = self._logarithm
        return math.log(value + shift) / factor if value + shift > 0 else -math.inf


def predictions(
    model: Model, estimate: Estimate, new: NewSites, target: Target, scale: Scale, threshold: float | None = None
) -> pd.DataFrame:
    predictor = Predictor(model, estimate, target, scale)
    warn_if_unrelated(model, new)
    return predictor(new, threshold)


def check_request(model: Model, target: Target, scale: Scale) -> None:
    check_choice("target", target, Target)
    check_choice("scale", scale, Scale)
    info = model.observations.info
    if scale == "original" and info.response_log is None and info.response_name not in model.observations.table:
        raise InputError(f"The original scale is offered for a logarithm of a column, not for {info.response_name}.")


def check_threshold(threshold: object) -> None:
    if not isinstance(threshold, numbers.Real) or math.isnan(threshold):
        raise InputError(f"threshold must be a number; got {threshold!r}.")


def logarithm_to_undo(model: Model, scale: Scale) -> tuple[float, float] | None:
    return model.observations.info.response_log if scale == "original" else None


def scale_name(model: Model, scale: Scale) -> str:
    info = model.observations.info
    return info.parsed.columns[0] if logarithm_to_undo(model, scale) else info.response_name


def posterior_for(model: Model, estimate: Estimate, target: Target) -> Posterior:
    """Without a known error variance the nugget is the sampling noise, and the mean is the field."""
    return Posterior(model, estimate, keeps_nugget=target == "mean" and model.noise is not None)


def noise_variance(estimate: Estimate, new: NewSites | Observations, target: Target) -> Floats:
    """What the target has at each row beyond what the posterior holds."""
    if target != "observation":
        return np.zeros(len(new.design))
    known = np.zeros(len(new.design)) if new.error_variance is None else new.error_variance
    return estimate.setting.values[NUGGET.of()] + known


def with_limits(mean: Floats, se: Floats) -> tuple[Floats, ...]:
    return mean, se, mean - NORMAL_QUANTILE * se, mean + NORMAL_QUANTILE * se


def chance_above(threshold: float, mean: Floats, se: Floats) -> Floats:
    certain = np.where(mean > threshold, np.inf, -np.inf)
    return special.ndtr(np.divide(mean - threshold, se, out=certain, where=se > 0))


def _undo_logarithm(columns: tuple[Floats, ...], factor: float, shift: float) -> tuple[Floats, ...]:
    """The log-normal mean and deviation; exp(mean) alone would be the median."""
    mean, se, lower, upper = columns
    with np.errstate(over="ignore"):
        expected = np.exp(factor * mean + (factor * se) ** 2 / 2)
        deviation = expected * np.sqrt(np.expm1((factor * se) ** 2))
        return expected - shift, deviation, np.exp(factor * lower) - shift, np.exp(factor * upper) - shift
