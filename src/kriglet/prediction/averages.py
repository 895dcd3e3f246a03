"""Weighted averages of the response over groups of new sites (block kriging).

Errors at near sites are correlated, so an average's error does not follow from theirs.
"""

import warnings
from functools import cache, reduce
from operator import add

import numpy as np
import pandas as pd

from kriglet.arguments import check_count
from kriglet.arrays import Floats
from kriglet.errors import KrigletWarning
from kriglet.inference.gls import Estimate
from kriglet.inference.intervals import LEVEL
from kriglet.inference.model import Model
from kriglet.linalg.lanes import whole_lanes
from kriglet.prediction.fields import JointField
from kriglet.prediction.groups import Groups
from kriglet.prediction.kriging import Kriger
from kriglet.prediction.relatedness import warn_if_unrelated
from kriglet.prediction.simulation import draws
from kriglet.prediction.subsets import restricted
from kriglet.prediction.sums import SumKriging
from kriglet.prediction.table import (
    COLUMNS,
    Scale,
    Target,
    chance_above,
    check_request,
    check_threshold,
    logarithm_to_undo,
    noise_variance,
    scale_name,
    with_limits,
)
from kriglet.runtime.progress import progress
from kriglet.runtime.threads import spans

_MOST_VALUES = 4_000_000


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

    noise = noise_variance(estimate, groups.sites, target)
    if logarithm := logarithm_to_undo(model, scale):
        mean, drawn = _log_normal_averages(model, estimate, groups, noise, logarithm, count, random)
        columns = [mean, drawn.std(axis=1, ddof=1), *np.quantile(drawn, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=1)]
        chance = None if threshold is None else (drawn > threshold).mean(axis=1)
    else:
        mean, variance = _moments(model, estimate, groups)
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


def _moments(model: Model, estimate: Estimate, groups: Groups) -> tuple[Floats, Floats]:
    """Each average of the predictions, and its mean squared error as an estimate of trend plus field."""
    new, kriger, process = groups.sites, Kriger(model, estimate), estimate.process
    by_site, targets = groups.weights.tocsc(), model.points_of(new)
    trend = reduce(add, (by_site[:, some] @ loadings for some, loadings, _ in kriger.loadings(new)))
    mean, variance = trend[:, 0], np.square(trend[:, 1:]).sum(axis=1)

    rows = np.isin(model.observations.replicate, new.replicate)
    noise = process.noise + model.observations.error_variance[rows]
    factor = cache(lambda: restricted(model, rows).plain_system.factor(process))
    within = JointField.within_replicates(model, process, rows, targets, new.replicate)
    parts = [SumKriging(within, -kriger.columns[rows, 0], noise, lambda columns: factor().solve(columns))]
    if stations := kriger.stations:
        expected = kriger.at_stations[:, 0]
        lasting = JointField.persistent(stations, targets)
        parts.append(SumKriging(lasting, expected, np.zeros(len(expected)), stations.solve))

    best = groups.weights @ (new.design @ estimate.coefficients)
    with progress("averaging", "groups", total=len(mean)) as advance:
        for some in spans(len(mean), whole_lanes(1 + _MOST_VALUES // (len(targets) + len(model.points)))):
            weights = groups.weights[some].T.toarray(order="C")
            for part in parts:
                kriged, unexplained = part(weights)
                best[some] += kriged
                variance[some] += unexplained
            advance(weights.shape[1])
    # Kriging from neighbours leaves errors that are slight at a site but do not average out.
    return mean, variance + (mean - best) ** 2


def _log_normal_averages(
    model: Model,
    estimate: Estimate,
    groups: Groups,
    noise: Floats,
    logarithm: tuple[float, float],
    count: int,
    random: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Each average's mean and draws: a sum of log-normal values has a closed form for little more than its mean."""
    (factor, shift), new = logarithm, groups.sites
    mean, variance = Kriger(model, estimate)(new)
    expected = groups.weights @ np.exp(factor * mean + factor**2 * (variance + noise) / 2)
    # Over an area the noise averages out, but it still lifts the mean.
    drawn_noise, lift = (0 * noise, factor**2 * noise[:, None] / 2) if groups.are_areas else (noise, 0.0)
    batches = draws(model, estimate, new, drawn_noise, count, random)
    drawn = np.hstack([groups.weights @ np.exp(factor * values + lift) for _, values in batches])
    return expected - shift, drawn - shift
