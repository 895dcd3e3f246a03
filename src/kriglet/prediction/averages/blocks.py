"""Averages over many equal boxes: a block model.

A block's mean is that of some points in it. Its error follows from theirs and from their correlations, which the rows
around the block settle. So the work grows with the number of blocks, and only a few are in memory at a time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from scipy.stats import qmc

from kriglet.arguments import check_count
from kriglet.arrays import Floats, Integers
from kriglet.domains.layout import spatial_order
from kriglet.errors import InputError
from kriglet.formula.design_info import NewSites
from kriglet.formula.functions import Transforms
from kriglet.io.tables.cells import is_flat
from kriglet.prediction.fitted_model import as_part_reads
from kriglet.prediction.nearby import Nearby
from kriglet.prediction.outcomes.outcome import COLUMNS, TAILS, Normal, chance_above, with_limits
from kriglet.prediction.posterior import Targets
from kriglet.prediction.relatedness import warn_if_unrelated
from kriglet.prediction.table import Predictor
from kriglet.runtime.progress import progress
from kriglet.runtime.threads import parallel_map, spans
from kriglet.runtime.workers import current_workers

_FEWEST_POINTS, _MOST_CHOSEN, _MOST_POINTS = 8, 512, 4096  # in a block
_TRIAL_BLOCKS, _TOLERANCES = 32, (0.06, 0.025)  # for the mean and the standard error, as shares of the latter
_POINTS_AT_ONCE, _POINTS_IN_TILE = 2**17, 256
_ROWS_BY_POINT, _ROWS_BY_TILE, _MOST_ROWS = 8, 128, 1200
_DRAWS = 1024


def block_averages(
    predictor: Predictor,
    transforms: Transforms,
    centres: pd.DataFrame,
    size: Floats,
    points: int | Sequence[int] | None,
    threshold: float | None,
) -> pd.DataFrame:
    """`centres` holds all columns that the model needs. All but the coordinates hold throughout a block."""
    model = predictor.model
    sites = model.observations.info.new_sites(centres, transforms)
    offsets = None if points is None else _offsets(_checked_points(points, len(size)), len(size))
    warn_if_unrelated(model, sites)
    values = np.full((len(centres), len(COLUMNS) + (threshold is not None)), np.nan)
    if sites.complete.any():
        blocks = _Blocks(predictor, transforms, centres[sites.complete], sites.coordinates, size, threshold)
        order = spatial_order(blocks.nearby[0].places(model.points_of(sites))[:, :4])
        offsets = blocks.enough_points(order) if offsets is None else offsets
        pieces = [order[some] for some in spans(len(order), max(1, _POINTS_AT_ONCE // len(offsets)))]
        work = partial(_Blocks.averages, offsets=offsets, in_tile=max(1, _POINTS_IN_TILE // len(offsets)))
        rows = np.flatnonzero(sites.complete)
        with progress("averaging", "blocks", total=len(order)) as advance:
            for some, found in zip(pieces, current_workers().stream(work, blocks, pieces), strict=True):
                values[rows[some]] = found
                advance(len(found))
    table = pd.DataFrame(values, centres.index, [*COLUMNS, "exceedance"][: values.shape[1]])
    table.attrs |= {"scale": predictor.quantity, "points": 0 if offsets is None else len(offsets)}
    return table


def _checked_points(points: Any, dimension: int) -> int | list[int]:
    if not pd.api.types.is_list_like(points):
        counts: int | list[int] = check_count("points", points, least=1)
    elif is_flat(points) and len(points) == dimension:
        counts = [check_count("points", each, least=1) for each in points]
    else:
        raise InputError(f"points must be one number, or one for each of the {dimension} axes; got {points!r}.")
    if (total := counts if isinstance(counts, int) else math.prod(counts)) > _MOST_POINTS:
        raise InputError(f"A block takes at most {_MOST_POINTS:,} points; got {total:,}.")
    return counts


def _offsets(points: int | list[int], dimension: int) -> Floats:
    """From a block's centre, in its sides: a regular grid, or else points that all differ along every axis.

    The latter resolve thin layers in any direction with far fewer points.
    """
    if isinstance(points, list):
        return (np.indices(points).reshape(dimension, -1).T + 0.5) / points - 0.5
    sequence = qmc.Sobol(dimension, scramble=False).random_base2(math.ceil(math.log2(points)))[:points]
    return _evened(sequence) - 0.5


def _evened(uniform: Floats) -> Floats:
    """Each column's values at the middles of equal steps from 0 to 1, in their own order."""
    return (uniform.argsort(axis=0).argsort(axis=0) + 0.5) / len(uniform)


