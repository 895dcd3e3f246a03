"""Draws of the response at new sites."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from kriglet.arguments import check_count
from kriglet.arrays import Floats
from kriglet.errors import InputError
from kriglet.formula.design_info import NewSites
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.prediction.posterior import Posterior, Targets
from kriglet.prediction.relatedness import warn_if_unrelated
from kriglet.prediction.table import (
    Scale,
    Target,
    check_request,
    logarithm_to_undo,
    noise_variance,
    posterior_for,
    scale_name,
)
from kriglet.runtime.memory import memory_budget


def simulations(
    model: Model,
    estimate: Estimate,
    new: NewSites,
    count: int,
    conditional: bool,
    target: Target,
    scale: Scale,
    random: np.random.Generator,
) -> pd.DataFrame:
    check_request(model, target, scale)
    count = check_count("n", count, least=1)
    if (size := 8 * count * len(new.index)) > memory_budget():
        raise InputError(
            f"{count:,} draws at {len(new.index):,} sites need {size / 1e9:,.1f} GB, more than the "
            f"{memory_budget() / 1e9:.2g} GB allowed. Draw them in several calls, each with its own seed."
        )
    if conditional:
        warn_if_unrelated(model, new)
    values, logarithm = np.full((len(new.index), count), np.nan), logarithm_to_undo(model, scale)
    noise = noise_variance(estimate, new, target)
    for some, drawn in draws(posterior_for(model, estimate, target), new, noise, count, random, conditional):
        values[new.complete, some] = np.exp(logarithm[0] * drawn) - logarithm[1] if logarithm else drawn
    table = pd.DataFrame(values, new.index, pd.RangeIndex(count, name="draw"), copy=False)
    table.attrs["scale"] = scale_name(model, scale)
    return table


def draws(
    posterior: Posterior,
    new: NewSites,
    noise: Floats,
    count: int,
    random: np.random.Generator,
    conditional: bool = True,
) -> Iterator[tuple[slice, Floats]]:
    """Batches of draws at the complete rows, with independent `noise` of that variance: which draws, their values."""
    draw = posterior.draws if conditional else posterior.prior_draws
    for some, values in draw(Targets.of(posterior.model, new), count, random) if len(new.design) else ():
        if noise.any():
            values += np.sqrt(noise)[:, None] * random.standard_normal(values.shape)
        yield some, values
