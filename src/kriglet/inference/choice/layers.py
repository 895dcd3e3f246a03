"""Starts for the slopes of dipping layers.

Between thin layers the likelihood is flat but for a narrow peak, which no local search finds. So each pair of rows
votes, by how alike its residuals are, for all slopes that would put both in one layer (a Hough transform). Near pairs
tell a slope roughly and far ones sharply, so there is a vote for each of several distances.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import special, stats

from kriglet.arrays import Floats, Integers
from kriglet.covariances.anisotropy import HORIZONTAL, SLOPES, VERTICAL
from kriglet.covariances.matern import RANGE, SMOOTHNESS
from kriglet.covariances.parameters import VARIANCE, Parameter, Values
from kriglet.domains.layout import extent, scaled, spatial_order
from kriglet.inference.gls import loglik_at
from kriglet.inference.model import Model
from kriglet.model.effects import Setting
from kriglet.runtime.compilation import compiled

_REACHES = 0.5 ** np.arange(1, 6)  # as shares of the horizontal extent
_NEAREST = 0.15  # of a reach; nearer pairs, as within a hole, would vote for all slopes alike
_SHIFTS, _PAIRS_PER_ROW, _MOST_PAIRS = 4, 10, 25_000  # for each shift of the cells within which rows are paired
_MOST_STEPS, _FEWEST_VOTES = 100, 20  # to each side of level; for a slope
_MOST_PROBED = 3


def sloping_start(model: Model, base: Setting, slopes: list[Parameter]) -> tuple[Model, Values] | None:
    """The most likely of the slopes that win a vote, and the model with its neighbours in those layers.

    `model` has these `slopes`, and `base` is from a fit without them.
    """
    process = model.field(base)
    main = max(process.components, key=lambda part: part[VARIANCE])
    vertical = process.stretches[VERTICAL]
    thickness = main[RANGE] * vertical * np.sqrt(2 * main[SMOOTHNESS])
    level = {kind.of(): 1.0 for kind in HORIZONTAL if kind in process.stretches}
    probes = []
    for _, reach, found in sorted(_winners(model, thickness), reverse=True)[:_MOST_PROBED]:
        values = {**base.values, **level, **{each: found[SLOPES.index(each.kind)] for each in slopes}}
        # A level fit to dipping layers has too short a horizontal range, but about the right vertical one.
        longer = max(1.0, reach * vertical / thickness)
        values |= {each: value * longer for each, value in values.items() if each.kind is RANGE and not each.effect}
        values[VERTICAL.of()] = vertical / longer
        setting = replace(base, values=values)
        probe = replace(model, metric=model.field(setting).metric)
        with suppress(np.linalg.LinAlgError):
            probes.append((loglik_at(probe.plan, probe.regression, setting, "reml"), probe, values))
    return max(probes, key=lambda each: each[0])[1:] if probes else None


def _winners(model: Model, thickness: float) -> Iterator[tuple[float, float, tuple[float, float]]]:
    """For each reach, the best slopes with their score."""
    rows = model.observations
    response = rows.adjusted if model.family is None else np.asarray(rows.response / rows.outcomes.sizes)
    residuals = response - rows.design @ np.linalg.lstsq(rows.design, response, rcond=None)[0]
    order = spatial_order(scaled(model.sites, model.specification.axis_scales), rows.response)
    scores = special.ndtri(stats.rankdata(residuals[order].astype(np.float32)) / (len(order) + 1))
    sites, random = model.sites[order], np.random.default_rng(0)
    depth = float(np.ptp(sites[:, 2]))
    half = float(np.clip(thickness / 2, depth / _MOST_STEPS / 2, depth / 8))
    steps = min(round(2 * depth / half), _MOST_STEPS)
    for reach in extent(sites[:, :2]) * _REACHES:
        first, second = _pairs(sites[:, :2] / reach, rows.replicate[order], random)
        if len(first) < _FEWEST_VOTES:
            continue
        likeness = -np.square(scores[first] - scores[second])
        lags, (votes, counts) = (
            (sites[first] - sites[second]) / [reach, reach, half],
            np.zeros((2, 2 * steps + 1, 2 * steps + 2)),
        )
        _vote(lags, likeness - likeness.mean(), votes, counts)
        votes, counts = (each.cumsum(axis=1)[:, :-1] for each in (votes, counts))
        merit = votes / np.sqrt(counts + _FEWEST_VOTES)
        # On a section all slopes across it tie, and the least of them must win.
        merit -= 1e-9 * np.hypot(*(np.indices(merit.shape) - steps))
        east, north = (np.array(np.unravel_index(merit.argmax(), merit.shape)) - steps) * half / reach
        yield float(merit.max()), float(reach), (float(east), float(north))


def _pairs(places: Floats, replicate: Integers, random: np.random.Generator) -> tuple[Integers, Integers]:
    """Random pairs of rows within one replicate, and within cells of side 1."""
    count, found = len(places), []
    for _ in range(_SHIFTS):
        cells = np.floor(places - places.min(axis=0) + random.random(2)).astype(np.intp)
        keys = np.ravel_multi_index((replicate, *cells.T), (replicate.max() + 1, *(cells.max(axis=0) + 1)))
        order = np.argsort(keys, kind="stable")
        first = random.integers(count, size=min(_PAIRS_PER_ROW * count, _MOST_PAIRS))
        low, high = (np.searchsorted(keys[order], keys[first], side) for side in ("left", "right"))
        second = order[random.integers(low, high)]
        is_apart = np.linalg.norm(places[first] - places[second], axis=1) > _NEAREST
        found.append((np.minimum(first, second) * count + np.maximum(first, second))[is_apart])
    return np.divmod(np.unique(np.concatenate(found)), count)


@compiled
def _vote(lags: Floats, weights: Floats, votes: Floats, counts: Floats) -> None:
    """A pair supports the whole slopes (a, b) with |dz - a dx - b dy| < 1. Each row gets the differences along b."""
    steps = len(votes) // 2
    for row in range(len(votes)):
        for pair in range(len(lags)):
            left, across = lags[pair, 2] - (row - steps) * lags[pair, 0], lags[pair, 1]
            if across < 0:
                left, across = -left, -across
            across += 1e-12
            low = max(np.ceil((left - 1) / across) + steps, 0.0)
            high = min(np.floor((left + 1) / across) + steps + 1, len(votes))
            if low < high:
                votes[row, int(low)] += weights[pair]
                votes[row, int(high)] -= weights[pair]
                counts[row, int(low)] += 1
                counts[row, int(high)] -= 1
