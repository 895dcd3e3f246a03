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


class Predictor:
    """Predicts at one table of new sites or at many in turn, and can then say whether they suit the data."""

    def __init__(self, model: Model, estimate: Estimate, target: Target, scale: Scale) -> None:
        check_choice("target", target, Target)
        check_choice("scale", scale, Scale)
        recipe = model.observations.recipe
        if scale == "original" and recipe.response_log is None and recipe.response_name not in model.observations.table:
            raise InputError(
                f"The original scale is offered for a logarithm of a column, not for {recipe.response_name}."
            )
        self.model, self._kriger, self._target = model, Kriger(model, estimate), target
        self._nugget = estimate.process.values["nugget"]
        self._logarithm = recipe.response_log if scale == "original" else None
        self.quantity = recipe.parsed.columns[0] if self._logarithm else recipe.response_name
        self._box = model.sites.min(axis=0), model.sites.max(axis=0)
        self._least_outside, self._unseen = np.inf, 0

    def __call__(self, new: NewSites) -> pd.DataFrame:
        targets = self.model.embedding(new.coordinates)
        outside = np.linalg.norm(targets - targets.clip(*self._box), axis=1)
        self._least_outside = outside.min(initial=self._least_outside)
        self._unseen += int(np.count_nonzero(new.replicate < 0))

        mean, variance = self._kriger(new)
        if self._target == "observation":
            variance += self._nugget + (0 if new.error_variance is None else new.error_variance)
        se = np.sqrt(variance)
        columns: tuple[Floats, ...] = mean, se, mean - NORMAL_QUANTILE * se, mean + NORMAL_QUANTILE * se
        if self._logarithm:
            columns = _undo_logarithm(columns, *self._logarithm)

        values = np.full((len(new.index), len(COLUMNS)), np.nan)
        values[new.complete] = np.column_stack(columns)
        table = pd.DataFrame(values, index=new.index, columns=COLUMNS)
        table.attrs["scale"] = self.quantity
        return table

    def warn_if_unrelated(self) -> None:
        """Judge all the sites so far together."""
        recipe, span = self.model.observations.recipe, extent(self.model.sites)
        if span < self._least_outside < np.inf:
            warnings.warn(
                f"All new sites lie far outside the data: at least {self._least_outside:.3g} away, while the data span "
                f"{span:.3g}. Are {', '.join(recipe.coords)} in other units (km and metres?), swapped, "
                "or in another projection than in the fit?",
                KrigletWarning,
                stacklevel=5,
            )
        if self._unseen:
            warnings.warn(
                f"{self._unseen:,} new rows have a value of {recipe.replicate!r} that is not in the data, "
                "so their prediction is the trend and any persistent part alone.",
                KrigletWarning,
                stacklevel=5,
            )


def predictions(model: Model, estimate: Estimate, new: NewSites, target: Target, scale: Scale) -> pd.DataFrame:
    predictor = Predictor(model, estimate, target, scale)
    table = predictor(new)
    predictor.warn_if_unrelated()
    return table


def _undo_logarithm(columns: tuple[Floats, ...], factor: float, shift: float) -> tuple[Floats, ...]:
    """The log-normal mean and deviation; exp(mean) alone would be the median."""
    mean, se, lower, upper = columns
    with np.errstate(over="ignore"):
        expected = np.exp(factor * mean + (factor * se) ** 2 / 2)
        deviation = expected * np.sqrt(np.expm1((factor * se) ** 2))
        return expected - shift, deviation, np.exp(factor * lower) - shift, np.exp(factor * upper) - shift
