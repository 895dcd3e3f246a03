"""Predictions as users see them: a table on the new sites' index, on a stated scale."""

import math
import numbers
import warnings
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from kriglet.arrays import Floats
from kriglet.data.observations import NewSites, Observations
from kriglet.domains.layout import extent
from kriglet.errors import InputError, KrigletWarning, check_choice
from kriglet.estimation.gls import Estimate
from kriglet.estimation.inference import NORMAL_QUANTILE
from kriglet.estimation.model import Model
from kriglet.prediction.kriging import Kriger

Target = Literal["observation", "field"]
Scale = Literal["model", "original"]
COLUMNS = ["mean", "se", "lower", "upper"]


def predictions(model: Model, estimate: Estimate, new: NewSites, target: Target, scale: Scale) -> pd.DataFrame:
    check_request(model, target, scale)
    warn_if_unrelated(model, new)
    columns = with_limits(*_mean_and_se(model, estimate, new, target))
    if logarithm := logarithm_to_undo(model, scale):
        columns = _undo_logarithm(columns, *logarithm)

    values = np.full((len(new.index), len(COLUMNS)), np.nan)
    values[new.complete] = np.column_stack(columns)
    table = pd.DataFrame(values, index=new.index, columns=COLUMNS)
    table.attrs["scale"] = scale_name(model, scale)
    return table


def exceedance(
    model: Model, estimate: Estimate, new: NewSites, threshold: float, target: Target, scale: Scale
) -> pd.Series:
    check_request(model, target, scale)
    check_threshold(threshold)
    warn_if_unrelated(model, new)
    if logarithm := logarithm_to_undo(model, scale):
        factor, shift = logarithm
        threshold = math.log(threshold + shift) / factor if threshold + shift > 0 else -math.inf
    chances = np.full(len(new.index), np.nan)
    chances[new.complete] = chance_above(threshold, *_mean_and_se(model, estimate, new, target))
    return pd.Series(chances, new.index, name="exceedance")


def check_request(model: Model, target: Target, scale: Scale) -> None:
    check_choice("target", target, Target)
    check_choice("scale", scale, Scale)
    recipe = model.observations.recipe
    if scale == "original" and recipe.response_log is None and recipe.response_name not in model.observations.table:
        raise InputError(f"The original scale is offered for a logarithm of a column, not for {recipe.response_name}.")


def check_count(name: str, value: object, least: int) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least}; got {value!r}.")
    return int(value)


def check_threshold(threshold: object) -> None:
    if not isinstance(threshold, numbers.Real) or math.isnan(threshold):
        raise InputError(f"threshold must be a number; got {threshold!r}.")


def logarithm_to_undo(model: Model, scale: Scale) -> tuple[float, float] | None:
    return model.observations.recipe.response_log if scale == "original" else None


def scale_name(model: Model, scale: Scale) -> str:
    recipe = model.observations.recipe
    return recipe.parsed.columns[0] if logarithm_to_undo(model, scale) else recipe.response_name


def noise_variance(estimate: Estimate, new: NewSites | Observations, target: Target) -> Floats:
    """What the target has at each row beyond trend and field."""
    if target == "field":
        return np.zeros(len(new.design))
    known = np.zeros(len(new.design)) if new.error_variance is None else new.error_variance
    return estimate.process.values["nugget"] + known


def with_limits(mean: Floats, se: Floats) -> tuple[Floats, ...]:
    return mean, se, mean - NORMAL_QUANTILE * se, mean + NORMAL_QUANTILE * se


def chance_above(threshold: float, mean: Floats, se: Floats) -> Floats:
    certain = np.where(mean > threshold, np.inf, -np.inf)
    return special.ndtr(np.divide(mean - threshold, se, out=certain, where=se > 0))


def _mean_and_se(model: Model, estimate: Estimate, new: NewSites, target: Target) -> tuple[Floats, Floats]:
    mean, variance = Kriger(model, estimate)(new)
    return mean, np.sqrt(variance + noise_variance(estimate, new, target))


def _undo_logarithm(columns: tuple[Floats, ...], factor: float, shift: float) -> tuple[Floats, ...]:
    """The log-normal mean and deviation; exp(mean) alone would be the median."""
    mean, se, lower, upper = columns
    with np.errstate(over="ignore"):
        expected = np.exp(factor * mean + (factor * se) ** 2 / 2)
        deviation = expected * np.sqrt(np.expm1((factor * se) ** 2))
        return expected - shift, deviation, np.exp(factor * lower) - shift, np.exp(factor * upper) - shift


def warn_if_unrelated(model: Model, new: NewSites) -> None:
    recipe, points, targets = model.observations.recipe, model.sites, model.embedding(new.coordinates)
    if not len(targets):
        return
    outside = np.linalg.norm(targets - targets.clip(points.min(axis=0), points.max(axis=0)), axis=1).min()
    if outside > extent(points):
        warnings.warn(
            f"All new sites lie far outside the data: at least {outside:.3g} away, while the data span "
            f"{extent(points):.3g}. Are {', '.join(recipe.coords)} in other units (km and metres?), swapped, "
            "or in another projection than in the fit?",
            KrigletWarning,
            stacklevel=5,
        )
    if unseen := np.count_nonzero(new.replicate < 0):
        warnings.warn(
            f"{unseen:,} new rows have a value of {recipe.replicate!r} that is not in the data, "
            "so their prediction is the trend and any persistent part alone.",
            KrigletWarning,
            stacklevel=5,
        )
