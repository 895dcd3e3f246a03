"""Residuals that are smoother than an autoregression can be. Its intervals can then be far too narrow."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from kriglet.arrays import Floats
from kriglet.covariances.autoregressions import MIXING
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model

_CLEAR_Z, _LEAST_EXCESS = 3.0, 0.1  # the second in the correlation of neighbours


def are_too_smooth(model: Model, estimate: Estimate) -> bool:
    process, neighbours = model.field(estimate.setting), model.specification.domain.neighbours
    if neighbours is None or process.matern_shapes or process.has_time:
        return False
    # The test needs the precision of the rows themselves, so nothing may be added to the autoregression.
    if process.nugget or process.values.get(MIXING.of(0), 1) < 1 or len(model.effects) > 1 or model.noise is not None:
        return False
    if model.family:
        return False
    group = max(model.sampling.layouts, key=lambda group: group.rows.size)
    residuals = model.observations.residuals(estimate.coefficients)[group.rows]
    return _are_too_alike(process, neighbours, group.points, residuals)


def _are_too_alike(process: Any, neighbours: sparse.csr_array, points: Floats, residuals: Floats) -> bool:
    """With Q the precision, the surprises Q r have the covariance Q. Are those of neighbours more alike than that?"""
    precision, basis = process.precision().matrix(), process.operator.basis(points)
    values = np.full((len(precision.diagonal()), residuals.shape[1]), np.nan)
    values[basis.indices] = residuals / basis.data[:, None]
    surprises = precision @ values
    known = np.flatnonzero(np.isfinite(surprises[:, 0]))  # not beside an area without data
    surprises, precision = surprises[known], precision[known][:, known]
    adjacency = neighbours[known][:, known]
    if not adjacency.nnz:
        return False
    linked = adjacency @ precision
    expected = linked.trace() / precision.trace()
    excess = (surprises * (adjacency @ surprises)).sum() / np.square(surprises).sum() - expected
    form = (linked - expected * precision) / precision.trace()
    error = math.sqrt(2 * form.multiply(form.T).sum() / residuals.shape[1])
    return bool(excess > max(_CLEAR_Z * error, _LEAST_EXCESS * adjacency.nnz / len(known)))
