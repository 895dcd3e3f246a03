"""One term's effect, with its uncertainty: each group's, a varying slope at some sites, or a smooth's curve."""

from typing import Any

import numpy as np
import pandas as pd

from kriglet.arrays import Floats
from kriglet.errors import InputError
from kriglet.formula.functions import Transforms
from kriglet.formula.random_terms import RandomTerm
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.io.naming import listing
from kriglet.model.effects import Effect
from kriglet.prediction.posterior import Posterior, Targets
from kriglet.prediction.table import COLUMNS, with_limits

_CURVE_POINTS = 100


def random_term(model: Model, term: Any) -> tuple[int, RandomTerm]:
    """By its name, with any spacing; or by its grouping or its covariate alone, if only one term has that."""
    terms = model.observations.info.random
    if not terms:
        raise InputError(
            "The formula has no term such as (1 | group), varying(x) or s(x), whose effects could be given."
        )
    wanted = str(term).replace(" ", "")
    names = [each.name.replace(" ", "") for each in terms]
    found = [k for k, name in enumerate(names) if wanted in (name, name[1:-1])]
    found = found or [k for k, name in enumerate(names) if name.endswith((f"|{wanted})", f"({wanted})"))]
    if len(found) != 1:
        raise InputError(f"term must be one of {listing(repr(each.name) for each in terms)}; got {term!r}.")
    return found[0], terms[found[0]]


def term_effects(model: Model, estimate: Estimate, term: Any, new: Any, transforms: Transforms) -> pd.DataFrame:
    number, found = random_term(model, term)
    effect, data = next(each for each in model.effects if each.name == found.name), model.observations
    if new is not None:
        index, complete, values = data.info.term_values(number, new, transforms)
    elif found.kind == "group":
        index, values = pd.Index(found.levels, name=found.name), np.arange(len(found.levels), dtype=float)
    elif found.kind == "varying":
        index, values = data.rows, data.coordinates
    else:
        values = np.linspace(data.multipliers[:, number].min(), data.multipliers[:, number].max(), _CURVE_POINTS)
        index = pd.Index(values, name=data.info.column_names[found.fixed_column or 0])
    table = pd.DataFrame(np.nan, index, COLUMNS)
    mean, variance = Posterior(model, estimate, effect.name).moments(_targets(model, number, effect, values))
    table.loc[slice(None) if new is None else complete] = np.column_stack(with_limits(mean, np.sqrt(variance)))
    return table


def _targets(model: Model, number: int, effect: Effect, values: Floats) -> Targets:
    """`values` are groups' numbers, coordinates, or a covariate. Columns that the effect does not read are a row's."""
    data, term = model.observations, model.observations.info.random[number]
    points, design = np.repeat(model.points[:1], len(values), axis=0), np.zeros((len(values), data.design.shape[1]))
    points[:, effect.index] = model.embedding(values) if term.kind == "varying" else values[:, None]
    if effect.multiplier is not None:
        points[:, effect.multiplier] = 1
    if term.fixed_column is not None:
        # A smooth's curve averages zero over the data, and the intercept holds its level.
        design[:, term.fixed_column] = values - data.multipliers[:, number].mean() if term.kind == "smooth" else 1
    return Targets(points, design, np.zeros(len(values)))
