"""The cross-variogram of two responses' residuals, beside what the fitted model expects of the same pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from kriglet.arguments import check_count
from kriglet.arrays import Floats, Integers
from kriglet.covariances.parameters import TIME_RANGE
from kriglet.domains.layout import extent
from kriglet.errors import InputError
from kriglet.inference.gls import Estimate
from kriglet.inference.responses.stacked import StackedModel

_MOST_AT_ONCE, _MOST_PAIRS, _MOST_BINS = 1000, 2_000_000, 100_000
_CLOSE = 0.5  # of the shortest range in time


def cross_variogram(
    model: StackedModel, estimate: Estimate, first: int, second: int, bins: int | Sequence[float]
) -> pd.DataFrame:
    """Half the product of the two responses' differences between samples that have both."""
    stack, data = model.stack, model.observations
    names, rows = [stack.names[first], stack.names[second]], stack.rows_by_sample[:, [first, second]]
    if any(stack.models[k].family for k in (first, second)):
        raise InputError(f"A cross-variogram needs Gaussian responses without censoring, unlike {' and '.join(names)}.")
    if len(rows := rows[(rows >= 0).all(axis=1)]) < 2:
        raise InputError(f"A cross-variogram needs samples with both {' and '.join(names)}, and there are {len(rows)}.")
    edges, residuals = _edges(bins, extent(model.sites) / 3), data.response - data.design @ estimate.coefficients
    parts = [effect.at(replace(estimate.setting, free=()), None) for effect in model.effects]
    totals = np.zeros((4, len(edges) - 1))
    for a, b in (rows[some].T for some in _sets(model, estimate, rows[:, 0])):
        # GLS residuals have the errors' covariance less that of the fitted trend.
        covariance = sum(part.covariance(model.points[a], model.points[b]) for part in parts)
        covariance -= (data.design[a] @ estimate.covariance_root) @ (data.design[b] @ estimate.covariance_root).T
        lags = pdist(model.sites[a])
        weights = np.ones(len(lags)), lags, *map(_of_differences, (np.outer(residuals[a], residuals[b]), covariance))
        totals += [np.histogram(lags, edges, weights=each)[0] for each in weights]
    if not len(filled := np.flatnonzero(totals[0])):
        raise InputError(f"No two samples with both {' and '.join(names)} are {edges[0]:g} to {edges[-1]:g} apart.")
    table = pd.DataFrame((totals[1:, filled] / totals[0, filled]).T, columns=["lag", "empirical", "fitted"])
    table[["empirical", "fitted"]] *= stack.scales[first] * stack.scales[second]
    return table.assign(pairs=totals[0, filled].astype(int))


def _of_differences(products: Floats) -> Floats:
    own = products.diagonal()
    return (own[:, None] + own - products - products.T)[np.triu_indices(len(own), 1)] / 2


def _sets(model: StackedModel, estimate: Estimate, rows: Integers) -> Iterator[Integers]:
    """Random sets of samples to pair up, each in one replicate and close in time."""
    keys, random = pd.DataFrame({"replicate": model.observations.replicate[rows]}), np.random.default_rng(0)
    if durations := [value for each, value in estimate.setting.values.items() if each.kind is TIME_RANGE]:
        keys["time"] = model.observations.features[rows, 0] // (_CLOSE * min(durations))
    strata = [random.permutation(each) for each in keys.groupby(list(keys)).indices.values()]
    sets, pairs = [part for each in strata for part in np.array_split(each, -(-len(each) // _MOST_AT_ONCE))], 0
    for some in (sets[k] for k in random.permutation(len(sets))):
        if pairs < _MOST_PAIRS and len(some) > 1:
            pairs += len(some) ** 2 // 2
            yield some


def _edges(bins: int | Sequence[float], longest: float) -> Floats:
    if not pd.api.types.is_list_like(bins):
        return np.linspace(0, longest, min(check_count("bins", bins, least=1), _MOST_BINS) + 1)
    edges = np.asarray(bins)
    if edges.ndim != 1 or edges.dtype.kind not in "iuf" or len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise InputError(f"bins must be a number of bins, or their edges in increasing order; got {bins!r}.")
    return edges.astype(float)
