"""Learn how far to trust universal kriging in gaps, by cutting gaps of every size into the data (stacking)."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize

from kriglet.arrays import Floats, Integers, Mask
from kriglet.covariances.parameters import NUGGET
from kriglet.errors import InputError
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.inference.stacking import CoarseFit, Stacking, interpolation
from kriglet.prediction.coarse_fits import Thinning, coarse_fit
from kriglet.prediction.posterior import CoarseMap, Posterior, Targets
from kriglet.prediction.subsets import restricted
from kriglet.runtime.progress import progress, without_progress
from kriglet.runtime.threads import parallel_map

_THINNING, _FEWEST_ROWS = 8, 200
_LARGEST_GAPS, _GAP_RATIO = 16, 6  # a largest gap holds one part in so many of the rows
_ROUND = 4  # in so many folds, every row is in a largest gap once
_IN_SMALLER_GAPS = 0.15  # the share of the rows, over all smaller sizes
_FOLDED_ROWS, _FEWEST_FOLDS, _MOST_FOLDS = 400_000, 2, 8  # few rows need many folds, and can afford them
_TARGETS = 12_000  # over all folds
_KNOTS = (0.05, 0.3, 0.55, 0.8, 0.95)  # quantiles of the held-out rows' isolation
_PRIOR_ROWS = 30  # the variance of universal kriging counts for so many held-out rows at each knot
_LEAST_INFLATION = 0.01


class _HeldOut(NamedTuple):
    errors: Floats  # of universal kriging
    variance: Floats  # that it states, without noise
    noise: Floats
    shifts: Floats  # from its mean to those of the coarse fits, as (rows, fits)


def with_stacking(model: Model, estimate: Estimate, doubts_slopes: bool) -> Estimate:
    """The estimate stays as it is unless a slope is in doubt, or the fit fails on thinned rows."""
    stacking = _learned(*model.working(estimate), doubts_slopes)
    return replace(estimate, stacking=stacking) if stacking else estimate


def _learned(model: Model, estimate: Estimate, doubts_slopes: bool) -> Stacking | None:
    is_fixed = all(each.kind == NUGGET for each in estimate.setting.free)  # or the variance of groups or a smooth
    if is_fixed or model.observations.info.areas:  # a lattice has no gaps between its areas
        return None
    rows = model.regression.rows
    thinnings = max(0, math.floor(math.log(rows / _FEWEST_ROWS, _THINNING)))
    # On many rows, an eighth of them serves any gap that matters, at an eighth of the cost.
    densest = 0 if doubts_slopes and thinnings < 2 else 1
    if not len(shares := 1 / _THINNING ** np.arange(densest, thinnings + 1)):
        return None
    thinning = Thinning(model)

    def fitted(share: float) -> tuple[CoarseFit, bool] | None:
        """Also whether it gains more on its own rows than BIC asks for its parameters."""
        with suppress(InputError, np.linalg.LinAlgError), without_progress():
            fit, gain = coarse_fit(thinning, estimate, share)
            return fit, gain > (1 + len(fit.setting.values)) * math.log(share * rows) / 2
        return None

    found = [each for each in parallel_map(fitted, shares.tolist()) if each]
    if not (found and (doubts_slopes or any(gains for _, gains in found))):
        return None
    fits = [fit for fit, _ in found]
    folds, parts = int(np.clip(_FOLDED_ROWS // rows, _FEWEST_FOLDS, _MOST_FOLDS)), []
    with progress("trying gaps", "folds", total=folds) as advance:
        for held, scored in _gaps(thinning.order, folds):
            with suppress(InputError, np.linalg.LinAlgError):
                parts.append(_held_out(model, estimate.plain, fits, held, scored))
            advance(1)
    return _stacking(fits, _HeldOut(*map(np.concatenate, zip(*parts, strict=True)))) if parts else None


def _gaps(order: Integers, folds: int) -> Iterator[tuple[Mask, Mask]]:
    """Which rows to hold out, and which of them to score: as many for each size of gap.

    A run of rows in spatial order is a compact block, on any domain and however unevenly it was sampled.
    """
    random, rows = np.random.default_rng(0), len(order)
    smaller = max(1, math.ceil(math.log(rows / _LARGEST_GAPS, _GAP_RATIO)))
    counts = np.geomspace(_LARGEST_GAPS, rows, smaller + 1).astype(int)
    for fold in range(folds):
        if fold % _ROUND == 0:
            turns, place = random.permutation(_LARGEST_GAPS) % _ROUND, np.empty(rows, dtype=int)
            place[order] = (np.arange(rows) + random.integers(rows)) % rows
        held, scored = np.zeros((2, rows), dtype=bool)
        for size, count in enumerate(counts):
            is_gap = random.random(count) < _IN_SMALLER_GAPS / smaller if size else turns == fold % _ROUND
            new = order[(is_gap[place * count // rows] & ~held)[order]]
            held[new] = True
            scored[random.permutation(new)[: _TARGETS // folds // (len(counts) + 1) * (1 if size else 2)]] = True
        yield held, scored


def _held_out(model: Model, estimate: Estimate, fits: list[CoarseFit], held: Mask, scored: Mask) -> _HeldOut:
    rest, new = restricted(model, ~held), model.observations.take(scored)
    targets = Targets.of(rest, new)
    mean, variance = Posterior(rest, estimate, is_rough=True).moments(targets)
    shifts = np.column_stack([each.means(targets) - mean for each in CoarseMap.of(rest, estimate, fits)])
    return _HeldOut(new.response - mean, variance, estimate.setting.values[NUGGET.of()] + new.error_variance, shifts)


def _stacking(fits: list[CoarseFit], found: _HeldOut) -> Stacking:
    isolation, total = np.sqrt(found.variance), found.variance + found.noise
    knots = np.unique(np.quantile(isolation, _KNOTS))
    shares = interpolation(knots, isolation)
    weights = np.column_stack([_convex_weights(found, each / total) for each in shares])
    errors = found.errors - (found.shifts.T * (weights @ shares)).sum(axis=0)

    # A squared error estimates its variance, and tells the more of the field's part, the less of it is noise.
    part = found.variance / total
    information = shares @ part**2 + _PRIOR_ROWS
    inflation = (1 + shares @ (part * (errors**2 / total - 1)) / information).clip(_LEAST_INFLATION)
    # A site that is farther from the data is not known better.
    squares = (knots**2).clip(1e-300)
    inflation = optimize.isotonic_regression(inflation * squares, weights=information).x / squares
    plain, stacked = (math.sqrt(np.average(each**2, weights=shares[-1])) for each in (found.errors, errors))
    used = np.flatnonzero(weights.any(axis=1))
    kept = tuple(fits[k] for k in used)
    return Stacking(kept, knots, weights[used], inflation, plain, stacked)


def _convex_weights(found: _HeldOut, importance: Floats) -> Floats:
    """Those of the coarse fits in the mean of all fits that has the least weighted squared error (Breiman 1996)."""
    errors = np.sqrt(importance)[:, None] * (found.errors[:, None] - np.pad(found.shifts, ((0, 0), (1, 0))))
    errors /= np.linalg.norm(errors[:, 0]) or 1.0
    # The squared error is homogeneous in the weights, so any positive sum gives the same proportions.
    weights = optimize.nnls(np.vstack([errors, np.ones(errors.shape[1])]), np.r_[np.zeros(len(errors)), 1.0])[0]
    return weights[1:] / weights.sum()
