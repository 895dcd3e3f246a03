"""Predictions as users see them: a table on the new sites' index, on a stated scale."""

import warnings
from typing import Literal

import numpy as np
import pandas as pd

from kriglet.arrays import Floats
from kriglet.data.observations import NewSites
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
    check_choice("target", target, Target)
    check_choice("scale", scale, Scale)
    recipe = model.observations.recipe
    if scale == "original" and recipe.response_log is None and recipe.response_name not in model.observations.table:
        raise InputError(f"The original scale is offered for a logarithm of a column, not for {recipe.response_name}.")

    _warn_if_unrelated(model, new)
    mean, variance = Kriger(model, estimate)(new)
    if target == "observation":
        variance += estimate.process.values["nugget"] + (0 if new.error_variance is None else new.error_variance)
    se = np.sqrt(variance)
    columns: tuple[Floats, ...] = mean, se, mean - NORMAL_QUANTILE * se, mean + NORMAL_QUANTILE * se
    quantity = recipe.response_name
    if scale == "original" and recipe.response_log is not None:
        columns, quantity = _undo_logarithm(columns, *recipe.response_log), recipe.parsed.columns[0]

    values = np.full((len(new.index), len(COLUMNS)), np.nan)
    values[new.complete] = np.column_stack(columns)
    table = pd.DataFrame(values, index=new.index, columns=COLUMNS)
    table.attrs["scale"] = quantity
    return table


def _undo_logarithm(columns: tuple[Floats, ...], factor: float, shift: float) -> tuple[Floats, ...]:
    """The log-normal mean and deviation; exp(mean) alone would be the median."""
    mean, se, lower, upper = columns
    with np.errstate(over="ignore"):
        expected = np.exp(factor * mean + (factor * se) ** 2 / 2)
        deviation = expected * np.sqrt(np.expm1((factor * se) ** 2))
        return expected - shift, deviation, np.exp(factor * lower) - shift, np.exp(factor * upper) - shift


def _warn_if_unrelated(model: Model, new: NewSites) -> None:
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
