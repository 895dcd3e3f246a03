"""Weighted averages of the response over groups of new sites (block kriging).

Errors at near sites are correlated, so an average's error does not follow from theirs.
"""

import warnings

import numpy as np
import pandas as pd

from kriglet.arguments import check_count
from kriglet.arrays import Floats
from kriglet.errors import KrigletWarning
from kriglet.inference.gls import Estimate
from kriglet.inference.intervals import LEVEL
from kriglet.inference.model import Model
from kriglet.prediction.groups import Groups
from kriglet.prediction.posterior import Posterior, Targets
from kriglet.prediction.relatedness import warn_if_unrelated
from kriglet.prediction.simulation import draws
from kriglet.prediction.table import (
    COLUMNS,
    Scale,
    Target,
    chance_above,
    check_request,
    check_threshold,
    logarithm_to_undo,
    noise_variance,
    posterior_for,
    scale_name,
    with_limits,
)


def averages(
    model: Model,
    estimate: Estimate,
    groups: Groups,
    target: Target,
    scale: Scale,
    threshold: float | None,
    count: int,
    random: np.random.Generator,
) -> pd.DataFrame:
    check_request(model, target, scale)
    check_count("n", count, least=2)
    if threshold is not None:
        check_threshold(threshold)
    warn_if_unrelated(model, groups.sites)

    noise, posterior = noise_variance(estimate, groups.sites, target), posterior_for(model, estimate, target)
    if logarithm := logarithm_to_undo(model, scale):
        mean, drawn = _log_normal_averages(posterior, groups, noise, logarithm, count, random)
        columns = [mean, drawn.std(axis=1, ddof=1), *np.quantile(drawn, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=1)]
        chance = None if threshold is None else (drawn > threshold).mean(axis=1)
    else:
        mean, variance = posterior.moments_of_sums(Targets.of(model, groups.sites), groups.weights)
        se = np.sqrt(variance if groups.are_areas else variance + groups.weights.power(2) @ noise)
        columns = list(with_limits(mean, se))
        chance = None if threshold is None else chance_above(threshold, mean, se)

    table = pd.DataFrame(np.column_stack(columns), groups.index, COLUMNS)
    if chance is not None:
        table["exceedance"] = chance
    sites = np.diff(groups.weights.indptr)
    if not sites.all():
        message = f"{np.count_nonzero(sites == 0):,} of the averages are NaN: no complete site counts in them."
        warnings.warn(message, KrigletWarning, stacklevel=4)
        table.loc[sites == 0] = np.nan
    table["sites"], table.attrs["scale"] = sites, scale_name(model, scale)
    return table


def _log_normal_averages(
    posterior: Posterior,
    groups: Groups,
    noise: Floats,
    logarithm: tuple[float, float],
    count: int,
    random: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Each average's mean and draws: a sum of log-normal values has a closed form for little more than its mean."""
    (factor, shift), new = logarithm, groups.sites
    mean, variance = posterior.moments(Targets.of(posterior.model, new))
    expected = groups.weights @ np.exp(factor * mean + factor**2 * (variance + noise) / 2)
    # Over an area the noise averages out, but it still lifts the mean.
    drawn_noise, lift = (0 * noise, factor**2 * noise[:, None] / 2) if groups.are_areas else (noise, 0.0)
    batches = draws(posterior, new, drawn_noise, count, random)
    drawn = np.hstack([groups.weights @ np.exp(factor * values + lift) for _, values in batches])
    return expected - shift, drawn - shift
