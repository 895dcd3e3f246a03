"""The empirical variogram of the residuals, beside what the fitted model expects of the very same pairs of rows.

That expectation allows for direction, time, local variance and the estimated trend, so no model needs a curve of
its own, and the comparison stays fair however the pairs are sampled.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kriglet.arguments import check_choice, check_count
from kriglet.arrays import Floats, Integers
from kriglet.covariances.anisotropy import AXES, VERTICAL
from kriglet.domains.layout import extent
from kriglet.errors import InputError
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model
from kriglet.io.tables.cells import is_flat
from kriglet.model.distinct import Distinct
from kriglet.prediction.joint import Joint
from kriglet.prediction.outcomes.choice import refuse_family
from kriglet.prediction.variograms.pairing import Along, Pairing, is_solid, time_steps
from kriglet.runtime.compilation import compiled

__all__ = ["Along", "kinds_of_lag", "variogram"]

_MOST_SOLVED, _DRAWS = 1000, 200
_MOST_BINS = 100_000
_SUMS = ("pairs", "lag", "time_lag", "empirical", "fitted")


def kinds_of_lag(model: Model) -> list[Along]:
    """Those that together describe a fit."""
    kinds: dict[Along, bool] = {"space": True, "vertical": is_solid(model), "time": bool(model.observations.info.time)}
    return [kind for kind, applies in kinds.items() if applies]


def variogram(
    model: Model,
    estimate: Estimate,
    bins: int | Sequence[float] = 15,
    directions: int | None = None,
    along: Along = "space",
    time_lags: int = 0,
    robust: bool = False,
    holes: Any = None,
) -> pd.DataFrame:
    check_choice("along", along, Along)
    refuse_family(model, "A variogram", "Map the quantile residuals instead, or cross-validate on blocks.")
    if model.observations.info.areas:
        raise InputError("A variogram needs distances, and a lattice has only neighbours.")
    if not isinstance(robust, bool | np.bool_):
        raise InputError(f"robust must be True or False; got {robust!r}.")
    if holes is not None and along != "hole":
        raise InputError("holes= serves only along='hole'.")
    of_effects, process = _effects_covariance(model, estimate), model.field(estimate.setting)
    if check_count("time_lags", time_lags, least=0) and (along == "time" or not process.has_time):
        raise InputError("time_lags needs a fit with time=, and lags in space.")
    pairing = Pairing.of(model, process, along, holes)
    edges = _edges(bins, pairing, along)
    chart = model.specification.domain.flatten(model.sites) if along == "space" else None
    chart = chart if chart is not None and pairing.positions.shape[1] > 1 else None
    if directions is None:
        is_stretched = AXES in process.stretches or (VERTICAL in process.stretches and not is_solid(model))
        directions = 4 if chart is not None and is_stretched and not time_lags else 1
    check_count("directions", directions, least=1)
    if (cells := (time_lags + 1) * directions * (len(edges) - 1)) > _MOST_BINS:
        raise InputError(f"{cells:,} bins, over all directions and time lags, exceed {_MOST_BINS:,}.")
    if directions > 1 and chart is None:
        raise InputError("Directions need lags in space, on a plane or a region of the globe.")

    residuals = model.observations.residuals(estimate.coefficients)
    times = model.points[:, process.dimension] if time_lags else np.zeros(len(residuals))
    steps, bearings = time_steps(model, process) if time_lags else times, pairing.positions if chart is None else chart
    totals = np.zeros((time_lags + 1, len(_SUMS), directions * (len(edges) - 1)))
    for time_lag in range(min(time_lags, int(np.ptp(steps))) + 1):
        lagged = pairing.at_time_lag(steps, time_lag)
        for some in lagged.samples():
            rows = lagged.rows[some]
            covariance = _residual_covariance(model, estimate, rows, of_effects(rows))
            rules = lagged.positions[some], lagged.stratum[some], lagged.sides[some], lagged.aside[some]
            values = bearings[rows], times[rows], residuals[rows]
            _add_pairs(*rules, *values, covariance, edges, bool(robust), totals[time_lag])

    apart, cell = np.nonzero(totals[:, 0])
    if not len(cell):
        raise InputError(f"No pair of comparable rows has a lag in {along} from {edges[0]:g} to {edges[-1]:g}.")
    table = pd.DataFrame(totals[apart, :, cell], columns=_SUMS)
    pairs = table.pop("pairs")
    table = table.div(pairs, axis=0).assign(pairs=pairs.astype(int))
    if robust:  # Cressie and Hawkins (1980); the divisor removes the bias for normal differences.
        table["empirical"] = table["empirical"] ** 4 / (0.457 + 0.494 / pairs)
        table["fitted"] **= 4
    del table["time_lag"]
    if directions > 1:
        table.insert(0, "bearing", cell // (len(edges) - 1) * 180 / directions)
    if time_lags:
        table.insert(0, "time_lag", totals[apart, 2].sum(axis=1) / totals[apart, 0].sum(axis=1))
    return table


@compiled
def _add_pairs(
    positions: Floats,
    stratum: Integers,
    sides: Integers,
    aside: Floats,
    chart: Floats,
    times: Floats,
    residuals: Floats,
    covariance: Floats,
    edges: Floats,
    robust: bool,
    totals: Floats,
) -> None:
    """Add the `_SUMS` to each direction's bins. If `robust`, semivariances are added as their fourth roots."""
    bins = len(edges) - 1
    directions = totals.shape[1] // bins
    for i in range(len(positions)):
        for j in range(i + 1, len(positions)):
            if stratum[i] != stratum[j] or sides[i] * sides[j] > 0:
                continue
            squared, off, cell = 0.0, 0.0, 0
            for axis in range(positions.shape[1]):
                squared += (positions[i, axis] - positions[j, axis]) ** 2
            for axis in range(aside.shape[1]):
                off += (aside[i, axis] - aside[j, axis]) ** 2
            lag = np.sqrt(squared)
            if off > squared or not edges[0] <= lag <= edges[bins]:
                continue
            while lag > edges[cell + 1]:
                cell += 1
            if directions > 1:
                bearing = np.arctan2(chart[i, 0] - chart[j, 0], chart[i, 1] - chart[j, 1])
                cell += bins * (int(np.rint(bearing / np.pi * directions)) % directions)
            found = (residuals[i] - residuals[j]) ** 2 / 2
            expected = (covariance[i, i] + covariance[j, j]) / 2 - covariance[i, j]
            totals[0, cell] += 1
            totals[1, cell] += lag
            totals[2, cell] += abs(times[i] - times[j])
            totals[3, cell] += np.sqrt(np.sqrt(found)) if robust else found
            totals[4, cell] += np.sqrt(np.sqrt(max(expected, 0.0))) if robust else expected


