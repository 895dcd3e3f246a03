"""Averages and totals: weighted sums of the response over groups of new sites (block kriging).

Errors at near sites are correlated, so a sum's error does not follow from theirs.
"""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from kriglet.arguments import check_count
from kriglet.arrays import Floats
from kriglet.errors import InputError, KrigletWarning
from kriglet.formula.design_info import NewSites
from kriglet.prediction.averages.batches import Batch, in_batches
from kriglet.prediction.averages.groups import Groups
from kriglet.prediction.outcomes.outcome import COLUMNS, TAILS, chance_above, with_limits
from kriglet.prediction.posterior import Targets
from kriglet.prediction.relatedness import warn_if_unrelated
from kriglet.prediction.table import Predictor, check_threshold
from kriglet.runtime.memory import memory_budget
from kriglet.runtime.workers import HERE, current_workers


def sums(
    predictor: Predictor,
    groups: Groups,
    threshold: float | None,
    count: int,
    random: np.random.Generator,
    with_covariance: bool = False,
) -> pd.DataFrame:
    count = check_count("n", count, least=2)
    if threshold is not None:
        check_threshold(threshold)
    if with_covariance and 24 * len(groups.index) ** 2 > memory_budget():
        raise InputError(f"The covariances between {len(groups.index):,} totals do not fit into memory.")
    warn_if_unrelated(predictor.model, groups.sites)

    noise = predictor.outcome.added_variance(groups.sites)
    found = _Sums(predictor, groups, count, random)
    if noise is None:
        mean, drawn = found.means_and_draws(together=with_covariance)
        columns = [mean, drawn.std(axis=1, ddof=1), *np.quantile(drawn, TAILS, axis=1)]
        chance = None if threshold is None else (drawn > threshold).mean(axis=1)
    else:
        [posterior] = predictor.posteriors
        mean, variance = posterior.moments_of_sums(Targets.of(posterior.model, groups.sites), groups.weights)
        variance = variance + found.summed_noise(groups.weights, noise)
        columns = list(with_limits(mean, np.sqrt(variance)))
        chance = None if threshold is None else chance_above(threshold, *columns[:2])

    table = pd.DataFrame(np.column_stack(columns), groups.index, COLUMNS)
    if chance is not None:
        table["exceedance"] = chance
    sites = np.diff(groups.weights.indptr)
    if not sites.all():
        message = f"{np.count_nonzero(sites == 0):,} of the {groups.noun}s are NaN: no complete site counts in them."
        warnings.warn(message, KrigletWarning, stacklevel=4)
        table.loc[sites == 0] = np.nan
    table["sites"] = sites
    if with_covariance:
        covariance = np.atleast_2d(np.cov(drawn)) if noise is None else found.normal_covariance(variance, noise)
        covariance[sites == 0] = covariance[:, sites == 0] = np.nan
        labels = [f"cov({label})" for label in groups.index]
        table = pd.concat([table, pd.DataFrame(covariance, groups.index, labels)], axis=1)
    table.attrs["scale"] = predictor.quantity
    return table


def _drawn_sums(
    predictor: Predictor,
    piece: tuple[NewSites, sparse.csr_array],
    random: np.random.Generator,
    count: int,
    are_areas: bool,
) -> tuple[Floats, Floats]:
    (sites, weights), outcome = piece, predictor.outcome

    def summed(latent: list[Floats], random: np.random.Generator) -> Floats:
        """Over an area the noise averages out, though it may still lift the mean."""
        return weights @ (outcome.expected(latent, sites) if are_areas else outcome.draw(latent, sites, random))

    draws = predictor.draws(sites)
    drawn = np.hstack([each for _, each in draws.batches(summed, count, random)])
    return weights @ predictor.moments([each.normal for each in draws.samplers], sites)[0], drawn


@dataclass(frozen=True, eq=False)
class _Sums:
    predictor: Predictor
    groups: Groups
    count: int
    random: np.random.Generator

    def means_and_draws(self, together: bool) -> tuple[Floats, Floats]:
        """The draws come as (groups, draws). Unless they are made `together`, those of distant groups are unrelated."""
        model, sites, weights = self.predictor.model, self.groups.sites, self.groups.weights
        means, drawn = np.zeros(weights.shape[0]), np.zeros((weights.shape[0], self.count))
        batches = [Batch.of(weights)] if together else list(in_batches(weights, sites.coordinates, len(model.points)))
        pieces = ((sites.take(each.targets), each.weights) for each in batches)
        work = partial(_drawn_sums, count=self.count, are_areas=self.groups.are_areas)
        # A lone batch stays in this process, so that its draws can be the jobs.
        workers = current_workers() if len(batches) > 1 else HERE
        results = workers.stream_random(work, self.predictor, pieces, self.random, len(batches))
        for batch, found in zip(batches, results, strict=True):
            means[batch.sums], drawn[batch.sums] = found
        return means, drawn

    def summed_noise(self, weights: sparse.csr_array, noise: Floats) -> Floats | float:
        return 0.0 if self.groups.are_areas else weights.power(2) @ noise

    def normal_covariance(self, variance: Floats, noise: Floats) -> Floats:
        """From the variance of each pair's difference, or from the draws' correlations if those are less work."""
        se, (first, second) = np.sqrt(variance), np.triu_indices(len(variance), 1)
        correlation, unit = np.eye(len(se)), np.divide(1, se, out=np.zeros_like(se), where=se > 0)
        if 2 * len(first) > self.count:
            with np.errstate(invalid="ignore", divide="ignore"):
                correlation = np.nan_to_num(np.atleast_2d(np.corrcoef(self.means_and_draws(together=True)[1])))
        elif len(first):
            standardised = sparse.csr_array(self.groups.weights * unit[:, None])
            [posterior], weights = self.predictor.posteriors, standardised[first] - standardised[second]
            differences = posterior.moments_of_sums(Targets.of(posterior.model, self.groups.sites), weights)[1]
            differences = differences + self.summed_noise(weights, noise)
            correlation[first, second] = correlation[second, first] = (1 - differences / 2).clip(-1, 1)
        return correlation * np.outer(se, se)