@dataclass(frozen=True, eq=False)
class _Blocks:
    predictor: Predictor
    transforms: Transforms
    table: pd.DataFrame
    centres: Floats
    size: Floats
    threshold: float | None

    def __reduce__(self) -> tuple:
        return _Blocks, (self.predictor, self.transforms, self.table, self.centres, self.size, self.threshold)

    @cached_property
    def nearby(self) -> list[Nearby]:
        return [Nearby(each) for each in self.predictor.posteriors]

    def enough_points(self, order: Integers) -> Floats:
        """The fewest that doubling hardly changes, on some blocks from all over and on those with the least error."""
        trial = order[np.linspace(0, len(order) - 1, min(len(order), 16 * _TRIAL_BLOCKS)).astype(int)]
        at_centres = self.predictor.latent(self._sites(trial, np.zeros((1, len(self.size)))))[-1].variance
        ranks = np.linspace(0, 1, min(len(trial), _TRIAL_BLOCKS)) ** 2 * (len(trial) - 1)
        trial = trial[at_centres.argsort(kind="stable")[np.unique(ranks.astype(int))]]
        offsets = _offsets(_FEWEST_POINTS, len(self.size))
        found = self.averages(trial, offsets, 1)
        while len(offsets) < _MOST_CHOSEN:
            finer = self.averages(trial, more := _offsets(2 * len(offsets), len(self.size)), 1)
            changes = (found - finer)[:, :2] / finer[:, 1:2].clip(1e-300)
            if (np.sqrt(np.square(changes).mean(axis=0)) < _TOLERANCES).all():
                break
            offsets, found = more, finer
        return offsets

    def averages(self, blocks: Integers, offsets: Floats, in_tile: int) -> Floats:
        """The table's columns. So many blocks in turn share the rows around them."""
        sites, outcome, count = self._sites(blocks, offsets), self.predictor.outcome, len(offsets)
        latent, parts = self.predictor.latent(sites), len(self.nearby)
        mean = self.predictor.moments(latent, sites)[0].reshape(-1, count).mean(axis=1)
        targets = [
            Targets.of(each.posterior.model, as_part_reads(sites, k, parts)) for k, each in enumerate(self.nearby)
        ]
        is_linear = outcome.added_variance(sites) is not None
        normals = None if is_linear else _normals(parts, count)
        highest = self.predictor.ceiling.at(latent[-1], sites) if self.predictor.ceiling else None

        def of_tile(some: slice) -> Floats:
            own = slice(some.start * count, some.stop * count)
            correlations = [
                _correlations(near, all_.take(own), count) for near, all_ in zip(self.nearby, targets, strict=True)
            ]
            within = [
                Normal(each.mean[own].reshape(-1, count), each.variance[own].reshape(-1, count)) for each in latent
            ]
            if normals is None:
                return self._of_normal(mean[some], within[0].se, correlations[0])
            draws = [
                (each.mean[:, :, None] + each.se[:, :, None] * (_root(correlation) @ normal)).reshape(-1, _DRAWS)
                for each, correlation, normal in zip(within, correlations, normals, strict=True)
            ]
            if highest is not None:
                draws[-1] = np.minimum(draws[-1], highest[own, None])
            drawn = outcome.expected(draws, _part_of(sites, own)).reshape(-1, count, _DRAWS).mean(axis=1)
            chance = [] if self.threshold is None else [(drawn > self.threshold).mean(axis=1)]
            return np.column_stack(
                [mean[some], drawn.std(axis=1), *np.quantile(drawn, TAILS, axis=1, method="hazen"), *chance]
            )

        first, *others = spans(len(blocks), in_tile)  # The first makes the tables that the others share.
        return np.vstack([of_tile(first), *parallel_map(of_tile, others)])

    def _of_normal(self, mean: Floats, errors: Floats, correlations: Floats) -> Floats:
        se = np.sqrt(np.einsum("bi,bij,bj->b", errors, correlations, errors).clip(0)) / errors.shape[1]
        chance = [] if self.threshold is None else [chance_above(self.threshold, mean, se)]
        return np.column_stack([*with_limits(mean, se), *chance])

    def _sites(self, blocks: Integers, offsets: Floats) -> NewSites:
        info = self.predictor.model.observations.info
        points = (self.centres[blocks, None] + offsets * self.size).reshape(-1, len(self.size))
        table = self.table.iloc[blocks.repeat(len(offsets))].reset_index(drop=True)
        sites = info.new_sites(table.assign(**dict(zip(info.coords, points.T, strict=True))), self.transforms)
        # A block that names no group is in one new group, and not in another at each of its points.
        groups = np.where(sites.groups < 0, sites.groups[:: len(offsets)].repeat(len(offsets), axis=0), sites.groups)
        return replace(sites, groups=groups)


def _correlations(nearby: Nearby, targets: Targets, count: int) -> Floats:
    places = nearby.places(targets.points)
    around = nearby.nearest(places.mean(axis=0, keepdims=True), _ROWS_BY_TILE)[0]
    rows = pd.unique(np.r_[around, nearby.nearest(places, _ROWS_BY_POINT).T.ravel()])[:_MOST_ROWS]
    return nearby.correlations(targets, rows, count)


def _normals(parts: int, count: int) -> Floats:
    """As (parts, points, draws). They are evenly spread, and all blocks share them, so that no map is speckled."""
    uniform = qmc.Sobol(parts * count, rng=np.random.default_rng(0)).random(_DRAWS)
    return special.ndtri(_evened(uniform).T).reshape(count, parts, _DRAWS).transpose(1, 0, 2)


def _root(correlations: Floats) -> Floats:
    """The broadest pattern comes first, since it takes the most evenly spread of the draws."""
    values, vectors = np.linalg.eigh(correlations)
    vectors *= np.where(vectors.sum(axis=1, keepdims=True) < 0, -1, 1)
    return (vectors * np.sqrt(values.clip(0))[:, None, :])[:, :, ::-1]


def _part_of(sites: NewSites, some: slice) -> NewSites:
    """All of these sites are complete."""
    arrays: Any = {name: each[some] for name, each in vars(sites).items() if isinstance(each, np.ndarray | pd.Index)}
    return replace(sites, **arrays)