def _edges(bins: int | Sequence[float], pairing: Pairing, along: Along) -> Floats:
    if not pd.api.types.is_list_like(bins):
        if (count := check_count("bins", bins, least=1)) > _MOST_BINS:
            raise InputError(f"bins can be at most {_MOST_BINS:,}; got {count:,}.")
        span = extent(pairing.positions)
        if along == "hole":
            by_hole = pd.DataFrame(pairing.positions).groupby(pairing.stratum)
            span = float(np.linalg.norm(by_hole.max() - by_hole.min(), axis=1).max())
        if pairing.step is None:
            return np.linspace(0, span / 3, count + 1)
        # The first few steps each get a bin of their own, and so does lag 0, where the noise alone shows.
        return pairing.step * np.r_[0, np.rint(np.arange(count + 1) + _widening(count, span / 3 / pairing.step)) + 0.5]
    edges = np.asarray(bins if is_flat(bins) else [])
    if edges.dtype.kind not in "iuf" or len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise InputError(f"bins must be a number of bins, or their edges in increasing order; got {bins!r}.")
    return edges.astype(float)


def _widening(count: int, steps: float) -> Floats:
    """What to add to so many single steps, little at first, so that they reach as far as `steps`."""
    spare = max(steps - count, 0.0)
    return (1 + spare) ** (np.linspace(0, 1, count + 1) ** 2) - 1


def _effects_covariance(model: Model, estimate: Estimate) -> Callable[[Integers], Floats]:
    """Among some rows. On nodes each row costs sparse solves, so for many the covariance is that of some draws."""
    points = model.points
    if not model.specification.domain.size or len(Distinct.among(model.sites).points) <= _MOST_SOLVED:
        parts = [effect.at(replace(estimate.setting, free=()), model.nodes) for effect in model.effects]
        for part in parts:
            part.expect(points)  # each site is then solved for once, and not again for every set of rows
        return lambda rows: np.sum([part.covariance(points[rows], points[rows]) for part in parts], axis=0)
    joint = Joint.of(model, estimate.setting, points, with_data=False)
    drawn = joint.draw(_DRAWS, np.random.default_rng(0))[1] / np.sqrt(_DRAWS)
    return lambda rows: drawn[rows] @ drawn[rows].T


def _residual_covariance(model: Model, estimate: Estimate, rows: Integers, of_effects: Floats) -> Floats:
    """GLS residuals have the errors' covariance less that of the fitted trend."""
    loadings = model.observations.design[rows] @ estimate.covariance_root
    covariance = of_effects - loadings @ loadings.T
    covariance[np.diag_indices(len(rows))] += (
        model.field(estimate.setting).noise + model.observations.error_variance[rows]
    )
    return covariance
