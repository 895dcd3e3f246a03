"""Draws of the response at new sites."""

import numpy as np
import pandas as pd

from kriglet.arguments import check_count
from kriglet.errors import InputError
from kriglet.formula.design_info import NewSites
from kriglet.prediction.relatedness import warn_if_unrelated
from kriglet.prediction.table import Predictor
from kriglet.runtime.memory import memory_budget


def check_room_for_draws(count: int, sites: int) -> None:
    if (size := 8 * count * sites) > memory_budget():
        raise InputError(
            f"{count:,} draws at {sites:,} sites need {size / 1e9:,.1f} GB, more than the "
            f"{memory_budget() / 1e9:.2g} GB allowed. Draw them in several calls, each with its own seed."
        )


def simulations(
    predictor: Predictor, new: NewSites, count: int, conditional: bool, random: np.random.Generator
) -> pd.DataFrame:
    count = check_count("n", count, least=1)
    check_room_for_draws(count, len(new.index))
    if conditional:
        warn_if_unrelated(predictor.model, new)
    values, outcome = np.full((len(new.index), count), np.nan), predictor.outcome
    if new.complete.any():
        draws = predictor.draws(new, conditional)
        for some, drawn in draws.batches(lambda latent, own: outcome.draw(latent, new, own), count, random):
            values[new.complete, some] = drawn
    table = pd.DataFrame(values, new.index, pd.RangeIndex(count, name="draw"), copy=False)
    table.attrs["scale"] = predictor.quantity
    return table
