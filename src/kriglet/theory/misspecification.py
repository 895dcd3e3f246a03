"""Estimating and predicting with a covariance that may be wrong, computed densely for a given design."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from kriglet.arguments import check_number
from kriglet.arrays import Floats
from kriglet.covariances.wendland import Wendland
from kriglet.errors import InputError
from kriglet.inference.intervals import LEVEL
from kriglet.linalg import dense
from kriglet.runtime.threads import parallel_map, single_threaded_blas, spans
from kriglet.scenarios.scenario import MOST_DENSE_SITES, site_points
from kriglet.solvers.interface import SMALLEST_PIVOT
from kriglet.theory.arguments import Covariance, given_parameters, vector
from kriglet.theory.equivalent_measures import check_infill_dimension, microergodic


@dataclass(frozen=True)
class MicroergodicEstimate:
    """With its asymptotic standard error and 95% interval."""

    estimate: float
    se: float
    lower: float
    upper: float


def estimate_microergodic(
    sites: ArrayLike | pd.DataFrame, values: ArrayLike, covariance: Covariance
) -> MicroergodicEstimate:
    """By maximum likelihood, from a field of mean zero with no nugget. The covariance's variance is not used.

    The estimate is consistent and asymptotically normal even if the range or support is wrong (Kaufman and Shaby
    2013). The interval is the chi-squared one, which has that limit and is exact if the range is right.
    """
    points = _design(sites)
    observed, count = vector("values", values, len(points)), len(points)
    check_infill_dimension(points.shape[1])
    correlation = _with_unit_variance(covariance)
    with single_threaded_blas():
        white = dense.solve_triangular(_factor(_matrix([correlation], points, points), 0.0), observed[:, None])
    estimate = float(np.mean(white**2)) * microergodic(correlation)
    lower, upper = estimate * count / special.chdtri(count, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return MicroergodicEstimate(estimate, estimate * (2 / count) ** 0.5, float(lower), float(upper))


def prediction_error(
    sites: ArrayLike | pd.DataFrame,
    targets: ArrayLike | pd.DataFrame,
    *,
    truth: Covariance,
    assumed: Covariance | None = None,
    taper: Wendland | None = None,
    nugget: float = 0.0,
) -> pd.DataFrame:
    """Mean squared errors at each target, in simple kriging with `assumed` (by default `truth`) times `taper`.

    `true` is the error that this predictor makes, `presumed` the one that it reports, and `optimal` that of
    kriging with the truth. Observations have noise of variance `nugget`; the targets are the field without it.
    """
    check_number("nugget", nugget, 0)
    points, new = _design(sites), _design(targets)
    if new.shape[1] != points.shape[1]:
        raise InputError(f"targets needs {points.shape[1]} columns of coordinates, like sites; got {new.shape[1]}.")
    working = [truth if assumed is None else assumed, *([] if taper is None else [_with_unit_variance(taper)])]
    with single_threaded_blas():
        true_factor, best_weights, optimal = _kriging([truth], points, new, nugget)
        _, weights, presumed = _kriging(working, points, new, nugget)
        # The best predictor's error is uncorrelated with the data. Adding to it avoids a difference of large terms.
        excess = np.sum(dense.product(true_factor.T, weights - best_weights) ** 2, axis=0)
    index = targets.index if isinstance(targets, pd.DataFrame) else None
    return pd.DataFrame({"true": optimal + excess, "presumed": presumed, "optimal": optimal}, index=index)


def _kriging(product: list[Covariance], points: Floats, new: Floats, nugget: float) -> tuple[Floats, Floats, Floats]:
    """The Cholesky factor, the weights and the kriging variances."""
    factor = _factor(_matrix(product, points, points), nugget)
    white = dense.solve_triangular(factor, _matrix(product, points, new))
    variances = np.prod([each(0) for each in product]) - np.sum(white**2, axis=0)
    return factor, dense.solve_triangular(factor, white, transposed=True), variances.clip(0)


def _matrix(product: list[Covariance], rows: Floats, columns: Floats) -> Floats:
    for covariance in product:
        given_parameters(covariance, rows.shape[1])

    def block(some: slice) -> Floats:
        distances = np.linalg.norm(rows[some, None] - columns, axis=2)
        return np.prod([covariance(distances) for covariance in product], axis=0)

    return np.vstack(parallel_map(block, spans(len(rows), dense.TILE)))


def _factor(matrix: Floats, nugget: float) -> Floats:
    smallest = SMALLEST_PIVOT * matrix[0, 0]
    matrix[np.diag_indices(len(matrix))] += nugget
    try:
        if dense.cholesky(matrix).diagonal().min() ** 2 > smallest:
            return np.tril(matrix)
    except np.linalg.LinAlgError:
        pass
    raise InputError("The covariance is singular at these sites: some coincide, or lie too close for its smoothness.")


def _with_unit_variance(covariance: Covariance) -> Covariance:
    return replace(covariance, variance=1.0) if isinstance(covariance, Covariance) else covariance


def _design(sites: ArrayLike | pd.DataFrame) -> Floats:
    """Checked but not centred, so that sites and targets keep one origin."""
    shape = site_points(sites).shape
    if shape[0] > MOST_DENSE_SITES:
        raise InputError(f"This takes at most {MOST_DENSE_SITES:,} sites or targets; got {shape[0]:,}. Use a sample.")
    return np.asarray(sites, dtype=float).reshape(shape)
