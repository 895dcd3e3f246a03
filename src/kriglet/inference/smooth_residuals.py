"""Residuals that are smoother than an autoregression can be. Its intervals can then be far too narrow."""

import math

import numpy as np

from kriglet.arrays import Floats
from kriglet.covariances.lattice_process import LatticeProcess
from kriglet.inference.gls import Estimate
from kriglet.inference.model import Model

_CLEAR_Z, _LEAST_EXCESS = 3.0, 0.1  # the second in the correlation of neighbours


def are_too_smooth(model: Model, estimate: Estimate) -> bool:
    process = model.field(estimate.setting)
    if not isinstance(process, LatticeProcess):
        return False
    if process.nugget or len(model.effects) > 1 or model.noise is not None:
        return False
    group = max(model.sampling.layouts, key=lambda group: group.rows.size)
    return _are_too_alike(process, group.points, model.observations.residuals(estimate.coefficients)[group.rows])


def _are_too_alike(process: LatticeProcess, points: Floats, residuals: Floats) -> bool:
    """With Q the precision, the surprises Q r have the covariance Q. Are those of neighbours more alike than that?"""
    precision, basis = process.precision().matrix(), process.operator.basis(points)
    values = np.full((process.domain.size, residuals.shape[1]), np.nan)
    values[basis.indices] = residuals / basis.data[:, None]
    surprises = precision @ values
    known = np.flatnonzero(np.isfinite(surprises[:, 0]))  # not beside an area without data
    surprises, precision = surprises[known], precision[known][:, known]
    adjacency = process.domain.lattice.adjacency[known][:, known]
    if not adjacency.nnz:
        return False
    linked = adjacency @ precision
    expected = linked.trace() / precision.trace()
    excess = (surprises * (adjacency @ surprises)).sum() / np.square(surprises).sum() - expected
    form = (linked - expected * precision) / precision.trace()
    error = math.sqrt(2 * form.multiply(form.T).sum() / residuals.shape[1])
    return bool(excess > max(_CLEAR_Z * error, _LEAST_EXCESS * adjacency.nnz / len(known)))
